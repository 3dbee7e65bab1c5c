"""Exports the student model as ONNX with INT8 weights, and writes its manifest."""

from pathlib import Path

import msgspec
import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn
from transformers import DynamicCache, GPT2LMHeadModel

from fera_live.analysis.explanation.student import CONTEXT_LENGTH, StudentManifest
from fera_live.learning.torch_utils import export_onnx


class _DecoderStep(nn.Module):
    """One decoding step. The back ends need static shapes, so the KV cache has a fixed size and is masked."""

    def __init__(self, student: GPT2LMHeadModel) -> None:
        super().__init__()
        self.student = student

    def forward(self, token_ids: Tensor, position_ids: Tensor, kv_cache: Tensor) -> tuple[Tensor, Tensor]:
        cache = DynamicCache()
        for layer, (keys, values) in enumerate(kv_cache):
            cache.update(keys[None], values[None], layer)
        slots = torch.arange(CONTEXT_LENGTH)
        visible = (
            torch.cat([slots.where(slots < position_ids[0], CONTEXT_LENGTH), position_ids]) <= position_ids[:, None]
        )
        mask = torch.where(visible, 0.0, -1e9)[None, None]
        logits = self.student(
            token_ids[None], past_key_values=cache, attention_mask=mask, position_ids=position_ids[None]
        ).logits
        new_kv = [torch.cat([layer.keys, layer.values])[:, :, CONTEXT_LENGTH:] for layer in cache.layers]
        return logits[0], torch.stack(new_kv)


def export_student(student: GPT2LMHeadModel, vocabulary: list[str], path: Path) -> None:
    config = student.config
    student.set_attn_implementation("eager")
    kv_cache = torch.zeros(config.n_layer, 2, config.n_head, CONTEXT_LENGTH, config.n_embd // config.n_head)
    graph = export_onnx(
        _DecoderStep(student),
        torch.zeros(3, dtype=torch.long),
        torch.arange(3),
        kv_cache,
        input_names=["words", "places", "memory"],
        output_names=["logits", "fresh"],
        dynamic_axes={"words": {0: "words"}, "places": {0: "words"}},
    )
    model = onnx.load_from_string(graph)
    _quantise_weights(model.graph)
    path.write_bytes(model.SerializeToString())
    path.with_suffix(".json").write_bytes(msgspec.json.encode(StudentManifest(vocabulary, tuple(kv_cache.shape))))


def _quantise_weights(graph: onnx.GraphProto) -> None:
    """Quantize each layer's weight matrix to INT8 with per-column scales. The two small embeddings stay in float32."""
    for tensor in [
        initializer for initializer in graph.initializer if len(initializer.dims) == 2 and ".h." in initializer.name
    ]:
        name = tensor.name
        weights = numpy_helper.to_array(tensor)
        scales = abs(weights).max(0) / 127
        tensor.CopyFrom(numpy_helper.from_array((weights / scales).round().astype(np.int8), f"{name}.int8"))
        graph.initializer.append(numpy_helper.from_array(scales, f"{name}.scales"))
        graph.node.insert(0, helper.make_node("Mul", [f"{name}.float", f"{name}.scales"], [name]))
        graph.node.insert(0, helper.make_node("Cast", [tensor.name], [f"{name}.float"], to=onnx.TensorProto.FLOAT))

"""Builds, caches and runs TensorRT engines, using only the API common to TensorRT 10, TensorRT 11 and TensorRT-RTX."""

import importlib
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx
import torch

from fera_live import __version__
from fera_live.analysis.inference.backend import get_engine_path
from fera_live.core.files import write_atomically

MODULE_NAMES = {"tensorrt": "tensorrt", "tensorrt-rtx": "tensorrt_rtx_bindings"}

log = logging.getLogger(__name__)


class TensorRtRuntime:
    def __init__(self, variant: str) -> None:
        self._trt = trt = importlib.import_module(MODULE_NAMES[variant])
        self._logger = trt.Logger(trt.Logger.ERROR)
        self.name = f"{'TensorRT-RTX' if variant == 'tensorrt-rtx' else 'TensorRT'} {trt.__version__}"

    def get_or_build_engine(self, graph: bytes, shape: Sequence[int], gpu_name: str) -> Path:
        """Return the path of the cached engine, building it on a cache miss."""
        path = get_engine_path(".engine", graph, tuple(shape), self.name, gpu_name, __version__)
        if not path.exists():
            log.warning("building a %s engine for %s, once; it can take minutes", self.name, gpu_name)
            write_atomically(path, self._build_engine(graph, shape))
        return path

    def load_engine(self, graph: bytes, shape: Sequence[int], gpu_name: str) -> TensorRtEngine:
        runtime = self._trt.Runtime(self._logger)
        path = self.get_or_build_engine(graph, shape, gpu_name)
        engine = runtime.deserialize_cuda_engine(path.read_bytes())
        context = engine and engine.create_execution_context()
        if not context:
            path.unlink()  # the file may be corrupt, so the next attempt rebuilds it
            raise ValueError(f"{self.name} cannot run an engine on this GPU")
        onnx_graph = onnx.load_from_string(graph).graph
        names = [tensor.name for tensor in (onnx_graph.input[0], *onnx_graph.output)]
        buffers = [torch.empty(tuple(engine.get_tensor_shape(name)), device="cuda") for name in names]
        for name, buffer in zip(names, buffers):
            context.set_tensor_address(name, buffer.data_ptr())
        return TensorRtEngine(context, buffers, (self, runtime, engine))

    def _build_engine(self, graph: bytes, shape: Sequence[int]) -> bytes:
        from fera_live.analysis.inference.fp16 import convert_to_fp16

        trt = self._trt
        builder = trt.Builder(self._logger)
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = trt.OnnxParser(network, self._logger)
        if not parser.parse(convert_to_fp16(graph, shape).SerializeToString()):
            raise ValueError(f"{self.name} cannot parse the ONNX graph: {parser.get_error(0).desc()}")
        engine = builder.build_serialized_network(network, builder.create_builder_config())
        if engine is None:
            raise ValueError(f"{self.name} cannot build an engine from the ONNX graph")
        return bytes(engine)


class TensorRtEngine:
    def __init__(self, context: Any, buffers: list[torch.Tensor], owners: object) -> None:
        """`buffers` is the input, then the outputs. `owners` holds the objects that must outlive `context`."""
        self._context = context
        self._input, *self._outputs = buffers
        self._owners = owners

    def __call__(self, images: torch.Tensor) -> list[torch.Tensor]:
        self._input.copy_(images)
        if not self._context.execute_async_v3(torch.cuda.current_stream().cuda_stream):
            raise RuntimeError("TensorRT failed to enqueue the inference")
        return self._outputs

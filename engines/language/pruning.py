"""Structured pruning of DistilGPT-2 to the student's vocabulary, layers, heads and channels."""

import re
from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel

from fera_live.analysis.explanation.student import CONTEXT_LENGTH
from fera_live.core.huggingface import configure_hub_client

BASE_MODEL = "distilbert/distilgpt2"
LAYERS = (0, 1, 3, 5)
HEAD_COUNT = 4
HEAD_WIDTH = 32
WIDTH = HEAD_COUNT * HEAD_WIDTH
MLP_WIDTH = 4 * HEAD_COUNT * HEAD_WIDTH


def build_pruned_student(vocabulary: Sequence[str]) -> GPT2LMHeadModel:
    configure_hub_client()
    base_model = GPT2LMHeadModel.from_pretrained(BASE_MODEL).transformer.requires_grad_(False)
    tokenizer = AutoTokenizer.from_pretrained(BASE_MODEL)
    # A student token may span several base-model tokens, whose embeddings are averaged.
    embeddings = torch.stack([base_model.wte.weight[tokenizer(f" {token}").input_ids].mean(0) for token in vocabulary])
    channels = _select_top_indices(embeddings.std(0), WIDTH)
    weights = {
        "wte.weight": _initialise_time_embeddings(
            embeddings[:, channels] - embeddings[:, channels].mean(0), vocabulary
        ),
        "wpe.weight": base_model.wpe.weight[:CONTEXT_LENGTH, channels],
    }
    for index, block in enumerate(base_model.h[layer] for layer in LAYERS):
        head_norms = block.attn.c_proj.weight.norm(dim=1).view(block.attn.num_heads, -1)
        heads = _select_top_indices(head_norms.sum(1), HEAD_COUNT).tolist()
        attention = torch.cat(
            [head * head_norms.shape[1] + _select_top_indices(head_norms[head], HEAD_WIDTH) for head in heads]
        )
        qkv_columns = torch.cat([attention + part * head_norms.numel() for part in range(3)])
        neurons = _select_top_indices(block.mlp.c_proj.weight.norm(dim=1), MLP_WIDTH)
        for name, rows, columns in (
            ("attn.c_attn", channels, qkv_columns),
            ("attn.c_proj", attention, channels),
            ("mlp.c_fc", channels, neurons),
            ("mlp.c_proj", neurons, channels),
        ):
            weight_slice = block.get_submodule(name).weight[rows][:, columns]
            # Slicing changes a layer's output variance, so rescale it to the standard deviation of a new layer.
            weights[f"h.{index}.{name}.weight"] = weight_slice / weight_slice.std() * (0.02 if "proj" in name else 0.06)
    sizes = {
        "n_positions": CONTEXT_LENGTH,
        "n_embd": WIDTH,
        "n_layer": len(LAYERS),
        "n_head": HEAD_COUNT,
        "n_inner": MLP_WIDTH,
    }
    overrides = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0, "bos_token_id": None, "eos_token_id": None}
    student = GPT2LMHeadModel(GPT2Config(vocab_size=len(vocabulary), activation_function="gelu", **sizes, **overrides))
    student.transformer.load_state_dict(weights, strict=False)
    return student


def _select_top_indices(scores: Tensor, count: int) -> Tensor:
    return scores.topk(count).indices.sort().values


def _initialise_time_embeddings(embeddings: Tensor, vocabulary: Sequence[str]) -> Tensor:
    """Initialize the time tokens with sinusoidal encodings, in place, since the rules compare times."""
    frequencies = torch.logspace(-0.3, 1.1, WIDTH // 4)
    for row, token in zip(embeddings, vocabulary):
        if re.fullmatch(r"-?\d\.\d", token):
            angles = float(token) * frequencies
            row[: WIDTH // 2] = 0.2 * torch.cat([angles.sin(), angles.cos()])
            row[WIDTH // 2 :] = 0.1
    return embeddings

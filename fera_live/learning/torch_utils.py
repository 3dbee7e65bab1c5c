"""PyTorch utilities shared by the training code of several networks."""

import io
import math
import warnings
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor, nn


def autocast_bf16() -> AbstractContextManager[object]:
    """Return a CPU autocast context for bfloat16, which is disabled if the CPU has no support for it."""
    return torch.autocast("cpu", torch.bfloat16, enabled=torch.ops.mkldnn._is_mkldnn_bf16_supported())


def create_cosine_schedule(
    optimiser: torch.optim.Optimizer,
    step_count: int,
    *,
    warm_up_fraction: float,
    decay_start_fraction: float = 0,
    initial_factor: float = 0,
    final_factor: float = 0,
    first_step: int = 0,
) -> torch.optim.lr_scheduler.LRScheduler:
    """Return a schedule whose learning-rate factor is the minimum of a linear warm-up and a cosine decay.

    The warm-up starts at `initial_factor` and rises by 1 over `warm_up_fraction` of `step_count`. The decay runs from
    1 at `decay_start_fraction` to `final_factor` at `step_count`. Steps are counted from `first_step`.
    """

    # LinearLR and CosineAnnealingLR need whole-step phases, which would change the results of the seeded recipes.
    def compute_factor(step: int) -> float:
        progress = (first_step + step) / step_count
        decay_progress = max(0.0, progress - decay_start_fraction) / (1 - decay_start_fraction)
        decay = final_factor + (1 - final_factor) * (1 + math.cos(math.pi * decay_progress)) / 2
        return min(progress / warm_up_fraction + initial_factor, decay)

    return torch.optim.lr_scheduler.LambdaLR(optimiser, compute_factor)


def export_onnx(network: nn.Module, *examples: Tensor, **options: Any) -> bytes:
    """Trace `network` on the inputs `examples`, and return the ONNX file. `options` go to `torch.onnx.export`."""
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network.eval(), examples, file, opset_version=17, dynamo=False, **options)
    return file.getvalue()

"""Loads the ONNX move network for inference, without torch."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fera_live.analysis.inference import InferenceBackend
from fera_live.analysis.moves.features import FEATURE_COUNT
from fera_live.analysis.moves.windows import CONTEXT_STEPS
from fera_live.core.errors import InputError
from fera_live.core.fencing import BLADES, MOVES
from fera_live.core.types import Array

# Inputs: features (fencers, CONTEXT_STEPS, 103), a visibility mask (fencers, CONTEXT_STEPS), and each window's start
# and stop (windows, 2). Output: the logits of 12 moves and 5 blade lines (fencers, windows, 17).
WindowScorer = Callable[[Array, Array, Array], Array]


class MoveModel(NamedTuple):
    """A network with its per-move calibration."""

    scorer: WindowScorer
    temperatures: Array = np.ones(len(MOVES))
    thresholds: Array = np.zeros(len(MOVES))  # the minimum logit of a detection


def load_move_model(backend: InferenceBackend, path: Path) -> MoveModel:
    """Compile the model at `path`. Raise InputError if it is unreadable or its output shapes are not a move model's."""
    compile_for_shapes = cache(lambda *shapes: backend.load_network(graph, shapes))

    def run_network(*inputs: Array) -> list[Array]:
        return compile_for_shapes(*(array.shape for array in inputs))(*inputs)

    try:
        graph = path.read_bytes()
        outputs = run_network(
            np.zeros((2, CONTEXT_STEPS, FEATURE_COUNT), np.float32),
            np.ones((2, CONTEXT_STEPS), np.float32),
            np.array([[0, 1]]),
        )
        shapes = [output.shape for output in outputs]
        expected_shapes = [(2, 1, len(MOVES) + len(BLADES)), (len(MOVES),), (len(MOVES),)]
        if shapes != expected_shapes:
            raise ValueError(f"output shapes are {shapes}, expected {expected_shapes}")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except ValueError as error:
        raise InputError(f"{path}: is not a model exported by `fera-live train moves` ({error})") from error
    return MoveModel(lambda *inputs: run_network(*inputs)[0], outputs[1].copy(), outputs[2].copy())

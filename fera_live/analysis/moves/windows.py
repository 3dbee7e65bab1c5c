"""Dynamic temporal windowing (FERA 4.5): for every start step, select the window length that best fits a move."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fera_live.core.fencing import BLADES, FOOTWORK, MOVES, Blade, Move
from fera_live.core.types import Array

CONTEXT_STEPS = 64  # the network's input length

# Moves in one lane are mutually exclusive. Lanes are decoded independently, since a parry need not start with a step.
LANES: tuple[tuple[Move, ...], ...] = (FOOTWORK, ("parry", "beat", "fake", "hit"), ("counterattack",))
FULL_STEP: dict[Move, Move] = {"half_step_forward": "step_forward", "half_step_backward": "step_backward"}
_LANE_COLUMNS = [np.array([MOVES.index(move) for move in lane]) for lane in LANES]
_FULL_STEP_INDICES = np.array([MOVES.index(FULL_STEP[move]) if move in FULL_STEP else -1 for move in MOVES])


class WindowConfig(NamedTuple):
    lengths: tuple[int, ...] = (3, 4, 5, 6, 7, 8, 10, 12, 14, 17, 20, 24, 28, 34, 40)  # steps, ascending, at most 40
    # True selects the first length above the threshold, as in the paper. The highest logit locates a move's end better.
    stop_when_confident: bool = False
    # True masks all steps outside the window, as in the paper. The context is what distinguishes a feint from a hit.
    isolates_windows: bool = False


PAPER_WINDOW_CONFIG = WindowConfig(lengths=tuple(range(1, 41)), stop_when_confident=True, isolates_windows=True)


class MoveWindow(NamedTuple):
    start: int
    stop: int  # exclusive
    move: Move
    blade: Blade
    logit: float


def build_spans(starts: range, lengths: Sequence[int]) -> Array:
    """Return the start and stop of every combination of `starts` and `lengths`, shape (starts, lengths, 2)."""
    start_grid = np.repeat(np.array(starts)[:, None], len(lengths), 1)
    return np.stack([start_grid, start_grid + lengths], -1)


def select_windows(
    logits: Array, is_candidate: Array, first_step: int, windowing: WindowConfig
) -> Iterator[tuple[int, int, MoveWindow]]:
    """Yield the fencer index, the lane index and the selected window for each start that has a candidate.

    `logits` has shape (fencers, starts, lengths, 17), and its first start is the step `first_step`.
    `is_candidate`, shape (fencers, starts, lengths, 12), masks the moves that may be selected.
    """
    for lane, columns in enumerate(_LANE_COLUMNS):
        fencers, starts = np.nonzero(is_candidate[..., columns].any((2, 3)))
        if not len(starts):
            continue
        rows = logits[fencers, starts]
        row_indices = np.arange(len(starts))
        candidates = np.where(is_candidate[fencers, starts], rows[..., : len(MOVES)], -np.inf)[..., columns]
        moves = columns[candidates.argmax(-1)]
        scores = candidates.max(-1)
        length_indices = _select_length(scores, windowing)
        # The start of a full step resembles a half step, so a longer full-step candidate overrides a half step.
        is_full_step = moves == _FULL_STEP_INDICES[moves[row_indices, length_indices], None]
        is_full_step &= np.arange(scores.shape[1]) > length_indices[:, None]
        is_full_step &= scores > -np.inf
        length_indices = np.where(
            is_full_step.any(1), _select_length(np.where(is_full_step, scores, -np.inf), windowing), length_indices
        )
        blades = rows[row_indices, length_indices, len(MOVES) :].argmax(-1)
        selections = (
            fencers,
            starts + first_step,
            length_indices,
            moves[row_indices, length_indices],
            blades,
            scores[row_indices, length_indices],
        )
        for fencer, start, index, move, blade, logit in zip(*(column.tolist() for column in selections)):
            yield fencer, lane, MoveWindow(start, start + windowing.lengths[index], MOVES[move], BLADES[blade], logit)


def _select_length(scores: Array, windowing: WindowConfig) -> Array:
    return (scores > -np.inf if windowing.stop_when_confident else scores).argmax(1)

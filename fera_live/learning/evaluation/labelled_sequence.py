"""Motion with move labels: the common input of training and evaluation."""

from collections.abc import Collection, Iterable
from typing import NamedTuple, Self

import numpy as np

from fera_live.analysis.moves.resampling import to_steps
from fera_live.core.fencing import MOVES, Blade, Move
from fera_live.core.types import Array

MIN_ANNOTATED_FRACTION = 0.75  # a window or segment with fewer annotated steps is ignored by the loss and the metrics


class MoveLabel(NamedTuple):
    start_s: float
    end_s: float
    move: Move
    blade: Blade | None = None
    is_weak: bool = False  # the move occurs somewhere in the interval, and need not span it


class LabelledSequence(NamedTuple):
    """The motion and labels of one fencer in one recording."""

    motion: Array  # (steps, 26)
    labels: list[MoveLabel]
    annotation_mask: Array  # (steps, 12), true where a move without a label is known to be absent
    intervals: list[tuple[float, float]]  # the start and end in seconds of each interval that was labelled as a unit
    group: str  # the unit of dataset splits, such as an athlete or a day

    @classmethod
    def from_motion(cls, motion: Array, group: str = "") -> Self:
        """Return a sequence with no labels and no annotated steps."""
        return cls(motion, [], np.zeros((len(motion), len(MOVES)), bool), [], group)

    def mark_annotated(self, moves: Collection[Move], start_s: float = -1, end_s: float = 1e9) -> None:
        """Set `annotation_mask` for `moves` from `start_s` to `end_s`, which default to the whole sequence."""
        self.annotation_mask[to_step_slice(start_s, end_s), [move in moves for move in MOVES]] = True

    def add_labels(self, labels: Iterable[MoveLabel]) -> None:
        for label in labels:
            self.labels.append(label)
            self.mark_annotated([label.move], label.start_s, label.end_s)


def to_step_slice(start_s: float, end_s: float) -> slice:
    return slice(max(0, round(to_steps(start_s))), round(to_steps(end_s)))

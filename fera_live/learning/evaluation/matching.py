"""Matches detected segments to labels by temporal IoU, and counts true and false positives."""

from bisect import bisect_left
from collections.abc import Collection, Iterable
from typing import NamedTuple, Self

import numpy as np

from fera_live.analysis.moves.intervals import compute_intersection
from fera_live.analysis.moves.merging import group_by_lane
from fera_live.analysis.moves.network import MoveModel
from fera_live.analysis.moves.recogniser import recognise_moves
from fera_live.analysis.moves.windows import WindowConfig
from fera_live.core.fencing import MOVES, Move, Segment
from fera_live.core.types import Array
from fera_live.learning.evaluation.labelled_sequence import (
    MIN_ANNOTATED_FRACTION,
    LabelledSequence,
    MoveLabel,
    to_step_slice,
)
from fera_live.learning.evaluation.metrics import ReliabilityCurve, compute_f1, compute_uniform_reliability

MIN_IOU = 0.5


class MoveDetection(NamedTuple):
    segment: Segment
    label: MoveLabel | None  # None for a false positive

    @property
    def move(self) -> Move:
        return self.segment.moves[0]


class MoveMatches(NamedTuple):
    """Detections with their matched labels. Each array of counts has shape (12,), in the order of `MOVES`."""

    label_counts: Array
    detections: list[MoveDetection]

    @classmethod
    def from_parts(cls, parts: Iterable[Self]) -> Self:
        parts = list(parts)
        return cls(
            sum((part.label_counts for part in parts), _count_moves([])),
            [detection for part in parts for detection in part.detections],
        )

    @property
    def detection_counts(self) -> Array:
        return _count_moves(detection.move for detection in self.detections)

    @property
    def true_positive_counts(self) -> Array:
        return _count_moves(detection.move for detection in self.detections if detection.label)

    @property
    def f1(self) -> Array:
        return compute_f1(self.true_positive_counts, self.label_counts, self.detection_counts)

    @property
    def macro_f1(self) -> float:
        """The mean F1 of the moves that are labelled or detected, or 1 if there are none."""
        is_present = self.label_counts + self.detection_counts > 0
        return float(self.f1[is_present].mean()) if is_present.any() else 1.0

    def get_outcomes(self, moves: Collection[Move] = MOVES) -> Array:
        """Return shape (2, detections): the confidence of each detection of `moves`, and 1 for a true positive."""
        rows = [
            (detection.segment.confidence, bool(detection.label))
            for detection in self.detections
            if detection.move in moves
        ]
        return np.reshape(rows, (-1, 2)).T

    def compute_reliability(self, moves: Collection[Move] = MOVES) -> ReliabilityCurve:
        return compute_uniform_reliability(*self.get_outcomes(moves))


def predict_segments(
    sequence: LabelledSequence, model: MoveModel, windowing: WindowConfig = WindowConfig()
) -> list[Segment]:
    (segments,) = recognise_moves(model, enumerate(sequence.motion[:, None]), windowing, fencer_count=1)
    return [segment for lane in group_by_lane(segments) for segment in lane]


def match_segments(sequence: LabelledSequence, segments: Iterable[Segment]) -> MoveMatches:
    """Greedily match `segments` to labels in descending order of confidence, using each label once.

    An unmatched segment is a false positive, unless it is mostly unannotated or lies in a weak label of its move.
    """
    unmatched = {
        move: sorted((label for label in sequence.labels if label.move == move), key=_get_end_s) for move in MOVES
    }
    weak_labels = [label for label in sequence.labels if label.is_weak]
    detections = []
    for segment in sorted(segments, key=lambda segment: -segment.confidence):
        (move,) = segment.moves
        first_index = bisect_left(unmatched[move], segment.start_s, key=_get_end_s)
        label = next(
            (label for label in unmatched[move][first_index : first_index + 3] if _is_match(segment, label)), None
        )
        annotated = sequence.annotation_mask[to_step_slice(segment.start_s, segment.end_s), MOVES.index(move)]
        if label:
            unmatched[move].remove(label)
            detections.append(MoveDetection(segment, label))
        elif annotated.mean() >= MIN_ANNOTATED_FRACTION and not any(
            weak_label.move == move and _is_match(segment, weak_label) for weak_label in weak_labels
        ):
            detections.append(MoveDetection(segment, None))
    return MoveMatches(_count_moves(label.move for label in sequence.labels), detections)


def match_sequences(
    sequences: Iterable[LabelledSequence], model: MoveModel, windowing: WindowConfig = WindowConfig()
) -> MoveMatches:
    return MoveMatches.from_parts(
        match_segments(sequence, predict_segments(sequence, model, windowing)) for sequence in sequences
    )


def covers_half_of_shorter(start: float, end: float, other_start: float, other_end: float) -> bool:
    """Return whether the intersection of two intervals is at least half of the shorter one."""
    return compute_intersection(start, end, other_start, other_end) >= min(end - start, other_end - other_start) / 2


def _is_match(segment: Segment, label: MoveLabel) -> bool:
    bounds = segment.start_s, segment.end_s, label.start_s, label.end_s
    if label.is_weak:
        return covers_half_of_shorter(*bounds)
    union_s = max(segment.end_s, label.end_s) - min(segment.start_s, label.start_s)
    return compute_intersection(*bounds) >= MIN_IOU * union_s


def _count_moves(moves: Iterable[Move]) -> Array:
    return np.bincount([MOVES.index(move) for move in moves], minlength=len(MOVES))


def _get_end_s(label: MoveLabel) -> float:
    return label.end_s

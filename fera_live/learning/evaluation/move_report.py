"""Evaluates a move model on labelled sequences, and formats the result as JSON or text."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np

from fera_live.analysis.moves.network import MoveModel
from fera_live.core.fencing import MOVES, Segment
from fera_live.core.types import Array
from fera_live.learning.evaluation.labelled_sequence import MIN_ANNOTATED_FRACTION, LabelledSequence, to_step_slice
from fera_live.learning.evaluation.matching import MoveMatches, covers_half_of_shorter, match_segments, predict_segments
from fera_live.learning.evaluation.metrics import MultilabelPredictions, compute_multilabel_metrics
from fera_live.learning.evaluation.move_calibration import lower_thresholds


class MoveReport(NamedTuple):
    segments: MoveMatches
    intervals: MultilabelPredictions  # one row per labelled interval: FERA's classification task

    @classmethod
    def from_parts(cls, parts: Iterable[Self]) -> Self:
        segments, tables = zip(*parts)
        return cls(MoveMatches.from_parts(segments), MultilabelPredictions(*map(np.concatenate, zip(*tables))))


def evaluate_move_model(model: MoveModel, sequences: Iterable[LabelledSequence]) -> MoveReport:
    def evaluate_sequence(sequence: LabelledSequence) -> MoveReport:
        segments = predict_segments(sequence, model)
        low_threshold_segments = predict_segments(sequence, lower_thresholds(model))
        rows = _score_intervals(sequence, segments, low_threshold_segments)
        return MoveReport(match_segments(sequence, segments), MultilabelPredictions(*map(np.array, zip(*rows))))

    return MoveReport.from_parts(map(evaluate_sequence, sequences))


def _score_intervals(
    sequence: LabelledSequence, segments: list[Segment], low_threshold_segments: list[Segment]
) -> Iterator[tuple[Array, Array, Array, Array]]:
    """Yield one row of `MultilabelPredictions` for each of `sequence.intervals`."""
    labels = [Segment(label.start_s, label.end_s, (label.move,)) for label in sequence.labels]
    label_array, segment_array, low_threshold_array = map(_to_array, (labels, segments, low_threshold_segments))
    is_weak = np.array([label.is_weak for label in sequence.labels], bool)
    for start_s, end_s in sequence.intervals:
        # A weak label over twice as long as this interval does not determine whether its move is in the interval.
        is_ambiguous = is_weak & (label_array[:, 1] - label_array[:, 0] > 2 * (end_s - start_s))
        certain, ambiguous, confidence, probabilities = (
            _get_max_confidences(array, start_s, end_s)
            for array in (label_array[~is_ambiguous], label_array[is_ambiguous], segment_array, low_threshold_array)
        )
        step_mask = sequence.annotation_mask[to_step_slice(start_s, end_s)]
        is_annotated = step_mask.sum(0) >= MIN_ANNOTATED_FRACTION * len(step_mask)
        annotation_mask = (certain > 0) | ((ambiguous == 0) & is_annotated)
        yield certain > 0, confidence > 0, np.maximum(confidence, probabilities), annotation_mask


def _to_array(segments: list[Segment]) -> Array:
    """Return shape (segments, 4): start_s, end_s, move index and confidence."""
    return np.reshape([(s.start_s, s.end_s, MOVES.index(s.moves[0]), s.confidence) for s in segments], (-1, 4))


def _get_max_confidences(segments: Array, start_s: float, end_s: float) -> Array:
    """Return each move's highest confidence among the `segments` that lie mostly in the interval, or mostly fill it."""
    max_confidences = np.zeros(len(MOVES))
    nearby = segments[(segments[:, 0] <= end_s) & (segments[:, 1] >= start_s)]
    for segment_start_s, segment_end_s, move, confidence in nearby.tolist():
        if covers_half_of_shorter(segment_start_s, segment_end_s, start_s, end_s):
            max_confidences[int(move)] = max(max_confidences[int(move)], confidence)
    return max_confidences


def encode_move_report(report: MoveReport) -> dict[str, object]:
    segments, intervals = report
    columns = {
        "labelled": segments.label_counts,
        "found": segments.detection_counts,
        "right": segments.true_positive_counts,
        "f1": segments.f1,
    }
    moves = {move: {name: values[index].item() for name, values in columns.items()} for index, move in enumerate(MOVES)}
    return {
        "segments": {"macro_f1": segments.macro_f1, "ece": segments.compute_reliability().ece, "moves": moves},
        "intervals": {"count": len(intervals.labels), **compute_multilabel_metrics(intervals)._asdict()},
    }


def format_move_report(report: MoveReport) -> Iterator[str]:
    segments, intervals = report
    yield f"{'move':20}{'labelled':>9}{'found':>7}{'right':>7}{'F1':>7}"
    for move, label_count, detection_count, true_positive_count, f1 in zip(
        MOVES, segments.label_counts, segments.detection_counts, segments.true_positive_counts, segments.f1
    ):
        if label_count or detection_count:
            yield f"{move:20}{label_count:9}{detection_count:7}{true_positive_count:7}{f1:7.2f}"
    yield f"Segments: macro-F1 {segments.macro_f1:.3f}, ECE {segments.compute_reliability().ece:.3f}"
    template = (
        "macro-F1 {:.3f}, micro-F1 {:.3f}, weighted F1 {:.3f}, Hamming {:.3f}, ECE {:.3f}, MCE {:.3f}, Brier {:.3f}"
    )
    if intervals.labels.any():
        yield f"Labelled intervals ({len(intervals.labels)}): {template.format(*compute_multilabel_metrics(intervals))}"

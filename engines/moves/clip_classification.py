"""Classifies a whole clip from its detected segments, into the classes of the real datasets."""

from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np

from engines.moves.footwork import ATTACKS, BACKWARD, FORWARD
from engines.moves.real_datasets import BLADE_WORK, LabelledClip
from fera_live.analysis.moves.merging import merge_lanes
from fera_live.analysis.moves.network import MoveModel
from fera_live.core.fencing import Move, Segment
from fera_live.learning.evaluation.matching import predict_segments
from fera_live.learning.evaluation.metrics import compute_f1

MIN_NET_FOOTWORK_S = 0.3


def classify_foil_clip(timeline: list[Segment]) -> str:
    if _filter_segments(ATTACKS, timeline):
        return "lunge"
    if _filter_segments(BLADE_WORK, timeline):
        return "parry"
    forward_s, backward_s = (
        sum(segment.end_s - segment.start_s for segment in _filter_segments(moves, timeline))
        for moves in (FORWARD, BACKWARD)
    )
    if forward_s - backward_s > MIN_NET_FOOTWORK_S:
        return "advance"
    return "retreat" if backward_s - forward_s > MIN_NET_FOOTWORK_S else "neutral"


def classify_drill(timeline: list[Segment]) -> str:
    if _filter_segments({"fleche"}, timeline):
        return "fleche"
    lunges = _filter_segments({"lunge"}, timeline)
    if not lunges:
        return "nothing"
    return (
        "step_lunge"
        if any(step.start_s < lunges[0].start_s for step in _filter_segments(FORWARD, timeline))
        else "standing_lunge"
    )


def score_classifier(
    classify: Callable[[list[Segment]], str], folds: Iterable[tuple[MoveModel, list[LabelledClip]]]
) -> dict[str, float]:
    """Classify each fold's clips with that fold's model, and return the pooled metrics."""
    pairs = [
        (clip.label, classify(merge_lanes(predict_segments(clip.sequence, model))))
        for model, clips in folds
        for clip in clips
    ]
    return compute_clip_metrics(*zip(*pairs))


def compute_clip_metrics(labels: Sequence[str], predictions: Sequence[str]) -> dict[str, float]:
    """Return the accuracy, the macro-F1, and each labelled class's F1."""
    expected = np.array(labels)
    predicted = np.array(predictions)
    class_f1 = {
        name: float(
            compute_f1(
                ((expected == name) & (predicted == name)).sum(), (expected == name).sum(), (predicted == name).sum()
            )
        )
        for name in sorted(set(labels))
    }
    return {
        "accuracy": float((expected == predicted).mean()),
        "macro_f1": float(np.mean(list(class_f1.values()))),
        **class_f1,
    }


def _filter_segments(moves: Collection[Move], timeline: list[Segment]) -> list[Segment]:
    return [segment for segment in timeline if any(move in moves for move in segment.moves)]

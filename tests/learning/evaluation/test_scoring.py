"""Segment matching, move metrics and move calibration."""

import numpy as np
import pytest
from scipy.special import expit

from fera_live.analysis.moves.network import MoveModel
from fera_live.core.fencing import MOVES, Segment
from fera_live.learning.evaluation.labelled_sequence import LabelledSequence, MoveLabel
from fera_live.learning.evaluation.matching import MoveDetection, MoveMatches, match_segments
from fera_live.learning.evaluation.metrics import MultilabelPredictions, compute_multilabel_metrics
from fera_live.learning.evaluation.move_calibration import calibrate_move_model
from fera_live.learning.evaluation.move_report import evaluate_move_model

LUNGE = MOVES.index("lunge")


def test_multilabel_metrics_worked_example_match_expected():
    labels = np.array([[1, 0, 0], [1, 1, 0], [1, 0, 0], [0, 0, 1]], bool)
    probabilities = np.array([[0.95, 0.05, 0.05], [0.95, 0.35, 0.05], [0.35, 0.05, 0.05], [0.95, 0.05, 0.0]])
    annotation_mask = np.ones_like(labels)
    annotation_mask[3, 2] = False
    assert compute_multilabel_metrics(
        MultilabelPredictions(labels, probabilities > 0.5, probabilities, annotation_mask)
    )._asdict() == pytest.approx(
        {
            "macro_f1": (2 / 3 + 0) / 2,
            "micro_f1": 4 / 7,
            "weighted_f1": 3 / 4 * 2 / 3,
            "hamming": 3 / 11,
            "ece": (6 * 0.05 + 2 * 0.65 + 3 * (0.95 - 2 / 3)) / 11,
            "mce": 0.65,
            "brier": (8 * 0.05**2 + 2 * 0.65**2 + 0.95**2) / 11,
        }
    )


def test_match_segments_uses_label_once_and_ignores_unannotated_time():
    sequence = LabelledSequence.from_motion(np.zeros((250, 26)))
    sequence.mark_annotated(MOVES, 0, 6)
    sequence.add_labels([MoveLabel(1, 2, "lunge"), MoveLabel(3, 4, "lunge"), MoveLabel(4, 6, "parry", is_weak=True)])
    lunges = [(1.1, 2, 0.7), (1, 1.9, 0.9), (3, 3.4, 0.9), (7, 8, 0.9)]
    parries = [Segment(4.2, 4.4, ("parry",)), Segment(5, 5.3, ("parry",), confidence=0.6)]
    matches = match_segments(sequence, [Segment(a, b, ("lunge",), confidence=c) for a, b, c in lunges] + parries)
    assert sorted((detection.segment.start_s, bool(detection.label)) for detection in matches.detections) == [
        (1, True),
        (1.1, False),  # a duplicate with lower confidence
        (3, False),  # IoU below 0.5
        (4.2, True),  # the second parry in this weak label is ignored
    ]
    assert matches.f1[LUNGE] == pytest.approx(0.4)
    assert matches.macro_f1 == pytest.approx(0.7)


def build_lunge_matches(logits, outcomes):
    detections = [
        MoveDetection(
            Segment(0, 1, ("lunge",), confidence=expit(logit)), MoveLabel(0, 1, "lunge") if is_correct else None
        )
        for logit, is_correct in zip(logits, outcomes)
    ]
    return MoveMatches(np.eye(len(MOVES), dtype=int)[LUNGE] * sum(outcomes), detections)


@pytest.mark.parametrize("temperature", [0.5, 2])
def test_calibration_recovers_temperature_of_labelled_move_only(temperature):
    rng = np.random.default_rng(0)
    logits = rng.uniform(-1.5, 6, 5000)
    model = calibrate_move_model(
        MoveModel(None), [build_lunge_matches(logits, rng.random(5000) < expit(logits / temperature))]
    )
    assert model.temperatures[LUNGE] == pytest.approx(temperature, rel=0.1)
    assert np.delete(model.temperatures, LUNGE) == pytest.approx(1, abs=1e-3)
    assert not np.delete(model.thresholds, LUNGE).any()


def test_calibration_threshold_weights_sets_equally():
    large = build_lunge_matches([3] * 2000 + [0.5] * 20, [True] * 2020)
    small = build_lunge_matches([3] * 30 + [0.6] * 15, [True] * 30 + [False] * 15)
    assert calibrate_move_model(MoveModel(None), [large]).thresholds[LUNGE] == 0
    assert calibrate_move_model(MoveModel(None), [large, small]).thresholds[LUNGE] == 0.75


def test_macro_f1_false_positive_of_unlabelled_move_lowers_score():
    sequence = LabelledSequence.from_motion(np.zeros((100, 26)))
    sequence.mark_annotated(MOVES)
    assert match_segments(sequence, []).macro_f1 == 1
    sequence.add_labels([MoveLabel(1, 2, "lunge")])
    assert match_segments(sequence, [Segment(1, 2, ("lunge",)), Segment(2, 3, ("parry",))]).macro_f1 == 0.5


def test_report_long_weak_label_masks_short_interval():
    sequence = LabelledSequence.from_motion(np.zeros((250, 26), np.float32))
    sequence.mark_annotated(MOVES)
    sequence.add_labels([MoveLabel(0, 10, "lunge", is_weak=True)])
    sequence.intervals.extend([(0, 10), (2, 3)])
    model = MoveModel(lambda features, visible, windows: np.full((1, len(windows), 17), -9.0))
    intervals = evaluate_move_model(model, [sequence]).intervals
    assert intervals.labels[:, LUNGE].tolist() == [True, False]
    assert intervals.annotation_mask[:, LUNGE].tolist() == [True, False]

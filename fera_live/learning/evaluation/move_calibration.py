"""Fits each move's temperature and detection threshold on held-out sequences."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import log_expit, logit

from fera_live.analysis.moves.network import MoveModel
from fera_live.core.fencing import MOVES, Move
from fera_live.core.types import Array
from fera_live.learning.evaluation.labelled_sequence import LabelledSequence
from fera_live.learning.evaluation.matching import MoveMatches, match_sequences
from fera_live.learning.evaluation.metrics import compute_f1
from fera_live.learning.evaluation.temperature import fit_temperature

CANDIDATE_THRESHOLDS = np.linspace(-1.5, 1.5, 13)  # in logits
# With few examples, these L2 penalties keep the temperature near 1 and the threshold near 0.
TEMPERATURE_PENALTY = 2.0
THRESHOLD_PENALTY = 0.5


class _MoveOutcomes(NamedTuple):
    """The detections of one move in one dataset."""

    logits: Array
    is_correct: Array
    label_count: int


def lower_thresholds(model: MoveModel) -> MoveModel:
    """Return `model` with every threshold at the lowest candidate, so that it also reports low-scoring windows."""
    return model._replace(thresholds=np.full(len(MOVES), CANDIDATE_THRESHOLDS[0]))


def match_uncalibrated(model: MoveModel, sequences: Iterable[LabelledSequence]) -> MoveMatches:
    return match_sequences(sequences, lower_thresholds(MoveModel(model.scorer)))


def calibrate_move_model(model: MoveModel, match_sets: Sequence[MoveMatches]) -> MoveModel:
    """Return `model` calibrated on `match_sets`, which are results of `match_uncalibrated`.

    Each set has equal weight in a threshold, so that many simulated labels do not outweigh a few real ones.
    """
    parameters = []
    for move in MOVES:
        outcome_sets = [_extract_outcomes(matches, move) for matches in match_sets]
        threshold = _fit_threshold([outcomes for outcomes in outcome_sets if outcomes.label_count])
        signed_logits = [
            (outcomes.logits * (2 * outcomes.is_correct - 1))[outcomes.logits >= threshold] for outcomes in outcome_sets
        ]
        parameters.append((_fit_move_temperature(np.concatenate(signed_logits)), threshold))
    return MoveModel(model.scorer, *np.transpose(parameters))


def _extract_outcomes(matches: MoveMatches, move: Move) -> _MoveOutcomes:
    confidence, is_correct = matches.get_outcomes([move])
    # A confidence is rounded to 3 decimals and may be 1, whose logit is infinite.
    return _MoveOutcomes(logit(confidence.clip(max=1 - 5e-4)), is_correct, matches.label_counts[MOVES.index(move)])


def _fit_threshold(outcome_sets: list[_MoveOutcomes]) -> float:
    """Return the candidate with the highest sum of penalized F1 over the sets. A tie goes to the one nearest 0."""
    objective = -1e-6 * abs(CANDIDATE_THRESHOLDS)
    for logits, is_correct, label_count in outcome_sets:
        is_kept = logits >= CANDIDATE_THRESHOLDS[:, None]
        objective += (
            compute_f1(is_kept @ is_correct, np.array(label_count), is_kept.sum(1))
            - THRESHOLD_PENALTY * CANDIDATE_THRESHOLDS**2 / label_count
        )
    return float(CANDIDATE_THRESHOLDS[objective.argmax()])


def _fit_move_temperature(signed_logits: Array) -> float:
    """`signed_logits` has the logit of each true positive, and the negated logit of each false positive."""
    return fit_temperature(
        lambda temperature: -log_expit(signed_logits / temperature).sum(), TEMPERATURE_PENALTY, log_bounds=(-3, 3)
    )

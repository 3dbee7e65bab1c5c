"""Softmax regression from rule and motion features to the probability of each priority.

Mirroring a phrase negates its `SIDE_FEATURES` and preserves its `NEITHER_FEATURES`, so the model is mirror-symmetric.
"""

import numpy as np
from scipy.special import softmax

from fera_live.analysis.moves.resampling import RATE_HZ
from fera_live.analysis.referee.calls import PriorityPrediction
from fera_live.analysis.referee.ensemble import compute_disagreement, mix_with_uniform
from fera_live.analysis.referee.motion_features import MotionFeatures
from fera_live.analysis.referee.priority_params import SIDE_FEATURES
from fera_live.analysis.referee.rules import RuleResult
from fera_live.core.fencing import PRIORITIES
from fera_live.core.types import Array

UNIFORM_MIX_WEIGHT = 0.03  # caps the confidence, since only about 100 real phrases calibrate it


def compute_priority_features(
    motion_scores: Array, rule_results: list[RuleResult], motion_features: MotionFeatures
) -> Array:
    """Return shape (members, features), ordered as `FEATURE_NAMES`. Each feature has roughly unit scale."""
    left_fraction, right_fraction, neither_fraction = (
        np.mean([result.priority == priority for result in rule_results]) for priority in PRIORITIES
    )
    early_arm = 3 * _slice_before_lamp(motion_features.arm_extension, 1.2, 0.2).max(1)
    min_speed = _slice_before_lamp(motion_features.speed, 1.0, 0).mean(1).min()
    columns = (
        2 * np.arcsinh(motion_scores[:, 0] / 2),  # compresses extreme scores, which come from out-of-distribution input
        left_fraction - right_fraction,
        early_arm[0] - early_arm[1],  # an early extension is more often a failed attack or a counterattack
        1.0,
        2 * np.tanh(motion_scores[:, 1] / 4),
        neither_fraction,
        np.tanh(max(min_speed, 0) / 1.5),
    )
    return np.stack(np.broadcast_arrays(*columns), -1)


def compute_priority_probabilities(features: Array, weights: Array | list[float]) -> Array:
    """Map `features`, shape (..., features), to probabilities, shape (..., 3), ordered as `PRIORITIES`."""
    left_logit, neither_logit = (part.sum(-1) for part in np.split(features * weights, [len(SIDE_FEATURES)], -1))
    probabilities = softmax(np.stack([left_logit, -left_logit, neither_logit], -1), -1)
    return mix_with_uniform(probabilities, UNIFORM_MIX_WEIGHT)


def predict_priority(features: Array, weights: Array | list[float]) -> PriorityPrediction:
    """Return the most probable priority for `features`, shape (members, features). A left-right tie gives "none"."""
    probabilities = compute_priority_probabilities(features.mean(0), weights)
    disagreement = compute_disagreement(compute_priority_probabilities(features, weights))
    best_index = PRIORITIES.index("none") if probabilities[0] == probabilities[1] else int(probabilities.argmax())
    return PriorityPrediction(PRIORITIES[best_index], float(probabilities[best_index]), disagreement)


def _slice_before_lamp(series: Array, from_s: float, to_s: float) -> Array:
    """Slice `series`, shape (2, steps), from `from_s` to `to_s` seconds before the lamp."""
    return series[:, -1 - round(from_s * RATE_HZ) : series.shape[1] - round(to_s * RATE_HZ)]

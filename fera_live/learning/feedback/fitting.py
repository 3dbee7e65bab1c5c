"""Fits the priority model, a softmax regression, and its abstention and review thresholds to labelled phrases."""

from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from fera_live.analysis.referee.evidence import PhraseEvidence
from fera_live.analysis.referee.motion_features import compute_motion_features
from fera_live.analysis.referee.priority_model import (
    compute_priority_features,
    compute_priority_probabilities,
    predict_priority,
)
from fera_live.analysis.referee.priority_params import FEATURE_NAMES, PriorityModelParams
from fera_live.analysis.referee.sampling import sample_rule_results
from fera_live.analysis.referee.weapons import WEAPON_RULES
from fera_live.core.fencing import PRIORITIES, Priority, Weapon
from fera_live.core.types import Array
from fera_live.learning.evaluation.calls import compute_coverage_curve
from fera_live.runtime import stage_factory

UNCONSTRAINED_FEATURES = ("early_arm", "base")  # the weights of all other features are constrained to be non-negative
TARGET_ACCURACY = 0.91  # of out-of-fold calls; a margin above the 0.9 that is required on new data
MIN_THRESHOLD = 0.7  # the abstention threshold's floor, so that easy training data cannot make a near-tie a call
FLAGGED_FRACTION = 0.15  # of phrases whose disagreement exceeds the review threshold

Regularizer = Callable[[Array], float]  # the penalty on a weight vector, added to the summed log loss


class LabelledPhrase(NamedTuple):
    phrase: PhraseEvidence
    priorities: Collection[Priority]  # those consistent with the label
    group: object  # the unit of cross-validation
    is_sided: bool = False  # true if the phrase is labelled only because its priority is not "none"


class FeatureBatch(NamedTuple):
    features: Array  # (phrases, ensemble members, features)
    label_mask: Array  # (phrases, 3), true for each of `PRIORITIES` that is consistent with the label
    groups: Array  # (phrases,)
    is_sided: Array  # (phrases,)

    @classmethod
    def from_phrases(cls, examples: Iterable[LabelledPhrase], weapon: Weapon) -> FeatureBatch:
        def build_row(example: LabelledPhrase) -> tuple[object, ...]:
            motion_features = compute_motion_features(example.phrase.motion)
            features = compute_priority_features(
                stage_factory.load_motion_ensemble()(motion_features),
                sample_rule_results(example.phrase, motion_features, WEAPON_RULES[weapon].timing),
                motion_features,
            )
            label_mask = [priority in example.priorities for priority in PRIORITIES]
            return features, label_mask, example.group, example.is_sided

        rows = list(map(build_row, examples))
        return cls(*(np.array([row[column] for row in rows]) for column in range(len(cls._fields))))

    def select_rows(self, mask: Array) -> FeatureBatch:
        return FeatureBatch(*(column[mask] for column in self))

    def predict_probabilities(self, weights: Array | list[float]) -> Array:
        return condition_on_side(compute_priority_probabilities(self.features.mean(1), weights), self.is_sided)

    def compute_losses(self, weights: Array) -> Array:
        return compute_log_loss(self.predict_probabilities(weights), self.label_mask)


def condition_on_side(probabilities: Array, is_sided: Array) -> Array:
    """For rows where `is_sided` is true, set P(none) to 0 and renormalize `probabilities`, shape (phrases, 3)."""
    masked = probabilities * ~np.outer(is_sided, np.equal(PRIORITIES, "none"))
    return masked / masked.sum(1, keepdims=True)


def compute_log_loss(probabilities: Array, label_mask: Array) -> Array:
    """Return each phrase's negative log of the total probability of the priorities in `label_mask`."""
    return -np.log((probabilities * label_mask).sum(-1))


def fit_weights(batch: FeatureBatch, regularizer: Regularizer) -> Array:
    bounds = [(None if feature in UNCONSTRAINED_FEATURES else 0, None) for feature in FEATURE_NAMES]
    return minimize(
        lambda weights: batch.compute_losses(weights).sum() + regularizer(weights),
        np.zeros(len(FEATURE_NAMES)),
        bounds=bounds,
    ).x


def fit_out_of_fold_weights(batch: FeatureBatch, regularizer: Regularizer) -> Array:
    """Return shape (phrases, features): for each phrase, the weights fitted on all the other groups."""
    groups, group_indices = np.unique(batch.groups, return_inverse=True)
    weights = np.array([fit_weights(batch.select_rows(batch.groups != group), regularizer) for group in groups])
    return weights[group_indices]


def fit_priority_model(batch: FeatureBatch, regularizer: Regularizer) -> PriorityModelParams:
    """Fit the weights on all of `batch`, and the two thresholds on its out-of-fold predictions."""
    predictions = list(map(predict_priority, batch.features, fit_out_of_fold_weights(batch, regularizer)))
    confidence, disagreement = np.array([prediction[1:] for prediction in predictions]).T
    is_correct = np.array(
        [label_mask[PRIORITIES.index(prediction.side)] for prediction, label_mask in zip(predictions, batch.label_mask)]
    )
    # The coverage curve of about 100 phrases is noisy, so the mean confidence must reach the target too.
    valid_thresholds = [
        point.min_confidence
        for point in compute_coverage_curve(confidence, is_correct)
        if min(point.agreement, confidence[confidence >= point.min_confidence - 1e-4].mean()) >= TARGET_ACCURACY
    ]
    threshold = min(valid_thresholds, default=max(TARGET_ACCURACY, float(confidence.max()) + 1e-3))
    weights = dict(zip(FEATURE_NAMES, fit_weights(batch, regularizer).round(3).tolist()))
    return PriorityModelParams(
        weights,
        round(max(threshold, MIN_THRESHOLD), 3),
        round(float(np.quantile(disagreement, 1 - FLAGGED_FRACTION)), 4),
    )

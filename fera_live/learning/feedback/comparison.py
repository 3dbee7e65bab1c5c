"""Decides from held-out log loss and accuracy whether a new model replaces the current one."""

import numpy as np
from msgspec import Struct, field

from fera_live.core.types import Array
from fera_live.learning.evaluation.calls import Proportion
from fera_live.learning.feedback.fitting import compute_log_loss, condition_on_side

MIN_HELD_OUT = 20  # touches
# The required reductions in mean log loss, in standard errors. Beating the old model is not sufficient: on random
# labels, a model that outputs near-uniform probabilities does so too.
MIN_GAIN_OVER_OLD = 1.0
MIN_GAIN_OVER_BASELINE = 2.0


class HeldOutScores(Struct, frozen=True):
    accuracy: Proportion = field(name="right")
    log_loss: float

    @classmethod
    def from_probabilities(cls, probabilities: Array, label_mask: Array) -> HeldOutScores:
        is_correct = label_mask[np.arange(len(label_mask)), probabilities.argmax(1)]
        log_loss = compute_log_loss(probabilities, label_mask).mean()
        return cls(Proportion.from_outcomes(is_correct), round(float(log_loss), 3))


class AdoptionResult(Struct, frozen=True):
    adopted: bool
    reason: str
    old: HeldOutScores | None = None  # both scores are on touches that neither model was trained on
    new: HeldOutScores | None = None


def reject_small_test_set(held_out_count: int) -> AdoptionResult:
    return AdoptionResult(
        False, f"{held_out_count} touches can be held out to test it on, and that takes {MIN_HELD_OUT}"
    )


def compare_models(
    old_probabilities: Array | None, new_probabilities: Array, label_mask: Array, is_sided: Array
) -> AdoptionResult:
    """Compare two models' probabilities on held-out touches, shape (touches, 3). The old one is None if there is none.

    `label_mask` and `is_sided` are as in `FeatureBatch`.
    """
    old_scores = None if old_probabilities is None else HeldOutScores.from_probabilities(old_probabilities, label_mask)
    new_scores = HeldOutScores.from_probabilities(new_probabilities, label_mask)
    new_losses = compute_log_loss(new_probabilities, label_mask)
    if not _has_lower_loss(new_losses, _compute_baseline_losses(label_mask, is_sided), MIN_GAIN_OVER_BASELINE):
        return AdoptionResult(False, "the new one is not clearly better than guessing", old_scores, new_scores)
    if old_probabilities is None or old_scores is None:
        return AdoptionResult(True, "it is clearly better than guessing", old_scores, new_scores)
    if new_scores.accuracy.count < old_scores.accuracy.count:
        return AdoptionResult(False, "the new one is right less often", old_scores, new_scores)
    if not _has_lower_loss(new_losses, compute_log_loss(old_probabilities, label_mask), MIN_GAIN_OVER_OLD):
        return AdoptionResult(False, "the new one is not clearly better", old_scores, new_scores)
    return AdoptionResult(True, "it is better", old_scores, new_scores)


def _has_lower_loss(losses: Array, reference_losses: Array, standard_errors: float) -> bool:
    """Paired one-sided test: return whether the mean reduction in loss exceeds `standard_errors` standard errors."""
    gain = reference_losses - losses
    return bool(gain.mean() > standard_errors * gain.std(ddof=1) / np.sqrt(len(gain)))


def _compute_baseline_losses(label_mask: Array, is_sided: Array) -> Array:
    """Return the per-touch log loss of the best constant predictor that gives left and right equal probability."""
    priors = (np.array([(1 - p_none) / 2, (1 - p_none) / 2, p_none]) for p_none in np.linspace(0.005, 0.995, 199))
    return min((compute_log_loss(condition_on_side(prior, is_sided), label_mask) for prior in priors), key=np.sum)

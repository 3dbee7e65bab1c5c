"""Classification and calibration metrics, including FERA's seven multilabel metrics (section 5.2).

They use NumPy alone, because scikit-learn is too large for the default install. The tests compare the two.
"""

from typing import NamedTuple

import numpy as np

from fera_live.core.types import Array

UNIFORM_BIN_COUNT = 10
QUANTILE_BIN_COUNT = 4  # few, because a club has at most hundreds of touches


class MultilabelPredictions(NamedTuple):
    """Arrays of shape (examples, 12). The metrics use only the cells where `annotation_mask` is true."""

    labels: Array
    predictions: Array
    probabilities: Array
    annotation_mask: Array


class MultilabelMetrics(NamedTuple):
    macro_f1: float
    micro_f1: float
    weighted_f1: float
    hamming: float
    ece: float  # expected calibration error
    mce: float  # maximum calibration error
    brier: float


class ReliabilityCurve(NamedTuple):
    """The mean confidence, the accuracy and the example count of each non-empty confidence bin."""

    confidence: Array
    accuracy: Array
    counts: Array

    @property
    def ece(self) -> float:
        return float(abs(self.accuracy - self.confidence) @ self.counts / max(self.counts.sum(), 1))

    @property
    def mce(self) -> float:
        return float(abs(self.accuracy - self.confidence).max(initial=0))


def compute_f1(true_positive_counts: Array, label_counts: Array, prediction_counts: Array) -> Array:
    return 2 * true_positive_counts / np.maximum(label_counts + prediction_counts, 1)


def compute_uniform_reliability(confidence: Array, is_correct: Array) -> ReliabilityCurve:
    """Return the reliability curve over bins of equal width."""
    bins = (confidence * UNIFORM_BIN_COUNT).astype(int).clip(max=UNIFORM_BIN_COUNT - 1)
    is_nonempty = np.bincount(bins) > 0
    counts, confidence_sums, correct_counts = (
        np.bincount(bins, weights)[is_nonempty] for weights in (None, confidence, is_correct)
    )
    return ReliabilityCurve(confidence_sums / counts, correct_counts / counts, counts)


def compute_quantile_reliability(confidence: Array, is_correct: Array) -> ReliabilityCurve:
    """Return the reliability curve over bins of equal count."""
    bins = [part for part in np.array_split(confidence.argsort(kind="stable"), QUANTILE_BIN_COUNT) if len(part)]
    return ReliabilityCurve(
        *np.transpose([(confidence[indices].mean(), is_correct[indices].mean(), len(indices)) for indices in bins])
    )


def compute_confusion_matrix(labels: Array, predictions: Array, class_count: int) -> Array:
    """Return counts of shape (class_count, class_count), indexed by label and then by prediction."""
    return np.bincount(labels * class_count + predictions, minlength=class_count**2).reshape(class_count, class_count)


def compute_kappa(confusion: Array) -> float | None:
    """Return Cohen's kappa to 3 decimals, or None if all labels and predictions are one class, where it is 0/0."""
    expected_agreement = confusion.sum(0) @ confusion.sum(1) / confusion.sum() ** 2
    if not expected_agreement < 1:
        return None
    observed_agreement = confusion.trace() / confusion.sum()
    return round(float((observed_agreement - expected_agreement) / (1 - expected_agreement)), 3)


def compute_multilabel_metrics(table: MultilabelPredictions) -> MultilabelMetrics:
    """Macro-F1 is averaged over the moves that have at least one positive label."""
    labels, predictions, probabilities, mask = table
    true_positive_counts, label_counts, prediction_counts = (
        np.stack([labels & predictions, labels, predictions]) & mask
    ).sum(1)
    class_f1 = compute_f1(true_positive_counts, label_counts, prediction_counts)
    curve = compute_uniform_reliability(probabilities[mask], labels[mask])
    return MultilabelMetrics(
        macro_f1=float(class_f1[label_counts > 0].sum() / max((label_counts > 0).sum(), 1)),
        micro_f1=float(compute_f1(true_positive_counts.sum(), label_counts.sum(), prediction_counts.sum())),
        weighted_f1=float(class_f1 @ label_counts / max(label_counts.sum(), 1)),
        hamming=float((labels != predictions)[mask].mean()),
        ece=curve.ece,
        mce=curve.mce,
        brier=float(((probabilities - labels)[mask] ** 2).mean()),
    )

"""The NumPy metrics equal scikit-learn's."""

import numpy as np
import pytest
from sklearn import metrics as oracle

from fera_live.learning.evaluation.metrics import (
    MultilabelPredictions,
    compute_confusion_matrix,
    compute_f1,
    compute_kappa,
    compute_multilabel_metrics,
)

CLASSES = list(range(5))


@pytest.mark.parametrize("seed", range(5))
def test_multiclass_metrics_equal_sklearn(seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 3, 50)  # class 3 is only predicted, and class 4 never occurs
    predictions = np.where(rng.random(50) < 0.6, labels, rng.integers(0, 4, 50))
    confusion = compute_confusion_matrix(labels, predictions, len(CLASSES))
    np.testing.assert_array_equal(confusion, oracle.confusion_matrix(labels, predictions, labels=CLASSES))
    assert compute_kappa(confusion) == pytest.approx(oracle.cohen_kappa_score(labels, predictions), abs=5e-4)
    expected_f1 = oracle.f1_score(labels, predictions, labels=CLASSES, average=None, zero_division=0)
    assert compute_f1(confusion.diagonal(), confusion.sum(1), confusion.sum(0)) == pytest.approx(expected_f1)


def test_kappa_single_class_is_none():
    assert compute_kappa(np.diag([7, 0, 0])) is None


@pytest.mark.parametrize("annotated_fraction", [1, 0.7])
@pytest.mark.parametrize("seed", range(3))
def test_multilabel_metrics_equal_sklearn(seed, annotated_fraction):
    rng = np.random.default_rng(seed)
    probabilities = rng.random((60, 12))
    predictions = probabilities > 0.5
    labels = rng.random((60, 12)) < probabilities
    labels[:, -1] = False  # a move with no positives, which macro-F1 excludes
    mask = rng.random((60, 12)) < annotated_fraction
    metrics = compute_multilabel_metrics(MultilabelPredictions(labels, predictions, probabilities, mask))

    # F1 ignores true negatives, so setting a masked cell to false in both arrays removes it.
    masked = labels & mask, predictions & mask
    assert metrics.macro_f1 == pytest.approx(oracle.f1_score(*masked, labels=range(11), average="macro"))
    assert metrics.micro_f1 == pytest.approx(oracle.f1_score(*masked, average="micro"))
    assert metrics.weighted_f1 == pytest.approx(oracle.f1_score(*masked, average="weighted"))
    assert metrics.hamming == pytest.approx(oracle.hamming_loss(labels[mask], predictions[mask]))
    assert metrics.brier == pytest.approx(oracle.brier_score_loss(labels[mask], probabilities[mask]))

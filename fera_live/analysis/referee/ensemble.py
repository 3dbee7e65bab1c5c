"""Probability smoothing and disagreement for classifier ensembles: the priority model and the video reviewer."""

from fera_live.core.types import Array


def mix_with_uniform(probabilities: Array, weight: float) -> Array:
    """Mix `probabilities`, shape (..., classes), with the uniform distribution, which gets `weight` from 0 to 1."""
    return (1 - weight) * probabilities + weight / probabilities.shape[-1]


def compute_disagreement(member_probabilities: Array) -> float:
    """Return the members' mean squared distance from their mean (FoulMFNet, equation 10).

    `member_probabilities` has shape (members, classes).
    """
    return float(member_probabilities.var(0).sum())

"""Converts the ensemble members' logits to calibrated probabilities and to an opinion."""

import numpy as np
from msgspec.structs import replace
from scipy.special import softmax

from fera_live.analysis.referee.ensemble import compute_disagreement, mix_with_uniform
from fera_live.core.types import Array
from fera_live.history.store.opinion import ReviewerOpinion
from fera_live.learning.evaluation.temperature import fit_temperature
from fera_live.learning.reviewer.metadata import CheckpointMetadata

# An opinion is confident if it is within both limits.
MIN_CONFIDENCE = 0.85
MAX_DISAGREEMENT = 0.05
TEMPERATURE_PENALTY = 1.0  # keeps the temperature above 0 on a small validation set with no errors


def compute_member_probabilities(logits: Array, metadata: CheckpointMetadata) -> Array:
    """Apply the temperature, the class priors (which training balances out) and the uniform mixture to `logits`."""
    scaled = softmax(logits / metadata.temperature + np.log(np.add(metadata.class_priors, 1e-9)), -1)
    return mix_with_uniform(scaled, metadata.uniform_mix_weight)


def compute_probabilities(logits: Array, metadata: CheckpointMetadata) -> Array:
    """Map `logits`, shape (..., members, classes), to the ensemble's probabilities, shape (..., classes)."""
    return compute_member_probabilities(logits, metadata).mean(-2)


def build_opinion(logits: Array, metadata: CheckpointMetadata, has_people: bool = True) -> ReviewerOpinion:
    """`logits` has shape (members, classes). The opinion is never confident if `has_people` is false."""
    classes = metadata.config.sport.classes
    member_probabilities = compute_member_probabilities(logits, metadata)
    probabilities = member_probabilities.mean(0)
    disagreement = compute_disagreement(member_probabilities)
    is_confident = has_people and probabilities.max() >= MIN_CONFIDENCE and disagreement <= MAX_DISAGREEMENT
    rounded = dict(zip(classes, probabilities.round(3).tolist()))
    prediction = classes[probabilities.argmax()]
    return ReviewerOpinion(prediction, rounded[prediction], bool(is_confident), round(disagreement, 4), rounded)


def calibrate_reviewer(metadata: CheckpointMetadata, logits: Array, labels: Array) -> CheckpointMetadata:
    """Return `metadata` calibrated on held-out `logits`, shape (incidents, members, classes)."""
    metadata = replace(metadata, uniform_mix_weight=1 / (len(labels) + 2))

    def compute_log_loss(temperature: float) -> float:
        probabilities = compute_probabilities(logits, replace(metadata, temperature=temperature))
        return -np.log(probabilities[np.arange(len(labels)), labels]).sum()

    return replace(metadata, temperature=fit_temperature(compute_log_loss, TEMPERATURE_PENALTY, log_bounds=(-2, 3)))

"""Combines the delays measured at neighbouring touches of one scene."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from fera_live.analysis.timing.measurement import DelayMeasurement
from fera_live.core.types import Array

NEIGHBOUR_COUNT = 6  # touches on each side
MAX_SCENE_DISTANCE = 0.3  # Bhattacharyya distance between colour histograms; a larger one indicates another broadcast
AGREEMENT_S = 0.12  # the radius of a cluster of measurements
MIN_DELAY_S = 0.095  # a smaller delay is within the error of the frame rate and of the box's own display
# A weak measurement counts only for its own touch until another confirms it. Four neighbours outvote a strong one.
WEAK_WEIGHT = 0.6
STRONG_WEIGHT = 1.0
MIN_WEIGHT = 1.0  # of the selected cluster
OWN_WEIGHT_FACTORS = {False: 1.8, True: 3.5}  # for a touch's own measurement, by `is_strong`


class TouchObservation(NamedTuple):
    measurement: DelayMeasurement | None
    histogram: Array | None  # of the scene's colours, shape (4, 4, 4); None if there was no frame


def compute_histogram(image: Array) -> Array:
    return cv2.calcHist([image], [0, 1, 2], None, [4, 4, 4], [0, 256] * 3)


def pool_delay(observations: Sequence[TouchObservation], index: int) -> float:
    """Return the delay in seconds of the touch at `index`: the weighted mean of the heaviest cluster, or else 0."""
    own_observation = observations[index]
    start = max(0, index - NEIGHBOUR_COUNT)
    neighbours = observations[start : index + NEIGHBOUR_COUNT + 1]
    votes = [
        (measurement.delay_s, _get_weight(measurement, is_own=neighbour_index == index))
        for neighbour_index, (measurement, histogram) in enumerate(neighbours, start)
        if measurement and _is_same_scene(own_observation.histogram, histogram)
    ]
    if not votes:
        return 0.0
    delays_s, weights = np.transpose(votes)
    agreement_matrix = abs(delays_s[:, None] - delays_s) <= AGREEMENT_S
    cluster = agreement_matrix[(agreement_matrix @ weights).argmax()]
    cluster_weight = weights[cluster].sum()
    # A touch between two clusters, with no measurement of its own, could belong to either.
    is_ambiguous = not own_observation.measurement and cluster_weight <= 2 * weights[~cluster].sum()
    if cluster_weight < MIN_WEIGHT or is_ambiguous:
        return 0.0
    delay_s = float(np.average(delays_s[cluster], weights=weights[cluster]))
    return round(delay_s, 3) if abs(delay_s) >= MIN_DELAY_S else 0.0


def _get_weight(measurement: DelayMeasurement, is_own: bool) -> float:
    weight = STRONG_WEIGHT if measurement.is_strong else WEAK_WEIGHT
    return weight * OWN_WEIGHT_FACTORS[measurement.is_strong] if is_own else weight


def _is_same_scene(first: Array | None, second: Array | None) -> bool:
    if first is None or second is None:
        return True
    return cv2.compareHist(first, second, cv2.HISTCMP_BHATTACHARYYA) <= MAX_SCENE_DISTANCE

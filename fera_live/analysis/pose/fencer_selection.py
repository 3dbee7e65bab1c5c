"""Selects this bout's fencers among the people in view. Scores are additive, and approximate log-odds."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fera_live.analysis.pose.person import Person
from fera_live.core.skeleton import KNEES

SIZE_WEIGHT = 4.0  # per unit of log size: prefer the largest people, who are nearest the camera


class FencerCandidate(NamedTuple):
    person: Person
    evidence: float


def compute_fencer_evidence(person: Person) -> float:
    """Return the log-odds that `person` is a fencer: confidently posed, and in white breeches or on guard."""
    breeches = person.colours[1]
    whiteness = np.interp(breeches.mean() - 0.5 * np.ptp(breeches), (45, 120), (0, 1))
    pose_quality = np.interp(person.confidence, (0.3, 0.7), (0, 1))
    # A pose model hallucinates the legs of a referee who is visible only from the waist up.
    leg_visibility = np.interp(person.score[KNEES].mean(), (0.2, 0.5), (0, 1))
    return float(1.5 * (pose_quality + leg_visibility * (whiteness + person.stance)) - 1.0 * person.is_truncated - 2.0)


def select_fencers(candidates: Sequence[FencerCandidate]) -> list[Person]:
    """Return the highest-scoring pair or single person with positive total evidence, or an empty list."""
    groups = [
        group
        for count in (1, 2)
        for group in combinations(candidates, count)
        if sum(candidate.evidence for candidate in group) > 0
    ]
    return [candidate.person for candidate in max(groups, key=_score_group, default=())]


def _score_group(group: tuple[FencerCandidate, ...]) -> float:
    people = [candidate.person for candidate in group]
    size_score = SIZE_WEIGHT * np.mean([np.log(person.size) for person in people])
    pair_score = _score_pair(*people) if len(people) == 2 else 0
    return float(sum(candidate.evidence for candidate in group) + size_score + pair_score)


def _score_pair(a: Person, b: Person) -> float:
    """Score two people as opponents: similar in size, face to face, and on one floor line, which may be slanted."""
    size = (a.size + b.size) / 2
    distance_x = abs(a.pelvis[0] - b.pelvis[0])
    size_mismatch = max(0.0, abs(np.log(a.size / b.size)) - 0.22)
    floor_mismatch = max(0.0, (abs(a.floor_y - b.floor_y) - 0.12 * distance_x) / size - 0.15)
    opposition = min(a.stance, b.stance) * (a.facing * (b.pelvis[0] - a.pelvis[0]) > 0 > a.facing * b.facing)
    return float(0.3 + 1.5 * opposition - 8 * size_mismatch - 6 * floor_mismatch)

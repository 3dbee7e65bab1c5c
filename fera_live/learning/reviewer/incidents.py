"""The reviewer's unit of input, a moment in a video, and the grouped split of a dataset of them."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fera_live.learning.evaluation.splits import DatasetSplit, split_by_group

VALIDATION_FRACTION = 0.1
TEST_FRACTION = 0.2
SPLIT_ATTEMPTS = 30


class TooFewGroupsError(Exception):
    """The incidents cannot fill a training, a validation and a test set with distinct groups."""


class StoredTrack(NamedTuple):
    """A track file that replaces pose estimation."""

    path: Path
    image_width: int  # of the image whose pixel coordinates the track uses


class Incident(NamedTuple):
    name: str  # the same for all camera views of one incident
    video: Path
    contact_s: float | None  # None selects the sport's default position in a short clip
    label: str = ""
    group: str = ""  # the bout or the match; if empty, the video is its own group
    stored_track: StoredTrack | None = None

    @property
    def fingerprints(self) -> tuple[str, str]:
        """Hashes of the group's name and of the video's content. They survive a file rename, and contain no names."""
        try:
            with self.video.open("rb") as file:
                video = _hash_content(b"%d %b" % (self.video.stat().st_size, file.read(1 << 18)))
        except OSError:  # reported when the video is decoded
            video = _hash_content(bytes(self.video))
        return _hash_content(self.group.encode(errors="replace")) if self.group else video, video


def split_incidents(
    incidents: Sequence[Incident], seed: int, is_trained_on: Callable[[Incident], bool] = lambda _: False
) -> DatasetSplit[Incident]:
    """Split by group in FoulMFNet's ratio of 70/10/20, or raise TooFewGroupsError.

    A group that an earlier checkpoint `is_trained_on` always goes to the training set.
    """
    groups = _merge_groups(incidents)
    trained_groups = {group for group, incident in zip(groups, incidents) if is_trained_on(incident)}
    group_count = len(set(groups))
    new_group_count = group_count - len(trained_groups)
    if group_count < 3 or new_group_count < 2:
        raise TooFewGroupsError(
            "training needs three bouts or matches, for the training, validation and test sets; "
            f"found {new_group_count}"
        )
    test_count = min(max(1, round(TEST_FRACTION * group_count)), max(1, 2 * new_group_count // 3))
    validation_count = min(max(1, round(VALIDATION_FRACTION * group_count)), new_group_count - test_count)
    rng = np.random.default_rng(seed)
    candidates = (
        split_by_group(
            incidents,
            groups,
            rng,
            validation_count=validation_count,
            test_count=test_count,
            training_only=trained_groups,
        )
        for _ in range(SPLIT_ATTEMPTS)
    )
    # The first candidate with the most classes in its training set, so that a rare class is not held out entirely.
    return max(candidates, key=lambda candidate: len({incident.label for incident in candidate.training}))


def _merge_groups(incidents: Sequence[Incident]) -> list[str]:
    """Return each incident's group id, after merging the groups that share a video or a copy of one."""
    from scipy.cluster.hierarchy import DisjointSet

    fingerprints = [incident.fingerprints for incident in incidents]
    components = DisjointSet(fingerprint for pair in fingerprints for fingerprint in pair)
    for group, video in fingerprints:
        components.merge(group, video)
    return [components[group] for group, _ in fingerprints]


def _hash_content(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]

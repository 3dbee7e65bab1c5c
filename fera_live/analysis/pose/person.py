"""One person's pose in one frame, and the geometric and colour features derived from it."""

from functools import cached_property

import numpy as np

from fera_live.core.geometry import apply_greedy_nms
from fera_live.core.skeleton import ANKLES, BODY, ELBOWS, HIPS, KNEES, NOSE, SHOULDERS, WRISTS
from fera_live.core.types import Array

# Thresholds on `Person.confidence`.
MIN_CONFIDENCE = 0.22  # below this, the crop contains no person
HIGH_CONFIDENCE = 0.55
_BONE_FRACTIONS = np.linspace(0.2, 0.9, 5)[:, None, None]  # where colours are sampled along each bone


class Person:
    def __init__(self, xy: Array, score: Array, image: Array) -> None:
        """`xy` is (17, 2) in the pixels of the BGR `image`, and `score` is (17,)."""
        self.xy = xy
        self.score = score
        self.confidence = float(score[BODY].mean())
        self.pelvis = xy[HIPS].mean(0)
        self.floor_y = float(xy[ANKLES, 1].max())
        joint_chain = np.stack([xy[SHOULDERS], xy[HIPS], xy[KNEES], xy[ANKLES]])
        bones = np.diff(joint_chain, axis=0)
        # Shoulder-to-ankle length along the bones in pixels, which is invariant to a lunge.
        self.size = max(float(np.linalg.norm(bones, axis=-1).sum(0).mean()), 1.0)
        self.is_truncated = self.floor_y > 0.985 * len(image)  # by the bottom edge of the image
        sample_points = (joint_chain[:-1, None] + _BONE_FRACTIONS * bones[:, None]).reshape(3, -1, 2).astype(int)
        x, y = np.moveaxis(sample_points.clip(0, np.subtract(image.shape[1::-1], 1)), -1, 0)
        self.colours = np.median(image[y, x], axis=1)  # (3, 3): BGR of the torso, thighs and shins

    @cached_property
    def box(self) -> Array:
        """The joints' (x1, y1, x2, y2) bounding box, padded for mask, glove and shoes to approximate a detector's."""
        joints = self.xy[self.score >= self.confidence / 3]
        return np.concatenate([joints.min(0), joints.max(0)]) + self.size * np.array([-0.08, -0.12, 0.08, 0.08])

    @property
    def stance(self) -> float:
        """The horizontal spread of the legs, from 0 (standing upright) to 1 (on guard)."""
        spread = abs(np.diff(self.xy[ANKLES, 0]).item()) + abs(np.diff(self.xy[KNEES, 0]).item())
        return float(np.interp(spread / self.size, (0.35, 0.8), (0, 1)))

    @property
    def facing(self) -> float:
        """The x offset of hands and face from the pelvis, in units of `size`. Positive means facing right."""
        offsets_x = np.concatenate([self.xy[WRISTS, 0], self.xy[ELBOWS, 0], self.xy[[NOSE], 0]]) - self.pelvis[0]
        return float(offsets_x.max() + offsets_x.min()) / self.size

    def compute_appearance_distance(self, other: Person) -> float:
        """Return a translation-invariant distance in pose, size and colours. One person scores under about 0.5."""
        # Sort each left-right pair, because pose models swap the two in a side view.
        own_joints, other_joints = (
            np.sort(((person.xy[BODY] - person.pelvis) / person.size).reshape(6, 2, 2), 1) for person in (self, other)
        )
        pose_distance = np.abs(own_joints - other_joints).mean()
        colour_distance = np.abs(self.colours - other.colours).mean() / 255
        return float(3 * pose_distance + 3 * colour_distance + abs(np.log(self.size / other.size)))

    def is_duplicate_of(self, other: Person) -> bool:
        """Whether the two torsos coincide, as when two crops contain the same person."""
        own_torso, other_torso = (
            np.stack([person.xy[pair].mean(0) for pair in (SHOULDERS, HIPS)]) for person in (self, other)
        )
        return bool(np.linalg.norm(own_torso - other_torso, axis=1).mean() < 0.13 * max(self.size, other.size))


def suppress_duplicates(people: list[Person]) -> list[Person]:
    """Pose NMS: of each set of duplicates, return the most confident person."""
    ranked = sorted(people, key=lambda person: -person.confidence)
    return apply_greedy_nms(ranked, lambda person, retained: any(map(person.is_duplicate_of, retained)))

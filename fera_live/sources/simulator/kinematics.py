"""Computes a fencer's joints from keyframed controls. Metres: x towards the opponent, y up, z to the sword side."""

from typing import Literal, NamedTuple

import numpy as np

from fera_live.core.types import Array
from fera_live.sources.simulator.parameters import FencerParams

Control = Literal[
    "front_x",  # foot position along the piste
    "rear_x",
    "front_lift",
    "rear_lift",
    "weight",  # pelvis position, from the rear foot (0) to the front foot (1)
    "crouch",  # pelvis height, as a fraction of the leg length
    "lean",  # radians forward
    "sway",  # additional lean during a hand move
    "twist",  # additional chest rotation during a hand move
    "hand",  # sword hand relative to its shoulder, in arm lengths
    "rear_hand",
    "blade",  # direction vector
    "tilt",  # additional blade elevation in radians, independent of the hand
]
BLADE_LENGTH_M = 0.95
TIP_INDEX = 17  # the blade's tip follows the COCO joints
# (forward, lateral) offsets of the eyes and the ears from the head's centre.
_FACE_OFFSETS = ((0.08, 0.03), (0.0, 0.07))


class Keyframe(NamedTuple):
    """A smoothstep transition of one control to `value`, from `start` to `end` in seconds."""

    start: float
    end: float
    value: float | Array


Keyframes = dict[Control, list[Keyframe]]


def interpolate_keyframes(keyframes: list[Keyframe], t: Array) -> Array:
    """Evaluate one control at `t`, shape (len(t), width). Overlapping transitions are summed, which blends them."""
    starts, ends, values = map(np.array, zip(*sorted(keyframes, key=lambda keyframe: keyframe.start)))
    values = values.reshape(len(keyframes), -1)
    changes = np.diff(values, axis=0, prepend=0)
    first = t.searchsorted(starts)
    last = t.searchsorted(ends)
    result = np.zeros((len(t) + 1, values.shape[1]))
    np.add.at(result, last, changes)
    result = result.cumsum(0)[:-1]

    keyframe_indices = np.repeat(np.arange(len(keyframes)), last - first)
    frames = np.arange(len(keyframe_indices)) + (last - (last - first).cumsum())[keyframe_indices]
    progress = ((t[frames] - starts[keyframe_indices]) / (ends - starts)[keyframe_indices])[:, None]
    np.add.at(result, frames, progress * progress * (3 - 2 * progress) * changes[keyframe_indices])
    return result


def compute_pelvis_x(params: FencerParams, keyframes: Keyframes, t: Array) -> Array:
    """Return the pelvis's x at `t`. The filter is causal, so that no motion precedes its label."""
    rear, front, weight = (
        interpolate_keyframes(keyframes[control], t)[:, 0] for control in ("rear_x", "front_x", "weight")
    )
    target_x = rear + weight * (front - rear)
    lagged_x = np.mean([np.interp(t - delay, t, target_x) for delay in np.linspace(0, 2 * params.pelvis_lag_s, 7)], 0)
    # Limit the lag behind a fast foot, or the leg-length constraint would lower the pelvis to the floor.
    reach = 0.55 * params.leg_length
    return lagged_x.clip(np.minimum(front - reach, (front + rear) / 2), np.maximum(rear + reach, target_x))


def sample_smooth_noise(
    rng: np.random.Generator, t: Array, width: int, frequency_range_hz: tuple[float, float]
) -> Array:
    """Return a sum of four random sinusoids with unit variance, shape (len(t), width)."""
    frequencies = rng.uniform(*frequency_range_hz, (4, 1, width))
    phases = rng.uniform(0, 2 * np.pi, (4, 1, width))
    angles = (2 * np.pi * frequencies * t[:, None] + phases).astype(np.float32)  # np.sin is much faster in float32
    return np.sin(angles).sum(0) / np.sqrt(2)


def compute_joints(params: FencerParams, keyframes: Keyframes, t: Array, rng: np.random.Generator) -> Array:
    """Return the 17 COCO joints and the blade's tip, shape (len(t), 18, 3)."""
    x, y, z = np.eye(3)
    controls = {
        control: interpolate_keyframes(control_keyframes, t) for control, control_keyframes in keyframes.items()
    }
    hip_axis = (np.sin(params.chest_angle) * x + np.cos(params.chest_angle) * z) * params.height
    turn = params.chest_angle + controls["twist"] + 0.1 * sample_smooth_noise(rng, t, 1, (0.2, 1))
    shoulder_axis = (np.sin(turn) * x + np.cos(turn) * z) * params.height
    bounce = params.bounce * sample_smooth_noise(rng, t, 1, (2, 3))
    heels = 0.07 + 0.5 * bounce.clip(0)
    front = controls["front_x"] * x + (heels + controls["front_lift"]) * y + 0.06 * z
    rear = controls["rear_x"] * x + (heels + controls["rear_lift"]) * y - 0.06 * z

    pelvis = (
        compute_pelvis_x(params, keyframes, t)[:, None]
        + 0.15 * params.hand_noise * sample_smooth_noise(rng, t, 1, (0.3, 1.5))
    ) * x
    height = 0.07 + params.leg_length * controls["crouch"] + bounce
    for ankle, hip in ((front, pelvis + 0.05 * hip_axis), (rear, pelvis - 0.05 * hip_axis)):
        # Leg-length constraint: a wide stance lowers the pelvis.
        vertical_reach_squared = np.maximum(
            params.leg_length**2 - (ankle - hip)[:, :1] ** 2, (0.45 * params.leg_length) ** 2
        )
        height = np.minimum(height, ankle[:, 1:2] + np.sqrt(vertical_reach_squared))
    pelvis = pelvis + height * y

    lean = controls["lean"] + controls["sway"] + 0.04 * sample_smooth_noise(rng, t, 1, (0.2, 1.2))
    spine = np.sin(lean) * x + np.cos(lean) * y
    neck = pelvis + params.torso_length * spine
    head = neck + 0.11 * params.height * (spine + 0.15 * x)
    shoulders = neck + 0.1 * shoulder_axis, neck - 0.1 * shoulder_axis
    hips = pelvis + 0.05 * hip_axis, pelvis - 0.05 * hip_axis
    hands = [  # the noise decreases with extension
        shoulder
        + params.arm_length
        * (aim + params.hand_noise * (2.5 - 2.3 * aim[:, :1]).clip(0.2, 1) * sample_smooth_noise(rng, t, 3, (0.2, 1.4)))
        for shoulder, aim in zip(shoulders, (controls["hand"], controls["rear_hand"]))
    ]
    elbows, wrists = zip(*map(_solve_two_bone_ik, shoulders, hands, [params.arm_length] * 2, (-y - 0.4 * x, -y - x)))
    bends = x + 0.3 * y, params.rear_knee_bend * x - z
    knees, ankles = zip(*map(_solve_two_bone_ik, hips, (front, rear), [params.leg_length] * 2, bends))
    eyes, ears = (
        (head + forward * x + lateral * z, head + forward * x - lateral * z) for forward, lateral in _FACE_OFFSETS
    )

    pairs = (eyes, ears, shoulders, elbows, wrists, hips, knees, ankles)
    left_first = slice(None, None, -int(params.handedness))
    blade_x, blade_y, blade_z = controls["blade"].T
    tilted = (blade_x + 1j * blade_y) * np.exp(1j * controls["tilt"][:, 0] if "tilt" in controls else 0)
    tip = wrists[0] + BLADE_LENGTH_M * _normalize_vectors(np.stack([tilted.real, tilted.imag, blade_z], 1))
    body = np.stack([head + 0.1 * x, *(joint for pair in pairs for joint in pair[left_first]), tip], 1)
    return body * [1, 1, params.handedness]


def _normalize_vectors(vectors: Array) -> Array:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)


def _solve_two_bone_ik(root: Array, target: Array, length: float, bend: Array) -> tuple[Array, Array]:
    """Return the middle and end joints of two equal bones from `root` towards `target`, bent towards `bend`."""
    along = _normalize_vectors(target - root)
    reach = np.minimum(np.linalg.norm(target - root, axis=-1, keepdims=True), 0.998 * length)
    outward = _normalize_vectors(bend - (along @ bend)[:, None] * along)
    return root + along * reach / 2 + outward * np.sqrt(length**2 - reach**2) / 2, root + along * reach

"""Simulator parameters: the population's typical motion, and each fencer's body and style."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fera_live.core.types import Array


class MotionParams(NamedTuple):
    """Typical values, fitted by `python -m calibration.simulator`. Lengths are fractions of the fencer's height."""

    step_s: float
    step_length: float
    retreat_ratio: float  # the defender's retreat, as a fraction of the attacker's advance
    march_steps: float
    stance: float
    lunge_width: float
    lunge_s: float
    hit_s: float
    parry_s: float
    beat_s: float


FITTED_MOTION_PARAMS = MotionParams(
    step_s=0.505,
    step_length=0.504,
    retreat_ratio=0.89,
    march_steps=4.3,
    stance=0.319,
    lunge_width=0.778,
    lunge_s=0.468,
    hit_s=0.348,
    parry_s=0.428,
    beat_s=0.162,
)


@dataclass(frozen=True)
class FencerParams:
    """One fencer's body and style, in metres, radians and seconds."""

    motion: MotionParams
    height: float
    leg_length: float
    torso_length: float
    arm_length: float
    handedness: float  # 1 for the right hand, -1 for the left
    chest_angle: float  # rotation of the chest away from the opponent
    rear_knee_bend: float  # forward component of the knee's bend direction
    stance: float
    weight_shift: float
    crouch: float
    lean: float
    guard: Array
    rear_guard: Array
    lunge_width: float
    parry_size: float  # in arm lengths
    tempo: float  # multiplies every duration
    step_variability: float  # log-scale spread between steps
    pelvis_lag_s: float  # mean delay behind the feet, which smooths the pelvis's travel
    bounce: float
    hand_noise: float  # amplitude of idle hand motion, in arm lengths

    @classmethod
    def sample_random(
        cls, rng: np.random.Generator, skill: float, motion_params: MotionParams = FITTED_MOTION_PARAMS
    ) -> Self:
        """Sample a fencer whose `skill` ranges from 0 for a novice to 1 for an elite fencer."""

        def sample_skill_parameter(novice: float, elite: float, spread: float) -> float:
            return novice + skill * (elite - novice) + rng.uniform(-spread, spread)

        height = rng.uniform(1.45, 1.98)
        is_rear_hand_raised = rng.random() < 0.12
        rear_guard = (
            [-0.5, 0.25, -0.1] if is_rear_hand_raised else [rng.uniform(-0.5, 0.2), rng.uniform(-0.9, -0.5), -0.2]
        )
        return cls(
            motion=motion_params,
            height=height,
            leg_length=height * rng.uniform(0.41, 0.52),
            torso_length=height * rng.uniform(0.26, 0.32),
            arm_length=height * rng.uniform(0.28, 0.36),
            handedness=float(rng.choice([1, -1], p=[0.7, 0.3])),
            chest_angle=sample_skill_parameter(0.55, 1.05, 0.45),
            rear_knee_bend=sample_skill_parameter(0.6, 0.0, 0.45),
            stance=height * motion_params.stance * math.exp(sample_skill_parameter(-0.35, 0.35, 0.25)),
            weight_shift=sample_skill_parameter(0.42, 0.51, 0.06),
            crouch=sample_skill_parameter(0.92, 0.8, 0.05),
            lean=sample_skill_parameter(-0.02, 0.34, 0.14),
            guard=np.array([sample_skill_parameter(0.4, 0.52, 0.15), sample_skill_parameter(-0.62, -0.48, 0.2), 0.12]),
            rear_guard=np.array(rear_guard),
            lunge_width=height * motion_params.lunge_width * sample_skill_parameter(0.87, 1.13, 0.05),
            parry_size=sample_skill_parameter(0.7, 0.55, 0.05),
            tempo=sample_skill_parameter(1.18, 0.82, 0.12),
            step_variability=sample_skill_parameter(0.22, 0.12, 0.03),
            pelvis_lag_s=rng.uniform(0.03, 0.12),
            bounce=sample_skill_parameter(0.008, 0.04, 0.005) * rng.random(),
            hand_noise=sample_skill_parameter(0.11, 0.08, 0.06),
        )

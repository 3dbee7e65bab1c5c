"""Footwork and blade movements of two fencers before an attack."""

import math
from collections.abc import Callable, Sequence

from fera_live.sources.simulator.fencer import SimulatedFencer

MAX_MARCH_STEPS = 10
MAX_MARCH_M = 5.0


def sample_march_steps(fencer: SimulatedFencer) -> int:
    """Sample a log-normal step count: most marches are short, and a few cover half the piste."""
    return min(math.ceil(fencer.motion.march_steps * fencer.rng.lognormal(0, 0.75)), MAX_MARCH_STEPS)


def perform_march(attacker: SimulatedFencer, defender: SimulatedFencer, t: float, step_count: int) -> float:
    """Advance `attacker` by `step_count` steps. `defender` retreats most of that distance, with a delay."""
    if not step_count:
        return t
    rng = attacker.rng
    start = t
    origin = attacker.centre
    step_m, step_s = _sample_gait(attacker)
    step_m = min(step_m, MAX_MARCH_M / step_count)
    for remaining in reversed(range(step_count)):
        t = attacker.perform_step(t, 1, step_m, attacker.perturb_value(step_s))
        if remaining > 1 and rng.random() < 0.12:
            t = attacker.perform_half_step(t, 1)
    retreat_s = max(start + defender.sample_duration(0.18), defender.feet_free_s)
    retreat_ratio = min(defender.motion.retreat_ratio * rng.uniform(0.85, 1.15), 1)
    target_x = defender.centre - (attacker.centre - origin) * retreat_ratio
    retreat_step_count = max(1, round((t - retreat_s) / defender.sample_duration(defender.motion.step_s, 0.4)))
    step_s = max((t + 0.1 - retreat_s) / retreat_step_count, 0.3)
    for remaining in range(retreat_step_count, 0, -1):
        gap_m = defender.centre - target_x
        if gap_m > 0.1:
            retreat_s = defender.perform_step(retreat_s, -1, gap_m / remaining, step_s * rng.uniform(0.9, 1.1))
    return t


def close_distance(first: SimulatedFencer, second: SimulatedFencer, t: float, step_count: int) -> float:
    """Advance both fencers simultaneously by `step_count` steps."""
    step_m, step_s = _sample_gait(first)
    for _ in range(step_count):
        t = max(
            fencer.perform_step(t, 1, 0.8 * step_m, step_s * first.rng.uniform(0.9, 1.1)) for fencer in (first, second)
        )
    return t


def add_idle_hand_actions(
    fencer: SimulatedFencer, t: float, until: float, actions: Sequence[Callable[[float], float]]
) -> None:
    """Perform random hand `actions` at exponentially distributed intervals. The last one starts before `until`."""
    while True:
        t = max(t, fencer.hand_free_s) + 0.1 + fencer.rng.exponential(1.1)
        if t >= until:
            return
        action = actions[int(fencer.rng.integers(len(actions)))]
        t = action(t)
        if action == fencer.perform_parry:
            t = fencer.take_guard(t + fencer.rng.uniform(0, 0.25))


def perform_manoeuvres(first: SimulatedFencer, second: SimulatedFencer, t: float) -> float:
    """Simulate from "play" to the scoring action: both close distance, then march or probe in alternation."""
    rng = first.rng
    start = t
    t = close_distance(first, second, t, int(rng.integers(3)))
    # `second` leads last, which leaves `first` the space to attack.
    for leader, follower in ((second, first), (first, second), (second, first))[rng.integers(3) :]:
        t = (
            perform_march(leader, follower, t, sample_march_steps(leader))
            if rng.random() < 0.5
            else _probe_distance(leader, follower, t)
        )
        t = max(t, follower.feet_free_s) + max(0, rng.uniform(-0.5, 0.6))
    for fencer in (first, second):
        add_idle_hand_actions(
            fencer, start, t - 0.4, (fencer.perform_feint, fencer.perform_beat, fencer.take_guard, fencer.perform_parry)
        )
    return max(t + rng.uniform(0.35, 0.6), first.hand_free_s, second.hand_free_s)


def _sample_gait(fencer: SimulatedFencer) -> tuple[float, float]:
    """Sample the step length in metres and the step duration in seconds for one advance."""
    step_s = fencer.sample_duration(fencer.motion.step_s, 0.45)
    length_scale = math.exp(fencer.rng.uniform(-0.6, 0.45)) * math.sqrt(step_s / fencer.motion.step_s)
    return length_scale * fencer.motion.step_length * fencer.params.height, step_s


def _probe_distance(leader: SimulatedFencer, follower: SimulatedFencer, t: float) -> float:
    """Make half steps in both directions with `leader`, which `follower` usually mirrors."""
    rng = leader.rng
    initial_closeness = leader.centre + follower.centre
    for _ in range(rng.integers(1, 5)):
        direction = 1 if rng.random() < (0.2 if leader.centre + follower.centre > initial_closeness else 0.6) else -1
        if rng.random() < 0.7:
            follower.perform_half_step(t + rng.uniform(0.1, 0.25), -direction)
        t = leader.perform_half_step(t, direction) + rng.uniform(0.05, 0.4)
    return t

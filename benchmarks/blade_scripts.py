"""Simulator scripts whose priority depends only on the blade. Scripts in one group have identical body motion."""

from fera_live.sources.simulator.fencer import SimulatedFencer
from fera_live.sources.simulator.phrase_scripts import Script, ScriptResult, perform_point_in_line, perform_simultaneous

OFF_LINE_TILT_RANGE = 0.6, 1.0  # radians; the point does not threaten the target
MAX_ON_LINE_TILT = 0.2  # radians; the point still threatens the target


def _perform_mutual_beat(
    first: SimulatedFencer, second: SimulatedFencer, t: float, beater: SimulatedFencer | None
) -> ScriptResult:
    """Both attack and beat with the fingers alone. Only `beater`, if any, displaces the opposing blade."""
    result = perform_simultaneous(first, second, t)
    rng = first.rng
    contact_s = result.hit_s - rng.uniform(0.3, 0.42)
    for fencer in (first, second):
        direction = rng.choice([-1, 1])
        small_tilt = rng.uniform(0, MAX_ON_LINE_TILT)
        large_tilt = rng.uniform(*OFF_LINE_TILT_RANGE)
        is_beaten = beater not in (None, fencer)
        fencer.tilt_blade(contact_s, direction * (large_tilt if is_beaten else small_tilt), until=result.hit_s - 0.1)
    return result._replace(priority=beater)


def _perform_tilted_line(
    first: SimulatedFencer, second: SimulatedFencer, t: float, is_threatening: bool
) -> ScriptResult:
    """A straight arm is a point in line only while its point threatens the target (t.84)."""
    result = perform_point_in_line(first, second, t)
    rng = first.rng
    direction = rng.choice([-1, 1])
    small_tilt = rng.uniform(0, MAX_ON_LINE_TILT)
    large_tilt = rng.uniform(*OFF_LINE_TILT_RANGE)
    second.tilt_blade(
        t, direction * (small_tilt if is_threatening else large_tilt), until=result.hit_s - rng.uniform(0.12, 0.3)
    )
    return result._replace(priority=second if is_threatening else first)


def perform_beat_by_first(first: SimulatedFencer, second: SimulatedFencer, t: float) -> ScriptResult:
    return _perform_mutual_beat(first, second, t, first)


def perform_beat_by_second(first: SimulatedFencer, second: SimulatedFencer, t: float) -> ScriptResult:
    return _perform_mutual_beat(first, second, t, second)


def perform_beat_by_neither(first: SimulatedFencer, second: SimulatedFencer, t: float) -> ScriptResult:
    return _perform_mutual_beat(first, second, t, None)


def perform_line_on_target(first: SimulatedFencer, second: SimulatedFencer, t: float) -> ScriptResult:
    return _perform_tilted_line(first, second, t, is_threatening=True)


def perform_line_off_target(first: SimulatedFencer, second: SimulatedFencer, t: float) -> ScriptResult:
    return _perform_tilted_line(first, second, t, is_threatening=False)


BEAT_SCRIPTS: tuple[Script, ...] = (perform_beat_by_first, perform_beat_by_second, perform_beat_by_neither)
LINE_SCRIPTS: tuple[Script, ...] = (perform_line_on_target, perform_line_off_target)

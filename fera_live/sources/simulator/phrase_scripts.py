"""Scripts that each simulate one phrase from time `t`. `first` takes the initiative, and `second` responds."""

from collections.abc import Callable
from typing import NamedTuple

from fera_live.sources.simulator.fencer import SimulatedFencer
from fera_live.sources.simulator.manoeuvres import (
    add_idle_hand_actions,
    close_distance,
    perform_march,
    sample_march_steps,
)


class ScriptResult(NamedTuple):
    priority: SimulatedFencer | None  # None for simultaneous attacks
    hit_s: float  # time of the hits
    lunging_fencers: tuple[SimulatedFencer, ...]  # those who must still recover from a lunge


Script = Callable[[SimulatedFencer, SimulatedFencer, float], ScriptResult]


def _perform_preparation(
    attacker: SimulatedFencer, defender: SimulatedFencer, t: float, step_count: int | None = None
) -> float:
    """March with feints and guard changes, but no blade contact. Return the end time."""
    end = perform_march(attacker, defender, t, sample_march_steps(attacker) if step_count is None else step_count)
    for fencer in (attacker, defender):
        add_idle_hand_actions(fencer, t, end - 0.7, (fencer.take_guard, fencer.perform_feint))
    return end


def _perform_lunge_hit(attacker: SimulatedFencer, t: float, duration_s: float | None = None) -> float:
    """Lunge, with the extension starting shortly before or during it. Return the time of the hit."""
    t = max(t, attacker.feet_free_s)
    duration_s = duration_s or attacker.sample_duration(attacker.motion.lunge_s, 0.5)
    end = attacker.perform_lunge(t, duration_s)
    return max(attacker.perform_hit(t + duration_s * attacker.rng.uniform(-0.2, 0.45), hold_until=end), end - 0.05)


def _perform_retreat(defender: SimulatedFencer, t: float) -> None:
    """Step back with probability 0.85, unless the defender's feet are busy."""
    if defender.rng.random() < 0.85 and defender.feet_free_s < t + 0.25:
        duration_s = defender.sample_duration(0.75 * defender.motion.step_s)
        defender.perform_step(t + defender.rng.uniform(0, 0.15), -1, 0.18 * defender.params.height, duration_s)


def _perform_counterattack(defender: SimulatedFencer, attack_s: float, hit_s: float) -> None:
    """Counterattack so as to land near `hit_s`, but always start after `attack_s`."""
    defender.perform_hit(
        max(attack_s + 0.12, hit_s - defender.sample_duration(0.9 * defender.motion.hit_s)), is_counterattack=True
    )


def _finish_attack(attacker: SimulatedFencer, defender: SimulatedFencer, t: float) -> ScriptResult:
    """The attack lands, and so does a counterattack."""
    _perform_retreat(defender, t)
    hit_s = _perform_lunge_hit(attacker, t)
    _perform_counterattack(defender, t, hit_s)
    return ScriptResult(attacker, hit_s, (attacker,))


def _perform_parried_attack(attacker: SimulatedFencer, defender: SimulatedFencer, t: float) -> float:
    """Perform an attack that is parried. Return the end time of the parry."""
    t = _perform_preparation(attacker, defender, t)
    _perform_retreat(defender, t)
    return defender.perform_parry(t - 0.1, contact_s=_perform_lunge_hit(attacker, t) + 0.03)


def _perform_blade_attack(
    attacker: SimulatedFencer, defender: SimulatedFencer, t: float, action: Callable[[float], float]
) -> ScriptResult:
    """Perform an attack with the blade `action` during its last step."""
    t = _perform_preparation(attacker, defender, t, sample_march_steps(attacker) - 1)
    t = perform_march(attacker, defender, t, 1)
    return _finish_attack(attacker, defender, max(t, action(t - attacker.rng.uniform(0.3, 0.45))))


def perform_attack(first: SimulatedFencer, second: SimulatedFencer, t: float) -> ScriptResult:
    return _finish_attack(first, second, _perform_preparation(first, second, t, int(first.rng.integers(3))))


def perform_marching_attack(first: SimulatedFencer, second: SimulatedFencer, t: float) -> ScriptResult:
    return _finish_attack(first, second, _perform_preparation(first, second, t, max(3, sample_march_steps(first))))


def perform_fleche(first: SimulatedFencer, second: SimulatedFencer, t: float) -> ScriptResult:
    t = _perform_preparation(first, second, t, int(first.rng.integers(4)))
    _perform_retreat(second, t)
    end = first.perform_fleche(t)
    first.perform_hit(t + first.rng.uniform(-0.05, 0.15), hold_until=end)
    first.finish_fleche(end)
    _perform_counterattack(second, t, end - 0.05)
    return ScriptResult(first, end - 0.05, ())


def perform_compound_attack(first: SimulatedFencer, second: SimulatedFencer, t: float) -> ScriptResult:
    return _perform_blade_attack(first, second, t, first.perform_feint)


def perform_beat_attack(first: SimulatedFencer, second: SimulatedFencer, t: float) -> ScriptResult:
    return _perform_blade_attack(first, second, t, first.perform_beat)


def perform_parry_riposte(first: SimulatedFencer, second: SimulatedFencer, t: float) -> ScriptResult:
    parried_s = _perform_parried_attack(first, second, t)
    hit_s = second.perform_hit(parried_s + second.rng.uniform(0, 0.15))
    first.perform_hit(first.withdraw_arm(parried_s))
    return ScriptResult(second, hit_s, (first,))


def perform_attack_short(first: SimulatedFencer, second: SimulatedFencer, t: float) -> ScriptResult:
    t = _perform_preparation(first, second, t)
    short_s = max(_perform_lunge_hit(first, t), second.perform_step(t + 0.1, -1))
    first.take_guard(short_s + 0.1)
    recovered = first.recover_from_lunge(short_s + 0.1)
    t = short_s + second.rng.uniform(0.05, 0.2)
    while t < recovered:
        t = second.perform_step(t, 1)
    return _finish_attack(second, first, _perform_preparation(second, first, t, sample_march_steps(second) - 1))


def perform_attack_on_preparation(first: SimulatedFencer, second: SimulatedFencer, t: float) -> ScriptResult:
    t = _perform_preparation(first, second, t)
    if first.rng.random() < 0.5:
        first.perform_half_step(t + 0.05, -1)
    t = max(first.feet_free_s, second.feet_free_s, t + second.rng.uniform(0.4, 0.6))
    hit_s = _perform_lunge_hit(second, t)
    _perform_counterattack(first, t, hit_s)
    return ScriptResult(second, hit_s, (second,))


def perform_point_in_line(first: SimulatedFencer, second: SimulatedFencer, t: float) -> ScriptResult:
    hit_s = _perform_lunge_hit(first, perform_march(first, second, t + 1.1, int(first.rng.integers(1, 4))))
    second.perform_hit(t, hold_until=hit_s + 0.1)
    return ScriptResult(second, hit_s, (first,))


def perform_simultaneous(first: SimulatedFencer, second: SimulatedFencer, t: float) -> ScriptResult:
    t = close_distance(first, second, t, int(first.rng.integers(3)))
    duration_s = first.sample_duration(first.motion.lunge_s)
    hit_s = (_perform_lunge_hit(first, t, duration_s) + _perform_lunge_hit(second, t, duration_s)) / 2
    return ScriptResult(None, hit_s, (first, second))


def perform_counter_riposte(first: SimulatedFencer, second: SimulatedFencer, t: float) -> ScriptResult:
    t = _perform_parried_attack(first, second, t)
    first.recover_from_lunge(t)
    riposte_s = second.perform_hit(t + second.rng.uniform(0.1, 0.25))
    t = first.perform_parry(t + 0.05, contact_s=riposte_s + 0.05)
    hit_s = _perform_lunge_hit(first, t)
    second.perform_hit(max(second.withdraw_arm(t), hit_s - 0.25))
    return ScriptResult(first, hit_s, (first,))


def perform_remise(first: SimulatedFencer, second: SimulatedFencer, t: float) -> ScriptResult:
    """The riposte is so late that the attacker's second thrust has the right of way."""
    parried_s = _perform_parried_attack(first, second, t)
    hit_s = first.perform_hit(first.withdraw_arm(parried_s) + first.rng.uniform(0.2, 0.3))
    second.perform_hit(hit_s - 0.12)
    return ScriptResult(first, hit_s, (first,))


def perform_stop_hit(first: SimulatedFencer, second: SimulatedFencer, t: float) -> ScriptResult:
    """The attacker feints and then hesitates, and is hit before going on."""
    t = perform_march(first, second, _perform_preparation(first, second, t, sample_march_steps(first) - 1), 1)
    t = max(t, first.perform_feint(t - first.rng.uniform(0.3, 0.45)))
    hit_s = second.perform_hit(t + second.rng.uniform(0.3, 0.5), is_counterattack=True)
    first.perform_hit(hit_s - first.rng.uniform(0, 0.12))
    return ScriptResult(second, hit_s, ())


def perform_derobement(first: SimulatedFencer, second: SimulatedFencer, t: float) -> ScriptResult:
    """The attacker searches for a point in line, misses it and still lunges."""
    stepped_s = perform_march(first, second, t + 1.1, int(first.rng.integers(1, 4)))
    hit_s = _perform_lunge_hit(first, max(stepped_s, first.perform_feint(stepped_s - first.rng.uniform(0.3, 0.45))))
    second.perform_hit(t, hold_until=hit_s + 0.1)
    return ScriptResult(second, hit_s, (first,))


def perform_counter_time(first: SimulatedFencer, second: SimulatedFencer, t: float) -> ScriptResult:
    """The advance draws a counterattack, which is parried."""
    t = perform_march(first, second, t, max(2, sample_march_steps(first)))
    parried_s = first.perform_parry(t - 0.2, contact_s=second.perform_hit(t - 0.2, is_counterattack=True) + 0.03)
    hit_s = _perform_lunge_hit(first, parried_s)
    second.perform_hit(max(second.withdraw_arm(parried_s), hit_s - 0.25))
    return ScriptResult(first, hit_s, (first,))


def perform_reprise(first: SimulatedFencer, second: SimulatedFencer, t: float) -> ScriptResult:
    """The attack falls short, the defender keeps retreating, and the attacker attacks again."""
    t = _perform_preparation(first, second, t)
    short_s = max(_perform_lunge_hit(first, t), second.perform_step(t + 0.1, -1))
    first.take_guard(short_s + 0.1)
    t = perform_march(first, second, first.recover_from_lunge(short_s + 0.1), int(first.rng.integers(1, 3)))
    return _finish_attack(first, second, t)


def perform_pull_and_hit(first: SimulatedFencer, second: SimulatedFencer, t: float) -> ScriptResult:
    """Both step in. One pulls away from the other's lunge, and hits before it can be renewed."""
    rng = first.rng
    t = close_distance(first, second, t, int(first.rng.integers(1, 3)))
    short_s = _perform_lunge_hit(first, t)
    second.perform_step(t + rng.uniform(-0.1, 0.15), -1, duration_s=second.sample_duration(0.8 * second.motion.step_s))
    t = short_s + rng.uniform(0, 0.15)
    should_lunge = rng.random() < 0.6
    hit_s = _perform_lunge_hit(second, t) if should_lunge else second.perform_hit(t + 0.15)
    first.perform_hit(max(first.withdraw_arm(short_s + 0.05), hit_s - 0.25))
    return ScriptResult(second, hit_s, (first, second) if should_lunge else (first,))


def perform_race(first: SimulatedFencer, second: SimulatedFencer, t: float) -> ScriptResult:
    """Both attack, but `second` starts and finishes later."""
    rng = first.rng
    second_s = t + first.rng.uniform(0.12, 0.3)
    for _ in range(rng.integers(1, 3)):
        t = first.perform_step(t, 1, first.motion.step_length * first.params.height * rng.uniform(0.9, 1.4))
    while second_s < t - 0.3:
        second_s = second.perform_step(
            second_s, 1, second.motion.step_length * second.params.height * rng.uniform(0.5, 1)
        )
    hit_s = _perform_lunge_hit(first, t)
    _perform_lunge_hit(
        second, max(second_s, t + rng.uniform(0.08, 0.25)), second.sample_duration(0.8 * second.motion.lunge_s)
    )
    return ScriptResult(first, hit_s, (first, second))


def perform_jab_into_march(first: SimulatedFencer, second: SimulatedFencer, t: float) -> ScriptResult:
    """The defender extends before the marching attacker does, which is still a counterattack."""
    hit_s = _perform_lunge_hit(first, perform_march(first, second, t, max(2, sample_march_steps(first))))
    jab_s = hit_s - first.rng.uniform(0.35, 0.65)
    if first.rng.random() < 0.4:
        second.perform_half_step(jab_s, 1)
    second.perform_hit(jab_s, hold_until=hit_s, is_counterattack=True)
    return ScriptResult(first, hit_s, (first,))


# The common phrases, used to train the move model and in the demo.
COMMON_SCRIPTS: tuple[Script, ...] = (
    perform_marching_attack,
    perform_attack_short,
    perform_attack,
    perform_parry_riposte,
    perform_attack_on_preparation,
    perform_beat_attack,
    perform_simultaneous,
    perform_point_in_line,
    perform_compound_attack,
    perform_fleche,
    perform_counter_riposte,
    perform_remise,
)
ALL_SCRIPTS = (
    *COMMON_SCRIPTS,
    perform_stop_hit,
    perform_derobement,
    perform_counter_time,
    perform_reprise,
    perform_pull_and_hit,
    perform_race,
    perform_jab_into_march,
)

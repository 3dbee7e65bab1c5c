"""Reference phrases in a compact move notation, and cached simulated bouts."""

from functools import cache

import numpy as np
from hypothesis import strategies as st

from fera_live.analysis.referee.calls import judge_timeline
from fera_live.analysis.referee.config import CallConfig
from fera_live.bus.messages import Touch
from fera_live.core.fencing import MOVES, Segment
from fera_live.sources.simulator.bout import simulate_bout
from fera_live.sources.simulator.camera import SimulatedCamera, simulate_poses

MOVE_ABBREVIATIONS = {"in": "step_forward", "out": "step_backward"}
# By priority reason: the winner's moves, the loser's moves, the lamp time, the article, and the call if left wins.
PHRASES = {
    "attack": (
        "0-.5 lunge hit", ".25-.55 hit", 0.45, "t.89.4.a",
        "Attack from the left, counterattack from the right.",
    ),
    "marching_attack": (
        "0-.4 in, .45-.8 in, .8-1.3 lunge hit", ".1-.5 out, .7-1.3 hit", 1.25, "t.89.4.a",
        "Attack from the left, counterattack from the right.",
    ),
    "first_to_finish": (
        "0-.7 in, .7-1.2 lunge hit", "0-.9 in, .9-1.3 lunge hit", 1.15, "t.89.4.a",
        "Attack from the left, counterattack from the right.",
    ),
    "compound_attack": (
        "0-.4 in fake hit, .4-.9 lunge hit", ".6-.95 hit", 0.85, "t.89.4.d",
        "Compound attack from the left, counterattack from the right.",
    ),
    "beat_attack": (
        "0-.3 in beat, .3-.8 lunge hit", ".55-.85 hit", 0.75, "t.85.1",
        "Beat attack from the left, counterattack from the right.",
    ),
    "beat_on_line": (
        "1-1.3 in beat, 1.3-1.8 lunge hit", "0-1.25 hit, 1.5-1.9 hit", 1.75, "t.89.4.e",
        "Point in line on the right is beaten aside. Beat attack from the left, remise from the right.",
    ),
    "attack_no": (
        ".1-.5 out, .55-1.05 lunge hit", "0-.5 lunge hit, .85-1.1 hit", 1.0, "t.83.1",
        "Attack from the right, no. Attack from the left, remise from the right.",
    ),
    "reprise": (
        "0-.5 lunge hit, .7-1.1 in, 1.1-1.6 lunge hit", ".1-1.2 out, 1.35-1.6 hit", 1.55, "t.89.4.a",
        "Attack from the left, no. Reprise from the left, counterattack from the right.",
    ),
    "remise_when_short": (
        "0-.5 lunge hit, .6-.95 hit", ".1-.9 out, .75-1 hit", 0.9, "t.89.4.a",
        "Attack from the left, no. Remise from the left, counterattack from the right.",
    ),
    "preparation": (
        ".7-1.2 lunge hit", "0-.4 in, .4-1 wait, 1-1.3 hit", 1.15, "t.83.2.d",
        "Preparation from the right stops. Attack on the preparation from the left, counterattack from the right.",
    ),
    "riposte": (
        ".3-.5 parry, .55-.85 hit", "0-.5 lunge hit, .6-.9 hit", 0.8, "t.89.5.f",
        "Attack from the right is parried. Riposte from the left, remise from the right.",
    ),
    "riposte_in_feint": (
        ".2-.4 parry, .4-.75 hit", "0-.4 in fake hit, .4-.9 lunge hit", 0.7, "t.89.5.c",
        "Compound attack from the right is parried. Riposte from the left, remise from the right.",
    ),
    "counter_riposte": (
        "0-.5 lunge hit, .55-.72 parry, .72-1 hit", ".3-.47 parry, .47-.72 hit, .8-1.05 hit", 0.98, "t.89.5.f",
        "Attack from the left is parried. Riposte from the right is parried. "
        "Counter-riposte from the left, remise from the right.",
    ),
    "compound_riposte": (
        ".3-.5 parry, .5-.95 fake, .95-1.3 lunge hit", "0-.5 lunge hit, .9-1.3 hit", 1.25, "t.86",
        "Attack from the right is parried. Riposte from the left, remise from the right.",
    ),
    "counter_time": (
        "0-.4 in, .4-.6 parry, .6-1.1 lunge hit", ".25-.6 hit, .8-1.1 hit", 1.05, "t.89.5.f",
        "Counterattack from the right is parried. Riposte from the left, remise from the right. Counter-time.",
    ),
    "late_riposte": (
        "0-.5 lunge hit, 1-1.4 hit", ".3-.5 parry, 1.15-1.45 hit", 1.35, "t.89.4.c",
        "Attack from the left is parried. No immediate riposte. Remise from the left, riposte from the right.",
    ),
    "redoublement": (
        "0-.5 lunge hit, .9-1.4 lunge hit", ".3-.5 parry, 1.15-1.45 hit", 1.35, "t.89.4.c",
        "Attack from the left is parried. No immediate riposte. Redoublement from the left, riposte from the right.",
    ),
    "stop_hit": (
        ".4-.75 hit", "0-.4 in fake, .4-.8 in fake, .8-1.3 lunge hit", 0.7, "t.89.5.e",
        "Stop hit from the left, compound attack from the right. In time.",
    ),
    "stop_hit_in_pause": (
        ".65-1 hit", "0-.4 in fake hit, 1-1.3 hit", 0.95, "t.89.5.d",
        "Compound attack from the right stops. Stop hit from the left. In time.",
    ),
    "line": (
        ".3-2 out hit", "0-1.4 in, 1.4-1.9 lunge hit", 1.85, "t.89.5.a",
        "Point in line on the left, attack from the right.",
    ),
    "derobement": (
        "0-2 wait hit", "1-1.4 in fake, 1.4-1.9 lunge hit", 1.85, "t.89.5.b",
        "Point in line on the left, attack from the right. Derobement.",
    ),
    "missed_search": (
        ".6-1.1 lunge hit", "0-.4 in, .4-.8 in fake, .8-1.3 lunge hit", 1.05, "t.89.5.b",
        "Attack on the preparation from the left, attack from the right. The right searched and missed.",
    ),
}  # fmt: skip


def parse_moves(text):
    """Parse a string such as "0-.4 in, .4-.9 lunge hit" into segments."""
    parts = [part.split() for part in text.split(",") if part]
    return [
        Segment(*map(float, times.split("-")), tuple(MOVE_ABBREVIATIONS.get(name, name) for name in names))
        for times, *names in parts
    ]


def judge_moves(left, right, lamp_s, contacts=None, lamps=("on", "on"), **config_options):
    lamps_by_side = dict(zip(("left", "right"), lamps))
    touch = Touch(
        "1", lamp_s, lamps_by_side, {side: lamp_s for side in lamps_by_side if lamps_by_side[side] != "none"}, contacts
    )
    left, right = (
        parse_moves(side_moves) if isinstance(side_moves, str) else side_moves for side_moves in (left, right)
    )
    return judge_timeline({"left": left, "right": right}, touch, CallConfig(**config_options))


# Times are on the move model's 25 Hz grid, where ties between the sides are common.
MOVES_STRATEGY = st.lists(
    st.builds(
        lambda start, length, move: Segment(start / 25, (start + length) / 25, (move,)),
        st.integers(0, 55),
        st.integers(0, 25),
        st.sampled_from([*MOVES, "hit", "hit", "lunge"]),
    ),
    max_size=9,
)


@cache
def simulate_observed_bout(seed, *scripts):
    bout = simulate_bout(seed, scripts) if scripts else simulate_bout(seed)
    return bout, simulate_poses(bout, SimulatedCamera(), np.random.default_rng(seed), 0.4)

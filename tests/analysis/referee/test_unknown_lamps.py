"""Calls in which one side's lamps could not be read."""

import pytest
from msgspec.structs import replace

from fera_live.analysis.referee.calls import judge_timeline
from fera_live.analysis.referee.config import CallConfig
from fera_live.bus.messages import Touch
from fera_live.core.fencing import Segment

NO_MOVES = {"left": [], "right": []}
ATTACK = [Segment(1.4, 2.0, ("lunge", "hit"))]


def judge_unknown_left_lamp(timeline, right_lamp, colour_dark_sides=(), language="en"):
    touch = Touch.from_hits({"right": (right_lamp, 2.0)})
    touch = replace(touch, lamps=touch.lamps | {"left": "unknown"}, colour_dark_sides=colour_dark_sides)
    return judge_timeline(timeline, touch, CallConfig(language=language)).call


@pytest.mark.parametrize("timeline", [NO_MOVES, NO_MOVES | {"left": ATTACK}])
def test_call_point_depends_on_unknown_lamp_is_conditional(timeline):
    call = judge_unknown_left_lamp(timeline, "on")
    assert call.point == "unknown"
    assert call.call == "Hit from the right. Point right, if no lamp lit on the left."


def test_call_priority_settles_unknown_lamp_is_certain():
    assert judge_unknown_left_lamp(NO_MOVES | {"right": ATTACK}, "on").point == "right"


def test_call_off_target_against_dark_colour_is_no_point():
    call = judge_unknown_left_lamp(NO_MOVES, "off_target", ("left",))
    assert call.point == "none"
    assert call.call == "Off target from the right. No point."
    assert judge_unknown_left_lamp(NO_MOVES, "off_target").point == "unknown"


def test_call_conditional_point_is_translated():
    call = judge_unknown_left_lamp(NO_MOVES, "on", language="fr")
    assert call.call.endswith("Point à droite, si aucune lampe ne s'est allumée à gauche.")

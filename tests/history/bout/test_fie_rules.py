"""The sabre break, P-red cards and the white lamp at sabre, through the display stage and a real store."""

import pytest

from fera_live.history.bout.clock import BoutClock
from fera_live.history.bout.events import CardEvent, CorrectionEvent, DecisionEvent, PassivityRedEvent, PointEvent
from fera_live.learning.feedback.decisions import read_decided_touches
from fera_live.web.display.shared_state import SetClockControl
from fera_live.web.export.csv_export import export_csv
from tests.support.piste_driver import PisteDriver

REST = BoutClock(1, 60, running=True, resting=True)


def create_piste_with_score(directory, left_score, right_score, weapon="foil", kind="elimination"):
    piste = PisteDriver(directory, weapon=weapon, kind=kind)
    piste.send_control(SetClockControl(1, 100))
    for side in ["right"] * right_score + ["left"] * left_score:
        piste.add_event(PointEvent(side, 1))
    return piste


@pytest.mark.parametrize(("kind", "limit"), [("elimination", 8), ("veterans", 5)])
def test_sabre_break_at_limit_starts_rest_once(tmp_path, kind, limit):
    piste = create_piste_with_score(tmp_path, limit - 1, limit - 1, "sabre", kind)
    assert piste.view.status.clock == BoutClock(1, 100)
    assert piste.add_event(DecisionEvent(piste.add_touch(), "left")).status.clock == REST
    assert piste.advance_time(61).status.clock == BoutClock(2)
    assert piste.add_event(DecisionEvent(piste.add_touch(), "right")).status.clock == BoutClock(2)
    assert piste.score == (limit, limit)


@pytest.mark.parametrize(("weapon", "kind", "score"), [("foil", "elimination", 8), ("sabre", "practice", 8)])
def test_sabre_break_other_bouts_keep_clock(tmp_path, weapon, kind, score):
    assert not create_piste_with_score(tmp_path, score, 0, weapon, kind).view.status.clock.resting


@pytest.mark.parametrize("elapsed_s", [5, 70])
def test_sabre_break_undone_hit_restores_clock(tmp_path, elapsed_s):
    piste = create_piste_with_score(tmp_path, 8, 3, "sabre")
    assert piste.view.status.clock == REST
    piste.advance_time(elapsed_s)
    assert piste.undo_event().status.clock == BoutClock(1, 100)


def test_sabre_break_stored_bout_past_limit_keeps_clock(tmp_path):
    piste = create_piste_with_score(tmp_path, 8, 3, "sabre")
    piste.advance_time(61)
    piste.send_control(SetClockControl(1, 42))
    resumed = PisteDriver(tmp_path, weapon="sabre")
    assert resumed.score == (8, 3)
    assert resumed.add_event(PointEvent("left", 1)).status.clock == BoutClock(1, 42)


@pytest.mark.parametrize(
    ("before", "expected", "winner"),
    [((14, 13), (15, 14), "left"), ((13, 14), (14, 15), "right"), ((14, 14), (14, 14), None), ((3, 3), (4, 4), None)],
)
def test_passivity_red_scores_for_both_at_once(tmp_path, before, expected, winner):
    piste = create_piste_with_score(tmp_path, *before)
    bout = piste.add_event(PassivityRedEvent()).bout
    assert piste.score == expected
    assert bout.sheet.winner == winner
    assert "P-red cards,,{},{}".format(*expected) in export_csv(piste.store, bout)
    piste.undo_event()
    assert piste.score == before


def test_passivity_red_leaves_next_card_yellow(tmp_path):
    piste = create_piste_with_score(tmp_path, 0, 0)
    piste.add_event(PassivityRedEvent())
    assert piste.add_event(CardEvent("left", "yellow")).bout.sheet.cards["left"] == ["yellow"]
    assert piste.score == (1, 1)


@pytest.mark.parametrize(("weapon", "expected"), [("foil", True), ("sabre", False)])
def test_store_white_lamp_is_contested_only_at_foil(tmp_path, weapon, expected):
    piste = PisteDriver(tmp_path, weapon=weapon)
    touch_id = piste.add_touch(left="off_target", right="unknown")
    assert piste.view.bout.touches[-1].contested == expected
    assert piste.add_event(CorrectionEvent(touch_id, {"right": "on"})).bout.touches[-1].contested == expected


def test_learning_stored_sabre_white_lamp_gives_no_label(tmp_path):
    piste = PisteDriver(tmp_path, weapon="sabre")
    piste.add_event(DecisionEvent(piste.add_recorded_touch().id, "right"))
    assert len(read_decided_touches(piste.store, "sabre")) == 1
    piste.store.execute("""UPDATE touches SET lamps = '{"left":"off_target","right":"on"}'""")
    assert read_decided_touches(piste.store, "sabre") == []

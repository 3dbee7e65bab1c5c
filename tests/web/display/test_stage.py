"""The display stage's view, clock and status, driven by messages in simulated time."""

import math

import cv2
import numpy as np
import pytest
from msgspec.structs import replace

from fera_live.bus.messages import (
    BoxStatus,
    Explanation,
    Heartbeat,
    Lamps,
    LampVisibility,
    Pause,
    Poses,
    ReplayRequest,
    Tick,
)
from fera_live.history.bout.clock import BoutClock
from fera_live.history.bout.events import DecisionEvent, DrawEvent
from fera_live.history.store.bouts import create_bout
from fera_live.history.store.records import AgreementCounts, BoutDetails
from fera_live.runtime.live.processes import PROCESSES
from fera_live.web.assets import load_translations
from fera_live.web.display.shared_state import PauseControl, RunClockControl, SetClockControl
from tests.support.piste_driver import SKELETONS, PisteDriver, create_call, create_frame, create_touch

LEFT_TOUCH = create_touch(3, right=None)
RIGHT_TOUCH = create_touch(9, left=None)


@pytest.fixture
def piste(tmp_path):
    return PisteDriver(tmp_path, kind="pool")


def test_view_overlapping_touches_shows_lamps_and_matches_calls(piste):
    view = piste.send_messages(Tick(9), LEFT_TOUCH, Lamps(9, RIGHT_TOUCH.lamps))
    assert view.status.lamps.lit == RIGHT_TOUCH.lamps
    assert len(view.bout.touches) == 1
    view = piste.send_messages(RIGHT_TOUCH, create_call(LEFT_TOUCH))
    assert view.status.lamps is None
    assert [touch.suggestion and touch.suggestion.point for touch in view.bout.touches] == ["left", None]


def test_view_lamps_after_their_touch_are_ignored(piste):
    assert piste.send_messages(Tick(3), LEFT_TOUCH, Lamps(3, LEFT_TOUCH.lamps)).status.lamps is None


def test_view_revised_touch_keeps_number_and_replaces_call(piste):
    revised_touch = replace(LEFT_TOUCH, lamps={"left": "on", "right": "on"}, revision=1)
    (touch_record,) = piste.send_messages(LEFT_TOUCH, revised_touch, create_call(LEFT_TOUCH)).bout.touches
    assert touch_record.number == 1
    assert touch_record.lamps == revised_touch.lamps
    assert touch_record.contested
    assert touch_record.suggestion is None

    old_explanation = Explanation(LEFT_TOUCH.id, "Old.", "model", "right", revision=0)
    new_explanation = Explanation(LEFT_TOUCH.id, "New.", "model", "right", revision=1)
    view = piste.send_messages(create_call(revised_touch), new_explanation, old_explanation)
    assert view.bout.touches[0].suggestion.explanation == "New."
    assert view.bout.touches[0].suggestion.review


def test_score_undo_reverts_one_decision_at_a_time(piste):
    touch_id = piste.add_touch()
    assert piste.score == (0, 0)
    for decision in ("left", "left", "right"):
        piste.add_event(DecisionEvent(touch_id, decision))
    assert piste.score == (0, 1)
    assert piste.view.bout.touches[0].overruled

    assert piste.undo_event().bout.touches[0].decided == "left"
    assert piste.score == (1, 0)

    assert piste.undo_event().bout.touches[0].decided is None
    assert piste.score == (0, 0)
    assert piste.view.bout.last_event is None


def test_status_call_expires_after_15_s(piste):
    piste.add_touch()
    assert piste.advance_time(14).status.is_current
    assert not piste.advance_time(2).status.is_current


def test_status_call_expires_at_clock_start(piste):
    piste.add_touch()
    assert piste.advance_time(1).status.is_current
    assert not piste.send_control(RunClockControl(True)).status.is_current


def test_status_call_of_previous_run_is_not_current(piste, tmp_path):
    piste.add_touch()
    resumed_view = PisteDriver(tmp_path).view
    assert len(resumed_view.bout.touches) == 1
    assert not resumed_view.status.is_current
    assert resumed_view.status.age_s is None


def test_clock_late_lamp_message_halts_at_lamp_time(piste):
    piste.send_control(RunClockControl(True))
    piste.advance_time(10.2)
    assert piste.send_messages(Lamps(piste.t - 0.3, LEFT_TOUCH.lamps)).status.clock == BoutClock(1, 171)
    assert piste.advance_time(5).status.clock == BoutClock(1, 171)


def test_clock_tie_at_expiry_requires_draw_and_extra_minute(piste):
    piste.send_control(SetClockControl(1, 2))
    piste.send_control(RunClockControl(True))
    assert piste.advance_time(3).bout.sheet.due == "draw"
    assert piste.add_event(DrawEvent("right")).status.clock == BoutClock(2, 60)
    assert piste.undo_event().status.clock == BoutClock(1, 0)
    assert piste.view.bout.sheet.due == "draw"
    piste.add_event(DrawEvent("left"))
    piste.send_control(RunClockControl(True))
    assert piste.advance_time(59).bout.sheet.winner is None
    assert piste.advance_time(2).bout.sheet.winner == "left"


def test_score_hits_around_expiry_counts_only_earlier_hit(piste):
    piste.send_control(SetClockControl(1, 2))
    piste.send_control(RunClockControl(True))
    piste.advance_time(2.1)
    in_time_touch_id = piste.send_messages(create_touch(piste.t - 0.2)).bout.touches[-1].id
    view = piste.add_event(DecisionEvent(in_time_touch_id, "left"))
    assert view.bout.sheet.winner is None
    assert view.status.clock.remaining_s == 1
    piste.send_control(RunClockControl(True))
    for _ in range(2):
        piste.add_event(DecisionEvent(piste.add_touch(), "right"))
    assert piste.score == (1, 0)
    assert piste.view.bout.sheet.winner == "left"


def test_clock_period_set_to_zero_starts_rest(tmp_path):
    piste = PisteDriver(tmp_path, kind="elimination")
    piste.send_control(SetClockControl(1, 0))
    piste.send_control(RunClockControl(True))
    assert piste.advance_time(0.1).status.clock.resting


def test_status_long_review_keeps_decision_touch(piste):
    touch_id = piste.add_touch()
    assert piste.advance_time(60).status.decision_touch_id == touch_id
    assert piste.send_messages(ReplayRequest("mark", piste.t)).status.decision_touch_id == touch_id
    piste.add_event(DecisionEvent(touch_id, "left"))
    assert piste.advance_time(14).status.decision_touch_id == touch_id
    assert piste.advance_time(2).status.decision_touch_id is None

    touch_id = piste.add_touch()
    piste.add_event(DecisionEvent(touch_id, "left"))
    assert piste.advance_time(1).status.decision_touch_id == touch_id
    assert piste.send_control(RunClockControl(True)).status.decision_touch_id is None


def test_clock_stage_restart_loses_at_most_one_second(piste):
    piste.send_control(RunClockControl(True))
    for _ in range(25):
        piste.advance_time(0.1)
    piste.restart_stage()
    assert piste.advance_time(4).status.clock == BoutClock(1, 178)


def test_pause_clock_start_ends_pause(piste):
    piste.send_control(PauseControl(None))
    (pause,) = piste.sent_messages
    assert pause.until_s == math.inf
    assert piste.send_messages(pause).status.is_paused
    piste.send_control(RunClockControl(True))
    assert [type(message) for message in piste.sent_messages] == [Pause, Pause]
    assert not piste.send_messages(piste.sent_messages[1]).status.is_paused


def test_trainee_mode_hides_suggestion_and_counts_first_decision(tmp_path):
    piste = PisteDriver(tmp_path, trainee=True)
    touch_id = piste.add_touch()
    assert piste.view.bout.touches[0].hidden
    assert piste.view.bout.touches[0].suggestion is None
    assert piste.add_event(DecisionEvent(touch_id, "right")).bout.touches[0].suggestion.point == "left"
    piste.undo_event()
    assert piste.add_event(DecisionEvent(touch_id, "left")).agreement == AgreementCounts(0, 1)
    create_bout(piste.store, piste.run, BoutDetails(trainee=True))
    assert piste.add_event(DecisionEvent(piste.add_touch(), "left")).agreement == AgreementCounts(1, 2)
    piste.add_touch(right=None)
    assert not piste.view.bout.touches[-1].hidden  # a one-lamp touch needs no priority call
    create_bout(piste.store, piste.run, BoutDetails())
    assert piste.view.agreement == AgreementCounts(0, 0)  # the referees' agreement excludes trainees' decisions


def test_agreement_several_runs_counts_each_suggestion_once_per_weapon(tmp_path):
    def decide_touch(*decisions, weapon="foil", **touch_options):
        """Apply `decisions` to one touch of a new run, and return the agreement."""
        piste = PisteDriver(tmp_path, weapon=weapon)
        touch_id = piste.add_touch(**touch_options)
        for decision in decisions:
            piste.add_event(DecisionEvent(touch_id, decision))
        return piste.view.agreement

    assert decide_touch("right", "left") == AgreementCounts(1, 1)
    assert decide_touch("none") == AgreementCounts(1, 2)
    assert decide_touch("annulled") == AgreementCounts(1, 2)
    assert decide_touch("left", attacker=None) == AgreementCounts(1, 2)
    assert decide_touch("left", right=None) == AgreementCounts(1, 2)
    assert decide_touch("right", weapon="sabre") == AgreementCounts(0, 1)


def test_status_missing_inputs_lists_problems(tmp_path):
    piste = PisteDriver(tmp_path, processes=["pose"])

    def list_problems(*messages):
        return piste.send_messages(*messages).status.problems

    assert list_problems(create_frame(1)) == ("nobody",)
    assert list_problems(Poses(1, SKELETONS, np.ones((2, 17)))) == ()
    assert list_problems(Tick(2.6)) == ("no_picture",)
    assert list_problems(create_frame(4)) == ("pose",)
    left_only = SKELETONS * [[[1]], [[np.nan]]]
    assert list_problems(Heartbeat("pose", [], [], 0), Poses(4, left_only, np.ones((2, 17)))) == ("no_right",)


def test_status_lost_lamp_regions_are_reported_unless_box_is_connected(piste):
    def is_reported(t, *messages):
        return "lamps_lost" in piste.send_messages(create_frame(t), *messages).status.problems

    def create_report(t, is_box_lost):
        return LampVisibility(t, t, is_box_lost=is_box_lost)

    assert is_reported(1, create_report(1, True))
    assert not is_reported(1.1, create_report(1.1, False))
    assert is_reported(1.2, create_report(1.2, True))
    assert not is_reported(3)  # the regions have been removed, so no `LampVisibility` arrives
    assert not is_reported(4, BoxStatus(4), create_report(4, True))


def test_preview_with_or_without_poses_encodes_frame(piste):
    def decode_preview():
        return cv2.imdecode(np.frombuffer(piste.stage.shared_state.preview.get_jpeg(640), np.uint8), cv2.IMREAD_COLOR)

    piste.send_messages(create_frame(1), Poses(1, SKELETONS, np.ones((2, 17))))
    assert decode_preview()[200, 100].argmax() == 2  # red, in BGR
    assert decode_preview()[200, 500].argmax() == 1  # green
    piste.send_messages(create_frame(1.1), create_frame(1.5))
    assert decode_preview().max() == 0


def test_translations_have_problem_text_for_each_process():
    assert set(PROCESSES) <= load_translations("en")["problem"].keys()

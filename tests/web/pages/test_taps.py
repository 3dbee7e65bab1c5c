"""Taps, keys and dialogs that must not change the score, the clock or the names by accident."""

import re
import time

import pytest
from playwright.sync_api import expect

from fera_live.history.bout.clock import BoutClock
from fera_live.history.bout.events import AddTouchEvent, CardEvent, CorrectionEvent, DecisionEvent
from fera_live.history.store.bouts import create_bout
from fera_live.history.store.records import BoutDetails
from fera_live.web.display.shared_state import RunClockControl, SetClockControl
from tests.support.tablets import TabletDriver


@pytest.fixture
def piste(create_piste):
    return create_piste(kind="elimination")


@pytest.fixture
def tablet(page, piste):
    return TabletDriver(page, piste)


def get_score(piste):
    return tuple(piste.get_view().bout.sheet.score.values())


def add_touch(piste, tablet):
    piste.add_touch()
    tablet.wait_until_synchronized()


def expire_clock(piste, tablet, period):
    piste.send_controls(SetClockControl(period, 1), RunClockControl(True))
    piste.advance_time(1)
    tablet.wait_until_synchronized()


def begin_bout(piste, **details):
    piste.call_driver(lambda driver: create_bout(driver.store, driver.run, BoutDetails(**details)))
    return piste.get_view().bout.id


def fill_dialog(tablet, **values):
    for label, value in values.items():
        tablet.page.locator("dialog").get_by_label(label, exact=True).fill(value)


def test_double_tap_counts_once_and_undo_can_be_redone(piste, tablet):
    scores = []
    for selector in (
        "[data-decision=left]",
        "[data-decision=left]",
        "#undo",
        "#redo",
        "#undo",
        "[data-decision=right]",
    ):
        assert tablet.tap_button(selector)
        tablet.repeat_input()
        scores.append(get_score(piste))
    assert scores == [(1, 0), (2, 0), (1, 0), (2, 0), (1, 0), (1, 1)]
    expect(tablet.page.locator("#redo")).to_be_disabled()
    tablet.press_key("u")
    tablet.repeat_input()
    assert get_score(piste) == (1, 0)


def test_double_tap_on_newer_button_decides_nothing(piste, tablet):
    add_touch(piste, tablet)
    tablet.tap_button(".chip")
    add_touch(piste, tablet)
    assert tablet.tap_button("#newer")
    tablet.repeat_input()
    assert [touch.decided for touch in piste.get_view().bout.touches] == [None, None]


def test_redo_of_added_touch_restores_its_lamps_and_decision(piste, tablet):
    added_id = piste.add_events(AddTouchEvent()).bout.touches[0].id
    piste.add_events(CorrectionEvent(added_id, {"left": "on", "right": "none"}), DecisionEvent(added_id, "left"))
    tablet.wait_until_synchronized()
    for key in "uuuyyy":
        tablet.press_key(key)
    (touch,) = piste.get_view().bout.touches
    assert touch.lamps == {"left": "on", "right": "none"}
    assert touch.decided == "left"
    assert get_score(piste) == (1, 0)


def test_clock_tap_after_period_end_keeps_rest_in_which_no_touch_counts(piste, tablet):
    expire_clock(piste, tablet, period=1)
    tablet.tap_button(".clock")
    tablet.press_key(" ")
    assert piste.get_view().status.clock == BoutClock(1, 60, running=True, resting=True)
    add_touch(piste, tablet)
    tablet.tap_button("[data-decision=left]")
    expect(tablet.page.locator("#decided")).to_have_text("Does not count: during the rest")
    tablet.tap_button("#notice button", "End the rest")
    assert piste.get_view().status.clock == BoutClock(2, 180)
    assert get_score(piste) == (0, 0)

    expire_clock(piste, tablet, period=3)
    add_touch(piste, tablet)
    tablet.tap_button("[data-decision=left]")
    expect(tablet.page.locator("#decided")).to_have_text("Does not count: after time")


def test_clock_tap_just_after_lamp_leaves_clock_halted(piste, tablet):
    piste.send_controls(RunClockControl(True))
    tablet.wait_until_synchronized()
    lamp_time = time.time()
    add_touch(piste, tablet)
    tablet.tap_button(".clock", timestamp=lamp_time + 0.6)
    assert piste.get_view().status.clock == BoutClock(1, 177)
    tablet.tap_button(".clock")
    assert piste.get_view().status.clock.running


def test_decision_after_replay_now_leaves_previous_touch(piste, tablet):
    add_touch(piste, tablet)
    tablet.tap_button("[data-decision=left]")
    tablet.tap_button("#replay-now")
    assert tablet.tap_button("[data-decision=right]", "+1 right")
    tablet.press_key("x")
    assert piste.get_view().bout.touches[0].decided == "left"
    assert get_score(piste) == (1, 1)


def test_timeline_arrow_key_steps_frames_and_decides_nothing(piste, tablet):
    piste.add_recorded_touch()
    expect(tablet.page.locator(".pin.on").first).to_be_visible()
    tablet.tap_button(".lanes")
    tablet.press_key("End")
    expect(tablet.page.locator("#moment")).to_have_text("+1.00 s")
    tablet.press_key("ArrowLeft")
    expect(tablet.page.locator("#moment")).to_have_text("+0.90 s")
    assert piste.get_view().bout.last_event is None


def test_key_binding_escape_cancels_then_closes(piste, tablet):
    tablet.tap_button("#edit")
    fill_dialog(tablet, Left="Lind")
    tablet.tap_button("dialog button", "Keys and pedal")
    tablet.page.locator(".binding", has_text="Point left").click(force=True, position={"x": 4, "y": 20})
    expect(tablet.page.locator(".binding[aria-pressed=true]")).to_have_count(1)
    tablet.page.keyboard.press("Escape")
    expect(tablet.page.locator(".binding[aria-pressed=true]")).to_have_count(0)
    assert tablet.page.evaluate("localStorage.keys") is None
    tablet.page.keyboard.press("Escape")
    expect(tablet.page.locator("dialog")).to_have_count(0)
    assert piste.get_view().bout.details.left == "Lind"


def test_bout_dialog_on_two_tablets_keeps_every_edit(piste, tablet, open_page):
    second = TabletDriver(open_page(), piste, "second")
    for driver in (tablet, second):
        driver.tap_button("#edit")
    fill_dialog(tablet, Left="Lind", Minutes="1", Seconds="5")
    tablet.tap_button("dialog button", "Save")
    second.page.get_by_label("Trainee mode").set_checked(True)
    second.tap_button("dialog button", "Save")
    view = piste.get_view()
    assert view.bout.details == BoutDetails("Lind", "", "elimination", True)
    assert view.status.clock == BoutClock(1, 65)

    tablet.tap_button("#edit")
    fill_dialog(tablet, Right="Roux")
    tablet.tap_button("dialog button", "Set the clock")
    tablet.tap_button("#edit")
    fill_dialog(tablet, Left="Abara")
    tablet.tap_button("dialog button", "Next bout")
    expect(tablet.page.locator(".name")).to_have_text(["Lind", "Roux"])
    next_id = begin_bout(piste)  # as a scoring box's reset does
    tablet.tap_button("dialog button", "Begin")
    bout = piste.get_view().bout
    assert bout.id == next_id
    assert bout.details == BoutDetails("Abara", "", "elimination", True)


def test_stale_dialog_does_not_modify_next_bout(piste, tablet):
    tablet.tap_button(".fencer.left")
    second_id = begin_bout(piste, kind="pool")
    expect(tablet.page.locator("dialog")).to_have_count(0)
    expect(tablet.page.locator(".toast")).to_contain_text("Another bout has begun")

    tablet.tap_button(".fencer.left")
    piste.drop_connection(tablet.name)
    tablet.wait_until_synchronized()
    begin_bout(piste, kind="pool")
    tablet.tap_button("dialog button", "Black card")
    tablet.tap_button("#edit")
    fill_dialog(tablet, Minutes="1")
    tablet.tap_button("dialog button", "Save")
    expect(tablet.page.locator(".toast")).to_contain_text("Another bout has begun")
    view = piste.get_view()
    assert view.bout.last_event is None
    assert view.status.clock == BoutClock()
    assert piste.read_bout(second_id).last_event.event == CardEvent("left", "black")


def test_stored_bout_uses_its_own_weapon_and_undo_stays_near_added_touch(create_piste, page):
    sabre_piste = create_piste(source="camera 1", weapon="sabre")
    for _ in range(3):
        sabre_piste.add_touch()
    bout = sabre_piste.add_events(AddTouchEvent()).bout
    page.goto(f"{create_piste(weapon='foil').url}bout.html?bout={bout.id}")
    page.locator(".chip").last.click()
    page.locator("#correct").click()
    expect(page.locator(".lamp-row.left button")).to_have_text(["Dark", "Hit"])
    page.locator("#undo").click()
    expect(page.locator("#when")).to_have_text(re.compile("^Touch 3 "))


def test_replay_ending_after_its_bout_is_gone_stays_paused(piste, tablet):
    piste.add_recorded_touch()
    tablet.wait_until_synchronized()
    begin_bout(piste)
    tablet.wait_until_synchronized()
    tablet.page.locator("#replay").dispatch_event("ended")  # as if the browser had queued it before the new bout
    assert tablet.page.locator("#replay").evaluate("(video) => video.paused")

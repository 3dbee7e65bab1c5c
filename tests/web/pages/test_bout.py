"""A bout on the referee's, a coach's and the audience's pages, against the in-process server in simulated time."""

import csv
import re

import av
import pytest
from playwright.sync_api import expect

from fera_live.bus.messages import Lamps
from fera_live.history.bout.events import DecisionEvent
from tests.support.piste_driver import PisteDriver, create_call, create_touch
from tests.support.tablets import TabletDriver
from tests.web.pages.canvas import count_green_pixels

HTML_NAME = '<img src=x onerror="alert(1)">'
FORMULA_NAME = "=Zoé/../B"
PRIORITIES = ["left", "right", "none", "right", "left", "left", "right", "right", "left", "left"]  # 4-4, then 5-4


@pytest.fixture
def piste(create_piste):
    return create_piste(kind="pool", left=HTML_NAME, right=FORMULA_NAME)


@pytest.fixture
def referee(page, piste):
    return TabletDriver(page, piste, "referee")


@pytest.fixture
def coach(open_page, piste):
    return TabletDriver(open_page(820, 1180), piste, "coach")


@pytest.fixture
def audience_page(open_page, piste):
    page = open_page(400, 300)
    page.goto(piste.audience_url)
    return page


def select_touch(tablet, number):
    tablet.wait_until_synchronized()
    assert tablet.tap_button(f".chip:nth-child({number})")
    expect(tablet.page.locator("#when")).to_contain_text(f"ouch {number} ")


def tap_decision(tablet, decision):
    tablet.wait_until_synchronized()
    assert tablet.tap_button(f"[data-decision={decision}]")


def expect_score(left, right, *pages):
    for page in pages:
        expect(page.locator(".score")).to_have_text([str(left), str(right)])


def pause_at_first_frame(tablet):
    """Pause the replay at its start, 4 s before the hit, and return that position in the clip, in seconds."""
    expect(tablet.page.locator(".pin.on").first).to_be_visible()
    assert tablet.tap_button(".lanes")
    tablet.press_key("Home")
    expect(tablet.page.locator("#moment")).to_have_text("\u22124.00 s")
    return tablet.page.evaluate("replay.currentTime")


def add_decided_touches(piste):
    """Add a touch for each of `PRIORITIES`, decided as suggested. The call of a "none" touch abstains."""
    for priority in PRIORITIES:
        touch_id = piste.add_touch(attacker=None if priority == "none" else priority)
        piste.add_events(DecisionEvent(touch_id, priority))


def test_name_with_markup_is_shown_as_text(referee, audience_page):
    assert referee.tap_button("#edit")
    referee.page.get_by_label("Right", exact=True).fill("<b>Zoé</b>")
    assert referee.tap_button("dialog button", "Save")
    for page in (referee.page, audience_page):
        expect(page.locator(".name")).to_have_text([HTML_NAME, "<b>Zoé</b>"])


def test_pages_decision_and_undo_update_every_page(piste, referee, coach, audience_page):
    pages = referee.page, coach.page, audience_page
    piste.add_touch(left="off_target")
    expect(referee.page.locator("#line")).not_to_be_empty()
    expect_score(0, 0, *pages)
    tap_decision(referee, "left")  # the referee may award a hit against a white lamp
    expect_score(1, 0, *pages)
    expect(coach.page.locator("#decided")).to_contain_text("Point left")
    assert referee.tap_button("#undo")
    expect_score(0, 0, *pages)


def test_bout_to_five_leaves_coach_on_paused_frame(piste, referee, coach, audience_page):
    piste.add_recorded_touch()
    select_touch(coach, 1)
    pause_at_first_frame(coach)
    paused_frame = coach.page.evaluate("[replay.src, replay.currentTime]")

    for number, priority in enumerate(PRIORITIES, 1):
        if number == len(PRIORITIES):
            expect(referee.page.locator("#notice")).to_contain_text("review the replay")
        if number > 1:
            piste.add_touch()
        tap_decision(referee, priority)
        if number == 4:
            piste.drop_connection(coach.name)
            coach.wait_until_synchronized()
            piste.dropped_tablets.remove(coach.name)
        score = [PRIORITIES[:number].count(side) for side in ("left", "right")]
        expect_score(*score, referee.page, coach.page, audience_page)

    expect(audience_page.locator("#decision")).to_have_text(f"{HTML_NAME} wins. Score 5\u20134.")
    assert coach.page.evaluate("[replay.src, replay.currentTime]") == paused_frame
    expect(coach.page.locator("#when")).to_contain_text("Earlier: touch 1 ")
    expect(coach.page.locator("[data-decision=left]")).to_be_hidden()


def test_appeal_on_earlier_touch_updates_score_until_next_bout(piste, referee, coach, audience_page):
    pages = referee.page, coach.page, audience_page
    add_decided_touches(piste)
    select_touch(coach, 2)
    tap_decision(coach, "none")
    expect_score(5, 3, *pages)
    assert referee.tap_button("#notice button", "Next bout")
    assert referee.tap_button("dialog button", "Begin")
    expect_score(0, 0, *pages)


def test_history_page_filters_overruled_touches_and_exports_csv(piste, page):
    add_decided_touches(piste)
    piste.add_events(DecisionEvent(piste.get_view().bout.touches[1].id, "none"))
    page.goto(piste.url)
    page.get_by_text("History").click()
    page.get_by_text("Overruled only").click()
    page.locator("a.bout[href$=overruled]").click()
    expect(page.locator("#decided")).to_have_text("Overruled: No point")
    expect(page.locator(".chip")).to_have_class([re.compile("overruled")])

    with page.expect_download() as download:
        page.get_by_text("Export CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
    assert [row["decision"] for row in rows] == ["left", "none", *PRIORITIES[2:]]
    assert [row["suggestion"] for row in rows] == ["left", "right", "unknown", *PRIORITIES[3:]]
    assert rows[-1]["left"] == HTML_NAME
    assert rows[-1]["right"] == f"'{FORMULA_NAME}"
    assert rows[-1]["left_score"] == "5"
    assert rows[-1]["right_score"] == "3"


def test_replay_export_has_sanitized_name_and_shown_duration(piste, referee):
    piste.add_recorded_touch()
    start_s = pause_at_first_frame(referee)
    with referee.page.expect_download(timeout=120_000) as download:
        assert referee.tap_button("#export")
    assert download.value.suggested_filename.endswith("-img-src-x-onerror-alert-Zoé-B-touch-1.mp4")
    expected_duration_s = referee.page.evaluate("replay.duration") - start_s
    with av.open(download.value.path()) as container:
        assert container.duration / av.time_base == pytest.approx(expected_duration_s, abs=0.1)


def test_replay_step_buttons_present_adjacent_frames(piste, referee):
    page = referee.page
    touch_id = piste.add_recorded_touch().id
    start_s = pause_at_first_frame(referee)
    frame_times_s = piste.request_json(f"touches/{touch_id}/overlay")["frames_s"]
    page.evaluate("replay.requestVideoFrameCallback((_, frame) => (window.presentedTime = frame.mediaTime))")
    assert referee.tap_button("#forward")
    expect(page.locator("#moment")).to_have_text("\u22123.90 s")
    assert page.evaluate("presentedTime") == pytest.approx(min(t for t in frame_times_s if t > start_s), abs=1e-3)
    assert referee.tap_button("#back")
    expect(page.locator("#moment")).to_have_text("\u22124.00 s")


def test_replay_controls_set_skeletons_speed_and_length(piste, referee):
    page = referee.page
    piste.add_recorded_touch()
    start_s = pause_at_first_frame(referee)
    assert count_green_pixels(page, "#bones") > 20
    assert referee.tap_button("#skeletons")
    assert count_green_pixels(page, "#bones") == 0
    assert referee.tap_button("#quarter")
    assert page.evaluate("replay.playbackRate") == 0.25
    assert referee.tap_button("#longer")
    assert page.evaluate("replay.currentTime") < start_s


def test_pedal_key_before_touch_closes_decides_that_touch(piste, referee):
    page = referee.page
    assert referee.tap_button("#edit")
    assert referee.tap_button("dialog button", "Keys and pedal")
    assert referee.tap_button(".binding")  # the first is "Point left"
    referee.press_key("F9")
    page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_have_count(0)

    touch = create_touch(piste.get_view().status.now_s, right=None)
    piste.call_driver(PisteDriver.send_messages, Lamps(touch.time_s, touch.lamps))
    expect(page.locator(".lamp.lit")).to_have_text("Left hit")
    referee.press_key("F9")
    expect_score(0, 0, page)
    piste.call_driver(PisteDriver.send_messages, touch, create_call(touch))
    expect(page.locator("#decided")).to_have_text("Given: Point left")
    expect(page.locator(".chip small")).to_have_text(["1\u20130"])


def test_practice_clock_tap_opens_dialog_that_sets_format(create_piste, page):
    tablet = TabletDriver(page, create_piste())
    expect(page.locator(".clock")).to_have_text("Practice")
    assert tablet.tap_button(".clock")
    page.get_by_label("Format").select_option("pool")
    assert tablet.tap_button("dialog button", "Save")
    expect(page.locator(".clock b")).to_have_text("3:00")


def test_fencer_dialog_records_red_card_and_rejected_appeal(referee):
    assert referee.tap_button(".fencer.left")
    assert referee.tap_button("dialog button", "Red card")
    assert referee.tap_button(".fencer.right")
    assert referee.tap_button("dialog button", "Appeal rejected")
    expect(referee.page.locator(".appeals")).to_have_text(["Appeals: 1", "Appeals: 0"])
    expect_score(0, 1, referee.page)


def test_stored_bout_passivity_red_adds_point_to_both(piste, page):
    page.goto(f"{piste.url}bout.html?bout={piste.get_view().bout.id}")
    expect_score(0, 0, page)
    page.locator(".fencer.left").click()
    page.get_by_text("P-red to both: a point each").click()
    expect(page.locator("#undo")).to_contain_text("P-red to both")
    expect_score(1, 1, page)


def test_tie_at_expiry_draws_lots_and_first_point_wins(piste, referee):
    page = referee.page
    assert referee.tap_button("#edit")
    page.get_by_label("Minutes", exact=True).fill("0")
    page.get_by_label("Seconds").fill("1")
    assert referee.tap_button("dialog button", "Set the clock")
    expect(page.locator(".clock b")).to_have_text("0:01")
    expect(page.locator("dialog")).to_have_count(0)  # an open dialog would capture the keys
    referee.press_key(" ")
    piste.advance_time(1)
    referee.wait_until_synchronized()
    assert referee.tap_button("#notice button", "Draw lots")
    expect(page.locator(".clock")).to_contain_text("1:00Extra minute")
    referee.press_key(" ")
    expect(page.locator("[data-decision=right]")).to_have_text("+1 right")
    referee.press_key("PageDown")
    expect(page.locator("#notice")).to_contain_text(f"{FORMULA_NAME} wins. Score 0\u20131.")


def test_french_trainee_sees_suggestion_only_after_decision(create_piste, page):
    piste = create_piste(language="fr", trainee=True)
    piste.add_recorded_touch()
    tablet = TabletDriver(page, piste)
    expect(page.locator(".pin.on").first).to_be_visible()
    expect(page.locator("#point")).to_have_text("À vous de juger")
    expect(page.locator(".held")).to_have_count(0)
    assert tablet.tap_button("footer button", "Point à gauche")
    expect(page.locator("#agreement")).to_contain_text("1 avis sur 1")
    expect(page.locator("#point")).to_have_text("Avis : Point à gauche")
    expect(page.locator(".held.left")).to_be_visible()
    expect(page.locator("#why")).to_contain_text("Pourquoi")
    assert tablet.tap_button("#why")
    expect(page.locator("#articles")).to_contain_text("t.8")

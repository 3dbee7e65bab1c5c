"""A scoring box as the authoritative source of the score and the clock."""

import csv
import math

import pytest

from fera_live.bus.messages import ClockExpiry, Lamps, Pause, Scoreboard
from fera_live.core.box_address import BoxAddress
from fera_live.core.piste_profile import Profile
from fera_live.history.bout.events import DecisionEvent, PointEvent
from fera_live.history.store.bouts import create_bout
from fera_live.history.store.queries import find_bouts, read_bout
from fera_live.history.store.records import BoutDetails
from fera_live.sources.scoring_box.reader import BoxReader
from fera_live.web.display.shared_state import RunClockControl
from fera_live.web.export.csv_export import export_csv
from tests.support.boxes import BoxState, encode_favero, encode_skewered
from tests.support.piste_driver import PisteDriver, create_touch


@pytest.fixture
def piste(tmp_path):
    return PisteDriver(tmp_path, kind="pool")


def send_scoreboard(piste, left, right, **fields):
    """Send the box's score, and return the decision on the last touch."""
    piste.send_messages(Scoreboard(piste.t, {"left": left, "right": right}, **fields))
    touches = piste.view.bout.touches
    return touches[-1].decided if touches else None


def forward_scoreboards(piste, reader, chunk):
    """Decode `chunk` with `reader`, and send the resulting scoreboard messages."""
    messages = reader.process_chunk(piste.t, chunk)
    piste.send_messages(*(message for message in messages if isinstance(message, Scoreboard)))


def test_box_score_and_clock_override_tablet_until_timeout(piste):
    send_scoreboard(piste, 2, 1, clock_s=71, running=True)
    piste.add_event(PointEvent("left", 1))
    assert piste.score == (2, 1)
    assert piste.advance_time(1).status.clock.remaining_s == 70
    assert piste.view.status.box_keeps_score
    status = piste.advance_time(6).status
    assert not status.box_keeps_score
    assert not status.clock.running
    piste.add_event(PointEvent("left", 1))
    assert piste.score == (3, 1)


def test_box_score_change_after_touch_sets_correctable_decision(piste):
    send_scoreboard(piste, 0, 0)
    piste.add_touch(attacker="left")
    decisions = [send_scoreboard(piste, *score) for score in [(0, 0), (1, 0), (0, 0), (0, 1)]]
    assert decisions == [None, "left", None, "right"]
    touch = piste.view.bout.touches[-1]
    assert touch.decided_by == "box"
    assert touch.overruled
    assert piste.score == (0, 1)


def test_box_point_added_with_lamp_counts_once(piste):
    send_scoreboard(piste, 0, 0)
    touch = create_touch(piste.t, right=None)
    piste.send_messages(Lamps(touch.time_s, touch.lamps))
    send_scoreboard(piste, 1, 0)
    assert piste.send_messages(touch).bout.touches[-1].decided == "left"
    assert piste.score == (1, 0)


def test_box_penalty_point_sets_no_decision(piste):
    send_scoreboard(piste, 0, 0, clock_s=100)
    piste.add_touch()
    assert send_scoreboard(piste, 1, 0, red_cards={"right": 1}) is None
    piste.add_touch(left="off_target")
    assert send_scoreboard(piste, 2, 0, red_cards={"right": 1}) is None
    piste.add_touch()
    send_scoreboard(piste, 2, 0, clock_s=90, running=True, red_cards={"right": 1})
    assert send_scoreboard(piste, 2, 1, clock_s=80, red_cards={"right": 1}) is None  # as for crossing the rear line
    assert piste.score == (2, 1)


def test_box_connected_tablet_decision_is_recorded(piste):
    send_scoreboard(piste, 1, 0)
    send_scoreboard(piste, 0, 0)
    assert piste.add_event(DecisionEvent(piste.add_touch(), "none")).bout.touches[-1].decided == "none"
    send_scoreboard(piste, 0, 0)
    piste.add_event(DecisionEvent(piste.add_touch(), "left"))
    assert piste.score == (0, 0)
    assert piste.view.bout.touches[-1].score["left"] == 0
    assert send_scoreboard(piste, 1, 0) == "left"
    assert piste.score == (1, 0)


def test_box_names_and_draw_are_stored_and_new_names_start_bout(piste):
    send_scoreboard(piste, 0, 0, names={"left": "Lind", "right": "R" * 99})
    piste.add_touch()
    send_scoreboard(piste, 0, 0, clock_s=60, draw="right", names={"left": "Lind", "right": "R" * 99})
    view = piste.view
    assert view.bout.details.right == "R" * 60
    assert view.bout.sheet.draw == "right"
    assert view.status.clock.period == 2
    send_scoreboard(piste, 0, 0, names={"left": "Lind", "right": "Roux"})
    assert piste.view.bout.details.right == "Roux"
    assert piste.view.bout.touches == []


def test_box_score_reset_starts_next_bout(piste):
    send_scoreboard(piste, 4, 2)
    piste.add_touch()
    send_scoreboard(piste, 5, 2)
    send_scoreboard(piste, 0, 0)
    assert piste.view.bout.touches == []
    assert piste.view.bout.details.kind == "pool"
    assert piste.score == (0, 0)
    assert read_results(piste) == [(5, 2, "left")]


def read_results(piste):
    """Return (left score, right score, winner) for each stored bout, newest first."""
    return [(*bout.sheet.score.values(), bout.sheet.winner) for bout in find_bouts(piste.store)]


def play_to_score(piste, left, right, **fields):
    """Reach the score with a final hit by the left fencer, then send `fields`."""
    send_scoreboard(piste, left - 1, right, clock_s=50)
    piste.add_touch()
    send_scoreboard(piste, left, right, clock_s=50)
    send_scoreboard(piste, left, right, **{"clock_s": 50} | fields)


POWERED_OFF = None
RESET_SEQUENCES = {
    "switched off and on": [POWERED_OFF, (0, 0)],
    "a side at a time": [(0, 3), (0, 0)],
    "counted down": [(4, 3), (4, 2), (3, 2), (2, 2), (1, 2), (0, 2), (0, 1), (0, 0)],
}


@pytest.mark.parametrize("steps", RESET_SEQUENCES.values(), ids=RESET_SEQUENCES)
def test_box_reset_sequence_keeps_result_and_last_decision(piste, steps):
    play_to_score(piste, 5, 3)
    bout_id = piste.view.bout.id
    for score in steps:
        piste.advance_time(1 if score else 30)
        if score:
            send_scoreboard(piste, *score, clock_s=180)
    assert read_results(piste) == [(5, 3, "left")]
    assert piste.score == (0, 0)
    assert piste.view.bout.touches == []
    assert [(touch.decided, touch.score["left"]) for touch in read_bout(piste.store, bout_id).touches] == [("left", 5)]


@pytest.mark.parametrize("running", [False, True])
def test_box_clock_reset_before_score_keeps_win_on_time(piste, running):
    play_to_score(piste, 1, 0, clock_s=0)
    send_scoreboard(piste, 1, 0, clock_s=180, running=running)
    send_scoreboard(piste, 0, 0, clock_s=180)
    assert read_results(piste) == [(1, 0, "left")]
    assert piste.view.status.clock.remaining_s == 180


def test_box_lasting_score_correction_changes_result(piste):
    play_to_score(piste, 5, 3)
    for _ in range(4):
        send_scoreboard(piste, 4, 3)
        piste.advance_time(4)
    send_scoreboard(piste, 0, 0)
    assert read_results(piste) == [(4, 3, None)]


def test_box_stale_score_is_ignored_in_next_bout(piste):
    play_to_score(piste, 5, 3)
    create_bout(piste.store, piste.run, BoutDetails("Lind", "Roux", "pool"))
    piste.add_touch()  # a weapon test
    for score in [(5, 3), (0, 3), (0, 0)]:
        send_scoreboard(piste, *score)
        assert piste.score == (0, 0)
        assert piste.view.bout.details.left == "Lind"
    piste.add_touch()
    assert send_scoreboard(piste, 1, 0) == "left"
    assert read_results(piste) == [(1, 0, None), (5, 3, "left")]


def test_box_stale_score_is_ignored_in_new_run(piste, tmp_path):
    play_to_score(piste, 5, 3)
    new_run = PisteDriver(tmp_path)
    send_scoreboard(new_run, 5, 3)
    assert new_run.score == (0, 0)
    assert not new_run.view.status.box_keeps_score


def test_box_reconnection_in_next_bout_keeps_previous_result(piste):
    play_to_score(piste, 5, 3)
    piste.advance_time(100)
    send_scoreboard(piste, 1, 1)
    assert read_results(piste) == [(1, 1, None), (5, 3, "left")]


NAMES = {"left": "Lind", "right": "Roux"}
SWAPPED_NAMES = {"left": "Roux", "right": "Lind"}
END_CHANGES = {
    "together": [],
    "score first": [(0, 1, NAMES)],
    "names first": [(1, 0, {"left": "Roux", "right": "Roux"}), (1, 0, SWAPPED_NAMES)],
}


@pytest.mark.parametrize("steps", END_CHANGES.values(), ids=END_CHANGES)
def test_box_follower_change_of_ends_keeps_one_bout(piste, steps):
    send_scoreboard(piste, 0, 0, names=NAMES)
    piste.add_touch()
    for left, right, names in [(1, 0, NAMES), *steps, (0, 1, SWAPPED_NAMES)]:
        send_scoreboard(piste, left, right, names=names)
    piste.add_touch()
    send_scoreboard(piste, 0, 2, names=SWAPPED_NAMES)
    (bout,) = (read_bout(piste.store, bout.id) for bout in find_bouts(piste.store))
    assert bout.details.right == "Lind"
    assert piste.score == (0, 2)
    assert [(touch.decided, touch.is_swapped) for touch in bout.touches] == [("left", True), ("right", False)]
    rows = csv.DictReader(export_csv(piste.store, bout).splitlines())
    assert [(row["event"], row["left"], row["left_score"], row["right_score"]) for row in rows] == [
        ("touch", "Lind", "1", "0"),
        ("change of ends", "Roux", "0", "1"),
        ("touch", "Roux", "0", "2"),
    ]


def test_box_follower_swapped_names_with_cleared_score_start_next_bout(piste):
    send_scoreboard(piste, 2, 1, names=NAMES)
    piste.add_touch()
    send_scoreboard(piste, 0, 0, names=SWAPPED_NAMES)
    assert piste.view.bout.touches == []
    assert read_results(piste) == [(2, 1, None)]


def test_skewered_point_against_fencer_with_red_card_is_no_decision(piste):
    reader = BoxReader(BoxAddress("skewered", "", "", 0), Profile())
    for score in [(1, 0), (2, 0), (2, 1)]:
        packet = bytearray(encode_skewered(BoxState(score=score), 0)[0])
        packet[13] = 0x20  # the right fencer's red card
        packet[14] = sum(packet[:14]) % 256
        forward_scoreboards(piste, reader, bytes(packet) * 2)
        touch = create_touch(piste.t + 0.1)
        piste.send_messages(touch)
        for _ in range(5):
            piste.advance_time(0.5)
            list(reader.process_chunk(piste.t, bytes(packet)))
    assert [touch.decided for touch in piste.view.bout.touches] == [None, "right", None]
    assert piste.score == (2, 1)


def test_display_clock_near_zero_announces_expiry_once(piste):
    piste.send_control(RunClockControl(True))
    expected_s = piste.t + 180
    for elapsed_s in (177, 1.5, 0.5, 0.5, 3):
        piste.advance_time(elapsed_s)
    assert [message.time_s for message in piste.sent_messages if isinstance(message, ClockExpiry)] == [expected_s]


def test_box_cleared_draw_is_removed_unless_it_decided_bout(piste):
    play_to_score(piste, 2, 2, clock_s=0)
    send_scoreboard(piste, 2, 2, clock_s=60, draw="left")
    send_scoreboard(piste, 2, 2, clock_s=60)
    assert piste.view.bout.sheet.draw is None
    assert piste.view.status.clock.period == 1
    for board in ({"clock_s": 60, "draw": "right"}, {"clock_s": 0, "draw": "right"}, {"clock_s": 180}):
        send_scoreboard(piste, 2, 2, **board)
    send_scoreboard(piste, 0, 0, clock_s=180)
    assert read_results(piste) == [(2, 2, "right")]


def test_box_red_card_lamp_off_or_point_after_annulment_sets_no_decision(piste):
    send_scoreboard(piste, 0, 0)
    piste.add_touch()
    assert [send_scoreboard(piste, 1, 0, red_cards={"right": card_count}) for card_count in (1, 0)] == [None, None]
    piste.add_event(DecisionEvent(piste.add_touch(), "annulled"))
    assert send_scoreboard(piste, 2, 0) == "annulled"
    assert piste.score == (2, 0)


def test_box_point_received_before_lamp_decides_next_touch(piste):
    send_scoreboard(piste, 0, 0)
    piste.add_touch()
    send_scoreboard(piste, 0, 0)
    piste.advance_time(4)
    assert send_scoreboard(piste, 1, 0, lamp_s=piste.t - 1) is None
    assert [touch.decided for touch in piste.send_messages(create_touch(piste.t - 1)).bout.touches] == [None, "left"]


def test_box_clock_start_ends_weapon_test(piste):
    piste.send_messages(Pause("a", piste.t, math.inf))
    send_scoreboard(piste, 0, 0, clock_s=180)
    assert piste.sent_messages == []
    send_scoreboard(piste, 0, 0, clock_s=180, running=True)
    assert not piste.send_messages(*piste.sent_messages).status.is_paused


def test_box_follower_unused_score_and_clock_leave_tablet_in_control(piste):
    send_scoreboard(piste, 0, 0, clock_s=180)
    for _ in range(2):
        piste.add_event(DecisionEvent(piste.add_touch(), "left"))
        send_scoreboard(piste, 0, 0, clock_s=180)
    piste.send_control(RunClockControl(True))
    piste.advance_time(10)  # the link is lost, and then restored
    send_scoreboard(piste, 0, 0, clock_s=180)
    status = piste.view.status
    assert piste.score == (2, 0)
    assert not status.box_keeps_score
    assert status.clock.remaining_s == 170
    assert status.clock.running
    send_scoreboard(piste, 2, 1, clock_s=150)
    assert piste.score == (2, 1)
    assert piste.view.status.box_keeps_score
    assert piste.view.status.clock.remaining_s == 150


def test_box_follower_only_clock_used_keeps_tablet_score(piste):
    send_scoreboard(piste, 0, 0, clock_s=120)
    piste.add_event(DecisionEvent(piste.add_touch(), "left"))
    send_scoreboard(piste, 0, 0, clock_s=110)
    assert piste.score == (1, 0)
    assert piste.view.status.clock.remaining_s == 110


@pytest.mark.parametrize("pulse_frames", [range(10, 11), range(10, 12), range(8, 9), range(11, 13)])
def test_favero_red_card_pulse_is_no_decision(piste, pulse_frames):
    reader = BoxReader(BoxAddress("favero", "", "", 0), Profile())

    def send_frames(old_points, new_points, red_card_frames=()):
        """The left score changes in frame 10 of 20."""
        for index in range(20):
            frame = bytearray(encode_favero(BoxState(score=(old_points if index < 10 else new_points, 0)), 0)[0])
            frame[8] = index in red_card_frames
            frame[9] = sum(frame[:9]) % 256
            piste.advance_time(0.042)
            forward_scoreboards(piste, reader, bytes(frame))

    send_frames(0, 0)
    for points, red_card_frames in enumerate([pulse_frames, pulse_frames, ()]):
        piste.add_touch()
        send_frames(points, points + 1, red_card_frames)
    assert [touch.decided for touch in piste.view.bout.touches] == [None, None, "left"]
    assert piste.score == (3, 0)

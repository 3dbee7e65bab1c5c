"""Corrected, removed and added touches, and undoing them."""

import csv
import random

import numpy as np
import pytest
from msgspec.structs import replace

from fera_live.bus.messages import Explanation, ReplayRequest
from fera_live.core.errors import InputError
from fera_live.formats.track import read_track
from fera_live.history.bout.events import AddTouchEvent, CardEvent, CorrectionEvent, DecisionEvent
from fera_live.history.store import bouts, queries
from fera_live.history.store.records import AgreementCounts, NotFoundError
from fera_live.web.export.csv_export import export_csv
from fera_live.web.export.overlay import read_overlay
from tests.support.piste_driver import PisteDriver, create_call, create_touch

REMOVAL = {"left": "none", "right": "none"}


@pytest.fixture
def piste(tmp_path):
    return PisteDriver(tmp_path, kind="pool")


def read_stored_touches(piste, record):
    return read_track(piste.store.track_directory / record.clip.replace(".mp4", ".npz"))[1]


def read_export(piste, *columns):
    rows = csv.DictReader(export_csv(piste.store, piste.view.bout).splitlines())
    return [tuple(row[column] for column in columns) for row in rows]


def test_lamp_correction_discards_call_and_undo_restores_it(piste):
    original = piste.add_recorded_touch()
    (record,) = piste.add_event(CorrectionEvent(original.id, {"left": "off_target"})).bout.touches
    assert record.lamps == {"left": "off_target", "right": "on"}
    assert record.suggestion is None
    assert record.needs_call
    assert read_stored_touches(piste, record)[0].lamps == record.lamps
    assert read_export(piste, "left_lamp", "correction") == [("off_target", "corrected")]
    assert piste.undo_event().bout.touches == [original]
    assert read_stored_touches(piste, original)[0].lamps == original.lamps


def test_lamp_correction_back_to_detected_reuses_original_call(piste):
    original = piste.add_recorded_touch()
    piste.add_event(CorrectionEvent(original.id, {"left": "none"}))
    (record,) = piste.add_event(CorrectionEvent(original.id, {"left": "on"})).bout.touches
    assert record.suggestion == original.suggestion
    assert not record.needs_call


@pytest.mark.parametrize(
    ("left_lamp", "decision", "lamps", "expected_decision"),
    [
        ("on", "left", {"left": "off_target"}, None),
        ("on", "left", {"right": "none"}, "left"),
        ("on", "none", {"left": "none"}, None),  # a lone hit scores
        ("on", "annulled", {"left": "none"}, "annulled"),
        ("on", "annulled", REMOVAL, None),
        ("off_target", "left", {"right": "none"}, "left"),  # awarded for covering the target
        ("unknown", "left", {"left": "none"}, None),
        ("unknown", "right", {"left": "none"}, "right"),
    ],
)
def test_correction_withdraws_only_contradicted_decision(piste, left_lamp, decision, lamps, expected_decision):
    touch_id = piste.add_touch(left_lamp)
    before = piste.add_event(DecisionEvent(touch_id, decision)).bout
    assert piste.add_event(CorrectionEvent(touch_id, lamps)).bout.touches[0].decided == expected_decision
    assert piste.score == (expected_decision == "left", expected_decision == "right")
    assert piste.undo_event().bout == before


def test_removal_of_winning_touch_reopens_bout(piste):
    touch_ids = [piste.add_touch(right=None) for _ in range(5)]
    for touch_id in touch_ids:
        piste.add_event(DecisionEvent(touch_id, "left"))
    bout = piste.add_event(CorrectionEvent(touch_ids[1], REMOVAL)).bout
    assert bout.sheet.winner is None
    assert bout.touch_count == 4
    assert [record.score["left"] for record in bout.touches] == [1, 1, 2, 3, 4]
    assert read_export(piste, "event", "decision", "correction")[1] == ("removed touch", "", "removed")
    with pytest.raises(NotFoundError):
        piste.add_event(DecisionEvent(touch_ids[1], "left"))
    assert piste.undo_event().bout.sheet.winner == "left"


def test_time_correction_moves_hit_time_and_keeps_lamp_time(piste):
    original = piste.add_recorded_touch()
    (record,) = piste.add_event(CorrectionEvent(original.id, clip_time_s=5.5)).bout.touches
    assert record.time_s == 7
    assert record.hit_time_s == 6.5
    assert record.replay_start_s == 1.5
    overlay = read_overlay(piste.store, record.id)
    assert overlay.hit_time_s == 5.5
    assert overlay.lamps["left"].time_s == 6
    assert read_stored_touches(piste, record)[0].hit_time_s == 5.5
    assert read_export(piste, "time_s", "hit_time_s") == [("7.0", "6.5")]


def test_time_correction_outside_replay_raises(piste):
    recorded_id = piste.add_recorded_touch().id
    unrecorded_id = piste.add_touch()
    before = piste.view.bout
    for event, message in [
        (CorrectionEvent(recorded_id, {"left": "none"}, 7.5), "ends at 7.000 s"),
        (AddTouchEvent(recorded_id, 7.5), "ends at 7.000 s"),
        (CorrectionEvent(unrecorded_id, clip_time_s=1), "no replay"),
    ]:
        with pytest.raises(InputError, match=message):
            piste.add_event(event)
    assert piste.view.bout == before


def test_history_writer_stores_detected_delay(piste):
    (record,) = piste.send_messages(replace(create_touch(3), delay_s=-0.5)).bout.touches
    assert record.time_s == 3
    assert record.hit_time_s == 2.5
    assert record.correction is None


def test_late_revision_and_restart_keep_correction(piste):
    first = replace(create_touch(3, left=None), lamps={"left": "unknown", "right": "on"})
    revised = replace(create_touch(3), revision=1)
    journal = [
        first,
        create_call(first),
        revised,
        create_call(revised),
        Explanation(first.id, "Late.", "model", None, revision=1),
    ]
    piste.add_event(CorrectionEvent(piste.send_messages(first).bout.touches[0].id, {"left": "off_target"}))
    piste.send_messages(*journal[1:3])
    piste.restart_stage()
    (record,) = piste.send_messages(*journal).bout.touches
    assert record.lamps == {"left": "off_target", "right": "on"}
    assert record.suggestion is None
    (record,) = piste.undo_event().bout.touches
    assert record.lamps == revised.lamps
    assert record.suggestion.explanation == "Late."


def test_late_revision_does_not_restore_removed_touch(piste):
    piste.add_event(CorrectionEvent(piste.send_messages(create_touch(3, left=None)).bout.touches[0].id, REMOVAL))
    assert piste.send_messages(replace(create_touch(3), revision=1)).bout.touches[0].is_removed


def test_mark_becomes_untimed_touch_and_undo_deletes_its_decision(piste):
    (mark,) = piste.send_messages(ReplayRequest("mark", 1)).bout.touches
    (record,) = piste.add_event(CorrectionEvent(mark.id, {"right": "on"})).bout.touches
    assert not record.is_mark
    assert record.hit_time_s is None
    assert record.needs_call
    piste.add_event(DecisionEvent(mark.id, "right"))
    assert piste.score == (0, 1)
    bouts.undo_event(piste.store, piste.view.bout.id, record.last_correction)
    assert piste.view.bout.touches == [mark]
    assert piste.score == (0, 0)


def test_added_touch_counts_at_its_position(piste):
    first_id = piste.add_touch()
    second_id = piste.add_touch()
    for event in (DecisionEvent(first_id, "left"), DecisionEvent(second_id, "left"), CardEvent("left", "red")):
        piste.add_event(event)
    added = piste.add_event(AddTouchEvent(second_id)).bout.touches[1]
    piste.add_event(DecisionEvent(added.id, "right"))
    assert piste.add_touch() > added.id
    assert read_export(piste, "touch", "event", "left_score", "right_score", "correction") == [
        ("1", "touch", "1", "0", ""),
        ("2", "touch", "1", "1", "added"),
        ("3", "touch", "2", "1", ""),
        ("", "red card", "2", "2", ""),
        ("4", "touch", "2", "2", ""),
    ]
    piste.undo_event()
    assert [record.number for record in piste.undo_event().bout.touches] == [1, 2, 3]


def test_added_touch_in_replay_gets_own_files_and_undo_deletes_them(piste):
    original = piste.add_recorded_touch()
    added, _ = piste.add_event(AddTouchEvent(original.id, 2.0)).bout.touches
    assert added.hit_time_s == 3
    assert read_stored_touches(piste, added)[0].time_s == 2
    assert read_stored_touches(piste, original)[0].time_s == 6
    assert piste.undo_event().bout.touches == [original]
    assert len(list(piste.store.clip_directory.iterdir())) == 1
    assert len(list(piste.store.track_directory.iterdir())) == 1


def test_added_touch_in_empty_finished_bout_is_stored_once(piste):
    bout_id = piste.view.bout.id
    bouts.create_bout(piste.store, piste.run, piste.view.bout.details)
    for _ in range(2):
        bouts.add_event(piste.store, bout_id, AddTouchEvent(), "same key")
    assert [record.number for record in queries.read_bout(piste.store, bout_id).touches] == [1]


@pytest.mark.parametrize("seed", range(5))
def test_random_events_keep_score_consistent_and_undo_completely(tmp_path, seed):
    rng = random.Random(seed)
    piste = PisteDriver(tmp_path)
    piste.add_recorded_touch()
    piste.add_touch(right=None)
    piste.add_touch("unknown")
    piste.send_messages(ReplayRequest("mark", piste.t))
    original = piste.view.bout
    for _ in range(40):
        record = rng.choice(piste.view.bout.touches)
        lamps = {rng.choice(["left", "right"]): rng.choice(["on", "off_target", "none"])}
        events = [CorrectionEvent(record.id, lamps), CorrectionEvent(record.id, REMOVAL), AddTouchEvent(record.id)]
        events += [DecisionEvent(record.id, rng.choice(["left", "right", "none"]))] * 3 * (not record.is_mark)
        events += [CorrectionEvent(record.id, clip_time_s=rng.uniform(0, 7))] * bool(record.clip)
        touches = piste.add_event(rng.choice(events)).bout.touches
        assert [record.number for record in touches] == list(range(1, len(touches) + 1))
        assert not any(record.is_mark and record.decided for record in touches)
        for side in ("left", "right"):
            running_score = np.cumsum([record.decided == side for record in touches]).tolist()
            assert [record.score[side] for record in touches] == running_score
    while piste.view.bout.last_event:
        piste.undo_event()
    assert piste.view.bout == original


@pytest.mark.parametrize("is_trainee", [False, True])
def test_agreement_excludes_touch_with_unknown_lamp(tmp_path, is_trainee):
    piste = PisteDriver(tmp_path, trainee=is_trainee)
    view = piste.add_event(DecisionEvent(piste.add_touch(right="unknown"), "left"))
    assert view.bout.touches[0].suggestion.point == "left"
    assert view.agreement == AgreementCounts(0, 0)
    assert piste.add_event(DecisionEvent(piste.add_touch(), "left")).agreement == AgreementCounts(1, 1)

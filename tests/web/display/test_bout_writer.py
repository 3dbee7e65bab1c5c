"""The live bout while the history database is locked, full or failing."""

import contextlib
import sqlite3

import numpy as np
import pytest

from fera_live.bus.journal import Journal
from fera_live.bus.messages import Lamps, Poses, Scoreboard, Tick
from fera_live.formats.track import read_track
from fera_live.history.bout.clock import BoutClock
from fera_live.history.bout.events import CardEvent, DecisionEvent, PointEvent
from fera_live.history.store import bouts, queries
from fera_live.history.store.database import DATABASE_FILE
from fera_live.history.store.records import BoutDetails
from fera_live.history.store.recovery.pending_runs import JOURNAL_FILE, import_abandoned_runs, open_pending_directory
from fera_live.web.display.shared_state import RunClockControl
from tests.support.command import wait_until
from tests.support.piste_driver import SKELETONS, PisteDriver, create_call, create_touch


@pytest.fixture
def piste(tmp_path):
    return PisteDriver(tmp_path, kind="pool")


@contextlib.contextmanager
def hold_write_lock(directory):
    with contextlib.closing(sqlite3.connect(directory / DATABASE_FILE, isolation_level=None)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield connection


def add_event(piste, event):
    """Add `event` to the live bout through the writer, as a request does, and return its id."""
    bout_id = get_view(piste).bout.id
    return piste.stage.writer.execute_write(lambda store: bouts.add_event(store, bout_id, event))


def get_view(piste):
    """Return the published view. Unlike `piste.view`, this sends no `Tick` that would refresh it."""
    return piste.stage.shared_state.view


def count_stored_poses(piste):
    (track_path,) = piste.store.track_directory.iterdir()
    return len(list(read_track(track_path)[0]))


def test_writer_lock_held_shows_then_stores_touch_track_and_decision(piste, tmp_path):
    earlier_touch_id = piste.add_touch()
    with hold_write_lock(tmp_path):
        touch_record = piste.add_recorded_touch()
        assert touch_record.suggestion.point == "left"
        assert touch_record.clip
        add_event(piste, DecisionEvent(touch_record.id, "right"))
        add_event(piste, DecisionEvent(earlier_touch_id, "left"))
        assert get_view(piste).bout.sheet.score == {"left": 1, "right": 1}
        shown_view = piste.advance_time(30)
        assert "store_busy" in shown_view.status.problems
    assert "store_busy" not in piste.advance_time(1).status.problems
    assert queries.read_bout(piste.store, shown_view.bout.id) == shown_view.bout
    assert count_stored_poses(piste) == 71
    assert not list(piste.store.pending_directory.glob("*/*"))


def test_spool_merge_keeps_ids_and_other_writers_changes(piste, tmp_path):
    other_piste = PisteDriver(tmp_path, source="camera 1")
    first_touch_id = piste.add_touch()
    bout_id = piste.view.bout.id
    undone_event_id = add_event(piste, CardEvent("left", "red"))
    with hold_write_lock(tmp_path) as connection:
        connection.execute("UPDATE touches SET label = 'left'")
        add_event(piste, DecisionEvent(first_touch_id, "left"))
        piste.stage.writer.execute_write(lambda store: bouts.undo_event(store, bout_id, undone_event_id))
        piste.stage.writer.execute_write(lambda store: bouts.create_bout(store, piste.run, BoutDetails("Ada", "Bo")))
        touch_ids = [first_touch_id, piste.add_touch(), other_piste.add_touch()]
        add_event(piste, DecisionEvent(touch_ids[1], "right"))
        connection.execute("COMMIT")
    touch_ids.append(PisteDriver(tmp_path, source="camera 2").add_touch())  # before either spool is merged
    piste.advance_time(1)
    other_piste.advance_time(1)
    rows = {row["id"]: (row["decided"], row["label"]) for row in piste.store.execute("SELECT * FROM touches")}
    assert rows == dict(zip(touch_ids, [("left", "left"), ("right", None), (None, None), (None, None)], strict=True))
    assert queries.read_bout(piste.store, bout_id).sheet.score == {"left": 1, "right": 0}
    assert piste.view.bout.details.left == "Ada"
    assert piste.score == (0, 1)
    assert not piste.store.execute("PRAGMA foreign_key_check").fetchall()


def test_spool_merge_does_not_restore_bout_deleted_meanwhile(piste, tmp_path):
    piste.add_touch()
    with hold_write_lock(tmp_path):
        piste.add_touch()
    bouts.delete_bout(piste.store, get_view(piste).bout.id)
    assert piste.advance_time(1).bout.touches == []
    assert piste.store.query_scalar("SELECT count() FROM touches") == 0


def test_writer_lock_held_follows_box_score(piste, tmp_path):
    piste.send_messages(Scoreboard(piste.t, {"left": 0, "right": 0}))
    with hold_write_lock(tmp_path):
        piste.add_touch()
        assert piste.send_messages(Scoreboard(piste.t, {"left": 1, "right": 0})).bout.touches[0].decided == "left"
    assert queries.read_bout(piste.store, piste.advance_time(1).bout.id).sheet.score == {"left": 1, "right": 0}


def test_display_restart_during_lock_keeps_acknowledged_events(piste, tmp_path):
    with hold_write_lock(tmp_path):
        add_event(piste, DecisionEvent(piste.add_touch(), "left"))
        piste.restart_stage()
        assert piste.score == (1, 0)
    assert queries.read_bout(piste.store, piste.advance_time(1).bout.id).sheet.score == {"left": 1, "right": 0}


def test_writer_history_full_inside_transaction_continues_in_spool(piste):
    history = piste.stage.writer.store.connection
    history.execute("PRAGMA max_page_count = 1")  # SQLite clamps this to the current page count
    for _ in range(8):
        add_event(piste, DecisionEvent(piste.add_touch(), "none"))
    shown_view = piste.view
    assert "store_busy" in shown_view.status.problems
    assert shown_view.bout.touch_count == 8
    history.execute("PRAGMA max_page_count = 100000")
    piste.advance_time(1)
    assert queries.read_bout(piste.store, shown_view.bout.id) == shown_view.bout


def test_writer_every_query_failing_keeps_clock_stop_touch_and_track(piste, caplog):
    piste.send_control(RunClockControl(True))
    piste.stage.writer.store.connection.set_authorizer(lambda *_: sqlite3.SQLITE_DENY)
    assert "store" in piste.advance_time(2).status.problems
    assert piste.send_control(RunClockControl(False)).status.clock == BoutClock(1, 178)
    with pytest.raises(IndexError):  # the driver returns the view's last touch, and the view has none yet
        piste.add_recorded_touch()
    piste.t += 30  # longer than the pose buffer
    piste.send_messages(Poses(piste.t, SKELETONS, np.ones((2, 17))))
    assert caplog.text.count("the history cannot be written") == 1
    piste.stage.writer.store.connection.set_authorizer(None)
    view = piste.advance_time(1)
    assert "store" not in view.status.problems
    assert view.bout.touches[0].suggestion.point == "left"
    assert queries.read_bout(piste.store, view.bout.id).clock == BoutClock(1, 178)
    assert count_stored_poses(piste) == 71


def test_stage_writer_thread_blocked_updates_lamps_and_clock(piste):
    writer = piste.stage.writer
    piste.advance_time(0)
    writer.start_thread()
    with writer.store.lock:  # blocks the writer thread, as a stalled disk would
        piste.send_control(RunClockControl(True))
        assert piste.advance_time(5).status.clock == BoutClock(1, 175, running=True)
        touch = create_touch(piste.t)
        status = piste.send_messages(Lamps(piste.t, touch.lamps), touch, create_call(touch)).status
        assert status.lamps.lit == touch.lamps
        assert status.clock == BoutClock(1, 175)
        assert "store" in status.problems
        piste.send_control(RunClockControl(True))
        piste.advance_time(3)
    (touch_record,) = wait_until(lambda: [record for record in piste.view.bout.touches if record.suggestion])
    assert touch_record.clock == BoutClock(1, 175)


def test_pending_directory_lock_held_is_imported_at_next_start(piste, tmp_path, caplog):
    first_touch = create_touch(3)
    with contextlib.ExitStack() as lock:
        with open_pending_directory(piste.store, piste.run) as directory:
            with contextlib.closing(Journal(directory / JOURNAL_FILE)) as journal:
                journal.append_message(first_touch)
                journal.append_message(create_touch(9))
            lock.enter_context(hold_write_lock(tmp_path))
            piste.send_messages(Tick(3), first_touch)
            add_event(piste, PointEvent("right", 1))
            import_abandoned_runs(piste.store)  # as another run would; it must skip this run, which is alive
            assert "cannot be added" not in caplog.text
        assert "cannot be added to the history yet" in caplog.text
    import_abandoned_runs(piste.store)
    bout = queries.read_bout(piste.store, get_view(piste).bout.id)
    assert [touch.time_s for touch in bout.touches] == [3, 9]
    assert bout.sheet.score["right"] == 1
    assert not list(piste.store.pending_directory.iterdir())


def test_pending_directory_with_damaged_journal_is_kept(piste, caplog):
    with open_pending_directory(piste.store, piste.run) as directory:
        (directory / JOURNAL_FILE).write_bytes(b"damaged" * 1000)
    import_abandoned_runs(piste.store)
    assert (directory / JOURNAL_FILE).read_bytes() == b"damaged" * 1000
    assert "not a database" in caplog.text

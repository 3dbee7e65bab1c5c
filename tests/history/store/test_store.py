"""Writing, searching, resuming and deleting bouts, and opening the store."""

import contextlib
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

from fera_live.bus.messages import Clip, Replay, ReplayRequest
from fera_live.core.errors import InputError, StorageError
from fera_live.core.files import get_partial_path
from fera_live.core.temp_directory import create_temp_directory
from fera_live.formats.track import read_track
from fera_live.history.bout.events import DecisionEvent, PointEvent
from fera_live.history.store import bouts, queries
from fera_live.history.store.database import DATABASE_FILE, Store
from fera_live.history.store.records import BoutDetails, NotFoundError
from fera_live.history.store.schema import migrate_schema
from tests.support.piste_driver import SKELETONS, PisteDriver, create_call, create_touch


@pytest.fixture
def piste(tmp_path):
    return PisteDriver(tmp_path, left="Zoé Quenneville", right="O'Neil 100%", kind="pool")


def test_history_writer_touch_stores_clip_and_track(piste):
    record = piste.add_recorded_touch()
    assert record.replay_start_s == 2
    assert (piste.store.clip_directory / record.clip).exists()
    (path,) = piste.store.track_directory.iterdir()
    poses, (touch,) = read_track(path)
    assert touch.time_s == 6
    assert touch.lamps == record.lamps
    assert [(pose.t, np.array_equal(pose.xy, SKELETONS)) for pose in poses][::70] == [(0, True), (7, True)]


def test_history_writer_journal_replay_is_idempotent(piste):
    journal = [create_touch(3), create_call(create_touch(3)), ReplayRequest("mark", 5)]
    piste.send_messages(*journal)
    piste.restart_stage()
    assert [record.number for record in piste.send_messages(*journal).bout.touches] == [1, 2]
    bouts.delete_bout(piste.store, piste.view.bout.id)
    piste.restart_stage()
    assert [record.time_s for record in piste.send_messages(*journal, create_touch(9)).bout.touches] == [9]


def test_delete_bout_erases_only_its_names_clips_and_tracks(piste, tmp_path):
    other = PisteDriver(tmp_path, source="camera 1")
    other_touch = other.add_recorded_touch()
    piste.add_recorded_touch()
    deleted_bout_id = piste.view.bout.id
    (track_path,) = piste.store.track_directory.glob(f"{piste.run}*")
    get_partial_path(track_path).touch()  # as a killed writer leaves it
    late_touch = create_touch(piste.t + 3)
    piste.send_messages(late_touch)
    bouts.delete_bout(piste.store, deleted_bout_id)
    piste.store.get_clip_path(piste.run, late_touch.id).touch()
    piste.send_messages(Replay(late_touch.id, Clip([1, 2], (2, 2))))
    assert [path.name for path in piste.store.clip_directory.iterdir()] == [other_touch.clip]
    assert len(list(piste.store.track_directory.iterdir())) == 1
    assert not [path for path in tmp_path.glob("history.*") if b"uenneville" in path.read_bytes()]
    assert piste.view.bout.details == BoutDetails(kind="pool")
    assert piste.view.bout.touches == []
    assert len(other.view.bout.touches) == 1
    with pytest.raises(NotFoundError):
        bouts.add_event(piste.store, deleted_bout_id, PointEvent("left", 1))


def test_find_bouts_filters_by_substring_and_overruled_call(piste):
    piste.add_event(DecisionEvent(piste.add_touch(), "annulled"))
    first = piste.view.bout.id
    second = bouts.create_bout(piste.store, piste.run, BoutDetails("李娜", "Zoe B"))
    piste.add_event(DecisionEvent(piste.add_touch(), "none"))
    bouts.create_bout(piste.store, piste.run, BoutDetails("Zoe", "who never fenced"))

    def find_bout_ids(query="", **filters):
        return [bout.id for bout in queries.find_bouts(piste.store, query, **filters)]

    assert find_bout_ids() == [second, first]
    assert find_bout_ids("ZOÉ") == [second, first]
    assert find_bout_ids("neil quenne") == [first]
    assert find_bout_ids("o'neil") == [first]
    assert find_bout_ids("李") == [second]
    assert find_bout_ids(before_id=second) == [first]
    assert find_bout_ids(overruled_only=True) == [second]
    assert find_bout_ids("' OR 1=1 --") == []


def test_resume_bout_same_piste_resumes_unless_finished_or_old(piste, tmp_path):
    piste.add_event(DecisionEvent(piste.add_touch(), "right"))
    assert PisteDriver(tmp_path).score == (0, 1)
    assert PisteDriver(tmp_path, source="camera 1").score == (0, 0)
    piste.store.execute("UPDATE bouts SET changed = changed - 3 * 3600")
    later = PisteDriver(tmp_path)
    assert later.score == (0, 0)
    bouts.set_details(later.store, later.view.bout.id, BoutDetails(kind="pool"))
    for _ in range(5):
        later.add_event(PointEvent("left", 1))
    assert PisteDriver(tmp_path).score == (0, 0)
    assert PisteDriver(tmp_path).view.bout.details == BoutDetails(kind="pool")


def test_create_temp_directory_removes_directories_of_dead_processes(piste):
    parent = piste.store.temp_directory
    (parent / "fera-live-99999999-deadbeef").mkdir()
    with create_temp_directory(parent) as first, create_temp_directory(parent) as second:
        assert set(parent.iterdir()) == {first, second}


def test_store_concurrent_creation_and_writes_lose_nothing(tmp_path):
    def write_bout(number):
        piste = PisteDriver(tmp_path, source=f"camera {number}")
        for _ in range(5):
            event = DecisionEvent(piste.add_touch(), "left")
            # Write through the stage, as the server does, since lock contention may have moved the bout to a spool.
            piste.stage.writer.execute_write(partial(bouts.add_event, bout_id=piste.view.bout.id, event=event))
        return piste.score

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(write_bout, range(6))) == [(5, 0)] * 6


def test_store_newer_schema_raises_input_error(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / DATABASE_FILE)) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match=r"later fera-live \(schema version 99"):
        Store(tmp_path)


def test_store_unreadable_file_raises_storage_error_and_is_unchanged(tmp_path):
    (tmp_path / DATABASE_FILE).write_text("Pool 3" * 100)
    with pytest.raises(StorageError, match="not a database"):
        Store(tmp_path)
    assert (tmp_path / DATABASE_FILE).read_text() == "Pool 3" * 100


def test_store_locked_database_raises_storage_error(piste, tmp_path):
    with piste.store.write_transaction(), pytest.raises(StorageError, match="locked"), Store(tmp_path) as store:
        store.execute("PRAGMA busy_timeout = 0")
        bouts.create_bout(store, piste.run, BoutDetails())


def test_store_full_database_raises_storage_error(tmp_path):
    with pytest.raises(StorageError, match="full"), Store(tmp_path) as store:
        store.execute("PRAGMA max_page_count = 1")  # SQLite raises this limit to the current size
        store.preallocate_space()


def test_migration_schema_1_keeps_bout(piste, tmp_path):
    piste.add_event(DecisionEvent(piste.add_touch(), "right"))
    old_directory = tmp_path / "old"
    old_directory.mkdir()
    with contextlib.closing(sqlite3.connect(old_directory / DATABASE_FILE)) as database:
        migrate_schema(database, 1)
        database.execute("ATTACH ? AS new", [str(tmp_path / DATABASE_FILE)])
        for table in ("bouts", "runs", "touches", "acts"):
            columns = ", ".join(column[1] for column in database.execute(f"PRAGMA main.table_info({table})"))
            database.execute(f"INSERT INTO main.{table} SELECT {columns} FROM new.{table}")
        database.commit()
    with Store(old_directory) as store:
        assert queries.read_bout(store, 1) == queries.read_bout(piste.store, 1)

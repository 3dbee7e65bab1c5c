"""Backups, and rebuilding a corrupt or missing database."""

import contextlib
import os
import random
import shutil
import sqlite3
import time
from collections import Counter
from pathlib import Path

import pytest

from fera_live.bus.journal import Journal
from fera_live.core.errors import StorageError
from fera_live.core.temp_directory import create_temp_directory
from fera_live.history.bout.events import CardEvent, DecisionEvent
from fera_live.history.store import bouts, clip_retention, queries
from fera_live.history.store.backups import list_backups, update_backups
from fera_live.history.store.clock_jumps import DAY_S
from fera_live.history.store.database import DATABASE_FILE, Store
from fera_live.history.store.integrity import find_damage
from fera_live.history.store.records import BoutDetails
from fera_live.history.store.recovery.pending_runs import JOURNAL_FILE, import_abandoned_runs, open_pending_directory
from fera_live.history.store.recovery.rebuild import check_and_back_up_store, check_store
from tests.support.command import LIVE_OPTIONS, run_cli_expecting_error
from tests.support.piste_driver import PisteDriver, create_call, create_touch

PAGE_BYTES = 4096
BOUT_COUNT = 6
BACKED_UP_BOUT_COUNT = 4


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A closed store whose last two bouts are newer than its backup. Clips are 100 days old; retention is 365 days."""
    directory = tmp_path_factory.mktemp("original")
    piste = PisteDriver(directory)
    store = piste.store
    clip_retention.enforce_retention(store)
    for index in range(BOUT_COUNT):
        if index == BACKED_UP_BOUT_COUNT:
            update_backups(store)
            clip_retention.set_retention_days(store, 365)
        bout_id = bouts.create_bout(store, piste.run, BoutDetails(f"Left{index}", f"Right{index}")) if index else 1
        for side in ("left", "right", "left", "left"):
            piste.add_event(DecisionEvent(piste.add_touch(), side))
        bouts.add_event(store, bout_id, CardEvent("left", "red"))
        # Pad each call to the size of a real one with its trace, so that rows have overflow pages.
        statement = "UPDATE touches SET call = json_set(call, '$.explanation', ?) WHERE bout = ?"
        store.execute(statement, "text " * 1900, bout_id)
    for (id_in_run,) in store.execute("SELECT id_in_run FROM touches WHERE number = 1").fetchall():
        clip = store.get_clip_path(piste.run, id_in_run)
        clip.write_bytes(b"video")
        os.utime(clip, (0, time.time() - 100 * DAY_S))
    piste.close()
    return directory


@pytest.fixture
def directory(original, tmp_path):
    return shutil.copytree(original, tmp_path / "store")


def read_bouts(directory):
    with Store(directory) as store:
        rows = store.execute("SELECT id FROM bouts").fetchall()
        return {bout_id: queries.read_bout(store, bout_id) for (bout_id,) in rows}


def list_clips(directory):
    return sorted(path.name for path in (directory / "clips").iterdir())


def zero_page(path, page_number):
    with path.open("r+b") as file:
        file.seek((page_number - 1) * PAGE_BYTES)
        file.write(bytes(PAGE_BYTES))


def zero_root_page(directory, name):
    with contextlib.closing(sqlite3.connect(directory / DATABASE_FILE)) as database:
        (page_number,) = database.execute("SELECT rootpage FROM sqlite_schema WHERE name = ?", [name]).fetchone()
    zero_page(directory / DATABASE_FILE, page_number)


def corrupt_file(path, rng):
    page_count = path.stat().st_size // PAGE_BYTES
    match rng.randrange(4):
        case 0:
            os.truncate(path, rng.choice([0, rng.randrange(PAGE_BYTES), rng.randrange(page_count) * PAGE_BYTES]))
        case 1:
            os.truncate(path, rng.randrange(page_count * PAGE_BYTES))
        case 2:
            zero_page(path, rng.randint(1, page_count))
        case 3:
            for page_number in rng.sample(range(1, page_count + 1), rng.randint(2, 8)):
                zero_page(path, page_number)


@pytest.mark.slow
def test_check_store_random_corruption_recovers_or_raises_and_keeps_clips(original, tmp_path, caplog):
    expected = read_bouts(original)
    outcomes = Counter()
    clip_names = list_clips(original)
    for seed in range(200):
        directory = shutil.copytree(original, tmp_path / str(seed))
        path = directory / DATABASE_FILE
        has_backup = seed % 4 != 0
        if not has_backup:
            shutil.rmtree(directory / "backups")
        corrupt_file(path, random.Random(seed))
        damaged_bytes = path.read_bytes()
        caplog.clear()
        try:
            check_store(directory)
            error_message = None
        except StorageError as error:
            error_message = str(error)
        if error_message:
            assert not has_backup, seed
            assert path.read_bytes() == damaged_bytes, seed
            assert "is damaged (" in error_message
            outcomes["unrecoverable"] += 1
        else:
            assert find_damage(path) is None, seed
            actual = read_bouts(directory)
            if not caplog.text or "salvaged in full" in caplog.text:  # nothing is logged if only a free page was zeroed
                assert actual == expected, seed
            if caplog.text:
                quarantined = [file.read_bytes() for file in directory.glob(f"damaged/*/{DATABASE_FILE}")]
                assert quarantined == [damaged_bytes], seed
            for bout_id in range(1, BACKED_UP_BOUT_COUNT + 1) if has_backup else ():
                assert actual[bout_id] == expected[bout_id], seed
            with Store(directory) as store:
                assert not store.execute("PRAGMA foreign_key_check").fetchall(), seed
                clip_retention.enforce_retention(store)
            with contextlib.closing(PisteDriver(directory, source="camera 1")) as piste:
                assert piste.add_touch(), seed
            outcomes["intact" if not caplog.text else "complete" if actual == expected else "partial"] += 1
        assert list_clips(directory) == clip_names, seed
        shutil.rmtree(directory)
    for outcome in ("unrecoverable", "complete", "partial"):
        assert outcomes[outcome] > 5, outcome


def test_check_store_damaged_index_without_backup_loses_nothing(directory, original, caplog):
    shutil.rmtree(directory / "backups")
    zero_root_page(directory, "acts_of_bout")
    check_store(directory)
    assert read_bouts(directory) == read_bouts(original)
    assert "All 6 bouts were salvaged in full" in caplog.text


@pytest.mark.parametrize("table", ["touches", "bouts", "runs"])
def test_check_store_lost_table_keeps_every_score(directory, original, table):
    zero_root_page(directory, table)
    check_store(directory)
    assert [bout.sheet.score for bout in read_bouts(directory).values()] == [{"left": 3, "right": 2}] * BOUT_COUNT


def test_check_store_lost_events_rebuilds_decisions_from_touches(directory):
    zero_root_page(directory, "acts")
    check_store(directory)
    assert read_bouts(directory)[BOUT_COUNT].sheet.score == {"left": 3, "right": 1}  # without its red card


def test_check_store_event_undone_after_backup_stays_undone(directory):
    with Store(directory) as store:
        bouts.undo_event(store, 1, queries.read_bout(store, 1).last_event.id)
    zero_root_page(directory, "runs")
    check_store(directory)
    assert read_bouts(directory)[1].sheet.score == {"left": 3, "right": 1}


def test_check_store_damaged_store_of_released_schema_is_salvaged_and_migrated(tmp_path):
    golden = Path(__file__).parents[2] / "golden/6e8a264/store"
    intact, damaged = (shutil.copytree(golden, tmp_path / name) for name in ("intact", "damaged"))
    zero_root_page(damaged, "acts_of_bout")
    check_store(damaged)
    assert read_bouts(damaged) == read_bouts(intact)


def test_check_store_damaged_backup_falls_back_to_older_one(directory):
    with Store(directory) as store:
        update_backups(store)
    for path in (directory / DATABASE_FILE, list_backups(directory)[0]):
        os.truncate(path, 100)
    check_store(directory)
    assert len(read_bouts(directory)) == BACKED_UP_BOUT_COUNT


def test_check_store_database_in_use_raises(directory):
    with Store(directory) as store, create_temp_directory(store.temp_directory):
        zero_root_page(directory, "touches")
        with pytest.raises(StorageError, match=f"while process {os.getpid()} has it open"):
            check_store(directory)


def test_check_store_journal_of_run_newer_than_backup_is_imported(directory):
    piste = PisteDriver(directory, source="camera 1")
    touch = create_touch(3)
    with open_pending_directory(piste.store, piste.run) as pending_directory:
        with contextlib.closing(Journal(pending_directory / JOURNAL_FILE)) as journal:
            journal.append_message(touch)
            journal.append_message(create_call(touch))
        snapshot = shutil.copytree(pending_directory, directory / "snapshot")
    piste.close()
    snapshot.rename(pending_directory)  # simulates a kill
    os.truncate(directory / DATABASE_FILE, 0)
    check_store(directory)
    with Store(directory) as store:
        import_abandoned_runs(store)
    (record,) = read_bouts(directory)[BACKED_UP_BOUT_COUNT + 1].touches
    assert record.run == piste.run
    assert record.suggestion.point == "left"


def test_store_empty_file_with_clips_raises(directory):
    os.truncate(directory / DATABASE_FILE, 0)
    with pytest.raises(StorageError, match="is empty or missing"):
        Store(directory)


def test_update_backups_rotates_and_rejects_damaged_copy(directory):
    with Store(directory) as store:
        for days in range(1, 6):
            clip_retention.set_retention_days(store, days)
            update_backups(store)
    expected = list_backups(directory)
    assert [path.stem[-1] for path in expected] == ["6", "5", "4"]
    zero_root_page(directory, "touches")
    with Store(directory) as store, pytest.raises(StorageError, match="it is damaged"):
        update_backups(store)
    assert list_backups(directory) == expected


def test_delete_bout_erases_names_from_backups(directory):
    with Store(directory) as store:
        bouts.delete_bout(store, 2)
    (backup,) = list_backups(directory)
    assert b"Left1" not in backup.read_bytes()
    assert b"Left2" in backup.read_bytes()


def test_history_command_empty_file_restores_backup_and_keeps_clips(directory, original, start_live_process):
    os.truncate(directory / DATABASE_FILE, 0)
    process = start_live_process("history", "--store", directory)
    assert "is damaged (it is empty). 4 bouts were restored from the backup of" in "".join(process.stderr_lines)
    assert b"Left3" in process.send_request("bouts")[1]
    process.stop_process()
    assert len(list_backups(directory)) > 1
    assert list_clips(directory) == list_clips(original)


def test_run_command_unrecoverable_store_fails_until_file_is_moved(directory, grey_video, caplog):
    shutil.rmtree(directory / "backups")
    zero_page(directory / DATABASE_FILE, 1)
    error_line = run_cli_expecting_error("run", *LIVE_OPTIONS, "--source", grey_video, "--store", directory)
    assert "is damaged (file is not a database)" in error_line
    (directory / DATABASE_FILE).rename(directory.parent / DATABASE_FILE)
    check_store(directory)
    assert "a new history was started. No video expires" in caplog.text


def test_store_check_damaged_file_is_reported_until_deleted(directory, caplog):
    def is_reported():
        caplog.clear()
        with check_and_back_up_store(directory):
            return "may still hold deleted bouts and old camera passwords" in caplog.text

    assert not is_reported()
    os.truncate(directory / DATABASE_FILE, 2 * PAGE_BYTES)
    assert is_reported()  # by the command that rebuilds the database
    assert is_reported()  # and by the next one
    shutil.rmtree(directory / "damaged")
    assert not is_reported()


@pytest.mark.parametrize(("has_backup", "expected_days"), [(True, 365), (False, None)])
def test_check_store_missing_file_takes_latest_retention_from_backup(directory, has_backup, expected_days):
    (directory / DATABASE_FILE).unlink()
    if not has_backup:
        shutil.rmtree(directory / "backups")
    check_store(directory)
    with Store(directory) as store:
        assert clip_retention.get_retention_days(store) == expected_days

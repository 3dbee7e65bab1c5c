"""Removal of camera passwords when a schema 3 store is upgraded."""

import contextlib
import shutil
import sqlite3
from pathlib import Path

import pytest

from fera_live.history.store.database import Store
from fera_live.history.store.queries import find_bouts

GOLDEN_STORE = Path(__file__).parents[2] / "golden/6e8a264/store"


def create_released_store(directory, source):
    """Copy the golden store as a killed run of `source` leaves it: with a write-ahead log and used free pages."""
    original = shutil.copytree(GOLDEN_STORE, directory.with_name("original"))
    with contextlib.closing(sqlite3.connect(original / "history.sqlite", isolation_level=None)) as database:
        database.executescript(
            f"""PRAGMA journal_mode = WAL; PRAGMA secure_delete = OFF;
            UPDATE runs SET source = '{source}', piste = 'file:///config/fera-live/{source}.toml';
            UPDATE bouts SET source = '{source}', words = words || '_{source.replace("-", "_")}';
            CREATE TABLE deleted AS SELECT a.source FROM bouts a, touches, touches; DROP TABLE deleted;
            PRAGMA wal_checkpoint; UPDATE bouts SET changed = changed + 1"""
        )
        shutil.copytree(original, directory)


def find_files_containing(directory, text):
    return [path.name for path in directory.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("rtsp-192-168-1-20-554-user-a-password-hunter2-0000", "rtsp-192-168-1-20-stream-1"),
        ("http-b-example-pwd-hunter2-5cb3", "http-stream-1"),
        ("ord-hunter2-channel-1-stream-0-sdp-real_stream-0000", "stream-1"),
    ],
)
def test_store_upgrade_removes_password_from_every_file(tmp_path, source, expected):
    directory = tmp_path / "store"
    create_released_store(directory, source)
    assert sorted(find_files_containing(directory, "hunter2")) == ["history.sqlite", "history.sqlite-wal"]
    with Store(shutil.copytree(GOLDEN_STORE, tmp_path / "golden")) as store:
        expected_bouts = find_bouts(store)
    named_bout = next(bout for bout in expected_bouts if bout.details.left)
    with Store(directory) as store:
        bouts = find_bouts(store)
        assert [(bout.source, bout.details, bout.sheet) for bout in bouts] == [
            (expected, bout.details, bout.sheet) for bout in expected_bouts
        ]
        assert named_bout.id in [bout.id for bout in find_bouts(store, f"{named_bout.details.left} stream")]
        assert not find_files_containing(directory, "hunter2")


@pytest.mark.parametrize("source", ["piste", "camera-2", "hall-2026"])
def test_store_upgrade_keeps_other_source_names(tmp_path, source):
    directory = tmp_path / "store"
    create_released_store(directory, source)
    with Store(directory) as store:
        assert {bout.source for bout in find_bouts(store)} == {source}

"""Bouts stored from video files, and bout search by name."""

import contextlib
import os
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pytest

from fera_live.analysis.referee.config import CallConfig
from fera_live.core.errors import InputError
from fera_live.history.store import bouts, queries
from fera_live.history.store.database import DATABASE_FILE, Store
from fera_live.history.store.records import BoutDetails
from fera_live.history.store.video_bouts import find_video_bout
from fera_live.runtime.offline import RecordingAnalyzer
from fera_live.sources.camera.recording import VideoPath
from fera_live.web.server.downloads import export_bout_csv
from tests.support.piste_driver import PisteDriver, create_touch
from tests.support.videos import write_video

GOLDEN_STORE = Path(__file__).parents[2] / "golden/6e8a264/store"


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "store") as store:
        yield store


@pytest.fixture
def save_video(grey_video, toy_models, store, tmp_path):
    path = shutil.copy(grey_video, tmp_path / "Kowalska v Dupont.mp4")

    def save_video(slow_motion=None):
        video = VideoPath(path, slow_motion=slow_motion)
        touches = [create_touch(0.2), create_touch(1.4)]
        return RecordingAnalyzer(toy_models).judge_and_save_touches(
            video, CallConfig(language_model="none"), {}, touches, store.directory
        )

    return save_video


def find_name_leaks(store, name):
    return [path.name for path in store.directory.rglob("*") if path.is_file() and name in path.read_bytes()]


def test_video_bout_interrupted_analysis_is_marked_incomplete(save_video, store):
    with contextlib.closing(save_video()) as calls:
        next(calls)
    list(save_video(slow_motion=2))
    finished, interrupted = queries.find_bouts(store)
    assert not interrupted.video.is_complete
    assert interrupted.video.touch_count == 2
    assert interrupted.touch_count == 1
    assert finished.video.is_complete
    assert [touch.position_s for touch in queries.read_bout(store, finished.id).touches] == [0.4, 2.8]


@pytest.mark.parametrize("is_truncated", [False, True])
def test_video_bout_truncated_file_is_marked_damaged(toy_models, store, tmp_path, is_truncated):
    rng = np.random.default_rng(0)
    times_s = [index / 30 for index in range(150)]
    path = write_video(tmp_path / "bout.mkv", times_s, lambda _: rng.integers(0, 255, (48, 64, 3), np.uint8))
    if is_truncated:
        os.truncate(path, path.stat().st_size * 3 // 4)
    list(
        RecordingAnalyzer(toy_models).judge_and_save_touches(
            path, CallConfig(language_model="none"), {}, [create_touch(0.2)], store.directory
        )
    )
    assert queries.read_bout(store, 1).video.is_damaged == is_truncated
    assert ("-incomplete" in export_bout_csv(store, 1).filename) == is_truncated


def test_video_bout_deleted_during_analysis_stops_it_and_leaves_no_files(save_video, store):
    calls = save_video()
    bouts.delete_bout(store, next(calls)[1])
    with pytest.raises(InputError, match="its bout was deleted"):
        list(calls)
    assert store.query_scalar("SELECT count() FROM bouts") == 0
    assert list(store.clip_directory.iterdir()) == []
    assert list(store.track_directory.iterdir()) == []
    assert find_name_leaks(store, b"Kowalska") == []


def test_delete_bout_last_of_video_erases_file_name(save_video, store, grey_video, caplog):
    for _ in range(2):
        list(save_video())
    assert caplog.text.count("appears to be stored already, as bout 1") == 1
    size_bytes = grey_video.stat().st_size
    assert find_video_bout(store, "renamed.mp4", size_bytes) == 2
    assert find_video_bout(store, "Kowalska v Dupont.mp4", size_bytes + 1) is None
    bouts.delete_bout(store, 1)
    assert queries.read_bout(store, 2).touch_count == 2
    bouts.delete_bout(store, 2)
    assert find_name_leaks(store, b"Kowalska") == []


def test_migration_schema_3_marks_video_bouts_and_erases_leftover_names(tmp_path):
    directory = shutil.copytree(GOLDEN_STORE, tmp_path / "golden")
    with contextlib.closing(sqlite3.connect(directory / DATABASE_FILE, autocommit=True)) as database:
        database.execute("INSERT INTO runs (name, source, weapon, models) VALUES ('x', 'Kowalska.mp4', 'foil', '{}')")
    with Store(directory) as store:
        assert store.query_scalar("SELECT count() FROM runs WHERE source = 'Kowalska.mp4'") == 0
        assert queries.read_bout(store, 1).touches[0].position_s == pytest.approx(3.467, 1e-3)
        assert queries.read_bout(store, 2).touches[0].position_s is None
        assert queries.read_bout(store, 1).video.is_complete
        assert find_video_bout(store, "bout.mp4", 1) == 1


@pytest.mark.parametrize(
    ("name", "query", "is_found"),
    [
        ("Łęcka", "lecka", True),
        ("Łęcka", "ŁĘCKA", True),
        ("Lecka", "Łęcka", True),
        ("Søren Straße", "strasse soren", True),
        ("Đỗ Thị Anh", "do thi", True),
        ("Яна Егорян", "egoryan", True),
        ("Ελένη", "ελενη", True),
        ("오상욱", "상욱", True),
        ("李娜", "李", True),
        ("Elise", "李", False),
        ("Søren", "soren lecka", False),
    ],
)
def test_find_bouts_transliterated_query_matches_name(tmp_path, name, query, is_found):
    piste = PisteDriver(tmp_path)
    piste.add_touch()
    bouts.set_details(piste.store, piste.view.bout.id, BoutDetails(left=name))
    assert len(queries.find_bouts(piste.store, query)) == is_found

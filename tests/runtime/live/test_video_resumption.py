"""A killed run on a video file resumes its bout, and deleting that bout erases the file's name."""

import json
import shutil
import sys

import numpy as np
import pytest

from fera_live.analysis.model_selection.paths import SHIPPED_MOVES
from fera_live.analysis.referee.config import CallConfig
from fera_live.bus.messages import ReplayRequest, Touch
from fera_live.core.fencing import HALT_S
from fera_live.history.store.backups import update_backups
from fera_live.history.store.bouts import create_bout, delete_bout, get_or_create_current_bout
from fera_live.history.store.database import Store
from fera_live.history.store.records import BoutDetails
from fera_live.history.store.runs import SavedAccess, create_run, save_access
from fera_live.history.store.video_runs import finish_video_runs, get_resume_time, resume_video_run
from fera_live.history.store.writer_stage import HistoryWriter
from fera_live.runtime.live.resources import open_run_resources
from fera_live.runtime.live.settings import LiveSettings, compute_video_key
from tests.support.command import get_latest_touch, wait_for_view, wait_until
from tests.support.fake_camera import LAMP_REGIONS
from tests.support.videos import write_video

LAMP_TIMES_S = (1.0, 5.0)


def draw_frame(t):
    """Light the right lamp for a second from each of `LAMP_TIMES_S`."""
    pixels = np.full((180, 320, 3), 60, np.uint8)
    if any(0 <= t - lamp_s < 1 for lamp_s in LAMP_TIMES_S):
        pixels[72:90, 256:288] = 0, 255, 0
    return pixels


@pytest.mark.skipif(sys.platform == "win32", reason="signals a process group")
def test_run_killed_video_resumes_bout_after_last_touch(start_live_process, toy_models, tmp_path):
    video = write_video(tmp_path / "bout.mp4", [index / 30 for index in range(200)], draw_frame)
    lamps = tmp_path / "lamps.json"
    lamps.write_text(json.dumps(LAMP_REGIONS))
    arguments = "run", "--source", video, "--lamps", lamps, "--models", toy_models, "--lm=none", "--duration=600"
    killed = start_live_process(*arguments, "--speed=0.5")
    with killed.open_websocket() as websocket:
        touch = get_latest_touch(wait_for_view(websocket, lambda view: get_latest_touch(view).get("suggestion")))
    decision = {"type": "Decide", "touch": touch["id"], "decision": "right"}
    assert killed.send_request("bouts/1/acts", "POST", decision)[0] == 200
    killed.kill_process_group()

    resumed = start_live_process(*arguments)
    with resumed.open_websocket() as websocket:
        bout = wait_for_view(websocket, lambda view: get_latest_touch(view).get("time_s", 0) > 4)["bout"]
    assert bout["id"] == 1
    assert bout["sheet"]["score"] == {"left": 0, "right": 1}
    assert [touch["time_s"] for touch in bout["touches"]] == pytest.approx(LAMP_TIMES_S, abs=0.05)
    assert resumed.url.split("/")[-2] == killed.url.split("/")[-2]
    assert wait_until(lambda: resumed.calls)[0]["time_s"] == pytest.approx(LAMP_TIMES_S[1], abs=0.05)


@pytest.mark.skipif(sys.platform == "win32", reason="signals a process group")
def test_run_killed_at_end_of_video_resumes_and_exits(start_live_process, grey_video, toy_models):
    arguments = "run", "--source", grey_video, "--models", toy_models, "--lm=none", "--touch=left=on@2.5"
    killed = start_live_process(*arguments, "--duration=600")
    wait_until(lambda: killed.calls)
    killed.kill_process_group()
    resumed = start_live_process(*arguments)
    assert resumed.wait_for_exit() == 0
    assert resumed.calls == []


def test_resume_time_follows_only_killed_runs_of_same_video(tmp_path):
    def start_run(video_key, *messages):
        """Create a run that stores `messages` and does not exit cleanly, and return its initial run time."""
        run = create_run(store, "bout.mp4", CallConfig(), None, SHIPPED_MOVES)
        resume_video_run(store, run, video_key)
        save_access(store, run, SavedAccess(0, []))
        start_s = get_resume_time(store, run)
        writer = HistoryWriter(store, run)
        for message in messages:
            writer.handle_message(message)
        return start_s

    touch = Touch.from_hits({"left": ("on", 10.0)})
    with Store(tmp_path) as store:
        assert start_run("a", touch, ReplayRequest("mark00030.0", 30.0)) == 0
        assert start_run("a") == 10 + HALT_S
        assert start_run("b") == 0
        assert start_run("a") == 10 + HALT_S
        last_run = store.query_scalar("SELECT name FROM runs ORDER BY rowid DESC")
        (store.pending_directory / last_run).mkdir()  # marks it as still running
        assert start_run("a") == 0
        finish_video_runs(store, last_run)
        assert start_run("a", touch) == 0
        store.execute("UPDATE bouts SET changed = changed - 3 * 3600")
        assert start_run("a") == 0


@pytest.mark.parametrize("is_live", [False, True])
def test_delete_bout_removes_video_run_unless_live(tmp_path, is_live):
    with Store(tmp_path) as store:
        run = create_run(store, "Dupont v Smith.mp4", CallConfig(), None, SHIPPED_MOVES)
        resume_video_run(store, run, compute_video_key(tmp_path / "Dupont v Smith.mp4"))
        save_access(store, run, SavedAccess(0, []))
        if is_live:
            (store.pending_directory / run).mkdir()
        delete_bout(store, get_or_create_current_bout(store, run))
        assert store.query_scalar("SELECT count() FROM runs") == is_live


@pytest.mark.parametrize("is_deleted_while_live", [False, True])
def test_delete_bout_followed_by_empty_bout_erases_video_name(grey_video, tmp_path, is_deleted_while_live):
    video = shutil.copy(grey_video, tmp_path / "Dupont v Smith.mp4")
    directory = tmp_path / "store"
    settings = LiveSettings(video, profile_file=tmp_path / "profile.toml", simulated_poses=True, store=directory)
    with Store(directory) as store:
        with open_run_resources(settings, "127.0.0.1", 0) as run:
            HistoryWriter(store, run.name).handle_message(Touch.from_hits({"left": ("on", 1.0)}))
            create_bout(store, run.name, BoutDetails())
            update_backups(store)
            if is_deleted_while_live:
                delete_bout(store, 1)
        if not is_deleted_while_live:
            delete_bout(store, 1)
    assert [path.name for path in directory.rglob("*") if path.is_file() and b"Dupont" in path.read_bytes()] == []

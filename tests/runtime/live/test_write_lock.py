"""Another program holds the history's write lock during a bout."""

import contextlib
import sqlite3
import time

import numpy as np
import pytest

from fera_live.history.store.database import DATABASE_FILE, Store
from fera_live.history.store.queries import read_bout
from tests.support.command import get_latest_touch


@pytest.mark.parametrize("lock_duration_s", [6, 30])
def test_run_write_lock_held_stays_live_and_stores_everything(
    fake_camera, start_run_with_tablet, tmp_path, lock_duration_s
):
    directory = tmp_path / "store"
    process, tablet = start_run_with_tablet("--source", 2, *fake_camera.options, "--store", directory)
    process.send_request("bouts/1", "PUT", {"kind": "elimination"})
    tablet.wait_for_view(lambda view: view["bout"]["format"]["periods"])
    touch_count = 0
    with contextlib.closing(sqlite3.connect(directory / DATABASE_FILE, isolation_level=None)) as other_program:
        other_program.execute("BEGIN IMMEDIATE")
        release_time = time.monotonic() + lock_duration_s
        while time.monotonic() < release_time:
            touch_count += 1
            assert process.send_request("controls", "POST", {"type": "RunClock", "running": True})[0] == 200
            tablet.wait_for_view(lambda view: view["status"]["clock"]["running"])
            fake_camera.flash_lamp()
            touch = tablet.wait_for_call(touch_count)
            assert touch["suggestion"]["point"] == "right"
            assert not tablet.view["status"]["clock"]["running"]
            tablet.post_event(type="Decide", touch=touch["id"], decision="right")
            tablet.wait_for_view(lambda view: get_latest_touch(view)["clip"] and get_latest_touch(view)["decided"])
            for name in ("clip.mp4", "overlay"):
                assert process.send_request(f"touches/{touch['id']}/{name}")[0] == 200
        assert process.send_request("bouts/1", "DELETE")[0] == 503
        assert "store_busy" in tablet.view["status"]["problems"]
    displayed_bout = tablet.wait_for_view(lambda view: "store_busy" not in view["status"]["problems"])["bout"]
    # The lock did not delay any call: each was displayed within 2 s of its touch, on the run's clock.
    for touch in displayed_bout["touches"]:
        views = (view for _, view in tablet.views if get_latest_touch(view).get("id") == touch["id"])
        assert next(view for view in views if get_latest_touch(view)["suggestion"])["status"]["age_s"] < 2
    assert not any("link" in view["status"]["problems"] for _, view in tablet.views)
    assert "restarting" not in process.stderr
    with Store(directory) as store:
        stored = read_bout(store, 1)
        assert [(record.id, record.decided) for record in stored.touches] == [
            (touch["id"], "right") for touch in displayed_bout["touches"]
        ]
        assert stored.sheet.score["right"] == touch_count
        assert all(record.clip for record in stored.touches)
        # read_track would reject the sparse poses that an overloaded machine produces.
        assert [np.load(path)["lamps"][1] for path in store.track_directory.iterdir()] == ["on"] * touch_count

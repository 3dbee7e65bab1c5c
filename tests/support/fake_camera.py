"""Fake webcams and a fake wall clock for the live processes, and a WebSocket client that acts as the tablet."""

import contextlib
import json
import threading
import time
from pathlib import Path

from websockets.exceptions import WebSocketException

from fera_live.core.lockout import MAX_LAMP_DELAY_S
from tests.support.command import get_latest_touch, wait_until

LAMP_REGIONS = {
    "left_on": [0.1, 0.4, 0.2, 0.5],
    "left_off_target": [0.3, 0.4, 0.4, 0.5],
    "right_off_target": [0.6, 0.4, 0.7, 0.5],
    "right_on": [0.8, 0.4, 0.9, 0.5],
}
LAMP_HOLD_S = 2.0  # a scoring box's hold time
LAMP_DARK_S = 1.2  # after which the next onset starts a new touch


class FakeCameraEnvironment:
    """Controls the `sitecustomize` module in `webcams` through a JSON state file."""

    def __init__(self, directory, monkeypatch):
        self._state_path = directory / "fake_camera.json"
        self._state = {}
        self.update_state(camera="on", lamp=None, size=[640, 360], clock_s=0, opening_s=0)
        lamps = directory / "lamps.json"
        lamps.write_text(json.dumps(LAMP_REGIONS))
        self.options = ("--lamps", lamps, "--models", "built-in")
        monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent / "webcams"))
        monkeypatch.setenv("FAKE_CAMERA_STATE", str(self._state_path))

    def update_state(self, **changes):
        """`camera` is "on", "unplugged", "frozen" or "blocked". `lamp` is the camera with a lit lamp, or None."""
        self._state |= changes
        temp_path = self._state_path.with_suffix(".partial")
        temp_path.write_text(json.dumps(self._state))
        temp_path.replace(self._state_path)

    def light_lamp(self, camera=2):
        """Light the green lamp and return immediately. This is enough for a test's last touch."""
        self.update_state(lamp=camera)

    def flash_lamp(self, camera=2):
        """Light the green lamp for `LAMP_HOLD_S`, and return once it can start another touch."""
        self.light_lamp(camera)
        time.sleep(LAMP_HOLD_S)
        self.update_state(lamp=None)
        time.sleep(LAMP_DARK_S)


class TabletClient:
    """Records each view in `views` as (monotonic time, view). While disconnected, the only problem is "link"."""

    def __init__(self, process):
        self.views = []
        self._process = process
        self._is_open = True
        self._thread = threading.Thread(target=self._receive_views)
        self._thread.start()
        try:
            self.wait_for_view(lambda view: view["status"].get("camera_fps", 0) > 10)
        except BaseException:
            self.close()
            raise
        time.sleep(MAX_LAMP_DELAY_S)  # within one lockout of the first frame, no lamp is known to have been dark

    def close(self):
        self._is_open = False
        self._thread.join()

    @property
    def view(self):
        return self.views[-1][1]

    def wait_for_view(self, condition, timeout_s=30):
        def find_view():
            view = self.view if self.views else None
            return view and condition(view) and view

        return wait_until(find_view, timeout_s)

    def wait_for_problem(self, problem):
        return self.wait_for_view(lambda view: problem in view["status"]["problems"])

    def wait_for_call(self, touch_count):
        """Return the newest touch once it has a call, and assert that the bout has exactly `touch_count` touches."""
        view = self.wait_for_view(
            lambda view: view["bout"]["touch_count"] >= touch_count and get_latest_touch(view)["suggestion"]
        )
        assert view["bout"]["touch_count"] == touch_count
        return get_latest_touch(view)

    def post_event(self, **event):
        status, body, _ = self._process.send_request(f"bouts/{self.view['bout']['id']}/acts", "POST", event)
        assert status == 200, body

    def _receive_views(self):
        view = {"bout": None}
        while self._is_open:
            with contextlib.suppress(OSError, WebSocketException), self._process.open_websocket() as websocket:
                while self._is_open:
                    view = view | json.loads(websocket.recv(1.5))
                    self.views.append((time.monotonic(), view))
            self.views.append((time.monotonic(), view | {"status": {"problems": ["link"], "current": False}}))
            time.sleep(0.1)

"""On PYTHONPATH, gives every process fake webcams 2 and 3 and a wall-clock offset. See `FakeCameraEnvironment`."""

import json
import os
import time
from pathlib import Path
from types import SimpleNamespace

import cv2
import cv2_enumerate_cameras
import numpy as np

WALL_CLOCK = time.time


def _read_environment_state():
    return json.loads(Path(os.environ["FAKE_CAMERA_STATE"]).read_text())


class FakeVideoCapture:
    def __init__(self, index, driver):
        self._index = index
        time.sleep(_read_environment_state()["opening_s"])
        self.isOpened = lambda: index in (2, 3) and _read_environment_state()["camera"] != "unplugged"
        self.set = lambda *_: True
        self.get = lambda *_: 0
        self.release = lambda: None
        self.getBackendName = lambda: "V4L2"

    def read(self):
        time.sleep(1 / 15 - time.monotonic() % (1 / 15))
        state = _read_environment_state()
        while state["camera"] == "blocked":
            time.sleep(3600)
            state = _read_environment_state()
        image = np.full((360, 640, 3), 70, np.uint8)
        image[144:180, 512:576] = (40, 230, 30) if state["lamp"] == self._index else 40
        image = cv2.resize(image, state["size"])
        if state["camera"] != "frozen":
            image[:4, :4] = np.random.default_rng().integers(255, size=(4, 4, 3))  # sensor noise
        return state["camera"] != "unplugged", image


cv2.VideoCapture = FakeVideoCapture
cv2_enumerate_cameras.enumerate_cameras = lambda *_: [SimpleNamespace(index=2, name="Piste camera")]
time.time = lambda: WALL_CLOCK() + _read_environment_state()["clock_s"]

"""The frame filters, the reader thread, and webcams with fake drivers."""

import time
from itertools import count, islice

import cv2
import numpy as np
import pytest

from fera_live.bus.messages import Frame
from fera_live.core.errors import DeviceError
from fera_live.runtime.live.reader_thread import read_in_thread
from fera_live.sources.camera.frame_filters import drop_backlog, drop_frozen_frames
from fera_live.sources.camera.webcam import MJPG, Webcam


def make_frames(times_s, get_brightness=lambda t: round(t * 1000) % 256):
    return [Frame(t, np.full((2, 2, 3), get_brightness(t), np.uint8), (2, 2)) for t in times_s]


@pytest.mark.parametrize("fps", [2, 15, 30, 60])
def test_drop_backlog_steady_source_keeps_frames(fps):
    times_s = (np.arange(200) / fps).tolist()
    assert [frame.t for frame in drop_backlog(make_frames(times_s))][-150:] == times_s[-150:]


def test_drop_backlog_after_stall_drops_burst():
    before = np.arange(60) / 30
    burst = 3 + np.arange(30) / 300
    after = 3.13 + np.arange(30) / 30
    output_frames = drop_backlog(make_frames([*before, *burst, *after]))
    assert [frame.t for frame in output_frames] == [*before, *after]


def test_drop_frozen_frames_repeated_image_drops_then_raises():
    frames = make_frames(np.arange(50) / 10, lambda t: 10 * min(t, 1))
    output_frames = []
    with pytest.raises(DeviceError, match="camera 1: is frozen"):
        output_frames += filter(None, drop_frozen_frames("camera 1", frames, 0.5, None))
    assert output_frames[-1].t == 1.4
    reopened_frames = make_frames(np.arange(65) / 10, lambda t: 10 + (t > 6))  # with a warm-up of 6 s
    assert next(filter(None, drop_frozen_frames("camera 1", reopened_frames, 0.5, output_frames[-1].pixels))).t == 6.1


def test_reader_thread_slow_consumer_gets_newest_items():
    produced = []

    def generate_items():
        for index in range(300):
            produced.append(index)
            yield index
        time.sleep(5)

    items = read_in_thread("camera", generate_items(), [1], max_queue_size=4)
    next(items)
    while len(produced) < 300:
        time.sleep(0.01)
    assert [index for index in islice(items, 8) if index] in ([296, 297, 298, 299], [297, 298, 299])


def test_reader_thread_blocked_read_times_out():
    items = read_in_thread("camera 1", (time.sleep(5 * index) or "frame" for index in count()), [5, 0.2])
    with pytest.raises(DeviceError, match="camera 1: read timed out"):
        list(items)


def test_webcam_unplugged_raises_device_error(monkeypatch, grey_video):
    # Test machines have no webcam, so OpenCV's real capture reads a file instead.
    video_capture = cv2.VideoCapture
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: video_capture(str(grey_video)))
    frames = Webcam(1).open_capture()
    assert [frame.pixels.shape for frame in islice(frames, 90)] == [(180, 320, 3)] * 90
    with pytest.raises(DeviceError, match="camera 1: returned no frame"):
        next(frames)


class FormatResettingCapture:
    """A fake driver that, like DirectShow, resets its FOURCC when the size is set. Without MJPG it runs at 10 fps."""

    def __init__(self, index, driver):
        self.driver = driver
        self.properties = {}
        self.isOpened = lambda: True
        self.release = lambda: None
        self.getBackendName = lambda: "V4L2" if driver == cv2.CAP_V4L2 else "DSHOW"
        self.read = lambda: (True, np.zeros((4, 4, 3), np.uint8))
        FormatResettingCapture.last_instance = self

    def set(self, name, value):
        if name in (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT, cv2.CAP_PROP_FPS):
            self.properties.pop(cv2.CAP_PROP_FOURCC, None)
        if (self.driver, name) != (cv2.CAP_V4L2, cv2.CAP_PROP_FOURCC):
            self.properties[name] = value
        return True

    def get(self, name):
        is_compressed = self.properties.get(cv2.CAP_PROP_FOURCC) == MJPG
        return (30 if is_compressed else 10) if name == cv2.CAP_PROP_FPS else self.properties.get(name, 0)


@pytest.mark.parametrize(
    ("driver", "expected_warnings"), [("dshow", []), ("v4l2", ["10 fps, as its driver rejected MJPG"])]
)
def test_webcam_sets_mjpg_last_and_warns_if_rejected(monkeypatch, caplog, driver, expected_warnings):
    monkeypatch.setattr(cv2, "VideoCapture", FormatResettingCapture)
    next(Webcam(0, driver).open_capture())
    assert len(caplog.messages) == len(expected_warnings)
    for expected, message in zip(expected_warnings, caplog.messages):
        assert expected in message


@pytest.mark.parametrize(
    ("driver", "exposure", "expected_mode", "expected_time"),
    [("v4l2", "", None, None), ("v4l2", "short", 1, 100), ("v4l2", "auto", 3, None), ("dshow", "short", 0, -7)],
)
def test_webcam_exposure_uses_driver_units(monkeypatch, driver, exposure, expected_mode, expected_time):
    monkeypatch.setattr(cv2, "VideoCapture", FormatResettingCapture)
    next(Webcam(0, driver, exposure).open_capture())
    properties = FormatResettingCapture.last_instance.properties
    assert properties.get(cv2.CAP_PROP_AUTO_EXPOSURE) == expected_mode
    assert properties.get(cv2.CAP_PROP_EXPOSURE) == expected_time

"""The live preview: camera frames paired with their poses, and encoded as JPEG on demand."""

import math
from collections import deque
from collections.abc import Callable
from functools import cache, partial

import cv2
import numpy as np

from fera_live.bus.messages import Frame, Poses, StartupPreview
from fera_live.core.skeleton import draw_skeletons

FRAME_INTERVAL_S = 0.06  # limits the preview to about 15 fps; the replay has every frame
POSE_TIMEOUT_S = 0.25  # a frame whose poses are later than this is shown without skeletons


class Preview:
    """Each `add_` method returns whether it replaced `get_jpeg`."""

    def __init__(self) -> None:
        # Maps a width in pixels to the newest image. It is lazy and cached, so frames that no page requests are free.
        self.get_jpeg: Callable[[int], bytes] | None = None
        self._pending_frames: deque[Frame] = deque()
        self._last_queued_s = -math.inf

    def add_frame(self, frame: Frame) -> bool:
        if frame.t - self._last_queued_s >= FRAME_INTERVAL_S:
            self._pending_frames.append(frame)
            self._last_queued_s = frame.t
        return self._release_frames(frame.t - POSE_TIMEOUT_S, None)

    def add_startup_preview(self, preview: StartupPreview) -> bool:
        height, width, _ = preview.pixels.shape
        self.get_jpeg = cache(partial(_encode_jpeg, Frame(0, preview.pixels, (width, height)), None))
        return True

    def add_poses(self, poses: Poses) -> bool:
        return self._release_frames(poses.t, poses)

    def _release_frames(self, until_s: float, poses: Poses | None) -> bool:
        """Dequeue the frames up to `until_s`, and publish the newest of them with `poses`."""
        frame = None
        while self._pending_frames and self._pending_frames[0].t <= until_s:
            frame = self._pending_frames.popleft()
        if frame:
            self.get_jpeg = cache(partial(_encode_jpeg, frame, poses))
        return frame is not None


def _encode_jpeg(frame: Frame, poses: Poses | None, width: int) -> bytes:
    size = width, max(1, width * frame.size[1] // frame.size[0])
    image = cv2.resize(frame.pixels, size)
    if poses:
        draw_skeletons(image, poses.xy * np.divide(size, frame.size))
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 75])[1].tobytes()

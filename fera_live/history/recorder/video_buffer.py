"""Ring buffer of H.264 packets. Frames are encoded on arrival, so saving a clip is only a remux."""

import io
from collections import deque
from fractions import Fraction
from itertools import dropwhile
from pathlib import Path

import av
import cv2
from av.video.frame import PictureType

from fera_live.bus.messages import Frame
from fera_live.core.types import Array
from fera_live.history.recorder.segments import EncodedFrame, SegmentFiles

BUFFER_DURATION_S = 14.0
KEYFRAME_INTERVAL_S = 0.5  # a clip can start only on a keyframe
TIME_BASE = Fraction(1, 90_000)
COLOUR_SPACE = "smpte170m"  # BT.601, as OpenCV converts; browsers assume BT.709 for untagged 720p
ENCODER_OPTIONS = {"preset": "ultrafast", "tune": "zerolatency", "crf": "24", "colorspace": COLOUR_SPACE}


def to_video_frame(image: Array, t: float) -> av.VideoFrame:
    """Convert a BGR `image` to a YUV 4:2:0 frame with presentation time `t`, in seconds."""
    planes: Array = cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420)
    video_frame = av.VideoFrame.from_numpy_buffer(planes, "yuv420p")
    video_frame.pts = round(t / TIME_BASE)
    video_frame.time_base = TIME_BASE
    return video_frame


class EncodedVideoBuffer:
    def __init__(self, height: int, width: int, segments: SegmentFiles | None = None) -> None:
        """Preload the frames in `segments`, and mirror new frames to it."""
        self.shape = (height, width)
        # No packet is muxed into this container. It only makes the encoder emit the global headers that MP4 requires.
        self._container = av.open(io.BytesIO(), "w", "mp4")
        self._stream = self._container.add_stream("libx264", 30, ENCODER_OPTIONS)
        encoder = self._stream.codec_context
        encoder.width, encoder.height = width, height
        encoder.pix_fmt = "yuv420p"
        encoder.time_base = TIME_BASE
        encoder.thread_count = 1
        self._container.start_encoding()
        self._segments = segments
        self._frames = deque(segments.read_frames() if segments else ())
        self._last_keyframe_s = -KEYFRAME_INTERVAL_S

    def append_frame(self, frame: Frame) -> None:
        if self._frames and frame.t <= self._frames[-1].t:
            return
        video_frame = to_video_frame(frame.pixels, frame.t)
        if frame.t - self._last_keyframe_s >= KEYFRAME_INTERVAL_S:
            video_frame.pict_type = PictureType.I
            self._last_keyframe_s = frame.t
        for packet in self._stream.encode(video_frame):
            self._frames.append(EncodedFrame(frame.t, bytes(packet), packet.is_keyframe))
            if self._segments:
                self._segments.append_frame(self._frames[-1], frame.t - BUFFER_DURATION_S)
        while self._frames[0].t < frame.t - BUFFER_DURATION_S:
            self._frames.popleft()

    def has_frame_near(self, t: float, tolerance_s: float) -> bool:
        return any(abs(frame.t - t) <= tolerance_s for frame in self._frames)

    def save_clip(self, path: Path, start_s: float, end_s: float) -> list[float]:
        """Write the buffered frames from the keyframe at or before `start_s` to `end_s` as MP4; return their times."""
        frames = [frame for frame in self._frames if start_s - 1.2 * KEYFRAME_INTERVAL_S < frame.t <= end_s]
        frames = list(dropwhile(lambda frame: not frame.is_keyframe, frames))
        if not frames:
            return []
        # faststart puts the index first, so that a tablet can start playback during the download.
        with av.open(str(path.absolute()), "w", "mp4", options={"movflags": "+faststart"}) as clip:
            stream = clip.add_stream_from_template(self._stream)
            for frame in frames:
                packet = av.Packet(frame.data)
                packet.stream = stream
                packet.time_base = TIME_BASE
                packet.is_keyframe = frame.is_keyframe
                packet.pts = packet.dts = round((frame.t - frames[0].t) / TIME_BASE)
                packet.duration = round(1 / 30 / TIME_BASE)
                clip.mux(packet)
        return [round(frame.t, 4) for frame in frames]

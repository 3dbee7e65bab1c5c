"""On-disk mirror of the video buffer, from which a restarted recorder restores the preceding video."""

import contextlib
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

HEADER = struct.Struct("<dI")  # frame time in seconds, payload length in bytes


class EncodedFrame(NamedTuple):
    t: float
    data: bytes
    is_keyframe: bool


class SegmentFiles:
    """One file per group of pictures. A disk error loses only that segment's file; the buffer is unaffected."""

    def __init__(self, directory: Path, video_format: str) -> None:
        """Segments with a different `video_format` are ignored, because a clip cannot mix formats."""
        self._directory = directory
        self._suffix = f".{video_format}"
        self._path: Path | None = None

    def append_frame(self, frame: EncodedFrame, expiry_s: float) -> None:
        """Write `frame`, and delete the segments that start before `expiry_s`."""
        try:
            if frame.is_keyframe:
                self._directory.mkdir(exist_ok=True)
                for path in self._directory.glob("[0-9]*"):
                    if int(path.stem) < 1000 * expiry_s:
                        path.unlink()
                self._path = self._directory / f"{round(1000 * frame.t):012}{self._suffix}"
            if self._path:
                with self._path.open("ab") as file:
                    file.write(HEADER.pack(frame.t, len(frame.data)) + frame.data)
        except OSError:
            self._path = None

    def read_frames(self) -> Iterator[EncodedFrame]:
        """Yield the frames in time order, skipping any that a partial write truncated."""
        for path in sorted(self._directory.glob(f"[0-9]*{self._suffix}")):
            with contextlib.suppress(OSError), path.open("rb") as file:
                is_first = True
                while len(header := file.read(HEADER.size)) == HEADER.size:
                    t, length = HEADER.unpack(header)
                    data = file.read(length)
                    if len(data) == length:
                        yield EncodedFrame(t, data, is_first)
                    is_first = False

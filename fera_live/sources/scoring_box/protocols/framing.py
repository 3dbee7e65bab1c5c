"""Splits a serial byte stream into fixed-length frames."""

from collections.abc import Callable


class FixedLengthFramer:
    """Resynchronizes on `start_byte`, so the stream may begin mid-frame and may lose or gain bytes."""

    def __init__(self, start_byte: int, frame_length: int, is_valid_frame: Callable[[bytes], bool]) -> None:
        self._start_byte = start_byte
        self._frame_length = frame_length
        self._is_valid_frame = is_valid_frame
        self._buffer = b""

    def extract_frames(self, data: bytes) -> list[bytes]:
        """Return the valid frames that `data` completes, and buffer a trailing partial frame."""
        buffer = self._buffer + data
        frames = []
        offset = buffer.find(self._start_byte)
        while 0 <= offset <= len(buffer) - self._frame_length:
            frame = buffer[offset : offset + self._frame_length]
            if self._is_valid_frame(frame):
                frames.append(frame)
                offset += self._frame_length
            else:
                offset += 1  # not a whole frame, because the start byte also occurs inside frames
            offset = buffer.find(self._start_byte, offset)
        self._buffer = buffer[offset:] if offset >= 0 else b""
        return frames

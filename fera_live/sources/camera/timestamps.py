"""Unwraps timestamps that restart or jump, as in concatenated transport streams, into one continuous timeline."""

import math
from bisect import bisect_right
from dataclasses import dataclass
from typing import Any

import av

MAX_BACKWARD_JUMP_S = 0.5  # a smaller jump is jitter
MAX_FORWARD_JUMP_S = 10.0  # a smaller jump is packet loss, as in FFmpeg's dts_delta_threshold


@dataclass
class StreamPart:
    """A run of video packets with continuous timestamps. Times are the file's own, and positions are byte offsets."""

    offset_s: float  # added to its timestamps
    start_s: float
    end_s: float
    first_position: int
    last_position: int


class TimestampUnwrapper:
    """Offsets each stream part, so that it starts where the last frame of the previous part ends."""

    def __init__(self, frame_period_s: float, allows_discontinuities: bool) -> None:
        self.parts: list[StreamPart] = []
        self._period_s = frame_period_s
        self._last_dts_s = math.nan
        self._max_pts_s = -math.inf
        self._allows_discontinuities = allows_discontinuities

    def shift_packet(self, packet: av.Packet[Any]) -> None:
        """Add the current part's offset to `packet`'s PTS and DTS, in place. A discontinuity starts a new part."""
        pts = packet.dts if packet.pts is None else packet.pts
        if pts is None:
            return
        pts_s = float(pts * packet.time_base)
        # PTS is out of order, so jumps are detected in DTS. A NaN step fails every comparison, and is not a jump.
        dts_s = math.nan if packet.dts is None else float(packet.dts * packet.time_base)
        step_s = dts_s - self._last_dts_s
        self._last_dts_s = dts_s
        position = packet.pos or 0
        if not self.parts:
            self.parts.append(StreamPart(0.0, pts_s, pts_s, position, position))
        elif self._is_discontinuity(step_s, packet.is_keyframe):
            previous = self.parts[-1]
            self._max_pts_s = pts_s
            self.parts.append(StreamPart(previous.offset_s + previous.end_s - pts_s, pts_s, pts_s, position, position))
        elif step_s > 0:
            self._period_s = step_s
        part = self.parts[-1]
        self._max_pts_s = max(self._max_pts_s, pts_s)
        part.end_s = self._max_pts_s + self._period_s
        part.last_position = max(position, part.last_position)
        offset = round(part.offset_s / packet.time_base)
        if offset:
            packet.pts = None if packet.pts is None else packet.pts + offset
            packet.dts = None if packet.dts is None else packet.dts + offset

    def _is_discontinuity(self, step_s: float, is_keyframe: bool) -> bool:
        if self._allows_discontinuities:
            return step_s < -MAX_BACKWARD_JUMP_S or step_s > MAX_FORWARD_JUMP_S
        # In other formats a forward jump is a pause, and the DTS may be FFmpeg's estimate.
        return step_s < -MAX_BACKWARD_JUMP_S and is_keyframe


def find_part(parts: list[StreamPart], position: int, time_s: float) -> StreamPart:
    """Return the part that contains another track's packet, given its byte `position` and its timestamp `time_s`."""
    index = max(0, bisect_right(parts, position, key=lambda part: part.first_position) - 1)
    if position <= parts[index].last_position or index + 1 == len(parts):
        return parts[index]
    # The packet lies between the video packets of two parts, so take the part that is nearer in time.
    before, after = parts[index : index + 2]
    return before if abs(time_s - before.end_s) <= abs(time_s - after.start_s) else after

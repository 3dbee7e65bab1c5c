"""A recording's chapters and slow-motion factor, and the conversion between player time and real time.

Stages use real time: seconds from the recording's first frame. Users read and enter player time: a position in a file.
"""

import contextlib
import logging
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from fera_live.bus.messages import Call, Touch
from fera_live.core.errors import InputError
from fera_live.core.fencing import Timeline

log = logging.getLogger(__name__)


class VideoPath(Path):
    """The path of a recording's first file, with its later chapters and slow-motion factor. Usable as any `Path`."""

    def __init__(
        self, *segments: str | PathLike[str], later_chapters: Iterable[Path] = (), slow_motion: float | None = None
    ) -> None:
        """`slow_motion` is the stored duration divided by the real one. If it is None, the file's tag is used."""
        super().__init__(*segments)
        self.later_chapters = tuple(later_chapters)
        self.slow_motion = slow_motion

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(VideoPath, later_chapters=self.later_chapters, slow_motion=self.slow_motion), (str(self),)


def get_chapter_paths(path: Path) -> list[Path]:
    return [path, *path.later_chapters] if isinstance(path, VideoPath) else [path]


class Chapter(NamedTuple):
    path: Path
    start_s: float  # in player time, from the start of the first chapter


class PlayerClock(NamedTuple):
    """Converts between player time and real time. The default is the identity."""

    chapters: Sequence[Chapter] = ()
    slow_motion: float = 1.0

    def to_real_time(self, player_s: float) -> float:
        """Convert `player_s`, which is measured from the start of the first chapter."""
        return player_s / self.slow_motion

    def to_real_touches(self, touches: Iterable[Touch]) -> tuple[Touch, ...]:
        if self.slow_motion == 1:
            return tuple(touches)
        return tuple(
            Touch.from_hits(
                {side: (touch.lamps[side], self.to_real_time(time_s)) for side, time_s in touch.lamp_s.items()}
            )
            for touch in touches
        )

    def locate_call(self, call: Call) -> tuple[int, Call]:
        """Return the index of the chapter that contains the first lamp, and `call` in that file's player time."""
        starts_s = [0.0, *(chapter.start_s for chapter in self.chapters[1:])]
        # The 1 ms margin covers the rounding of the time of a chapter's first frame.
        index = bisect_right(starts_s, call.time_s * self.slow_motion + 1e-3, lo=1) - 1
        start_s = starts_s[index]
        if (start_s, self.slow_motion) == (0, 1):
            return index, call
        return index, replace(
            call,
            time_s=self._to_player_time(call.time_s, start_s),
            hit_time_s=None if call.hit_time_s is None else self._to_player_time(call.hit_time_s, start_s),
            moves=self.to_player_timeline(call.moves, start_s),
            trace=[replace(event, time_s=self._to_player_time(event.time_s, start_s)) for event in call.trace],
        )

    def to_player_timeline(self, timeline: Timeline, start_s: float = 0.0) -> Timeline:
        if (start_s, self.slow_motion) == (0, 1):
            return timeline
        convert = partial(self._to_player_time, start_s=start_s)
        return {
            side: [
                replace(segment, start_s=convert(segment.start_s), end_s=convert(segment.end_s)) for segment in moves
            ]
            for side, moves in timeline.items()
        }

    def _to_player_time(self, real_s: float, start_s: float) -> float:
        return round(real_s * self.slow_motion - start_s, 6) + 0.0  # never -0.0


def read_player_clock(path: Path) -> PlayerClock:
    """Return the clock of the video at `path`, reading only the headers of its chapters."""
    from fera_live.sources.camera.decoder import VideoDecoder
    from fera_live.sources.camera.slow_motion import is_iphone_slow_motion_export, read_slow_motion_factor

    chapters = []
    start_s = 0.0
    slow_motion = path.slow_motion if isinstance(path, VideoPath) else None
    for chapter_path in get_chapter_paths(path):
        with contextlib.closing(VideoDecoder(chapter_path)) as decoder:
            if slow_motion is None and is_iphone_slow_motion_export(decoder.container, decoder.stream):
                raise InputError(
                    f"{path}: is an iPhone's exported slow motion, whose speed is not stated and may change; "
                    "use the original, or give --slow-motion if all of it has one speed",
                    "iphone_slow_motion",
                )
            if slow_motion is None:
                slow_motion = read_slow_motion_factor(decoder.container, decoder.stream)
                if slow_motion > 1:
                    _warn_once_of_slow_motion(str(path), slow_motion)
            chapters.append(Chapter(chapter_path, start_s))
            # Use the video track's stated duration: a truncated chapter then leaves a gap, and longer audio does not.
            stream = decoder.stream
            start_s += float((stream.duration or 0) * (stream.time_base or 0)) or decoder.stated_duration_s
    return PlayerClock(chapters, slow_motion or 1.0)


@cache
def _warn_once_of_slow_motion(name: str, factor: float) -> None:
    log.warning(
        "%s: is tagged as slow motion, so it is read %g times as fast; --slow-motion corrects that",
        name,
        factor,
        extra={"notice": "slow_motion"},
    )

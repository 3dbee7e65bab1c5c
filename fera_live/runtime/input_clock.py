"""Selects the mapping between player time and real time for an input file of any type."""

from pathlib import Path

from fera_live.core.errors import InputError
from fera_live.formats.file_types import is_video
from fera_live.sources.camera.recording import PlayerClock, VideoPath, read_player_clock


def read_input_clock(path: Path) -> PlayerClock:
    """Return the clock of a video, a track or a timeline. The last two are always in real time."""
    if is_video(path):
        return read_player_clock(path)
    if isinstance(path, VideoPath) and path.slow_motion:
        raise InputError(f"{path}: --slow-motion applies only to a video")
    return PlayerClock()

"""Expands directories, recursively, into lists of recordings."""

import contextlib
import logging
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from fera_live.core.errors import InputError
from fera_live.formats.file_types import VIDEO_SUFFIXES, is_timeline, is_track, is_video
from fera_live.formats.timeline import is_possible_timeline
from fera_live.formats.track import read_track
from fera_live.history.store.database import DATABASE_FILE

RECORDING_SUFFIXES = (*VIDEO_SUFFIXES, ".npz", ".json")
STORE_DIRECTORIES = ("clips", "tracks", "scratch", "learnt")

log = logging.getLogger(__name__)


def list_recordings(inputs: Iterable[str], video_option: str | None = None) -> list[str]:
    """Replace each directory with its videos, tracks and timelines, and warn of every one that is skipped.

    `video_option` names a command-line option in use that applies only to videos.
    """
    return [
        recording
        for name in inputs
        for recording in (_list_directory(Path(name), video_option) if Path(name).is_dir() else [name])
    ]


def _list_directory(directory: Path, video_option: str | None) -> list[str]:
    paths = _find_candidates(directory)
    video_stems = {path.with_suffix("") for path in paths if is_video(path)}
    by_skip_reason: dict[str | None, list[Path]] = defaultdict(list)
    for path in paths:
        by_skip_reason[_get_skip_reason(path, video_stems, video_option)].append(path)
    recordings = by_skip_reason.pop(None, [])
    if not recordings:
        expected = f"video, which {video_option} needs" if video_option else "video, track or timeline"
        raise InputError(f"{directory}: the directory contains no {expected}")
    for reason, skipped_paths in by_skip_reason.items():
        names = ", ".join(str(path.relative_to(directory)) for path in skipped_paths)
        log.warning("%s: skipped %s: %s", directory, reason, names)
    return sorted(map(str, recordings))


def _find_candidates(directory: Path) -> list[Path]:
    # Hidden files include the AppleDouble "._bout.mp4" that macOS writes beside each file on a FAT volume.
    paths = [path for path in directory.rglob("*") if all(part[0] != "." for part in path.relative_to(directory).parts)]
    excluded = [path.with_name(name) for path in paths if path.name == DATABASE_FILE for name in STORE_DIRECTORIES]
    return sorted(
        path
        for path in paths
        if path.suffix.lower() in RECORDING_SUFFIXES
        and not path.is_dir()
        and not any(map(path.is_relative_to, excluded))
    )


def _get_skip_reason(path: Path, video_stems: set[Path], video_option: str | None) -> str | None:
    if is_timeline(path) and not is_possible_timeline(path):
        return "JSON that is not a timeline"
    if video_option and not is_video(path):
        return f"files that are not videos, because of {video_option}"
    if is_track(path) and path.with_suffix("") in video_stems:
        with contextlib.suppress(InputError):  # reported when the track is analysed
            return None if read_track(path)[1] else "tracks with no touch that have a video of the same name"
    return None

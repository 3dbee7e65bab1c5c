"""Classifies recordings by file suffix."""

from pathlib import Path

# Used to filter directory listings. A file that is named explicitly is decoded whatever its suffix.
VIDEO_SUFFIXES = (
    *(".mp4", ".mov", ".m4v", ".3gp", ".3g2", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".ogv"),
    *(".mts", ".m2ts", ".m2t", ".ts", ".mpg", ".mpeg", ".vob", ".mxf", ".dv"),
)


def is_timeline(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def is_track(path: Path) -> bool:
    return path.suffix.lower() == ".npz"


def is_video(path: Path) -> bool:
    return not (is_timeline(path) or is_track(path))

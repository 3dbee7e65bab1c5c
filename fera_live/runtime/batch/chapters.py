"""Finds the files into which a camera has split one recording.

Only GoPro's file names identify chapters unambiguously. Other cameras number a chapter like a new recording.
"""

import re
from collections import defaultdict
from pathlib import Path

from fera_live.core.errors import ReportedError

type ChapterNames = tuple[str, ...]  # a recording's files, in order. Most recordings have one.

NAME_PATTERNS = (
    r"(?P<family>G[HX])(?P<index>\d\d)(?P<recording>\d{4})\.MP4",  # GX010042, GX020042
    r"(?P<family>G)(?:OPR|P(?P<index>\d\d))(?P<recording>\d{4})\.MP4",  # GOPR0042, GP010042
    r"(?P<family>G[HX])(?P<recording>[A-Z]{2})(?P<index>\d{4})\.MP4",  # looping: GXAA0042, GXAA0043
)


def group_chapters(names: list[str]) -> list[ChapterNames]:
    """Join consecutive chapters in one directory, at the position of the earliest in `names`.

    An unreadable chapter is not joined, so that the other chapters are still analysed.
    """
    recordings: dict[object, dict[int, str]] = defaultdict(dict)
    for position, name in enumerate(names):
        key, index = _parse_name(Path(name)) or (position, 0)
        recordings[key].setdefault(index, name)
    groups: list[ChapterNames] = []
    for chapters in recordings.values():
        readable = {index for index, name in chapters.items() if len(chapters) > 1 and _is_readable(Path(name))}
        for index, name in sorted(chapters.items()):
            groups.append((*groups.pop(), name) if {index - 1, index} <= readable else (name,))
    return groups


def _parse_name(path: Path) -> tuple[object, int] | None:
    """Return a key that a recording's chapters share, and this one's index."""
    for pattern in NAME_PATTERNS:
        if match := re.fullmatch(pattern, path.name.upper()):
            return (path.parent.resolve(), match["family"], match["recording"]), int(match["index"] or 0)
    return None


def _is_readable(path: Path) -> bool:
    from fera_live.sources.camera.video_reader import check_decodable

    try:
        check_decodable(path)
    except ReportedError:
        return False
    return True

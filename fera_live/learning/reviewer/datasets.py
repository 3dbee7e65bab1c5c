"""Reads a dataset of labelled incidents. The directory layout determines the sport."""

from pathlib import Path

from fera_live.core.errors import InputError
from fera_live.core.text import normalize_token
from fera_live.formats import call_labels, mvfoul
from fera_live.formats.csv_table import group_by_recording
from fera_live.formats.file_types import VIDEO_SUFFIXES, is_video
from fera_live.learning.reviewer.config import SPORTS, SportName
from fera_live.learning.reviewer.incidents import Incident

MVFOUL_SPLITS = ("train", "valid")  # Test is reserved for `review evaluate`, and Chall has no labels
SUPPORTED_LAYOUTS = (
    f"{call_labels.LABELS_FILE_NAME}, SoccerNet-MVFoul's {mvfoul.ANNOTATIONS_FILE_NAME}, or one subdirectory per class"
)


def read_dataset(path: Path) -> tuple[SportName, list[Incident]]:
    if not path.exists():
        raise InputError(f"{path}: no such directory")
    if path.suffix.lower() in VIDEO_SUFFIXES and path.is_file():
        raise InputError(f"{path}: is a single video; expected a directory with {SUPPORTED_LAYOUTS}")
    if path.name == mvfoul.ANNOTATIONS_FILE_NAME:
        path = path.parent
    if path.is_file() or (path / call_labels.LABELS_FILE_NAME).is_file():
        return "fencing", _read_label_table(path)
    splits = [path, *(directory for directory in _list_subdirectories(path) if directory.name.lower() in MVFOUL_SPLITS)]
    annotated_splits = [directory for directory in splits if (directory / mvfoul.ANNOTATIONS_FILE_NAME).is_file()]
    sport, incidents = _read_mvfoul_splits(annotated_splits) or _read_class_directories(path)
    if not incidents:
        raise InputError(f"{path}: contains no labelled video")
    return sport, incidents


def _read_label_table(path: Path) -> list[Incident]:
    incidents = []
    for rows in group_by_recording(call_labels.read_call_labels(path)):
        file = rows[0].file
        if not is_video(file):
            raise InputError(f"{rows[0].source_location}: {file.name} is not a video, which the reviewer requires")
        groups = {row.group for row in rows} - {""}
        if len(groups) > 1:
            raise InputError(
                f"{rows[0].source_location}: {file.name} is in more than one group ({', '.join(sorted(groups))})"
            )
        untimed_rows = [row for row in rows if row.time_s is None]
        if untimed_rows and len(rows) > 1:
            raise InputError(
                f"{untimed_rows[0].source_location}: needs a time_s, because {file.name} has {len(rows)} rows"
            )
        incidents += [
            Incident(row.source_location, row.file, row.time_s, row.priority, min(groups, default="")) for row in rows
        ]
    return incidents


def _read_mvfoul_splits(directories: list[Path]) -> tuple[SportName, list[Incident]] | None:
    views = [view for directory in directories for view in mvfoul.read_mvfoul(directory)]
    incidents = [Incident(str(view.video.parent), view.video, None, view.foul, view.match) for view in views]
    return ("football", incidents) if directories else None


def _read_class_directories(path: Path) -> tuple[SportName, list[Incident]]:
    """Read the layout `CLASS/[GROUP/]VIDEO`, where a group is a bout or a match."""
    directories = _list_subdirectories(path)
    name = max(
        SPORTS,
        key=lambda name: sum(normalize_token(directory.name) in SPORTS[name].classes for directory in directories),
    )
    classes = SPORTS[name].classes
    if not any(normalize_token(directory.name) in classes for directory in directories):
        class_lists = "; or ".join(", ".join(sport.classes) for sport in SPORTS.values())
        raise InputError(f"{path}: needs {SUPPORTED_LAYOUTS} ({class_lists})")
    incidents = []
    for directory in directories:
        for video in sorted(directory.rglob("*")):
            parts = video.relative_to(directory).parts
            if video.suffix.lower() not in VIDEO_SUFFIXES or any(part.startswith(".") for part in parts):
                continue
            label = normalize_token(directory.name)
            if label not in classes:
                raise InputError(f"{directory}: is not a class of {name}; use {', '.join(classes)}")
            group = normalize_token(parts[0]) if len(parts) > 1 else ""
            incidents.append(Incident(str(video), video, None, label, group))
    return name, incidents


def _list_subdirectories(path: Path) -> list[Path]:
    return sorted(entry for entry in path.iterdir() if entry.is_dir() and not entry.name.startswith((".", "__MACOSX")))

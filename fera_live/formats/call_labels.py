"""Call labels (.csv): one row per touch, with its recording and the side that had priority."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

from fera_live.core.errors import InputError
from fera_live.core.fencing import PRIORITIES, Priority
from fera_live.core.text import normalize_token
from fera_live.formats.csv_table import TableSchema, parse_choice, parse_number, read_rows, resolve_file_cell

LABELS_FILE_NAME = "labels.csv"
LABEL_COLUMNS = {"label", "priority"}
SCHEMA = TableSchema(
    columns=("file", *LABEL_COLUMNS, "time_s", "group"),
    is_header=lambda names: "file" in names and len(LABEL_COLUMNS & names) == 1,
    required_columns_text="file, and either label or priority",
    optional_columns=("time_s", "group"),
)


class CallLabelRow(NamedTuple):
    source_location: str  # "<path>, line <n>", for error messages
    file: Path
    time_s: float | None  # lamp time; None selects the touch stored in `file`
    priority: Priority
    group: str


def read_call_labels(path: Path) -> list[CallLabelRow]:
    """Read `path`, a CSV file or a directory with labels.csv. Drop duplicate rows, and reject conflicting ones."""
    path = path / LABELS_FILE_NAME if path.is_dir() else path
    rows_by_touch: dict[tuple[Path, float | None], CallLabelRow] = {}
    for row in read_rows(path, SCHEMA, partial(_parse_row, path.parent)):
        if rows_by_touch.setdefault((row.file.resolve(), row.time_s), row).priority != row.priority:
            raise InputError(
                f"{row.source_location}: conflicts with an earlier label for this touch of {row.file.name}"
            )
    return list(rows_by_touch.values())


def _parse_row(directory: Path, source_location: str, cells: dict[str, str]) -> CallLabelRow:
    time_s = round(parse_number("time_s", cells["time_s"]), 3) if cells.get("time_s") else None
    (label_column,) = LABEL_COLUMNS & cells.keys()
    priority = parse_choice("priority", cells[label_column], PRIORITIES)
    return CallLabelRow(
        source_location,
        resolve_file_cell(directory, cells["file"]),
        time_s,
        priority,
        normalize_token(cells.get("group", "")),
    )

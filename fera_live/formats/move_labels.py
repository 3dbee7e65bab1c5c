"""Move labels (.csv): one row per fencer and interval of a recording, with the moves made."""

import re
from functools import partial
from pathlib import Path
from typing import NamedTuple

from fera_live.core.fencing import BLADES, MOVES, SIDES, Blade, Move, Side
from fera_live.core.text import normalize_token
from fera_live.formats.csv_table import TableSchema, parse_choice, parse_number, read_rows, resolve_file_cell

SECONDS_COLUMNS, FRAME_COLUMNS = ("start_s", "end_s"), ("start_frame", "end_frame")
SCHEMA = TableSchema(
    columns=("file", "fencer", *SECONDS_COLUMNS, *FRAME_COLUMNS, "moves", "blade", "group"),
    is_header={"file", "fencer", "moves"}.issubset,
    required_columns_text="file, fencer, start_s, end_s and moves",
    optional_columns=("blade", "group"),
    extra_cells_hint="; join moves with +",
)


class MoveLabelRow(NamedTuple):
    source_location: str  # "<path>, line <n>", for error messages
    file: Path
    fencer: Side
    interval: tuple[float, float] | None  # None for a weak label: the moves occur somewhere in the recording
    is_in_frames: bool
    moves: tuple[Move, ...]
    blade: Blade | None
    group: str


def read_move_labels(path: Path) -> list[MoveLabelRow]:
    rows = read_rows(path, SCHEMA, partial(_parse_row, path.parent))
    return list({row[1:]: row for row in rows}.values())  # drops duplicate rows


def _parse_row(directory: Path, source_location: str, cells: dict[str, str]) -> MoveLabelRow:
    if {*SECONDS_COLUMNS, *FRAME_COLUMNS}.intersection(cells) not in (set(SECONDS_COLUMNS), set(FRAME_COLUMNS)):
        raise ValueError("needs either the columns start_s and end_s, or start_frame and end_frame")
    file = resolve_file_cell(directory, cells["file"])
    is_in_frames = FRAME_COLUMNS[0] in cells
    interval = None
    time_columns = FRAME_COLUMNS if is_in_frames else SECONDS_COLUMNS
    if any(cells[name] for name in time_columns):
        start, end = (parse_number(name, cells[name], is_integer=is_in_frames) for name in time_columns)
        if end <= start:
            raise ValueError(f"ends at {end:g}, which is not after its start at {start:g}")
        interval = start, end
    if not cells["moves"]:
        raise ValueError("the moves cell is empty; write none for an interval with no move")
    move_names = [] if normalize_token(cells["moves"]) == "none" else re.split("[+,;|]", cells["moves"])
    moves = tuple(dict.fromkeys(parse_choice("move", name, MOVES) for name in move_names))
    blade = parse_choice("blade line", cells["blade"].removesuffix(".0"), BLADES) if cells.get("blade") else None
    fencer = parse_choice("fencer", cells["fencer"], SIDES)
    return MoveLabelRow(
        source_location, file, fencer, interval, is_in_frames, moves, blade, cells.get("group", "").casefold()
    )

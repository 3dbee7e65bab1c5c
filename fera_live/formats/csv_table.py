"""Shared parser for label tables (.csv). It accepts the delimiters, decimal commas and title rows of spreadsheets."""

import csv
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

from fera_live.core.errors import InputError
from fera_live.core.text import normalize_token
from fera_live.formats.field_names import describe_misspelled_name
from fera_live.formats.text import read_lines


class _RecordingRow(Protocol):
    @property
    def source_location(self) -> str: ...
    @property
    def file(self) -> Path: ...


class TableSchema(NamedTuple):
    columns: tuple[str, ...]  # the columns that are parsed
    is_header: Callable[[set[str]], bool]  # takes a line's normalized cells
    required_columns_text: str
    optional_columns: tuple[str, ...]
    extra_cells_hint: str = ""


def read_rows[Row](path: Path, schema: TableSchema, parse_row: Callable[[str, dict[str, str]], Row]) -> list[Row]:
    """Return `parse_row(source_location, cells)` for each data row, where `cells` maps column names to text.

    A ValueError from `parse_row` becomes an `InputError` that names the file and line.
    """
    rows = []
    for line_number, cells in _read_records(path, schema):
        source_location = f"{path}, line {line_number}"
        try:
            rows.append(parse_row(source_location, cells))
        except ValueError as error:
            raise InputError(f"{source_location}: {error}") from error
    if not rows:
        raise InputError(f"{path}: contains no label rows")
    return rows


def resolve_file_cell(directory: Path, cell: str) -> Path:
    if not cell:
        raise ValueError("the file cell is empty")
    return directory / cell.replace("\\", "/")


def group_by_recording[Row: _RecordingRow](rows: Iterable[Row]) -> list[list[Row]]:
    """Group `rows` by resolved file path. Raise `InputError` if a file does not exist."""
    recordings: dict[Path, list[Row]] = defaultdict(list)
    for row in rows:
        if not row.file.is_file():
            raise InputError(f"{row.source_location}: {row.file}: no such file")
        recordings[row.file.resolve()].append(row)
    return list(recordings.values())


def parse_number(name: str, text: str, is_integer: bool = False) -> float:
    """Parse `text`, a cell of the column `name`, as a non-negative number with a decimal point or comma."""
    pattern = r"\d*[.,]?\d+([eE][-+]?\d+)?"
    description = "number of seconds"
    if is_integer:  # "1.200" is rejected, as its point may be a thousands separator
        pattern = r"\d+([.,]00?)?"
        description = "integer"
    value = float(text.replace(",", ".")) if re.fullmatch(pattern, text) else math.nan
    if not math.isfinite(value):
        raise ValueError(f"{name} is {text!r}, which is not a non-negative {description}")
    return value


def parse_choice[Choice: str](description: str, text: str, choices: tuple[Choice, ...]) -> Choice:
    if normalize_token(text) not in choices:
        raise ValueError(f"{text.strip()!r} is not a {description}; use one of {', '.join(choices)}")
    return choices[choices.index(normalize_token(text))]


def _read_records(path: Path, schema: TableSchema) -> Iterator[tuple[int, dict[str, str]]]:
    try:
        lines = read_lines(path)
        header_line_number, delimiter, header = _find_header(path, lines, schema)
        reader = csv.reader(lines[header_line_number:], delimiter=delimiter, skipinitialspace=True, strict=True)
        for cells in reader:
            line_number = header_line_number + reader.line_num
            cells = [cell.strip() for cell in cells]
            if any(cells[len(header) :]):
                raise InputError(f"{path}, line {line_number}: has more cells than the header{schema.extra_cells_hint}")
            if any(cells) and list(map(normalize_token, cells)) != header:
                yield line_number, dict.fromkeys(header, "") | dict(zip(header, cells))
    except UnicodeError as error:
        raise InputError(f"{path}: is not UTF-8 text; save it as CSV UTF-8") from error
    except csv.Error as error:
        raise InputError(f"{path}: is not a CSV table ({error})") from error


def _find_header(path: Path, lines: list[str], schema: TableSchema) -> tuple[int, str, list[str]]:
    """Return the header's 1-based line number, its delimiter and its normalized column names."""
    for line_number, line in enumerate(lines[:20], 1):
        for delimiter in ",;\t":
            names = [
                normalize_token(cell) for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            ]
            if schema.is_header(set(names)):
                if duplicates := [name for name in schema.columns if names.count(name) > 1]:
                    raise InputError(f"{path}: has two columns named {duplicates[0]}")
                if error_message := describe_misspelled_name(names, schema.optional_columns):
                    raise InputError(f"{path}: {error_message}")
                return line_number, delimiter, names
    raise InputError(f"{path}: is not a label table: it needs a header with {schema.required_columns_text}")

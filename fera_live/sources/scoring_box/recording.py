"""Writes and reads a scoring box's raw, timestamped bytes as JSON Lines, for bug reports and playback."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from fera_live.core.box_address import BoxAddress, parse_box_address
from fera_live.core.errors import InputError, translate_write_errors


class _RecordingHeader(Struct):
    box_recording: Literal[1]  # format version
    box: str  # the address, as given to --box


class _ChunkRecord(Struct):
    t: Annotated[float, Meta(ge=0)]  # seconds since the start of the recording
    hex: str


@contextlib.contextmanager
def open_recorder(path: Path, box: str) -> Iterator[Callable[[float, bytes], object]]:
    """Create `path` and yield `write(t, data)`. Writes are unbuffered, so killing the process loses no record."""
    with translate_write_errors(path), path.open("xb", buffering=0) as file:

        def write_record(record: Struct) -> None:
            file.write(msgspec.json.encode(record) + b"\n")

        write_record(_RecordingHeader(1, box))
        yield lambda t, data: write_record(_ChunkRecord(round(t, 4), data.hex()))


def read_recording(path: Path) -> tuple[BoxAddress, Iterator[tuple[float, bytes]]]:
    """Return the recorded box's address and a lazy iterator of (t, data). A malformed line raises `InputError`."""
    lines = _read_lines(path)
    with _translate_read_errors(path, 1):
        _, header_text = next(lines, (1, ""))
        address = parse_box_address(msgspec.json.decode(header_text, type=_RecordingHeader).box)

    def parse_chunks() -> Iterator[tuple[float, bytes]]:
        for line_number, text in lines:
            if not text.endswith("\n") and not text.rstrip().endswith("}"):
                return  # the last line is truncated by an interrupted write
            with _translate_read_errors(path, line_number):
                record = msgspec.json.decode(text, type=_ChunkRecord)
                chunk = record.t, bytes.fromhex(record.hex)
            yield chunk

    return address, parse_chunks()


def _read_lines(path: Path) -> Iterator[tuple[int, str]]:
    with _translate_read_errors(path, 1), path.open(encoding="utf-8-sig") as file:
        yield from ((line_number, line) for line_number, line in enumerate(file, 1) if line.strip())


@contextlib.contextmanager
def _translate_read_errors(path: Path, line_number: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except ValueError as error:
        raise InputError(f"{path}, line {line_number}: is not valid in a box recording ({error})") from error

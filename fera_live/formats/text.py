"""Size-limited readers for text and JSON files."""

import io
import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

import msgspec

from fera_live.core.errors import InputError
from fera_live.core.text import normalize_token
from fera_live.formats.field_names import index_by_normalized_name

MAX_TEXT_BYTES = 32_000_000


def read_limited_bytes(path: Path) -> bytes:
    """Read at most `MAX_TEXT_BYTES`. Parsed CSV, TOML or JSON takes many times its file size in memory."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if len(content) > MAX_TEXT_BYTES:
        raise InputError(f"{path}: exceeds the limit of {MAX_TEXT_BYTES / 1e6:g} MB for a text file")
    return content


def read_lines(path: Path) -> list[str]:
    """Read `path` as UTF-8 with an optional byte-order mark and universal newlines."""
    return io.TextIOWrapper(io.BytesIO(read_limited_bytes(path)), "utf-8-sig").readlines()


def read_json[T](path: Path, target_type: type[T], description: str, **hooks: Any) -> T:
    try:
        # With bytes input, json.loads detects the byte-order marks and UTF-16 that Windows editors write.
        return msgspec.convert(json.loads(read_limited_bytes(path), parse_constant=str, **hooks), target_type)
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path}: is not JSON: {error}") from error
    except UnicodeError as error:
        raise InputError(f"{path}: is not UTF-8 text; save it as UTF-8") from error
    except (msgspec.ValidationError, ValueError) as error:
        raise InputError(f"{path}: is not {description}: {error}") from error


def read_normalized_json[T](
    path: Path, target_type: type[T], description: str, optional_names: Collection[str] = ()
) -> T:
    """Read hand-written JSON as `target_type`, normalizing its keys and string values (case, accents, spaces)."""

    def normalize_object(pairs: list[tuple[str, object]]) -> dict[str, object]:
        return index_by_normalized_name(((name, _normalize_strings(value)) for name, value in pairs), optional_names)

    return read_json(path, target_type, description, object_pairs_hook=normalize_object)


def _normalize_strings(value: object) -> object:
    if isinstance(value, list):
        return [_normalize_strings(item) for item in value]
    return normalize_token(value) if isinstance(value, str) else value

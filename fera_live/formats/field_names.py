"""Normalizes user-typed field names, and detects misspelled optional fields, which would otherwise read as absent."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches

from fera_live.core.text import normalize_token


def index_by_normalized_name[T](pairs: Iterable[tuple[str, T]], optional_names: Collection[str] = ()) -> dict[str, T]:
    """Map each normalized name to its value. Unknown names are allowed, for the user's own notes.

    Raise ValueError for a duplicate name, or a likely misspelling of one of `optional_names`.
    """
    values: dict[str, T] = {}
    for raw_name, value in pairs:
        name = normalize_token(raw_name)
        if name in values:
            raise ValueError(f"has the field {name} twice")
        values[name] = value
    if error_message := describe_misspelled_name(values, optional_names):
        raise ValueError(error_message)
    return values


def describe_misspelled_name(names: Collection[str], optional_names: Collection[str]) -> str | None:
    """Return an error message if one of `optional_names` is absent from `names` but has a close match there."""
    for missing_name in (name for name in optional_names if name not in names):
        if close_matches := get_close_matches(missing_name, names, cutoff=0.8):
            return f"has the unknown field {close_matches[0]!r}; rename it to {missing_name}"
    return None

"""Text normalization for identifiers and search."""

import re
import unicodedata

from anyascii import anyascii


def normalize_token(text: str) -> str:
    """Return `text` in lower case, without accents, joined by "_": "Half-step" is "half_step", "Zoé" is "zoe"."""
    unaccented = "".join(
        character for character in unicodedata.normalize("NFKD", text) if not unicodedata.combining(character)
    )
    return "_".join(re.findall(r"[^\W_]+", unaccented.lower()))


def split_search_terms(query: str) -> list[str]:
    """Return the normalized terms of `query`.

    Only Latin letters are transliterated, since 李 would otherwise match every name that contains "li".
    """
    letters = (
        anyascii(letter) if "LATIN" in unicodedata.name(letter, "") else letter for letter in normalize_token(query)
    )
    return "".join(letters).lower().split("_")


def has_search_terms(text: str, terms: list[str]) -> bool:
    """Return whether `text`, a result of `normalize_token`, contains all `terms`, as written or transliterated."""
    spellings = f"{text} {anyascii(text).lower()}"
    return all(term in spellings for term in terms)

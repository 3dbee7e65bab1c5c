"""The pages' HTML templates, static files and translations."""

from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from fera_live.core.fencing import Language

STATIC_DIRECTORY = Path(__file__).with_name("static")
TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
LOCALE_DIRECTORY = Path(__file__).with_name("locales")
PAGE_NAMES = ("audience", "bout", "history", "label", "setup", "upload")
HEAD_PLACEHOLDER = "<!-- head.html -->"


def render_page(page_name: str) -> str:
    """Return the HTML of one of `PAGE_NAMES`, with `HEAD_PLACEHOLDER` replaced by the elements that all pages share."""
    head = (TEMPLATE_DIRECTORY / "head.html").read_text("utf-8").strip()
    return (TEMPLATE_DIRECTORY / f"{page_name}.html").read_text("utf-8").replace(HEAD_PLACEHOLDER, head)


@cache
def load_translations(language: Language) -> dict[str, Any]:
    """Return the page's texts in `language`, as nested tables."""
    return msgspec.toml.decode((LOCALE_DIRECTORY / f"{language}.toml").read_bytes())

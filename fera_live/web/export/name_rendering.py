"""Renders a fencer's name with fonts from installed packages, so the output is independent of system fonts."""

import unicodedata
from functools import cache
from importlib.resources import files

import cv2
import numpy as np
from anyascii import anyascii

from fera_live.core.types import Array

MIN_FONT_SIZE = 14
MAX_FONT_SIZE = 28
MARGIN = 8


def draw_name(image: Array, name: str, baseline: int, colour: tuple[int, int, int]) -> None:
    """Centre `name` in `image`, at the largest font size that fits its width."""
    text = "".join(map(_substitute_missing_glyph, unicodedata.normalize("NFC", name)))
    for size in range(MAX_FONT_SIZE, MIN_FONT_SIZE - 1, -2):
        bounds = cv2.getTextSize((0, 0), text, (0, 0), _load_font(), size)
        if bounds[2] <= image.shape[1] - 2 * MARGIN:
            break
    cv2.putText(image, text, (max(MARGIN, (image.shape[1] - bounds[2]) // 2), baseline), colour, _load_font(), size)


@cache
def _load_font() -> cv2.FontFace:
    """DejaVu Sans has Latin, Greek, Cyrillic, Arabic and Hebrew. OpenCV falls back to its "uni" slot for the rest."""
    cv2.FontFace.setBuiltinFont("uni", str(files("noto_cjk_sans_otc") / "NotoSansCJK-Regular.ttc"))
    return cv2.FontFace(str(files("matplotlib") / "mpl-data/fonts/ttf/DejaVuSans.ttf"))


@cache
def _substitute_missing_glyph(character: str) -> str:
    """OpenCV draws a missing glyph as "?". Transliterate such a letter, and drop such a symbol."""

    def render_text(text: str) -> bytes:
        image = np.zeros((30, 30, 3), np.uint8)
        return cv2.putText(image, text, (2, 22), (255, 255, 255), _load_font(), 20)[1].tobytes()

    if character == "?" or render_text(character) != render_text("?"):
        return character
    return "" if unicodedata.category(character) == "So" else anyascii(character)

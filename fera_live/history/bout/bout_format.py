"""Bout formats: winning score, period count and duration (t.38 to t.42), and video appeals per fencer (t.61)."""

from typing import Literal

from msgspec import Struct

BoutKind = Literal["practice", "pool", "elimination", "veterans"]

PERIOD_S = 180.0
REST_S = 60.0
EXTRA_PERIOD_S = 60.0


class BoutFormat(Struct, frozen=True):
    hits: int | None  # winning score; None for no limit
    periods: int  # 0 for no time limit
    appeals: int  # per fencer
    sabre_break_hits: int | None = None  # score that also ends period 1 at sabre


BOUT_FORMATS: dict[BoutKind, BoutFormat] = {
    "practice": BoutFormat(None, 0, 0),
    "pool": BoutFormat(5, 1, 1),
    "elimination": BoutFormat(15, 3, 2, sabre_break_hits=8),
    "veterans": BoutFormat(10, 2, 2, sabre_break_hits=5),
}

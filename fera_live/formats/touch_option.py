"""Parses and validates the `--touch` option, such as `left=on@5.20,right=off_target@5.28`."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import cast

from fera_live.bus.messages import Touch
from fera_live.core.errors import InputError
from fera_live.core.fencing import Lamp, Side
from fera_live.core.lockout import SAME_TOUCH_S

MAX_TOUCH_OVERRUN_S = 1.0  # maximum time from the end of a recording to its touch
_LAMP_PATTERN = re.compile(r"(left|right)=(?:none(?:@.*)?|(on|off_target|unknown)@(\d{1,6}(?:\.\d*)?|\.\d+)s?)")


def parse_touches(texts: Sequence[str]) -> tuple[Touch, ...]:
    touches = sorted(map(_parse_touch, texts), key=lambda touch: touch.time_s)
    check_touch_spacing(touches)
    return tuple(touches)


def check_touch_spacing(touches: Sequence[Touch], slow_motion: float = 1.0) -> None:
    """Raise `InputError` if two sorted `touches` fall in one lockout, whose duration is scaled by `slow_motion`."""
    for first, second in pairwise(touches):
        if second.time_s - first.time_s < SAME_TOUCH_S * slow_motion:
            raise InputError(
                f"--touch: the lamps at {first.time_s:g} s and {second.time_s:g} s are one touch; "
                "give both in one --touch, with a comma between them",
                "touches_too_close",
            )


def check_touches_in_range(touches: Sequence[Touch], recording: Path, end_s: float) -> None:
    for touch in touches:
        if touch.time_s > end_s + MAX_TOUCH_OVERRUN_S:
            raise InputError(f"{recording}: ends at {end_s:.2f} s, before the touch at {touch.time_s:g} s")


def _parse_touch(text: str) -> Touch:
    hits: dict[Side, tuple[Lamp, float]] = {}
    parsed_sides = set()
    for part in "".join(text.lower().split()).strip(",").split(","):
        match = _LAMP_PATTERN.fullmatch(part)
        if not match:
            raise InputError(f"--touch {text}: {part!r} does not have the form left=on@5.20 or right=off_target@5.28")
        side, lamp, seconds = match.groups()
        if side in parsed_sides:
            raise InputError(f"--touch {text}: has {side} twice; repeat --touch for another touch")
        parsed_sides.add(side)
        if lamp:
            hits[cast(Side, side)] = cast(Lamp, lamp), float(seconds)
    if not hits:
        raise InputError(f"--touch {text}: has no lit lamp")
    return Touch.from_hits(hits)

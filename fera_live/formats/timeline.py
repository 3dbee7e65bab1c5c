"""Timeline files (.json): one phrase with annotated moves and lamps."""

import math
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from fera_live.bus.messages import Touch
from fera_live.core.errors import InputError
from fera_live.core.fencing import SIDES, Lamp, Side, Timeline
from fera_live.core.text import normalize_token
from fera_live.formats.text import read_json, read_normalized_json
from fera_live.formats.touch_option import check_touches_in_range


class _TimelineLamp(Struct):
    state: Lamp
    time_s: float | None = None


class _TimelineFile(Struct):
    timeline: Timeline
    lamps: dict[Side, _TimelineLamp]
    contacts_s: tuple[float, ...] | None = None


def is_possible_timeline(path: Path) -> bool:
    """Return False only for valid JSON of another schema, such as lamp regions. Invalid JSON may be a timeline."""
    try:
        content = read_json(path, object, "JSON")
    except InputError:
        return True
    return isinstance(content, dict) and not {"timeline", "lamps"}.isdisjoint(map(normalize_token, content))


def read_timeline(path: Path, manual_touches: Sequence[Touch] = ()) -> tuple[Timeline, list[Touch]]:
    """Return the moves, and `manual_touches` or else the touch stored in the file."""
    file = read_normalized_json(path, _TimelineFile, "a timeline", optional_names=("contacts_s", "blade"))
    # Both sides are required: reading an omitted side as idle or unlit would award the point to the opponent.
    for field, sides, example in (("timeline", file.timeline, "[]"), ("lamps", file.lamps, '{"state": "none"}')):
        missing_sides = [side for side in SIDES if side not in sides]
        if missing_sides and (sides or field == "timeline"):
            raise InputError(f'{path}: {field} has no "{missing_sides[0]}"; for a side with none, write {example}')
    timeline = {side: file.timeline[side] for side in SIDES}
    hits: dict[Side, tuple[Lamp, float]] = {}
    for side in SIDES:
        for segment in timeline[side]:
            if segment.end_s < segment.start_s:
                raise InputError(f"{path}: the {side} segment from {segment.start_s} s ends before it starts")
        lamp = file.lamps.get(side)
        if lamp and lamp.state != "none":
            if lamp.time_s is None:
                raise InputError(f"{path}: the {side} lamp is {lamp.state} but has no time_s")
            hits[side] = lamp.state, lamp.time_s
    end_s = max((segment.end_s for side in SIDES for segment in timeline[side]), default=math.inf)
    check_touches_in_range(manual_touches, path, end_s)
    touches = manual_touches or ([Touch.from_hits(hits)] if hits else [])
    return timeline, [replace(touch, contacts_s=file.contacts_s) for touch in touches]

"""Awards the point from the lamps and the priority (t.54, t.77, t.78, t.89)."""

from collections.abc import Collection
from itertools import product
from typing import Literal

from fera_live.core.fencing import SIDES, Lamp, Side, Weapon

SideOutcome = Side | Literal["none", "unknown"]


def drop_fault_lamps(lamps: dict[Side, Lamp], weapon: Weapon) -> dict[Side, Lamp]:
    """Return the lamps that are hits. Sabre registers no off-target hit (t.98): its white lamp signals a fault."""
    return {side: "none" if (weapon, lamp) == ("sabre", "off_target") else lamp for side, lamp in lamps.items()}


def award_point(
    lamps: dict[Side, Lamp], priority: SideOutcome, colour_dark_sides: Collection[Side] = ()
) -> SideOutcome:
    """Return the scoring side, or "unknown" if it depends on an unknown lamp or priority.

    `colour_dark_sides` are the sides whose coloured lamp is known to be off.
    """
    left_lamps, right_lamps = (_get_possible_lamps(lamps[side], side in colour_dark_sides) for side in SIDES)
    priorities: tuple[SideOutcome, ...] = (*SIDES, "none") if priority == "unknown" else (priority,)
    points = {
        _award_known_point({"left": left, "right": right}, candidate)
        for left, right, candidate in product(left_lamps, right_lamps, priorities)
    }
    return points.pop() if len(points) == 1 else "unknown"


def is_decided_by_priority(lamps: dict[Side, Lamp]) -> bool:
    """Return whether priority can affect the point: neither lamp is dark, and not both are off target."""
    return "none" not in lamps.values() and set(lamps.values()) != {"off_target"}


def _get_possible_lamps(lamp: Lamp, is_colour_dark: bool) -> tuple[Lamp, ...]:
    if lamp != "unknown":
        return (lamp,)
    return ("off_target", "none") if is_colour_dark else ("on", "off_target", "none")


def _award_known_point(lamps: dict[Side, Lamp], priority: SideOutcome) -> SideOutcome:
    lit_sides = [side for side in SIDES if lamps[side] != "none"]
    counted_side = next((side for side in lit_sides if len(lit_sides) == 1 or side == priority), None)
    return counted_side if counted_side and lamps[counted_side] == "on" else "none"

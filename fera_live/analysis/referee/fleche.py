"""At sabre the flèche is forbidden: the offender's hit is annulled, and the opponent's stands (t.101.5)."""

from collections.abc import Collection

from fera_live.analysis.referee.rules import MAX_EXCHANGE_GAP_S
from fera_live.bus.messages import Touch
from fera_live.core.fencing import SIDES, Lamp, Side, Timeline


def find_fleche_sides(moves: Timeline, touch: Touch) -> list[Side]:
    """Return the sides with a lamp that began a flèche before it, in the exchange that led to the hit."""
    aligned = touch.align_to_video()
    return [
        side
        for side in SIDES
        if side in aligned.lamp_s
        and any(
            "fleche" in move.moves
            and move.start_s < aligned.lamp_s[side]
            and move.end_s > aligned.time_s - MAX_EXCHANGE_GAP_S
            for move in moves[side]
        )
    ]


def annul_hits(lamps: dict[Side, Lamp], sides: Collection[Side]) -> dict[Side, Lamp]:
    return {side: "none" if side in sides else lamp for side, lamp in lamps.items()}

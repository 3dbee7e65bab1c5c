"""Events that determine a bout's result. A bout is stored as its event log, so undo deletes an event.

The tags and field names are persisted in `acts.act` and shared with the page.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from fera_live.core.fencing import Priority, Side

Decision = Priority | Literal["annulled"]
CardColour = Literal["yellow", "red", "black"]
Score = dict[Side, int]
ClipTime = Annotated[float, Meta(ge=0)]  # seconds from the first frame of a touch's replay


class DecisionEvent(Struct, frozen=True, tag="Decide"):
    touch: int  # `touches.id`
    decision: Decision | None  # None withdraws the previous decision
    by: Literal["tablet", "box"] = "tablet"


class CardEvent(Struct, frozen=True, tag="Card"):
    side: Side
    colour: CardColour


class PassivityRedEvent(Struct, frozen=True, tag="PassivityRed"):
    """A P-red card for unwillingness to fight: a penalty hit for each fencer at the same moment (t.124)."""


class PointEvent(Struct, frozen=True, tag="Point"):
    """A score change without a touch: a penalty such as crossing the rear line, or a manual correction."""

    side: Side
    change: Literal[1, -1]


class AppealEvent(Struct, frozen=True, tag="Appeal"):
    side: Side
    upheld: bool


class DrawEvent(Struct, frozen=True, tag="Draw"):
    """The drawing of lots: `side` wins if nobody scores in the extra minute."""

    side: Side


class BoxScoreEvent(Struct, frozen=True, tag="BoxScore"):
    """The score reported by a scoring box. It replaces the computed score."""

    score: Score


class ChangeEndsEvent(Struct, frozen=True, tag="ChangeEnds"):
    """A change of ends reported by a scoring box. Sides in each event refer to the ends in effect at its time."""


class CorrectionEvent(Struct, frozen=True, tag="Correct"):
    """Overrides a touch's lamps, its hit time, or both. Setting both lamps to "none" removes the touch."""

    touch: int  # `touches.id`
    lamps: dict[Side, Literal["on", "off_target", "none"]] = {}
    clip_time_s: ClipTime | None = None  # corrected hit time
    withdraws_decision: bool = False  # set by the store if the new lamps contradict the decision


class AddTouchEvent(Struct, frozen=True, tag="AddTouch"):
    """A missed touch: at `clip_time_s` in the replay of `neighbour`, else before `neighbour`, else at the end."""

    neighbour: int | None = None
    clip_time_s: ClipTime | None = None

    def __post_init__(self) -> None:
        if self.clip_time_s is not None and self.neighbour is None:
            raise ValueError("clip_time_s requires neighbour, the touch whose replay it refers to")


RefereeEvent = (
    DecisionEvent
    | CardEvent
    | PassivityRedEvent
    | PointEvent
    | AppealEvent
    | DrawEvent
    | CorrectionEvent
    | AddTouchEvent
)
BoutEvent = RefereeEvent | BoxScoreEvent | ChangeEndsEvent

"""Fencing domain types and constants, shared by all stages and file formats."""

from typing import Literal, get_args

from msgspec import Struct

Side = Literal["left", "right"]
Weapon = Literal["foil", "sabre"]
Lamp = Literal["on", "off_target", "none", "unknown"]
Blade = Literal["4", "6", "7", "8", "other"]
Move = Literal[
    "step_forward",
    "step_backward",
    "half_step_forward",
    "half_step_backward",
    "lunge",
    "fleche",
    "wait",
    "parry",
    "beat",
    "counterattack",
    "fake",
    "hit",
]
Priority = Side | Literal["none"]
AbstainReason = Literal["too_soon", "untimed", "doubtful_tone", "end_of_time"]
Language = Literal["en", "fr"]
# The referee's names for offensive actions.
ActionName = Literal[
    "attack",
    "compound_attack",
    "beat_attack",
    "attack_on_preparation",
    "riposte",
    "counter_riposte",
    "remise",
    "redoublement",
    "reprise",
    "stop_hit",
    "point_in_line",
    "counterattack",
    "preparation",
]
ActionFailure = Literal["is_parried", "is_deflected", "falls_short", "breaks_off"]
ActionEvent = Literal["starts", "takes_over"] | ActionFailure

SIDES: tuple[Side, Side] = ("left", "right")
PRIORITIES: tuple[Priority, ...] = (*SIDES, "none")
OPPONENT: dict[Side, Side] = {"left": "right", "right": "left"}
BLADES: tuple[Blade, ...] = get_args(Blade)
MOVES: tuple[Move, ...] = get_args(Move)
FOOTWORK = MOVES[: MOVES.index("parry")]
MAX_SLOW_MOTION = 64  # upper limit on a recording's playback duration divided by its real duration
HALT_S = 2.0  # approximate lamp hold time of a scoring box; a hit within it does not start a new touch


class Segment(Struct, frozen=True):
    """One fencer's moves and blade line from `start_s` to `end_s`."""

    start_s: float
    end_s: float
    moves: tuple[Move, ...]
    blade: Blade = "other"
    confidence: float = 1.0


Timeline = dict[Side, list[Segment]]


class TraceEvent(Struct, frozen=True):
    """One step of a rule trace: an `event` of the `action` of `side`, and the `priority` after it."""

    time_s: float
    side: Side
    action: ActionName
    event: ActionEvent
    priority: Priority
    articles: tuple[str, ...]

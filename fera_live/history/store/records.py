"""Read models of bouts and touches. Their wire names are shared with the page and the exports."""

import unicodedata
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from fera_live.analysis.referee.scoring import SideOutcome
from fera_live.core.fencing import Lamp, Priority, Side, Weapon
from fera_live.history.bout.bout_format import BoutFormat, BoutKind
from fera_live.history.bout.clock import BoutClock
from fera_live.history.bout.events import Decision, RefereeEvent, Score
from fera_live.history.bout.score_sheet import ScoreSheet
from fera_live.history.store.opinion import ReviewerOpinion

MAX_NAME_LENGTH = 60
FencerName = Annotated[str, Meta(max_length=MAX_NAME_LENGTH)]


class NotFoundError(Exception):
    """The bout, touch or clip does not exist. Another client may have deleted it."""


class BoutDetails(Struct, forbid_unknown_fields=True):
    left: FencerName = ""
    right: FencerName = ""
    kind: BoutKind = "practice"
    trainee: bool = False

    def __post_init__(self) -> None:
        self.left, self.right = _normalize_whitespace(self.left), _normalize_whitespace(self.right)

    def create_anonymous_copy(self) -> BoutDetails:
        return BoutDetails(kind=self.kind, trainee=self.trainee)


class Suggestion(Struct, frozen=True):
    """The subset of `Call` that is displayed: it omits the moves and the rule trace."""

    point: SideOutcome
    priority: SideOutcome
    predicted_priority: Priority = field(name="lean")
    confidence: float
    call: str
    explanation: str
    articles: tuple[str, ...]
    review: bool


class TouchRecord(Struct, frozen=True):
    """A touch, filled in as the lamps, the call and the clip arrive. A record with no lit lamp is a replay mark."""

    id: int
    number: int  # position in the bout, from 1
    run: str
    weapon: Weapon  # of the run
    timestamp: float = field(name="at")  # Unix time
    time_s: float  # run time of the first lamp
    hit_time_s: float | None  # None if unknown
    position_s: float | None  # playback position of the first lamp; None unless the bout is from a video file
    clock: BoutClock
    lamps: dict[Side, Lamp]
    contested: bool  # the point depends on the priority
    hidden: bool  # the suggestion is withheld, in trainee or shadow mode
    shadowed: bool  # the suggestion is withheld by shadow mode
    suggestion: Suggestion | None
    opinion: ReviewerOpinion | None
    clip: str | None  # file name; None before the clip is saved and after it is deleted
    replay_start_s: float = field(name="opens_s")  # clip time at which playback starts
    decided: Decision | None
    decided_by: str | None
    trainee_call: Decision | None
    overruled: bool
    score: Score  # after this touch
    is_added: bool  # by the referee
    is_removed: bool  # by the referee; a removed touch is also a mark
    needs_call: bool  # corrected or added, and not yet rejudged
    last_correction: int | None  # id of the latest correction event
    is_swapped: bool = False  # the fencers have since changed ends, so its left side is the bout's right side
    is_clip_partial: bool = False  # frames are missing from the phrase

    @property
    def is_mark(self) -> bool:
        return set(self.lamps.values()) == {"none"}

    @property
    def correction(self) -> Literal["removed", "added", "corrected"] | None:
        if self.is_removed:
            return "removed"
        return "added" if self.is_added else "corrected" if self.last_correction else None


class AgreementCounts(Struct, frozen=True):
    agreed: int
    suggested: int


class ShadowAgreement(AgreementCounts, frozen=True):
    touches: int  # number of decided touches, including abstentions


class LastEvent(Struct, frozen=True):
    id: int
    event: RefereeEvent = field(name="act")


class SourceVideo(Struct, frozen=True):
    """The video file that a bout was analysed from. Schema 3 stored neither `size_bytes` nor `touch_count`."""

    size_bytes: int | None = None
    slow_motion: float = 1.0
    touch_count: int | None = None  # total detected, which is known before any touch is analysed
    is_complete: bool = False  # False during the analysis, and after an interruption
    is_damaged: bool = False  # corrupt or truncated, so touches may be missing


class BoutRecord(Struct, frozen=True):
    id: int
    source: str
    started: float  # Unix time
    details: BoutDetails
    format: BoutFormat
    clock: BoutClock
    sheet: ScoreSheet
    last_event: LastEvent | None = field(name="last_act")  # the event that undo deletes
    touches: list[TouchRecord]
    touch_count: int
    overruled_count: int
    video: SourceVideo | None


def _normalize_whitespace(name: str) -> str:
    """Collapse each run of whitespace and control characters to one space."""
    characters = (" " if unicodedata.category(character) == "Cc" else character for character in name)
    return " ".join("".join(characters).split())

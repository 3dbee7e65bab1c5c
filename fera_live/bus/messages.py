"""The messages that stages exchange. Times are in seconds on the run's clock, which is 0 at the first frame."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, Self

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from fera_live.core.fencing import SIDES, Lamp, Priority, Side, Timeline, TraceEvent
from fera_live.core.piste_profile import Profile

HitSource = Literal["box", "picture", "buzzer", "key"]

MAX_FRAME_PIXELS = 1280 * 720  # capture downscales a larger frame to this area
LIVENESS_TIMEOUT_S = 1.5  # a camera, box or process with no message for this long is reported as lost
EXPIRY_TOLERANCE_S = 2.0  # maximum offset between the tablet's bout clock and that of a box with no data link
MAX_OUTAGE_S = 6.0  # a lamp that is dark before an outage of up to this length, and lit after it, counts as a hit


def generate_id() -> str:
    return secrets.token_hex(8)


class Message(Struct, frozen=True):
    pass


class TimedMessage(Message, frozen=True):
    """An element of a stream. `t` is also the sender's watermark: it has processed its input up to that time."""

    t: float


class DurableMessage(Message, frozen=True):
    """A message that is journaled before it is published, at most once for each type and `key`."""

    id: str

    @property
    def key(self) -> str:
        return self.id


class RevisableMessage(DurableMessage, frozen=True, kw_only=True):
    """A durable message that is superseded by one with the same `id` and a higher `revision`."""

    revision: int = 0

    @property
    def key(self) -> str:
        return f"{self.id}/{self.revision}"


class Tick(TimedMessage, frozen=True):
    """The current time, injected by the runner because stages have no clock. `t` is infinite after a recording."""


class SystemResumed(TimedMessage, frozen=True):
    """Injected by the live runner when the system has resumed from suspend, at `t`."""


class Frame(TimedMessage, frozen=True):
    pixels: np.ndarray  # (height, width, 3) BGR, at most MAX_FRAME_PIXELS
    size: tuple[int, int]  # (width, height) of the source, before downscaling


class StartupPreview(Message, frozen=True):
    """A downscaled frame for the page, sent while the networks load and before the run's clock starts."""

    pixels: np.ndarray


class Poses(TimedMessage, frozen=True):
    xy: np.ndarray  # (2, 17, 2) left then right fencer, in source pixels, NaN where not visible
    score: np.ndarray  # (2, 17)
    camera_x: float = 0.0  # add to x to compensate for the camera's pan


class Moves(TimedMessage, frozen=True):
    finalized: Timeline  # segments that became final in this step; each is sent once
    provisional: Timeline  # segments that the open windows would yield if they closed now
    motion: np.ndarray  # (2, 26) joints, travel and distance in this step; NaN where not visible
    keypoint_confidence: tuple[float, ...] = (1.0, 1.0)  # the pose model's mean limb score for each fencer


def join_moves(messages: Sequence[Moves]) -> Timeline:
    """Return the finalized segments of consecutive `messages`, followed by the provisional segments of the last."""
    timelines = [moves.finalized for moves in messages] + [moves.provisional for moves in messages[-1:]]
    return {side: [segment for timeline in timelines for segment in timeline[side]] for side in SIDES}


class Lamps(TimedMessage, frozen=True):
    """The lamps that are lit, before the touch closes."""

    lit: dict[Side, Lamp]
    is_weapon_test: bool = field(name="test", default=False)  # lit during a `Pause`, so no touch follows


class LampVisibility(TimedMessage, frozen=True):
    """The lamps' state in the frame at `t`. It is sent after any hits in that frame."""

    watermark_s: float  # every hit before this time has been sent
    # For each dark side, the start of its uninterrupted dark interval: for all its lamps, and for its coloured lamp.
    dark_since_s: dict[Side, float] = {}
    colour_dark_since_s: dict[Side, float] = {}
    is_box_lost: bool = False  # the lamp regions are no longer aligned with the box or the overlay


class Scoreboard(TimedMessage, frozen=True):
    """The score, clock and cards that a scoring box displays."""

    score: dict[Side, int]
    clock_s: float | None = None  # None if the box reports no clock
    running: bool = False
    resting: bool = False
    period: int | None = None
    draw: Side | None = None
    red_cards: dict[Side, int] = {}
    names: dict[Side, str] = {}
    lamp_s: float | None = None  # the time of the most recent lamp
    is_red_count_full: dict[Side, bool] = {}  # that side's count in `red_cards` is at the protocol's maximum

    @property
    def is_fencing(self) -> bool:
        return self.running and not self.resting


class BoxStatus(TimedMessage, frozen=True):
    """The box's heartbeat. `t` is its watermark: every hit that it reported before `t` has been sent."""

    contacts_s: tuple[float, ...] | None = None  # blade contacts of the last few seconds; None if not reported
    lit: dict[Side, Lamp] | None = None  # None before the first lamp report


class MicrophoneHeartbeat(TimedMessage, frozen=True):
    """The microphone is delivering samples."""


class Tone(TimedMessage, frozen=True):
    """A steady tone that started at `t`."""

    pitch_hz: int
    level_db: float
    duration_s: float = 0.0  # capped at the detector's measurement limit
    is_clear: bool = True  # False if it could be a voice, a ringing blade or noise


class Hit(DurableMessage, frozen=True):
    """The onset of one lamp."""

    time_s: float
    side: Side
    lamp: Lamp
    source: HitSource
    untimed: bool = False  # the onset was during an outage, and `time_s` is the end of that outage
    is_doubtful: bool = False  # detected from a tone that may not be this piste's buzzer

    @classmethod
    def from_lamp(cls, time_s: float, side: Side, lamp: Lamp, source: HitSource, untimed: bool = False) -> Self:
        return cls(f"{time_s:.3f} {side} {lamp}", time_s, side, lamp, source, untimed)


class Touch(RevisableMessage, frozen=True):
    """The hits of one halt."""

    time_s: float  # the onset of the first lamp
    lamps: dict[Side, Lamp]
    lamp_s: dict[Side, float]  # onset times, only for the sides that lit
    contacts_s: tuple[float, ...] | None = None  # blade contact times; None if unknown
    untimed: bool = False  # copied from the first hit
    # The recording was trimmed to this phrase, so it contains the complete phrase however short it is.
    is_pre_trimmed: bool = field(name="whole", default=False)
    colour_dark_sides: tuple[Side, ...] = ()  # sides with an unknown lamp that can only be off target or dark
    delay_s: float = 0.0  # the video's lag behind the lamps; negative for an overlay that lights late
    is_doubtful: bool = False  # copied from the first hit

    @property
    def hit_time_s(self) -> float:
        """The time of the first hit in the video."""
        return self.time_s + self.delay_s

    def align_to_video(self) -> Self:
        """Return a copy with its lamp times on the video's clock, which `contacts_s` already uses."""
        lamp_s = {side: time_s + self.delay_s for side, time_s in self.lamp_s.items()}
        return replace(self, time_s=self.hit_time_s, lamp_s=lamp_s, delay_s=0.0)

    @classmethod
    def from_hits(cls, hits: dict[Side, tuple[Lamp, float]]) -> Self:
        """`hits` maps a side to (lamp, time_s). The id is the time, so rebuilding after a restart is idempotent."""
        lamp_s = {side: time_s for side, (_, time_s) in hits.items()}
        lamps: dict[Side, Lamp] = {side: hits[side][0] if side in hits else "none" for side in SIDES}
        first_lamp_s = min(lamp_s.values())
        return cls(f"{first_lamp_s:09.3f}", first_lamp_s, lamps, lamp_s)


class Call(RevisableMessage, frozen=True):
    """The suggestion for the touch with the same id and revision."""

    time_s: float
    lamps: dict[Side, Lamp]
    priority: Side | Literal["none", "unknown"]  # "unknown" is an abstention
    predicted_priority: Priority = field(name="lean")  # the argmax, before the abstention threshold is applied
    confidence: float  # the probability of `predicted_priority`
    point: Side | Literal["none", "unknown"]
    call: str
    articles: tuple[str, ...]
    explanation: str
    review: bool  # the ensemble's members disagree, or the language model disagrees with `predicted_priority`
    disagreement: float
    moves: Timeline
    trace: list[TraceEvent]
    explained_by: Literal["rules", "model"] = "rules"
    lm_prediction: Priority | None = field(name="lm_lean", default=None)
    hit_time_s: float | None = None  # the end of the judged phrase; None in older stored calls, where it is `time_s`
    missing_sides: tuple[Side, ...] = field(name="unseen", default=())  # fencers not visible before the hit


class Explanation(RevisableMessage, frozen=True):
    """Sent after every `Call`, with the same id and revision."""

    text: str
    by: Literal["rules", "model"]
    decision: Priority | None  # the language model's prediction, if any

    @classmethod
    def from_call(cls, call: Call, decision: Priority | None = None) -> Self:
        return cls(call.id, call.explanation, "rules", decision, revision=call.revision)

    def apply_to_call(self, call: Call) -> Call:
        review = call.review or self.decision not in (None, call.predicted_priority)
        return replace(call, explanation=self.text, explained_by=self.by, lm_prediction=self.decision, review=review)


class ReplayRequest(DurableMessage, frozen=True):
    """The referee's request for a replay of the seconds before `time_s`, without a touch."""

    time_s: float


class Clip(Struct, frozen=True):
    """The metadata of a saved video clip."""

    frames_s: list[float]  # the timestamp of each frame
    size: tuple[int, int]  # (width, height) of the source, which is the coordinate space of the poses


class Replay(DurableMessage, frozen=True):
    """The clip for the `Touch` or `ReplayRequest` with the same id."""

    clip: Clip | None  # None if there were no frames to save


class Pause(DurableMessage, frozen=True):
    """Lamps that light from `time_s` to `until_s` are weapon tests. It supersedes any earlier pause."""

    time_s: float
    until_s: float


class ClockExpiry(DurableMessage, frozen=True):
    """The bout clock will reach zero at `time_s`, at which a box sounds its buzzer."""

    time_s: float


class ProfileChanged(DurableMessage, frozen=True):
    """The piste's new profile. The initial one is sent before any worker starts."""

    profile: Profile


class RunStarted(DurableMessage, frozen=True):
    """All workers are ready, and the run's clock starts."""

    origin: float  # see `SessionClock.origin`


class SourceFinished(DurableMessage, frozen=True):
    """A recorded source has reached its end."""

    time_s: float


class DeviceErrorReport(RevisableMessage, frozen=True):
    """An error in `process` that the user can fix. `id` is the error message; each occurrence has a new revision."""

    process: str


class DeviceRecovered(DurableMessage, frozen=True):
    """The device of `process` delivers data again after a `DeviceErrorReport`."""

    process: str


class Heartbeat(Message, frozen=True):
    """A worker's liveness signal, with its metrics since the previous one."""

    process: str
    busy_ms: list[float]  # the processing time of each frame
    delay_ms: list[float]  # the latency of each frame, from capture to the end of processing
    dropped: int  # the number of frames or poses dropped


class WorkerRestarting(Message, frozen=True):
    """The supervisor is restarting `process` after a crash or a hang."""

    process: str


class ClientConnected(Message, frozen=True):
    """At least one browser is connected to the page."""


def merge_explanations(messages: Iterable[Message]) -> Iterator[Message]:
    """Buffer each `Call` and yield it joined with its `Explanation`, for append-only output.

    Calls that are still buffered when `messages` ends or raises are yielded unchanged.
    """
    pending_calls: dict[str, Call] = {}
    try:
        for message in messages:
            if isinstance(message, Call):
                pending_calls[message.key] = message
            elif isinstance(message, Explanation):
                yield message.apply_to_call(pending_calls.pop(message.key))
            else:
                yield message
    except Exception:
        yield from pending_calls.values()
        raise
    yield from pending_calls.values()

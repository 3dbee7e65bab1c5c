"""The state that the display stage and the web server share across threads, and the page's control requests."""

from collections.abc import Callable
from queue import Queue
from threading import Event
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from fera_live.bus.messages import Lamps, Tone
from fera_live.core.fencing import Side
from fera_live.core.piste_profile import Profile
from fera_live.history.bout.clock import BoutClock
from fera_live.history.store.records import AgreementCounts, BoutRecord
from fera_live.web.display.bout_writer import BoutWriter
from fera_live.web.display.preview import Preview


class DisplayStatus(Struct, frozen=True):
    """The frequently changing part of the view. The page's JavaScript reads these fields by their wire names."""

    now_s: int = 0
    problems: tuple[str, ...] = ("starting",)  # keys of the `problem` translations
    camera_fps: int = 0
    pose_fps: int = field(name="fps", default=0)
    lamps: Lamps | None = None  # lit lamps that are not yet a touch, or are a weapon test
    age_s: int | None = None  # of the newest touch, if it belongs to this run
    is_current: bool = field(name="current", default=False)  # `LiveBout.is_current` for the newest touch
    decision_touch_id: int | None = field(name="deciding", default=None)  # the touch that a decision would apply to
    tone: Tone | None = None  # the loudest clear tone of the current pause, used to calibrate the buzzer
    box_error: str | None = field(name="trouble", default=None)  # the box process's latest error message
    is_paused: bool = field(name="paused", default=False)
    clock: BoutClock = BoutClock()
    box_keeps_score: bool = field(name="boxed", default=False)


class DisplayView(Struct, frozen=True):
    """Everything that the page shows, except images. A client receives every field once, then only changed fields."""

    status: DisplayStatus = DisplayStatus()
    bout: BoutRecord | None = None
    agreement: AgreementCounts | None = None  # with the suggestions: the trainee's in trainee mode, else all referees'
    profile: Profile | None = None


class KeyHit(Struct, tag="Key"):
    side: Side
    lamp: Literal["on", "off_target"]


class ReplayControl(Struct, tag="ReplayNow"):
    pass


class PauseControl(Struct, tag="PauseFor"):
    seconds: Annotated[float, Meta(ge=0)] | None  # None pauses indefinitely, and 0 ends a pause


class RunClockControl(Struct, tag="RunClock"):
    running: bool


class SetClockControl(Struct, tag="SetClock"):
    period: Annotated[int, Meta(ge=1, le=9)]
    left_s: Annotated[float, Meta(ge=0, le=600)]


Control = KeyHit | ReplayControl | PauseControl | RunClockControl | SetClockControl


class SharedDisplayState:
    """The stage replaces `view` atomically and consumes `controls`. The server reads `view` and fills `controls`."""

    def __init__(self, writer: BoutWriter) -> None:
        self.writer = writer  # requests modify the live bout through it
        self.view = DisplayView()
        self.preview = Preview()
        self.controls: Queue[Control | Profile] = Queue()  # `task_done` follows the journalling of a control's messages
        self.started = Event()  # set once the stage has received a timestamp
        self.subscribers: set[Callable[[], object]] = set()  # one thread-safe wake-up callback per WebSocket

    def notify_subscribers(self) -> None:
        for notify in self.subscribers.copy():
            notify()

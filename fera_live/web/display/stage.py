"""The display stage: turns bus messages into the page's view, and the page's controls into bus messages."""

import math
from collections.abc import Iterator

from msgspec.structs import replace

from fera_live.bus import messages as m
from fera_live.bus.stage import Stage
from fera_live.core.piste_profile import Profile
from fera_live.history.store.recovery.failover import FailoverStore
from fera_live.history.store.writer_stage import HistoryWriter
from fera_live.web.display.bout_writer import BoutWriter
from fera_live.web.display.health import HealthMonitor
from fera_live.web.display.shared_state import (
    Control,
    DisplayStatus,
    DisplayView,
    KeyHit,
    PauseControl,
    ReplayControl,
    RunClockControl,
    SetClockControl,
    SharedDisplayState,
)

STATUS_TYPES = (
    m.StartupPreview,
    m.LampVisibility,
    m.BoxStatus,
    m.MicrophoneHeartbeat,
    m.Tone,
    m.DeviceErrorReport,
    m.Heartbeat,
    m.WorkerRestarting,
    m.SystemResumed,
)
LAMP_DISPLAY_S = 4.0  # how long lamps are shown if no touch follows them
CLIENT_ANNOUNCE_INTERVAL_S = 0.25  # between `ClientConnected` messages
STARTUP_QUEUE_S = 0.3  # a key hit this soon after a restart may have been queued during it, so its time is unknown


class DisplayStage(Stage):
    """Runs the bout clock and publishes `shared_state.view`. All store I/O is delegated to `writer`."""

    inputs = (
        m.Frame,
        *HistoryWriter.inputs,
        m.Lamps,
        *STATUS_TYPES,
        m.Scoreboard,
        m.Pause,
        m.ProfileChanged,
        m.SourceFinished,
        m.Tick,
    )
    timed_input = m.Frame
    droppable_input = m.Frame
    max_lag_s = 0.1

    def __init__(self, process_names: list[str], store: FailoverStore, run: str, is_box_replayed: bool = False) -> None:
        """Monitor the heartbeats of `process_names`. `is_box_replayed` means that a box recording replaces the box."""
        self.writer = BoutWriter(store, run, self._publish_view)
        self.shared_state = SharedDisplayState(self.writer)
        self._live_bout = self.writer.live_bout
        self._run_name = run
        self._health = HealthMonitor(process_names, is_box_replayed)
        self._box_is_fencing = False
        self._lamps: m.Lamps | None = None
        self._tone: m.Tone | None = None
        self._box_error: str | None = None
        self._profile: Profile | None = None
        self._halt_s = -math.inf
        self._paused_until_s = -math.inf
        self._announced_s = -math.inf
        self._expiry_s = -math.inf

    def handle_message(self, message: m.Message) -> Iterator[m.Message]:
        controls = [self.shared_state.controls.get() for _ in range(self.shared_state.controls.qsize())]
        with self._live_bout.lock:
            has_new_image = self._observe_message(message)
            now_s = self._health.now_s
            outputs = [output for control in controls for output in self._translate_control(control, now_s)]
            # A clock start ends a pause: no weapon test runs with the clock, and a forgotten pause would lose touches.
            if self._detect_clock_start(message, controls) and now_s < self._paused_until_s:
                outputs.append(m.Pause(m.generate_id(), now_s, now_s))
            self._update_bout(message, controls, now_s)
            outputs += self._announce_expiry(now_s)
        self.writer.advance_time(now_s)
        self._publish_view(has_new_image)
        yield from outputs
        for _ in controls:
            self.shared_state.controls.task_done()
        if now_s:
            self.shared_state.started.set()
        if self.shared_state.subscribers and now_s - self._announced_s >= CLIENT_ANNOUNCE_INTERVAL_S:
            self._announced_s = now_s
            yield m.ClientConnected()

    def _publish_view(self, has_new_image: bool = False) -> None:
        with self._live_bout.lock:
            view = DisplayView(
                self._build_status(self._health.now_s), self._live_bout.bout, self._live_bout.agreement, self._profile
            )
            if has_new_image or view != self.shared_state.view:
                self.shared_state.view = view
                self.shared_state.notify_subscribers()

    def _observe_message(self, message: m.Message) -> bool:
        """Update the health, preview and status fields from `message`. Return whether there is a new preview image."""
        if isinstance(message, m.Frame | m.Tick | m.SystemResumed):
            self._health.advance_time(message.t)
        self._health.record_message(message)
        match message:
            case m.Frame():
                return self.shared_state.preview.add_frame(message)
            case m.StartupPreview():
                return self.shared_state.preview.add_startup_preview(message)
            case m.Poses():
                return self.shared_state.preview.add_poses(message)
            case m.Lamps():
                self._lamps = message
            case m.Pause():
                self._paused_until_s = message.until_s
                self._tone = None
            case m.Tone(is_clear=True) if message.t < self._paused_until_s:
                self._tone = max(message, self._tone or message, key=lambda tone: tone.level_db)
            case m.ProfileChanged():
                self._profile = message.profile
                self._box_error = None
            case m.DeviceErrorReport(process="box"):
                self._box_error = message.id
        return False

    def _announce_expiry(self, now_s: float) -> Iterator[m.ClockExpiry]:
        """Yield one `ClockExpiry` when the running clock comes within `EXPIRY_TOLERANCE_S` of zero."""
        clock = self._live_bout.clock
        if (
            clock.running
            and clock.remaining_s <= m.EXPIRY_TOLERANCE_S
            and now_s + clock.remaining_s > self._expiry_s + 1
        ):
            self._expiry_s = now_s + clock.remaining_s
            yield m.ClockExpiry(m.generate_id(), self._expiry_s)

    def _detect_clock_start(self, message: m.Message, controls: list[Control | Profile]) -> bool:
        was_fencing = self._box_is_fencing
        if isinstance(message, m.Scoreboard):
            self._box_is_fencing = message.is_fencing
        return RunClockControl(True) in controls or (self._box_is_fencing and not was_fencing)

    def _translate_control(self, control: Control | Profile, now_s: float) -> Iterator[m.Message]:
        match control:
            case KeyHit():
                start_time_s = self._live_bout.start_time_s
                may_be_delayed = start_time_s > STARTUP_QUEUE_S and now_s - start_time_s < STARTUP_QUEUE_S
                yield m.Hit.from_lamp(now_s, control.side, control.lamp, "key", untimed=may_be_delayed)
            case ReplayControl():
                yield m.ReplayRequest(f"mark{now_s:07.1f}", now_s)
            case PauseControl(seconds):
                yield m.Pause(m.generate_id(), now_s, now_s + (math.inf if seconds is None else seconds))
            case Profile():
                yield m.ProfileChanged(m.generate_id(), control)

    def _update_bout(self, message: m.Message, controls: list[Control | Profile], now_s: float) -> None:
        if isinstance(message, m.SystemResumed):
            self._live_bout.handle_system_resume(now_s)
        self._live_bout.advance_time(now_s)
        min_halt_s = max(self._halt_s, now_s - LAMP_DISPLAY_S)
        match message:
            # A `Touch` is read from the journal, so it can arrive before its own `Lamps`.
            case m.Lamps(t=t, is_weapon_test=False) | m.Touch(time_s=t) if t > min_halt_s:
                self._halt_s = t
                self._live_bout.halt_clock(t)
                self.writer.submit_halt(t)
            case m.Scoreboard():
                self.writer.submit_scoreboard(message)
        for control in controls:
            match control:
                case RunClockControl(running):
                    self._live_bout.set_clock_running(running)
                case SetClockControl(period, remaining_s):
                    self._live_bout.set_clock(period, remaining_s)
                case PauseControl(seconds) if seconds != 0:
                    self._live_bout.set_clock_running(False)
        if isinstance(message, HistoryWriter.inputs):
            pending_write = self.writer.history_writer.prepare_write(message)
            if pending_write:
                self.writer.submit_write(pending_write)

    def _build_status(self, now_s: float) -> DisplayStatus:
        recent_touches = [touch for touch in self._live_bout.bout.touches[-3:] if touch.run == self._run_name]
        lamps = self._lamps
        if lamps and (now_s - lamps.t > LAMP_DISPLAY_S or any(lamps.t == touch.time_s for touch in recent_touches)):
            lamps = None
        problems = self._health.list_problems() + self.writer.list_problems()
        status = DisplayStatus(
            int(now_s),
            tuple(problems),
            *self._health.compute_frame_rates(),
            lamps,
            decision_touch_id=self._live_bout.find_decision_touch_id(),
            tone=self._tone,
            box_error=self._box_error,
            is_paused=now_s < self._paused_until_s,
            clock=self._live_bout.clock.round_up_to_second(),
            box_keeps_score=self._live_bout.board is not None,
        )
        newest_touch = next((touch for touch in reversed(recent_touches) if not touch.is_removed), None)
        if not (newest_touch and now_s):
            return status
        return replace(
            status, age_s=int(max(0, now_s - newest_touch.time_s)), is_current=self._live_bout.is_current(newest_touch)
        )

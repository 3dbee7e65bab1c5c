"""Writes a live run's configuration and touches to the log. No call is logged, as shadow and trainee mode hide it."""

import logging
import time
from pathlib import Path

from fera_live.bus.messages import Call, Heartbeat, Message, ProfileChanged, Replay, Touch
from fera_live.core.clock import SessionClock
from fera_live.core.log import log_event
from fera_live.core.piste_profile import Profile
from fera_live.core.system_info import describe_libraries
from fera_live.runtime.live.settings import LiveSettings, RunContext


class RunLog:
    def __init__(self, run: RunContext) -> None:
        self._run = run
        self._close_times_s: dict[str, float] = {}  # monotonic, by the key of each touch that has no call yet

    def log_libraries(self) -> None:
        """Call this once start-up has ended, which reading the versions would delay."""
        log_event("libraries: %s", describe_libraries())

    def log_configuration(self) -> None:
        if config := self._run.inference_config:
            log_event("back end: %s, pose model: %s", config.backend, "built-in" if config.is_built_in else "external")
        else:
            log_event("back end: none, poses are simulated")
        call_config = self._run.settings.call_config
        log_event("weapon: %s, speed: %g", call_config.weapon, self._run.settings.speed)

    def log_message(self, message: Message, clock: SessionClock | None) -> None:
        match message:
            case ProfileChanged():
                log_event("devices: %s", _describe_devices(self._run.settings, message.profile))
            case Touch():
                self._close_times_s[message.key] = time.monotonic()
            case Call() if clock and message.key in self._close_times_s:
                log_event(
                    "touch %s: lamps %s/%s, called %.0f ms after its first lamp and %.0f ms after it closed",
                    message.key,
                    message.lamps["left"],
                    message.lamps["right"],
                    1000 * (clock.get_run_time() - message.time_s) / self._run.settings.speed,
                    1000 * (time.monotonic() - self._close_times_s.pop(message.key)),
                )
            case Replay():
                log_event("replay %s: %s", message.id, "saved" if message.clip else "no video", level=logging.DEBUG)
            case Heartbeat() if message.dropped:
                log_event("the %s process dropped %d frames", message.process, message.dropped, level=logging.DEBUG)


def _describe_devices(settings: LiveSettings, profile: Profile) -> str:
    """Return the kind of each device. Its name, path or address could identify a person or hold a password."""
    match settings.source:
        case None | int():
            video = f"webcam {profile.camera}"
        case Path():
            video = "file"
        case str():
            video = "stream"
        case _:
            video = "simulated"
    box = "recording" if settings.box_recording else profile.box.partition(":")[0] if profile.box else "none"
    microphone = "on" if profile.microphone else "none"
    return f"video {video}, box {box}, microphone {microphone}, lamp regions {len(profile.lamps)}"

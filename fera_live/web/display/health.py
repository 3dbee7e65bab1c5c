"""Liveness of the camera, the devices and the worker processes, and the visibility of both fencers."""

import math
from collections import deque

import numpy as np

from fera_live.bus.messages import (
    LIVENESS_TIMEOUT_S,
    BoxStatus,
    Frame,
    Heartbeat,
    LampVisibility,
    Message,
    MicrophoneHeartbeat,
    Poses,
    ProfileChanged,
    SourceFinished,
    WorkerRestarting,
)
from fera_live.core.fencing import SIDES

DEVICE_PROBLEMS = {"box": "no_box", "microphone": "no_sound"}  # process name to problem key


class HealthMonitor:
    def __init__(self, process_names: list[str], is_box_replayed: bool) -> None:
        self._is_box_replayed = is_box_replayed
        self._last_signal_s: dict[str, float] = {}  # by problem key, for the devices in use
        self.now_s = 0.0
        self._start_time_s = 0.0
        self._last_heartbeat_s: dict[str, float | None] = dict.fromkeys(process_names, 0.0)  # None during a restart
        self._last_visible_s = np.full(len(SIDES), -math.inf)
        self._frame_times_s: deque[float] = deque(maxlen=60)
        self._pose_times_s: deque[float] = deque(maxlen=60)
        self._lamps_lost_s = -math.inf  # the latest frame's time, if the lamp regions were off the box in it
        self._is_finished = False

    def advance_time(self, t: float) -> None:
        # Timeouts count from the first timestamp, so a restarted display does not report the other processes as down.
        self._start_time_s = self._start_time_s or t
        self.now_s = max(self.now_s, t)

    def record_message(self, message: Message) -> None:
        match message:
            case Frame():
                _append_timestamp(self._frame_times_s, message.t)
            case Poses():
                _append_timestamp(self._pose_times_s, message.t)
                self._last_visible_s[np.isfinite(message.xy).any((1, 2))] = message.t
            case LampVisibility():
                self._lamps_lost_s = message.t if message.is_box_lost else -math.inf
            case BoxStatus():
                self._last_signal_s[DEVICE_PROBLEMS["box"]] = self.now_s
            case MicrophoneHeartbeat():
                self._last_signal_s[DEVICE_PROBLEMS["microphone"]] = self.now_s
            case ProfileChanged(profile=profile):
                devices = {"no_box": profile.box or self._is_box_replayed, "no_sound": profile.microphone}
                self._last_signal_s = {
                    name: self._last_signal_s.get(name, -math.inf) for name in devices if devices[name]
                }
            case Heartbeat() if message.process in self._last_heartbeat_s:
                self._last_heartbeat_s[message.process] = self.now_s
            case WorkerRestarting(process=name) if name in self._last_heartbeat_s:
                self._last_heartbeat_s[name] = None
            case WorkerRestarting(process=name) if name in DEVICE_PROBLEMS:
                self._last_signal_s[DEVICE_PROBLEMS[name]] = -math.inf
            case SourceFinished():
                self._is_finished = True

    def compute_frame_rates(self) -> tuple[int, int]:
        """Return the camera's frame rate and the pose rate, in fps. Each is 0 once its stream has timed out."""
        return self._compute_rate(self._frame_times_s), self._compute_rate(self._pose_times_s)

    def list_problems(self) -> list[str]:
        """Return the current problems, as keys of the `problem` translations."""
        if not self.now_s:
            return ["starting"]
        cutoff_s = self.now_s - LIVENESS_TIMEOUT_S
        problems = [name for name, t in self._last_signal_s.items() if t < cutoff_s]
        # While the box's data link is alive, the lamp regions are unused.
        if self._last_signal_s.get(DEVICE_PROBLEMS["box"], -math.inf) < cutoff_s <= self._lamps_lost_s:
            problems.append("lamps_lost")
        return problems + self._list_video_problems()

    def _list_video_problems(self) -> list[str]:
        if self._is_finished:
            return ["ended"]
        if self._is_timed_out(self._frame_times_s[-1] if self._frame_times_s else 0):
            return ["no_picture"]
        failed_processes = [name for name, t in self._last_heartbeat_s.items() if t is None or self._is_timed_out(t)]
        missing_sides = [side for side, t in zip(SIDES, self._last_visible_s) if t < self.now_s - LIVENESS_TIMEOUT_S]
        return failed_processes or (["nobody"] if len(missing_sides) == 2 else [f"no_{side}" for side in missing_sides])

    def _is_timed_out(self, t: float) -> bool:
        return max(t, self._start_time_s) < self.now_s - LIVENESS_TIMEOUT_S

    def _compute_rate(self, times: deque[float]) -> int:
        if len(times) < 2 or self._is_timed_out(times[-1]):
            return 0
        return round((len(times) - 1) / max(times[-1] - times[0], math.ulp(1)))


def _append_timestamp(times: deque[float], t: float) -> None:
    if times and t - times[-1] > LIVENESS_TIMEOUT_S:
        times.clear()  # exclude an outage from the rate that follows it
    times.append(t)

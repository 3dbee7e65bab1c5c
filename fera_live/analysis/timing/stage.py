"""Sets `delay_s` on each live touch that was detected in the video, before the touch is published."""

import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from fera_live.analysis.touch.overlays import is_overlay
from fera_live.analysis.touch.stage import TouchStage
from fera_live.bus import messages as m
from fera_live.bus.stage import Stage
from fera_live.core.piste_profile import Profile

if TYPE_CHECKING:
    from fera_live.analysis.timing.estimator import DelayEstimator

REMEASURE_S = 0.5  # after the first lamp; by then a venue lamp that trails the overlay can be detected


class TimingStage(Stage):
    """Wraps the touch stage and adds no latency: each touch gets an estimate from the frames received so far."""

    inputs = (*TouchStage.inputs, m.Frame)
    timed_input = m.LampVisibility
    droppable_input = m.Frame
    restored_types = TouchStage.restored_types

    def __init__(
        self,
        touch_stage: TouchStage,
        profile: Profile,
        video: Path | None = None,
        is_delay_explicit: bool = False,
        has_box_recording: bool = False,
    ) -> None:
        """`video` is the source, if it is a file. `is_delay_explicit` is true if `--camera-delay` was given."""
        self._touch_stage = touch_stage
        self._video = video
        self._is_delay_explicit = is_delay_explicit
        self._has_box_recording = has_box_recording
        self._profile = profile
        self._estimator: DelayEstimator | None = None
        self._tones: list[m.Tone] = []
        self._video_hit_times_s: set[float] = set()
        self._touches: dict[str, m.Touch] = {}  # the latest revision, by id
        self._restored_touches: list[m.Touch] = []
        self._provisional_ids: list[str] = []  # of touches that are to be measured again
        self._apply_profile(profile)  # so that its imports are done before the process reports that it is ready

    def restore_output(self, message: m.DurableMessage) -> None:
        assert isinstance(message, m.Touch)
        self._touch_stage.restore_output(message)
        self._touches[message.id] = message
        self._restored_touches.append(message)

    def handle_message(self, message: m.Message) -> Iterator[m.Message]:
        match message:
            case m.Frame():
                self._add_frame(message)
                return
            case m.Hit(source="picture"):
                self._video_hit_times_s.add(message.time_s)
            case m.ProfileChanged():
                self._apply_profile(message.profile)
        for output in self._touch_stage.handle_message(message):
            if isinstance(output, m.Touch):
                output = replace(output, delay_s=self._get_delay(output))
                self._touches[output.id] = output
            yield output

    def _get_delay(self, touch: m.Touch) -> float:
        if earlier := self._touches.get(touch.id):
            return earlier.delay_s  # all revisions share one clip
        if touch.time_s not in self._video_hit_times_s:
            return touch.delay_s
        if not self._estimator:
            return self._get_manual_delay() or 0.0
        self._estimator.measure_touch(touch)
        self._provisional_ids.append(touch.id)
        return self._estimator.estimate_delay(touch)

    def _get_manual_delay(self) -> float | None:
        """Return None where the profile's delay is unset, or was measured for a box's data link or a microphone."""
        profile = self._profile
        delay_s = profile.camera_delay_s
        if delay_s == 0:
            return 0.0 if self._is_delay_explicit else None
        if profile.box or self._has_box_recording or (profile.microphone and not self._is_delay_explicit):
            return None
        return delay_s

    def _add_frame(self, frame: m.Frame) -> None:
        if self._estimator:
            self._estimator.add_frame(frame)
            while self._provisional_ids and frame.t >= self._touches[self._provisional_ids[0]].time_s + REMEASURE_S:
                self._estimator.measure_touch(self._touches[self._provisional_ids.pop(0)])

    def _apply_profile(self, profile: Profile) -> None:
        self._profile = profile
        self._estimator = None
        self._provisional_ids = []
        if self._get_manual_delay() is None and is_overlay(profile.lamps):
            # Imported here, so that this process loads OpenCV only for a broadcast.
            from fera_live.analysis.timing.estimator import DelayEstimator
            from fera_live.analysis.timing.recording import read_available_tones

            self._estimator = DelayEstimator(profile.lamps, lambda: self._tones, profile.swap_lamps)
            for touch in self._restored_touches:
                self._estimator.restore_touch(touch)
            if self._video:
                tones = read_available_tones(self._video)
                self._video = None  # so that the audio track is decoded only once
                threading.Thread(target=self._tones.extend, args=[tones], daemon=True).start()

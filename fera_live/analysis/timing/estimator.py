"""Estimates the delay of the video relative to an overlay (positive if it trails), for offline and live runs alike."""

from collections import deque
from collections.abc import Callable, Iterable

from fera_live.analysis.timing.measurement import (
    WINDOW_AFTER_S,
    WINDOW_BEFORE_S,
    DelayMeasurement,
    measure_by_buzzer,
    measure_by_venue_lamps,
)
from fera_live.analysis.timing.pooling import TouchObservation, compute_histogram, pool_delay
from fera_live.analysis.timing.venue_lamps import ChromaSample, sample_frame, select_shot
from fera_live.bus.messages import Frame, Tone, Touch
from fera_live.core.piste_profile import LampRegions

BUFFER_S = WINDOW_BEFORE_S + WINDOW_AFTER_S + 0.5
MIN_FRAME_GAP_S = 0.026  # every other frame at 50 or 60 fps


class DelayEstimator:
    def __init__(self, regions: LampRegions, get_tones: Callable[[], Iterable[Tone]], swap_lamps: bool = False) -> None:
        """`get_tones` is called only for a touch at which no lamp lights in the scene."""
        self._regions = regions
        self._get_tones = get_tones
        self._swap_lamps = swap_lamps
        self._samples: deque[ChromaSample] = deque()
        self._observations: list[TouchObservation] = []
        self._indices: dict[str, int] = {}  # into `_observations`, by touch id

    def add_frame(self, frame: Frame) -> None:
        if not self._samples or frame.t - self._samples[-1].t >= MIN_FRAME_GAP_S:
            self._samples.append(sample_frame(frame.t, frame.pixels))
            while self._samples[0].t < frame.t - BUFFER_S:
                self._samples.popleft()

    def measure_touch(self, touch: Touch) -> None:
        """Measure from the frames added so far. A later call for the same touch replaces the measurement."""
        nearby_samples = [
            sample for sample in self._samples if -WINDOW_BEFORE_S <= sample.t - touch.time_s <= WINDOW_AFTER_S
        ]
        samples = select_shot(nearby_samples, touch.time_s)
        measurement = None
        if not touch.untimed:
            measurement = measure_by_venue_lamps(touch, samples, self._regions, self._swap_lamps)
            measurement = measurement or measure_by_buzzer(touch, self._get_tones())
        histogram = compute_histogram(samples[len(samples) // 2].thumbnail) if samples else None
        self._store_observation(touch, TouchObservation(measurement, histogram))

    def restore_touch(self, touch: Touch) -> None:
        """Count the delay that `touch` was given before a restart as a weak measurement."""
        measurement = DelayMeasurement(touch.delay_s, is_strong=False) if touch.delay_s else None
        self._store_observation(touch, TouchObservation(measurement, None))

    def estimate_delay(self, touch: Touch) -> float:
        """Return the delay in seconds of a measured touch, pooled with the touches before and after it."""
        return pool_delay(self._observations, self._indices[touch.id])

    def _store_observation(self, touch: Touch, observation: TouchObservation) -> None:
        index = self._indices.setdefault(touch.id, len(self._observations))
        self._observations[index : index + 1] = [observation]

"""One lamp's temporal state: the classifier's reference patches, and debounced onset detection."""

import math
from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np

from fera_live.analysis.touch.classifier import DARK, OBSCURED, WHITE
from fera_live.analysis.touch.patches import CORE
from fera_live.core.types import Array

DARK_PROBABILITY = 0.8
ONSET_PROBABILITY = 0.5
REFERENCE_TIME_CONSTANT_S = 3.0
RECENT_AGE_S = 0.1  # the minimum age of the recent patch
FADE_IN_S = 0.6  # for this long after a lamp was dark, the recent patch stays a dark one
# A lamp must be lit again this long after its onset, which tolerates flicker. White takes longer, to reject a glove.
COLOUR_CONFIRM_S = 0.06
WHITE_CONFIRM_S = 0.15
ONSET_TIMEOUT_S = 0.35
SUSTAINED_S = 0.27  # an onset with a lower probability must last this long
SUSTAINED_PROBABILITY = 0.75  # its minimum mean probability
GLITCH_S = 0.1  # a flash or a blade interrupts the view for less than this
REVEALED_S = 0.25  # a lamp that was obscured for longer may have lit at any time
REARM_DARK_S, REARM_OBSCURED_S = 1.0, 3.0  # since it was last lit, before it can be a new hit
MAX_LIT_S = 15.0  # no box holds a lamp for longer
MAX_REFERENCE_DISTANCE = 0.2  # as a fraction of the distance from the recent patch
STALE_REFERENCE_S = 10.0


@dataclass
class LampOnset:
    time_s: float
    was_revealed: bool
    frame_count: int = 0
    colour_evidence: float = 0  # summed probabilities of the lamp's own colour, and of white
    white_evidence: float = 0

    @property
    def colour_fraction(self) -> float:
        return self.colour_evidence / (self.colour_evidence + self.white_evidence)


class LampOnsetDetector:
    def __init__(self, colour_index: int | None, t: float, patch: Array) -> None:
        """`colour_index` is the class of a red or green lamp, and None for a white one."""
        self._colour_index = colour_index
        self._reference = patch.astype(np.float32)
        self._history = deque([(t, patch)])
        self._t = self._dark_s = self.visible_s = t
        self.lit_s = -math.inf
        self._rearm_s = -math.inf
        self.dark_since_s = t  # infinite once it has been anything else for GLITCH_S
        self.glitch_start_s = math.inf  # of an interruption that is still shorter than that
        self.onset: LampOnset | None = None  # not yet confirmed

    @property
    def reference_level(self) -> float:
        """The region's mean brightness in the reference patch."""
        return sum(cv2.mean(self._reference[CORE])) / 3

    @property
    def recent_level(self) -> float:
        return sum(cv2.mean(self._history[0][1][CORE])) / 3

    def mark_interruption(self) -> None:
        """Record that frames were missing or frozen, so the lamp was not observed."""
        self.dark_since_s = math.inf
        self.glitch_start_s = math.inf

    def get_inputs(self, t: float, patch: Array) -> tuple[Array, Array, Array]:
        """The classifier's reference, recent and current patches."""
        while len(self._history) > 1 and self._history[1][0] <= t - RECENT_AGE_S:
            self._history.popleft()
        return cv2.convertScaleAbs(self._reference), self._history[0][1], patch

    def add_patch(
        self, t: float, patch: Array, probabilities: list[float], min_probability: float, is_located: bool
    ) -> LampOnset | None:
        """Return the onset that this frame confirms, if the lamp is lit with at least `min_probability`."""
        colour = 0 if self._colour_index is None else probabilities[self._colour_index]
        lit_probability = colour + probabilities[WHITE]
        is_lit = lit_probability >= ONSET_PROBABILITY
        is_dark = probabilities[DARK] >= DARK_PROBABILITY and is_located
        was_revealed = self._t - self.visible_s > REVEALED_S
        can_start = not self.onset and t > self._rearm_s and (is_located or not was_revealed)
        if is_lit and can_start and not self._matches_reference(patch):
            self.onset = LampOnset(t, was_revealed)
            if t - self.visible_s > STALE_REFERENCE_S:  # the surroundings have changed since the reference
                self._reference = self._history[0][1].astype(np.float32)
        if not self.onset:
            self._update_patches(t, patch, is_lit, probabilities[DARK] >= 0.5 and is_located)
        self._update_timers(t, is_lit, is_dark, probabilities[OBSCURED] < 0.5)
        onset = self.onset
        if not onset:
            return None
        onset.frame_count += 1
        if is_lit:
            onset.colour_evidence += colour
            onset.white_evidence += probabilities[WHITE]
        confirm_s = COLOUR_CONFIRM_S if onset.colour_fraction >= 0.5 else WHITE_CONFIRM_S
        mean_probability = (onset.colour_evidence + onset.white_evidence) / onset.frame_count
        is_sustained = t - onset.time_s >= SUSTAINED_S and mean_probability >= SUSTAINED_PROBABILITY
        if is_sustained or (lit_probability >= min_probability and t - onset.time_s >= confirm_s):
            self.onset = None
            self._rearm_s = t + REARM_OBSCURED_S
            return onset
        if t - onset.time_s > ONSET_TIMEOUT_S:
            self.onset = None
        return None

    def _matches_reference(self, patch: Array) -> bool:
        """Whether `patch` matches the reference, as when a lamp lit from the start reappears after occlusion."""
        core = patch[CORE].astype(np.float32)
        to_reference, to_recent = (
            np.abs(core - other[CORE]).mean() for other in (self._reference, self._history[0][1])
        )
        return bool(to_reference < MAX_REFERENCE_DISTANCE * to_recent)

    def _update_patches(self, t: float, patch: Array, is_lit: bool, is_dark: bool) -> None:
        if is_dark:
            cv2.accumulateWeighted(patch, self._reference, min(t - self._t, 0.1) / REFERENCE_TIME_CONSTANT_S)
        if is_dark or (t - self._history[-1][0] > MAX_LIT_S if is_lit else t - self._dark_s > FADE_IN_S):
            self._history.append((t, patch))

    def _update_timers(self, t: float, is_lit: bool, is_dark: bool, is_visible: bool) -> None:
        self._t = t
        if is_visible:
            self.visible_s = t
        if is_lit:
            # Even one lit frame ends the dark interval.
            self.lit_s = t
            self.dark_since_s = math.inf
            self.glitch_start_s = math.inf
            self._rearm_s = t + REARM_OBSCURED_S if t <= self._rearm_s else self._rearm_s
        if is_dark:
            self._dark_s = t
            self.dark_since_s = min(self.dark_since_s, t)
            self.glitch_start_s = math.inf
            self._rearm_s = min(self._rearm_s, t + REARM_DARK_S)
        elif self.dark_since_s < math.inf:
            self.glitch_start_s = min(self.glitch_start_s, t)
            if t - self.glitch_start_s >= GLITCH_S:
                self.dark_since_s = math.inf
                self.glitch_start_s = math.inf

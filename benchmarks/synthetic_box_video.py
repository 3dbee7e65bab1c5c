"""Synthetic webcam video of a scoring box, with LED bloom, saturation, lighting changes and occlusion."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from fera_live.bus.messages import Frame, Touch
from fera_live.core.fencing import SIDES, Lamp
from fera_live.core.piste_profile import LampRegions
from fera_live.core.types import Array

FPS = 25
FRAME_SIZE = (320, 180)
LAMP_NAMES = ("left_on", "left_off_target", "right_off_target", "right_on")
LAMP_COLOURS = np.array([(0.12, 0.1, 1), (1, 1, 0.95), (1, 1, 0.95), (0.4, 1, 0.12)], np.float32)
LAMP_STATES: tuple[Lamp, ...] = ("on", "off_target", "none")
LAMP_PAIRS = [(left, right) for left in LAMP_STATES for right in LAMP_STATES][:-1]
CONDITIONS = ("plain", "burnt out", "flicker", "lights change", "glare", "passer-by", "fencer in front")
TOUCH_INTERVAL_S = 5.0


class SyntheticBoxVideo:
    def __init__(self, seed: int, condition: str, pairs: Sequence[tuple[Lamp, Lamp]] = ()) -> None:
        """Create one touch for each (left, right) in `pairs`. By default, `seed` selects a single pair."""
        self._rng = rng = np.random.default_rng([seed, CONDITIONS.index(condition)])
        self._condition = condition
        self._first_side_index = int(rng.integers(2))
        start_s = rng.uniform(3.5, 4.2)
        gap_s = rng.uniform(0, 0.3)
        self.touches = []
        for touch_index, pair in enumerate(pairs or [LAMP_PAIRS[seed % len(LAMP_PAIRS)]]):
            times = [
                start_s
                + touch_index * TOUCH_INTERVAL_S
                + gap_s * (index != self._first_side_index and "none" not in pair)
                for index in (0, 1)
            ]
            self.touches.append(
                Touch.from_hits({side: (lamp, t) for side, lamp, t in zip(SIDES, pair, times) if lamp != "none"})
            )
        width, height, gap, x, y = rng.integers((7, 6, 2, 90, 40), (14, 11, 7, 150, 70)).tolist()
        self._lamps = [
            (x + index * (width + gap), y, x + index * (width + gap) + width, y + height) for index in range(4)
        ]
        self.regions: LampRegions = {
            name: (x1 / FRAME_SIZE[0], y1 / FRAME_SIZE[1], x2 / FRAME_SIZE[0], y2 / FRAME_SIZE[1])
            for name, (x1, y1, x2, y2) in zip(LAMP_NAMES, self._lamps)
        }
        background = rng.uniform(18, 51, (9, 16, 3)) + rng.uniform(30, 120, (9, 16, 1))
        self._background: Array = cv2.resize(background.astype(np.float32), FRAME_SIZE)
        self._background[y - 6 : y + height + 26, x - 6 : self._lamps[3][2] + 6] = rng.uniform(15, 45)
        for (x1, y1, x2, y2), colour in zip(self._lamps, LAMP_COLOURS):
            self._background[y1:y2, x1:x2] = 30 + colour * rng.uniform(15, 45)
        self._led_intensity = rng.uniform(1500, 4000) if condition == "burnt out" else rng.uniform(230, 500)
        self._event_s = rng.uniform(1.2, 4.5)
        self._event_strength = rng.random()

    def classify_result(self, detected: Sequence[Touch]) -> str:
        """Classify a lamp reader's result for the first touch, from the latest revisions in `detected`."""
        truth = self.touches[0]
        latest = list({touch.id: touch for touch in detected}.values())
        matches = [touch for touch in latest if -0.1 <= touch.time_s - truth.time_s <= 2]
        if not matches or len(latest) > 1:
            return "false or doubled" if latest else "missed"
        if any(matches[0].lamps[side] not in (truth.lamps[side], "unknown") for side in SIDES):
            return "wrong lamps"
        if "unknown" in matches[0].lamps.values():
            return "a lamp unknown"
        return "right" if matches[0].time_s - truth.time_s <= 0.1 else "right, but late"

    def render_frames(self) -> Iterator[Frame]:
        for t in (np.arange(round(FPS * (2 + TOUCH_INTERVAL_S * len(self.touches)))) / FPS).tolist():
            scene = self._background * self._get_ambient_gain(t)
            leds = self._render_leds(t)
            person = self._render_person_mask(t)
            if person is not None:
                scene[person] = (205 + 35 * self._event_strength) * np.array([0.96, 0.98, 1])
                leds[person] = 0
            scene += leds + 0.12 * cv2.GaussianBlur(leds, (0, 0), 4) + self._render_glare(t)
            noise = 3 * self._rng.standard_normal((*FRAME_SIZE[::-1], 1), np.float32)
            yield Frame(t, (cv2.GaussianBlur(scene, (3, 3), 0.6) + noise).clip(0, 255).astype(np.uint8), FRAME_SIZE)

    def _render_leds(self, t: float) -> Array:
        """Render the lit lamps and, below them, the clock's red digits as a distractor."""
        digits = np.zeros((*FRAME_SIZE[::-1], 3), np.uint8)
        corner = (self._lamps[0][0], self._lamps[0][3] + 19)
        cv2.putText(digits, str(59 - int(t) % 60), corner, cv2.FONT_HERSHEY_SIMPLEX, 0.55, (30, 30, 255), 2)
        leds = digits.astype(np.float32)
        for touch in self.touches:
            for side in (side for side, lit_s in touch.lamp_s.items() if lit_s <= t < touch.time_s + 2):
                lamp_index = LAMP_NAMES.index(f"{side}_{touch.lamps[side]}")
                x1, y1, x2, y2 = self._lamps[lamp_index]
                is_dimmed = self._condition == "flicker" and self._rng.random() < 0.3
                gain = self._rng.uniform(0, 0.5) if is_dimmed else 1
                leds[y1:y2, x1:x2] = LAMP_COLOURS[lamp_index] * self._led_intensity * gain
        return leds

    def _get_ambient_gain(self, t: float) -> float:
        """Return the brightness gain at `t`: a one-frame flash, followed by a step change in the hall's lighting."""
        if self._condition != "lights change":
            return 1.0
        flash = abs(t - self._event_s + 0.9) < 0.5 / FPS
        return (0.5 + 1.7 * self._event_strength if t > self._event_s else 1.0) * (3 if flash else 1)

    def _render_glare(self, t: float) -> Array | float:
        """Return the additive glare over the box at `t`."""
        if self._condition != "glare":
            return 0.0
        x, y = np.ogrid[: FRAME_SIZE[0], : FRAME_SIZE[1]]
        spot = np.exp(-((x - self._lamps[1][0]) ** 2 + (y - 20) ** 2) / 9000).T[..., None]
        return (50 + 70 * self._event_strength) * np.clip((t - self._event_s) / 0.3, 0, 1) * spot * (0.9, 0.97, 1)

    def _render_person_mask(self, t: float) -> Array | None:
        """Return the mask of a person who passes the box with an arm out, or occludes one end during the lockout."""
        if self._condition == "passer-by":
            x = self._lamps[1][0] + (t - 1.8) * (90 + 150 * self._event_strength) * (-1) ** self._first_side_index
        elif self._condition == "fencer in front":
            end, direction = ((self._lamps[3][2] - 8, 1), (self._lamps[0][0] + 8, -1))[self._first_side_index]
            x = end + direction * (60 + 60 * self._event_strength) * max(0, abs(t - self.touches[0].time_s - 0.2) - 0.4)
        else:
            return None
        mask = np.zeros(FRAME_SIZE[::-1], np.uint8)
        y = self._lamps[0][1] + 3
        cv2.ellipse(mask, (round(x), y + 25), (17, 62), 0, 0, 360, 1, -1)
        if self._condition == "passer-by":
            cv2.line(mask, (round(x), y - 8), (round(x) + 48, y + round(8 * np.sin(3 * t))), 1, 9)
        return mask > 0

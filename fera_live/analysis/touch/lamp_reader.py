"""Reads a scoring box's lamps, or a broadcast overlay's, from marked regions of each frame.

A hit is a transition from dark to lit, so a lamp that is lit in the first frame is not a hit.
"""

import math

import cv2
import numpy as np

from fera_live.analysis.touch.box_tracker import BoxTracker
from fera_live.analysis.touch.classifier import DARK, classify_patches
from fera_live.analysis.touch.lamp_state import LampOnset, LampOnsetDetector
from fera_live.analysis.touch.overlays import is_overlay
from fera_live.analysis.touch.patches import APPEARANCES, CORE, PatchSampler
from fera_live.bus.messages import MAX_OUTAGE_S, Hit
from fera_live.core.fencing import OPPONENT, SIDES, Lamp, Side, Weapon
from fera_live.core.geometry import compute_iou
from fera_live.core.lockout import MAX_LAMP_DELAY_S, SECOND_LAMP_TIMEOUTS_S
from fera_live.core.piste_profile import LAMPS, LampRegions
from fera_live.core.types import Array

COLOUR_INDICES = {"left_on": APPEARANCES.index("red"), "right_on": APPEARANCES.index("green")}
# Once one lamp is lit a second is likely, so it needs less evidence.
FIRST_LAMP_PROBABILITY, SECOND_LAMP_PROBABILITY = 0.95, 0.7
COLOUR_TRACE = 0.03  # as a fraction of an onset's evidence
WASHED_OUT_LEVEL = 222
MAX_UNLIT_DIFFERENCE = 70  # in brightness, between a box's left and right lamps
LOST_AFTER_S = 3.0  # the box is reported lost once a lamp has been obscured for this long


class LampReader:
    def __init__(
        self, regions: LampRegions, weapon: Weapon, is_swapped: bool, t: float, image: Array, camera_key: object = None
    ) -> None:
        """`image` is the first frame, at time `t`. `is_swapped` means that the red lamp is the right fencer's.

        With a `camera_key`, the regions start from the view in which they were first used with that key.
        """
        self._weapon = weapon
        self._regions = regions
        self._is_swapped = is_swapped
        # Sabre has no off-target hit, and a lamp that shows both white and colour is read once.
        names = [name for name in regions if name in COLOUR_INDICES or self._has_separate_white(LAMPS[name][0])]
        boxes = np.array([regions[name] for name in names]) * np.tile(image.shape[1::-1], 2)
        self._sampler = PatchSampler(boxes, len(image))
        self._tracker = None if is_overlay(regions) else BoxTracker(image, boxes)
        self._names = names
        self._shape = image.shape
        if self._tracker and camera_key is not None:
            self._tracker.restore_marked_view((camera_key, image.shape, np.round(boxes, 1).tolist()))
        self._reset_lamps(t, self._sample_patches(image))

    def _sample_patches(self, image: Array) -> Array:
        if not self._tracker:
            return self._sampler.sample_patches(image)
        self._tracker.locate_box(image)
        return self._sampler.sample_patches(image, tuple(self._tracker.shift.tolist()))

    def _reset_lamps(self, t: float, patches: Array) -> None:
        self._lamps = {
            name: LampOnsetDetector(COLOUR_INDICES.get(name), t, patch) for name, patch in zip(self._names, patches)
        }
        self._start_s = self._frame_s = t
        self._first_hit_s = -math.inf
        self._is_asymmetric = False

    @property
    def watermark_s(self) -> float:
        """Every hit before this time has been reported, and every interruption of the view."""
        lamps = self._lamps.values()
        onsets_s = [lamp.onset.time_s for lamp in lamps if lamp.onset]
        return min(self._frame_s, *onsets_s, *(lamp.glitch_start_s for lamp in lamps))

    @property
    def is_box_lost(self) -> bool:
        is_obscured = any(self._frame_s - lamp.visible_s > LOST_AFTER_S for lamp in self._lamps.values())
        return is_obscured or bool(self._tracker and self._tracker.is_lost)

    def get_dark_since(self, is_colour_only: bool) -> dict[Side, float]:
        """Return the time since which each side's lamps have been continuously dark. Other sides are omitted."""
        dark_since_s: dict[Side, float] = {}
        if self._is_asymmetric:
            return dark_since_s
        for side in SIDES:
            # A lamp that was lit in the first frame looks unchanged, so its lockout must be over.
            times_s = [self._start_s + MAX_LAMP_DELAY_S, self._lamps[f"{side}_on"].dark_since_s]
            if self._weapon == "foil" and not is_colour_only:
                if white := self._lamps.get(f"{side}_off_target"):
                    times_s.append(white.dark_since_s)
                elif f"{side}_off_target" not in self._regions:
                    times_s.append(math.inf)
            dark_since_s[self._get_fencer(side)] = max(times_s)
        return {side: since_s for side, since_s in dark_since_s.items() if since_s < math.inf}

    def mark_interruption(self) -> None:
        for lamp in self._lamps.values():
            lamp.mark_interruption()

    def _detect_asymmetry(self) -> bool:
        """Whether an unlit lamp differs from its counterpart, as when it has been occluded since the first frame."""
        pairs = ((self._lamps.get(f"left_{lamp}"), self._lamps.get(f"right_{lamp}")) for lamp in ("on", "off_target"))
        return any(
            abs(left.reference_level - right.reference_level) > MAX_UNLIT_DIFFERENCE
            and abs(left.recent_level - right.recent_level) > MAX_UNLIT_DIFFERENCE
            for left, right in pairs
            if left and right
        )

    def read_hits(self, t: float, image: Array) -> list[Hit]:
        tracker = self._tracker
        lamps = self._lamps
        if image.shape != self._shape:  # a stream can change its resolution
            image = cv2.resize(image, self._shape[1::-1])
        patches = self._sample_patches(image)
        if t - self._frame_s > MAX_OUTAGE_S:
            self._reset_lamps(t, patches)
            return []
        inputs = np.array([lamp.get_inputs(t, patch) for lamp, patch in zip(lamps.values(), patches)])
        is_second = self._frame_s < self._first_hit_s + MAX_LAMP_DELAY_S
        is_located = not (tracker and tracker.is_lost)
        min_probability = SECOND_LAMP_PROBABILITY if is_second else FIRST_LAMP_PROBABILITY
        hits = []
        lamp_probabilities = classify_patches(inputs, not tracker).tolist()
        for (name, lamp), patch, probabilities in zip(lamps.items(), patches, lamp_probabilities):
            if self._can_be_white(name) and _is_washed_out(patch):
                probabilities[DARK] = 0
            onset = lamp.add_patch(t, patch, probabilities, min_probability, is_located)
            if onset:
                hits.append(self._create_hit(name, onset))
            elif is_second and lamp.onset and lamp.onset.time_s == t:
                # After a gap in the frames, it may have lit at any time in the gap, and so within the lockout.
                lamp.onset.time_s = min(t, max(self._frame_s, self._first_hit_s + SECOND_LAMP_TIMEOUTS_S["picture"]))
        hits.sort(key=lambda hit: hit.time_s)
        if hits and not is_second:
            self._first_hit_s = hits[0].time_s
        if tracker and all(lamp.dark_since_s < t < lamp.glitch_start_s for lamp in lamps.values()):
            tracker.update_template(image)
        self._frame_s = t
        self._is_asymmetric = bool(tracker) and self._detect_asymmetry()
        return hits

    def flush_hits(self) -> list[Hit]:
        """Return the unconfirmed onsets that are lit in the last frame, as hits. Call it when a recording ends."""
        pending = {name: lamp.onset for name, lamp in self._lamps.items() if lamp.lit_s == self._frame_s}
        hits = [self._create_hit(name, onset) for name, onset in pending.items() if onset]
        return sorted(hits, key=lambda hit: hit.time_s)

    def _create_hit(self, name: str, onset: LampOnset) -> Hit:
        side, lamp = LAMPS[name]
        if lamp == "on":
            lamp = self._identify_lamp(side, onset)
        return Hit.from_lamp(onset.time_s, self._get_fencer(side), lamp, "picture", untimed=onset.was_revealed)

    def _identify_lamp(self, side: Side, onset: LampOnset) -> Lamp:
        """Classify `onset`, in the coloured lamp's region of `side`, as `on`, `off_target` or `unknown`."""
        white = self._lamps.get(f"{side}_off_target")
        can_be_white = self._can_be_white(f"{side}_on")
        # Where a box's lamp cannot be white, a trace of colour shows an LED that has saturated the sensor.
        if onset.colour_fraction >= (COLOUR_TRACE if self._tracker and not can_be_white else 0.5):
            # With both of a side's lamps lit, the video cannot show which hit came first.
            is_white_lit = white and white.onset and white.lit_s >= self._frame_s
            return "unknown" if is_white_lit else "on"
        return "off_target" if can_be_white and onset.colour_fraction < COLOUR_TRACE else "unknown"

    def _can_be_white(self, name: str) -> bool:
        return self._weapon == "foil" and (
            name not in COLOUR_INDICES or f"{LAMPS[name][0]}_off_target" not in self._lamps
        )

    def _has_separate_white(self, side: Side) -> bool:
        colour = self._regions[f"{side}_on"]
        white = self._regions.get(f"{side}_off_target")
        return self._weapon == "foil" and white is not None and compute_iou(np.array(colour), np.array(white)) < 0.5

    def _get_fencer(self, side: Side) -> Side:
        return OPPONENT[side] if self._is_swapped else side


def _is_washed_out(patch: Array) -> bool:
    """Whether the region is so near white, as over a bright piste, that a white lamp would not show."""
    return min(cv2.mean(patch[CORE])[:3]) > WASHED_OUT_LEVEL

"""Measures the video's delay relative to an overlay at one touch, from lamps in the scene or from the buzzer."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fera_live.analysis.timing.venue_lamps import ChromaSample, Colour, VenueLampOnset, find_onsets, track_camera
from fera_live.bus.messages import Tone, Touch
from fera_live.core.fencing import OPPONENT, Side
from fera_live.core.piste_profile import LampRegions

# The search range. An overlay leads by 0.2 s at most; a later onset is a slow repeater, not the box.
MIN_DELAY_S = -0.9
MAX_DELAY_S = 0.215
# The frames required before and after the overlay's first lamp.
WINDOW_BEFORE_S = 1.2
WINDOW_AFTER_S = 0.55

# Red is common in a hall (flags, tables, score digits), so a single red lamp must be larger than a green one.
MIN_SINGLE_LAMP_MASS: dict[Colour, float] = {"red": 1000, "green": 250}
STRONG_MASS = 3000
PAIR_TOLERANCE_S = 0.2  # between the delays of the red and the green lamp, as an overlay can change their gap
REPEATER_LAG_S = 0.35  # a large display can light this long after the box's smaller lamp
MIN_MASS_FRACTION = 0.2  # of the largest onset's mass, for an earlier onset to count as the box's lamp
# An onset this close to the overlay, in fractions of the frame's height and in time, is part of the overlay.
OVERLAY_MARGIN = 0.06
OVERLAY_RISE_S = 0.1

BUZZER_LATENCY_S = 0.08  # from the last unlit frame to the detected onset: the box, the air and the analysis window
MIN_BUZZER_S = 0.5  # weapon tests on other pistes are shorter


class DelayMeasurement(NamedTuple):
    delay_s: float
    is_strong: bool  # from both colours, or from a large lamp


def measure_by_venue_lamps(
    touch: Touch, samples: Sequence[ChromaSample], regions: LampRegions, swap_lamps: bool = False
) -> DelayMeasurement | None:
    """Return None unless a patch of the scene lights in the colour of an on-target lamp of `touch`."""
    red_side: Side = "right" if swap_lamps else "left"
    sides: dict[Colour, Side] = {"red": red_side, "green": OPPONENT[red_side]}
    lamp_s = {colour: touch.lamp_s[side] for colour, side in sides.items() if touch.lamps[side] == "on"}
    if not (lamp_s and samples):
        return None
    displacements = track_camera(samples)
    onsets = {
        colour: onset
        for colour, time_s in lamp_s.items()
        if (onset := _select_onset(find_onsets(samples, displacements, colour), colour, touch, time_s, regions))
    }
    delays_s = {colour: onset.unlit_s - lamp_s[colour] for colour, onset in onsets.items()}
    if len(onsets) == 2 and abs(delays_s["red"] - delays_s["green"]) <= PAIR_TOLERANCE_S:
        return DelayMeasurement(min(onset.unlit_s for onset in onsets.values()) - touch.time_s, is_strong=True)
    usable_colours = [colour for colour, onset in onsets.items() if onset.mass >= MIN_SINGLE_LAMP_MASS[colour]]
    if not usable_colours:
        return None
    largest_colour = max(usable_colours, key=lambda colour: onsets[colour].mass)
    colour = min(
        (colour for colour in usable_colours if delays_s[colour] >= delays_s[largest_colour] - REPEATER_LAG_S),
        key=delays_s.__getitem__,
    )
    return DelayMeasurement(delays_s[colour], onsets[colour].mass >= STRONG_MASS)


def measure_by_buzzer(touch: Touch, tones: Iterable[Tone]) -> DelayMeasurement | None:
    """Return None unless a sustained buzzer starts near `touch`. Of several, the loudest is this piste's."""
    nearby_tones = [
        tone
        for tone in tones
        if tone.is_clear and tone.duration_s >= MIN_BUZZER_S and MIN_DELAY_S <= tone.t - touch.time_s <= MAX_DELAY_S
    ]
    if not nearby_tones:
        return None
    loudest = max(nearby_tones, key=lambda tone: tone.level_db)
    return DelayMeasurement(loudest.t - BUZZER_LATENCY_S - touch.time_s, is_strong=False)


def _select_onset(
    onsets: Iterable[VenueLampOnset], colour: Colour, touch: Touch, lamp_s: float, regions: LampRegions
) -> VenueLampOnset | None:
    """Return the largest onset outside the overlay, dated back to any earlier lamp that it may be a repeater of."""

    def is_overlay(onset: VenueLampOnset) -> bool:
        return onset.unlit_s >= touch.time_s - OVERLAY_RISE_S and any(
            y1 - OVERLAY_MARGIN <= onset.y <= y2 + OVERLAY_MARGIN for _, y1, _, y2 in regions.values()
        )

    candidates = [
        onset for onset in onsets if MIN_DELAY_S <= onset.unlit_s - lamp_s <= MAX_DELAY_S and not is_overlay(onset)
    ]
    if not candidates:
        return None
    largest = max(candidates, key=lambda onset: onset.mass)
    min_mass = min(largest.mass, max(MIN_SINGLE_LAMP_MASS[colour], MIN_MASS_FRACTION * largest.mass))
    earliest_s = min(
        onset.unlit_s
        for onset in candidates
        if onset.unlit_s >= largest.unlit_s - REPEATER_LAG_S and onset.mass >= min_mass
    )
    return largest._replace(unlit_s=earliest_s)

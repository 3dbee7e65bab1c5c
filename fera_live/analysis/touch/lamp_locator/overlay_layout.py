"""Chooses an overlay's four lamps among the candidates. An overlay is symmetric about the frame's centre line."""

from dataclasses import replace

import numpy as np

from fera_live.analysis.touch.lamp_locator.candidates import (
    MIN_BAR_WIDTH,
    MIN_RISE,
    MIN_WHITE_LEVEL,
    SCAN_WIDTH,
    LampCandidate,
    LampsNotFoundError,
    RecordingScan,
    drop_rare_candidates,
    get_window,
    merge_candidates,
    mirror_box,
)
from fera_live.analysis.touch.overlays import KNOWN_LAYOUTS, is_in_overlay_zone
from fera_live.core.geometry import compute_iou
from fera_live.core.types import Array

MAX_WHITE_DISTANCE = 0.12  # from the coloured lamp, as a fraction of the frame's height
MAX_LIT_FRACTION = 0.6  # of the recording
LAYOUT_TOLERANCE = np.array([16, 2, 16, 2.5])  # in pixels of the scan; a rescaled overlay has its white lamps elsewhere
CENTRE_X = SCAN_WIDTH / 2


def find_overlay_lamps(scan: RecordingScan) -> dict[str, Array]:
    """Return each lamp's box, or nothing if the recording has no overlay that lights."""
    scale = np.tile(scan.stills[0].shape[1::-1], 2)
    on_overlay = (lamp for lamp in scan.candidates if _is_on_overlay(lamp, scan, scale))
    mirrored_left = [_mirror_lamp_to_left(lamp) for lamp in on_overlay if not _is_usually_white(lamp, scan)]
    reds, greens, whites = (
        [lamp for lamp in mirrored_left if lamp.colour == name] for name in ("red", "green", "white")
    )
    # A card, a flag or an advertising board is coloured too, so only a bar counts without its counterpart.
    paired = [red for red in reds if any(compute_iou(red.box, green.box) > 0.3 for green in greens)]
    colours = [lamp for lamp in paired if _is_bar(lamp)] or paired or [lamp for lamp in reds + greens if _is_bar(lamp)]
    colours = merge_candidates([], (replace(lamp, colour="red") for lamp in colours))
    colour = _get_unique_lamp(colours, "coloured")
    if colour:  # a recording may join two broadcasts, whose bars lie in the same place
        plate_colours = (lamp.plate_colours for lamp in reds + greens if compute_iou(lamp.box, colour.box) > 0.3)
        colour = replace(colour, plate_colours=colour.plate_colours.union(*plate_colours))
    boxes = _match_known_layout([colour] if colour else whites, scale)
    if not boxes:
        whites = [lamp for lamp in whites if lamp.is_isolated and lamp.size[1] >= 2]
        whites = [lamp for lamp in whites if (_is_adjacent_lamp(lamp, colour.box, scale) if colour else _is_bar(lamp))]
        whites = merge_candidates([], whites)
        white = _get_unique_lamp([lamp for lamp in whites if _is_bar(lamp)] or whites, "white")
        if white and not colour:
            unpaired = (
                replace(lamp, colour="red") for lamp in reds + greens if _is_adjacent_lamp(lamp, white.box, scale)
            )
            colour = _get_unique_lamp(merge_candidates([], unpaired), "coloured")
        # Where no colour lit anywhere, the white bar stands for both.
        boxes = {name: lamp.box for name, lamp in {"on": colour or white, "off_target": white}.items() if lamp}
    return {
        f"{side}_{lamp}": box if side == "left" else mirror_box(box, CENTRE_X)
        for lamp, box in boxes.items()
        for side in ("left", "right")
    }


def _is_on_overlay(lamp: LampCandidate, scan: RecordingScan, scale: Array) -> bool:
    """In its own colour's half and clear of the frame's edge, with static graphics beside it and its mirror image."""
    x1, _, x2, _ = lamp.box
    halves = {"red": 0 < x1 < x2 <= CENTRE_X, "green": CENTRE_X <= x1 < x2 < SCAN_WIDTH}
    if not (halves.get(lamp.colour, any(halves.values())) and is_in_overlay_zone(tuple(lamp.box / scale))):
        return False
    windows = (get_window(box, max(lamp.size[1], 8)) for box in (lamp.box, mirror_box(lamp.box, CENTRE_X)))
    return all(scan.static_edges[window].sum() >= 1.5 * lamp.size[0] for window in windows)


def _is_usually_white(lamp: LampCandidate, scan: RecordingScan) -> bool:
    """Return whether `lamp` is white in over MAX_LIT_FRACTION of the stills, like a name plate that faded in."""
    window = get_window(lamp.box, 0)
    threshold = max(MIN_WHITE_LEVEL, lamp.unlit_image[window].min(2).mean() + MIN_RISE)
    return bool(np.mean([still[window].min(2).mean() > threshold for still in scan.stills]) > MAX_LIT_FRACTION)


def _mirror_lamp_to_left(lamp: LampCandidate) -> LampCandidate:
    box = lamp.box if lamp.centre[0] < CENTRE_X else mirror_box(lamp.box, CENTRE_X)
    return replace(lamp, box=box)


def _is_bar(lamp: LampCandidate) -> bool:
    return bool(lamp.size[0] >= max(MIN_BAR_WIDTH, 4 * lamp.size[1]))


def _is_adjacent_lamp(lamp: LampCandidate, box: Array, scale: Array) -> bool:
    gap = np.maximum(lamp.box[:2] - box[2:], box[:2] - lamp.box[2:])
    return bool(gap[0] <= 3 * lamp.size.min() and gap[1] <= MAX_WHITE_DISTANCE * scale[1])


def _get_unique_lamp(lamps: list[LampCandidate], description: str) -> LampCandidate | None:
    lamps = drop_rare_candidates(lamps)
    if len(lamps) > 1:
        raise LampsNotFoundError(f"more than one thing looks like an overlay's {description} lamp")
    return lamps[0] if lamps else None


def _match_known_layout(lamps: list[LampCandidate], scale: Array) -> dict[str, Array]:
    """Return the boxes of the known layout that matches one of `lamps` and has its name plate at each onset."""
    for lamp in lamps:
        for layout in KNOWN_LAYOUTS:
            boxes = {"on": scale * layout.colour, "off_target": scale * layout.white}
            is_aligned = any((abs(lamp.box - box) <= LAYOUT_TOLERANCE).all() for box in boxes.values())
            if is_aligned and lamp.plate_colours == {layout.plate_colour}:
                return boxes
    return {}

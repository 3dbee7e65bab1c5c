"""Chooses a scoring box's four lamps among the candidates. Red is left of green, and the box is symmetric."""

from dataclasses import replace

import cv2
import numpy as np

from fera_live.analysis.touch.box_tracker import BoxTracker
from fera_live.analysis.touch.lamp_locator.candidates import (
    LampCandidate,
    LampsNotFoundError,
    RecordingScan,
    drop_rare_candidates,
    get_window,
    merge_candidates,
    mirror_box,
)
from fera_live.core.geometry import compute_iou
from fera_live.core.types import Array

MAX_BOX_WIDTH = 12  # in lamp widths
MIN_LENS_TINT = 6
MIN_LENS_FILL = 0.7
LENS_CONTRASTS = (60, 35, 20, 12, 6)  # against the housing; a dark red lens and a white one stand out unequally
MAX_LENS_LEVEL = 200  # a brighter patch is a digit
LENS_COLOURS = {"left_on": "red", "right_on": "green"}


def find_box_lamps(scan: RecordingScan) -> dict[str, Array]:
    """Return each lamp's box on the first frame, or nothing if no box lights."""
    moved = (_move_to_first_frame(lamp, scan) for lamp in scan.candidates if lamp.is_isolated)
    lamps = drop_rare_candidates(merge_candidates([], filter(None, moved)))
    reds, greens = ([lamp.box for lamp in lamps if lamp.colour == colour] for colour in ("red", "green"))
    layouts = [{"left_on": red, "right_on": green} for red in reds for green in greens if _is_pair(red, green)]
    for layout in layouts:
        layout |= _select_white_lamps(lamps, layout["left_on"], layout["right_on"])
    for lamp in lamps:
        if lenses := _find_lenses(lamp):
            same_box = [layout for layout in layouts if compute_iou(layout["left_on"], lenses["left_on"]) > 0.1]
            for layout in same_box:
                layout |= lenses | layout
            layouts += [] if same_box else [lenses]
    if len(layouts) > 1:
        raise LampsNotFoundError("more than one thing looks like a pair of lamps")
    return layouts[0] if layouts else {}


def _move_to_first_frame(lamp: LampCandidate, scan: RecordingScan) -> LampCandidate | None:
    """Return `lamp` in the first frame's coordinates, where tracking starts, or None if it is not found there."""
    tracker = BoxTracker(lamp.unlit_image, lamp.box[None])
    tracker.locate_box(scan.stills[0])
    if tracker.is_lost:
        return None
    transform = np.column_stack([np.eye(2), tracker.shift])
    image = cv2.warpAffine(lamp.unlit_image, transform, lamp.unlit_image.shape[1::-1])
    return replace(lamp, box=lamp.box + np.tile(tracker.shift, 2), unlit_image=image)


def _is_pair(left: Array, right: Array) -> bool:
    """Level, alike in size, and near each other."""
    left_size, right_size = left[2:] - left[:2], right[2:] - right[:2]
    is_level = abs(left[1::2].mean() - right[1::2].mean()) <= max(left_size[1], right_size[1]) / 2
    is_similar_size = (np.abs(np.log(left_size / right_size)) < 0.6).all()
    return bool(is_level and is_similar_size and 0 < right[0] - left[2] <= MAX_BOX_WIDTH * left_size[0])


def _select_white_lamps(lamps: list[LampCandidate], red: Array, green: Array) -> dict[str, Array]:
    """Return the white lamps' boxes: one that lit beside `red` or `green`, mirrored for the other side."""
    axis_x = (red[0] + green[2]) / 2
    size = red[2:] - red[:2]
    mirrored_left = (
        lamp if lamp.centre[0] < axis_x else replace(lamp, box=mirror_box(lamp.box, axis_x))
        for lamp in lamps
        if lamp.colour == "white" and 0.3 * size.min() ** 2 <= lamp.size.prod() <= 2.5 * size.prod()
    )
    max_offset = size[0] / 2 + 4 * size.min(), 3 * size[1]
    whites = merge_candidates(
        [], (lamp for lamp in mirrored_left if (abs(lamp.centre - red[:2] - size / 2) <= max_offset).all())
    )
    if len(whites) > 1:
        raise LampsNotFoundError("more than one thing looks like a white lamp")
    return {"left_off_target": whites[0].box, "right_off_target": mirror_box(whites[0].box, axis_x)} if whites else {}


def _find_lenses(lamp: LampCandidate) -> dict[str, Array]:
    """Return the four lamps' boxes, segmented from the contrast of their unlit lenses with the housing."""
    rows, columns = get_window(lamp.box, lamp.size * (MAX_BOX_WIDTH, 2.5))
    image = cv2.blur(lamp.unlit_image[rows, columns], (3, 3))
    brightness = image.max(2)
    origin = np.tile([columns.start, rows.start], 2)
    housing_level = np.percentile(brightness[get_window(lamp.box - origin, 3)], 15)
    lenses: list[Array] = []
    for contrast in LENS_CONTRASTS:
        mask = (brightness > housing_level + contrast).view(np.uint8)
        for x, y, width, height, area in cv2.connectedComponentsWithStats(mask, connectivity=4)[2][1:].tolist():
            box = np.array([x, y, x + width, y + height], float)
            is_lens = area >= MIN_LENS_FILL * width * height and brightness[get_window(box, 0)].max() < MAX_LENS_LEVEL
            is_similar_size = (abs(np.log((width, height) / lamp.size)) < (0.65, 0.6)).all()
            if is_lens and is_similar_size and not any(compute_iou(box, lens) for lens in lenses):
                lenses.append(box)
    boxes = _assign_lens_names(lenses, image) if len(lenses) == 4 else {}
    own_lenses = [box for name, box in boxes.items() if LENS_COLOURS.get(name, "white") == lamp.colour]
    if any(compute_iou(lens + origin, lamp.box) > 0.2 for lens in own_lenses):
        return {name: box + origin for name, box in boxes.items()}
    return {}


def _assign_lens_names(lenses: list[Array], image: Array) -> dict[str, Array]:
    """Name four lenses by their tint, unless they are not laid out as a box's are."""

    def measure_redness(box: Array) -> float:
        _, green, red, _ = cv2.mean(image[get_window(box, 0)])
        return red - green

    green, *whites, red = sorted(lenses, key=measure_redness)
    left_white, right_white = sorted(whites, key=lambda box: box[0])
    boxes = {"left_on": red, "right_on": green, "left_off_target": left_white, "right_off_target": right_white}
    is_tinted = min(measure_redness(red), -measure_redness(green)) >= MIN_LENS_TINT
    is_symmetric = compute_iou(mirror_box(left_white, (red[0] + green[2]) / 2), right_white) > 0.4
    return boxes if is_tinted and is_symmetric and _is_pair(red, green) else {}

"""Generated footage of a broadcast's overlay and of a scoring box."""

import cv2
import numpy as np

from fera_live.bus.messages import Frame, Touch
from fera_live.bus.stage import run_stages
from fera_live.runtime import stage_factory

SIZE = WIDTH, HEIGHT = 640, 360
COLOURS = {"left_on": (40, 20, 240), "right_on": (30, 235, 40)}
WHITE, SKIN = (252, 252, 252), (105, 125, 200)
# Each layout's plate and its colour, then the left side's coloured and white lamps, in pixels.
LAYOUTS = {
    "2019": ((76, 306, 300, 327), (150, 80, 30), (78, 328, 276, 335), (234, 337, 250, 348)),
    "2025": ((66, 300, 294, 323), (180, 178, 178), (66, 326, 274, 332), (90, 297, 300, 301)),
    "other": ((110, 280, 290, 300), (60, 50, 45), (110, 302, 290, 308), (110, 276, 290, 280)),
}


def read_touches(frames, regions, weapon="foil"):
    """The latest revision of each touch."""
    outputs = run_stages(stage_factory.create_touch_stages(regions, (), weapon), frames)
    return list({touch.id: touch for touch in outputs if isinstance(touch, Touch)}.values())


def read_lamps(frames, regions, weapon="foil"):
    return [tuple(touch.lamps.values()) for touch in read_touches(frames, regions, weapon)]


def generate_texture(low, high, size, seed=0):
    cells = np.random.default_rng(seed).integers(low, high, (size[1] // 18, size[0] // 18, 1), np.uint8)
    return cv2.resize(cells.repeat(3, 2), size)


def mirror_box(box):
    return WIDTH - box[2], box[1], WIDTH - box[0], box[3]


def get_overlay_boxes(layout):
    _, _, colour, white = LAYOUTS[layout]
    return {
        "left_on": colour,
        "right_on": mirror_box(colour),
        "left_off_target": white,
        "right_off_target": mirror_box(white),
    }


def get_overlay_regions(layout):
    return {name: tuple(np.divide(box, SIZE * 2).tolist()) for name, box in get_overlay_boxes(layout).items()}


def render_overlay(layout, onsets_s, shades=(30, 150), duration_s=4.5, draw_behind=None):
    """The camera pans. Each lamp of `onsets_s` is lit for two seconds."""
    background = generate_texture(*shades, (1200, HEIGHT))
    boxes = get_overlay_boxes(layout)
    plate, plate_colour, _, _ = LAYOUTS[layout]
    for index in range(round(25 * duration_s)):
        t = index / 25
        image = background[:, 3 * index : 3 * index + WIDTH].copy()
        if draw_behind:
            draw_behind(image, t)
        for x1, y1, x2, y2 in (plate, mirror_box(plate)):
            image[y1:y2, x1:x2] = plate_colour
            image[y1 : y1 + 2, x1:x2] = 60
            text_colour = (20, 20, 20) if min(plate_colour) > 128 else WHITE
            cv2.putText(image, "LEFT NAME  5", (x1 + 40, y2 - 6), cv2.FONT_HERSHEY_SIMPLEX, 0.4, text_colour)
        for name, onset_s in onsets_s.items():
            if onset_s <= t < onset_s + 2:
                x1, y1, x2, y2 = boxes[name]
                image[y1:y2, x1:x2] = COLOURS.get(name, WHITE)
        yield Frame(t, image, SIZE)


def move_camera(frames, get_shift):
    """Shift each frame by `get_shift(t)` pixels."""
    for frame in frames:
        transform = np.column_stack([np.eye(2), get_shift(frame.t)])
        yield Frame(
            frame.t, cv2.warpAffine(frame.pixels, transform, frame.size, borderMode=cv2.BORDER_REPLICATE), frame.size
        )

"""A synthetic broadcast: a panning scene that contains a scoring box, under a fixed overlay."""

import cv2
import numpy as np

from fera_live.bus.messages import Frame, Touch

FPS = 25
OVERLAY = {"left_on": (0.12, 0.9, 0.43, 0.93), "right_on": (0.57, 0.9, 0.88, 0.93)}
BOX = {"left_on": (0.45, 0.3, 0.48, 0.34), "right_on": (0.52, 0.3, 0.55, 0.34)}
COLOURS = {"left": (40, 40, 250), "right": (60, 235, 40)}
LIT_S = 1.5

_NOISE = np.random.default_rng(0).integers(40, 170, (18, 100, 1), np.uint8).repeat(3, 2)
BACKGROUND = cv2.resize(_NOISE, (2000, 360), interpolation=cv2.INTER_NEAREST)
BACKGROUND[150:190, 380:470] = BACKGROUND[60:90, 700:760] = 30, 30, 220  # a red table, and a banner that pans into view


def make_touch(time_s, sides=("left", "right")):
    return Touch.from_hits(dict.fromkeys(sides, ("on", time_s)))


def draw_frame(t, box_s, overlay_s, box_sides=("left", "right"), pan_speed=0):
    """`box_s` and `overlay_s` are the onset times of the box's and the overlay's lamps. `pan_speed` is in pixels/s."""
    scene = BACKGROUND.copy()
    scene[100:130, 280:360] = 25
    for side, x in ("left", 288), ("right", 333):
        if side in box_sides and any(0 <= t - time_s + 1e-6 < LIT_S for time_s in box_s):
            scene[108:122, x : x + 19] = COLOURS[side]
    image = scene[:, round(pan_speed * t) :][:, :640].copy()
    image[295:340, 40:600] = 60
    image[298:318, 45:75] = COLOURS["left"]  # a flag
    if any(0 <= t - time_s + 1e-6 < LIT_S for time_s in overlay_s):
        image[324:335, 60:275] = COLOURS["left"]
        image[324:335, 365:580] = COLOURS["right"]
    return image


def make_frames(end_s, *args, **kwargs):
    return (Frame(t, draw_frame(t, *args, **kwargs), (640, 360)) for t in np.arange(round(end_s * FPS)) / FPS)

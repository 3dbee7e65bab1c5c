"""Renders a simulated bout, with its scoring box, as video frames."""

from collections.abc import Callable, Iterator

import cv2
import numpy as np

from fera_live.bus.messages import Frame
from fera_live.core.fencing import Lamp, Side
from fera_live.core.types import Array
from fera_live.sources.simulator.bout import LAMPS_LIT_S, SimulatedBout
from fera_live.sources.simulator.camera import FRAME_SIZE, SimulatedCamera
from fera_live.sources.simulator.kinematics import TIP_INDEX

Colour = tuple[int, int, int]
Span = tuple[float, float]

# In fractions of the frame, in the format of `--lamps`.
LAMP_REGIONS = {
    "left_on": (0.405, 0.17, 0.455, 0.23),
    "left_off_target": (0.462, 0.17, 0.492, 0.23),
    "right_off_target": (0.508, 0.17, 0.538, 0.23),
    "right_on": (0.545, 0.17, 0.595, 0.23),
}
LAMP_COLOURS: dict[tuple[Side, Lamp], Colour] = {
    ("left", "on"): (40, 40, 250),
    ("right", "on"): (60, 235, 40),
    ("left", "off_target"): (245, 245, 245),
    ("right", "off_target"): (245, 245, 245),
}
UNIFORM_COLOUR = (236, 238, 240)
SOCK_COLOUR = (215, 215, 220)
LAME_COLOUR = (178, 174, 170)
MASK_COLOUR = (52, 48, 46)
# Start joint, end joint, width in metres, BGR colour.
LIMBS = (
    *((hip, hip + 2, 0.17, UNIFORM_COLOUR) for hip in (11, 12)),
    *((knee, knee + 2, 0.11, SOCK_COLOUR) for knee in (13, 14)),
    *((joint, joint + 2, 0.1, UNIFORM_COLOUR) for joint in (5, 6, 7, 8)),
    *((start, end, 0.17, LAME_COLOUR) for start, end in ((5, 11), (6, 12), (5, 6), (11, 12))),
)


def render_bout(
    bout: SimulatedBout, camera: SimulatedCamera, should_skip: Callable[[float], bool] = lambda t: False
) -> Iterator[Frame]:
    background = _render_background(camera)
    pixels_per_metre = FRAME_SIZE[0] / camera.view_width
    pan_angles = camera.compute_pan_angles(bout)
    for t, joints, pan in zip(bout.t.tolist(), bout.joints, pan_angles):
        if should_skip(t):
            continue
        image = background.copy()
        _draw_piste(image, camera, pan)
        for phrase in bout.phrases:
            for side, lit_s in phrase.touch.lamp_s.items():
                if lit_s <= t < phrase.touch.time_s + LAMPS_LIT_S:
                    lamp = phrase.touch.lamps[side]
                    _fill_region(image, LAMP_REGIONS[f"{side}_{lamp}"], LAMP_COLOURS[side, lamp])
        for fencer in (1, 0):  # back to front: the left fencer is nearer to the camera
            draw_fencer(image, joints[fencer], camera.project_points(joints[fencer], pan), pixels_per_metre)
        yield Frame(t, image, FRAME_SIZE)


def draw_fencer(image: Array, joints: Array, xy: Array, pixels_per_metre: float) -> None:
    """Draw one fencer in place, from `joints`, shape (18, 3) in metres, and their projection `xy` in pixels."""

    def draw_line(start: Array, end: Array, width: float, colour: Colour) -> None:
        ends = np.rint([start, end]).astype(int).tolist()
        cv2.line(image, ends[0], ends[1], colour, max(1, round(width * pixels_per_metre)), cv2.LINE_AA)

    toes = np.array([np.sign(xy[0, 0] - xy[3, 0]) * 0.13, 0.03]) * pixels_per_metre
    for ankle in xy[15:17]:
        draw_line(ankle, ankle + toes, 0.09, MASK_COLOUR)
    cv2.fillConvexPoly(image, np.rint(xy[[5, 6, 12, 11]]).astype(np.int32), LAME_COLOUR)
    for start, end, width, colour in sorted(LIMBS, key=lambda limb: joints[limb[:2], 2].mean() + limb[2]):
        draw_line(xy[start], xy[end], width, colour)
    draw_line(xy[3], xy[4], 0.25, UNIFORM_COLOUR)
    draw_line(xy[1], xy[2], 0.19, MASK_COLOUR)
    wrist = xy[9 + np.linalg.norm(joints[9:11] - joints[TIP_INDEX], axis=1).argmin()]
    draw_line(wrist, xy[TIP_INDEX], 0.012, (250, 250, 250))
    draw_line(wrist, wrist, 0.12, LAME_COLOUR)


def _render_background(camera: SimulatedCamera) -> Array:
    shade = np.linspace(0.75, 1.1, FRAME_SIZE[1])[:, None, None]
    image = np.tile(shade * (92, 66, 48), (1, FRAME_SIZE[0], 1)).astype(np.uint8)
    _draw_floor_rectangle(image, camera, 0, (-30, 30), (-4, 5), (74, 98, 128))
    _fill_region(image, (0.395, 0.15, 0.605, 0.25), (24, 22, 22))
    for region in LAMP_REGIONS.values():
        _fill_region(image, region, (48, 46, 46))
    return image


def _draw_piste(image: Array, camera: SimulatedCamera, pan: float) -> None:
    _draw_floor_rectangle(image, camera, pan, (-7, 7), (-0.85, 0.85), (128, 122, 116))
    for line in (-5, -2, 0, 2, 5):
        _draw_floor_rectangle(image, camera, pan, (line - 0.025, line + 0.025), (-0.85, 0.85), (225, 225, 225))


def _draw_floor_rectangle(image: Array, camera: SimulatedCamera, pan: float, x: Span, z: Span, colour: Colour) -> None:
    corners = np.array([[x[0], 0, z[0]], [x[1], 0, z[0]], [x[1], 0, z[1]], [x[0], 0, z[1]]])
    cv2.fillConvexPoly(image, camera.project_points(corners, pan).round().astype(np.int32), colour, cv2.LINE_AA)


def _fill_region(image: Array, region: tuple[float, ...], colour: Colour) -> None:
    x1, y1, x2, y2 = np.rint(np.multiply(region, FRAME_SIZE * 2)).astype(int)
    image[y1:y2, x1:x2] = colour

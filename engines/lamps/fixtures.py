"""What carries the lamps: a broadcast's overlay, or a scoring box. Each is drawn at random on a canvas of its own."""

import string
from abc import ABC, abstractmethod

import numpy as np
from numpy.random import Generator

from engines.lamps.drawing import (
    Shape,
    blend_layer,
    blur_image,
    draw_mask,
    draw_text,
    sample_choice,
    sample_hue,
    sample_log_uniform,
)
from fera_live.core.types import Array

LAMP_NAMES = ("left_on", "right_on", "left_off_target", "right_off_target")
LAMP_COLOURS = ("red", "green", "white", "white")


class LampFixture(ABC):
    """Per-lamp arrays are in the order of `LAMP_NAMES`, and coordinates are the canvas's pixels."""

    shape: Shape
    origin: tuple[int, int]  # x, y of the canvas in the frame
    boxes: Array  # (4, 4): each lamp's extent
    lamp_masks: list[Array]
    has_shared_lamps = False  # whether a side shows white and colour in the same region

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self._colour = np.zeros((*shape, 3), np.float32)
        self.opacity = np.zeros(shape, np.float32)

    def _paint_mask(self, colour: Array | float, mask: Array) -> None:
        blend_layer(self._colour, colour, mask)
        self.opacity += (1 - self.opacity) * mask

    def draw_unlit(self, canvas: Array) -> None:
        canvas *= 1 - self.opacity[..., None]
        canvas += self._colour

    @abstractmethod
    def draw_lamps(self, canvas: Array, levels: Array, visibility: Array) -> None:
        """`levels` is each lamp's intensity in 0..1, and `visibility` is 0 where something is in front."""


def _mirror_box(box: Array, width: float) -> Array:
    return np.array([width - box[2], box[1], width - box[0], box[3]])


def _build_lamp_boxes(colour_box: Array, white_box: Array, width: float) -> Array:
    return np.array([colour_box, _mirror_box(colour_box, width), white_box, _mirror_box(white_box, width)])


class OverlayFixture(LampFixture):
    """Two name plates and a clock. Lamps are bars along a plate, its glow or fill, or dots beside the clock."""

    def __init__(self, rng: Generator, frame_shape: Shape) -> None:
        frame_height, width = frame_shape
        height = frame_height * rng.uniform(0.035, 0.08)
        super().__init__((round(3.4 * height), width))
        self.origin = 0, frame_height - self.shape[0] - int(rng.integers(0, frame_height // 60))
        top = 1.2 * height
        plate = np.array([width * rng.uniform(0.06, 0.24), top, width * rng.uniform(0.39, 0.44), top + height])
        self.style = sample_choice(
            rng, {"bars": 4, "bars and squares": 2, "glow": 1.5, "dots": 2, "fill": 1, "shared bar": 1}
        )
        self.boxes = self._lay_out_lamps(rng, plate, frame_height)
        self.has_shared_lamps = np.array_equal(self.boxes[0], self.boxes[2])
        self._draw_plates(rng, plate)
        is_round = self.style == "dots" and rng.random() < 0.5
        self.lamp_masks = [draw_mask(self.shape, box, is_round) for box in self.boxes]
        if self.style == "glow":
            border = height * rng.uniform(0.06, 0.16)
            rings = [
                mask - draw_mask(self.shape, box + border * np.array([1, 1, -1, -1]))
                for mask, box in zip(self.lamp_masks, self.boxes)
            ]
            if rng.random() < 0.6:
                self._paint_mask(rng.uniform(120, 255), rings[0] + rings[1])
                self.has_shared_lamps = False  # a white glow would not show on a pale border
                self.boxes[2:] = self._lay_out_squares(rng, plate, plate[3] + 3 * border)
                self.lamp_masks[2:] = [draw_mask(self.shape, box) for box in self.boxes[2:]]
                rings = rings[:2]
            gain = rng.uniform(0.5, 2)
            self.lamp_masks[: len(rings)] = [
                (ring + gain * blur_image(ring, 1.2 * border)).clip(0, 1) for ring in rings
            ]
        elif self.style == "fill":
            self.lamp_masks = [mask * (1 - self._text) for mask in self.lamp_masks]
        elif self.style == "dots" and rng.random() < 0.75:
            backing = rng.uniform(0, (190, 140, 50))
            for box in self.boxes:
                self._paint_mask(
                    backing, draw_mask(self.shape, box + 0.4 * (box[3] - box[1]) * np.array([-1, -1, 1, 1]))
                )
        elif rng.random() < 0.3:
            shade = rng.uniform(20, 110)  # an empty slot, where most overlays show the video
            for mask in self.lamp_masks:
                self._paint_mask(shade, mask * rng.uniform(0.5, 1))
        self._lights = [self._sample_light(rng, colour) for colour in LAMP_COLOURS]

    def _lay_out_lamps(self, rng: Generator, plate: Array, frame_height: int) -> Array:
        x1, y1, x2, y2 = plate
        width, height = self.shape[1], y2 - y1
        thickness = frame_height * rng.uniform(0.009, 0.024)
        gap = height * rng.uniform(0, 0.15)
        below = np.array([x1 + rng.uniform(0, height), y2 + gap, x2, y2 + gap + thickness])
        white_thickness = frame_height * rng.uniform(0.006, 0.015)
        inset = rng.uniform(-0.2, 0.7)
        above = np.array([below[0], y1 - (1 - inset) * white_thickness, x2, y1 + inset * white_thickness])
        match self.style:
            case "bars" if rng.random() < 0.25:
                return _build_lamp_boxes(np.array([x1, y1 - gap - thickness, x2, y1 - gap]), below, width)
            case "bars":
                return _build_lamp_boxes(below, above, width)
            case "bars and squares":
                return np.array([below, _mirror_box(below, width), *self._lay_out_squares(rng, plate, below[3] + 2)])
            case "dots":
                side = min(max(6, height * rng.uniform(0.35, 0.7)), 0.02 * width)
                dot = np.array([x2 + 2, (y1 + y2 - side) / 2, x2 + 2 + side, (y1 + y2 + side) / 2])
                return _build_lamp_boxes(
                    dot, dot - np.array([0, 1, 0, 1]) * sample_choice(rng, {0: 1, 1.5 * side: 1}), width
                )
            case "shared bar":
                return _build_lamp_boxes(below, below, width)
        return _build_lamp_boxes(plate, plate, width)

    def _lay_out_squares(self, rng: Generator, plate: Array, top: float) -> Array:
        side = (plate[3] - plate[1]) * rng.uniform(0.3, 0.5)
        right = plate[2] - rng.uniform(0, 3) * side
        square = np.array([right - side * rng.uniform(1, 2), top, right, top + side])
        return np.array([square, _mirror_box(square, self.shape[1])])

    def _draw_plates(self, rng: Generator, plate: Array) -> None:
        width, height = self.shape[1], plate[3] - plate[1]
        is_pale = rng.random() < 0.4 and self.style not in ("fill", "glow")
        colour = rng.uniform(140, 235) + rng.normal(0, 7, 3) if is_pale else rng.uniform(0, (170, 110, 70))
        opacity = min(1, rng.uniform(0.7, 1.3))
        text_colour = rng.uniform(0, 60) if is_pale else rng.uniform(200, 255)
        rim = rng.uniform(20, 90) if rng.random() < 0.7 else rng.uniform(150, 240)
        rim_height = height * rng.uniform(0.05, 0.16) * (rng.random() < 0.6)
        clock_half = (width / 2 - plate[2]) * (1 if rng.random() < 0.5 else 0.45)
        clock = np.array([width / 2 - clock_half, plate[1], width / 2 + clock_half, plate[3]])
        self._paint_mask(rng.uniform(0, (220, 160, 70)) if rng.random() < 0.6 else colour, draw_mask(self.shape, clock))
        self._text = np.zeros(self.shape, np.float32)
        for box in (plate, _mirror_box(plate, width)):
            self._paint_mask(colour.clip(0, 255), opacity * draw_mask(self.shape, box))
            self._paint_mask(rim, draw_mask(self.shape, np.array([*box[:3], box[1] + rim_height])))
            flag_x = rng.uniform(box[0], box[2] - 1.5 * height)
            for stripe in np.arange(3) * height / 2 + flag_x:
                tint = rng.uniform(150, 255) * sample_hue(rng, sample_choice(rng, {"red": 2, "green": 1, "white": 2}))
                self._paint_mask(
                    tint, draw_mask(self.shape, np.array([stripe, box[1] + 2, stripe + height / 2, box[3] - 1]))
                )
            self._text += draw_text(rng, self.shape, box + height * np.array([1, 0.25, -rng.uniform(0.3, 2), -0.25]))
        digits = np.array([width / 2 - 0.025 * width, plate[1] + height / 4, 0.525 * width, plate[3] - height / 4])
        self._paint_mask(255 - rim, draw_text(rng, self.shape, digits, string.digits))
        self._paint_mask(text_colour, self._text)

    def _sample_light(self, rng: Generator, colour: str) -> Array:
        """A flat or shaded graphic. Only colours can be dim."""
        dimmest = 240 if colour == "white" else 95 if self.style == "dots" else 150
        level = min(255, rng.uniform(dimmest, 290))
        hue = sample_hue(rng, colour)
        light = level * (hue.clip(0.96) if colour == "white" else hue)
        if colour == "white" or rng.random() < 0.5:
            return light
        wash = 0.2 * (1 + np.sin(np.arange(self.shape[1]) / self.shape[1] * rng.uniform(5, 30) + rng.uniform(0, 7)))
        row = light + (rng.uniform(60, 230) - light) * wash[:, None]
        return np.broadcast_to(row.astype(np.float32), (*self.shape, 3))

    def draw_lamps(self, canvas: Array, levels: Array, visibility: Array) -> None:
        for light, mask, level in zip(self._lights, self.lamp_masks, levels):
            if level:
                blend_layer(canvas, light, mask * visibility * np.float32(level))


class ScoringBoxFixture(LampFixture):
    """LEDs or a screen, among digits that change. Bright LEDs bloom, and saturate the sensor to white."""

    def __init__(self, rng: Generator, frame_shape: Shape) -> None:
        self._rng = rng
        lamp_height = max(4, frame_shape[0] * sample_log_uniform(rng, 0.01, 0.05))
        lamp_width = lamp_height * sample_log_uniform(rng, 0.8, 2.8)
        gap = lamp_height * rng.uniform(0.2, 1.2)
        white_width = lamp_width * rng.uniform(0.5, 1)
        middle = lamp_height * rng.uniform(0.3, 4)
        padding = 3 * lamp_height + 6
        self.style = sample_choice(rng, {"whites inside": 3, "whites outside": 1, "whites below": 2})
        colour_box = np.array([padding, padding, padding + lamp_width, padding + lamp_height])
        white_box = np.array([padding, padding, padding + white_width, padding + lamp_height])
        if self.style == "whites below":
            white_box[[1, 3]] += lamp_height + gap
        elif self.style == "whites inside":
            white_box[[0, 2]] += lamp_width + gap
        else:
            colour_box[[0, 2]] += white_width + gap
        width = round(2 * max(colour_box[2], white_box[2]) + middle)
        bottom = white_box[3]
        super().__init__((round(bottom + padding + lamp_height), width))
        free = np.maximum(1, np.subtract(frame_shape, self.shape))
        self.origin = int(free[1] * rng.uniform(0.15, 0.85)), int(free[0] * rng.uniform(0.12, 0.55))
        self.boxes = _build_lamp_boxes(colour_box, white_box, width)
        rim = lamp_height * rng.uniform(0.1, 1.2)
        housing = np.array([padding - rim, padding - rim, width - padding + rim, bottom + 3 * lamp_height])
        casing = sample_choice(rng, {"dark": 7, "pale": 1, "below the lamps": 1, "none": 1})
        housing[1] = colour_box[3] if casing == "below the lamps" else housing[1]
        shade = rng.uniform(90, 200) if casing == "pale" else rng.uniform(5, 70)
        if casing != "none":
            self._paint_mask((shade + rng.normal(0, 5, 3)).clip(0), draw_mask(self.shape, housing))
        self._build_lamps(rng, lamp_height)
        digit_top = bottom + lamp_height * rng.uniform(0.05, 0.8)
        digit_row = np.array([padding, digit_top, width - padding, digit_top + lamp_height * rng.uniform(0.9, 2)])
        digit_light = sample_hue(rng, sample_choice(rng, {"red": 3, "green": 1, "white": 1})) * rng.uniform(150, 700)
        self._digits = [
            draw_text(rng, self.shape, digit_row, string.digits + "    ")[..., None] * digit_light * (casing != "none")
            for _ in range(2)
        ]
        self._bloom = sample_log_uniform(rng, 0.02, 0.3)
        self._bloom_sigma = lamp_height * rng.uniform(0.1, 0.6)

    def _build_lamps(self, rng: Generator, lamp_height: float) -> None:
        kind = sample_choice(rng, {"panel": 4, "dome": 2, "grid": 2, "screen": 1})
        self.lamp_masks = [draw_mask(self.shape, box, kind == "dome") for box in self.boxes]
        glass = sample_choice(rng, {0: 2, rng.uniform(15, 60): 3, rng.uniform(60, 130): 1})
        power = sample_log_uniform(rng, 170, 600) if rng.random() < 0.6 else sample_log_uniform(rng, 600, 4000)
        rows, columns = np.indices(self.shape, np.float32) * 2 * np.pi / max(2.5, lamp_height / rng.uniform(2, 5))
        self._emissions = []
        crosstalk = rng.uniform(0.02, 0.15)
        for box, mask, colour in zip(self.boxes, self.lamp_masks, LAMP_COLOURS):
            hue = sample_hue(rng, colour)
            pattern = mask
            if kind == "screen":
                inset = (box[3] - box[1]) / 5
                text = draw_text(rng, self.shape, box + inset * np.array([1, 1, -1, -1]))
                self._paint_mask(220, text)
                power = min(power, 330)
            elif glass:
                self._paint_mask(20 + glass * hue, mask)
            if kind == "grid":
                pattern = mask * (0.7 + 0.3 * (np.sin(rows) + np.sin(columns)))
            # Crosstalk between the sensor's channels is what turns a bright LED's core white.
            self._emissions.append(pattern[..., None] * (hue + crosstalk) * power * rng.uniform(0.8, 1.25))

    def draw_lamps(self, canvas: Array, levels: Array, visibility: Array) -> None:
        light = self._digits[self._rng.random() < 0.25].astype(np.float32)
        for emission, level in zip(self._emissions, levels):
            if level:
                light += emission * np.float32(level)
        light *= visibility[..., None]
        canvas += light + self._bloom * blur_image(light, self._bloom_sigma)

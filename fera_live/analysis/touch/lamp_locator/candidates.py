"""Scans a recording for lamp candidates: patches that brighten, stay constant, and pass the classifier."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain
from typing import NamedTuple

import cv2
import numpy as np

from fera_live.analysis.touch.classifier import classify_patches
from fera_live.analysis.touch.overlays import KNOWN_LAYOUTS, PLATE_REGION, is_in_overlay_zone
from fera_live.analysis.touch.patches import APPEARANCES, Appearance, PatchSampler
from fera_live.bus.messages import Frame
from fera_live.core.geometry import compute_iou
from fera_live.core.types import Array

SCAN_WIDTH = 640
SAMPLE_INTERVAL_S = 0.15
UNLIT_SAMPLES, LIT_SAMPLES = 3, 4  # with one between them, on which the lamp may be half lit
MIN_RISE = 30
MAX_FLUCTUATION = 25
MIN_WHITE_LEVEL = 190
MIN_AREA = 12
MIN_FILL = 0.6
MIN_BAR_WIDTH = 0.12 * SCAN_WIDTH
CYAN_WEIGHT = 0.85  # green LEDs film as cyan, so blue counts for only this much against them
MIN_PROBABILITY = 0.9
MAX_CHANGED_FRACTION = 0.4  # of a box's surroundings, as its lamp lights
MAX_CANDIDATES = 200  # each holds an image
RARE_FRACTION = 0.1
MAX_STILLS = 64
STATIC_FRACTION = 0.55


class LampsNotFoundError(Exception):
    """No lamp layout was found in the recording. The message states the cause."""


@dataclass(eq=False)
class LampCandidate:
    colour: Appearance
    box: Array  # x1, y1, x2, y2 in the pixels of the scan
    unlit_image: Array  # from just before it lit
    is_isolated: bool = True  # false for part of something longer or larger, such as a piste's line or a sleeve
    is_measured: bool = True  # false where the box is a known layout's
    plate_colours: frozenset[str] = frozenset()  # of the known layouts' name plate, whenever it lit
    count: int = 1  # of the times that it was detected

    @property
    def size(self) -> Array:
        return self.box[2:] - self.box[:2]

    @property
    def centre(self) -> Array:
        return (self.box[2:] + self.box[:2]) / 2


class RecordingScan(NamedTuple):
    candidates: list[LampCandidate]
    stills: list[Array]  # evenly spaced, from the first frame
    static_edges: Array  # the edges that most of the recording has, as an overlay's are


class _ColourSample(NamedTuple):
    image: Array
    levels: list[Array]  # how red, how green and how white each pixel is


def scan_recording(frames: Iterable[Frame]) -> RecordingScan:
    window: deque[_ColourSample] = deque(maxlen=UNLIT_SAMPLES + 1 + LIT_SAMPLES)
    candidates: list[LampCandidate] = []
    stills: list[Array] = []
    stride = 1
    for index, image in enumerate(_sample_images(frames)):
        window.append(_ColourSample(image, _compute_levels(image)))
        if len(window) == window.maxlen:
            merge_candidates(candidates, _detect_onsets(list(window)))
            while len(candidates) > MAX_CANDIDATES:
                candidates.remove(min(candidates, key=lambda candidate: candidate.count))
        if index % stride == 0:
            stills.append(image)
        if len(stills) > MAX_STILLS:
            stills = stills[::2]
            stride = 2 * stride
    for start in range(len(window) - UNLIT_SAMPLES - 2):  # a clip often ends just after its touch
        merge_candidates(candidates, _detect_onsets(list(window)[start:]))
    edges = (cv2.dilate(cv2.Canny(still, 30, 80), np.ones((2, 2), np.uint8)) // 255 for still in stills)
    return RecordingScan(candidates, stills, reduce(cv2.add, edges) >= STATIC_FRACTION * len(stills))


def merge_candidates(candidates: list[LampCandidate], additions: Iterable[LampCandidate]) -> list[LampCandidate]:
    """Add to `candidates`. Of two that are the same lamp keep the larger, as a lamp can be partly covered."""
    for addition in additions:
        duplicates = [
            known
            for known in candidates
            if known.colour == addition.colour and compute_iou(known.box, addition.box) > 0.1
        ]
        candidates[:] = [known for known in candidates if known not in duplicates]
        group = [*duplicates, addition]
        best = max(group, key=lambda lamp: (lamp.is_isolated, lamp.is_measured, lamp.size.prod()))
        plate_colours = frozenset().union(*(lamp.plate_colours for lamp in group))
        candidates.append(replace(best, count=sum(lamp.count for lamp in group), plate_colours=plate_colours))
    return candidates


def drop_rare_candidates(candidates: list[LampCandidate]) -> list[LampCandidate]:
    """In a long recording, the lamps light far more often than anything that resembles them."""
    max_count = max((candidate.count for candidate in candidates), default=0)
    return [candidate for candidate in candidates if candidate.count >= RARE_FRACTION * max_count]


def get_window(box: Array, margin: Array | float) -> tuple[slice, slice]:
    """Return the (rows, columns) slices of `box`, expanded by `margin` pixels: a scalar or (x, y)."""
    left, top, right, bottom = np.concatenate([box[:2] - margin, box[2:] + margin]).round().clip(0).astype(int)
    return np.s_[top:bottom, left:right]


def mirror_box(box: Array, axis_x: float) -> Array:
    return np.array([2 * axis_x - box[2], box[1], 2 * axis_x - box[0], box[3]])


def _sample_images(frames: Iterable[Frame]) -> Iterator[Array]:
    """One frame in every SAMPLE_INTERVAL_S, and the last, all at the aspect ratio of the first."""
    frames = iter(frames)
    frame = first = next(frames)
    size = (SCAN_WIDTH, max(1, SCAN_WIDTH * first.size[1] // first.size[0]))
    sampled_s = -np.inf
    for frame in chain([first], frames):
        if frame.t - sampled_s >= SAMPLE_INTERVAL_S - 1e-3:
            sampled_s = frame.t
            yield cv2.resize(frame.pixels, size, interpolation=cv2.INTER_AREA)
    if frame.t > sampled_s:
        yield cv2.resize(frame.pixels, size, interpolation=cv2.INTER_AREA)


def _compute_levels(image: Array) -> list[Array]:
    blue, green, red = cv2.split(image)
    white = cv2.min(cv2.min(blue, green), red)
    return [
        cv2.subtract(red, cv2.max(green, blue)),
        cv2.subtract(green, cv2.max(red, cv2.convertScaleAbs(blue, alpha=CYAN_WEIGHT))),
        cv2.threshold(white, MIN_WHITE_LEVEL, 0, cv2.THRESH_TOZERO)[1],
    ]


def _detect_onsets(window: list[_ColourSample]) -> Iterator[LampCandidate]:
    unlit, lit = window[:UNLIT_SAMPLES], window[UNLIT_SAMPLES + 1 :]
    for channel in range(3):
        before, after = ([sample.levels[channel] for sample in part] for part in (unlit, lit))
        lowest = reduce(cv2.min, after)
        rise = cv2.subtract(lowest, reduce(cv2.max, before))
        mask = rise >= MIN_RISE
        if np.count_nonzero(mask) < MIN_AREA:
            continue
        mask &= cv2.subtract(reduce(cv2.max, after), lowest) <= MAX_FLUCTUATION
        shapes = list(_find_shapes(mask.view(np.uint8)))
        for index, box in enumerate([*shapes, *_find_known_lamps(rise)]):
            may_be_overlay = is_in_overlay_zone(tuple(box / len(mask)))
            if not (may_be_overlay or _has_steady_surroundings(box, unlit[0].image, lit[0].image)):
                continue
            sampler = PatchSampler(box[None], len(mask))
            patches = np.concatenate([sampler.sample_patches(sample.image) for sample in (unlit[0], unlit[-1], *lit)])
            triples = patches[[(0, 1, index) for index in range(2, len(patches))]]
            probabilities = classify_patches(triples, may_be_overlay).mean(0)
            colour = APPEARANCES[probabilities.argmax()]
            if colour not in ("dark", "obscured") and probabilities.max() >= MIN_PROBABILITY:
                is_isolated = colour != "white" or _is_isolated(box, lowest)
                image = unlit[-1].image
                yield LampCandidate(colour, box, image, is_isolated, index < len(shapes), _identify_plate(image))


def _identify_plate(image: Array) -> frozenset[str]:
    box = np.tile(image.shape[1::-1], 2) * PLATE_REGION
    blue, green, red = np.median(image[get_window(box, 0)], (0, 1))
    matches = {"blue": blue > red + 30, "grey": np.ptp([blue, green, red]) < 25 and green > 130}
    return frozenset(colour for colour, is_match in matches.items() if is_match)


def _has_steady_surroundings(box: Array, before: Array, after: Array) -> bool:
    window = get_window(box, 4 * (box[3] - box[1]))
    return bool((cv2.absdiff(before[window], after[window]).max(2) > 25).mean() <= MAX_CHANGED_FRACTION)


def _is_isolated(box: Array, levels: Array) -> bool:
    """Return whether at most 20% of a ring around `box` is as bright as it. A bar is tested only at its ends."""
    threshold = np.median(levels[get_window(box, 0)]) - 15
    margins = ((3, 1), (10, 1)) if box[2] - box[0] >= MIN_BAR_WIDTH else (1, 3)
    inner, outer = (levels[get_window(box, np.array(margin))] > threshold for margin in margins)
    return bool(outer.sum() - inner.sum() <= 0.2 * (outer.size - inner.size))


def _find_known_lamps(rise: Array) -> Iterator[Array]:
    """Yield the boxes of KNOWN_LAYOUTS with any brightness `rise`, since a white bar on a pale piste has little."""
    for layout in KNOWN_LAYOUTS:
        for region in (layout.colour, layout.white):
            left_box = np.array(region) * np.tile(rise.shape[::-1], 2)
            for box in (left_box, mirror_box(left_box, SCAN_WIDTH / 2)):
                if rise[get_window(box, 0)].mean() >= MIN_RISE / 3:
                    yield box


def _find_shapes(mask: Array) -> Iterator[Array]:
    """Solid patches, and long bars or outlines. The strokes of digits are thinner, or taller than wide."""
    # A line on the piste can cut an overlay's bar into pieces, or join on to it at a slant.
    bridged = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((1, 15), np.uint8))
    runs = cv2.morphologyEx(bridged, cv2.MORPH_OPEN, np.ones((1, 2 * round(MIN_BAR_WIDTH / 2) + 1), np.uint8))
    if runs.any():
        for x, y, width, height, _ in cv2.connectedComponentsWithStats(bridged)[2][1:].tolist():
            left, top, run_width, run_height = cv2.boundingRect(runs[y : y + height, x : x + width])
            if run_width >= MIN_BAR_WIDTH:
                yield np.array([x + left, y + top, x + left + run_width, y + top + run_height], float)
    for x, y, width, height, area in cv2.connectedComponentsWithStats(mask)[2][1:].tolist():
        if area >= max(MIN_AREA, MIN_FILL * width * height) and 3 <= height <= width / 0.6 < MIN_BAR_WIDTH / 0.6:
            yield np.array([x, y, x + width, y + height], float)

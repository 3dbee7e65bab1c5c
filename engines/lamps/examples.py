"""Training examples: a few frames of one scene, and the (reference, recent, current) triples that they make."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from engines.lamps.drawing import sample_choice
from engines.lamps.fixtures import LAMP_COLOURS
from engines.lamps.photos import read_photo
from engines.lamps.scenes import LampScene
from fera_live.analysis.touch.patches import APPEARANCES, PatchSampler
from fera_live.core.types import Array

DARK, OBSCURED = APPEARANCES.index("dark"), APPEARANCES.index("obscured")
CONDITION_RATES = {"pale": 0.25, "glare": 0.2, "lighting": 0.2, "distractors": 0.35, "pan": 0.55}

FRAMES = REFERENCE, RECENT, ONSET, HELD, LATER, ABSENT = range(6)
# Each triple's frames, and its weight in training.
TRIPLES = {
    (REFERENCE, RECENT, ONSET): 4.0,
    (REFERENCE, RECENT, HELD): 2.0,
    (REFERENCE, RECENT, LATER): 3.0,
    (REFERENCE, REFERENCE, RECENT): 1.5,
    (RECENT, RECENT, ONSET): 0.5,  # the first frames of a recording
    (ONSET, RECENT, HELD): 0.5,  # lit at the start, then out, then lit again
    (ONSET, ONSET, HELD): 0.5,  # lit from the start
    (ONSET, HELD, REFERENCE): 0.5,  # lit from the start, and now out
    (ONSET, RECENT, LATER): 0.7,
    (REFERENCE, ONSET, HELD): 0.5,  # lit with no onset
    (REFERENCE, RECENT, ABSENT): 0.6,
    (REFERENCE, ABSENT, ABSENT): 0.3,
    (REFERENCE, ABSENT, LATER): 0.4,
    (ABSENT, ABSENT, REFERENCE): 0.5,  # the fixture appears
    (ABSENT, RECENT, ONSET): 0.4,
}


def generate_example(seed: int, photos: Sequence[Path]) -> tuple[Array, Array, bool]:
    """Return patches, (frames, 4, size, size, 3); each triple's acceptable classes, (triples, 4, classes); and
    whether the reader would take the fixture for an overlay, which it judges from the regions' position alone.
    """
    rng = np.random.default_rng(seed)
    scene = _sample_scene(rng, photos)
    marks = scene.sample_marked_regions()
    sampler = PatchSampler(marks, scene.shape[0])
    quality = sample_choice(rng, {0: 1, int(rng.integers(25, 95)): 5})
    # A followed box is never aligned exactly.
    jitter = 0 if scene.is_overlay else rng.uniform(0, 0.12) * np.ptp(scene.fixture.boxes[0, 1::2])

    def capture_patches(
        t: float, levels: Array, has_fixture: bool = True, shift: Array | float = 0
    ) -> tuple[Array, Array]:
        image, covered = scene.render_frame(t, levels, False, has_fixture)
        if quality:
            _, jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])
            image = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
        x, y = rng.normal(0, jitter, 2) + shift
        return sampler.sample_patches(image, (x, y)), covered

    unlit = np.zeros(4)
    lit = _sample_levels(rng, scene)
    lit_later = _sample_levels(rng, scene)
    recent_s = -rng.uniform(0.08, 0.3)
    fade = rng.uniform(0.5, 1) if rng.random() < 0.25 else 1
    levels = [unlit, lit * rng.uniform(0, 0.12) * (fade < 1 and scene.is_overlay), lit * fade, lit, lit_later, unlit]
    times_s = [-rng.uniform(1, 5), recent_s, 0, rng.uniform(0.1, 0.35), rng.uniform(0.1, 1.5), rng.uniform(0, 1)]
    patches, covered = map(list, zip(*(capture_patches(times_s[frame], levels[frame]) for frame in FRAMES[:ABSENT])))
    if rng.random() < 0.6:  # the reference is a running mean
        others = [capture_patches(-rng.uniform(0.5, 5), unlit)[0] for _ in range(rng.integers(1, 3))]
        patches[REFERENCE] = np.mean([patches[REFERENCE], *others], 0).astype(np.uint8)
    patches.append(capture_patches(times_s[ABSENT], unlit, has_fixture=False)[0])
    opacity = np.repeat(cv2.convertScaleAbs(scene.fixture.opacity, alpha=255)[..., None], 3, -1)
    is_fixture_visible = sampler.sample_patches(opacity).mean((1, 2, 3)) > 35
    covered.append(np.where(is_fixture_visible, 1.0, 0.5))
    if not scene.is_overlay:  # in a white-out, a lit lamp would look the same
        for frame in (REFERENCE, RECENT, ONSET, HELD, LATER):
            covered[frame] = np.where(np.quantile(patches[frame], 0.1, (1, 2, 3)) > 235, 1, covered[frame])
    states = [_get_states(scene, frame_levels) for frame_levels in levels]
    states[RECENT] = states[REFERENCE]
    labels = [
        [
            _label_lamp(triple, [frame[lamp] for frame in states], [frame[lamp] for frame in covered])
            for lamp in range(4)
        ]
        for triple in TRIPLES
    ]
    return np.stack(patches), np.array(labels), rng.random() < (0.85 if scene.is_overlay else 0.04)


def _sample_scene(rng: Generator, photos: Sequence[Path]) -> LampScene:
    is_overlay = rng.random() < 0.5
    height = sample_choice(rng, {360: 5, 540: 1, 720: 2})
    background, texture = (read_photo(photos[index]) for index in rng.integers(len(photos), size=2))
    match sample_choice(rng, {"as it is": 14, "recoloured": 5, "flat": 1}):
        case "recoloured":
            background = np.ascontiguousarray(background[::2, ::2, rng.permutation(3)])
        case "flat":
            background = np.full((36, 64, 3), rng.uniform(0, 170) + rng.uniform(0, 30, 3), np.uint8)
    conditions = [name for name, rate in CONDITION_RATES.items() if rng.random() < rate]
    scene = LampScene(rng, (background, texture), (height, height * 16 // 9), is_overlay, conditions)
    for _ in range(sample_choice(rng, {0: 4, 1: 5, 2: 1})):
        kind = sample_choice(rng, {"hand": 5, "body": 4, "caption": 0.7})
        is_in_front = kind == "caption" or rng.random() < (0.12 if is_overlay else 0.85)
        scene.add_occluder(kind, is_in_front, 0.3, 6 if kind == "caption" else rng.uniform(0.3, 1))
    return scene


def _sample_levels(rng: Generator, scene: LampScene) -> Array:
    levels = np.zeros(4)
    for side in (0, 1):
        levels[side + 2 * rng.integers(2)] = rng.random() < 0.7
    return levels


def _get_states(scene: LampScene, levels: Array) -> list[int]:
    """Return each region's index in APPEARANCES, ignoring occlusion."""
    states = [APPEARANCES.index(colour) if level else DARK for colour, level in zip(LAMP_COLOURS, levels)]
    return [max(states[lamp % 2 :: 2]) for lamp in range(4)] if scene.fixture.has_shared_lamps else states


def _label_lamp(triple: tuple[int, int, int], states: list[int], covered: list[float]) -> Array:
    """The acceptable classes. A partly covered lamp has two, and an undecidable example accepts all."""
    reference, recent, current = triple
    state = states[current]
    coverage = covered[current]
    is_reference_covered = covered[reference] > 0.35
    acceptable = np.zeros(len(APPEARANCES), bool)
    if state != DARK and states[recent] == state and covered[recent] < 0.8:
        # With no onset, a lit lamp cannot be told from tinted glass or a coloured background.
        if max(covered[reference], covered[recent], coverage) > 0.2:
            return ~acceptable
        acceptable[DARK if states[reference] == state else OBSCURED] = True
    elif is_reference_covered and coverage > 0.35:
        # Demanding `obscured` here makes the network read a featureless, unlit box as covered too.
        acceptable[[DARK, OBSCURED, state]] = True
    else:
        # A lamp that was lit from the start may only have been covered since.
        acceptable[DARK] = states[reference] == state and covered[recent] > 0.35
        acceptable[state] = coverage < (0.7 if state == DARK else 0.97)
        acceptable[OBSCURED] = coverage > (0.35 if state == DARK else 0.55)
    return acceptable

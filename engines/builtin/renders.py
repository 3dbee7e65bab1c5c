"""Renders simulated scenes, whose joint labels are exact."""

from collections.abc import Iterator

import cv2
import numpy as np

from engines.builtin.scenes import (
    MASK_SIZE,
    LabelledScene,
    compute_enclosing_box,
    compute_mask_transform,
    transform_points,
)
from fera_live.core.skeleton import JOINT_COUNT
from fera_live.sources.simulator.bout import simulate_bout
from fera_live.sources.simulator.camera import FRAME_SIZE, SimulatedCamera
from fera_live.sources.simulator.phrase_scripts import COMMON_SCRIPTS
from fera_live.sources.simulator.render import draw_fencer, render_bout

SEEDS = range(5000, 5040)  # excludes the demo's seeds
RENDER_SCALE = 0.75  # all scenes are held in memory


def render_scenes() -> Iterator[LabelledScene]:
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        bout = simulate_bout(seed, [COMMON_SCRIPTS[seed % len(COMMON_SCRIPTS)]], fps=2.5)
        camera = SimulatedCamera.sample_random(rng)._replace(view_width=rng.uniform(7, 11), follow_gain=1.0)
        for frame, joints, pan in zip(render_bout(bout, camera), bout.joints, camera.compute_pan_angles(bout)):
            points = RENDER_SCALE * camera.project_points(joints, pan)
            boxes = np.array([compute_enclosing_box(xy[:JOINT_COUNT]) for xy in points])
            masks = np.zeros((2, MASK_SIZE, MASK_SIZE, 3), np.uint8)
            for mask, fencer, xy, mask_transform in zip(masks, joints, points, map(compute_mask_transform, boxes)):
                pixels_per_metre = RENDER_SCALE * FRAME_SIZE[0] / camera.view_width / mask_transform[0, 0]
                draw_fencer(mask, fencer, transform_points(xy, np.linalg.inv(mask_transform)), pixels_per_metre)
            image = cv2.resize(frame.pixels, None, fx=RENDER_SCALE, fy=RENDER_SCALE, interpolation=cv2.INTER_AREA)
            yield LabelledScene(
                image, boxes, np.ones(2, bool), points[:, :JOINT_COUNT], np.uint8(255) * (masks[..., 0] > 30)
            )

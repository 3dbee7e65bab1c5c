"""The COCO-17 keypoint layout. After the nose, joints are in pairs: anatomical left, then right."""

import cv2
import numpy as np

from fera_live.core.types import Array

JOINT_COUNT = 17
NOSE = 0
SHOULDERS = slice(5, 7)
ELBOWS = slice(7, 9)
WRISTS = slice(9, 11)
HIPS = slice(11, 13)
KNEES = slice(13, 15)
ANKLES = slice(15, 17)
BODY = slice(5, 17)
BONES = (
    *((5, 6), (11, 12), (5, 11), (6, 12)),
    *((5, 7), (7, 9), (6, 8), (8, 10)),
    *((11, 13), (13, 15), (12, 14), (14, 16)),
)
SIDE_COLOURS = ((60, 60, 255), (90, 220, 60))  # BGR: red for the left fencer, green for the right


def draw_skeletons(image: Array, xy: Array) -> None:
    """Draw `xy`, shape (2, 17, 2) in pixels, on the BGR `image` in place. Bones with a NaN joint are skipped."""
    line_width = max(1, round(image.shape[1] / 400))
    for joints, colour in zip(xy, SIDE_COLOURS):
        bones = joints[np.array(BONES)]
        visible_bones = bones[np.isfinite(bones).all((1, 2))]
        cv2.polylines(image, list(visible_bones.round().astype(np.int32)), False, colour, line_width, cv2.LINE_AA)

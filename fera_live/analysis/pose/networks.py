"""The person detector and the pose estimator, with the pre- and post-processing that all back ends share."""

import contextlib
from collections.abc import Iterator

import cv2
import numpy as np

from fera_live.analysis.inference.backend import CROP_BATCH_SIZE, ImageBackend, ImageSize
from fera_live.analysis.pose.onnx_graphs import OnnxGraph
from fera_live.core.errors import InputError
from fera_live.core.skeleton import JOINT_COUNT
from fera_live.core.types import Array

MIN_DETECTION_SCORE = 0.2
NMS_IOU = 0.6
LETTERBOX_VALUE = 114  # the padding that RTMDet and YOLOX are trained with
CROP_MARGIN = 1.25  # the size of a crop relative to its box


@contextlib.contextmanager
def _translate_load_errors(backend: ImageBackend, graph: OnnxGraph) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"{graph.path}: cannot run on {backend.name} ({error})") from error


class PersonDetector:
    def __init__(self, backend: ImageBackend, graph: OnnxGraph) -> None:
        self._input = np.zeros((1, *graph.size[::-1], 3), np.uint8)
        with _translate_load_errors(backend, graph):
            self._network = backend.load_image_network(graph.onnx, graph.size, graph.normalisation)

    def __call__(self, image: Array, window: Array) -> tuple[Array, Array]:
        """Return the boxes (N, 4) and scores (N,) of the people in `window`, in descending order of score.

        `window` and the boxes are (x1, y1, x2, y2) in the pixels of `image`.
        """
        image = image[window[1] : window[3], window[0] : window[2]]
        height, width = image.shape[:2]
        ratio = min(self._input.shape[1] / height, self._input.shape[2] / width)
        resized = cv2.resize(image, (max(1, round(width * ratio)), max(1, round(height * ratio))))
        self._input.fill(LETTERBOX_VALUE)
        self._input[0, : resized.shape[0], : resized.shape[1]] = resized
        boxes, scores = self._network(self._input)
        boxes = boxes.reshape(-1, 4)
        scores = scores.reshape(len(boxes), -1)[:, 0]  # class 0 is "person"
        is_above_threshold = scores > MIN_DETECTION_SCORE
        boxes = (boxes[is_above_threshold] / ratio).clip(0, [width, height] * 2)
        scores = scores[is_above_threshold]
        rectangles = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
        indices = list(cv2.dnn.NMSBoxes(rectangles.tolist(), scores.tolist(), MIN_DETECTION_SCORE, NMS_IOU))
        return boxes[indices] + np.tile(window[:2], 2), scores[indices]


class PoseEstimator:
    def __init__(self, backend: ImageBackend, graph: OnnxGraph) -> None:
        self._size = graph.size
        with _translate_load_errors(backend, graph):
            self._network = backend.load_crop_network(graph.onnx, graph.size, graph.normalisation)

    def __call__(self, image: Array, boxes: list[Array]) -> Iterator[tuple[Array, Array]]:
        """Yield the joints (17, 2), in image pixels, and scores (17,) for each box. Two crops form one batch."""
        for start in range(0, len(boxes), CROP_BATCH_SIZE):
            batch_boxes = boxes[start : start + CROP_BATCH_SIZE]
            crop_transforms = np.array([compute_crop_transform(box, self._size) for box in batch_boxes])
            batch_keypoints = self._network(image, crop_transforms)[:, :JOINT_COUNT].copy()
            for (*origin, scale), keypoints in zip(crop_transforms, batch_keypoints):
                yield origin + scale * keypoints[:, :2] * self._size, keypoints[:, 2]


def compute_crop_transform(box: Array, size: ImageSize) -> Array:
    """Return (left, top, scale) of a crop of `size` centred on `box`. `scale` is image pixels per crop pixel."""
    scale = CROP_MARGIN * max(*(box[2:] - box[:2]) / size, 1e-2)
    return np.append((box[:2] + box[2:] - scale * np.array(size)) / 2, scale)

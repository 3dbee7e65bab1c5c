"""The pretrained teacher models that produce pseudo-labels. Each comes from its own publisher."""

from pathlib import Path
from typing import NamedTuple, Protocol

import cv2
import numpy as np
from scipy.special import expit

from engines.builtin.scenes import transform_points
from fera_live.analysis.inference.openvino_backend import OpenVinoBackend
from fera_live.analysis.pose.networks import PoseEstimator
from fera_live.analysis.pose.onnx_graphs import RTMPOSE_NORMALISATION, read_pose_graph
from fera_live.core.huggingface import configure_hub_client
from fera_live.core.skeleton import HIPS, SHOULDERS
from fera_live.core.types import Array

DETR_REPOSITORY = "facebook/detr-resnet-50"
DETR_PERSON_CLASS = 1
DETR_PIXEL_COUNT = 576 * 324  # images are resized to this area
BLAZE_INPUT_SIZE = 256
BLAZE_HEATMAP_STRIDE = 4
BLAZE_COCO_INDICES = [0, 2, 5, 7, 8, 11, 12, 13, 14, 15, 16, 23, 24, 25, 26, 27, 28]
BLAZE_CENTRE, BLAZE_CROWN = 33, 34  # the auxiliary landmarks that define the next region of interest
BLAZE_HIP_OFFSET = 0.11  # in torso lengths: how far its hips lie below those annotated in the training stills


class TeacherPrediction(NamedTuple):
    xy: Array  # (17, 2), all NaN if no person is detected
    mask: Array | None = None  # uint8, at the size of the image


class PoseTeacher(Protocol):
    def compute_roi(self, image: Array, box: Array) -> Array:
        """Return the region of interest for the person in `box`, as two (x, y) points in image pixels."""

    def predict_pose(self, image: Array, roi: Array) -> TeacherPrediction: ...


class BlazePoseTeacher:
    """Google's `pose_landmark_heavy.tflite`."""

    def __init__(self, path: Path) -> None:
        self._network = OpenVinoBackend().load_network(path, [(1, BLAZE_INPUT_SIZE, BLAZE_INPUT_SIZE, 3)])

    def compute_roi(self, image: Array, box: Array) -> Array:
        centre = (box[:2] + box[2:]) / 2
        initial_roi = np.array([centre, centre - [0, 0.55 * (box[2:] - box[:2]).max()]])
        return self._run_network(image, initial_roi)[0][[BLAZE_CENTRE, BLAZE_CROWN]]

    def predict_pose(self, image: Array, roi: Array) -> TeacherPrediction:
        landmarks, is_present, mask, crop_to_image = self._run_network(image, roi)
        mask = cv2.warpAffine((255 * expit(mask)).astype(np.uint8), crop_to_image, image.shape[1::-1])
        xy = landmarks[BLAZE_COCO_INDICES] * (1 if is_present else np.nan)
        xy[HIPS] += BLAZE_HIP_OFFSET * (xy[SHOULDERS].mean(0) - xy[HIPS].mean(0))
        return TeacherPrediction(xy, mask)

    def _run_network(self, image: Array, roi: Array) -> tuple[Array, bool, Array, Array]:
        down_vector = (roi[0] - roi[1]) * 2.5 / BLAZE_INPUT_SIZE
        rotation = np.array([[down_vector[1], down_vector[0]], [-down_vector[0], down_vector[1]]])
        crop_to_image = np.column_stack([rotation, roi[0] - rotation.sum(1) * BLAZE_INPUT_SIZE / 2])
        crop = cv2.warpAffine(
            image, crop_to_image, (BLAZE_INPUT_SIZE,) * 2, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        )
        raw_landmarks, presence, mask, heatmaps, _ = self._network(crop[None, ..., ::-1].astype(np.float32) / 255)
        landmarks = [
            _refine_landmark(xy, heatmaps[0, ..., index])
            for index, xy in enumerate(raw_landmarks.reshape(-1, 5)[:, :2])
        ]
        return (
            transform_points(np.array(landmarks), crop_to_image),
            presence.item() > 0.5,
            mask[0, ..., 0],
            crop_to_image,
        )


def _refine_landmark(xy: Array, heatmap: Array) -> Array:
    """As in MediaPipe, move a landmark to the centroid of its 7x7 heatmap neighbourhood if the peak reaches 0.5."""
    column, row = (xy // BLAZE_HEATMAP_STRIDE).astype(int)
    if not (3 <= column < len(heatmap) - 3 and 3 <= row < len(heatmap) - 3):
        return xy
    neighbourhood = expit(heatmap[row - 3 : row + 4, column - 3 : column + 4])
    shift = np.array([neighbourhood.sum(0), neighbourhood.sum(1)]) @ np.arange(-3, 4) / max(neighbourhood.sum(), 1e-9)
    return BLAZE_HEATMAP_STRIDE * (shift + np.array([column, row])) if neighbourhood.max() >= 0.5 else xy


class RtmPoseTeacher:
    def __init__(self, path: Path) -> None:
        self._estimate = PoseEstimator(OpenVinoBackend("fp32"), read_pose_graph(path))

    def compute_roi(self, image: Array, box: Array) -> Array:
        return box.reshape(2, 2)

    def predict_pose(self, image: Array, roi: Array) -> TeacherPrediction:
        xy, score = next(self._estimate(image, [np.sort(roi, 0).ravel()]))
        return TeacherPrediction(np.where(score[:, None] > 0.3, xy, np.nan))


def load_pose_teacher(path: Path) -> PoseTeacher:
    return RtmPoseTeacher(path) if path.suffix == ".onnx" else BlazePoseTeacher(path)


class DetrDetector:
    def __init__(self) -> None:
        import torch
        from transformers import DetrForObjectDetection

        torch.set_num_threads(1)
        configure_hub_client()
        self._network = DetrForObjectDetection.from_pretrained(DETR_REPOSITORY).eval().requires_grad_(False)
        self._network.to(memory_format=torch.channels_last)

    def __call__(self, image: Array) -> tuple[Array, Array]:
        """Return each object query's box, (queries, 4), and its probability of being a person."""
        import torch

        scale = np.sqrt(DETR_PIXEL_COUNT / image[..., 0].size)
        resized = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        mean, std, _ = RTMPOSE_NORMALISATION  # ImageNet's, which DETR also uses
        normalised = ((resized[..., ::-1] - mean) / std).astype(np.float32)
        outputs = self._network(pixel_values=torch.from_numpy(normalised)[None].permute(0, 3, 1, 2))
        centre, size = np.split(outputs.pred_boxes[0].numpy() * (image.shape[1::-1] * 2), 2, 1)
        probabilities = outputs.logits[0].softmax(1)[:, DETR_PERSON_CLASS].numpy()
        return np.hstack([centre - size / 2, centre + size / 2]), probabilities

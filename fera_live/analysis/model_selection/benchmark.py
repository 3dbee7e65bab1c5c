"""Measures a back end on rendered frames: its deviation from the float32 CPU reference, and its latency."""

import time
from typing import NamedTuple

import cv2
import numpy as np

from fera_live.analysis.inference import ImageBackend, create_image_backend
from fera_live.analysis.pose.networks import PoseEstimator
from fera_live.analysis.pose.onnx_graphs import OnnxGraph
from fera_live.analysis.pose.person import Person
from fera_live.core.skeleton import BODY, HIPS, SHOULDERS
from fera_live.core.types import Array
from fera_live.sources.simulator.bout import simulate_bout
from fera_live.sources.simulator.camera import simulate_poses
from fera_live.sources.simulator.demo import DEMO_CAMERA
from fera_live.sources.simulator.phrase_scripts import COMMON_SCRIPTS
from fera_live.sources.simulator.render import render_bout

# Tolerances against the reference.
MAX_DISPLACEMENT = 0.02  # median, in torso lengths
MAX_SCORE_DIFFERENCE = 0.05  # the tracker and the referee threshold the scores, so positions alone are not enough
MAX_BOX_DIFFERENCE = 4  # in detector input pixels

MIN_TIMING_S = 0.5
MIN_TIMED_RUNS = 5


class PoseSample(NamedTuple):
    image: Array
    boxes: list[Array]


class KeypointDeviation(NamedTuple):
    """The median differences between two estimators over the limb joints."""

    displacement: float  # in torso lengths
    score_difference: float

    @property
    def is_within_tolerance(self) -> bool:
        return self.displacement <= MAX_DISPLACEMENT and self.score_difference <= MAX_SCORE_DIFFERENCE

    def __str__(self) -> str:
        return f"{self.displacement:.1%} of a torso and {self.score_difference:.2f} in score"


def compute_keypoint_deviation(
    reference: PoseEstimator, other: PoseEstimator, samples: list[PoseSample]
) -> KeypointDeviation:
    displacements = []
    score_differences = []
    for sample in samples:
        for (xy, score), (other_xy, other_score) in zip(list(reference(*sample)), other(*sample)):
            torso_length = max(1.0, float(np.linalg.norm(xy[SHOULDERS].mean(0) - xy[HIPS].mean(0))))
            displacements.append(np.linalg.norm(other_xy - xy, axis=1)[BODY] / torso_length)
            score_differences.append(np.abs(other_score - score)[BODY])
    return KeypointDeviation(float(np.median(displacements)), float(np.median(score_differences)))


def render_samples() -> list[PoseSample]:
    """Render up to eight frames of a seeded simulated phrase, with both fencers' boxes."""
    bout = simulate_bout(0, COMMON_SCRIPTS[:1], fps=1)
    frames = render_bout(bout, DEMO_CAMERA)
    true_poses = simulate_poses(bout, DEMO_CAMERA, np.random.default_rng(0), 0)
    return [
        PoseSample(frame.pixels, [Person(*fencer, frame.pixels).box for fencer in zip(poses.xy, poses.score)])
        for frame, poses in zip(frames, true_poses)
    ][:8]


def benchmark_backend(detector: OnnxGraph, pose: OnnxGraph, backend: ImageBackend, should_verify: bool) -> float:
    """Return the median latency of pose estimation for both fencers, in milliseconds.

    If `should_verify`, raise ValueError when either network differs from the reference by more than the tolerances.
    """
    samples = render_samples()
    estimate = PoseEstimator(backend, pose)
    if should_verify:
        reference = create_image_backend("fp32")
        deviation = compute_keypoint_deviation(PoseEstimator(reference, pose), estimate, samples)
        if not deviation.is_within_tolerance:
            raise ValueError(f"its joints are {deviation} from the CPU's")
        _verify_detector(detector, reference, backend, samples[0].image)
    durations_s: list[float] = []
    while len(durations_s) < MIN_TIMED_RUNS or sum(durations_s) < MIN_TIMING_S:
        start_time_s = time.perf_counter()
        list(estimate(*samples[len(durations_s) % len(samples)]))
        durations_s.append(time.perf_counter() - start_time_s)
    return 1000 * float(np.median(durations_s))


def _verify_detector(graph: OnnxGraph, reference: ImageBackend, other: ImageBackend, image: Array) -> None:
    """Compare all the raw scores, and the box that `reference` scores highest."""
    batch = cv2.resize(image, graph.size)[None]
    networks = [
        backend.load_image_network(graph.onnx, graph.size, graph.normalisation) for backend in (reference, other)
    ]
    (boxes, scores), (other_boxes, other_scores) = (network(batch) for network in networks)
    best_index = scores.reshape(boxes.size // 4, -1)[:, 0].argmax()
    score_difference = np.abs(scores.ravel() - other_scores.ravel()).max()
    box_difference = np.abs(boxes.reshape(-1, 4) - other_boxes.reshape(-1, 4))[best_index].max()
    if not (score_difference <= MAX_SCORE_DIFFERENCE and box_difference <= MAX_BOX_DIFFERENCE):  # NaN fails too
        raise ValueError(
            f"its detector is {score_difference:.2f} in score and {box_difference:.0f} pixels from the CPU's"
        )

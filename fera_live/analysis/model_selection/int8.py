"""Post-training INT8 quantisation of a pose model on the user's footage, cached only if it is within tolerance."""

import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from fera_live.analysis.inference import create_image_backend
from fera_live.analysis.inference.openvino_backend import OpenVinoBackend, get_int8_path, warp_crop
from fera_live.analysis.model_selection.benchmark import KeypointDeviation, PoseSample, compute_keypoint_deviation
from fera_live.analysis.model_selection.benchmark_cache import clear_benchmark_cache
from fera_live.analysis.pose.networks import PoseEstimator, compute_crop_transform
from fera_live.analysis.pose.onnx_graphs import read_pose_graph
from fera_live.analysis.pose.person import Person
from fera_live.bus.messages import Frame, Poses
from fera_live.bus.stage import Stage
from fera_live.core.files import write_atomically
from fera_live.core.types import Array

SAMPLE_INTERVAL_S = 0.2  # the initial interval, which doubles whenever MAX_SAMPLES is exceeded
MIN_SAMPLES, MAX_SAMPLES = 12, 120

EstimatorCheck = Callable[[PoseEstimator], bool]


def collect_samples(videos: Iterable[Iterable[Frame]], create_stage: Callable[[], Stage]) -> list[PoseSample]:
    """Return at most MAX_SAMPLES evenly spaced frames in which every joint of both fencers is visible."""
    samples: list[PoseSample] = []
    interval_s = SAMPLE_INTERVAL_S
    for frames in videos:
        # A stage requires one resolution and increasing timestamps, so each video gets a new one.
        stage = create_stage()
        next_sample_s = 0.0
        for frame in frames:
            if frame.t < next_sample_s:
                continue
            next_sample_s = frame.t + interval_s
            (poses,) = stage.handle_message(frame)
            assert isinstance(poses, Poses)
            xy = poses.xy * frame.pixels.shape[1] / frame.size[0]
            if np.isfinite(xy).all():
                boxes = [Person(*fencer, frame.pixels).box for fencer in zip(xy, poses.score)]
                samples.append(PoseSample(frame.pixels, boxes))
            if len(samples) > MAX_SAMPLES:
                samples = samples[::2]
                interval_s *= 2
    return samples


def quantise_pose_model(
    pose_path: Path,
    samples: list[PoseSample],
    is_conservative: bool = False,
    is_acceptable: EstimatorCheck | None = None,
) -> bool:
    """Quantise on `samples`, and cache the result unless `is_acceptable` rejects it. Return whether it was cached."""
    graph = read_pose_graph(pose_path)
    crop_sources = [
        (sample.image, compute_crop_transform(box, graph.size)) for sample in samples for box in sample.boxes
    ]
    crops: Array = np.zeros((len(crop_sources), *graph.size[::-1], 3), np.uint8)
    for (image, crop_transform), crop in zip(crop_sources, crops):
        warp_crop(image, crop_transform, crop)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temp_directory:
        temp_path = Path(temp_directory, "int8.xml")
        OpenVinoBackend().quantise_network(graph.onnx, graph.normalisation, crops, is_conservative, temp_path)
        if is_acceptable and not is_acceptable(PoseEstimator(OpenVinoBackend("int8", temp_path), graph)):
            return False
        # The .xml marks a complete model, so it is deleted first and written last.
        cache_path = get_int8_path(graph.onnx)
        cache_path.unlink(missing_ok=True)
        for suffix in (".bin", ".xml"):
            write_atomically(cache_path.with_suffix(suffix), temp_path.with_suffix(suffix).read_bytes())
    clear_benchmark_cache()
    return True


def calibrate_pose_model(pose_path: Path, samples: list[PoseSample]) -> KeypointDeviation:
    """Quantise on the first two thirds of `samples`, and return the deviation from float32 on the held-out third.

    If that exceeds the tolerance, retry with conservative quantisation.
    """
    reference = PoseEstimator(create_image_backend("fp32"), read_pose_graph(pose_path))
    split_index = 2 * len(samples) // 3
    deviations = []

    def is_within_tolerance(quantised: PoseEstimator) -> bool:
        deviations.append(compute_keypoint_deviation(reference, quantised, samples[split_index:]))
        return deviations[-1].is_within_tolerance

    if not quantise_pose_model(pose_path, samples[:split_index], False, is_within_tolerance):
        quantise_pose_model(pose_path, samples[:split_index], True, is_within_tolerance)
    return deviations[-1]

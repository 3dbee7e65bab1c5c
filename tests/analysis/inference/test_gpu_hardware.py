"""Needs an NVIDIA GPU. Run `make test-gpu`, with the models in the cache or in FERA_LIVE_MODELS."""

import os
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from fera_live.analysis.inference import create_image_backend
from fera_live.analysis.model_selection.benchmark import (
    PoseSample,
    benchmark_backend,
    compute_keypoint_deviation,
    render_samples,
)
from fera_live.analysis.model_selection.paths import resolve_pose_models
from fera_live.analysis.pose.networks import PoseEstimator
from fera_live.analysis.pose.onnx_graphs import read_detector_graph, read_pose_graph

pytestmark = pytest.mark.gpu
RUNTIMES = ["torch", "tensorrt-rtx", *["tensorrt"] * bool(find_spec("tensorrt"))]


@pytest.fixture(scope="module")
def models():
    """Module-scoped, so that it resolves the paths before `isolated_home` hides the user's cache."""
    directory = os.environ.get("FERA_LIVE_MODELS")
    return resolve_pose_models(Path(directory) if directory else None)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_gpu_backend_benchmark_matches_cpu(models, runtime):
    graphs = read_detector_graph(models.detector), read_pose_graph(models.poses[0])
    assert benchmark_backend(*graphs, create_image_backend(runtime), should_verify=True) > 0  # it raises on a mismatch


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_cuda_graph_new_image_size_and_box_count_matches_cpu(models, runtime):
    cpu, gpu = (
        PoseEstimator(create_image_backend(name), read_pose_graph(models.poses[0])) for name in ("fp32", runtime)
    )
    for image, boxes in render_samples()[:3]:
        smaller = PoseSample(np.ascontiguousarray(image[::2, ::2]), [boxes[1] / 2])
        for sample in (PoseSample(image, boxes), smaller):
            assert compute_keypoint_deviation(cpu, gpu, [sample]).is_within_tolerance

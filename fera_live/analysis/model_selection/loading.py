"""Loads and warms up the networks of an `InferenceConfig`, falling back to the CPU."""

import logging
import os

import numpy as np

from fera_live.analysis.inference import create_image_backend
from fera_live.analysis.model_selection.benchmark_cache import clear_benchmark_cache
from fera_live.analysis.model_selection.selection import BACKEND_VARIABLE, InferenceConfig
from fera_live.analysis.pose.networks import PersonDetector, PoseEstimator
from fera_live.analysis.pose.onnx_graphs import read_detector_graph, read_pose_graph
from fera_live.core.errors import InputError, summarize_exception
from fera_live.core.log import Unmasked

log = logging.getLogger(__name__)


def load_pose_networks(config: InferenceConfig) -> tuple[PersonDetector, PoseEstimator]:
    """If `config.backend` fails, use the CPU, unless the environment requested that back end."""
    detector_graph = read_detector_graph(config.detector)
    pose_graph = read_pose_graph(config.pose)
    try:
        backend = create_image_backend(config.backend)
        detector = PersonDetector(backend, detector_graph)
        estimator = PoseEstimator(backend, pose_graph)
        # The first inference is slow, and on a GPU slow enough to trigger the watchdog.
        blank_image = np.zeros((720, 1280, 3), np.uint8)
        full_frame_box = np.array([0, 0, 1280, 720])
        detector(blank_image, full_frame_box)
        list(estimator(blank_image, [full_frame_box, full_frame_box]))
    except Exception as error:  # for example, from a GPU that did not resume after suspend
        if config.backend in ("cpu", "fp32"):
            raise
        clear_benchmark_cache()
        reason = summarize_exception(error)
        if os.environ.get(BACKEND_VARIABLE):
            raise InputError(f"{BACKEND_VARIABLE}: {config.backend} cannot be used ({reason})") from error
        log.warning("%s cannot be used (%s); using the CPU", Unmasked(config.backend), reason)
        return load_pose_networks(config._replace(backend="cpu"))
    return detector, estimator

"""Selects the back end, and the largest pose model that sustains the frame rate on it."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from fera_live.analysis.inference import BACKEND_DESCRIPTIONS, BackendName
from fera_live.analysis.model_selection.benchmark_cache import BackendBenchmark, get_cached_benchmark
from fera_live.analysis.model_selection.machine import GPU_BACKENDS, get_package_version, query_nvidia_gpu
from fera_live.analysis.model_selection.paths import SHIPPED_POSE, PoseModelPaths
from fera_live.core.errors import InputError
from fera_live.core.files import get_cache_directory

DEFAULT_FPS = 30.0  # the rate requested from a webcam
POSE_TIME_FRACTION = 0.6  # of the frame interval; the detector, the tracker and the other processes need the rest
BACKEND_VARIABLE = "FERA_LIVE_BACKEND"


class InferenceConfig(NamedTuple):
    detector: Path
    pose: Path
    backend: BackendName
    reason: str  # why this was selected, for the user

    @property
    def is_built_in(self) -> bool:
        return self.pose in SHIPPED_POSE.poses

    @property
    def description(self) -> str:
        models = "the built-in detector and pose model" if self.is_built_in else self.pose.name
        upgrade_hint = (
            " RTMPose, trained on far more, is `run`'s default once `fera-live models fetch` has it." * self.is_built_in
        )
        return f"Poses come from {models} on {BACKEND_DESCRIPTIONS[self.backend]}: {self.reason}.{upgrade_hint}"


BenchmarkFunction = Callable[[Path, BackendName], BackendBenchmark]  # the path is the pose model's


def select_inference_config(models: PoseModelPaths, fps: float = DEFAULT_FPS) -> InferenceConfig:
    """Select by cached benchmarks, so that only a machine's first run waits. One model on the CPU needs none."""
    gpu = query_nvidia_gpu()
    backends: list[BackendName] = [
        name for name, package in GPU_BACKENDS.items() if gpu and get_package_version(package)
    ]
    backends += ["int8", "cpu"] if any(get_cache_directory("engines").glob("*.int8.xml")) else ["cpu"]
    no_gpu_reason = "no NVIDIA GPU was found" if not gpu else "the GPU needs fera-live's `gpu` extra"
    reasons = [] if backends[0] in GPU_BACKENDS else [no_gpu_reason]
    requested = os.environ.get(BACKEND_VARIABLE, "").strip().lower()
    if requested:
        if requested not in BACKEND_DESCRIPTIONS:
            raise InputError(f"{BACKEND_VARIABLE}: must be one of {', '.join(BACKEND_DESCRIPTIONS)}, not {requested!r}")
        backends = [requested]
        reasons = [f"{BACKEND_VARIABLE} asks for it"]
    if len(models.poses) == 1 and backends in (["cpu"], ["fp32"]):
        return InferenceConfig(models.detector, models.poses[0], backends[0], reasons[0])
    return select_by_benchmark(models, backends, fps, partial(get_cached_benchmark, models.detector, gpu=gpu), reasons)


def select_by_benchmark(
    models: PoseModelPaths,
    backends: list[BackendName],
    fps: float,
    get_benchmark: BenchmarkFunction,
    reasons: list[str],
) -> InferenceConfig:
    """Return the largest model that sustains `fps`, or else the smallest usable one, on its fastest back end.

    `backends` is in order of preference: once a GPU back end sustains `fps`, the rest are not benchmarked.
    """
    best: tuple[float, Path, BackendName] | None = None
    errors: dict[BackendName, str] = {}
    for pose in models.poses:
        results = []
        for name in backends:
            benchmark = get_benchmark(pose, name)
            if benchmark.error:
                errors[name] = f"not {pose.name} on {name}, as {benchmark.error}"
                continue
            results.append((benchmark.latency_ms, pose, name))
            if name in GPU_BACKENDS and can_sustain_fps(benchmark.latency_ms, fps):
                break
        best = min(results, default=best)
        if best and can_sustain_fps(best[0], fps):
            break
    if best is None:
        raise InputError(f"{models.poses[-1]}: no back end can run it: {'; '.join(errors.values())}")
    latency_ms, pose, backend = best
    is_sustained = can_sustain_fps(latency_ms, fps)
    notes = [f"{latency_ms:.1f} ms for both fencers {'holds' if is_sustained else 'may not hold'} {fps:.0f} fps"]
    if is_sustained and pose != models.poses[0]:
        notes.append("no larger model does")
    if backend in GPU_BACKENDS:
        notes.append("its warm-up agrees with the CPU's")
    skipped = [text for name, text in errors.items() if name != "int8"]  # an uncalibrated model is not a fault
    return InferenceConfig(models.detector, pose, backend, "; ".join([*notes, *reasons, *skipped]))


def can_sustain_fps(latency_ms: float, fps: float) -> bool:
    return latency_ms <= POSE_TIME_FRACTION * 1000 / fps

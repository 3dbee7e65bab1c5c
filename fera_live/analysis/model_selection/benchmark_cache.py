"""Runs each back end's benchmark once per machine, in a subprocess, and caches the result."""

import logging
import os
import platform
import time
from concurrent.futures import BrokenExecutor
from pathlib import Path

import msgspec
import psutil

from fera_live.analysis.inference import BackendName, create_image_backend
from fera_live.analysis.inference.backend import get_engine_path
from fera_live.analysis.model_selection.machine import GPU_BACKENDS, get_package_version
from fera_live.core.errors import summarize_exception
from fera_live.core.files import get_cache_directory, get_file_fingerprint, write_atomically

CACHE_SUFFIX = ".benchmark.json"  # change it with the fields of BackendBenchmark, or old failures would load as passes
FAILURE_TTL_S = 24 * 3600  # a cached failure expires, because the GPU may only have been busy
BENCHMARK_TIMEOUT_S = 1200  # includes building TensorRT engines

log = logging.getLogger(__name__)


class BackendBenchmark(msgspec.Struct, frozen=True):
    """The result for one back end and one pose model."""

    latency_ms: float = 0.0  # median, for both fencers
    error: str = ""  # why the back end is unusable; empty if it passed


def get_cached_benchmark(detector: Path, pose: Path, backend: BackendName, gpu: str) -> BackendBenchmark:
    """Return the cached result, running the benchmark on a cache miss. A crash or a timeout is not cached."""
    path = _get_cache_path(detector, pose, backend, gpu)
    if path.exists():
        benchmark = msgspec.json.decode(path.read_bytes(), type=BackendBenchmark)
        if not benchmark.error or time.time() - path.stat().st_mtime <= FAILURE_TTL_S:
            return benchmark
    try:
        benchmark = _benchmark_in_subprocess(detector, pose, backend)
    except BrokenExecutor, TimeoutError:
        return BackendBenchmark(error="its warm-up crashed or hung")
    write_atomically(path, msgspec.json.encode(benchmark))
    return benchmark


def clear_benchmark_cache() -> None:
    for path in get_cache_directory("engines").glob(f"*{CACHE_SUFFIX}"):
        path.unlink(missing_ok=True)


def _get_cache_path(detector: Path, pose: Path, backend: BackendName, gpu: str) -> Path:
    fingerprints = get_file_fingerprint(detector), get_file_fingerprint(pose)
    versions = [get_package_version(package) for package in ("fera-live", "openvino", "torch", *GPU_BACKENDS.values())]
    is_plugged_in = getattr(psutil.sensors_battery(), "power_plugged", True)  # most laptops throttle on battery
    hardware = platform.node(), os.cpu_count(), gpu, is_plugged_in
    return get_engine_path(CACHE_SUFFIX, b"", fingerprints, backend, versions, hardware)


def _benchmark_in_subprocess(detector: Path, pose: Path, backend: BackendName) -> BackendBenchmark:
    """A GPU driver may crash the process, and the back end's libraries must not stay loaded in this one."""
    from fera_live.core.process import create_process_pool

    log.warning("timing %s on %s, once for this machine", pose.name, backend)
    with create_process_pool(1) as pool:
        return pool.submit(_run_benchmark, detector, pose, backend).result(BENCHMARK_TIMEOUT_S)


def _run_benchmark(detector: Path, pose: Path, backend: BackendName) -> BackendBenchmark:
    from fera_live.analysis.model_selection.benchmark import benchmark_backend
    from fera_live.analysis.pose.onnx_graphs import read_detector_graph, read_pose_graph

    # An invalid model file raises InputError to the caller, and is not recorded as a failure of the back end.
    detector_graph = read_detector_graph(detector)
    pose_graph = read_pose_graph(pose)
    should_verify = backend in GPU_BACKENDS  # INT8 was verified on real footage when it was calibrated
    try:
        latency_ms = benchmark_backend(detector_graph, pose_graph, create_image_backend(backend), should_verify)
    except Exception as error:  # each library raises its own types, and the CPU remains as a fallback
        return BackendBenchmark(error=summarize_exception(error))
    return BackendBenchmark(latency_ms)

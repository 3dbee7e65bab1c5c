"""Times pose estimation on each GPU back end: python -m benchmarks.gpu POSE.onnx

Each sample is from a 720p frame in host memory to both poses. The eager PyTorch baseline has the same FP16 network,
crops and decoding, but no pinned memory and no CUDA graph.
"""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import typer

from fera_live.analysis.inference.cuda_backend import CudaBackend
from fera_live.analysis.model_selection.benchmark import render_samples
from fera_live.analysis.model_selection.machine import GPU_BACKENDS
from fera_live.analysis.pose.networks import PoseEstimator
from fera_live.analysis.pose.onnx_graphs import read_pose_graph
from fera_live.core.errors import ReportedError
from fera_live.runtime.live.bench import compute_percentiles

WARMUP_COUNT = 20


def main(pose: Path, frames: int = 1000) -> None:
    samples = render_samples()
    graph = read_pose_graph(pose)
    backends: dict[str, Callable[[], CudaBackend]] = {
        "eager PyTorch": partial(CudaBackend, "torch", use_cuda_graph=False)
    }
    for name, create_backend in (backends | {name: partial(CudaBackend, name) for name in GPU_BACKENDS}).items():
        try:
            backend = create_backend()
            estimate = PoseEstimator(backend, graph)
        except (ImportError, ReportedError, ValueError) as error:
            typer.echo(f"{name}: not run ({error})")
            continue
        times_ms = []
        for index in range(WARMUP_COUNT + frames):
            start_s = time.perf_counter()
            list(estimate(*samples[index % len(samples)]))
            times_ms.append(1000 * (time.perf_counter() - start_s))
        typer.echo(f"{name} ({backend.name}), ms: {compute_percentiles(times_ms[WARMUP_COUNT:])}")


if __name__ == "__main__":
    typer.run(main)

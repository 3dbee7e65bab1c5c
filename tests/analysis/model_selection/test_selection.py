"""Tests back-end benchmarks, their cache, and the selection of a pose model and back end."""

import os
import shutil
from pathlib import Path

import pytest

from fera_live.analysis.inference import create_image_backend
from fera_live.analysis.model_selection.benchmark import benchmark_backend
from fera_live.analysis.model_selection.benchmark_cache import CACHE_SUFFIX, BackendBenchmark, get_cached_benchmark
from fera_live.analysis.model_selection.paths import PoseModelPaths, resolve_pose_models
from fera_live.analysis.model_selection.selection import select_by_benchmark, select_inference_config
from fera_live.analysis.pose.onnx_graphs import read_detector_graph, read_pose_graph
from fera_live.core.errors import InputError
from fera_live.core.files import get_cache_directory
from fera_live.runtime import stage_factory

MODELS = PoseModelPaths(Path("detector.onnx"), [Path(f"pose-{size}.onnx") for size in "mst"])
CPU_LATENCIES_MS = {"m": 50, "s": 19, "t": 12}


def select_config(fps=30, **backends):
    """Each of `backends` is a dictionary of latencies by model size, or an error message."""

    def get_benchmark(pose, name):
        outcome = backends[name.replace("-", "_")]
        return BackendBenchmark(error=outcome) if isinstance(outcome, str) else BackendBenchmark(outcome[pose.stem[-1]])

    return select_by_benchmark(MODELS, [name.replace("_", "-") for name in backends], fps, get_benchmark, [])


@pytest.mark.parametrize(("fps", "size"), [(10, "m"), (30, "s"), (45, "t"), (90, "t")])
def test_selection_by_fps_returns_largest_sustainable_model(fps, size):
    config = select_config(fps, cpu=CPU_LATENCIES_MS)
    assert config.pose.stem[-1] == size
    assert ("may not hold" in config.reason) == (fps == 90)


def test_selection_several_backends_returns_fastest_usable():
    assert select_config(int8={"m": 18}, cpu=CPU_LATENCIES_MS)[1:3] == (Path("pose-m.onnx"), "int8")
    assert select_config(int8={"m": 60, "s": 25}, cpu=CPU_LATENCIES_MS).backend == "cpu"
    config = select_config(tensorrt_rtx="it cannot run here", torch={"m": 2}, cpu={})
    assert config.description == (
        "Poses come from pose-m.onnx on torch on the GPU in FP16: 2.0 ms for both fencers holds 30 fps; "
        "its warm-up agrees with the CPU's; not pose-m.onnx on tensorrt-rtx, as it cannot run here."
    )
    with pytest.raises(InputError, match="on torch, as it crashed"):
        select_config(torch="it crashed")


def test_benchmark_cache_is_reused_until_model_changes(toy_models, tmp_path, caplog):
    shutil.copy(toy_models / "detector.onnx", tmp_path)
    for size in "st":
        shutil.copy(toy_models / "pose.onnx", tmp_path / f"pose-{size}.onnx")
    first, second = (select_inference_config(resolve_pose_models(tmp_path), fps=5) for _ in range(2))
    assert first == second
    assert first.pose.name == "pose-s.onnx"
    assert caplog.text.count("timing") == 1
    (tmp_path / "pose-s.onnx").write_bytes(b"<html>")
    with pytest.raises(InputError, match=r"pose-s\.onnx: is not an ONNX model"):
        select_inference_config(resolve_pose_models(tmp_path))


def test_benchmark_cache_failure_is_reused_until_it_expires(toy_models, caplog):
    arguments = toy_models / "detector.onnx", toy_models / "pose.onnx", "int8", ""
    for _ in range(2):
        assert "no INT8 model is cached" in get_cached_benchmark(*arguments).error
    assert caplog.text.count("timing") == 1
    (path,) = get_cache_directory("engines").glob(f"*{CACHE_SUFFIX}")
    os.utime(path, (0, 0))
    get_cached_benchmark(*arguments)
    assert caplog.text.count("timing") == 2


def test_selection_backend_variable_overrides_choice(toy_models, monkeypatch):
    monkeypatch.setenv("FERA_LIVE_BACKEND", " FP32")
    assert select_inference_config(resolve_pose_models(toy_models)).backend == "fp32"
    monkeypatch.setenv("FERA_LIVE_BACKEND", "npu")
    with pytest.raises(InputError, match="must be one of tensorrt,"):
        select_inference_config(resolve_pose_models(toy_models))


def test_loading_failed_backend_falls_back_unless_requested(toy_models, monkeypatch, caplog):
    config = select_inference_config(resolve_pose_models(toy_models))._replace(backend="int8")
    stage_factory.create_pose_stage(config)
    assert "using the CPU" in caplog.text
    monkeypatch.setenv("FERA_LIVE_BACKEND", "int8")
    with pytest.raises(InputError, match="no INT8 model is cached"):
        stage_factory.create_pose_stage(config._replace(reason="named"))


class BiasedBackend:
    """A back end that raises no error, but adds a bias to its outputs."""

    name = "biased"

    def __init__(self, joint_bias=0.0, score_bias=0.0):
        self._joint_bias = joint_bias
        self._score_bias = score_bias

    def load_crop_network(self, *arguments):
        network = create_image_backend().load_crop_network(*arguments)
        return lambda *inputs: network(*inputs) + self._joint_bias

    def load_image_network(self, *arguments):
        network = create_image_backend().load_image_network(*arguments)
        return lambda *inputs: [output + self._score_bias for output in network(*inputs)]


@pytest.fixture(scope="module")
def real_graphs(shared_directory):
    directory = shared_directory / "models"
    return read_detector_graph(directory / "detector.onnx"), read_pose_graph(directory / "pose.onnx")


@pytest.mark.slow
def test_benchmark_backend_matching_cpu_returns_latency(real_graphs):
    assert benchmark_backend(*real_graphs, BiasedBackend(), should_verify=True) > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "expected_error"),
    [
        (BiasedBackend(0.01), "its joints"),
        (BiasedBackend(float("nan")), "its joints"),
        (BiasedBackend([0, 0, -0.2]), "its joints"),  # only their scores
        (BiasedBackend(0, 0.1), "its detector"),
    ],
)
def test_benchmark_backend_differing_from_cpu_is_rejected(real_graphs, backend, expected_error):
    with pytest.raises(ValueError, match=expected_error):
        benchmark_backend(*real_graphs, backend, should_verify=True)

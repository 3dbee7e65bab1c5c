"""Tests the parts of the GPU back ends that run without a GPU."""

import numpy as np
import onnx
import pytest

from fera_live.analysis.inference import create_default_backend, create_image_backend
from fera_live.analysis.model_selection.benchmark import MAX_DISPLACEMENT, PoseSample, compute_keypoint_deviation
from fera_live.analysis.model_selection.paths import WEIGHTS_DIRECTORY
from fera_live.analysis.pose.networks import PersonDetector, PoseEstimator
from fera_live.analysis.pose.onnx_graphs import read_detector_graph, read_pose_graph
from fera_live.sources.camera.video_reader import VideoReader
from tests.support import toy_models as toy
from tests.support.command import run_cli

pytestmark = pytest.mark.extras
FULL_FRAME = np.array([0, 0, 1280, 720])


@pytest.fixture(params=["stand-in", "built-in"])
def models_directory(request, shared_directory):
    return shared_directory / "models" if request.param == "stand-in" else WEIGHTS_DIRECTORY


@pytest.fixture(
    params=[(read_detector_graph, "detector.onnx", 1), (read_pose_graph, "pose.onnx", 2)], ids=["detector", "pose"]
)
def network(request, models_directory):
    read_graph, name, batch = request.param
    graph = read_graph(models_directory / name)
    return graph.onnx, (batch, 3, *graph.size[::-1])


def test_tensorrt_engine_is_built_once_per_gpu(network):
    from fera_live.analysis.inference.tensorrt import TensorRtRuntime

    tensorrt = TensorRtRuntime("tensorrt-rtx")
    engine = tensorrt.get_or_build_engine(*network, "one GPU")
    first_stat = engine.stat()
    assert first_stat.st_size > 1e6
    assert tensorrt.get_or_build_engine(*network, "one GPU").stat().st_mtime_ns == first_stat.st_mtime_ns
    assert tensorrt.get_or_build_engine(*network, "another") != engine


def test_tensorrt_detector_with_nms_raises(shared_directory):
    from fera_live.analysis.inference.tensorrt import TensorRtRuntime

    with pytest.raises(ValueError, match=r"TensorRT-RTX .* cannot"):
        TensorRtRuntime("tensorrt-rtx").get_or_build_engine(
            (shared_directory / "models/detector.onnx").read_bytes(), (1, 3, 256, 448), "a GPU"
        )


def test_onnx_module_on_meta_device_runs_in_fp16(network):
    """A meta tensor has no data, so a device-to-host read, which a CUDA graph cannot capture, fails here too."""
    import torch

    from fera_live.analysis.inference.fp16 import convert_to_fp16
    from fera_live.analysis.inference.torch_module import OnnxModule

    fp16_model = convert_to_fp16(*network)
    weights = {node.input[1] for node in fp16_model.graph.node if node.op_type == "Conv"}
    weight_types = {tensor.data_type for tensor in fp16_model.graph.initializer if tensor.name in weights}
    assert weight_types == {onnx.TensorProto.FLOAT16}
    outputs = OnnxModule(fp16_model, "meta")(torch.zeros(network[1], device="meta"))
    assert [tensor.dtype for tensor in outputs] == [torch.float32] * 2


def test_torch_backend_on_real_frame_matches_openvino(shared_directory, models_directory):
    from fera_live.analysis.inference.cuda_backend import CudaBackend

    image = next(VideoReader(shared_directory / "data/clips/sabre-00dd48.mp4").read_frames()).pixels
    backends = create_image_backend("fp32"), CudaBackend("torch", "cpu", use_cuda_graph=False)
    detector = read_detector_graph(models_directory / "detector.onnx")
    pose = read_pose_graph(models_directory / "pose.onnx")
    expected, actual = (PersonDetector(backend, detector)(image, FULL_FRAME)[0][:2] for backend in backends)
    assert actual == pytest.approx(expected, abs=2)
    # The third box extends beyond the image, and is alone in its batch.
    boxes = [*expected, expected[0] + [0, 0, 150, 0]]
    deviation = compute_keypoint_deviation(
        *(PoseEstimator(backend, pose) for backend in backends), [PoseSample(image, boxes)]
    )
    assert deviation.is_within_tolerance
    assert deviation.displacement < MAX_DISPLACEMENT / 2


def test_fp16_sum_of_squares_does_not_overflow():
    import torch

    from fera_live.analysis.inference.fp16 import convert_to_fp16
    from fera_live.analysis.inference.torch_module import OnnxModule

    nodes = [
        ("Abs", "input", "size", {}),
        ("Pow", "size two", "squares", {}),
        ("ReduceSum", "squares", "sum", {"axes": [-1]}),
        ("Sqrt", "sum", "norm", {}),
        ("Div", "input norm", "unit", {}),
        ("Slice", "unit start end axis", "part", {}),
        ("Exp", "part", "grown", {}),
        ("ReduceMean", "grown", "out", {"axes": [1], "keepdims": 0}),
    ]
    constants = {name: np.int64([value]) for name, value in {"start": 1, "end": 2**62, "axis": 2}.items()}
    shape = 1, 3, 4, 64
    graph = toy.build_model(nodes, shape, {"out": None}, two=np.float32(2), **constants)
    inputs = np.random.default_rng(0).normal(0, 300, shape).astype(np.float32)
    (actual,) = OnnxModule(convert_to_fp16(graph, shape), "cpu")(torch.tensor(inputs))
    assert actual.numpy() == pytest.approx(create_default_backend().load_network(graph, [shape])(inputs)[0], abs=0.005)


def test_engines_build_unusable_gpu_falls_back_with_reason(toy_models, tmp_path, monkeypatch):
    program = tmp_path / "nvidia-smi"
    program.write_text("#!/bin/sh\necho 'A GPU, 600.1'\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    stdout = run_cli("engines", "build", "--models", toy_models).stdout
    assert "pose.onnx on the CPU" in stdout
    assert stdout.count("sees no CUDA GPU") >= 2

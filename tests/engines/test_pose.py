"""Tests the export of OpenMMLab checkpoints. OPENMMLAB_PYTHON is the interpreter of that separate environment."""

import os
import subprocess

import numpy as np
import pytest

from fera_live.analysis.inference import create_default_backend
from fera_live.analysis.pose.onnx_graphs import read_detector_graph, read_pose_graph

PYTHON = os.environ.get("OPENMMLAB_PYTHON")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not PYTHON, reason="needs OPENMMLAB_PYTHON")]

# Saves a checkpoint as a training run would, and the outputs of OpenMMLab's own code for a random image.
CHECKPOINT_SCRIPT = """
import sys, numpy as np, torch
from engines.pose.openmmlab import build_model
from mmengine.logging import HistoryBuffer
config, directory = sys.argv[1:]
model = build_model(config, None)
with torch.no_grad():
    for weight in model.parameters():
        weight *= 0.9
    torch.save({"state_dict": model.state_dict(), "message_hub": HistoryBuffer([1.0], [1])}, f"{directory}/saved.pth")
    image = torch.randn(1, 3, 256, 192 if "pose" in config else 448)
    outputs = model(image, None, mode="tensor")
if "pose" not in config:
    head = model.bbox_head
    scores, distances = (torch.cat([level[0].flatten(1).T for level in levels]) for levels in outputs)
    priors = torch.cat(head.prior_generator.grid_priors([level.shape[2:] for level in outputs[0]], device="cpu"))
    outputs = head.bbox_coder.decode(priors, distances)[None], scores[None, :, :1].sigmoid()
np.savez(f"{directory}/expected.npz", image, *outputs)
"""


def run_export(*arguments):
    return subprocess.run([PYTHON, "-m", "engines.pose.export", *arguments], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("config", "read_graph"),
    [("rtmdet_tiny_8xb32-300e_coco", read_detector_graph), ("rtmpose-m_8xb256-420e_coco-256x192", read_pose_graph)],
)
def test_export_paper_networks_match_openmmlab_and_build_in_tensorrt(config, read_graph, tmp_path):
    from fera_live.analysis.inference.tensorrt import TensorRtRuntime

    subprocess.run([PYTHON, "-c", CHECKPOINT_SCRIPT, config, tmp_path], check=True, capture_output=True)
    result = run_export(config, tmp_path / "out.onnx", tmp_path / "saved.pth")
    assert result.returncode == 0, result.stderr
    image, *expected = np.load(tmp_path / "expected.npz").values()
    graph = read_graph(tmp_path / "out.onnx").onnx
    network = create_default_backend().load_network(graph, [image.shape])
    for actual, expected_output in zip(network(image), expected, strict=True):
        assert np.abs(actual - expected_output).max() < 1e-3 * np.ptp(expected_output)
    assert TensorRtRuntime("tensorrt-rtx").get_or_build_engine(graph, image.shape, "a GPU").stat().st_size > 1e6
    mismatched = run_export("rtmpose-t_8xb256-420e_coco-256x192", tmp_path / "other.onnx", tmp_path / "saved.pth")
    assert "saved.pth: does not match" in mismatched.stderr

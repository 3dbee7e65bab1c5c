"""Tests model validation, and the pre- and post-processing around the detector and the pose model."""

import numpy as np
import onnx
import pytest

from fera_live.analysis.inference import create_image_backend
from fera_live.analysis.pose.networks import PersonDetector, PoseEstimator
from fera_live.analysis.pose.onnx_graphs import read_detector_graph, read_pose_graph
from fera_live.core.errors import InputError
from tests.support import toy_models


def write_model(tmp_path, model):
    path = tmp_path / "model.onnx"
    path.write_bytes(model)
    return path


# For an image filled with 114, the mean of YOLOX's raw input is 114, and that of RTMDet's normalised input about 0.
@pytest.mark.parametrize(("is_yolox", "shift"), [(False, 0), (True, 11.4)])
def test_detector_rtmdet_or_yolox_returns_unique_boxes_in_image_pixels(tmp_path, is_yolox, shift):
    detector = PersonDetector(
        create_image_backend(), read_detector_graph(write_model(tmp_path, toy_models.build_detector(is_yolox)))
    )
    boxes, scores = detector(np.full((700, 900, 3), 114, np.uint8), np.array([30, 50, 670, 650]))
    assert scores == pytest.approx([0.9, 0.6], abs=0.01)
    assert boxes == pytest.approx(4 * (np.array(toy_models.BOXES)[[0, 2]] + shift) + [30, 50, 30, 50], abs=2)


def test_read_detector_real_model_prunes_dynamic_operators(shared_directory):
    graph = onnx.load_from_string(read_detector_graph(shared_directory / "models/detector.onnx").onnx).graph
    assert not {"TopK", "NonMaxSuppression"} & {node.op_type for node in graph.node}


@pytest.mark.parametrize("joint_count", [17, 26])
def test_estimator_returns_joints_in_image_pixels(tmp_path, joint_count):
    estimate = PoseEstimator(
        create_image_backend(), read_pose_graph(write_model(tmp_path, toy_models.build_pose_model(joint_count)))
    )
    image = np.zeros((360, 640, 3), np.uint8)
    points = [(100, 200), (420, 90), (630, 350)]
    for x, y in points:
        image[y - 1 : y + 2, x - 1 : x + 2] = (0, 0, 255)
        image[y - 21 : y - 18, x - 21 : x - 18] = (255, 0, 0)  # detected instead if the channel order is wrong
    boxes = [np.array(box, float) for box in ([60, 100, 130, 260], [300, 60, 480, 140], [580, 250, 700, 400])]
    for (xy, score), point in zip(estimate(image, boxes), points, strict=True):
        assert xy == pytest.approx(np.tile(point, (17, 1)), abs=2)
        assert (score > 1).all()


@pytest.mark.parametrize(
    ("read_graph", "model", "expected_error"),
    [
        (read_detector_graph, toy_models.build_pose_model(), "is not an RTMDet or YOLOX detector"),
        (read_pose_graph, toy_models.build_detector(), "is not an RTMPose model"),
        (read_pose_graph, toy_models.build_pose_model(21), "17 or 26 joints"),
        (read_pose_graph, b"<html>Not found</html>", "is not an ONNX model"),
        (read_detector_graph, b"", r"must have an \(N, 3, height, width\) image input"),
    ],
    ids=["pose as detector", "detector as pose", "a hand model", "a web page", "empty"],
)
def test_read_graph_invalid_model_raises_with_path_and_cause(tmp_path, read_graph, model, expected_error):
    with pytest.raises(InputError, match=f"model.onnx: .*{expected_error}"):
        read_graph(write_model(tmp_path, model))

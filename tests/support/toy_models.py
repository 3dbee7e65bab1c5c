"""Tiny ONNX networks with the real models' interfaces and analytically known outputs."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

BOXES = [[10, 10, 50, 110], [12, 10, 52, 110], [100, 20, 140, 120], [60, 10, 90, 60]]
# Per box, the scores of class 0 (person) and class 1: a person, a duplicate, a second person, and a chair.
SCORES = [[0.9, 0], [0.8, 0], [0.6, 0], [0, 0.95]]


def build_model(nodes, shape, outputs, **constants):
    def describe_tensor(name, shape):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

    graph = helper.make_graph(
        [
            helper.make_node(op, inputs.split(), outputs_text.split(), **attributes)
            for op, inputs, outputs_text, attributes in nodes
        ],
        "toy",
        [describe_tensor("input", shape)],
        [describe_tensor(name, shape) for name, shape in outputs.items()],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=7).SerializeToString()


def build_detector(is_yolox=False):
    """Outputs BOXES, shifted by a tenth of the input's mean. It ends in TopK and NMS, as an MMDeploy export does."""
    channels = 12 if is_yolox else 3
    nodes = [
        ("SpaceToDepth", "input", "stem", {"blocksize": 2}) if is_yolox else ("Identity", "input", "stem", {}),
        ("Conv", "stem weight", "features", {}),
        ("ReduceMean", "features", "level", {"keepdims": 0}),
        ("Add", "all_boxes level", "candidate_boxes", {}),
        ("Mul", "level zero", "zero_level", {}),
        ("Add", "all_scores zero_level", "candidate_scores", {}),
        ("ReduceMax", "candidate_scores", "best", {"axes": [0, 2], "keepdims": 0}),
        ("TopK", "best k", "values order", {}),
        ("Gather", "candidate_boxes order", "boxes", {"axis": 1}),
        ("Gather", "candidate_scores order", "top_scores", {"axis": 1}),
        ("Transpose", "top_scores", "scores", {"perm": [0, 2, 1]}),
        ("NonMaxSuppression", "boxes scores k", "kept", {}),
        ("Cast", "kept", "dets", {"to": TensorProto.FLOAT}),
        ("Identity", "dets", "labels", {}),
    ]
    return build_model(
        nodes,
        [1, 3, 160, 160],
        {"dets": None, "labels": None},
        weight=np.full((1, channels, 1, 1), 0.1 / channels, np.float32),
        all_boxes=np.float32([BOXES]),
        all_scores=np.float32([SCORES]),
        zero=np.float32(0),
        k=np.int64([2]),
    )


def build_pose_model(joint_count=17):
    """Places every joint at the maximum of the crop's red channel."""
    nodes = [("Gather", "input red", "reds", {"axis": 1})]
    for axis, reduced_axis in (("x", 2), ("y", 3)):
        nodes += [
            ("ReduceMax", "reds", f"{axis}_peak", {"axes": [reduced_axis], "keepdims": 0}),
            ("Gather", f"{axis}_peak {axis}_bins", f"simcc_{axis}", {"axis": 2}),
        ]
    return build_model(
        nodes,
        ["batch", 3, 256, 192],
        {"simcc_x": ["batch", joint_count, 384], "simcc_y": ["batch", joint_count, 512]},
        red=np.zeros(joint_count, np.int64),
        x_bins=np.arange(384) // 2,
        y_bins=np.arange(512) // 2,
    )

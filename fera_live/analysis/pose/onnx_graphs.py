"""Reads and validates the ONNX files of the detector and the pose model."""

from pathlib import Path
from typing import NamedTuple

import onnx
from google.protobuf.message import DecodeError

from fera_live.analysis.inference import Normalisation
from fera_live.core.errors import InputError
from fera_live.core.skeleton import JOINT_COUNT

RTMDET_NORMALISATION = Normalisation((103.53, 116.28, 123.675), (57.375, 57.12, 58.395), is_rgb=False)
YOLOX_NORMALISATION = Normalisation((0, 0, 0), (1, 1, 1), is_rgb=False)
RTMPOSE_NORMALISATION = Normalisation((123.675, 116.28, 103.53), (58.395, 57.12, 57.375), is_rgb=True)
# For a detector with a dynamic input size. Footage of a piste is wide, so a square input would be half padding.
DEFAULT_DETECTOR_SIZE = (448, 256)


class OnnxGraph(NamedTuple):
    path: Path
    onnx: bytes  # the serialised model
    size: tuple[int, int]  # the input's width and height
    normalisation: Normalisation


def read_detector_graph(path: Path) -> OnnxGraph:
    """Read RTMDet or YOLOX, pruned before its NMS, so that the outputs are every candidate's box and class scores."""
    model = _load_model(path)
    graph = model.graph
    nms = next((node for node in graph.node if node.op_type == "NonMaxSuppression"), None)
    if nms:
        _prune_graph(graph, [_trace_nms_input(graph, name) for name in nms.input[:2]])
    elif [output.name for output in graph.output] != ["boxes", "scores"]:
        raise InputError(f"{path}: is not an RTMDet or YOLOX detector ({_describe_tensors(graph)})")
    # Only YOLOX starts with a Focus layer, which rearranges each 2x2 block of pixels into 12 channels.
    stem_weight_name = next((node.input[1] for node in graph.node if node.op_type == "Conv"), None)
    has_focus_layer = any(weight.name == stem_weight_name and weight.dims[1] == 12 for weight in graph.initializer)
    return OnnxGraph(
        path,
        model.SerializeToString(),
        _get_input_size(graph) or DEFAULT_DETECTOR_SIZE,
        YOLOX_NORMALISATION if has_focus_layer else RTMDET_NORMALISATION,
    )


def read_pose_graph(path: Path) -> OnnxGraph:
    """Read a pose model with RTMPose's SimCC outputs and a fixed input size."""
    model = _load_model(path)
    graph = model.graph
    size = _get_input_size(graph)
    if [output.name for output in graph.output] != ["simcc_x", "simcc_y"] or size is None:
        raise InputError(
            f"{path}: is not an RTMPose model, which has a fixed input size and the outputs simcc_x and simcc_y "
            f"({_describe_tensors(graph)})"
        )
    # The joint dimension may be symbolic. Halpe's 26 joints start with COCO's 17.
    if _get_shape(graph.output[0])[1:2] not in ([0], [JOINT_COUNT], [26]):
        raise InputError(f"{path}: must output 17 or 26 joints ({_describe_tensors(graph)})")
    return OnnxGraph(path, model.SerializeToString(), size, RTMPOSE_NORMALISATION)


def _load_model(path: Path) -> onnx.ModelProto:
    try:
        model = onnx.load_from_string(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except DecodeError as error:
        raise InputError(f"{path}: is not an ONNX model") from error
    shape = _get_shape(model.graph.input[0]) if model.graph.input else []
    if len(shape) != 4 or shape[1] != 3:
        raise InputError(f"{path}: must have an (N, 3, height, width) image input ({_describe_tensors(model.graph)})")
    return model


def _get_shape(tensor: onnx.ValueInfoProto) -> list[int]:
    """Return the shape of `tensor`, with 0 for each dynamic dimension."""
    return [max(dimension.dim_value, 0) for dimension in tensor.type.tensor_type.shape.dim]


def _get_input_size(graph: onnx.GraphProto) -> tuple[int, int] | None:
    height, width = _get_shape(graph.input[0])[2:]
    return (width, height) if width and height else None


def _describe_tensors(graph: onnx.GraphProto) -> str:
    tensors = [f"{tensor.name}{_get_shape(tensor)}" for tensor in (*graph.input[:1], *graph.output[:4])]
    return f"tensors: {', '.join(tensors) or 'none'}"


def _trace_nms_input(graph: onnx.GraphProto, name: str) -> str:
    """Trace the NMS input `name` back past TopK and Transpose, to the tensor that has one row per candidate."""
    selected: set[str] = set()
    for node in graph.node:
        if node.op_type == "TopK" or selected.intersection(node.input):
            selected.update(node.output)
    producers = {output: node for node in graph.node for output in node.output}
    while name in selected or producers[name].op_type == "Transpose":
        name = producers[name].input[0]
    return name


def _prune_graph(graph: onnx.GraphProto, outputs: list[str]) -> None:
    """Make `outputs` the graph's outputs, and delete the nodes that they do not depend on."""
    required_tensors = set(outputs)
    for index in reversed(range(len(graph.node))):
        if required_tensors.intersection(graph.node[index].output):
            required_tensors.update(graph.node[index].input)
        else:
            del graph.node[index]
    del graph.output[:]
    graph.output.extend(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs)

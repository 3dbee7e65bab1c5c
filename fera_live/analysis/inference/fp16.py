"""Converts an ONNX graph for the GPU back ends: static shapes, and FP16 between float32 inputs and outputs."""

import os
from collections.abc import Sequence

import onnx

# ONNX Runtime, which does the constant folding, sends telemetry unless this is set before its import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxslim
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

# RTMPose's head computes a sum of squares, which overflows in FP16.
FLOAT32_OPERATORS = ["ReduceL2", "Pow", "ReduceSum", "Sqrt"]


def convert_to_fp16(graph: bytes, shape: Sequence[int]) -> onnx.ModelProto:
    """Convert `graph` for the input `shape`. TensorRT 11 has no FP16 flag, and computes in the file's own types."""
    model = onnx.load_from_string(graph)
    for dimension, length in zip(model.graph.input[0].type.tensor_type.shape.dim, shape):
        dimension.dim_value = length
    del model.graph.value_info[:]
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    fp16_model = convert_float_to_float16(onnxslim.slim(model), keep_io_types=True, op_block_list=FLOAT32_OPERATORS)
    # Otherwise the sum would be cast to FP16 and back between consecutive FLOAT32_OPERATORS.
    OnnxModel(fp16_model).remove_cascaded_cast_nodes()
    OnnxModel.graph_topological_sort(fp16_model.graph, is_deterministic=True)
    return fp16_model

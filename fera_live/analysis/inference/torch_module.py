"""Interprets a static-shape ONNX graph in torch, for GPUs that TensorRT does not support.

onnx2torch copies each Reshape's shape from device to host, which a CUDA graph cannot capture. Here shapes, axes and
bounds are Python constants. Only the operators of RTMDet and RTMPose are implemented. Their keyword parameters are
named after the ONNX attributes.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import onnx
import torch
from torch import Tensor
from torch.nn import functional

TORCH_DTYPES = {onnx.TensorProto.FLOAT: torch.float32, onnx.TensorProto.FLOAT16: torch.float16}


def _apply_conv(x: Tensor, weight: Tensor, bias: Tensor | None = None, **attributes: Any) -> Tensor:
    strides = attributes.get("strides", 1)
    dilations = attributes.get("dilations", 1)
    return functional.conv2d(x, weight, bias, strides, _get_padding(attributes), dilations, attributes.get("group", 1))


def _apply_max_pool(x: Tensor, kernel_shape: list[int], **attributes: Any) -> Tensor:
    strides = attributes.get("strides", 1)
    dilations = attributes.get("dilations", 1)
    ceil_mode = bool(attributes.get("ceil_mode"))
    return functional.max_pool2d(x, kernel_shape, strides, _get_padding(attributes), dilations, ceil_mode)


def _get_padding(attributes: dict[str, Any]) -> list[int]:
    pads = attributes.get("pads", [0] * 4)
    if pads[:2] != pads[2:] or attributes.get("auto_pad", b"NOTSET") != b"NOTSET":
        raise ValueError(f"asymmetric or automatic padding is not supported (pads={pads})")
    return pads[:2]


def _apply_resize(
    x: Tensor, _: object, scales: list[float] | None, sizes: list[int] | None = None, **attributes: Any
) -> Tensor:
    size = sizes[2:] if sizes else [int(length * scale) for length, scale in zip(x.shape, scales or ())][2:]
    if attributes.get("mode", b"nearest") == b"nearest":
        return functional.interpolate(x, size)
    align_corners = attributes.get("coordinate_transformation_mode") == b"align_corners"
    return functional.interpolate(x, size, mode="bilinear", align_corners=align_corners)


def _apply_slice(x: Tensor, starts: list[int], ends: list[int], axes: Any = None, steps: Any = None) -> Tensor:
    index = [slice(None)] * x.ndim
    for axis, *bounds in zip(axes or range(x.ndim), starts, ends, steps or [1] * x.ndim):
        index[axis] = slice(*bounds)
    return x[tuple(index)]


def _apply_gather(x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    axis %= x.ndim
    selected = x.index_select(axis, indices.flatten() % x.shape[axis])
    return selected.reshape(*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])


def _apply_split(x: Tensor, split: list[int] | None = None, axis: int = 0, num_outputs: int = 0) -> tuple[Tensor, ...]:
    return x.split(split, axis) if split else x.chunk(num_outputs, axis)


def _apply_unsqueeze(x: Tensor, axes: list[int]) -> Tensor:
    for axis in sorted(axis % (x.ndim + len(axes)) for axis in axes):
        x = x.unsqueeze(axis)
    return x


def _create_reduction(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, axes=None, keepdims=1: function(x, dim=axes or list(range(x.ndim)), keepdim=bool(keepdims))


OPERATORS: dict[str, Callable[..., Any]] = {
    **{"Add": operator.add, "Sub": operator.sub, "Mul": operator.mul, "Div": operator.truediv, "Pow": operator.pow},
    **{"Abs": torch.abs, "Exp": torch.exp, "Sqrt": torch.sqrt, "Relu": torch.relu, "Sigmoid": torch.sigmoid},
    **{"MatMul": torch.matmul, "Less": torch.lt, "Not": torch.logical_not, "Where": torch.where},
    **{"Conv": _apply_conv, "MaxPool": _apply_max_pool, "Resize": _apply_resize},
    **{"Slice": _apply_slice, "Gather": _apply_gather, "Split": _apply_split, "Unsqueeze": _apply_unsqueeze},
    "ReduceMax": _create_reduction(torch.amax),
    "ReduceMean": _create_reduction(torch.mean),
    "ReduceSum": _create_reduction(torch.sum),
    "ReduceL2": _create_reduction(torch.linalg.vector_norm),
    "Cast": lambda x, to: x.to(TORCH_DTYPES[to]),
    "Clip": lambda x, minimum=None, maximum=None: x.clamp(minimum, maximum),
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Flatten": lambda x, axis=1: x.reshape(math.prod(x.shape[:axis]), -1),
    "GlobalAveragePool": lambda x: x.mean((2, 3), keepdim=True),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: (alpha * x + beta).clamp(0, 1),
    "Reshape": lambda x, shape, **_: x.reshape([length or x.shape[axis] for axis, length in enumerate(shape)]),
    "Softmax": lambda x, axis=-1: x.softmax(axis),
    "Squeeze": lambda x, axes: x.squeeze(axes),
    "Transpose": lambda x, perm: x.permute(perm),
}
# Name prefixes of the operators whose inputs after the first must be constants.
CONSTANT_OPERAND_OPERATORS = ("Clip", "Reshape", "Resize", "Slice", "Split", "Squeeze", "Unsqueeze", "Reduce")


class OnnxModule(torch.nn.Module):
    def __init__(self, model: onnx.ModelProto, device: str) -> None:
        super().__init__()
        graph = model.graph
        if unsupported := {node.op_type for node in graph.node} - OPERATORS.keys():
            raise ValueError(f"unsupported ONNX operators: {', '.join(sorted(unsupported))}")
        constants = {initializer.name: onnx.numpy_helper.to_array(initializer) for initializer in graph.initializer}
        self._input_name = graph.input[0].name
        self._output_names = [output.name for output in graph.output]
        self._constants: dict[str, Any] = {"": None}
        for name, value in constants.items():
            tensor = torch.tensor(value, device=device)
            # Tensor cores are fastest with channels-last weights.
            self._constants[name] = tensor.contiguous(memory_format=torch.channels_last) if value.ndim == 4 else tensor
        self._operations = []
        for node in graph.node:
            attributes = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
            attributes |= {"num_outputs": len(node.output)} if node.op_type == "Split" else {}
            tensor_count = 1 if node.op_type.startswith(CONSTANT_OPERAND_OPERATORS) else len(node.input)
            if not all(name in constants for name in node.input[tensor_count:] if name):
                raise ValueError(f"{node.op_type} has a data-dependent operand, which must be a constant")
            constant_operands = [constants[name].tolist() if name else None for name in node.input[tensor_count:]]
            self._operations.append(
                (OPERATORS[node.op_type], node.input[:tensor_count], constant_operands, attributes, list(node.output))
            )

    def forward(self, images: Tensor) -> list[Tensor]:
        values = self._constants | {self._input_name: images}
        for function, inputs, constant_operands, attributes, outputs in self._operations:
            results = function(*(values[name] for name in inputs), *constant_operands, **attributes)
            values.update(zip(outputs, results if isinstance(results, tuple) else [results]))
        return [values[name] for name in self._output_names]

"""The CPU back end, and the only module that may import OpenVINO."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
import psutil

from fera_live.analysis.inference.backend import (
    CROP_BATCH_SIZE,
    CompiledNetwork,
    CropNetwork,
    ImageSize,
    Normalisation,
    decode_simcc,
    get_engine_path,
)
from fera_live.core.types import Array

# OpenVINO and NNCF send telemetry on import, unless importing their telemetry package fails.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino as ov  # noqa: E402, TID251

FLOAT32_CONFIG = {"INFERENCE_PRECISION_HINT": "f32"}
WEIGHTED_OPERATORS = "Convolution", "MatMul"
MAX_THREADS = 8  # networks of this size do not scale further


class OpenVinoBackend:
    name = "OpenVINO on the CPU"

    def __init__(self, precision: Literal["int8", "cpu", "fp32"] = "cpu", int8_model_path: Path | None = None) -> None:
        """`cpu` means bf16 where supported, else float32. `int8` loads `int8_model_path`, or else the cached model."""
        self._core = ov.Core()
        self._precision = precision
        self._int8_path = int8_model_path

    def load_network(self, graph: bytes | Path, shapes: Sequence[Sequence[int]]) -> CompiledNetwork:
        with _translate_errors():
            model = self._read_model(graph, shapes)
            return _wrap_compiled_model(self._compile_model(model, FLOAT32_CONFIG | {"INFERENCE_NUM_THREADS": 1}))

    def load_image_network(self, graph: bytes, size: ImageSize, normalisation: Normalisation) -> CompiledNetwork:
        with _translate_errors():
            return _wrap_compiled_model(self._compile_model(self._build_image_model(graph, size, normalisation), {}))

    def load_crop_network(self, graph: bytes, size: ImageSize, normalisation: Normalisation) -> CropNetwork:
        """Use one stream per crop, because threads that share one small network mostly wait to synchronise."""
        with _translate_errors():
            if self._precision == "int8":
                path = self._int8_path or get_int8_path(graph)
                if not path.exists():
                    raise ValueError("no INT8 model is cached; run `fera-live engines calibrate`")
                model = self._core.read_model(path)
            else:
                model = self._build_image_model(graph, size, normalisation)
            thread_count = max(CROP_BATCH_SIZE, min(psutil.cpu_count(logical=False) or 1, MAX_THREADS))
            compiled = self._compile_model(
                model, {"NUM_STREAMS": CROP_BATCH_SIZE, "INFERENCE_NUM_THREADS": thread_count}
            )
            requests = [compiled.create_infer_request() for _ in range(CROP_BATCH_SIZE)]
        crops = [request.get_input_tensor().data[0] for request in requests]

        def infer_crops(image: Array, crop_transforms: Array) -> Array:
            for request, crop, crop_transform in zip(requests, crops, crop_transforms):
                warp_crop(image, crop_transform, crop)
                request.start_async()
            keypoints = []
            for request in requests[: len(crop_transforms)]:
                request.wait()
                keypoints.append(decode_simcc(np, *(tensor.data[0] for tensor in request.output_tensors)))
            return np.stack(keypoints)

        return infer_crops

    def quantise_network(
        self, graph: bytes, normalisation: Normalisation, crops: Array, is_conservative: bool, output_path: Path
    ) -> None:
        """Calibrate an INT8 model on `crops`, uint8 BGR (N, height, width, 3), and save it to `output_path`.

        The operators after the last weighted layer decode joints and scores, and stay in floating point. If
        `is_conservative`, so do the most sensitive ones: the first 10%, the last 5% and depthwise convolutions.
        """
        import nncf
        from openvino._offline_transformations import apply_moc_transformations  # noqa: TID251

        nncf.disable_logging()
        model = self._build_image_model(graph, (crops.shape[2], crops.shape[1]), normalisation)
        # Fuse each SiLU into one operator. As a sigmoid and a product it would be quantised three times.
        apply_moc_transformations(model, False)
        operators = [operator for operator in model.get_ordered_ops() if operator.inputs()]
        last_weighted_index = max(
            index for index, operator in enumerate(operators) if operator.get_type_name() in WEIGHTED_OPERATORS
        )
        names = [operator.get_friendly_name() for operator in operators]
        ignored_names = names[last_weighted_index + 1 :]
        ignored_types = []
        if is_conservative:
            ignored_names += names[: len(names) // 10] + names[-len(names) // 20 :]
            ignored_types = ["GroupConvolution"]
        quantised = nncf.quantize(
            model,
            nncf.Dataset(list(crops[:, None])),
            preset=nncf.QuantizationPreset.MIXED,  # asymmetric activations, to suit SiLU's output range
            subset_size=len(crops),
            ignored_scope=nncf.Scope(names=ignored_names, types=ignored_types, validate=False),
        )
        ov.save_model(quantised, output_path, compress_to_fp16=False)

    def _read_model(self, graph: bytes | Path, shapes: Sequence[Sequence[int]]) -> ov.Model:
        model = self._core.read_model(graph)
        model.reshape({index: list(shape) for index, shape in enumerate(shapes)})
        return model

    def _build_image_model(self, graph: bytes, size: ImageSize, normalisation: Normalisation) -> ov.Model:
        """Prepend the conversion from uint8 BGR NHWC and the `normalisation` to `graph`."""
        builder = ov.preprocess.PrePostProcessor(self._read_model(graph, [(1, 3, size[1], size[0])]))
        builder.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
        builder.input().model().set_layout(ov.Layout("NCHW"))
        steps = builder.input().preprocess()
        if normalisation.is_rgb:
            steps.reverse_channels()
        steps.convert_element_type(ov.Type.f32).mean(list(normalisation.mean)).scale(list(normalisation.std))
        return builder.build()

    def _compile_model(self, model: ov.Model, config: dict[str, object]) -> ov.CompiledModel:
        # Pinned threads would contend with the other stages for their cores.
        default_config = {"PERFORMANCE_HINT": "LATENCY", "ENABLE_CPU_PINNING": False}
        # ARM defaults to f16 (maximum 65504), in which the sum of squares in RTMPose's head overflows. In bf16 it fits.
        is_f16_default = self._core.get_property("CPU", "INFERENCE_PRECISION_HINT") == ov.Type.f16
        precision_config = FLOAT32_CONFIG if self._precision == "fp32" or is_f16_default else {}
        return self._core.compile_model(model, "CPU", default_config | config | precision_config)


def get_int8_path(graph: bytes) -> Path:
    return get_engine_path(".int8.xml", graph)


def warp_crop(image: Array, crop_transform: Array, crop: Array) -> None:
    """Resample into `crop`, in place, the region of `image` that `crop_transform` selects."""
    left, top, scale = crop_transform
    crop_to_image = np.array([[scale, 0, left], [0, scale, top]])
    cv2.warpAffine(image, crop_to_image, crop.shape[1::-1], crop, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)


def _wrap_compiled_model(compiled: ov.CompiledModel) -> CompiledNetwork:
    request = compiled.create_infer_request()
    return lambda *inputs: list(request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple())


@contextlib.contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, IndexError) as error:
        raise ValueError(str(error).strip().splitlines()[-1]) from error

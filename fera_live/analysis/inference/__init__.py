"""Runs ONNX networks. Stages depend only on the interfaces, so a process imports only the runtime that it uses."""

from typing import Literal

from fera_live.analysis.inference.backend import CompiledNetwork, ImageBackend, InferenceBackend, Normalisation

__all__ = ["CompiledNetwork", "ImageBackend", "InferenceBackend", "Normalisation"]

BackendName = Literal["tensorrt", "tensorrt-rtx", "torch", "int8", "cpu", "fp32"]
BACKEND_DESCRIPTIONS: dict[BackendName, str] = {
    "tensorrt": "TensorRT in FP16",
    "tensorrt-rtx": "TensorRT-RTX in FP16",
    "torch": "torch on the GPU in FP16",
    "int8": "the CPU in INT8",
    "cpu": "the CPU",
    "fp32": "the CPU in fp32",
}


def create_default_backend() -> InferenceBackend:
    from fera_live.analysis.inference.openvino_backend import OpenVinoBackend

    return OpenVinoBackend()


def create_image_backend(name: BackendName = "cpu") -> ImageBackend:
    if name == "int8" or name == "cpu" or name == "fp32":
        from fera_live.analysis.inference.openvino_backend import OpenVinoBackend

        return OpenVinoBackend(name)
    from fera_live.analysis.inference.cuda_backend import CudaBackend

    return CudaBackend(name)

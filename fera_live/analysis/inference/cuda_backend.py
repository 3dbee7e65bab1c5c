"""The GPU back end. It uploads the full frame, crops it on the device, and downloads only boxes or keypoints."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from fera_live.analysis.inference.backend import (
    CROP_BATCH_SIZE,
    CompiledNetwork,
    CropNetwork,
    ImageSize,
    Normalisation,
    decode_simcc,
)
from fera_live.analysis.inference.tensorrt import TensorRtRuntime
from fera_live.core.types import Array

TensorFunction = Callable[..., list[Tensor]]
WARM_UP_RUNS = 3  # the first runs select kernels and allocate memory, which CUDA graph capture forbids


class CudaBackend:
    def __init__(self, runtime: str, device: str = "cuda", use_cuda_graph: bool = True) -> None:
        """`runtime` is `torch`, `tensorrt` or `tensorrt-rtx`. Without `use_cuda_graph`, any torch `device` works."""
        if device == "cuda" and not torch.cuda.is_available():
            raise ValueError(f"torch {torch.__version__} sees no CUDA GPU")
        self._device = device
        self._use_cuda_graph = use_cuda_graph
        self._gpu_name = torch.cuda.get_device_name() if device == "cuda" else device
        self._tensorrt = None if runtime == "torch" else TensorRtRuntime(runtime)
        self.name = f"{self._tensorrt.name if self._tensorrt else 'torch'} in FP16 on {self._gpu_name}"

    def load_image_network(self, graph: bytes, size: ImageSize, normalisation: Normalisation) -> CompiledNetwork:
        network = self._load_normalised_network(graph, (1, 3, size[1], size[0]), normalisation)
        return self._create_numpy_wrapper(lambda image: network(image.permute(0, 3, 1, 2).float()))

    def load_crop_network(self, graph: bytes, size: ImageSize, normalisation: Normalisation) -> CropNetwork:
        width, height = size
        network = self._load_normalised_network(graph, (CROP_BATCH_SIZE, 3, height, width), normalisation)
        pixel_grid = np.dstack(np.meshgrid(range(width), range(height)))
        crop_coordinates = torch.tensor(pixel_grid, device=self._device).float()

        def infer_crops(image: Tensor, crop_transforms: Tensor) -> list[Tensor]:
            origins, scales = crop_transforms[:, None, None, :2], crop_transforms[:, None, None, 2:]
            image_coordinates = origins + scales * crop_coordinates
            grid = torch.stack(
                [2 * image_coordinates[..., axis] / (image.shape[1 - axis] - 1) - 1 for axis in (0, 1)], -1
            )
            batch = image.permute(2, 0, 1).float().expand(CROP_BATCH_SIZE, -1, -1, -1)
            return [decode_simcc(torch, *network(torch.nn.functional.grid_sample(batch, grid, align_corners=True)))]

        infer = self._create_numpy_wrapper(infer_crops)

        def infer_padded_batch(image: Array, crop_transforms: Array) -> Array:
            padded_transforms = np.resize(crop_transforms, (CROP_BATCH_SIZE, 3)).astype(np.float32)
            return infer(image, padded_transforms)[0][: len(crop_transforms)]

        return infer_padded_batch

    def _load_normalised_network(
        self, graph: bytes, shape: Sequence[int], normalisation: Normalisation
    ) -> TensorFunction:
        """Return a function of a float BGR tensor in 0..255, with the NCHW `shape`."""
        network: TensorFunction
        if self._tensorrt:
            network = self._tensorrt.load_engine(graph, shape, self._gpu_name)
        else:
            from fera_live.analysis.inference.fp16 import convert_to_fp16
            from fera_live.analysis.inference.torch_module import OnnxModule

            torch.backends.cudnn.benchmark = True
            network = OnnxModule(convert_to_fp16(graph, shape), self._device)
        mean, std = torch.tensor(normalisation[:2], device=self._device).float()[..., None, None]
        return lambda bgr: network(((bgr.flip(1) if normalisation.is_rgb else bgr) - mean) / std)

    def _create_numpy_wrapper(self, function: TensorFunction) -> CompiledNetwork:
        if not self._use_cuda_graph:
            return lambda *inputs: [
                output.cpu().numpy()
                for output in function(*(torch.tensor(array, device=self._device) for array in inputs))
            ]
        # A CUDA graph has fixed shapes, so one is captured for each input signature.
        get_graph = lru_cache(2)(
            lambda *signatures: _capture_cuda_graph(function, [np.zeros(*signature) for signature in signatures])
        )
        return lambda *inputs: get_graph(*((array.shape, array.dtype) for array in inputs))(*inputs)


def _capture_cuda_graph(function: TensorFunction, example_inputs: list[Array]) -> CompiledNetwork:
    """Capture the upload, `function` and the download as one CUDA graph between pinned host buffers."""
    inputs = [torch.from_numpy(array).pin_memory() for array in example_inputs]
    stream = torch.cuda.Stream()
    graph = torch.cuda.CUDAGraph()
    torch.cuda.synchronize()

    def run_on_uploaded_inputs() -> list[Tensor]:
        return function(*(buffer.to("cuda", non_blocking=True) for buffer in inputs))

    with torch.cuda.stream(stream):
        for _ in range(WARM_UP_RUNS):
            outputs = [buffer.cpu().contiguous().pin_memory() for buffer in run_on_uploaded_inputs()]
    with torch.cuda.graph(graph, stream=stream):
        for output, result in zip(outputs, run_on_uploaded_inputs()):
            output.copy_(result, non_blocking=True)

    def replay_graph(*arrays: Array) -> list[Array]:
        for pinned, array in zip(inputs, arrays):
            np.copyto(pinned.numpy(), array)
        graph.replay()
        torch.cuda.current_stream().synchronize()
        return [buffer.numpy() for buffer in outputs]

    return replay_graph

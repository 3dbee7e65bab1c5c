"""What all back ends share: their interfaces, SimCC decoding and the paths of cached build artefacts."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from fera_live.core.files import get_cache_directory
from fera_live.core.types import Array

ImageSize = tuple[int, int]  # width and height
CROP_BATCH_SIZE = 2  # one crop per fencer


class Normalisation(NamedTuple):
    """A network's input normalisation. `mean` and `std` are in 0..255 units, in the network's channel order."""

    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    is_rgb: bool


class CompiledNetwork(Protocol):
    def __call__(self, *inputs: Array) -> list[Array]:
        """Return the outputs in the graph's order. The next call may overwrite their buffers."""


# (BGR image, crop transforms (N, 3)) -> keypoints (N, joints, 3) as from `decode_simcc`, with N <= CROP_BATCH_SIZE.
# A crop transform is the crop's left and top in image pixels, and its scale in image pixels per crop pixel.
CropNetwork = Callable[[Array, Array], Array]


class InferenceBackend(Protocol):
    def load_network(self, graph: bytes, shapes: Sequence[Sequence[int]]) -> CompiledNetwork:
        """Compile the ONNX `graph` in float32 for the fixed input `shapes`. Raise ValueError on failure."""


class ImageBackend(Protocol):
    """Compiles image networks at the fastest available precision. Both methods raise ValueError on failure."""

    name: str

    def load_image_network(self, graph: bytes, size: ImageSize, normalisation: Normalisation) -> CompiledNetwork:
        """Return a network whose input is one uint8 BGR image, (1, height, width, 3)."""

    def load_crop_network(self, graph: bytes, size: ImageSize, normalisation: Normalisation) -> CropNetwork: ...


def decode_simcc(array_module: Any, simcc_x: Any, simcc_y: Any) -> Any:
    """Return (..., joints, 3): x and y as fractions of the crop, and the score. `array_module` is NumPy or torch."""
    fractions = [scores.argmax(-1) / scores.shape[-1] for scores in (simcc_x, simcc_y)]
    score = array_module.minimum(array_module.amax(simcc_x, -1), array_module.amax(simcc_y, -1))
    return array_module.stack([*fractions, score], -1)


def get_engine_path(suffix: str, model: bytes, *key_parts: object) -> Path:
    """Return the cache path of a TensorRT engine, INT8 model or benchmark, keyed by `model` and `key_parts`."""
    digest = hashlib.sha256(model + ascii(key_parts).encode()).hexdigest()
    return get_cache_directory("engines") / f"{digest[:24]}{suffix}"

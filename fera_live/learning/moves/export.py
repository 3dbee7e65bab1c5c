"""Converts between the torch move network and the ONNX file that holds its weights, temperatures and thresholds."""

from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from fera_live.analysis.moves.features import FEATURE_COUNT
from fera_live.analysis.moves.network import MoveModel
from fera_live.analysis.moves.windows import CONTEXT_STEPS
from fera_live.core.errors import InputError
from fera_live.core.types import Array
from fera_live.learning.moves.network import MoveNetwork, build_default_network
from fera_live.learning.torch_utils import export_onnx


class _CalibratedNetwork(nn.Module):
    def __init__(self, network: MoveNetwork, model: MoveModel) -> None:
        super().__init__()
        self.network = network
        self.calibration = torch.tensor([list(model.temperatures), list(model.thresholds)]).float()

    def forward(self, features: Tensor, visible: Tensor, windows: Tensor) -> tuple[Tensor, ...]:
        return self.network(features, visible, windows), *self.calibration


def to_move_model(network: MoveNetwork) -> MoveModel:
    """Wrap `network` as an uncalibrated `MoveModel` that runs in torch."""

    def score_windows(*inputs: Array) -> Array:
        with torch.inference_mode():
            return network(*map(torch.from_numpy, inputs)).numpy()

    return MoveModel(score_windows)


def export_move_model(network: MoveNetwork, model: MoveModel) -> bytes:
    """Return the ONNX file of `network`, with the calibration of `model` as constant outputs."""
    return export_onnx(
        _CalibratedNetwork(network, model),
        torch.zeros(2, CONTEXT_STEPS, FEATURE_COUNT),
        torch.ones(2, CONTEXT_STEPS),
        torch.tensor([[0, 5], [2, 9], [4, 8]]),
        input_names=["features", "seen", "windows"],
        output_names=["logits", "temperatures", "thresholds"],
        dynamic_axes={"features": {0: "fencers"}, "seen": {0: "fencers"}, "windows": {0: "windows"}},
        do_constant_folding=False,  # preserves the initializer names, by which `load_network` restores the weights
    )


def load_network(path: Path) -> MoveNetwork:
    """Load the weights of the ONNX file at `path` into the default architecture, for fine-tuning."""
    network = build_default_network()
    graph = onnx.load_from_string(path.read_bytes()).graph
    weights = {
        initializer.name: torch.tensor(onnx.numpy_helper.to_array(initializer)) for initializer in graph.initializer
    }
    try:
        # The file has every floating-point tensor, but not BatchNorm's integer counters.
        names = [name for name, tensor in network.state_dict().items() if tensor.is_floating_point()]
        network.load_state_dict({name: weights[f"network.{name}"] for name in names}, strict=False)
    except (KeyError, RuntimeError) as error:
        raise InputError(
            f"{path}: cannot be fine-tuned, as its architecture differs from the shipped model's"
        ) from error
    return network.eval()

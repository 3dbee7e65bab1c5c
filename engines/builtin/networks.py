"""Both architectures: a MobileNetV2 backbone and a small decoder, adapted to RTMDet's or RTMPose's interface."""

import torch
from torch import Tensor, nn

from fera_live.analysis.inference.backend import ImageSize
from fera_live.core.huggingface import configure_hub_client
from fera_live.core.skeleton import JOINT_COUNT
from fera_live.learning.torch_utils import export_onnx

BACKBONE = "mobilenetv2_100.ra_in1k"
STRIDE = 8
SOFTMAX_SCALE = 3  # sharpens the soft-argmax, which would otherwise fall between two modes
SCORE_EXPONENT = 2.5  # calibrates the scores, so that the tracker's thresholds mean the same as for other pose models
BINS_PER_PIXEL = 2  # SimCC's split ratio
PEAK_SIGMA = 2.0  # of the Gaussian SimCC output, in pixels


def load_backbone() -> tuple[nn.Module, nn.Module, nn.Module]:
    """Return the ImageNet-pretrained stages that end at strides 8, 16 and 32. The first is frozen."""
    import timm

    configure_hub_client()
    model = timm.create_model(BACKBONE, pretrained=True)
    frozen_stem = nn.Sequential(model.conv_stem, model.bn1, model.blocks[:3]).eval().requires_grad_(False)
    return frozen_stem, model.blocks[3:5], model.blocks[5]


def _build_conv_layer(input_channels: int, output_channels: int, kernel: int = 1, is_linear: bool = False) -> nn.Module:
    convolution = nn.Conv2d(
        input_channels,
        output_channels,
        kernel,
        padding=kernel // 2,
        groups=1 if kernel == 1 else input_channels,
        bias=False,
    )
    return nn.Sequential(
        convolution, nn.BatchNorm2d(output_channels), nn.Identity() if is_linear else nn.ReLU6(inplace=True)
    )


class _InvertedResidual(nn.Module):
    def __init__(self, channels: int, hidden_channels: int) -> None:
        super().__init__()
        self.steps = nn.Sequential(
            _build_conv_layer(channels, hidden_channels),
            _build_conv_layer(hidden_channels, hidden_channels, 3),
            _build_conv_layer(hidden_channels, channels, is_linear=True),
        )

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.steps(maps)


class FeatureMapDecoder(nn.Module):
    """The trainable part: from the frozen stem's features to `map_count` output maps, both at stride 8."""

    def __init__(self, middle: nn.Module, deep: nn.Module, map_count: int) -> None:
        super().__init__()
        self.middle = middle
        self.deep = deep
        self.from_deep = nn.Sequential(_build_conv_layer(160, 96, is_linear=True), nn.Upsample(scale_factor=2))
        self.from_middle = nn.Sequential(
            _InvertedResidual(96, 288),
            _InvertedResidual(96, 288),
            _build_conv_layer(96, 64),
            nn.Upsample(scale_factor=2),
        )
        self.from_fine = _build_conv_layer(32, 64, is_linear=True)
        self.head = nn.Sequential(
            _InvertedResidual(64, 128),
            _build_conv_layer(64, 64, 3),
            _build_conv_layer(64, 96),
            nn.Conv2d(96, map_count, 1),
        )

    def forward(self, fine: Tensor) -> Tensor:
        middle = self.middle(fine)
        return self.head(self.from_fine(fine) + self.from_middle(middle + self.from_deep(self.deep(middle))))


def compute_cell_centres(size: ImageSize) -> Tensor:
    """Return the x and y of each output cell's centre in input pixels, (2, cells)."""
    centres_x, centres_y = (STRIDE * (torch.arange(length // STRIDE) + 0.5) for length in size)
    return torch.stack(torch.meshgrid(centres_x, centres_y, indexing="xy")).flatten(1)


def split_joint_maps(maps: Tensor, centres: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the heatmap logits, x and y in pixels, and the score logits, each (batch, joints, cells)."""
    heatmaps, x, y, quality = maps.reshape(-1, 4 * JOINT_COUNT, centres.shape[1]).split(JOINT_COUNT, 1)
    return heatmaps, centres[0] + STRIDE * x, centres[1] + STRIDE * y, quality


def compute_soft_argmax(heatmaps: Tensor, *values: Tensor) -> list[Tensor]:
    """Return the mean of each of `values` under the sharpened `heatmaps`, as (batch, joints, 1)."""
    weights = (SOFTMAX_SCALE * heatmaps).softmax(2)
    return [(weights * value).sum(2, keepdim=True) for value in values]


def decode_boxes(maps: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
    """Return each cell's box, (batch, cells, 4), and its person logit, (batch, cells, 1)."""
    log_distances, logit = maps.reshape(-1, 5, centres.shape[1]).transpose(1, 2).split([4, 1], 2)
    signs = torch.tensor([-1.0, -1, 1, 1])
    return centres.T.repeat(1, 2) + 2 * STRIDE * log_distances.clamp(max=4).exp() * signs, logit


class RtmPoseAdapter(nn.Module):
    outputs = ("simcc_x", "simcc_y")

    def __init__(self, frozen_stem: nn.Module, decoder: FeatureMapDecoder, size: ImageSize) -> None:
        super().__init__()
        self.maps = nn.Sequential(frozen_stem, decoder)
        self.centres = compute_cell_centres(size)
        self.bins = [torch.arange(BINS_PER_PIXEL * side) / BINS_PER_PIXEL for side in size]

    def forward(self, crops: Tensor) -> list[Tensor]:
        *coordinates, quality = compute_soft_argmax(*split_joint_maps(self.maps(crops), self.centres))
        offsets = [(bins - coordinate) / PEAK_SIGMA for bins, coordinate in zip(self.bins, coordinates)]
        return [quality.sigmoid() ** SCORE_EXPONENT * (-0.5 * offset * offset).exp() for offset in offsets]


class RtmDetAdapter(nn.Module):
    outputs = ("boxes", "scores")

    def __init__(self, frozen_stem: nn.Module, decoder: FeatureMapDecoder, size: ImageSize) -> None:
        super().__init__()
        self.maps = nn.Sequential(frozen_stem, decoder)
        self.centres = compute_cell_centres(size)

    def forward(self, images: Tensor) -> list[Tensor]:
        # RTMDet's input is BGR and the backbone's is RGB, with the same normalisation.
        boxes, logit = decode_boxes(self.maps(images[:, [2, 1, 0]]), self.centres)
        return [boxes, logit.sigmoid()]


def export_network(network: nn.Module, size: ImageSize, outputs: tuple[str, ...]) -> bytes:
    return export_onnx(
        network,
        torch.zeros(1, 3, size[1], size[0]),
        input_names=["input"],
        output_names=list(outputs),
        dynamic_axes={name: {0: "batch"} for name in ("input", *outputs)},
    )

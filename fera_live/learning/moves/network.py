"""The torch move network: an encoder processes the context once, and a linear head scores every window in it.

The modules' attribute names are the initializer names in `moves.onnx`, so they must not change.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from fera_live.analysis.moves.features import FEATURE_COUNT
from fera_live.core.fencing import BLADES, MOVES

OUTPUT_COUNT = len(MOVES) + len(BLADES)


class WindowHead(nn.Module):
    """FERA's mean-pooled linear classifier, plus terms for a window's first and last token, its sum and its length.

    Mean pooling alone cannot distinguish a move from a part of it, or one step from two.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.terms = nn.Linear(width, 4 * OUTPUT_COUNT)
        self.length = nn.Linear(2, OUTPUT_COUNT)
        nn.init.constant_(self.length.bias, -4)  # a low prior, since most windows are negatives

    def forward(self, tokens: Tensor, windows: Tensor) -> Tensor:
        """Map `tokens`, shape (samples, steps, width), and `windows`, shape (windows, 2), to (samples, windows, 17)."""
        mean, total, opening, closing = self.terms(tokens).float().split(OUTPUT_COUNT, -1)
        # Prefix sums make each window's cost independent of its length.
        mean = mean.cumsum(1)
        total = total.cumsum(1) / 4
        before = pad(torch.cat([mean, total], -1), (0, 0, 1, 0))[:, :-1]
        at_start = torch.cat([before[..., :OUTPUT_COUNT], before[..., OUTPUT_COUNT:] - opening], -1)
        at_stop = torch.cat([mean, total + closing], -1)
        inside = at_stop.index_select(1, windows[:, 1] - 1) - at_start.index_select(1, windows[:, 0])
        size = (windows[:, 1:] - windows[:, :1]).float()
        scale = (size / 10).log()
        return (
            inside[..., :OUTPUT_COUNT] / size
            + inside[..., OUTPUT_COUNT:]
            + self.length(torch.cat([scale, scale**2], 1))
        )


class MoveNetwork(nn.Module):
    """`encoder` maps tokens, shape (samples, steps, width), and a visibility mask (samples, steps) to new tokens."""

    def __init__(self, encoder: Callable[[Tensor, Tensor], Tensor], width: int) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.zeros(FEATURE_COUNT))
        self.scale = nn.Buffer(torch.ones(FEATURE_COUNT))
        self.embed = nn.Linear(FEATURE_COUNT, width)
        self.encoder = encoder
        self.norm = nn.LayerNorm(width)
        self.head = WindowHead(width)

    def forward(self, features: Tensor, visible: Tensor, windows: Tensor, noise: float = 0) -> Tensor:
        # Clamping to 6 standard deviations keeps one outlier keypoint from dominating the context.
        standardized = ((features - self.mean) * self.scale).clamp(-6, 6)
        if noise:
            standardized = standardized + noise * torch.randn_like(standardized)
        return self.head(self.norm(self.encoder(self.embed(standardized) * visible[..., None], visible)), windows)


class Tcn(nn.Module):
    """A temporal convolutional network of dilated residual blocks."""

    def __init__(self, width: int, dilations: tuple[int, ...] = (1, 2, 4, 8, 16, 1, 3)) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(width, width, (1, 3), dilation=(1, dilation), padding=(0, dilation), bias=False),
                nn.BatchNorm2d(width),
                nn.ReLU(),
                nn.Dropout2d(0.1),
            )
            for dilation in dilations
        )

    def forward(self, tokens: Tensor, visible: Tensor) -> Tensor:
        # A channels-last image of height 1 is the fastest layout for convolution on a CPU.
        row = tokens[:, None].permute(0, 3, 1, 2)
        for block in self.blocks:
            row = row + block(row)
        return row.permute(0, 2, 3, 1).flatten(1, 2)


def build_default_network() -> MoveNetwork:
    return MoveNetwork(Tcn(96), 96)

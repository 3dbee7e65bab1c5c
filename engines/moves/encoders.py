"""The encoders in FERA's comparison (section 5.3). All use the same features and window head."""

import torch
from torch import Tensor, nn

from fera_live.analysis.moves.windows import CONTEXT_STEPS
from fera_live.learning.moves.network import OUTPUT_COUNT, MoveNetwork

WIDTH = 128
HEAD_COUNT = 8
LAYER_COUNT = 3
FEED_FORWARD_WIDTH = 512
DROPOUT = 0.1


class EncoderLayer(nn.Module):
    """A Transformer encoder layer. `nn.TransformerEncoderLayer` trains at half this speed on a CPU."""

    def __init__(self, norm_first: bool) -> None:
        super().__init__()
        self.norm_first = norm_first
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(2))
        self.query_key_value = nn.Linear(WIDTH, 3 * WIDTH)
        self.mix = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Dropout(DROPOUT))
        self.feed_forward = nn.Sequential(
            nn.Linear(WIDTH, FEED_FORWARD_WIDTH), nn.ReLU(), nn.Linear(FEED_FORWARD_WIDTH, WIDTH), nn.Dropout(DROPOUT)
        )

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        for norm, block in zip(self.norms, (lambda inputs: self._apply_attention(inputs, mask), self.feed_forward)):
            tokens = tokens + block(norm(tokens)) if self.norm_first else norm(tokens + block(tokens))
        return tokens

    def _apply_attention(self, tokens: Tensor, mask: Tensor) -> Tensor:
        heads = self.query_key_value(tokens).reshape(*tokens.shape[:2], 3 * HEAD_COUNT, WIDTH // HEAD_COUNT)
        query, key, value = heads.transpose(1, 2).split(HEAD_COUNT, 1)
        scores = query @ key.transpose(2, 3) * (HEAD_COUNT / WIDTH) ** 0.5
        return self.mix(((scores + mask.to(scores.dtype)).softmax(-1) @ value).transpose(1, 2).flatten(2))


class MotionTransformer(nn.Module):
    """FERA-MDT's encoder (section 4.4), with sinusoidal position encoding, and missing steps masked as padding."""

    def __init__(self, norm_first: bool) -> None:
        super().__init__()
        angles = torch.arange(CONTEXT_STEPS)[:, None] * 10000 ** (-torch.arange(0, WIDTH, 2) / WIDTH)
        self.positions = nn.Buffer(torch.stack([angles.sin(), angles.cos()], -1).flatten(1))
        self.layers = nn.ModuleList(EncoderLayer(norm_first) for _ in range(LAYER_COUNT))

    def forward(self, tokens: Tensor, visible: Tensor) -> Tensor:
        tokens = tokens + self.positions[: tokens.shape[1]]
        mask = (visible[:, None, None] - 1) * 1e4
        for layer in self.layers:
            tokens = layer(tokens, mask)
        return tokens


class BiLstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.LSTM(WIDTH, WIDTH // 2, 2, batch_first=True, dropout=DROPOUT, bidirectional=True)

    def forward(self, tokens: Tensor, visible: Tensor) -> Tensor:
        return tokens + self.layers(tokens)[0]


class MeanHead(nn.Module):
    """The paper's head: a linear classifier on the mean of the window's tokens."""

    def __init__(self) -> None:
        super().__init__()
        self.classify = nn.Linear(WIDTH, OUTPUT_COUNT)
        nn.init.constant_(self.classify.bias, -4)

    def forward(self, tokens: Tensor, windows: Tensor) -> Tensor:
        steps = torch.arange(tokens.shape[1])
        inside = (windows[:, :1] <= steps) & (steps < windows[:, 1:])
        return (inside / inside.sum(1, keepdim=True) @ self.classify(tokens)).float()


def build_fera_mdt() -> MoveNetwork:
    return MoveNetwork(MotionTransformer(norm_first=True), WIDTH)


def build_fera_mdt_mean_only() -> MoveNetwork:
    network = build_fera_mdt()
    network.head = MeanHead()
    return network


def build_plain_transformer() -> MoveNetwork:
    return MoveNetwork(MotionTransformer(norm_first=False), WIDTH)


def build_bilstm() -> MoveNetwork:
    return MoveNetwork(BiLstm(), WIDTH)

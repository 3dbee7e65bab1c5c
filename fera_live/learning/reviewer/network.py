"""FoulMFNet above its backbones: three branches, gated fusion, and a Transformer over the steps.

The modules' attribute names are the state-dict keys in users' checkpoints, so they must not change.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from fera_live.core.skeleton import BONES, JOINT_COUNT
from fera_live.learning.reviewer.config import ReviewerConfig, SportConfig
from fera_live.learning.reviewer.inputs import JOINT_FEATURE_COUNT

BRANCHES = ("appearance", "motion", "skeleton")
HEAD_BONES = ((0, 1), (0, 2), (1, 3), (2, 4), (0, 5), (0, 6))
CROSS_PERSON_JOINTS = ((9, 10), (11, 12), (15, 16))  # wrists, hips and ankles have graph edges to the other person's
DROPOUT = 0.1
FAN_RADIANS = 1.2  # above and below the horizontal
FAN_RAYS = 9
FAN_RADII = (0.14, 0.22, 0.3)  # in crop heights


class FusionOutput(NamedTuple):
    logits: Tensor  # (clips, classes)
    attention: Tensor  # (clips, steps)


class FeaturePyramid(nn.Module):
    """A learned weighted sum of each scale's linear projection (equation 7), followed by one convolution."""

    def __init__(self, input_channels: Sequence[int], channels: int) -> None:
        super().__init__()
        self.projections = nn.ModuleList(
            nn.Linear(channel_count, channels, bias=False) for channel_count in input_channels
        )
        self.weights = nn.Parameter(torch.ones(len(input_channels)))
        self.layer = nn.Sequential(
            *(nn.BatchNorm2d(channels), nn.ReLU()),
            *(nn.Conv2d(channels, channels, 3, padding=1, bias=False), nn.BatchNorm2d(channels), nn.ReLU()),
        )

    def forward(self, feature_maps: Sequence[Tensor]) -> Tensor:
        """Return shape (clips * steps, channels, height, width), at the resolution of the first map."""
        height, width = feature_maps[0].shape[2:4]
        summed = sum(
            nn.functional.interpolate(weight * project(feature_map).flatten(0, 1).permute(0, 3, 1, 2), (height, width))
            for feature_map, project, weight in zip(feature_maps, self.projections, self.weights)
        )
        return self.layer(summed)


def _build_pooling(channels: int, width: int) -> nn.Module:
    """Return a module that average-pools the left and right halves of the crop separately, one for each person."""
    halves = nn.AdaptiveAvgPool2d((1, 2)), nn.Flatten()
    return nn.Sequential(*halves, nn.BatchNorm1d(2 * channels), nn.Linear(2 * channels, width))


class RaySampler(nn.Module):
    """Samples a feature map along a fan of rays from each person's foremost contact joint.

    Global pooling discards which blade is where, and a few hundred clips are too few to learn that from scratch.
    """

    fan: Tensor

    def __init__(self, sport: SportConfig, channels: int, width: int) -> None:
        super().__init__()
        self._contact_joints = list(sport.contact_joints)
        self._aspect_ratio = sport.aspect_ratio
        angles = torch.linspace(-FAN_RADIANS, FAN_RADIANS, FAN_RAYS)
        rays = torch.stack([torch.stack([direction * angles.cos(), angles.sin()], -1) for direction in (1, -1)])
        self.register_buffer("fan", torch.tensor(FAN_RADII)[:, None, None] * rays[:, None], persistent=False)
        feature_count = 2 * FAN_RAYS * channels
        self.layer = nn.Sequential(
            nn.BatchNorm1d(feature_count), nn.Dropout(2 * DROPOUT), nn.Linear(feature_count, width)
        )

    def forward(self, feature_maps: Tensor, skeletons: Tensor) -> Tensor:
        limbs = skeletons.flatten(0, 1).unflatten(1, (2, JOINT_COUNT))[:, :, self._contact_joints]
        forward_x = (limbs[..., 0] * limbs.new_tensor([[1], [-1]])).masked_fill(limbs[..., -1] == 0, -torch.inf)
        foremost = limbs[..., :2].take_along_dim(forward_x.argmax(2)[..., None, None], 2)
        grid = (foremost[:, :, None] + self.fan) * limbs.new_tensor([2 / self._aspect_ratio, 2])
        samples = nn.functional.grid_sample(feature_maps, grid.flatten(1, 2), align_corners=False)
        return self.layer(samples.unflatten(2, (2, len(FAN_RADII))).mean(3).flatten(1))


class SkeletonGraph(nn.Module):
    """Three graph convolutions over both people's joints."""

    adjacency: Tensor

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        edges = [(a + offset, b + offset) for a, b in (*BONES, *HEAD_BONES) for offset in (0, JOINT_COUNT)]
        edges += [(a, b + JOINT_COUNT) for pair in CROSS_PERSON_JOINTS for a in pair for b in pair]
        adjacency = torch.eye(2 * JOINT_COUNT)
        for a, b in edges:
            adjacency[a, b] = adjacency[b, a] = 1
        scale = adjacency.sum(0).rsqrt()
        self.register_buffer("adjacency", scale[:, None] * adjacency * scale, persistent=False)
        self.entry = nn.Linear(JOINT_FEATURE_COUNT, channels)
        self.identity = nn.Parameter(0.3 * torch.randn(2 * JOINT_COUNT, channels))
        self.layers = nn.ModuleList(nn.Linear(channels, channels) for _ in range(3))
        # LayerNorm fixes the magnitude, so that an outlier skeleton cannot offset its low confidence weight.
        self.exit = nn.Sequential(nn.BatchNorm1d(2 * channels), nn.Linear(2 * channels, width), nn.LayerNorm(width))

    def forward(self, skeletons: Tensor) -> Tensor:
        nodes = (self.entry(skeletons.flatten(0, 1)) + self.identity).relu()
        for layer in self.layers:
            nodes = nodes + layer(self.adjacency @ nodes).relu()
        return self.exit(nodes.unflatten(1, (2, JOINT_COUNT)).mean(2).flatten(1))


class FusionNetwork(nn.Module):
    """One ensemble member. Its inputs are the backbones' feature maps, then the skeletons, each (clips, steps, ...)."""

    def __init__(self, config: ReviewerConfig, input_channels: Sequence[int]) -> None:
        super().__init__()
        channels = config.preset.channels
        width = config.preset.width
        self.appearance = FeaturePyramid(input_channels[:-1], channels)
        self.motion = FeaturePyramid(input_channels[-1:], channels)
        self.poolings = nn.ModuleList(_build_pooling(channels, width) for _ in range(2))
        self.reach = RaySampler(config.sport, channels, width)
        self.skeleton = SkeletonGraph(channels, width)
        self.gate = nn.Linear(len(BRANCHES) * width, len(BRANCHES))
        self.step = nn.Parameter(0.3 * torch.randn(config.step_count, width))
        self.transformer = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(width, 4, 2 * width, DROPOUT, batch_first=True, norm_first=True)
                for _ in range(config.preset.layer_count)
            ),
            nn.LayerNorm(width),
        )
        self.key_frames = nn.Sequential(nn.Linear(width, width // 2), nn.Tanh(), nn.Linear(width // 2, 1))
        self.classes = nn.Linear(width, len(config.sport.classes))

    def forward(self, inputs: Sequence[Tensor], branch_mask: Tensor) -> FusionOutput:
        return self.classify_features(self.compute_branch_features(self.appearance(inputs[:-2]), inputs), branch_mask)

    def compute_branch_features(self, appearance: Tensor, inputs: Sequence[Tensor]) -> Tensor:
        """Return shape (clips, steps, branches, width). The skeleton branch is scaled by the mean keypoint score."""
        *_, motion, skeletons = inputs
        appearance_features, motion_features = (
            pool(feature_maps) for pool, feature_maps in zip(self.poolings, (appearance, self.motion([motion])))
        )
        keypoint_confidence = skeletons[..., -1].mean(-1).flatten()[:, None]
        branches = (
            appearance_features + self.reach(appearance, skeletons),
            motion_features,
            keypoint_confidence * self.skeleton(skeletons),
        )
        return torch.stack(branches, 1).unflatten(0, skeletons.shape[:2])

    def classify_features(self, branches: Tensor, branch_mask: Tensor) -> FusionOutput:
        """`branch_mask` has shape (clips, branches), with 0 for each disabled branch."""
        branches = branches * branch_mask[:, None, :, None]
        fused = (2 * self.gate(branches.flatten(2)).sigmoid()[..., None] * branches).sum(2)
        steps = self.transformer(fused + self.step)
        attention = self.key_frames(steps).softmax(1)
        return FusionOutput(self.classes((attention * steps).sum(1)), attention[..., 0])

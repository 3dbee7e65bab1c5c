"""The reviewer's ensemble of fusion networks: inference, saliency, and loading and saving its checkpoint."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from itertools import cycle
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from fera_live.core.errors import InputError, summarize_exception
from fera_live.core.types import Array
from fera_live.history.store.opinion import ReviewerOpinion, Saliency
from fera_live.learning.reviewer.augmentation import mirror_clip
from fera_live.learning.reviewer.backbones import TwoStreamBackbone
from fera_live.learning.reviewer.calibration import build_opinion
from fera_live.learning.reviewer.cropping import CroppedClip
from fera_live.learning.reviewer.inputs import build_branch_inputs
from fera_live.learning.reviewer.metadata import CheckpointMetadata, read_metadata
from fera_live.learning.reviewer.network import BRANCHES, FusionNetwork

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BranchNames = Sequence[str]


def build_branch_mask(enabled_branches: BranchNames) -> Tensor:
    return torch.tensor([[float(branch in enabled_branches) for branch in BRANCHES]], device=DEVICE)


class Reviewer(nn.Module):
    """Averages the logits of each clip and of its mirror image, so that predictions are left-right equivariant."""

    def __init__(self, metadata: CheckpointMetadata, backbones: TwoStreamBackbone) -> None:
        super().__init__()
        preset = metadata.config.preset
        self.metadata = metadata
        self.backbones = nn.ModuleList(
            deepcopy(backbones) for _ in range(preset.members if preset.trains_backbones else 1)
        )
        self.members = nn.ModuleList(FusionNetwork(metadata.config, backbones.channels) for _ in range(preset.members))
        self.eval().to(DEVICE)

    @classmethod
    def from_checkpoint(cls, path: Path) -> Self:
        metadata = read_metadata(path)
        try:
            reviewer = cls(metadata, TwoStreamBackbone.from_configs(metadata.resnet_configs, metadata.config.preset))
            reviewer.load_state_dict(safetensors.torch.load_file(path))
        except (RuntimeError, ValueError, TypeError) as error:
            raise InputError(f"{path}: its weights do not match its metadata ({summarize_exception(error)})") from error
        return reviewer

    def to_checkpoint(self) -> bytes:
        weights = {name: tensor.cpu().contiguous() for name, tensor in self.state_dict().items()}
        return safetensors.torch.save(weights, self.metadata.to_header())

    def unmirror_logits(self, logits: Tensor) -> Tensor:
        """Reshape (2 * clips, classes) to (2, clips, classes), and undo the class swap of the mirrored second half."""
        original, flipped = logits.chunk(2)
        return torch.stack([original, flipped[:, list(self.metadata.config.sport.mirrored_classes)]])

    @torch.no_grad()
    def compute_logits(self, clip: CroppedClip, branch_sets: Sequence[BranchNames] = (BRANCHES,)) -> Array:
        """Return shape (branch sets, members, classes): the logits with only each set's branches enabled."""
        rows = []
        for member, feature_maps in self._extract_member_inputs(clip):
            branches = member.compute_branch_features(member.appearance(feature_maps[:-2]), feature_maps)
            outputs = (member.classify_features(branches, build_branch_mask(enabled)) for enabled in branch_sets)
            rows.append([self.unmirror_logits(output.logits).mean((0, 1)) for output in outputs])
        return torch.stack([torch.stack(row) for row in rows], 1).cpu().numpy()

    def review_clip(self, clip: CroppedClip) -> tuple[ReviewerOpinion, Saliency]:
        """Return the ensemble's opinion, with its temporal attention and a Grad-CAM map of the most attended frame."""
        logits, attentions, appearances = [], [], []
        for member, feature_maps in self._extract_member_inputs(clip):
            appearances.append(member.appearance(feature_maps[:-2]).detach().requires_grad_())
            output = member.classify_features(
                member.compute_branch_features(appearances[-1], feature_maps), build_branch_mask(BRANCHES)
            )
            logits.append(self.unmirror_logits(output.logits).mean((0, 1)))
            attentions.append(output.attention.detach().mean(0))
        opinion = build_opinion(torch.stack(logits).detach().cpu().numpy(), self.metadata, clip.has_people)
        predicted_class = self.metadata.config.sport.classes.index(opinion.predicted_class)
        attention = torch.stack(attentions).mean(0)
        key_step = int(attention.argmax())
        # Differentiate the margin over the mean logit: a raw logit also responds to features common to all classes.
        margin = torch.stack([member_logits[predicted_class] - member_logits.mean() for member_logits in logits]).sum()
        heatmap = torch.stack(
            [
                _compute_grad_cam(*(tensor.unflatten(0, (2, -1))[:, key_step] for tensor in (maps.detach(), gradients)))
                for maps, gradients in zip(appearances, torch.autograd.grad(margin, appearances))
            ]
        ).sum(0)
        t, boxes = (rows[self.metadata.config.get_window()] for rows in (clip.t, clip.boxes))
        return opinion, Saliency(
            float(t[key_step]),
            tuple(boxes[key_step].round(4).tolist()),
            (100 * heatmap / heatmap.max().clamp(min=1e-12)).round().int().tolist(),
            t.round(3).tolist(),
            np.round(attention.tolist(), 3).tolist(),
        )

    def _extract_member_inputs(self, clip: CroppedClip) -> Iterator[tuple[FusionNetwork, list[Tensor]]]:
        """Pair each member with its inputs for `clip` and its mirror image. Shared backbones run only once."""
        config = self.metadata.config
        inputs = (build_branch_inputs(view, config.preset) for view in (clip, mirror_clip(clip)))
        images, flow, skeletons = (
            torch.tensor(np.stack(rows)[:, config.get_window()], device=DEVICE) for rows in zip(*inputs)
        )
        member_inputs = cycle([*torch.no_grad()(backbones)(images, flow), skeletons] for backbones in self.backbones)
        return zip(self.members, member_inputs)


def _compute_grad_cam(maps: Tensor, gradients: Tensor) -> Tensor:
    """Return the summed heat map of a frame and its mirror image. Both inputs have shape (2, channels, height, width).

    Activations are taken relative to their spatial median, and weighted by the gradient at each position. Grad-CAM's
    usual spatial mean of the gradients is valid only for a network with global average pooling.
    """
    original, flipped = (gradients * (maps - maps.flatten(2).median(2).values[..., None, None])).sum(1).relu()
    return original + flipped.flip(-1)

"""FoulMFNet's training: class balancing, a consistency loss between two views, early stopping, and calibration."""

import contextlib
import math
from collections import defaultdict
from copy import deepcopy

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor, nn

from fera_live.core.errors import InputError
from fera_live.core.types import Array, ProgressWrapper
from fera_live.learning.evaluation.splits import DatasetSplit
from fera_live.learning.reviewer.backbones import TwoStreamBackbone
from fera_live.learning.reviewer.calibration import calibrate_reviewer
from fera_live.learning.reviewer.clip_extraction import ClipExtractor
from fera_live.learning.reviewer.config import ReviewerConfig
from fera_live.learning.reviewer.disk_cache import DiskArrayCache
from fera_live.learning.reviewer.ensemble import DEVICE, Reviewer, build_branch_mask
from fera_live.learning.reviewer.incidents import Incident
from fera_live.learning.reviewer.metadata import CheckpointMetadata
from fera_live.learning.reviewer.network import BRANCHES
from fera_live.learning.reviewer.training_set import ReviewerTrainingSet
from fera_live.learning.torch_utils import create_cosine_schedule

CONSISTENCY_WEIGHT = 0.3  # the paper's lambda
BRANCH_DROPOUT = 0.3  # makes each branch predictive by itself, so that the easiest one does not dominate
WARM_UP_FRACTION = 0.05
WEIGHT_DECAY = 0.05


def create_reviewer(config: ReviewerConfig, seed: int) -> Reviewer:
    """Return an untrained reviewer with pretrained backbones."""
    torch.manual_seed(seed)
    backbones = TwoStreamBackbone.from_pretrained(config.preset)
    return Reviewer(CheckpointMetadata(config, backbones.resnet_configs, class_priors=[]), backbones)


def train_reviewer(
    reviewer: Reviewer,
    dataset_split: DatasetSplit[Incident],
    extract_clips: ClipExtractor,
    seed: int,
    track_progress: ProgressWrapper,
) -> None:
    """Train `reviewer` in place from its current weights, and calibrate it. `dataset_split.test` is not used."""
    sport = reviewer.metadata.config.sport
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    labels = {sport.classes.index(incident.label) for incident in dataset_split.training}
    if len(labels | {sport.mirrored_classes[label] for label in labels}) < 2:
        raise InputError(
            f"training needs at least two classes, but every training incident is {dataset_split.training[0].label}"
        )
    incidents = [*dataset_split.training, *dataset_split.validation]
    with contextlib.closing(DiskArrayCache(2 * len(incidents))) as cache:
        training_set = ReviewerTrainingSet(reviewer, cache)
        validation_names = {incident.name for incident in dataset_split.validation}
        for incident, clip in track_progress(
            extract_clips(incidents), description="Reading clips", total=len(incidents)
        ):
            training_set.add_example(incident, clip, None if incident.name in validation_names else rng)
        if not (training_set.training_indices and training_set.validation_indices):
            raise InputError(
                f"too few readable videos: {len(training_set.training_indices)} clips for training and "
                f"{len(training_set.validation_indices)} for validation, and each needs at least 1"
            )
        logits = [
            _fit_member(reviewer, index, training_set, rng, track_progress) for index in range(len(reviewer.members))
        ]
    views = defaultdict(list)
    for example, member_logits in zip(training_set.validation_indices, np.stack(logits, 1)):
        views[training_set.incidents[example].name, training_set.labels[example]].append(member_logits)
    fingerprints = reviewer.metadata.fingerprints.union(*(incident.fingerprints for incident in incidents))
    metadata = replace(
        reviewer.metadata, class_priors=training_set.compute_class_priors().round(4).tolist(), fingerprints=fingerprints
    )
    pooled_logits = np.array([np.mean(view_logits, 0) for view_logits in views.values()])
    targets = np.array([label for _, label in views])
    reviewer.metadata = calibrate_reviewer(metadata, pooled_logits, targets)


def _fit_member(
    reviewer: Reviewer,
    member_index: int,
    training_set: ReviewerTrainingSet,
    rng: np.random.Generator,
    track_progress: ProgressWrapper,
) -> Array:
    """Train one member with early stopping, and return its validation logits, shape (clips, classes)."""
    preset = reviewer.metadata.config.preset
    member = reviewer.members[member_index]
    backbones = reviewer.backbones[member_index % len(reviewer.backbones)]
    trainable = nn.ModuleList([member, backbones] if preset.trains_backbones else [member])
    # The sampler and the loss each apply the square root of the inverse class frequency. If each applied all of it,
    # rare classes would dominate.
    class_weights = training_set.compute_class_priors().clip(1e-6) ** -0.5
    labels = np.array(training_set.labels)
    sampling_weights = class_weights[labels[training_set.training_indices]]
    loss_weights = torch.tensor(class_weights, dtype=torch.float32, device=DEVICE)
    targets = torch.tensor(labels, device=DEVICE)
    batch_count = math.ceil(len(training_set.training_indices) / preset.batch_size)
    optimiser = torch.optim.AdamW(trainable.parameters(), preset.learning_rate, weight_decay=WEIGHT_DECAY, fused=True)
    schedule = create_cosine_schedule(
        optimiser, batch_count * preset.epochs, warm_up_fraction=WARM_UP_FRACTION, final_factor=0.02, first_step=1
    )

    @torch.no_grad()
    def predict_validation() -> Tensor:
        member.eval()
        batches = (training_set.load_batch([example], backbones, None) for example in training_set.validation_indices)
        return torch.cat(
            [reviewer.unmirror_logits(member(batch, build_branch_mask(BRANCHES)).logits).mean(0) for batch in batches]
        )

    best_loss = math.inf
    best_epoch = 0
    best_state = deepcopy(trainable.state_dict())
    for epoch in track_progress(range(preset.epochs), description=f"Training {member_index + 1} of {preset.members}"):
        member.train()
        for indices in rng.choice(
            training_set.training_indices, (batch_count, preset.batch_size), p=sampling_weights / sampling_weights.sum()
        ).tolist():
            branch_mask = _sample_branch_mask(len(indices)).repeat(2, 1)
            logits = reviewer.unmirror_logits(
                member(training_set.load_batch(indices, backbones, rng), branch_mask).logits
            )
            optimiser.zero_grad()
            compute_loss(logits, targets[indices], loss_weights).backward()
            nn.utils.clip_grad_norm_(trainable.parameters(), 1.0)
            optimiser.step()
            schedule.step()
        validation_targets = targets[training_set.validation_indices]
        validation_loss = nn.functional.cross_entropy(predict_validation(), validation_targets).item()
        if validation_loss < best_loss:
            best_loss = validation_loss
            best_epoch = epoch
            best_state = deepcopy(trainable.state_dict())
        elif epoch - best_epoch >= preset.patience:
            break
    trainable.load_state_dict(best_state)
    return predict_validation().cpu().numpy()


def compute_loss(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """Return weighted cross-entropy plus the views' symmetric KL divergence (equation 9).

    `logits` has shape (2 views, clips, classes), `targets` (clips,), and `weights` (classes,).
    """
    first, second = logits.log_softmax(-1)
    divergence = ((first.exp() - second.exp()) * (first - second)).sum(-1).mean() / 2
    return (
        nn.functional.cross_entropy(logits.flatten(0, 1), targets.repeat(2), weights) + CONSISTENCY_WEIGHT * divergence
    )


def _sample_branch_mask(clip_count: int) -> Tensor:
    """Return a branch-dropout mask, shape (clip_count, branches), with at least one branch enabled per clip."""
    samples = torch.rand(clip_count, len(BRANCHES), device=DEVICE)
    return ((samples > BRANCH_DROPOUT) | (samples == samples.amax(1, keepdim=True))).float()

"""FERA's training loop (section 4.4), on batches that mix samples from several datasets."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from fera_live.analysis.moves.features import compute_features
from fera_live.analysis.moves.motion import is_visible
from fera_live.core.types import ProgressWrapper
from fera_live.learning.moves.augmentation import MotionAugmentation
from fera_live.learning.moves.dataset import MotionBatch, SequenceDataset
from fera_live.learning.moves.loss import WINDOWS, compute_window_loss
from fera_live.learning.moves.network import MoveNetwork
from fera_live.learning.torch_utils import autocast_bf16, create_cosine_schedule

# Fractions of the training steps. The learning rate is constant between the two.
WARM_UP_FRACTION = 0.03
DECAY_START_FRACTION = 0.08


class MoveTrainingConfig(NamedTuple):
    steps: int
    learning_rate: float = 1e-3
    blade_weight: float = 0.677  # of the blade-line loss, relative to the move loss
    uses_class_weights: bool = True
    augmentation: MotionAugmentation = MotionAugmentation()
    seed: int = 0


def train_network(
    network: MoveNetwork,
    datasets: Sequence[tuple[SequenceDataset, int]],
    config: MoveTrainingConfig,
    track_progress: ProgressWrapper,
) -> None:
    """Train `network` in place. Each entry of `datasets` is a dataset and its number of samples per batch."""
    torch.manual_seed(config.seed)
    rng = np.random.default_rng(config.seed)
    inverse_frequencies = 1 / sum(
        sample_count * dataset.class_counts / dataset.class_counts.sum() for dataset, sample_count in datasets
    )
    weights = torch.tensor((inverse_frequencies / np.mean(inverse_frequencies)) ** config.uses_class_weights).float()
    optimiser = torch.optim.AdamW(network.parameters(), config.learning_rate, weight_decay=1e-4, fused=True)
    schedule = create_cosine_schedule(
        optimiser,
        config.steps,
        warm_up_fraction=WARM_UP_FRACTION,
        decay_start_fraction=DECAY_START_FRACTION,
        initial_factor=1e-3,
    )
    network.train()
    for _ in track_progress(range(config.steps), description="Training"):
        batches = [dataset.sample_batch(rng, sample_count, config.augmentation) for dataset, sample_count in datasets]
        batch = MotionBatch(*map(np.concatenate, zip(*batches)))
        features = torch.from_numpy(compute_features(batch.motion))
        visible = torch.from_numpy(is_visible(batch.motion)).float()
        with autocast_bf16():
            logits = network(features, visible, WINDOWS, config.augmentation.noise)
        optimiser.zero_grad()
        compute_window_loss(logits, visible, batch, weights, config.blade_weight).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 0.5)
        optimiser.step()
        schedule.step()
    network.eval()

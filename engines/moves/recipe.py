"""The move network's training recipe: pretrain on simulated bouts, then fine-tune with real sequences mixed in."""

import copy
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from engines.moves.corpus import FOLD_COUNT, MoveCorpus
from fera_live.analysis.moves.features import FEATURE_COUNT, compute_features
from fera_live.analysis.moves.motion import is_visible
from fera_live.core.types import ProgressWrapper
from fera_live.learning.moves.dataset import SequenceDataset
from fera_live.learning.moves.network import MoveNetwork, build_default_network
from fera_live.learning.moves.train import MoveTrainingConfig, train_network

BATCH_SIZE = 24
# Samples per batch: simulated, foil, drills, sabre. The foil clips are so few that a larger part would overfit them.
BATCH_COMPOSITION = (11, 2, 9, 2)


class MoveRecipe(NamedTuple):
    build_network: Callable[[], MoveNetwork] = build_default_network
    training: MoveTrainingConfig = MoveTrainingConfig(steps=10_000, learning_rate=3e-3)
    real_steps: int = 1_700
    feature_count: int = FEATURE_COUNT  # the features from this index on are zeroed, for ablations

    def pretrain_network(self, simulated: SequenceDataset, track_progress: ProgressWrapper) -> MoveNetwork:
        torch.manual_seed(self.training.seed)
        network = self.build_network()
        _fit_standardization(network, simulated)
        network.scale[self.feature_count :] = 0
        train_network(network, [(simulated, BATCH_SIZE)], self.training, track_progress)
        return network

    def fine_tune_network(
        self, pretrained: MoveNetwork, simulated: SequenceDataset, corpus: MoveCorpus, track_progress: ProgressWrapper
    ) -> MoveNetwork:
        network = copy.deepcopy(pretrained)
        rng = np.random.default_rng(self.training.seed)
        datasets = [simulated, *(SequenceDataset(sequences, rng) for sequences in corpus.datasets)]
        training = self.training._replace(steps=self.real_steps, learning_rate=self.training.learning_rate * 2 / 3)
        train_network(network, list(zip(datasets, BATCH_COMPOSITION)), training, track_progress)
        return network

    def train_folds(
        self, pretrained: MoveNetwork, simulated: SequenceDataset, corpus: MoveCorpus, track_progress: ProgressWrapper
    ) -> list[MoveNetwork]:
        """Return one network per fold, fine-tuned on all the real data outside that fold."""
        training_sets = (
            corpus.select_groups(corpus.groups - corpus.get_fold(index).groups) for index in range(FOLD_COUNT)
        )
        return [
            self.fine_tune_network(pretrained, simulated, training_set, track_progress)
            for training_set in training_sets
        ]


def _fit_standardization(network: MoveNetwork, dataset: SequenceDataset) -> None:
    """Set the network's input mean and scale from the visible steps among the first 100,000."""
    motion = dataset.motion[None, :100_000]
    features = torch.from_numpy(compute_features(motion)[is_visible(motion)])
    network.mean = features.mean(0)
    network.scale = 1 / (features.std(0) + 1e-3)

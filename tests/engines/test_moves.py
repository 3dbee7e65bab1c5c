"""Tests the move model's training recipe: weak labels, cross-validation folds and seeding."""

import numpy as np
import pytest

from calibration.datasets import HELD_OUT_DAYS
from engines.moves.corpus import FOLD_COUNT, MoveCorpus
from engines.moves.footwork import label_footwork
from engines.moves.recipe import MoveRecipe
from fera_live.core.fencing import MOVES, Segment
from fera_live.learning.evaluation.labelled_sequence import LabelledSequence
from fera_live.learning.evaluation.matching import MoveMatches, match_segments
from fera_live.learning.evaluation.simulated import simulate_sequences
from fera_live.learning.moves.dataset import SequenceDataset
from fera_live.learning.moves.train import MoveTrainingConfig


def test_weak_labels_on_simulated_data_are_mostly_correct():
    def match_weak_labels(sequence):
        weakly_labelled = LabelledSequence.from_motion(sequence.motion)
        label_footwork(weakly_labelled, labels_lunges=True)
        return match_segments(
            sequence, [Segment(label.start_s, label.end_s, (label.move,)) for label in weakly_labelled.labels]
        )

    counts = MoveMatches.from_parts(map(match_weak_labels, simulate_sequences(range(900_000, 900_012))))
    for move in map(MOVES.index, ("step_forward", "step_backward", "lunge")):
        assert counts.true_positive_counts[move] >= max(0.6 * counts.detection_counts[move], 10)


@pytest.mark.slow
def test_corpus_folds_partition_groups_and_exclude_held_out(shared_directory):
    corpus = MoveCorpus.from_directory(shared_directory / "data")
    folds = [corpus.get_fold(index) for index in range(FOLD_COUNT)]
    assert sorted(group for fold in folds for group in fold.groups) == sorted(corpus.groups)
    assert [sum(len(fold[index]) for fold in folds) for index in range(3)] == [120, 686, 254]
    assert not corpus.groups & HELD_OUT_DAYS


def test_pretraining_same_seed_gives_same_weights():
    dataset = SequenceDataset(list(simulate_sequences([900_000])), np.random.default_rng(0))
    first, repeated, other = (
        MoveRecipe(training=MoveTrainingConfig(3, seed=seed))
        .pretrain_network(dataset, lambda items, description: items)
        .embed.weight
        for seed in (0, 0, 1)
    )
    assert first.equal(repeated)
    assert not first.equal(other)

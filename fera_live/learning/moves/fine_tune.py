"""Fine-tunes a move model on a user's sequences. Simulated bouts are mixed in to prevent catastrophic forgetting."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fera_live.analysis.moves.network import MoveModel
from fera_live.core.fencing import MOVES
from fera_live.core.types import ProgressWrapper
from fera_live.learning.evaluation.labelled_sequence import LabelledSequence, to_step_slice
from fera_live.learning.evaluation.matching import predict_segments
from fera_live.learning.evaluation.move_calibration import calibrate_move_model, match_uncalibrated
from fera_live.learning.evaluation.simulated import CALIBRATION_SEED, TRAINING_SEED, simulate_sequences
from fera_live.learning.evaluation.splits import DatasetSplit, split_by_group
from fera_live.learning.moves.dataset import SequenceDataset
from fera_live.learning.moves.export import export_move_model, load_network, to_move_model
from fera_live.learning.moves.train import MoveTrainingConfig, train_network

LEARNING_RATE = 4e-4
# Samples per batch from each dataset.
USER_SAMPLES = 12
SIMULATED_SAMPLES = 12
STEPS_PER_BOUT = 12  # one bout is simulated per this many training steps
MAX_WEAK_LABEL_S = 1.6


def split_sequences(sequences: Sequence[LabelledSequence], seed: int) -> DatasetSplit[LabelledSequence]:
    """Split by group in FERA's ratio of 80/10/10. With fewer than 3 groups, all are used for training."""
    groups = [sequence.group for sequence in sequences]
    group_count = len(set(groups))
    held_out_count = max(1, round(group_count / 10)) if group_count >= 3 else 0
    rng = np.random.default_rng(seed)
    return split_by_group(sequences, groups, rng, validation_count=held_out_count, test_count=held_out_count)


def fine_tune_model(
    initial_path: Path,
    dataset_split: DatasetSplit[LabelledSequence],
    step_count: int,
    seed: int,
    track_progress: ProgressWrapper,
) -> bytes:
    """Fine-tune the model at `initial_path`, calibrate it, and return the new ONNX file."""
    network = load_network(initial_path)
    rng = np.random.default_rng(seed)
    bout_count = min(2 + step_count // STEPS_PER_BOUT, 500)
    model = to_move_model(network)
    simulated = list(
        simulate_sequences(track_progress(range(TRAINING_SEED, TRAINING_SEED + bout_count), description="Simulating"))
    )
    user_sequences = [narrow_weak_labels(sequence, model) for sequence in dataset_split.training]
    datasets = [
        (SequenceDataset(user_sequences, rng), USER_SAMPLES),
        (SequenceDataset(simulated, rng), SIMULATED_SAMPLES),
    ]
    train_network(network, datasets, MoveTrainingConfig(step_count, LEARNING_RATE, seed=seed), track_progress)
    held_out = simulate_sequences(
        track_progress(range(CALIBRATION_SEED, CALIBRATION_SEED + 1 + bout_count // 5), description="Calibrating")
    )
    match_sets = [match_uncalibrated(model, sequences) for sequences in (dataset_split.validation, held_out)]
    return export_move_model(network, calibrate_move_model(model, match_sets))


def narrow_weak_labels(sequence: LabelledSequence, model: MoveModel) -> LabelledSequence:
    """Return a copy in which each long weak label is cut to `MAX_WEAK_LABEL_S` around the best detection by `model`.

    A weak label contributes to the loss only if it fits in one sample. The rest of its interval becomes unannotated.
    """
    long_labels = [
        label for label in sequence.labels if label.is_weak and label.end_s - label.start_s > MAX_WEAK_LABEL_S
    ]
    sequence = sequence._replace(
        labels=[label for label in sequence.labels if label not in long_labels],
        annotation_mask=sequence.annotation_mask.copy(),
    )
    for move in {label.move for label in long_labels}:
        thresholds = np.where(np.array(MOVES) == move, -np.inf, np.inf)
        segments = sorted(
            predict_segments(sequence, model._replace(thresholds=thresholds)), key=lambda segment: -segment.confidence
        )
        midpoints = [(segment.start_s + segment.end_s) / 2 for segment in segments]
        for label in (label for label in long_labels if label.move == move):
            sequence.annotation_mask[to_step_slice(label.start_s, label.end_s), MOVES.index(move)] = False
            midpoint = next((time_s for time_s in midpoints if label.start_s <= time_s <= label.end_s), label.start_s)
            start_s = float(np.clip(midpoint - MAX_WEAK_LABEL_S / 2, label.start_s, label.end_s - MAX_WEAK_LABEL_S))
            sequence.add_labels([label._replace(start_s=start_s, end_s=start_s + MAX_WEAK_LABEL_S)])
    return sequence

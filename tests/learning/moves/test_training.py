"""The move network's training data, loss and dataset split."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from fera_live.analysis.model_selection.paths import SHIPPED_MOVES
from fera_live.analysis.moves.motion import is_visible
from fera_live.analysis.moves.resampling import to_seconds
from fera_live.analysis.moves.windows import CONTEXT_STEPS
from fera_live.core.fencing import MOVES
from fera_live.learning.evaluation.labelled_sequence import LabelledSequence, MoveLabel
from fera_live.learning.evaluation.simulated import simulate_sequences
from fera_live.learning.moves.augmentation import MotionAugmentation
from fera_live.learning.moves.dataset import SequenceDataset
from fera_live.learning.moves.fine_tune import narrow_weak_labels, split_sequences
from fera_live.learning.moves.loss import WINDOWS, compute_window_loss
from fera_live.runtime import stage_factory

LUNGE = MOVES.index("lunge")
PARRY = MOVES.index("parry")
NO_AUGMENTATION = MotionAugmentation(jitter=0, noise=0, rotation=0, scale=0, domain_randomization=0)


def build_marked_sequence(steps, *moves):
    """Return a sequence whose first column is 100 during the (start, stop, move) `moves`, and 0 elsewhere."""
    sequence = LabelledSequence.from_motion(np.zeros((steps, 26), np.float32))
    sequence.mark_annotated(MOVES)
    for start, stop, move in moves:
        sequence.motion[start:stop, 0] = 100
        sequence.add_labels([MoveLabel(to_seconds(start), to_seconds(stop), move)])
    return sequence


DATASET = SequenceDataset(
    [build_marked_sequence(300, (50, 62, "lunge"), (200, 230, "lunge")), build_marked_sequence(20, (5, 15, "lunge"))],
    np.random.default_rng(0),
)


@given(st.integers(0, 2**32 - 1))
def test_sample_batch_augmented_labels_align_with_motion(seed):
    batch = DATASET.sample_batch(np.random.default_rng(seed), 16, MotionAugmentation())
    midpoints = np.arange(CONTEXT_STEPS)[:, None] + 0.5
    starts, stops = np.unstack(batch.spans[:, None], axis=-1)
    inside, near = (((starts + margin < midpoints) & (midpoints < stops - margin)).any(-1) for margin in (1.5, -1.5))
    assert (batch.motion[inside & is_visible(batch.motion), 0] > 50).all()
    assert not (batch.motion[~near, 0] > 50).any()


def test_sample_batch_rare_move_is_oversampled():
    rng = np.random.default_rng(0)
    sequences = [build_marked_sequence(200, (95, 105, "parry" if index == 0 else "lunge")) for index in range(50)]
    batch = SequenceDataset(sequences, rng).sample_batch(rng, 2000, NO_AUGMENTATION)
    counts = np.bincount(batch.moves[np.diff(batch.spans)[..., 0] > 0])
    assert 0.25 < counts[PARRY] / counts[LUNGE] < 0.6


def compute_gradient_signs(sequence):
    """Return the sign of the loss's negative gradient for each logit, and the windows in the steps of `sequence`."""
    rng = np.random.default_rng(0)
    dataset = SequenceDataset([sequence], rng)
    batch = next(
        candidate
        for candidate in iter(lambda: dataset.sample_batch(rng, 1, NO_AUGMENTATION), None)
        if is_visible(candidate.motion).sum() == len(sequence.motion)
    )
    logits = torch.zeros(1, len(WINDOWS), 17, requires_grad=True)
    compute_window_loss(
        logits, torch.from_numpy(is_visible(batch.motion)).float(), batch, torch.ones(12), 0.677
    ).backward()
    return -logits.grad[0].sign().numpy(), WINDOWS.numpy() - is_visible(batch.motion)[0].argmax()


def test_loss_raises_matching_window_and_lowers_others():
    signs, windows = compute_gradient_signs(build_marked_sequence(40, (10, 22, "lunge")))
    window_indices = {tuple(window): index for index, window in enumerate(windows.tolist())}
    assert signs[window_indices[10, 22], LUNGE] == 1
    for window in ((10, 14), (0, 40), (25, 37)):
        assert signs[window_indices[window], LUNGE] == -1
    assert signs[window_indices[10, 22], PARRY] == -1


def test_loss_unannotated_moves_have_zero_gradient():
    sequence = LabelledSequence.from_motion(np.zeros((40, 26), np.float32))
    sequence.add_labels([MoveLabel(0.4, 1, "parry", is_weak=True)])
    signs, _ = compute_gradient_signs(sequence)
    assert set(signs[:, PARRY]) == {0, 1}
    assert not np.delete(signs, PARRY, 1).any()


def test_split_sequences_groups_are_disjoint():
    sequences = [LabelledSequence.from_motion(np.zeros((1, 26)), str(index % 20)) for index in range(60)]
    groups = [{sequence.group for sequence in part} for part in split_sequences(sequences, 0)]
    assert [len(part) for part in groups] == [16, 2, 2]
    assert len(set.union(*groups)) == 20


def test_narrow_weak_labels_long_label_shrinks_to_move():
    bout = max(
        simulate_sequences([900_000]), key=lambda sequence: sum(label.move == "lunge" for label in sequence.labels)
    )
    sequence = LabelledSequence.from_motion(bout.motion)
    sequence.mark_annotated(MOVES)
    sequence.add_labels([MoveLabel(0, len(sequence.motion) / 25, "lunge", is_weak=True)])
    narrowed = narrow_weak_labels(sequence, stage_factory.load_move_network(SHIPPED_MOVES))
    ((start_s, end_s, *_),) = narrowed.labels
    assert any(start_s <= label.start_s and label.end_s <= end_s for label in bout.labels if label.move == "lunge")
    assert narrowed.annotation_mask[1:, LUNGE].sum() == 40  # the other lunges are masked, not negatives

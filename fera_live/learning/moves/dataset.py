"""Concatenates labelled sequences, and draws augmented training samples of `CONTEXT_STEPS` steps from them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fera_live.analysis.moves.motion import VELOCITY_COLUMN
from fera_live.analysis.moves.resampling import to_steps
from fera_live.analysis.moves.windows import CONTEXT_STEPS
from fera_live.core.fencing import BLADES, MOVES
from fera_live.core.types import Array
from fera_live.learning.evaluation.labelled_sequence import LabelledSequence, to_step_slice
from fera_live.learning.moves.augmentation import MotionAugmentation

NO_BLADE = -100  # the `ignore_index` of `cross_entropy`
MAX_LABELS = 16  # per sample
# FERA oversamples each move to 400 examples where the most frequent has 687, and undersamples blade line 6.
MIN_CLASS_RATIO = 400 / 687
SIXTE_SAMPLING_WEIGHT = 2 / 3
CENTRED_FRACTION = 0.5  # of samples are centred near a label; the rest are uniform, and supply negatives
# A short clip mostly contains one kind of move. So that sequence length does not predict the move, some samples
# include the adjacent sequences, and some are truncated.
JOINED_FRACTION = 0.5
TRUNCATED_FRACTION = 0.25
MIN_STEPS = 30_000  # a smaller dataset is repeated in shuffled orders, which varies each sequence's neighbours


class MotionBatch(NamedTuple):
    motion: Array  # (samples, CONTEXT_STEPS, 26)
    annotation_mask: Array  # (samples, CONTEXT_STEPS, 12)
    blades: Array  # (samples, CONTEXT_STEPS): an index into `BLADES`, or `NO_BLADE`
    spans: Array  # (samples, MAX_LABELS, 2): each label's start and stop, clipped to the sample; empty for padding
    moves: Array  # (samples, MAX_LABELS): an index into `MOVES`
    is_weak: Array  # (samples, MAX_LABELS)


class SequenceDataset:
    """Sequences concatenated along time, with a table of their labels sorted by start."""

    def __init__(self, sequences: Sequence[LabelledSequence], rng: np.random.Generator) -> None:
        repeat_count = -(-MIN_STEPS // sum(len(sequence.motion) for sequence in sequences))
        sequences = [sequences[index] for _ in range(repeat_count) for index in rng.permutation(len(sequences))]
        self._offsets = np.cumsum([0, *(len(sequence.motion) for sequence in sequences)])
        self.motion = np.concatenate([sequence.motion for sequence in sequences])
        self._annotation_mask = np.concatenate([sequence.annotation_mask for sequence in sequences])
        self._blades = np.full(len(self.motion), NO_BLADE, np.int8)
        # Columns: start, stop, move, is_weak, sampling weight. The sentinel row allows a dataset with no labels.
        rows = [(0.0, 0.0, 0, False, 0.0)]
        for sequence, offset, end in zip(sequences, self._offsets, self._offsets[1:]):
            for label in sequence.labels:
                steps = to_step_slice(label.start_s, label.end_s)
                move = MOVES.index(label.move)
                self._annotation_mask[offset:end][steps, move] &= not label.is_weak
                if label.blade:
                    self._blades[offset:end][steps] = BLADES.index(label.blade)
                start, stop = (min(offset + to_steps(time_s), end) for time_s in (label.start_s, label.end_s))
                rows.append((start, stop, move, label.is_weak, SIXTE_SAMPLING_WEIGHT if label.blade == "6" else 1))
        table = np.array(sorted(rows))
        self._spans = table[:, :2]
        self._moves = table[:, 2].astype(int)
        self._is_weak = table[:, 3] > 0
        self._running_max_stops = np.maximum.accumulate(self._spans[:, 1])
        counts = np.bincount(self._moves, minlength=len(MOVES))
        self.class_counts = np.maximum(counts, MIN_CLASS_RATIO * counts.max())  # after oversampling
        self._cumulative_weights = (table[:, 4] * self.class_counts[self._moves] / counts[self._moves]).cumsum()
        self._annotated_steps = np.flatnonzero(
            np.concatenate([sequence.annotation_mask.any(1) for sequence in sequences])
        )

    def sample_batch(
        self, rng: np.random.Generator, sample_count: int, augmentation: MotionAugmentation
    ) -> MotionBatch:
        label_centres = self._spans[
            self._cumulative_weights.searchsorted(rng.random(sample_count) * self._cumulative_weights[-1])
        ].mean(1)
        centres = np.where(
            rng.random(sample_count) < CENTRED_FRACTION, label_centres, rng.choice(self._annotated_steps, sample_count)
        )
        positions = (
            centres[:, None].round()
            + rng.integers(-20, 21, (sample_count, 1))
            + augmentation.sample_time_warp(rng, sample_count)
        )
        first, last = self._sample_visible_range(rng, centres, positions)
        visible = (first <= positions[:, :-1]) & (positions[:, :-1] <= last - 1)

        # Linear interpolation at the warped positions.
        before = positions[:, :-1].astype(int).clip(0, len(self.motion) - 1)
        after = (before + 1).clip(max=len(self.motion) - 1)
        fraction = (positions[:, :-1] % 1)[..., None].astype(np.float32)
        motion = self.motion[before] + fraction * (self.motion[after] - self.motion[before])
        motion[..., VELOCITY_COLUMN] *= np.diff(positions)
        augmentation.augment_motion(rng, motion)
        motion[~visible] = np.nan

        visible_start = np.maximum(first, positions[:, :1])
        visible_stop = np.minimum(last, positions[:, -1:])
        label_indices = self._running_max_stops.searchsorted(visible_start) + np.arange(MAX_LABELS)
        exists = label_indices < len(self._spans)
        label_indices = label_indices.clip(max=len(self._spans) - 1)
        full_spans = self._spans[label_indices]
        spans = full_spans.clip(visible_start[..., None], visible_stop[..., None])
        # If much of a weak label is outside the sample, its move may be outside too, so the label is dropped.
        exists &= ~self._is_weak[label_indices] | (np.diff(spans) >= 0.8 * np.diff(full_spans))[..., 0]
        # Invert the time warp: from dataset positions to fractional step indices in the sample.
        spans = (
            ((spans[..., None] - positions[:, None, None, :-1]) / np.diff(positions)[:, None, None]).clip(0, 1).sum(-1)
        )
        labels = spans * exists[..., None], self._moves[label_indices], self._is_weak[label_indices]
        return MotionBatch(motion, self._annotation_mask[before], self._blades[before].astype(int), *labels)

    def _sample_visible_range(self, rng: np.random.Generator, centres: Array, positions: Array) -> tuple[Array, Array]:
        """Return the first and last unmasked dataset position of each sample. Shifts some `positions` in place."""
        sequence_indices = (self._offsets.searchsorted(centres, "right") - 1).clip(max=len(self._offsets) - 2)
        is_joined = rng.random(len(centres)) < JOINED_FRACTION
        first = np.where(is_joined, 0, self._offsets[sequence_indices])
        last = np.where(is_joined, self._offsets[-1], self._offsets[sequence_indices + 1])
        is_truncated = rng.random(len(centres)) < TRUNCATED_FRACTION
        first = np.where(
            is_truncated, np.maximum(first, centres - rng.uniform(4, CONTEXT_STEPS / 2, len(centres))), first
        )
        last = np.where(is_truncated, np.minimum(last, centres + rng.uniform(4, CONTEXT_STEPS / 2, len(centres))), last)
        # At inference, a track's last steps are at the end of the context, so half of the samples are aligned likewise.
        positions -= ((rng.random(len(centres)) < 0.5) * (positions[:, -1] - last).clip(0).round())[:, None]
        return first[:, None], last[:, None]

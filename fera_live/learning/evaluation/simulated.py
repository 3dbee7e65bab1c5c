"""Fully annotated sequences from simulated bouts."""

from collections.abc import Iterable, Iterator

from fera_live.analysis.moves.motion import compute_motion, is_visible
from fera_live.core.fencing import MOVES, SIDES
from fera_live.learning.evaluation.labelled_sequence import LabelledSequence, MoveLabel, to_step_slice
from fera_live.sources.simulator.random_bouts import sample_random_bout

# The first seed of each split. The ranges are disjoint, so no bout is in two splits.
TRAINING_SEED = 0
CALIBRATION_SEED = 100_000
TEST_SEED = 200_000


def simulate_sequences(seeds: Iterable[int]) -> Iterator[LabelledSequence]:
    """Yield a sequence per fencer and seed. A move is labelled if the fencer is visible for at least half of it."""
    for seed in seeds:
        bout, poses = sample_random_bout(seed)
        for side, motion in zip(SIDES, compute_motion(poses)):
            visible = is_visible(motion)
            sequence = LabelledSequence.from_motion(motion, f"bout {seed}")
            sequence.mark_annotated(MOVES)
            for segment in bout.moves[side]:
                interval = float(segment.start_s), float(segment.end_s)
                if visible[to_step_slice(*interval)].mean() >= 0.5:
                    sequence.intervals.append(interval)
                    sequence.add_labels(MoveLabel(*interval, move, segment.blade) for move in segment.moves)
            if sequence.labels:
                yield sequence

"""Heuristic footwork labels, from pelvis velocity and stance width. Distances are in torso lengths, times in steps."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.ndimage import find_objects, gaussian_filter1d, label
from scipy.signal import find_peaks

from fera_live.analysis.moves.body import JOINT_NAMES
from fera_live.analysis.moves.motion import VELOCITY_COLUMN
from fera_live.analysis.moves.resampling import RATE_HZ, to_seconds
from fera_live.core.fencing import Move
from fera_live.core.types import Array
from fera_live.learning.evaluation.labelled_sequence import LabelledSequence, MoveLabel

FORWARD: set[Move] = {"step_forward", "half_step_forward"}
BACKWARD: set[Move] = {"step_backward", "half_step_backward"}
ATTACKS: set[Move] = {"lunge", "fleche"}
MIN_SPEED = 0.45  # torso lengths per second
MIN_STEP_DISTANCE = 0.35
# Distances between the ankles. A stance between the two is ambiguous.
MAX_STEP_WIDTH = 2.2
MIN_LUNGE_WIDTH = 2.45


def compute_speed(motion: Array, smoothing: float = 1.5) -> Array:
    return gaussian_filter1d(np.nan_to_num(motion[:, VELOCITY_COLUMN]), smoothing)


def compute_stance_width(motion: Array) -> Array:
    front, rear = (2 * JOINT_NAMES.index(ankle) for ankle in ("front_ankle", "rear_ankle"))
    return gaussian_filter1d(np.nan_to_num(motion[:, front] - motion[:, rear]), 1)


def build_label(start: float, stop: float, move: Move) -> MoveLabel:
    return MoveLabel(to_seconds(start), to_seconds(stop), move)


def locate_lunge(motion: Array, start: int, stop: int) -> MoveLabel:
    """Return a lunge from the narrowest stance before the widest one in [start, stop), to 95% of that opening."""
    widths = compute_stance_width(motion)
    widest = start + int(widths[start:stop].argmax())
    first = max(start, widest - 14)
    first += int(widths[first : widest + 1].argmin())
    opening = widths[first : widest + 1] - widths[first]
    return build_label(first + 1, first + int((opening >= 0.95 * opening[-1]).argmax()) + 2, "lunge")


def label_footwork(sequence: LabelledSequence, labels_lunges: bool) -> None:
    """Label a step wherever the stance opens and closes while the pelvis moves. Ambiguous spans stay unannotated."""
    speeds = compute_speed(sequence.motion)
    widths = compute_stance_width(sequence.motion)
    for run in _find_runs(abs(speeds) < MIN_SPEED / 2):
        if run.stop - run.start >= 8:
            sequence.mark_annotated(FORWARD | BACKWARD | {"fleche"}, to_seconds(run.start), to_seconds(run.stop))
    for direction, excluded_moves in ((1, BACKWARD), (-1, FORWARD | ATTACKS)):
        for run in _find_runs(direction * speeds > MIN_SPEED):
            sequence.mark_annotated(excluded_moves, to_seconds(run.start), to_seconds(run.stop))
            stance_minima = run.start + 1 + find_peaks(-widths[run], prominence=0.12, distance=6)[0]
            for start, stop in pairwise([run.start, *stance_minima, run.stop]):
                if not 5 <= stop - start <= 28 or abs(speeds[start:stop].sum()) / RATE_HZ < MIN_STEP_DISTANCE:
                    continue
                widest = widths[start:stop].max()
                if widest < MAX_STEP_WIDTH or (widths[start] < MAX_STEP_WIDTH and (direction < 0 or not labels_lunges)):
                    move_label = build_label(start, stop, "step_forward" if direction > 0 else "step_backward")
                elif labels_lunges and direction > 0 and widest > MIN_LUNGE_WIDTH > widths[start] + 0.4:
                    move_label = locate_lunge(sequence.motion, start, stop)
                else:
                    continue
                sequence.add_labels([move_label])
                sequence.mark_annotated(FORWARD | BACKWARD | {"lunge", "wait"}, move_label.start_s, move_label.end_s)


def _find_runs(flags: Array) -> Iterator[slice]:
    return (run for (run,) in find_objects(label(flags)[0]))

"""Reads the real datasets as sequences. They have at most clip-level labels, so heuristics localize the moves."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from calibration.datasets import read_training_labels
from engines.moves.footwork import ATTACKS, BACKWARD, FORWARD, build_label, compute_speed, label_footwork, locate_lunge
from fera_live.analysis.moves.body import JOINT_NAMES
from fera_live.analysis.moves.motion import compute_motion, is_visible
from fera_live.analysis.moves.resampling import RATE_HZ, to_seconds
from fera_live.core.fencing import MOVES, Move
from fera_live.core.types import Array
from fera_live.formats.track import read_track
from fera_live.learning.evaluation.labelled_sequence import LabelledSequence, MoveLabel, to_step_slice

BLADE_WORK: set[Move] = {"parry", "beat"}
# For each clip label, the moves that are present and those that are absent. A foil clip may also contain others.
MOVES_BY_CLIP_LABEL: dict[str, tuple[tuple[Move, ...], set[Move]]] = {
    "advance": (("step_forward",), ATTACKS | BLADE_WORK),
    "retreat": (("step_backward",), ATTACKS | BLADE_WORK),
    "parry": (("parry",), ATTACKS),
    "neutral": ((), ATTACKS | BLADE_WORK | FORWARD | BACKWARD),
    "lunge": (("lunge",), {"fleche"}),
    "standing_lunge": (("lunge",), {"fleche", *BLADE_WORK, *FORWARD}),
    "step_lunge": (("step_forward", "lunge"), {"fleche", *BLADE_WORK}),
    "fleche": (("fleche",), {"lunge", *BLADE_WORK}),
}
STEP_FRACTION = 0.45  # the step's part of a step-lunge's duration
FLECHE_STEPS = 28
CONTACT_TOLERANCE_S = 0.3  # the largest offset of a parry or beat from the contact that the scoring box reports


class LabelledClip(NamedTuple):
    label: str  # the dataset's clip-level label
    sequence: LabelledSequence  # with heuristic labels, for training

    @property
    def evaluation_sequence(self) -> LabelledSequence:
        """The sequence with only the labels that `label` implies, and no heuristic ones."""
        sequence = LabelledSequence.from_motion(self.sequence.motion, self.sequence.group)
        full_interval = 0, len(self.sequence.motion) / RATE_HZ
        present, absent = MOVES_BY_CLIP_LABEL[self.label]
        sequence.intervals.append(full_interval)
        sequence.mark_annotated(absent)
        sequence.add_labels(MoveLabel(*full_interval, move, is_weak=True) for move in present)
        return sequence


def read_foil_clips(data_directory: Path) -> Iterator[LabelledClip]:
    for row, motion in _read_single_fencer_tracks(data_directory / "foil-moves"):
        sequence = LabelledSequence.from_motion(motion, row["file"])
        label = row["label"]
        visible_steps = np.flatnonzero(is_visible(motion))
        full_interval = to_seconds(visible_steps[0]), to_seconds(visible_steps[-1] + 1)
        sequence.mark_annotated(ATTACKS)
        if label == "lunge":
            lunge = locate_lunge(motion, 0, len(motion))
            if lunge.end_s - lunge.start_s < 0.2:
                lunge = MoveLabel(*full_interval, "lunge", is_weak=True)
            sequence.mark_annotated(FORWARD | BACKWARD | BLADE_WORK | {"wait"}, lunge.start_s, lunge.end_s)
            sequence.add_labels([lunge, MoveLabel(*full_interval, "hit", is_weak=True)])
        elif label == "neutral":
            sequence.mark_annotated(FORWARD | BACKWARD | BLADE_WORK | {"hit", "counterattack"})
            sequence.add_labels([MoveLabel(*full_interval, "wait", is_weak=True)])
        else:
            label_footwork(sequence, labels_lunges=False)
            if label == "parry":
                sequence.add_labels([MoveLabel(*full_interval, "parry", is_weak=True)])
                sequence.mark_annotated({"fake"})
            else:
                sequence.mark_annotated(BLADE_WORK)
        yield LabelledClip(label, sequence)


def read_drills(data_directory: Path) -> Iterator[LabelledClip]:
    for row, motion in _read_single_fencer_tracks(data_directory / "drills"):
        sequence = LabelledSequence.from_motion(motion, row["group"])
        label = row["label"]
        start, stop = _find_main_advance(motion)
        sequence.mark_annotated(ATTACKS | BLADE_WORK)
        sequence.mark_annotated(BACKWARD | {"wait"}, to_seconds(start), to_seconds(stop))
        if label == "fleche":
            start = max(start, stop - FLECHE_STEPS)
            sequence.add_labels([build_label(start, stop, "fleche")])
        elif label == "step_lunge":
            middle = start + STEP_FRACTION * (stop - start)
            sequence.add_labels([build_label(start, middle, "step_forward"), build_label(middle, stop, "lunge")])
        else:
            label = "standing_lunge"
            sequence.add_labels([build_label(start, stop, "lunge")])
        # The run-up to a fleche may contain steps.
        sequence.mark_annotated(FORWARD, to_seconds(start) if label == "fleche" else -1)
        yield LabelledClip(label, sequence)


def read_sabre_phrases(data_directory: Path) -> Iterator[LabelledSequence]:
    """Yield each fencer's sequence up to the first lamp, after which timestamps are unreliable. Calls are not read."""
    for row in read_training_labels(data_directory / "sabre-calls"):
        poses, (touch,) = read_track(data_directory / "sabre-calls" / row["file"])
        sequences = [
            LabelledSequence.from_motion(motion, row["group"])
            for motion in compute_motion(frame for frame in poses if frame.t <= touch.time_s)
        ]
        for sequence in sequences:
            label_footwork(sequence, labels_lunges=True)
            sequence.mark_annotated({"fleche"})  # sabre forbids it
        if touch.contacts_s is not None:
            _label_blade_work(sequences, touch.contacts_s, touch.time_s)
        yield from sequences


def _label_blade_work(sequences: list[LabelledSequence], contacts_s: tuple[float, ...], end_s: float) -> None:
    """Mark parries and beats as absent, except at a contact, where the fencer with more wrist motion gets one."""
    for sequence in sequences:
        sequence.mark_annotated(BLADE_WORK, end_s=end_s - CONTACT_TOLERANCE_S)
    wrist = 2 * JOINT_NAMES.index("sword_wrist")
    last_s = -np.inf
    for contact_s in sorted(contacts_s):
        steps = to_step_slice(contact_s - CONTACT_TOLERANCE_S, contact_s + CONTACT_TOLERANCE_S)
        for sequence in sequences:
            sequence.annotation_mask[steps, [move in BLADE_WORK for move in MOVES]] = False
        if last_s + 2 * CONTACT_TOLERANCE_S < contact_s < end_s - CONTACT_TOLERANCE_S / 2:
            wrist_ranges = [
                np.nansum(np.ptp(sequence.motion[steps, wrist : wrist + 2], axis=0)) for sequence in sequences
            ]
            if max(wrist_ranges) > 1.3 * min(wrist_ranges):
                sequence = sequences[int(np.argmax(wrist_ranges))]
                last_s = contact_s
                move: Move = "beat" if compute_speed(sequence.motion)[steps].mean() > 1 else "parry"
                sequence.add_labels(
                    [MoveLabel(contact_s - CONTACT_TOLERANCE_S, contact_s + CONTACT_TOLERANCE_S, move, is_weak=True)]
                )


def _find_main_advance(motion: Array) -> tuple[int, int]:
    """Return the start and stop step of the run around the peak speed in which the speed exceeds 18% of the peak."""
    speeds = compute_speed(motion, 2).clip(max=6)
    peak_step = int(compute_speed(motion.clip(-6, 6), 8).argmax())
    slow_steps = np.flatnonzero(speeds < 0.18 * speeds[max(0, peak_step - 5) : peak_step + 5].mean())
    start = int(slow_steps[slow_steps < peak_step].max(initial=0)) + 1
    stop = int(slow_steps[slow_steps > peak_step].min(initial=len(motion)))
    return start, stop


def _read_single_fencer_tracks(directory: Path) -> Iterator[tuple[dict[str, str], Array]]:
    return ((row, compute_motion(read_track(directory / row["file"])[0])[0]) for row in read_training_labels(directory))

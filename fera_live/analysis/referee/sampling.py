"""Monte Carlo sampling of the rule engine: each move is kept with its confidence, and its times are jittered."""

import numpy as np
from msgspec.structs import replace
from scipy.ndimage import find_objects, label

from fera_live.analysis.moves.motion import is_visible
from fera_live.analysis.moves.resampling import RATE_HZ
from fera_live.analysis.referee.atomic_moves import PARRY_S, AtomicMove, find_contact_time_s
from fera_live.analysis.referee.evidence import PHRASE_STEPS, PhraseEvidence, get_lamp_step
from fera_live.analysis.referee.motion_features import MotionFeatures
from fera_live.analysis.referee.rules import RuleResult, apply_rules
from fera_live.analysis.referee.weapons import TimingThresholds
from fera_live.bus.messages import Touch
from fera_live.core.fencing import SIDES, Segment, Timeline
from fera_live.core.types import Array

SAMPLE_COUNT = 24  # even, as sample i is the mirror image of sample SAMPLE_COUNT - 1 - i
JITTER_S = 0.03  # standard deviation of a move's start and end errors
# Seeded, so that calls are deterministic. Each row is one sample, and column 0 applies to a fencer's latest move.
_RNG = np.random.default_rng(0)
_MAX_MOVES = 64
_KEEP_THRESHOLDS = (_RNG.permuted(np.tile(np.arange(SAMPLE_COUNT), (_MAX_MOVES, 1)), axis=1).T + 0.5) / SAMPLE_COUNT
_JITTERS = _RNG.normal(0, JITTER_S, (SAMPLE_COUNT, _MAX_MOVES, 2))
# The box reports a contact without its side, so each contact is a possible parry by either fencer.
CONTACT_PARRY_PROBABILITY = 0.4
CONTACT_WINDOW_S = 2.0
# A held arm is one extended beyond MIN_ARM_EXTENSION for MIN_HOLD_S. Its segment starts EXTENSION_S earlier.
MIN_ARM_EXTENSION = 0.85
MIN_HOLD_S = 0.75
HELD_ARM_PROBABILITY = 0.8
EXTENSION_S = 0.15


def build_likely_timeline(phrase: PhraseEvidence, motion_features: MotionFeatures) -> Timeline:
    """Return the recognised moves without unconfirmed beats, plus a "hit" segment for each held extension.

    The move model detects the extension of the arm, but not how long it is held.
    """
    first_s = (get_lamp_step(phrase.touch.hit_time_s) + 1 - PHRASE_STEPS) / RATE_HZ
    timeline = {}
    extension_masks = (motion_features.arm_extension > MIN_ARM_EXTENSION) & is_visible(phrase.motion)
    for side, mask in zip(SIDES, extension_masks):
        spans = (first_s + np.array([run.start, run.stop - 1]) / RATE_HZ for (run,) in find_objects(label(mask)[0]))
        held_spans = [(float(start - EXTENSION_S), float(end)) for start, end in spans if end - start >= MIN_HOLD_S]
        recognised = [
            move for move in phrase.moves[side] if "beat" not in move.moves or _is_beat_confirmed(move, phrase.touch)
        ]
        timeline[side] = recognised + [Segment(*span, ("hit",), confidence=HELD_ARM_PROBABILITY) for span in held_spans]
    return timeline


def sample_rule_results(
    phrase: PhraseEvidence, motion_features: MotionFeatures, timing: TimingThresholds
) -> list[RuleResult]:
    """Return the rule result for the unperturbed timeline, followed by one for each sample.

    Each pair of random draws is applied in both side assignments, so the results are exactly mirror-symmetric.
    """
    touch = phrase.touch
    timeline = build_likely_timeline(phrase, motion_features)
    contacts = [t for t in touch.contacts_s or () if -CONTACT_WINDOW_S < t - touch.hit_time_s < 0]
    parries = [Segment(t - PARRY_S, t, ("parry",), confidence=CONTACT_PARRY_PROBABILITY) for t in contacts]
    moves = (sorted(timeline[side] + parries, key=lambda move: (-move.start_s, move.moves)) for side in SIDES)
    left, right = ([_sample_moves(segments, *draw) for draw in zip(_KEEP_THRESHOLDS, _JITTERS)] for segments in moves)
    samples = [dict(zip(SIDES, pair)) for pair in zip(left, right[::-1])]
    return [apply_rules(sample, touch, timing) for sample in (timeline, *samples)]


def _is_beat_confirmed(beat: Segment, touch: Touch) -> bool:
    """Return whether the box reported a contact for `beat`. Poses alone cannot distinguish a beat from hand jitter."""
    move = AtomicMove(beat.start_s, beat.end_s, "beat")
    return bool(touch.contacts_s) and find_contact_time_s(move, touch) is not None


def _sample_moves(moves: list[Segment], thresholds: Array, jitters: Array) -> list[Segment]:
    return [
        replace(
            move,
            start_s=move.start_s + start_jitter_s,
            end_s=max(move.end_s + end_jitter_s, move.start_s + start_jitter_s),
        )
        for move, threshold, (start_jitter_s, end_jitter_s) in zip(moves, thresholds.tolist(), jitters.tolist())
        if threshold < move.confidence
    ]

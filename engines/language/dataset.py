"""Generates training examples from the rule engine: a phrase's prompt text, with its decision and explanation."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from calibration.phrases import JudgedPhrase
from fera_live.analysis.explanation.prompt import create_side_normalizer, describe_actions, format_answer
from fera_live.analysis.referee.call_text import load_templates
from fera_live.analysis.referee.evidence import PHRASE_S
from fera_live.analysis.referee.motion_features import compute_motion_features
from fera_live.analysis.referee.priority_reasons import CITATIONS, PriorityReason
from fera_live.analysis.referee.rules import RuleResult, apply_rules
from fera_live.analysis.referee.sampling import build_likely_timeline
from fera_live.analysis.referee.weapons import WEAPON_RULES
from fera_live.bus.messages import Touch
from fera_live.core.fencing import MOVES, SIDES, Segment, Timeline

TIMING = WEAPON_RULES["foil"].timing
# Fractions of all examples, per priority reason.
RARE_REASON_FRACTION = 0.012
MAX_REASON_FRACTION = 0.11


class TrainingExample(NamedTuple):
    moves_text: str
    article: str
    answer: str


class TimelineCase(NamedTuple):
    timeline: Timeline
    touch: Touch

    def evaluate_rules(self) -> tuple[str, RuleResult]:
        rule_result = apply_rules(*self, TIMING)
        return describe_actions(rule_result.actions, self.touch, TIMING), rule_result


def build_ground_truth_case(labelled: JudgedPhrase) -> TimelineCase:
    """Build a case from the simulator's ground-truth moves."""
    touch = labelled.phrase.touch
    moves = labelled.true_moves or {}
    timeline = {
        side: [
            move for move in moves[side] if move.end_s - touch.time_s > -PHRASE_S and move.start_s < touch.time_s + 0.3
        ]
        for side in SIDES
    }
    return TimelineCase(timeline, touch)


def build_recognised_case(labelled: JudgedPhrase) -> TimelineCase:
    return TimelineCase(
        build_likely_timeline(labelled.phrase, compute_motion_features(labelled.phrase.motion)), labelled.phrase.touch
    )


def generate_examples(phrases: Sequence[JudgedPhrase], count: int, rng: np.random.Generator) -> list[TrainingExample]:
    cases = [
        build_case(labelled) for labelled in phrases for build_case in (build_ground_truth_case, build_recognised_case)
    ]
    return list(islice(_sample_balanced_examples(cases, rng), count))


def _sample_balanced_examples(cases: list[TimelineCase], rng: np.random.Generator) -> Iterator[TrainingExample]:
    reason_counts = Counter[PriorityReason]()
    while True:
        first, other = rng.integers(len(cases), size=2)
        case = _augment_case(cases[first], cases[other], rng)
        moves_text, rule_result = case.evaluate_rules()
        if (
            reason_counts[rule_result.reason] < RARE_REASON_FRACTION * reason_counts.total()
            and rule_result.deciding_action
        ):
            cases.append(case)  # oversamples rare reasons
        if reason_counts[rule_result.reason] <= MAX_REASON_FRACTION * reason_counts.total():
            reason_counts[rule_result.reason] += 1
            explanation = load_templates("en").describe_phrase(rule_result, case.touch.lamps).explanation
            normalize_sides = create_side_normalizer(moves_text)
            yield TrainingExample(
                normalize_sides(moves_text),
                CITATIONS[rule_result.reason].article,
                normalize_sides(format_answer(rule_result.priority, explanation)),
            )


def _augment_case(case: TimelineCase, other: TimelineCase, rng: np.random.Generator) -> TimelineCase:
    """Simulate recognition errors: drop, insert and shift moves, or take one fencer's moves from `other`."""
    time_scale = np.exp(rng.uniform(-0.35, 0.25))
    is_noisy = rng.random() < 0.6
    early_s = rng.uniform(0, 1.5) * (rng.random() < 0.1)
    timeline = {}
    for side, source in zip(rng.permutation(SIDES).tolist(), SIDES):
        moves, touch = other if rng.random() < 0.1 * is_noisy else case
        shift_s = early_s - touch.time_s + rng.normal(0, 0.2) * (rng.random() < 0.3 * is_noisy)
        boundary_shifts = rng.normal(shift_s, 0.02, (len(moves[source]), 2)).tolist()
        timeline[side] = [
            Segment(
                time_scale * (move.start_s + start),
                time_scale * max(move.end_s + end, move.start_s + start),
                move.moves,
            )
            for move, (start, end) in zip(moves[source], boundary_shifts)
            if rng.random() >= 0.06 * is_noisy
        ]
        for _ in range(rng.poisson(0.7 * is_noisy)):
            start_s = rng.uniform(-1.6, 0)
            names = ("parry", "beat", "fake", "hit", *MOVES)
            timeline[side].append(
                Segment(start_s, start_s + rng.uniform(0.12, 0.45), (names[rng.integers(len(names))],))
            )
    lamp_times_s = rng.permutation([0, rng.uniform(0, 0.2) * (rng.random() < 0.8)]).tolist()
    return TimelineCase(timeline, Touch.from_hits({side: ("on", time_s) for side, time_s in zip(SIDES, lamp_times_s)}))

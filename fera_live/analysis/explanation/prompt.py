"""The prompt and answer formats (FERA 4.6). The prompt omits the rule engine's decision."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from fera_live.analysis.explanation.rulebook import RULES
from fera_live.analysis.referee.actions import OffensiveAction
from fera_live.analysis.referee.rules import MAX_EXCHANGE_GAP_S
from fera_live.analysis.referee.weapons import ARTICLE_PATTERN, TimingThresholds
from fera_live.bus.messages import Touch
from fera_live.core.fencing import PRIORITIES, Move, Priority

MAX_ACTIONS = 6
MIN_AGE_S, MAX_AGE_S = -0.3, 5.0  # times in the prompt are clipped to this range, which the student's vocabulary covers
MOVE_TOKENS: dict[Move, str] = {
    "step_forward": "step",
    "half_step_forward": "step",
    "lunge": "lunge",
    "fleche": "fleche",
    "parry": "parry",
    "beat": "beat",
    "fake": "feint",
    "hit": "arm",
}
RIGHT_OF_WAY_PATTERN = re.compile(r"\b[Rr]ight[- ](?:of[- ]way|to\b)")
SIDE_PATTERN = re.compile(rf"(?!{RIGHT_OF_WAY_PATTERN.pattern})\b(?:[Ll]eft|[Rr]ight)\b")
_TOKEN_PATTERN = re.compile(rf"{ARTICLE_PATTERN.pattern}|-?\d\.\d|[\w-]+|\S|\n")


class ModelAnswer(NamedTuple):
    decision: Priority | None  # None if the output has no parsable decision
    explanation: str


def describe_actions(actions: list[OffensiveAction], touch: Touch, timing: TimingThresholds) -> str:
    """Format the last exchange as one line per action, in start order, with times in seconds before the first lamp."""

    def format_age(time_s: float) -> str:
        return f"{round(min(max(touch.time_s - time_s, MIN_AGE_S), MAX_AGE_S), 1) + 0.0:.1f}"

    def format_action(action: OffensiveAction) -> str:
        start_ages: dict[str, str] = {}
        for atomic_move in action.moves:
            start_ages.setdefault(MOVE_TOKENS[atomic_move.name], format_age(atomic_move.start_s))
        ending = "arrives first" if touch.lamp_s.get(action.side) == touch.time_s else "arrives"
        if action.failure:
            ending = f"{action.failure.replace('_', ' ')} {format_age(action.end_s)}"
        return f"{' '.join(f'{move} {age}' for move, age in start_ages.items())}, {ending}"

    # Ties are broken by the line's text rather than its side, to keep mirror symmetry.
    recent: list[OffensiveAction] = []
    for action in sorted(actions, key=lambda other: (-other.end_s, other.start_s, format_action(other)))[:MAX_ACTIONS]:
        if not recent or action.end_s >= min(other.start_s for other in recent) - MAX_EXCHANGE_GAP_S:
            recent.append(action)
    recent.sort(key=lambda action: (action.start_s, format_action(action)))
    simultaneous_flags = [False] + [
        later.start_s - earlier.start_s <= timing.simultaneous_s + 1e-6 for earlier, later in pairwise(recent)
    ]
    return "\n".join(
        f"{'together ' if is_simultaneous else ''}{action.side}: {format_action(action)}"
        for action, is_simultaneous in zip(recent, simultaneous_flags)
    )


def create_side_normalizer(moves_text: str) -> Callable[[str], str]:
    """Return a self-inverse text mapping that puts the first mover of `moves_text` on the left, to avoid side bias."""
    if moves_text.startswith("right"):
        return partial(
            SIDE_PATTERN.sub, lambda match: {"left": "right", "Left": "Right", "right": "left"}.get(match[0], "Left")
        )
    return str


def build_prompt(moves_text: str, articles: Iterable[str]) -> str:
    rules = "\n".join(f"{article} {RULES[article]}" for article in articles)
    return f"Rules:\n{rules}\nMoves:\n{moves_text}\nDecision:"


def format_answer(decision: Priority, explanation: str) -> str:
    return f" {decision}\nExplanation: {explanation}\n"


def parse_answer(text: str) -> ModelAnswer:
    """Parse the decision and explanation from `text`, the model's completion of the prompt."""
    first_word = re.match(r"\W*(\w*)", text)
    decision = next((priority for priority in PRIORITIES if first_word and first_word[1].lower() == priority), None)
    explanation = re.search(r"Explanation:[ \t]*(.*)", text)
    return ModelAnswer(decision, explanation[1].strip() if explanation else "")


def tokenize_text(text: str) -> list[str]:
    """Split `text` into word-level tokens. An article number, a time and a newline are one token each."""
    return _TOKEN_PATTERN.findall(text)


def join_tokens(tokens: Iterable[str]) -> str:
    return re.sub(r" ?\n ?", "\n", re.sub(r" ([.,:])", r"\1", " ".join(tokens)))

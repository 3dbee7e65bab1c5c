"""Formats a rule result as the text of a call, from the templates in `locales/<language>.toml`."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from fera_live.analysis.referee.atomic_moves import LUNGES
from fera_live.analysis.referee.priority_reasons import CITATIONS, UNDECIDABLE_ARTICLE, PriorityReason
from fera_live.analysis.referee.rules import RuleResult
from fera_live.analysis.referee.scoring import SideOutcome
from fera_live.core.fencing import (
    OPPONENT,
    SIDES,
    AbstainReason,
    ActionEvent,
    ActionName,
    Lamp,
    Language,
    Priority,
    Side,
)

MAX_REPORTED_FAILURES = 3  # failed actions named in one call
REGISTERED_HIT_ARTICLE = "t.54"
OFF_TARGET_ARTICLE = "t.78"
AT_FAULT_ARTICLE = "t.89.3"
SABRE_OFF_TARGET_ARTICLE = "t.98"
SABRE_FLECHE_ARTICLE = "t.101.5"


class CallText(NamedTuple):
    summary: str
    articles: tuple[str, ...]
    explanation: str


class CallTemplates(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One language's format strings, as stored in `locales/<language>.toml`."""

    has_priority: str
    off_target: str
    its_hit_off_target: str
    and_then: str
    conditional_result: str
    unread_lamp: str
    sides: dict[Side, str]
    actions: dict[ActionName, str]
    failures: dict[ActionEvent, str]
    finishes: dict[str, str]
    reasons: dict[PriorityReason, str]
    remarks: dict[PriorityReason, str]
    fixed_texts: dict[str, tuple[str, str]] = msgspec.field(name="accounts")
    results: dict[SideOutcome, str]

    def describe_phrase(self, rule_result: RuleResult, lamps: dict[Side, Lamp]) -> CallText:
        citation = CITATIONS[rule_result.reason]
        action = rule_result.deciding_action
        if action is None:
            return self._format_fixed_text(rule_result.reason, citation.article)
        winner = action.side
        loser = OPPONENT[action.side]
        finish = next((move.name for move in action.moves if move.name in LUNGES), "arm")
        placeholders = {"winner": self.sides[winner], "loser": self.sides[loser], "finish": self.finishes[finish]}
        deciding = self._format_action(citation.action, winner)
        opposing = rule_result.opposing_action_name and self._format_action(rule_result.opposing_action_name, loser)

        failures = rule_result.failures[-MAX_REPORTED_FAILURES:]
        sentences = [
            self.failures[event.event].format(action=self._format_action(event.action, event.side))
            for event in failures
        ]
        remark = self.remarks.get(rule_result.reason, "").format(**placeholders)
        hit = deciding
        articles = citation.articles
        if lamps[winner] == "off_target":
            hit = self.off_target.format(action=deciding)
            articles = (*articles, OFF_TARGET_ARTICLE)
        last_sentence = self.and_then.format(action=hit, answer=opposing) if opposing else f"{hit}."
        sentences += (
            [remark, last_sentence] if citation.action in ("remise", "redoublement") else [last_sentence, remark]
        )
        ruling = self.has_priority.format(action=deciding, article=citation.article)
        explanation = f"{ruling} {self.reasons[rule_result.reason].format(**placeholders)}"
        return CallText(" ".join(map(_capitalize_first_letter, filter(None, sentences))), articles, explanation)

    def describe_motion_prediction(self, predicted_priority: Priority, lamps: dict[Side, Lamp]) -> CallText:
        """Describe a prediction that too few sampled rule results support."""
        if predicted_priority == "none":
            return self._format_fixed_text("simultaneous", CITATIONS["simultaneous"].article)
        summary, articles, explanation = self._format_fixed_text("by_motion", AT_FAULT_ARTICLE, predicted_priority)
        if lamps[predicted_priority] == "off_target":
            return CallText(f"{summary} {self.its_hit_off_target}", (*articles, OFF_TARGET_ARTICLE), explanation)
        return CallText(summary, articles, explanation)

    def describe_low_confidence(self, guess: CallText) -> CallText:
        return self._format_fixed_text("doubt", UNDECIDABLE_ARTICLE, guess=guess.summary)

    def describe_missing_fencers(self, missing_sides: Sequence[Side]) -> CallText:
        key = "both_unseen" if len(missing_sides) == 2 else "unseen"
        return self._format_fixed_text(key, UNDECIDABLE_ARTICLE, missing_sides[0])

    def describe_abstain_reason(self, abstain_reason: AbstainReason) -> CallText:
        return self._format_fixed_text(abstain_reason, UNDECIDABLE_ARTICLE, SIDES[0])

    def describe_lamps(self, lamps: dict[Side, Lamp]) -> CallText:
        """Describe a touch whose point does not depend on priority."""
        first, *others = (side for side in SIDES if lamps[side] != "none")
        if others:
            return self._format_fixed_text("both_off_target", OFF_TARGET_ARTICLE)
        if lamps[first] == "off_target":
            return self._format_fixed_text("one_off_target", OFF_TARGET_ARTICLE, first)
        key = "one_hit" if lamps[first] == "on" else "lamp_unseen"
        return self._format_fixed_text(key, REGISTERED_HIT_ARTICLE, first)

    def describe_fault_lamp(self) -> CallText:
        return self._format_fixed_text("fault_lamp", SABRE_OFF_TARGET_ARTICLE)

    def describe_fleche(self, offenders: Sequence[Side], is_certain: bool) -> CallText:
        key = "fleche" if is_certain else "possible_fleche"
        texts = [self._format_fixed_text(key, SABRE_FLECHE_ARTICLE, side) for side in offenders]
        return texts[0]._replace(summary=" ".join(text.summary for text in texts))

    def describe_unread_lamp(self, lamps_if_dark: dict[Side, Lamp], side: Side) -> CallText:
        return self.describe_lamps(lamps_if_dark)._replace(explanation=self.unread_lamp.format(side=self.sides[side]))

    def format_conditional_result(self, result_if_dark: SideOutcome, side: Side) -> str:
        return self.conditional_result.format(result=self.results[result_if_dark].rstrip("."), side=self.sides[side])

    def _format_action(self, name: ActionName, side: Side) -> str:
        return self.actions[name].format(side=self.sides[side])

    def _format_fixed_text(self, key: str, article: str, side: Side = "left", guess: str = "") -> CallText:
        summary, explanation = (
            text.format(side=self.sides[side], article=article, guess=guess) for text in self.fixed_texts[key]
        )
        return CallText(summary, (article,), explanation)


@cache
def load_templates(language: Language) -> CallTemplates:
    path = Path(__file__).with_name("locales") / f"{language}.toml"
    return msgspec.toml.decode(path.read_bytes(), type=CallTemplates)


def _capitalize_first_letter(sentence: str) -> str:
    return sentence[:1].upper() + sentence[1:]

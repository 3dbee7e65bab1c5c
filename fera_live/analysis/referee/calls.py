"""Builds a `Call` from a priority prediction and a rule result, or an abstention with its reason."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from fera_live.analysis.referee.call_text import load_templates
from fera_live.analysis.referee.config import CallConfig
from fera_live.analysis.referee.fleche import annul_hits, find_fleche_sides
from fera_live.analysis.referee.rules import RuleResult, apply_rules
from fera_live.analysis.referee.scoring import SideOutcome, award_point, drop_fault_lamps, is_decided_by_priority
from fera_live.analysis.referee.weapons import WEAPON_RULES
from fera_live.bus.messages import Call, Touch
from fera_live.core.fencing import OPPONENT, PRIORITIES, SIDES, AbstainReason, Lamp, Priority, Side, Timeline


class PriorityPrediction(NamedTuple):
    side: Priority
    confidence: float
    disagreement: float = 0.0


class CallResult(NamedTuple):
    call: Call
    touch: Touch  # aligned to the video clock, as the rule results are
    nominal_result: RuleResult | None  # language model input; None if the lamps decide or evidence is missing
    reported_result: RuleResult | None  # the result that the call's text describes


def judge_timeline(timeline: Timeline, touch: Touch, config: CallConfig) -> CallResult:
    """Call `touch` from an annotated `timeline` with the rule engine alone."""
    rule_result = apply_rules(timeline, touch, WEAPON_RULES[config.weapon].timing)
    has_action = rule_result.reason != "nothing"
    prediction = PriorityPrediction(rule_result.priority, 1.0 if has_action else 1 / len(PRIORITIES))
    return build_call(
        touch, config, timeline, prediction, rule_result, rule_result, is_confident=has_action, are_moves_given=True
    )


def build_call(
    touch: Touch,
    config: CallConfig,
    moves: Timeline,
    prediction: PriorityPrediction,
    nominal_result: RuleResult,
    supporting_result: RuleResult | None,
    is_confident: bool,
    is_ensemble_split: bool = False,
    missing_sides: Sequence[Side] = (),
    abstain_reason: AbstainReason | None = None,
    are_moves_given: bool = False,
) -> CallResult:
    """Build the call for `touch`, with its point, text, articles and trace.

    `nominal_result` is the rule result for the unperturbed moves. `supporting_result` is one that agrees with
    `prediction`, if any does. `are_moves_given` is False for recognised moves, which cannot distinguish a flèche from a
    legal flying lunge.
    """
    templates = load_templates(config.language)
    weapon_rules = WEAPON_RULES[config.weapon]
    lamps = drop_fault_lamps(touch.lamps, config.weapon)
    is_contested = is_decided_by_priority(lamps)
    has_evidence = not (missing_sides or abstain_reason)
    priority: SideOutcome = prediction.side if is_confident and has_evidence else "unknown"
    text = (
        templates.describe_phrase(supporting_result, lamps)
        if supporting_result
        else templates.describe_motion_prediction(prediction.side, lamps)
    )
    scorer = award_point(lamps, priority, touch.colour_dark_sides)
    result_text = templates.results[scorer]
    unread_side = next((side for side in SIDES if lamps[side] == "unknown"), None)
    offenders = find_fleche_sides(moves, touch) if config.weapon == "sabre" else []
    valid_lamps = annul_hits(lamps, offenders)
    valid_scorer = award_point(valid_lamps, priority, touch.colour_dark_sides)
    if valid_scorer != scorer:  # a flèche changes the point
        if are_moves_given:
            prediction = PriorityPrediction(next((side for side in SIDES if valid_lamps[side] != "none"), "none"), 1.0)
        priority = prediction.side if are_moves_given else "unknown"
        scorer = valid_scorer if are_moves_given else "unknown"
        text = templates.describe_fleche(offenders, are_moves_given)
        result_text = templates.results[scorer]
        is_contested = False
        supporting_result = None
    elif set(lamps.values()) == {"none"}:
        text = templates.describe_fault_lamp()
    elif unread_side and lamps[OPPONENT[unread_side]] in ("on", "off_target") and scorer not in SIDES:
        # One lamp is lit, the other is unknown, and priority does not decide the point: report the unknown lamp.
        lamps_if_dark: dict[Side, Lamp] = lamps | {unread_side: "none"}
        text = templates.describe_unread_lamp(lamps_if_dark, unread_side)
        is_contested = False
        if scorer == "unknown":
            result_text = templates.format_conditional_result(award_point(lamps_if_dark, priority), unread_side)
    elif not is_contested:
        lamps_text = templates.describe_lamps(lamps)
        scorers = [side for side in SIDES if lamps[side] == "on"]
        text = lamps_text._replace(summary=text.summary) if supporting_result and [priority] == scorers else lamps_text
    elif abstain_reason:
        text = templates.describe_abstain_reason(abstain_reason)
    elif missing_sides:
        text = templates.describe_missing_fencers(missing_sides)
    elif not is_confident and not (supporting_result and supporting_result.reason == "nothing"):
        text = templates.describe_low_confidence(text)
    call = Call(
        id=touch.id,
        revision=touch.revision,
        time_s=round(touch.time_s, 3),
        hit_time_s=round(touch.hit_time_s, 3),
        lamps=touch.lamps,
        priority=priority,
        predicted_priority=prediction.side,
        confidence=round(prediction.confidence, 3),
        point=scorer,
        call=f"{text.summary} {result_text}",
        articles=tuple(dict.fromkeys(map(weapon_rules.translate_articles, text.articles))),
        explanation=weapon_rules.translate_articles(text.explanation),
        review=is_contested and is_ensemble_split,
        disagreement=round(prediction.disagreement, 4),
        missing_sides=tuple(missing_sides),
        moves=moves,
        trace=[
            replace(
                event,
                time_s=round(event.time_s, 3),
                articles=tuple(map(weapon_rules.translate_articles, event.articles)),
            )
            for event in (supporting_result or nominal_result).trace
        ],
    )
    reported_result = supporting_result if priority != "unknown" else None
    return CallResult(
        call, touch.align_to_video(), nominal_result if is_contested and has_evidence else None, reported_result
    )

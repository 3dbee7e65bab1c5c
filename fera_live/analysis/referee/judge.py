"""Calls a phrase from recognised moves, by combining sampled rule results with the motion ensemble."""

from collections import Counter

from fera_live.analysis.moves.merging import merge_lanes
from fera_live.analysis.referee.abstention import MAX_CONFIDENCE_WITHOUT_EVIDENCE, get_abstention_threshold
from fera_live.analysis.referee.calls import CallResult, PriorityPrediction, build_call
from fera_live.analysis.referee.config import CallConfig
from fera_live.analysis.referee.evidence import PhraseEvidence
from fera_live.analysis.referee.motion_ensemble import MotionEnsemble
from fera_live.analysis.referee.motion_features import compute_motion_features
from fera_live.analysis.referee.priority_model import compute_priority_features, predict_priority
from fera_live.analysis.referee.priority_params import PriorityModelParams
from fera_live.analysis.referee.rules import RuleResult
from fera_live.analysis.referee.sampling import sample_rule_results
from fera_live.analysis.referee.weapons import WEAPON_RULES
from fera_live.core.fencing import SIDES

MIN_SUPPORT_FRACTION = 0.2  # fraction of samples that must agree with the prediction for one to be reported


class PhraseJudge:
    def __init__(
        self, motion_ensemble: MotionEnsemble, priority_params: PriorityModelParams, config: CallConfig
    ) -> None:
        self._motion_ensemble = motion_ensemble
        self._priority_params = priority_params
        self._config = config
        self._min_confidence = get_abstention_threshold(config, priority_params)

    def __call__(self, phrase: PhraseEvidence) -> CallResult:
        motion_features = compute_motion_features(phrase.motion)
        rule_results = sample_rule_results(phrase, motion_features, WEAPON_RULES[self._config.weapon].timing)
        features = compute_priority_features(self._motion_ensemble(motion_features), rule_results, motion_features)
        prediction = predict_priority(features, self._priority_params.to_weight_vector())
        missing_sides = phrase.missing_sides
        if missing_sides or phrase.abstain_reason:
            prediction = prediction._replace(confidence=min(prediction.confidence, MAX_CONFIDENCE_WITHOUT_EVIDENCE))
        return build_call(
            phrase.touch,
            self._config,
            moves={side: merge_lanes(phrase.moves[side]) for side in SIDES},
            prediction=prediction,
            nominal_result=rule_results[0],
            supporting_result=_select_supporting_result(rule_results, prediction),
            is_confident=prediction.confidence >= self._min_confidence,
            is_ensemble_split=prediction.disagreement > self._priority_params.max_disagreement,
            missing_sides=missing_sides,
            abstain_reason=phrase.abstain_reason,
        )


def _select_supporting_result(rule_results: list[RuleResult], prediction: PriorityPrediction) -> RuleResult | None:
    """Return the most likely rule result that agrees with `prediction`, or None if too few agree."""
    agreeing = [result for result in rule_results if result.priority == prediction.side and result.reason != "nothing"]
    if agreeing and agreeing[0] is rule_results[0]:
        return rule_results[0]
    if len(agreeing) < MIN_SUPPORT_FRACTION * len(rule_results):
        return None
    reason_counts = Counter(result.reason for result in agreeing)
    return max(
        agreeing,
        key=lambda result: (
            reason_counts[result.reason],
            result.reason,
            result.opposing_action_name or "",
            -len(result.failures),
        ),
    )

"""The referee stage, on moves recognised from simulated poses."""

import math
import threading
from functools import cache

import numpy as np
import pytest
from msgspec.structs import replace

from fera_live.analysis.explanation import explainer
from fera_live.analysis.explanation.prompt import ModelAnswer
from fera_live.analysis.model_selection.paths import SHIPPED_MOVES, load_shipped_priority_params
from fera_live.analysis.referee.config import CallConfig
from fera_live.analysis.referee.judge import PhraseJudge
from fera_live.analysis.referee.priority_model import compute_priority_probabilities, predict_priority
from fera_live.analysis.referee.stage import DEADLINE_S
from fera_live.bus.messages import Call, ClockExpiry, Explanation, Tick, Touch, merge_explanations
from fera_live.bus.stage import run_stages
from fera_live.core.fencing import OPPONENT, Segment
from fera_live.learning.evaluation.phrases import extract_phrase
from fera_live.runtime import stage_factory
from fera_live.runtime.offline import RecordingAnalyzer, read_embedded_touches
from fera_live.sources.simulator.phrase_scripts import (
    ALL_SCRIPTS,
    perform_beat_attack,
    perform_marching_attack,
    perform_point_in_line,
)
from tests.support.phrases import simulate_observed_bout


@cache
def build_march_scenario():
    """Return a two-lamp touch, its winner, and the `Moves` messages before and after the lamp."""
    bout, poses = simulate_observed_bout(900_010, perform_marching_attack)
    (phrase,) = bout.phrases
    touch = replace(phrase.touch, lamps={"left": "on", "right": "on"})
    messages = [moves for moves in run_stages([stage_factory.create_moves_stage()], poses) if math.isfinite(moves.t)]
    return (
        touch,
        phrase.priority,
        [moves for moves in messages if moves.t < touch.time_s],
        [moves for moves in messages if moves.t >= touch.time_s],
    )


def create_stage(**config_options):
    return stage_factory.create_referee_stage(CallConfig(**config_options))


def feed_messages(stage, *messages, message_type=Call):
    return [
        output for message in messages for output in stage.handle_message(message) if isinstance(output, message_type)
    ]


def test_referee_waits_for_moves_watermark():
    (touch, winner, before, after) = build_march_scenario()
    stage = create_stage()
    assert not feed_messages(stage, touch, *before, Tick(touch.time_s + DEADLINE_S - 0.1))
    (call,) = feed_messages(stage, after[0])
    assert call.id == touch.id
    assert call.priority == winner
    assert call.point == winner
    assert not call.review
    assert call.call.startswith(f"Attack from the {winner}")


@pytest.mark.parametrize("language", ["en", "fr"])
def test_referee_doubtful_tone_gives_no_suggestion(language):
    touch, winner, before, after = build_march_scenario()
    touch = replace(touch, lamps={"left": "unknown", "right": "unknown"})
    (clear,) = feed_messages(create_stage(language=language), touch, *before, *after)
    (doubtful,) = feed_messages(create_stage(language=language), replace(touch, is_doubtful=True), *before, *after)
    assert clear.priority == winner
    assert doubtful.priority == "unknown"
    assert doubtful.point == "unknown"
    assert ("buzzer" if language == "en" else "sonnerie") in doubtful.call


@pytest.mark.parametrize("delay_s", [-0.5, 0.2])
def test_referee_delayed_lamps_give_the_same_call(delay_s):
    touch, _, before, after = build_march_scenario()
    lamp_s = {side: time_s - delay_s for side, time_s in touch.lamp_s.items()}
    delayed = replace(touch, time_s=touch.time_s - delay_s, lamp_s=lamp_s, delay_s=delay_s)
    (expected,) = feed_messages(create_stage(), touch, *before, *after)
    (call,) = feed_messages(create_stage(), delayed, *before, *after)
    assert call == replace(expected, time_s=round(delayed.time_s, 3))
    assert call.hit_time_s == expected.time_s


def test_referee_call_is_independent_of_arrival_order():
    touch, _, before, after = build_march_scenario()
    (touch_first,) = feed_messages(create_stage(), touch, *before, *after)
    (touch_last,) = feed_messages(create_stage(), *before, *after, touch)
    assert touch_first == touch_last


def test_judge_calibration_phrase_matches_live_call():
    touch, _, before, after = build_march_scenario()
    judge = PhraseJudge(stage_factory.load_motion_ensemble(), load_shipped_priority_params(), CallConfig())
    (live,) = feed_messages(create_stage(), touch, *before, *after)
    offline = judge(extract_phrase(simulate_observed_bout(900_010, perform_marching_attack)[1], touch)).call
    assert offline.call == live.call
    assert offline.confidence == pytest.approx(live.confidence, abs=0.01)


def test_referee_missing_moves_abstains_at_deadline():
    touch, _, before, _ = build_march_scenario()
    (call,) = feed_messages(create_stage(), *before[:-25], touch, Tick(touch.time_s + DEADLINE_S))
    assert call.priority == "unknown"
    assert call.point == "unknown"
    assert call.articles == ("t.89.6",)
    assert call.confidence <= 0.5


def test_referee_missing_fencer_abstains_and_names_side():
    touch, _, before, after = build_march_scenario()
    lost = [replace(moves, motion=moves.motion * [[1], [np.nan]]) for moves in before[-7:] + after]
    (call,) = feed_messages(create_stage(min_confidence=0), touch, *before[:-7], *lost)
    assert call.call == "No suggestion: the right fencer was not seen. The referee decides."


@pytest.mark.parametrize(("confidence", "is_called"), [(0.3, False), (0.6, True)])
def test_referee_low_keypoint_confidence_abstains(confidence, is_called):
    touch, winner, before, after = build_march_scenario()
    blurred = [replace(moves, keypoint_confidence=(0.9, confidence)) for moves in before[-12:] + after]
    (call,) = feed_messages(create_stage(min_confidence=0), touch, *before[:-12], *blurred)
    assert call.priority == (winner if is_called else "unknown")


def test_referee_below_min_confidence_abstains_with_prediction():
    touch, winner, before, after = build_march_scenario()
    (call,) = feed_messages(create_stage(min_confidence=1), touch, *before, *after)
    assert call.priority == "unknown"
    assert call.predicted_priority == winner
    assert call.call == "Too close to call. The referee decides."
    assert f"Attack from the {winner}" in call.explanation


@pytest.mark.parametrize("min_confidence", [0, 1])
def test_referee_single_lamp_scores_against_priority(min_confidence):
    touch, winner, before, after = build_march_scenario()
    single_lamp = Touch.from_hits({OPPONENT[winner]: ("on", touch.time_s)})
    (call,) = feed_messages(create_stage(min_confidence=min_confidence), single_lamp, *before, *after)
    assert call.call == f"Hit from the {OPPONENT[winner]}. Point {OPPONENT[winner]}."


def test_referee_unknown_lamp_awards_no_point():
    (call,) = feed_messages(create_stage(), Touch.from_hits({"right": ("unknown", 3.0)}), Tick(10))
    assert call.point == "unknown"
    assert call.call == "The right lamp was not seen. The referee decides."


def test_referee_revised_touch_is_called_again():
    touch, winner, before, after = build_march_scenario()
    single_lamp = Touch.from_hits({OPPONENT[winner]: ("on", touch.time_s)})
    calls = feed_messages(create_stage(), *before, *after, single_lamp, replace(touch, revision=1))
    assert [(call.id, call.revision, call.point) for call in calls] == [
        (single_lamp.id, 0, OPPONENT[winner]),
        (single_lamp.id, 1, winner),
    ]


def test_referee_restart_emits_only_missing_explanation():
    touch, _, before, after = build_march_scenario()
    (call,) = feed_messages(create_stage(), touch, touch, *before, *after)
    restarted = create_stage()
    restarted.restore_output(call)
    assert feed_messages(restarted, touch, Tick(math.inf), message_type=Call | Explanation) == [
        Explanation.from_call(call)
    ]


def test_referee_slow_disagreeing_model_flags_call_without_blocking(monkeypatch):
    (touch, winner, before, after) = build_march_scenario()
    ready = threading.Event()
    monkeypatch.setattr(
        explainer, "load_language_model", lambda _: lambda _: ready.wait() and ModelAnswer(OPPONENT[winner], "No.")
    )
    stage = create_stage()
    revised = replace(touch, revision=1)
    outputs = feed_messages(stage, touch, *before, *after, revised, message_type=Call | Explanation)
    assert list(map(type, outputs)) == [Call, Call]
    ready.set()
    first, _ = merge_explanations(outputs + feed_messages(stage, Tick(math.inf), message_type=Explanation))
    assert first.review
    assert first.lm_prediction == OPPONENT[winner]
    assert first.explanation == outputs[0].explanation


def test_referee_model_exception_falls_back_to_template(monkeypatch):
    touch, _, before, after = build_march_scenario()
    monkeypatch.setattr(explainer, "load_language_model", lambda _: lambda _: 1 / 0)
    call, explanation = feed_messages(
        create_stage(), touch, *before, *after, Tick(math.inf), message_type=Call | Explanation
    )
    assert explanation == Explanation.from_call(call)


def test_predict_priority_member_variance_is_disagreement():
    weights = load_shipped_priority_params().to_weight_vector()
    agreeing = np.tile([1.0, 0, 0, 1, 0, 0, 0], (4, 1))
    disagreeing = agreeing + np.outer([2, 2, -2, -2], np.eye(7)[0])
    prediction = predict_priority(agreeing, weights)
    assert prediction.side == "left"
    assert prediction.confidence == pytest.approx(compute_priority_probabilities(agreeing[0], weights)[0])
    assert prediction.disagreement == 0
    assert predict_priority(disagreeing, weights)[:2] == predict_priority(agreeing, weights)[:2]
    assert predict_priority(disagreeing, weights).disagreement > load_shipped_priority_params().max_disagreement


def compute_calls(bout, poses, contacts=None):
    touches = [replace(phrase.touch, contacts_s=contacts) for phrase in bout.phrases]
    # With known hit times, provisional segments are computed only at the hits, as in `analyze`.
    moves_stage = stage_factory.create_moves_stage(SHIPPED_MOVES, [touch.hit_time_s for touch in touches])
    outputs = run_stages([moves_stage, create_stage(language_model="none")], [*touches, *poses])
    return [call for call in outputs if isinstance(call, Call)]


def test_referee_beat_requires_reported_contact():
    bout, poses = simulate_observed_bout(900_010, *[perform_beat_attack] * 4)
    assert not any("Beat" in call.call for call in compute_calls(bout, poses))
    assert any("Beat attack" in call.call for call in compute_calls(bout, poses, bout.compute_contact_times_s()))


def test_referee_held_arm_is_point_in_line():
    bout, poses = simulate_observed_bout(900_010, *[perform_point_in_line] * 4)
    calls = compute_calls(bout, poses)
    assert sum(any(event.action == "point_in_line" for event in call.trace) for call in calls) >= 3


@pytest.mark.slow
def test_referee_simulated_bouts_meet_coverage_and_accuracy():
    bouts = [simulate_observed_bout(seed, *ALL_SCRIPTS) for seed in range(900_010, 900_013)]
    pairs = [pair for bout, poses in bouts for pair in zip(compute_calls(bout, poses), bout.phrases, strict=True)]
    correct = [call.priority == phrase.priority for call, phrase in pairs if call.priority != "unknown"]
    assert len(correct) >= 0.6 * len(pairs)
    assert np.mean(correct) >= 0.95
    assert np.mean([call.predicted_priority == phrase.priority for call, phrase in pairs]) >= 0.88


@pytest.mark.slow
def test_referee_mirrored_bout_mirrors_calls():
    bout, poses = simulate_observed_bout(900_010)
    mirrored = [replace(pose, xy=pose.xy[::-1] * [-1, 1], camera_x=-pose.camera_x) for pose in poses]
    for call, mirrored_call in zip(
        *(compute_calls(bout, variant, bout.compute_contact_times_s()) for variant in (poses, mirrored)), strict=True
    ):
        assert mirrored_call.predicted_priority == OPPONENT.get(call.predicted_priority, call.predicted_priority)
        assert mirrored_call.confidence == call.confidence
        assert mirrored_call.priority == OPPONENT.get(call.priority, call.priority)
        assert mirrored_call.articles[0] == call.articles[0]


def test_referee_first_second_abstains_unless_pre_trimmed(shared_directory):
    tracks = sorted(shared_directory.glob("data/sabre-calls/*.npz"))
    track, touch = next(
        (path, touch) for path in tracks for touch in read_embedded_touches(path) if 0.9 < touch.time_s < 1
    )
    config = CallConfig("sabre", min_confidence=0, language_model="none")
    (pre_trimmed,), (manual,) = (
        RecordingAnalyzer().judge_touches(track, config, {}, touches)
        for touches in ([], [replace(touch, is_pre_trimmed=False)])
    )
    assert pre_trimmed.priority == pre_trimmed.predicted_priority
    assert manual.priority == "unknown"
    assert "in the first second" in manual.call


@pytest.mark.parametrize("weapon", ["foil", "sabre"])
def test_referee_recognised_fleche_abstains_only_at_sabre(weapon):
    touch, winner, before, after = build_march_scenario()
    fleche = Segment(touch.time_s - 0.5, touch.time_s, ("fleche",), confidence=0.9)
    last = replace(after[0], provisional=after[0].provisional | {winner: [*after[0].provisional[winner], fleche]})
    (call,) = feed_messages(create_stage(weapon=weapon, min_confidence=0), touch, *before, last)
    assert call.point == ("unknown" if weapon == "sabre" else winner)
    assert ("t.101.5" in call.articles) == (weapon == "sabre")


@pytest.mark.parametrize(
    ("lamp", "offset_s", "is_called"), [("unknown", 1, False), ("unknown", 5, True), ("on", 0, True)]
)
def test_referee_buzzer_at_clock_expiry_gets_no_suggestion(lamp, offset_s, is_called):
    touch, priority, before, after = build_march_scenario()
    touch = replace(touch, lamps={"left": lamp, "right": lamp})
    (call,) = feed_messages(create_stage(), *before, ClockExpiry("a", touch.time_s + offset_s), touch, *after)
    assert call.priority == (priority if is_called else "unknown")
    assert ("end of time" in call.call) == (not is_called)

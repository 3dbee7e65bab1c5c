"""The rule engine and scoring, on annotated timelines."""

import csv
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from fera_live.analysis.referee.calls import judge_timeline
from fera_live.analysis.referee.config import CallConfig
from fera_live.analysis.referee.priority_reasons import CITATIONS
from fera_live.analysis.referee.scoring import award_point
from fera_live.core.fencing import OPPONENT, Language, Segment
from fera_live.formats.timeline import read_timeline
from tests.support.phrases import MOVES_STRATEGY, PHRASES, judge_moves, parse_moves

# Left and right lamps: the point for a priority of left, right, none and unknown.
SCORING_TABLE = """
on none: left left left left
none on: right right right right
off_target none: none none none none
none off_target: none none none none
off_target off_target: none none none none
on on: left right none unknown
on off_target: left none none unknown
off_target on: none right none unknown
unknown unknown: unknown unknown unknown unknown
on unknown: left unknown unknown unknown
"""


@pytest.mark.parametrize("row", SCORING_TABLE.strip().splitlines())
def test_award_point_matches_scoring_table(row):
    lamps, expected = (part.split() for part in row.split(":"))
    lamps_by_side = dict(zip(("left", "right"), lamps))
    assert [award_point(lamps_by_side, priority) for priority in ("left", "right", "none", "unknown")] == expected


def get_call(*phrase, **options):
    return judge_moves(*phrase, **options).call


def test_reference_phrases_cover_all_reasons():
    assert set(CITATIONS) - set(PHRASES) == {"simultaneous", "nothing"}


@pytest.mark.parametrize("time_scale", [0.85, 1, 1.2])
@pytest.mark.parametrize("reason", PHRASES)
def test_rules_reference_phrase_is_invariant_to_side_and_speed(reason, time_scale):
    *texts, lamp_s, article, summary = PHRASES[reason]
    winner, loser = (
        [Segment(time_scale * move.start_s, time_scale * move.end_s, move.moves) for move in parse_moves(text)]
        for text in texts
    )
    results = {
        "left": judge_moves(winner, loser, time_scale * lamp_s),
        "right": judge_moves(loser, winner, time_scale * lamp_s),
    }
    for side, result in results.items():
        assert result.reported_result.reason == reason
        assert result.call.priority == side
        assert result.call.point == side
    assert results["left"].call.call == f"{summary} Point left."
    assert results["left"].call.articles[-1] == article


def test_trace_counter_riposte_lists_priority_changes():
    trace = get_call(*PHRASES["counter_riposte"][:3]).trace
    assert [
        (event.time_s, event.side, event.action, event.event, event.priority, event.articles[-1]) for event in trace
    ] == [
        (0.0, "left", "attack", "starts", "left", "t.83.1"),
        (0.42, "left", "attack", "is_parried", "none", "t.86"),
        (0.47, "right", "riposte", "starts", "right", "t.86"),
        (0.67, "right", "riposte", "is_parried", "none", "t.86"),
        (0.72, "left", "counter_riposte", "starts", "left", "t.86"),
        (0.8, "right", "remise", "starts", "left", "t.89.5.f"),
    ]


EDGE_CASES = {
    "a parry after the lamp": ("0-.5 lunge hit", ".4-.6 parry, .6-.75 hit", 0.42, "attack"),
    "a parry that the hit goes through": ("0-.5 lunge hit", ".3-.5 parry, .5-.75 hit", 0.5, "attack"),
    "a lunge in two segments": ("0-.25 lunge, .25-.5 lunge hit", ".15-.5 hit", 0.48, "attack"),
    "a jab as the lunge starts": ("0-.5 lunge hit", ".02-.5 out hit", 0.48, "attack"),
    "a feint from standing": ("0-.4 fake, .4-.9 lunge hit", ".25-.75 hit", 0.75, "compound_attack"),
    "a late jab after a miss": ("0-.5 lunge hit, .55-1.1 lunge hit", ".1-.85 out, .8-1.1 hit", 1.08, "reprise"),
    "parry and riposte in one segment": (".25-.75 parry hit", "0-.8 fleche hit", 0.7, "riposte"),
    "beat and lunge in one segment": ("0-.6 beat lunge hit", ".3-.6 hit", 0.58, "beat_attack"),
    "steps after a beat": ("1-1.2 beat, 1.2-1.8 in, 1.8-2.3 lunge", "0-1.2 hit, 1.3-2.3 out hit", 2.25, "beat_on_line"),
}  # fmt: skip


@pytest.mark.parametrize(("left", "right", "lamp_s", "reason"), EDGE_CASES.values(), ids=EDGE_CASES)
def test_rules_edge_case_gives_expected_reason(left, right, lamp_s, reason):
    result = judge_moves(left, right, lamp_s)
    assert result.call.priority == "left"
    assert result.reported_result.reason == reason


def test_rules_beat_without_contact_is_missed_search():
    assert judge_moves("0-2 hit", "1-1.4 in beat, 1.4-1.9 lunge hit", 1.85, ()).reported_result.reason == "derobement"


def test_rules_arm_held_after_lamp_is_not_line():
    assert get_call(".3-.5 parry, .55-3 hit", "0-.5 lunge hit", 0.8).call.endswith("Riposte from the left. Point left.")
    assert get_call("0-3 hit", ".2-.5 hit", 0.4).call.startswith("Attack from the left")


def test_rules_simultaneous_attacks_score_nothing():
    call = get_call("0-.5 lunge hit", ".02-.5 lunge hit", 0.45)
    assert call.priority == "none"
    assert call.point == "none"
    assert call.call == "Simultaneous attacks. No point."


def test_rules_no_action_abstains():
    call = get_call("0-1 wait", "", 0.5)
    assert call.priority == "unknown"
    assert call.predicted_priority == "none"
    assert call.point == "unknown"
    assert call.articles == ("t.89.6",)


@pytest.mark.parametrize(("contacts", "priority"), [(None, "right"), ((0.4,), "right"), ((), "left")])
def test_rules_parry_counts_unless_contacts_are_empty(contacts, priority):
    assert get_call("0-.6 lunge hit", ".25-.45 parry, .45-.75 hit", 0.7, contacts).priority == priority


def test_rules_sabre_uses_own_pause_limit_and_articles():
    phrase = "0-.4 in, .68-1.1 lunge hit", ".55-1.05 lunge hit", 1.0
    assert [get_call(*phrase, weapon=weapon).priority for weapon in ("foil", "sabre")] == ["left", "right"]
    riposte = get_call(*PHRASES["riposte"][:3], weapon="sabre")
    assert riposte.articles == riposte.trace[-1].articles == ("t.105.1", "t.106.4.f")
    assert "t.106.4.f." in riposte.explanation


def test_call_french_text_matches():
    call = get_call(*PHRASES["riposte"][:3], lamps=("off_target", "on"), language="fr")
    assert call.call == "Attaque de droite, parade. Riposte de gauche non valable, remise de droite. Pas de point."
    assert call.explanation.startswith("Priorité selon t.89.5.f : riposte de gauche. Le tireur de gauche a paré")


@pytest.mark.parametrize("reason", PHRASES)
def test_call_french_covers_all_reasons(reason):
    call = get_call(*PHRASES[reason][:3], language="fr")
    assert call.call.endswith("Point à gauche.")
    assert "left" not in call.call + call.explanation


LAMPS_STRATEGY = st.tuples(*[st.sampled_from(["on", "off_target", "none"])] * 2).filter(
    lambda pair: set(pair) != {"none"}
)


@settings(max_examples=300)
@given(
    MOVES_STRATEGY,
    MOVES_STRATEGY,
    LAMPS_STRATEGY,
    st.none() | st.tuples(st.floats(0, 2)),
    st.sampled_from(get_args(Language)),
)
def test_call_random_phrase_is_symmetric_and_respects_lamps(left, right, lamps, contacts, language):
    call = get_call(left, right, 2.0, contacts, lamps, language=language)
    mirrored = get_call(right, left, 2.0, contacts, lamps[::-1], language=language)
    assert mirrored.priority == OPPONENT.get(call.priority, call.priority)
    assert mirrored.articles == call.articles
    assert call.point not in OPPONENT or call.lamps[call.point] == "on"
    if sorted(lamps) == ["none", "on"]:
        assert call.lamps[call.point] == "on"
        assert call.articles == ("t.54",)
        assert not call.review


def test_rule_cases_match_labels(shared_directory):
    directory = shared_directory / "data/rule-cases"
    rows = list(csv.DictReader((directory / "labels.csv").read_text(encoding="utf-8").splitlines()))
    assert rows
    for row in rows:
        timeline, (touch,) = read_timeline(directory / row["file"])
        for variant in (touch, replace(touch, contacts_s=None)):
            call = judge_timeline(timeline, variant, CallConfig()).call
            assert call.priority == row["priority"], row["file"]
            assert call.point == row["point"], row["file"]

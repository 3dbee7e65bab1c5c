"""Priority labels from stored decisions, the label queue, and shadow mode."""

import pytest

from fera_live.analysis.referee.config import CallConfig
from fera_live.history.bout.events import DecisionEvent
from fera_live.history.store import bouts, queries
from fera_live.history.store.database import to_json
from fera_live.history.store.label_queue import LabelRequest, read_label_queue, set_label
from fera_live.history.store.records import BoutDetails, ShadowAgreement
from fera_live.learning.feedback.decisions import read_decided_touches
from fera_live.web.export.csv_export import export_csv
from fera_live.web.export.overlay import read_overlay
from tests.support.club import get_touch_key, store_bout

MISSING_FENCERS_CALL = {"confidence": 0.36, "disagreement": 0.2, "missing_sides": ("left", "right")}


@pytest.mark.parametrize(
    ("lamps", "decision", "priorities"),
    [
        (("on", "on"), "none", [("none",)]),
        (("on", "off_target"), "left", [("left",)]),
        (("on", "off_target"), "none", [("right", "none")]),
        (("on", "off_target"), "right", []),  # a penalty for covering the target, which implies no priority
        (("unknown", "unknown"), "left", []),  # possibly a one-lamp touch
        (("on", "unknown"), "left", []),
        (("on", "on"), "annulled", []),
    ],
)
def test_decided_touches_lamps_and_decision_imply_priorities(store, lamps, decision, priorities):
    store_bout(store, ["left"], [decision])
    store.execute("UPDATE touches SET lamps = ?", to_json(dict(zip(("left", "right"), lamps))))
    touches = read_decided_touches(store, "foil")
    assert [touch.priorities for touch in touches] == priorities
    assert [bool(touch.incident) for touch in touches] == [lamps == ("on", "on")] * len(priorities)
    assert read_decided_touches(store, "sabre") == []


def test_decided_touches_unfinished_bout_is_sided(store):
    _, undecided_id = store_bout(store, ["left", "none"], ["left"])
    assert [touch.is_sided for touch in read_decided_touches(store, "foil")] == [True]
    set_label(store, undecided_id, LabelRequest("none"))
    assert [touch.is_sided for touch in read_decided_touches(store, "foil")] == [False, False]


def test_unknown_lamp_touch_is_not_queued_or_counted_as_two_lamp(store):
    _, undecided_id, decided_id = store_bout(store, ["left"] * 3, ["left"], CallConfig(shadow_mode=True))
    bouts.add_event(store, 1, DecisionEvent(decided_id, "left"))
    store.execute(
        "UPDATE touches SET lamps = ? WHERE id >= ?", to_json({"left": "on", "right": "unknown"}), undecided_id
    )
    assert read_label_queue(store, "foil") == []
    assert [touch.is_sided for touch in read_decided_touches(store, "foil")] == [False]
    assert queries.compute_shadow_agreement(store, "foil").touches == 1


def test_decided_touches_trainee_call_is_excluded(store):
    (touch_id,) = store_bout(store, ["left"])
    bouts.set_details(store, 1, BoutDetails(trainee=True))
    bouts.add_event(store, 1, DecisionEvent(touch_id, "left"))
    assert read_decided_touches(store, "foil") == []


def test_label_queue_ranks_by_uncertainty_and_label_leaves_score_unchanged(store):
    calls = {"confidence": 0.9}, {"confidence": 0.55}, {"confidence": 0.7, "disagreement": 0.1}, MISSING_FENCERS_CALL
    confident_id, uncertain_id, disagreement_id, missing_fencers_id = (
        store_bout(store, ["left"], **call)[0] for call in calls
    )
    store_bout(store, ["left"], ["annulled"], confidence=0.4)
    (deleted_clip_id,) = store_bout(store, ["left"], confidence=0.4)
    store.get_clip_path(*get_touch_key(store, deleted_clip_id)).unlink()
    assert read_label_queue(store, "sabre") == []
    queue = read_label_queue(store, "foil")
    assert [entry.id for entry in queue] == [disagreement_id, uncertain_id, confident_id, missing_fencers_id]
    assert [entry.suggestion for entry in queue] == [None] * 4
    set_label(store, disagreement_id, LabelRequest("right"))
    set_label(store, uncertain_id, LabelRequest("unclear"))
    assert [entry.id for entry in read_label_queue(store, "foil")] == [confident_id, missing_fencers_id]
    assert [touch.priorities for touch in read_decided_touches(store, "foil")] == [("right",)]
    assert queries.read_bout(store, 3).sheet.score == {"left": 0, "right": 0}
    bouts.add_event(store, 3, DecisionEvent(disagreement_id, "left"))
    assert [touch.priorities for touch in read_decided_touches(store, "foil")] == [("left",)]


@pytest.mark.parametrize(
    "call_text",
    [
        "Too close to call: the left fencer was not seen.",
        "Too close to call: the fencers were not seen.",
        "Abstention : le tireur de droite n'a pas été vu.",
        "Abstention : les tireurs n'ont pas été vus.",
    ],
)
def test_queue_schema_3_call_with_unseen_fencer_ranks_last(store, call_text):
    touch_ids = [
        *store_bout(store, ["left"], confidence=0.9),
        *store_bout(store, ["left"], confidence=0.4, call=call_text),
    ]
    store.execute("UPDATE touches SET call = json_remove(call, '$.unseen')")
    assert [entry.id for entry in read_label_queue(store, "foil")] == touch_ids


def test_shadow_mode_hides_suggestion_until_decided_and_bout_ends(store):
    suggestion = {"priority": "left", "point": "left", "call": "The secret."}
    ids = store_bout(store, ["left"] * 3, ["left", "right"], CallConfig(shadow_mode=True), **suggestion)
    store_bout(store, ["left"], ["left"], CallConfig(shadow_mode=True))
    store_bout(store, ["left"], ["left"], **suggestion)

    def read_visibility():
        bout = queries.read_bout(store, 1)
        assert export_csv(store, bout).count("The secret.") == sum(bool(touch.suggestion) for touch in bout.touches)
        revealed = bool(bout.touches[0].suggestion)
        assert bout.overruled_count == revealed
        assert len(queries.find_bouts(store, overruled_only=True)) == revealed
        assert queries.compute_shadow_agreement(store, "foil", include_hidden=False).suggested == 2 * revealed
        assert queries.compute_agreement(store, bout, bout.touches[0].run).suggested == 1
        return [(bool(touch.suggestion), touch.overruled) for touch in bout.touches]

    assert read_visibility() == [(False, False)] * 3
    assert read_overlay(store, ids[0]).moves == {"left": [], "right": []}
    assert queries.compute_shadow_agreement(store, "foil") == ShadowAgreement(agreed=1, suggested=2, touches=3)
    bouts.create_bout(store, store.query_scalar("SELECT run FROM touches WHERE id = 1"), BoutDetails())
    assert read_visibility() == [(True, False), (True, True), (False, False)]
    assert len(read_decided_touches(store, "foil")) == 4

"""`learn` reports a reason for every two-lamp touch that it excludes."""

import json

from fera_live.analysis.referee.config import CallConfig
from fera_live.history.store import bouts
from fera_live.history.store.database import to_json
from fera_live.history.store.label_queue import LabelRequest, read_label_queue, set_label
from fera_live.history.store.records import BoutDetails
from fera_live.runtime.offline import RecordingAnalyzer
from tests.support.club import get_touch_key, store_bout
from tests.support.command import invoke_cli
from tests.support.piste_driver import create_touch


def run_learn(store, *options):
    completed = invoke_cli("learn", "--store", store.directory, "--no-reviewer", *options)
    assert completed.returncode == 0, completed.stderr
    return completed.stdout


def test_learn_accounts_for_every_two_lamp_touch(store):
    ids = store_bout(
        store, ["left"] * 11, ["left", "left", "annulled", "none", "left", "left", "left", "right", "left"]
    )
    bouts.set_details(store, 1, BoutDetails("Ana", "Bo"))
    for index, lamps in ((4, ("on", "unknown")), (7, ("on", "off_target"))):
        store.execute(
            "UPDATE touches SET lamps = ? WHERE id = ?", to_json(dict(zip(("left", "right"), lamps))), ids[index]
        )
    store.execute("UPDATE touches SET hindrance = 'untimed' WHERE id = ?", ids[5])
    store.get_track_path(*get_touch_key(store, ids[6])).write_text("x")
    store.execute("UPDATE touches SET trainee_call = 'left' WHERE id = ?", ids[8])
    set_label(store, ids[9], LabelRequest("unclear"))
    store_bout(store, ["left"], ["left"], CallConfig("sabre"))
    report = json.loads(run_learn(store, "--json"))
    assert report["touches"] == 1
    assert [tuple(touch.values()) for touch in report["left_out"]] == [
        (1, 2, "duplicate"),
        (1, 3, "annulled"),
        (1, 4, "unfinished_bout"),
        (1, 5, "unknown_lamp"),
        (1, 6, "unknown_hit_time"),
        (1, 7, "no_track"),
        (1, 8, "not_by_priority"),
        (1, 9, "trainee"),
        (1, 10, "unclear"),
        (1, 11, "undecided"),
        (2, 1, "other_weapon"),
    ]
    lines = [line.strip() for line in run_learn(store).splitlines()]
    assert "Two-lamp touches left out: 11" in lines
    assert lines[lines.index("1  annulled") + 1].endswith("Ana v Bo): touch 3")


def test_learn_touch_without_fencers_ranks_last_and_is_excluded(store, grey_video, toy_models):
    (visible_id,) = store_bout(store, ["left"], confidence=0.99)
    calls = RecordingAnalyzer(toy_models).judge_and_save_touches(
        grey_video, CallConfig(language_model="none"), {}, [create_touch(2)], store.directory
    )
    assert [call.missing_sides for call, _ in calls] == [("left", "right")]
    assert [entry.id for entry in read_label_queue(store, "foil")] == [visible_id, visible_id + 1]
    set_label(store, visible_id + 1, LabelRequest("left"))
    left_out = json.loads(run_learn(store, "--json"))["left_out"]
    assert {"bout": 2, "touch": 1, "reason": "fencer_not_seen"} in left_out

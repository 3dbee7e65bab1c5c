"""Files written by release 6e8a264 load without loss."""

import contextlib
import csv
import importlib
import json
import sqlite3
import time

import av
import msgspec
import numpy as np
import pytest

from fera_live.formats.lamp_regions import read_lamp_regions
from fera_live.formats.profile import read_profile
from fera_live.formats.track import read_track
from fera_live.history.store import clip_retention, queries, runs
from fera_live.history.store.database import DATABASE_FILE, Store
from fera_live.history.store.model_registry import REVIEWER_FILE, ModelRegistry
from fera_live.history.store.schema import SCHEMA_VERSION
from fera_live.learning.feedback.decisions import read_decided_touches
from fera_live.web.export.csv_export import export_csv
from fera_live.web.export.overlay import read_overlay
from tests.support.command import invoke_cli, invoke_cli_jsonl


def read_expected(golden, name):
    return json.loads((golden / f"expected/{name}.json").read_text("utf-8"))


def encode_as_json(value):
    return json.loads(msgspec.json.encode(value))


def assert_contains(actual, expected, path="$"):
    """Assert equality, except that an object in `actual` may have additional keys."""
    if isinstance(expected, dict):
        assert expected.keys() <= actual.keys(), path
        for key, value in expected.items():
            assert_contains(actual[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{path}[{index}]")
    else:
        assert actual == expected, path


def dump_database(path):
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.row_factory = sqlite3.Row
        tables = [name for (name,) in database.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")]
        return {table: [dict(row) for row in database.execute(f"SELECT * FROM {table}")] for table in tables}


def test_store_migration_keeps_every_cell(golden):
    original = dump_database(golden / "store" / DATABASE_FILE)
    event_types = {json.loads(row["act"])["type"] for row in original["acts"]}
    assert event_types == {"Decide", "Card", "Point", "Appeal", "Draw", "BoxScore"}
    with Store(golden / "store") as store:
        assert store.query_scalar("PRAGMA user_version") == SCHEMA_VERSION
        assert store.query_scalar("PRAGMA integrity_check") == "ok"
    assert_contains(dump_database(golden / "store" / DATABASE_FILE), original)


@pytest.mark.parametrize(
    "call_text",
    ["Too close to call: the moment of the hit is not known.", "Abstention : l'instant de la touche n'est pas connu."],
)
def test_store_migration_sets_hit_time_unless_touch_was_untimed(golden, call_text):
    with contextlib.closing(sqlite3.connect(golden / "store" / DATABASE_FILE, autocommit=True)) as database:
        database.execute("UPDATE touches SET call = json_set(call, '$.call', ?) WHERE id = 2", [call_text])
    with Store(golden / "store") as store:
        assert [touch.hit_time_s for touch in queries.read_bout(store, 2).touches][:3] == [None, 15, 25]


def test_store_golden_bouts_read_unchanged(golden):
    with Store(golden / "store") as store:
        bouts = [queries.read_bout(store, bout_id) for bout_id in (1, 2, 3)]
        assert_contains(encode_as_json(bouts), read_expected(golden, "bouts"))
        assert [bout.id for bout in queries.find_bouts(store, "zoe 李")] == [1]
        assert clip_retention.get_retention_days(store) is None
        assert runs.read_saved_access(store, bouts[1].touches[0].run) == runs.SavedAccess(8470, ["referee", "audience"])
        assert [touch.priorities for touch in read_decided_touches(store, "foil")] == [("right",)]


def test_store_golden_replay_reads_unchanged(golden):
    with Store(golden / "store") as store:
        overlay = read_overlay(store, 1)
        (touch,) = queries.read_bout(store, 1).touches
    assert_contains(encode_as_json(overlay), read_expected(golden, "overlay"))
    with av.open(store.clip_directory / touch.clip) as clip:
        assert sum(1 for _ in clip.decode(video=0)) == len(overlay.frames_s)


@pytest.fixture
def utc_time_zone():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


def test_export_csv_golden_bouts_keep_column_order_and_values(golden, utc_time_zone):
    with Store(golden / "store") as store:
        for bout_id, expected_text in enumerate(read_expected(golden, "spreadsheets"), 1):
            expected = list(csv.reader(expected_text.splitlines()))
            actual = csv.reader(export_csv(store, queries.read_bout(store, bout_id)).splitlines())
            assert [row[: len(expected[0])] for row in actual] == expected


def test_profile_golden_file_keeps_every_key(golden):
    expected = read_expected(golden, "profile")
    assert_contains(encode_as_json(read_profile(golden / "piste.toml")), expected)
    assert encode_as_json(read_lamp_regions(golden / "lamps.json")) == expected["lamps"]


def test_track_golden_file_keeps_every_array(golden):
    poses, (touch,) = read_track(golden / "track.npz")
    poses = list(poses)
    with np.load(golden / "track.npz") as arrays:
        for name in ("t", "xy", "score", "camera_x"):
            np.testing.assert_array_equal([getattr(pose, name) for pose in poses], arrays[name])
        assert list(touch.lamps.values()) == arrays["lamps"].tolist()
        assert list(touch.lamp_s.values()) == arrays["lamp_t"].tolist()
    assert touch.contacts_s == (0.5,)


def test_box_recording_golden_file_replays_unchanged(golden):
    assert invoke_cli("box", golden / "box.jsonl").stdout == (golden / "expected/box.txt").read_text()


def test_fitted_model_golden_file_keeps_every_weight(golden):
    expected = json.loads((golden / "store/learnt/foil/1-weighing.json").read_text())
    model = ModelRegistry(golden / "store", "foil").load_priority_model()
    assert_contains(json.loads(msgspec.json.encode(model, order="sorted")), expected)


def test_move_model_golden_file_recognises_moves(golden):
    (moves,) = invoke_cli_jsonl("moves", golden / "track.npz", "--models", golden / "models")
    assert "lunge" in {move for segment in moves["left"] for move in segment["moves"]}


def test_move_model_golden_file_loads_for_training(golden):
    import onnx

    from fera_live.learning.moves.export import load_network

    state = load_network(golden / "models/moves.onnx").state_dict()
    stored = [
        onnx.numpy_helper.to_array(tensor) for tensor in onnx.load(golden / "models/moves.onnx").graph.initializer
    ]
    weights = [tensor.numpy() for tensor in state.values() if tensor.is_floating_point()]
    assert weights
    assert all(any(np.array_equal(weight, array) for array in stored) for weight in weights)


def test_reviewer_golden_file_keeps_every_tensor_and_its_header(golden):
    from safetensors import safe_open

    from fera_live.learning.reviewer.ensemble import Reviewer

    path = ModelRegistry(golden / "store", "foil").get_latest_path(REVIEWER_FILE)
    resaved_path = golden / "resaved.safetensors"
    resaved_path.write_bytes(Reviewer.from_checkpoint(path).to_checkpoint())
    with safe_open(path, "numpy") as original, safe_open(resaved_path, "numpy") as resaved:
        for name in original.keys():  # noqa: SIM118, as safe_open is not a mapping
            np.testing.assert_array_equal(resaved.get_tensor(name), original.get_tensor(name))
        for name, header in original.metadata().items():
            assert_contains(json.loads(resaved.metadata()[name]), json.loads(header))


def test_generator_imports_resolve():
    """The generator runs only at a release, so a rename would otherwise break it unnoticed."""
    importlib.import_module("tests.golden.generate")

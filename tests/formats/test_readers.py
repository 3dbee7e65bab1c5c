"""Parsing and validation of `--touch`, lamp regions, timelines and tracks."""

import json

import numpy as np
import pytest

from fera_live.bus.messages import Poses, Touch
from fera_live.core.errors import InputError
from fera_live.formats.lamp_regions import read_lamp_regions
from fera_live.formats.timeline import read_timeline
from fera_live.formats.touch_option import parse_touches
from fera_live.formats.track import read_track, write_track

REGIONS = {"left_on": (0.1, 0.1, 0.2, 0.2), "right_on": (0.8, 0.1, 0.9, 0.2)}
TRACK = {"t": np.arange(3) / 30, "xy": np.ones((3, 2, 17, 2))}


@pytest.mark.parametrize("text", ["left=on@5.20,right=off_target@5.28", " Right = OFF_TARGET @ 5.28s, left=on@5.2,"])
def test_parse_touches_tolerates_case_and_spaces(text):
    assert parse_touches([text]) == (Touch.from_hits({"left": ("on", 5.2), "right": ("off_target", 5.28)}),)


@pytest.mark.parametrize("text", ["right=on@1", "left=none,right=on@1"])
def test_parse_touches_omitted_side_is_none(text):
    assert parse_touches([text])[0].lamps == {"left": "none", "right": "on"}


@pytest.mark.parametrize(
    ("texts", "expected_error"),
    [
        (["left=on@5,20"], "'20' does not have the form"),
        (["left=on@nan"], "does not have the form"),
        (["left=on@1,left=on@2"], "has left twice"),
        (["left=none"], "has no lit lamp"),
        (["left=on@1", "right=on@1.1"], "are one touch"),
    ],
)
def test_parse_touches_invalid_text_raises(texts, expected_error):
    with pytest.raises(InputError, match=expected_error):
        parse_touches(texts)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_read_lamp_regions_windows_encodings_parse(tmp_path, encoding):
    (tmp_path / "lamps.json").write_text(json.dumps(REGIONS, indent=1), encoding, newline="\r\n")
    assert read_lamp_regions(tmp_path / "lamps.json") == REGIONS


@pytest.mark.parametrize(
    ("change", "expected_error"),
    [
        ({"left_on": [64, 280, 277, 315]}, "fractions of the frame"),
        ({"left_on": [0.3, 0.1, 0.2, 0.2]}, "rising"),
        ({"left_on": [0.1, 0.2]}, "length 4"),
        ({"left_white": [0, 0, 1, 1]}, "'left_white' is not one of"),
        ({"right_on": None}, "no region for right_on"),
    ],
)
def test_read_lamp_regions_invalid_region_raises(tmp_path, change, expected_error):
    (tmp_path / "lamps.json").write_text(json.dumps(REGIONS | change))
    with pytest.raises(InputError, match=f"lamps.json: .*{expected_error}"):
        read_lamp_regions(tmp_path / "lamps.json")


@pytest.mark.parametrize(
    ("segment", "lamp", "expected_error"),
    [
        ({"moves": ["lunj"]}, {}, "'lunj'"),
        ({"end_s": -1}, {}, "ends before it starts"),
        ({"end_s": float("nan")}, {}, "end_s"),
        ({}, {"time_s": None}, "has no time_s"),
    ],
)
def test_read_timeline_invalid_value_raises(tmp_path, segment, lamp, expected_error):
    content = {
        "timeline": {"left": [{"start_s": 0, "end_s": 1, "moves": ["lunge"]} | segment], "right": []},
        "lamps": {"left": {"state": "on", "time_s": 1} | lamp, "right": {"state": "none"}},
    }
    (tmp_path / "phrase.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=f"phrase.json: .*{expected_error}"):
        read_timeline(tmp_path / "phrase.json")


def test_track_round_trip_preserves_poses(tmp_path):
    rng = np.random.default_rng(0)
    poses = [
        Poses(index / 30, rng.random((2, 17, 2), np.float32), rng.random((2, 17), np.float32), index)
        for index in range(4)
    ]
    poses[1].xy[0] = np.nan
    write_track(tmp_path / "bout.npz", poses)
    loaded, touches = read_track(tmp_path / "bout.npz")
    assert not touches
    for expected, actual in zip(poses, loaded, strict=True):
        for field in Poses.__struct_fields__:
            np.testing.assert_array_equal(getattr(expected, field), getattr(actual, field))


def test_write_track_interrupted_keeps_existing_file(tmp_path):
    def yield_pose_then_interrupt():
        yield Poses(0, np.ones((2, 17, 2)), np.ones((2, 17)))
        raise KeyboardInterrupt

    (tmp_path / "bout.npz").write_bytes(b"earlier")
    with pytest.raises(KeyboardInterrupt):
        write_track(tmp_path / "bout.npz", yield_pose_then_interrupt())
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"bout.npz": b"earlier"}


@pytest.mark.parametrize(
    ("arrays", "contacts"), [({}, None), ({"contacts_t": []}, ()), ({"contacts_t": [0.5]}, (0.5,))]
)
def test_read_track_distinguishes_empty_from_missing_contacts(tmp_path, arrays, contacts):
    np.savez(tmp_path / "phrase.npz", **TRACK, lamps=["none", "on"], lamp_t=[np.nan, 0.6], **arrays)
    (touch,) = read_track(tmp_path / "phrase.npz")[1]
    assert touch.time_s == 0.6
    assert touch.lamps == {"left": "none", "right": "on"}
    assert touch.contacts_s == contacts


@pytest.mark.parametrize(
    ("change", "expected_error"),
    [
        ({"xy": np.ones((3, 17, 2))}, r"xy must be numbers of shape \(3, 2, 17, 2\)"),
        ({"t": [0, 2, 1]}, "strictly increasing"),
        ({"camera_x": [0, np.nan, 0]}, "camera_x must be finite"),
        ({"t": [0, 33, 67]}, "must be in seconds"),
        ({"lamps": ["red", "green"], "lamp_t": [1, 1]}, "lamps must be two of"),
        ({"lamps": ["on", "on"]}, "no array 'lamp_t'"),
        ({"notes": np.array([{}], object)}, "pickle"),
    ],
)
def test_read_track_invalid_array_raises(tmp_path, change, expected_error):
    np.savez(tmp_path / "phrase.npz", **TRACK | change)
    with pytest.raises(InputError, match=f"phrase.npz: .*{expected_error}"):
        read_track(tmp_path / "phrase.npz")

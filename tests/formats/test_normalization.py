"""Hand-written and Windows-saved files either parse to the same result or raise an error that names the cause."""

import json
import re

import numpy as np
import pytest

from fera_live.core.errors import InputError
from fera_live.core.piste_profile import Profile
from fera_live.formats.call_labels import read_call_labels
from fera_live.formats.lamp_regions import read_lamp_regions
from fera_live.formats.profile import read_profile
from fera_live.formats.timeline import read_timeline
from fera_live.formats.track import read_track

TIMELINE = json.dumps(
    {
        "timeline": {
            "left": [{"start_s": 0.5, "end_s": 1.0, "moves": ["step_forward", "hit"], "blade": "6"}],
            "right": [{"start_s": 0.7, "end_s": 0.9, "moves": ["parry"], "blade": "4"}],
        },
        "lamps": {"left": {"state": "off_target", "time_s": 1.25}, "right": {"state": "on", "time_s": 1.18}},
        "contacts_s": [0.85],
        "note": "Zoé's riposte",
    },
    indent=1,
    ensure_ascii=False,
)
TRACK = {"t": np.arange(3) / 30, "xy": np.ones((3, 2, 17, 2))}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("transform", [str, str.upper, str.title, lambda text: text.replace("_", " ")])
def test_read_timeline_any_case_is_normalized(tmp_path, transform, encoding):
    path = tmp_path / "phrase.json"
    path.write_text(transform(TIMELINE), encoding, newline="\r\n")
    timeline, (touch,) = read_timeline(path)
    assert [(segment.moves, segment.blade) for (segment,) in timeline.values()] == [
        (("step_forward", "hit"), "6"),
        (("parry",), "4"),
    ]
    assert touch.lamps == {"left": "off_target", "right": "on"}
    assert touch.time_s == 1.18
    assert touch.contacts_s == (0.85,)


@pytest.mark.parametrize(
    ("original", "replacement", "expected_error"),
    [
        ("contacts_s", "contacts", "has the unknown field 'contacts'; rename it to contacts_s"),
        ("contacts_s", "contacts_t", "rename it to contacts_s"),
        ("blade", "blades", "rename it to blade"),
        ("right", "left", "has the field left twice"),
        ("right", "rihgt", "'rihgt'"),
    ],
)
def test_read_timeline_misspelled_key_raises(tmp_path, original, replacement, expected_error):
    path = tmp_path / "phrase.json"
    path.write_text(TIMELINE.replace(original, replacement), "utf-8")
    with pytest.raises(InputError, match=f"phrase.json: .*{expected_error}"):
        read_timeline(path)


def test_read_lamp_regions_normalizes_case_and_rejects_duplicates(tmp_path):
    path = tmp_path / "lamps.json"
    path.write_text('{"Left_On": [0, 0, 0.5, 1], "RIGHT ON": [0.5, 0, 1, 1]}')
    assert read_lamp_regions(path) == {"left_on": (0, 0, 0.5, 1), "right_on": (0.5, 0, 1, 1)}
    path.write_text(path.read_text().replace("{", '{"left_on": [0, 0, 1, 1], '))
    with pytest.raises(InputError, match="has the field left_on twice"):
        read_lamp_regions(path)


def test_read_track_normalizes_case_and_rejects_misspelling(tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, **TRACK, Lamps=["None", "ON"], Lamp_t=[np.nan, 0.6], Contacts_t=[0.5])
    (touch,) = read_track(path)[1]
    assert touch.lamps == {"left": "none", "right": "on"}
    assert touch.contacts_s == (0.5,)
    np.savez(path, **TRACK, contacts_s=[0.5])
    with pytest.raises(InputError, match="rename it to contacts_t"):
        read_track(path)


def test_read_call_labels_french_locale_parses(tmp_path):
    path = tmp_path / "labels.csv"
    path.write_bytes("\ufeffFile;Label;Time (s)\r\n;;\r\népée.mp4;LEFT;5,25\r\n".encode())
    assert [row[1:4] for row in read_call_labels(path)] == [(tmp_path / "épée.mp4", 5.25, "left")]
    path.write_text("file,label,time\na.mp4,left,5.25\n")
    with pytest.raises(InputError, match="rename it to time_s"):
        read_call_labels(path)


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_read_profile_any_line_ending_parses(tmp_path, line_end):
    path = tmp_path / "piste.toml"
    path.write_text('mirror = true\n\nexposure = "short"\n', "utf-8-sig", newline=line_end)
    assert read_profile(path) == Profile(mirror=True, exposure="short")


@pytest.mark.parametrize(
    ("read_file", "text", "encoding"),
    [
        (read_timeline, TIMELINE, "cp1252"),
        (read_call_labels, "file\tlabel\na.mp4\tleft\n", "utf-16"),
        (read_profile, "mirror = true\n", "utf-16"),
    ],
)
def test_readers_non_utf8_file_raises(tmp_path, read_file, text, encoding):
    path = tmp_path / "saved"
    path.write_text(text, encoding)
    with pytest.raises(InputError, match=f"{re.escape(str(path))}: is not UTF-8 text; save it as"):
        read_file(path)

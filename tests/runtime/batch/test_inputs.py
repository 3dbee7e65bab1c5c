"""Input discovery, chapters, and the player times of slow-motion and concatenated recordings."""

import json
from pathlib import Path

import numpy as np
import pytest

from fera_live.bus.messages import Poses, Touch
from fera_live.core.errors import InputError
from fera_live.formats.timeline import read_timeline
from fera_live.formats.track import write_track
from fera_live.runtime.batch.chapters import group_chapters
from fera_live.runtime.batch.discovery import list_recordings
from tests.support.command import LIVE_OPTIONS, invoke_cli, invoke_cli_expecting_error, invoke_cli_jsonl
from tests.support.videos import concatenate_files, write_recording, write_undecodable_video

REGIONS = {"left_on": [0.1, 0.8, 0.3, 0.9], "right_on": [0.7, 0.8, 0.9, 0.9]}
BOTH_ON = {"left": "on", "right": "on"}
TIMELINE = {
    "timeline": {"left": [{"start_s": 0.5, "end_s": 1.0, "moves": ["lunge", "hit"]}], "right": []},
    "lamps": {"left": {"state": "on", "time_s": 1.0}, "right": {"state": "none"}},
}


def draw_lamps(t):
    """Return the frame at `t`. In each 5 s period, the green lamp lights at 2 s and the red one 0.16 s later."""
    pixels = np.full((180, 320, 3), 60, np.uint8)
    for columns, colour, start_s in ((np.s_[224:288], (40, 240, 30), 2), (np.s_[32:96], (30, 30, 250), 2.16)):
        if start_s <= (t + 1e-6) % 5 < 3.5:
            pixels[144:162, columns] = colour
    return pixels


@pytest.fixture
def options(tmp_path, toy_models):
    lamps = tmp_path / "lamps.json"
    lamps.write_text(json.dumps(REGIONS))
    return "--lamps", lamps, "--weapon", "sabre", "--models", toy_models, "--lm", "none"


def summarize_calls(calls):
    return [(Path(call["source"]).name, call["time_s"], call["lamps"]) for call in calls]


@pytest.mark.parametrize("is_directory", [False, True])
def test_analyze_chapters_split_between_lamps_gives_one_touch(tmp_path, options, is_directory):
    first = write_recording(tmp_path / "GX010001.MP4", 2.08, draw_lamps)
    second = write_recording(tmp_path / "GX020001.MP4", 7, lambda t: draw_lamps(t + 2.08))
    calls = invoke_cli_jsonl("analyze", *([tmp_path] if is_directory else [second, first, second]), *options)
    assert summarize_calls(calls) == [(first.name, 2, BOTH_ON), (second.name, 4.92, BOTH_ON)]


def test_analyze_slow_motion_reports_and_accepts_player_times(tmp_path, options):
    tagged, untagged = (
        write_recording(tmp_path / name, 16, lambda t: draw_lamps(t / 4), tags=tags)
        for name, tags in (("tagged.mp4", {"com.android.capture.fps": "100.0"}), ("untagged.mp4", None))
    )
    assert summarize_calls(invoke_cli_jsonl("analyze", tagged, *options)) == [(tagged.name, 8, BOTH_ON)]
    untagged_calls = invoke_cli_jsonl("analyze", untagged, *options, "--slow-motion", 4)
    assert summarize_calls(untagged_calls) == [(untagged.name, 8, BOTH_ON)]
    manual_calls = invoke_cli_jsonl("analyze", tagged, *options[2:], "--touch", "left=on@14,right=on@14.4")
    assert summarize_calls(manual_calls) == [(tagged.name, 14, BOTH_ON)]
    assert "one touch" in invoke_cli_expecting_error(
        "analyze", untagged, "--slow-motion=4", "--touch=left=on@8", "--touch=right=on@8.64"
    )
    assert invoke_cli("track", untagged, "--slow-motion", 4, "-o", tmp_path / "a.npz", *options[4:6]).returncode == 0
    assert np.load(tmp_path / "a.npz")["t"][-1] == pytest.approx(3.99)


def test_evaluate_calls_slow_motion_labels_are_player_times(tmp_path, toy_models):
    write_recording(tmp_path / "a.mp4", 8, lambda t: draw_lamps(t / 4), tags={"com.android.capture.fps": "100.0"})
    (tmp_path / "labels.csv").write_text("file,time_s,label\na.mp4,7.5,left\n")
    completed = invoke_cli("evaluate", "calls", tmp_path, "--json", "--models", toy_models)
    assert json.loads(completed.stdout)["accuracy"]["of"] == 1


def test_run_slow_motion_option_gives_both_lamps_at_player_time(start_live_process, tmp_path, options):
    path = write_recording(tmp_path / "slow.mp4", 16, lambda t: draw_lamps(t / 4), fps=10)
    process = start_live_process("run", "--source", path, *options, "--slow-motion", 4, "--speed", 0.5)
    assert process.wait_for_exit() == 0
    assert summarize_calls(process.calls)[-1] == (path.name, 8, BOTH_ON)


def test_analyze_joined_streams_finds_and_accepts_touches_in_later_parts(tmp_path, options):
    parts = [write_recording(tmp_path / f"{fps}.ts", 5, draw_lamps, fps) for fps in (25, 50)]
    path = concatenate_files(tmp_path / "joined.ts", parts)
    calls = invoke_cli_jsonl("analyze", path, *options, "--touch", "left=on@9.9")
    assert [call["time_s"] for call in calls] == [2, 7, 9.9]


@pytest.mark.parametrize(
    "expected",
    [
        [("GH010007.MP4", "GH020007.MP4", "GH030007.mp4"), ("GH010008.MP4",)],
        [("GOPR0007.MP4", "GP010007.MP4", "GP020007.MP4"), ("GOPR0008.MP4",)],
        [("GXAA0007.MP4", "GXAA0008.MP4"), ("GXAB0009.MP4",)],
        [("GX010007.MP4",), ("GX030007.MP4", "GX040007.MP4")],
        [("GH010007.MP4",), ("GX020007.MP4",)],
        [("left/GX010007.MP4",), ("right/GX020007.MP4",)],
        [("DJI_0001.MP4",), ("DJI_0002.MP4",)],
    ],
)
def test_group_chapters_joins_only_consecutive_chapters(tmp_path, monkeypatch, grey_video, expected):
    monkeypatch.chdir(tmp_path)
    names = sorted(name for group in expected for name in group)
    for name in names:
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(grey_video.read_bytes())
    assert group_chapters(names) == expected


def test_analyze_unreadable_last_chapter_keeps_earlier_calls(tmp_path, options):
    write_recording(tmp_path / "GX010001.MP4", 4, draw_lamps)
    write_undecodable_video(tmp_path / "GX020001.MP4")
    completed = invoke_cli("analyze", tmp_path, *options)
    assert completed.returncode == 2
    assert completed.stdout.count("GX010001.MP4  2.00 s") == 1
    assert "GX020001.MP4: contains no frame" in completed.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ("analyze",),
        ("analyze", "--touch", "left=on@0.5"),
        ("analyze", "--jobs", "2", "--save"),
        ("moves",),
        ("track", "-o", "a.npz"),
        ("run", *LIVE_OPTIONS, "--duration", "1", "--source"),
        ("bench", "--source"),
    ],
)
def test_cli_undecodable_video_exits_2(tmp_path, monkeypatch, toy_models, arguments):
    monkeypatch.chdir(tmp_path)
    path = write_undecodable_video(tmp_path / "blank.mp4")
    assert "blank.mp4: contains no frame" in invoke_cli_expecting_error(*arguments, path, "--models", toy_models)


@pytest.fixture
def mixed_directory(tmp_path):
    directory = tmp_path / "day"
    ignored = "._b.MOV", ".trash/c.mp4", "notes.txt", "s/history.sqlite", "s/clips/1.mp4", "s/tracks/1.npz"
    for name in ("b.MOV", "pools/a.mp4", "broken.json", "s/learnt/foil/1-weighing.json", *ignored):
        (directory / name).parent.mkdir(exist_ok=True, parents=True)
        (directory / name).touch()
    poses = [Poses(t, np.zeros((2, 17, 2)), np.ones((2, 17)), 0) for t in np.arange(30) / 30]
    write_track(directory / "b.npz", poses)
    write_track(directory / "pools/a.npz", poses, Touch.from_hits({"left": ("on", 0.5)}))
    (directory / "lamps.json").write_text(json.dumps(REGIONS))
    (directory / "phrase.json").write_text(json.dumps(TIMELINE))
    return directory


@pytest.mark.parametrize(
    ("video_option", "expected", "skipped"),
    [
        (None, ["b.MOV", "broken.json", "phrase.json", "pools/a.mp4", "pools/a.npz"], ["b.npz", "lamps.json"]),
        ("--save", ["b.MOV", "pools/a.mp4"], ["b.npz", "lamps.json", "broken.json", "phrase.json", "a.npz"]),
    ],
)
def test_list_recordings_mixed_directory_skips_none_silently(mixed_directory, caplog, video_option, expected, skipped):
    names = list_recordings(["x.json", str(mixed_directory)], video_option)
    assert names == ["x.json", *(str(mixed_directory / name) for name in expected)]
    assert [name for name in skipped if name in caplog.text] == skipped


def test_list_recordings_empty_directory_raises(tmp_path):
    with pytest.raises(InputError, match="the directory contains no video"):
        list_recordings([str(tmp_path)])


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("field", ["timeline", "lamps"])
def test_read_timeline_missing_side_raises(tmp_path, field, side):
    content = TIMELINE | {field: {name: value for name, value in TIMELINE[field].items() if name != side}}
    path = tmp_path / "phrase.json"
    path.write_text(json.dumps(content))
    with pytest.raises(InputError, match=f'{field} has no "{side}"'):
        read_timeline(path)

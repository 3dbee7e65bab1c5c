"""Tests the reading of lamps from marked regions, and the tracking of a filmed box."""

import json
from itertools import cycle, islice

import cv2
import numpy as np
import pytest
from msgspec.structs import replace

from benchmarks.synthetic_box_video import CONDITIONS, SyntheticBoxVideo
from fera_live.analysis.touch.hit_detection_stage import HitDetectionStage
from fera_live.analysis.touch.stage import TouchStage
from fera_live.bus.messages import Frame, LampVisibility, ProfileChanged, Touch
from fera_live.bus.stage import run_stages
from fera_live.core.piste_profile import Profile
from fera_live.runtime import stage_factory
from fera_live.sources.camera.video_reader import VideoReader
from tests.support.fake_camera import LAMP_REGIONS
from tests.support.lamps import SKIN, get_overlay_regions, move_camera, read_lamps, read_touches, render_overlay

REGIONS = get_overlay_regions("2025")
COLOUR_REGIONS = {name: REGIONS[name] for name in ("left_on", "right_on")}


@pytest.mark.parametrize("condition", [condition for condition in CONDITIONS if condition != "fencer in front"])
@pytest.mark.parametrize("seed", [1, 3])
def test_reader_filmed_box_reads_all_four_lamps(condition, seed):
    box = SyntheticBoxVideo(seed, condition)
    assert box.classify_result(read_touches(box.render_frames(), box.regions)) == "right"


@pytest.mark.parametrize("layout", ["2019", "2025", "other"])
def test_reader_white_on_pale_background_is_off_target(layout):
    frames = render_overlay(layout, {"right_on": 1.5, "left_off_target": 1.75}, shades=(185, 230))
    assert read_lamps(frames, get_overlay_regions(layout)) == [("off_target", "on")]


def test_reader_hand_behind_overlay_is_not_red():
    def draw_hand(image, t):
        cv2.ellipse(image, (170, round(460 - 130 * min(1, t))), (70, 35), 0, 0, 360, SKIN, -1)

    assert read_lamps(render_overlay("2025", {"right_on": 1.5}, draw_behind=draw_hand), REGIONS) == [("none", "on")]


@pytest.mark.parametrize(("weapon", "expected"), [("foil", ("unknown", "off_target")), ("sabre", ("none", "unknown"))])
def test_reader_white_in_coloured_region_is_not_colour(weapon, expected):
    frames = list(render_overlay("2025", {}))
    for frame in frames[40:90]:
        frame.pixels[326:332, 366:574] = 255
    assert read_lamps(frames, COLOUR_REGIONS, weapon) == [expected]


def test_reader_shared_region_reads_white_and_colour():
    frames = list(render_overlay("2025", {"left_on": 1.5}))
    for frame in frames[40:90]:
        frame.pixels[326:332, 366:574] = 255
    shared_regions = COLOUR_REGIONS | {f"{side}_off_target": REGIONS[f"{side}_on"] for side in ("left", "right")}
    assert read_lamps(frames, shared_regions) == [("on", "off_target")]


@pytest.mark.parametrize(("weapon", "expected", "colour_dark"), [("foil", "unknown", ("left",)), ("sabre", "none", ())])
def test_reader_unmarked_white_is_unknown_at_foil_only(weapon, expected, colour_dark):
    (touch,) = read_touches(render_overlay("2025", {"right_on": 1.5}), COLOUR_REGIONS, weapon)
    assert touch.lamps == {"left": expected, "right": "on"}
    assert touch.colour_dark_sides == colour_dark


@pytest.mark.parametrize(
    ("onsets_s", "duration_s", "expected"),
    [
        ({"left_on": -0.1, "right_on": 0.15}, 2, "unknown"),
        ({"right_on": 1.5}, 1.75, "unknown"),
        ({"right_on": 1.5}, 2, "none"),
    ],
)
def test_reader_file_cut_inside_lockout_is_unknown(onsets_s, duration_s, expected):
    assert read_lamps(render_overlay("2025", onsets_s, duration_s=duration_s), REGIONS) == [(expected, "on")]


@pytest.mark.parametrize("interruption", ["cut", "gap", "freeze"])
def test_reader_video_interrupted_inside_lockout_is_unknown(interruption):
    frames = list(render_overlay("2025", {"right_on": 1.5, "left_off_target": 1.75}, duration_s=5))
    before, after = frames[:42], frames[100:]
    middle = {
        "cut": [replace(frame, pixels=unlit.pixels) for frame, unlit in zip(frames[42:100], cycle(after))],
        "gap": [],
        "freeze": [replace(frame, pixels=before[-1].pixels) for frame in frames[42:100]],
    }[interruption]
    assert read_lamps([*before, *middle, *after], REGIONS) == [("unknown", "on")]


def test_reader_lamps_hidden_since_first_frame_are_unknown():
    box = SyntheticBoxVideo(2, "plain", [("on", "on")])
    frames = list(box.render_frames())
    for frame in frames:
        frame.pixels[10:, 60 : round(320 * box.regions["left_off_target"][2]) + 1] = 205
    assert read_lamps(frames, box.regions) == [("unknown", "on")]


@pytest.mark.parametrize("seed", [2, 5])
def test_reader_dark_lamp_behind_fencer_is_unknown(seed):
    box = SyntheticBoxVideo(seed, "plain", [("on", "none")])
    touch_s = box.touches[0].time_s
    x1 = round(320 * box.regions["right_off_target"][0]) - 1
    frames = list(box.render_frames())
    for frame in frames:
        if -0.3 < frame.t - touch_s < 0.6:
            frame.pixels[10:, x1 : x1 + 45] = 215
    assert read_lamps(frames, box.regions) == [("on", "unknown")]


def test_reader_lamp_revealed_by_fencer_is_untimed():
    box = SyntheticBoxVideo(2, "plain", [("on", "none")])
    frames = list(box.render_frames())
    for frame in frames:
        if -0.5 < frame.t - box.touches[0].time_s < 0.6:
            frame.pixels[10:, 70:230] = 215
    (touch,) = read_touches(frames, box.regions)
    assert touch.lamps["left"] == "on"
    assert touch.untimed


CAMERA_MOVES = {
    "bump": lambda t: np.array([12, -7]) * (t > 2),
    "bump by one lamp": lambda t: np.array([-14, 0]) * (t > 2),
    "pan": lambda t: np.array([-11 * t, 2 * t]),
}


@pytest.mark.parametrize("move", CAMERA_MOVES)
def test_tracker_camera_moves_regions_follow(move):
    box = SyntheticBoxVideo(4, "plain", [("off_target", "on")])
    assert (
        box.classify_result(read_touches(move_camera(box.render_frames(), CAMERA_MOVES[move]), box.regions)) == "right"
    )


@pytest.mark.parametrize("interruption", ["profile saved", "outage"])
def test_tracker_interrupted_after_bump_keeps_shift(interruption):
    box = SyntheticBoxVideo(4, "plain", [("off_target", "on")])
    frames = list(move_camera(box.render_frames(), lambda t: np.array([12, -7]) * (t > 1)))
    if interruption == "outage":
        messages = [replace(frame, t=frame.t + 10 * (frame.t > 2)) for frame in frames]
    else:
        messages = [*frames[:50], ProfileChanged("saved", Profile(lamps=box.regions, exposure="short")), *frames[50:]]
    assert read_lamps(messages, box.regions) == [("off_target", "on")]


@pytest.mark.parametrize(("shift", "expected_lamps"), [((12, -7), [("off_target", "on")]), ((260, 0), [])])
def test_tracker_camera_moved_between_processes_finds_box_or_reports_it_lost(shift, expected_lamps):
    box = SyntheticBoxVideo(4, "plain", [("off_target", "on")])
    list(run_stages([HitDetectionStage(box.regions, source_key="piste")], islice(box.render_frames(), 3)))
    moved_frames = move_camera(box.render_frames(), lambda _: np.array(shift))
    outputs = list(run_stages([HitDetectionStage(box.regions, source_key="piste"), TouchStage()], moved_frames))
    assert [tuple(touch.lamps.values()) for touch in outputs if isinstance(touch, Touch)] == expected_lamps
    assert {message.is_box_lost for message in outputs if isinstance(message, LampVisibility)} == {not expected_lamps}


def test_reader_white_region_on_white_background_is_unknown():
    frames = render_overlay("2019", {"right_on": 1.5}, shades=(245, 255))
    assert read_lamps(frames, get_overlay_regions("2019")) == [("unknown", "on")]


def test_tracker_box_out_of_view_is_lost_until_it_returns():
    box = SyntheticBoxVideo(4, "plain", [("on", "none")])
    frames = move_camera(box.render_frames(), lambda t: np.array([260, 0]) * (1 < t < 2))
    outputs = list(run_stages(stage_factory.create_touch_stages(box.regions, ()), frames))
    lost_s = [message.t for message in outputs if isinstance(message, LampVisibility) and message.is_box_lost]
    assert min(lost_s) == pytest.approx(1, abs=0.1)
    assert max(lost_s) == pytest.approx(2, abs=0.1)


def test_tracker_box_occluded_at_start_keeps_regions():
    box = SyntheticBoxVideo(4, "plain", [("on", "off_target")])
    frames = list(box.render_frames())
    for frame in frames[:60]:
        x = round(320 * box.regions["left_on"][0]) + 20 + round(50 * frame.t)
        cv2.ellipse(frame.pixels, (x, 90), (24, 70), 0, 0, 360, (225, 225, 225), -1)
    assert box.classify_result(read_touches(frames, box.regions)) == "right"


def test_tracker_plain_wall_is_not_lost_when_lamp_lights():
    images = [np.full((360, 640, 3), 70, np.uint8) for _ in range(45)]
    for index, image in enumerate(images):
        image[144:180, 512:576] = (40, 230, 30) if index >= 20 else 40
    frames = [Frame(index / 15, image, (640, 360)) for index, image in enumerate(images)]
    assert read_lamps(frames, LAMP_REGIONS) == [("none", "on")]


def test_reader_resolution_change_keeps_regions():
    frames = (
        Frame(frame.t, cv2.resize(frame.pixels, (1280, 720)), (1280, 720)) if frame.t > 1 else frame
        for frame in render_overlay("2025", {"right_on": 1.5})
    )
    assert read_lamps(frames, REGIONS) == [("none", "on")]


@pytest.mark.parametrize(("number", "left"), [(1, "off_target"), (2, "on"), (3, "off_target")])
def test_reader_real_foil_reads_white_and_colour(shared_directory, number, left):
    directory = shared_directory / "data/foil-videos"
    regions = json.loads((directory / "lamps.json").read_text())
    assert read_lamps(VideoReader(directory / f"foil-{number}.mp4").read_frames(), regions) == [(left, "on")]


def test_tracker_real_box_bumped_reads_both_lamps(shared_directory):
    regions = json.loads((shared_directory / "data/faults/camera-bump.json").read_text())
    (touch,) = read_touches(
        VideoReader(shared_directory / "data/faults/camera-bump.mp4").read_frames(), regions, "sabre"
    )
    assert touch.time_s == pytest.approx(2.13, abs=0.05)
    assert touch.lamps == {"left": "on", "right": "on"}

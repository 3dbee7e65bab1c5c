"""Tests the location of lamps in a recording with no marked regions."""

import json

import cv2
import numpy as np
import pytest
from msgspec.structs import replace

from benchmarks.synthetic_box_video import SyntheticBoxVideo
from fera_live.analysis.touch.lamp_locator import LampsNotFoundError, find_lamps
from fera_live.sources.camera.video_reader import VideoReader
from tests.support.command import invoke_cli_expecting_error, invoke_cli_jsonl
from tests.support.lamps import move_camera, read_lamps, render_overlay


def find_and_read_lamps(frames, weapon="foil"):
    frames = list(frames)
    return read_lamps(frames, find_lamps(frames), weapon)


@pytest.mark.parametrize("layout", ["2019", "2025", "other"])
@pytest.mark.parametrize("shades", [(30, 150), (185, 220)], ids=["dark", "pale"])
def test_locator_overlay_with_white_and_colour_finds_both(layout, shades):
    frames = render_overlay(layout, {"left_on": 1.5, "right_off_target": 1.7}, shades)
    assert find_and_read_lamps(frames) == [("on", "off_target")]


@pytest.mark.parametrize("layout", ["2019", "2025", "other"])
def test_locator_overlay_with_lone_white_finds_four_lamps(layout):
    frames = list(render_overlay(layout, {"left_off_target": 1.5}))
    regions = find_lamps(frames)
    assert len(regions) == 4
    assert read_lamps(frames, regions) == [("off_target", "none")]


@pytest.mark.parametrize(("layout", "expected"), [("2019", "none"), ("2025", "none"), ("other", "unknown")])
def test_locator_unlit_white_is_located_only_in_known_layouts(layout, expected):
    assert find_and_read_lamps(render_overlay(layout, {"right_on": 1.5})) == [(expected, "on")]


@pytest.mark.parametrize("lamps", [("off_target", "none"), ("none", "on"), ("on", "on"), ("on", "off_target")])
def test_locator_box_with_visible_lenses_finds_four_lamps(lamps):
    assert find_and_read_lamps(SyntheticBoxVideo(0, "plain", [lamps]).render_frames()) == [lamps]


def test_locator_bumped_box_gives_regions_on_first_frame():
    box = SyntheticBoxVideo(0, "plain", [("on", "off_target"), ("off_target", "on")])
    frames = move_camera(box.render_frames(), lambda t: np.array([9, 4]) * (t > 7))
    assert find_and_read_lamps(frames) == [("on", "off_target"), ("off_target", "on")]


@pytest.mark.parametrize("scale", [0.9, 0.96])
def test_locator_rescaled_known_overlay_measures_its_white(scale):
    transform = np.array([[scale, 0, 320 * (1 - scale)], [0, scale, 360 * (1 - scale) * 0.8]])
    frames = render_overlay("2025", {"right_on": 1.5, "left_off_target": 1.7})
    rescaled = (replace(frame, pixels=cv2.warpAffine(frame.pixels, transform, frame.size)) for frame in frames)
    assert find_and_read_lamps(rescaled) == [("off_target", "on")]


def test_locator_white_bar_with_small_coloured_lamp_finds_both():
    frames = list(render_overlay("other", {"left_off_target": 1.5}))
    for frame in frames[40:88]:
        frame.pixels[284:296, 354:366] = (30, 235, 40)
    assert find_and_read_lamps(frames) == [("off_target", "on")]


def test_locator_nothing_lights_raises():
    with pytest.raises(LampsNotFoundError, match="no pair"):
        find_lamps(render_overlay("2025", {}))


@pytest.mark.slow
def test_locator_real_clips_never_misreads_a_lamp(shared_directory):
    found_count = 0
    for name, clip in json.loads((shared_directory / "data/clips/clips.json").read_text()).items():
        if clip.get("touches") and clip["weapon"] != "epee":
            try:
                touches = find_and_read_lamps(
                    VideoReader(shared_directory / "data/clips" / name).read_frames(), clip["weapon"]
                )
            except LampsNotFoundError:
                continue
            found_count += 1
            for (left, right), expected in zip(touches, clip["touches"], strict=True):
                assert left in (expected["left"], "unknown"), name
                assert right in (expected["right"], "unknown"), name
    assert found_count >= 15


def test_analyze_real_foil_without_options_reads_white(shared_directory, toy_models):
    (call,) = invoke_cli_jsonl(
        "analyze", shared_directory / "data/foil-videos/foil-1.mp4", "--models", toy_models, "--lm", "none"
    )
    assert call["lamps"] == {"left": "off_target", "right": "on"}
    assert call["point"] == "unknown"


def test_analyze_without_lamps_says_how_to_mark_them(grey_video, toy_models):
    assert "mark the lamps with --lamps" in invoke_cli_expecting_error("analyze", grey_video, "--models", toy_models)

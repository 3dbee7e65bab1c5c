"""A two-lamp phrase gets the same call in every container, codec, orientation and frame rate."""

import json
from fractions import Fraction
from functools import cache, lru_cache

import cv2
import numpy as np
import pytest

from fera_live.sources.simulator.bout import simulate_bout
from fera_live.sources.simulator.demo import DEMO_CAMERA
from fera_live.sources.simulator.phrase_scripts import COMMON_SCRIPTS
from fera_live.sources.simulator.render import LAMP_REGIONS, render_bout
from tests.support.command import invoke_cli
from tests.support.videos import invert_display_transform, make_hdr_options, make_interlaced_options, write_camera_video

pytestmark = pytest.mark.slow

TOUCH_TIME_S = 7.5  # longer than the span in which poses are estimated, so that the decoder skips the start
DURATION_S = 8.5


@cache
def render_phrase():
    """Return the ground truth, and the images at 120 fps, encoded as PNG to save memory."""
    bout = simulate_bout(3, COMMON_SCRIPTS[:1], fps=120)
    (ground_truth,) = bout.phrases
    frames = render_bout(
        bout, DEMO_CAMERA, lambda t: not 0 <= t - ground_truth.touch.time_s + TOUCH_TIME_S < DURATION_S + 0.1
    )
    return ground_truth, [cv2.imencode(".png", frame.pixels)[1] for frame in frames]


def create_image_source(*size):
    def draw_image(t):
        image = cv2.imdecode(render_phrase()[1][max(0, round(120 * t))], cv2.IMREAD_COLOR)
        return cv2.resize(image, size, interpolation=cv2.INTER_AREA)

    return draw_image


def make_frame_times(fps, start_s=0):
    return np.arange(round(start_s * fps), round(DURATION_S * fps)) / fps


def make_rotation_options(degrees, is_mirrored):
    return {
        "draw_image": lambda t: invert_display_transform(DEFAULT_IMAGE_SOURCE(t), degrees, is_mirrored),
        "display_transform": (degrees, is_mirrored),
    }


DEFAULT_IMAGE_SOURCE = lru_cache(300)(create_image_source(640, 360))  # holds one video at 30 fps
UNEVEN_TIMES_S = np.cumsum([0, *np.random.default_rng(0).choice([1 / 60, 1 / 30, 1 / 20], 400)])
VIDEO_OPTIONS = {
    **{f"rotated {degrees}.mov": make_rotation_options(degrees, False) for degrees in (90, 180, 270)},
    **{f"mirrored {degrees}.mp4": make_rotation_options(degrees, True) for degrees in (0, 90, 180, 270)},
    "variable rate.mp4": {"times_s": UNEVEN_TIMES_S[UNEVEN_TIMES_S < DURATION_S]},
    "hevc.mov": {"codec": "libx265"},
    "10-bit.mp4": {"pixel_format": "yuv420p10le"},
    "hlg.mov": make_hdr_options(DEFAULT_IMAGE_SOURCE, "hlg"),
    "pq.mp4": make_hdr_options(DEFAULT_IMAGE_SOURCE, "pq"),
    "4K.mp4": {"draw_image": create_image_source(3840, 2160)},
    "120 fps.mov": {"times_s": make_frame_times(120)},
    "1080i.mts": make_interlaced_options(create_image_source(1440, 1080)) | {"sample_aspect_ratio": Fraction(4, 3)},
    "odd size.mkv": {"draw_image": create_image_source(641, 361), "pixel_format": "yuv444p"},
    "wide pixels.mp4": {"draw_image": create_image_source(480, 360), "sample_aspect_ratio": Fraction(4, 3)},
    "late start.mkv": {"times_s": make_frame_times(30) + 100, "draw_image": lambda t: DEFAULT_IMAGE_SOURCE(t - 100)},
    "late start.mts": {"times_s": make_frame_times(30) + 100, "draw_image": lambda t: DEFAULT_IMAGE_SOURCE(t - 100)},
    "edit list.mov": {"times_s": make_frame_times(30, start_s=-1.5), "options": {"g": "60"}},
    "vp9.webm": {"codec": "libvpx-vp9"},
    "h264.avi": {},
    "mjpeg.avi": {"codec": "mjpeg", "pixel_format": "yuvj422p"},
    "cover art.mkv": {"has_cover_art": True},
    "Zoé à l'épée 100%.MP4": {},
}


def analyze_video(path):
    """Return the video's only call, and the lines of stderr that contain its name."""
    lamps_path = path.with_name("lamps.json")
    lamps_path.write_text(json.dumps(LAMP_REGIONS))
    result = invoke_cli("analyze", path, "--lamps", lamps_path, "--models", "built-in", "--jsonl")
    assert result.returncode == 0, result.stderr
    (call,) = map(json.loads, result.stdout.splitlines())
    return call, [line for line in result.stderr.splitlines() if path.name in line]


def assert_matches_ground_truth(call):
    ground_truth = render_phrase()[0]
    assert ground_truth.touch.lamps == {"left": "on", "right": "on"}
    assert call["lamps"] == ground_truth.touch.lamps
    assert call["time_s"] == pytest.approx(TOUCH_TIME_S, abs=2 / 30)
    assert call["priority"] == ground_truth.priority
    assert call["lean"] == ground_truth.priority
    assert call["point"] == ground_truth.priority


@pytest.mark.parametrize("name", ["clean.mp4", *VIDEO_OPTIONS])
def test_analyze_any_encoding_gives_same_call(tmp_path, name):
    options = {"times_s": make_frame_times(30), "draw_image": DEFAULT_IMAGE_SOURCE} | VIDEO_OPTIONS.get(name, {})
    call, warnings = analyze_video(write_camera_video(tmp_path / name, **options))
    assert_matches_ground_truth(call)
    assert not warnings


@pytest.mark.parametrize("name", ["cut.mkv", "cut.mts", "cut.avi"])
def test_analyze_truncated_file_gives_call_and_one_warning(tmp_path, name):
    path = write_camera_video(tmp_path / name, make_frame_times(30), DEFAULT_IMAGE_SOURCE)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * 0.95) | 1])
    call, (warning,) = analyze_video(path)
    assert_matches_ground_truth(call)
    assert "cut off" in warning

"""`analyze` and `run` report when each hit occurred in the video, as well as when the overlay lit."""

import json

import pytest

from tests.analysis.timing.broadcast import FPS, OVERLAY, draw_frame
from tests.support.command import invoke_cli_expecting_error, invoke_cli_jsonl, wait_until
from tests.support.videos import write_video


@pytest.fixture(scope="module")
def broadcast_arguments(tmp_path_factory, toy_models):
    """Two touches with an overlay that trails by 0.48 s. The box in the scene lights only at the second."""
    directory = tmp_path_factory.mktemp("broadcast")
    lamps_path = directory / "lamps.json"
    lamps_path.write_text(json.dumps(OVERLAY))
    times_s = [index / FPS for index in range(6 * FPS)]
    video = write_video(directory / "bout.mp4", times_s, lambda t: draw_frame(t, [4.52], [1.6, 5.0]))
    return video, "--lamps", lamps_path, "--weapon", "sabre", "--models", toy_models, "--lm", "none"


@pytest.mark.parametrize(
    ("options", "delay_s"), [((), -0.5), (("--camera-delay", 0), 0), (("--camera-delay", 0.25), 0.25)]
)
def test_analyze_overlay_reports_both_times(broadcast_arguments, options, delay_s):
    calls = invoke_cli_jsonl("analyze", *broadcast_arguments, *options)
    assert [call["time_s"] for call in calls] == pytest.approx([1.6, 5.0], abs=0.01)
    assert [call["hit_time_s"] for call in calls] == pytest.approx([1.6 + delay_s, 5.0 + delay_s], abs=0.03)


@pytest.mark.parametrize("delay", ["2.1", "-1.5", "nan"])
def test_analyze_camera_delay_out_of_range_is_refused(broadcast_arguments, delay):
    error_message = invoke_cli_expecting_error("analyze", *broadcast_arguments, "--camera-delay", delay)
    assert "--camera-delay: must be from -1 to 2" in error_message


@pytest.mark.parametrize(("options", "expected"), [((), [1.6, 4.5]), (("--camera-delay", -0.3), [1.3, 4.7])])
def test_run_overlay_reports_hit_time(start_live_process, broadcast_arguments, options, expected):
    live_process = start_live_process("run", "--source", *broadcast_arguments, *options)
    wait_until(lambda: len(live_process.calls) == 2)
    assert [call["hit_time_s"] for call in live_process.calls] == pytest.approx(expected, abs=0.05)


@pytest.mark.slow
def test_analyze_real_foil_reports_the_hit_on_the_box(shared_directory, toy_models):
    directory = shared_directory / "data/foil-videos"
    videos = sorted(directory.glob("foil-?.mp4"))
    calls = invoke_cli_jsonl(
        "analyze", *videos, "--lamps", directory / "lamps.json", "--models", toy_models, "--lm", "none"
    )
    assert [call["hit_time_s"] for call in calls] == pytest.approx([2.5] * 3, abs=0.15)

"""Runs `fera-live bench` on a looped clip, with the referee's page open in Chromium on the same cores.

python -m benchmarks.live CLIP.mp4 MODELS LAMPS.json [--minutes 5] [--steered-by TRAINED] [--int8] [--no-browser]

The page's timestamps are those at which it paints the lamp, the call, and the replay's second frame.
`--steered-by` replaces the timed model's poses with those of TRAINED; see `benchmarks.recorded_poses`.
"""

import contextlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from fera_live.analysis.model_selection.selection import InferenceConfig
from fera_live.bus.stage import Stage
from fera_live.runtime import stage_factory

RECORDED_POSES_VARIABLE = "FERA_LIVE_BENCHMARK_POSES"
OBSERVE_PAINTS = """() => {
    window.paintTimes = { lamp: [], call: [], replay: [] };
    const recordPaint = (event) => requestAnimationFrame(() => paintTimes[event].push(Date.now() / 1000));
    let isCallPending = false;
    new MutationObserver(() => {
        const litLamp = point.textContent === "…" && document.querySelector(".lamp.lit");
        if (litLamp && !isCallPending) recordPaint("lamp");
        if (isCallPending && point.textContent !== "…") recordPaint("call");
        isCallPending = Boolean(litLamp);
    }).observe(document.body, { subtree: true, childList: true, attributes: true });
    replay.addEventListener("loadstart", () =>
        replay.requestVideoFrameCallback(() => replay.requestVideoFrameCallback(() => recordPaint("replay"))));
}"""


def _create_recorded_pose_stage(inference_config: InferenceConfig) -> Stage:
    from benchmarks.recorded_poses import RecordedPoseStage

    return RecordedPoseStage(inference_config, dict(np.load(os.environ[RECORDED_POSES_VARIABLE])))


# Each spawned worker imports the main module again, so this also patches the pose process.
if RECORDED_POSES_VARIABLE in os.environ:
    stage_factory.create_pose_stage = _create_recorded_pose_stage


def main(
    clip: Path,
    models: Path,
    lamps: Path,
    minutes: float = 2,
    steered_by: Path | None = None,
    int8: bool = False,
    browser: bool = True,
    plot: Path | None = None,
    json: Path | None = None,
) -> None:
    from unittest import mock

    import msgspec
    from playwright.sync_api import sync_playwright

    from benchmarks.clips import loop_clip
    from benchmarks.recorded_poses import record_poses
    from fera_live.analysis.model_selection.benchmark import render_samples
    from fera_live.analysis.model_selection.int8 import quantise_pose_model
    from fera_live.analysis.model_selection.paths import resolve_pose_models
    from fera_live.core.clock import get_monotonic_time
    from fera_live.core.piste_profile import Profile
    from fera_live.formats.lamp_regions import read_lamp_regions
    from fera_live.runtime.live.bench import BENCHMARK_MESSAGE_TYPES, connect_websocket_page, measure_session
    from fera_live.runtime.live.bench_report import plot_benchmark, print_benchmark
    from fera_live.runtime.live.session import LiveSession, open_session
    from fera_live.runtime.live.settings import LiveSettings

    def open_browser_page(session: LiveSession) -> Callable[[], dict[str, list[float]]]:
        page.goto(session.access.list_urls(session.access.referee_token)[0])
        page.wait_for_selector("#point:has-text('Waiting')")
        page.evaluate(OBSERVE_PAINTS)
        clock_offset_s = time.time() - get_monotonic_time()
        return lambda: {
            event: [t - clock_offset_s for t in times] for event, times in page.evaluate("paintTimes").items()
        }

    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        looped_path = directory / "looped.mp4"
        loop_clip(clip, looped_path, 60 * minutes + 10)
        if steered_by:
            poses_path = directory / "poses.npz"
            np.savez(poses_path, allow_pickle=False, **record_poses(clip, steered_by))
            os.environ[RECORDED_POSES_VARIABLE] = str(poses_path)
        if int8:  # forced, because model selection rejects INT8 for random weights
            os.environ["XDG_CACHE_HOME"] = str(directory)
            detector, (pose, *_) = resolve_pose_models(models)
            quantise_pose_model(pose, render_samples())
            inference_config = InferenceConfig(detector, pose, "int8", "forced by the benchmark")
            stack.enter_context(
                mock.patch("fera_live.runtime.live.resources.select_inference_config", return_value=inference_config)
            )
        if browser:
            chromium = stack.enter_context(sync_playwright()).chromium
            browser_process = chromium.launch(
                executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
            )
            page = browser_process.new_page(viewport={"width": 1180, "height": 820})
        settings = LiveSettings(looped_path, Profile(lamps=read_lamp_regions(lamps)), models=models)
        with open_session(settings, "127.0.0.1", 0, BENCHMARK_MESSAGE_TYPES) as session:
            result = measure_session(session, 60 * minutes, open_browser_page if browser else connect_websocket_page)
    print_benchmark(result)
    if plot:
        plot_benchmark(result, plot)
    if json:
        json.write_bytes(msgspec.json.encode(result))


if __name__ == "__main__":
    import typer

    typer.run(main)

"""`engines`: builds GPU engines, benchmarks the inference back ends, and calibrates INT8 models."""

import contextlib
import sys
from pathlib import Path
from typing import Annotated

import typer

from fera_live.cli import options
from fera_live.cli.output import print_result, print_status
from fera_live.core.errors import InputError, require_extra

app = typer.Typer(help="Make the networks faster on this machine.")


@app.command("build")
def build_engines(models: options.Models = None) -> None:
    """Build the GPU's engines and time every back end afresh, so that `run` need not."""
    from fera_live.analysis.model_selection.benchmark_cache import clear_benchmark_cache
    from fera_live.analysis.model_selection.paths import resolve_pose_models
    from fera_live.analysis.model_selection.selection import select_inference_config

    model_paths = resolve_pose_models(models)
    clear_benchmark_cache()
    print_result(select_inference_config(model_paths).description)


@app.command("calibrate")
def calibrate_models(
    videos: Annotated[list[Path], typer.Argument(metavar="VIDEO...", help="Fencing, filmed as you will film it.")],
    models: options.Models = None,
) -> None:
    """Calibrate the pose models for INT8 on your own footage. Later runs use it where it is faster."""
    require_extra("int8", "INT8 needs NNCF", "nncf")
    from fera_live.analysis.model_selection import int8
    from fera_live.analysis.model_selection.benchmark import MAX_DISPLACEMENT, MAX_SCORE_DIFFERENCE, KeypointDeviation
    from fera_live.analysis.model_selection.paths import resolve_pose_models
    from fera_live.analysis.model_selection.selection import InferenceConfig, select_inference_config
    from fera_live.runtime import stage_factory
    from fera_live.sources.camera.video_reader import VideoReader

    opened_videos = [VideoReader(path) for path in videos]
    model_paths = resolve_pose_models(models)
    inference_config = InferenceConfig(model_paths.detector, model_paths.poses[-1], "cpu", "")
    samples = int8.collect_samples(
        (video.read_frames() for video in opened_videos), lambda: stage_factory.create_pose_stage(inference_config)
    )
    if len(samples) < int8.MIN_SAMPLES:
        counts = f"{len(samples)} sampled frames show both fencers, and {int8.MIN_SAMPLES} are required"
        raise InputError(f"{videos[0]}: {counts}; give a few seconds more of fencing")
    for pose in model_paths.poses:
        print_status(f"Calibrating {pose.name} on {len(samples)} frames.")
        with contextlib.redirect_stdout(sys.stderr):  # NNCF's progress bars
            keypoint_error = int8.calibrate_pose_model(pose, samples)
        tolerance = KeypointDeviation(MAX_DISPLACEMENT, MAX_SCORE_DIFFERENCE)
        verdict = "kept" if keypoint_error.is_within_tolerance else f"not kept, as the limit is {tolerance}"
        print_result(f"{pose.name}: INT8 moves its joints by {keypoint_error} at the median; {verdict}")
    print_result(select_inference_config(model_paths).description)

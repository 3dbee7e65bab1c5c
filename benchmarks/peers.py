"""Times the path from a frame to both fencers' poses, against rtmlib and the paper's stack.

python -m benchmarks.peers CLIP.mp4 TRAINED RTMPOSE [--openmmlab PYTHON] [--json OUT.json]

TRAINED holds the detector that all pipelines but the paper's use, and the pose model whose recorded poses drive
tracking. RTMPOSE holds the timed networks: pose-t.onnx, pose-s.onnx and pose-m.onnx. fera-live runs its whole pose
stage, including fencer selection; the peers are given the two boxes. Requires `pip install --no-deps rtmlib tqdm`.
"""

import contextlib
import io
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import msgspec
import numpy as np
import typer

from benchmarks.recorded_poses import RecordedPoseStage, record_poses
from fera_live.analysis.model_selection import int8
from fera_live.analysis.model_selection.benchmark import PoseSample
from fera_live.analysis.model_selection.paths import SHIPPED_POSE, resolve_pose_models
from fera_live.analysis.model_selection.selection import InferenceConfig
from fera_live.analysis.pose.stage import STABLE_INTERVAL_S
from fera_live.bus.messages import Frame
from fera_live.core.types import Array
from fera_live.runtime import stage_factory
from fera_live.sources.camera.video_reader import VideoReader

ROUND_COUNT = 3
BUILT_IN = InferenceConfig(SHIPPED_POSE.detector, SHIPPED_POSE.poses[0], "fp32", "")

Pipeline = Callable[[Frame, Array], object]  # takes a frame and its recorded fencers, shape (2, 17, 2)
PipelineFactory = Callable[[], Pipeline]


def compute_boxes(fencers: Array) -> Array:
    """Return each fencer's bounding box, padded by 20 px, with shape (2, 4)."""
    return np.hstack([np.nanmin(fencers, 1) - 20, np.nanmax(fencers, 1) + 20])


def create_recorded_pipeline(inference_config: InferenceConfig, recorded: dict[str, Array]) -> Pipeline:
    stage = RecordedPoseStage(inference_config, recorded)
    return lambda frame, _: list(stage.handle_message(frame))


def create_built_in_pipeline() -> Pipeline:
    stage = stage_factory.create_pose_stage(BUILT_IN)
    return lambda frame, _: list(stage.handle_message(frame))


def create_built_in_estimator() -> Pipeline:
    _, estimate = stage_factory.load_pose_networks(BUILT_IN)
    return lambda frame, fencers: list(estimate(frame.pixels, list(compute_boxes(fencers))))


def create_rtmlib_pipeline(detector: Path, pose: Path, backend: str, detection_interval: int) -> Pipeline:
    """Detect once per `detection_interval` frames. An interval above 1 uses rtmlib's `PoseTracker`."""
    import rtmlib  # after fera-live's back end, which disables OpenVINO's telemetry

    with contextlib.redirect_stdout(io.StringIO()):
        detect = rtmlib.RTMDet(str(detector), (320, 320), backend=backend)
        estimate = rtmlib.RTMPose(str(pose), (192, 256), backend=backend)
    current = SimpleNamespace()

    def detect_boxes(image: Array) -> Array:
        detect(image)
        return compute_boxes(current.fencers)

    def estimate_poses(image: Array, bboxes: Any) -> tuple[Array, Array]:
        return np.nan_to_num(current.fencers), estimate(image, bboxes)[1]

    vars(detect_boxes)["det_mode"] = "human"
    solution = SimpleNamespace(det_model=detect_boxes, pose_model=estimate_poses)
    tracker = rtmlib.PoseTracker(lambda **_: solution, detection_interval, tracking=False)

    def process_frame(frame: Frame, fencers: Array) -> object:
        current.fencers = fencers
        return tracker(frame.pixels) if detection_interval > 1 else estimate(frame.pixels, detect_boxes(frame.pixels))

    return process_frame


def measure_frame_time_ms(create_pipeline: PipelineFactory, samples: Sequence[tuple[Frame, Array]]) -> float:
    """Return the mean after one warm-up frame. A median would hide the frames on which the detector runs."""
    process_frame = create_pipeline()
    process_frame(*samples[0])
    start_s = time.perf_counter()
    for sample in samples[1:]:
        process_frame(*sample)
    return 1000 * (time.perf_counter() - start_s) / (len(samples) - 1)


def measure_paper_stack_ms(python: Path, samples: Sequence[tuple[Frame, Array]]) -> float:
    with tempfile.TemporaryDirectory() as directory:
        sample_path = Path(directory, "frames.npz")
        np.savez(sample_path, [frame.pixels for frame, _ in samples], [compute_boxes(xy) for _, xy in samples])
        process = subprocess.run([python, "-m", "benchmarks.paper_stack", sample_path], capture_output=True, check=True)
    return float(process.stdout.split()[-1])


def main(
    clip: Path, trained: Path, rtmpose: Path, openmmlab: Path | None = None, frames: int = 200, json: Path | None = None
) -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    # Keep INT8 networks with random weights out of the user's cache.
    cache = tempfile.TemporaryDirectory()
    os.environ["XDG_CACHE_HOME"] = cache.name
    recorded = record_poses(clip, trained)
    detector = resolve_pose_models(trained).detector
    visible_samples = [
        sample
        for sample in zip(VideoReader(clip).read_frames(), recorded["fencers"])
        if np.isfinite(sample[1]).any((1, 2)).all()
    ]
    samples = visible_samples[:frames]
    detection_interval = round(STABLE_INTERVAL_S * float(recorded["fps"]))
    results = {}
    for pose in sorted(rtmpose.glob("pose-?.onnx"), reverse=True):
        configs = [InferenceConfig(detector, pose, "fp32", "fp32"), InferenceConfig(detector, pose, "cpu", "default")]
        for name, is_conservative in (("INT8", False), ("careful INT8", True)):
            int8.quantise_pose_model(
                pose,
                [PoseSample(frame.pixels, list(compute_boxes(xy))) for frame, xy in visible_samples[::20]],
                is_conservative,
            )
            configs.append(InferenceConfig(detector, pose, "int8", name))
            stage_factory.load_pose_networks(configs[-1])  # memoized now, as the next variant overwrites its file
        factories: dict[str, PipelineFactory] = {
            **{
                f"fera-live, {inference_config.reason}": partial(create_recorded_pipeline, inference_config, recorded)
                for inference_config in configs
            },
            **{
                f"rtmlib, {name}": partial(create_rtmlib_pipeline, detector, pose, name, 1)
                for name in ("onnxruntime", "openvino")
            },
            "rtmlib's PoseTracker, openvino": partial(
                create_rtmlib_pipeline, detector, pose, "openvino", detection_interval
            ),
        }
        if pose.name == "pose-m.onnx":
            factories |= {
                "the built-in pair": create_built_in_pipeline,
                "the built-in pose model alone": create_built_in_estimator,
            }
        rounds = [
            {name: measure_frame_time_ms(factory, samples) for name, factory in factories.items()}
            for _ in range(ROUND_COUNT)
        ]
        results[pose.name] = {
            name: round(statistics.median(round_times[name] for round_times in rounds), 1) for name in factories
        }
        if openmmlab and pose.name == "pose-m.onnx":
            results[pose.name]["the paper's stack"] = round(measure_paper_stack_ms(openmmlab, samples[:22]), 1)
        for name, ms in results[pose.name].items():
            typer.echo(f"{pose.name}  {name:32}{ms:7.1f} ms")
    cache.cleanup()
    if json:
        json.write_bytes(msgspec.json.encode(results))


if __name__ == "__main__":
    typer.run(main)

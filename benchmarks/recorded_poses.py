"""Times a pose network with random weights: it runs, but the tracker receives a trained model's recorded poses."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fera_live.analysis.model_selection.paths import resolve_pose_models
from fera_live.analysis.model_selection.selection import InferenceConfig, select_inference_config
from fera_live.analysis.pose.stage import EstimateFunction, PoseStage
from fera_live.bus.messages import Frame, Message, Poses
from fera_live.core.geometry import compute_iou
from fera_live.core.skeleton import JOINT_COUNT
from fera_live.core.types import Array
from fera_live.runtime import stage_factory
from fera_live.sources.camera.video_reader import VideoReader


def record_poses(clip: Path, trained_models: Path) -> dict[str, Array]:
    """Return every estimated pose (`frame`, `box`, `xy`, `score`), the `fencers` (frames, 2, 17, 2) and the `fps`."""
    detect, estimate = stage_factory.load_pose_networks(select_inference_config(resolve_pose_models(trained_models)))
    fencers: list[Array] = []
    rows = []
    video = VideoReader(clip)

    def record_estimated_poses(image: Array, boxes: list[Array]) -> Iterator[tuple[Array, Array]]:
        for box, pose in zip(boxes, estimate(image, boxes)):
            rows.append((len(fencers), box, *pose))
            yield pose

    stage = PoseStage(detect, record_estimated_poses)
    for frame in video.read_frames():
        fencers.append(next(stage.handle_message(frame)).xy)
    columns = dict(zip(("frame", "box", "xy", "score"), map(np.array, zip(*rows))))
    return columns | {"fencers": np.array(fencers), "fps": np.array(video.fps)}


class RecordedPoseStage(PoseStage):
    """A `PoseStage` for the clip that `record_poses` ran on, looped any number of times."""

    def __init__(self, inference_config: InferenceConfig, recorded: dict[str, Array]) -> None:
        detect, estimate = stage_factory.load_pose_networks(inference_config)
        self._recorded = recorded
        self._rows = np.empty(0, int)  # the indices of the current frame's recorded poses
        super().__init__(detect, lambda image, boxes: self._substitute_poses(estimate, image, boxes))

    def handle_message(self, message: Message) -> Iterator[Poses]:
        if isinstance(message, Frame):
            frame_index = round(message.t * float(self._recorded["fps"])) % len(self._recorded["fencers"])
            self._rows = np.flatnonzero(self._recorded["frame"] == frame_index)
        return super().handle_message(message)

    def _substitute_poses(
        self, estimate: EstimateFunction, image: Array, boxes: list[Array]
    ) -> Iterator[tuple[Array, Array]]:
        """Run `estimate` for its cost, and yield the recorded pose whose box has the highest IoU with each box."""
        for box, _ in zip(boxes, estimate(image, boxes)):
            iou, row = max(((compute_iou(box, self._recorded["box"][row]), row) for row in self._rows), default=(0, 0))
            yield self._recorded["xy"][row], self._recorded["score"][row] if iou > 0.3 else np.zeros(JOINT_COUNT)

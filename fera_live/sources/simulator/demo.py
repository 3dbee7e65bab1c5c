"""A simulated bout as a source for the live processes."""

from collections.abc import Callable, Iterator

import numpy as np

from fera_live.bus.messages import Frame, Message, Poses, ProfileChanged
from fera_live.bus.stage import Stage
from fera_live.sources.simulator.bout import simulate_bout
from fera_live.sources.simulator.camera import FRAME_SIZE, SimulatedCamera, simulate_poses
from fera_live.sources.simulator.render import render_bout

DEMO_CAMERA = SimulatedCamera(height=2.2, view_width=8.5, follow_gain=0.9)
DEMO_NOISE = 0.3


def render_demo_frames(seed: int, should_skip: Callable[[float], bool] = lambda t: False) -> Iterator[Frame]:
    return render_bout(simulate_bout(seed), DEMO_CAMERA, should_skip)


class SimulatedPoseStage(Stage):
    """Replaces the pose stage in the demo: emits the simulator's noisy keypoints for each frame."""

    inputs = (Frame, ProfileChanged)
    timed_input = Frame
    droppable_input = Frame

    def __init__(self, seed: int) -> None:
        poses = simulate_poses(simulate_bout(seed), DEMO_CAMERA, np.random.default_rng(seed), DEMO_NOISE)
        self._poses = {pose.t: pose for pose in poses}
        self._mirror = False

    def handle_message(self, message: Message) -> Iterator[Poses]:
        match message:
            case ProfileChanged():
                self._mirror = message.profile.mirror
            case Frame(t=t) if self._mirror:
                poses = self._poses[t]
                xy = poses.xy[::-1] * np.array([-1, 1], np.float32) + np.array([FRAME_SIZE[0], 0], np.float32)
                yield Poses(t, xy, poses.score[::-1], -poses.camera_x)
            case Frame(t=t):
                yield self._poses[t]

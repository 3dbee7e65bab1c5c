"""The demo's bout as a looped video. Run as a module, this is `fera-live` with simulated poses for that video."""

import math
from collections.abc import Iterator
from pathlib import Path

import av
import cv2
import numpy as np
from msgspec.structs import replace

from benchmarks.clips import loop_clip
from fera_live.bus.messages import Frame, Message, Poses
from fera_live.bus.stage import Stage
from fera_live.cli import main
from fera_live.cli.live import DEMO_SEED
from fera_live.core.fencing import Lamp, Side
from fera_live.runtime import stage_factory
from fera_live.sources.simulator.bout import simulate_bout
from fera_live.sources.simulator.camera import simulate_poses
from fera_live.sources.simulator.demo import DEMO_CAMERA, DEMO_NOISE
from fera_live.sources.simulator.render import render_bout

FAST_FPS = 10


def render_looped_bout(path: Path, duration_s: float, height: int, fps: int) -> dict[float, dict[Side, Lamp]]:
    """Write the looped video to `path`, and return each touch's lamps by its time in seconds."""
    bout = simulate_bout(DEMO_SEED, fps=fps)
    size = height * 16 // 9, height
    single_bout_path = path.with_stem("single-bout")
    with av.open(single_bout_path, "w") as file:
        stream = file.add_stream("libx264", fps, {"preset": "veryfast", "g": str(2 * fps), "bf": "0"})
        stream.codec_context.width, stream.codec_context.height = size
        for frame in render_bout(bout, DEMO_CAMERA):
            image = cv2.resize(frame.pixels, size, interpolation=cv2.INTER_AREA).astype(np.uint8)
            file.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        file.mux(stream.encode())
    loop_clip(single_bout_path, path, duration_s)
    starts_s = len(bout.t) / fps * np.arange(math.ceil(duration_s * fps / len(bout.t)))
    return {
        start_s + phrase.touch.time_s: phrase.touch.lamps for start_s in starts_s.tolist() for phrase in bout.phrases
    }


class LoopedPoseStage(Stage):
    """Emits the simulator's poses for each frame, since no pose model is fast enough for an accelerated run."""

    inputs = (Frame,)
    timed_input = Frame
    droppable_input = Frame
    max_lag_s = math.inf

    def __init__(self) -> None:
        self._poses = simulate_poses(
            simulate_bout(DEMO_SEED, fps=FAST_FPS), DEMO_CAMERA, np.random.default_rng(0), DEMO_NOISE
        )

    def handle_message(self, message: Message) -> Iterator[Poses]:
        assert isinstance(message, Frame)
        yield replace(self._poses[round(message.t * FAST_FPS) % len(self._poses)], t=message.t)


# Each spawned worker imports the main module again, as `__mp_main__`.
if __name__ in ("__main__", "__mp_main__"):
    stage_factory.create_pose_stage = lambda inference_config: LoopedPoseStage()
if __name__ == "__main__":
    main()

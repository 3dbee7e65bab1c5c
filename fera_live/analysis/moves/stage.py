"""The pipeline stage that converts `Poses` to `Moves`."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from fera_live.analysis.moves.motion import COLUMN_COUNT, MotionStream, compute_keypoint_confidence
from fera_live.analysis.moves.network import MoveModel
from fera_live.analysis.moves.recogniser import MoveRecogniser
from fera_live.analysis.moves.resampling import RATE_HZ
from fera_live.analysis.moves.windows import WindowConfig
from fera_live.bus.messages import Message, Moves, Poses, Tick
from fera_live.bus.stage import Stage
from fera_live.core.fencing import SIDES


class MovesStage(Stage):
    """Publishes one `Moves` per resampled step. Its `t` is the watermark for the referee stage."""

    inputs = (Poses, Tick)
    timed_input = Poses
    droppable_input = Poses
    # No call needs older poses, and processing such a backlog would delay every later call.
    max_lag_s = 10.0

    def __init__(self, model: MoveModel, windowing: WindowConfig, hit_times_s: Sequence[float] | None = None) -> None:
        """If `hit_times_s` is given, provisional segments are computed only at the first step that reaches each."""
        self._hit_times_s = hit_times_s
        self._t = -math.inf
        self._motion = MotionStream()
        self._recogniser = MoveRecogniser(model, windowing)

    def handle_message(self, message: Message) -> Iterator[Moves]:
        match message:
            case Poses():
                keypoint_confidence = compute_keypoint_confidence(message)
                for step, rows in self._motion.push_poses(message):
                    previous_s = self._t
                    self._t = step / RATE_HZ
                    finalized = self._recogniser.push_step(step, rows)
                    needs_provisional = self._hit_times_s is None or any(
                        previous_s < hit_time_s <= self._t for hit_time_s in self._hit_times_s
                    )
                    provisional = (
                        self._recogniser.get_provisional_segments() if needs_provisional else [[] for _ in SIDES]
                    )
                    yield Moves(
                        self._t, dict(zip(SIDES, finalized)), dict(zip(SIDES, provisional)), rows, keypoint_confidence
                    )
            case Tick(t=math.inf):
                remaining = dict(zip(SIDES, self._recogniser.get_provisional_segments()))
                yield Moves(
                    math.inf, remaining, {side: [] for side in SIDES}, np.full((len(SIDES), COLUMN_COUNT), np.nan)
                )

"""The recorder stage: buffers every frame, and saves a clip for each touch or replay request."""

import contextlib
import logging
import math
from collections.abc import Callable, Iterator
from pathlib import Path

from fera_live.bus.messages import Clip, DurableMessage, Frame, Message, Replay, ReplayRequest, Tick, Touch
from fera_live.bus.stage import DeadlineQueue, Stage
from fera_live.history.recorder.segments import SegmentFiles
from fera_live.history.recorder.video_buffer import EncodedVideoBuffer

PRE_ROLL_S = 10.0  # covers a long march, although playback starts 4 s before the hit
POST_ROLL_S = 1.0
STALL_TIMEOUT_S = 0.5  # if the frames stop, a clip is saved this long after its end time with the buffered ones
HIT_TOLERANCE_S = 0.5  # no clip is saved without a frame this close to the hit: older video would be mistaken for it

log = logging.getLogger(__name__)


def get_clip_span(event: Touch | ReplayRequest) -> tuple[float, float]:
    """Return the clip's start and end times. The span covers both the hit time and the lamp time."""
    hit_time_s = event.hit_time_s if isinstance(event, Touch) else event.time_s
    return hit_time_s - PRE_ROLL_S, max(event.time_s, hit_time_s) + POST_ROLL_S


class RecorderStage(Stage):
    inputs = (Frame, Touch, ReplayRequest, Tick)
    timed_input = Frame
    droppable_input = Frame
    restored_types = (Replay,)

    def __init__(self, get_clip_path: Callable[[str], Path], buffer_directory: Path | None = None) -> None:
        """`get_clip_path` maps a touch or request id to its file. `buffer_directory` persists across restarts."""
        self._get_clip_path = get_clip_path
        self._buffer_directory = buffer_directory
        self._buffer: EncodedVideoBuffer | None = None
        self._source_size = (0, 0)
        self._pending_requests = DeadlineQueue[Touch | ReplayRequest]()

    def restore_output(self, message: DurableMessage) -> None:
        self._pending_requests.mark_completed(message.id)

    def handle_message(self, message: Message) -> Iterator[Replay]:
        match message:
            case Frame():
                height, width = message.pixels.shape[:2]
                if self._buffer is None or (self._buffer.shape, self._source_size) != ((height, width), message.size):
                    # A clip has a single frame size and a single source size, which its pose coordinates refer to.
                    yield from self._save_due_clips(math.inf if self._buffer else -math.inf)
                    video_format = "-".join(map(str, (width, height, *message.size)))
                    segments = SegmentFiles(self._buffer_directory, video_format) if self._buffer_directory else None
                    self._buffer = EncodedVideoBuffer(height, width, segments)
                    self._source_size = message.size
                self._buffer.append_frame(message)
                yield from self._save_due_clips(message.t)
            case Touch():
                _, end_s = get_clip_span(message)
                self._pending_requests.add_request(message.id, message, end_s)  # all revisions share one clip
            case ReplayRequest():
                self._pending_requests.add_request(message.id, message, message.time_s)
            case Tick():
                yield from self._save_due_clips(message.t - STALL_TIMEOUT_S)

    def _save_due_clips(self, t: float) -> Iterator[Replay]:
        for request in self._pending_requests.pop_due_requests(t):
            if not self._buffer or (
                isinstance(request, Touch) and not self._buffer.has_frame_near(request.hit_time_s, HIT_TOLERANCE_S)
            ):
                yield Replay(request.id, None)
                continue
            path = self._get_clip_path(request.id)
            try:
                frames_s = self._buffer.save_clip(path, *get_clip_span(request))
            except OSError as error:
                frames_s = []
                with contextlib.suppress(OSError):
                    path.unlink()
                log.warning("%s: the replay cannot be saved (%s)", path, error.strerror)
            yield Replay(request.id, Clip(frames_s, self._source_size) if frames_s else None)

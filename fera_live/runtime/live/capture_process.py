"""The capture process: publishes the source's frames, and the hits that it detects in them."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NoReturn

from msgspec.structs import replace

from fera_live.bus.messages import MAX_OUTAGE_S, BoxStatus, Frame, ProfileChanged, SourceFinished, StartupPreview
from fera_live.core.clock import get_monotonic_time
from fera_live.core.files import get_file_fingerprint
from fera_live.core.piste_profile import Profile
from fera_live.runtime.live.device_errors import DeviceErrorReporter
from fera_live.runtime.live.reader_thread import read_in_thread
from fera_live.runtime.live.settings import RunContext, SimulatedSource
from fera_live.runtime.live.worker import TICK_INTERVAL_S, RestartRequested, Worker
from fera_live.sources.camera.frame_filters import drop_backlog, drop_frozen_frames, pace_fragments

PREVIEW_INTERVAL_S = 0.2
READ_TIMEOUTS_S = 45, 10, 4  # for opening (20 s with some Windows drivers), the first frame, and each later frame
SLOW_OPEN_WARNING_S = 3.0
MAX_QUEUED_FRAMES = 8  # between the reader thread and the main loop
# Identical frames for this long mean a frozen source. A sensor always has noise, but a codec can remove it.
WEBCAM_FREEZE_TIMEOUT_S = 0.5
STREAM_FREEZE_TIMEOUT_S = 5.0

log = logging.getLogger(__name__)


def serve_capture(run: RunContext) -> NoReturn:
    from fera_live.analysis.touch.hit_detection_stage import HitDetectionStage

    source = run.settings.source
    source_key = get_file_fingerprint(source) if isinstance(source, Path) else run.settings.piste_name
    hit_detector = HitDetectionStage({}, run.settings.call_config.weapon, source_key)
    worker = Worker("capture", run, [ProfileChanged, BoxStatus], hit_detector)
    worker.drain_inbox(suppress_heartbeat=True)
    # After a restart, the ring's frames restore the lamp state, so that only a lamp lit during the outage is a new hit.
    last_frame = None
    for frame in worker.bus.ring.read_all_frames():
        if last_frame:
            list(hit_detector.handle_message(last_frame))  # discarded: the previous process sent these hits
        last_frame = frame
    if last_frame:
        worker.detect_hits(last_frame)
    last_frame_s = last_frame.t if last_frame else -math.inf
    cpu_start_s = None
    reporter = DeviceErrorReporter(run.bus.journal, worker.name)
    for frame in _read_source_frames(worker, run, last_frame):
        if frame.t > last_frame_s:
            reporter.report_success()
            frame = _apply_mirror(frame, worker.profile)
            worker.bus.send_message(frame)
            worker.detect_hits(frame)
            last_frame_s = frame.t
            # CPU time, since a camera read mostly blocks. The first frame's is skipped: it includes the opening.
            if cpu_start_s is not None:
                worker.record_timing(last_frame_s, time.process_time() - cpu_start_s)
        cpu_start_s = time.process_time()
    while worker.clock is None:  # a video that is resumed past its last frame ends before the clock starts
        worker.receive_message(TICK_INTERVAL_S)
    finished = SourceFinished("source", max(last_frame_s, run.start_s))
    worker.detect_hits(finished)
    worker.bus.send_message(finished)
    while True:
        worker.receive_message(TICK_INTERVAL_S)


def _read_source_frames(worker: Worker, run: RunContext, last_frame: Frame | None) -> Iterator[Frame]:
    """Yield frames with run-time timestamps once the clock has started. `last_frame` is the last before a restart."""
    source = run.settings.source
    if isinstance(source, SimulatedSource):
        from fera_live.sources.simulator.demo import render_demo_frames

        return _play_frames(worker, lambda should_skip: render_demo_frames(source.seed, should_skip), last_frame)
    if isinstance(source, Path | str):
        from fera_live.sources.camera.video_reader import VideoReader

        video = VideoReader(source, run.settings.certificate_fingerprint)
        if video.is_recorded:
            # Decoding must start at a keyframe. The 1 ms margin covers the rounding of its timestamp.
            keyframes_s = VideoReader(source).scan_keyframes()[0] if run.start_s else [0.0]
            seek_s = max(t for t in keyframes_s if t <= run.start_s) - 1e-3

            def read_frames(should_skip: Callable[[float], bool]) -> Iterator[Frame]:
                return video.read_frames(lambda t: t < seek_s or should_skip(t), lambda t: t >= run.start_s)

            return _play_frames(worker, read_frames, last_frame)
        frames = pace_fragments(video.read_frames()) if video.is_fragmented else video.read_frames()
        return _read_live_frames(
            worker, video.name, lambda: frames, STREAM_FREEZE_TIMEOUT_S, last_frame, lambda _: None
        )
    from fera_live.sources.camera.webcam import Webcam

    webcam = Webcam.from_profile(worker.profile)
    return _read_live_frames(
        worker, webcam.name, webcam.open_capture, WEBCAM_FREEZE_TIMEOUT_S, last_frame, Webcam.from_profile
    )


def _play_frames(
    worker: Worker, read_frames: Callable[[Callable[[float], bool]], Iterator[Frame]], last_frame: Frame | None
) -> Iterator[Frame]:
    """Yield each frame when the run's clock reaches its timestamp. Timestamps are unchanged, as in `analyze`."""

    def should_skip_frame(t: float) -> bool:
        """Skip only frames that are over `MAX_OUTAGE_S` late. After a shorter stall, every frame is still sent."""
        is_late = worker.clock is not None and worker.clock.get_elapsed_s(t) > MAX_OUTAGE_S
        worker.bus.dropped_count += is_late and t > last_sent_s
        return is_late

    last_sent_s = last_frame.t if last_frame else -math.inf
    for frame in read_frames(should_skip_frame):
        worker.drain_inbox()
        while worker.clock is None:
            _send_preview(worker, frame)
            worker.receive_message(PREVIEW_INTERVAL_S)
        while (remaining_s := -worker.clock.get_elapsed_s(frame.t)) > 0:
            time.sleep(min(remaining_s, TICK_INTERVAL_S))
            worker.drain_inbox()
        yield frame


def _read_live_frames(
    worker: Worker,
    name: str,
    open_source: Callable[[], Iterator[Frame]],
    freeze_timeout_s: float,
    last_frame: Frame | None,
    get_device: Callable[[Profile], object],
) -> Iterator[Frame]:
    """Yield a webcam's or a stream's frames. It is also read before the clock starts, so that no backlog builds up."""

    def read_current_frames() -> Iterator[Frame | None]:
        frames = open_source()
        yield None  # the source is open, which starts the timeout for the first frame
        timestamped_frames = drop_backlog(replace(frame, t=get_monotonic_time()) for frame in frames)
        last_pixels = _apply_mirror(last_frame, worker.profile).pixels if last_frame else None
        yield from drop_frozen_frames(name, timestamped_frames, freeze_timeout_s, last_pixels)

    device = get_device(worker.profile)
    last_preview_s = -math.inf
    is_open = False
    for poll_count, frame in enumerate(read_in_thread(name, read_current_frames(), READ_TIMEOUTS_S, MAX_QUEUED_FRAMES)):
        if poll_count == round(SLOW_OPEN_WARNING_S / TICK_INTERVAL_S) and not (is_open or last_frame):
            log.warning("%s: is slow to open; check whether the system is asking for camera permission", name)
        is_open = is_open or frame is not None
        # The first heartbeat signals readiness, so it waits for the first frame.
        worker.drain_inbox(suppress_heartbeat=not is_open)
        if get_device(worker.profile) != device:
            worker.bus.ring.clear_frames()  # otherwise the new camera's different image could be detected as a hit
            raise RestartRequested
        if frame and worker.clock:
            yield replace(frame, t=max(0.0, worker.clock.to_run_time(frame.t)))
        elif frame and frame.t - last_preview_s > PREVIEW_INTERVAL_S:
            last_preview_s = frame.t
            _send_preview(worker, frame)


def _send_preview(worker: Worker, frame: Frame) -> None:
    worker.bus.send_message(StartupPreview(_apply_mirror(frame, worker.profile).pixels[::2, ::2]))


def _apply_mirror(frame: Frame, profile: Profile) -> Frame:
    import cv2

    return replace(frame, pixels=cv2.flip(frame.pixels, 1)) if profile.mirror else frame

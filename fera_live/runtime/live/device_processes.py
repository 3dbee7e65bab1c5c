"""The workers that read a scoring box and a microphone. Each runs only while the profile names its device."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NoReturn

from fera_live.bus.messages import BoxStatus, Message, MicrophoneHeartbeat, ProfileChanged
from fera_live.bus.stage import Stage
from fera_live.core.clock import SessionClock
from fera_live.core.fencing import Weapon
from fera_live.core.piste_profile import Profile
from fera_live.runtime.live.device_errors import DeviceErrorReporter
from fera_live.runtime.live.reader_thread import read_in_thread
from fera_live.runtime.live.settings import RunContext
from fera_live.runtime.live.worker import TICK_INTERVAL_S, RestartRequested, Worker
from fera_live.sources.scoring_box.reconnect import Disconnection, read_with_reconnect

MICROPHONE_HEARTBEAT_INTERVAL_S = 0.25
READ_TIMEOUT_S = 15.0  # a DNS lookup on a hall's network can take 10 s

# Runs on a thread. It yields a Disconnection for each failure, and None periodically while idle.
DeviceReader = Callable[[Worker, SessionClock], Iterator[Message | Disconnection | None]]


def serve_box(run: RunContext) -> NoReturn:
    weapon = run.settings.call_config.weapon
    if recording := run.settings.box_recording:
        _serve_device("box", run, lambda _: None, partial(_play_box_recording, recording, weapon))
    _serve_device("box", run, lambda profile: profile.box, partial(_read_box, weapon))


def serve_microphone(run: RunContext) -> NoReturn:
    from fera_live.analysis.touch.hit_detection_stage import HitDetectionStage

    _serve_device("microphone", run, lambda profile: profile.microphone, _read_microphone, HitDetectionStage({}))


def _serve_device(
    name: str,
    run: RunContext,
    get_device: Callable[[Profile], object],
    read_device: DeviceReader,
    hit_detector: Stage | None = None,
) -> NoReturn:
    """Publish the output of `read_device`, which reconnects. A changed or hung device restarts the worker."""
    worker = Worker(name, run, [ProfileChanged, BoxStatus] if hit_detector else [ProfileChanged], hit_detector)
    worker.drain_inbox()
    while worker.clock is None:
        worker.receive_message(TICK_INTERVAL_S)
    device = get_device(worker.profile)
    if device == "":
        raise RestartRequested
    reporter = DeviceErrorReporter(run.bus.journal, name)
    for message in read_in_thread(f"the {name}", read_device(worker, worker.clock), [READ_TIMEOUT_S]):
        if isinstance(message, Disconnection):
            reporter.report_error(message.error)
        elif message:
            if isinstance(message, BoxStatus | MicrophoneHeartbeat):
                reporter.report_success()
            worker.bus.send_message(message)
            worker.detect_hits(message)
        worker.drain_inbox()
        if get_device(worker.profile) != device:
            break
    raise RestartRequested


def _read_box(weapon: Weapon, worker: Worker, clock: SessionClock) -> Iterator[Message | Disconnection | None]:
    from fera_live.core.box_address import parse_box_address
    from fera_live.sources.scoring_box.reader import BoxReader
    from fera_live.sources.scoring_box.transports import read_chunks

    address = parse_box_address(worker.profile.box)
    reader = BoxReader(address, worker.profile, weapon)  # its decoder's state outlives a connection

    def read_connection() -> Iterator[Message | None]:
        reader.reset_connection()
        with contextlib.closing(read_chunks(address)) as chunks:
            for data in chunks:
                reader.profile = worker.profile
                yield from reader.process_chunk(clock.get_run_time(), data)
                yield None

    yield from read_with_reconnect(read_connection)


def _play_box_recording(
    recording: Path, weapon: Weapon, worker: Worker, clock: SessionClock
) -> Iterator[Message | None]:
    """Replay `recording` from run time 0, like a video. A restarted worker skips messages that are over 1 s old."""
    from fera_live.sources.scoring_box.reader import BoxReader
    from fera_live.sources.scoring_box.recording import read_recording

    address, chunks = read_recording(recording)
    reader = BoxReader(address, worker.profile, weapon)
    skip_until_s = clock.get_run_time() - 1
    for t, data in chain(chunks, [(math.inf, b"")]):
        while (now_s := clock.get_run_time()) < t:
            yield from reader.process_chunk(now_s, b"")
            yield None
            time.sleep(min(0.02, max(0, -clock.get_elapsed_s(t))))
        reader.profile = worker.profile
        yield from (message for message in reader.process_chunk(t, data) if t >= skip_until_s)
        yield None


def _read_microphone(worker: Worker, clock: SessionClock) -> Iterator[Message | Disconnection | None]:
    from fera_live.sources.buzzer.microphone import read_microphone
    from fera_live.sources.buzzer.tone_detector import ToneDetector

    def read_connection() -> Iterator[Message | None]:
        tone_detector = ToneDetector()
        last_heartbeat_s = -math.inf
        with contextlib.closing(read_microphone(worker.profile.microphone)) as audio_chunks:
            for samples in audio_chunks:
                now_s = clock.get_run_time()
                yield from tone_detector.detect_tones(now_s + worker.profile.camera_delay_s, samples)
                if now_s - last_heartbeat_s >= MICROPHONE_HEARTBEAT_INTERVAL_S:
                    last_heartbeat_s = now_s
                    yield MicrophoneHeartbeat(now_s)
                yield None

    yield from read_with_reconnect(read_connection)

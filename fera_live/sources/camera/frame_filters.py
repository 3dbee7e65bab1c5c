"""Filters for a live source's frames: they drop backlogs and frozen frames, and smooth bursts."""

import math
from collections.abc import Iterable, Iterator
from time import sleep

import numpy as np

from fera_live.bus.messages import Frame
from fera_live.core.clock import get_monotonic_time
from fera_live.core.errors import DeviceError
from fera_live.core.types import Array

MIN_STALL_S = 0.35  # a shorter gap between frames is jitter
FROZEN_TIMEOUT_S = 2.0  # from the detection of a frozen image to the error that reopens the camera
WARM_UP_TIMEOUT_S = 10.0  # the same for the first image, as a camera may start with seconds of black

PLAYBACK_TIME_SCALE = 0.98  # slightly fast, so that each fragment ends before the next arrives
MAX_LATENESS_S = 1.0  # a frame that is later indicates a stall, and a backlog follows it
RESYNCHRONISE_AFTER_S = 10.0  # if every frame has been early for this long, a backlog has built up
MAX_SEEK_S = 1.0  # the time limit for dropping a backlog


def drop_backlog(frames: Iterable[Frame]) -> Iterator[Frame]:
    """Drop the burst of queued frames after a stall, which would look like motion at several times its true speed.

    `Frame.t` must be the time of arrival.
    """
    previous_s = None
    period_s = 1 / 30  # an exponential moving average of the frame interval
    backlog_count = 0.0
    for frame in frames:
        gap_s = period_s if previous_s is None else frame.t - previous_s
        previous_s = frame.t
        if backlog_count > 0 and gap_s < 0.6 * period_s:
            backlog_count -= 1
            continue
        backlog_count = gap_s / period_s if gap_s > max(MIN_STALL_S, 3 * period_s) else 0
        period_s += 0.05 * (min(gap_s, 4 * period_s) - period_s)
        if not backlog_count:
            yield frame


def drop_frozen_frames(
    name: str, frames: Iterable[Frame], max_still_s: float, previous_image: Array | None
) -> Iterator[Frame | None]:
    """Yield None for each frame whose image has been identical for `max_still_s`, and finally raise `DeviceError`.

    Some drivers repeat the last image of a disconnected camera. `previous_image` is the last one before a reopening.
    """
    frozen_s = math.inf
    deadline_s = math.inf
    for frame in frames:
        has_changed = previous_image is None or not np.array_equal(previous_image, frame.pixels)
        if has_changed or frozen_s == math.inf:
            timeout_s = WARM_UP_TIMEOUT_S if frozen_s == math.inf else FROZEN_TIMEOUT_S
            previous_image = frame.pixels
            frozen_s = frame.t + max_still_s * has_changed
            deadline_s = frozen_s + timeout_s
        if frame.t > deadline_s:
            raise DeviceError(f"{name}: is frozen or covered: every frame is identical")
        yield frame if frame.t < frozen_s else None


def pace_fragments(frames: Iterable[Frame]) -> Iterator[Frame]:
    """Release frames at the pace of their own timestamps, for a stream that delivers a whole fragment at once.

    Playback starts on a fragment that has just arrived, so the delay is one fragment. Any backlog is dropped.
    """
    offset_s = math.inf  # a frame is due at its timestamp plus this
    seek_start_s = get_monotonic_time()
    synchronised_s = None  # when a frame last had to be waited for; None while a backlog is being dropped
    for frame in frames:
        now_s = get_monotonic_time()
        lateness_s = now_s - (frame.t * PLAYBACK_TIME_SCALE + offset_s)
        if synchronised_s is None:
            # A backlog is read faster than its timestamps advance, so a frame that is late had to be waited for.
            offset_s = now_s - frame.t * PLAYBACK_TIME_SCALE
            if lateness_s < 0 and now_s - seek_start_s < MAX_SEEK_S:
                continue
            synchronised_s = now_s
        elif lateness_s > MAX_LATENESS_S or now_s - synchronised_s > RESYNCHRONISE_AFTER_S:
            offset_s = math.inf
            seek_start_s = now_s
            synchronised_s = None
            continue
        elif lateness_s >= 0:
            offset_s += lateness_s
            synchronised_s = now_s
        else:
            sleep(min(-lateness_s, MAX_LATENESS_S))
        yield frame

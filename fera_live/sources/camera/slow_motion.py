"""Reads a file's slow-motion factor, its stored duration divided by the real one, from its metadata."""

from fractions import Fraction

import av
from av.container import InputContainer

# Apple has no such tag. An iPhone's original is stored in real time, and an exported copy states no rate.
CAPTURE_RATE_TAG = "com.android.capture.fps"
MIN_HIGH_SPEED_FPS = 100
# Slow motion is stored at a playback rate in this range. Above it, the file is in real time. Below it, frames were
# dropped or the file was retimed, so the tag is compared with DEFAULT_PLAYBACK_FPS instead.
MIN_PLAYBACK_FPS = 23
MAX_PLAYBACK_FPS = 61
DEFAULT_PLAYBACK_FPS = 25
MIN_FACTOR = 1.9
MAX_FACTOR = 64
RATE_TOLERANCE = 0.05  # a factor within this fraction of an integer is rounded to it
# An iPhone's high-speed mode has this timescale, which an export keeps. Its other modes have 600.
APPLE_HIGH_SPEED_TIMESCALE = 2400
MIN_EXPORT_FPS = 26  # editors use that timescale for 24 fps too


def is_iphone_slow_motion_export(container: InputContainer, stream: av.VideoStream) -> bool:
    """Return whether `stream` was captured at high speed and stored at a playback rate, with no stated factor."""
    return (
        container.metadata.get("com.apple.quicktime.make") == "Apple"
        and stream.time_base == Fraction(1, APPLE_HIGH_SPEED_TIMESCALE)
        and MIN_EXPORT_FPS <= (stream.average_rate or 0) <= MAX_PLAYBACK_FPS
    )


def read_slow_motion_factor(container: InputContainer, stream: av.VideoStream) -> float:
    """Return the capture rate divided by the stored rate, or 1 for a real-time file, which may also have the tag."""
    try:
        capture_fps = float((container.metadata | stream.metadata).get(CAPTURE_RATE_TAG, 0))
    except ValueError:
        return 1.0
    stored_fps = float(max(stream.guessed_rate or 0, stream.average_rate or 0))
    # A phone set to 60 fps falls to 30 in dim light, and still records sound in real time.
    if not 0 < stored_fps <= MAX_PLAYBACK_FPS or (capture_fps < MIN_HIGH_SPEED_FPS and container.streams.audio):
        return 1.0
    factor = capture_fps / (stored_fps if stored_fps >= MIN_PLAYBACK_FPS else DEFAULT_PLAYBACK_FPS)
    if not MIN_FACTOR <= factor <= MAX_FACTOR:
        return 1.0
    return float(round(factor)) if abs(round(factor) / factor - 1) < RATE_TOLERANCE else factor

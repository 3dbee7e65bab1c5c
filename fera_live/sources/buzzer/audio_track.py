"""Detects the tones in a video's audio track."""

from collections.abc import Iterator
from pathlib import Path

from fera_live.bus.messages import Tone
from fera_live.sources.buzzer.tone_detector import SAMPLE_RATE_HZ, ToneDetector
from fera_live.sources.camera.audio import read_audio


def read_tones(video: Path) -> Iterator[Tone]:
    """Yield the steady tones of the audio track in order, on the clock of the video frames."""
    detector = ToneDetector()
    for end_s, samples in read_audio(video, SAMPLE_RATE_HZ):
        yield from detector.detect_tones(end_s, samples)
    yield from detector.flush_pending_tones()

"""Captures audio from a microphone."""

import queue
import time
from collections.abc import Generator
from typing import Any

import miniaudio
import numpy as np

from fera_live.core.errors import DeviceError
from fera_live.core.types import Array
from fera_live.sources.buzzer.tone_detector import SAMPLE_RATE_HZ

BUFFER_DURATION_MS = 25
SILENCE_TIMEOUT_S = 1.5
# PipeWire implements the PulseAudio API. ALSA is excluded, because it prints errors to stderr on every enumeration.
AUDIO_BACKENDS = [miniaudio.Backend.WASAPI, miniaudio.Backend.COREAUDIO, miniaudio.Backend.PULSEAUDIO]


def list_microphones() -> list[str]:
    return list(_get_device_ids())


def read_microphone(name: str) -> Generator[Array]:
    """Yield blocks of mono float32 samples at `SAMPLE_RATE_HZ`, none of which is stored.

    Raise `DeviceError` if the device is missing, fails, or is silent for `SILENCE_TIMEOUT_S`.
    """
    buffers: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def receive_buffers() -> Generator[None, bytes]:
        while True:
            buffers.put(bytes((yield)))

    device_id = _get_device_ids().get(name)
    if not device_id:
        raise DeviceError(f"microphone {name!r}: not found")
    try:
        with miniaudio.CaptureDevice(
            miniaudio.SampleFormat.FLOAT32, 1, SAMPLE_RATE_HZ, BUFFER_DURATION_MS, device_id, backends=AUDIO_BACKENDS
        ) as microphone:
            receiver = receive_buffers()
            next(receiver)  # miniaudio requires a started generator
            microphone.start(receiver)
            last_sound_s = time.monotonic()
            while time.monotonic() - last_sound_s < SILENCE_TIMEOUT_S:
                samples = np.frombuffer(buffers.get(timeout=SILENCE_TIMEOUT_S), np.float32)
                # A working microphone has noise. All-zero samples mean that it is muted, or that permission is denied.
                if samples.any():
                    last_sound_s = time.monotonic()
                    yield samples
    except miniaudio.MiniaudioError, queue.Empty:
        pass
    raise DeviceError(f"microphone {name!r}: no audio received; it may be muted or unplugged")


def _get_device_ids() -> dict[str, Any]:
    try:
        return {device["name"]: device["id"] for device in miniaudio.Devices(AUDIO_BACKENDS).get_captures()}
    except miniaudio.MiniaudioError:
        return {}

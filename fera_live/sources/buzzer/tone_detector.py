"""Detects the onsets of steady tones in a short-time Fourier transform, and classifies each as a buzzer or not."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fera_live.bus.messages import Tone
from fera_live.core.types import Array

SAMPLE_RATE_HZ = 16_000
WINDOW_SAMPLES = 1024
HOP_SAMPLES = 400
HOP_S = HOP_SAMPLES / SAMPLE_RATE_HZ
BAND_HZ = (400, 6000)

BASELINE_HOPS = 8  # before the onset
RISE_HOPS = 3  # while the window slides into the tone
SUSTAIN_HOPS = 9  # the minimum length of a tone
HISTORY_HOPS = BASELINE_HOPS + RISE_HOPS + SUSTAIN_HOPS
MIN_RISE_DB = 8  # over the baseline's median
MAX_RIPPLE_DB = 11  # during the sustain
MIN_PROMINENCE_DB = 14  # over the noise floor
NOISE_FLOOR_BINS = 24  # the noise floor is the median level of this many bins on each side

MAX_DURATION_S = 0.8  # a longer tone is reported with this duration, because the touch waits for the report
# A tone lasts while its prominence is within both of these limits.
MIN_SUSTAIN_PROMINENCE_DB = 10
MAX_FADE_DB = 15

SETTLING_HOPS = 2  # skipped after the rise, because the impact of the hit masks them
MIN_CLEAR_PROMINENCE_DB = 18
MAX_PITCH_DEVIATION = 0.0012  # standard deviation divided by pitch: an oscillator is steadier than a voice
MAX_VOICE_HZ = 2000  # the fundamental of a shout is below this
MIN_DECAY_DB = 3
MIN_DECAY_CORRELATION = 0.96

BIN_FREQUENCIES_HZ = np.fft.rfftfreq(WINDOW_SAMPLES, 1 / SAMPLE_RATE_HZ)
IN_BAND = (BAND_HZ[0] < BIN_FREQUENCIES_HZ) & (BAND_HZ[1] > BIN_FREQUENCIES_HZ)
HANN_WINDOW = np.hanning(WINDOW_SAMPLES) * 4 / WINDOW_SAMPLES  # scaled so that a full-scale sine is 0 dB


@dataclass
class _PendingTone:
    onset_s: float
    bin_index: int
    spectra: list[Array]  # one per hop, from the end of the rise
    is_interrupted: bool = False  # by a new onset at the same pitch


class ToneDetector:
    def __init__(self) -> None:
        self._samples: Array = np.zeros(0, np.float32)
        self._spectra: Array = np.zeros((0, len(BIN_FREQUENCIES_HZ)))  # (up to HISTORY_HOPS, bins), in dB
        self._pending: list[_PendingTone] = []

    def detect_tones(self, end_s: float, samples: Array) -> Iterator[Tone]:
        """Append mono `samples`, which end at `end_s`, and yield each tone that began `MAX_DURATION_S` earlier."""
        self._samples = np.concatenate([self._samples, samples])
        while len(self._samples) >= WINDOW_SAMPLES:
            spectrum = 20 * np.log10(np.abs(np.fft.rfft(HANN_WINDOW * self._samples[:WINDOW_SAMPLES])) + 1e-6)
            self._spectra = np.vstack([self._spectra[-(HISTORY_HOPS - 1) :], spectrum])
            middle_s = end_s - (len(self._samples) - WINDOW_SAMPLES / 2) / SAMPLE_RATE_HZ
            self._samples = self._samples[HOP_SAMPLES:]
            for pending in self._pending:
                if not pending.is_interrupted:
                    pending.spectra.append(spectrum)
            if len(self._spectra) == HISTORY_HOPS:
                self._detect_onsets(middle_s - (SUSTAIN_HOPS + RISE_HOPS / 2 - 2) * HOP_S)
            while self._pending and middle_s - self._pending[0].onset_s >= MAX_DURATION_S:
                yield _measure_tone(self._pending.pop(0))

    def flush_pending_tones(self) -> list[Tone]:
        """Return the tones that are still being measured when the audio ends."""
        return [_measure_tone(pending) for pending in self._pending]

    def _detect_onsets(self, onset_s: float) -> None:
        sustained_spectra = self._spectra[-SUSTAIN_HOPS:]
        min_spectrum = sustained_spectra.min(0)
        mean_spectrum = sustained_spectra.mean(0)
        has_risen = min_spectrum - np.median(self._spectra[:BASELINE_HOPS], 0) >= MIN_RISE_DB
        is_steady = sustained_spectra.max(0) - min_spectrum <= MAX_RIPPLE_DB
        for peak_bin in np.flatnonzero(has_risen & is_steady & IN_BAND).tolist():
            main_lobe = slice(peak_bin - 2, peak_bin + 3)
            is_local_maximum = mean_spectrum[peak_bin] == mean_spectrum[main_lobe].max()
            if is_local_maximum and _compute_prominence(mean_spectrum, peak_bin) >= MIN_PROMINENCE_DB:
                for earlier in self._pending:
                    if abs(earlier.bin_index - peak_bin) <= 2 and not earlier.is_interrupted:
                        earlier.is_interrupted = True
                        del earlier.spectra[max(SUSTAIN_HOPS, len(earlier.spectra) - SUSTAIN_HOPS - RISE_HOPS) :]
                self._pending.append(_PendingTone(onset_s, peak_bin, list(sustained_spectra.copy())))
                # Raise the history to this level, so that the onset is detected only once.
                self._spectra[:, main_lobe] = np.maximum(self._spectra[:, main_lobe], mean_spectrum[main_lobe])


def _measure_tone(pending: _PendingTone) -> Tone:
    spectra = np.array(pending.spectra)
    peak_bin = pending.bin_index
    sustained_spectra = spectra[: SETTLING_HOPS + SUSTAIN_HOPS][-SUSTAIN_HOPS:]
    mean_spectrum = sustained_spectra.mean(0)
    prominence_db = _compute_prominence(mean_spectrum, peak_bin)
    min_prominence_db = max(MIN_SUSTAIN_PROMINENCE_DB, prominence_db - MAX_FADE_DB)
    envelope = np.array(
        [spectrum[peak_bin] for spectrum in spectra if _compute_prominence(spectrum, peak_bin) >= min_prominence_db]
    )
    is_clear = (
        prominence_db >= MIN_CLEAR_PROMINENCE_DB
        and not _is_decaying(envelope)
        and not _is_voice(sustained_spectra, peak_bin)
    )
    level_db = round(float(spectra[:SUSTAIN_HOPS, peak_bin].mean()), 1)
    duration_s = min(round(len(envelope) * HOP_S, 2), MAX_DURATION_S)
    return Tone(pending.onset_s, round(float(BIN_FREQUENCIES_HZ[peak_bin])), level_db, duration_s, is_clear)


def _compute_prominence(spectrum: Array, bin_index: int) -> float:
    """Return the level of a bin over the local noise floor, in dB."""
    noise_floor_db = np.median(spectrum[bin_index - NOISE_FLOOR_BINS : bin_index + NOISE_FLOOR_BINS + 1])
    return float(spectrum[bin_index] - noise_floor_db)


def _is_decaying(envelope: Array) -> bool:
    """Return whether the levels in `envelope` fall linearly in dB, as those of a struck blade do."""
    return bool(
        envelope[0] - envelope[-1] > MIN_DECAY_DB
        and np.corrcoef(np.arange(len(envelope)), envelope)[0, 1] < -MIN_DECAY_CORRELATION
    )


def _is_voice(sustained_spectra: Array, peak_bin: int) -> bool:
    """Return whether `peak_bin` of `sustained_spectra`, shape (hops, bins), could be a harmonic of a voice."""
    hops = np.arange(len(sustained_spectra))
    bins = sustained_spectra[:, peak_bin - 2 : peak_bin + 3].argmax(1) + peak_bin - 2
    # Parabolic interpolation gives each hop's pitch to a fraction of a bin.
    below, top, above = (sustained_spectra[hops, bins + offset] for offset in (-1, 0, 1))
    pitches = bins + np.clip(0.5 * (below - above) / np.minimum(below - 2 * top + above, -1e-6), -0.5, 0.5)
    if pitches.std() / peak_bin <= MAX_PITCH_DEVIATION:
        return False
    # Some buzzers warble. Unlike a voice, they have no strong fundamental below MAX_VOICE_HZ.
    mean_spectrum = sustained_spectra.mean(0)
    voice_bins = np.flatnonzero(IN_BAND & (BIN_FREQUENCIES_HZ < MAX_VOICE_HZ)).tolist()
    return BIN_FREQUENCIES_HZ[peak_bin] < MAX_VOICE_HZ or any(
        _compute_prominence(mean_spectrum, index) >= MIN_PROMINENCE_DB for index in voice_bins
    )

"""Implements `--buzzer`: finds a video's touches in its audio track, from one example of the buzzer."""

import logging
from collections.abc import Sequence
from pathlib import Path

from fera_live.bus.messages import ProfileChanged, Tone, Touch
from fera_live.bus.stage import run_stages
from fera_live.core.errors import InputError
from fera_live.core.fencing import HALT_S
from fera_live.core.piste_profile import Buzzer, LampRegions, Profile

EXAMPLE_TOLERANCE_S = 0.7  # the maximum distance between the value of --buzzer and the tone's onset

log = logging.getLogger(__name__)


def add_buzzer_touches(
    video: object, example_s: float | None, regions: LampRegions, manual_touches: tuple[Touch, ...]
) -> tuple[Touch, ...]:
    """Return `manual_touches` merged with the buzzer's touches, or unchanged if `example_s` is None."""
    if example_s is None:
        return manual_touches
    if regions:
        raise InputError("--buzzer: cannot be combined with --lamps, which gives more information; give one of them")
    if not isinstance(video, Path):
        raise InputError("--buzzer: is for a video file; a microphone is chosen on the set-up page")
    touches, buzzer = detect_buzzer_touches(video, example_s, manual_touches)
    log.warning("%s: its buzzer is a tone of %d Hz", video, buzzer.pitch_hz)
    return touches


def detect_buzzer_touches(
    video: Path, example_s: float, manual_touches: Sequence[Touch]
) -> tuple[tuple[Touch, ...], Buzzer]:
    """Return a touch for each tone that matches the one at `example_s`, in time order, and that tone's parameters.

    Each of `manual_touches` replaces any detected touch near it.
    """
    # Imported here, so that a command without --buzzer does not load them.
    from fera_live.analysis.touch.hit_detection_stage import HitDetectionStage
    from fera_live.analysis.touch.stage import TouchStage
    from fera_live.sources.buzzer.audio_track import read_tones

    tones = [tone for tone in read_tones(video) if tone.t >= 0]
    example = _select_example_tone(video, tones, example_s)
    buzzer = Buzzer(example.pitch_hz, example.level_db, example.duration_s)
    # Another box's beep just before the example must not open a halt that masks the example.
    tones = [
        tone
        for tone in tones
        if not example.t - HALT_S < tone.t < example.t or buzzer.is_close_match(tone.level_db, tone.duration_s)
    ]
    stages = [HitDetectionStage({}), TouchStage(manual_touches)]
    outputs = run_stages(stages, [ProfileChanged("buzzer", Profile(buzzer=buzzer)), *tones])
    touches = [output for output in outputs if isinstance(output, Touch)]
    return tuple(sorted(touches, key=lambda touch: touch.time_s)), buzzer


def _select_example_tone(video: Path, tones: list[Tone], example_s: float) -> Tone:
    """Return the clear tone with the most energy near `example_s`, or raise `InputError`."""
    nearby_tones = [tone for tone in tones if abs(tone.t - example_s) <= EXAMPLE_TOLERANCE_S]
    if not nearby_tones:
        raise InputError(
            f"{video}: no steady tone starts within {EXAMPLE_TOLERANCE_S} s of --buzzer {example_s:g}", "no_buzzer"
        )
    clear_tones = [tone for tone in nearby_tones if tone.is_clear]
    if not clear_tones:
        loudest = max(nearby_tones, key=lambda tone: tone.level_db)
        raise InputError(
            f"{video}: the {loudest.pitch_hz} Hz tone at {loudest.t:.2f} s is not clearly a buzzer, as it is faint, "
            "wavers or decays; give --buzzer the time of another touch, or use --lamps or --touch",
            "no_buzzer",
        )
    return max(clear_tones, key=lambda tone: tone.duration_s * 10 ** (tone.level_db / 10))

"""The stage that detects hits in the video or the audio, when no scoring box is connected."""

import math
from collections.abc import Iterator

from msgspec.structs import replace

from fera_live.analysis.touch.continuity import ContinuityMonitor
from fera_live.analysis.touch.lamp_reader import LampReader
from fera_live.bus import messages as m
from fera_live.bus.messages import Hit, Message
from fera_live.bus.stage import Stage
from fera_live.core.fencing import SIDES, Weapon
from fera_live.core.piste_profile import LampRegions, Profile

READER_SETTINGS = ("lamps", "mirror", "swap_lamps", "camera")  # the Profile fields whose change resets the reader


class HitDetectionStage(Stage):
    """Emits `Hit` from the lamp regions if any are marked, or else from the buzzer.

    Live, it runs inside the camera or microphone process. It therefore misses no frame, and its hits reach the journal
    even while the other processes are down.
    """

    inputs = (m.Frame, m.Tone, m.BoxStatus, m.ProfileChanged, m.SourceFinished, m.Tick)

    def __init__(self, regions: LampRegions, weapon: Weapon = "foil", source_key: object = None) -> None:
        """`source_key` identifies a live source across processes and runs, in which the same regions are reused."""
        self._source_key = source_key
        self._weapon = weapon
        self._profile = Profile(lamps=regions)
        self._reader: LampReader | None = None
        self._continuity = ContinuityMonitor()
        self._last_box_status_s = -math.inf
        self._frame_s = -math.inf
        self._aspect = 0.0

    def handle_message(self, message: Message) -> Iterator[Message]:
        match message:
            case m.Frame():
                yield from self._read_lamps(message)
            case m.Tone():
                yield from self._drop_hits_if_box_connected(self._detect_buzzer_hits(message))
            case m.BoxStatus(t=t):
                self._last_box_status_s = t
            case m.ProfileChanged(profile=profile):
                # Other changes preserve the reader, and with it the camera shift that it has tracked.
                if any(getattr(profile, name) != getattr(self._profile, name) for name in READER_SETTINGS):
                    self._reader = None
                self._profile = profile
            case m.SourceFinished() | m.Tick(t=math.inf) if self._reader:
                yield from self._drop_hits_if_box_connected(self._reader.flush_hits())
                yield self._describe_lamps(self._reader)

    def _read_lamps(self, frame: m.Frame) -> Iterator[Message]:
        t = frame.t
        profile = self._profile
        aspect = frame.size[0] / frame.size[1]
        if not profile.lamps:
            yield m.LampVisibility(t, t)
            return
        self._continuity.add_frame(t, frame.pixels)
        # If the aspect ratio changes, the regions cover different content, so the reader is reset.
        if self._reader and math.isclose(aspect, self._aspect, rel_tol=0.02):
            if self._continuity.is_interrupted:
                self._reader.mark_interruption()
            hits = self._reader.read_hits(t, frame.pixels)
            resumed_s = self._continuity.resumed_s
            yield from self._drop_hits_if_box_connected(
                [replace(hit, untimed=hit.untimed or hit.time_s == resumed_s) for hit in hits]
            )
        else:
            camera_key = self._source_key and (self._source_key, profile.camera, profile.mirror)
            regions = profile.apply_mirror().lamps
            self._reader = LampReader(regions, self._weapon, profile.swap_lamps, t, frame.pixels, camera_key)
        self._frame_s = t
        self._aspect = aspect
        yield self._describe_lamps(self._reader)

    def _describe_lamps(self, reader: LampReader) -> m.LampVisibility:
        dark_since_s = reader.get_dark_since(False)
        colour_dark_since_s = reader.get_dark_since(True)
        return m.LampVisibility(
            self._frame_s, reader.watermark_s, dark_since_s, colour_dark_since_s, reader.is_box_lost
        )

    def _detect_buzzer_hits(self, tone: m.Tone) -> list[Hit]:
        """Return no hits if lamp regions are marked, because the buzzer would only add an adjacent piste's touches."""
        buzzer = self._profile.buzzer
        if buzzer is None or self._profile.lamps or not buzzer.matches_tone(tone.pitch_hz, tone.level_db):
            return []
        is_doubtful = not (tone.is_clear and buzzer.is_close_match(tone.level_db, tone.duration_s))
        return [replace(Hit.from_lamp(tone.t, side, "unknown", "buzzer"), is_doubtful=is_doubtful) for side in SIDES]

    def _drop_hits_if_box_connected(self, hits: list[Hit]) -> list[Hit]:
        return [hit for hit in hits if hit.time_s - self._last_box_status_s > m.LIVENESS_TIMEOUT_S]

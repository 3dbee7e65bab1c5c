"""The touch stage: consumes `Hit` and each source's watermark, and produces `Lamps` and `Touch`."""

import math
from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from fera_live.analysis.touch.assembler import TouchAssembler
from fera_live.bus import messages as m
from fera_live.bus.messages import Hit, Message, Touch
from fera_live.bus.stage import Stage
from fera_live.core.fencing import HALT_S, SIDES, Lamp, Side
from fera_live.core.lockout import SECOND_LAMP_TIMEOUTS_S
from fera_live.core.piste_profile import Profile

STALL_TIMEOUT_S = 0.5  # if the video or the box sends nothing for this long, `Tick` advances its watermark instead
FLICKER_S = 0.05  # the longest that a lit LED can appear dark
REACTION_S = 0.1  # a key press that precedes a box's hit by more than this is unrelated to it


class TouchStage(Stage):
    """Assembles touches from the hits of a scoring box, the video, the buzzer and the keys.

    Hits are durable messages, so a restart loses neither the open touch nor one that happens meanwhile.
    """

    inputs = (m.LampVisibility, Hit, m.BoxStatus, m.Pause, m.ProfileChanged, m.SourceFinished, m.Tick)
    restored_types = (Touch,)

    def __init__(self, manual_touches: Sequence[Touch] = ()) -> None:
        self._profile = Profile()
        self._assembler = TouchAssembler()
        self._manual_touches = sorted(manual_touches, key=lambda touch: touch.time_s)
        self._manual_times_s = [touch.time_s for touch in manual_touches]
        self._box_status = m.BoxStatus(-math.inf)
        self._box_connected_since_s = -math.inf  # the start of the current unbroken sequence of BoxStatus messages
        self._box_dark_s = -math.inf  # the time of the latest lamp report if all lamps were dark, else -inf
        self._visibility = m.LampVisibility(-math.inf, -math.inf)
        self._tick_s = -math.inf
        self._visibility_arrival_s = -math.inf
        self._pauses: list[m.Pause] = []

    def restore_output(self, message: m.DurableMessage) -> None:
        assert isinstance(message, Touch)
        self._assembler.record_touch(message)
        self._manual_touches = [touch for touch in self._manual_touches if touch.id != message.id]

    def handle_message(self, message: Message) -> Iterator[Message]:
        for output in self._dispatch_message(message):
            yield self._attach_contacts(output) if isinstance(output, Touch) else output

    def _dispatch_message(self, message: Message) -> Iterator[Message]:
        match message:
            case m.LampVisibility():
                self._visibility = message
                self._visibility_arrival_s = self._tick_s
                yield from self._advance_watermark(message.watermark_s, ("picture", "key"))
            case Hit():
                yield from self._add_hit(message)
            case m.BoxStatus(t=t):
                if t - self._box_status.t > SECOND_LAMP_TIMEOUTS_S["box"]:
                    self._box_connected_since_s = t
                self._box_status = message
                for hit in self._recover_missed_hits(message):
                    yield hit
                    yield from self._add_hit(hit)
                yield from self._advance_watermark(t, ("box",))
            case m.Pause():
                self._pauses.append(message)
            case m.ProfileChanged(profile=profile):
                self._profile = profile
                self._box_dark_s = -math.inf
            case m.SourceFinished() | m.Tick(t=math.inf):
                # The box and the keys remain active after a recording's last frame.
                sources = ("picture",) if isinstance(message, m.SourceFinished) else SECOND_LAMP_TIMEOUTS_S.keys()
                yield from self._advance_watermark(math.inf, sources)
            case m.Tick(t=t):
                # While lagging frames still arrive, only their watermark closes a touch, or its second lamp is lost.
                self._tick_s = t
                is_stalled = t - self._visibility_arrival_s > STALL_TIMEOUT_S
                yield from self._advance_watermark(t - STALL_TIMEOUT_S, ("picture", "key") if is_stalled else ("key",))
                yield from self._advance_watermark(t - STALL_TIMEOUT_S + min(0, self._profile.camera_delay_s), ("box",))

    def _recover_missed_hits(self, status: m.BoxStatus) -> list[Hit]:
        """Return untimed hits for lamps that lit during an outage of the box's link or process, and are still lit."""
        if status.lit is None:
            return []
        dark_s = self._box_dark_s
        self._box_dark_s = -math.inf if status.lit else status.t
        was_dark_before_outage = status.t - m.MAX_OUTAGE_S < dark_s < self._box_connected_since_s
        latest_event = self._assembler.first_hit or self._assembler.last_touch
        is_already_recorded = latest_event and latest_event.time_s > dark_s - HALT_S
        if not was_dark_before_outage or is_already_recorded:
            return []
        return [Hit.from_lamp(status.t, side, lamp, "box", untimed=True) for side, lamp in status.lit.items()]

    def _add_hit(self, hit: Hit) -> Iterator[Message]:
        if hit.source == "box":
            self._assembler.discard_key_hits(before_s=hit.time_s - max(0, self._profile.camera_delay_s) - REACTION_S)
        yield from self._close_touch(hit.time_s)
        pause = next((pause for pause in reversed(self._pauses) if pause.time_s <= hit.time_s), None)
        if pause and hit.time_s < pause.until_s:
            lit: dict[Side, Lamp] = {side: hit.lamp if side == hit.side else "none" for side in SIDES}
            yield m.Lamps(hit.time_s, lit, is_weapon_test=True)
        # A manual touch overrides any hit within HALT_S of it.
        elif all(abs(hit.time_s - time_s) >= HALT_S for time_s in self._manual_times_s):
            yield from self._assembler.add_hit(hit)

    def _advance_watermark(self, t: float, sources: Collection[str]) -> Iterator[Touch]:
        """Handle the watermark `t` of `sources`, which have reported every hit up to that time."""
        first_hit = self._assembler.first_hit
        if first_hit and first_hit.source in sources:
            yield from self._close_touch(t)
        while "picture" in sources and self._manual_touches and self._manual_touches[0].time_s <= t:
            yield self._manual_touches.pop(0)

    def _close_touch(self, t: float) -> Iterator[Touch]:
        if first_hit := self._assembler.first_hit:
            yield from self._assembler.advance_watermark(t, *self._get_dark_sides(first_hit))

    def _get_dark_sides(self, first_hit: Hit) -> tuple[Collection[Side], Collection[Side]]:
        """Return the sides observed dark throughout `first_hit`'s lockout: in all lamps, and in the coloured lamp."""
        until_s = first_hit.time_s + SECOND_LAMP_TIMEOUTS_S[first_hit.source]
        if first_hit.source == "box":
            was_connected = self._box_status.t >= until_s and self._box_connected_since_s <= first_hit.time_s
            return SIDES if was_connected else (), ()
        if first_hit.source != "picture":
            return SIDES, ()
        visibility = self._visibility
        # If the first lamp is already dark, the video has cut, and a dark lamp is no evidence about this touch.
        first_dark_since_s = visibility.colour_dark_since_s if first_hit.lamp == "on" else visibility.dark_since_s
        is_cut = first_dark_since_s.get(first_hit.side, math.inf) < visibility.t - FLICKER_S
        if visibility.watermark_s < until_s or is_cut:
            return (), ()
        return (
            [side for side, since_s in visibility.dark_since_s.items() if since_s <= first_hit.time_s],
            [side for side, since_s in visibility.colour_dark_since_s.items() if since_s <= first_hit.time_s],
        )

    def _attach_contacts(self, touch: Touch) -> Touch:
        """Add the box's blade contacts up to the last lamp, if the box was still connected at `touch.time_s`."""
        contacts_s = self._box_status.contacts_s
        if contacts_s is None or touch.contacts_s is not None or touch.time_s - self._box_status.t > STALL_TIMEOUT_S:
            return touch
        return replace(
            touch, contacts_s=tuple(contact_s for contact_s in contacts_s if contact_s <= max(touch.lamp_s.values()))
        )

"""Groups hits into touches: waits out the lockout for a second lamp, and amends a touch during its halt."""

import math
from collections.abc import Collection, Iterator

from msgspec.structs import replace

from fera_live.bus.messages import Hit, Lamps, Touch
from fera_live.core.fencing import HALT_S, SIDES, Lamp, Side
from fera_live.core.lockout import AMBIGUOUS_LAMP_DELAY_S, MAX_LAMP_DELAY_S, SECOND_LAMP_TIMEOUTS_S


class TouchAssembler:
    """Emits `Lamps` for each hit immediately, and a `Touch` once both sides have hit or the timeout expires."""

    def __init__(self) -> None:
        self._hits: dict[Side, Hit] = {}
        self.last_touch: Touch | None = None
        self._is_last_from_key = False

    @property
    def first_hit(self) -> Hit | None:
        """The earliest hit of the open touch, or None if no touch is open."""
        return min(self._hits.values(), key=lambda hit: hit.time_s, default=None)

    def record_touch(self, touch: Touch) -> None:
        """Start the halt that follows `touch`. After a restart, this prevents its hits from being assembled again."""
        if self.last_touch is None or touch.time_s >= self.last_touch.time_s:
            self.last_touch = touch

    def discard_key_hits(self, before_s: float) -> None:
        """Discard key presses before `before_s`, which would otherwise replace a box's hit or mask it with a halt."""
        self._hits = {side: hit for side, hit in self._hits.items() if hit.source != "key" or hit.time_s >= before_s}
        if self.last_touch and self._is_last_from_key and self.last_touch.time_s < before_s:
            self.last_touch = None

    def add_hit(self, hit: Hit) -> Iterator[Lamps | Touch]:
        """Add `hit` to the open touch, or amend the last touch if its halt is in progress. This is idempotent."""
        if self.last_touch and hit.time_s < self.last_touch.time_s + HALT_S:
            yield from self._amend_touch(self.last_touch, hit)
        elif hit.side not in self._hits:
            self._hits[hit.side] = hit
            touch = self._build_touch()
            yield Lamps(touch.time_s, touch.lamps)
            if len(self._hits) == len(SIDES):
                yield from self.advance_watermark(math.inf)

    def advance_watermark(
        self, t: float, dark_sides: Collection[Side] = SIDES, colour_dark_sides: Collection[Side] = ()
    ) -> Iterator[Touch]:
        """Close the open touch if its timeout has expired at the watermark `t`, before which all hits have been added.

        A side with no hit is `unknown` unless it is in `dark_sides`. For such a side, `colour_dark_sides` records that
        at least its coloured lamp was observed dark.
        """
        first_hit = self.first_hit
        if first_hit and t > first_hit.time_s + SECOND_LAMP_TIMEOUTS_S[first_hit.source]:
            touch = self._build_touch()
            self._hits = {}
            self._is_last_from_key = first_hit.source == "key"
            unknown_lamps: dict[Side, Lamp] = {
                side: "unknown" for side in SIDES if side not in touch.lamp_s and side not in dark_sides
            }
            colour_dark = tuple(side for side in unknown_lamps if side in colour_dark_sides)
            touch = replace(touch, lamps=touch.lamps | unknown_lamps, colour_dark_sides=colour_dark)
            self.record_touch(touch)
            yield touch

    def _amend_touch(self, touch: Touch, hit: Hit) -> Iterator[Touch]:
        """Yield a revision of `touch` if `hit` supplies a missed lamp: from a key, or reported late by a detector."""
        previous_lamp = touch.lamps[hit.side]
        gap_s = hit.time_s - touch.time_s
        min_gap_s = -MAX_LAMP_DELAY_S if hit.source == "picture" else 0
        if gap_s < min_gap_s or previous_lamp not in ("none", "unknown") or hit.source == "buzzer":
            return
        is_buzzer_only = set(touch.lamps.values()) == {"unknown"} and len(touch.lamp_s) == len(SIDES)
        was_observed_dark = previous_lamp == "none" or (hit.side in touch.colour_dark_sides and hit.lamp == "on")
        if hit.source == "key" and is_buzzer_only:
            lamps: dict[Side, Lamp] = {side: hit.lamp if side == hit.side else "none" for side in SIDES}
            yield self._revise_touch(touch, lamps, {hit.side: touch.time_s})
        elif gap_s <= MAX_LAMP_DELAY_S or hit.source == "key" or (hit.source == "picture" and not was_observed_dark):
            if hit.lamp != "unknown" or hit.side not in touch.lamp_s:
                lamp_s = {hit.side: hit.time_s} | touch.lamp_s
                yield self._revise_touch(touch, touch.lamps | {hit.side: hit.lamp}, lamp_s)
        elif hit.source == "picture" and (gap_s <= AMBIGUOUS_LAMP_DELAY_S or hit.untimed):
            yield self._revise_touch(touch, touch.lamps | {hit.side: "unknown"}, touch.lamp_s)

    def _revise_touch(self, touch: Touch, lamps: dict[Side, Lamp], lamp_s: dict[Side, float]) -> Touch:
        self.last_touch = replace(touch, lamps=lamps, lamp_s=lamp_s, colour_dark_sides=(), revision=touch.revision + 1)
        return self.last_touch

    def _build_touch(self) -> Touch:
        touch = Touch.from_hits({side: (hit.lamp, hit.time_s) for side, hit in self._hits.items()})
        assert self.first_hit
        return replace(touch, untimed=self.first_hit.untimed, is_doubtful=self.first_hit.is_doubtful)

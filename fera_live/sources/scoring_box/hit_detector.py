"""Edge detection on a scoring box's lamp states: one hit per lamp and halt, however often the state is repeated."""

import math
from collections.abc import Iterator

from fera_live.core.fencing import SIDES, Lamp, Side, Weapon
from fera_live.core.lockout import LOCKOUT_S
from fera_live.sources.scoring_box.protocols.update import BoxUpdate, SideLamps

UNPLUGGED_WINDOW_S = 0.6  # a white lamp that relights this soon after a re-arm indicates a disconnected body wire
ASSUME_DARK_AFTER_S = 1.5  # if updates arrive for this long with no lamp state, the lamps are taken to be off

LitLamps = dict[Side, frozenset[Lamp]]


class BoxHitDetector:
    """A halt lasts from the first lamp until all lamps are off. Lamps that are already lit at the start are ignored."""

    def __init__(self, requires_confirmation: bool, weapon: Weapon) -> None:
        """With `requires_confirmation`, a state must arrive twice in a row: 1 corrupt frame in 256 passes its sum."""
        self._requires_confirmation = requires_confirmation
        self._weapon = weapon
        self._reported_states: dict[tuple[Side, Lamp], bool] = {}
        self._previous_reading: tuple[LitLamps, dict[Side, float]] | None = None
        self._is_armed = False
        self._halt_lamps: LitLamps = {}
        self._pending_hits: list[tuple[float, Side, Lamp]] = []  # withheld while only unplugged sides are lit
        self._first_update_s = math.inf
        self._first_lamp_s = -math.inf
        self._rearm_time_s = -math.inf
        self._off_target_sides: set[Side] = set()  # in the previous halt
        self.lit_lamps: LitLamps | None = None  # None until the box has reported its lamps

    def detect_hits(self, t: float, update: BoxUpdate) -> Iterator[tuple[float, Side, Lamp]]:
        """Yield (time in seconds, side, lamp) for each new hit in `update`, which was received at `t`."""
        self._first_update_s = min(self._first_update_s, t)
        if not update.lamps:
            return
        has_timed_out = self.lit_lamps is None and t - self._first_update_s > ASSUME_DARK_AFTER_S
        if has_timed_out and not self._requires_confirmation:
            self._is_armed = True
        lit_lamps = {side: self._merge_lamp_state(side, update.lamps.get(side, SideLamps())) for side in SIDES}
        hit_times_s = {side: t - update.lamps.get(side, SideLamps()).age_s for side in SIDES}
        if self._requires_confirmation:
            previous_reading = self._previous_reading
            self._previous_reading = lit_lamps, hit_times_s
            if previous_reading is None or previous_reading[0] != lit_lamps:
                return
            hit_times_s = previous_reading[1]
        previous_lamps = self.lit_lamps or lit_lamps
        self.lit_lamps = lit_lamps
        # Lamps turn off only at a re-arm. If one turned off and another on, the re-arm message was lost.
        has_falling_edge = any(previous_lamps[side] - lit_lamps[side] for side in SIDES)
        if has_falling_edge and any(lit_lamps[side] - previous_lamps[side] for side in SIDES):
            self._rearm_detector(-math.inf, previous_lamps)
        if not any(lit_lamps.values()):
            self._rearm_detector(min(hit_times_s.values()), previous_lamps)
        elif update.is_stale and not self._halt_lamps:
            self._is_armed = False
        elif self._is_armed:
            yield from self._emit_hits(lit_lamps, hit_times_s)

    @property
    def visible_lamps(self) -> dict[Side, Lamp] | None:
        """The lamp of each side that is lit, or None if the box has not reported its lamps."""
        if self.lit_lamps is None:
            return None
        return {side: _resolve_lamp(lamps) for side, lamps in self.lit_lamps.items() if lamps}

    def _merge_lamp_state(self, side: Side, side_lamps: SideLamps) -> frozenset[Lamp]:
        """Return the lit lamps of `side`. A lamp that `side_lamps` omits keeps its previous state."""
        # At sabre a white lamp signals an equipment fault, and neither opens a touch nor locks a side out (t.98).
        states: dict[Lamp, bool | None] = {
            "on": side_lamps.coloured,
            "off_target": side_lamps.white and self._weapon == "foil",
        }
        self._reported_states |= {(side, lamp): state for lamp, state in states.items() if state is not None}
        return frozenset(lamp for lamp in states if self._reported_states.get((side, lamp)))

    def _rearm_detector(self, t: float, previous_lamps: LitLamps) -> None:
        if any(previous_lamps.values()):
            self._off_target_sides = {side for side, lamps in previous_lamps.items() if "off_target" in lamps}
            self._rearm_time_s = t
        self._is_armed = True
        self._halt_lamps = {}
        self._pending_hits = []

    def _emit_hits(self, lit_lamps: LitLamps, hit_times_s: dict[Side, float]) -> Iterator[tuple[float, Side, Lamp]]:
        new_sides = [side for side in SIDES if lit_lamps[side] and side not in self._halt_lamps]
        for side in sorted(new_sides, key=hit_times_s.__getitem__):
            if not self._halt_lamps:
                self._first_lamp_s = hit_times_s[side]
            self._halt_lamps[side] = lit_lamps[side]
            # The box shows a second lamp only within its lockout, so clamp the time of one that is reported late.
            time_s = min(hit_times_s[side], self._first_lamp_s + LOCKOUT_S)
            self._pending_hits.append((time_s, side, _resolve_lamp(lit_lamps[side])))
        if not all(map(self._is_unplugged, self._halt_lamps)):
            hits = self._pending_hits
            self._pending_hits = []
            yield from hits

    def _is_unplugged(self, side: Side) -> bool:
        return (
            side in self._off_target_sides
            and "off_target" in self._halt_lamps[side]
            and self._first_lamp_s - self._rearm_time_s < UNPLUGGED_WINDOW_S
        )


def _resolve_lamp(lamps: frozenset[Lamp]) -> Lamp:
    """Return "unknown" if white and colour are both lit: the earlier counts (t.78), and the order is not reported."""
    return next(iter(lamps)) if len(lamps) == 1 else "unknown"

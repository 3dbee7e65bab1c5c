"""Converts a scoring box's bytes to bus messages, with times on the camera's clock and sides as in the profile."""

import math
from collections import deque
from collections.abc import Iterator

from msgspec.structs import replace

from fera_live.bus.messages import BoxStatus, Hit, Message, Scoreboard
from fera_live.core.box_address import BoxAddress
from fera_live.core.fencing import OPPONENT, SIDES, Side, Weapon
from fera_live.core.piste_profile import Profile
from fera_live.sources.scoring_box.hit_detector import BoxHitDetector
from fera_live.sources.scoring_box.protocols import PROTOCOLS
from fera_live.sources.scoring_box.protocols.update import BoxUpdate

STATUS_INTERVAL_S = 0.25  # between BoxStatus messages, which carry the watermark
HALT_STATUS_INTERVAL_S = 0.02  # the same, for HALT_STATUS_DURATION_S after a hit, so that the touch closes promptly
HALT_STATUS_DURATION_S = 1.0
CONTACT_HISTORY_S = 6.0  # longer than the phrase that a call is based on
CONTACT_DEBOUNCE_S = 0.06  # blade contacts with a shorter gap are merged
MAX_CLOCK_TICK_S = 1.2  # a running bout clock changes at least this often
# In a streaming protocol these fields, like the lamps, must be equal in two consecutive frames.
CONFIRMED_FIELDS = ("score", "red_cards", "draw", "is_running")
DISCOVERY_S = 5.0  # every box that broadcasts sends a datagram within this time


class BoxReader:
    """Emits `Hit`, `BoxStatus` and `Scoreboard` messages. Like a stage, it does no I/O and reads no clock."""

    def __init__(self, address: BoxAddress, profile: Profile, weapon: Weapon = "foil") -> None:
        self.profile = profile
        self._weapon = weapon
        self._protocol = PROTOCOLS[address.protocol]
        self._decoder = self._protocol.create_decoder(address.identifier)
        self._is_serial = address.transport == "serial"
        self._needs_discovery = address.transport == "udp" and not address.identifier
        self._start_time_s = math.inf
        self._last_status_s = -math.inf
        self._last_hit_s = -math.inf
        self._last_contact_s = -math.inf
        self._last_clock_tick_s = -math.inf
        self._lamp_s: float | None = None  # the time of the latest hit, on the camera's clock
        self._contacts_s: deque[float] = deque(maxlen=100)
        self._is_offline = False
        self._reports_clock_state = False  # the box has set `is_running` at least once
        self.reset_connection()

    def reset_connection(self) -> None:
        """Discard the lamp, contact and scoreboard state, which may change unobserved during a disconnection."""
        self.hit_detector = BoxHitDetector(self._protocol.is_streaming, self._weapon)
        self._last_update_s = -math.inf
        self._contacts_s.clear()
        self._state = BoxUpdate()
        self._previous_update = BoxUpdate()

    def process_chunk(self, t: float, data: bytes) -> Iterator[Message]:
        """Yield the messages for `data`, received at `t` seconds. While idle, call it periodically with b""."""
        # A network box may be silent for as long as its state is unchanged, so only a serial timeout resets.
        if self._is_serial and t - self._last_update_s > self._protocol.silence_timeout_s:
            self.reset_connection()
        self._start_time_s = min(self._start_time_s, t)
        updates = list(self._decoder.decode_chunk(t, data)) if data else []
        messages = list(self._process_updates(t, updates))
        # Until discovery has shown that there is only one sender, the data may be from another piste.
        if not self._needs_discovery or t - self._start_time_s > DISCOVERY_S:
            yield from messages

    def _process_updates(self, t: float, updates: list[BoxUpdate]) -> Iterator[Message]:
        has_changed = False
        for update in updates:
            if update.is_offline:
                self.hit_detector = BoxHitDetector(False, self._weapon)
                self._last_update_s = -math.inf
                self._is_offline = True
            elif self._is_offline and update.is_stale:
                self._update_scoreboard(t, update)
            else:
                self._last_update_s = t
                self._is_offline = False
                for time_s, side, lamp in self.hit_detector.detect_hits(t, update):
                    self._last_hit_s = t
                    self._lamp_s = self._to_camera_time(time_s)
                    yield Hit.from_lamp(self._lamp_s, self._map_side(side), lamp, "box")
                has_changed |= self._record_contact(t, update)
                has_changed |= self._update_scoreboard(t, update)
        interval_s = HALT_STATUS_INTERVAL_S if t - self._last_hit_s < HALT_STATUS_DURATION_S else STATUS_INTERVAL_S
        if self._is_alive(t) and (has_changed or t - self._last_status_s >= interval_s):
            self._last_status_s = t
            yield from self._emit_status(t)

    def _is_alive(self, t: float) -> bool:
        """Return whether the state is valid at `t`. That of an on-change protocol is, until its silence timeout."""
        if self._protocol.is_streaming:
            return self._last_update_s == t
        return t - self._last_update_s < self._protocol.silence_timeout_s

    def _record_contact(self, t: float, update: BoxUpdate) -> bool:
        """Return whether `update` starts a new blade contact, after debouncing."""
        if not update.has_blade_contact:
            return False
        contact_s = t - update.contact_age_s
        is_new = contact_s - self._last_contact_s > CONTACT_DEBOUNCE_S
        self._last_contact_s = contact_s
        if is_new:
            self._contacts_s.append(contact_s)
        return is_new

    def _update_scoreboard(self, t: float, update: BoxUpdate) -> bool:
        """Merge `update` into the state, and return whether the score or `is_running` changed."""
        previous_update = self._previous_update
        self._previous_update = update
        if self._protocol.is_streaming and any(
            getattr(previous_update, name) != getattr(update, name) for name in CONFIRMED_FIELDS
        ):
            return False
        previous_state = self._state
        self._state = update.apply_to_state(previous_state)
        if self._state.is_waiting:
            self._state = replace(self._state, clock_s=None, is_running=False)
        self._reports_clock_state |= bool(update.is_running)
        if previous_state.clock_s and update.clock_s is not None and 0 < previous_state.clock_s - update.clock_s <= 1:
            self._last_clock_tick_s = t
        return (self._state.score, self._state.is_running) != (previous_state.score, previous_state.is_running)

    def _emit_status(self, t: float) -> Iterator[BoxStatus | Scoreboard]:
        recent_contacts_s = tuple(
            round(self._to_camera_time(contact_s), 3)
            for contact_s in self._contacts_s
            if contact_s > t - CONTACT_HISTORY_S
        )
        visible_lamps = self.hit_detector.visible_lamps
        yield BoxStatus(
            self._to_camera_time(t),
            # None means unknown: a box that has never reported a contact may be unable to detect them.
            recent_contacts_s if self._contacts_s else None,
            visible_lamps and self._map_sides(visible_lamps),
        )
        state = self._state
        if len(state.score) == len(SIDES) and self.profile.box_keeps_score:
            is_counting_down = t - self._last_clock_tick_s < MAX_CLOCK_TICK_S
            yield Scoreboard(
                t,
                self._map_sides(state.score),
                state.clock_s,
                running=bool(state.is_running) if self._reports_clock_state else is_counting_down,
                resting=bool(state.is_resting),
                period=state.period,
                draw=self._map_side(state.draw) if state.draw and state.draw != "none" else None,
                red_cards=self._map_sides(state.red_cards),
                names=self._map_sides(state.names),
                lamp_s=self._lamp_s,
                is_red_count_full=self._map_sides(state.is_red_count_full),
            )

    def _to_camera_time(self, t: float) -> float:
        return t + self.profile.camera_delay_s

    def _map_side(self, side: Side) -> Side:
        return OPPONENT[side] if self.profile.swap_lamps else side

    def _map_sides[Value](self, values: dict[Side, Value]) -> dict[Side, Value]:
        return {side: values[self._map_side(side)] for side in SIDES if self._map_side(side) in values}

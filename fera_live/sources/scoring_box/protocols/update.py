"""The interface that every protocol's decoder implements, and the state update that it yields."""

from collections.abc import Iterator
from typing import Protocol

from msgspec import Struct
from msgspec.structs import asdict

from fera_live.core.fencing import Priority, Side


class SideLamps(Struct, frozen=True):
    """The lamp states of one side. None means that the message omits that lamp."""

    coloured: bool | None = None
    white: bool | None = None
    age_s: float = 0.0  # from the hit to the message's arrival; 0 if unknown


class BoxUpdate(Struct, frozen=True):
    """A partial update of the box's state. A None field or a missing side is unchanged."""

    lamps: dict[Side, SideLamps] = {}
    is_stale: bool = False  # a retained message, of unknown age
    has_blade_contact: bool | None = None
    contact_age_s: float = 0.0  # from the change in blade contact to the message's arrival; 0 if unknown
    score: dict[Side, int] = {}
    red_cards: dict[Side, int] = {}
    is_red_count_full: dict[Side, bool] = {}  # `red_cards` is saturated, and another card would not increase it
    names: dict[Side, str] = {}
    clock_s: float | None = None  # the time remaining
    is_running: bool | None = None
    is_resting: bool | None = None
    is_waiting: bool | None = None  # no bout is active, and `clock_s` may be the next bout's time of day
    period: int | None = None
    draw: Priority | None = None  # for the extra minute. No box reports right of way.
    is_offline: bool = False  # a broker or forwarder indicates that the box is disconnected

    def apply_to_state(self, state: BoxUpdate) -> BoxUpdate:
        """Return a copy of `state`, overwritten by the fields and sides that this update sets."""
        fields = asdict(state)
        for name, value in asdict(self).items():
            if value is not None:
                fields[name] = fields[name] | value if isinstance(value, dict) else value
        return BoxUpdate(**fields)


class BoxDecoder(Protocol):
    def decode_chunk(self, t: float, data: bytes) -> Iterator[BoxUpdate]:
        """Yield the updates in `data`, received at `t` seconds. Malformed bytes are skipped.

        The only exception is `InputError`, for an ambiguous sender or an unsupported protocol version.
        """

"""Skewered Fencing over RS-485: 200 packets a second, with blade contact and the age of each hit."""

from collections.abc import Iterator

from fera_live.sources.scoring_box.protocols.framing import FixedLengthFramer
from fera_live.sources.scoring_box.protocols.update import BoxUpdate, SideLamps

START_BYTE = 0xEE
END_BYTE = 0xFF
PACKET_LENGTH = 16
# Hit states. The other codes are for hits that were too short or too late, and light no lamp.
ON_TARGET = 1
OFF_TARGET = 2
POOL_PERIOD = 15  # shown as P: a pool bout, which has one period
RED_CARD_MASK = 0b1010  # in a side's four card bits: P-red and red


class SkeweredDecoder:
    """Decodes state packets only. Each event packet is followed by a state packet with the same information."""

    def __init__(self) -> None:
        self._framer = FixedLengthFramer(START_BYTE, PACKET_LENGTH, _is_valid_packet)

    def decode_chunk(self, t: float, data: bytes) -> Iterator[BoxUpdate]:
        return map(_parse_packet, self._framer.extract_frames(data))


def _is_valid_packet(packet: bytes) -> bool:
    return packet[-1] == END_BYTE and sum(packet[:-2]) % 256 == packet[-2]


def _parse_packet(packet: bytes) -> BoxUpdate:
    flags, setting, clock, clock_low, _, contacts, hit_states, *_, left_score, right_score, cards = packet[1:-2]
    ages = int.from_bytes(packet[8:11])
    time_left = (clock & 3) << 8 | clock_low
    period = setting & 0x0F
    if flags & 0x08:  # review mode: the lamps show the previous touch, which must not be detected again
        return BoxUpdate()
    return BoxUpdate(
        lamps={
            "left": _parse_side_lamps(hit_states >> 3 & 7, ages >> 13 & 0x3FF),
            "right": _parse_side_lamps(hit_states & 7, ages >> 1 & 0x3FF),
        },
        has_blade_contact=bool(contacts & 0x40),
        score={"left": left_score & 0x7F, "right": right_score & 0x7F},
        red_cards={"left": (cards & RED_CARD_MASK).bit_count(), "right": (cards >> 4 & RED_CARD_MASK).bit_count()},
        is_red_count_full={"left": bool(cards & RED_CARD_MASK), "right": bool(cards >> 4 & RED_CARD_MASK)},
        clock_s=time_left / 100 if clock & 0x08 else time_left,
        is_running=bool(clock & 0x04),
        is_resting=bool(clock & 0x10),
        period=1 if period == POOL_PERIOD else period or None,
        draw="left" if setting >> 6 == 1 else "right" if setting >> 6 == 2 else "none",
    )


def _parse_side_lamps(state: int, age_ms: int) -> SideLamps:
    is_lit = state in (ON_TARGET, OFF_TARGET)
    return SideLamps(state == ON_TARGET, state == OFF_TARGET, age_ms / 1000 if is_lit else 0.0)

"""Favero Full-Arm: a 10-byte serial frame every 42 ms, with no gap between frames."""

import math
from collections.abc import Iterator

from fera_live.core.fencing import SIDES, Side
from fera_live.sources.scoring_box.protocols.framing import FixedLengthFramer
from fera_live.sources.scoring_box.protocols.update import BoxUpdate, SideLamps

START_BYTE = 0xFF
FRAME_LENGTH = 10
RED_CARD_MASKS: dict[Side, int] = {"left": 0x02, "right": 0x01}
RESET_TIMES_S = (60, 180)  # 1:00 and 3:00 have the same digits as 1.00 s and 3.00 s
MAX_RESET_STEP_S = 0.15  # a larger step to those digits is a reset of the clock
MEAN_LAMP_AGE_S = 0.05  # the mean delay from a lamp's onset to the end of the first frame that reports it


class FaveroDecoder:
    def __init__(self) -> None:
        self._framer = FixedLengthFramer(START_BYTE, FRAME_LENGTH, _is_valid_frame)
        self._card_bits = 0
        self._red_card_counts = dict.fromkeys(SIDES, 0)
        self._clock_decoder = _ClockDecoder()

    def decode_chunk(self, t: float, data: bytes) -> Iterator[BoxUpdate]:
        for frame in self._framer.extract_frames(data):
            yield _parse_frame(frame, self._count_red_cards(card_bits=frame[8]), self._clock_decoder.decode_time(frame))

    def _count_red_cards(self, card_bits: int) -> dict[Side, int]:
        """The box sets a red card's bit for only a frame or two, so count its rising edges."""
        rising_bits = card_bits & ~self._card_bits
        self._card_bits = card_bits
        self._red_card_counts = {
            side: count + bool(rising_bits & RED_CARD_MASKS[side]) for side, count in self._red_card_counts.items()
        }
        return self._red_card_counts


class _ClockDecoder:
    """The encoding of the last 10 s is unpublished, so select the one under which the countdown is continuous."""

    def __init__(self) -> None:
        self._time_s = math.inf
        self._is_fractional = False

    def decode_time(self, frame: bytes) -> float | None:
        """Return the remaining seconds, or None, which leaves the clock unchanged, if no encoding fits."""
        high = frame[4] & 0x0F
        low = _decode_bcd(frame[3])
        integer_time_s = 60 * high + low
        if integer_time_s and (self._is_fractional or (self._time_s == 10 and integer_time_s > 60)):
            # Seconds and hundredths in place of minutes and seconds, or tenths in place of seconds.
            for time_s in (high + low / 100, *([] if high else [low / 10])):
                if 0 <= self._time_s - time_s <= (MAX_RESET_STEP_S if integer_time_s in RESET_TIMES_S else 1):
                    self._time_s = time_s
                    self._is_fractional = True
                    return time_s
        if low >= 60:
            return None
        self._time_s = integer_time_s
        self._is_fractional = False
        return integer_time_s


def _is_valid_frame(frame: bytes) -> bool:
    """Return whether the checksum is correct and both scores are valid BCD."""
    return sum(frame[:-1]) % 256 == frame[-1] and frame[1:3].hex().isdecimal()


def _parse_frame(frame: bytes, red_card_counts: dict[Side, int], clock_s: float | None) -> BoxUpdate:
    right_score, left_score, _, _, lamp_bits, period_bits, clock_bits, _ = frame[1:-1]
    return BoxUpdate(
        lamps={
            "left": SideLamps(bool(lamp_bits & 0x04), bool(lamp_bits & 0x01), MEAN_LAMP_AGE_S),
            "right": SideLamps(bool(lamp_bits & 0x08), bool(lamp_bits & 0x02), MEAN_LAMP_AGE_S),
        },
        score={"left": _decode_bcd(left_score), "right": _decode_bcd(right_score)},
        red_cards=red_card_counts,
        clock_s=clock_s,
        is_running=bool(clock_bits & 1),
        period=period_bits & 3 or None,
        draw="left" if period_bits & 0x08 else "right" if period_bits & 0x04 else "none",
    )


def _decode_bcd(byte: int) -> int:
    return 10 * (byte >> 4) + (byte & 0x0F)

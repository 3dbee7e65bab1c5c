"""RS422-FPA: short ASCII messages, each sent on change and repeated every 1.2 s.

There is no checksum, and one flipped bit can light a lamp, so the repeat timing validates messages instead. A message
that arrives when a repeat is due should equal the previous one. If it differs, it is pending until the next message
confirms or discards it. A clock stop or a score change also confirms pending lamps. If lamps that are already lit are
sent again between repeats, after corrupt bytes, they are a new touch: the corrupt message was the re-arm.
"""

import math
import re
from collections.abc import Iterator

from msgspec.structs import replace

from fera_live.core.fencing import SIDES, Side
from fera_live.sources.scoring_box.protocols.update import BoxUpdate, SideLamps

SOH = b"\x01"
EOT = b"\x04"
MAX_MESSAGE_LENGTH = 64
REPEAT_INTERVAL_S = 1.2
REPEAT_TOLERANCE_S = 0.03

MESSAGE = re.compile(rb"\x01([^\x01\x04]{1,%d})\x04" % MAX_MESSAGE_LENGTH)
LAMPS = re.compile(rb"\x14R([01])G([01])W([01])w([01])")
# The specification writes a stopped time both as 2:55.99 and as 2.55.99.
CLOCK = re.compile(rb"\x13([RNBJ])\x02([ \d]?\d)[:.]([0-5]\d)(?:\.(\d\d?))?\D{0,3}")
CARDS = rb"[ \d]\d([ \d]\d)\d"
SCORE = re.compile(rb"\x13D\x02([ \d]\d):([ \d]\d)\x02%b\x02%b\x02([012])\x02([ \d]?[\dX])\x02[ \d]*" % (CARDS, CARDS))
NAME = re.compile(rb"\x13N([LR])\x02[^\x02]{0,8}\x02([^\x00-\x1f]{0,20})\x02[^\x02]{0,3}")


class FpaDecoder:
    def __init__(self) -> None:
        self._buffer = b""
        self._lamp_filter = _RepeatFilter()
        self._score_filter = _RepeatFilter()
        self._is_clock_running = False
        self._is_damaged = False  # corrupt bytes, possibly a lamp message, have arrived since the last valid one

    def decode_chunk(self, t: float, data: bytes) -> Iterator[BoxUpdate]:
        buffer = self._buffer + data
        _, start, remainder = buffer.rpartition(SOH)
        is_incomplete = start and EOT not in remainder and len(remainder) <= MAX_MESSAGE_LENGTH
        self._buffer = start + remainder if is_incomplete else b""
        end = 0
        for frame_match in MESSAGE.finditer(buffer):
            message = frame_match[1]
            has_gap = frame_match.start() > end
            end = frame_match.end()
            self._is_damaged |= has_gap or not (message.startswith(b"\x13") or LAMPS.fullmatch(message))
            if match := LAMPS.fullmatch(message):
                yield from self._filter_lamps(t, _parse_lamps(match))
            elif match := SCORE.fullmatch(message):
                score = _parse_score(match)
                if score != self._score_filter.confirmed_update:
                    yield from self._lamp_filter.confirm_pending(t)
                yield from self._score_filter.filter_update(t, score)
            elif match := CLOCK.fullmatch(message):
                state, minutes, seconds, fraction = match.groups()  # R is running, N stopped, B break and J injury
                if self._is_clock_running and state == b"N":
                    yield from self._lamp_filter.confirm_pending(t)
                self._is_clock_running = state == b"R"
                clock_s = 60 * int(minutes) + float(b"%b.%b" % (seconds, fraction or b"0"))
                yield (
                    BoxUpdate()
                    if state == b"J"
                    else BoxUpdate(clock_s=clock_s, is_running=state != b"N", is_resting=state == b"B")
                )
            elif match := NAME.fullmatch(message):
                yield BoxUpdate(names={"left" if match[1] == b"L" else "right": match[2].decode("latin-1").strip()})
        self._is_damaged |= end < len(buffer) - len(self._buffer)

    def _filter_lamps(self, t: float, update: BoxUpdate) -> Iterator[BoxUpdate]:
        was_damaged = self._is_damaged
        self._is_damaged = False
        if was_damaged and not self._lamp_filter.is_repeat_due(t):
            yield from self._lamp_filter.confirm_pending(t)
            lit_lamps = _list_lit_lamps(update)
            if lit_lamps and lit_lamps <= _list_lit_lamps(self._lamp_filter.confirmed_update or BoxUpdate()):
                # Substitute the lost re-arm message.
                yield BoxUpdate(lamps=dict.fromkeys(SIDES, SideLamps(False, False, REPEAT_INTERVAL_S)))
        yield from self._lamp_filter.filter_update(t, update)


class _RepeatFilter:
    """Validates one message type by its repeat timing, as the module's docstring describes."""

    def __init__(self) -> None:
        self.confirmed_update: BoxUpdate | None = None
        self._pending: tuple[float, BoxUpdate] | None = None  # with its time of arrival
        self._last_message_s = -math.inf

    def is_repeat_due(self, t: float) -> bool:
        """Return whether `t` is 1 to 3 intervals after the last message, as up to two repeats may have been lost."""
        elapsed_s = t - self._last_message_s
        return any(abs(elapsed_s - count * REPEAT_INTERVAL_S) < REPEAT_TOLERANCE_S for count in (1, 2, 3))

    def filter_update(self, t: float, update: BoxUpdate) -> Iterator[BoxUpdate]:
        """Yield any pending update that `update` confirms, and then `update`, or an empty one if it is now pending."""
        is_repeat = self.is_repeat_due(t)
        if self._pending and (update == self._pending[1] or not is_repeat):
            yield from self.confirm_pending(t)
        self._pending = None
        self._last_message_s = t
        if is_repeat and update != self.confirmed_update:
            self._pending = t, update
            yield BoxUpdate()
        else:
            self.confirmed_update = update
            yield update

    def confirm_pending(self, t: float) -> Iterator[BoxUpdate]:
        """Yield the pending update, if any, with its lamps dated back to its arrival."""
        if self._pending:
            received_s, self.confirmed_update = self._pending
            self._pending = None
            lamps = {
                side: replace(side_lamps, age_s=t - received_s)
                for side, side_lamps in self.confirmed_update.lamps.items()
            }
            yield replace(self.confirmed_update, lamps=lamps)


def _parse_lamps(match: re.Match[bytes]) -> BoxUpdate:
    red, green, right_white, left_white = (digit == b"1" for digit in match.groups())
    return BoxUpdate(lamps={"left": SideLamps(red, left_white), "right": SideLamps(green, right_white)})


def _list_lit_lamps(update: BoxUpdate) -> set[tuple[Side, str]]:
    return {
        (side, name)
        for side, side_lamps in update.lamps.items()
        for name in ("coloured", "white")
        if getattr(side_lamps, name)
    }


def _parse_score(match: re.Match[bytes]) -> BoxUpdate:
    right_score, left_score, right_red_cards, left_red_cards, draw = map(int, match.groups()[:5])
    return BoxUpdate(
        score={"left": left_score, "right": right_score},
        red_cards={"left": left_red_cards, "right": right_red_cards},
        period=None if b"X" in match[6] else int(match[6]) or None,
        draw="right" if draw == 1 else "left" if draw == 2 else "none",
    )

"""OpenPiste OPP2: JSON messages over MQTT, with timestamps from the box's own clock."""

from collections import deque
from collections.abc import Iterator
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from fera_live.sources.scoring_box.protocols.cyrano import DRAWS
from fera_live.sources.scoring_box.protocols.update import BoxUpdate, SideLamps

Count = Annotated[int, Meta(ge=0, le=999)]

MAX_MESSAGE_AGE_S = 3.0  # a larger change in the clock offset means that the box restarted or its clock was set
TIMESTAMP_MASK = (1 << 56) - 1  # `ts` has milliseconds in its low 56 bits


class _FencerPayload(Struct):
    red: bool = False
    green: bool = False
    white: bool = False
    score: Count | None = None
    red_cards: Count = 0


class _Payload(Struct):
    seq: int | None = None
    ts: int | None = None
    left: _FencerPayload | None = None
    right: _FencerPayload | None = None
    priority: str = "N"
    active: bool | None = None
    running: bool | None = None
    time_ms: Annotated[int, Meta(ge=0, le=10**8)] | None = None
    state: str | None = None
    round: Count | None = None
    online: bool | None = None


class OpenPisteDecoder:
    """Each chunk is b"ORIGIN TOPIC_NAME JSON", where ORIGIN is `live`, `retained` or `software`."""

    def __init__(self) -> None:
        self._recent_message_ids: deque[tuple[int, int | None]] = deque(maxlen=32)  # (seq, ts), to drop duplicates
        self._lags_s: deque[float] = deque(maxlen=32)  # arrival time minus timestamp
        self._period: int | None = None

    def decode_chunk(self, t: float, data: bytes) -> Iterator[BoxUpdate]:
        try:
            origin, topic_name, body = data.split(b" ", 2)
            payload = msgspec.json.decode(body, type=_Payload)
        except ValueError, RecursionError:
            return
        if topic_name == b"match":
            self._period = payload.round or None
        if origin == b"software":  # not sent by the box, so no evidence of its liveness or its clock offset
            return
        is_live = origin == b"live"
        if is_live and payload.seq is not None:
            if (payload.seq, payload.ts) in self._recent_message_ids:
                return
            self._recent_message_ids.append((payload.seq, payload.ts))
        age_s = self._estimate_age(t, payload.ts) if is_live and payload.ts else 0.0
        if update := _parse_payload(topic_name, payload, age_s):
            yield replace(update, is_stale=not is_live, period=self._period)

    def _estimate_age(self, t: float, timestamp: int) -> float:
        """Return the message's transit time in seconds. The clock offset is the minimum lag of recent messages."""
        lag_s = t - (timestamp & TIMESTAMP_MASK) / 1000
        if self._lags_s and abs(lag_s - min(self._lags_s)) > MAX_MESSAGE_AGE_S:
            self._lags_s.clear()
        self._lags_s.append(lag_s)
        return lag_s - min(self._lags_s)


def _parse_payload(topic_name: bytes, payload: _Payload, age_s: float) -> BoxUpdate | None:
    left, right = payload.left, payload.right
    match topic_name:
        case b"lights" if left and right:
            return BoxUpdate(
                lamps={
                    "left": SideLamps(left.red, left.white, age_s),
                    "right": SideLamps(right.green, right.white, age_s),
                }
            )
        case b"score" if left and right and left.score is not None and right.score is not None:
            return BoxUpdate(
                score={"left": left.score, "right": right.score},
                red_cards={"left": left.red_cards, "right": right.red_cards},
                draw=DRAWS.get(payload.priority),
            )
        case b"blade_contact":
            return BoxUpdate(has_blade_contact=payload.active, contact_age_s=age_s)
        case b"clock" if payload.time_ms is not None:
            return BoxUpdate(clock_s=payload.time_ms / 1000, is_running=payload.running)
        case b"state":
            return BoxUpdate(is_resting=payload.state == "P", is_waiting=payload.state == "W")
        case b"match":
            return BoxUpdate()
        case b"connection":
            return BoxUpdate(is_offline=not payload.online)
    return None

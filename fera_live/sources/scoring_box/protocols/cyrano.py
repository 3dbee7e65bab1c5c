"""Cyrano EFP1 and EFP1.1: a passive decoder of the UDP text messages between boxes and competition software.

HELLO is never sent, because that is known to have frozen the clocks of every box in a hall.
"""

import re
from collections.abc import Iterator

from fera_live.core.errors import InputError
from fera_live.core.fencing import Priority, Side
from fera_live.sources.scoring_box.protocols.update import BoxUpdate, SideLamps

MESSAGE = re.compile(r"\|EFP1(?:\.1)?\|INFO\|.*?(?=\|EFP|$)", re.DOTALL)
CLOCK = re.compile(r"(\d?\d):([0-5]\d(?:\.\d\d?)?)", re.ASCII)
NUMBER = re.compile(r"\d{1,3}", re.ASCII)
SIDE_ORDER: tuple[Side, Side] = ("right", "left")
LAMP_STATES = {"0": False, "1": True}
DRAWS: dict[str, Priority] = {"L": "left", "R": "right", "N": "none"}
# Competition software polls each box every 15 s, so a piste that it forwards is never silent for longer.
RENAME_DELAY_S = 16.0
SILENCE_TIMEOUT_S = 40.0  # the box counts as disconnected after this long with no message
IP_ADDRESS = re.compile(r"\d+(\.\d+){3}", re.ASCII)


class CyranoDecoder:
    """Each chunk is b"SENDER_IP DATAGRAM". Messages are decoded from one sender only."""

    def __init__(self, piste: str) -> None:
        """`piste` is the name in the messages, or the box's IP address. If it is "", only one piste may be sending."""
        self._piste = _normalize_piste_name(piste)
        self._piste_by_sender: dict[str, str] = {}  # at most one entry; used for messages with no piste field
        self._ambiguity_error = ""  # once set, every message raises it
        self._sender = piste if IP_ADDRESS.fullmatch(piste) else ""  # otherwise, the first sender of `piste`
        self._last_message_s = 0.0  # of the piste in `_piste_by_sender`
        self._pending_name = ""  # a different name that its sender has used since then

    def decode_chunk(self, t: float, data: bytes) -> Iterator[BoxUpdate]:
        sender, _, text = data.decode("latin-1").partition(" ")
        if text.startswith("|EFP2|") and (self._sender == sender or not (self._piste or self._piste_by_sender)):
            raise InputError(f"cyrano: {sender} uses EFP2, which is not supported")
        for message in MESSAGE.findall(text):
            general_fields, *fencer_fields = (dict(enumerate(part.split("|"))) for part in message.split("%"))
            piste = (
                _normalize_piste_name(general_fields.get(3, ""))
                or self._pending_name
                or self._piste_by_sender.get(sender, "")
            )
            matches_piste = self._is_named_piste if self._piste else self._is_only_piste
            if matches_piste(t, sender, piste):
                yield _parse_message(general_fields, dict(zip(SIDE_ORDER, fencer_fields)))
            elif self._pending_name:
                yield BoxUpdate(is_offline=True)

    def _is_named_piste(self, t: float, sender: str, piste: str) -> bool:
        """Raise `InputError` if a new host sends the piste after the first has timed out: the box may have moved."""
        if IP_ADDRESS.fullmatch(self._piste):
            return sender == self._sender
        if piste == self._piste and not self._sender:
            self._sender = sender
        if sender == self._sender:
            self._piste_by_sender = {sender: piste}
            self._last_message_s = t
            return piste == self._piste
        if piste == self._piste and t - self._last_message_s > SILENCE_TIMEOUT_S:
            raise InputError(
                f"cyrano: piste {piste!r} came from {self._sender} and now from {sender}; "
                f"name your box by its address, as in cyrano:{sender}"
            )
        return False

    def _is_only_piste(self, t: float, sender: str, piste: str) -> bool:
        """Return False while a new name could be either a renamed box or a second piste from the same forwarder.

        Raise `InputError` once there are two senders, or once the sender replaces the new name with yet another.
        """
        old_sender, old_name = next(iter(self._piste_by_sender.items()), (sender, ""))
        is_ambiguous = old_sender != sender or self._pending_name not in ("", piste)
        if is_ambiguous and not self._ambiguity_error:
            other_name = self._pending_name if piste == old_name and self._pending_name else piste or sender
            self._ambiguity_error = (
                f"cyrano: received pistes {old_name or old_sender!r} and {other_name!r}; "
                f"specify yours, as in cyrano:{other_name}"
            )
        if self._ambiguity_error:
            raise InputError(self._ambiguity_error)
        if old_name not in ("", piste) and t - self._last_message_s < RENAME_DELAY_S:
            self._pending_name = piste
            return False
        self._piste_by_sender = {sender: piste}
        self._last_message_s = t
        self._pending_name = ""
        return True


def _normalize_piste_name(piste: str) -> str:
    return piste.strip().lower().lstrip("0") or piste.strip()


def _parse_message(general_fields: dict[int, str], fencer_fields: dict[Side, dict[int, str]]) -> BoxUpdate:
    """Both mappings are keyed by the field's index within its `%`-separated section."""

    def parse_numbers(field_index: int) -> dict[Side, int]:
        return {
            side: int(fields[field_index])
            for side, fields in fencer_fields.items()
            if NUMBER.fullmatch(fields.get(field_index, ""))
        }

    period = general_fields.get(8, "")
    clock = CLOCK.fullmatch(general_fields.get(10, ""))
    state = general_fields.get(14, "")  # F is fencing, H halt, P pause and W waiting
    return BoxUpdate(
        lamps={
            side: SideLamps(LAMP_STATES.get(fields.get(8, "")), LAMP_STATES.get(fields.get(9, "")))
            for side, fields in fencer_fields.items()
        },
        score=parse_numbers(4),
        red_cards=parse_numbers(7),
        names={side: fields[2].strip() for side, fields in fencer_fields.items() if fields.get(2)},
        clock_s=60 * int(clock[1]) + float(clock[2]) if clock else None,
        is_running=state in "FP" if state else None,
        is_resting=state == "P" if state else None,
        is_waiting=state == "W" if state else None,
        period=int(period) or None if NUMBER.fullmatch(period) else None,
        draw=DRAWS.get(general_fields.get(13, "")),
    )

"""Formats a scoring box's lamps, touches and score as lines of text, for `fera-live box`."""

import math
from collections.abc import Iterator

from fera_live.analysis.touch.stage import TouchStage
from fera_live.bus.messages import LIVENESS_TIMEOUT_S, BoxStatus, Scoreboard, Tick, Touch
from fera_live.core.box_address import BoxAddress
from fera_live.core.fencing import SIDES
from fera_live.core.piste_profile import Profile
from fera_live.sources.scoring_box.reader import BoxReader

LAMP_LABELS = {"on": "hit", "off_target": "off target", "none": "dark", "unknown": "not known"}


class BoxMonitor:
    def __init__(self, address: BoxAddress) -> None:
        self._reader = BoxReader(address, Profile())
        self._touch_stage = TouchStage()
        self._last_texts: dict[str, str] = {}  # by label
        self._last_status_s = math.inf  # infinite while the box is not known to be connected
        self.received_byte_count = 0
        self.has_decoded_message = False

    def describe_changes(self, t: float, data: bytes | None) -> Iterator[str]:
        """Yield a line for each change that `data`, received at `t`, causes. None indicates a disconnection."""
        if data is None:
            self._reader.reset_connection()
        self.received_byte_count += len(data or b"")
        messages = list(self._reader.process_chunk(t, data or b""))
        if lit_lamps := self._reader.hit_detector.lit_lamps:
            side_texts = (
                f"{side} {' and '.join(LAMP_LABELS[lamp] for lamp in sorted(lit_lamps[side])) or 'dark'}"
                for side in SIDES
            )
            yield from self._emit_if_changed("lamps", ", ".join(side_texts))
        for message in [*messages, Tick(t)]:
            if isinstance(message, BoxStatus):
                self._last_status_s = t
                self.has_decoded_message = True
            if isinstance(message, Scoreboard):
                yield from self._emit_if_changed("score", _format_scoreboard(message))
            else:
                outputs = self._touch_stage.handle_message(message)
                yield from (_format_touch(output) for output in outputs if isinstance(output, Touch))
        if t - self._last_status_s > LIVENESS_TIMEOUT_S:
            self._last_status_s = math.inf
            self._last_texts.clear()
            yield "the box is silent"

    def _emit_if_changed(self, label: str, text: str) -> Iterator[str]:
        if self._last_texts.get(label) != text:
            self._last_texts[label] = text
            yield f"{label}: {text}"


def _format_touch(touch: Touch) -> str:
    lamps = ", ".join(
        f"{side} {LAMP_LABELS[touch.lamps[side]]} at {time_s:.3f} s" for side, time_s in touch.lamp_s.items()
    )
    contacts = "" if touch.contacts_s is None else f"; blade contacts: {len(touch.contacts_s)}"
    return f"TOUCH: {lamps}{contacts}"


def _format_scoreboard(scoreboard: Scoreboard) -> str:
    # Names are untrusted network input, so remove control characters such as terminal escapes.
    names = {side: "".join(filter(str.isprintable, scoreboard.names.get(side, side))) for side in SIDES}
    score = ", ".join(f"{names[side]} {scoreboard.score[side]}" for side in SIDES)
    if scoreboard.clock_s is None:
        return score
    minutes, seconds = divmod(math.ceil(scoreboard.clock_s), 60)
    return f"{score}; {minutes}:{seconds:02}"

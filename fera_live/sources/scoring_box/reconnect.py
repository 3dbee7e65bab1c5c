"""The reconnect loop for a scoring box's data port, and for the microphone that picks up its buzzer."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from fera_live.core.errors import ReportedError

RECONNECT_DELAY_S = 0.5


class Disconnection(NamedTuple):
    """A connection failed or was lost. It is not an exception, which a reader thread would raise in its consumer."""

    error: ReportedError


def read_with_reconnect[Item](read_connection: Callable[[], Iterable[Item]]) -> Iterator[Item | Disconnection]:
    """Yield the items of `read_connection()`, then a `Disconnection` if it fails, and call it again. Never returns.

    An `InputError` is retried too, so that a session outlives a configuration error such as an ambiguous piste.
    """
    while True:
        try:
            yield from read_connection()
        except ReportedError as error:
            yield Disconnection(error)
        time.sleep(RECONNECT_DELAY_S)

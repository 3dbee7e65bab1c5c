"""Reads a camera, box or microphone on a thread, so that a blocking read does not stop the worker's heartbeat."""

import contextlib
import threading
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat
from queue import Empty, SimpleQueue

from fera_live.core.errors import DeviceError
from fera_live.runtime.live.worker import TICK_INTERVAL_S


def read_in_thread[Item](
    name: str, items: Iterable[Item], timeouts_s: Sequence[float], max_queue_size: int | None = None
) -> Iterator[Item | None]:
    """Yield `items`, and None for each `TICK_INTERVAL_S` without one. Beyond `max_queue_size`, drop the oldest.

    `timeouts_s[i]` is the timeout for item i, and the last value applies to all later items. Raise `DeviceError` on
    a timeout or when `items` ends.
    """
    queue: SimpleQueue[Item | Exception] = SimpleQueue()

    def enqueue_items() -> None:
        try:
            for item in items:
                queue.put(item)
                if max_queue_size and queue.qsize() > max_queue_size:
                    with contextlib.suppress(Empty):
                        queue.get_nowait()
            raise DeviceError(f"{name}: the input has ended")
        except Exception as error:
            queue.put(error)

    threading.Thread(target=enqueue_items, daemon=True).start()
    # The timeout counts polls instead of reading a clock, so that system suspend does not consume it.
    item_timeouts_s = chain(timeouts_s, repeat(timeouts_s[-1]))
    remaining_s = timeout_s = next(item_timeouts_s)
    while remaining_s > 0:
        try:
            item = queue.get(timeout=TICK_INTERVAL_S)
        except Empty:
            remaining_s -= TICK_INTERVAL_S
            yield None
            continue
        if isinstance(item, Exception):
            raise item
        remaining_s = timeout_s = next(item_timeouts_s)
        yield item
    raise DeviceError(f"{name}: read timed out after {timeout_s:g} s")

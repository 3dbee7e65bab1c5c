"""One process's connection to the bus."""

import math
import time
from collections import deque
from collections.abc import Iterable

import zmq

from fera_live.bus import topics
from fera_live.bus.broker import BusEndpoints
from fera_live.bus.frame_ring import FrameHandle, FrameRing
from fera_live.bus.journal import Journal
from fera_live.bus.messages import DurableMessage, Frame, Message, Poses, TimedMessage, generate_id
from fera_live.bus.topics import TOPICS, SubscriptionProbe

JOURNAL_POLL_INTERVAL_S = 0.25  # finds a message whose sender died between journaling and publishing it
PROBE_INTERVAL_S = 0.02
MAX_PROBE_ATTEMPTS = 500
LINGER_MS = 100  # the default is infinite, which would block the exit of a process whose broker is gone


class BusClient:
    def __init__(
        self,
        endpoints: BusEndpoints,
        message_types: Iterable[type[Message]],
        droppable_type: type[Frame | Poses] | None = None,
        max_lag_s: float = math.inf,
    ) -> None:
        """Subscribe to `message_types`. Drop a `droppable_type` message that is over `max_lag_s` behind the newest.

        A frame is also dropped if the ring has overwritten it. `dropped_count` counts both cases.
        """
        self.dropped_count = 0
        self.ring = FrameRing(endpoints.ring)
        self._subscribed_types = set(map(_get_wire_type, message_types)) & TOPICS.keys()
        self._droppable_type = _get_wire_type(droppable_type) if droppable_type else None
        self._max_lag_s = max_lag_s
        self._newest_s = -math.inf
        self._inbox: deque[Message] = deque()
        self._journal = Journal(endpoints.journal)
        self._last_journal_read_s = -math.inf
        self._context = zmq.Context()
        self._context.linger = LINGER_MS
        self._publisher = self._context.socket(zmq.PUB)
        self._subscriber = self._context.socket(zmq.SUB)
        for socket in (self._publisher, self._subscriber):
            endpoints.keys.configure_client(socket)
        self._publisher.connect(endpoints.publish)
        self._subscriber.connect(endpoints.subscribe)
        for message_type in self._subscribed_types:
            self._subscriber.subscribe(TOPICS[message_type].header)
        self._wait_for_subscription()

    def send_message(self, message: Message) -> None:
        if isinstance(message, Frame):
            message = self.ring.write_frame(message)
        elif isinstance(message, DurableMessage):
            self._journal.append_message(message)
        self._publisher.send_multipart(topics.encode_message(message))

    def receive_message(self, timeout_s: float) -> Message | None:
        """Return the next message that is not dropped, or None if there is none within `timeout_s`."""
        self._fill_inbox(0 if self._inbox else timeout_s)
        while self._inbox:
            message = self._inbox.popleft()
            if not self._is_stale(message):
                payload = self.ring.read_frame(message.serial) if isinstance(message, FrameHandle) else message
                if payload is not None:
                    return payload
            self.dropped_count += 1
        return None

    @property
    def is_idle(self) -> bool:
        return not self._inbox

    def close(self) -> None:
        self._context.destroy()
        self._journal.close()

    def _is_stale(self, message: Message) -> bool:
        is_droppable = type(message) is self._droppable_type
        return is_droppable and isinstance(message, TimedMessage) and self._newest_s - message.t > self._max_lag_s

    def _wait_for_subscription(self) -> None:
        """Send a probe until it is received back. ZeroMQ drops messages until both ends connect (the slow joiner)."""
        probe = SubscriptionProbe(generate_id())
        self._subscriber.subscribe(TOPICS[SubscriptionProbe].header)
        for _ in range(MAX_PROBE_ATTEMPTS):
            self.send_message(probe)
            self._fill_inbox(PROBE_INTERVAL_S)
            if probe in self._inbox:
                self._inbox = deque(message for message in self._inbox if not isinstance(message, SubscriptionProbe))
                self._subscriber.unsubscribe(TOPICS[SubscriptionProbe].header)
                return
        raise ConnectionError(f"the bus returned none of {MAX_PROBE_ATTEMPTS} subscription probes")

    def _fill_inbox(self, timeout_s: float) -> None:
        is_journal_due = time.monotonic() - self._last_journal_read_s > JOURNAL_POLL_INTERVAL_S
        timeout_ms = 0 if is_journal_due else math.ceil(1000 * timeout_s)
        while self._subscriber.poll(timeout_ms):
            timeout_ms = 0
            message = topics.decode_message(*self._subscriber.recv_multipart())
            if message is None:
                continue
            # A durable message on the socket is only a notification. The journal guarantees order and exactly-once
            # delivery. It is read immediately, so that the sender's next message, such as a watermark, stays behind it.
            if TOPICS[type(message)].delivery == "durable":
                self._read_journal()
            else:
                self._inbox.append(message)
            if type(message) is self._droppable_type and isinstance(message, TimedMessage):
                self._newest_s = message.t
        if is_journal_due:
            self._read_journal()

    def _read_journal(self) -> None:
        self._last_journal_read_s = time.monotonic()
        messages = self._journal.read_new_messages()
        self._inbox.extend(message for message in messages if type(message) in self._subscribed_types)


def _get_wire_type(message_type: type[Message]) -> type[Message]:
    return FrameHandle if message_type is Frame else message_type

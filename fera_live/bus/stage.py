"""The `Stage` interface, an in-process runner for stages, and a queue for the requests that a stage defers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar

from fera_live.bus.messages import DurableMessage, Frame, Message, Poses, Tick, TimedMessage


class Stage(ABC):
    """A pipeline step that maps input messages to output messages. The runner owns the sockets and the clock."""

    # The message types that `handle_message` receives, in any order.
    inputs: ClassVar[tuple[type[Message], ...]]
    # The types of its own durable output that `restore_output` receives after a restart, before any input.
    restored_types: ClassVar[tuple[type[DurableMessage], ...]] = ()

    # The remaining attributes apply only to a live run.
    # The input whose processing time and latency the heartbeat reports.
    timed_input: ClassVar[type[TimedMessage] | None] = None
    # The drop policy: a message of type `droppable_input` is dropped if it is over `max_lag_s` behind the newest.
    droppable_input: ClassVar[type[Frame | Poses] | None] = None
    max_lag_s: ClassVar[float] = 0.5
    # Whether the stage receives only every nth frame while it is too slow for the frame rate.
    is_decimated: ClassVar[bool] = False

    @abstractmethod
    def handle_message(self, message: Message) -> Iterable[Message]: ...

    def restore_output(self, message: DurableMessage) -> None:  # noqa: B027
        """Restore state from a message that this stage sent before it was restarted."""


def run_stages(stages: Sequence[Stage], messages: Iterable[Message]) -> Iterator[Message]:
    """Deliver `messages` and all resulting output depth first, dropping nothing, and yield the output.

    List `stages` upstream first: a final `Tick(math.inf)` flushes them in that order.
    """

    def deliver_message(message: Message) -> Iterator[Message]:
        for stage in stages:
            if isinstance(message, stage.inputs):
                for output in stage.handle_message(message):
                    yield output
                    yield from deliver_message(output)

    for message in messages:
        yield from deliver_message(message)
    yield from deliver_message(Tick(math.inf))


class DeadlineQueue[Request]:
    """Pending requests with due times, deduplicated by key so that a redelivered request is handled once."""

    def __init__(self) -> None:
        self._known_keys: set[str] = set()
        self._pending: list[tuple[float, Request]] = []

    def mark_completed(self, key: str) -> None:
        """Ignore future requests with `key`."""
        self._known_keys.add(key)

    def add_request(self, key: str, request: Request, due_s: float) -> None:
        if key not in self._known_keys:
            self._known_keys.add(key)
            self._pending.append((due_s, request))

    def pop_due_requests(self, until_s: float) -> list[Request]:
        """Remove and return the requests with `due_s <= until_s`, in insertion order."""
        due_requests = [request for due_s, request in self._pending if due_s <= until_s]
        self._pending = [(due_s, request) for due_s, request in self._pending if due_s > until_s]
        return due_requests

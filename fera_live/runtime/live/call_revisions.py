"""The calls that a run prints: those from the bus, and those rejudged in the store after a referee's correction."""

import contextlib
import sqlite3
import time

from msgspec.structs import replace

from fera_live.analysis.referee.scoring import is_decided_by_priority
from fera_live.bus.messages import Call
from fera_live.history.store import run_queries
from fera_live.history.store.database import Store

POLL_INTERVAL_S = 0.25


class CallRevisions:
    """Numbers each touch's calls so that the highest revision is the one in the store."""

    def __init__(self, store: Store, run: str) -> None:
        self._store = store
        self._run = run
        self._last_event_id = run_queries.get_last_event_id(store)
        self._corrected_touch_ids: set[int] = set()
        self._superseded_ids: set[str] = set()  # ids of the calls that are now read from the store, not the bus
        self._latest: dict[str, tuple[int, object]] = {}  # the last (revision, verdict) returned for each id
        self._poll_time_s = 0.0
        self._data_version = 0
        store.execute("PRAGMA busy_timeout = 0")  # queries run on the supervisor's thread, which must not block

    def add_call(self, call: Call) -> list[Call]:
        """Return a call from the bus, unless a correction has superseded it."""
        return [] if call.id in self._superseded_ids else [self._assign_revision(call)]

    def is_hidden_from_trainee(self, call: Call) -> bool:
        """Return whether priority decides `call` and the bout is in trainee mode. True if the query fails."""
        try:
            return is_decided_by_priority(call.lamps) and run_queries.is_trainee_mode(self._store, self._run)
        except sqlite3.Error:
            return True

    def poll_corrections(self, is_final: bool = False) -> list[Call]:
        """Return the calls that a correction, or its undoing, has changed since the last poll."""
        calls = []
        if is_final or time.monotonic() - self._poll_time_s >= POLL_INTERVAL_S:
            self._poll_time_s = time.monotonic()
            with contextlib.suppress(sqlite3.Error):  # the next poll retries
                data_version = self._store.data_version
                if data_version != self._data_version:
                    calls = self._read_corrected_calls()
                    self._data_version = data_version
        changed = [call for call in calls if self._latest.get(call.id, (0, None))[1] != _get_correctable_fields(call)]
        self._superseded_ids.update(call.id for call in changed)
        return [self._assign_revision(call) for call in changed]

    def _read_corrected_calls(self) -> list[Call]:
        for event_id, touch_id in run_queries.list_corrections(self._store, self._run, self._last_event_id):
            self._last_event_id = event_id
            self._corrected_touch_ids.add(touch_id)
        calls = [run_queries.read_call(self._store, touch_id) for touch_id in sorted(self._corrected_touch_ids)]
        return [call for call in calls if call]

    def _assign_revision(self, call: Call) -> Call:
        revision = max(call.revision, self._latest.get(call.id, (-1, None))[0] + 1)
        self._latest[call.id] = revision, _get_correctable_fields(call)
        return replace(call, revision=revision)


def _get_correctable_fields(call: Call) -> object:
    """Return the fields that a correction can change, except the explanation, which is stored after the call."""
    return call.lamps, call.hit_time_s, call.priority, call.point, call.call

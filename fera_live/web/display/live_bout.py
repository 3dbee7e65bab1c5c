"""The live bout: an in-memory clock, and a cached `BoutRecord` that is reloaded when the store changes.

Only `synchronize_store`, `reload_bout` and `save_clock` access the store, and only `BoutWriter`'s jobs call them.
The stage calls the other methods with `lock` held. `lock` is never held during a query.
"""

import math
import threading

from msgspec.structs import replace

from fera_live.bus.messages import Scoreboard
from fera_live.history.bout.clock import BoutClock
from fera_live.history.bout.sabre_break import SabreBreak
from fera_live.history.store import bouts
from fera_live.history.store.queries import compute_agreement, read_bout
from fera_live.history.store.records import AgreementCounts, BoutRecord, TouchRecord
from fera_live.history.store.recovery.failover import FailoverStore
from fera_live.history.store.touches import get_run_weapon

MAX_SHOWN_TOUCHES = 60  # the earlier touches of a long practice are on the history page
MAX_CURRENT_AGE_S = 15.0  # by this time after a touch, the fencers are on guard again
MAX_AGE_AT_RESTART_S = 4.0  # a restarted process cannot know whether fencing has resumed since an older touch


def find_last_touch(bout: BoutRecord) -> TouchRecord | None:
    return next((touch for touch in reversed(bout.touches) if not touch.is_mark), None)


class LiveBout:
    def __init__(self, store: FailoverStore, run: str) -> None:
        self._store = store
        self._run_name = run
        self.lock = threading.RLock()
        self.is_stale = False  # whether `bout` must be reloaded
        self._data_version: int | None = None  # of the store, when `bout` was read
        self.agreement: AgreementCounts | None = None
        self.board: Scoreboard | None = None  # set while a box keeps this bout's score
        self.now_s = 0.0
        self.start_time_s = math.inf  # the first timestamp that this process received
        self._expiry_s = -math.inf  # when a period last expired
        self._expired_period = 0
        self._clock_started_s = -math.inf
        self._decided_s = -math.inf  # when the last touch's decision last changed
        self.bout = read_bout(store, bouts.get_or_create_current_bout(store, run), MAX_SHOWN_TOUCHES)
        self.clock = self._saved_clock = self.bout.clock
        self._is_sabre = get_run_weapon(store, run) == "sabre"
        self._sabre_break = SabreBreak()
        self.reload_bout()

    @property
    def box_has_clock(self) -> bool:
        return self.board is not None and self.board.clock_s is not None

    def is_current(self, touch: TouchRecord) -> bool:
        """Return whether the fencers may still be waiting for the call on `touch`."""
        return (
            touch.run == self._run_name
            and self._is_recent(touch.time_s)
            and touch.time_s > self.start_time_s - MAX_AGE_AT_RESTART_S
        )

    def find_decision_touch_id(self) -> int | None:
        """Return the id of the touch that a decision applies to. With None, the page adds a point with no touch."""
        touch = find_last_touch(self.bout)
        if not touch:
            return None
        is_pending = not touch.decided and (touch.run != self._run_name or self._clock_started_s < touch.time_s)
        is_recent_and_undecided = (
            touch.run == self._run_name and self.now_s - touch.time_s < MAX_CURRENT_AGE_S and not touch.decided
        )
        if is_pending or is_recent_and_undecided or self.is_current(touch) or self._is_recent(self._decided_s):
            return touch.id
        return None

    def _is_recent(self, t: float) -> bool:
        return self.now_s - t < MAX_CURRENT_AGE_S and self._clock_started_s < t

    def advance_time(self, t: float) -> None:
        elapsed_s = t - (self.now_s or t)
        self.now_s = t
        self.start_time_s = min(self.start_time_s, t or math.inf)
        if self.clock.running and not self.clock.resting and elapsed_s >= self.clock.remaining_s:
            self._expiry_s = t - elapsed_s + self.clock.remaining_s
            self._expired_period = self.clock.period
        self.update_clock(self.clock.advance_time(elapsed_s, self.bout.format))

    def handle_system_resume(self, t: float) -> None:
        """Skip to `t` and stop a running period, since the referee could not stop it while the system was suspended."""
        self.now_s = t
        if self.clock.running and not self.clock.resting:
            self.update_clock(replace(self.clock, running=False))

    def halt_clock(self, t: float) -> None:
        """Stop the clock at the value that it had at the lamp time `t`, which may precede `now_s`."""
        if t < self._clock_started_s or self.box_has_clock:
            return
        if t < self._expiry_s:  # the hit preceded the expiry, but its message arrived afterwards
            self.update_clock(BoutClock(self._expired_period, self._expiry_s - t))
        elif self.clock.running and not self.clock.resting:
            remaining_s = self.clock.remaining_s + max(0, self.now_s - t)
            self.update_clock(replace(self.clock, remaining_s=remaining_s, running=False))

    def set_clock_running(self, is_running: bool) -> None:
        """Start or stop the clock. A start is ignored if the bout is won, untimed or out of time."""
        bout = self.bout
        if is_running and (bout.sheet.winner or not bout.format.periods or self.clock.is_expired(bout.format)):
            return
        self.update_clock(self.clock.set_running(is_running))

    def set_clock(self, period: int, remaining_s: float) -> None:
        """Set and stop the clock. `period` is clamped to the format's count, unless a draw gave an extra minute."""
        if not self.bout.sheet.draw:
            period = min(period, self.bout.format.periods or 1)
        self.update_clock(BoutClock(period, remaining_s))
        self.is_stale = True

    def synchronize_store(self) -> None:
        """Reload the bout if it may have changed, and save the clock."""
        while self.is_stale or self._store.data_version != self._data_version:
            self.reload_bout()
        self.save_clock()

    def save_clock(self, clock: BoutClock | None = None) -> None:
        """Store `clock`, by default the current one, if it differs in whole seconds. A crash loses at most 1 s."""
        clock = clock or self.clock
        if clock.round_up_to_second() != self._saved_clock.round_up_to_second():
            bouts.set_clock(self._store, self.bout.id, clock)
            self._saved_clock = clock

    def reload_bout(self) -> None:
        self.is_stale = False
        self._data_version = None  # forces another reload if this one raises
        self.save_clock()
        data_version = self._store.data_version
        bout_id = bouts.get_or_create_current_bout(self._store, self._run_name, self.bout.details)
        bout = read_bout(self._store, bout_id, MAX_SHOWN_TOUCHES)
        if not self._store.is_spooling:  # a spool lacks the earlier bouts that the agreement counts
            self.agreement = compute_agreement(self._store, bout, self._run_name)
        with self.lock:
            self._data_version = data_version
            self._replace_bout(bout)

    def _replace_bout(self, bout: BoutRecord) -> None:
        previous_bout = self.bout
        self.bout = bout
        previous_touch = find_last_touch(previous_bout)
        touch = find_last_touch(bout)
        if touch and touch.decided != (previous_touch.decided if previous_touch else None):
            self._decided_s = self.now_s
        if self.bout.id != previous_bout.id:
            self.clock = self._saved_clock = self.bout.clock
            self._sabre_break = SabreBreak()
        if not self.box_has_clock:
            sheet = self.bout.sheet
            bout_format = self.bout.format
            clock = self.clock.fit_to_format(bout_format, sheet.draw is not None)
            if self._is_sabre and self.bout.id == previous_bout.id:
                clock = self._sabre_break.adjust_clock(clock, bout_format, previous_bout.sheet.score, sheet.score)
            self.update_clock(replace(clock, running=False) if sheet.winner or not bout_format.periods else clock)

    def update_clock(self, clock: BoutClock) -> None:
        """Replace the clock. A new period or an expiry can change the score sheet, so it marks the bout as stale."""
        with self.lock:  # `BoxSynchronizer` calls this on the writer thread
            previous_clock = self.clock
            self.clock = clock
            if clock.running and not clock.resting and (previous_clock.resting or not previous_clock.running):
                self._clock_started_s = self.now_s
            if (clock.period, clock.remaining_s == 0) != (previous_clock.period, previous_clock.remaining_s == 0):
                self.is_stale = True

"""Synchronizes the live bout with a scoring box's `Scoreboard`, and detects which bout the board belongs to.

No protocol signals the end of a bout. The operator clears the score, at once or by side or by point, and until it
reaches 0-0 that is indistinguishable from a correction. A decrease is therefore applied as a provisional event, and
rolled back to the last checkpoint if it ends in a reset.

Many clubs never set the box's score or start its clock, so each is used only once it has left its initial value.
"""

from msgspec.structs import replace

from fera_live.bus.messages import Scoreboard
from fera_live.core.fencing import SIDES, Side
from fera_live.history.bout.bout_format import PERIOD_S
from fera_live.history.bout.box_decisions import BoxDecisionDetector
from fera_live.history.bout.clock import BoutClock
from fera_live.history.bout.events import BoutEvent, BoxScoreEvent, ChangeEndsEvent, DecisionEvent, DrawEvent
from fera_live.history.bout.score_sheet import swap_sides
from fera_live.history.store import bouts
from fera_live.history.store.database import Store
from fera_live.history.store.queries import read_event_rows, read_previous_bout_score
from fera_live.history.store.records import MAX_NAME_LENGTH
from fera_live.web.display.live_bout import LiveBout

BOARD_TIMEOUT_S = 5.0  # with no board for this long, the tablet controls the score and clock again
SWAP_DELAY_S = 3.0  # at a change of ends, the maximum delay from the swapped score to the swapped names
CORRECTION_DELAY_S = 10.0  # a decrease of one point that lasts this long is a correction


class BoxSynchronizer:
    def __init__(self, live_bout: LiveBout, store: Store, run: str) -> None:
        self._live_bout = live_bout
        self._store = store
        self._run_name = run
        self._decisions = BoxDecisionDetector()
        self._names: dict[Side, str] = {}
        self._is_board_stale = False  # whether the board still shows the previous bout's score
        self._score_changed_s = 0.0
        self._synchronized_bout = live_bout.bout
        events = (row.event for row in read_event_rows(store, live_bout.bout.id).values())
        self._is_score_used = self._is_clock_used = any(map(_is_from_box, events))
        self._swap_event_ids: list[int] = []  # added by the last score change, if that only swapped the sides
        self._save_checkpoint()

    def advance_time(self, t: float) -> None:
        """Drop a board older than `BOARD_TIMEOUT_S`, or apply the latest board again if the bout has been reloaded."""
        board = self._decisions.board
        if board and t - board.t > BOARD_TIMEOUT_S:
            self._decisions = BoxDecisionDetector()
            self._live_bout.board = None
            if self._is_clock_used:
                self._live_bout.halt_clock(board.t)
        elif board and self._live_bout.bout is not self._synchronized_bout:
            self.apply_scoreboard(board)

    def record_halt(self, t: float) -> None:
        self._decisions.register_halt(t)

    def handle_stored_touch(self) -> None:
        if touches := self._live_bout.bout.touches:
            self._record_decision(self._decisions.register_touch(touches[-1].id, touches[-1].lamps))

    def apply_scoreboard(self, board: Scoreboard) -> None:
        """Apply the board's names, decision, draw, score and clock, after starting a new bout if it indicates one."""
        if len(set(board.names.values())) < len(board.names):
            board = replace(board, names=self._names)  # FPA sends one name at a time
        if self._is_change_of_ends(board):
            self._change_ends(board)
        previous_board = self._decisions.board
        event_count = len(self._provisional_event_ids)
        self._is_score_used |= any(board.score.values())
        self._is_clock_used |= self._is_score_used or board.running or board.clock_s not in (None, 0, PERIOD_S)
        if previous_board is None:
            self._save_checkpoint()
        if self._is_new_bout(previous_board, board):
            bouts.create_bout(self._store, self._run_name, self._live_bout.bout.details.create_anonymous_copy())
            self._live_bout.reload_bout()
        if previous_board is None or self._live_bout.bout.id != self._checkpoint_bout.id:
            self._attach_to_bout(board)
        elif _has_score_increased(previous_board, board) or not any(board.score.values()):
            self._is_board_stale = False
        self._record_decision(self._decisions.update_scoreboard(board))
        self._synchronize_names(board)
        self._live_bout.board = board if self._is_clock_used and not self._is_board_stale else None
        if not self._is_board_stale:
            self._synchronize_draw(previous_board, board)
            self._synchronize_score_and_clock(board)
        if previous_board and previous_board.score != board.score:
            self._score_changed_s = board.t
            self._swap_event_ids = (
                self._provisional_event_ids[event_count:] if board.score == swap_sides(previous_board.score) else []
            )
        if (
            previous_board is None
            or self._is_board_stale
            or not self._is_score_used
            or self._is_score_confirmed(previous_board, board)
        ):
            self._save_checkpoint()
        self._synchronized_bout = self._live_bout.bout

    def _is_change_of_ends(self, board: Scoreboard) -> bool:
        """Return whether the names are swapped and the score is not cleared. The score may swap earlier or later."""
        if not self._names or board.names != swap_sides(self._names) or board.names == self._names:
            return False
        sheet = self._live_bout.bout.sheet
        is_same_score = not self._is_score_used or board.score in (sheet.score, swap_sides(sheet.score))
        return is_same_score and not sheet.winner and not self._is_board_stale

    def _change_ends(self, board: Scoreboard) -> None:
        """Replace the events of a recent score swap with a `ChangeEndsEvent`, and swap the names."""
        bout = self._live_bout.bout
        with self._store.write_transaction():
            if board.t - self._score_changed_s < SWAP_DELAY_S:
                for event_id in self._swap_event_ids:
                    bouts.undo_event(self._store, bout.id, event_id)
            bouts.add_event(self._store, bout.id, ChangeEndsEvent())
            bouts.set_details(
                self._store, bout.id, replace(bout.details, left=bout.details.right, right=bout.details.left)
            )
        self._names = board.names
        self._swap_event_ids = []
        self._decisions.reset_baseline(board)
        self._live_bout.reload_bout()
        self._save_checkpoint()

    def _is_new_bout(self, previous_board: Scoreboard | None, board: Scoreboard) -> bool:
        sheet = self._checkpoint_bout.sheet
        if not self._live_bout.bout.touches:
            return False
        if self._names and len(board.names) == len(SIDES) and board.names != self._names:
            return True
        if not self._is_score_used:
            return False
        if previous_board is None and sheet.winner:
            return board.score != sheet.score
        is_cleared = not any(board.score.values()) and (previous_board is None or any(previous_board.score.values()))
        # A change from 1-0 to 0-0 is more likely a correction.
        return is_cleared and (bool(sheet.winner) or sum(sheet.score.values()) > 1)

    def _attach_to_bout(self, board: Scoreboard) -> None:
        """Start tracking the live bout. If it is a new one, roll the previous bout back to its checkpoint."""
        bout = self._live_bout.bout
        has_only_board_score = any(board.score.values()) and not any(bout.sheet.score.values())
        self._is_board_stale = has_only_board_score and board.score == read_previous_bout_score(self._store, bout.id)
        if bout.id != self._checkpoint_bout.id:
            with self._store.write_transaction():
                for event_id in self._provisional_event_ids:
                    bouts.undo_event(self._store, self._checkpoint_bout.id, event_id)
                bouts.set_clock(self._store, self._checkpoint_bout.id, self._checkpoint_clock)
            self._save_checkpoint()

    def _is_score_confirmed(self, previous_board: Scoreboard, board: Scoreboard) -> bool:
        """Return whether the current state would be the bout's result if the box were cleared next."""
        checkpoint = self._checkpoint_bout
        if board.score == checkpoint.sheet.score:
            return not checkpoint.sheet.winner  # after a win, the board's clock may belong to the next bout
        has_fencing_resumed = board.is_fencing or self._live_bout.bout.touch_count != checkpoint.touch_count
        is_one_point_lower = sum(checkpoint.sheet.score.values()) - sum(board.score.values()) == 1
        return (
            _has_score_increased(previous_board, board)
            or has_fencing_resumed
            or (is_one_point_lower and board.t - self._score_changed_s > CORRECTION_DELAY_S)
        )

    def _save_checkpoint(self) -> None:
        self._checkpoint_bout = self._live_bout.bout
        self._checkpoint_clock = self._live_bout.clock
        self._provisional_event_ids: list[int] = []  # the events added from the board since the checkpoint

    def _record_decision(self, decision: DecisionEvent | None) -> None:
        if not decision:
            return
        touch = next((record for record in self._live_bout.bout.touches if record.id == decision.touch), None)
        if not touch or touch.is_removed:
            return
        # A point after an annulled hit is a penalty. A score decrease withdraws only the box's own decision.
        if touch.decided != "annulled" and (decision.decision or touch.decided_by == "box"):
            self._add_event(decision)

    def _synchronize_names(self, board: Scoreboard) -> None:
        if len(board.names) == len(SIDES) and board.names != self._names:
            self._names = board.names
            bout = self._live_bout.bout
            left, right = (board.names[side][:MAX_NAME_LENGTH] for side in SIDES)
            bouts.set_details(self._store, bout.id, replace(bout.details, left=left, right=right))
            self._live_bout.reload_bout()

    def _synchronize_draw(self, previous_board: Scoreboard | None, board: Scoreboard) -> None:
        bout = self._live_bout.bout
        previous_draw = previous_board.draw if previous_board else None
        if board.draw and board.draw not in (previous_draw, bout.sheet.draw):
            self._add_event(DrawEvent(board.draw))
        elif previous_draw and not board.draw and not self._checkpoint_bout.sheet.winner:
            for event_id, row in read_event_rows(self._store, bout.id).items():
                if isinstance(row.event, DrawEvent):
                    bouts.undo_event(self._store, bout.id, event_id)
            self._live_bout.reload_bout()

    def _synchronize_score_and_clock(self, board: Scoreboard) -> None:
        bout = self._live_bout.bout
        is_over = bout.sheet.winner and board.score == self._checkpoint_bout.sheet.score and not board.is_fencing
        if self._is_clock_used and board.clock_s is not None and not is_over:
            period_count = bout.format.periods
            period = period_count + 1 if bout.sheet.draw else min(board.period or 1, period_count or 1)
            self._live_bout.update_clock(BoutClock(period, board.clock_s, board.running, board.resting))
        if self._is_score_used and board.score != bout.sheet.score:
            self._add_event(BoxScoreEvent(board.score))

    def _add_event(self, event: BoxScoreEvent | DecisionEvent | DrawEvent) -> None:
        event_id = bouts.add_event(self._store, self._live_bout.bout.id, event)
        if event_id:
            self._provisional_event_ids.append(event_id)
        self._live_bout.reload_bout()


def _is_from_box(event: BoutEvent) -> bool:
    return isinstance(event, BoxScoreEvent) or (isinstance(event, DecisionEvent) and event.by == "box")


def _has_score_increased(previous_board: Scoreboard, board: Scoreboard) -> bool:
    return any(board.score[side] > previous_board.score[side] for side in SIDES)

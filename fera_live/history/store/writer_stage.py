"""The stage that persists a run's touches, with their calls, clips and tracks."""

import sqlite3
import time
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.json import decode

from fera_live.analysis.moves.merging import merge_lanes
from fera_live.bus.messages import (
    Call,
    Clip,
    DurableMessage,
    Explanation,
    Message,
    Moves,
    Poses,
    Replay,
    ReplayRequest,
    Touch,
    join_moves,
)
from fera_live.bus.stage import Stage
from fera_live.core.fencing import SIDES, Timeline
from fera_live.history.store.bouts import get_or_create_current_bout
from fera_live.history.store.corrections import suspend_corrections
from fera_live.history.store.database import Store, to_json
from fera_live.history.store.queries import read_touch_row
from fera_live.history.store.touches import encode_call, encode_touch, get_run_weapon, save_track, update_touch

POSE_BUFFER_S = 15.0  # covers a clip's duration and the delay until it is saved


class PendingWrite(NamedTuple):
    """A durable message. For a `Replay`, it holds a snapshot of the poses and moves, so a delayed write loses none."""

    message: DurableMessage
    poses: tuple[Poses, ...] = ()
    moves: tuple[Moves, ...] = ()


class HistoryWriter(Stage):
    """Persists each durable message exactly once: on a journal replay, the first `runs.filed` messages are skipped."""

    inputs = (Poses, Moves, Touch, ReplayRequest, Call, Explanation, Replay)

    def __init__(self, store: Store, run: str, timestamp: float | None = None) -> None:
        """`timestamp` is the Unix time recorded for new touches. It defaults to the time of the write."""
        self._store = store
        self._run = run
        self._timestamp = timestamp
        self._skip_count = store.query_scalar("SELECT filed FROM runs WHERE name = ?", run)
        self._poses: deque[Poses] = deque()
        self._moves: deque[Moves] = deque()

    def handle_message(self, message: Message) -> tuple[()]:
        if pending_write := self.prepare_write(message):
            self.commit_write(pending_write)
        return ()

    def prepare_write(self, message: Message) -> PendingWrite | None:
        """Buffer `message`, or return its write. It never uses the store, so another thread may run `commit_write`."""
        match message:
            case Poses():
                self._poses.append(message)
                while self._poses[0].t < message.t - POSE_BUFFER_S:
                    self._poses.popleft()
            case Moves():
                self._moves.append(message)
                while self._poses and self._moves[0].t < min(self._poses[0].t, message.t):
                    self._moves.popleft()
            case DurableMessage() if self._skip_count:
                self._skip_count -= 1
            case Replay():
                return PendingWrite(message, tuple(self._poses), tuple(self._moves))
            case DurableMessage():
                return PendingWrite(message)
        return None

    def commit_write(self, pending_write: PendingWrite) -> None:
        with self._store.write_transaction():
            self._apply_write(pending_write)
            self._store.execute("UPDATE runs SET filed = filed + 1 WHERE name = ?", self._run)

    def _apply_write(self, pending_write: PendingWrite) -> None:
        message = pending_write.message
        touch_id = self._store.query_scalar(
            "SELECT id FROM touches WHERE run = ? AND id_in_run = ?", self._run, message.id
        )
        if isinstance(message, ReplayRequest) or (isinstance(message, Touch) and not message.revision):
            if touch_id is None:  # the row already exists if the journal is replayed after a recovery
                self._insert_touch(message)
            return
        if touch_id is None:  # its bout has been deleted
            self._store.get_clip_path(self._run, message.id).unlink(missing_ok=True)
            return
        with suspend_corrections(self._store, touch_id):
            if columns := self._encode_update(pending_write, read_touch_row(self._store, touch_id)):
                update_touch(self._store, touch_id, **columns)
        if isinstance(message, Replay) and message.clip:
            self._save_track(read_touch_row(self._store, touch_id), message.clip, pending_write.poses)

    def _insert_touch(self, event: Touch | ReplayRequest) -> None:
        touch = event if isinstance(event, Touch) else Touch(event.id, event.time_s, dict.fromkeys(SIDES, "none"), {})
        bout_id = get_or_create_current_bout(self._store, self._run)
        timestamp = self._timestamp or time.time()
        touch_id = self._store.query_scalar(
            """INSERT INTO touches (bout, number, run, id_in_run, at, time_s, lamps, lamp_s, clock)
            SELECT id, (SELECT count() + 1 FROM touches WHERE bout = ?1), ?2, ?3, ?4, 0, '', '', clock
            FROM bouts WHERE id = ?1 RETURNING id""",
            *(bout_id, self._run, touch.id, timestamp),
        )
        update_touch(self._store, touch_id, **encode_touch(touch, get_run_weapon(self._store, self._run)))
        self._store.execute("UPDATE bouts SET changed = ? WHERE id = ?", timestamp, bout_id)

    def _encode_update(self, pending_write: PendingWrite, row: sqlite3.Row) -> dict[str, object]:
        match message := pending_write.message:
            case Touch():
                return encode_touch(message, get_run_weapon(self._store, self._run)) | encode_call(None)
            case Call() if decode(row["lamps"]) == message.lamps:  # otherwise the touch was revised since
                return encode_call(message)
            case Explanation() if row["call"]:
                call = decode(row["call"], type=Call)
                if call.key == message.key:
                    return encode_call(message.apply_to_call(call))
            case Replay(clip=Clip() as clip) if not row["clip"]:
                return {"clip": to_json(clip), "moves": to_json(_merge_moves(pending_write.moves, clip.frames_s[0]))}
        return {}

    def _save_track(self, row: sqlite3.Row, clip: Clip, recent_poses: Sequence[Poses]) -> None:
        start_s, end_s = clip.frames_s[0], clip.frames_s[-1]
        if poses := [frame for frame in recent_poses if start_s - 1e-3 <= frame.t <= end_s + 1e-3]:
            save_track(self._store, row, poses, min(start_s, poses[0].t))


def _merge_moves(recent_moves: Sequence[Moves], start_s: float) -> Timeline:
    timeline = join_moves(recent_moves)
    return {side: merge_lanes(move for move in timeline[side] if move.end_s > start_s) for side in SIDES}

"""Bouts analysed from a video file. Such a bout is marked incomplete until its last touch is stored."""

from collections.abc import Iterable

from msgspec.structs import replace

from fera_live.bus.messages import DurableMessage, Message
from fera_live.bus.stage import Stage
from fera_live.core.errors import InputError
from fera_live.history.store.bouts import create_bout, delete_bout
from fera_live.history.store.database import Store, to_json
from fera_live.history.store.queries import has_bout, read_bout
from fera_live.history.store.records import BoutDetails, SourceVideo
from fera_live.history.store.writer_stage import HistoryWriter


class VideoHistoryWriter(Stage):
    """Stores a video's touches in one new bout. Unlike a live run, it stops if that bout is deleted."""

    inputs = HistoryWriter.inputs

    def __init__(self, store: Store, run: str, video: SourceVideo) -> None:
        self._store = store
        self._run = run
        self._video = video
        self._writer = HistoryWriter(store, run)
        with store.write_transaction():
            self.bout_id = create_bout(store, run, BoutDetails())
            store.execute("UPDATE bouts SET video = ? WHERE id = ?", to_json(video), self.bout_id)
        self._source = store.query_scalar("SELECT source FROM bouts WHERE id = ?", self.bout_id)

    def handle_message(self, message: Message) -> Iterable[Message]:
        if not isinstance(message, DurableMessage):
            self._check_bout_exists()
            return self._writer.handle_message(message)
        with self._store.write_transaction():  # makes the check and the write atomic
            self._check_bout_exists()
            return self._writer.handle_message(message)

    def mark_complete(self, is_damaged: bool) -> None:
        video = replace(self._video, is_complete=True, is_damaged=is_damaged)
        self._store.execute("UPDATE bouts SET video = ? WHERE id = ?", to_json(video), self.bout_id)

    def _check_bout_exists(self) -> None:
        if not has_bout(self._store.connection, self.bout_id):
            # The recorder saves a clip before its row is written, so the deletion may have missed one.
            for clip in self._store.clip_directory.glob(f"{self._run}-*"):
                clip.unlink(missing_ok=True)
            raise InputError(f"{self._source}: its bout was deleted, so the analysis was stopped", "deleted")


def delete_unedited_bout(store: Store, bout_id: int) -> None:
    """Delete the bout, unless a user has added details, an event or a label to it."""
    if has_bout(store.connection, bout_id):
        stored = read_bout(store, bout_id, 0)
        has_label = store.query_scalar("SELECT 1 FROM touches WHERE bout = ? AND label NOT NULL", bout_id)
        if stored.details == BoutDetails() and not (stored.last_event or has_label):
            delete_bout(store, bout_id)


def find_video_bout(store: Store, name: str, size_bytes: int) -> int | None:
    """Return the id of the latest bout that probably came from this video, or None.

    Phones reuse and change file names, whereas two compressed videos rarely have the same size. So `size_bytes` is
    the key, and `name` is compared only for bouts with no stored size.
    """
    statement = """SELECT max(id) FROM bouts
        WHERE video NOT NULL AND coalesce(json_extract(video, '$.size_bytes') = ?, source = ?)"""
    return store.query_scalar(statement, size_bytes, name.encode(errors="replace").decode())

"""The active-learning queue of undecided touches, ranked by uncertainty, and the labels stored for them."""

from typing import Literal

from msgspec import Struct
from msgspec.json import decode

from fera_live.core.fencing import Priority, Weapon
from fera_live.history.store.database import Store
from fera_live.history.store.queries import read_blind_touch
from fera_live.history.store.records import BoutDetails, NotFoundError, TouchRecord
from fera_live.history.store.schema import HAS_TWO_LAMPS

MAX_CANDIDATES = 2000  # only the latest undecided touches are ranked; the clips of older ones have mostly expired
QUEUE_LENGTH = 20
# A call from schema 3 has no `unseen` field, and records a missing fencer only in its text.
IS_FENCER_MISSING = """coalesce(json_array_length(call, '$.unseen') > 0, instr(call, 'fencer was not seen')
    OR instr(call, 'fencers were not seen') OR json_extract(call, '$.call') LIKE '%tireur%pas été vu%')"""
# The sum of three terms: low confidence, ensemble disagreement, and a reviewer prediction that differs from the call's.
UNCERTAINTY_SCORE = """1 - json_extract(call, '$.confidence') + 4 * json_extract(call, '$.disagreement')
    + 0.3 * coalesce(json_extract(opinion, '$.lean') != json_extract(call, '$.lean'), 0)"""


class LabelRequest(Struct):
    priority: Priority | Literal["unclear"] | None  # None removes the label


class LabelledTouch(Struct):
    entry: TouchRecord
    label: Priority | Literal["unclear"]
    details: BoutDetails  # of its bout


class LabelList(Struct):
    touches: list[LabelledTouch]
    count: int  # including those past the limit


def read_label_queue(store: Store, weapon: Weapon) -> list[TouchRecord]:
    """Return up to `QUEUE_LENGTH` unlabelled two-lamp touches that have a clip and a track, most uncertain first."""
    condition = f"{HAS_TWO_LAMPS} AND decided IS NULL AND label IS NULL AND clip IS NOT NULL AND call IS NOT NULL"
    condition += " AND hindrance IS NULL AND (SELECT weapon FROM runs WHERE name = run) = ?"
    candidates = f"""SELECT id, run, id_in_run, {IS_FENCER_MISSING} AS is_missing, {UNCERTAINTY_SCORE} AS uncertainty
        FROM touches WHERE {condition} ORDER BY id DESC LIMIT {MAX_CANDIDATES}"""
    # A touch with a missing fencer is no training example, so it ranks last. Its label still completes the bout.
    statement = f"SELECT id, run, id_in_run FROM ({candidates}) ORDER BY is_missing, uncertainty DESC, id DESC"
    with store.read_transaction():
        rows = store.execute(statement, weapon).fetchall()
        touch_ids = [
            touch_id
            for touch_id, *key in rows
            if store.get_clip_path(*key).is_file() and store.get_track_path(*key).is_file()
        ]
        return [read_blind_touch(store, touch_id) for touch_id in touch_ids[:QUEUE_LENGTH]]


def list_labels(store: Store, weapon: Weapon, limit: int) -> LabelList:
    """Return up to `limit` labelled touches, the latest first."""
    source = """FROM touches JOIN bouts ON bouts.id = touches.bout JOIN runs ON name = run
        WHERE label NOT NULL AND weapon = ?"""
    statement = f"SELECT touches.id, label, details {source} ORDER BY touches.id DESC LIMIT ?"
    with store.read_transaction():
        touches = [
            LabelledTouch(read_blind_touch(store, touch_id), label, decode(details, type=BoutDetails))
            for touch_id, label, details in store.execute(statement, weapon, limit).fetchall()
        ]
        return LabelList(touches, store.query_scalar(f"SELECT count() {source}", weapon))


def set_label(store: Store, touch_id: int, request: LabelRequest) -> None:
    """Set or clear a training label, which does not affect the score. Raise NotFoundError for an unknown `touch_id`."""
    if not store.execute("UPDATE touches SET label = ? WHERE id = ?", request.priority, touch_id).rowcount:
        raise NotFoundError

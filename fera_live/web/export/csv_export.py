"""CSV export of a bout: one row per touch, and one per card, appeal or other scoring event."""

import csv
import io
import re
import time

from fera_live.history.bout.events import (
    AppealEvent,
    BoutEvent,
    CardEvent,
    ChangeEndsEvent,
    DrawEvent,
    PassivityRedEvent,
    PointEvent,
    Score,
)
from fera_live.history.bout.score_sheet import compute_score_sheet
from fera_live.history.store.database import Store
from fera_live.history.store.queries import read_event_rows, read_model_versions
from fera_live.history.store.records import BoutRecord, TouchRecord

COLUMNS = (
    *("left", "right", "touch", "event", "side", "left_score", "right_score", "left_lamp", "right_lamp"),
    *("decision", "decided_by", "suggestion", "overruled", "trainee_call", "confidence", "call", "articles"),
    *("date", "time_s", "period", "clock_s", "source", "models", "hit_time_s", "correction"),
)
# A spreadsheet whose delimiter is a semicolon or tab also starts a cell after each of those.
FORMULA_START = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[-+=@\uff0b\uff0d\uff1d\uff20])")

Row = dict[str, object]


def export_csv(store: Store, bout: BoutRecord) -> str:
    rows = [(touch.number, _format_touch(store, bout, touch) | _format_score(touch.score)) for touch in bout.touches]
    scored_rows = compute_score_sheet(read_event_rows(store, bout.id).values(), bout.format, bout.clock)[1]
    is_swapped = sum(isinstance(event_row.event, ChangeEndsEvent) for event_row, _ in scored_rows) % 2 == 1
    for (touch_number, event, _), score in scored_rows:
        is_swapped ^= isinstance(event, ChangeEndsEvent)
        if cells := _format_event(event):
            rows.append((touch_number, cells | _format_score(score) | _get_names(bout, is_swapped)))
    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS)
    writer.writeheader()
    common: Row = {"source": bout.source}
    for _, row in sorted(rows, key=lambda row: row[0]):
        writer.writerow({name: _escape_formula(cell) for name, cell in (common | row).items()})
    return text.getvalue()


def _format_touch(store: Store, bout: BoutRecord, touch: TouchRecord) -> Row:
    models = read_model_versions(store, touch.run)
    row: Row = {
        **_get_names(bout, touch.is_swapped),
        "touch": touch.number,
        "event": "removed touch" if touch.is_removed else "replay" if touch.is_mark else "touch",
        **{f"{side}_lamp": lamp for side, lamp in touch.lamps.items()},
        "decision": touch.decided,
        "decided_by": touch.decided_by,
        "overruled": "yes" if touch.overruled else "",
        "trainee_call": touch.trainee_call,
        "date": time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(touch.timestamp)),
        "time_s": "" if touch.is_added and touch.hit_time_s is None else round(touch.time_s, 2),
        "hit_time_s": "" if touch.is_mark or touch.hit_time_s is None else round(touch.hit_time_s, 2),
        "correction": touch.correction,
        "models": " ".join(f"{name}={version}" for name, version in models.items()),
    }
    if bout.format.periods:
        row |= {"period": touch.clock.period, "clock_s": touch.clock.round_up_to_second().remaining_s}
    if suggestion := touch.suggestion:
        row |= {"suggestion": suggestion.point, "call": suggestion.call, "articles": " ".join(suggestion.articles)}
        row["confidence"] = suggestion.confidence if touch.contested else ""
    return row


def _format_event(event: BoutEvent) -> Row | None:
    match event:
        case CardEvent(side, colour):
            return {"event": f"{colour} card", "side": side}
        case PassivityRedEvent():
            return {"event": "P-red cards"}
        case PointEvent(side, change):
            return {"event": "point added" if change > 0 else "point taken off", "side": side}
        case AppealEvent(side, upheld):
            return {"event": "appeal upheld" if upheld else "appeal rejected", "side": side}
        case ChangeEndsEvent():
            return {"event": "change of ends"}
        case DrawEvent(side):
            return {"event": "won the draw", "side": side}
    return None


def _get_names(bout: BoutRecord, is_swapped: bool) -> Row:
    left, right = bout.details.left, bout.details.right
    return {"left": right, "right": left} if is_swapped else {"left": left, "right": right}


def _format_score(score: Score) -> Row:
    return {f"{side}_score": points for side, points in score.items()}


def _escape_formula(cell: object) -> object:
    """Prevent CSV formula injection by prefixing an apostrophe to text that a spreadsheet would evaluate."""
    return FORMULA_START.sub(r"\1'", cell) if isinstance(cell, str) else cell

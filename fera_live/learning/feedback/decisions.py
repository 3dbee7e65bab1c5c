"""Derives priority labels for stored touches from the referees' decisions and manual labels."""

import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from msgspec.json import decode

from fera_live.analysis.referee.scoring import award_point
from fera_live.bus.messages import Clip, Touch
from fera_live.core.fencing import PRIORITIES, Priority, Weapon
from fera_live.history.store.database import Store
from fera_live.history.store.feedback_queries import read_contested_rows
from fera_live.history.store.touches import decode_touch, get_clip_start
from fera_live.learning.feedback.exclusions import Exclusion, ExclusionReason, OnExclusion
from fera_live.learning.reviewer.incidents import Incident, StoredTrack


class DecidedTouch(NamedTuple):
    bout: int
    number: int  # within the bout
    # The priorities consistent with the decision. With a white lamp, "no point" is consistent with two.
    priorities: tuple[Priority, ...]
    # True if the bout has undecided touches. Those are mostly the ones with no point, which a scoring box does not
    # report. This selection bias leaves the decided touches informative on left against right, but not on P(none).
    is_sided: bool
    touch: Touch  # including the referee's corrections
    track_path: Path
    track_start_s: float  # the track's time 0 on the run's clock
    incident: Incident | None  # the reviewer's example; None without a clip, or with a white lamp


def read_decided_touches(
    store: Store, weapon: Weapon, on_exclusion: OnExclusion = lambda _: None
) -> list[DecidedTouch]:
    """Return the usable two-lamp touches, oldest first, and pass each of the others to `on_exclusion`.

    A referee's decision takes precedence over a manual label.
    """
    rows = read_contested_rows(store)
    reasons = [_find_exclusion_reason(store, row, weapon) for row in rows]
    unfinished_bouts = {row["bout"] for row, reason in zip(rows, reasons) if reason == ExclusionReason.UNDECIDED}
    touches = []
    for row, reason in zip(rows, reasons):
        # With a white lamp, only the coloured side's wins identify the priority, and the lamps in the image would leak
        # that label to the reviewer.
        is_certain = len(set(_map_priorities_to_answers(row).values())) == len(PRIORITIES)
        is_sided = row["bout"] in unfinished_bouts
        if reason or (is_sided and not is_certain):
            on_exclusion(Exclusion(row["bout"], row["number"], reason or ExclusionReason.UNFINISHED_BOUT))
            continue
        priorities = _find_priorities(row)
        track_path = store.get_track_path(row["run"], row["id_in_run"])
        incident = build_incident(store, row) if is_certain else None
        labelled_incident = incident._replace(label=priorities[0]) if incident else None
        touch = decode_touch(row)
        start_s = get_clip_start(row)
        touches.append(
            DecidedTouch(
                row["bout"], row["number"], priorities, is_sided, touch, track_path, start_s, labelled_incident
            )
        )
    return touches


def list_reviewer_exclusions(touches: Iterable[DecidedTouch]) -> list[Exclusion]:
    """Return an exclusion for each touch that the priority model can use but the reviewer cannot."""
    return [
        Exclusion(
            touch.bout,
            touch.number,
            ExclusionReason.WHITE_LAMP if "off_target" in touch.touch.lamps.values() else ExclusionReason.NO_VIDEO,
        )
        for touch in touches
        if not touch.incident
    ]


def _map_priorities_to_answers(row: sqlite3.Row) -> dict[Priority, str]:
    """Map each priority to the decision that it implies or, for an undecided touch, to its label."""
    return {
        priority: award_point(decode(row["lamps"]), priority) if row["decided"] else priority for priority in PRIORITIES
    }


def _find_priorities(row: sqlite3.Row) -> tuple[Priority, ...]:
    answers = _map_priorities_to_answers(row)
    return tuple(priority for priority in PRIORITIES if answers[priority] == (row["decided"] or row["label"]))


def _find_exclusion_reason(store: Store, row: sqlite3.Row, weapon: Weapon) -> ExclusionReason | None:
    answer = row["decided"] or row["label"]
    conditions = {
        ExclusionReason.OTHER_WEAPON: row["weapon"] != weapon,
        ExclusionReason.TRAINEE: row["trainee_call"],
        ExclusionReason.ANNULLED: answer == "annulled",
        ExclusionReason.UNKNOWN_LAMP: not row["has_known_lamps"] and (row["decided"] or not row["label"]),
        ExclusionReason.UNDECIDED: not answer,
        ExclusionReason.UNCLEAR: answer == "unclear",
        ExclusionReason.NOT_BY_PRIORITY: not _find_priorities(row),
        ExclusionReason.UNKNOWN_HIT_TIME: row["hindrance"],
        ExclusionReason.NO_TRACK: not store.get_track_path(row["run"], row["id_in_run"]).is_file(),
    }
    return next((reason for reason, applies in conditions.items() if applies), None)


def build_incident(store: Store, row: sqlite3.Row) -> Incident | None:
    """Return the unlabelled incident for a row of `touches`, or None if its clip or track is missing."""
    video = store.get_clip_path(row["run"], row["id_in_run"])
    track = store.get_track_path(row["run"], row["id_in_run"])
    if not (row["clip"] and video.is_file() and track.is_file()):
        return None
    clip = decode(row["clip"], type=Clip)
    contact_s = row["time_s"] + row["delay_s"] - clip.frames_s[0]
    group = f"stored bout {row['bout']}"  # checkpoints store a hash of this text
    return Incident(f"touch {row['id']}", video, contact_s, group=group, stored_track=StoredTrack(track, clip.size[0]))

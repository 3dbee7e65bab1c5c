"""Overlay data for a touch's replay, used by the page and the MP4 export. Times are seconds from the clip's start."""

import math
import sqlite3
from itertools import pairwise

import numpy as np
from msgspec import Struct, field
from msgspec.json import decode
from msgspec.structs import replace

from fera_live.analysis.moves.merging import compute_overlap_s
from fera_live.bus.messages import Call, Clip
from fera_live.core.errors import InputError
from fera_live.core.fencing import SIDES, Lamp, Segment, Side, Timeline, TraceEvent
from fera_live.core.skeleton import BONES
from fera_live.formats.track import read_track
from fera_live.history.store.database import Store
from fera_live.history.store.opinion import Saliency
from fera_live.history.store.queries import find_last_hidden_hit, is_hiding_suggestions, read_touch_row
from fera_live.history.store.records import NotFoundError

MAX_POSE_AGE_S = 0.12  # a frame without a pose reuses the preceding skeleton for up to this long
MIN_OVERLAP_S = 0.05  # a streamed move that overlaps one of the call's moves this much is replaced by it
FOLLOW_THROUGH_S = 1.0  # a move that starts this soon after a hit still belongs to its phrase

Joints = list[list[list[float]]]  # shape (fencers, joints, 2), in fractions of the frame; NaN if not detected


class OverlayLamp(Struct):
    time_s: float
    lamp: Lamp


class PrioritySpan(Struct):
    start_s: float
    end_s: float
    side: Side


class ReplayOverlay(Struct):
    frames_s: list[float]
    skeletons: list[Joints | None]  # one per frame
    bones: tuple[tuple[int, int], ...]
    lamps: dict[Side, OverlayLamp]
    moves: Timeline
    hit_time_s: float | None  # None for a mark or an untimed touch
    priority: list[PrioritySpan] = []
    deciding_s: float | None = None  # time of the action that decided the priority
    is_abstention: bool = field(name="guessed", default=False)  # `priority` is then only the most probable outcome
    saliency: Saliency | None = field(name="look", default=None)  # from the video reviewer


def read_overlay(store: Store, touch_id: int, blind: bool = False) -> ReplayOverlay:
    """Return the overlay, or raise NotFoundError if there is no clip. `blind` omits whatever reveals the call."""
    row = read_touch_row(store, touch_id)
    is_hidden = blind or row["hidden"]
    if not row["clip"]:
        raise NotFoundError
    clip = decode(row["clip"], type=Clip)
    start_s = clip.frames_s[0]
    frames_s = [round(t - start_s, 4) for t in clip.frames_s]
    call = decode(row["call"], type=Call) if row["call"] else None
    moves = _merge_call_moves(decode(row["moves"], type=Timeline), call)
    hidden_until_s = _find_hidden_end(store, row, clip)
    visible_moves = {side: [move for move in moves[side] if move.start_s > hidden_until_s] for side in SIDES}
    lamps = decode(row["lamps"])
    lamp_s = decode(row["lamp_s"])
    hit_time_s = row["time_s"] + row["delay_s"]
    overlay = ReplayOverlay(
        frames_s,
        _read_skeletons(store, row["run"], row["id_in_run"], frames_s, clip.size),
        BONES,
        {side: OverlayLamp(time_s - start_s, lamps[side]) for side, time_s in lamp_s.items()},
        {side: [] for side in SIDES} if is_hidden else _shift_moves(visible_moves, start_s),
        hit_time_s - start_s if lamp_s and row["hindrance"] != "untimed" else None,
        saliency=decode(row["look"], type=Saliency) if row["look"] and not is_hidden else None,
    )
    # The rule engine's trace may end with a different priority from the call's, and would then not explain it.
    if call and call.trace and call.trace[-1].priority == call.predicted_priority and not is_hidden:
        trace = [replace(event, time_s=event.time_s - start_s) for event in call.trace]
        overlay.priority = _compute_priority_spans(trace, round(hit_time_s, 3) - start_s)
        overlay.is_abstention = call.priority == "unknown"
        overlay.deciding_s = (
            overlay.priority[-1].start_s if overlay.priority and call.predicted_priority != "none" else trace[-1].time_s
        )
    return overlay


def _find_hidden_end(store: Store, row: sqlite3.Row, clip: Clip) -> float:
    """Return the run time up to which the clip shows the phrase of a hidden touch, whose moves must not leak."""
    # A mark can be stored before the touch that its clip shows, so all of its moves are hidden.
    if row["lamp_s"] == "{}" and is_hiding_suggestions(store, row["bout"], row["run"]):
        return math.inf
    hit_time_s = find_last_hidden_hit(store, row["run"], clip.frames_s[0] - FOLLOW_THROUGH_S, clip.frames_s[-1])
    return -math.inf if hit_time_s is None else hit_time_s + FOLLOW_THROUGH_S


def _merge_call_moves(streamed: Timeline, call: Call | None) -> Timeline:
    """Return the moves that `call` was based on, plus the `streamed` moves that do not overlap them."""
    if not call:
        return streamed
    outside = {
        side: [
            move
            for move in streamed[side]
            if all(compute_overlap_s(move, call_move) < MIN_OVERLAP_S for call_move in call.moves[side])
        ]
        for side in SIDES
    }
    return {side: sorted(call.moves[side] + outside[side], key=lambda move: move.start_s) for side in SIDES}


def _shift_moves(moves: Timeline, start_s: float) -> Timeline:
    """Shift `moves` to clip time, and drop "wait" labels, which are clearer as gaps."""

    def shift_segment(move: Segment) -> Segment:
        names = tuple(name for name in move.moves if name != "wait")
        return replace(
            move, start_s=round(move.start_s - start_s, 3), end_s=round(move.end_s - start_s, 3), moves=names
        )

    return {side: [move for move in map(shift_segment, moves[side]) if move.moves] for side in SIDES}


def _compute_priority_spans(trace: list[TraceEvent], hit_time_s: float) -> list[PrioritySpan]:
    changes = [trace[0], *(after for before, after in pairwise(trace) if after.priority != before.priority)]
    ends = [*(event.time_s for event in changes[1:]), hit_time_s]
    return [
        PrioritySpan(event.time_s, end_s, event.priority)
        for event, end_s in zip(changes, ends)
        if event.priority != "none"
    ]


def _read_skeletons(
    store: Store, run: str, id_in_run: str, frames_s: list[float], size: tuple[int, int]
) -> list[Joints | None]:
    """Return the latest pose at each of `frames_s`, normalized by `size`; None if older than MAX_POSE_AGE_S."""
    try:
        poses = list(read_track(store.get_track_path(run, id_in_run))[0])
    except InputError:  # there is no track if the pose stage was not running
        return [None] * len(frames_s)
    times = np.array([pose.t for pose in poses])
    latest_indices = np.searchsorted(times, np.add(frames_s, 1e-3)) - 1
    joints = (np.array([pose.xy for pose in poses], float) / size).round(4).tolist()
    return [
        joints[index] if index >= 0 and t - times[index] <= MAX_POSE_AGE_S else None
        for t, index in zip(frames_s, latest_indices)
    ]

"""Merges the footwork, hand and counterattack lanes into one timeline, in FERA's label format."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from itertools import pairwise

from msgspec.structs import replace

from fera_live.analysis.moves.intervals import compute_intersection
from fera_live.analysis.moves.windows import LANES
from fera_live.core.fencing import Segment

MAX_WAIT_GAP_S = 0.3  # consecutive `wait` segments this close are one wait
MIN_PIECE_S = 0.1  # the shortest piece into which a wait is split


def group_by_lane(segments: Iterable[Segment]) -> list[list[Segment]]:
    """Return each lane's segments sorted by time. The pieces of a wait longer than the longest window are joined."""
    lanes: list[list[Segment]] = [[] for _ in LANES]
    for segment in sorted(segments, key=_get_interval):
        lane = next(lane_segments for lane_segments, moves in zip(lanes, LANES) if segment.moves[0] in moves)
        if lane and lane[-1].moves == segment.moves == ("wait",) and segment.start_s - lane[-1].end_s <= MAX_WAIT_GAP_S:
            lane[-1] = replace(lane[-1], end_s=segment.end_s, confidence=max(lane[-1].confidence, segment.confidence))
        else:
            lane.append(segment)
    return lanes


def merge_lanes(segments: Iterable[Segment]) -> list[Segment]:
    """Return sorted, disjoint segments. A hand move joins the footwork segment that it overlaps most."""
    foot_segments, hand_segments, counterattacks = group_by_lane(segments)
    hand_segments = _attach_segments(hand_segments, counterattacks)
    timeline = _attach_segments(_split_waits(foot_segments, hand_segments), hand_segments)
    trimmed = [replace(a, end_s=min(a.end_s, b.start_s)) for a, b in pairwise(timeline)] + timeline[-1:]
    return [segment for segment in trimmed if segment.end_s > segment.start_s]


def compute_overlap_s(a: Segment, b: Segment) -> float:
    return compute_intersection(a.start_s, a.end_s, b.start_s, b.end_s)


def _attach_segments(primary_segments: list[Segment], secondary_segments: list[Segment]) -> list[Segment]:
    """Merge each secondary segment into the primary segment that covers most of it, and at least a third of it."""
    primary_segments = list(primary_segments)
    ends = [primary.end_s for primary in primary_segments]
    unattached = []
    for secondary in secondary_segments:
        first_index = bisect_right(ends, secondary.start_s)
        overlaps_s = [
            compute_overlap_s(primary, secondary) for primary in primary_segments[first_index : first_index + 4]
        ]
        if overlaps_s and max(overlaps_s) >= (secondary.end_s - secondary.start_s) / 3:
            index = first_index + overlaps_s.index(max(overlaps_s))
            primary = primary_segments[index]
            moves = tuple(dict.fromkeys(primary.moves + secondary.moves))
            confidence = min(primary.confidence, secondary.confidence)
            primary_segments[index] = replace(primary, moves=moves, blade=secondary.blade, confidence=confidence)
        else:
            unattached.append(secondary)
    return sorted(primary_segments + unattached, key=_get_interval)


def _split_waits(foot_segments: list[Segment], hand_segments: list[Segment]) -> list[Segment]:
    """Split each wait at the hand segments' boundaries, so that a parry in a long wait keeps its own interval."""
    boundaries = sorted(time_s for hand in hand_segments for time_s in _get_interval(hand))
    pieces = []
    for foot in foot_segments:
        split_times = [foot.start_s]
        if foot.moves == ("wait",):
            first_index = bisect_left(boundaries, foot.start_s)
            stop_index = bisect_left(boundaries, foot.end_s - MIN_PIECE_S)
            for boundary in boundaries[first_index:stop_index]:
                if boundary - split_times[-1] > MIN_PIECE_S:
                    split_times.append(boundary)
        pieces += [replace(foot, start_s=start, end_s=end) for start, end in pairwise([*split_times, foot.end_s])]
    return pieces


def _get_interval(segment: Segment) -> tuple[float, float]:
    return segment.start_s, segment.end_s

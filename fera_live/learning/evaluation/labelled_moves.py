"""Converts the rows of a user's move label table to `LabelledSequence`s."""

import logging
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from fera_live.analysis.moves.motion import compute_motion, is_visible
from fera_live.analysis.moves.resampling import RATE_HZ
from fera_live.analysis.moves.windows import LANES, WindowConfig
from fera_live.bus.messages import Poses
from fera_live.core.errors import InputError
from fera_live.core.fencing import FOOTWORK, MOVES, SIDES, Move
from fera_live.formats.move_labels import MoveLabelRow
from fera_live.learning.evaluation.labelled_sequence import LabelledSequence, MoveLabel, to_step_slice

MAX_DURATION_S = 6 * 3600
MAX_OVERRUN_S = 0.5  # tolerance for a label that ends after its recording

log = logging.getLogger(__name__)


def build_sequences(
    rows: list[MoveLabelRow],
    table_moves: set[Move],
    load_poses: Callable[[Path], Iterable[Poses]],
    slow_motion: float = 1.0,
) -> Iterator[LabelledSequence]:
    """Yield one sequence per labelled fencer, for the `rows` of one recording.

    `table_moves` is the set of moves that occur anywhere in the table. Row times are player times, which equal the
    poses' times multiplied by `slow_motion`.
    """
    file = rows[0].file
    groups = sorted({row.group for row in rows} - {""})
    if len(groups) > 1:
        raise InputError(f"{rows[0].source_location}: {file.name} is in two groups, {groups[0]} and {groups[1]}")
    poses = list(load_poses(file))
    times = [frame.t for frame in poses]
    if times[-1] > MAX_DURATION_S:
        raise InputError(f"{file}: is longer than {MAX_DURATION_S // 3600} hours, the limit for a labelled recording")
    player_times = [t * slow_motion for t in times]
    for side, motion in zip(SIDES, compute_motion(poses)):
        sequence = LabelledSequence.from_motion(motion, groups[0] if groups else str(file))
        for row in (row for row in rows if row.fencer == side):
            start_s, end_s = _resolve_interval(row, player_times)
            interval = start_s / slow_motion, end_s / slow_motion
            if not is_visible(motion).any():
                raise InputError(f"{row.source_location}: the {side} fencer is never seen in {file.name}")
            min_steps = WindowConfig().lengths[0]
            if is_visible(motion[to_step_slice(*interval)]).sum() < min_steps:
                message = "%s: left out, as the %s fencer is visible for less than %g s of the interval"
                log.warning(message, row.source_location, side, min_steps / RATE_HZ)
                continue
            sequence.mark_annotated(_get_annotated_moves(row, table_moves), *interval)
            sequence.intervals.append(interval)
            sequence.add_labels(_build_labels(row, *interval))
        if sequence.intervals:
            yield sequence


def _resolve_interval(row: MoveLabelRow, times: list[float]) -> tuple[float, float]:
    """Return the row's start and end in seconds, given the frames' `times`. No interval means the whole recording."""
    if row.interval is None:
        return times[0], times[-1]
    start, end = row.interval
    if row.is_in_frames:
        if end > len(times) or start >= len(times) - 1:
            raise InputError(
                f"{row.source_location}: lies past the end of {row.file.name}, which has {len(times)} frames"
            )
        return times[int(start)], times[min(int(end), len(times) - 1)]
    if end > times[-1] + MAX_OVERRUN_S or start >= times[-1]:
        raise InputError(f"{row.source_location}: lies past the end of {row.file.name}, which lasts {times[-1]:.2f} s")
    return start, min(end, times[-1])


def _get_annotated_moves(row: MoveLabelRow, table_moves: set[Move]) -> set[Move]:
    """Return the moves that count as absent from the row's interval unless the row lists them.

    A table with only footwork does not annotate hand moves. A listed move excludes the others in its lane, and a row
    with no moves excludes all.
    """
    same_lane_moves = {move for lane in LANES if row.interval and set(lane) & set(row.moves) for move in lane}
    return table_moves | same_lane_moves if row.moves else set(MOVES)


def _build_labels(row: MoveLabelRow, start_s: float, end_s: float) -> Iterator[MoveLabel]:
    """Yield a label per move of `row`, weak unless the move is certain to span the whole interval.

    A row's interval is that of its longest move. So a move is weak if it shares its lane, or if it is a hand move that
    accompanies footwork.
    """
    has_footwork = any(move in FOOTWORK for move in row.moves)
    for lane in LANES:
        moves = [move for move in row.moves if move in lane]
        is_weak = row.interval is None or len(moves) > 1 or (has_footwork and lane != FOOTWORK)
        yield from (MoveLabel(start_s, end_s, move, row.blade, is_weak) for move in moves)

"""Runs the `analyze` pipeline on the touches in a user's label table."""

from collections.abc import Iterator
from itertools import pairwise

from fera_live.analysis.referee.config import CallConfig
from fera_live.bus.messages import Call, Touch
from fera_live.core.errors import InputError
from fera_live.core.fencing import SIDES, Priority
from fera_live.core.lockout import SAME_TOUCH_S
from fera_live.formats.call_labels import CallLabelRow
from fera_live.runtime.input_clock import read_input_clock
from fera_live.runtime.offline import RecordingAnalyzer, read_embedded_touches


def predict_labelled_calls(
    rows: list[CallLabelRow], recordings: RecordingAnalyzer, config: CallConfig
) -> Iterator[tuple[Call, Priority]]:
    """Pair each call with its label, for the `rows` of one recording.

    A row with a `time_s` is a touch with two coloured lamps at that time. A row without labels the file's own touch.
    """
    file = rows[0].file
    untimed_rows = [row for row in rows if row.time_s is None]
    if untimed_rows and len(rows) > 1:
        raise InputError(f"{untimed_rows[0].source_location}: needs a time_s, because {file.name} has {len(rows)} rows")
    if untimed_rows and not read_embedded_touches(file):
        raise InputError(f"{untimed_rows[0].source_location}: needs a time_s, because {file.name} contains no touch")
    clock = read_input_clock(file)
    timed_labels = sorted((row.time_s, row.priority) for row in rows if row.time_s is not None)
    for (first_s, _), (second_s, _) in pairwise(timed_labels):
        min_gap_s = SAME_TOUCH_S * clock.slow_motion
        if second_s - first_s < min_gap_s:
            raise InputError(
                f"{rows[0].source_location}: {first_s:g} s and {second_s:g} s in {file.name} are one touch, "
                f"as they are less than {min_gap_s:g} s apart"
            )
    manual_touches = [Touch.from_hits(dict.fromkeys(SIDES, ("on", time_s))) for time_s, _ in timed_labels]
    labels = [priority for _, priority in timed_labels] or [untimed_rows[0].priority]
    return zip(recordings.judge_touches(file, config, {}, clock.to_real_touches(manual_touches)), labels, strict=True)

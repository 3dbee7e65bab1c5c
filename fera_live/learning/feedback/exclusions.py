"""The reasons for which `learn` excludes a stored two-lamp touch, and their text and JSON reports."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple

from fera_live.history.store.database import Store
from fera_live.history.store.feedback_queries import read_bout_heading

MAX_LISTED_BOUTS = 5  # per reason, in the text report


class ExclusionReason(StrEnum):
    """The lower-case name is the code in `learn --json`."""

    OTHER_WEAPON = "another weapon; give it with --weapon"
    TRAINEE = "called by a trainee"
    ANNULLED = "annulled"
    UNKNOWN_LAMP = "a lamp is unknown; settle it on the bout's page"
    UNDECIDED = "neither decided nor labelled; see History > Label touches"
    UNCLEAR = 'labelled "Cannot tell"'
    NOT_BY_PRIORITY = "the decision does not follow from the lamps under any priority"
    UNKNOWN_HIT_TIME = "the hit's time is unknown or doubtful; mark its frame on the bout's page"
    NO_TRACK = "the track is missing or unreadable"
    UNFINISHED_BOUT = "a white lamp or a simultaneous action, in a bout with undecided two-lamp touches; label those"
    FENCER_NOT_SEEN = "a fencer was not in view"
    DUPLICATE = "the same track as an earlier touch"
    WHITE_LAMP = "a white lamp, whose image would reveal the decision"
    NO_VIDEO = "the video is no longer stored"


class Exclusion(NamedTuple):
    bout: int
    touch: int  # its number in the bout
    reason: ExclusionReason


OnExclusion = Callable[[Exclusion], object]


def encode_exclusions(exclusions: Iterable[Exclusion]) -> list[dict[str, object]]:
    return [{"bout": bout, "touch": touch, "reason": reason.name.lower()} for bout, touch, reason in sorted(exclusions)]


def format_exclusions(store: Store, exclusions: Iterable[Exclusion]) -> Iterator[str]:
    """Yield a count for each reason, followed by the touch numbers in its latest bouts."""
    groups = defaultdict[ExclusionReason, dict[int, list[int]]](dict)
    for bout, touch, reason in sorted(exclusions):
        groups[reason].setdefault(bout, []).append(touch)
    for reason in (reason for reason in ExclusionReason if reason in groups):
        bouts = groups[reason]
        yield f"{sum(map(len, bouts.values())):5}  {reason}"
        if len(bouts) > MAX_LISTED_BOUTS:
            yield f"         earlier bouts, which --json lists: {len(bouts) - MAX_LISTED_BOUTS}"
        for bout in list(bouts)[-MAX_LISTED_BOUTS:]:
            yield f"         {_describe_bout(store, bout)}: touch {', '.join(map(str, bouts[bout]))}"


def _describe_bout(store: Store, bout: int) -> str:
    """The History page lists a bout by its date and names, not by its id."""
    heading = read_bout_heading(store, bout)
    if not heading:
        return f"bout {bout} (deleted)"
    date = time.strftime("%Y-%m-%d %H:%M", time.localtime(heading.started))
    names = " v ".join(filter(None, [heading.details.left, heading.details.right]))
    return f"bout {bout} ({date}, {names or heading.source})"

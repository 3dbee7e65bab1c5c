"""Reads a SoccerNet-MVFoul dataset: annotations.json, and action_<n>/clip_<k>.mp4 for view k of action n."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, get_args

from msgspec import Meta, Struct, field

from fera_live.core.text import normalize_token
from fera_live.formats.text import read_json

ANNOTATIONS_FILE_NAME = "annotations.json"
Foul = Literal["no_foul", "minor_foul", "serious_foul", "violent_conduct", "simulation"]
FOULS: tuple[Foul, ...] = get_args(Foul)
# FoulMFNet's table 3 defines the classes by sanction: no card, yellow and red. Severities 2 and 4 are ambiguous.
FOUL_BY_SEVERITY: dict[str, Foul] = {"1": "minor_foul", "3": "serious_foul", "5": "violent_conduct"}

log = logging.getLogger(__name__)


class _FoulAction(Struct):
    match: str = field(name="UrlLocal", default="")
    offence: str = field(name="Offence", default="")
    action_class: str = field(name="Action class", default="")
    severity: str | float = field(name="Severity", default="")
    clips: list[object] = field(name="Clips", default=[])

    @property
    def foul(self) -> Foul | None:
        """The foul class, or None for an action that SoccerNet's evaluation excludes."""
        action_class = normalize_token(self.action_class)
        offence = normalize_token(self.offence)
        if action_class in ("", "dont_know"):
            return None
        if action_class == "dive":
            return "simulation"
        if offence == "no_offence":
            return "no_foul"
        return FOUL_BY_SEVERITY.get(str(self.severity).strip().removesuffix(".0")) if offence == "offence" else None


class _FoulAnnotations(Struct):
    actions: dict[Annotated[str, Meta(pattern=r"^\d{1,9}$")], _FoulAction] = field(name="Actions")


class FoulView(NamedTuple):
    video: Path
    foul: Foul
    match: str


def read_mvfoul(directory: Path) -> Iterator[FoulView]:
    """Yield each labelled view in `directory`.

    Paths are built from the action and clip indices, since the annotated paths differ in case from those on disk.
    """
    path = directory / ANNOTATIONS_FILE_NAME
    actions = read_json(path, _FoulAnnotations, "SoccerNet-MVFoul's annotations").actions
    ambiguous_count = sum(action.foul is None for action in actions.values())
    if ambiguous_count:
        log.warning("%s: skipped %d of %d actions with ambiguous labels", path, ambiguous_count, len(actions))
    for action_id, action in actions.items():
        foul = action.foul
        if not foul:
            continue
        for index in range(len(action.clips)):
            video = directory / f"action_{action_id}" / f"clip_{index}.mp4"
            if video.is_file():
                yield FoulView(video, foul, action.match or str(video.parent))
            else:
                log.warning("%s: is annotated but missing", video)

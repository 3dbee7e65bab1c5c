"""User settings for calls."""

from pathlib import Path
from typing import Literal, NamedTuple

from fera_live.analysis.referee.priority_params import PriorityModelParams
from fera_live.core.fencing import Language, Weapon

# The shipped model, no model, or a transformers model directory.
LanguageModelSource = Literal["student", "none"] | Path


class CallConfig(NamedTuple):
    weapon: Weapon = "foil"
    language: Language = "en"
    min_confidence: float | None = None  # abstention threshold; None uses that of `priority_params`
    language_model: LanguageModelSource = "student"
    priority_params: PriorityModelParams | None = None  # None uses the shipped parameters
    reviewer_path: Path | None = None  # checkpoint of the video reviewer
    shadow_mode: bool = False  # suggestions are recorded but not displayed

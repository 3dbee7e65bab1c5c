"""When the referee abstains: the confidence is below the abstention threshold, or the evidence is insufficient."""

from fera_live.analysis.moves.motion import is_visible
from fera_live.analysis.moves.resampling import RATE_HZ
from fera_live.analysis.referee.config import CallConfig
from fera_live.analysis.referee.priority_params import PriorityModelParams
from fera_live.bus.messages import Touch
from fera_live.core.fencing import SIDES, AbstainReason, Side
from fera_live.core.types import Array

VISIBILITY_WINDOWS_S = (0.5, 1.0)  # before the hit; a fencer must meet both minimums below in each window
MIN_VISIBLE_FRACTION = 0.7  # of the window's steps
MIN_KEYPOINT_CONFIDENCE = 0.4  # mean over the visible steps
# Caps the reported confidence of a call with a missing fencer or an `AbstainReason`. It does not identify such calls.
MAX_CONFIDENCE_WITHOUT_EVIDENCE = 0.5


def get_abstention_threshold(config: CallConfig, priority_params: PriorityModelParams) -> float:
    """Return the minimum confidence for a call: the user's `--confidence`, or else the fitted value.

    The shipped value is `least_confidence` in weights/priority.json.
    """
    return priority_params.min_confidence if config.min_confidence is None else config.min_confidence


def find_abstain_reason(touch: Touch, is_at_clock_expiry: bool) -> AbstainReason | None:
    """Return why `touch` cannot be called regardless of the fencers' visibility, or None."""
    if touch.untimed:
        return "untimed"
    if is_at_clock_expiry and set(touch.lamps.values()) == {"unknown"}:
        return "end_of_time"
    if touch.is_doubtful:
        return "doubtful_tone"
    if touch.hit_time_s < max(VISIBILITY_WINDOWS_S) and not touch.is_pre_trimmed:
        return "too_soon"
    return None


def find_missing_sides(motion: Array, keypoint_confidence: Array) -> list[Side]:
    """Return the sides that fail the visibility minimums. Both arrays are (2, steps, ...), and end at the hit."""
    windows = [slice(-round(window_s * RATE_HZ), None) for window_s in VISIBILITY_WINDOWS_S]
    return [
        side
        for side, mask, confidence in zip(SIDES, is_visible(motion), keypoint_confidence)
        if any(
            mask[window].mean() < MIN_VISIBLE_FRACTION
            or confidence[window][mask[window]].mean() < MIN_KEYPOINT_CONFIDENCE
            for window in windows
        )
    ]

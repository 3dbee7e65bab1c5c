"""Buffers recent `Moves` messages, and extracts the evidence for the seconds before a hit."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from fera_live.analysis.moves.motion import COLUMN_COUNT
from fera_live.analysis.moves.resampling import RATE_HZ
from fera_live.analysis.referee.abstention import find_abstain_reason, find_missing_sides
from fera_live.bus.messages import Moves, Touch, join_moves
from fera_live.core.fencing import SIDES, AbstainReason, Side, Timeline
from fera_live.core.types import Array

PHRASE_S = 5.0
PHRASE_STEPS = round(PHRASE_S * RATE_HZ)
BUFFER_S = 20.0


class PhraseEvidence(NamedTuple):
    """The complete input of one call."""

    touch: Touch
    moves: Timeline
    motion: Array  # (2, PHRASE_STEPS, COLUMN_COUNT), up to the first step at or after the hit
    keypoint_confidence: Array  # (2, PHRASE_STEPS), NaN for steps with no `Moves` message
    is_at_clock_expiry: bool = False

    @property
    def abstain_reason(self) -> AbstainReason | None:
        return find_abstain_reason(self.touch, self.is_at_clock_expiry)

    @property
    def missing_sides(self) -> list[Side]:
        return find_missing_sides(self.motion, self.keypoint_confidence)


def get_lamp_step(lamp_s: float) -> int:
    """Return the index of the first resampled step at or after `lamp_s`."""
    return math.ceil(lamp_s * RATE_HZ - 1e-6)


class EvidenceBuffer:
    def __init__(self) -> None:
        self._messages: deque[Moves] = deque(maxlen=round(BUFFER_S * RATE_HZ))

    @property
    def watermark_s(self) -> float:
        return self._messages[-1].t if self._messages else -math.inf

    def add_moves(self, moves: Moves) -> None:
        self._messages.append(moves)

    def build_phrase(self, touch: Touch) -> PhraseEvidence:
        """Return the evidence as of the first step at or after the hit, including that step's provisional segments.

        Later messages are ignored, so the call does not depend on when `touch` arrives.
        """
        lamp_s = touch.hit_time_s
        messages = [moves for moves in self._messages if moves.t < lamp_s]
        messages += [moves for moves in self._messages if moves.t >= lamp_s][:1]
        timeline = {
            side: [segment for segment in segments if segment.end_s > lamp_s - PHRASE_S and segment.start_s < lamp_s]
            for side, segments in join_moves(messages).items()
        }
        motion = np.full((len(SIDES), PHRASE_STEPS, COLUMN_COUNT), np.nan, np.float32)
        keypoint_confidence = motion[..., 0].copy()
        for moves in messages[-PHRASE_STEPS - 1 :]:
            if not math.isfinite(moves.t):
                continue
            age_steps = get_lamp_step(lamp_s) - round(moves.t * RATE_HZ)
            if 0 <= age_steps < PHRASE_STEPS:
                motion[:, -1 - age_steps] = moves.motion
                keypoint_confidence[:, -1 - age_steps] = moves.keypoint_confidence
        return PhraseEvidence(touch, timeline, motion, keypoint_confidence)

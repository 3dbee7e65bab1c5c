"""Rebuilds the referee stage's input for one touch from recorded poses."""

from collections.abc import Iterable
from pathlib import Path

from fera_live.analysis.model_selection.paths import SHIPPED_MOVES
from fera_live.analysis.moves.motion import MotionStream, compute_keypoint_confidence
from fera_live.analysis.moves.recogniser import recognise_moves
from fera_live.analysis.moves.resampling import RATE_HZ
from fera_live.analysis.referee.evidence import PHRASE_S, EvidenceBuffer, PhraseEvidence, get_lamp_step
from fera_live.bus.messages import Moves, Poses, Touch
from fera_live.core.fencing import SIDES
from fera_live.runtime import stage_factory

LEAD_IN_S = 1.0  # of poses before the phrase, as context for the move network
LEAD_OUT_S = 0.4  # of poses after the hit


def extract_phrase(poses: Iterable[Poses], touch: Touch, move_model: Path = SHIPPED_MOVES) -> PhraseEvidence:
    """Return the evidence that the live stages would build for `touch`, with fewer forward passes of the network."""
    frames = (frame for frame in poses if -PHRASE_S - LEAD_IN_S <= frame.t - touch.hit_time_s <= LEAD_OUT_S)
    stream = MotionStream()
    last_step = get_lamp_step(touch.hit_time_s)
    steps = [
        (step, rows, compute_keypoint_confidence(frame))
        for frame in frames
        for step, rows in stream.push_poses(frame)
        if step <= last_step
    ]
    segments = recognise_moves(stage_factory.load_move_network(move_model), (entry[:2] for entry in steps))
    timeline = dict(zip(SIDES, segments))
    evidence = EvidenceBuffer()
    for step, rows, keypoint_confidence in steps:
        evidence.add_moves(Moves(step / RATE_HZ, {side: [] for side in SIDES}, timeline, rows, keypoint_confidence))
    return evidence.build_phrase(touch)

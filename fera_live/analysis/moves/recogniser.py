"""Streaming move recognition. One forward pass over the last `CONTEXT_STEPS` steps scores all the windows in them.

A window's score is final when its start is at one of the `FINAL_STARTS` indices of the context, where the network has
enough context on both sides. Later starts can be scored provisionally at any step, for a call that cannot wait.
"""

from collections.abc import Iterable

import numpy as np
from scipy.special import expit

from fera_live.analysis.moves.features import compute_features
from fera_live.analysis.moves.motion import COLUMN_COUNT, is_visible
from fera_live.analysis.moves.network import MoveModel
from fera_live.analysis.moves.nms import apply_streaming_nms, apply_temporal_nms
from fera_live.analysis.moves.resampling import to_seconds
from fera_live.analysis.moves.windows import CONTEXT_STEPS, LANES, MoveWindow, WindowConfig, build_spans, select_windows
from fera_live.core.fencing import MOVES, Segment
from fera_live.core.types import Array

FINAL_STARTS = range(12, 20)
HOP_STEPS = len(FINAL_STARTS)
_SCORED_STARTS = range(FINAL_STARTS.start, CONTEXT_STEPS)

LaneWindows = list[list[list[MoveWindow]]]  # indexed by fencer, then by lane


class MoveRecogniser:
    def __init__(self, model: MoveModel, windowing: WindowConfig, fencer_count: int = 2) -> None:
        self._model = model
        self._windowing = windowing
        self._context = np.full((fencer_count, CONTEXT_STEPS, COLUMN_COUNT), np.nan, np.float32)
        self._step = -1
        self._pending_windows: LaneWindows = [[[] for _ in LANES] for _ in range(fencer_count)]
        self._scores: tuple[Array, Array] | None = None
        all_spans = build_spans(_SCORED_STARTS, windowing.lengths)
        self._is_in_context = all_spans[..., 1] <= CONTEXT_STEPS
        self._spans = all_spans.clip(0, CONTEXT_STEPS)
        self._score_windows()  # warm-up: compiles the network before the first frame

    def push_step(self, step: int, rows: Array) -> list[list[Segment]]:
        """Append `rows`, shape (fencers, 26), at index `step`. Return each fencer's newly finalized segments."""
        finalized: list[list[Segment]] = [[] for _ in self._context]
        # A gap is filled with NaN steps. `CONTEXT_STEPS` of them flush the context, so the rest are skipped.
        for current_step in (*range(self._step + 1, min(step, self._step + 1 + CONTEXT_STEPS)), step):
            self._step = current_step
            self._scores = None
            self._context[:, :-1] = self._context[:, 1:]
            self._context[:, -1] = rows if current_step == step else np.nan
            if current_step % HOP_STEPS == 0:
                for fencer, lanes in enumerate(self._collect_windows(FINAL_STARTS)):
                    for lane, windows in enumerate(lanes):
                        kept_windows, self._pending_windows[fencer][lane] = apply_streaming_nms(
                            windows, self._first_step + FINAL_STARTS.stop
                        )
                        finalized[fencer] += map(self._to_segment, kept_windows)
        return finalized

    def get_provisional_segments(self) -> list[list[Segment]]:
        """Return each fencer's segments that are not finalized, as they would be if the track ended at this step."""
        candidates = self._collect_windows(range(FINAL_STARTS.stop - self._step % HOP_STEPS, CONTEXT_STEPS))
        return [
            [self._to_segment(window) for lane in lanes for window in apply_temporal_nms(lane)] for lanes in candidates
        ]

    @property
    def _first_step(self) -> int:
        return self._step + 1 - CONTEXT_STEPS

    def _collect_windows(self, starts: range) -> LaneWindows:
        """Return the pending windows, plus the candidates that start at the context indices `starts`."""
        lanes = [[list(windows) for windows in fencer] for fencer in self._pending_windows]
        if is_visible(self._context[:, starts.start : starts.stop]).any():
            self._scores = self._scores or self._score_windows()
            rows = slice(starts.start - _SCORED_STARTS.start, starts.stop - _SCORED_STARTS.start)
            logits, is_candidate = (part[:, rows] for part in self._scores)
            first_step = self._first_step + starts.start
            for fencer, lane, window in select_windows(logits, is_candidate, first_step, self._windowing):
                lanes[fencer][lane].append(window)
        return lanes

    def _score_windows(self) -> tuple[Array, Array]:
        """Return the logits, shape (fencers, starts, lengths, 17), and a mask of the moves that reach their threshold.

        The mask is false for a window that contains a missing step or extends past the context.
        """
        visible = is_visible(self._context)
        features = compute_features(self._context)
        windows = self._spans.reshape(-1, 2)
        if self._windowing.isolates_windows:
            logits = np.concatenate([self._score_isolated_window(features, visible, window) for window in windows], 1)
        else:
            logits = self._model.scorer(features, visible.astype(np.float32), windows).copy()
        logits = logits.reshape(len(visible), *self._is_in_context.shape, -1)
        missing_counts = np.zeros((len(visible), CONTEXT_STEPS + 1), int)
        np.cumsum(~visible, 1, out=missing_counts[:, 1:])
        is_complete = self._is_in_context & (
            missing_counts[:, self._spans[..., 0]] == missing_counts[:, self._spans[..., 1]]
        )
        return logits, is_complete[..., None] & (logits[..., : len(MOVES)] >= self._model.thresholds)

    def _score_isolated_window(self, features: Array, visible: Array, window: Array) -> Array:
        mask = np.zeros_like(visible, np.float32)
        mask[:, slice(*window)] = visible[:, slice(*window)]
        return self._model.scorer(features * mask[..., None], mask, window[None]).copy()

    def _to_segment(self, window: MoveWindow) -> Segment:
        confidence = float(expit(window.logit / self._model.temperatures[MOVES.index(window.move)]))
        times = to_seconds(window.start), to_seconds(window.stop)
        return Segment(*times, (window.move,), window.blade, round(confidence, 3))


def recognise_moves(
    model: MoveModel,
    steps: Iterable[tuple[int, Array]],
    windowing: WindowConfig = WindowConfig(),
    fencer_count: int = 2,
) -> list[list[Segment]]:
    """Return each fencer's segments for a whole track. They equal the live ones, with one forward pass per hop."""
    recogniser = MoveRecogniser(model, windowing, fencer_count)
    parts = list(filter(any, (recogniser.push_step(*step) for step in steps)))
    parts.append(recogniser.get_provisional_segments())
    return [[segment for part in fencer for segment in part] for fencer in zip(*parts)]

"""A simple offline implementation of move recognition: the oracle for the streaming code."""

import numpy as np

from fera_live.analysis.moves.body import JOINT_NAMES
from fera_live.analysis.moves.features import ANGLE_JOINTS, DISTANCE_JOINTS, compute_features
from fera_live.analysis.moves.motion import MAX_DISTANCE, MAX_SPEED, TORSO_SMOOTHING
from fera_live.analysis.moves.nms import MAX_OVERLAP
from fera_live.analysis.moves.recogniser import FINAL_STARTS, HOP_STEPS
from fera_live.analysis.moves.resampling import RATE_HZ
from fera_live.analysis.moves.windows import CONTEXT_STEPS, FULL_STEP, LANES
from fera_live.core.fencing import BLADES, MOVES


def compute_reference_features(t, xy, camera_x):
    """Return shape (fencers, steps, 103), for a track with no missing joints."""
    grid = np.arange(int(t[-1] * RATE_HZ + 1e-5) + 1) / RATE_HZ

    def resample_values(values):
        return np.apply_along_axis(lambda column: np.interp(grid, t, column), 0, values)

    bodies = []
    for fencer, facing in enumerate((1, -1)):
        pairs = (xy[:, fencer, 5:] * [facing, 1]).reshape(-1, 6, 2, 2)
        joints = np.take_along_axis(pairs, np.argsort(-pairs[..., :1], axis=2), axis=2).reshape(-1, 12, 2)
        pelvis = (joints[:, 6] + joints[:, 7]) / 2
        torso = np.linalg.norm(joints[:, 0:2] - joints[:, 6:8], axis=2).mean(1)
        normalised = (joints - pelvis[:, None]) / torso[:, None, None]
        bodies.append(
            (resample_values(normalised), resample_values(facing * pelvis[:, 0] + camera_x), resample_values(torso))
        )

    rows = []
    for (joints, x, torso), facing in zip(bodies, (1, -1)):
        smoothed_torso = torso.copy()
        for step in range(1, len(grid)):
            smoothed_torso[step] = (1 - TORSO_SMOOTHING) * smoothed_torso[step - 1] + TORSO_SMOOTHING * torso[step]
        velocity = facing * _compute_difference(x, 1) * RATE_HZ / smoothed_torso
        distance = ((bodies[1][1] - bodies[0][1]) / smoothed_torso).clip(-MAX_DISTANCE, MAX_DISTANCE)
        rows.append(
            np.column_stack(
                [_compute_fera_features(joints), np.where(abs(velocity) > MAX_SPEED, 0, velocity), distance]
            )
        )
    return np.array(rows)


def _compute_fera_features(joints):
    positions = dict(zip(JOINT_NAMES, joints.swapaxes(0, 1)))
    flat = joints.reshape(-1, 24)
    centroid = joints.mean(1)
    columns = [flat, centroid, *(np.hypot(*(positions[a] - positions[b]).T) for a, b in DISTANCE_JOINTS)]
    for a, b, c in ANGLE_JOINTS:
        angle = np.angle(((positions[a] - positions[b]) @ [1, 1j]) / ((positions[c] - positions[b]) @ [1, 1j]))
        columns.append(abs(angle))
    spine = positions["sword_shoulder"] + positions["rear_shoulder"] - positions["front_hip"] - positions["rear_hip"]
    spine_angle = np.arctan2(spine[:, 0], -spine[:, 1])
    columns += [np.sin(spine_angle), np.cos(spine_angle)]
    for arm in ("sword", "rear"):
        arm_vector = positions[f"{arm}_wrist"] - positions[f"{arm}_shoulder"]
        columns += [np.hypot(*arm_vector.T), arm_vector / np.hypot(*arm_vector.T)[:, None]]
    return np.column_stack(
        [
            *columns,
            _compute_difference(flat, 1),
            _compute_difference(flat, 2),
            _compute_difference(centroid, 1),
            _compute_difference(centroid, 2),
        ]
    )


def _compute_difference(values, order):
    return np.concatenate([np.zeros_like(values[:order]), np.diff(values, order, axis=0)])


def recognise_reference_moves(motion, model, windowing):
    """Return one fencer's (start, stop, move, blade) tuples: the best window from each start, then one NMS pass."""
    by_start = [{} for _ in LANES]
    for start in range(len(motion)):
        for length in windowing.lengths:
            if start + length > len(motion) or np.isnan(motion[start : start + length]).any():
                continue
            logits = _score_window(motion, start, length, model.scorer, windowing.isolates_windows)
            confident = {
                move: logit for move, logit, threshold in zip(MOVES, logits, model.thresholds) if logit >= threshold
            }
            for lane, candidates in zip(LANES, by_start):
                move = max((move for move in lane if move in confident), key=confident.get, default=None)
                if move:
                    candidate = confident[move], start, start + length, move, BLADES[logits[len(MOVES) :].argmax()]
                    candidates.setdefault(start, []).append(candidate)
    segments = []
    for candidates in by_start:
        selected = [_select_window(start_candidates, windowing) for start_candidates in candidates.values()]
        kept = []
        for _, start, stop, *rest in sorted(selected, key=lambda window: (-window[0], window[1])):
            if all(min(stop, b) - max(start, a) <= MAX_OVERLAP * min(stop - start, b - a) for a, b, *_ in kept):
                kept.append((start, stop, *rest))
        segments += kept
    return sorted(segments)


def _select_window(candidates, windowing):
    def select_candidate(options):
        return options[0] if windowing.stop_when_confident else max(options, key=lambda candidate: candidate[0])

    best = select_candidate(candidates)
    full = [candidate for candidate in candidates if candidate[3] == FULL_STEP.get(best[3]) and candidate[2] > best[2]]
    return select_candidate(full) if full else best


def _score_window(motion, start, length, scorer, is_isolated):
    """Return one window's logits, in the context in which `start` is finalized, or else in the track's last one."""
    final_step = next(
        step
        for step in range(start, start + CONTEXT_STEPS)
        if step % HOP_STEPS == 0 and start - (step + 1 - CONTEXT_STEPS) in FINAL_STARTS
    )
    first_step = min(final_step, len(motion) - 1) + 1 - CONTEXT_STEPS
    padded = np.concatenate([np.full_like(motion, np.nan, shape=(CONTEXT_STEPS, 26)), motion])
    context = padded[None, first_step + CONTEXT_STEPS :][:, :CONTEXT_STEPS]
    visible = np.isfinite(context[..., 0])
    window = np.array([[start, start + length]]) - first_step
    if is_isolated:
        visible &= (window[0, 0] <= np.arange(CONTEXT_STEPS)) & (np.arange(CONTEXT_STEPS) < window[0, 1])
    return scorer(compute_features(context) * visible[..., None], visible.astype(np.float32), window)[0, 0].copy()

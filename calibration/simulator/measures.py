"""The statistics by which real and simulated fencers are compared, in torso lengths and seconds."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.signal import find_peaks

from fera_live.bus.messages import Poses
from fera_live.core.skeleton import ANKLES, BODY, HIPS, JOINT_COUNT, SHOULDERS, WRISTS
from fera_live.core.types import Array

StatisticSample = tuple[str, float]  # (statistic name, value)
StatisticSamples = dict[str, list[float]]

RATE_HZ = 15  # approximately the frame rate of the real sabre tracks
MIN_MOVING_SPEED = 0.5  # torso lengths per second
# Increase in stance width, in torso lengths.
MIN_STEP_OPENING = 0.25
MIN_LUNGE_OPENING = 1.2
RUN_ACTIONS = ("advance", "retreat")
MAX_RUN_GAP_S = 0.3
MIN_RUN_S = 0.5  # the foil timelines are too coarse to mark a lone half step


class ActionInterval(NamedTuple):
    start_s: float
    end_s: float
    action: str


def group_samples(samples: Iterable[StatisticSample]) -> StatisticSamples:
    values = defaultdict(list)
    for name, value in samples:
        values[name].append(float(value))
    return dict(values)


def measure_poses(poses: Sequence[Poses]) -> Iterator[StatisticSample]:
    """Yield at most one value per statistic and fencer, so that all phrases have equal weight."""
    t = np.array([pose.t for pose in poses])
    xy = np.array([pose.xy + np.array([pose.camera_x, 0]) for pose in poses]).reshape(-1, 2, JOINT_COUNT, 2)
    for fencer, facing in enumerate((1, -1)):
        if np.isfinite(xy[:, fencer, BODY]).any(0).all() and t[-1] - t[0] > 0.5:
            yield from _measure_fencer(_resample_keypoints(t, xy[:, fencer] * [facing, 1]))


def measure_timeline(intervals: Iterable[ActionInterval]) -> Iterator[StatisticSample]:
    """Yield one fencer's action durations. Advances, or retreats, less than `MAX_RUN_GAP_S` apart are merged."""
    runs: list[ActionInterval] = []
    last_run_indices: dict[str, int] = {}
    for interval in sorted(intervals):
        index = last_run_indices.get(interval.action) if interval.action in RUN_ACTIONS else None
        if index is not None and interval.start_s - runs[index].end_s < MAX_RUN_GAP_S:
            runs[index] = runs[index]._replace(end_s=interval.end_s)
        else:
            last_run_indices[interval.action] = len(runs)
            runs.append(interval)
    for start_s, end_s, action in runs:
        if action not in RUN_ACTIONS or end_s - start_s >= MIN_RUN_S:
            yield f"{action} time", end_s - start_s


def _resample_keypoints(t: Array, xy: Array) -> Array:
    times = np.arange(t[-1], t[0], -1 / RATE_HZ)[::-1]
    columns = []
    for series in xy.reshape(len(t), -1).T:
        is_visible = np.isfinite(series)
        columns.append(np.interp(times, t[is_visible], series[is_visible]) if is_visible.any() else times * np.nan)
    return np.transpose(columns).reshape(-1, JOINT_COUNT, 2)


def _measure_fencer(xy: Array) -> Iterator[StatisticSample]:
    xy = xy / np.median(np.linalg.norm(xy[:, SHOULDERS].mean(1) - xy[:, HIPS].mean(1), axis=-1))
    pelvis = xy[:, HIPS].mean(1)
    speed = (pelvis[3:, 0] - pelvis[:-3, 0]) * RATE_HZ / 3
    for name, signed_speed in (("forward speed", speed), ("backward speed", -speed)):
        if (signed_speed > MIN_MOVING_SPEED).sum() >= 3:
            yield name, np.median(signed_speed[signed_speed > MIN_MOVING_SPEED])

    width = np.ptp(xy[:, ANKLES, 0], axis=1)
    yield "stance width", np.median(width)
    steps, _ = find_peaks(width, prominence=MIN_STEP_OPENING)
    if len(steps) > 1:
        yield "time between steps", np.median(np.diff(steps)) / RATE_HZ
    if width.max() - np.median(width) > MIN_LUNGE_OPENING:
        yield "lunge width", width.max()

    wrist = xy[np.arange(len(xy)), WRISTS.start + xy[:, WRISTS, 0].argmax(1)] - pelvis
    wrist_speed = np.linalg.norm(wrist[2:] - wrist[:-2], axis=1) * RATE_HZ / 2
    yield "wrist speed", np.median(wrist_speed)
    yield "peak wrist speed", wrist_speed[-RATE_HZ:].max()

"""Adaptive frame decimation, on a simulated clock."""

import numpy as np
import pytest

from fera_live.runtime.live.frame_decimator import FrameDecimator


def simulate_strides(get_busy_s, duration_s=12):
    """Return the set of strides between the frames processed in the last 4 s, at 30 fps with timestamp jitter."""
    decimator = FrameDecimator("pose")
    rng = np.random.default_rng(0)
    processed = []
    free_s = 0
    for index in range(30 * duration_s):
        t = index / 30 + rng.uniform(0, 0.005)
        if free_s - t < 0.1 and decimator.should_process(t):  # the bus client drops older frames
            decimator.record_duration(get_busy_s(t))
            free_s = max(free_s, t) + get_busy_s(t)
            processed.append(index)
    return set(np.diff([index for index in processed if index >= 30 * (duration_s - 4)]))


@pytest.mark.parametrize(("busy_ms", "expected_stride"), [(10, 1), (29, 1), (40, 2), (75, 3), (140, 5)])
def test_decimator_slow_stage_uses_constant_stride_and_warns(busy_ms, expected_stride, caplog):
    assert simulate_strides(lambda t: busy_ms / 1000) == {expected_stride}
    assert (f"1 frame in {expected_stride}" in caplog.text) == (expected_stride > 1)


def test_decimator_single_stall_keeps_stride_1(caplog):
    assert simulate_strides(lambda t: 1.5 if 3 < t < 3.03 else 0.02) == {1}
    assert not caplog.text


def test_decimator_transient_load_returns_to_stride_1():
    assert simulate_strides(lambda t: 0.05 if t < 4 else 0.015) == {1}

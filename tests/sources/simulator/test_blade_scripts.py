"""Simulator scripts whose priority depends only on the blade."""

from itertools import combinations

import numpy as np
import pytest

from benchmarks.blade_scripts import BEAT_SCRIPTS, LINE_SCRIPTS
from fera_live.sources.simulator.bout import simulate_bout
from fera_live.sources.simulator.kinematics import TIP_INDEX


@pytest.mark.parametrize("scripts", [BEAT_SCRIPTS, LINE_SCRIPTS])
@pytest.mark.parametrize("seed", range(3))
def test_blade_scripts_differ_only_in_blade_and_priority(scripts, seed):
    for first, second in combinations([simulate_bout(seed, [script]) for script in scripts], 2):
        assert first.phrases[0].priority != second.phrases[0].priority
        assert first.phrases[0].touch == second.phrases[0].touch
        assert np.array_equal(first.joints[:, :, :TIP_INDEX], second.joints[:, :, :TIP_INDEX])
        assert np.linalg.norm(first.joints - second.joints, axis=-1).max() > 0.35

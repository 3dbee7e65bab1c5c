"""Coverage, determinism and geometry of simulated bouts."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fera_live.core.fencing import BLADES, MOVES
from fera_live.core.skeleton import HIPS
from fera_live.sources.simulator.bout import simulate_bout
from fera_live.sources.simulator.kinematics import TIP_INDEX


def test_simulate_bout_covers_all_moves_and_lines():
    segments = [segment for seed in range(5) for moves in simulate_bout(seed).moves.values() for segment in moves]
    assert {move for segment in segments for move in segment.moves} == set(MOVES)
    assert {segment.blade for segment in segments} == set(BLADES)


def test_simulate_bout_phrases_are_independent_of_fps():
    phrases = simulate_bout(4, fps=15).phrases
    assert phrases == simulate_bout(4, fps=60).phrases
    assert phrases != simulate_bout(5).phrases


@given(st.integers(0, 10**6))
def test_simulate_bout_keeps_bone_lengths_and_hit_distance(seed):
    bout = simulate_bout(seed)
    for start, end in ((5, 7), (7, 9), (11, 13), (14, 16)):
        bone_lengths = np.linalg.norm(bout.joints[:, :, start] - bout.joints[:, :, end], axis=-1)
        assert np.ptp(bone_lengths, axis=0).max() < 1e-6
    assert np.diff(bout.joints[0, :, HIPS, 0].mean(1)) > 0.5
    assert np.abs(np.diff(bout.joints[:, :, HIPS, 0], axis=0)).max() < 0.3  # 9 m/s at 30 fps
    for phrase in bout.phrases:
        left, right = bout.joints[bout.t.searchsorted(phrase.touch.time_s)]
        assert 1 < right[HIPS, 0].mean() - left[HIPS, 0].mean() < 2.4
        assert max(left[TIP_INDEX, 0] - right[HIPS, 0].mean(), left[HIPS, 0].mean() - right[TIP_INDEX, 0]) > -0.7


def test_simulate_bout_fencers_stay_apart_and_in_bounds():
    for seed in range(20):
        bout = simulate_bout(seed, fps=10)
        for phrase in bout.phrases:
            fencing = (phrase.start_s <= bout.t) & (bout.t <= phrase.touch.time_s)
            pelvises = bout.joints[fencing][:, :, HIPS, 0].mean(-1)
            assert np.diff(pelvises).min() > 0.8
            assert np.abs(pelvises).max() < 8

"""Probability smoothing and ensemble disagreement."""

import numpy as np
import pytest

from fera_live.analysis.referee.ensemble import compute_disagreement, mix_with_uniform


def test_mix_with_uniform_batch_mixes_along_last_axis():
    probabilities = np.array([[1, 0, 0, 0], [0, 0.5, 0.5, 0]])
    expected = [[0.85, 0.05, 0.05, 0.05], [0.05, 0.45, 0.45, 0.05]]
    np.testing.assert_allclose(mix_with_uniform(probabilities, 0.2), expected)


@pytest.mark.parametrize(("members", "expected"), [([[0.7, 0.3]] * 3, 0), ([[1, 0], [0, 1]], 0.5)])
def test_compute_disagreement_is_mean_squared_distance(members, expected):
    assert compute_disagreement(np.array(members)) == pytest.approx(expected)

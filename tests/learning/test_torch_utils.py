"""The learning-rate schedule."""

import pytest
import torch

from fera_live.learning.torch_utils import create_cosine_schedule


def test_cosine_schedule_warms_up_holds_and_decays():
    optimiser = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1)
    schedule = create_cosine_schedule(optimiser, 100, warm_up_fraction=0.1, decay_start_fraction=0.2, final_factor=0.02)
    rates = []
    for _ in range(101):
        rates += schedule.get_last_lr()
        optimiser.step()
        schedule.step()
    assert [rates[step] for step in (0, 5, 10, 20, 60, 100)] == pytest.approx([0, 0.5, 1, 1, 0.51, 0.02])

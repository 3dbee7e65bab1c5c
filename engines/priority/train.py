"""Trains the shipped motion ensemble: python -m engines.priority.train DATA"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import typer
from rich.progress import track
from torch import Tensor, nn

from engines.priority.datasets import STEPS_BEFORE_TOUCH, MotionDataset, build_simulated_dataset, load_sabre_travel
from fera_live.analysis.model_selection.paths import MOVEMENT_FILE, WEIGHTS_DIRECTORY
from fera_live.analysis.referee.motion_ensemble import CHANNEL_COUNT, WINDOW_OFFSETS, WINDOW_STEPS, sample_windows
from fera_live.core.types import Array
from fera_live.learning.evaluation.simulated import TRAINING_SEED
from fera_live.learning.torch_utils import export_onnx

MEMBER_COUNT = 10
BOUT_COUNT = 1100
TRAINING_STEPS = 1100
WIDTH = 24
REAL_BATCH_SIZE = 48
SIMULATED_BATCH_SIZE = 16
# A key press or an overlay lamp can lag the hit by 0.5 s.
LATE_LAMP_PROBABILITY = 0.05
MAX_LATE_STEPS = 12


class MotionNetwork(nn.Module):
    """Scores both fencers with shared weights. The output is (batch, fencer, 2): for that fencer, and for neither."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv1d(2 * CHANNEL_COUNT, WIDTH, 5, 2, 2), nn.GELU()),
            *(nn.Conv1d(WIDTH, WIDTH, 5, 2, 2), nn.GELU()),
            *(nn.Conv1d(WIDTH, WIDTH, 3, 2, 1), nn.GELU()),
            *(nn.Flatten(), nn.Dropout(0.3), nn.Linear(WIDTH * WINDOW_STEPS // 8, 2)),
        )

    def forward(self, windows: Tensor) -> Tensor:
        paired = torch.cat([windows, windows[:, [1, 0]]], -1)
        return self.layers(paired.flatten(0, 1).transpose(1, 2)).view(-1, 2, 2)


class MotionNetworkEnsemble(nn.ModuleList):
    def forward(self, window: Tensor) -> Tensor:
        return torch.cat([member(window[None]) for member in self])


def train_member(datasets: Sequence[tuple[MotionDataset, int]], seed: int) -> MotionNetwork:
    """Train one network. `datasets` pairs each dataset with its number of phrases per batch."""
    torch.manual_seed(seed)
    member = MotionNetwork()
    rng = np.random.default_rng(seed)
    optimiser = torch.optim.AdamW(member.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, TRAINING_STEPS)
    for _ in range(TRAINING_STEPS):
        sampled_rows = [(dataset, rng.integers(len(dataset.labels), size=count)) for dataset, count in datasets]
        stacks, labels = map(
            np.concatenate, zip(*((dataset.stacks[rows], dataset.labels[rows]) for dataset, rows in sampled_rows))
        )
        scores = member(torch.from_numpy(_sample_augmented_windows(stacks, rng)))
        left_logit = scores[:, 0, 0] - scores[:, 1, 0]
        logits = torch.stack([left_logit, -left_logit, scores[:, :, 1].mean(1) - 2], 1)
        optimiser.zero_grad()
        nn.functional.cross_entropy(logits, torch.from_numpy(labels), label_smoothing=0.02).backward()
        optimiser.step()
        schedule.step()
    return member.eval()


def _sample_augmented_windows(stacks: Array, rng: np.random.Generator) -> Array:
    count = len(stacks)
    late_steps = MAX_LATE_STEPS * rng.random((count, 1)) * (rng.random((count, 1)) < LATE_LAMP_PROBABILITY)
    windows = sample_windows(
        stacks, STEPS_BEFORE_TOUCH + WINDOW_OFFSETS * rng.lognormal(0, 0.15, (count, 1)) + rng.normal(late_steps, 2)
    )
    channel_mask = (rng.random((count, 1, 1, CHANNEL_COUNT)) > 0.1) | (np.arange(CHANNEL_COUNT) == 0)
    gain = rng.lognormal(0, 0.15, (count, 1, 1, CHANNEL_COUNT)) * rng.lognormal(0, 0.1, (count, 2, 1, CHANNEL_COUNT))
    return (channel_mask * (windows * gain + rng.normal(0, 0.1, windows.shape))).astype(np.float32)


def export_ensemble(members: Sequence[MotionNetwork]) -> bytes:
    return export_onnx(MotionNetworkEnsemble(members), torch.zeros(2, WINDOW_STEPS, CHANNEL_COUNT))


def main(data: Path, output: Path = WEIGHTS_DIRECTORY / MOVEMENT_FILE) -> None:
    torch.set_num_threads(1)
    bouts = build_simulated_dataset(track(range(TRAINING_SEED, TRAINING_SEED + BOUT_COUNT), "Simulating"))
    datasets = [(load_sabre_travel(data), REAL_BATCH_SIZE), (bouts, SIMULATED_BATCH_SIZE)]
    members = [train_member(datasets, seed) for seed in track(range(MEMBER_COUNT), "Training")]
    output.write_bytes(export_ensemble(members))


if __name__ == "__main__":
    typer.run(main)

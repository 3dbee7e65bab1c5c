"""Trains one of the two networks: `python -m engines.builtin.train pose|detector LABELS OUT`.

It resumes from the checkpoint in OUT. Each batch is seeded by its step number, so resuming does not change the data.
"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import cv2
import numpy as np
import torch
import typer
from torch import Tensor, nn

from engines.builtin.examples import DETECTOR_WINDOW_SIZE, POSE_CROP_SIZE, ExampleSampler
from engines.builtin.losses import compute_detector_loss, compute_pose_loss
from engines.builtin.networks import (
    FeatureMapDecoder,
    RtmDetAdapter,
    RtmPoseAdapter,
    compute_cell_centres,
    export_network,
    load_backbone,
)
from engines.builtin.renders import render_scenes
from engines.builtin.scenes import load_scenes
from fera_live.analysis.inference import CompiledNetwork, create_default_backend
from fera_live.analysis.inference.backend import ImageSize
from fera_live.analysis.pose.onnx_graphs import DEFAULT_DETECTOR_SIZE, RTMPOSE_NORMALISATION
from fera_live.core.skeleton import JOINT_COUNT
from fera_live.core.types import Array

BATCH_SIZE = 16
LEARNING_RATE = 2e-3
WEIGHT_DECAY = 0.05
WARM_UP_STEPS = 150
DECAY_FRACTION = 0.6  # the final fraction of the steps, over which the learning rate falls linearly to 0
CHECKPOINT_INTERVAL = 500  # steps


class NetworkRecipe(NamedTuple):
    sample_example: Callable[[ExampleSampler, np.random.Generator], tuple[Array, ...]]
    compute_loss: Callable[..., Tensor]
    map_count: int
    training_size: ImageSize
    adapter: type[RtmPoseAdapter] | type[RtmDetAdapter]
    export_size: ImageSize
    step_count: int


RECIPES = {
    "pose": NetworkRecipe(
        ExampleSampler.sample_pose_example,
        compute_pose_loss,
        4 * JOINT_COUNT,
        (POSE_CROP_SIZE,) * 2,
        RtmPoseAdapter,
        (POSE_CROP_SIZE,) * 2,
        12_000,
    ),
    "detector": NetworkRecipe(
        ExampleSampler.sample_detector_example,
        compute_detector_loss,
        5,
        DETECTOR_WINDOW_SIZE,
        RtmDetAdapter,
        DEFAULT_DETECTOR_SIZE,
        3_500,
    ),
}


class FeatureBatchDataset(torch.utils.data.Dataset):
    """Item `step` is one batch. The frozen stem runs here, in OpenVINO, outside the training process."""

    def __init__(self, sampler: ExampleSampler, recipe: NetworkRecipe, frozen_stem: nn.Module) -> None:
        self._sampler = sampler
        self._recipe = recipe
        self._graph = export_network(frozen_stem, recipe.training_size, ("features",))
        self._frozen_stem: CompiledNetwork | None = None

    def __getitem__(self, step: int) -> list[Array]:
        # Compiled lazily, because an OpenVINO model does not survive the fork into the loader's worker.
        self._frozen_stem = self._frozen_stem or create_default_backend().load_network(
            self._graph, [(1, 3, *self._recipe.training_size[::-1])]
        )
        rng = np.random.default_rng(step)
        rows = []
        for _ in range(BATCH_SIZE):
            image, *labels = self._recipe.sample_example(self._sampler, rng)
            blob = cv2.dnn.blobFromImage(image, mean=RTMPOSE_NORMALISATION.mean, swapRB=True)
            blob = blob / np.array(RTMPOSE_NORMALISATION.std, np.float32)[:, None, None]
            rows.append((self._frozen_stem(blob)[0][0].copy(), *labels))
        return [np.stack(column) for column in zip(*rows)]


def main(
    network_name: Annotated[Literal["pose", "detector"], typer.Argument(metavar="pose|detector")],
    labels_directory: Annotated[Path, typer.Argument(metavar="LABELS")],
    output_directory: Annotated[Path, typer.Argument(metavar="OUT")],
    steps: int | None = None,
) -> None:
    recipe = RECIPES[network_name]
    checkpoint = output_directory / f"{network_name}.pt"
    steps = steps or recipe.step_count
    output_directory.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    cv2.setNumThreads(0)
    frozen_stem, middle, deep = load_backbone()
    decoder = FeatureMapDecoder(middle, deep, recipe.map_count).to(memory_format=torch.channels_last)
    decoder.head[-1].bias.data[-1] = -4 * (network_name == "detector")  # the prior: nearly every cell is background
    optimiser = torch.optim.AdamW(decoder.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    start_step = 0
    if checkpoint.exists():
        start_step, weights, optimiser_state = torch.load(checkpoint, weights_only=True)
        decoder.load_state_dict(weights)
        optimiser.load_state_dict(optimiser_state)

    scenes = {kind: load_scenes(labels_directory, kind) for kind in ("taught", "fencers", "athletes")}
    batches = FeatureBatchDataset(ExampleSampler(scenes | {"rendered": render_scenes()}), recipe, frozen_stem)
    # Fork, so that the worker shares the decoded scenes instead of receiving a pickled copy.
    loader = torch.utils.data.DataLoader(
        batches,
        None,
        sampler=range(start_step, steps),
        num_workers=1,
        prefetch_factor=8,
        multiprocessing_context="fork",
    )
    centres = compute_cell_centres(recipe.training_size)
    losses = []
    start_time_s = time.monotonic()
    for step, (features, *targets) in enumerate(loader, start_step + 1):
        schedule_factor = min(step / WARM_UP_STEPS, 1, (1 - step / steps) / DECAY_FRACTION)
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * schedule_factor
        maps = decoder.train()(features.contiguous(memory_format=torch.channels_last))
        loss = recipe.compute_loss(maps, centres, *targets)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
        if step % 100 == 0:
            print(
                f"step {step}: loss {np.mean(losses[-100:]):.3f} after {time.monotonic() - start_time_s:.0f} s",
                flush=True,
            )
        if step % CHECKPOINT_INTERVAL == 0 or step == steps:
            torch.save((step, decoder.state_dict(), optimiser.state_dict()), checkpoint)
    network = recipe.adapter(frozen_stem, decoder, recipe.export_size)
    (output_directory / f"{network_name}.onnx").write_bytes(
        export_network(network, recipe.export_size, network.outputs)
    )


if __name__ == "__main__":
    typer.run(main)

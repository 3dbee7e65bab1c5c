"""python -m engines.lamps.train STILLS_DIRECTORY lamps.onnx"""

import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import onnx
import torch
import typer
from torch import Tensor, nn
from torch.nn.utils import parametrize

from engines.lamps.examples import TRIPLES, generate_example
from engines.lamps.photos import list_photos
from fera_live.analysis.touch.patches import APPEARANCES, PATCH_SIZE
from fera_live.learning.torch_utils import export_onnx

VALIDATION_FRACTION = 0.02
SCENES_PER_TASK = 100


def _build_block(input_channels: int, output_channels: int, kernel: int, stride: int) -> list[nn.Module]:
    convolution = nn.Conv2d(input_channels, output_channels, kernel, stride, (kernel - 1) // 2, bias=False)
    return [convolution, nn.BatchNorm2d(output_channels), nn.ReLU()]


class OpponentBasis(nn.Module):
    """Expresses the first layer's weights in opponent colours and in differences between the frames, which are far
    less correlated than the raw channels. It is linear, so the exported network has a plain convolution.
    """

    def __init__(self) -> None:
        super().__init__()
        frames = torch.tensor([[0.0, 0, 1], [0, -2, 2], [-1.5, 0, 1.5]])
        colours = torch.tensor([[0.33, 0.33, 0.33], [0, -2, 2], [2, -1, -1]])
        self.register_buffer("basis", torch.block_diag(torch.kron(frames, colours), torch.tensor([[0.5]])) / 64)

    def forward(self, weight: Tensor) -> Tensor:
        return torch.einsum("obyx,bi->oiyx", weight, self.basis)


class LampNetwork(nn.Module):
    """From (lamps, 10, size, size) to class logits. See `fera_live.analysis.touch.classifier` for the channels."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *_build_block(10, 32, 2, 2),
            *_build_block(32, 32, 1, 1),
            *_build_block(32, 40, 3, 2),
            *_build_block(40, 40, 3, 1),
            *_build_block(40, 64, 3, 2),
            nn.Flatten(),
            nn.Linear(64 * (PATCH_SIZE // 8) ** 2, 96),
            nn.ReLU(),
            nn.Linear(96, len(APPEARANCES)),
        )
        parametrize.register_parametrization(self.layers[0], "weight", OpponentBasis())

    def forward(self, patches: Tensor) -> Tensor:
        return self.layers(patches)


def generate_examples(first_seed: int, photos: list[Path]) -> list[np.ndarray]:
    cv2.setNumThreads(1)
    examples = (generate_example(first_seed + index, photos) for index in range(SCENES_PER_TASK))
    return [np.stack(field) for field in zip(*examples)]


def sample_batch(examples: list[Tensor], size: int, is_augmented: bool) -> tuple[Tensor, Tensor]:
    patches, labels, is_overlay = examples
    device = patches.device
    frames = torch.tensor(list(TRIPLES), device=device)
    triples = torch.multinomial(torch.tensor(list(TRIPLES.values()), device=device), size, replacement=True)
    scenes, lamps = (torch.randint(count, (size,), device=device) for count in (len(patches), 4))
    inputs = patches[scenes[:, None], frames[triples], lamps[:, None]].permute(0, 1, 4, 2, 3).flatten(1, 2)
    inputs = augment_inputs(inputs.float()) if is_augmented else inputs.float()
    flags = 255.0 * is_overlay[scenes, None, None, None].expand_as(inputs[:, :1])
    return torch.cat([inputs, flags], 1).contiguous(memory_format=torch.channels_last), labels[scenes, triples, lamps]


def augment_inputs(inputs: Tensor) -> Tensor:
    """Flips, a transposition for upright bars, and the camera's exposure and white balance."""
    mirrored, inverted, transposed = inputs.chunk(8)[:3]
    mirrored[:], inverted[:], transposed[:] = mirrored.flip(3), inverted.flip(2), transposed.mT.clone()
    size = len(inputs)
    device = inputs.device
    gain = (0.82 + 0.3 * torch.rand(size, 1, device=device)) * (1 + 0.02 * torch.randn(size, 3, device=device))
    return (inputs * gain.repeat(1, 3)[..., None, None]).clamp(0, 255)


def compute_loss(logits: Tensor, acceptable: Tensor) -> Tensor:
    """The log loss of the acceptable classes' total probability."""
    return (logits.logsumexp(1) - logits.masked_fill(~acceptable, -torch.inf).logsumexp(1)).mean()


def generate_dataset(stills_directory: Path, scene_count: int) -> list[Tensor]:
    generate = partial(generate_examples, photos=list_photos(stills_directory, is_test=False))
    with ProcessPoolExecutor(os.cpu_count()) as pool:
        chunks = list(pool.map(generate, range(0, scene_count, SCENES_PER_TASK)))
    return [torch.from_numpy(np.concatenate(field)) for field in zip(*chunks)]


def train_network(dataset: list[Tensor], step_count: int, batch_size: int) -> bytes:
    """Return the trained network as ONNX."""
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    examples = [field.to(device) for field in dataset]
    split = round(len(examples[0]) * VALIDATION_FRACTION)
    validation_inputs, validation_labels = sample_batch([field[:split] for field in examples], 16 * split, False)
    network = LampNetwork().to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=step_count, pct_start=0.1)
    for step in range(1, step_count + 1):
        inputs, acceptable = sample_batch([field[split:] for field in examples], batch_size, True)
        loss = compute_loss(network.train()(inputs), acceptable)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % (step_count // 10) == 0:
            with torch.no_grad():
                logits = network.eval()(validation_inputs)
            accuracy = validation_labels.gather(1, logits.argmax(1, keepdim=True)).float().mean()
            validation_loss = compute_loss(logits, validation_labels)
            typer.echo(f"step {step}: loss {loss:.4f}, validation loss {validation_loss:.4f}, accuracy {accuracy:.4f}")
    parametrize.remove_parametrizations(network.layers[0], "weight")
    classifier = nn.Sequential(network.cpu(), nn.Softmax(1))
    example = torch.zeros(4, 10, PATCH_SIZE, PATCH_SIZE)
    return export_onnx(classifier, example, input_names=["patches"], dynamic_axes={"patches": {0: "lamps"}})


def pad_channels(serialized_model: bytes) -> bytes:
    """Pad each weight's 40 channels to 48 with zeros. The output is the same, and OpenCV runs it a third faster."""
    model = onnx.load_from_string(serialized_model)
    for initializer in model.graph.initializer:
        weight = onnx.numpy_helper.to_array(initializer)
        padded = np.pad(weight, [(0, 8 * (length == 40)) for length in weight.shape])
        initializer.CopyFrom(onnx.numpy_helper.from_array(padded, initializer.name))
    return model.SerializeToString()


def main(
    stills_directory: Path, output: Path, scene_count: int = 28_000, step_count: int = 30_000, batch_size: int = 256
) -> None:
    dataset = generate_dataset(stills_directory, scene_count)
    output.write_bytes(pad_channels(train_network(dataset, step_count, batch_size)))


if __name__ == "__main__":
    typer.run(main)

"""Exports RTMDet or RTMPose: `python -m engines.pose.export CONFIG OUT.onnx [CHECKPOINT.pth]`."""

import argparse
from pathlib import Path
from typing import Any

import torch

from engines.pose.openmmlab import build_model, get_input_size


class DetectorExportWrapper(torch.nn.Module):
    """Outputs every candidate's box and person score. NMS is omitted, because TensorRT-RTX does not support it."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        head = self.model.bbox_head
        boxes = []
        scores = []
        for (stride, _), logits, distances in zip(head.prior_generator.strides, *head(self.model.extract_feat(images))):
            rows, columns = torch.meshgrid(*(torch.arange(length) for length in logits.shape[2:]), indexing="ij")
            centres = stride * (torch.stack([columns, rows]).float() + head.prior_generator.offset)
            boxes.append(torch.cat([centres - distances[:, :2], centres + distances[:, 2:]], 1).flatten(2))
            scores.append(logits[:, :1].sigmoid().flatten(2))
        return torch.cat(boxes, 2).transpose(1, 2), torch.cat(scores, 2).transpose(1, 2)


class PoseExportWrapper(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, crops: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return self.model.head(self.model.extract_feat(crops))


def export_model(model: Any, output: Path) -> None:
    if hasattr(model, "head"):
        network = PoseExportWrapper(model)
        output_names = ["simcc_x", "simcc_y"]
        dynamic_axes = {name: {0: "batch"} for name in ("input", *output_names)}
    else:
        network = DetectorExportWrapper(model)
        output_names = ["boxes", "scores"]
        dynamic_axes = {"input": {2: "height", 3: "width"}}
    example = torch.zeros(1, 3, *get_input_size(model)[::-1])
    options = {
        "input_names": ["input"],
        "output_names": output_names,
        "dynamic_axes": dynamic_axes,
        "opset_version": 11,
    }
    torch.onnx.export(network.eval(), (example,), output, dynamo=False, **options)


def main() -> None:
    parser = argparse.ArgumentParser(description="Exports RTMDet or RTMPose for `fera-live --models`.")
    parser.add_argument("config", help="a file, or the name of a config that comes with mmdet or mmpose")
    parser.add_argument("output", type=Path, help="detector.onnx, or pose.onnx")
    parser.add_argument("checkpoint", type=Path, nargs="?", help="without one the weights are random, for timing")
    arguments = parser.parse_args()
    if arguments.output.suffix != ".onnx":
        parser.error(f"{arguments.output}: must end in .onnx")
    if arguments.checkpoint and not arguments.checkpoint.is_file():
        parser.error(f"{arguments.checkpoint}: no such file")
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    export_model(build_model(arguments.config, arguments.checkpoint), arguments.output)


if __name__ == "__main__":
    main()

"""Builds RTMDet and RTMPose from their configs, with compatibility patches for current torch and NumPy."""

import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import mmcv
import pycocotools.coco
import pycocotools.cocoeval
import pycocotools.mask
import torch

PAPER_DETECTOR, PAPER_POSE = "rtmdet_tiny_8xb32-300e_coco", "rtmpose-m_8xb256-420e_coco-256x192"

# mmdet's version check rejects the only mmcv built for current torch, and xtcocotools fails to import with NumPy 2.
mmcv.__version__ = "2.1.0"
for _part in ("", ".coco", ".cocoeval", ".mask"):
    sys.modules[f"xtcocotools{_part}"] = sys.modules[f"pycocotools{_part}"]
assert pycocotools

from mmdet.apis import init_detector  # noqa: E402
from mmengine import Config  # noqa: E402
from mmpose.apis import init_model  # noqa: E402


def build_model(config: str, checkpoint: Path | None) -> Any:
    """`config` is a path, or the name of an mmdet or mmpose config. With no `checkpoint`, weights are random."""
    settings = Config.fromfile(_find_config_file(config))
    settings.model.backbone.init_cfg = None  # prevents a download of pretrained weights
    torch.manual_seed(0)
    if settings.model.type == "RTMDet":
        model = init_detector(settings, device="cpu", palette="coco")
    elif settings.model.get("head", {}).get("type") == "RTMCCHead":
        model = init_model(settings, device="cpu")
    else:
        raise SystemExit(f"{config}: is neither RTMDet nor RTMPose")
    if checkpoint is None:
        _calibrate_batch_norms(model)
    elif missing_keys := _load_checkpoint(model, checkpoint):
        raise SystemExit(f"{checkpoint}: does not match {config}: {missing_keys[0]} is missing or has another shape")
    return model.eval()


def _find_config_file(config: str) -> Path:
    specs = filter(None, map(find_spec, ("mmdet", "mmpose")))
    bundled_paths = (
        path for spec in specs for path in Path(str(spec.origin)).parent.glob(f".mim/configs/**/{config}.py")
    )
    config_path = Path(config) if Path(config).is_file() else next(bundled_paths, None)
    if config_path is None:
        raise SystemExit(f"{config}: is neither a file nor a config of mmdet or mmpose")
    return config_path


class _PicklePlaceholder:
    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


def _load_checkpoint(model: Any, checkpoint: Path) -> list[str]:
    """Load the matching tensors, and return the missing keys. Other pickled objects are stubbed, so no code is run."""
    unsafe_globals = torch.serialization.get_unsafe_globals_in_checkpoint(checkpoint)
    placeholders = [(type("Placeholder", (_PicklePlaceholder,), {}), name) for name in unsafe_globals]
    with torch.serialization.safe_globals(placeholders):
        saved = torch.load(checkpoint, "cpu", weights_only=True)
    weights = saved.get("state_dict", saved)
    model_weights = model.state_dict()
    matching_weights = {
        name: weights[name]
        for name in model_weights
        if name in weights and weights[name].shape == model_weights[name].shape
    }
    return model.load_state_dict(matching_weights, strict=False).missing_keys


def _calibrate_batch_norms(model: Any) -> None:
    """Fit the batch-norm statistics to noise. Otherwise activations vanish, and timings would be measured on zeros."""
    model.train()
    with torch.no_grad():
        for _ in range(40):
            model(torch.randn(2, 3, *get_input_size(model)[::-1]), None, mode="tensor")


def get_input_size(model: Any) -> tuple[int, int]:
    """Return (width, height). A detector accepts any multiple of 32."""
    return tuple(model.head.input_size) if hasattr(model, "head") else (192, 128)

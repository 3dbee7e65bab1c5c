"""The pretrained ResNets that extract feature maps from RGB frames and from optical flow."""

from collections.abc import Sequence
from typing import Any, Self

import torch
import transformers
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from fera_live.core.errors import InputError, summarize_exception
from fera_live.core.huggingface import fetch_model
from fera_live.learning.reviewer.config import ReviewerPreset

CONFIG_KEYS = ("embedding_size", "hidden_sizes", "depths", "layer_type", "downsample_in_bottleneck")
# ImageNet's statistics, for RGB values from 0 to 255.
IMAGE_MEAN = (123.7, 116.3, 103.5)
IMAGE_STD = (58.4, 57.1, 57.4)
FLOW_STD = 32
STAGE_COUNT = 4
CHUNK_FRAMES = 8


class ResNetBackbone(nn.Module):
    def __init__(self, resnet: Any, stage_count: int) -> None:
        super().__init__()
        self.stem = resnet.embedder
        self.stages = resnet.encoder.stages[:stage_count]
        self.channels = list(resnet.config.hidden_sizes[:stage_count])

    def dilate_last_stage(self) -> None:
        """Replace the last stage's stride with dilation: the same receptive field, at an output stride of 16."""
        is_first_conv = True
        for layer in (module for module in self.stages[-1].modules() if isinstance(module, nn.Conv2d)):
            layer.stride = (1, 1)
            if layer.kernel_size == (3, 3):
                layer.dilation = layer.padding = (1, 1) if is_first_conv else (2, 2)
                is_first_conv = False

    def forward(self, images: Tensor) -> list[Tensor]:
        feature_maps = [self.stem(images.permute(0, 3, 1, 2))]
        for stage in self.stages:
            feature_maps.append(stage(feature_maps[-1]))
        return [feature_map.permute(0, 2, 3, 1) for feature_map in feature_maps[1:]]


class TwoStreamBackbone(nn.Module):
    """An RGB and a flow ResNet. Both stay in eval mode, as a batch is too correlated to update BatchNorm statistics."""

    def __init__(self, resnets: Sequence[Any], preset: ReviewerPreset) -> None:
        super().__init__()
        self.appearance, self.motion = (ResNetBackbone(resnet, preset.stage_count) for resnet in resnets)
        if preset.stage_count == STAGE_COUNT:
            self.appearance.dilate_last_stage()
        self.resnet_configs = [{name: getattr(resnet.config, name) for name in CONFIG_KEYS} for resnet in resnets]
        self.channels = [*self.appearance.channels[1:], self.motion.channels[-1]]
        self.requires_grad_(preset.trains_backbones).eval().to(memory_format=torch.channels_last)

    @classmethod
    def from_pretrained(cls, preset: ReviewerPreset) -> Self:
        return cls([_load_resnet(name) for name in (preset.appearance, preset.motion)], preset)

    @classmethod
    def from_configs(cls, configs: list[dict[str, Any]], preset: ReviewerPreset) -> Self:
        return cls([transformers.ResNetModel(transformers.ResNetConfig(**config)) for config in configs], preset)

    def forward(self, images: Tensor, flow: Tensor) -> list[Tensor]:
        """Return the appearance maps at each scale, then the motion map.

        The inputs and the outputs all have shape (clips, steps, height, width, channels).
        """
        chunks = zip(*(tensor.flatten(0, 1).split(CHUNK_FRAMES) for tensor in (images, flow)))
        # Gradient checkpointing per chunk keeps a batch within a laptop's memory.
        feature_maps = [
            checkpoint(self._extract_feature_maps, *chunk, use_reentrant=False)
            if torch.is_grad_enabled()
            else self._extract_feature_maps(*chunk)
            for chunk in chunks
        ]
        return [torch.cat(parts).unflatten(0, images.shape[:2]) for parts in zip(*feature_maps)]

    def _extract_feature_maps(self, images: Tensor, flow: Tensor) -> list[Tensor]:
        flow = flow / FLOW_STD
        images = (images - flow.new_tensor(IMAGE_MEAN)) / flow.new_tensor(IMAGE_STD)
        # The flow's magnitude is added as a third channel, because the pretrained stem expects three.
        return [*self.appearance(images)[1:], self.motion(torch.cat([flow, flow.norm(dim=-1, keepdim=True)], -1))[-1]]


def _load_resnet(name: str) -> Any:
    directory = fetch_model(name, "--backbone")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        resnet, loading_info = transformers.ResNetModel.from_pretrained(
            directory, use_safetensors=True, output_loading_info=True
        )
    except Exception as error:  # each weight format raises its own exception types
        raise InputError(
            f"--backbone {name}: transformers cannot load it as a ResNet ({summarize_exception(error)})"
        ) from error
    if any("convolution" in key for key in loading_info["missing_keys"]) or len(resnet.config.depths) != STAGE_COUNT:
        raise InputError(f"--backbone {name}: is not a {STAGE_COUNT}-stage ResNet in the transformers format")
    return resnet

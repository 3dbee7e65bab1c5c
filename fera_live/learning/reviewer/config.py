"""The reviewer's hyperparameters: each sport's classes and clip geometry, and the model-size presets."""

from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct, field

from fera_live.core.fencing import PRIORITIES
from fera_live.core.types import Array
from fera_live.formats.mvfoul import FOULS

SportName = Literal["fencing", "football"]
FPS = 16
MAX_JITTER_FRAMES = 3  # the largest temporal shift of a clip in training


class SportConfig(NamedTuple):
    classes: tuple[str, ...]
    mirrored_classes: tuple[int, ...]  # the index of each class after a horizontal flip
    frame_count: int  # of a clip, at `FPS`
    contact_frame: int  # the index of the contact's frame in the clip
    aspect_ratio: float  # the crop's width over its height
    contact_joints: tuple[int, ...]  # the COCO indices of the joints that can make contact with the other person


SPORTS: dict[SportName, SportConfig] = {
    "fencing": SportConfig(
        PRIORITIES, (1, 0, 2), frame_count=32, contact_frame=28, aspect_ratio=2, contact_joints=(9, 10)
    ),
    "football": SportConfig(
        FOULS,
        tuple(range(len(FOULS))),
        frame_count=64,
        contact_frame=48,
        aspect_ratio=1,
        contact_joints=(9, 10, 15, 16),
    ),
}


class ReviewerPreset(Struct, frozen=True):
    appearance: str  # the RGB backbone: a Hugging Face model id or a directory
    motion: str  # the optical-flow backbone
    stage_count: int = field(name="stages")  # the ResNet stages that are used
    # If false, the backbones are frozen: they run once per clip, and all members share them.
    trains_backbones: bool = field(name="tuned")
    crop_side: int = field(name="side")  # the square root of the crop's area, in pixels
    flow_downscale: int = field(name="flow_shrink")
    stride: int  # frames per step
    channels: int  # of the feature pyramid
    width: int  # of each step's feature vector
    layer_count: int = field(name="layers")  # of the Transformer
    members: int  # the ensemble's size
    epochs: int
    patience: int  # for early stopping, in epochs
    batch_size: int = field(name="batch")
    learning_rate: float = field(name="rate")


PRESETS = {
    "small": ReviewerPreset(
        appearance="microsoft/resnet-18",
        motion="microsoft/resnet-18",
        stage_count=3,
        trains_backbones=False,
        crop_side=160,
        flow_downscale=2,
        stride=2,
        channels=32,
        width=64,
        layer_count=1,
        members=3,
        epochs=12,
        patience=4,
        batch_size=8,
        learning_rate=0.002,
    ),
    "paper": ReviewerPreset(
        appearance="microsoft/resnet-50",
        motion="microsoft/resnet-18",
        stage_count=4,
        trains_backbones=True,
        crop_side=224,
        flow_downscale=1,
        stride=1,
        channels=256,
        width=512,
        layer_count=2,
        members=5,
        epochs=80,
        patience=10,
        batch_size=4,
        learning_rate=0.0001,
    ),
}


class ReviewerConfig(Struct, frozen=True):
    sport_name: SportName
    preset: ReviewerPreset

    @property
    def sport(self) -> SportConfig:
        return SPORTS[self.sport_name]

    @property
    def crop_size(self) -> tuple[int, int]:
        """The crop's width and height in pixels, each a multiple of 16."""
        stretch = self.sport.aspect_ratio**0.5
        return 16 * round(self.preset.crop_side * stretch / 16), 16 * round(self.preset.crop_side / stretch / 16)

    @property
    def step_count(self) -> int:
        return self.sport.frame_count // self.preset.stride

    @property
    def margin_steps(self) -> int:
        """The extra steps at each end of a clip, for temporal jitter."""
        return MAX_JITTER_FRAMES // self.preset.stride

    def get_window(self, shift: int = 0) -> slice:
        """Return the slice of a clip's steps that the network receives, displaced by `shift` steps."""
        return slice(self.margin_steps + shift, self.margin_steps + shift + self.step_count)

    @property
    def offsets_s(self) -> Array:
        """The time of each of a clip's steps relative to the contact, including the margins."""
        steps = np.arange(-self.margin_steps, self.step_count + self.margin_steps)
        return (steps * self.preset.stride - self.sport.contact_frame) / FPS

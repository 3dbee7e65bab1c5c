"""Preprocesses labelled clips once, caches them on disk, and loads them in batches."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from fera_live.core.types import Array
from fera_live.learning.reviewer.augmentation import jitter_lighting, mirror_clip
from fera_live.learning.reviewer.backbones import TwoStreamBackbone
from fera_live.learning.reviewer.cropping import CroppedClip
from fera_live.learning.reviewer.disk_cache import DiskArrayCache
from fera_live.learning.reviewer.ensemble import DEVICE, Reviewer
from fera_live.learning.reviewer.incidents import Incident
from fera_live.learning.reviewer.inputs import build_branch_inputs


class ReviewerTrainingSet:
    """Caches each clip and its mirror image: as feature maps if the backbones are frozen, and otherwise as inputs."""

    def __init__(self, reviewer: Reviewer, cache: DiskArrayCache) -> None:
        self._config = reviewer.metadata.config
        self._frozen_backbones = reviewer.backbones[0]
        self._cache = cache
        self.incidents: list[Incident] = []
        self.labels: list[int] = []
        self.training_indices: list[int] = []
        self.validation_indices: list[int] = []

    def add_example(self, incident: Incident, clip: CroppedClip, rng: np.random.Generator | None) -> None:
        """Add a training example with lighting jitter from `rng`, or a validation example if `rng` is None."""
        (self.training_indices if rng else self.validation_indices).append(len(self.labels))
        self.incidents.append(incident)
        self.labels.append(self._config.sport.classes.index(incident.label))
        for view in (clip, mirror_clip(clip)):
            *arrays, skeletons = build_branch_inputs(jitter_lighting(view, rng) if rng else view, self._config.preset)
            if not self._config.preset.trains_backbones:
                with torch.no_grad():
                    feature_maps = self._frozen_backbones(
                        *(torch.tensor(array[None], device=DEVICE) for array in arrays)
                    )
                arrays = [feature_map[0].half().cpu().numpy() for feature_map in feature_maps]
            self._cache.append_row([*arrays, skeletons])

    def compute_class_priors(self) -> Array:
        """Return the class frequencies of the training examples and their mirror images."""
        sport = self._config.sport
        counts = np.bincount(np.take(self.labels, self.training_indices), minlength=len(sport.classes))
        return (counts + counts[list(sport.mirrored_classes)]) / (2 * counts.sum())

    def load_batch(
        self, indices: Sequence[int], backbones: TwoStreamBackbone, rng: np.random.Generator | None
    ) -> list[Tensor]:
        """Return a member's inputs for the examples `indices`, followed by their mirror images.

        If `rng` is given, each is jittered in time, and also in brightness if the backbones are trained.
        """
        config = self._config
        batch: list[Tensor] = []
        cache_indices = [2 * example + is_mirrored for is_mirrored in (0, 1) for example in indices]
        for batch_index, cache_index in enumerate(cache_indices):
            window = config.get_window(int(rng.integers(-config.margin_steps, config.margin_steps + 1)) if rng else 0)
            view = [torch.from_numpy(array[window]) for array in self._cache[cache_index]]
            batch = batch or [torch.empty(2 * len(indices), *tensor.shape, device=DEVICE) for tensor in view]
            for rows, row in zip(batch, view):
                rows[batch_index] = row
        if not config.preset.trains_backbones:
            return batch
        images, flow, skeletons = batch
        gain = 1 + 0.15 * torch.randn(len(images), 1, 1, 1, 1, device=DEVICE) if rng else 1
        return [*backbones((gain * images).clamp(0, 255), flow), skeletons]

"""The JSON metadata in the header of a reviewer's safetensors checkpoint. Reading it does not import torch."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from fera_live.core.errors import InputError, summarize_exception
from fera_live.learning.reviewer.config import ReviewerConfig
from fera_live.learning.reviewer.incidents import Incident

METADATA_KEY = "fera-live reviewer"
FORMAT_VERSION = 1
CHECKPOINT_SUFFIX = ".safetensors"


class _CheckpointVersion(Struct):
    version: int


class CheckpointMetadata(Struct, frozen=True):
    config: ReviewerConfig = msgspec.field(name="design")
    resnet_configs: list[dict[str, Any]] = msgspec.field(name="resnets")  # of the appearance and motion backbones
    class_priors: list[float] = msgspec.field(name="shares")  # the class frequencies in the training set
    temperature: float = 1.0
    # The weight of the uniform distribution in the output, as a small validation set cannot justify certainty.
    uniform_mix_weight: float = msgspec.field(name="lapse", default=0.0)
    # `Incident.fingerprints` of all training and validation incidents.
    fingerprints: frozenset[str] = msgspec.field(name="seen", default=frozenset())
    version: int = FORMAT_VERSION

    def is_trained_on(self, incident: Incident) -> bool:
        return not self.fingerprints.isdisjoint(incident.fingerprints)

    def to_header(self) -> dict[str, str]:
        return {METADATA_KEY: msgspec.json.encode(self, order="deterministic").decode()}


def read_metadata(path: Path) -> CheckpointMetadata:
    from safetensors import SafetensorError, safe_open

    if not path.is_file():
        raise InputError(f"{path}: {'is a directory, not a file' if path.is_dir() else 'no such file'}")
    try:
        with safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get(METADATA_KEY, "{}")
        version = msgspec.json.decode(text, type=_CheckpointVersion).version
        if version > FORMAT_VERSION:
            raise InputError(
                f"{path}: was written by a later fera-live (format version {version}, supported {FORMAT_VERSION})"
            )
        return msgspec.json.decode(text, type=CheckpointMetadata)
    except (SafetensorError, msgspec.DecodeError, OSError) as error:
        raise InputError(
            f"{path}: is not a reviewer checkpoint from `fera-live review train` ({summarize_exception(error)})"
        ) from error

"""No user-supplied file is unpickled."""

import json
import pickle  # noqa: TID251, to make the files that must be refused
from pathlib import Path

import numpy as np
import pytest

from fera_live.core.errors import InputError
from fera_live.formats.track import read_track
from fera_live.learning.reviewer.datasets import read_dataset
from fera_live.learning.reviewer.metadata import read_metadata
from tests.support.command import invoke_cli_expecting_error

MODEL_DIRECTORY_VARIANTS = {
    "only a pickle": {},
    "named by the index": {"model.safetensors.index.json": {"weight_map": {"a": "pytorch_model.bin"}}},
    "named by the settings": {"config.json": {"transformers_weights": "adapter_model.bin"}},
}


class MarkerPayload:
    """Creates the file `marker` when unpickled."""

    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return Path.touch, (self.marker,)


@pytest.fixture
def payload(tmp_path):
    marker_payload = MarkerPayload(tmp_path / "marker")
    pickle.loads(pickle.dumps(marker_payload))
    marker_payload.marker.unlink()  # raises unless the payload ran
    yield marker_payload
    assert not marker_payload.marker.exists()


@pytest.fixture(params=MODEL_DIRECTORY_VARIANTS)
def pickled_model(request, tmp_path, payload):
    directory = tmp_path / "model"
    directory.mkdir()
    for name, content in ({"config.json": {"model_type": "gpt2"}} | MODEL_DIRECTORY_VARIANTS[request.param]).items():
        (directory / name).write_text(json.dumps(content))
    (directory / "pytorch_model.bin").write_bytes(pickle.dumps(payload))
    if MODEL_DIRECTORY_VARIANTS[request.param]:
        (directory / "adapter_model.bin").write_bytes(pickle.dumps(payload))
        (directory / "decoy.safetensors").touch()
    return directory


@pytest.mark.parametrize("name", ["t", "lamps", "notes"])
def test_read_track_pickled_array_raises(tmp_path, payload, name):
    arrays = {"t": [0.0], "xy": np.ones((1, 2, 17, 2))} | {name: np.array([payload], object)}
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=f"a.npz: .*{name}.npy is pickled"):
        read_track(tmp_path / "a.npz")


@pytest.mark.parametrize(
    ("name", "read_file", "expected_error"),
    [
        ("a.npz", read_track, "is not a track"),
        ("a.safetensors", read_metadata, "is not a reviewer"),
        ("a.pt", read_metadata, "is not a reviewer"),
        ("annotations.json", read_dataset, "is not UTF-8"),
    ],
)
def test_readers_renamed_pickle_raises(tmp_path, payload, name, read_file, expected_error):
    (tmp_path / name).write_bytes(pickle.dumps(payload))
    with pytest.raises(InputError, match=f"{name}: {expected_error}"):
        read_file(tmp_path / name)


def test_analyze_pickled_language_model_is_rejected(pickled_model, grey_video):
    assert "its weights are pickled" in invoke_cli_expecting_error("analyze", grey_video, "--lm", pickled_model)


def test_backbone_pickled_weights_are_rejected(pickled_model):
    from fera_live.learning.reviewer.backbones import TwoStreamBackbone
    from tests.support.club import build_toy_preset

    with pytest.raises(InputError, match=r"--backbone .*its weights are pickled"):
        TwoStreamBackbone.from_pretrained(build_toy_preset(pickled_model))

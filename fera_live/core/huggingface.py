"""Configures the Hugging Face Hub client, and resolves transformers models from the Hub or a local directory."""

import contextlib
import json
import sys
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from logging import ERROR
from pathlib import Path

from fera_live.core.errors import InputError, require_extra, summarize_exception

ALLOWED_PATTERNS = ["*.json", "*.safetensors", "*.txt", "*.model"]  # no pickles and no code
PICKLE_SUFFIXES = (".bin", ".pt", ".pth", ".ckpt", ".pkl")
MAX_TIMEOUT_S = 600  # some environments set a timeout of years to disable it, which overflows the socket timeout


def configure_hub_client() -> None:
    """Disable telemetry and cap the timeouts.

    This sets the client's constants, because it reads the environment on import, which transformers may have done.
    """
    from huggingface_hub import constants, logging

    constants.HF_HUB_DISABLE_TELEMETRY = True
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_TIMEOUT_S)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, MAX_TIMEOUT_S)
    logging.set_verbosity(ERROR)  # suppresses the warnings about retries and access tokens


def has_transformers() -> bool:
    return bool(find_spec("transformers") and find_spec("torch"))


def require_transformers(feature: str, extra: str) -> None:
    require_extra(extra, f"{feature} needs PyTorch and transformers", "torch", "transformers")


def fetch_model(name: str, option: str) -> Path:
    """Return the directory of the model `name`, which is a path or a Hub repository. A cached model needs no network.

    Raise `InputError` if loading it would unpickle a file. Error messages start with the command-line `option`.
    """
    directory = Path(name) if Path(name).is_dir() else _download_snapshot(name, option)
    try:
        pickles = [
            file_name
            for file_name in _list_weight_files(directory)
            if not file_name.endswith((".safetensors", ".safetensors.index.json"))
        ]
    except (OSError, ValueError, AttributeError, RecursionError) as error:
        reason = f"its configuration cannot be read ({summarize_exception(error)})"
        raise InputError(f"{option} {name}: {reason}") from error
    if pickles:
        reason = f"its weights are pickled ({pickles[0]}), and pickles are never loaded; save them as safetensors"
        raise InputError(f"{option} {name}: {reason}")
    return directory


def _list_weight_files(directory: Path) -> Iterator[str]:
    """Yield the weight files that transformers would load.

    Even with `use_safetensors=True`, it unpickles a file that config.json or a shard index names.
    """
    if not any(directory.glob("*.safetensors")):
        yield from (path.name for path in directory.iterdir() if path.suffix in PICKLE_SUFFIXES)
    index_paths = list(directory.glob("*.safetensors.index.json"))
    config_path = directory / "config.json"
    config = json.loads(config_path.read_bytes()) if config_path.is_file() else {}
    if weights_name := config.get("transformers_weights"):
        yield str(weights_name)
        index_paths.append(directory / str(weights_name))
    for index_path in (path for path in index_paths if path.suffix == ".json"):
        yield from map(str, json.loads(index_path.read_bytes()).get("weight_map", {}).values())


def _download_snapshot(name: str, option: str) -> Path:
    from huggingface_hub import errors, snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    configure_hub_client()
    if not sys.stderr.isatty():
        disable_progress_bars()
    download = partial(snapshot_download, name, allow_patterns=ALLOWED_PATTERNS, ignore_patterns="*/*")
    try:
        with contextlib.suppress(errors.LocalEntryNotFoundError):
            return Path(download(local_files_only=True))
        return Path(download())
    except Exception as error:  # the client also propagates the exceptions of its HTTP library
        reason = f"is not a directory, and cannot be fetched from the hub ({summarize_exception(error)})"
        raise InputError(f"{option} {name}: {reason}") from error

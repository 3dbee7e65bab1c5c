"""Rows of `runs`: each run's video source, model versions and saved server access."""

import hashlib
import re
import secrets
import time
from pathlib import Path

from msgspec import Struct
from msgspec.json import decode

from fera_live import __version__
from fera_live.analysis.model_selection.paths import MOVEMENT_FILE, PRIORITY_FILE, STUDENT_FILE, WEIGHTS_DIRECTORY
from fera_live.analysis.model_selection.selection import InferenceConfig
from fera_live.analysis.referee.config import CallConfig
from fera_live.history.store.database import Store, to_json

# Only files with this prefix are ever deleted, because `--store` may name a directory that holds other files.
RUN_NAME = re.compile(r"\d{8}-\d{6}-[0-9a-f]{6}")


def create_run(
    store: Store, source: str, call_config: CallConfig, inference_config: InferenceConfig | None, move_model: Path
) -> str:
    """Insert a run and return its name."""
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"
    # An undecodable file name contains surrogates, which SQLite rejects.
    row = (
        name,
        source.encode(errors="replace").decode(),
        call_config.weapon,
        to_json(_get_model_versions(call_config, inference_config, move_model)),
        call_config.shadow_mode,
    )
    store.execute("INSERT INTO runs (name, source, weapon, models, shadow) VALUES (?, ?, ?, ?, ?)", *row)
    return name


class SavedAccess(Struct):
    """The server's port and tokens. The run after a crash reuses them, so that the tablets' URLs stay valid."""

    port: int
    tokens: list[str]


def read_saved_access(store: Store, run: str | None) -> SavedAccess | None:
    return decode(store.query_scalar("SELECT links FROM runs WHERE name = ?", run) or "null", type=SavedAccess | None)


def save_access(store: Store, run: str | None, access: SavedAccess | None) -> None:
    store.execute("UPDATE runs SET links = ? WHERE name = ?", access and to_json(access), run)


def _get_model_versions(
    call_config: CallConfig, inference_config: InferenceConfig | None, move_model: Path
) -> dict[str, str]:
    """Return each model's version, which is the first 12 hex digits of its SHA-256."""
    files = {
        "moves": move_model,
        "movement": WEIGHTS_DIRECTORY / MOVEMENT_FILE,
        "priority": WEIGHTS_DIRECTORY / PRIORITY_FILE,
    }
    if inference_config:
        files |= {"detector": inference_config.detector, "pose": inference_config.pose}
    if call_config.language_model == "student":
        files["language"] = WEIGHTS_DIRECTORY / STUDENT_FILE
    contents = {name: path.read_bytes() for name, path in files.items()}
    if call_config.priority_params:
        contents["priority"] = to_json(call_config.priority_params).encode()
    versions = {name: hashlib.sha256(content).hexdigest()[:12] for name, content in contents.items()}
    if call_config.reviewer_path:
        versions["reviewer"] = call_config.reviewer_path.name  # not hashed: it may be too large to read at start-up
    backend = {"backend": str(inference_config.backend)} if inference_config else {}
    return {"fera-live": __version__, "language": Path(call_config.language_model).name} | versions | backend

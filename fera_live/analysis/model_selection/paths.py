"""Resolves model paths: the files in the `--models` directory, and the defaults for those that it lacks."""

import contextlib
import logging
import time
from pathlib import Path
from typing import NamedTuple

import msgspec

from fera_live.analysis.model_selection.download import DETECTOR_FILE, POSE_FILE, POSE_FILES_BY_SIZE, fetch_models
from fera_live.analysis.referee.priority_params import PriorityModelParams
from fera_live.core.errors import InputError, ReportedError, StorageError
from fera_live.core.files import get_cache_directory, write_atomically

MOVES_FILE = "moves.onnx"
MOVEMENT_FILE = "movement.onnx"
PRIORITY_FILE = "priority.json"
STUDENT_FILE = "student.onnx"
RETRIEVAL_FILE = "retrieval.npy"
WEIGHTS_DIRECTORY = Path(__file__).parents[2] / "weights"
SHIPPED_MOVES = WEIGHTS_DIRECTORY / MOVES_FILE
_MODELS_HINT = f"--models must be a directory with {DETECTOR_FILE} and {POSE_FILE}, or {MOVES_FILE}, or all three"
HUB_TIMEOUT_S = 2.0  # for the first response of an automatic download; a venue's Wi-Fi may have no internet access
# An automatic download that took longer than SLOW_FAILURE_S to fail is not retried for RETRY_DELAY_S.
SLOW_FAILURE_S = 10.0
RETRY_DELAY_S = 12 * 3600

log = logging.getLogger(__name__)


class PoseModelPaths(NamedTuple):
    detector: Path
    poses: list[Path]  # the alternatives, largest first


SHIPPED_POSE = PoseModelPaths(WEIGHTS_DIRECTORY / DETECTOR_FILE, [WEIGHTS_DIRECTORY / POSE_FILE])


def resolve_pose_models(models_directory: Path | None, prefer_built_in: bool = False) -> PoseModelPaths:
    """Return the models in `models_directory`; else the official ones, downloaded if need be; else the built-in."""
    if models_directory and _list_model_files(models_directory) != {MOVES_FILE}:
        return _find_pose_models(models_directory)
    if prefer_built_in:
        return SHIPPED_POSE
    directory = get_cache_directory("models")
    is_cached = (directory / DETECTOR_FILE).is_file() and _list_pose_models(directory)
    error_message = "" if is_cached else _try_fetch_models(directory)
    if error_message:
        log.warning("using the built-in detector and pose model. %s", error_message)
        return SHIPPED_POSE
    return _find_pose_models(directory)


def _find_pose_models(directory: Path) -> PoseModelPaths:
    models = PoseModelPaths(directory / DETECTOR_FILE, _list_pose_models(directory) or [directory / POSE_FILE])
    for path in (models.detector, *models.poses):
        if not path.is_file():
            raise InputError(f"{path}: no such file; {_MODELS_HINT}")
    return models


def _try_fetch_models(directory: Path) -> str:
    """Download the official models into `directory`. Return the error message, or "" on success."""
    stall_marker = directory.with_suffix(".stalled")
    start_time_s = time.time()
    if stall_marker.exists() and start_time_s - stall_marker.stat().st_mtime < RETRY_DELAY_S:
        return "The last download stalled. Run `fera-live models fetch` when online"
    try:
        fetch_models(directory, timeout_s=HUB_TIMEOUT_S)
    except ReportedError as error:
        if time.time() - start_time_s > SLOW_FAILURE_S:
            with contextlib.suppress(StorageError):
                write_atomically(stall_marker, b"")
        return str(error)
    return ""


def _list_pose_models(directory: Path) -> list[Path]:
    names = [POSE_FILE] if POSE_FILE in _list_model_files(directory) else POSE_FILES_BY_SIZE.values()
    return [directory / name for name in names if (directory / name).is_file()]


def resolve_move_model(models_directory: Path | None) -> Path:
    """Return the move model in `models_directory` if there is one, or else the shipped one."""
    if not models_directory:
        return SHIPPED_MOVES
    names = _list_model_files(models_directory)
    if not names:
        raise InputError(f"{models_directory}: holds no model file; {_MODELS_HINT}")
    return models_directory / MOVES_FILE if MOVES_FILE in names else SHIPPED_MOVES


def load_shipped_priority_params() -> PriorityModelParams:
    return msgspec.json.decode((WEIGHTS_DIRECTORY / PRIORITY_FILE).read_bytes(), type=PriorityModelParams)


def _list_model_files(directory: Path) -> set[str]:
    names = DETECTOR_FILE, POSE_FILE, *POSE_FILES_BY_SIZE.values(), MOVES_FILE
    return {name for name in names if (directory / name).is_file()}

"""Downloads and validates the official detector and pose models."""

import logging
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from multiprocessing.pool import ThreadPool
from pathlib import Path

from fera_live.core.errors import DeviceError, InputError, summarize_exception, translate_write_errors
from fera_live.core.files import write_atomically
from fera_live.core.huggingface import MAX_TIMEOUT_S, configure_hub_client

REPOSITORY = "Tau-J/RTMPose"
SDK_DIRECTORY = "rtmposev1/onnx_sdk"
# In order of preference. The repository may lack a person RTMDet, and YOLOX has the same outputs.
DETECTOR_ARCHIVES = (
    f"{SDK_DIRECTORY}/rtmdet_nano_8xb32-100e_coco-obj365-person-05d8511e.zip",
    f"{SDK_DIRECTORY}/yolox_tiny_8xb8-300e_humanart-6f3252f9.zip",
)
POSE_ARCHIVES = {
    "t": f"{SDK_DIRECTORY}/rtmpose-t_simcc-body7_pt-body7_420e-256x192-026a1439_20230504.zip",
    "s": f"{SDK_DIRECTORY}/rtmpose-s_simcc-body7_pt-body7_420e-256x192-acd4a1ef_20230504.zip",
    "m": f"{SDK_DIRECTORY}/rtmpose-m_simcc-body7_pt-body7_420e-256x192-e48f03d0_20230504.zip",
}
DETECTOR_FILE = "detector.onnx"
POSE_FILE = "pose.onnx"
POSE_FILES_BY_SIZE = {size: f"pose-{size}.onnx" for size in "mst"}  # largest first

log = logging.getLogger(__name__)


def fetch_models(directory: Path, sizes: Sequence[str] = tuple(POSE_ARCHIVES), timeout_s: float = 20) -> None:
    """Save the detector and the pose models of `sizes` in `directory`, and delete those of other sizes.

    Existing files change only after every download has been validated. `timeout_s` limits the first response.
    """
    _check_hub_reachable(timeout_s)
    from fera_live.analysis.inference import create_image_backend
    from fera_live.analysis.pose.networks import PersonDetector, PoseEstimator
    from fera_live.analysis.pose.onnx_graphs import read_detector_graph, read_pose_graph

    backend = create_image_backend()
    with translate_write_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=directory) as temp_directory:
            _fetch_model(
                DETECTOR_ARCHIVES,
                Path(temp_directory, DETECTOR_FILE),
                lambda path: PersonDetector(backend, read_detector_graph(path)),
            )
            for size in sizes:
                pose_path = Path(temp_directory, POSE_FILES_BY_SIZE[size])
                _fetch_model(
                    [POSE_ARCHIVES[size]], pose_path, lambda path: PoseEstimator(backend, read_pose_graph(path))
                )
            for model in Path(temp_directory).glob("*.onnx"):
                write_atomically(directory / model.name, model.read_bytes())
        for size, name in POSE_FILES_BY_SIZE.items():
            if size not in sizes:
                (directory / name).unlink(missing_ok=True)


def _fetch_model(archive_names: Sequence[str], target: Path, validate: Callable[[Path], object]) -> None:
    """Extract to `target` the model in the first of `archive_names` that exists, and `validate` it."""
    name, archive = _download_archive(archive_names, target.parent)
    try:
        with zipfile.ZipFile(archive) as members:
            models = [member for member in members.namelist() if member.endswith("end2end.onnx")]
            if not models:
                raise zipfile.BadZipFile("the archive contains no end2end.onnx")
            target.write_bytes(members.read(models[0]))
        validate(target)
    except (zipfile.BadZipFile, InputError) as error:
        reason = str(error).removeprefix(f"{target}: ")
        raise DeviceError(f"{REPOSITORY}/{name}: the download is not the expected model: {reason}") from error


def _check_hub_reachable(timeout_s: float) -> None:
    """Fail within `timeout_s` when offline. A download would retry for about 30 s."""
    from huggingface_hub import errors, get_hf_file_metadata, hf_hub_url

    configure_hub_client()
    url = hf_hub_url(REPOSITORY, POSE_ARCHIVES["t"])
    # Use a thread that can be abandoned, because the client's timeout does not cover DNS resolution.
    with ThreadPool(1) as pool:
        request = pool.apply_async(get_hf_file_metadata, [url], {"token": False, "timeout": MAX_TIMEOUT_S})
        request.wait(timeout_s)
    if not request.ready():
        raise _create_fetch_error(f"timed out after {timeout_s:g} s")
    try:
        request.get()
    except errors.RemoteEntryNotFoundError:
        pass
    except Exception as error:  # huggingface_hub also propagates its HTTP library's exceptions
        raise _create_fetch_error(summarize_exception(error)) from error


def _download_archive(archive_names: Sequence[str], temp_directory: Path) -> tuple[str, str]:
    from huggingface_hub import errors, hf_hub_download

    for name in archive_names:
        try:
            log.warning("fetching %s from %s", Path(name).name, REPOSITORY)
            return name, hf_hub_download(REPOSITORY, name, cache_dir=temp_directory, token=False)
        except errors.RemoteEntryNotFoundError:
            reason = f"{name} was not found"
        except Exception as error:
            raise _create_fetch_error(summarize_exception(error)) from error
    raise _create_fetch_error(reason)


def _create_fetch_error(reason: str) -> DeviceError:
    return DeviceError(
        f"{REPOSITORY}: cannot fetch the models ({reason}). "
        "Run `fera-live models fetch` when online, or give --models DIR"
    )

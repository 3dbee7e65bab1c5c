"""The checks of `fera-live doctor`.

A result's detail goes into the bug report, so it holds counts and versions, never a path, address or device name.
Each check imports its own libraries, so that one broken library fails one check.
"""

import re
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal

import psutil

from fera_live.core.errors import translate_write_errors
from fera_live.core.log import get_log_path
from fera_live.core.system_info import describe_libraries, describe_system

type CheckResult = tuple[Literal["ok", "warning", "FAILED"], str]

MIN_CORE_COUNT = 2
MIN_AVAILABLE_BYTES = 2 * 10**9  # the live processes take about 1.5 GB
TIMED_FRAME_COUNT = 20
FRAME_SHAPE = (720, 1280, 3)


def list_checks(store_directory: Path) -> dict[str, Callable[[], CheckResult]]:
    return {
        "system": lambda: ("ok", describe_system()),
        "libraries": lambda: ("ok", describe_libraries()),
        "resources": _check_resources,
        "GPU": _check_gpu,
        "pose model": _check_pose_model,
        "video encoder": _check_video_encoder,
        "cameras": _check_cameras,
        "serial ports": _check_serial_ports,
        "microphones": _check_microphones,
        "network": _check_network,
        "profiles": _check_profiles,
        "disk": partial(_check_disk, store_directory),
        "history": partial(_check_history, store_directory),
        "log": _check_log,
    }


def _check_resources() -> CheckResult:
    core_count = psutil.cpu_count() or 1
    available_bytes = psutil.virtual_memory().available
    detail = f"{core_count} cores, {available_bytes / 1e9:.1f} GB of memory available"
    if core_count < MIN_CORE_COUNT or available_bytes < MIN_AVAILABLE_BYTES:
        return "warning", f"{detail}; a live run needs {MIN_CORE_COUNT} cores and {MIN_AVAILABLE_BYTES / 1e9:g} GB"
    if (battery := psutil.sensors_battery()) and battery.power_plugged is False:
        return "warning", f"{detail}; plug the laptop in, as most slow down on battery"
    return "ok", detail


def _check_gpu() -> CheckResult:
    from fera_live.analysis.model_selection.machine import GPU_BACKENDS, get_package_version, query_nvidia_gpu

    if not (gpu := query_nvidia_gpu()):
        return "ok", "no NVIDIA GPU, so the CPU is used"
    if not (backends := [name for name, package in GPU_BACKENDS.items() if get_package_version(package)]):
        return "warning", f"{gpu} is unused without fera-live's `gpu` extra"
    return "ok", f"{gpu}; back ends installed: {', '.join(backends)}"


def _check_pose_model() -> CheckResult:
    """Time the built-in model on the CPU, the fallback of every run."""
    import numpy as np

    from fera_live.analysis.model_selection.loading import load_pose_networks
    from fera_live.analysis.model_selection.paths import SHIPPED_POSE
    from fera_live.analysis.model_selection.selection import DEFAULT_FPS, InferenceConfig, can_sustain_fps

    _, estimate_poses = load_pose_networks(InferenceConfig(SHIPPED_POSE.detector, SHIPPED_POSE.poses[0], "cpu", ""))
    image = np.zeros(FRAME_SHAPE, np.uint8)
    boxes = [np.array([200, 200, 500, 600]), np.array([700, 200, 1000, 600])]
    latencies_ms = []
    for _ in range(TIMED_FRAME_COUNT):
        start_s = time.perf_counter()
        list(estimate_poses(image, boxes))
        latencies_ms.append(1000 * (time.perf_counter() - start_s))
    latency_ms = statistics.median(latencies_ms)
    detail = f"built-in, {latency_ms:.1f} ms for both fencers on the CPU"
    if can_sustain_fps(latency_ms, DEFAULT_FPS):
        return "ok", detail
    return "warning", f"{detail}, too slow for {DEFAULT_FPS:g} fps; close other programs"


def _check_video_encoder() -> CheckResult:
    import numpy as np

    from fera_live.bus.messages import Frame
    from fera_live.history.recorder.video_buffer import EncodedVideoBuffer

    height, width, _ = FRAME_SHAPE
    buffer = EncodedVideoBuffer(height, width)
    buffer.append_frame(Frame(0.0, np.zeros(FRAME_SHAPE, np.uint8), (width, height)))
    return ("ok", "H.264") if buffer.has_frame_near(0, 0) else ("FAILED", "H.264 gave no frame, so no replay is saved")


def _check_cameras() -> CheckResult:
    from fera_live.sources.camera.webcam import list_webcams

    if camera_count := len(list_webcams()):
        return "ok", f"{camera_count} found"
    return "warning", "none found; plug a webcam in, or give `run` a --source"


def _check_serial_ports() -> CheckResult:
    from fera_live.sources.scoring_box.transports import list_serial_ports

    return "ok", f"{len(list_serial_ports())} found"


def _check_microphones() -> CheckResult:
    from fera_live.sources.buzzer.microphone import list_microphones

    return "ok", f"{len(list_microphones())} found"


def _check_network() -> CheckResult:
    from fera_live.web.server.listener import list_network_addresses, open_listener

    with open_listener("127.0.0.1", None) as listener:
        port = listener.getsockname()[1]
    if address_count := len(list_network_addresses()):
        return "ok", f"networks that a tablet can use: {address_count}; port {port} is free"
    return "warning", "not on any network, so a tablet cannot connect; join a Wi-Fi network or start a hotspot"


def _check_profiles() -> CheckResult:
    from fera_live.core.files import get_config_directory
    from fera_live.formats.profile import read_profile

    return "ok", f"{len([read_profile(path) for path in get_config_directory().glob('*.toml')])} readable"


def _check_disk(store_directory: Path) -> CheckResult:
    from fera_live.history.store.clip_retention import MIN_FREE_BYTES

    directory = _require_writable(store_directory)
    free_bytes = shutil.disk_usage(directory).free
    detail = f"{free_bytes / 1e9:.1f} GB free for the history"
    if free_bytes < MIN_FREE_BYTES:
        return "warning", f"{detail}; old replays are removed below {MIN_FREE_BYTES / 1e9:g} GB"
    return "ok", detail


def _check_history(store_directory: Path) -> CheckResult:
    from fera_live.history.store.database import DATABASE_FILE
    from fera_live.history.store.integrity import find_damage

    if not (path := store_directory / DATABASE_FILE).exists():
        return "ok", "none yet"
    if damage := find_damage(path):
        # SQLite's description can quote a damaged schema, in quotes or parentheses, and so any stored text.
        summary = re.split(r"""[("']""", damage)[0].strip()
        return "FAILED", f"damaged: {summary}; `fera-live history` rebuilds it from its backups"
    return "ok", f"intact, {path.stat().st_size / 1e6:.1f} MB"


def _check_log() -> CheckResult:
    _require_writable(get_log_path().parent)
    return "ok", "writable"


def _require_writable(directory: Path) -> Path:
    """Return `directory` or its nearest existing ancestor, after a test write to it. No directory is created."""
    with translate_write_errors(directory):
        existing = next(path for path in (directory, *directory.absolute().parents) if path.exists())
        with tempfile.TemporaryFile(dir=existing, buffering=0) as file:
            file.write(b"\0")
    return existing

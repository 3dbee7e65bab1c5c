"""Detects this machine's GPU and installed runtimes, without importing any back end."""

import shutil
import subprocess
from importlib import metadata

from fera_live.analysis.inference import BackendName

# The GPU back ends in order of preference, each with the distribution whose presence enables it.
GPU_BACKENDS: dict[BackendName, str] = {
    "tensorrt": "tensorrt",
    "tensorrt-rtx": "tensorrt-rtx-cu13-bindings",
    "torch": "onnxslim",
}


def query_nvidia_gpu() -> str:
    """Return the GPU's name and driver version, or "" if there is none. Importing torch for this takes seconds."""
    if not shutil.which("nvidia-smi"):
        return ""
    command = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=10).stdout.strip()
    except subprocess.SubprocessError:
        return ""


def get_package_version(distribution: str) -> str | None:
    """Return the installed version of `distribution` or of its CUDA variant, or None."""
    names = [distribution + cuda_suffix for cuda_suffix in ("", "-cu13", "-cu12")]
    return next((installed.version for name in names for installed in metadata.distributions(name=name)), None)

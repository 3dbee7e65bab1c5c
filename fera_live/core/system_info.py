"""Versions for the log and the bug report. Neither holds the host's or the user's name."""

import platform
import re

from fera_live import __version__


def describe_system() -> str:
    operating_system = f"{platform.system()} {platform.release()} {platform.machine()}"
    return f"fera-live {__version__}, Python {platform.python_version()}, {operating_system}"


def describe_libraries() -> str:
    """Return the version of each installed dependency, optional ones included, without importing any."""
    from importlib import metadata

    names = sorted({re.split(r"[^\w.-]", requirement)[0] for requirement in metadata.requires("fera-live") or ()})
    return ", ".join(f"{name} {package.version}" for name in names for package in metadata.distributions(name=name))

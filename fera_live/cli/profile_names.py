"""Derives a profile's file name from a video or a stream. The history also uses a stream's as its piste name."""

import hmac
import os
import re
import secrets
import zlib
from pathlib import Path

from filelock import FileLock

from fera_live.core.errors import translate_write_errors
from fera_live.core.files import get_cache_directory
from fera_live.sources.camera.urls import redact_url, remove_user_info

KEY_FILE = "profile-names.key"


def get_video_profile(directory: Path, video: Path) -> Path:
    return directory / _format_checksum_name(video.name, str(video.resolve()))


def find_stream_profile(directory: Path, url: str) -> Path:
    """Return the profile path for `url`. A profile with the legacy name, which included the URL's path, is renamed.

    The digest distinguishes a host's streams. It is an HMAC, so a guessed password cannot be checked against it.
    """
    with translate_write_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
        directory.chmod(0o700)  # other streams' profiles may still have legacy names
        digest = hmac.digest(_load_key(directory / KEY_FILE), os.fsencode(remove_user_info(url)), "sha256")
        path = directory / _format_name(redact_url(url)[:80], digest.hex()[:8])
        old_name = _format_checksum_name(re.sub(r"(?<=://).*@", "", url).partition("?")[0], url.partition("?")[2])
        if (directory / old_name).exists() and not path.exists():
            (directory / old_name).rename(path)
    return path


def _load_key(path: Path) -> bytes:
    with FileLock(get_cache_directory("pistes") / f"{KEY_FILE}.lock"):  # two runs may start concurrently
        path.touch(0o600)
        if not path.stat().st_size:
            path.write_bytes(secrets.token_bytes(32))
        return path.read_bytes()


def _format_checksum_name(label: str, hashed_text: str) -> str:
    return _format_name(label[-50:], f"{zlib.crc32(os.fsencode(hashed_text)):08x}"[:4])


def _format_name(label: str, digest: str) -> str:
    return "-".join([*re.findall(r"\w+", label), digest]) + ".toml"

"""Caches a box's appearance at the time its lamps were marked, so that a later process detects a camera shift."""

import contextlib
import hashlib
import io

import numpy as np

from fera_live.core.errors import StorageError
from fera_live.core.files import get_cache_directory, write_atomically
from fera_live.core.types import Array


def load_or_save_view(key: object, current_view: Array) -> Array:
    """Return the view cached under `repr(key)`. If there is none, cache `current_view` and return it."""
    path = get_cache_directory("views") / f"{hashlib.sha256(repr(key).encode()).hexdigest()}.npy"
    with contextlib.suppress(OSError, ValueError, EOFError):
        return np.load(path)
    content = io.BytesIO()
    np.save(content, current_view)
    with contextlib.suppress(StorageError):  # a full disk must not stop lamp detection
        write_atomically(path, content.getvalue())
    return current_view

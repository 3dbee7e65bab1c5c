"""Lazy .npz reader. It parses the headers first, so that callers can validate shape and dtype before allocation."""

import contextlib
import math
import zipfile
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from tokenize import TokenError
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from fera_live.core.errors import InputError, summarize_exception
from fera_live.core.types import Array
from fera_live.formats.field_names import index_by_normalized_name


class LazyArray(NamedTuple):
    archive: zipfile.ZipFile
    member: zipfile.ZipInfo
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def load_array(self) -> Array:
        if self.size * self.dtype.itemsize > self.member.file_size:
            raise ValueError(f"{self.member.filename} is shorter than its header declares")
        with self.archive.open(self.member) as file:
            return npy.read_array(file, allow_pickle=False)


@contextlib.contextmanager
def open_npz(path: Path, description: str, optional_names: Collection[str]) -> Iterator[dict[str, LazyArray]]:
    """Yield the arrays of `path` by normalized name. Read errors, also inside the block, become `InputError`."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = (member for member in archive.infolist() if member.filename.endswith(".npy"))
            yield index_by_normalized_name(
                ((member.filename.removesuffix(".npy"), _read_array_header(archive, member)) for member in members),
                optional_names,
            )
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or summarize_exception(error)}") from error
    except MemoryError as error:
        raise InputError(f"{path}: does not fit in this machine's memory") from error
    # zipfile raises RuntimeError for an encrypted member or an unsupported compression method.
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, TokenError) as error:
        raise InputError(f"{path}: is not {description} that can be read ({summarize_exception(error)})") from error


def _read_array_header(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> LazyArray:
    with archive.open(member) as file:
        # Later .npy versions exist for structured dtypes with many fields, and allow gigabyte-long headers.
        if npy.read_magic(file) != (1, 0):
            raise ValueError(f"{member.filename} is not in .npy format version 1.0")
        shape, _, dtype = npy.read_array_header_1_0(file)
    if dtype.hasobject:
        raise ValueError(f"{member.filename} is pickled, and pickles are never loaded")
    return LazyArray(archive, member, shape, dtype)

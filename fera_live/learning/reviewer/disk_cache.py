"""A disk-backed cache of training examples, so that memory use does not grow with the dataset."""

import shutil
import tempfile
from collections.abc import Sequence

import numpy as np

from fera_live.core.errors import StorageError, translate_write_errors
from fera_live.core.files import get_cache_directory
from fera_live.core.types import Array

RESERVED_BYTES = 10**9  # must remain free when the cache is full


class DiskArrayCache:
    """Up to `capacity` rows, each a few arrays with the shapes and dtypes of the first row's.

    The file is anonymous, so a crash leaves nothing on disk.
    """

    def __init__(self, capacity: int) -> None:
        # Not the system's temporary directory, which is often a tmpfs in RAM.
        self._directory = get_cache_directory("examples")
        self._capacity = capacity
        self._row_dtype = np.dtype([])
        self.row_count = 0
        with translate_write_errors(self._directory):
            self._directory.mkdir(parents=True, exist_ok=True)
            self._file = tempfile.TemporaryFile(dir=self._directory)  # noqa: SIM115

    def close(self) -> None:
        self._file.close()

    def append_row(self, arrays: Sequence[Array]) -> None:
        """Raise StorageError on the first row if the disk has no space for `capacity` such rows."""
        if not self.row_count:
            fields = [(str(index), array.dtype, array.shape) for index, array in enumerate(arrays)]
            self._row_dtype = np.dtype(fields, align=True)
            self._check_free_space()
        with translate_write_errors(self._directory):
            self._file.seek(self.row_count * self._row_dtype.itemsize)
            self._file.write(np.array(tuple(arrays), self._row_dtype).tobytes())
        self.row_count += 1

    def __getitem__(self, index: int) -> list[Array]:
        self._file.seek(index * self._row_dtype.itemsize)
        row = np.fromfile(self._file, self._row_dtype, 1)
        return [row[name][0] for name in self._row_dtype.names or ()]

    def _check_free_space(self) -> None:
        required_bytes = self._capacity * self._row_dtype.itemsize + RESERVED_BYTES
        free_bytes = shutil.disk_usage(self._directory).free
        if required_bytes > free_bytes:
            raise StorageError(
                f"{self._directory}: training needs {required_bytes / 1e9:.1f} GB of disk space, "
                f"and {free_bytes / 1e9:.1f} GB are free"
            )

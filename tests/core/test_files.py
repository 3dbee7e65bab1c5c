"""Atomic writes, and exclusive creation of output files."""

import pytest

from fera_live.core.errors import InputError, StorageError
from fera_live.core.files import create_new_file, get_partial_path, open_atomic_writer, write_atomically


def test_write_atomically_existing_file_is_replaced(tmp_path):
    path = tmp_path / "cache/entry"
    write_atomically(path, b"old")
    write_atomically(path, b"new")
    assert path.read_bytes() == b"new"
    assert list(path.parent.iterdir()) == [path]


def test_open_atomic_writer_interrupted_keeps_old_content(tmp_path):
    path = tmp_path / "track"
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), open_atomic_writer(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


def test_open_atomic_writer_missing_directory_raises_on_entry(tmp_path):
    with pytest.raises(StorageError, match="track: cannot be written"):
        open_atomic_writer(tmp_path / "missing/track").__enter__()


def test_create_new_file_concurrent_creation_keeps_both_files(tmp_path):
    with pytest.raises(InputError, match="was created during the job"), create_new_file(tmp_path / "model") as content:
        content.write(b"ours")
        (tmp_path / "model").write_bytes(b"theirs")
    assert (tmp_path / "model").read_bytes() == b"theirs"
    assert [path.read_bytes() for path in tmp_path.glob("new-*/model")] == [b"ours"]


def test_open_atomic_writer_retry_replaces_file_of_killed_writer(tmp_path):
    get_partial_path(tmp_path / "track").write_bytes(b"truncated")
    with open_atomic_writer(tmp_path / "track") as file:
        file.write(b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"new"]

"""A writable copy of the golden files for each test."""

import shutil
from pathlib import Path

import pytest


@pytest.fixture
def golden(tmp_path):
    """A writable copy of the golden directory: opening a store migrates it in place."""
    return shutil.copytree(Path(__file__).with_name("6e8a264"), tmp_path / "golden")

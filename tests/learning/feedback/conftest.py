"""An empty store for each test."""

import pytest

from fera_live.history.store.database import Store


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path) as store:
        yield store

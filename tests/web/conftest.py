"""In-process servers for the server and page tests."""

import contextlib

import pytest

from tests.support.tablets import PisteServer
from tests.support.web_server import HistoryServer


@pytest.fixture
def create_piste(tmp_path):
    """Return a factory of `PisteServer`s that share the test's store, and close them afterwards."""
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(contextlib.closing(PisteServer(tmp_path, **options)))


@pytest.fixture
def history_server(tmp_path, toy_models):
    with contextlib.closing(HistoryServer(tmp_path / "store", toy_models)) as server:
        yield server

"""The worker modules that the server names by string."""

from importlib.util import find_spec

import pytest

from fera_live.web.server.subprocesses import WorkerModule


@pytest.mark.parametrize("module", WorkerModule)
def test_worker_module_exists(module):
    assert find_spec(module.value)

"""Fixtures for the tests that run the live processes."""

import contextlib

import pytest

from tests.support.fake_camera import TabletClient


@pytest.fixture
def start_run_with_tablet(start_live_process):
    """A factory that starts `run`, and returns its `LiveProcess` with a `TabletClient` that is receiving video."""
    with contextlib.ExitStack() as tablets:

        def start_run(*arguments, **options):
            process = start_live_process("run", *arguments, **options)
            return process, tablets.enter_context(contextlib.closing(TabletClient(process)))

        yield start_run

"""The watchdog's timeouts, on a real process and a simulated clock."""

import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from fera_live.runtime.live import watchdog
from tests.support.command import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads the scheduler state of a process")


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now_s=-1.0)
    monkeypatch.setattr(watchdog, "time", SimpleNamespace(monotonic=lambda: clock.now_s))
    return clock


@pytest.fixture
def busy_worker(clock):
    """A process in an endless loop, whose last heartbeat was at time 0."""
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        worker = watchdog.SupervisedProcess(process)
        worker.last_heartbeat_s = 0.0
        yield worker
        process.kill()


@pytest.fixture
def suspended_worker(busy_worker):
    process = psutil.Process(busy_worker.process.pid)
    process.suspend()
    wait_until(lambda: process.status() == psutil.STATUS_STOPPED)
    return busy_worker


def find_hang_time(worker, clock):
    for step in range(1000):
        clock.now_s = step / 10
        if worker.is_hung():
            return clock.now_s
    return None


def test_watchdog_suspended_worker_is_hung_within_1_s(suspended_worker, clock):
    assert 0.8 <= find_hang_time(suspended_worker, clock) <= 1


def test_watchdog_active_worker_is_hung_after_5_s(busy_worker, clock):
    assert 5 <= find_hang_time(busy_worker, clock) <= 5.2


def test_watchdog_poll_gap_extends_timeout(suspended_worker, clock):
    suspended_worker.extend_deadlines(30)
    assert 30.8 <= find_hang_time(suspended_worker, clock) <= 31

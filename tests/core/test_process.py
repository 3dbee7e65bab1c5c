"""Child-process set-up and process pools."""

import os
import subprocess
import sys
import time

import psutil

from fera_live.core.process import create_process_pool, override_environment
from tests.support.command import wait_for_processes


def test_create_process_pool_exit_kills_busy_worker():
    with create_process_pool(1) as pool:
        worker = psutil.Process(pool.submit(os.getpid).result())
        pool.submit(time.sleep, 600)
    wait_for_processes([worker])


def test_initialize_child_process_parent_exit_ends_child():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as parent:
        script = (
            f"from fera_live.core.process import *; initialize_child_process('child', {parent.pid})\n"
            "print('ready'); input()"
        )
        command = [sys.executable, "-uc", script]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
            assert child.stdout.readline() == "ready\n"
            assert child.poll() is None
            parent.communicate(b"\n")
            assert child.wait(30) == 1


def test_override_environment_exit_restores_variables(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "4")
    monkeypatch.delenv("FERA_LIVE_PROCESS", raising=False)
    with override_environment(OPENBLAS_NUM_THREADS="1", FERA_LIVE_PROCESS="pose"):
        assert os.environ["OPENBLAS_NUM_THREADS"] == "1"
        assert os.environ["FERA_LIVE_PROCESS"] == "pose"
    assert os.environ["OPENBLAS_NUM_THREADS"] == "4"
    assert "FERA_LIVE_PROCESS" not in os.environ

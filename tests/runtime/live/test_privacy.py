"""No process accesses the network except to fetch a model or open a stream, and the store is private to its user."""

import stat
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest

from tests.support.command import run_cli_jsonl, wait_until


@pytest.fixture
def read_network_log(tmp_path, monkeypatch):
    log = tmp_path / "network.log"
    monkeypatch.setenv("NETWORK_LOG", str(log))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2] / "support/audit"))
    # OpenVINO disables its telemetry if one of these is set, and a user's machine has none.
    for name in ("CI", "TF_BUILD", "JENKINS_URL"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "home").mkdir()
    return lambda: log.read_text().splitlines()


def test_audit_hook_detects_openvino_telemetry(read_network_log):
    subprocess.run([sys.executable, "-c", "import openvino"], check=True, timeout=60)
    assert wait_until(lambda: [line for line in read_network_log() if line.startswith("attempt")], 10)


@pytest.mark.skipif(sys.platform == "win32", reason="reads POSIX modes")
def test_run_in_shared_store_directory_creates_only_private_entries(
    start_live_process, grey_video, toy_models, tmp_path
):
    directory = tmp_path / "store"
    directory.mkdir(0o755)
    options = "--models", toy_models, "--store", directory, "--lm=none", "--duration=600"
    start_live_process(
        "run", "--source", grey_video, *options, command_prefix=["sh", "-c", 'umask 0 && exec "$@"', "sh"]
    )
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in directory.iterdir()}
    assert {"history.sqlite", "history.sqlite-wal", "clips", "pending"} <= modes.keys()
    assert not {name for name, mode in modes.items() if mode & 0o077}


def test_demo_only_http_port_listens_on_all_interfaces(start_live_process):
    demo = start_live_process("demo", "--simulated-poses", "--host", "0.0.0.0")
    connections = [
        connection
        for process in (psutil.Process(demo.process.pid), *demo.get_child_processes())
        for connection in process.net_connections()
    ]
    listening = {connection.laddr for connection in connections if connection.status == psutil.CONN_LISTEN}
    assert sorted(ip for ip, _ in listening) == ["0.0.0.0", "127.0.0.1", "127.0.0.1"]
    assert ("0.0.0.0", urlsplit(demo.url).port) in listening


def test_run_analyze_and_demo_connect_only_to_loopback(read_network_log, start_live_process, grey_video, toy_models):
    options = ("--models", toy_models, "--touch", "left=on@1")
    assert run_cli_jsonl("analyze", grey_video, *options)
    for arguments in (("run", "--source", grey_video, *options, "--duration", 60), ("demo", "--speed", 3)):
        run = start_live_process(*arguments)
        wait_until(lambda run=run: run.calls)
        # Sockets that C libraries open bypass Python's audit hooks.
        processes = [psutil.Process(run.process.pid), *run.get_child_processes()]
        peers = {
            connection.raddr.ip for process in processes for connection in process.net_connections() if connection.raddr
        }
        assert peers == {"127.0.0.1"}
        run.stop_process()
    assert set(read_network_log()) == {"watching"}
    assert len(read_network_log()) >= 1 + 2 * 8

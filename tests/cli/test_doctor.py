"""`fera-live doctor`, and its bug report."""

import re
import shutil
import socket
from pathlib import Path

import pytest

from fera_live.core.files import get_config_directory
from tests.support.command import invoke_cli, invoke_cli_expecting_error

GOLDEN_STORE = Path(__file__).parents[1] / "golden/6e8a264/store"


@pytest.fixture
def store_directory(tmp_path):
    return shutil.copytree(GOLDEN_STORE, tmp_path / "club of Lefort")


def parse_statuses(text):
    return {name.strip(): status for status, name in re.findall(r"^(ok|warning|FAILED) +(.{14})", text, re.MULTILINE)}


def test_doctor_working_machine_passes_and_leaves_history_unchanged(store_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    history_bytes = (store_directory / "history.sqlite").read_bytes()
    completed = invoke_cli("doctor", "--store", store_directory)
    assert completed.returncode == 0, completed.stdout
    (report_path,) = tmp_path.glob("fera-live-report-*.txt")
    report = report_path.read_text()
    assert parse_statuses(report) == parse_statuses(completed.stdout)
    assert re.search(r"history +intact", report)
    assert re.search(r"pose model +built-in, \d+\.\d ms", report)
    assert re.search(r"openvino \d", report)
    assert "command: doctor" in report.partition("Log:")[2]
    assert (store_directory / "history.sqlite").read_bytes() == history_bytes


def test_doctor_faults_fail_their_checks_and_report_holds_no_names(store_directory, tmp_path):
    (store_directory / "history.sqlite").write_bytes(b"Lefort" * 1000)
    get_config_directory().mkdir(parents=True)
    (get_config_directory() / "Lefort.toml").write_text("Lefort = hunter2")
    invoke_cli_expecting_error("analyze", "rtsp://Lefort:hunter2@127.0.0.1/stream")
    completed = invoke_cli("doctor", "--store", store_directory, "-o", tmp_path / "report.txt")
    assert completed.returncode == 1
    assert "Lefort.toml" in completed.stdout
    report = (tmp_path / "report.txt").read_text()
    assert [name for name, status in parse_statuses(report).items() if status == "FAILED"] == ["profiles", "history"]
    assert "damaged: its last page is truncated" in report
    assert "the command failed" in report
    for secret in ("Lefort", "hunter2", str(tmp_path), "127.0.0.1"):
        assert secret not in report
    assert socket.gethostname() not in report.split()


def test_doctor_existing_report_is_not_overwritten(tmp_path):
    report_path = tmp_path / "report.txt"
    report_path.write_text("notes")
    assert "already exists" in invoke_cli_expecting_error("doctor", "-o", report_path)
    assert report_path.read_text() == "notes"

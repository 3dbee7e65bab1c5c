"""The log file: its format, its masking of user data, and its rotation by concurrent processes."""

import re
import subprocess
import sys
import textwrap

import pytest

from fera_live.core.log import BACKUP_COUNT, get_log_path
from tests.support.command import invoke_cli, run_cli

PREAMBLE = """
import logging
from fera_live.core import log
log.configure_logging("worker")
logger = logging.getLogger("fera_live.example")
"""


def start_script(source):
    return subprocess.Popen(
        [sys.executable, "-c", PREAMBLE + textwrap.dedent(source)], stderr=subprocess.PIPE, text=True
    )


def run_script(source):
    """Return the standard error of a process that runs `source` with logging configured."""
    with start_script(source) as process:
        stderr = process.stderr.read()
    assert process.returncode == 0, stderr
    return stderr


def test_log_event_has_time_level_and_process_and_stays_off_terminal():
    assert run_script("log.log_event('back end: %s', 'cpu')") == ""
    line_pattern = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d{3} INFO +worker\[\d+\] back end: cpu\n"
    assert re.fullmatch(line_pattern, get_log_path().read_text())


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("logger.warning('%s: %d frames are missing', 'Lefort.mp4', 3)", "***: 3 frames are missing"),
        ("logger.warning('%r', ['Lefort'])", "'***'"),
        ("logger.warning('%s', OSError(28, 'full', 'Lefort.mp4'))", "OSError (No space left on device)"),
        ("logger.warning(ValueError('Lefort'))", "ValueError"),
        ("logger.warning('%(name)s', {'name': 'Lefort'})", "fera_live.example"),
        ("logging.getLogger('uvicorn.error').error('GET /Lefort')", "uvicorn.error"),
        ("try: int('Lefort')\nexcept ValueError: logger.exception('failed')", "failed: ValueError at __main__:"),
        ("try: int('Lefort')\nexcept ValueError as e: logger.warning('%s', str(e))", "*** [ValueError at __main__:"),
        ("logger.warning('%s: %s', log.Unmasked('cpu'), 'Lefort')", "cpu: ***"),
        ("import threading; threading.Thread(target=lambda: int('Lefort')).start()", "a thread crashed: ValueError"),
    ],
)
def test_warning_user_text_is_on_terminal_but_masked_in_file(statement, expected):
    assert "Lefort" in run_script(statement)
    log_text = get_log_path().read_text()
    assert expected in log_text
    assert "Lefort" not in log_text


def test_log_concurrent_processes_rotate_without_losing_lines():
    source = """
        log.MAX_FILE_BYTES, log.FLUSH_TIMEOUT_S = 10_000, 60
        for index in range(150):
            log.log_event("line %d", index)
    """
    for process in [start_script(source) for _ in range(3)]:
        assert process.communicate() == (None, "")
    paths = list(get_log_path().parent.glob("fera-live.log*"))
    assert 2 < len(paths) <= BACKUP_COUNT + 1
    indices = [int(line.split()[-1]) for path in paths for line in path.read_text().splitlines()]
    assert sorted(indices) == sorted([*range(150)] * 3)


def test_log_unwritable_directory_changes_no_output():
    get_log_path().parent.parent.mkdir(parents=True)
    get_log_path().parent.write_text("a file, so the directory cannot be created")
    assert run_script("logger.warning('disk')") == "fera-live: disk\n"


def test_command_error_logs_version_and_location_but_no_file_name(tmp_path):
    assert "Lefort" in run_cli("analyze", tmp_path / "Lefort.mp4").stderr
    log_text = get_log_path().read_text()
    assert re.search(r"command: analyze; fera-live \S+, Python 3\.\d+", log_text)
    assert re.search(r"ERROR .* InputError at fera_live\.", log_text)
    assert "Lefort" not in log_text


@pytest.mark.parametrize("arguments", [("--verbose", "box"), ("box", "--verbose")])
def test_verbose_in_any_position_prints_log_on_stderr_only(arguments):
    completed = run_cli(*arguments)
    assert completed.returncode == 0
    assert re.search(r"INFO +main\[\d+\] command: box", completed.stderr)
    assert completed.stdout == invoke_cli("box").stdout

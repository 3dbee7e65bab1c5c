"""What a live run writes to the log."""

import re
from urllib.parse import urlsplit

import pytest

from fera_live.core.log import get_log_path
from tests.support.command import wait_until
from tests.support.videos import write_video


def wait_for_log_line(pattern):
    return wait_until(lambda: re.search(pattern, get_log_path().read_text()))


@pytest.mark.smoke
def test_run_logs_configuration_touch_latency_and_restart_causes(start_live_process, toy_models, tmp_path):
    video = write_video(tmp_path / "Lefort.mp4", [index / 10 for index in range(300)])
    process = start_live_process(
        "run", "--source", video, "--models", toy_models, "--touch", "left=on@0.5,right=on@0.6"
    )
    wait_for_log_line(r"lamps \w+/\w+, called \d+ ms after its first lamp and \d+ ms after it closed")
    process.get_workers()["recorder"].kill()
    wait_for_log_line(r"WARNING main.* the recorder process stopped; restarting it \(killed by a signal, exit code -9")
    process.get_workers()["touch"].suspend()
    wait_for_log_line(r"the touch process stopped; restarting it \(hung, and killed by the watchdog, exit code -9")
    process.stop_process()

    log_text = get_log_path().read_text()
    assert "back end: cpu, pose model: external" in log_text
    assert "devices: video file, box none, microphone none" in log_text
    assert re.search(r"libraries: .*openvino \d", log_text)
    for secret in ("Lefort", str(tmp_path), urlsplit(process.url).path.strip("/")):
        assert secret not in log_text

"""A device's error is reported once per outage."""

import contextlib
import threading

from fera_live.bus.journal import Journal
from fera_live.bus.messages import DeviceErrorReport, ProfileChanged
from fera_live.core.errors import DeviceError
from fera_live.core.piste_profile import Profile
from fera_live.runtime.live.device_errors import DeviceErrorReporter
from tests.support.command import wait_for_view, wait_until
from tests.support.servers import create_mjpeg_camera, run_server


def test_reporter_across_restarts_reports_once_for_each_outage(tmp_path):
    def report_error(error_message):
        """Report from a new reporter, as a restarted worker does, and return the errors added to the journal."""
        with contextlib.closing(DeviceErrorReporter(tmp_path / "journal", "capture")) as reporter:
            reporter.report_error(DeviceError(error_message))
        return [message.id for message in journal.read_new_messages() if isinstance(message, DeviceErrorReport)]

    def report_success(process):
        with contextlib.closing(DeviceErrorReporter(tmp_path / "journal", process)) as reporter:
            reporter.report_success()

    with contextlib.closing(Journal(tmp_path / "journal")) as journal:
        assert report_error("unplugged") == ["unplugged"]
        assert report_error("unplugged") == []
        report_success("box")
        assert report_error("unplugged") == []
        report_success("capture")
        assert report_error("unplugged") == ["unplugged"]
        assert report_error("frozen") == ["frozen"]
        assert report_error("unplugged") == ["unplugged"]
        journal.append_message(ProfileChanged("changed", Profile()))
        assert report_error("unplugged") == ["unplugged"]
        assert report_error("unplugged") == []


def test_run_second_camera_outage_prints_error_again(start_live_process, toy_models):
    def count_lines(text):
        return sum(text in line for line in process.stderr_lines)

    is_connected = threading.Event()
    is_connected.set()
    with run_server(create_mjpeg_camera(is_connected)) as address:
        process = start_live_process("run", "--source", f"http://{address}/video", "--models", toy_models)
        with process.open_websocket() as websocket:
            wait_for_view(websocket, lambda view: view["status"].get("camera_fps"))
        for outage_count in (1, 2):
            is_connected.clear()
            wait_until(lambda expected=outage_count: count_lines("cannot open the stream") == expected)
            is_connected.set()
            wait_until(lambda expected=outage_count: count_lines("the camera works again") == expected)
        process.stop_process()
    assert count_lines("cannot open the stream") == 2

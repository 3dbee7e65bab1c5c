"""Uploads over real sockets, analysed by the real worker process."""

import socket
from urllib.parse import urlsplit

import psutil
import pytest

from fera_live.web.server import upload_job
from fera_live.web.server.subprocesses import WorkerModule
from tests.support.command import wait_until
from tests.support.videos import write_video

TOUCH_COUNT = 30  # enough that the analysis is still running when a test interrupts it


@pytest.fixture(scope="module")
def long_video(tmp_path_factory):
    frame_times = [index / 10 for index in range(20 * TOUCH_COUNT + 20)]
    return write_video(tmp_path_factory.mktemp("upload") / "long.mp4", frame_times).read_bytes()


def start_transfer(server, content, sent_size=None, name="Kowalska.mp4", **fields):
    """Return the upload's id and its open socket, after `sent_size` bytes of `content`."""
    upload_id = server.request_json("upload", "POST", {"name": name, "size": len(content), **fields})["id"]
    connection = socket.create_connection(server.address)
    head = f"PUT {urlsplit(server.url).path}upload?id={upload_id} HTTP/1.1\r\nHost: localhost\r\n"
    connection.sendall(f"{head}Content-Length: {len(content)}\r\n\r\n".encode() + content[:sent_size])
    return upload_id, connection


def wait_for_status(server, condition):
    def get_matching_status():
        status = server.request_json("upload")
        return status if condition(status) else None

    return wait_until(get_matching_status, 120)


def list_files(server):
    return [path for path in server.store.directory.rglob("*") if path.suffix in (".mp4", ".npz", ".json")]


def start_analysis(server, content):
    """Return the status and the worker, which is suspended after its first touch."""
    touches = [{"time_s": 2 * index + 1, "lamps": {"left": "on"}} for index in range(TOUCH_COUNT)]
    with start_transfer(server, content, touches=touches)[1]:
        status = wait_for_status(server, lambda status: status["analysed_count"] or status["error"])
    (worker,) = (child for child in psutil.Process().children() if WorkerModule.UPLOAD in child.cmdline())
    with server.store.write_transaction():  # ensures that the worker is not suspended while it holds the write lock
        worker.suspend()
        wait_until(lambda: worker.status() == psutil.STATUS_STOPPED)
    return status, worker


def test_upload_silent_connection_is_replaced_once_stalled(history_server, monkeypatch):
    monkeypatch.setattr(upload_job, "STALL_TIMEOUT_S", 3600)
    with start_transfer(history_server, bytes(1000), 10)[1]:
        wait_until(lambda: list_files(history_server))
        status, message, _ = history_server.send_request("upload", "POST", {"name": "b.mp4", "size": 9})
        assert status == 400
        assert b"busy with Kowalska.mp4" in message
        monkeypatch.setattr(upload_job, "STALL_TIMEOUT_S", 0)
        assert history_server.request_json("upload", "POST", {"name": "b.mp4", "size": 9})["id"]
        assert list_files(history_server) == []


@pytest.mark.parametrize("is_closed", [True, False])
def test_upload_dropped_connection_fails_and_leaves_nothing(history_server, monkeypatch, is_closed):
    with start_transfer(history_server, bytes(1000), 10)[1] as connection:
        wait_until(lambda: list_files(history_server))
        if is_closed:
            connection.close()
        else:
            monkeypatch.setattr(upload_job, "RECEIVE_TIMEOUT_S", 0.1)
            connection.sendall(b"0")
        wait_for_status(history_server, lambda status: status["error"] == "disconnected")
        wait_until(lambda: not list_files(history_server))


def test_cancel_during_transfer_needs_id_and_leaves_nothing(history_server):
    upload_id, connection = start_transfer(history_server, bytes(1000), 10)
    with connection:
        wait_until(lambda: list_files(history_server))
        history_server.request_json("upload?id=stale", "DELETE")
        assert history_server.request_json("upload")["state"] == "receiving"
        history_server.request_json(f"upload?id={upload_id}", "DELETE")
        connection.sendall(bytes(990))
        assert connection.recv(12) == b"HTTP/1.1 200"
    assert history_server.request_json("upload")["state"] == "idle"
    assert list_files(history_server) == []


@pytest.mark.slow
@pytest.mark.parametrize("path", ["upload?id={id}", "bouts/{bout}"])
def test_analysis_cancelled_or_erased_stops_and_leaves_nothing(history_server, long_video, path):
    status, worker = start_analysis(history_server, long_video)
    history_server.request_json(path.format(**status), "DELETE")
    assert history_server.request_json("upload")["name"] == ""
    assert not worker.is_running()
    assert history_server.request_json("bouts")["bouts"] == []
    assert list_files(history_server) == []
    assert history_server.store.query_scalar("SELECT count() FROM runs") == 0


def test_cancel_after_referee_decision_keeps_incomplete_bout(history_server, long_video):
    status, _ = start_analysis(history_server, long_video)
    history_server.request_json("bouts/1/acts", "POST", {"type": "Decide", "touch": 1, "decision": "left"})
    history_server.request_json(f"upload?id={status['id']}", "DELETE")
    (bout,) = history_server.request_json("bouts")["bouts"]
    assert bout["sheet"]["score"]["left"] == 1
    assert not bout["video"]["is_complete"]


@pytest.mark.slow
def test_analysis_killed_is_shown_as_incomplete_everywhere(history_server, long_video, page):
    start_analysis(history_server, long_video)[1].kill()
    assert "-incomplete.csv" in history_server.send_request("bouts/1/export")[2]["Content-Disposition"]
    for path in ("history.html", "bout.html?bout=1", "upload.html"):
        page.goto(history_server.url + path)
        page.get_by_text(f"Analysis not finished. Touches in the video: {TOUCH_COUNT}.").wait_for()


def test_upload_not_a_video_names_cause_and_leaves_nothing(history_server):
    with start_transfer(history_server, b"text", name="../../notes.mp4")[1]:
        status = wait_for_status(history_server, lambda status: status["error"])
    assert status["error"] == "unreadable"
    assert status["detail"].startswith("______notes.mp4: is not a video")
    assert list_files(history_server) == []

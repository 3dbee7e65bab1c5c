"""Network cameras, mocked on loopback."""

import contextlib
import hashlib
import re
import ssl
import subprocess
import threading
from itertools import islice

import numpy as np
import pytest

from fera_live.bus.messages import Frame
from fera_live.core.errors import InputError
from fera_live.sources.camera import frame_filters
from fera_live.sources.camera.video_reader import VideoReader
from tests.support.command import LIVE_OPTIONS, get_latest_touch, invoke_cli_expecting_error, run_cli, wait_for_view
from tests.support.servers import (
    create_file_handler,
    create_fragmented_mp4_camera,
    create_mjpeg_camera,
    create_rtsp_camera,
    run_server,
)
from tests.support.videos import write_video

FRAME_TIMES_S = [index / 30 for index in range(150)]


@pytest.fixture
def plugged_in():
    """An event that is set while the mock camera is connected."""
    event = threading.Event()
    event.set()
    yield event
    event.clear()


@pytest.mark.parametrize(("protocols", "expected"), [(["TCP"], "TCP"), (["UDP"], "UDP"), (["UDP", "TCP"], "TCP")])
def test_rtsp_offered_protocols_prefers_tcp(tmp_path, protocols, expected):
    stream = write_video(tmp_path / "camera.ts", FRAME_TIMES_S).read_bytes()
    chosen_protocols = []
    camera = run_server(create_rtsp_camera(stream, protocols, chosen_protocols))
    with camera as address, contextlib.closing(VideoReader(f"rtsp://{address}/piste")) as video:
        assert not video.is_recorded
        assert chosen_protocols == [expected]
        assert [frame.size for frame in islice(video.read_frames(), 60)] == [(320, 180)] * 60


@pytest.mark.parametrize("movflags", ["empty_moov+default_base_moof", "empty_moov", ""])
def test_video_endless_fragmented_mp4_is_live(plugged_in, movflags):
    camera = run_server(create_fragmented_mp4_camera(plugged_in, movflags, backlog_s=1))
    with camera as address, contextlib.closing(VideoReader(f"http://{address}/live.mp4")) as video:
        assert not video.is_recorded
        assert video.is_fragmented
        assert video.duration_s == 0
        assert len(list(islice(video.read_frames(), 20))) == 20


@pytest.mark.parametrize(
    ("movflags", "sends_length"), [("faststart", True), ("faststart", False), ("frag_keyframe+empty_moov", True)]
)
def test_video_finite_mp4_over_http_is_recorded(tmp_path, movflags, sends_length):
    content = write_video(tmp_path / "a.mp4", FRAME_TIMES_S, movflags=movflags).read_bytes()
    with run_server(create_file_handler(content, sends_length)) as address:
        video = VideoReader(f"http://{address}/a.mp4")
        assert video.is_recorded
        assert len(list(video.read_frames())) == 150


def simulate_pacing(monkeypatch, get_arrival_s, duration_s=60, timestamp_scale=1.0):
    """Return the capture and release times of the frames that `pace_fragments` yields, on a simulated clock."""
    now_s = 0.0

    def advance_clock(interval_s):
        nonlocal now_s
        now_s += interval_s

    def receive_frames():
        for index in range(30 * duration_s):
            advance_clock(max(0, get_arrival_s(index / 30) - now_s) + 0.002)
            yield Frame(index / 30 * timestamp_scale, None, (0, 0))

    monkeypatch.setattr(frame_filters, "get_monotonic_time", lambda: now_s)
    monkeypatch.setattr(frame_filters, "sleep", advance_clock)
    return np.transpose(
        [(frame.t / timestamp_scale, now_s) for frame in frame_filters.pace_fragments(receive_frames())]
    )


@pytest.mark.parametrize("fragment_s", [1 / 30, 0.5, 2])
@pytest.mark.parametrize("backlog_s", [0, 4])
def test_pace_fragments_bursts_come_out_evenly_one_fragment_late(monkeypatch, fragment_s, backlog_s):
    captured_s, released_s = simulate_pacing(
        monkeypatch, lambda t: ((t + 1e-6) // fragment_s + 1) * fragment_s - backlog_s
    )
    assert np.diff(captured_s) == pytest.approx(1 / 30)
    assert np.diff(released_s) == pytest.approx(1 / 30, abs=0.005 + 0.02 * fragment_s)
    assert (released_s + backlog_s - captured_s).max() < fragment_s + 0.05
    assert released_s[0] < 2 * fragment_s + 0.3


def test_pace_fragments_after_stall_drops_backlog(monkeypatch):
    captured_s, released_s = simulate_pacing(monkeypatch, lambda t: 22.5 if 20 <= t < 22 else (t // 0.5 + 1) * 0.5)
    assert (released_s - captured_s).max() < 0.55
    assert len(captured_s) > 30 * 56


def test_pace_fragments_slow_timestamps_bounds_delay(monkeypatch):
    captured_s, released_s = simulate_pacing(monkeypatch, lambda t: (t // 0.5 + 1) * 0.5, 600, timestamp_scale=1.2)
    assert (released_s - captured_s).max() < 2.5


def test_run_fragmented_mp4_camera_reconnects_and_hides_password(start_live_process, plugged_in, toy_models, tmp_path):
    with run_server(create_fragmented_mp4_camera(plugged_in, backlog_s=2)) as address:
        url = f"http://{address}/user=cam&password=hunter2/video?user=a@b.example&pwd=hunter2"
        live_process = start_live_process("run", "--source", url, "--models", toy_models)
        with live_process.open_websocket() as page:
            wait_for_view(page, lambda view: view["status"]["fps"] > 20)
            plugged_in.clear()
            wait_for_view(page, lambda view: view["status"]["problems"] == ["no_picture"])
            plugged_in.set()
            wait_for_view(page, lambda view: view["status"]["fps"] > 20)
            live_process.send_request("controls", "POST", {"type": "Key", "side": "left", "lamp": "on"})
            wait_for_view(page, lambda view: get_latest_touch(view).get("clip"))
        live_process.stop_process()
    assert [call["source"] for call in live_process.calls] == [f"http://{address}"]
    stderr = "".join(live_process.stderr_lines)
    assert "trying again" in stderr
    assert "hunter2" not in stderr
    written_paths = [path for path in (tmp_path / "home").rglob("*") if path.is_file()]
    assert "history.sqlite" in [path.name for path in written_paths]
    assert not [path for path in written_paths if b"hunter2" in bytes(path) + path.read_bytes()]


@pytest.fixture
def create_certificate(find_program, tmp_path):
    def generate_certificate(*options):
        """Return a server context with a new self-signed certificate, and its fingerprint."""
        key = tmp_path / "key.pem"
        certificate = tmp_path / "certificate.pem"
        command = [find_program("openssl"), "req", "-x509", "-nodes", "-subj", "/CN=IP Camera"]
        command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"]  # faster to generate than RSA
        subprocess.run([*command, "-keyout", key, "-out", certificate, *options], check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        return context, hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate.read_text())).hexdigest()

    return generate_certificate


@pytest.mark.parametrize(
    "extension",
    [
        "basicConstraints=CA:FALSE",
        "subjectAltName=DNS:camera.local",
        "subjectAltName=DNS:*.camera.local",
        "subjectAltName=IP:127.0.0.2",
    ],
)
def test_https_self_signed_certificate_opens_only_with_its_fingerprint(create_certificate, plugged_in, extension):
    context, fingerprint = create_certificate("-addext", extension)
    with run_server(create_mjpeg_camera(plugged_in), context) as address:
        url = f"https://{address}/video"
        with pytest.raises(InputError, match=f"certificate is not trusted .self.signed.*certificate {fingerprint}$"):
            VideoReader(url)
        with pytest.raises(InputError, match=f"certificate is {fingerprint}, not that of --trust-certificate"):
            VideoReader(url, "0" * 64)
        with contextlib.closing(VideoReader(url, fingerprint)) as video:
            assert next(video.read_frames()).size == (320, 180)


def test_run_self_signed_certificate_error_gives_working_option(
    start_live_process, create_certificate, plugged_in, toy_models
):
    with run_server(create_mjpeg_camera(plugged_in), create_certificate()[0]) as address:
        arguments = "--source", f"https://{address}/video?pwd=hunter2", "--models", toy_models
        result = run_cli("run", *LIVE_OPTIONS, *arguments)
        assert result.returncode == 2
        assert "hunter2" not in result.stderr
        option = re.search(r"(--trust-certificate) (\w+)", result.stderr).groups()
        with start_live_process("run", *arguments, *option).open_websocket() as page:
            wait_for_view(page, lambda view: view["status"]["fps"] > 10)


@pytest.mark.parametrize(("url", "fingerprint"), [("https://127.0.0.1:0/", "abc"), ("http://127.0.0.1:0/", "0" * 64)])
def test_run_unusable_trust_certificate_is_refused(url, fingerprint):
    error_message = invoke_cli_expecting_error("run", "--source", url, "--trust-certificate", fingerprint)
    assert "--trust-certificate" in error_message

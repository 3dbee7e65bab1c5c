"""The HTTP and WebSocket routes of a live run, over real sockets to the in-process server."""

import json
import mimetypes
import shutil
from urllib.parse import urljoin

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from fera_live.core.errors import DeviceError
from fera_live.history.store.database import DATABASE_FILE
from fera_live.sources.scoring_box import transports
from fera_live.web.assets import PAGE_NAMES, render_page
from fera_live.web.server import upload_routes

ROUTES = [
    *[("GET", path) for path in ("bouts", "bouts/1", "bouts/1/export", "keeping", "removals", "upload")],
    *[("GET", path) for path in ("devices", "models", "links", "queue", "labels", "shadow")],
    *[("GET", f"touches/1/{resource}") for resource in ("clip.mp4", "overlay", "export")],
    *[("POST", path) for path in ("controls", "bouts/1/acts", "bouts/1/next", "upload")],
    *[("PUT", path) for path in ("bouts/1", "touches/1/label", "profile", "keeping", "upload")],
    *[("DELETE", path) for path in ("bouts/1", "bouts/1/acts/1", "upload")],
]
AUDIENCE_FIELDS = {"names", "lamps", "decided", "score", "cards", "draw", "winner", "clock", "periods", "boxed"}
UPLOAD = {"name": "a.mp4", "size": 9}
INVALID_REQUESTS = [  # (method, path, body, expected status, expected substring of the response)
    ("PUT", "bouts/1", {"left": "x" * 61}, 400, "length <= 60"),
    ("PUT", "bouts/1", {"left": "x" * 200_000}, 400, "at most 100000 bytes"),
    ("PUT", "bouts/9", {}, 404, "no longer"),
    ("GET", "bouts/" + "9" * 30, None, 404, "no such"),
    ("GET", "labels?limit=0", None, 400, ">= 1"),
    ("POST", "bouts/1/acts", {"type": "Decide", "touch": 9, "decision": "left"}, 404, "no longer"),
    ("POST", "bouts/1/acts", {"type": "BoxScore", "score": {}}, 400, "BoxScore"),
    ("POST", "bouts/1/acts", {"type": "Correct", "touch": 1, "lamps": {"left": "red"}}, 400, "'red'"),
    ("POST", "bouts/1/acts", {"type": "Correct", "touch": 1, "clip_time_s": 99}, 400, "replay ends"),
    ("POST", "bouts/1/acts", {"type": "AddTouch", "clip_time_s": 1}, 400, "requires neighbour"),
    ("POST", "bouts/1/acts", {"type": "AddTouch", "neighbour": 9}, 404, "no longer"),
    ("POST", "controls?bout=9", {"type": "ReplayNow"}, 400, "Another bout has begun"),
    ("PUT", "keeping", {"days": 0}, 400, ">= 1"),
    ("PUT", "profile", {"lamps": {"left_on": [0, 0, 1, 1]}}, 400, "right_on"),
    ("POST", "upload", UPLOAD | {"camera_delay_s": 3}, 400, "<= 2"),
    ("POST", "upload", UPLOAD | {"slow_motion": 0.5}, 400, ">= 1"),
    ("POST", "upload", UPLOAD | {"lamps": {"left_on": [0, 0, 1, 1]}}, 400, "no region"),
    ("POST", "upload", UPLOAD | {"name": "a.m3u8"}, 400, ".mp4"),
    ("POST", "upload", UPLOAD | {"size": 10**11}, 400, "8 GB"),
    ("PUT", "upload", "video", 400, "announced"),
]


@pytest.fixture
def piste(create_piste):
    """A server whose bout 1 has one touch, with a clip."""
    piste = create_piste()
    piste.add_recorded_touch()
    return piste


def connect_websocket(base_url):
    return connect(base_url.replace("http", "ws", 1) + "live", proxy=None)


def test_clip_range_request_returns_partial_content(piste):
    status, body, headers = piste.send_request("touches/1/clip.mp4", Range="bytes=0-1")
    assert status == 206
    assert len(body) == 2
    assert headers["Content-Type"] == "video/mp4"


def test_pages_are_served_as_rendered_html(piste):
    page_names = {piste.url: "bout", piste.audience_url: "audience"} | {f"{name}.html": name for name in PAGE_NAMES}
    for path, page_name in page_names.items():
        _, body, headers = piste.send_request(path)
        assert body.decode() == render_page(page_name)
        assert headers["Content-Type"] == "text/html; charset=utf-8"


@pytest.mark.parametrize(
    ("path", "media_type"), [("views/bout.js", "text/javascript"), ("styles/base.css", "text/css")]
)
def test_static_file_wrong_system_media_type_is_overridden(create_piste, path, media_type):
    mimetypes.add_type("text/plain", path[path.index(".") :])  # as the Windows registry can, before the server starts
    assert create_piste().send_request(path)[2].get_content_type() == media_type


def test_routes_without_token_return_403(piste):
    root_url = urljoin(piste.url, "/")
    truncated_url = piste.url[:-2] + "/"
    for base_url in (root_url, f"{root_url}wrong/", truncated_url):
        for method, path in [*ROUTES, *[("GET", path) for path in ("", "bout.html", "site.json", "views/bout.js")]]:
            assert piste.send_request(base_url + path, method)[0] == 403, (method, path)
        with pytest.raises(InvalidStatus, match="403"), connect_websocket(base_url):
            pass


def test_routes_exist_for_referee_token_only(piste):
    for method, path in ROUTES:
        if method == "GET":
            assert piste.send_request(path, "HEAD")[0] == 200, path
        assert piste.send_request(piste.audience_url + path, method)[0] in (404, 405), (method, path)


def test_audience_websocket_sends_scoreboard_only_and_accepts_no_request(piste):
    piste.request_json("bouts/1/acts", "POST", {"type": "Decide", "touch": 1, "decision": "right"})
    with connect_websocket(piste.url) as websocket:  # the control: a preview image is available to the referee
        websocket.send("small")
        assert any(isinstance(websocket.recv(30), bytes) for _ in range(20))
    with connect_websocket(piste.audience_url) as websocket:
        for text in ("small", "large", json.dumps({"type": "ReplayNow"})):
            websocket.send(text)
        view = json.loads(websocket.recv(30))
        assert [websocket.recv(30) for _ in range(2)] == ["{}", "{}"]  # heartbeats, and no image
    assert list(view) == ["status"]
    assert set(view["status"]) == AUDIENCE_FIELDS
    assert view["status"]["score"] == {"left": 0, "right": 1}
    assert piste.get_view().bout.touch_count == 1


@pytest.mark.parametrize(
    ("method", "path", "body", "expected_status", "expected_text"), INVALID_REQUESTS, ids=lambda value: str(value)[:16]
)
def test_route_invalid_request_returns_status_and_reason(piste, method, path, body, expected_status, expected_text):
    status, content, _ = piste.send_request(path, method, body)
    assert status == expected_status, content
    assert expected_text in content.decode()


def test_route_unopenable_history_returns_503(history_server):
    clip_directory = history_server.store.clip_directory
    shutil.rmtree(clip_directory)
    clip_directory.touch()  # opening the store now fails to create this directory
    status, content, _ = history_server.send_request("bouts")
    assert status == 503
    assert DATABASE_FILE in content.decode()


def test_upload_insufficient_disk_space_returns_503(history_server, monkeypatch):
    monkeypatch.setattr(upload_routes, "MIN_FREE_BYTES", 10**18)
    status, content, _ = history_server.send_request("upload", "POST", UPLOAD)
    assert status == 503
    assert UPLOAD["name"] in content.decode()


def test_route_device_error_returns_503(create_piste, monkeypatch):
    def raise_device_error():
        raise DeviceError("the serial ports cannot be listed")

    monkeypatch.setattr(transports, "list_serial_ports", raise_device_error)
    status, content, _ = create_piste().send_request("devices")
    assert status == 503
    assert content == b"the serial ports cannot be listed"

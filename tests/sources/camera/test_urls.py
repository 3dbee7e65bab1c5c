"""A password in a camera's or a box's address never reaches an error message, a log or a file name."""

import stat
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fera_live.cli.profiles import open_profile
from fera_live.core.errors import DeviceError
from fera_live.core.piste_profile import Profile
from fera_live.formats.profile import read_profile
from fera_live.runtime.live.settings import LiveSettings
from fera_live.sources.camera.urls import redact_url
from fera_live.sources.camera.video_reader import VideoReader
from tests.support.command import invoke_cli_expecting_error


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("rtsp://camera:554/h264/ch1/main", "rtsp://camera:554"),
        ("rtsps://camera:7441/hunter2", "rtsps://camera:7441"),
        ("rtsp://[fe80::1]:554/live", "rtsp://[fe80::1]:554"),
        ("rtsp://admin:p@ss@camera/live", "rtsp://camera"),
        ("rtsp://admin:p@ss?w@camera/live", "rtsp://(hidden host)"),
        ("rtsp://admin:1234/5@camera/live", "rtsp://(hidden host)"),
        ("rtsp://admin:hunter2/live", "rtsp://(hidden host)"),
        ("rtsp://admin:YWI=@10.0.0.2:554/live?pwd=a@b", "rtsp://10.0.0.2:554"),
        ("rtsp://camera/user=a@b_password=hun/ter@2_channel=1.sdp", "rtsp://camera"),
        ("http://camera/video?user=a@b.example&pwd=hunter2", "http://camera"),
        ("http://camera?pwd=hunter@2", "http://camera"),
        ("http://camera;pwd=hunter2", "http://(hidden host)"),
    ],
)
def test_redact_url_keeps_only_scheme_host_and_port(url, expected):
    assert redact_url(url) == expected


@pytest.mark.parametrize("template", ["admin:{}@10.0.0.2/a", "10.0.0.2/{}", "10.0.0.2/a?b={}", "u:{0}@10.0.0.2#{0}"])
@given(password=st.lists(st.sampled_from([*"@:/?#=&;%[]. \n", "hunter", "42"]), max_size=8).map("".join))
def test_redact_url_any_password_is_not_shown(template, password):
    assert redact_url(f"rtsp://{template.format(password)}") in ("rtsp://10.0.0.2", "rtsp://(hidden host)")


@pytest.mark.parametrize(
    "arguments",
    [
        ("run", "--source", "admin:hunter2@127.0.0.1:0/live"),
        ("run", "--source", "127.0.0.1:0/hunter2"),
        ("run", "--source", "admin:hunter2@127.0.0.1:0/?next=rtsp://127.0.0.1:0"),
        ("run", "rtsp://admin:hunter2@127.0.0.1:0/live"),
        ("run", "admin:hunter2@127.0.0.1:0/live"),
        ("run", "--profile", "--source", "rtsp://127.0.0.1:0/hunter2"),
        ("run", "--lamps=http://127.0.0.1:0/hunter2.json"),
        ("analyze", "http://127.0.0.1:0/hunter2/track.npz"),
        ("box", "openpiste:3@club:hunter2@127.0.0.1:0"),
        ("box", "openpiste://club:hunter2@127.0.0.1:0"),
    ],
)
def test_cli_error_for_url_hides_password(arguments):
    assert "hunter2" not in invoke_cli_expecting_error(*arguments)


def test_video_unreachable_stream_error_shows_only_host():
    with pytest.raises(DeviceError, match=r"^rtsp://127.0.0.1:0: cannot open the stream [^/]*$"):
        VideoReader("rtsp://127.0.0.1:0/hunter2")


def test_profile_released_box_with_password_loads_without_box(tmp_path, caplog):
    path = tmp_path / "piste.toml"
    path.write_text('mirror = true\nbox = "openpiste:3@club:hunter2@broker"\n')
    assert read_profile(path) == Profile(mirror=True)
    assert "box is ignored" in caplog.text
    assert "hunter2" not in caplog.text


def load_settings(url):
    with open_profile(LiveSettings(url), None) as settings:
        return settings


def test_profile_name_depends_on_stream_and_not_on_user_info():
    urls = ["rtsp://camera/hunter2/1", "rtsp://camera/hunter2/2", "rtsp://admin:hunter2@camera/hunter2/1"]
    first, second, with_user_info = (load_settings(url).profile_file.name for url in urls)
    assert first == with_user_info
    assert first != second
    assert "hunter2" not in first + second


def test_profile_name_digest_differs_with_key():
    url = "rtsp://camera/hunter2"
    path = load_settings(url).profile_file
    key_path = path.with_name("profile-names.key")
    assert sys.platform == "win32" or stat.S_IMODE(key_path.stat().st_mode) == 0o600
    key_path.unlink()
    assert load_settings(url).profile_file != path


@pytest.mark.parametrize(
    ("url", "released_name"),
    [
        ("rtsp://admin:hunter2@camera/live", "rtsp-camera-live-0000.toml"),
        ("rtsp://camera/live?channel=2&pwd=hunter2", "rtsp-camera-live-1ca8.toml"),
        ("rtsp://camera/hunter2", "rtsp-camera-hunter2-0000.toml"),
        (
            "rtsp://camera/user=cam&password=hunter2&channel=1",
            "rtsp-camera-user-cam-password-hunter2-channel-1-0000.toml",
        ),
        ("http://camera/video?user=a@b.example&pwd=hunter2", "http-b-example-pwd-hunter2-5cb3.toml"),
    ],
)
def test_profile_saved_under_released_name_loads_and_is_renamed(url, released_name):
    directory = load_settings(url).profile_file.parent
    (directory / released_name).write_text("version = 1\nmirror = true\n")
    assert [load_settings(url).profile.mirror for _ in range(2)] == [True, True]
    (name,) = (path.name for path in directory.glob("*.toml"))
    assert name[:-13] == f"{url[:4]}-camera-"

"""The test tiers, and the fixtures that several packages' tests share."""

import json
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.command import LiveProcess
from tests.support.fake_camera import FakeCameraEnvironment
from tests.support.videos import write_video

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

SHARED_DIRECTORY = Path(__file__).parents[2] / "shared"
TIERS = ("gpu", "extras", "wheel", "soak", "smoke", "exclusive", "e2e", "slow")  # in order of precedence
LONG_TIMEOUT_S = 1800  # for soaks and installs; pyproject.toml has the default

# With two test workers on two cores, torch's spinning threads make training several times slower.
os.environ["OMP_NUM_THREADS"] = "1"


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail where the shared data or a program is missing")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Give each test exactly one tier, so that the Makefile's targets omit none and repeat none."""
    for item in items:
        marker_names = {marker.name for marker in item.iter_markers()}
        if {"start_live_process", "browser"}.intersection(item.fixturenames):
            marker_names.add("e2e")
        if "e2e" in marker_names and "foil_clip" in item.fixturenames:
            marker_names.add("exclusive")
        tier = next((name for name in TIERS if name in marker_names), "fast")
        item.add_marker(pytest.mark.tier(name=tier))
        if tier in ("soak", "wheel"):
            item.add_marker(pytest.mark.timeout(LONG_TIMEOUT_S))


def _skip_or_fail_test(request, reason):
    (pytest.fail if request.config.getoption("--no-skips") else pytest.skip)(reason)


@pytest.fixture(autouse=True)
def isolated_home(tmp_path, monkeypatch):
    """Redirect the user's directories to `tmp_path`, and the model hub to a closed port."""
    for name in (
        "HOME",
        "XDG_CACHE_HOME",
        "XDG_CONFIG_HOME",
        "XDG_DATA_HOME",
        "XDG_STATE_HOME",
        "WIN_PD_OVERRIDE_LOCAL_APPDATA",
        "HF_HOME",
    ):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.setenv("HF_ENDPOINT", "http://127.0.0.1:0")
    for name in ("FERA_LIVE_MODELS", "FERA_LIVE_BACKEND", "FERA_LIVE_VERBOSE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def shared_directory(request):
    if not SHARED_DIRECTORY.is_dir():
        _skip_or_fail_test(request, "needs real footage and models in ../shared")
    return SHARED_DIRECTORY


@pytest.fixture(scope="session")
def find_program(request):
    return lambda name: shutil.which(name) or _skip_or_fail_test(request, f"needs {name} on PATH")


@pytest.fixture
def foil_clip(shared_directory, tmp_path):
    """A real foil broadcast with one green lamp at 5.2 s, and the options that read it."""
    clips = shared_directory / "data/clips"
    lamps = tmp_path / "lamps.json"
    regions = json.loads((clips / "clips.json").read_text())["foil-013fc4.mp4"]["lamp_regions"]
    # This overlay has one lamp a side.
    lamps.write_text(json.dumps(regions | {f"{side}_off_target": regions[f"{side}_on"] for side in ("left", "right")}))
    return clips / "foil-013fc4.mp4", ("--models", shared_directory / "models", "--lamps", lamps)


@pytest.fixture(scope="session")
def toy_models(tmp_path_factory):
    from tests.support.toy_models import build_detector, build_pose_model

    directory = tmp_path_factory.mktemp("models")
    (directory / "detector.onnx").write_bytes(build_detector())
    (directory / "pose.onnx").write_bytes(build_pose_model())
    return directory


@pytest.fixture(scope="session")
def grey_video(tmp_path_factory):
    """Three seconds of grey frames, at 30 fps."""
    return write_video(tmp_path_factory.mktemp("video") / "grey.mp4", [i / 30 for i in range(90)])


@pytest.fixture
def start_live_process():
    """A factory of `LiveProcess` objects, which are stopped after the test."""
    processes = []

    def start_process(*arguments, **options):
        processes.append(LiveProcess(*arguments, **options))
        return processes[-1]

    yield start_process
    for process in processes:
        process.stop_process()


@pytest.fixture
def fake_camera(tmp_path, monkeypatch):
    return FakeCameraEnvironment(tmp_path, monkeypatch)


@pytest.fixture(scope="session")
def browser(request):
    from playwright.sync_api import sync_playwright

    executable = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    if not executable:
        _skip_or_fail_test(request, "needs Chromium on PATH, or its path in CHROMIUM")
    offline_flags = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-quic",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=offline_flags)


@pytest.fixture
def open_page(browser):
    """A factory of pages in separate browser contexts. An uncaught JavaScript error fails the test."""
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    errors = []
    pages = []

    def open_page(width=1180, height=820):
        pages.append(browser.new_page(viewport={"width": width, "height": height}))
        pages[-1].on("pageerror", errors.append)
        return pages[-1]

    yield open_page
    for page in pages:
        page.close()
    assert not errors


@pytest.fixture
def page(open_page):
    return open_page()


@pytest.fixture(scope="session")
def toy_backbone(tmp_path_factory):
    from tests.support.club import save_toy_backbone

    return save_toy_backbone(tmp_path_factory.mktemp("backbone"))


@pytest.fixture(scope="session")
def toy_reviewer(toy_backbone, tmp_path_factory):
    """The checkpoint of a reviewer trained on the toy club's touches."""
    from tests.support.club import get_or_train_toy_reviewer

    return get_or_train_toy_reviewer(toy_backbone, tmp_path_factory)

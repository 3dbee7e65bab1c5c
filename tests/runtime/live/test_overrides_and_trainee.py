"""Command-line overrides are not saved in the profile, and the terminal hides calls in trainee mode."""

import subprocess

import pytest

from fera_live.formats.profile import read_profile
from fera_live.history.store.bouts import create_bout
from fera_live.history.store.database import Store
from fera_live.history.store.records import BoutDetails
from tests.support.boxes import BoxEmulator
from tests.support.command import COMMAND, LIVE_OPTIONS, send_request, wait_for_view


@pytest.fixture
def box(tmp_path):
    with BoxEmulator("favero", tmp_path) as emulator:
        yield emulator


def test_run_overrides_are_not_saved_unless_page_changes_them(
    box, start_live_process, grey_video, toy_models, tmp_path
):
    path = tmp_path / "piste.toml"
    path.write_text("camera_delay_s = 0.1\n")
    lamps = tmp_path / "lamps.json"
    lamps.write_text('{"left_on": [0, 0, 0.1, 0.1], "right_on": [0.9, 0, 1, 0.1]}')
    overrides = ("--box", box.address, "--lamps", lamps, "--camera-delay", 0.5)
    process = start_live_process(
        "run", "--source", grey_video, "--profile", path, "--models", toy_models, "--duration", 200, *overrides
    )
    with process.open_websocket() as websocket:
        profile = wait_for_view(websocket, lambda view: view["profile"])["profile"]
    process.send_request("profile", "PUT", profile | {"mirror": True})
    saved = read_profile(path)
    assert saved.mirror
    assert saved.box == ""
    assert saved.lamps == {}
    assert saved.camera_delay_s == 0.1
    for delay_s in (0.4, 0.5):
        process.send_request("profile", "PUT", profile | {"camera_delay_s": delay_s})
        assert read_profile(path).camera_delay_s == delay_s


@pytest.mark.e2e
def test_run_trainee_mode_hides_two_lamp_call_in_terminal(grey_video, toy_models, tmp_path):
    options = "--source", grey_video, "--store", tmp_path, "--models", toy_models, "--duration=200"
    command = [*COMMAND, "run", *LIVE_OPTIONS, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:

        def read_line(text):
            return next(line for line in process.stdout if text in line)

        try:
            url = read_line("On this machine").split()[-1]
            read_line("Ready.")
            with Store(tmp_path) as store:
                create_bout(store, store.query_scalar("SELECT name FROM runs"), BoutDetails(trainee=True))
            for side in ("left", "right"):
                assert send_request(f"{url}controls", "POST", {"type": "Key", "side": side, "lamp": "on"})[0] == 200
            assert read_line("[left on, right on]").split("]")[1].strip() == "The call is hidden in trainee mode."
        finally:
            process.terminate()

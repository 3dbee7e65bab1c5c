"""End-to-end tests of each protocol, from an emulated box over a real transport to the real processes."""

import json
import re
import subprocess
import time
from functools import partial

import pytest

from fera_live.core.box_address import CONNECTION_SPECS, parse_box_address
from fera_live.core.errors import DeviceError
from fera_live.core.fencing import HALT_S
from fera_live.sources.scoring_box.protocols import PROTOCOLS
from fera_live.sources.scoring_box.reconnect import Disconnection, read_with_reconnect
from fera_live.sources.scoring_box.transports import read_chunks
from tests.support.boxes import BoxEmulator, BoxState, encode_fpa
from tests.support.command import (
    COMMAND,
    get_latest_touch,
    invoke_cli,
    invoke_cli_expecting_error,
    wait_for_view,
    wait_until,
)


def wait_for_box_state(websocket, box):
    """Wait until the live process has read the box's current lamps twice, as a streaming protocol requires."""
    for _ in range(2):
        box.update_state(clock_s=box.state.clock_s - 10)  # a step of 1 s would be taken for a running clock
        wait_for_view(websocket, lambda view: view["status"]["clock"]["left_s"] == box.state.clock_s)


def get_events(output):
    """Return the lines of `fera-live box`, without their timestamps."""
    return [line.partition(" s  ")[2] for line in output.splitlines()]


def test_protocols_each_has_connection_spec():
    assert PROTOCOLS.keys() == CONNECTION_SPECS.keys()


def test_read_chunks_missing_port_raises_device_error(tmp_path):
    with pytest.raises(DeviceError, match=r"tty: cannot listen to the scoring box \(No such file"):
        next(read_chunks(parse_box_address(f"favero:{tmp_path / 'tty'}")))


def test_read_with_reconnect_unplugged_port_reports_it_and_resumes(tmp_path):
    box = BoxEmulator("favero", tmp_path)
    items = read_with_reconnect(partial(read_chunks, parse_box_address(box.address)))
    for _ in range(2):
        with box:
            assert isinstance(wait_until(lambda: next(items)), bytes)
        disconnection = wait_until(lambda: next(items))
        assert isinstance(disconnection, Disconnection)
        assert "cannot listen" in str(disconnection.error)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_run_box_reconnection_delivers_touches_and_score(
    start_live_process, protocol, grey_video, toy_models, tmp_path, find_program
):
    if protocol == "openpiste":
        find_program("mosquitto")
    with BoxEmulator(protocol, tmp_path) as box:
        box.register_hit("right")  # lit before the start, so it must be ignored
        live_process = start_live_process(
            "run", "--source", grey_video, "--models", toy_models, "--box", box.address, "--duration", 90
        )
        with live_process.open_websocket() as websocket:
            wait_for_view(websocket, lambda view: view["status"]["boxed"] and view["status"]["clock"]["left_s"] == 101)
            box.update_state(hits={}, has_blade_contact=True)
            wait_for_box_state(websocket, box)
            # One state change, so that no scheduling delay can put the second lamp outside the lockout.
            now_s = time.monotonic()
            box.update_state(hits={"left": ("on", now_s), "right": ("off_target", now_s)}, has_blade_contact=False)
            wait_for_view(websocket, lambda view: get_latest_touch(view).get("suggestion"))
            halt_end_s = time.monotonic() + HALT_S + 0.1
            box.update_state(hits={}, score=(1, 0))
            view = wait_for_view(websocket, lambda view: get_latest_touch(view)["decided"])
            assert get_latest_touch(view)["decided"] == "left"
            assert get_latest_touch(view)["decided_by"] == "box"
            assert view["bout"]["details"]["left"] == ("Lind" if protocol == "cyrano" else "")

            box.disconnect_box()
            if protocol != "cyrano":  # its silence timeout is 40 s
                wait_for_view(websocket, lambda view: "no_box" in view["status"]["problems"])
            box.connect_box()
            wait_for_view(websocket, lambda view: "no_box" not in view["status"]["problems"])
            wait_for_box_state(websocket, box)
            wait_until(lambda: time.monotonic() > halt_end_s)
            box.register_hit("right")
            wait_until(lambda: len(live_process.calls) == 2)
    assert [tuple(call["lamps"].values()) for call in live_process.calls] == [("on", "off_target"), ("none", "on")]
    assert box.received_bytes == b""
    assert "Traceback" not in "".join(live_process.stderr_lines)


def test_box_command_recording_replays_same_output(start_live_process, tmp_path, grey_video, toy_models):
    recording = tmp_path / "box.jsonl"
    output_path = tmp_path / "output.txt"
    with BoxEmulator("favero", tmp_path) as box, output_path.open("w") as output_file:
        with subprocess.Popen([*COMMAND, "box", box.address, "--record", recording], stdout=output_file) as process:
            try:
                wait_until(lambda: "score:" in output_path.read_text())
                time.sleep(0.5)  # so that, on playback, the box process has started before the hit
                box.register_hit("left")
                wait_until(lambda: "TOUCH" in output_path.read_text())
            finally:
                process.terminate()
        assert "File exists" in invoke_cli_expecting_error("box", box.address, "--record", recording)
        wrong_address = box.address.replace("favero", "fpa", 1)
        assert "check the protocol" in invoke_cli("box", wrong_address, "--duration", 0.4).stderr
    *state_events, touch_event = get_events(output_path.read_text())
    assert state_events == [
        "lamps: left dark, right dark",
        "score: left 0, right 0; 1:41",
        "lamps: left hit, right dark",
    ]
    *replayed_state_events, replayed_touch_event = get_events(invoke_cli("box", recording).stdout)
    assert replayed_state_events == state_events
    assert replayed_touch_event.startswith("TOUCH: left hit at")

    live_process = start_live_process(
        "run", "--source", grey_video, "--models", toy_models, "--box", recording, "--camera-delay", 0.4
    )
    (call,) = wait_until(lambda: live_process.calls)
    hit_s = float(re.fullmatch(r"TOUCH: left hit at (\S+) s", touch_event)[1])
    assert call["point"] == "left"
    assert call["time_s"] == pytest.approx(hit_s + 0.4, abs=0.003)


@pytest.mark.parametrize(
    ("box_argument", "expected_error"),
    [
        ("faverro:COM3", "not one of favero"),
        ("fpa", "needs its port"),
        ("fpa:COM3@fast", "@38400"),
        ("openpiste:#", "one port or piste"),
        ("skewered:no-such-port", "no-such-port: cannot listen"),
        pytest.param(__file__, "line 1: is not valid in a box recording", id="not a recording"),
    ],
)
def test_box_command_invalid_box_reports_cause(box_argument, expected_error):
    assert expected_error in invoke_cli_expecting_error("box", box_argument)


def test_box_command_offline_openpiste_box_reports_no_message(tmp_path, find_program):
    find_program("mosquitto")
    with BoxEmulator("openpiste", tmp_path) as box:
        assert "score: left 0" in invoke_cli("box", box.address, "--duration", 0.5).stdout
        box.publish_message("openpiste/3/apparatus/connection", '{"online":false}', 1, retain=True).wait_for_publish(10)
        assert "no message was found" in invoke_cli("box", box.address, "--duration", 0.5).stderr


def test_box_command_truncated_recording_replays_complete_lines(tmp_path):
    states = {0: BoxState(), 1: BoxState({"left": ("on", 1)}), 20: BoxState()}
    records = [{"t": t, "hex": encode_fpa(state, t)[0].hex()} for t, state in states.items()]
    text = "\n".join(map(json.dumps, [{"box_recording": 1, "box": "fpa:COM3"}, *records]))
    recording = tmp_path / "box.jsonl"
    recording.write_text(text + '\n{"t": 21, "he')
    output = invoke_cli("box", recording).stdout
    assert re.search(r" 1\.\d\d s  TOUCH: left hit at 1.000 s\n +6\.\d\d s  the box is silent", output), output

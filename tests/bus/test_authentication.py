"""The bus admits only its own run's processes, and drops malformed messages."""

import contextlib
import stat
import sys
from pathlib import Path

import msgspec
import pytest
import zmq
from zmq.utils.monitor import recv_monitor_message

from fera_live.bus import topics
from fera_live.bus.authentication import BusKeys
from fera_live.bus.broker import open_bus
from fera_live.bus.client import BusClient
from fera_live.bus.frame_ring import allocate_ring_memory
from fera_live.bus.messages import Heartbeat, Poses, Scoreboard
from tests.support.command import wait_until

SCOREBOARD = Scoreboard(1.0, {"left": 3, "right": 2})
HANDSHAKE_EVENTS = (
    zmq.EVENT_HANDSHAKE_SUCCEEDED
    | zmq.EVENT_HANDSHAKE_FAILED_AUTH
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
)


@pytest.fixture
def bus(tmp_path):
    with open_bus(tmp_path / "journal") as endpoints:
        yield endpoints


@pytest.fixture
def context():
    context = zmq.Context()
    yield context
    context.destroy(linger=0)


@pytest.mark.parametrize(("socket_type", "endpoint"), [(zmq.SUB, "subscribe"), (zmq.PUB, "publish")])
@pytest.mark.parametrize("credentials", ["none", "other_keys", "server_public_key", "run_keys"])
def test_bus_handshake_succeeds_only_with_run_keys(bus, context, socket_type, endpoint, credentials):
    socket = context.socket(socket_type)
    if credentials != "none":
        (bus.keys if credentials == "run_keys" else BusKeys.generate_pair()).configure_client(socket)
    if credentials == "server_public_key":
        socket.curve_serverkey = bus.keys.public
    monitor = socket.get_monitor_socket(HANDSHAKE_EVENTS)
    socket.connect(getattr(bus, endpoint))
    assert monitor.poll(30_000)
    is_admitted = recv_monitor_message(monitor)["event"] == zmq.EVENT_HANDSHAKE_SUCCEEDED
    assert is_admitted == (credentials == "run_keys")


def test_client_malformed_messages_are_dropped(bus, context, caplog):
    header, body = topics.encode_message(SCOREBOARD)
    invalid_arrays = [["O", [1], bytes(8)], ["<f4", [9], bytes(4)], ["no dtype", [1], b""], 7]
    malformed_messages = [
        [header],
        [header, body, body],
        [header + b"suffix", body],
        [header, body[:-1]],
        [header, b"\xc1"],
        [header, msgspec.msgpack.encode({"t": "now", "score": {}})],
        [topics.TOPICS[Heartbeat].header, body],
        *(
            [topics.TOPICS[Poses].header, msgspec.msgpack.encode({"t": 0, "xy": array, "score": array})]
            for array in invalid_arrays
        ),
    ]
    with contextlib.closing(BusClient(bus, [Scoreboard, Heartbeat, Poses])) as client:
        publisher = context.socket(zmq.XPUB)
        bus.keys.configure_client(publisher)
        publisher.connect(bus.publish)
        assert publisher.poll(30_000)  # the proxy's subscription
        for parts in [*malformed_messages, [header, body]]:
            publisher.send_multipart(parts)
        assert wait_until(lambda: client.receive_message(0.1)) == SCOREBOARD
    assert caplog.text.count("malformed") == len(malformed_messages)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("is_named", [False, True])
def test_frame_ring_file_mode_is_owner_only(monkeypatch, is_named):
    monkeypatch.setattr("fera_live.bus.frame_ring.USES_NAMED_MEMORY", is_named)
    with allocate_ring_memory() as _memory:
        rings = [path for path in Path("/proc/self/fd").iterdir() if path.resolve().is_relative_to("/dev/shm")]
        assert {stat.S_IMODE(path.stat().st_mode) for path in rings} == {0o600}

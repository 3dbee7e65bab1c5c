"""Scoring box emulators: each protocol's encoder and send schedule, over a real serial port, socket or broker."""

import contextlib
import json
import os
import socket
import subprocess
import threading
import time
from dataclasses import dataclass, field, replace

from tests.support.command import wait_until

SIDES = ("left", "right")


@dataclass(frozen=True)
class BoxState:
    hits: dict = field(default_factory=dict)  # side: (lamp, time_s)
    score: tuple = (0, 0)  # (left, right)
    clock_s: int = 101
    has_blade_contact: bool = False

    def get_lamp_bits(self, lamp):
        return [int(self.hits.get(side, ("none",))[0] == lamp) for side in SIDES]


def encode_favero(state, t):
    red, green = state.get_lamp_bits("on")
    left_white, right_white = state.get_lamp_bits("off_target")
    left, right, minutes, seconds = (int(str(value), 16) for value in (*state.score, *divmod(state.clock_s, 60)))
    frame = [0xFF, right, left, seconds, minutes, left_white | right_white << 1 | red << 2 | green << 3, 1, 0, 0]
    return [bytes([*frame, sum(frame) % 256])]


def encode_skewered(state, t):
    left, right = (on + 2 * white for on, white in zip(state.get_lamp_bits("on"), state.get_lamp_bits("off_target")))
    ages = [min(999, max(0, round(1000 * (t - state.hits[side][1])))) if side in state.hits else 0 for side in SIDES]
    age_bytes = (ages[0] << 13 | ages[1] << 1).to_bytes(3)
    packet = [
        0xEE,
        0,
        0x21,
        0,
        state.clock_s,
        0,
        0x40 * state.has_blade_contact,
        left << 3 | right,
        *age_bytes,
        *state.score,
        0,
    ]
    return [bytes([*packet, sum(packet) % 256, 0xFF])]


def encode_fpa(state, t):
    red, green = state.get_lamp_bits("on")
    left_white, right_white = state.get_lamp_bits("off_target")
    return [
        b"\x01\x14R%dG%dW%dw%d\x04" % (red, green, right_white, left_white),
        b"\x01\x13N\x02%2d:%02d.00\x04" % divmod(state.clock_s, 60),
        b"\x01\x13D\x02%2d:%2d\x02 0 00\x02 0 00\x020\x021\x0222\x04" % state.score[::-1],
    ]


def encode_cyrano(state, t, piste="3"):
    parts = zip(("Lind", "Roux"), state.score, state.get_lamp_bits("on"), state.get_lamp_bits("off_target"))
    left, right = (f"|1|{name}|FRA|{score}|U|0|0|{on}|{white}|0|N|0|%" for name, score, on, white in parts)
    clock = "{}:{:02}".format(*divmod(state.clock_s, 60))
    return [f"|EFP1.1|INFO|{piste}|club|1|1|4|1||{clock}|I|F|N|H||||%{right}{left}".encode()]


def encode_openpiste(state, t):
    red, green = map(bool, state.get_lamp_bits("on"))
    left_white, right_white = map(bool, state.get_lamp_bits("off_target"))
    payloads = {
        "blade_contact": {"active": state.has_blade_contact},
        "lights": {"left": {"red": red, "white": left_white}, "right": {"green": green, "white": right_white}},
        "score": {side: {"score": score, "red_cards": 0} for side, score in zip(SIDES, state.score)},
        "clock": {"running": False, "time_ms": 1000 * state.clock_s},
    }
    timestamp_ms = round(1000 * t)
    headers = (
        {"protocol": "OPP2", "seq": (4 * round(1e7 * t) + index) % 2**32, "ts": 1 << 56 | timestamp_ms}
        for index in range(4)
    )
    return [
        f"{topic_name} {json.dumps(header | payload)}".encode()
        for header, (topic_name, payload) in zip(headers, payloads.items())
    ]


ENCODERS = {
    "favero": encode_favero,
    "fpa": encode_fpa,
    "skewered": encode_skewered,
    "cyrano": encode_cyrano,
    "openpiste": encode_openpiste,
}
REPEAT_INTERVALS_S = {"favero": 0.042, "skewered": 0.005, "fpa": 1.2, "cyrano": 3.0, "openpiste": float("inf")}


class BoxMessageScheduler:
    """Each message type is due on change and after the protocol's repeat interval. A stream ignores changes."""

    def __init__(self, protocol):
        self._encode = ENCODERS[protocol]
        self._repeat_s = REPEAT_INTERVALS_S[protocol]
        self._is_streaming = self._repeat_s < 1
        self._last_sent = {}

    def get_due_messages(self, state, t):
        # Changes are detected by encoding at a fixed time, as some messages contain a timestamp.
        contents = [None] if self._is_streaming else self._encode(state, 1e6)
        for message_index, (message, content) in enumerate(zip(self._encode(state, t), contents, strict=True)):
            previous_content, sent_s = self._last_sent.get(message_index, (None, -1e9))
            if content != previous_content or t - sent_s >= self._repeat_s - 1e-9:
                self._last_sent[message_index] = content, t
                yield message

    @property
    def next_due_s(self):
        return min(sent_s for _, sent_s in self._last_sent.values()) + self._repeat_s


def add_transport_prefix(protocol, message):
    """Return `message` as `read_chunks` would pass it to the decoder."""
    return {"cyrano": b"10.0.0.3 ", "openpiste": b"live "}.get(protocol, b"") + message


class BoxEmulator:
    """A context manager that sends `state` from a thread. `address` is the value for `--box`."""

    def __init__(self, protocol, directory):
        self.protocol = protocol
        self.state = BoxState()
        self.received_bytes = b""  # written to the box by its reader
        self._directory = directory
        self._stack = contextlib.ExitStack()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        is_networked = protocol in ("cyrano", "openpiste")
        self.address = f"{protocol}:3@127.0.0.1:{self._port}" if is_networked else f"{protocol}:{directory / 'tty'}"

    def __enter__(self):
        self.connect_box()
        return self

    def __exit__(self, *_):
        self.disconnect_box()

    def update_state(self, **fields):
        self.state = replace(self.state, **fields)

    def register_hit(self, side, lamp="on"):
        self.update_state(hits=self.state.hits | {side: (lamp, time.monotonic())})

    def disconnect_box(self):
        self._stack.close()

    def connect_box(self):
        open_transport = {"cyrano": self._open_udp, "openpiste": self._open_mqtt}.get(self.protocol, self._open_serial)
        self.send_message = open_transport()
        stopped = threading.Event()
        scheduler = BoxMessageScheduler(self.protocol)

        def send_due_messages():
            while not stopped.wait(0.004):
                for message in scheduler.get_due_messages(self.state, time.monotonic()):
                    self.send_message(message)

        thread = threading.Thread(target=send_due_messages)
        thread.start()
        self._stack.callback(thread.join)
        self._stack.callback(stopped.set)

    def _open_serial(self):
        import tty

        master_fd, slave_fd = os.openpty()
        tty.setraw(slave_fd)
        os.set_blocking(master_fd, False)
        link = self._directory / "tty"
        link.symlink_to(os.ttyname(slave_fd))
        for cleanup in (lambda: os.close(master_fd), lambda: os.close(slave_fd), link.unlink):
            self._stack.callback(cleanup)

        def send_message(message):
            with contextlib.suppress(BlockingIOError):
                os.write(master_fd, message)
                self.received_bytes += os.read(master_fd, 100)

        return send_message

    def _open_udp(self):
        udp_socket = self._stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        udp_socket.setblocking(False)

        def send_message(message):
            # An unrelated datagram and another piste's message come first, and must be ignored.
            for datagram in (b"ENG1 x", *encode_cyrano(BoxState({"left": ("on", 0)}, (9, 9)), 0, "4"), message):
                udp_socket.sendto(datagram, ("127.0.0.1", self._port))
            with contextlib.suppress(BlockingIOError):
                self.received_bytes += udp_socket.recv(100)

        return send_message

    def _open_mqtt(self):
        from paho.mqtt.client import CallbackAPIVersion, Client

        config_path = self._directory / "broker.conf"
        config_path.write_text(f"listener {self._port} 127.0.0.1\nallow_anonymous true\n")
        broker = self._stack.enter_context(
            subprocess.Popen(["mosquitto", "-c", config_path], stderr=subprocess.DEVNULL)
        )
        self._stack.callback(broker.kill)
        client = Client(CallbackAPIVersion.VERSION2)

        def try_connect_client():
            with contextlib.suppress(ConnectionError):
                return client.connect("127.0.0.1", self._port) == 0

        wait_until(try_connect_client)
        client.loop_start()
        self.publish_message = client.publish
        self._stack.callback(client.loop_stop)
        self._stack.callback(client.disconnect)

        def send_message(message):
            topic_name, payload = message.decode().split(" ", 1)
            client.publish(f"openpiste/3/apparatus/{topic_name}", payload, 1, retain=topic_name != "blade_contact")

        return send_message

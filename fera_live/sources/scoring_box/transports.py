"""Reads a scoring box's raw bytes from a serial port, a UDP socket or an MQTT broker."""

import contextlib
import os
import select
import socket
from collections.abc import Generator

from fera_live.core.box_address import BoxAddress
from fera_live.core.errors import DeviceError, require_extra

POLL_INTERVAL_S = 0.025
KEEPALIVE_S = 2  # MQTT keep-alive: an unreachable broker is detected within twice this time

ChunkStream = Generator[bytes]


def read_chunks(address: BoxAddress) -> ChunkStream:
    """Yield each chunk that arrives, or b"" after `POLL_INTERVAL_S` with none.

    Iteration raises `DeviceError` if the connection cannot be opened or is lost.
    """
    read_transport = {"serial": _read_serial, "udp": _read_udp, "mqtt": _read_mqtt}[address.transport]
    is_serial = address.transport == "serial"
    try:
        yield from read_transport(address)
    except (OSError, ValueError) as error:
        endpoint = address.identifier if is_serial else f"{address.host}:{address.baud_or_port}"
        reason = getattr(error, "strerror", None) or error
        if is_serial and isinstance(error, OSError) and error.errno:
            reason = os.strerror(error.errno)  # pyserial's own message repeats the port's name
        raise DeviceError(f"{endpoint}: cannot listen to the scoring box ({reason})") from error


def list_serial_ports() -> dict[str, str]:
    """Return each serial port's description, by device name."""
    from serial.tools.list_ports import comports

    return {port.device: port.description for port in sorted(comports())}


def _read_serial(address: BoxAddress) -> ChunkStream:
    import serial

    port = serial.Serial(None, address.baud_or_port, timeout=POLL_INTERVAL_S, exclusive=True)
    port.port = address.identifier
    port.rts = False  # with RTS asserted, many RS-485 adapters transmit and contend with the box for the line
    with port:
        while True:
            yield port.read(port.in_waiting or 1)


def _read_udp(address: BoxAddress) -> ChunkStream:
    """Yield each datagram as b"SENDER_IP PAYLOAD"."""
    # No SO_REUSEADDR: on the competition's computer, a shared port could take datagrams from its software.
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind((address.host, address.baud_or_port))
        while True:
            if select.select([listener], [], [], POLL_INTERVAL_S)[0]:
                datagram, (sender, _) = listener.recvfrom(65535)
                yield b"%b %b" % (sender.encode(), datagram)
            else:
                yield b""


def _read_mqtt(address: BoxAddress) -> ChunkStream:
    """Yield each message as b"ORIGIN TOPIC_NAME PAYLOAD", where ORIGIN is `live`, `retained` or `software`."""
    require_extra("mqtt", "openpiste needs paho-mqtt", "paho")
    from paho.mqtt import client as mqtt
    from paho.mqtt.enums import CallbackAPIVersion

    prefix = address.identifier.strip("/") if "/" in address.identifier else f"openpiste/{address.identifier}"
    messages: list[mqtt.MQTTMessage] = []
    client = mqtt.Client(CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
    # The broker retains the last messages of an offline box, so subscribe to the connection state first.
    topics = [(f"{prefix}/apparatus/{topic_name}", 1) for topic_name in ("connection", "+")]
    topics.append((f"{prefix}/software/match", 1))  # carries the period, which not every box republishes
    client.on_connect = lambda *_: client.subscribe(topics) and None
    client.on_message = lambda _, __, message: messages.append(message)
    client.connect_timeout = KEEPALIVE_S
    client.connect(address.host, address.baud_or_port, KEEPALIVE_S)
    with contextlib.ExitStack() as stack:
        stack.callback(client.disconnect)
        while not (error_code := client.loop(POLL_INTERVAL_S)):
            if not messages:
                yield b""
            while messages:
                message = messages.pop(0)
                origin = b"retained" if message.retain else b"live"
                topic_name = message.topic.rpartition("/")[2]
                if message.topic.startswith(f"{prefix}/software/"):
                    origin = b"software"
                yield b"%b %b %b" % (origin, topic_name.encode(), bytes(message.payload))
    raise ConnectionError(mqtt.error_string(error_code).rstrip("."))

"""The topic table, with each message type's rate and delivery guarantee, and the MessagePack wire format."""

import logging
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np

from fera_live.bus import messages as m
from fera_live.bus.frame_ring import FrameHandle

VERSION = 1  # the schema version of all messages, on the wire and in the journal

log = logging.getLogger(__name__)


class SubscriptionProbe(m.Message, frozen=True):
    """A client sends this to itself, to confirm that both its sockets are connected."""

    nonce: str


class Topic(NamedTuple):
    name: str  # persisted for a durable topic: the next run reads the journal of a killed one
    rate: str
    # droppable: a lagging consumer skips to newer messages, and counts those that it drops.
    # ordered: every message is delivered to the subscribers that are connected at the time.
    # durable: every message is delivered exactly once, from the journal, including to later subscribers.
    delivery: Literal["droppable", "ordered", "durable"]

    @property
    def header(self) -> bytes:
        return f"{self.name}/{VERSION}/".encode()


TOPICS: dict[type[m.Message], Topic] = {
    FrameHandle: Topic("frames", "camera frame rate", "droppable"),
    m.StartupPreview: Topic("previews", "5 Hz, until the clock starts", "ordered"),
    m.Poses: Topic("poses", "one per processed frame", "droppable"),
    m.Moves: Topic("moves", "25 Hz", "ordered"),
    m.Lamps: Topic("lamps", "one per lamp", "ordered"),
    m.LampVisibility: Topic("lamp_visibility", "camera frame rate", "ordered"),
    m.Scoreboard: Topic("scoreboards", "at least 1 Hz, from a box that keeps score", "ordered"),
    m.BoxStatus: Topic("box", "4 Hz while a box is connected, and 50 Hz just after a lamp", "ordered"),
    m.MicrophoneHeartbeat: Topic("microphone", "4 Hz while it delivers samples", "ordered"),
    m.Tone: Topic("tones", "one per steady tone", "ordered"),
    m.Heartbeat: Topic("heartbeats", "5 Hz from each worker", "ordered"),
    m.WorkerRestarting: Topic("restarts", "one per crash or hang", "ordered"),
    m.ClientConnected: Topic("clients", "4 Hz while a page is open", "ordered"),
    SubscriptionProbe: Topic("probes", "while a client connects", "ordered"),
    m.Hit: Topic("hits", "one per lamp", "durable"),
    m.Touch: Topic("touches", "one per halt", "durable"),
    m.Call: Topic("calls", "one per touch", "durable"),
    m.Explanation: Topic("explanations", "one per call", "durable"),
    m.ReplayRequest: Topic("marks", "one per requested replay", "durable"),
    m.Replay: Topic("replays", "one per touch or replay request", "durable"),
    m.Pause: Topic("pauses", "one per start or end of a pause", "durable"),
    m.ClockExpiry: Topic("expiries", "one per end of a period or a rest", "durable"),
    m.ProfileChanged: Topic("setups", "one per change of the profile", "durable"),
    m.RunStarted: Topic("started", "once", "durable"),
    m.SourceFinished: Topic("finished", "at most once", "durable"),
    m.DeviceErrorReport: Topic("trouble", "one per distinct error in each outage", "durable"),
    m.DeviceRecovered: Topic("recoveries", "one per outage", "durable"),
}


def _encode_array(array: np.ndarray) -> tuple[str, tuple[int, ...], bytes]:
    return array.dtype.str, array.shape, array.tobytes()


def _decode_array(_: type, fields: Any) -> np.ndarray:
    dtype, shape, data = fields
    return np.frombuffer(data, dtype).reshape(shape)


_ENCODER = msgspec.msgpack.Encoder(enc_hook=_encode_array)
_DECODERS = {
    topic.header: msgspec.msgpack.Decoder(message_type, dec_hook=_decode_array)
    for message_type, topic in TOPICS.items()
}


def encode_message(message: m.Message) -> tuple[bytes, bytes]:
    return TOPICS[type(message)].header, _ENCODER.encode(message)


def decode_message(*parts: bytes) -> m.Message | None:
    """Return None, with a warning, unless `parts` are the header and the body of a valid message."""
    try:
        header, body = parts
        return _DECODERS[header].decode(body)
    except KeyError, ValueError, RecursionError, msgspec.DecodeError:
        log.warning("dropped a malformed bus message with header %r", parts[0][:40])
        return None

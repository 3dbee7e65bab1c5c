"""Handles a codec change within a transport stream, across which PyAV would keep its first decoder."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import av
from av.container import InputContainer

from fera_live.sources.camera.containers import select_video_stream

TRANSPORT_FORMATS = ("mpegts", "hls")
HEADER_BYTES = 128
LOOKAHEAD_PACKET_COUNT = 6  # FFmpeg's parser drops or merges packets this close to a change


class CodecSignature(NamedTuple):
    decoders: tuple[str, ...]  # the first can decode the streams of the others
    packet_start: bytes  # a regular expression
    keyframe_header: bytes = b""  # a regular expression


VIDEO_SIGNATURES = (
    CodecSignature(("h264",), rb"\0?\0\0\x01(\x09.\0\0|[\x27\x47\x67][\x42\x4d\x64])", rb"\0\0\x01[\x27\x47\x67]"),
    CodecSignature(("hevc",), rb"\0?\0\0\x01(\x46\x01.\0\0|\x40\x01\x0c)", rb"\0\0\x01\x40\x01"),
    CodecSignature(
        ("mpeg2video", "mpeg1video"), rb"\0\0\x01(\xb3(?!...\0\0\x01)|\0.{4,5}\0\0\x01\xb5)", rb"^\0\0\x01\xb3"
    ),
    CodecSignature(("mpeg4",), rb"\0\0\x01(\xb0.\0\0\x01|\xb6)", rb"\0\0\x01\xb6[\0-\x3f]"),
)
AUDIO_SIGNATURES = (
    CodecSignature(("aac",), rb"\xff[\xf0\xf1\xf8\xf9]"),
    CodecSignature(("eac3", "ac3"), rb"\x0b\x77"),
    CodecSignature(("mp3float", "mp3", "mp2float", "mp2"), rb"\xff[\xf2-\xf5\xfa-\xfd]"),
)


class CodecDetector:
    """Identifies the codec of each packet of one stream from its first bytes."""

    def __init__(self, container: InputContainer, stream: av.VideoStream | av.AudioStream) -> None:
        self._signatures = VIDEO_SIGNATURES if stream.type == "video" else AUDIO_SIGNATURES
        # None where the container cannot change codec, or the codec has no signature.
        self.signature = None
        if container.format.name in TRANSPORT_FORMATS:
            name = stream.codec_context.name
            self.signature = next((signature for signature in self._signatures if name in signature.decoders), None)

    def detect_change(self, packet: av.Packet[Any]) -> str | None:
        """Return the name of a decoder for `packet` if its codec differs from that of the packet before."""
        if not (self.signature and packet.size):
            return None
        header = _read_header(packet)
        for signature in self._signatures:
            if signature != self.signature and re.match(signature.packet_start, header, re.DOTALL):
                self.signature = signature
                return signature.decoders[0]
        return None


def demux_across_changes(
    container: InputContainer, stream: av.VideoStream, open_unparsed: Callable[[], InputContainer]
) -> Iterator[av.Packet[Any]]:
    """Yield the packets of a transport stream file. From just before a codec change, read `open_unparsed()`."""
    detector = CodecDetector(container, stream)
    lookahead = deque[av.Packet[Any]]()
    position = -1  # the byte offset of the last packet yielded
    try:
        for packet in container.demux(stream):
            if detector.detect_change(packet):
                lookahead.clear()
                with open_unparsed() as unparsed:
                    yield from _demux_unparsed(unparsed, stream, position)
                return
            lookahead.append(packet)
            if len(lookahead) > LOOKAHEAD_PACKET_COUNT:
                position = lookahead[0].pos or position
                yield lookahead.popleft()
    except av.FFmpegError:
        yield from lookahead
        raise
    yield from lookahead


def _demux_unparsed(container: InputContainer, target: av.VideoStream, after_position: int) -> Iterator[av.Packet[Any]]:
    stream = select_video_stream(container, container.name)
    detector = CodecDetector(container, stream)
    for packet in container.demux(stream):
        detector.detect_change(packet)
        if detector.signature and packet.size and (packet.pos or 0) > after_position:
            packet.stream = target
            packet.is_keyframe = bool(re.search(detector.signature.keyframe_header, _read_header(packet), re.DOTALL))
            yield packet


def _read_header(packet: av.Packet[Any]) -> bytes:
    return bytes(memoryview(packet)[:HEADER_BYTES])

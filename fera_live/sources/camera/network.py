"""Opens network streams, and classifies them as live or recorded."""

import contextlib
import errno
import re
from typing import NamedTuple

import av
from av.container import InputContainer

from fera_live.core.errors import DeviceError
from fera_live.sources.camera import tls
from fera_live.sources.camera.urls import redact_url

OPEN_TIMEOUT_S = 10.0
READ_TIMEOUT_S = 3.0
STREAM_OPTIONS = {
    "rtsp_flags": "prefer_tcp",  # hall Wi-Fi loses UDP packets, so UDP is only for a camera that refuses TCP
    "analyzeduration": "500000",  # microseconds; short, because frames are delayed while they are probed
}
FRAGMENTED_BRANDS = re.compile(r"iso[5-9]|dash|cmf")


class StreamAddress(NamedTuple):
    url: str
    certificate_fingerprint: str | None = None  # SHA-256 of a TLS certificate to trust instead of the system's CAs


def open_stream(address: StreamAddress) -> InputContainer:
    """Raise `DeviceError` if the stream cannot be opened, and `InputError` if its TLS certificate is not trusted."""
    url, fingerprint = address
    with contextlib.ExitStack() as stack:
        options = dict(STREAM_OPTIONS)
        if tls.uses_tls(url):
            options |= stack.enter_context(tls.create_options(url, fingerprint))
        try:
            return av.open(url, options=options, timeout=(OPEN_TIMEOUT_S, READ_TIMEOUT_S))
        except av.FFmpegError as error:
            # FFmpeg reports every TLS failure as an I/O error.
            if tls.uses_tls(url) and not fingerprint and error.errno == errno.EIO:
                tls.check_certificate(url)
            raise DeviceError(f"{redact_url(url)}: cannot open the stream ({error.strerror})") from None


def is_live(container: InputContainer, stream: av.VideoStream) -> bool:
    """A live stream has no duration. Live fragmented MP4 reports its first fragment's, but has no file size."""
    if not is_mp4(container):
        return not container.duration
    is_fragmented = not stream.frames or FRAGMENTED_BRANDS.search(container.metadata.get("compatible_brands", ""))
    return not container.duration or (bool(is_fragmented) and (container.size or 0) <= 0)


def is_mp4(container: InputContainer) -> bool:
    return "mp4" in container.format.name.split(",")

"""Opens video files, and selects the tracks that a video player would select."""

import re
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition

from fera_live.core.errors import InputError
from fera_live.sources.camera.urls import is_url_like, redact_url

# FFmpeg demuxes these as video: a text file as a terminal animation, and a photo as one frame.
NON_VIDEO_FORMATS = re.compile(r"tty|image2|\w+_pipe")
STILL_CODECS = ("mjpeg", "png", "bmp", "gif", "webp")
MAX_PIXELS = 40_000_000  # 8K has 33 to 35 million
DECODER_OPTIONS = {"max_pixels": str(MAX_PIXELS)}
SECONDARY_AUDIO = Disposition.comment | Disposition.visual_impaired | Disposition.hearing_impaired


def open_video_file(path: Path, **options: str) -> InputContainer:
    """Open `path` with the extra FFmpeg `options`, or raise `InputError`."""
    if not path.is_file():
        if is_url_like(str(path)):
            raise InputError(f"{redact_url(str(path))}: no such file; a stream needs `run --source` and a full URL")
        raise InputError(f"{path}: {'is a directory, not a file' if path.is_dir() else 'no such file'}")
    try:
        # The path is absolute, or FFmpeg would parse a name such as "pool:3.mp4" as a protocol.
        # merge_pmt_versions follows the tracks of joined transport streams whose PIDs differ.
        return av.open(str(path.absolute()), options=DECODER_OPTIONS | {"merge_pmt_versions": "1"} | options)
    except av.FFmpegError as error:
        if isinstance(error, av.InvalidDataError | av.EOFError) and _has_mp4_signature(path):
            reason = "its index is missing or damaged; the recording or the copy may be truncated"
            raise InputError(f"{path}: {reason}") from error
        raise InputError(f"{path}: is not a video that can be read ({error.strerror})") from error


def select_video_stream(container: InputContainer, name: str) -> av.VideoStream:
    """Return the default track, or else the largest. Cover art and thumbnails are video streams too."""
    streams = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
    if not streams or NON_VIDEO_FORMATS.fullmatch(container.format.name):
        raise InputError(f"{name}: contains no video track")
    decodable_streams = [stream for stream in streams if stream.codec_context]
    if not decodable_streams:
        raise InputError(f"{name}: its video codec is not supported")
    stream = max(decodable_streams, key=_rank_video_stream)
    width, height = stream.codec_context.width, stream.codec_context.height
    if width * height > MAX_PIXELS:
        raise InputError(f"{name}: frame size {width}x{height} exceeds the limit of {MAX_PIXELS / 1e6:g} megapixels")
    return stream


def select_audio_stream(container: InputContainer) -> av.AudioStream | None:
    """Return the default track, or else the first that is not a commentary or a description."""
    return max(
        (stream for stream in container.streams.audio if stream.codec_context),
        key=lambda stream: (bool(stream.disposition & Disposition.default), not stream.disposition & SECONDARY_AUDIO),
        default=None,
    )


def _rank_video_stream(stream: av.VideoStream) -> tuple[bool, bool, int]:
    codec = stream.codec_context
    return codec.name not in STILL_CODECS, bool(stream.disposition & Disposition.default), codec.width * codec.height


def _has_mp4_signature(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(8)[4:] == b"ftyp"

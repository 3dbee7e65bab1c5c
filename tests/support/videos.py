"""Writes synthetic video files in the formats that phones and cameras produce."""

from fractions import Fraction

import av
import numpy as np


def write_video(path, times_s, draw_image=None, rotation=0, **options):
    """Write H.264 with a frame at each of `times_s`. `draw_image(t)` returns BGR pixels; `options` go to the muxer."""
    draw_image = draw_image or (lambda t: np.full((180, 320, 3), 90, np.uint8))
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream("libx264", 30, {"crf": "14", "preset": "veryfast", "g": "15"})
        stream.codec_context.height, stream.codec_context.width = draw_image(times_s[0]).shape[:2]
        stream.codec_context.time_base = Fraction(1, 30_000)
        if rotation:
            stream.set_display_rotation(rotation)
        for t in times_s:
            frame = av.VideoFrame.from_ndarray(draw_image(t), "bgr24")
            frame.pts = round(t * 30_000)
            frame.time_base = Fraction(1, 30_000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_camera_video(
    path,
    times_s,
    draw_image,
    codec="libx264",
    pixel_format="yuv420p",
    display_transform=None,
    has_cover_art=False,
    options=None,
    **codec_settings,
):
    """`codec_settings` are attributes of the codec context, and `display_transform` is (degrees, is_mirrored)."""
    time_base = Fraction(1, 30 if path.suffix == ".avi" else 600)
    height, width = draw_image(times_s[0]).shape[:2]
    fast_options = {
        "libx264": {"preset": "ultrafast", "crf": "16", "bf": "2", "g": "15"},
        "libx265": {"preset": "ultrafast", "crf": "16", "x265-params": "log-level=none"},
        "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8", "crf": "16", "b": "0"},
    }
    with av.open(str(path), "w") as container:
        cover_stream = (
            container.add_stream("mjpeg", 1, pix_fmt="yuvj420p", width=64, height=64) if has_cover_art else None
        )
        stream = container.add_stream(codec, 30, fast_options.get(codec, {"qmax": "3"}) | (options or {}))
        settings = {"width": width, "height": height, "pix_fmt": pixel_format, "time_base": time_base}
        for name, value in (settings | codec_settings).items():
            setattr(stream.codec_context, name, value)
        if display_transform:
            stream.set_display_rotation(*display_transform)
        if cover_stream:
            cover = av.VideoFrame.from_ndarray(np.zeros((64, 64), np.uint8), "gray")
            container.mux([*cover_stream.encode(cover), *cover_stream.encode()])
        for t in times_s:
            image = draw_image(t)
            frame = av.VideoFrame.from_ndarray(image, "bgr24" if image.itemsize == 1 else "rgb48le")
            frame = frame.reformat(format=pixel_format, dst_colorspace=codec_settings.get("colorspace"))
            frame.pts = round(t / time_base)
            frame.time_base = time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def invert_display_transform(displayed_image, degrees, is_mirrored):
    """Return the image that becomes `displayed_image` when a player rotates it anticlockwise and then mirrors it."""
    return np.ascontiguousarray(np.rot90(displayed_image[:, ::-1] if is_mirrored else displayed_image, -degrees // 90))


def make_interlaced_options(draw_image):
    """Return the arguments of `write_camera_video` for 60 fields per second, bottom field first."""

    def weave_fields(t):
        image = draw_image(t + 1 / 60).copy()
        image[1::2] = draw_image(t)[1::2]
        return image

    # 4:2:2 has no vertical chroma subsampling, which would mix the colours of the two fields.
    return {"draw_image": weave_fields, "pixel_format": "yuv422p", "options": {"flags": "+ildct"}}


def make_hdr_options(draw_image, curve):
    """Return the arguments of `write_camera_video` for BT.2100 HLG or PQ, with reference white at 203 nits."""
    to_bt2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]], np.float32)

    def encode_hdr(t):
        nits = 203 * (draw_image(t)[..., ::-1] / np.float32(255)) ** 2.4 @ to_bt2020.T
        if curve == "pq":
            power = (nits / 10_000) ** (2610 / 16384)
            signal = ((3424 + 77216 * power) / (4096 + 76544 * power)) ** (2523 / 32)
        else:
            scene = (nits / 1000) ** (1 / 1.2)
            log_segment = 0.17883277 * np.log(12 * scene.clip(1 / 12) - 0.28466892) + 0.55991073
            signal = np.where(scene < 1 / 12, np.sqrt(3 * scene), log_segment)
        return (signal * 65535).astype(np.uint16)

    tags = {"color_trc": {"pq": 16, "hlg": 18}[curve], "color_primaries": 9, "colorspace": 9}
    return {"draw_image": encode_hdr, "codec": "libx265", "pixel_format": "yuv420p10le", **tags}


def write_recording(
    path,
    duration_s,
    draw_image,
    fps=25,
    audio_tracks=(),
    start_s=0,
    tags=None,
    pixel_format="yuv420p",
    muxer_options=None,
    codec="libx264",
    audio_codec="aac",
):
    """Write video of `draw_image(t)`, with metadata `tags` and audio tracks from `create_beep_track`."""
    options = {"movflags": "use_metadata_tags"} if tags else {}
    with av.open(str(path), "w", options=options | (muxer_options or {})) as container:
        container.metadata.update(tags or {})
        height, width = draw_image(0).shape[:2]
        settings = {"preset": "ultrafast", "crf": "16", "bf": "2", "g": "15"}
        if codec != "libx264":
            settings = {"g": "15"} | ({"x265-params": "log-level=none"} if codec == "libx265" else {})
        video = container.add_stream(codec, fps, settings, width=width, height=height, pix_fmt=pixel_format)
        audio_streams = [
            container.add_stream(audio_codec, rate_hz, layout=channels) for _, rate_hz, channels, _ in audio_tracks
        ]
        packets = []
        for stream, (samples, rate_hz, _, is_default) in zip(audio_streams, audio_tracks):
            stream.disposition = av.stream.Disposition.default if is_default else av.stream.Disposition(0)
            frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
            frame.sample_rate = rate_hz
            frame.pts = round(start_s * rate_hz)
            frame.time_base = Fraction(1, rate_hz)
            packets += [*stream.encode(frame), *stream.encode()]
        for index in range(round(duration_s * fps)):
            frame = av.VideoFrame.from_ndarray(draw_image(index / fps), "bgr24")
            frame.pts = round(start_s * fps) + index
            frame.time_base = 1 / Fraction(fps)
            packets += video.encode(frame)
        container.mux(sorted([*packets, *video.encode()], key=lambda packet: packet.dts * packet.time_base))
    return path


def create_beep_track(duration_s, beep_s, rate_hz=48_000, channels="mono", is_default=False, pitch_hz=2000):
    """Return (samples, rate_hz, channels, is_default): silence, with a 0.2 s tone at `beep_s` unless that is None."""
    times_s = np.arange(round(duration_s * rate_hz)) / rate_hz
    envelope = 0 if beep_s is None else 0.5 * ((beep_s <= times_s) & (times_s < beep_s + 0.2))
    return (envelope * np.sin(2 * np.pi * pitch_hz * times_s)).astype(np.float32), rate_hz, channels, is_default


def concatenate_files(path, parts):
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    return path


def write_undecodable_video(path):
    """Write an MP4 with a valid index, whose frame data is all zero bytes."""
    content = write_video(path, [index / 30 for index in range(30)]).read_bytes()
    start = content.index(b"mdat") + 4
    end = content.rindex(b"moov") - 4
    path.write_bytes(content[:start] + bytes(end - start) + content[end:])
    return path

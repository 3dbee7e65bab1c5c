"""The pixels and timestamps decoded from the formats that phones and cameras write."""

from fractions import Fraction

import av
import numpy as np
import pytest

from fera_live.core.errors import InputError
from fera_live.sources.camera.spans import read_frames_in_spans
from fera_live.sources.camera.video_reader import VideoReader
from tests.support.command import invoke_cli_expecting_error
from tests.support.videos import invert_display_transform, make_hdr_options, make_interlaced_options, write_camera_video

FRAME_TIMES_S = [index / 30 for index in range(30)]
PATCHES = np.array([[(40, 40, 250), (60, 235, 40)], [(200, 200, 200), (92, 66, 48)]], np.uint8)


def draw_patches(t):
    return PATCHES.repeat(32, 0).repeat(48, 1)


def read_frames(path):
    return list(VideoReader(path).read_frames())


def assert_shows_patches(frame, tolerance=8):
    assert frame.size == (96, 64)
    assert frame.pixels.shape == (64, 96, 3)
    assert np.abs(frame.pixels[16::32, 24::48] - PATCHES.astype(int)).max() <= tolerance


def draw_moving_bar(t):
    """Return a white bar that moves by its own width, 8 pixels, every 1/60 s."""
    return np.roll(np.pad(np.full((64, 8, 3), 255, np.uint8), ((0, 0), (0, 248), (0, 0))), round(480 * t), 1)


@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_video_display_matrix_is_applied(tmp_path, degrees, is_mirrored):
    path = write_camera_video(
        tmp_path / "phone.mov",
        [0],
        lambda t: invert_display_transform(draw_patches(t), degrees, is_mirrored),
        display_transform=(degrees, is_mirrored),
    )
    assert_shows_patches(read_frames(path)[0])


@pytest.mark.parametrize("degrees", [0, 90])
def test_video_non_square_pixels_are_rescaled(tmp_path, degrees):
    narrow = np.delete(invert_display_transform(draw_patches(0), degrees, False), np.s_[::4], 1)
    path = write_camera_video(
        tmp_path / "a.mp4", [0], lambda t: narrow, display_transform=(degrees,), sample_aspect_ratio=Fraction(4, 3)
    )
    assert_shows_patches(read_frames(path)[0])


@pytest.mark.parametrize("curve", ["hlg", "pq"])
def test_video_hdr_matches_sdr_colours(tmp_path, curve):
    path = write_camera_video(tmp_path / "hdr.mov", [0], **make_hdr_options(draw_patches, curve))
    assert_shows_patches(read_frames(path)[0], tolerance=25)


def test_video_interlaced_frame_shows_first_field(tmp_path):
    path = write_camera_video(tmp_path / "camcorder.mts", FRAME_TIMES_S, **make_interlaced_options(draw_moving_bar))
    frames = read_frames(path)
    assert [frame.t for frame in frames] == pytest.approx(FRAME_TIMES_S, abs=1e-4)
    for frame in frames[1:-1]:
        assert np.abs(frame.pixels - draw_moving_bar(frame.t).astype(int))[4:-4].max() < 60


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.mts"])
def test_video_variable_frame_rate_keeps_timestamps(tmp_path, name):
    uneven_times_s = np.cumsum([0, *np.random.default_rng(0).choice([1 / 120, 1 / 60, 1 / 30, 1 / 10], 40)])
    path = write_camera_video(tmp_path / name, uneven_times_s + 3, draw_patches)
    assert [frame.t for frame in read_frames(path)] == pytest.approx(uneven_times_s, abs=1e-3)


def test_video_repeated_timestamp_keeps_later_timestamps(tmp_path):
    path = write_camera_video(
        tmp_path / "a.mkv", [index / 60 for index in range(60)], draw_patches, options={"bf": "0"}
    )
    repeated_path = tmp_path / "repeated.mkv"
    with av.open(path) as source, av.open(repeated_path, "w") as copy:
        stream = copy.add_stream_from_template(source.streams.video[0])
        packets = [packet for packet in source.demux() if packet.size]
        packets[10].pts = packets[10].dts = packets[9].pts
        for packet in packets:
            packet.stream = stream
            copy.mux(packet)
    video = VideoReader(repeated_path)
    video.decoder.fps = 30  # FFmpeg's estimate for a variable frame rate that starts at 30 fps
    times_s = [frame.t for frame in video.read_frames()]
    assert times_s[11:] == pytest.approx([index / 60 for index in range(11, 60)], abs=1e-3)


def test_video_avi_reordered_frames_keep_timestamps(tmp_path):
    path = write_camera_video(tmp_path / "a.avi", FRAME_TIMES_S, draw_moving_bar)
    assert [frame.t for frame in read_frames(path)] == pytest.approx(FRAME_TIMES_S, abs=1e-4)


@pytest.mark.parametrize(("name", "start_s", "expected_end_s"), [("late.mkv", 100, 8), ("trimmed.mov", -1.5, 6.5)])
def test_span_nonzero_first_timestamp_is_complete(tmp_path, name, start_s, expected_end_s):
    written_times_s = [start_s + index / 30 for index in range(240)]
    path = write_camera_video(
        tmp_path / name, written_times_s, draw_moving_bar, options={"g": "60", "sc_threshold": "0"}
    )
    keyframes_s, end_s = VideoReader(path).scan_keyframes()
    assert end_s == pytest.approx(expected_end_s, abs=0.01)
    times_s = [frame.t for frame in read_frames_in_spans(path, keyframes_s, [(2.99, 4.99)])]
    assert times_s == pytest.approx([index / 30 for index in range(90, 150)], abs=1e-3)


@pytest.mark.parametrize("video_options", [{"draw_image": draw_moving_bar}, make_interlaced_options(draw_moving_bar)])
def test_video_skip_with_many_threads_keeps_buffered_frames(tmp_path, video_options):
    video = VideoReader(write_camera_video(tmp_path / "a.mp4", [index / 30 for index in range(60)], **video_options))
    video.decoder.stream.codec_context.thread_count = 16
    assert [frame.t for frame in video.read_frames(lambda t: t > 0.99)] == pytest.approx(FRAME_TIMES_S, abs=1e-4)


def test_video_cover_art_is_skipped(tmp_path):
    frames = read_frames(write_camera_video(tmp_path / "a.mkv", FRAME_TIMES_S, draw_patches, has_cover_art=True))
    assert len(frames) == 30
    assert_shows_patches(frames[0])


@pytest.mark.parametrize("name", ["a.mkv", "a.webm", "a.avi", "a.mts"])
def test_video_truncated_file_warns_once(tmp_path, caplog, name):
    noise = np.random.default_rng(0).integers(255, size=(30, 64, 64, 3), dtype=np.uint8)
    path = write_camera_video(
        tmp_path / name, FRAME_TIMES_S, lambda t: noise[round(30 * t)], "libvpx-vp9" if "webm" in name else "libx264"
    )
    assert len(read_frames(path)) == 30
    assert not caplog.messages
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 | 1])
    for _ in range(2):
        assert 10 < len(read_frames(path)) < 20
    assert caplog.messages == [f"{path}: is damaged or cut off, so some frames are missing"]


def test_video_longer_audio_track_does_not_warn(tmp_path, caplog):
    path = tmp_path / "a.mkv"
    with av.open(path, "w") as container:
        video_stream = container.add_stream("mpeg4", 30, width=96, height=64)
        audio_stream = container.add_stream("pcm_s16le", 8000)
        container.mux(
            [*video_stream.encode(av.VideoFrame.from_ndarray(draw_patches(0), "bgr24")), *video_stream.encode()]
        )
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 32_000), np.int16))
        silence.sample_rate = 8000
        silence.pts = 0
        container.mux([*audio_stream.encode(silence), *audio_stream.encode()])
    assert len(read_frames(path)) == 1
    assert not caplog.messages


def test_video_mp4_without_index_reports_cause(tmp_path):
    path = write_camera_video(tmp_path / "cut.mp4", FRAME_TIMES_S, draw_moving_bar)
    path.write_bytes(path.read_bytes().partition(b"moov")[0][:-100])
    with pytest.raises(InputError, match=r"cut\.mp4: its index is missing.*truncated"):
        VideoReader(path)


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format"), [("a.mp4", "libx264", "gray"), ("a.mov", "mjpeg", "yuvj420p")]
)
def test_video_over_pixel_limit_is_refused(tmp_path, name, codec, pixel_format):
    path = tmp_path / name
    frame = av.VideoFrame(8000, 5008, pixel_format)
    for plane in frame.planes:
        plane.update(bytes(plane.buffer_size))
    with av.open(path, "w") as container:
        options = {"preset": "ultrafast"} if codec == "libx264" else {}
        stream = container.add_stream(codec, 30, options, width=frame.width, height=frame.height, pix_fmt=pixel_format)
        container.mux([*stream.encode(frame), *stream.encode()])
    error_message = invoke_cli_expecting_error("analyze", path, "--touch", "left=on@0", "--models", "built-in")
    assert name in error_message
    assert "limit of 40 megapixels" in error_message


@pytest.mark.parametrize(
    "tag",
    [
        *(f"colormatrix={name}" for name in ("YCgCo", "GBR", "bt2020c", "smpte2085", "chroma-derived-nc", "ICtCp")),
        *(f"transfer={name}" for name in ("smpte2084", "arib-std-b67", "log100")),
    ],
)
@pytest.mark.parametrize("flags", ["", ":interlaced=1"])
def test_video_wrong_colour_tag_reads_as_untagged(tmp_path, caplog, tag, flags):
    path = write_camera_video(tmp_path / "a.mp4", FRAME_TIMES_S[:3], draw_patches, options={"x264-params": tag + flags})
    with av.open(path) as container:
        frame = next(container.decode())
        assert (frame.colorspace, frame.color_trc) != (2, 2), "the encoder wrote no tag"
    assert_shows_patches(read_frames(path)[0])
    assert not caplog.messages

"""The timestamps, size, orientation and colours of the frames that `VideoReader` yields."""

import shutil

import av
import cv2
import numpy as np
import pytest

from fera_live.core.errors import InputError
from fera_live.sources.camera.video_reader import VideoReader, prefetch_frames
from tests.support.videos import write_video

FRAME_TIMES_S = [index / 30 for index in range(30)]


def read_frame_times(path, *is_late):
    return [frame.t for frame in VideoReader(path).read_frames(*is_late)]


def test_video_timestamps_start_at_first_frame(tmp_path):
    uneven_times_s = [7.0, 7.03, 7.1, 7.12, 7.5]
    times_s = read_frame_times(write_video(tmp_path / "uneven.mkv", uneven_times_s))
    assert times_s == pytest.approx(np.subtract(uneven_times_s, 7), abs=1e-3)


@pytest.mark.parametrize(
    ("rotation", "size", "corner"), [(90, (180, 320), (-1, 0)), (180, (320, 180), (-1, -1)), (-90, (180, 320), (0, -1))]
)
def test_video_rotation_is_applied(tmp_path, rotation, size, corner):
    marked_image = np.zeros((180, 320, 3), np.uint8)
    marked_image[:40, :40] = 255
    path = write_video(tmp_path / "phone.mp4", FRAME_TIMES_S, lambda t: marked_image, rotation)
    frame = next(VideoReader(path).read_frames())
    assert frame.size == size
    assert frame.pixels.shape[1::-1] == size
    assert frame.pixels[corner].min() > 240


def test_video_large_frame_is_downscaled_and_keeps_source_size(tmp_path):
    path = write_video(tmp_path / "big.mp4", [0, 0.1], lambda t: np.zeros((1080, 1920, 3), np.uint8))
    frame = next(VideoReader(path).read_frames())
    assert frame.pixels.shape == (720, 1280, 3)
    assert frame.size == (1920, 1080)


def test_video_late_reader_resumes_at_keyframe(grey_video):
    times_s = read_frame_times(grey_video, lambda t: t < 1.7)
    assert times_s[1:] == pytest.approx([index / 30 for index in range(60, 90)], abs=1e-4)


def test_video_timestamp_restart_stays_monotonic(tmp_path):
    part_bytes = write_video(tmp_path / "half.ts", FRAME_TIMES_S).read_bytes()
    (tmp_path / "joined.ts").write_bytes(2 * part_bytes)
    times_s = []
    for frame in VideoReader(tmp_path / "joined.ts").read_frames(is_late=lambda t: t < len(times_s) / 30 - 0.5):
        times_s.append(frame.t)
    assert times_s == pytest.approx([index / 30 for index in range(60)], abs=1e-3)


def test_video_truncated_mp4_yields_frames_and_warns(tmp_path, caplog):
    rng = np.random.default_rng(0)
    path = write_video(
        tmp_path / "cut.mp4",
        FRAME_TIMES_S,
        lambda t: rng.integers(255, size=(64, 64, 3), dtype=np.uint8),
        movflags="+faststart",
    )
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert 10 < len(read_frame_times(path)) < 20
    assert "cut off" in caplog.text


def test_video_special_characters_in_name_opens(tmp_path, grey_video):
    assert len(read_frame_times(shutil.copy(grey_video, tmp_path / "épée 100% à 3.mp4"))) == 90


def test_video_non_utf8_metadata_opens(tmp_path):
    path = write_video(tmp_path / "old camera.avi", FRAME_TIMES_S)
    path.write_bytes(path.read_bytes().replace(b"Lavf", "épée".encode("latin-1")))
    assert len(read_frame_times(path)) == 30


def test_video_still_image_is_refused(tmp_path):
    cv2.imwrite(str(tmp_path / "photo.png"), np.zeros((8, 8, 3), np.uint8))
    with pytest.raises(InputError, match=r"photo\.png: contains no video"):
        VideoReader(tmp_path / "photo.png")


@pytest.mark.parametrize("size", [(322, 182), (1922, 1082)])
@pytest.mark.parametrize(
    ("codec", "pixel_format", "colorspace"),
    [("libx264", "yuv420p", "ITU709"), ("libx264", "yuv420p10le", "ITU709"), ("mjpeg", "yuvj422p", "ITU601")],
)
def test_video_unaligned_width_keeps_colours(tmp_path, size, codec, pixel_format, colorspace):
    green = np.full((*size[::-1], 3), (40, 220, 20), np.uint8)
    frame = av.VideoFrame.from_ndarray(green, "bgr24").reformat(format=pixel_format, dst_colorspace=colorspace)
    path = tmp_path / "green.mkv"
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 30, pix_fmt=pixel_format, width=size[0], height=size[1])
        stream.codec_context.colorspace = frame.colorspace
        container.mux([*stream.encode(frame), *stream.encode()])
    assert np.abs(next(VideoReader(path).read_frames()).pixels - green[0, 0].astype(int)).max() <= 5


def test_prefetch_frames_yields_every_frame_in_order(grey_video):
    frames = prefetch_frames(VideoReader(grey_video).read_frames())
    assert [frame.t for frame in frames] == read_frame_times(grey_video)


def test_prefetch_frames_decoder_error_is_raised_after_earlier_frames(grey_video):
    def generate_failing_frames():
        yield next(VideoReader(grey_video).read_frames())
        raise InputError("corrupt frame")

    frames = prefetch_frames(generate_failing_frames())
    assert next(frames).t == 0
    with pytest.raises(InputError, match="corrupt frame"):
        next(frames)

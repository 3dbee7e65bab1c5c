"""Video and audio share one real-time clock through restarts, format changes, chapters and slow motion."""

from fractions import Fraction

import av
import numpy as np
import pytest

from fera_live.core.errors import InputError
from fera_live.sources.camera.audio import read_audio
from fera_live.sources.camera.recording import VideoPath
from fera_live.sources.camera.spans import read_frames_in_spans
from fera_live.sources.camera.video_reader import VideoReader
from tests.support.videos import concatenate_files, create_beep_track, write_recording, write_video

RATE_HZ = 16_000
PART_S = 2.0
EVENT_S = 1.2
CAPTURE_RATE_TAG = "com.android.capture.fps"


def write_part(path, size=(96, 64), slow_motion=1, audio_s=PART_S, audio=None, **options):
    """Write `PART_S` real seconds of video and audio, with a flash and a beep at `EVENT_S`."""

    def draw_flash(t):
        return np.full((*size[::-1], 3), 220 if 0 <= t / slow_motion - EVENT_S + 1e-6 < 0.2 else 30, np.uint8)

    track = create_beep_track(audio_s * slow_motion, EVENT_S * slow_motion, **audio or {})
    return write_recording(path, PART_S * slow_motion, draw_flash, **{"audio_tracks": [track]} | options)


def find_onsets(times_s, is_active):
    active_s = np.asarray(times_s)[np.asarray(is_active)]
    return active_s[np.diff(active_s, prepend=-1) > 0.3].tolist()


def find_flashes(frames):
    return find_onsets(*zip(*((frame.t, frame.pixels.mean() > 128) for frame in frames)))


def find_beeps(path):
    blocks = list(read_audio(path, RATE_HZ))
    times_s = np.concatenate([end_s - np.arange(len(samples), 0, -1) / RATE_HZ for end_s, samples in blocks])
    assert np.diff(times_s).min() > -0.03, "blocks overlap"
    return find_onsets(times_s, np.abs(np.concatenate([samples for _, samples in blocks])) > 0.15)


def assert_events_at(path, expected_s):
    assert find_flashes(VideoReader(path).read_frames()) == pytest.approx(expected_s, abs=1e-3)
    assert find_beeps(path) == pytest.approx(expected_s, abs=0.01)


JOINED_PARTS = {
    "same": [{}, {}, {}],
    "frame rate": [{}, {"fps": 50}, {"fps": 10}, {}],
    "size": [{}, {"size": (192, 128)}, {"size": (64, 64)}],
    "pixel format": [{}, {"pixel_format": "yuv422p10le"}, {"pixel_format": "yuv444p"}],
    "audio format": [{}, {"audio": {"rate_hz": 44_100, "channels": "stereo"}}, {"audio": {"rate_hz": 16_000}}],
    "audio length": [{"audio_s": 3.5}, {"audio_s": 1.5}, {}],
    "codec": [{}, {"codec": "libx265"}, {}, {"codec": "mpeg2video"}, {"codec": "mpeg4"}, {}],
    "codec from hevc": [{"codec": "libx265"}, {}],
    "codec from mpeg2": [{"codec": "mpeg2video"}, {"codec": "libx265"}],
    "jumps": [{"start_s": 5000}, {}, {"start_s": 600}],
}


@pytest.mark.parametrize("change", JOINED_PARTS)
def test_clock_joined_transport_streams_is_continuous(tmp_path, caplog, change):
    parts = [write_part(tmp_path / f"{index}.ts", **options) for index, options in enumerate(JOINED_PARTS[change])]
    path = concatenate_files(tmp_path / "joined.ts", parts)
    expected_s = [EVENT_S + PART_S * index for index in range(len(parts))]
    assert_events_at(path, expected_s)
    keyframes_s, end_s = VideoReader(path).scan_keyframes()
    assert end_s == pytest.approx(PART_S * len(parts), abs=0.01)
    assert VideoReader(path).duration_s == pytest.approx(PART_S * len(parts), abs=0.01)
    last_frames = list(read_frames_in_spans(path, keyframes_s, [(end_s - 1, end_s)]))
    assert find_flashes(last_frames) == pytest.approx(expected_s[-1:], abs=1e-3)
    assert {frame.size for frame in last_frames} == {(96, 64)}
    assert {frame.pixels.shape for frame in last_frames} == {(64, 96, 3)}
    assert not caplog.messages


def test_video_codec_change_loses_no_frame(tmp_path):
    parts = [write_part(tmp_path / f"{codec}.ts", codec=codec) for codec in ("libx264", "libx265")]
    frames = VideoReader(concatenate_files(tmp_path / "joined.ts", parts)).read_frames()
    assert [frame.t for frame in frames] == pytest.approx([index / 25 for index in range(100)], abs=1e-3)


def test_video_codec_change_in_network_stream_resumes_at_keyframe(tmp_path):
    parts = [write_part(tmp_path / "a.ts", start_s=1), write_part(tmp_path / "b.ts", start_s=3, codec="libx265")]
    frames = list(VideoReader(concatenate_files(tmp_path / "joined.ts", parts).as_uri()).read_frames())
    assert find_flashes(frames) == pytest.approx([1.2, 3.2], abs=1e-3)


@pytest.mark.parametrize("audio_codec", ["mp2", "ac3"])
def test_read_audio_codec_change_keeps_later_parts(tmp_path, audio_codec):
    parts = [write_part(tmp_path / f"{codec}.ts", audio_codec=codec) for codec in ("aac", audio_codec)]
    path = concatenate_files(tmp_path / "joined.ts", [*parts, parts[0]])
    assert find_beeps(path) == pytest.approx([1.2, 3.2, 5.2], abs=0.02)


def test_video_iphone_slow_motion_export_is_refused_without_factor(tmp_path):
    def write_iphone_video(name, fps, timescale):
        tags = {"com.apple.quicktime.make": "Apple"}
        options = {"video_track_timescale": timescale}
        return write_part(tmp_path / name, fps=fps, tags=tags, muxer_options=options)

    exported = write_iphone_video("exported.mov", 30, "2400")
    with pytest.raises(InputError, match=r"exported\.mov: .* use the original"):
        VideoReader(exported)
    assert find_flashes(VideoReader(VideoPath(exported, slow_motion=4)).read_frames()) == pytest.approx([EVENT_S / 4])
    for path in (write_iphone_video("original.mov", 120, "2400"), write_iphone_video("ordinary.mov", 30, "600")):
        assert find_flashes(VideoReader(path).read_frames()) == pytest.approx([EVENT_S])


def test_clock_joined_streams_with_different_pids_stay_in_sync(tmp_path):
    parts = [write_part(tmp_path / f"{pid}.ts", muxer_options={"mpegts_start_pid": pid}) for pid in ("256", "512")]
    path = concatenate_files(tmp_path / "joined.ts", parts)
    flashes_s = find_flashes(VideoReader(path).read_frames())
    assert flashes_s == pytest.approx([1.2, 3.2], abs=0.041)  # the demuxer drops the last frame of the old PID
    assert find_beeps(path) == pytest.approx(flashes_s, abs=0.01)


def test_read_audio_part_without_audio_keeps_later_parts_in_sync(tmp_path):
    parts = [write_part(tmp_path / "loud.ts"), write_part(tmp_path / "mute.ts", audio_tracks=[])]
    path = concatenate_files(tmp_path / "joined.ts", [*parts, parts[0]])
    assert find_beeps(path) == pytest.approx([EVENT_S, EVENT_S + 2 * PART_S], abs=0.01)


def test_video_packets_lost_within_part_warns_and_keeps_times(tmp_path, caplog):
    path = write_part(tmp_path / "a.ts")
    content = path.read_bytes()
    packet_count = len(content) // 188
    path.write_bytes(content[: packet_count // 8 * 188] + content[packet_count // 4 * 188 :])
    assert find_flashes(VideoReader(path).read_frames()) == pytest.approx([EVENT_S], abs=1e-3)
    assert "damaged" in caplog.text


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4", "a.ts", "a.flv"])
def test_video_reordered_frames_at_low_rate_are_not_restarts(tmp_path, name):
    times_s = [0, 1, 2, 3, 4, 4.1, 4.2, 7, 7.1, 9, 10, 11]
    frames = VideoReader(write_video(tmp_path / name, times_s)).read_frames()
    assert [frame.t for frame in frames] == pytest.approx(times_s, abs=1e-3)


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
def test_video_long_pause_outside_transport_stream_is_kept(tmp_path, name):
    times_s = [0, 0.1, 30, 30.1]
    frames = VideoReader(write_video(tmp_path / name, times_s)).read_frames()
    assert [frame.t for frame in frames] == pytest.approx(times_s)


def test_clock_across_chapters_is_continuous(tmp_path):
    first_chapter, *later_chapters = (write_part(tmp_path / f"{index}.mp4", audio_s=2.3) for index in range(3))
    path = VideoPath(first_chapter, later_chapters=later_chapters)
    assert find_flashes(VideoReader(path).read_frames()) == pytest.approx([1.2, 3.2, 5.2], abs=1e-3)
    assert find_beeps(path) == pytest.approx([1.2, 3.2, 5.2], abs=0.01)
    keyframes_s, _ = VideoReader(path).scan_keyframes()
    times_s = [frame.t for frame in read_frames_in_spans(path, keyframes_s, [(3.5, 4.5)])]
    assert times_s == pytest.approx(np.arange(88, 113) / 25)


@pytest.mark.parametrize(
    ("capture_fps", "stored_fps", "has_audio", "expected"),
    [
        ("120.000000", 30, True, 4),
        ("240.000000", Fraction(30_000, 1001), False, 8),
        ("120.000000", 24, False, 5),
        ("100.0", Fraction(25, 4), False, 4),
        ("60.000000", 30, False, 2),
        ("30.000000", 30, True, 1),
        ("120.000000", 120, True, 1),
        ("240.000000", 120, True, 1),
        ("60.000000", 30, True, 1),  # dim light
        ("30.000000", 12, False, 1),
        ("1.000000", 30, False, 1),  # time lapse
        ("nan", 30, False, 1),
        ("fast", 30, False, 1),
    ],
)
def test_video_capture_rate_tag_scales_only_slow_motion(tmp_path, capture_fps, stored_fps, has_audio, expected):
    options = {"fps": stored_fps, "tags": {CAPTURE_RATE_TAG: capture_fps}} | ({} if has_audio else {"audio_tracks": []})
    times_s = [frame.t for frame in VideoReader(write_part(tmp_path / "phone.mp4", **options)).read_frames()]
    assert np.diff(times_s) == pytest.approx(float(1 / stored_fps / expected), abs=1e-5)


@pytest.mark.parametrize(("tag", "option"), [("120", None), (None, 4), ("240", 4)])
def test_clock_slow_motion_is_real_time(tmp_path, tag, option):
    tags = tag and {CAPTURE_RATE_TAG: tag}
    path = write_part(tmp_path / "slow.mp4", slow_motion=4, fps=30, tags=tags, audio={"pitch_hz": 500})
    path = VideoPath(path, slow_motion=option)
    assert_events_at(path, [EVENT_S])
    samples = np.concatenate([block for _, block in read_audio(path, RATE_HZ)])
    assert np.abs(np.fft.rfft(samples)).argmax() * RATE_HZ / len(samples) == pytest.approx(2000, abs=10)


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
def test_read_audio_second_track_is_default_reads_it(tmp_path, name):
    tracks = [create_beep_track(PART_S, None), create_beep_track(PART_S, EVENT_S, is_default=True)]
    assert_events_at(write_part(tmp_path / name, audio_tracks=tracks), [EVENT_S])


@pytest.mark.parametrize(("default_index", "expected_width"), [(1, 96), (None, 128)])
def test_video_several_tracks_selects_default_then_largest(tmp_path, default_index, expected_width):
    path = tmp_path / "a.mkv"
    with av.open(path, "w") as container:
        streams = [container.add_stream("mpeg4", 30, width=width, height=64) for width in (64, 96, 128)]
        for index, stream in enumerate(streams):
            stream.disposition = av.stream.Disposition(index == default_index)
        frame = av.VideoFrame.from_ndarray(np.zeros((64, 64), np.uint8), "gray")
        container.mux([packet for stream in streams for packet in (*stream.encode(frame), *stream.encode())])
    assert next(VideoReader(path).read_frames()).size == (expected_width, 64)

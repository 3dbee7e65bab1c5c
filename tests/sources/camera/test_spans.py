"""Decoding selected time spans gives the same frames as decoding the whole file."""

import av
import numpy as np
import pytest

from fera_live.sources.camera.spans import read_frames_in_spans
from fera_live.sources.camera.video_reader import VideoReader

SPANS = [(-3, 0.5), (7.3, 9), (8, 9.5), (16.02, 17), (19.8, 25)]


@pytest.mark.parametrize(
    ("name", "codec", "options", "first_pts"),
    [
        ("default.mp4", "libx264", {"g": "50", "bf": "3"}, 0),
        ("one keyframe.mp4", "libx264", {"g": "999", "sc_threshold": "0"}, 0),
        ("open groups.mkv", "libx264", {"x264-params": "open-gop=1:keyint=40:bframes=3"}, 0),
        ("late start.ts", "libx264", {"g": "25"}, 900),
        ("old.avi", "mpeg4", {"g": "12"}, 0),
        ("all keyframes.mov", "mjpeg", {"strict": "-1"}, 0),
    ],
)
def test_read_frames_in_spans_matches_full_decode(tmp_path, name, codec, options, first_pts):
    path = tmp_path / name
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 25, options, width=64, height=48, pix_fmt="yuv420p")
        for index in range(500):
            video_frame = av.VideoFrame.from_ndarray(np.roll(np.eye(48, 64, dtype=np.uint8) * 255, index, 1), "gray")
            video_frame.pts = first_pts + index
            container.mux(stream.encode(video_frame))
        container.mux(stream.encode())
    expected_frames = [
        frame
        for frame in VideoReader(path).read_frames()
        if any(start_s <= frame.t < end_s for start_s, end_s in SPANS)
    ]
    keyframes_s, _ = VideoReader(path).scan_keyframes()
    span_frames = list(read_frames_in_spans(path, keyframes_s, SPANS))
    assert [frame.t for frame in span_frames] == [frame.t for frame in expected_frames]
    for frame, expected in zip(span_frames, expected_frames):
        assert np.array_equal(frame.pixels, expected.pixels), frame.t
    sparse_frames = read_frames_in_spans(path, keyframes_s, SPANS[1:2], min_gap_s=0.05)
    assert np.diff([frame.t for frame in sparse_frames]) == pytest.approx([0.08] * 20)

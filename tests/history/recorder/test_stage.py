"""The recorder stage, driven by synthetic frames."""

import av
import numpy as np
import pytest
from msgspec.structs import replace

from fera_live.bus.messages import Frame, Replay, ReplayRequest, Tick, Touch
from fera_live.bus.stage import run_stages
from fera_live.history.recorder.stage import RecorderStage
from tests.support.piste_driver import PisteDriver

TOUCH = Touch.from_hits({"left": ("on", 6.2)})


def create_recorder(directory):
    return RecorderStage(lambda event_id: directory / f"{event_id}.mp4")


def generate_frames(start_s, end_s, size=(160, 90)):
    """Yield frames at 30 fps whose red channel is 15 times their time in seconds."""
    for t in np.arange(start_s * 30, end_s * 30) / 30:
        yield Frame(float(t), np.full((*size[::-1], 3), (40, 90, 15 * t), np.uint8), size)


def test_recorder_touch_saves_h264_with_pre_and_post_roll(tmp_path):
    (replay,) = run_stages(
        [create_recorder(tmp_path)],
        [*generate_frames(0, 12.5), Touch.from_hits({"left": ("on", 12.2)}), *generate_frames(12.5, 15)],
    )
    start_s, *_, end_s = replay.clip.frames_s
    assert 1.6 <= start_s <= 2.2
    assert end_s == pytest.approx(13.2, abs=0.04)
    content = (tmp_path / f"{replay.id}.mp4").read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")
    with av.open(tmp_path / f"{replay.id}.mp4") as clip:
        decoder = clip.streams.video[0].codec_context
        assert decoder.name == "h264"
        assert decoder.pix_fmt == "yuv420p"
        decoded = [(frame.time + start_s, frame.to_ndarray(format="bgr24")[0, 0]) for frame in clip.decode()]
    assert [t for t, _ in decoded] == pytest.approx(replay.clip.frames_s, abs=1e-3)
    assert len(decoded) == round(30 * (end_s - start_s)) + 1
    for t, colour in decoded:
        assert colour.tolist() == pytest.approx([40, 90, 15 * t], abs=7)


def test_recorder_replay_request_has_no_post_roll(tmp_path):
    stage = create_recorder(tmp_path)
    (replay,) = [
        output
        for message in [*generate_frames(0, 3), ReplayRequest("now", 2.97), *generate_frames(3, 3.01)]
        for output in stage.handle_message(message)
    ]
    assert replay.id == "now"
    assert replay.clip.frames_s[-1] == 3


def test_recorder_camera_stall_saves_buffered_frames(tmp_path):
    stage = create_recorder(tmp_path)
    assert not [
        output for message in [*generate_frames(0, 6.4), TOUCH, Tick(7.3)] for output in stage.handle_message(message)
    ]
    (replay,) = stage.handle_message(Tick(8))
    assert replay.clip.frames_s[-1] == pytest.approx(6.37, abs=0.02)


def test_recorder_frame_size_change_saves_pending_clip(tmp_path):
    (replay,) = run_stages(
        [create_recorder(tmp_path)], [*generate_frames(0, 6.5), TOUCH, *generate_frames(6.5, 9, (320, 180))]
    )
    assert replay.clip.frames_s[0] < 2.3
    assert replay.clip.frames_s[-1] > 6.4


def test_recorder_no_frames_reports_no_clip(tmp_path):
    (replay,) = run_stages([create_recorder(tmp_path)], [TOUCH])
    assert replay.clip is None


def test_recorder_write_error_is_logged_and_next_clip_is_saved(tmp_path, caplog):
    (tmp_path / f"{TOUCH.id}.mp4").mkdir()
    failed, saved = run_stages(
        [create_recorder(tmp_path)], [TOUCH, Touch.from_hits({"left": ("on", 8.5)}), *generate_frames(5, 10)]
    )
    assert failed.clip is None
    assert saved.clip.frames_s[-1] == 9.5
    assert "cannot be saved" in caplog.text


def test_recorder_restart_skips_saved_clips(tmp_path):
    stage = create_recorder(tmp_path)
    stage.restore_output(Replay(TOUCH.id, None))
    assert not list(run_stages([stage], [TOUCH, *generate_frames(7, 8)]))


def test_recorder_camera_lost_before_hit_saves_no_replay(tmp_path):
    mark = ReplayRequest("mark", 7)
    replays = run_stages([create_recorder(tmp_path)], [*generate_frames(0, 4), TOUCH, mark])
    assert {replay.id: bool(replay.clip) for replay in replays} == {TOUCH.id: False, mark.id: True}
    assert [path.stem for path in tmp_path.iterdir()] == [mark.id]


def test_recorder_source_size_change_at_same_working_size_updates_clip_size(tmp_path):
    before, after = (
        [replace(frame, size=source_size) for frame in generate_frames(*span)]
        for span, source_size in [((0, 4), (1920, 1080)), ((4, 8), (1280, 720))]
    )
    (replay,) = run_stages([create_recorder(tmp_path)], [*before, *after, TOUCH])
    assert replay.clip.size == (1280, 720)
    assert replay.clip.frames_s[0] == 4


def test_recorder_restart_keeps_earlier_video(tmp_path):
    def create_buffered_recorder():
        return RecorderStage(lambda event_id: tmp_path / f"{event_id}.mp4", tmp_path / "buffer")

    list(run_stages([create_buffered_recorder()], generate_frames(0, 16)))
    segments = sorted((tmp_path / "buffer").iterdir())
    assert int(segments[0].stem) > 1000  # older segments were deleted
    segments[-1].write_bytes(segments[-1].read_bytes()[:-3])  # simulates a kill during a write
    (replay,) = run_stages(
        [create_buffered_recorder()], [Touch.from_hits({"left": ("on", 15.8)}), *generate_frames(16.5, 17)]
    )
    with av.open(tmp_path / f"{replay.id}.mp4") as clip:
        reds = [frame.to_ndarray(format="bgr24")[0, 0, 2] for frame in clip.decode()]
    assert replay.clip.frames_s[0] < 6
    assert replay.clip.frames_s[-1] > 16.7
    assert reds == pytest.approx([15 * t for t in replay.clip.frames_s], abs=7)


@pytest.mark.parametrize(("dropped_frames", "expected"), [([30], False), (range(45), True), (range(40, 50), True)])
def test_replay_with_missing_seconds_is_marked_partial(tmp_path, dropped_frames, expected):
    assert PisteDriver(tmp_path).add_recorded_touch(dropped_frames).is_clip_partial == expected

"""Clip extraction, optical flow and player selection, on synthetic video."""

import numpy as np
import pytest

from fera_live.bus.messages import Poses
from fera_live.formats.track import write_track
from fera_live.learning.reviewer.clip_extraction import ClipExtractor
from fera_live.learning.reviewer.config import PRESETS, ReviewerConfig
from fera_live.learning.reviewer.incidents import Incident, StoredTrack
from fera_live.learning.reviewer.inputs import MAX_SPEED, build_branch_inputs
from fera_live.learning.reviewer.player_tracking import find_contact_pair
from tests.support.videos import write_recording, write_video

FOOTBALL = ReviewerConfig("football", PRESETS["paper"])
TEXTURE = np.random.default_rng(0).integers(0, 120, (23, 40, 1), np.uint8).repeat(8, 0).repeat(8, 1).repeat(3, 2)


@pytest.fixture(scope="module")
def incident(tmp_path_factory):
    """Two static people, with a patch between them that moves right at 8 px/s and flashes white at 4 s."""
    directory = tmp_path_factory.mktemp("incident")

    def draw_frame(t):
        pixels = TEXTURE[:180].copy()
        left = round(160 + 8 * t)
        pixels[74:106, left : left + 32] = 255 if 3.97 < t < 4.03 else TEXTURE[:32, :32] + 100
        return pixels

    people = np.stack([np.linspace((x, 120), (x, 240), 17) for x in (300, 500)])
    write_track(directory / "track.npz", (Poses(t, people, np.ones((2, 17))) for t in np.arange(0, 7, 0.04)))
    video = write_video(directory / "video.mp4", [i / 25 for i in range(175)], draw_frame)
    return Incident("", video, 4.0, stored_track=StoredTrack(directory / "track.npz", 640))


def test_extractor_football_clip_has_expected_timing_crop_and_flow(incident):
    ((_, clip),) = ClipExtractor(FOOTBALL, None)([incident])
    t = clip.t[FOOTBALL.get_window()]
    crops = clip.crops[FOOTBALL.get_window()]
    assert crops.shape == (64, 224, 224, 3)
    assert t == pytest.approx(1 + np.arange(64) / 16, abs=0.021)
    assert crops.mean((1, 2, 3)).argmax() == 48
    assert clip.boxes[0] * (320, 180, 320, 180) == pytest.approx([142.5, 32.5, 257.5, 147.5], abs=0.6)
    flow = build_branch_inputs(clip, FOOTBALL.preset).flow[10:40] * MAX_SPEED / 127 * 115  # in px/s
    assert flow[:, 100:124, 85:100, 0].mean() == pytest.approx(8, abs=3)
    assert abs(flow[:, :30]).mean() < 1


def test_extractor_slow_motion_takes_contact_in_player_time(incident, tmp_path):
    def draw_flash(t):
        return np.full((180, 320, 3), 255 * (7.9 < t < 8.1), np.uint8)

    video = write_recording(tmp_path / "slow.mp4", 12, draw_flash, tags={"com.android.capture.fps": "50"})
    ((resolved, clip),) = ClipExtractor(FOOTBALL, None)([incident._replace(video=video, contact_s=8)])
    assert resolved.contact_s == 8
    assert clip.crops[FOOTBALL.get_window()].mean((1, 2, 3)).argmax() == 48


def test_extractor_overlapping_and_invalid_incidents_are_independent(incident, tmp_path, caplog):
    broken = tmp_path / "broken.mp4"
    broken.write_text("no video")
    incidents = [incident._replace(contact_s=contact_s) for contact_s in (5.0, 99, 4.0, 0.5)]
    extracted = list(ClipExtractor(FOOTBALL, None)([incident._replace(video=broken), *incidents]))
    assert [resolved.contact_s for resolved, _ in extracted] == [0.5, 4, 5]
    for resolved, clip in extracted:
        assert np.array_equal(clip.crops, next(ClipExtractor(FOOTBALL, None)([resolved]))[1].crops)
    assert "broken.mp4: is not a video" in caplog.text
    assert "no incident at 99 s" in caplog.text


def test_find_contact_pair_selects_close_central_pair():
    boxes = np.array([(x, 80, x + 20, 140) for x in (2, 12, 120, 215, 190, 300)], float)
    assert [box[0] for box in find_contact_pair(boxes, 400, 220)] == [190, 215]
    assert len(find_contact_pair(boxes[:1], 400, 220)) == 1

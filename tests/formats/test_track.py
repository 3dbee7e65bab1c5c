"""Round trips of track files."""

import numpy as np

from fera_live.bus.messages import Poses, Touch
from fera_live.formats.track import read_track, write_track


def test_track_unknown_lamp_without_time_round_trips(tmp_path):
    touch = Touch("00002.000", 2.0, {"left": "unknown", "right": "on"}, {"right": 2.0}, is_pre_trimmed=True)
    write_track(tmp_path / "track.npz", [Poses(0, np.zeros((2, 17, 2)), np.ones((2, 17)))], touch)
    assert read_track(tmp_path / "track.npz")[1] == [touch]

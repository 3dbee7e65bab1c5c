"""Size and time limits of the file readers."""

import tracemalloc
import zipfile

import numpy as np
import pytest
from numpy.lib import format as npy

from fera_live.core.errors import InputError
from fera_live.formats.call_labels import read_call_labels
from fera_live.formats.lamp_regions import read_lamp_regions
from fera_live.formats.move_labels import read_move_labels
from fera_live.formats.profile import read_profile
from fera_live.formats.text import MAX_TEXT_BYTES
from fera_live.formats.timeline import read_timeline
from fera_live.formats.track import read_track

TRACK = {"t": np.arange(3) / 30, "xy": np.ones((3, 2, 17, 2)), "lamps": ["on", "on"], "lamp_t": [0.05, 0.05]}
DAY_S = 24 * 3600


def write_header_only_track(path, name, shape, dtype):
    """Write a track in which the array `name` has a header but no data."""
    np.savez(path, **{key: array for key, array in TRACK.items() if key != name})
    with zipfile.ZipFile(path, "a") as archive, archive.open(f"{name}.npy", "w") as file:
        npy.write_array_header_1_0(file, {"descr": dtype, "fortran_order": False, "shape": shape})
    return path


@pytest.mark.parametrize(
    ("name", "shape", "dtype", "expected_error"),
    [
        ("t", (10**12,), "<f8", "exceeds the limit of 11,000,000"),
        ("t", (10**7,), "<f8", "is shorter than its header declares"),
        ("xy", (10**7, 2, 17, 2), "<f8", "xy must be numbers of shape"),
        ("score", (3, 2, 17), "|S100000000", "score must be numbers"),
        ("lamps", (2,), "<U100000000", "lamps must be two short strings"),
        ("contacts_t", (10**9,), "<f8", "exceeds the limit of 100,000"),
    ],
)
def test_read_track_huge_array_raises_before_allocation(tmp_path, name, shape, dtype, expected_error):
    path = write_header_only_track(tmp_path / "huge.npz", name, shape, dtype)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=f"huge.npz: .*{expected_error}"):
            read_track(path)
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


def test_read_track_unrelated_array_is_not_loaded(tmp_path):
    poses, _ = read_track(write_header_only_track(tmp_path / "a.npz", "pictures", (10**12,), "|u1"))
    assert len(list(poses)) == 3


@pytest.mark.parametrize("change", [{"t": 1.8e9 + TRACK["t"]}, {"lamp_t": [1e300, 1e300]}])
def test_track_times_over_limit_are_rejected(tmp_path, change):
    path = tmp_path / "clock.npz"
    np.savez(path, **TRACK | change)
    with pytest.raises(InputError, match="exceeds the limit of 48 hours"):
        read_track(path)


@pytest.mark.slow
def test_read_track_24_hours_loads(tmp_path):
    t = np.arange(DAY_S * 30) / 30
    xy, score = (np.broadcast_to(np.float32(1), (len(t), 2, 17, *extra_dimensions)) for extra_dimensions in ([2], []))
    path = tmp_path / "day.npz"
    np.savez_compressed(path, t=t, xy=xy, score=score, camera_x=0 * t)
    assert max(poses.t for poses in read_track(path)[0]) == t[-1]


@pytest.mark.parametrize(
    "read_file", [read_timeline, read_lamp_regions, read_call_labels, read_move_labels, read_profile]
)
def test_readers_oversized_text_file_raises(tmp_path, read_file):
    path = tmp_path / "giant"
    with path.open("wb") as file:
        file.truncate(MAX_TEXT_BYTES + 1)
    with pytest.raises(InputError, match="giant: exceeds the limit of 32 MB"):
        read_file(path)

"""Reading, writing and lookup of piste profiles."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from fera_live.cli.profiles import open_profile
from fera_live.core.errors import InputError
from fera_live.core.piste_profile import Profile
from fera_live.formats.profile import read_profile, write_profile
from fera_live.runtime.live.settings import LiveSettings

LAMPS = {"left_on": (0.1, 0.2, 0.3, 0.4), "right_on": (0.5, 0.2, 0.75, 0.4)}
PROFILE = Profile(camera=1, mirror=True, piste=((0, 0.5), (1, 0.5), (1, 0.9), (0.25, 0.9)), lamps=LAMPS)


def test_profile_round_trip_keeps_comments(tmp_path):
    path = tmp_path / "new/piste.toml"
    write_profile(path, PROFILE)
    assert read_profile(path) == PROFILE
    path.write_bytes(("\ufeff# Salle d'été\n" + path.read_text()).replace("\n", "\r\n").encode())
    assert read_profile(path) == PROFILE
    write_profile(path, Profile(swap_lamps=True))
    assert read_profile(path) == Profile(swap_lamps=True)
    assert "# Salle d'été" in path.read_text()
    assert "swap_lamps = true # true if the red lamp" in path.read_text()


def test_profile_mirror_flips_regions():
    assert PROFILE.apply_mirror().piste[3] == (0.75, 0.9)
    assert PROFILE.apply_mirror().lamps["right_on"] == (0.25, 0.2, 0.5, 0.4)


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("mirorr = true", "mirorr"),
        ("mirror = True", "line 1"),
        ("version = 2", "version"),
        ("piste = [[0, 0], [1, 1]]", "four corners"),
        ("piste = [[0, 0], [1, 1], [640, 0], [0, 1]]", "piste"),
        ("[lamps]\nleft_on = [0.1, 0.1, 0.2, 0.2]", "no region for right_on"),
    ],
)
def test_read_profile_invalid_value_names_error(tmp_path, text, expected_error):
    path = tmp_path / "piste.toml"
    path.write_text(text)
    with pytest.raises(InputError, match=rf"piste\.toml: .*{expected_error}"):
        read_profile(path)


def test_profile_lookup_is_separate_per_source(tmp_path):
    def load_profile(source, profile_path=None):
        with open_profile(LiveSettings(source), profile_path) as settings:
            return settings.profile_file.name, settings.profile

    write_profile(tmp_path / "home/fera-live/piste.toml", PROFILE)
    assert load_profile(None) == load_profile(1) == ("piste.toml", PROFILE)
    assert load_profile(0) == ("camera-0.toml", Profile())
    streams = [f"rtsp://club:secret@camera.test/a?key=secret&channel={channel}" for channel in (1, 2)]
    names, profiles = zip(*map(load_profile, [Path("monday/pool 3.mov"), Path("friday/pool 3.mov"), *streams]))
    assert [name[:-14] for name in set(names)].count("rtsp-camera-test") == 2
    assert len(set(names)) == 4
    assert profiles == (Profile(),) * 4
    write_profile(tmp_path / "own.toml", PROFILE)
    assert load_profile(3, tmp_path / "own.toml") == ("own.toml", replace(PROFILE, camera=3))

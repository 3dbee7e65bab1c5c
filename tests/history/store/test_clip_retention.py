"""Clip expiry under clock errors, and deletion for disk space under false free-space readings."""

import os
import shutil
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from fera_live.core.clock import Timestamp
from fera_live.history.store import clip_retention, queries
from fera_live.history.store.clock_jumps import DAY_S
from fera_live.history.store.database import Store
from tests.support.piste_driver import PisteDriver

RUN = "20260101-120000-abcdef"
MB = 10**6


class RetentionEnvironment:
    """A store with a fake wall clock, in days from today, and a fake disk whose free space tracks the clip sizes."""

    def __init__(self, directory, monkeypatch):
        self.store = Store(directory)
        self.day = 0
        self.capacity_bytes = 10**12
        self.false_readings = iter(())
        self._today = time.time()
        monkeypatch.setattr(time, "time", lambda: self._today + self.day * DAY_S)
        monkeypatch.setattr(shutil, "disk_usage", self._read_disk_usage)
        self.run_retention(0)

    @property
    def clip_names(self):
        return {path.stem.removeprefix(f"{RUN}-") for path in self.store.clip_directory.iterdir()}

    def add_clip(self, name, age_days=0, size_bytes=6 * MB):
        path = self.store.get_clip_path(RUN, name)
        with path.open("wb") as file:
            file.truncate(size_bytes)  # sparse
        os.utime(path, (0, time.time() - age_days * DAY_S))

    def run_retention(self, day):
        """Set the clock to `day`, enforce retention, and return the names of the remaining clips."""
        self.day = day
        clip_retention.enforce_retention(self.store)
        return self.clip_names

    def set_deficit(self, deficit_bytes):
        self.capacity_bytes = self._sum_clip_sizes() + clip_retention.MIN_FREE_BYTES - deficit_bytes

    def _sum_clip_sizes(self):
        return sum(path.stat().st_size for path in self.store.clip_directory.iterdir())

    def _read_disk_usage(self, _):
        return SimpleNamespace(free=next(self.false_readings, self.capacity_bytes - self._sum_clip_sizes()))


@pytest.fixture
def environment(tmp_path, monkeypatch):
    return RetentionEnvironment(tmp_path, monkeypatch)


def add_old_clips(environment, clip_count=100):
    """Add clips aged 21 days (clip 0) down to 1 day, and return their names."""
    for index in range(clip_count):
        environment.add_clip(index, 21 - 20 * index / clip_count)
    return environment.clip_names


def test_retention_expired_clip_is_removed_and_reported_and_touch_is_kept(tmp_path, caplog):
    piste = PisteDriver(tmp_path)
    store = piste.store
    original = piste.add_recorded_touch()
    clip_retention.enforce_retention(store)
    other_file = store.clip_directory / "holiday.mp4"
    other_file.touch()
    for path in (store.clip_directory / original.clip, other_file):
        os.utime(path, (0, time.time() - 31 * DAY_S))
    clip_retention.enforce_retention(store)
    assert list(store.clip_directory.iterdir()) == [other_file]
    (stored,) = queries.read_bout(store, piste.view.bout.id).touches
    assert stored.clip is None
    assert stored.suggestion == original.suggestion
    (removal,) = clip_retention.read_retention_report(store).removals
    assert removal.reason == "expired"
    assert removal.retention_days == 30
    assert removal.clip_count == 1
    assert "removed 1 clips" in caplog.text
    assert "video is kept for 30 days" in caplog.text


@pytest.mark.parametrize("interval_days", [1, 7])
def test_retention_regular_use_removes_clip_at_first_start_after_expiry(environment, interval_days):
    environment.add_clip("a", 0.1)
    removal_day = next(day for day in range(0, 99, interval_days) if not environment.run_retention(day))
    assert 30 <= removal_day < 30 + interval_days


@pytest.mark.parametrize(("retention_days", "weekdays"), [(1, [0]), (7, [0]), (7, [0, 3]), (7, [0, 1, 2]), (14, [0])])
def test_retention_weekly_use_with_short_period_is_not_deferred(environment, retention_days, weekdays):
    clip_retention.set_retention_days(environment.store, retention_days)
    for day in (day for day in range(1, 70) if day % 7 in weekdays):
        ages = [day - int(name) for name in environment.run_retention(day)]
        if day >= 14:  # the first weekly gap is treated as a clock jump
            assert max(ages, default=0) < retention_days
        environment.add_clip(day, 0.1)


def test_retention_clip_recorded_with_clock_ahead_expires_after_correction(environment):
    environment.run_retention(3650)
    environment.add_clip("misdated")
    assert all(environment.run_retention(day) for day in range(1, 31))
    assert environment.run_retention(32) == set()


def test_retention_unlimited_days_removes_nothing(environment):
    clip_retention.set_retention_days(environment.store, None)
    environment.add_clip("a")
    assert all(environment.run_retention(day) for day in range(0, 500, 5))


@pytest.mark.parametrize("error_days", [9, 31, 400, 36500])
def test_retention_clock_ahead_for_days_removes_nothing(environment, error_days, caplog):
    expected = add_old_clips(environment)
    for day in (0, 0.01, 1, 2, 3):  # a tournament, with restarts
        assert environment.run_retention(error_days + day) == expected
    assert clip_retention.read_retention_report(environment.store).held_clip_count > 0
    assert "the clock has jumped ahead" in caplog.text
    assert environment.run_retention(4) == expected
    assert clip_retention.read_retention_report(environment.store).held_clip_count == 0
    assert environment.run_retention(9.1) == expected - {"0"}


def test_retention_released_store_first_opened_with_clock_ahead_removes_nothing(tmp_path, monkeypatch):
    directory = shutil.copytree(Path(__file__).parents[2] / "golden/6e8a264/store", tmp_path / "store")
    with Store(directory) as store:
        clip_retention.set_retention_days(store, 30)
        last_use = store.query_scalar("SELECT max(changed) FROM bouts")
        expected = sorted(store.clip_directory.iterdir())
        assert expected
        for clip in expected:
            os.utime(clip, (last_use, last_use))
        monkeypatch.setattr(time, "time", lambda: last_use + 31 * DAY_S)
        clip_retention.enforce_retention(store)
        assert sorted(store.clip_directory.iterdir()) == expected


def test_retention_long_absence_removes_clips_once_date_is_confirmed(environment):
    environment.add_clip("a")
    assert [bool(environment.run_retention(day)) for day in (60, 67, 74)] == [True, True, False]


def test_retention_unconfirmed_jump_does_not_extend_later_clips(environment):
    clip_retention.set_retention_days(environment.store, 1)
    environment.run_retention(60)
    environment.add_clip("a")
    assert environment.run_retention(61.5) == set()


@pytest.mark.parametrize("error_days", [40, 365 * 8, 365 * 56])
def test_retention_clip_recorded_with_clock_behind_gets_full_period_after_correction(environment, error_days):
    environment.add_clip("earlier")
    environment.run_retention(-error_days)
    environment.add_clip("misdated")
    assert all(environment.run_retention(day) == {"earlier", "misdated"} for day in range(1, 30))
    assert environment.run_retention(32) == set()


def test_retention_clip_of_live_run_dated_before_its_start_is_kept(environment):
    environment.add_clip("a", 40)  # the clock was behind only between two retention passes
    clip_retention.enforce_retention(environment.store, Timestamp.from_current_time(), RUN)
    assert environment.run_retention(1) == {"a"}


def test_retention_low_disk_removes_just_enough_oldest_clips(environment, caplog):
    expected = add_old_clips(environment) - {"0", "1"}
    environment.set_deficit(10 * MB)
    assert environment.run_retention(0) == expected
    (removal,) = clip_retention.read_retention_report(environment.store).removals
    assert removal.reason == "low_disk"
    assert removal.clip_count == 2
    assert removal.size_bytes == 12 * MB
    assert "less than 2 GB was free" in caplog.text


@pytest.mark.parametrize("deficit_bytes", [100 * MB, 2000 * MB])
def test_retention_low_disk_margin_unreachable_removes_nothing(environment, deficit_bytes):
    expected = add_old_clips(environment)
    environment.set_deficit(deficit_bytes)
    assert environment.run_retention(0) == expected
    assert environment.run_retention(1) == expected


def test_retention_one_false_disk_reading_removes_nothing(environment):
    expected = add_old_clips(environment)
    environment.false_readings = iter([clip_retention.MIN_FREE_BYTES - 30 * MB])
    assert environment.run_retention(0) == expected


def test_retention_stuck_disk_reading_stops_after_probe(environment):
    add_old_clips(environment)
    environment.false_readings = iter(lambda: clip_retention.MIN_FREE_BYTES - MB, None)
    assert [len(environment.run_retention(minute / 1440)) for minute in range(5)] == [96] * 5


def test_retention_other_program_filling_disk_removes_at_most_10_percent_daily(environment):
    add_old_clips(environment)
    for minute in range(30):
        environment.set_deficit(10 * MB)
        environment.run_retention(minute / 1440)
    assert len(environment.clip_names) == 90


def test_retention_full_disk_replaces_old_clips_and_keeps_recent_ones(environment):
    add_old_clips(environment, 20)
    environment.set_deficit(0)
    for index in range(25):
        environment.add_clip(f"new{index}")
        environment.run_retention(index / 1440)
    assert environment.clip_names == {f"new{index}" for index in range(25)}

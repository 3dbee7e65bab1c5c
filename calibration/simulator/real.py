"""Measures the real tracks and timelines."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from calibration.datasets import read_csv_rows, read_training_labels
from calibration.simulator.measures import ActionInterval, StatisticSample, measure_poses, measure_timeline
from fera_live.formats.track import read_track

SABRE_FPS = 25
SABRE_ACTIONS = {"ATTACK_LUNGE": "lunge", "DEFENSE_PARRY": "parry", "ATTACK_BEAT": "beat"}


def measure_sabre(data_directory: Path) -> Iterator[StatisticSample]:
    yield from measure_tracks(data_directory / "sabre-calls")
    timelines = defaultdict(list)
    for row in read_csv_rows(data_directory / "timelines/sabre/parsed_actions.csv"):
        if action := SABRE_ACTIONS.get(row["action"].rstrip("_12345")):
            start, end = int(row["start_frame"]) / SABRE_FPS, (int(row["end_frame"]) + 1) / SABRE_FPS
            timelines[row["source_id"], row["clip_id"], row["fencer"]].append(ActionInterval(start, end, action))
    for intervals in timelines.values():
        yield from measure_timeline(intervals)


def measure_foil_timelines(data_directory: Path) -> Iterator[StatisticSample]:
    timelines = defaultdict(list)
    for path in sorted(data_directory.glob("timelines/foil/*_intervals.csv")):
        for row in read_csv_rows(path):
            for action in {row["footwork"], row["blade"]} & {"advance", "retreat", "lunge", "parry"}:
                timelines[path, row["fencer"]].append(ActionInterval(float(row["start"]), float(row["end"]), action))
    for intervals in timelines.values():
        yield from measure_timeline(intervals)


def measure_tracks(directory: Path) -> Iterator[StatisticSample]:
    """Measure each track up to its first lamp, after which many tracks have spurious speed peaks."""
    for row in read_training_labels(directory):
        poses, touches = read_track(directory / row["file"])
        yield from measure_poses([pose for pose in poses if all(pose.t <= touch.time_s for touch in touches)])

"""Scores the estimate of an overlay's delay on real broadcasts: python -m benchmarks.timing DATA"""

import csv
import json
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import typer

from fera_live.analysis.timing.estimator import DelayEstimator
from fera_live.analysis.timing.measurement import measure_by_buzzer
from fera_live.analysis.timing.recording import estimate_delays, read_available_tones
from fera_live.bus.messages import Frame, Touch
from fera_live.core.fencing import SIDES
from fera_live.core.piste_profile import LampRegions
from fera_live.formats.lamp_regions import read_lamp_regions
from fera_live.sources.camera.video_reader import VideoReader

TOLERANCE_S = 0.15
OVERLAY_TOP = 0.8  # of the frame's height, in the sabre videos
# From the data's model-labelled notes. 0.15 stands for "0.1 to 0.2 s".
CLIP_DELAYS_S = {
    "foil-013fc4.mp4": -0.48,
    "sabre-7bab2a.mp4": -0.47,
    "sabre-b0ade9.mp4": -0.23,
    "sabre-d69a89.mp4": -0.2,
    "sabre-4cc2ae.mp4": 0.15,
    "sabre-938027.mp4": 0.15,
    "sabre-cbb6ba.mp4": 0.15,
    "sabre-f5d14a.mp4": 0.15,
}
FOIL_TOUCHES = {
    "foil-1.mp4": Touch.from_hits({"left": ("off_target", 3.0), "right": ("on", 3.0)}),
    "foil-2.mp4": Touch.from_hits({"left": ("on", 3.0), "right": ("on", 3.28)}),
    "foil-3.mp4": Touch.from_hits({"left": ("off_target", 3.0), "right": ("on", 3.0)}),
}


def read_labelled_touches(data: Path) -> Iterator[tuple[Path, Touch, LampRegions, float]]:
    """Yield each video with its touch, its lamp regions and its labelled delay."""
    for name, touch in FOIL_TOUCHES.items():
        yield data / "foil-videos" / name, touch, read_lamp_regions(data / "foil-videos/lamps.json"), -0.5
    clips = json.loads((data / "clips/clips.json").read_text())
    for name, delay_s in CLIP_DELAYS_S.items():
        label = clips[name]["touches"][-1]
        touch = Touch.from_hits({side: (label[side], label[f"{side}_t"]) for side in SIDES if label[side] != "none"})
        yield data / "clips" / name, touch, clips[name]["lamp_regions"], delay_s


def delay_overlay(frames: list[Frame], lag_s: float) -> Iterator[Frame]:
    """Yield `frames` with the overlay's rows `lag_s` late. The scene freezes on its last frame meanwhile."""
    interval_s = frames[1].t - frames[0].t
    lag_count = round(lag_s / interval_s)
    top = round(OVERLAY_TOP * len(frames[0].pixels))
    for index in range(len(frames) + lag_count):
        scene = frames[min(index, len(frames) - 1)]
        overlay = frames[max(0, index - lag_count)]
        yield Frame(index * interval_s, np.vstack([scene.pixels[:top], overlay.pixels[top:]]), scene.size)


def score_sabre_videos(directory: Path) -> None:
    """Score each video separately, with an added overlay lag of 0 and 0.5 s. Their own lag is at most 0.1 s."""
    regions = read_lamp_regions(directory / "lamps.json")
    outcomes = {0.0: Counter[str](), 0.5: Counter[str]()}
    frame_ms = []
    touch_ms = []
    for row in csv.DictReader((directory / "labels.csv").read_text().splitlines()):
        frames = list(VideoReader(directory / row["file"]).read_frames())
        for lag_s, counts in outcomes.items():
            touch = Touch.from_hits({side: ("on", float(row[f"{side}_lamp_s"]) + lag_s) for side in SIDES})
            estimator = DelayEstimator(regions, list)
            for frame in delay_overlay(frames, lag_s):
                start_s = time.thread_time()
                estimator.add_frame(frame)
                frame_ms.append(1000 * (time.thread_time() - start_s))
            start_s = time.thread_time()
            estimator.measure_touch(touch)
            touch_ms.append(1000 * (time.thread_time() - start_s))
            delay_s = estimator.estimate_delay(touch)
            counts["no delay" if delay_s == 0 else "correct" if abs(delay_s + lag_s) <= TOLERANCE_S else "wrong"] += 1
    for lag_s, counts in outcomes.items():
        typer.echo(f"sabre videos, overlay {lag_s} s late: {dict(counts.most_common())}")
    typer.echo(f"median CPU time: {np.median(frame_ms):.2f} ms a frame, {np.median(touch_ms):.0f} ms a touch")


def main(data: Path) -> None:
    for video, touch, regions, expected_s in read_labelled_touches(data):
        delay_s = estimate_delays(video, [touch], regions)[0].delay_s
        buzzer = measure_by_buzzer(touch, read_available_tones(video))
        buzzer_text = f"{buzzer.delay_s:+.2f}" if buzzer else "none"
        typer.echo(f"{video.name}: labelled {expected_s:+.2f}, estimated {delay_s:+.2f}, buzzer alone {buzzer_text}")
    score_sabre_videos(data / "sabre-videos")


if __name__ == "__main__":
    typer.run(main)

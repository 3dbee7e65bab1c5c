"""Renders labelled bouts in which blade actions decide most phrases: python -m benchmarks.blade_bouts DIRECTORY"""

import csv
from itertools import repeat
from pathlib import Path

import av
import numpy as np
import typer

from benchmarks.blade_scripts import BEAT_SCRIPTS, LINE_SCRIPTS
from fera_live.core.process import create_process_pool
from fera_live.formats.call_labels import LABELS_FILE_NAME
from fera_live.history.recorder.video_buffer import TIME_BASE, to_video_frame
from fera_live.sources.simulator import phrase_scripts
from fera_live.sources.simulator.bout import SimulatedBout, simulate_bout
from fera_live.sources.simulator.camera import FRAME_SIZE, SimulatedCamera
from fera_live.sources.simulator.render import render_bout

# These give the skeleton branch learnable examples, so its errors on blade phrases are not due to a lack of training.
PLAIN_SCRIPTS = (
    phrase_scripts.perform_attack,
    phrase_scripts.perform_marching_attack,
    phrase_scripts.perform_attack_on_preparation,
    phrase_scripts.perform_parry_riposte,
)
BEFORE_S = 2.5
AFTER_S = 0.4


def simulate_blade_bout(seed: int) -> tuple[SimulatedBout, SimulatedCamera]:
    """Return a bout of two beat phrases, one line phrase and one plain phrase, with random fencers and camera."""
    rng = np.random.default_rng([seed, 2])
    scripts = [group[rng.integers(len(group))] for group in (BEAT_SCRIPTS, BEAT_SCRIPTS, LINE_SCRIPTS, PLAIN_SCRIPTS)]
    camera = SimulatedCamera.sample_random(rng)._replace(
        view_width=rng.uniform(7.5, 10), follow_gain=rng.uniform(0.7, 1)
    )
    return simulate_bout(seed, [scripts[index] for index in rng.permutation(len(scripts))], fps=25), camera


def write_bout_video(seed: int, directory: Path) -> list[tuple[object, ...]]:
    """Render the frames from `BEFORE_S` before each touch to `AFTER_S` after it. Return (file, time_s, label) rows."""
    bout, camera = simulate_blade_bout(seed)
    name = f"bout-{seed}.mp4"

    def is_skipped(t: float) -> bool:
        return t > 0 and not any(-BEFORE_S <= t - phrase.touch.time_s <= AFTER_S for phrase in bout.phrases)

    with av.open(directory / name, "w") as video:
        stream = video.add_stream("libx264", 25, {"preset": "ultrafast", "tune": "zerolatency", "crf": "24"})
        stream.codec_context.width, stream.codec_context.height = FRAME_SIZE
        stream.codec_context.time_base = TIME_BASE
        for frame in render_bout(bout, camera, is_skipped):
            video.mux(stream.encode(to_video_frame(frame.pixels, frame.t)))
        video.mux(stream.encode())
    return [(name, round(phrase.touch.time_s, 3), phrase.priority) for phrase in bout.phrases]


def main(directory: Path, bouts: int = 150, first_seed: int = 0) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    with create_process_pool(2) as pool, (directory / LABELS_FILE_NAME).open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["file", "time_s", "label"])
        for rows in pool.map(write_bout_video, range(first_seed, first_seed + bouts), repeat(directory)):
            writer.writerows(rows)


if __name__ == "__main__":
    typer.run(main)

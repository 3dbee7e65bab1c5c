"""Times the moves stage for both fencers on one core, against FERA's unbatched loop: python -m benchmarks.moves"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, islice
from pathlib import Path

import numpy as np
import torch
import typer
from msgspec.structs import replace

from engines.moves.encoders import build_fera_mdt_mean_only
from fera_live.analysis.model_selection.paths import SHIPPED_MOVES
from fera_live.analysis.moves.features import compute_features
from fera_live.analysis.moves.motion import compute_motion, iterate_motion_steps
from fera_live.analysis.moves.network import WindowScorer
from fera_live.analysis.moves.recogniser import recognise_moves
from fera_live.analysis.moves.windows import PAPER_WINDOW_CONFIG
from fera_live.bus.messages import Poses
from fera_live.core.fencing import MOVES
from fera_live.core.types import Array
from fera_live.formats.track import read_track
from fera_live.learning.moves.export import load_network, to_move_model
from fera_live.runtime import stage_factory
from fera_live.sources.simulator.bout import simulate_bout
from fera_live.sources.simulator.camera import SimulatedCamera, simulate_poses

FPS = 30


def loop_poses(bout_poses: list[Poses]) -> Iterator[Poses]:
    return (replace(bout_poses[frame % len(bout_poses)], t=frame / FPS) for frame in count())


def find_window_lengths(rows: Array) -> Iterator[int]:
    """Yield, per start index in `rows`, the shortest window length at which any move reaches its threshold."""
    scorer = to_move_model(load_network(SHIPPED_MOVES)).scorer
    thresholds = stage_factory.load_move_network(SHIPPED_MOVES).thresholds
    for start in range(len(rows)):
        windows = (rows[start : start + length] for length in PAPER_WINDOW_CONFIG.lengths)
        confident = (len(window) for window in windows if (_score_window(scorer, window) >= thresholds).any())
        yield next(confident, PAPER_WINDOW_CONFIG.lengths[-1])


def run_paper_loop(poses: list[Poses], max_lengths: list[list[int]]) -> None:
    """Run FERA 4.5 on FERA-MDT in torch, one window per call. The weights are random, which does not affect timing."""
    scorer = to_move_model(build_fera_mdt_mean_only().eval()).scorer
    for rows, lengths in zip(compute_features(compute_motion(poses)), max_lengths):
        for start, max_length in enumerate(lengths):
            for length in range(1, max_length + 1):
                _score_window(scorer, rows[start : start + length])


def _score_window(scorer: WindowScorer, window: Array) -> Array:
    return scorer(window[None], np.ones((1, len(window)), np.float32), np.array([[0, len(window)]]))[0, 0, : len(MOVES)]


def measure_frame_time_ms(job: Callable[[list[Poses]], object], poses: list[Poses]) -> float:
    start_s = time.process_time()
    job(poses)
    return 1000 * (time.process_time() - start_s) / len(poses)


def main(track: Path | None = None, minutes: int = 30) -> None:
    """Loop `--track`, which must be at 30 fps, or by default a simulated bout."""
    torch.set_num_threads(1)
    bout_poses = (
        list(read_track(track)[0])
        if track
        else simulate_poses(simulate_bout(900_000), SimulatedCamera(), np.random.default_rng(0), 0.5)
    )
    stream = loop_poses(bout_poses)
    stage = stage_factory.create_moves_stage()
    first_minute = list(islice(loop_poses(bout_poses), 60 * FPS))

    def run_live_stage(poses: list[Poses]) -> None:
        for pose in poses:
            list(stage.handle_message(pose))

    live_ms = [measure_frame_time_ms(run_live_stage, list(islice(stream, 60 * FPS))) for _ in range(minutes)]
    drift = f"{live_ms[0]:.2f} in the first minute, {live_ms[-1]:.2f} in the last"
    typer.echo(f"Live: {np.median(live_ms):.2f} ms a frame; {drift}")
    offline_ms = measure_frame_time_ms(
        lambda poses: recognise_moves(stage_factory.load_move_network(SHIPPED_MOVES), iterate_motion_steps(poses)),
        first_minute,
    )
    typer.echo(f"Offline: {offline_ms:.2f} ms a frame")
    early_stop_lengths = [list(find_window_lengths(rows)) for rows in compute_features(compute_motion(first_minute))]
    for name, max_lengths in (
        ("stopping when confident", early_stop_lengths),
        ("trying every length", np.full_like(early_stop_lengths, 40).tolist()),
    ):
        paper_ms = measure_frame_time_ms(partial(run_paper_loop, max_lengths=max_lengths), first_minute)
        summary = f"{paper_ms:.1f} ms a frame, {paper_ms / live_ms[0]:.0f} times the live stage's on that minute"
        typer.echo(f"The paper's loop, {name} ({np.mean(max_lengths):.1f} a start): {summary}")


if __name__ == "__main__":
    typer.run(main)

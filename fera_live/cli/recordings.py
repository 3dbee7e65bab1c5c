"""`moves` and `track`: print a recording's moves, or save its poses."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fera_live.cli import options
from fera_live.cli.output import ErrorCollector, add_video_task, create_progress, print_moves
from fera_live.core.errors import InputError
from fera_live.core.fencing import Timeline
from fera_live.formats.figure import check_figure_path

if TYPE_CHECKING:
    from fera_live.runtime.offline import RecordingAnalyzer

MAX_PLOTTED_INPUTS = 40


def list_moves(
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT...", help="Videos or tracks (.npz).")],
    plot: Annotated[
        Path | None, typer.Option(metavar="OUT.png", help="Also draw the timelines, as PNG, SVG or PDF.")
    ] = None,
    slow_motion: options.SlowMotion = None,
    models: options.Models = None,
    jsonl: options.Jsonl = False,
) -> None:
    """List each fencer's moves."""
    from fera_live.runtime.input_clock import read_input_clock
    from fera_live.sources.camera.recording import VideoPath

    if plot:
        check_figure_path(plot)
    if plot and len(inputs) > MAX_PLOTTED_INPUTS:
        raise InputError(f"--plot: accepts at most {MAX_PLOTTED_INPUTS} inputs, not {len(inputs)}")
    timelines: list[tuple[str, Timeline]] = []

    try:
        with ErrorCollector() as errors, _open_analyzer(models) as analyzer:
            for name in inputs:
                with errors.collect_errors():
                    path = VideoPath(name, slow_motion=slow_motion)
                    clock = read_input_clock(path)
                    timeline = clock.to_player_timeline(analyzer.recognise_moves(path))
                    print_moves(name, timeline, jsonl)
                    if plot:
                        timelines.append((name, timeline))
    finally:
        if plot and timelines:
            from fera_live.cli.moves_plot import plot_moves

            plot_moves(timelines, plot)


def track_video(
    video: Path,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="OUT.npz", help="The track to write.")],
    slow_motion: options.SlowMotion = None,
    models: options.Models = None,
) -> None:
    """Save both fencers' poses from a video."""
    from fera_live.formats.track import write_track
    from fera_live.sources.camera.recording import VideoPath

    # This check also prevents a mistyped --output from overwriting the video.
    if output.suffix.lower() != ".npz":
        raise InputError(f"{output}: a track's name must end in .npz")
    if video.suffix.lower() == ".npz":
        raise InputError(f"{video}: is a track already, not a video")
    with _open_analyzer(models) as analyzer:
        write_track(output, analyzer.estimate_poses(VideoPath(video, slow_motion=slow_motion)))


@contextlib.contextmanager
def _open_analyzer(models: Path | None) -> Iterator[RecordingAnalyzer]:
    from fera_live.runtime.offline import RecordingAnalyzer

    with create_progress() as progress:
        yield RecordingAnalyzer(models, add_video_task(progress))

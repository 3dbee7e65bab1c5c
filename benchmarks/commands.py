"""Times whole commands, start-up included, on short and long videos of several sizes.

python -m benchmarks.commands CLIP.mp4 MODELS LAMPS.json TOUCH_SECONDS [--minutes 30]

The clip has a touch at TOUCH_SECONDS. A long video repeats that touch at an interval of `--every` seconds. MODELS
may be `built-in`. `--whole` lists the commands to run on the long videos, which is slow.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import typer
from websockets.sync.client import connect

from benchmarks.clips import loop_clip, resample_clip
from fera_live.core.process import create_process_pool

COMMAND = [sys.executable, "-m", "fera_live"]
HEADLESS_OPTIONS = ["--no-browser", "--host", "127.0.0.1", "--duration", "0"]
SIZES = {"360p30": (360, 30), "720p30": (720, 30), "1080p60": (1080, 60)}  # (height, fps)


def time_command(label: str, *arguments: object) -> None:
    """Print the command's wall time, peak RSS and count of stdout lines."""
    command = [*COMMAND, *map(str, arguments)]
    start_s = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        line_count = sum(1 for _ in process.stdout or ())
        _, status, usage = os.wait4(process.pid, 0)
    elapsed_s = time.perf_counter() - start_s
    failure_text = " FAILED" if status else ""
    typer.echo(f"{label:44}{elapsed_s:8.2f} s{usage.ru_maxrss / 1e3:6.0f} MB{line_count:6} lines{failure_text}")


def time_first_frame(label: str, *arguments: object) -> None:
    """Print a live command's time to its first preview image, and to its "Ready" line."""
    command = [*COMMAND, *map(str, arguments), *HEADLESS_OPTIONS]
    start_s = time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        for line in process.stderr or ():
            if url_match := re.match(r"On this machine: http(\S+)", line):
                with connect(f"ws{url_match[1]}live", proxy=None) as websocket:
                    websocket.send("small")
                    next(message for message in websocket if isinstance(message, bytes))
                    first_frame_s = time.perf_counter() - start_s
            elif line.startswith("Ready"):
                ready_s = time.perf_counter() - start_s
                typer.echo(f"{label:44}{first_frame_s:8.2f} s to a frame, {ready_s:.2f} s to ready")


def main(
    clip: Path,
    models: Path,
    lamps: Path,
    touch_s: float,
    minutes: float = 30,
    every: float = 20,
    sizes: str = "",
    whole: str = "analyze track moves",
) -> None:
    with tempfile.TemporaryDirectory() as temp_directory:
        os.environ |= dict.fromkeys(("XDG_DATA_HOME", "XDG_CONFIG_HOME"), temp_directory)
        short_video, segment_video, long_video, track = (
            Path(temp_directory, name) for name in ("short.mp4", "segment.mp4", "long.mp4", "out.npz")
        )
        pose_options = ("--models", models)
        call_options = (*pose_options, "--lamps", lamps)
        time_command("--help", "--help")
        time_first_frame("demo", "demo")
        for size in sizes.split() or SIZES:
            # In worker processes, because a forked command's peak RSS would include what this process had allocated.
            with create_process_pool(2) as pool:
                futures = [
                    pool.submit(resample_clip, clip, path, *SIZES[size], touch_s, duration_s)
                    for path, duration_s in ((short_video, 3), (segment_video, every))
                ]
                for future in futures:
                    future.result()
            time_first_frame(f"run, {size}", "run", "--source", short_video, *pose_options)
            time_command(f"analyze --lamps, 3 s of {size}", "analyze", short_video, *call_options)
            time_command(f"track, 3 s of {size}", "track", short_video, "-o", track, *pose_options)
            time_command(f"moves, 3 s of {size}", "moves", short_video, *pose_options)
            loop_clip(segment_video, long_video, 60 * minutes)
            if "analyze" in whole:
                time_command(f"analyze --lamps, {minutes:g} min of {size}", "analyze", long_video, *call_options)
            if "track" in whole:
                time_command(f"track, {minutes:g} min of {size}", "track", long_video, "-o", track, *pose_options)
            if "moves" in whole:
                time_command(f"moves, {minutes:g} min of {size}", "moves", long_video, *pose_options)


if __name__ == "__main__":
    typer.run(main)

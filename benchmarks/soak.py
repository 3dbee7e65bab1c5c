"""Soak test of `fera-live run` on rendered bouts: memory drift, latency drift, and missed or duplicated touches.

python -m benchmarks.soak --hours 1 [--plot OUT.png]    720p at 30 fps, with the built-in models
python -m benchmarks.soak --hours 8 --speed 10          180p at 10 fps, with the simulator's poses
python -m benchmarks.soak --hours 0.02 --faults 3       then kills and suspends each process, and times its recovery
"""

import json
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import psutil

from benchmarks import looped_bout
from benchmarks.looped_bout import FAST_FPS, render_looped_bout
from benchmarks.referee_client import RefereeClient, run_with_referee
from fera_live.core.fencing import Lamp, Side
from fera_live.core.types import Array
from fera_live.history.store.database import Store
from fera_live.runtime.live.processes import PROCESSES
from fera_live.sources.simulator.render import LAMP_REGIONS

SAMPLE_COUNT = 200
SEGMENT_COUNT = 10  # one median is printed per segment of the run, to separate a trend from noise
FAULT_INTERVAL_S = 8


def main(hours: float = 1, speed: float = 1, faults: int = 0, plot: Path | None = None) -> None:
    duration_s = 3600 * hours
    with tempfile.TemporaryDirectory() as directory:
        video, lamps, store, profile = (
            Path(directory, file_name) for file_name in ("day.mp4", "lamps.json", "store", "piste.toml")
        )
        lamps.write_text(json.dumps(LAMP_REGIONS))
        margin_s = speed * (20 + 2 * faults * len(PROCESSES) * FAULT_INTERVAL_S)
        height, fps = (720, 30) if speed == 1 else (180, FAST_FPS)
        truth = render_looped_bout(video, duration_s + margin_s, height, fps)
        module = "fera_live" if speed == 1 else looped_bout.__name__
        options = "--source", video, "--lamps", lamps, "--store", store, "--profile", profile, "--speed", speed
        with run_with_referee(module, *options, "--models=built-in") as referee:
            memory = []
            control_ms = []
            for due_s in np.linspace(0, duration_s / speed, SAMPLE_COUNT + 1)[1:]:
                time.sleep(max(0, referee.start_time_s + due_s - time.perf_counter()))
                memory.append(
                    {name: _get_private_memory_mb(worker) for name, worker in referee.find_processes().items()}
                )
                control_ms.append(_measure_fixed_work_ms())
            time.sleep(3)
            restart_count = sum("restarting" in line for line in referee.stderr_lines)
            outages = {
                (name, fault): [_measure_outage_s(referee, name, fault) for _ in range(faults)]
                for fault in ("kill", "suspend") * bool(faults)
                for name in PROCESSES
            }
            elapsed_s = speed * (time.perf_counter() - referee.start_time_s - 3)
            time.sleep(1)
        last_line = referee.stderr_lines[-1].rstrip()
        print(f"{hours:g} h at {speed:g}x, with {restart_count} restarts. Last line of stderr: {last_line}")
        expected_touches = {t: touch_lamps for t, touch_lamps in truth.items() if t < elapsed_s}
        print(_summarize_touches(store, expected_touches, elapsed_s))
    delays = np.array(
        [(t, 1000 * (shown_s - t / speed)) for t, shown_s in referee.call_times_s.items() if t < duration_s]
    )
    total = np.array([sum(sample.values()) for sample in memory])
    _print_drift("first lamp to call, ms", delays[:, 1])
    print(f"    p95 {np.percentile(delays[:, 1], 95):.0f}, max {delays[:, 1].max():.0f}, n {len(delays)}")
    _print_drift("fixed workload, ms", np.array(control_ms))
    _print_drift("all processes, MB", total)
    for process in memory[-1]:
        _print_drift(f"    {process}", np.array([sample[process] for sample in memory if process in sample]))
    for (process, fault), times in outages.items():
        print(f"{process} recovers from {fault} in {', '.join(f'{outage_s:.2f}' for outage_s in times)} s")
    if plot:
        _plot_run(plot, hours, total, delays)


def _get_private_memory_mb(process: psutil.Process) -> float:
    """Return RSS less shared pages, where those are reported. The kernel reclaims them, which would mask a leak."""
    memory = process.memory_info()
    return (memory.rss - getattr(memory, "shared", 0)) / 1e6


def _measure_fixed_work_ms() -> float:
    """Return the CPU time of a fixed workload, as a control for thermal throttling or a shared host."""
    start_s = time.thread_time()
    sum(number * number for number in range(200_000))
    return 1000 * (time.thread_time() - start_s)


def _measure_outage_s(referee: RefereeClient, name: str, fault: str) -> float:
    """Apply `fault` to process `name`. Return the time until the view has reported it as a problem and cleared it."""
    getattr(referee.find_processes()[name], fault)()
    start_s = time.perf_counter()
    for is_reported in (False, True):
        while (name in referee.problems) == is_reported and time.perf_counter() - start_s < FAULT_INTERVAL_S:
            time.sleep(0.005)
    outage_s = time.perf_counter() - start_s
    time.sleep(FAULT_INTERVAL_S - min(outage_s, FAULT_INTERVAL_S))
    return outage_s


def _summarize_touches(store_directory: Path, truth: dict[float, dict[Side, Lamp]], until_s: float) -> str:
    """Match the stored touches up to `until_s` to `truth`, within 0.2 s, and return a line of counts."""
    times = np.array(list(truth))
    counts = Counter[str]()
    matched_times = set()
    with Store(store_directory) as store:
        for row in store.execute("SELECT * FROM touches WHERE time_s < ?", until_s + 0.1):
            nearest = float(times[np.abs(times - row["time_s"]).argmin()])
            if abs(nearest - row["time_s"]) > 0.2 or nearest in matched_times:
                counts["extra"] += 1
                continue
            matched_times.add(nearest)
            counts["with correct lamps"] += json.loads(row["lamps"]) == truth[nearest]
            counts["called"] += bool(row["call"])
            counts["not abstained on"] += bool(row["suggested"])
            counts["decided"] += bool(row["decided"])
            counts["with a replay"] += store.get_clip_path(row["run"], row["id_in_run"]).is_file()
    extra_count = counts.pop("extra", 0)
    details = ", ".join(f"{count} {label}" for label, count in counts.items())
    return f"{len(matched_times)} of {len(truth)} touches, and {extra_count} extra: {details}"


def _print_drift(title: str, values: Array) -> None:
    medians = [float(np.median(segment)) for segment in np.array_split(values, min(SEGMENT_COUNT, len(values)))]
    print(f"{title}: {' '.join(f'{median:.1f}' for median in medians)} ({medians[-1] / medians[0] - 1:+.1%})")


def _plot_run(path: Path, hours: float, memory: Array, delays: Array) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4), layout="constrained")
    memory_axes, delay_axes = figure.subplots(2, sharex=True)
    memory_axes.plot(np.linspace(0, hours, len(memory)), memory)
    memory_axes.set(ylabel="memory, MB", ylim=(0, 1.2 * memory.max()))
    delay_axes.plot(delays[:, 0] / 3600, delays[:, 1], ".", markersize=2)
    delay_axes.set(xlabel="hours of fencing", ylabel="lamp to call, ms", ylim=(0, None))
    figure.savefig(path)


if __name__ == "__main__":
    import typer

    typer.run(main)

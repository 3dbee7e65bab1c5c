"""Formats a `BenchmarkResult` as terminal tables or as a plot."""

from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table

from fera_live.formats.figure import save_figure
from fera_live.runtime.live.bench import PERCENTILE_RANKS, BenchmarkResult, Percentiles


def print_benchmark(result: BenchmarkResult) -> None:
    stages = _create_table("stage", "frames a second", "dropped", "growth, ms", "CPU", "MB")
    for row in result.stages:
        numbers = row.per_second, row.dropped, row.delay_growth_ms, f"{row.cpu_percent:.0f}%", row.memory_mb
        stages.add_row(row.stage, *map(str, numbers))
    times = _create_table("ms", *PERCENTILE_RANKS, "n")
    for group in _group_percentiles(result).values():
        for name, percentiles in group.items():
            times.add_row(name, *map(str, percentiles.values()))
        times.add_section()
    console = Console(highlight=False, markup=False)
    console.print(stages, times, result.models, sep="\n")
    console.print(f"Both fencers were seen in {result.both_fencers_seen:.0%} of the frames over {result.seconds} s.")
    console.print(f"All processes hold {result.memory_mb} MB. Delay runs from capture; growth is its change.")
    if result.unshown:
        console.print(f"The page had not shown {result.unshown} of what it should have.")


def plot_benchmark(result: BenchmarkResult, path: Path) -> None:
    from matplotlib.figure import Figure

    groups = _group_percentiles(result)
    figure = Figure(figsize=(8, 1.6 + 0.26 * sum(map(len, groups.values()))), layout="constrained")
    panels = figure.subplots(len(groups), height_ratios=[len(group) + 1 for group in groups.values()], sharex=True)
    for panel, (title, group) in zip(panels, groups.items()):
        for rank, colour in zip(reversed(PERCENTILE_RANKS), ("#dbe4ee", "#a9bfd6", "#6c93ba", "#24507d")):
            values_ms = [percentiles[rank] for percentiles in group.values()]
            panel.barh(list(group), values_ms, 0.7, color=colour, label=rank)
        panel.set(xscale="log", xlim=(0.5, 2000), ylim=(len(group) - 0.4, -0.6), axisbelow=True)
        panel.set_title(title, loc="left", fontsize=10)
        panel.grid(axis="x", color="0.9")
        panel.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xlabel("ms")
    panels[-1].xaxis.set_major_formatter("{x:g}")
    panels[0].legend(frameon=False, reverse=True)
    save_figure(figure, path)


def _group_percentiles(result: BenchmarkResult) -> dict[str, dict[str, Percentiles]]:
    return {
        "One frame's work": {f"{row.stage}, work": row.busy_ms for row in result.stages},
        "From capture until a stage is done": {f"{row.stage}, delay": row.delay_ms for row in result.stages},
        "End to end": result.latencies_ms,
    }


def _create_table(first_heading: str, *headings: str) -> Table:
    return Table(first_heading, *(Column(heading, justify="right") for heading in headings), box=box.SIMPLE_HEAD)

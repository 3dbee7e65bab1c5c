"""Plots each statistic's empirical CDF for the simulated and real data."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from calibration.simulator.measures import StatisticSamples

COLUMN_COUNT = 4
COLOURS = ("#222222", "#d55e00", "#0072b2", "#56b4e9")
UNITS = {"time": "s", "speed": "torso lengths/s", "width": "torso lengths"}


def plot_distributions(sources: dict[str, StatisticSamples], names: Sequence[str], path: Path) -> None:
    figure = Figure(figsize=(11, 7.5), layout="constrained")
    grid = figure.subplots(-(-len(names) // COLUMN_COUNT), COLUMN_COUNT, sharey=True)
    lines = dict.fromkeys(sources, Line2D([], []))
    for axes, name in zip(grid.flat, names):
        for (source, samples), colour in zip(sources.items(), COLOURS):
            if name in samples:
                lines[source] = axes.ecdf(samples[name], color=colour)
        unit = next(unit for keyword, unit in UNITS.items() if keyword in name)
        upper_limit = np.percentile([value for samples in sources.values() for value in samples.get(name, ())], 98.5)
        axes.set(xlabel=f"{name} ({unit})", xlim=(0, 1.1 * upper_limit), yticks=(0, 0.5, 1))
        axes.grid(alpha=0.3)
    figure.supylabel("share of values at or below")
    figure.legend(lines.values(), lines.keys(), loc="outside upper center", ncols=len(lines), frameon=False)
    figure.savefig(path, dpi=80)

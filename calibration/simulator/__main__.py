"""Prints the fitted `MotionParams` and a table of medians, and plots the distributions."""

from pathlib import Path

import numpy as np
import typer

from calibration.simulator import fit, real
from calibration.simulator.measures import StatisticSamples, group_samples
from calibration.simulator.plot import plot_distributions
from fera_live.sources.simulator.parameters import FITTED_MOTION_PARAMS

FITTING_SEEDS = range(480)
VALIDATION_SEEDS = range(1000, 1480)


def main(data: Path, rounds: int = 4, figure: Path = Path("docs/figures/simulator.png")) -> None:
    """Refine the current parameters. With `--rounds 0`, only measure them."""
    sabre = group_samples(real.measure_sabre(data))
    foil = group_samples(real.measure_foil_timelines(data))
    params = FITTED_MOTION_PARAMS
    targets = fit.compute_targets(sabre, foil)
    for _ in range(rounds):
        params = fit.refine_params(params, targets, FITTING_SEEDS)
    typer.echo(f"FITTED_MOTION_PARAMS = {params}\n")

    sources = {
        "Simulated": fit.measure_simulation(params, VALIDATION_SEEDS),
        "Real sabre": sabre,
        "Real foil timelines": foil,
        "Real foil tracks (not fitted)": group_samples(real.measure_tracks(data / "foil-moves")),
    }
    typer.echo(f"| Median (n) | {' | '.join(sources)} |\n{'|---' * (len(sources) + 1)}|")
    for name in fit.STATISTICS:
        typer.echo(f"| {name} | {' | '.join(_format_median(samples, name) for samples in sources.values())} |")
    plot_distributions(sources, fit.STATISTICS, figure)


def _format_median(samples: StatisticSamples, name: str) -> str:
    return f"{np.median(samples[name]):.2f} ({len(samples[name])})" if name in samples else ""


if __name__ == "__main__":
    typer.run(main)

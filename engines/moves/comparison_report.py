"""Formats the comparison's results as Markdown tables and a co-occurrence plot."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from fera_live.core.fencing import MOVES

METRIC_NAMES = ("Macro-F1", "Micro-F1", "Weighted F1", "Hamming", "ECE", "MCE", "Brier")


def format_tables(rows: dict[str, Any]) -> str:
    real = {
        name: [*row["real"], row["foil"]["macro_f1"], row["foil"]["parry"], row["drills"]["accuracy"]]
        for name, row in rows.items()
    }
    simulated = {name: [*row["simulated"], row["segment_f1"]] for name, row in rows.items()}
    return "\n\n".join(
        [
            _format_table(("Real", *METRIC_NAMES, "Foil", "Parry", "Drills"), real),
            _format_table(("Simulated", *METRIC_NAMES, "Segments"), simulated),
        ]
    )


def _format_table(header: tuple[str, ...], rows: dict[str, list[float]]) -> str:
    def format_row(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    body = (format_row([name, *(f"{value:.3f}" for value in values)]) for name, values in rows.items())
    return "\n".join([format_row(header), "|" + "---|" * len(header), *body])


def plot_co_occurrence(counts: dict[str, Any], path: Path) -> None:
    """Plot P(column's move | row's move) per interval. `counts` has each model's label and prediction matrices."""
    matrices = {"Labels": next(iter(counts.values()))[0], **{name: pair[1] for name, pair in counts.items()}}
    fractions = {name: np.divide(matrix, np.diag(matrix).clip(1)[:, None]) for name, matrix in matrices.items()}
    figure = Figure(figsize=(14, 4.2), layout="constrained")
    names = [move.replace("_", " ") for move in MOVES]
    for panel, (name, fraction) in zip(figure.subplots(1, len(fractions), sharey=True), fractions.items()):
        image = panel.imshow(fraction, vmin=0, vmax=1, cmap="Blues")
        gap = abs(fraction - fractions["Labels"]).mean()
        panel.set_title(f"{name}\nmean gap {gap:.3f}" if gap else name, fontsize=10)
        panel.set_xticks(range(len(names)), names, rotation=90, fontsize=8)
        panel.set_yticks(range(len(names)), names, fontsize=8)
    figure.colorbar(image, shrink=0.6, label="share of the row's intervals")
    figure.savefig(path, dpi=80)

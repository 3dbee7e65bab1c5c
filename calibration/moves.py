"""Fits the temperatures and thresholds of the move models that `engines.moves` trains, and plots their reliability."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from fera_live.analysis.moves.network import MoveModel
from fera_live.core.fencing import MOVES, Move
from fera_live.learning.evaluation.labelled_sequence import LabelledSequence
from fera_live.learning.evaluation.matching import MoveMatches
from fera_live.learning.evaluation.move_calibration import calibrate_move_model, match_uncalibrated

MIN_BIN_COUNT = 5


class MoveCalibrator:
    """Calibrates on simulated data and out-of-fold predictions for real data, excluding the model's test fold."""

    def __init__(
        self, folds: Sequence[tuple[MoveModel, list[list[LabelledSequence]]]], simulated: list[LabelledSequence]
    ) -> None:
        self._folds = [[match_uncalibrated(model, sequences) for sequences in sets] for model, sets in folds]
        self._simulated = simulated

    def __call__(self, model: MoveModel, test_fold: int | None = None) -> MoveModel:
        real = zip(*(sets for index, sets in enumerate(self._folds) if index != test_fold))
        return calibrate_move_model(
            model, [match_uncalibrated(model, self._simulated), *map(MoveMatches.from_parts, real)]
        )


def plot_reliability(matches_by_name: dict[str, MoveMatches], path: Path) -> None:
    """Plot a reliability diagram for all moves, and one per move. Marker area increases with the bin's count."""
    figure = Figure(figsize=(12, 7), layout="constrained")
    panels = figure.subplots(3, 5, sharex=True, sharey=True).flatten()
    subsets: dict[str, Sequence[Move]] = {"all moves": MOVES, **{move.replace("_", " "): [move] for move in MOVES}}
    for panel, (title, moves) in zip(panels, subsets.items()):
        panel.plot([0, 1], [0, 1], color="0.75", linewidth=1)
        for index, (name, matches) in enumerate(matches_by_name.items()):
            if matches.label_counts[[move in moves for move in MOVES]].any():
                curve = matches.compute_reliability(moves)
                confidence, accuracy, count = (column[curve.counts >= MIN_BIN_COUNT] for column in curve)
                panel.plot(confidence, accuracy, color=f"C{index}", linewidth=1, label=name)
                panel.scatter(confidence, accuracy, 3 * count**0.5, f"C{index}")
                panel.text(0.98, 0.2 - 0.085 * index, f"ECE {curve.ece:.3f}", color=f"C{index}", ha="right", size=8)
        panel.set(title=title, xticks=(0.2, 0.6, 1), xlim=(0, 1.03), ylim=(0, 1.03))
    for panel in panels[len(subsets) :]:
        panel.axis("off")
    panels[-2].legend(
        *panels[0].get_legend_handles_labels(), loc="center left", frameon=False, fontsize=9
    ).set_in_layout(False)
    figure.supxlabel("a segment's confidence")
    figure.supylabel("share that are right")
    figure.savefig(path, dpi=80)

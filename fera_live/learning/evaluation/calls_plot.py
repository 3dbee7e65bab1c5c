"""Plots the agreement-coverage curve, the confusion matrix and the reliability diagram of calls."""

import numpy as np
from matplotlib.figure import Figure

from fera_live.core.fencing import PRIORITIES
from fera_live.learning.evaluation.calls import CallPredictions


def plot_call_metrics(predictions_by_name: dict[str, CallPredictions]) -> Figure:
    """Draw the curves of every entry of `predictions_by_name`, and the confusion matrix of the first."""
    figure = Figure((12, 3.9), layout="constrained")
    curve_axes, confusion_axes, reliability_axes = figure.subplots(1, 3, width_ratios=(1.5, 1, 1))
    for name, predictions in predictions_by_name.items():
        points = predictions.compute_metrics().curve
        bins = predictions.compute_reliability()
        label = f"{name} (n={len(predictions.labels)})"
        (line,) = curve_axes.plot(
            [point.coverage for point in points], [point.agreement for point in points], ".-", ms=2, label=label
        )
        if predictions.is_called.any():
            curve_axes.plot(
                predictions.is_called.mean(),
                predictions.is_correct[predictions.is_called].mean(),
                "o",
                color=line.get_color(),
            )
        reliability_axes.plot(bins.confidence, bins.accuracy, "o-", color=line.get_color())
    curve_axes.axhline(0.9, color="grey", ls=":")
    curve_axes.set(xlabel="Fraction of touches called (a dot is the set threshold)", ylabel="Agreement", xlim=(0, 1.02))
    curve_axes.set_ylim(min(0.5, curve_axes.get_ylim()[0]), 1.02)
    curve_axes.legend(loc="lower left")
    reliability_axes.axline((0, 0), slope=1, color="grey", ls=":")
    reliability_axes.set(xlabel="Confidence", ylabel="Fraction correct", xlim=(0.3, 1.02), ylim=(0, 1.02))

    name, predictions = next(iter(predictions_by_name.items()))
    counts = np.array([list(row.values()) for row in predictions.compute_metrics().confusion.values()])
    confusion_axes.imshow(counts, cmap="Blues", vmin=0)
    for (row, column), count in np.ndenumerate(counts):
        confusion_axes.text(
            column, row, count, ha="center", va="center", color="w" if count > counts.max() / 2 else "k"
        )
    ticks = {
        f"{axis}{part}": value for axis in "xy" for part, value in (("ticks", range(3)), ("ticklabels", PRIORITIES))
    }
    confusion_axes.set(xlabel="Prediction", ylabel="Label", title=name, **ticks)
    return figure

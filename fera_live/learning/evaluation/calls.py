"""Metrics of the agreement between predicted calls and a referee's labels."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field
from scipy.stats import binomtest

from fera_live.bus.messages import Call
from fera_live.core.fencing import PRIORITIES, Priority
from fera_live.core.types import Array
from fera_live.learning.evaluation.metrics import (
    ReliabilityCurve,
    compute_confusion_matrix,
    compute_kappa,
    compute_quantile_reliability,
)

NO_PRIORITY_INDEX = PRIORITIES.index("none")


class Proportion(Struct, frozen=True):
    """A binomial proportion with its exact (Clopper-Pearson) 95% confidence interval."""

    count: int
    total: int = field(name="of")
    low: float
    high: float

    @classmethod
    def from_outcomes(cls, outcomes: Array) -> Proportion:
        count = int(outcomes.sum())
        total = len(outcomes)
        low, high = binomtest(count, total).proportion_ci() if total else (0, 1)
        return cls(count, total, round(float(low), 3), round(float(high), 3))

    def __str__(self) -> str:
        estimate = (
            f" = {self.count / self.total:.3f} (95% interval {self.low:.2f} to {self.high:.2f})" if self.total else ""
        )
        return f"{self.count} of {self.total}{estimate}"


class CoveragePoint(Struct, frozen=True):
    """The coverage, and the agreement on the covered touches, when abstaining below `min_confidence`."""

    min_confidence: float = field(name="least_confidence")
    coverage: float
    agreement: float


class CallMetrics(Struct, frozen=True):
    accuracy: Proportion  # of the prediction before abstention, over all touches
    left_or_right: Proportion  # accuracy over the touches labelled left or right
    coverage: Proportion  # the touches with no abstention
    when_called: Proportion  # accuracy over those touches
    flagged: Proportion  # the calls flagged for review, among those touches
    when_flagged: Proportion  # accuracy over the flagged calls
    language_model: Proportion  # the language model's own accuracy, where it made a prediction
    kappa: float | None
    ece: float
    confusion: dict[Priority, dict[Priority, int]]  # keyed by label, then by prediction
    curve: list[CoveragePoint]


class CallPredictions(NamedTuple):
    """Arrays of shape (touches,). A priority is an index into `PRIORITIES`, or -1 for no prediction."""

    labels: Array
    predictions: Array
    confidence: Array
    is_called: Array
    is_flagged: Array
    lm_predictions: Array

    @classmethod
    def from_calls(cls, labelled_calls: Iterable[tuple[Call, Priority]]) -> CallPredictions:
        indices = {None: -1} | {priority: index for index, priority in enumerate(PRIORITIES)}
        rows = (
            (
                indices[label],
                indices[call.predicted_priority],
                call.confidence,
                call.priority != "unknown",
                call.review,
                indices[call.lm_prediction],
            )
            for call, label in labelled_calls
        )
        return cls(*map(np.array, zip(*rows)))

    @property
    def is_correct(self) -> Array:
        return self.predictions == self.labels

    def compute_reliability(self) -> ReliabilityCurve:
        return compute_quantile_reliability(self.confidence, self.is_correct)

    def compute_metrics(self) -> CallMetrics:
        confusion = compute_confusion_matrix(self.labels, self.predictions, len(PRIORITIES))
        return CallMetrics(
            accuracy=Proportion.from_outcomes(self.is_correct),
            left_or_right=Proportion.from_outcomes(self.is_correct[self.labels != NO_PRIORITY_INDEX]),
            coverage=Proportion.from_outcomes(self.is_called),
            when_called=Proportion.from_outcomes(self.is_correct[self.is_called]),
            flagged=Proportion.from_outcomes(self.is_flagged[self.is_called]),
            when_flagged=Proportion.from_outcomes(self.is_correct[self.is_called & self.is_flagged]),
            language_model=Proportion.from_outcomes((self.lm_predictions == self.labels)[self.lm_predictions >= 0]),
            kappa=compute_kappa(confusion),
            ece=round(self.compute_reliability().ece, 3),
            confusion={label: dict(zip(PRIORITIES, row)) for label, row in zip(PRIORITIES, confusion.tolist())},
            curve=compute_coverage_curve(self.confidence, self.is_correct),
        )


def compute_coverage_curve(confidence: Array, is_correct: Array) -> list[CoveragePoint]:
    """Return one point per distinct value of `confidence`, in descending order."""
    negated, bin_indices, counts = np.unique(-confidence, return_inverse=True, return_counts=True)
    called_counts = counts.cumsum()
    correct_counts = np.bincount(bin_indices, is_correct).cumsum()
    points = np.stack([-negated, called_counts / len(is_correct), correct_counts / called_counts], 1)
    return [CoveragePoint(*row) for row in points.round(4).tolist()]


def format_call_metrics(metrics: CallMetrics) -> list[str]:
    return [
        f"The lean is right:       {metrics.accuracy}",
        f"  for left or right:     {metrics.left_or_right}",
        f"It makes a call:         {metrics.coverage}",
        f"  and is right:          {metrics.when_called}",
        f"  and flags it:          {metrics.flagged}",
        f"  right when flagged:    {metrics.when_flagged}",
        f"Language model alone:    {metrics.language_model}",
        f"Kappa {'undefined' if metrics.kappa is None else f'{metrics.kappa:.3f}'}, ECE {metrics.ece:.3f}",
    ]

"""Evaluates a reviewer: classification metrics, branch ablations, and robustness to corrupted video."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from fera_live.core.errors import InputError
from fera_live.core.types import Array
from fera_live.learning.evaluation.calls import CoveragePoint, Proportion, compute_coverage_curve
from fera_live.learning.evaluation.metrics import (
    compute_confusion_matrix,
    compute_f1,
    compute_kappa,
    compute_quantile_reliability,
)
from fera_live.learning.reviewer.augmentation import CORRUPTIONS
from fera_live.learning.reviewer.calibration import build_opinion, compute_probabilities
from fera_live.learning.reviewer.cropping import CroppedClip
from fera_live.learning.reviewer.ensemble import BranchNames, Reviewer
from fera_live.learning.reviewer.incidents import Incident
from fera_live.learning.reviewer.network import BRANCHES

ALL_BRANCHES = "all branches"
ABLATIONS: dict[str, BranchNames] = {
    ALL_BRANCHES: BRANCHES,
    **{f"{branch} alone": [branch] for branch in BRANCHES},
    **{f"without {branch}": [other for other in BRANCHES if other != branch] for branch in BRANCHES},
}


class ReviewerMetrics(Struct, frozen=True):
    accuracy: Proportion
    coverage: Proportion
    when_confident: Proportion = field(name="when_sure")
    macro_f1: float  # over the classes that are labelled or predicted
    balanced_accuracy: float  # SoccerNet's metric: the mean recall of the labelled classes
    kappa: float | None
    ece: float
    confusion: dict[str, dict[str, int]]  # keyed by label, then by prediction
    curve: list[CoveragePoint]
    ablation: dict[str, Proportion]
    robustness: dict[str, Proportion]


class ReviewerPredictions(NamedTuple):
    """One row per incident. The logits of an incident's camera views are averaged."""

    names: list[str]
    labels: Array
    has_people: Array
    logits: dict[str, Array]  # (incidents, members, classes) for each ablation and corruption


def predict_incidents(
    reviewer: Reviewer, clips: Iterable[tuple[Incident, CroppedClip]], with_corruptions: bool = False
) -> ReviewerPredictions:
    rng = np.random.default_rng(0)
    corruptions = CORRUPTIONS if with_corruptions else {}
    views = defaultdict(list)
    labels = {}
    has_people = defaultdict[str, bool](bool)
    for incident, clip in clips:
        rows = [reviewer.compute_logits(clip, list(ABLATIONS.values()))]
        rows += [reviewer.compute_logits(corrupt(clip, rng)) for corrupt in corruptions.values()]
        views[incident.name].append(np.concatenate(rows))
        labels[incident.name] = reviewer.metadata.config.sport.classes.index(incident.label)
        has_people[incident.name] |= clip.has_people
    if not views:
        raise InputError("none of the evaluation videos can be read")
    logits = dict(
        zip([*ABLATIONS, *corruptions], np.stack([np.mean(view_logits, 0) for view_logits in views.values()], 1))
    )
    return ReviewerPredictions(list(views), np.array([*labels.values()]), np.array([*has_people.values()]), logits)


def compute_reviewer_metrics(reviewer: Reviewer, predictions: ReviewerPredictions) -> ReviewerMetrics:
    metadata = reviewer.metadata
    classes = metadata.config.sport.classes
    labels = predictions.labels
    probabilities = {name: compute_probabilities(logits, metadata) for name, logits in predictions.logits.items()}
    accuracies = {
        name: Proportion.from_outcomes(variant.argmax(1) == labels) for name, variant in probabilities.items()
    }
    predicted = probabilities[ALL_BRANCHES].argmax(1)
    confidence = probabilities[ALL_BRANCHES].max(1)
    is_correct = predicted == labels
    is_confident = np.array(
        [
            build_opinion(logits, metadata, has_people).is_confident
            for logits, has_people in zip(predictions.logits[ALL_BRANCHES], predictions.has_people)
        ]
    )
    confusion = compute_confusion_matrix(labels, predicted, len(classes))
    true_positive_counts = confusion.diagonal()
    label_counts = confusion.sum(1)
    prediction_counts = confusion.sum(0)
    class_f1 = compute_f1(true_positive_counts, label_counts, prediction_counts)[label_counts + prediction_counts > 0]
    recalls = true_positive_counts[label_counts > 0] / label_counts[label_counts > 0]
    return ReviewerMetrics(
        accuracy=accuracies[ALL_BRANCHES],
        coverage=Proportion.from_outcomes(is_confident),
        when_confident=Proportion.from_outcomes(is_correct[is_confident]),
        macro_f1=round(float(class_f1.mean()), 3),
        balanced_accuracy=round(float(recalls.mean()), 3),
        kappa=compute_kappa(confusion),
        ece=round(compute_quantile_reliability(confidence, is_correct).ece, 3),
        confusion={label: dict(zip(classes, row)) for label, row in zip(classes, confusion.tolist())},
        curve=compute_coverage_curve(confidence, is_correct),
        ablation={name: accuracies[name] for name in ABLATIONS if name != ALL_BRANCHES},
        robustness={name: accuracies[name] for name in CORRUPTIONS if name in accuracies},
    )

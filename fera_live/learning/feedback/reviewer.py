"""Trains a club's video reviewer on its stored clips, starting from the adopted checkpoint if there is one."""

from collections.abc import Sequence

import numpy as np

from fera_live.core.fencing import PRIORITIES
from fera_live.core.types import ProgressWrapper
from fera_live.history.store.model_registry import REVIEWER_FILE, ModelRegistry
from fera_live.learning.feedback.comparison import MIN_HELD_OUT, AdoptionResult, compare_models, reject_small_test_set
from fera_live.learning.reviewer.calibration import compute_probabilities
from fera_live.learning.reviewer.clip_extraction import ClipExtractor
from fera_live.learning.reviewer.config import ReviewerConfig, ReviewerPreset
from fera_live.learning.reviewer.incidents import Incident, TooFewGroupsError, split_incidents
from fera_live.learning.reviewer.metadata import read_metadata


def refit_reviewer(
    incidents: Sequence[Incident], registry: ModelRegistry, preset: ReviewerPreset, track_progress: ProgressWrapper
) -> AdoptionResult:
    """Train a reviewer, and adopt it if it outperforms the current one. `preset` applies only if there is none."""
    path = registry.get_latest_path(REVIEWER_FILE)
    try:
        dataset_split = (
            split_incidents(incidents, 0, read_metadata(path).is_trained_on) if path else split_incidents(incidents, 0)
        )
    except TooFewGroupsError:
        return reject_small_test_set(0)
    if len(dataset_split.test) < MIN_HELD_OUT:
        return reject_small_test_set(len(dataset_split.test))
    from fera_live.learning.reviewer.ensemble import Reviewer
    from fera_live.learning.reviewer.training import create_reviewer, train_reviewer

    old_reviewer = path and Reviewer.from_checkpoint(path)
    new_reviewer = Reviewer.from_checkpoint(path) if path else create_reviewer(ReviewerConfig("fencing", preset), 0)
    extract_clips = ClipExtractor(new_reviewer.metadata.config, None)
    train_reviewer(new_reviewer, dataset_split, extract_clips, 0, track_progress)

    label_mask, old_probabilities, new_probabilities = [], [], []
    test_clips = extract_clips(dataset_split.test)
    for incident, clip in track_progress(test_clips, description="Comparing", total=len(dataset_split.test)):
        label_mask.append([priority == incident.label for priority in PRIORITIES])
        new_probabilities.append(compute_probabilities(new_reviewer.compute_logits(clip)[0], new_reviewer.metadata))
        if old_reviewer:
            old_probabilities.append(compute_probabilities(old_reviewer.compute_logits(clip)[0], old_reviewer.metadata))
    if len(label_mask) < MIN_HELD_OUT:  # unreadable clips were skipped
        return reject_small_test_set(len(label_mask))
    result = compare_models(
        np.array(old_probabilities) if old_reviewer else None,
        np.array(new_probabilities),
        np.array(label_mask),
        is_sided=np.full(len(label_mask), False),
    )
    if result.adopted:
        registry.adopt_model(REVIEWER_FILE, new_reviewer.to_checkpoint())
    return result

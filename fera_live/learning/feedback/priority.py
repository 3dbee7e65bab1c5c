"""Refits the priority model to a club's decisions, without torch."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace

from fera_live.analysis.referee.priority_params import PriorityModelParams
from fera_live.core.errors import skip_on_reported_error
from fera_live.core.fencing import Weapon
from fera_live.core.types import Array
from fera_live.history.store.model_registry import PRIORITY_MODEL_FILE, FittedPriorityModel, ModelRegistry
from fera_live.history.store.touches import read_poses
from fera_live.learning.evaluation.phrases import extract_phrase
from fera_live.learning.evaluation.splits import assign_folds
from fera_live.learning.feedback.comparison import (
    MIN_HELD_OUT,
    AdoptionResult,
    HeldOutScores,
    compare_models,
    reject_small_test_set,
)
from fera_live.learning.feedback.decisions import DecidedTouch
from fera_live.learning.feedback.exclusions import Exclusion, ExclusionReason, OnExclusion
from fera_live.learning.feedback.fitting import (
    FeatureBatch,
    LabelledPhrase,
    Regularizer,
    fit_out_of_fold_weights,
    fit_priority_model,
    fit_weights,
)

L2_PENALTY = 2.0  # a Gaussian prior with a standard deviation of 0.5 around each initial weight
MIN_BOUTS = 3
FOLD_COUNT = 10
CURVE_TEST_FRACTION = 1 / 3
CURVE_POINT_COUNT = 6


class LearningCurvePoint(msgspec.Struct, frozen=True):
    touch_count: int = msgspec.field(name="touches")  # the training set is this many of the earliest touches
    scores: HeldOutScores = msgspec.field(name="marks")  # on the latest bouts


def build_feature_batch(
    touches: Iterable[DecidedTouch], weapon: Weapon, move_model: Path, on_exclusion: OnExclusion = lambda _: None
) -> FeatureBatch:
    """Recompute each touch's features from its stored track with the current models.

    An unusable touch is passed to `on_exclusion`.
    """
    motion_hashes = set[int]()  # a video that was saved twice would leak from the training folds into the test fold

    def read_example(touch: DecidedTouch) -> LabelledPhrase | ExclusionReason:
        if touch.is_sided and "none" in touch.priorities:
            return ExclusionReason.UNFINISHED_BOUT
        with skip_on_reported_error():
            phrase = extract_phrase(read_poses(touch.track_path, touch.track_start_s), touch.touch, move_model)
            if phrase.missing_sides:
                return ExclusionReason.FENCER_NOT_SEEN
            motion_hash = hash(phrase.motion.tobytes())
            if motion_hash in motion_hashes:
                return ExclusionReason.DUPLICATE
            motion_hashes.add(motion_hash)
            return LabelledPhrase(phrase, touch.priorities, touch.bout, touch.is_sided)
        return ExclusionReason.NO_TRACK

    def read_examples() -> Iterator[LabelledPhrase]:
        for touch in touches:
            example = read_example(touch)
            if isinstance(example, ExclusionReason):
                on_exclusion(Exclusion(touch.bout, touch.number, example))
            else:
                yield example

    return FeatureBatch.from_phrases(read_examples(), weapon)


def refit_priority_model(
    batch: FeatureBatch, registry: ModelRegistry, initial_params: PriorityModelParams
) -> AdoptionResult:
    """Fit a model to `batch`, and adopt it if it outperforms the current one on bouts that neither was fitted to.

    The prior is always centred on `initial_params`, never on an earlier fit, so that no decision is counted twice.
    """
    old_model = registry.load_priority_model() or FittedPriorityModel(initial_params, frozenset())
    is_held_out = ~np.isin(batch.groups, list(old_model.bout_ids))
    if is_held_out.sum() < MIN_HELD_OUT:
        return reject_small_test_set(int(is_held_out.sum()))
    bouts = np.unique(batch.groups)
    if len(bouts) < MIN_BOUTS:
        return AdoptionResult(False, f"its touches are from {len(bouts)} bouts, and holding some out takes {MIN_BOUTS}")
    folded_batch = batch._replace(groups=assign_folds(batch.groups, FOLD_COUNT))
    regularizer = _create_l2_regularizer(initial_params)
    held_out = batch.select_rows(is_held_out)
    old_probabilities = held_out.predict_probabilities(old_model.params.to_weight_vector())
    new_probabilities = held_out.predict_probabilities(fit_out_of_fold_weights(folded_batch, regularizer)[is_held_out])
    result = compare_models(old_probabilities, new_probabilities, held_out.label_mask, held_out.is_sided)
    if result.adopted:
        new_model = FittedPriorityModel(fit_priority_model(folded_batch, regularizer), frozenset(bouts.tolist()))
        change = (
            f"from a confidence of {new_model.params.min_confidence}, where it was {old_model.params.min_confidence}"
        )
        result = replace(result, reason=f"{result.reason}. It makes a call {change}")
        registry.adopt_model(PRIORITY_MODEL_FILE, msgspec.json.encode(new_model, order="deterministic"))
    return result


def compute_learning_curve(batch: FeatureBatch, initial_params: PriorityModelParams) -> list[LearningCurvePoint]:
    """Fit on growing prefixes of whole bouts, and score each on the latest bouts. `batch` must be sorted by bout."""
    bout_starts: Array = np.flatnonzero(np.diff(batch.groups, prepend=-1))
    train_sizes = bout_starts[bout_starts <= len(batch.groups) * (1 - CURVE_TEST_FRACTION)]
    if len(train_sizes) < 2:
        return []
    indices = np.arange(len(batch.groups))
    test_batch = batch.select_rows(indices >= train_sizes[-1])

    def compute_point(train_size: int) -> LearningCurvePoint:
        if train_size:
            weights = fit_weights(batch.select_rows(indices < train_size), _create_l2_regularizer(initial_params))
        else:
            weights = np.array(initial_params.to_weight_vector())
        probabilities = test_batch.predict_probabilities(weights)
        return LearningCurvePoint(train_size, HeldOutScores.from_probabilities(probabilities, test_batch.label_mask))

    selected_sizes = train_sizes[train_sizes.searchsorted(np.linspace(0, train_sizes[-1], CURVE_POINT_COUNT))]
    return [compute_point(train_size) for train_size in np.unique(selected_sizes).tolist()]


def _create_l2_regularizer(initial_params: PriorityModelParams) -> Regularizer:
    return lambda weights: L2_PENALTY * float(np.square(weights - initial_params.to_weight_vector()).sum())

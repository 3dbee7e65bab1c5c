"""Grouped dataset splits. Items of one group, such as a bout, are correlated, so a group is never divided."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from fera_live.core.types import Array


class DatasetSplit[T](NamedTuple):
    training: list[T]
    validation: list[T]
    test: list[T]


def split_by_group[T](
    items: Sequence[T],
    groups: Sequence[str],
    rng: np.random.Generator,
    *,
    validation_count: int,
    test_count: int,
    training_only: Collection[str] = (),
) -> DatasetSplit[T]:
    """Hold out `validation_count` and `test_count` random groups, none of them from `training_only`.

    `groups` has the group of each of `items`. Each part keeps the order of `items`.
    """
    shuffled = rng.permutation(sorted(set(groups).difference(training_only))).tolist()
    split = DatasetSplit[T]([], [], [])
    parts = dict.fromkeys(shuffled[:test_count], split.test)
    parts |= dict.fromkeys(shuffled[test_count : test_count + validation_count], split.validation)
    for item, group in zip(items, groups, strict=True):
        parts.get(group, split.training).append(item)
    return split


def assign_folds(groups: Array, fold_count: int) -> Array:
    """Return each item's cross-validation fold. The sorted groups are assigned to the folds round-robin."""
    return np.unique(groups, return_inverse=True)[1] % fold_count

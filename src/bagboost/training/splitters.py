"""Train/validation splits that respect classes, groups and time.

`rows` is a row count, or the `Collective` whose partitions hold every per-row argument and result. The splits
do not depend on how the rows are partitioned.
"""

from typing import NamedTuple

import numpy as np

from bagboost.engine.numeric.random import hash_rows
from bagboost.engine.parallel.collective import (
    Collective,
    compute_maximum,
    count_codes,
    get_item,
    partition_op,
)

# A time split validates on one in this many of the groups that span its boundary, and trains on the others.
_N_GROUP_FOLDS_PER_TIME_SPLIT = 4
_ROW_HASH_RANGE = 2.0**32


class Fold(NamedTuple):
    """Two boolean row masks. Neither is empty."""

    train: np.ndarray
    validation: np.ndarray


def assign_folds(
    rows: int | Collective,
    n_folds: int,
    seed: int,
    strata: np.ndarray | None = None,
    groups: np.ndarray | None = None,
) -> np.ndarray:
    """Return each row's fold index, stratified by the class codes `strata` as far as `groups` allow."""
    collective = Collective.from_rows(rows)
    class_counts = _count_rows_by_code(collective, strata)
    if groups is None:
        # Round-robin assignment fixes each fold's row count per class; the row hashes select the rows.
        cumulative = (np.append(0, np.cumsum(class_counts))[:, None] - np.arange(n_folds) - 1) // n_folds
        return _assign_folds_by_quota(collective, seed, strata, np.diff(cumulative, axis=0))

    group_sizes = _count_rows_by_code(collective, groups)
    n_groups = len(group_sizes)
    group_rarities = np.zeros(n_groups, np.int64)
    if strata is not None:
        class_rarities = np.argsort(np.argsort(-class_counts, kind="stable"))
        by_partition = collective.gather(find_rarest_group_classes, groups, n_groups, strata, class_rarities)
        group_rarities = np.max(by_partition, axis=0)
    # Round-robin over the groups: those with the rarest classes first, then the largest, then at random.
    nonempty = np.flatnonzero(group_sizes)
    order = np.lexsort((hash_rows(seed, len(nonempty)), -group_sizes[nonempty], -group_rarities[nonempty]))
    group_folds = np.zeros(n_groups, np.int32)
    group_folds[nonempty[order]] = np.arange(len(nonempty)) % n_folds
    return collective.map(get_item, group_folds, groups)


def make_folds(
    rows: int | Collective,
    n_folds: int,
    seed: int,
    strata: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    time: np.ndarray | None = None,
) -> list[Fold]:
    """Return up to `n_folds` folds with disjoint validation rows; fewer if rows, groups or times are too few.

    Without `time` this is stratified k-fold. With it, the newer half of the rows is divided into validation
    blocks, never between equal times, and each fold trains on all older rows. No group is on both sides.
    """
    collective = Collective.from_rows(rows)
    if time is not None:
        start_quantiles = np.linspace(0.5, 1, n_folds + 1)[:-1]
        return _make_time_folds(collective, time, start_quantiles, seed, strata, groups)
    fold_indices = assign_folds(collective, n_folds, seed, strata, groups)
    n_folds = min(n_folds, collective.n_rows)
    folds = [collective.map(make_fold_masks, fold_indices, index) for index in range(n_folds)]
    return _drop_empty_folds(collective, folds)


def make_validation_split(
    rows: int | Collective,
    fraction: float,
    seed: int,
    strata: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    time: np.ndarray | None = None,
) -> Fold | None:
    """Validate on about `fraction` of the rows, the newest if there is `time`; None if a side is empty."""
    collective = Collective.from_rows(rows)
    if time is not None:
        folds = _make_time_folds(collective, time, np.array([1 - fraction]), seed, strata, groups)
        return folds[0] if folds else None
    if groups is not None:
        fold_indices = assign_folds(collective, max(2, round(1 / fraction)), seed, strata, groups)
        # The last fold, because the first gets the largest group and the rarest class.
        validation_index = _find_max_code(collective, fold_indices)
    else:
        class_counts = _count_rows_by_code(collective, strata)
        max_counts = np.maximum(class_counts - 1, 0)  # every class keeps a training row
        validation_counts = np.minimum(np.rint(class_counts * fraction).astype(np.int64), max_counts)
        quotas = np.column_stack([validation_counts, class_counts - validation_counts])
        fold_indices = _assign_folds_by_quota(collective, seed, strata, quotas)
        validation_index = 0
    folds = _drop_empty_folds(collective, [collective.map(make_fold_masks, fold_indices, validation_index)])
    return folds[0] if folds else None


def _find_max_code(collective: Collective, codes: np.ndarray) -> int:
    return int(collective.reduce_max(compute_maximum, codes)[0])


def _count_rows_by_code(collective: Collective, codes: np.ndarray | None) -> np.ndarray:
    if codes is None:
        return np.array([collective.n_rows])
    return collective.reduce_sum(count_codes, codes, _find_max_code(collective, codes) + 1)


def _assign_folds_by_quota(
    collective: Collective, seed: int, strata: np.ndarray | None, quotas: np.ndarray
) -> np.ndarray:
    """Return each row's fold index. The rows of a class fill `quotas[class, fold]` in hash order."""
    sort_keys = collective.map(compute_shuffle_keys, collective.row_indices, seed, strata)
    nonzero_quotas = np.flatnonzero(quotas)
    boundaries = collective.select_order_statistics(sort_keys, np.cumsum(quotas)[nonzero_quotas[:-1]])
    interval_folds = (nonzero_quotas % quotas.shape[1]).astype(np.int32)
    return collective.map(assign_folds_by_key, sort_keys, boundaries, interval_folds)


def _make_time_folds(
    collective: Collective,
    time: np.ndarray,
    start_quantiles: np.ndarray,
    seed: int,
    strata: np.ndarray | None,
    groups: np.ndarray | None,
) -> list[Fold]:
    """Return forward-chaining folds whose validation blocks start at `start_quantiles` of `time`."""
    min_time = float(collective.select_order_statistics(time, [0])[0])
    n_oldest_rows = collective.reduce_sum(count_rows_until, time, min_time)
    if n_oldest_rows == collective.n_rows:
        return []
    ranks = np.maximum(np.ceil((collective.n_rows - 1) * start_quantiles).astype(np.int64), n_oldest_rows)
    starts = np.unique(collective.select_order_statistics(time, ranks)).tolist()
    stops = [*starts[1:], np.inf]
    folds = [
        collective.map(make_time_masks, time, start, stop) for start, stop in zip(starts, stops, strict=True)
    ]
    if groups is not None:
        group_folds = assign_folds(collective, _N_GROUP_FOLDS_PER_TIME_SPLIT, seed, strata, groups)
        n_group_folds = _find_max_code(collective, group_folds) + 1
        n_groups = _find_max_code(collective, groups) + 1
        for index, fold in enumerate(folds):
            is_on_both_sides = collective.reduce_sum(count_group_rows, fold, groups, n_groups).all(axis=0)
            folds[index] = collective.map(
                separate_groups, fold, groups, is_on_both_sides, group_folds, index % n_group_folds
            )
    return _drop_empty_folds(collective, folds)


def _drop_empty_folds(collective: Collective, folds: list[Fold]) -> list[Fold]:
    """Return the partitioned `folds` that have rows on both sides, each as a pair of partitioned masks."""
    nonempty = [fold for fold in folds if all(collective.reduce_sum(count_fold_rows, fold))]
    return [Fold(collective.map(get_item, fold, 0), collective.map(get_item, fold, 1)) for fold in nonempty]


@partition_op
def compute_shuffle_keys(row_indices: range, seed: int, strata: np.ndarray | None) -> np.ndarray:
    """Return keys that sort the rows by class, and at random within a class."""
    class_offsets = 0.0 if strata is None else strata * _ROW_HASH_RANGE
    return hash_rows(seed, len(row_indices), row_indices.start) + class_offsets


@partition_op
def assign_folds_by_key(sort_keys: np.ndarray, boundaries: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Return the element of `folds` for the interval between `boundaries` that contains each key."""
    return folds[np.searchsorted(boundaries, sort_keys, "right")]


@partition_op
def find_rarest_group_classes(
    groups: np.ndarray, n_groups: int, strata: np.ndarray, class_rarities: np.ndarray
) -> np.ndarray:
    """Return the highest of `class_rarities` among the rows of each group."""
    group_rarities = np.zeros(n_groups, np.int64)
    np.maximum.at(group_rarities, groups, class_rarities[strata])
    return group_rarities


@partition_op
def make_fold_masks(fold_indices: np.ndarray, validation_index: int) -> Fold:
    return Fold(fold_indices != validation_index, fold_indices == validation_index)


@partition_op
def count_rows_until(time: np.ndarray, max_time: float) -> int:
    return int(np.count_nonzero(time <= max_time))


@partition_op
def make_time_masks(time: np.ndarray, start: float, stop: float) -> Fold:
    return Fold(time < start, (time >= start) & (time < stop))


@partition_op
def count_group_rows(fold: Fold, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """Return the row counts as [train or validation, group]."""
    return np.array([count_codes(groups, n_groups, mask) for mask in fold])


@partition_op
def separate_groups(
    fold: Fold,
    groups: np.ndarray,
    is_on_both_sides: np.ndarray,
    group_folds: np.ndarray,
    validation_index: int,
) -> Fold:
    """Restrict each group that is on both sides to one: validation if its fold is `validation_index`."""
    is_shared = is_on_both_sides[groups]
    is_validation_group = group_folds == validation_index
    return Fold(
        fold.train & ~(is_shared & is_validation_group),
        fold.validation & ~(is_shared & ~is_validation_group),
    )


@partition_op
def count_fold_rows(fold: Fold) -> np.ndarray:
    return np.array([np.count_nonzero(mask) for mask in fold])

"""Conversion of the `cv` parameter to folds that respect `groups` and `time`."""

from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Protocol, TypeAlias, runtime_checkable

import numpy as np
import numpy.typing as npt
from sklearn.utils.metadata_routing import get_routing_for_object

from bagboost.data.dataset import Dataset
from bagboost.training.splitters import Fold, make_folds

IndexPairs: TypeAlias = Iterable[tuple[npt.ArrayLike, npt.ArrayLike]]
"""The training rows and the validation rows of each fold, as indices or boolean masks."""


@runtime_checkable
class Splitter(Protocol):
    """A scikit-learn cross-validation splitter."""

    split: Callable[..., IndexPairs]


CrossValidation: TypeAlias = int | Splitter | IndexPairs
"""A number of folds, a splitter or explicit folds."""


def make_cv_folds(cv: CrossValidation, dataset: Dataset, seed: int) -> list[Fold]:
    """Return the folds of a local `dataset`. Explicit indices refer to the caller's table."""
    if isinstance(cv, int | Integral):
        folds = make_folds(dataset.n_rows, int(cv), seed, dataset.strata, dataset.groups, dataset.time)
    else:
        folds = [
            fold for fold in _make_custom_folds(cv, dataset) if fold.train.any() and fold.validation.any()
        ]
        for fold_index, fold in enumerate(folds):
            _check_no_leakage(fold_index, fold, dataset)
    if not folds:
        raise ValueError(
            f"No rows can be held out of {dataset.n_rows} sample(s): that needs at least two rows, two "
            "values of groups and two of time. Check those arguments and cv."
        )
    return folds


def _make_custom_folds(cv: Splitter | IndexPairs, dataset: Dataset) -> list[Fold]:
    if isinstance(cv, Splitter):
        uses_groups = get_routing_for_object(cv).consumes("split", ["groups"])
        index_pairs = cv.split(dataset.X, dataset.y, **({"groups": dataset.groups} if uses_groups else {}))
        source_indices = None
    else:
        index_pairs = cv
        source_indices = dataset.source_indices
    return [
        Fold(*(_to_row_mask(rows, dataset.n_rows, source_indices) for rows in pair)) for pair in index_pairs
    ]


def _to_row_mask(rows: npt.ArrayLike, n_rows: int, source_indices: np.ndarray | None) -> np.ndarray:
    """Return a mask of `n_rows`. With `source_indices`, `rows` refers to the table that they index."""
    indices = np.asarray(rows)
    if indices.dtype == bool:
        indices = np.flatnonzero(indices)
    if indices.size and (indices.min() < 0 or (source_indices is None and indices.max() >= n_rows)):
        raise ValueError(
            f"cv has row indices from {indices.min()} to {indices.max()}, outside the table's {n_rows:,} "
            "rows. Create the folds for this table."
        )
    return np.isin(np.arange(n_rows) if source_indices is None else source_indices, indices)


def _check_no_leakage(fold_index: int, fold: Fold, dataset: Dataset) -> None:
    groups = dataset.groups
    time = dataset.time
    if (fold.train & fold.validation).any():
        problem = "tests on rows that it trains on"
    elif groups is not None and np.isin(groups[fold.validation], groups[fold.train]).any():
        problem = "has rows of one group on both sides"
    elif time is not None and time[fold.train].max() >= time[fold.validation].min():
        problem = "trains on rows that are not older than all its test rows"
    else:
        return
    raise ValueError(
        f"Split {fold_index} of cv {problem}. Pass a number of folds as cv, which respects groups and time."
    )

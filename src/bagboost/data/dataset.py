"""The validated arguments of `fit`: features, and the per-row metadata that belongs to them."""

from dataclasses import dataclass, fields, replace
from typing import Any, Generic, Self, TypeVar, cast

import numpy as np

from bagboost.data.containers.adapters import take_rows
from bagboost.data.groups import compact_codes
from bagboost.data.partitioned import PartitionedData
from bagboost.data.task import Task
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.parallel.collective import (
    Collective,
    LocalCollective,
    Partitioned,
    PartitionedMatrix,
    count_nonzero,
    get_item,
    get_length,
    partition_op,
)

Features = TypeVar("Features")
NewFeatures = TypeVar("NewFeatures")


@dataclass(frozen=True)
class Metadata:
    """The per-row arrays other than the features. A field added here follows every row selection."""

    y: Partitioned[np.ndarray]  # int32 class codes, or float64 targets in the caller's shape
    weights: Partitioned[np.ndarray] | None = None  # sample weights times class weights
    groups: Partitioned[np.ndarray] | None = None  # int64 codes
    time: Partitioned[np.ndarray] | None = None  # int64 ranks
    sample_weights: Partitioned[np.ndarray] | None = None  # without class weights; they may be counts
    raw_groups: np.ndarray | None = None  # `groups` as the caller passed it, for a combiner's base estimators
    raw_time: np.ndarray | None = None  # `time` likewise

    def take_rows(self, collective: Collective, rows: Partitioned[np.ndarray]) -> Self:
        """Return the metadata of `rows`, a mask or indices within each partition."""
        selected = {}
        for field in fields(self):
            if (values := getattr(self, field.name)) is not None:
                selected[field.name] = collective.map(get_item, values, rows)
        return replace(self, **selected)


@dataclass(frozen=True)
class Dataset(Generic[Features]):
    """Training rows, in memory or in partitions.

    `X` starts as the caller's container or as `PartitionedData`. `with_features` replaces it by an encoded
    form, such as a `FeatureMatrix`.
    """

    X: Features
    metadata: Metadata
    collective: Collective
    task: Task
    classes: np.ndarray | None = None  # the label of each class code
    source_indices: Partitioned[np.ndarray] | None = None  # in the caller's table; None if it is complete
    source_row_count: int | None = None
    has_inferred_groups: bool = False  # `groups` holds copies of rows together, and is not the caller's

    @property
    def y(self) -> Partitioned[np.ndarray]:
        return self.metadata.y

    @property
    def weights(self) -> Partitioned[np.ndarray] | None:
        return self.metadata.weights

    @property
    def groups(self) -> Partitioned[np.ndarray] | None:
        return self.metadata.groups

    @property
    def copy_groups(self) -> Partitioned[np.ndarray] | None:
        """`groups` if each holds the copies of one row; otherwise None."""
        return self.groups if self.has_inferred_groups else None

    @property
    def time(self) -> Partitioned[np.ndarray] | None:
        return self.metadata.time

    @property
    def n_rows(self) -> int:
        return self.collective.n_rows

    @property
    def n_source_rows(self) -> int:
        """The number of rows in the caller's table."""
        return self.n_rows if self.source_row_count is None else self.source_row_count

    @property
    def n_classes(self) -> int:
        """The number of class codes; 0 if the targets are numeric."""
        return 0 if self.classes is None else len(self.classes)

    @property
    def strata(self) -> Partitioned[np.ndarray] | None:
        """The class codes that stratify folds; None if the targets are numeric."""
        return self.y if self.task.has_class_codes else None

    @property
    def last_repetitions(self) -> np.ndarray | slice:
        """The index of one local row for each source row, which `expand_counts` may have repeated."""
        if self.source_indices is None:
            return slice(None)
        return np.flatnonzero(np.diff(self.source_indices, append=-1))

    def with_features(self, X: NewFeatures) -> "Dataset[NewFeatures]":
        """Return the same rows with `X` as their features."""
        return replace(cast("Dataset[NewFeatures]", self), X=X)

    def with_metadata(self, **arrays: Partitioned[np.ndarray] | None) -> Self:
        """Return the same rows with the named `Metadata` fields replaced."""
        return replace(self, metadata=replace(self.metadata, **arrays))  # type: ignore[arg-type]

    def take_rows(self, indices: Partitioned[np.ndarray]) -> Self:
        """Return the rows at `indices` within each partition. Group codes and time ranks are unchanged."""
        if self.source_indices is None:
            source_indices = self.collective.map(to_global_indices, indices, self.collective.row_indices)
        else:
            source_indices = self.collective.map(get_item, self.source_indices, indices)
        collective = self.collective.resize_partitions(get_length, indices)
        X: Any
        if isinstance(self.X, PartitionedData):
            X = PartitionedData(
                collective, collective.map(take_rows, self.X.handle, indices), self.X.shared_schema
            )
        elif isinstance(self.X, PartitionedMatrix):
            handle = collective.map(take_matrix_rows, self.X.handle, indices)
            X = self.X._replace(collective=collective, handle=handle)
        else:
            X = take_rows(self.X, indices)
        return replace(
            self,
            X=X,
            metadata=self.metadata.take_rows(collective, indices),
            collective=collective,
            source_indices=source_indices,
            source_row_count=self.n_source_rows,
        )

    def drop_zero_weight_rows(self) -> Self:
        """Return the rows of positive weight, with consecutive group codes and time ranks."""
        if self.weights is None or self.collective.reduce_sum(count_nonzero, self.weights) == self.n_rows:
            return self
        dataset = self.take_rows(self.collective.map(find_weighted_rows, self.weights))
        if dataset.groups is not None:
            dataset = dataset.with_metadata(groups=compact_codes(dataset.collective, dataset.groups))
        if dataset.time is not None:
            dataset = dataset.with_metadata(time=compact_codes(dataset.collective, dataset.time))
        return dataset

    def expand_to_source_rows(self, values: np.ndarray) -> np.ndarray:
        """Return per-row `values` in the layout of the caller's table, with NaN for dropped rows.

        A source row that was repeated gets the values of its last repetition.
        """
        if self.source_indices is None:
            return values
        expanded = np.full((self.n_source_rows, *values.shape[1:]), np.nan)
        expanded[self.source_indices] = values
        return expanded


def make_local_dataset(
    X: Features, metadata: Metadata, classes: np.ndarray | None = None
) -> Dataset[Features]:
    """Return a dataset of validated rows in memory. `classes` is None for numeric targets."""
    task = Task.from_class_count(0 if classes is None else len(classes))
    return Dataset(X, metadata, LocalCollective(len(metadata.y)), task, classes)


@partition_op
def find_weighted_rows(weights: np.ndarray) -> np.ndarray:
    return np.flatnonzero(weights)


@partition_op
def take_matrix_rows(matrix: FeatureMatrix, rows: np.ndarray) -> FeatureMatrix:
    return matrix.take_rows(rows)


@partition_op
def to_global_indices(local_indices: np.ndarray, row_indices: range) -> np.ndarray:
    return local_indices + row_indices.start

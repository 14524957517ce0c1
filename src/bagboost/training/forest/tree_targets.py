"""Training targets in the forms that tree learners need."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bagboost.data.dataset import Dataset
from bagboost.data.target_scaling import compute_center_and_scale, standardize_targets, to_output_major
from bagboost.data.task import Task
from bagboost.engine.parallel.collective import Collective, LocalCollective, Partitioned, partition_op
from bagboost.engine.parallel.exact_reductions import compute_max_magnitude

_EMPTY = np.empty(0)


@dataclass(frozen=True)
class TreeTargets:
    """Class codes or numeric targets. For classification, the arrays other than `labels` are empty."""

    n_classes: int  # 0 for numeric targets
    labels: Partitioned[np.ndarray]  # int32; equal for the rows of a partition that have equal targets
    values: Partitioned[np.ndarray]  # [row, output]
    standardized: Partitioned[np.ndarray]  # (values - center) / scale
    center: np.ndarray  # [output]
    scale: np.ndarray  # [output]
    max_magnitude: float = 1.0  # an upper bound of abs(standardized), at least 1

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> Self:
        """Return the targets of `dataset`. Multi-label indicators are not standardized."""
        return cls.from_targets(
            dataset.y, dataset.n_classes, dataset.task is Task.REGRESSION, dataset.collective
        )

    @classmethod
    def from_targets(
        cls,
        y: Partitioned[np.ndarray],
        n_classes: int,
        standardize: bool = True,
        collective: Collective | None = None,
    ) -> Self:
        """Without `standardize`, the outputs keep their relative scales, and must be of about unit size."""
        collective = collective or LocalCollective(len(y))
        if n_classes:
            return cls(n_classes, collective.map(to_class_codes, y), _EMPTY, _EMPTY, _EMPTY, _EMPTY)

        columns = collective.map(to_output_major, y)
        values = collective.map(to_row_major, columns)
        standardized = values
        if standardize:
            center, scale = compute_center_and_scale(collective, columns, True)
            columns = collective.map(standardize_targets, columns, center, scale)
            standardized = collective.map(to_row_major, columns)
        magnitudes = collective.reduce_max(compute_max_magnitude, columns)
        if not standardize:
            center = np.zeros(len(magnitudes))
            scale = np.ones(len(magnitudes))
        labels = collective.map(label_distinct_targets, values)
        return cls(0, labels, values, standardized, center, scale, magnitudes.max(initial=1))

    @property
    def is_classification(self) -> bool:
        return self.n_classes > 0

    @property
    def n_outputs(self) -> int:
        """The number of values in a leaf."""
        return self.n_classes or len(self.center)


@partition_op
def to_class_codes(y: np.ndarray) -> np.ndarray:
    return np.require(y, np.int32, ["C", "A", "W"])


@partition_op
def to_row_major(columns: np.ndarray) -> np.ndarray:
    return np.require(columns.T, np.float64, ["C", "A", "W"])


@partition_op
def label_distinct_targets(values: np.ndarray) -> np.ndarray:
    """Return an int32 label per row of `values`. Equal rows get equal labels, which identifies pure nodes."""
    n_outputs = values.shape[1]
    if n_outputs > 1:
        values = values.view(f"V{values.itemsize * n_outputs}")  # compare whole rows as bytes
    return np.unique(values[:, 0], return_inverse=True)[1].astype(np.int32)

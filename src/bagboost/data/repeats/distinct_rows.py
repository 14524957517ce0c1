"""The distinct rows of a partitioned table, and how well rows with equal features agree in their targets.

A cell is a set of rows with equal features, time and group.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from bagboost.data.dataset import Dataset
from bagboost.data.fingerprint.hashing import HASH_LIMIT, extend_hashes
from bagboost.engine.parallel.collective import Partitioned, partition_op


class MixedCellCount(NamedTuple):
    """The number of cells with more than one target."""

    observed: int
    expected: float  # if each row drew its target independently of its features


@dataclass(frozen=True)
class DistinctRows:
    """One element for each distinct pair of a cell and a target, in an order that ignores partitioning."""

    row_hashes: np.ndarray  # sorted
    cell_indices: np.ndarray
    target_indices: np.ndarray  # among the distinct targets
    first_rows: np.ndarray  # the global index of the first occurrence
    counts: np.ndarray  # the number of occurrences

    @classmethod
    def from_dataset(
        cls, dataset: Dataset, cell_hashes: Partitioned[np.ndarray], max_rows: int | None = None
    ) -> Self:
        """Count all rows, or the rows of a sample of cells that holds about `max_rows`."""
        collective = dataset.collective
        max_hash = compute_max_sample_hash(dataset.n_rows, max_rows or dataset.n_rows)
        summaries = collective.gather(
            count_distinct_rows, cell_hashes, dataset.y, collective.row_indices, max_hash
        )
        hashes, cells, targets, first_rows, counts = np.concatenate(summaries, axis=1)
        row_hashes, first_indices, indices = np.unique(hashes, return_index=True, return_inverse=True)
        return cls(
            row_hashes=row_hashes,
            cell_indices=np.unique(cells[first_indices], return_inverse=True)[1],
            target_indices=np.unique(targets[first_indices], return_inverse=True)[1],
            first_rows=first_rows[first_indices],
            counts=np.bincount(indices, counts).astype(np.int64),
        )

    @cached_property
    def cell_sizes(self) -> np.ndarray:
        """The number of rows in each cell."""
        return np.bincount(self.cell_indices, self.counts).astype(np.int64)

    @cached_property
    def targets_per_cell(self) -> np.ndarray:
        """The number of distinct targets in each cell."""
        return np.bincount(self.cell_indices)

    def count_mixed_cells(self, cell_mask: np.ndarray) -> MixedCellCount:
        """Count the cells of `cell_mask` whose targets disagree."""
        # Each distinct row counts once, so that copies do not change the distribution of the targets.
        target_counts, n_targets = np.unique(np.bincount(self.target_indices), return_counts=True)
        probabilities = target_counts / len(self.counts)
        sizes, n_cells = np.unique(self.cell_sizes[cell_mask], return_counts=True)
        agreement_probabilities = (probabilities ** sizes[:, None] * n_targets).sum(axis=1)
        return MixedCellCount(
            observed=int(np.count_nonzero(self.targets_per_cell[cell_mask] > 1)),
            expected=float((n_cells * (1 - agreement_probabilities)).sum()),
        )


def compute_max_sample_hash(n_rows: int, max_rows: int) -> int:
    """Return the largest hash in a sample of about `max_rows` of `n_rows`."""
    return HASH_LIMIT * min(max_rows, int(n_rows)) // int(n_rows) - 1


def hash_cells(dataset: Dataset, feature_hashes: Partitioned[np.ndarray]) -> Partitioned[np.ndarray]:
    """Return a hash of each row's cell."""
    hashes = feature_hashes
    for codes in (dataset.time, dataset.groups):
        if codes is not None:
            hashes = dataset.collective.map(extend_hashes, hashes, codes)
    return hashes


@partition_op
def count_distinct_rows(cell_hashes: np.ndarray, y: np.ndarray, rows: range, max_hash: int) -> np.ndarray:
    """Return the row hash, cell hash, target hash, first row and count, as [field, distinct row]."""
    sample = np.flatnonzero(cell_hashes <= max_hash)
    if not len(sample):
        return np.empty((5, 0), np.int64)
    row_hashes, first_indices, counts = np.unique(
        extend_hashes(cell_hashes[sample], y[sample]), return_index=True, return_counts=True
    )
    first_rows = sample[first_indices]
    target_hashes = extend_hashes(np.zeros(len(first_rows), np.int64), y[first_rows])
    return np.array([row_hashes, cell_hashes[first_rows], target_hashes, first_rows + rows.start, counts])

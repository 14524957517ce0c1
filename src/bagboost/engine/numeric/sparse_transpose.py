"""Conversion between the CSR and CSC forms of a sparse matrix."""

import numpy as np

from bagboost.engine.jit.decorators import I32, I64, kernel


def transpose_sparse(
    starts: np.ndarray, indices: np.ndarray, n_columns: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Transpose the structure of a CSR matrix, given as int64 `starts` and int32 column `indices`.

    Return the start of each column, the row indices in ascending order within each column, and the
    permutation that puts the matrix's values in the new order.
    """
    column_starts = np.zeros(n_columns + 1, np.int64)
    np.cumsum(np.bincount(indices, minlength=n_columns), out=column_starts[1:])
    row_indices = np.empty(len(indices), np.int32)
    permutation = np.empty(len(indices), np.int64)
    _scatter_entries(starts, indices, column_starts.copy(), row_indices, permutation)
    return column_starts, row_indices, permutation


@kernel
def _scatter_entries(starts: I64, indices: I32, cursors: I64, row_indices: I32, permutation: I64) -> None:
    """Fill `row_indices` and `permutation` by counting sort, advancing each column's entry of `cursors`."""
    for row in range(len(starts) - 1):
        for entry in range(starts[row], starts[row + 1]):
            destination = cursors[indices[entry]]
            cursors[indices[entry]] += 1
            row_indices[destination] = row
            permutation[destination] = entry

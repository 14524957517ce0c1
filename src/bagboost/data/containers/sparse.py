"""Read SciPy sparse matrices without modifying or densifying them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, TypeAlias, Union

import numpy as np

from bagboost.data.containers.large_integers import (
    MAX_EXACT_INTEGER,
    find_integer_origin,
    has_large_integers,
    subtract_origin,
)
from bagboost.engine.matrix.feature_matrix import FeatureMatrix

if TYPE_CHECKING:
    import scipy.sparse

SparseMatrix: TypeAlias = Union["scipy.sparse.sparray", "scipy.sparse.spmatrix"]


def to_canonical_csr(X: SparseMatrix) -> SparseMatrix:
    """Validate a CSR or CSC matrix and return it as CSR without duplicate entries; copy only if needed."""
    from scipy import sparse

    try:
        array = sparse.csr_array(X) if X.format == "csr" else sparse.csc_array(X)
        array.check_format(full_check=True)
    except ValueError as error:
        raise ValueError(f"The sparse matrix is corrupt ({error}). Build it again.") from None
    array = array.tocsr()
    if not array.has_canonical_format:
        array = array.copy()
        array.sum_duplicates()
    return array


def find_integer_origins(X: SparseMatrix) -> dict[int, int]:
    """Return the nonzero origins of the columns of a CSR array, by column index."""
    if not has_large_integers(X.data):
        return {}
    is_large = np.abs(X.data.astype(np.float64)) >= MAX_EXACT_INTEGER
    column_indices = np.unique(X.indices[is_large]).tolist()
    origins = map(find_integer_origin, _iterate_dense_columns(X, column_indices))
    return {index: origin for index, origin in zip(column_indices, origins, strict=True) if origin}


def subtract_origins(X: SparseMatrix, origins: dict[int, int]) -> SparseMatrix:
    """Subtract `origins`, by column index. The implicit zeros of those columns become stored values."""
    from scipy import sparse

    if not origins:
        return X
    shifted_columns = [
        sparse.csc_array(subtract_origin(column, origin)[:, None])
        for column, origin in zip(_iterate_dense_columns(X, list(origins)), origins.values(), strict=True)
    ]
    # Append the shifted columns, then select them instead of the original ones.
    selection = np.arange(X.shape[1])
    selection[list(origins)] = X.shape[1] + np.arange(len(origins))
    return sparse.hstack([X.astype(np.float64), *shifted_columns], format="csc")[:, selection].tocsr()


def to_feature_matrix(X: SparseMatrix, column_indices: np.ndarray) -> FeatureMatrix:
    """Return the columns of a CSR array at the increasing `column_indices`."""
    if len(column_indices) < X.shape[1]:
        X = X[:, column_indices]
    return FeatureMatrix.from_csr(X.indptr, X.indices, X.data, len(column_indices))


def to_csr_array(matrix: FeatureMatrix) -> SparseMatrix:
    """Return a sparse `FeatureMatrix` as a CSR array."""
    from scipy import sparse

    indptr, indices, values = matrix.storage
    return sparse.csr_array((values, indices, indptr), (matrix.n_rows, matrix.n_features))


def _iterate_dense_columns(X: SparseMatrix, column_indices: list[int]) -> Iterator[np.ndarray]:
    csc = X[:, column_indices].tocsc()
    return (csc[:, [index]].toarray()[:, 0] for index in range(len(column_indices)))

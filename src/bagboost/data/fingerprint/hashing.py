"""One hash per row, from its feature values and targets, independent of dtype and memory layout."""

import numpy as np

from bagboost.engine.jit.decorators import F64, I64, inline, kernel
from bagboost.engine.jit.pointers import allocate_on_stack, cast_pointer, get_pointer
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.matrix.matrix_reader import BLOCK_SIZE, MatrixView, read_column
from bagboost.engine.numeric.random import mix_seed
from bagboost.engine.parallel.collective import partition_op

HASH_LIMIT = 2**63  # hashes are non-negative and below this
_NAN_BITS = 0x7FF8000000000000


def compute_row_hashes(matrix: FeatureMatrix, y: np.ndarray) -> np.ndarray:
    """Return int64 hashes of shape (n_rows,). `y` holds class codes or targets, with rows on axis 0."""
    return extend_hashes(compute_feature_hashes(matrix), y)


@partition_op
def compute_feature_hashes(matrix: FeatureMatrix) -> np.ndarray:
    """Return int64 hashes of the features alone."""
    hashes = np.zeros(matrix.n_rows, np.int64)
    _update_hashes(MatrixView(matrix), matrix.n_features, hashes)
    return hashes


@partition_op
def extend_hashes(hashes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return new hashes that also depend on `values`, which has rows on axis 0."""
    columns = FeatureMatrix.from_array(values.reshape(len(hashes), -1))
    extended = hashes.copy()
    _update_hashes(MatrixView(columns), columns.n_features, extended)
    return extended


@kernel
def _update_hashes(rows: MatrixView, n_columns: int, hashes: I64) -> None:
    """Add a term for each value to the hash of its row, then mix the hash. `hashes` is overwritten."""
    values: F64 = allocate_on_stack(np.float64, BLOCK_SIZE)
    bits = cast_pointer(values, np.int64)
    if rows.is_sparse:
        for row in range(len(hashes)):
            for entry in range(rows.starts[row], rows.starts[row + 1]):
                values[0] = rows.values[entry]
                hashes[row] += _compute_term(values[0], bits[0], mix_seed(0, rows.columns[entry]))
    else:
        for first_row in range(0, len(hashes), BLOCK_SIZE):
            n_block_rows = min(BLOCK_SIZE, len(hashes) - first_row)
            block_hashes = get_pointer(hashes, first_row)
            for column in range(n_columns):
                read_column(rows, column, first_row, n_block_rows, values)
                column_seed = mix_seed(0, column)
                for offset in range(n_block_rows):
                    block_hashes[offset] += _compute_term(values[offset], bits[offset], column_seed)
    for row in range(len(hashes)):
        hashes[row] = mix_seed(hashes[row], 0)


@inline
def _compute_term(value: float, bits: int, column_seed: int) -> int:
    """Zero contributes nothing, so that dense and sparse rows agree. All NaN payloads are equal."""
    if value == 0:
        return 0
    if value != value:
        bits = _NAN_BITS
    # Round numbers differ only in their high bits, which a product alone would discard.
    return (bits ^ (bits >> 32 & 0xFFFFFFFF)) * (column_seed | 1)

"""Detect constant, empty and duplicate columns.

The status of a column is one of the negative constants below, or the index of the earlier column that it
duplicates. Model files store these values. Two columns are duplicates only if they are in the same comparison
group, since equal features from different encoders represent different values.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bagboost.data.containers.sparse import SparseMatrix
from bagboost.engine.parallel.collective import partition_op

RETAINED = -1
CONSTANT = -2
EMPTY = -3
IDENTIFIER = -4
ROW_INDEX = -5

_N_SAMPLE_ROWS = 61
_INITIAL_BLOCK_ROWS = 1024
_MIN_BLOCK_ROWS = 64
_MAX_BLOCK_CELLS = 2**17

BlockReader = Callable[[slice, np.ndarray], np.ndarray]
"""A function from rows and column indices to an array of shape (n_columns, n_rows)."""


class PartitionScan(NamedTuple):
    """The status of each column within one partition."""

    status: np.ndarray
    first_row_bits: np.ndarray


def find_retained(column_status: list[int]) -> np.ndarray:
    """Return the indices of the columns that are not dropped."""
    return np.flatnonzero(np.array(column_status) == RETAINED)


def merge_scans(scans: list[PartitionScan], groups: list[int]) -> np.ndarray:
    """Return each column's status: it is constant or a duplicate only if it is so across all partitions."""
    if len(scans) == 1:
        return scans[0].status
    # Shape (n_partitions, n_columns).
    status = np.array([scan.status for scan in scans])
    first_bits = np.array([scan.first_row_bits for scan in scans])
    is_locally_constant = status < RETAINED

    # Within a partition, a column is identified by its constant value or by the first column equal to it.
    column_indices = np.arange(len(groups))
    identities = np.where(
        is_locally_constant, first_bits, np.where(status == RETAINED, column_indices, status)
    )
    keys = zip(groups, map(bytes, is_locally_constant.T.copy()), map(bytes, identities.T.copy()), strict=True)
    first_by_key: dict[tuple[int, bytes, bytes], int] = {}
    originals = np.array([first_by_key.setdefault(key, index) for index, key in enumerate(keys)])

    is_constant = (is_locally_constant & (first_bits == first_bits[0])).all(axis=0)
    return np.where(is_constant, status[0], np.where(originals == column_indices, RETAINED, originals))


@partition_op
def scan_array(array: np.ndarray) -> PartitionScan:
    """Scan a numeric array, whose columns form one comparison group."""

    def read_block(rows: slice, column_indices: np.ndarray) -> np.ndarray:
        return array[rows].T[column_indices]

    return _scan_blocks(read_block, len(array), np.zeros(array.shape[1], np.intp))


@partition_op
def scan_columns(groups: list[int], *columns: list[np.ndarray]) -> PartitionScan:
    """Scan the first feature of each encoded column."""
    first_features = [features[0] for features in columns]

    def read_block(rows: slice, column_indices: np.ndarray) -> np.ndarray:
        return np.array([first_features[index][rows] for index in column_indices.tolist()], np.float64)

    first_by_group: dict[int, int] = {}
    originals = np.array([first_by_group.setdefault(group, index) for index, group in enumerate(groups)])
    return _scan_blocks(read_block, len(first_features[0]), originals)


def scan_sparse(X: SparseMatrix, groups: list[int]) -> np.ndarray:
    """Return each column's status for a canonical CSR array. It equals that of the dense equivalent."""
    csc = X.tocsc()
    csc.eliminate_zeros()
    bits = _to_canonical_bits(csc.data)
    offsets = csc.indptr.tolist()
    status = np.full(X.shape[1], CONSTANT)
    first_by_key: dict[tuple[int, bytes, bytes], int] = {}
    for index in np.flatnonzero(np.diff(csc.indptr)).tolist():
        start, stop = offsets[index : index + 2]
        column = bits[start:stop]
        if stop - start == X.shape[0] and (column == column[0]).all():
            status[index] = EMPTY if np.isnan(csc.data[start]) else CONSTANT
        else:
            key = (groups[index], csc.indices[start:stop].tobytes(), column.tobytes())
            original = first_by_key.setdefault(key, index)
            status[index] = RETAINED if original == index else original
    return status


def _scan_blocks(read_block: BlockReader, n_rows: int, originals: np.ndarray) -> PartitionScan:
    """Read blocks of rows, each only for the columns that may still be constant or duplicates.

    The first block is an evenly spaced sample, which decides most columns. `originals` is overwritten: it
    holds, for each column, the first column that has equaled it in all rows read so far.
    """
    column_indices = np.arange(len(originals))
    is_constant = np.ones(len(originals), bool)
    first_bits = _to_canonical_bits(read_block(slice(0, 1), column_indices))
    undecided = column_indices
    rows = slice(0, n_rows, (n_rows + _N_SAMPLE_ROWS - 1) // _N_SAMPLE_ROWS)
    n_scanned = 0
    while True:
        bits = _to_canonical_bits(read_block(rows, undecided))
        is_constant[undecided] &= (bits == first_bits[undecided]).all(axis=1)
        _update_originals(originals, undecided, bits)
        undecided = np.flatnonzero(is_constant | (np.bincount(originals)[originals] > 1))
        if n_scanned >= n_rows or not len(undecided):
            break
        max_block_rows = max(_MAX_BLOCK_CELLS // len(undecided), _MIN_BLOCK_ROWS)
        block_rows = min(max(n_scanned, _INITIAL_BLOCK_ROWS), max_block_rows)
        rows = slice(n_scanned, n_scanned + block_rows)
        n_scanned += block_rows
    constant_status = np.where(np.isnan(first_bits.view(np.float64)[:, 0]), EMPTY, CONSTANT)
    varying_status = np.where(originals == column_indices, RETAINED, originals)
    return PartitionScan(np.where(is_constant, constant_status, varying_status), first_bits[:, 0])


def _update_originals(originals: np.ndarray, undecided: np.ndarray, bits: np.ndarray) -> None:
    """Regroup, in place, the columns that differ from their original in the block `bits`."""
    differs = (bits != bits[np.searchsorted(undecided, originals[undecided])]).any(axis=1)
    first_by_key: dict[tuple[int, bytes], int] = {}
    for block_index, index in zip(np.flatnonzero(differs).tolist(), undecided[differs].tolist(), strict=True):
        key = (int(originals[index]), bits[block_index].tobytes())
        originals[index] = first_by_key.setdefault(key, index)


def _to_canonical_bits(values: np.ndarray) -> np.ndarray:
    """Return the float64 bit patterns as int64, with a single pattern for NaN and for zero."""
    floats = np.add(values, 0.0, dtype=np.float64, order="C")  # turns -0.0 into 0.0
    floats[np.isnan(floats)] = np.nan
    return floats.view(np.int64)

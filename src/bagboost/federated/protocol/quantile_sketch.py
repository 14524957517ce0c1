"""Approximating the distribution of a column from summed counts.

A cell is the set of floats with a common prefix of bits. Cells are subdivided, four bits at a time, until
they are narrow and contain few rows. Each row is then represented by the bound of its cell that is nearest
to zero. That is exact for integers up to 512, and for any value that is frequent enough to fill a bin.
"""

import numpy as np

from bagboost.engine.parallel.collective import Collective, Partitioned, partition_op

_KEY_BITS = 64
_BITS_PER_LEVEL = 4
_MIN_PREFIX_BITS = 20  # the sign, the exponent and 8 bits of the mantissa: a relative width of 0.4%
# A cell with a prefix at least that long is subdivided only if it has this many rows, and this fraction.
_MIN_ROWS_TO_SPLIT = 8
_MIN_FRACTION_TO_SPLIT = 1 / 1024
_SUBCELL_BOUNDS = np.arange(2**_BITS_PER_LEVEL + 1, dtype=np.uint64)


def sketch_values(collective: Collective, values: Partitioned[np.ndarray]) -> np.ndarray:
    """Return the representatives of all partitions' `values`, [row] or [column, row], in no row order."""
    keys = collective.map(sort_value_bits, values)
    n_partitions, summed_ndim, summed_columns = collective.reduce_sum(get_sketch_format, keys)
    n_columns = summed_columns // n_partitions
    columns, starts, counts = _find_cells(collective, keys, n_columns)
    order = np.argsort(columns, kind="stable")
    representatives = np.repeat(starts[order], counts[order]).view(np.float64)
    if summed_ndim == n_partitions:
        return representatives
    return representatives.reshape(n_columns, int(counts[columns == 0].sum()))


def _find_cells(
    collective: Collective, keys: Partitioned[np.ndarray], n_columns: int
) -> tuple[np.ndarray, ...]:
    """Return the column, the first key and the row count of every final, non-empty cell."""
    columns = np.arange(n_columns)
    starts = np.zeros(n_columns, np.uint64)
    final_cells = []
    n_rows = None
    for shift in range(_KEY_BITS - _BITS_PER_LEVEL, -1, -_BITS_PER_LEVEL):
        totals = collective.reduce_sum(count_sketch_cells, keys, columns, starts, shift)
        counts_at_start = totals[:, 0]
        subcell_counts = totals[:, 1:]
        if n_rows is None:  # at the first level, one cell contains a full column
            n_rows = int(subcell_counts[0].sum())
        is_constant = counts_at_start == subcell_counts.sum(axis=1)

        parents, subcells = np.nonzero(subcell_counts)
        columns = columns[parents]
        starts = starts[parents] + (_SUBCELL_BOUNDS[subcells] << shift)
        counts = subcell_counts[parents, subcells]
        is_final = is_constant[parents] | (shift == 0)
        if _KEY_BITS - shift >= _MIN_PREFIX_BITS:
            is_final |= counts < max(_MIN_ROWS_TO_SPLIT, n_rows * _MIN_FRACTION_TO_SPLIT)
        final_cells.append((columns[is_final], starts[is_final], counts[is_final]))

        columns = columns[~is_final]
        starts = starts[~is_final]
        if not len(columns):
            break
    return tuple(map(np.concatenate, zip(*final_cells, strict=True)))


@partition_op
def sort_value_bits(values: np.ndarray) -> np.ndarray:
    """Return the float64 bit patterns as uint64 keys, sorted along the last axis."""
    floats = values.astype(np.float64) + 0.0  # turns -0.0 into 0.0
    floats[np.isnan(floats)] = np.nan  # one bit pattern for every NaN
    return np.sort(floats.view(np.uint64), axis=-1)


@partition_op
def get_sketch_format(keys: np.ndarray) -> tuple[int, int, int]:
    """Return 1, to count the partitions in a sum; the number of dimensions; and the number of columns."""
    return 1, keys.ndim, len(np.atleast_2d(keys))


@partition_op
def count_sketch_cells(keys: np.ndarray, columns: np.ndarray, starts: np.ndarray, shift: int) -> np.ndarray:
    """Return [cell, 17] row counts: of the cell's first key, then of its subcells of width `2**shift`."""
    last_keys = starts[:, None] + (_SUBCELL_BOUNDS << shift) - np.uint64(1)
    last_keys[:, 0] = starts
    counts = np.zeros(last_keys.shape, np.int64)
    for column, column_keys in enumerate(np.atleast_2d(keys)):
        is_in_column = columns == column
        first_indices = column_keys.searchsorted(starts[is_in_column])
        stop_indices = column_keys.searchsorted(last_keys[is_in_column], "right")
        counts[is_in_column] = stop_indices - first_indices[:, None]
    counts[:, 2:] = np.diff(counts[:, 1:])  # the counts were cumulative
    return counts

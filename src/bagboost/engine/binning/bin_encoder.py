"""Encoding raw feature values as uint8 bins, for both training and batch prediction."""

from collections.abc import Sequence

import numpy as np

from bagboost.engine.binning.bin_lookup import (
    EDGE_CAPACITY,
    GRID,
    N_CELLS,
    Grids,
    build_grids,
    look_up_bins,
    search_bin,
)
from bagboost.engine.jit.decorators import F32, F64, I32, I64, U8, helper, kernel
from bagboost.engine.jit.pointers import allocate_on_stack, get_pointer
from bagboost.engine.jit.simd import splat, store
from bagboost.engine.jit.struct import Struct
from bagboost.engine.matrix.derived_features import DerivedFeatures
from bagboost.engine.matrix.matrix_reader import (
    BLOCK_SIZE,
    VECTOR_WIDTH,
    MatrixView,
    ObliqueEvaluator,
    get_lookup_index,
    project_block,
    read_column,
)

_NO_TABLE = np.empty(0, np.uint8)
_END_OF_LIST = -1


def bin_values(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return the uint8 bin of each value. This is the NumPy version, for short arrays."""
    return np.where(np.isnan(values), 0, 1 + np.searchsorted(edges, values)).astype(np.uint8)


class BinEncoder(Struct):
    """Computes uint8 bin columns. Each reads one derived feature, and bins it by edges or by a table.

    Parameters
    ----------
    features : DerivedFeatures
        The features that may be read.
    feature_indices : sequence of int
        For each bin column, its index in `features`.
    mappings : sequence of ndarray
        For each bin column, either float64 edges or a uint8 table with the bin of each category code.
    """

    evaluator: ObliqueEvaluator
    n_columns: int
    sources: I32  # per bin column, as in `ObliqueEvaluator.sources`
    edges: F64  # shape (n_columns, EDGE_CAPACITY)
    grids: Grids
    cell_bins: U8  # shape (n_columns, N_CELLS)
    table_starts: I64  # shape (n_columns + 1,); the table of a column with edges is empty
    tables: U8
    # For sparse input, linked lists of the bin columns that read each matrix column.
    n_sources: int
    first_readers: I32  # per matrix column
    next_readers: I32  # per bin column

    def __init__(
        self, features: DerivedFeatures, feature_indices: Sequence[int], mappings: Sequence[np.ndarray]
    ) -> None:
        n_columns = len(mappings)
        evaluator = ObliqueEvaluator(features)
        sources = evaluator.sources[np.array(feature_indices, np.intp)]
        tables = [mapping if mapping.dtype == np.uint8 else _NO_TABLE for mapping in mappings]
        edges = np.full((n_columns, EDGE_CAPACITY), np.inf)
        first_readers = np.full(features.n_columns, _END_OF_LIST, np.int32)
        next_readers = np.full(n_columns, _END_OF_LIST, np.int32)
        for column, (source, mapping) in enumerate(zip(sources.tolist(), mappings, strict=True)):
            if mapping.dtype != np.uint8:
                edges[column, 1 : 1 + len(mapping)] = mapping
            if source >= 0:
                next_readers[column] = first_readers[source]
                first_readers[source] = column
        grids = np.empty(n_columns, GRID)
        cell_bins = np.empty(n_columns * N_CELLS, np.uint8)
        build_grids(edges.reshape(-1), grids, cell_bins)
        super().__init__(
            evaluator=evaluator,
            n_columns=n_columns,
            sources=sources,
            edges=edges,
            grids=grids,
            cell_bins=cell_bins,
            table_starts=np.cumsum([0, *map(len, tables)]),
            tables=np.concatenate([*tables, _NO_TABLE]),
            n_sources=len(first_readers),
            first_readers=first_readers,
            next_readers=next_readers,
        )


@helper
def bin_block(
    encoder: BinEncoder, matrix: MatrixView, first_row: int, n_rows: int, projected: F32, out: U8, stride: int
) -> None:
    """Bin at most one block of rows. Bin column c overwrites up to a whole block from `out[c * stride]`.

    `projected` comes from `encoder.evaluator.allocate_scratch()`.
    """
    project_block(encoder.evaluator, matrix, first_row, n_rows, projected, BLOCK_SIZE)
    values = allocate_on_stack(np.float64, BLOCK_SIZE)
    store(values, (n_rows - 1) & -VECTOR_WIDTH, splat(0.0, VECTOR_WIDTH))  # pads the last vector
    for column in range(encoder.n_columns):
        source = encoder.sources[column]
        bins = get_pointer(out, column * stride)
        edges = get_pointer(encoder.edges, column * EDGE_CAPACITY)
        if source < 0:
            for i in range(n_rows):
                values[i] = projected[~source * BLOCK_SIZE + i]
        elif matrix.is_sparse:
            # The stored entries replace this default in the last loop.
            store(bins, 0, splat(np.uint8(encoder.grids[column].zero_bin), BLOCK_SIZE))
            continue
        else:
            read_column(matrix, source, first_row, n_rows, values)
        table = get_pointer(encoder.tables, encoder.table_starts[column])
        table_size = encoder.table_starts[column + 1] - encoder.table_starts[column]
        if table_size:
            for i in range(n_rows):
                bins[i] = table[get_lookup_index(values[i], table_size)]
        else:
            cell_bins = get_pointer(encoder.cell_bins, column * N_CELLS)
            look_up_bins(encoder.grids[column], cell_bins, edges, values, n_rows, bins)
    for i in range(n_rows if matrix.is_sparse else 0):
        for entry in range(matrix.starts[first_row + i], matrix.starts[first_row + i + 1]):
            matrix_column = matrix.columns[entry]
            reader = (
                encoder.first_readers[matrix_column] if matrix_column < encoder.n_sources else _END_OF_LIST
            )
            while reader >= 0:
                reader_edges = get_pointer(encoder.edges, reader * EDGE_CAPACITY)
                out[reader * stride + i] = search_bin(reader_edges, matrix.values[entry])
                reader = encoder.next_readers[reader]


@kernel
def bin_rows(
    encoder: BinEncoder, matrix: MatrixView, start: int, stop: int, projected: F32, out: U8, stride: int
) -> None:
    """Overwrite `out[:, start:stop]` with bins; `out` has shape (n_columns, stride), padded to blocks."""
    for first_row in range(start, stop, BLOCK_SIZE):
        n_rows = min(BLOCK_SIZE, stop - first_row)
        block_out = get_pointer(out, first_row)
        bin_block(encoder, matrix, first_row, n_rows, get_pointer(projected, 0), block_out, stride)

"""Kernel helpers that read the columns of a `FeatureMatrix` and evaluate oblique projections of them.

Kernels process rows in blocks of `BLOCK_SIZE`, and may read and write up to the end of the last block.
"""

from typing import Annotated, TypeAlias

import numpy as np

from bagboost.engine.jit.decorators import F32, F64, I32, I64, Buffer, helper, inline, int64, kernel
from bagboost.engine.jit.pointers import allocate_on_stack, get_pointer, make_pointer
from bagboost.engine.jit.simd import convert, load, splat, store, where
from bagboost.engine.jit.struct import Struct
from bagboost.engine.matrix.derived_features import OBLIQUE_SOURCE, TERM, TERM_CLIP_LIMIT, DerivedFeatures
from bagboost.engine.matrix.feature_matrix import COLUMN_VIEW, READABLE_DTYPES, CsrArrays, FeatureMatrix

BLOCK_SIZE = 256
VECTOR_WIDTH = 8  # lanes in the float vectors that process a block

ColumnViews: TypeAlias = Annotated[Buffer, COLUMN_VIEW]
Terms: TypeAlias = Annotated[Buffer, TERM]

_FLOAT64 = READABLE_DTYPES.index(np.dtype(np.float64))
_FLOAT32 = READABLE_DTYPES.index(np.dtype(np.float32))
_INT64 = READABLE_DTYPES.index(np.dtype(np.int64))
_INT32 = READABLE_DTYPES.index(np.dtype(np.int32))
_INT16 = READABLE_DTYPES.index(np.dtype(np.int16))
_INT8 = READABLE_DTYPES.index(np.dtype(np.int8))
_UINT64 = READABLE_DTYPES.index(np.dtype(np.uint64))
_UINT32 = READABLE_DTYPES.index(np.dtype(np.uint32))
_UINT16 = READABLE_DTYPES.index(np.dtype(np.uint16))
_UINT8 = READABLE_DTYPES.index(np.dtype(np.uint8))


def round_up_to_block(n_rows: int) -> int:
    """Return the padded length of a per-row array: a whole number of blocks, and at least one."""
    return max(1, -(-n_rows // BLOCK_SIZE)) * BLOCK_SIZE


class MatrixView(Struct):
    """A `FeatureMatrix` for kernels. It has either `views` or, if sparse, the fields of `CsrArrays`."""

    is_sparse: int
    views: ColumnViews
    starts: I64
    columns: I32
    values: F64

    def __init__(self, matrix: FeatureMatrix) -> None:
        self._matrix = matrix  # keeps the viewed memory alive
        if isinstance(matrix.storage, CsrArrays):
            super().__init__(is_sparse=True, **matrix.storage._asdict())
        else:
            super().__init__(views=matrix.views)


class ObliqueEvaluator(Struct):
    """Computes the oblique projections among some `DerivedFeatures`.

    A *base* is a term without its weight. Terms that differ only in weight share a base, which is computed
    once. The attribute `sources` gives, for each derived feature, its column index, or `~i` if it is
    projection i.
    """

    n_bases: int
    bases: Terms  # `start` is an offset into all of `tables`
    tables: F64
    n_projections: int
    term_starts: I64  # shape (n_projections + 1,)
    term_bases: I64  # the index of each term's base
    weights: F32  # one per term

    def __init__(self, features: DerivedFeatures) -> None:
        is_projection = features.sources == OBLIQUE_SOURCE
        bases = features.terms.copy()
        table_offsets = np.repeat(features.table_starts[:-1], np.diff(features.term_starts))
        bases["start"] += np.where(bases["size"] > 0, table_offsets, 0)
        bases["weight"] = 1
        unique_bases, term_bases = np.unique(bases.view(f"V{TERM.itemsize}"), return_inverse=True)
        super().__init__(
            n_bases=len(unique_bases),
            bases=unique_bases.view(TERM),
            tables=np.ascontiguousarray(features.tables),
            n_projections=np.count_nonzero(is_projection),
            term_starts=np.append(features.term_starts[:-1][is_projection], len(bases)),
            term_bases=term_bases,
            weights=features.terms["weight"].copy(),
        )
        self.sources = np.where(is_projection, -np.cumsum(is_projection), features.sources).astype(np.int32)

    def allocate_scratch(self, stride: int = BLOCK_SIZE) -> np.ndarray:
        """Return an `out` buffer for `project_block`."""
        return np.zeros((self.n_projections + self.n_bases) * stride, np.float32)

    def compute_projections(self, matrix: FeatureMatrix) -> np.ndarray:
        """Return the projections of all rows; float32, shape (n_projections, n_rows)."""
        stride = round_up_to_block(matrix.n_rows)
        out = self.allocate_scratch(stride)
        _project_rows(self, MatrixView(matrix), matrix.n_rows, out, stride)
        return out.reshape(-1, stride)[: self.n_projections, : matrix.n_rows]


@inline
def read_dense_value(address: int, type_code: int) -> float:
    """Return the value at `address` as float64. Only the three most common dtypes are inlined."""
    if type_code == _FLOAT64:
        return make_pointer(address, np.float64)[0]
    if type_code == _FLOAT32:
        return make_pointer(address, np.float32)[0]
    if type_code == _UINT8:
        return make_pointer(address, np.uint8)[0]
    return _read_uncommon_dtype(address, type_code)


@helper
def _read_uncommon_dtype(address: int, type_code: int) -> float:
    if type_code == _INT64:
        return np.float64(make_pointer(address, np.int64)[0])
    if type_code == _INT32:
        return make_pointer(address, np.int32)[0]
    if type_code == _INT16:
        return make_pointer(address, np.int16)[0]
    if type_code == _INT8:
        return make_pointer(address, np.int8)[0]
    if type_code == _UINT64:
        return make_pointer(address, np.uint64)[0]
    if type_code == _UINT32:
        return make_pointer(address, np.uint32)[0]
    if type_code == _UINT16:
        return make_pointer(address, np.uint16)[0]
    return make_pointer(address, np.uint8)[0]  # bool


@inline
def get_lookup_index(code: float, size: int) -> int:
    """Return the index of a category code in a table of `size` entries; 0 (missing) if it is out of range."""
    return int64(code) if 0 <= code < size else 0


@inline
def read_sparse_value(matrix: MatrixView, row: int, column: int) -> float:
    """Return one value of a sparse matrix, by branch-free binary search in its row."""
    entry = matrix.starts[row]
    stop = matrix.starts[row + 1]
    size = stop - entry
    while size > 0:
        half = size >> 1
        entry += (size - half) * (matrix.columns[entry + half] < column)
        size = half
    return matrix.values[entry] if entry < stop and matrix.columns[entry] == column else 0.0


@helper
def read_column(matrix: MatrixView, column: int, first_row: int, n_rows: int, out: F64) -> None:
    """Overwrite `out[:n_rows]` with the values of `column`, starting at `first_row`."""
    if matrix.is_sparse:
        for i in range(n_rows):
            out[i] = read_sparse_value(matrix, first_row + i, column)
        return
    view = matrix.views[column]
    address = view.address + first_row * view.stride
    stride = view.stride
    type_code = view.type_code
    # Contiguous floats have separate loops, which the compiler vectorizes.
    if type_code == _FLOAT64 and stride == 8:
        for i in range(n_rows):
            out[i] = make_pointer(address, np.float64)[i]
    elif type_code == _FLOAT32 and stride == 4:
        for i in range(n_rows):
            out[i] = make_pointer(address, np.float32)[i]
    elif type_code == _FLOAT64:
        for i in range(n_rows):
            out[i] = make_pointer(address + i * stride, np.float64)[0]
    elif type_code == _FLOAT32:
        for i in range(n_rows):
            out[i] = make_pointer(address + i * stride, np.float32)[0]
    else:
        for i in range(n_rows):
            out[i] = read_dense_value(address + i * stride, type_code)


@helper
def project_block(
    evaluator: ObliqueEvaluator, matrix: MatrixView, first_row: int, n_rows: int, out: F32, stride: int
) -> None:
    """Compute the projections of at most one block of rows.

    `out` has shape (n_projections + n_bases, stride) and receives the projections, followed by the bases.
    """
    all_base_values = get_pointer(out, evaluator.n_projections * stride)
    values = allocate_on_stack(np.float64, BLOCK_SIZE)
    for index in range(evaluator.n_bases):
        base = evaluator.bases[index]
        base_values = get_pointer(all_base_values, index * stride)
        center = base.center
        scale = base.scale
        table_size = base.size
        table = get_pointer(evaluator.tables, base.start)
        store(values, (n_rows - 1) & -VECTOR_WIDTH, splat(0.0, VECTOR_WIDTH))  # pads the last vector
        read_column(matrix, base.source, first_row, n_rows, values)
        for i in range(n_rows if table_size else 0):
            values[i] = table[get_lookup_index(values[i], table_size)]
        for i in range(0, n_rows, VECTOR_WIDTH):
            scaled = (load(values, i, VECTOR_WIDTH) - center) * scale
            clipped_below = where(scaled > -TERM_CLIP_LIMIT, scaled, -TERM_CLIP_LIMIT)
            clipped = where(scaled < TERM_CLIP_LIMIT, clipped_below, TERM_CLIP_LIMIT)
            is_present = scaled == scaled
            store(base_values, i, convert(where(is_present, clipped, 0), np.float32))
    term_bases = evaluator.term_bases
    weights = evaluator.weights
    for index in range(evaluator.n_projections):
        for i in range(0, n_rows, VECTOR_WIDTH):
            total = splat(np.float32(0), VECTOR_WIDTH)
            for term in range(evaluator.term_starts[index], evaluator.term_starts[index + 1]):
                total += load(all_base_values, term_bases[term] * stride + i, VECTOR_WIDTH) * weights[term]
            store(out, index * stride + i, total)


@kernel
def _project_rows(
    evaluator: ObliqueEvaluator, matrix: MatrixView, n_rows: int, out: F32, stride: int
) -> None:
    for first_row in range(0, n_rows, BLOCK_SIZE):
        n_block_rows = min(BLOCK_SIZE, n_rows - first_row)
        project_block(evaluator, matrix, first_row, n_block_rows, get_pointer(out, first_row), stride)

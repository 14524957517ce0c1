"""A shard's bin indices, stored twice: column-wise for applying splits, and row-wise for histograms."""

from collections.abc import Sequence
from typing import Annotated, Any, TypeAlias, cast

import numpy as np

from bagboost.engine.binning.bin_mapper import SparseColumn
from bagboost.engine.histogram.layout import TILE_WIDTH, HistogramLayout
from bagboost.engine.jit.decorators import I32, I64, U8, helper, inline, int64, kernel
from bagboost.engine.jit.pointers import allocate_aligned, get_pointer, make_pointer
from bagboost.engine.jit.simd import splat, store
from bagboost.engine.jit.struct import Struct
from bagboost.engine.matrix.matrix_reader import BLOCK_SIZE, round_up_to_block
from bagboost.engine.numeric.sparse_transpose import transpose_sparse

# With more entries than this per requested row, binary searches are faster than expanding a sparse column.
_MAX_EXPANDED_ENTRIES_PER_ROW = 16

COLUMN_VIEW = np.dtype(
    [
        ("bins_address", "i8"),  # uint8, per row if dense and per entry if sparse
        ("rows_address", "i8"),  # int32, the ascending row of each entry; 0 if dense
        ("n_entries", "i8"),
        ("default_bin", "i8"),
    ]
)
WORD_VIEW = np.dtype(
    [
        ("address", "i8"),  # of the word in row 0
        ("stride", "i8"),  # bytes between rows
        ("first_cell", "i8"),  # of the tile that it updates
        ("n_bytes", "i8"),  # in use
    ]
)
BinnedColumn: TypeAlias = np.ndarray | SparseColumn
ColumnView: TypeAlias = Any  # one `COLUMN_VIEW` record
ColumnViews: TypeAlias = Annotated[Any, COLUMN_VIEW]
WordViews: TypeAlias = Annotated[Any, WORD_VIEW]


class BinnedRows(Struct):
    """The bins of one shard. It is immutable, so the estimators of an ensemble can share it.

    With `base`, `columns` are only the dense features that `layout` has in addition to those of `base`.
    """

    n_rows: int
    columns: ColumnViews
    n_words: int
    words: WordViews
    # The sparse features as a CSR matrix whose column indices are histogram cells.
    n_sparse_entries: int
    sparse_offsets: I64
    sparse_cells: I32

    def __init__(
        self,
        n_rows: int,
        layout: HistogramLayout,
        columns: Sequence[BinnedColumn],
        base: "BinnedRows | None" = None,
    ) -> None:
        super().__init__(n_rows=n_rows, n_words=len(layout.words))
        # The views hold only addresses, so these references keep the memory alive.
        self._base = base
        self.column_arrays: list[BinnedColumn] = [*(base.column_arrays if base else []), *columns]
        column_views = map(_make_column_view, self.column_arrays, layout.features["default_bin"])
        self.columns = np.array(list(column_views), COLUMN_VIEW)
        if base is None:
            self.words = self._pack_words(layout, 0)
            self.sparse_offsets, self.sparse_cells = self._build_sparse_rows(layout)
        else:
            self.words = np.concatenate([base.words, self._pack_words(layout, base.n_words)])
            self.sparse_offsets = base.sparse_offsets
            self.sparse_cells = base.sparse_cells
        self.n_sparse_entries = len(self.sparse_cells)

    def _pack_words(self, layout: HistogramLayout, first_word: int) -> np.ndarray:
        """Store the words from `first_word` on as uint8[row, word, byte], and return their views."""
        words = layout.words[first_word:]
        n_padded_rows = round_up_to_block(self.n_rows)
        stride = len(words) * TILE_WIDTH
        self._packed_words = allocate_aligned(n_padded_rows * len(words))  # one int64 per word
        views = np.empty(len(words), WORD_VIEW)
        for index, word in enumerate(words):
            byte_columns = [self._compute_joint_bins(layout, bundle) for bundle in word.bundles]
            byte_columns += [np.zeros(n_padded_rows, np.uint8)] * (TILE_WIDTH - len(byte_columns))
            column_addresses = np.array([column.ctypes.data for column in byte_columns])
            address = self._packed_words.ctypes.data + index * TILE_WIDTH
            _interleave_columns(column_addresses, n_padded_rows, address, stride)
            views[index] = (address, stride, word.first_cell, len(word.bundles))
        return views

    def _compute_joint_bins(self, layout: HistogramLayout, bundle: list[int]) -> np.ndarray:
        """Return each row's bins of the bundled features as one mixed-radix byte."""
        dense_columns = cast(list[np.ndarray], self.column_arrays)  # a bundle has no sparse feature
        joint_bins = dense_columns[bundle[0]]
        for feature in bundle[1:]:
            joint_bins = joint_bins * np.uint8(layout.features["n_bins"][feature]) + dense_columns[feature]
        return joint_bins

    def _build_sparse_rows(self, layout: HistogramLayout) -> tuple[np.ndarray, np.ndarray]:
        """Return `sparse_offsets` and `sparse_cells`."""
        rows = []
        cells = []
        for feature in np.flatnonzero(layout.features["default_bin"] >= 0):
            column = self.column_arrays[feature]
            first_cell, _, _, default_bin, _ = layout.features[feature].item()
            if not isinstance(column, SparseColumn):
                entry_rows = np.flatnonzero(column[: self.n_rows] != default_bin).astype(np.int32)
                column = SparseColumn(entry_rows, column[entry_rows])
            rows.append(column.rows)
            cells.append(first_cell + TILE_WIDTH * column.bins.astype(np.int32))
        if not rows:
            return np.empty(0, np.int64), np.empty(0, np.int32)
        column_offsets = np.cumsum([0, *map(len, rows)])
        row_offsets, _, source_entries = transpose_sparse(column_offsets, np.concatenate(rows), self.n_rows)
        return row_offsets, np.concatenate(cells)[source_entries]


def _make_column_view(column: BinnedColumn, default_bin: int) -> tuple[int, int, int, int]:
    if isinstance(column, SparseColumn):
        return column.bins.ctypes.data, column.rows.ctypes.data, len(column.rows), default_bin
    return column.ctypes.data, 0, 0, default_bin


@kernel
def _interleave_columns(column_addresses: I64, n_rows: int, word_address: int, stride: int) -> None:
    """Copy `TILE_WIDTH` byte columns into one word of each row."""
    out = make_pointer(word_address, np.uint8)
    for block_start in range(0, n_rows, BLOCK_SIZE):
        for byte_index in range(TILE_WIDTH):
            bins = make_pointer(column_addresses[byte_index], np.uint8)
            for row in range(block_start, block_start + BLOCK_SIZE):
                out[row * stride + byte_index] = bins[row]


@inline
def _find_first_entry(column: ColumnView, row: int) -> int:
    """Return the first entry of a sparse column at or after `row`, by branch-free binary search."""
    entry_rows = make_pointer(column.rows_address, np.int32)
    low = 0
    size = column.n_entries
    while size > 0:
        half = size >> 1
        is_before = entry_rows[low + half] < row
        low += (size - half) * is_before
        size = half
    return low


@inline
def get_bin(column: ColumnView, row: int) -> int:
    bins = make_pointer(column.bins_address, np.uint8)
    if not column.rows_address:
        return int64(bins[row])
    entry = _find_first_entry(column, row)
    is_stored = entry < column.n_entries and make_pointer(column.rows_address, np.int32)[entry] == row
    return int64(bins[entry]) if is_stored else column.default_bin


@helper
def densify_column(column: ColumnView, rows: I32, n_rows: int, scratch: U8) -> U8:
    """Return a column's bins indexed by row, valid at least at `rows`. A sparse one overwrites `scratch`."""
    bins = make_pointer(column.bins_address, np.uint8)
    if not column.rows_address:
        return bins
    if column.n_entries > _MAX_EXPANDED_ENTRIES_PER_ROW * n_rows:
        for i in range(n_rows):
            scratch[rows[i]] = get_bin(column, rows[i])
        return scratch
    entry_rows = make_pointer(column.rows_address, np.int32)
    default_bin = column.default_bin
    for i in range(n_rows):
        scratch[rows[i]] = default_bin
    for entry in range(column.n_entries):
        scratch[entry_rows[entry]] = bins[entry]
    return scratch


@inline
def densify_block(column: ColumnView, block_start: int, scratch: U8) -> U8:
    """Return a column's bins for `BLOCK_SIZE` rows from `block_start`. A sparse one overwrites `scratch`."""
    bins = make_pointer(column.bins_address, np.uint8)
    if not column.rows_address:
        return get_pointer(bins, block_start)
    store(scratch, 0, splat(np.uint8(column.default_bin), BLOCK_SIZE))
    entry_rows = make_pointer(column.rows_address, np.int32)
    entry = _find_first_entry(column, block_start)
    while entry < column.n_entries and entry_rows[entry] < block_start + BLOCK_SIZE:
        scratch[entry_rows[entry] - block_start] = bins[entry]
        entry += 1
    return scratch

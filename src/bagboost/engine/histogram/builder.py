"""Building histograms from the quantized statistics of rows. `layout.py` defines the terms."""

import numpy as np

from bagboost.engine.histogram.binned_rows import BinnedRows
from bagboost.engine.histogram.layout import BIN_STRIDE, TILE_WIDTH, HistogramLayoutView
from bagboost.engine.jit.decorators import I32, I64, U8, SimdVector, helper, inline
from bagboost.engine.jit.pointers import get_pointer, make_pointer, prefetch
from bagboost.engine.jit.simd import load, splat, store

CHUNK_SIZE = 2048  # rows whose words stay in the L2 cache while one tile after another is updated
PREFETCH_DISTANCE = 16  # rows; an array of row indices needs this many readable entries after its end
_WORD_BATCH_SIZE = 8  # one cache line of each row
_ORDERED_WORD_STRIDE = TILE_WIDTH * CHUNK_SIZE + 64  # bytes; the padding avoids cache set conflicts
ORDERED_BINS_SIZE = _WORD_BATCH_SIZE * _ORDERED_WORD_STRIDE

# The operations of `merge_histograms`.
COPY = 0
ADD = 1
SUBTRACT = -1


@inline
def add_pair(values: I64, index: int, pair: SimdVector) -> None:
    """Add `pair` to `values[index : index + 2]`."""
    store(values, index, load(values, index, 2) + pair)


@inline
def _update_four_features(tile: I64, bins: U8, pair: SimdVector) -> None:
    add_pair(tile, bins[0] * BIN_STRIDE, pair)
    add_pair(tile, bins[1] * BIN_STRIDE + 2, pair)
    add_pair(tile, bins[2] * BIN_STRIDE + 4, pair)
    add_pair(tile, bins[3] * BIN_STRIDE + 6, pair)


@inline
def _update_tile(tile: I64, n_bytes: int, word_bins: U8, pairs: I64, n_rows: int) -> None:
    """Add `pairs[row]` to the cells of `word_bins[row, byte]`. This is the innermost loop of training."""
    if n_bytes > 4:
        for i in range(n_rows):
            pair = load(pairs, 2 * i, 2)
            _update_four_features(tile, get_pointer(word_bins, i * TILE_WIDTH), pair)
            _update_four_features(get_pointer(tile, 2 * 4), get_pointer(word_bins, i * TILE_WIDTH + 4), pair)
    else:
        for i in range(n_rows):
            _update_four_features(tile, get_pointer(word_bins, i * TILE_WIDTH), load(pairs, 2 * i, 2))


@inline
def _gather_words(bins: BinnedRows, first_word: int, rows: I32, n_rows: int, out: U8) -> None:
    """Copy a batch of words of `rows` to `out[word, row, byte]`, so that the updates read sequentially."""
    for word_index in range(first_word, min(first_word + _WORD_BATCH_SIZE, bins.n_words)):
        word = bins.words[word_index]
        source = make_pointer(word.address, np.uint8)
        stride = word.stride
        word_bins = get_pointer(out, (word_index - first_word) * _ORDERED_WORD_STRIDE)
        for i in range(n_rows):
            prefetch(source, rows[i + PREFETCH_DISTANCE] * stride)
            store(word_bins, i * TILE_WIDTH, load(source, rows[i] * stride, TILE_WIDTH))


@inline
def _update_sparse_cells(plane: I64, bins: BinnedRows, rows: I32, pairs: I64, n_rows: int) -> None:
    offsets = bins.sparse_offsets
    cells = bins.sparse_cells
    for i in range(n_rows):
        prefetch(cells, offsets[rows[i + PREFETCH_DISTANCE]])
        pair = load(pairs, 2 * i, 2)
        for entry in range(offsets[rows[i]], offsets[rows[i] + 1]):
            add_pair(plane, 2 * cells[entry], pair)


@helper
def build_histogram(
    layout: HistogramLayoutView,
    bins: BinnedRows,
    rows: I32,
    n_rows: int,
    row_statistics: I64,
    ordered_pairs: I64,
    ordered_bins: U8,
    out: I64,
) -> None:
    """Overwrite `out` with the histogram of `row_statistics[row, channel]` over `rows[:n_rows]`.

    `ordered_pairs` and `ordered_bins` are scratch for one chunk of rows. The result needs `fix_histogram`.
    """
    n_channels = layout.n_channels
    n_planes = n_channels // 2
    for index in range(0, layout.size, BIN_STRIDE):
        store(out, index, splat(0, BIN_STRIDE))
    for chunk_start in range(0, n_rows, CHUNK_SIZE):
        chunk_rows = get_pointer(rows, chunk_start)
        n_chunk_rows = min(CHUNK_SIZE, n_rows - chunk_start)
        for plane in range(n_planes):
            for i in range(n_chunk_rows):
                prefetch(row_statistics, chunk_rows[i + PREFETCH_DISTANCE] * n_channels)
                pair = load(row_statistics, chunk_rows[i] * n_channels + 2 * plane, 2)
                store(ordered_pairs, 2 * (plane * CHUNK_SIZE + i), pair)
        for word_index in range(bins.n_words):
            if word_index % _WORD_BATCH_SIZE == 0:
                _gather_words(bins, word_index, chunk_rows, n_chunk_rows, ordered_bins)
            word = bins.words[word_index]
            word_bins = get_pointer(ordered_bins, word_index % _WORD_BATCH_SIZE * _ORDERED_WORD_STRIDE)
            for plane in range(n_planes):
                tile = get_pointer(out, plane * layout.plane_size + 2 * word.first_cell)
                pairs = get_pointer(ordered_pairs, 2 * plane * CHUNK_SIZE)
                _update_tile(tile, word.n_bytes, word_bins, pairs, n_chunk_rows)
        if bins.n_sparse_entries:
            for plane in range(n_planes):
                plane_values = get_pointer(out, plane * layout.plane_size)
                pairs = get_pointer(ordered_pairs, 2 * plane * CHUNK_SIZE)
                _update_sparse_cells(plane_values, bins, chunk_rows, pairs, n_chunk_rows)


@helper
def fix_histogram(layout: HistogramLayoutView, histogram: I64, node_sums: I64, scratch: I64) -> None:
    """Fill in the cells that `build_histogram` omits: bundled features, and default bins.

    `scratch` holds `BIN_STRIDE` values.
    """
    for channel in range(0, layout.n_channels, 2):
        plane = get_pointer(histogram, channel // 2 * layout.plane_size)
        for index in range(layout.n_bundle_mappings):
            mapping = layout.bundle_mappings[index]
            add_pair(plane, 2 * mapping.feature_cell, load(plane, 2 * mapping.joint_cell, 2))
        for index in range(layout.n_tiles):
            tile = layout.tiles[index]
            if not tile.is_sparse:
                continue
            stored_sums = splat(0, BIN_STRIDE)
            for bin_index in range(tile.n_bins):
                stored_sums += load(plane, 2 * tile.first_cell + bin_index * BIN_STRIDE, BIN_STRIDE)
            store(scratch, 0, stored_sums)
            for lane in range(TILE_WIDTH):
                if tile.features[lane] >= 0:
                    feature = layout.features[tile.features[lane]]
                    default_sums = load(node_sums, channel, 2) - load(scratch, 2 * lane, 2)
                    store(plane, 2 * feature.first_cell + feature.default_bin * BIN_STRIDE, default_sums)


@inline
def merge_histograms(target: I64, source: I64, size: int, operation: int) -> None:
    """`COPY` or `ADD` `source` to `target`, or `SUBTRACT` it from `target`."""
    for index in range(0, size, BIN_STRIDE):
        values = load(source, index, BIN_STRIDE)
        if operation != COPY:
            target_values = load(target, index, BIN_STRIDE)
            values = target_values + values if operation == ADD else target_values - values
        store(target, index, values)

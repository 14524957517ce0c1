"""Collecting a node's non-empty bins of one feature, from its histogram or directly from its rows."""

import numpy as np

from bagboost.engine.histogram.builder import add_pair
from bagboost.engine.histogram.layout import (
    BIN_STRIDE,
    N_BIN_VALUES,
    FeatureInfo,
    HistogramLayoutView,
    make_hessian_mask,
)
from bagboost.engine.histogram.row_partition import BIN_VECTOR_SIZE
from bagboost.engine.jit.decorators import F64, I32, I64, U8, helper, inline, int64
from bagboost.engine.jit.pointers import allocate_aligned, get_pointer
from bagboost.engine.jit.simd import (
    count_trailing_zeros,
    find_max_lane,
    load,
    splat,
    store,
    to_bitmask,
    where,
)
from bagboost.engine.jit.struct import Struct
from bagboost.engine.numeric.random import draw_integer
from bagboost.engine.splitting.tree_params import SplitParams

FLAG_SET = 255  # the flag of a non-empty bin; only its sign bit is tested
FLAG_BATCH_SIZE = 64  # flags per bit mask


class NonEmptyBins(Struct):
    """A compact histogram of one feature, and the best split found in it."""

    size: int
    indices: I64  # [entry]: the bin
    sums: I64  # [entry, channel]
    sort_keys: F64  # scratch for `sort_categories`
    split_index: int  # the entries before this one go left
    default_right: int  # 1 if the first entry holds missing values and goes right nevertheless
    random_threshold: int

    def __init__(self, n_channels: int) -> None:
        capacity = N_BIN_VALUES + 1  # branch-free appends write one entry past the end
        super().__init__(
            indices=np.empty(capacity, np.int64),
            sums=allocate_aligned(capacity * n_channels),
            sort_keys=np.empty(capacity),
        )


@helper
def collect_from_histogram(
    layout: HistogramLayoutView, feature: FeatureInfo, histogram: I64, out: NonEmptyBins
) -> None:
    n_channels = layout.n_channels
    plane_size = layout.plane_size
    indices = out.indices
    sums = out.sums
    size = 0
    for bin_index in range(feature.n_bins):
        cell = get_pointer(histogram, 2 * feature.first_cell + bin_index * BIN_STRIDE)
        indices[size] = bin_index
        store(sums, size * n_channels, load(cell, 0, 2))
        for channel in range(2, n_channels, 2):
            store(sums, size * n_channels + channel, load(cell, channel // 2 * plane_size, 2))
        size += cell[0] != 0  # branch-free: the next bin overwrites an empty one
    out.size = size


@inline
def pop_flags(flags: U8, first_bin: int) -> int:
    """Return `FLAG_BATCH_SIZE` flags from `first_bin` on as a bit mask, and clear them."""
    mask = to_bitmask(load(flags, first_bin, FLAG_BATCH_SIZE) > 127)
    store(flags, first_bin, splat(np.uint8(0), FLAG_BATCH_SIZE))
    return mask


@helper
def collect_from_rows(
    n_channels: int,
    column: U8,
    rows: I32,
    n_rows: int,
    statistics: I64,
    bin_sums: I64,
    flags: U8,
    out: NonEmptyBins,
) -> None:
    """Collect the bins of a small node, at a cost that does not depend on the feature's number of bins.

    `statistics[i, channel]` belongs to `rows[i]`. `bin_sums[bin, channel]` and `flags[bin]` are scratch
    that is zero before and after the call.
    """
    for i in range(n_rows):
        row_bin = column[rows[i]]
        flags[row_bin] = FLAG_SET
        add_pair(bin_sums, row_bin * n_channels, load(statistics, i * n_channels, 2))
        for channel in range(2, n_channels, 2):
            add_pair(bin_sums, row_bin * n_channels + channel, load(statistics, i * n_channels + channel, 2))
    indices = out.indices
    sums = out.sums
    size = 0
    for first_bin in range(0, N_BIN_VALUES, FLAG_BATCH_SIZE):
        mask = pop_flags(flags, first_bin)
        while mask:
            bin_index = first_bin + count_trailing_zeros(mask)
            mask &= mask - 1
            indices[size] = bin_index
            store(sums, size * n_channels, load(bin_sums, bin_index * n_channels, 2))
            store(bin_sums, bin_index * n_channels, splat(0, 2))
            for channel in range(2, n_channels, 2):
                store(sums, size * n_channels + channel, load(bin_sums, bin_index * n_channels + channel, 2))
                store(bin_sums, bin_index * n_channels + channel, splat(0, 2))
            size += 1
    out.size = size


@inline
def draw_threshold(min_bin: int, max_bin: int, seed: int) -> int:
    """Return a uniformly random threshold in [`min_bin`, `max_bin`)."""
    return min_bin + draw_integer(seed, max_bin - min_bin)


@inline
def _sum_above_threshold(
    params: SplitParams, n_channels: int, bins: U8, n_rows: int, statistics: I64, threshold: int, out: I64
) -> None:
    """Write the sums of the rows with `bins[i] > threshold` to `out`.

    For those rows `(threshold - bins[i]) >> 63` has all bits set, so it selects them without a branch.
    """
    if params.is_multiclass:
        count_hessian = 0
        hessian_mask = make_hessian_mask(params.count_shift)
        for channel in range(n_channels):
            out[channel] = 0
        for i in range(n_rows):
            row_count_hessian = statistics[2 * i] & ((threshold - bins[i]) >> 63)
            count_hessian += row_count_hessian
            out[statistics[2 * i + 1]] += row_count_hessian & hessian_mask
        out[0] = count_hessian
        return
    for channel in range(0, n_channels, 2):
        total = splat(0, 2)
        for i in range(n_rows):
            total += load(statistics, i * n_channels + channel, 2) & ((threshold - bins[i]) >> 63)
        store(out, channel, total)


@inline
def _find_bin_range(bins: U8, n_rows: int) -> tuple[int, int, int]:
    """Return the minimum and maximum non-missing bins (256 and 0 if none), and 1 if a bin is missing."""
    store(bins, n_rows, splat(bins[0], BIN_VECTOR_SIZE))
    # Negation modulo 256 turns the minimum into a maximum, and leaves the missing bin at 0.
    maxima = splat(np.uint8(0), BIN_VECTOR_SIZE)
    negated_minima = maxima
    missing_mask = 0
    for i in range(0, n_rows, BIN_VECTOR_SIZE):
        batch = load(bins, i, BIN_VECTOR_SIZE)
        maxima = where(batch > maxima, batch, maxima)
        negated_minima = where(0 - batch > negated_minima, 0 - batch, negated_minima)
        missing_mask |= to_bitmask(batch == 0)
    return N_BIN_VALUES - find_max_lane(negated_minima), find_max_lane(maxima), int64(missing_mask != 0)


@helper
def collect_for_random_threshold(
    params: SplitParams,
    n_channels: int,
    column: U8,
    rows: I32,
    n_rows: int,
    statistics: I64,
    node_sums: I64,
    seed: int,
    node_bins: U8,
    out: NonEmptyBins,
) -> None:
    """Like `collect_from_rows`, but merge the bins on each side of the threshold that `seed` draws.

    The result has at most three entries: the missing values, the minimum bin with the left side's sums, and
    the maximum bin with the right side's. `node_bins` is scratch for `n_rows + BIN_VECTOR_SIZE` bytes.
    """
    for i in range(n_rows):
        node_bins[i] = column[rows[i]]
    min_bin, max_bin, n_missing_entries = _find_bin_range(node_bins, n_rows)
    out.size = n_missing_entries + (max_bin > 0) + (max_bin > min_bin)
    if out.size < 2:
        return
    left_sums = get_pointer(out.sums, n_missing_entries * n_channels)
    right_sums = get_pointer(out.sums, (n_missing_entries + 1) * n_channels)
    out.indices[0] = 0
    out.indices[n_missing_entries] = min_bin
    out.indices[n_missing_entries + 1] = max_bin
    threshold = draw_threshold(min_bin, max_bin, seed)
    _sum_above_threshold(params, n_channels, node_bins, n_rows, statistics, threshold, right_sums)
    if n_missing_entries:
        _sum_above_threshold(params, n_channels, node_bins, n_rows, statistics, 0, left_sums)
    for channel in range(n_channels):
        non_missing_sum = left_sums[channel] if n_missing_entries else node_sums[channel]
        out.sums[channel] = node_sums[channel] - non_missing_sum  # overwritten next if nothing is missing
        left_sums[channel] = non_missing_sum - right_sums[channel]

"""Collecting the bins of a multiclass node from its rows, at a cost per row that is constant in the classes.

A row's only non-zero gradient is its Hessian (its weight), in the channel of its class. So each row is given
as a pair: its channel 0, and the index of that channel.

Gini impurity can be updated incrementally row by row, which gives an approximate score for every threshold.
Only thresholds within rounding error of the best need the exact score, so the bins between the others are
merged. The split is the same as that of the exhaustive search.
"""

import numpy as np

from bagboost.engine.histogram.layout import N_BIN_VALUES, make_hessian_mask
from bagboost.engine.jit.decorators import I32, I64, U8, helper, inline
from bagboost.engine.jit.pointers import allocate_on_stack, cast_pointer, get_pointer
from bagboost.engine.jit.simd import count_trailing_zeros, splat, store
from bagboost.engine.splitting.nonempty_bins import FLAG_BATCH_SIZE, FLAG_SET, pop_flags
from bagboost.engine.splitting.tree_params import SplitParams

_ERROR_PER_ROW = 2.0**-49  # bounds the rounding error of an approximate score, relative to sum_hessians^2
_MIN_VALUES_TO_MERGE = 48  # bins times channels; with fewer, scoring every threshold exactly is as fast

# Offsets in the scratch array. The first three regions describe the left side of each threshold.
_COUNT_HESSIAN_OFFSET = 0  # int64[bin]: channel 0
_SQUARED_NORM_OFFSET = N_BIN_VALUES  # float64[bin]: the squared norm of the class weights
_DOT_PRODUCT_OFFSET = 2 * N_BIN_VALUES  # float64[bin]: their dot product with the node's class weights
CLASS_WEIGHTS_OFFSET = 3 * N_BIN_VALUES  # float64[channel]: the running class weights


@inline
def _compute_prefix_statistics(
    params: SplitParams,
    n_channels: int,
    pairs: I64,
    sorted_rows: I32,
    node_bins: U8,
    n_rows: int,
    node_sums: I64,
    out: I64,
) -> None:
    """Fill the regions of the scratch array `out`, visiting the rows in ascending order of bin."""
    hessian_mask = make_hessian_mask(params.count_shift)
    class_weights = cast_pointer(get_pointer(out, CLASS_WEIGHTS_OFFSET), np.float64)
    float_out = cast_pointer(out, np.float64)
    for channel in range(n_channels):
        class_weights[channel] = 0
    count_hessian = 0
    squared_norm = 0.0
    dot_product = 0.0
    for rank in range(n_rows):
        i = sorted_rows[rank]
        class_channel = pairs[2 * i + 1]
        weight = np.float64(pairs[2 * i] & hessian_mask)
        row_bin = node_bins[i]
        previous_weight = class_weights[class_channel]
        class_weights[class_channel] = previous_weight + weight
        count_hessian += pairs[2 * i]
        squared_norm += weight * (2 * previous_weight + weight)
        dot_product += weight * node_sums[class_channel]
        out[_COUNT_HESSIAN_OFFSET + row_bin] = count_hessian
        float_out[_SQUARED_NORM_OFFSET + row_bin] = squared_norm
        float_out[_DOT_PRODUCT_OFFSET + row_bin] = dot_product


@inline
def _merge_suboptimal_bins(
    params: SplitParams,
    n_channels: int,
    n_rows: int,
    node_sums: I64,
    prefix_statistics: I64,
    indices: I64,
    size: int,
    bin_entries: U8,
) -> int:
    """Merge the `size` bins in `indices` except next to a possibly best threshold; return the new size.

    A merged entry has the index of its last bin. `bin_entries[bin]` receives the entry of each bin.
    """
    count_shift = params.count_shift
    min_rows = params.min_samples_leaf
    float_statistics = cast_pointer(prefix_statistics, np.float64)
    hessian_mask = make_hessian_mask(count_shift)
    upper_bounds = allocate_on_stack(np.float64, N_BIN_VALUES)
    sum_hessians = np.float64(node_sums[0] & hessian_mask)
    node_squared_norm = 0.0
    for channel in range(1, n_channels):
        node_squared_norm += np.float64(node_sums[channel]) * node_sums[channel]
    max_error = _ERROR_PER_ROW * (n_rows + n_channels) * sum_hessians * sum_hessians
    best_lower_bound = -np.inf
    for entry in range(size - 1):
        bin_index = indices[entry]
        count_hessian = prefix_statistics[_COUNT_HESSIAN_OFFSET + bin_index]
        left_squared_norm = float_statistics[_SQUARED_NORM_OFFSET + bin_index]
        dot_product = float_statistics[_DOT_PRODUCT_OFFSET + bin_index]
        right_squared_norm = node_squared_norm - 2 * dot_product + left_squared_norm
        left_hessian = np.float64(count_hessian & hessian_mask)
        right_hessian = np.float64((node_sums[0] - count_hessian) & hessian_mask)
        score = left_squared_norm * right_hessian + right_squared_norm * left_hessian
        is_valid = min_rows <= count_hessian >> count_shift <= n_rows - min_rows
        scale = 1 / (left_hessian * right_hessian)
        upper_bounds[entry] = (score + max_error * sum_hessians) * scale if is_valid else -np.inf
        lower_bound = (score - max_error * sum_hessians) * scale if is_valid else -np.inf
        best_lower_bound = max(best_lower_bound, lower_bound)
    upper_bounds[size - 1] = np.inf
    n_merged = 0
    follows_candidate = False
    for entry in range(size):
        bin_index = indices[entry]
        is_candidate = upper_bounds[entry] >= best_lower_bound
        bin_entries[bin_index] = n_merged
        indices[n_merged] = bin_index
        # The bin after a candidate stays separate too, because the threshold is the midpoint of the two.
        n_merged += is_candidate | follows_candidate
        follows_candidate = is_candidate
    return n_merged


@helper
def collect_from_class_rows(
    params: SplitParams,
    n_channels: int,
    column: U8,
    rows: I32,
    n_rows: int,
    pairs: I64,
    node_sums: I64,
    is_categorical: int,
    node_bins: U8,
    scratch: I64,
    flags: U8,
    indices: I64,
    sums: I64,
) -> int:
    """Write the `indices` and `sums` of `NonEmptyBins`, and return its size. See `collect_from_rows`.

    The memory after `pairs[: 2 * n_rows]` is overwritten with `n_rows` int32 values.
    """
    bin_entries = allocate_on_stack(np.uint8, N_BIN_VALUES)
    bin_offsets = allocate_on_stack(np.int32, N_BIN_VALUES)  # for a counting sort; at first the counts
    for first_bin in range(0, N_BIN_VALUES, 16):
        store(bin_offsets, first_bin, splat(np.int32(0), 16))
    for i in range(n_rows):
        row_bin = column[rows[i]]
        node_bins[i] = row_bin
        flags[row_bin] = FLAG_SET
        bin_offsets[row_bin] += 1
    size = 0
    offset = 0
    for first_bin in range(0, N_BIN_VALUES, FLAG_BATCH_SIZE):
        mask = pop_flags(flags, first_bin)
        while mask:
            bin_index = first_bin + count_trailing_zeros(mask)
            mask &= mask - 1
            n_bin_rows = bin_offsets[bin_index]
            indices[size] = bin_index
            bin_entries[bin_index] = size
            bin_offsets[bin_index] = offset
            offset += n_bin_rows
            size += 1

    # The approximation covers one ascending scan (no categories or missing values) of plain Gini impurity.
    can_approximate = not (is_categorical or indices[0] == 0 or params.is_constrained or params.l2)
    if can_approximate and size > 3 and size * n_channels > max(_MIN_VALUES_TO_MERGE, 2 * n_rows):
        sorted_rows = cast_pointer(get_pointer(pairs, 2 * n_rows), np.int32)
        for i in range(n_rows):
            sorted_rows[bin_offsets[node_bins[i]]] = i
            bin_offsets[node_bins[i]] += 1
        _compute_prefix_statistics(
            params, n_channels, pairs, sorted_rows, node_bins, n_rows, node_sums, scratch
        )
        size = _merge_suboptimal_bins(
            params, n_channels, n_rows, node_sums, scratch, indices, size, bin_entries
        )

    for index in range(0, size * n_channels, 2):
        store(sums, index, splat(0, 2))
    hessian_mask = make_hessian_mask(params.count_shift)
    for i in range(n_rows):
        entry_sums = get_pointer(sums, bin_entries[node_bins[i]] * n_channels)
        entry_sums[0] += pairs[2 * i]
        entry_sums[pairs[2 * i + 1]] += pairs[2 * i] & hessian_mask
    return size

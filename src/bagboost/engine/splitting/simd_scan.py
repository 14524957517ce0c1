"""Scoring every threshold of a tile's numeric features, with one feature per SIMD lane."""

import numpy as np

from bagboost.engine.histogram.layout import BIN_STRIDE, TILE_WIDTH, HistogramLayoutView, make_hessian_mask
from bagboost.engine.jit.decorators import F64, I64, helper
from bagboost.engine.jit.fixed_point import ROUNDING_OFFSET, ROUNDING_OFFSET_BITS, to_float
from bagboost.engine.jit.pointers import get_pointer
from bagboost.engine.jit.simd import load, make_shuffle, reinterpret, splat, store, to_bitmask, where
from bagboost.engine.splitting.gain import compute_split_score
from bagboost.engine.splitting.tree_params import NO_SPLIT, SplitParams

# De-interleaving into this order moves nothing across 128-bit halves. The permutation is its own inverse.
_LANE_ORDER = (0, 2, 1, 3, 4, 6, 5, 7)
_extract_even_channel = make_shuffle([2 * lane for lane in _LANE_ORDER])
_extract_odd_channel = make_shuffle([2 * lane + 1 for lane in _LANE_ORDER])
_restore_feature_order = make_shuffle(_LANE_ORDER)


@helper
def scan_tile(
    layout: HistogramLayoutView,
    params: SplitParams,
    tile: I64,
    n_bins: int,
    node_sums: I64,
    scratch: I64,
    out: F64,
) -> None:
    """Write the best split score of each of the tile's features to `out`.

    `scratch` holds the left sums of the planes after the first: `n_channels * TILE_WIDTH` values.
    """
    count_shift = params.count_shift
    n_channels = layout.n_channels
    plane_size = layout.plane_size
    l2 = params.l2
    hessian_mask = make_hessian_mask(count_shift)
    # The count is in the high bits, so `min_samples_leaf` becomes exclusive bounds on channel 0 itself.
    lower_bound = (params.min_samples_leaf << count_shift) - 1
    upper_bound = ((node_sums[0] >> count_shift) - params.min_samples_leaf + 1) << count_shift
    children_hessian = (node_sums[0] & hessian_mask) + 2 * l2
    sum_gradients = np.float64(node_sums[1])
    missing_sums = load(tile, 0, BIN_STRIDE)
    has_missing = to_bitmask(_extract_even_channel(missing_sums, missing_sums) > 0)
    best_scores = splat(NO_SPLIT, TILE_WIDTH)
    # Starting at bin 0 sends missing values left (`default_left`), and starting at bin 1 sends them right.
    for first_bin in range(2 if has_missing else 1):
        left_sums = splat(0, BIN_STRIDE)
        for channel in range(2, n_channels, 2):
            store(scratch, channel * TILE_WIDTH, left_sums)
        for bin_index in range(first_bin, n_bins):
            left_sums += load(tile, bin_index * BIN_STRIDE, BIN_STRIDE)
            left_count_hessian = _extract_even_channel(left_sums, left_sums)
            # This is `to_float(...) + l2` in one subtraction, which is exact because l2 is an integer.
            left_hessian = reinterpret(
                left_count_hessian & hessian_mask | ROUNDING_OFFSET_BITS, np.float64
            ) - (ROUNDING_OFFSET - l2)
            right_hessian = children_hessian - left_hessian
            left_gradient = to_float(_extract_odd_channel(left_sums, left_sums))
            scores = compute_split_score(left_gradient, sum_gradients, left_hessian, right_hessian)
            for channel in range(2, n_channels, 2):
                plane_tile = get_pointer(tile, channel // 2 * plane_size)
                plane_sums = load(scratch, channel * TILE_WIDTH, BIN_STRIDE)
                plane_sums += load(plane_tile, bin_index * BIN_STRIDE, BIN_STRIDE)
                store(scratch, channel * TILE_WIDTH, plane_sums)
                even_gradient = to_float(_extract_even_channel(plane_sums, plane_sums))
                odd_gradient = to_float(_extract_odd_channel(plane_sums, plane_sums))
                even_total = np.float64(node_sums[channel])
                odd_total = np.float64(node_sums[channel + 1])
                scores += compute_split_score(even_gradient, even_total, left_hessian, right_hessian)
                scores += compute_split_score(odd_gradient, odd_total, left_hessian, right_hessian)
            is_valid = (left_count_hessian > lower_bound) & (left_count_hessian < upper_bound)
            scores = where(is_valid, scores / (left_hessian * right_hessian), NO_SPLIT)
            best_scores = where(scores > best_scores, scores, best_scores)
    store(out, 0, _restore_feature_order(best_scores, best_scores))

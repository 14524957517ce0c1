"""Finding a node's best split over its candidate features.

A feature is scored in one of three ways, which give bit-identical results:

- `scan_tile` scores eight numeric features of a histogram at once. This is the usual case.
- `find_best_threshold` scores one feature's non-empty bins of a histogram. It handles categories,
  constraints and random thresholds.
- In a row search, for small nodes, the non-empty bins come from the rows and no histogram is needed.
"""

import numpy as np

from bagboost.engine.histogram.binned_rows import densify_column
from bagboost.engine.histogram.layout import (
    BIN_STRIDE,
    N_BIN_VALUES,
    TILE_WIDTH,
    FeatureInfo,
    HistogramLayoutView,
    make_hessian_mask,
)
from bagboost.engine.histogram.row_partition import RowPartition
from bagboost.engine.jit.decorators import F64, I32, I64, U8, helper, inline, int64
from bagboost.engine.jit.pointers import allocate_aligned, get_pointer
from bagboost.engine.jit.simd import load, store
from bagboost.engine.jit.struct import Struct
from bagboost.engine.model.nodes import LEAF
from bagboost.engine.numeric.random import draw_integer, mix_seed
from bagboost.engine.splitting.gain import compute_leaf_gain, compute_leaf_output, compute_split_gain
from bagboost.engine.splitting.multiclass_scan import CLASS_WEIGHTS_OFFSET, collect_from_class_rows
from bagboost.engine.splitting.nonempty_bins import (
    NonEmptyBins,
    collect_for_random_threshold,
    collect_from_histogram,
    collect_from_rows,
)
from bagboost.engine.splitting.simd_scan import scan_tile
from bagboost.engine.splitting.threshold_search import (
    derive_feature_seed,
    find_best_threshold,
    record_split,
    sort_categories,
)
from bagboost.engine.splitting.tree_params import NO_SPLIT, GrowerNode, GrowerNodes, SplitParams

_FIRST_SHUFFLE_SEED_STREAM = -2  # later draws count downward


class SplitFinder(Struct):
    """One thread's scratch space for `find_best_split`."""

    layout: HistogramLayoutView
    params: SplitParams
    candidate_bins: NonEmptyBins  # these two swap roles whenever a feature is the best so far
    best_bins: NonEmptyBins
    candidates: I32  # the tree's features; shuffled during a search and restored after it
    swap_indices: I32  # the log of that shuffle
    is_allowed: U8  # [feature], by the interaction constraints
    search_id: int  # incremented by each search
    tile_search_ids: I64  # [tile]: the search for which `tile_scores` is valid
    tile_scores: F64  # [tile, lane]
    scratch: I64
    # A row search omits the channels of the classes that do not occur in the node.
    active_channels: I64  # [compact channel]: the original channel, or -1 for padding
    active_sums: I64  # [compact channel]: the node's sums
    bin_sums: I64  # for `collect_from_rows`
    bin_flags: U8

    def __init__(self, layout: HistogramLayoutView, params: SplitParams) -> None:
        super().__init__(
            layout=layout,
            params=params,
            candidate_bins=NonEmptyBins(layout.n_channels),
            best_bins=NonEmptyBins(layout.n_channels),
            candidates=params.candidates.copy(),
            swap_indices=np.empty(params.n_features, np.int32),
            is_allowed=np.ones(params.n_features, np.uint8),
            tile_search_ids=np.zeros(layout.n_tiles, np.int64),
            tile_scores=np.empty(layout.n_tiles * TILE_WIDTH),
            scratch=allocate_aligned(CLASS_WEIGHTS_OFFSET + layout.n_channels * BIN_STRIDE),
            active_channels=np.empty(layout.n_channels + 1, np.int64),
            active_sums=np.empty(layout.n_channels + 1, np.int64),
            bin_sums=np.zeros(N_BIN_VALUES * layout.n_channels, np.int64),
            bin_flags=np.zeros(N_BIN_VALUES, np.uint8),
        )


@helper
def _apply_interaction_constraints(finder: SplitFinder, nodes: GrowerNodes, node: GrowerNode) -> None:
    """Allow the features of every interaction set that contains the split features of all ancestors."""
    params = finder.params
    is_allowed = finder.is_allowed
    for feature in range(params.n_features):
        is_allowed[feature] = 0
    for set_index in range(params.n_interaction_sets):
        is_in_set = get_pointer(params.interaction_sets, set_index * params.n_features)
        ancestor = node.parent
        while ancestor >= 0 and is_in_set[nodes[ancestor].feature]:
            ancestor = nodes[ancestor].parent
        if ancestor < 0:
            for feature in range(params.n_features):
                is_allowed[feature] |= is_in_set[feature]


@inline
def _is_pure(labels: I32, rows: I32, n_rows: int) -> bool:
    i = 1
    while i < n_rows and labels[rows[i]] == labels[rows[0]]:
        i += 1
    return i >= n_rows


@inline
def _gather_statistics(
    finder: SplitFinder, partition: RowPartition, rows: I32, n_rows: int, node_sums: I64
) -> int:
    """Prepare a row search: fill `partition.node_statistics`, and return the number of compact channels."""
    n_channels = finder.layout.n_channels
    statistics = partition.row_statistics
    out = partition.node_statistics
    active_channels = finder.active_channels
    compact_channels = finder.scratch
    is_multiclass = finder.params.is_multiclass
    n_active = 0
    for channel in range(n_channels):
        active_channels[n_active] = channel
        finder.active_sums[n_active] = node_sums[channel]
        compact_channels[channel] = n_active
        n_active += node_sums[channel] != 0 or not is_multiclass  # branch-free append
    finder.active_sums[n_active] = 0
    active_channels[n_active] = -1

    if n_channels == 2:
        for i in range(n_rows):
            store(out, 2 * i, load(statistics, 2 * rows[i], 2))
    elif is_multiclass:  # the pairs that `multiclass_scan.py` describes
        for i in range(n_rows):
            row = rows[i]
            out[2 * i] = statistics[row * n_channels]
            out[2 * i + 1] = compact_channels[1 + partition.labels[row]]
    else:
        for i in range(n_rows):
            for channel in range(0, n_channels, 2):
                store(out, i * n_channels + channel, load(statistics, rows[i] * n_channels + channel, 2))
    return n_active + (n_active & 1)  # rounded up to whole pairs


@inline
def _collect_row_search_bins(
    finder: SplitFinder,
    partition: RowPartition,
    rows: I32,
    n_rows: int,
    n_channels: int,
    feature_index: int,
    seed: int,
    out: NonEmptyBins,
) -> None:
    """Collect one feature's non-empty bins from the rows. `_gather_statistics` must have run."""
    params = finder.params
    statistics = partition.node_statistics
    node_bins = partition.node_bins
    is_categorical = finder.layout.features[feature_index].is_categorical
    column = densify_column(partition.bins.columns[feature_index], rows, n_rows, partition.dense_column)
    if params.random_thresholds and not is_categorical:
        collect_for_random_threshold(
            params, n_channels, column, rows, n_rows, statistics, finder.active_sums, seed, node_bins, out
        )
    elif params.is_multiclass:
        out.size = collect_from_class_rows(
            params,
            n_channels,
            column,
            rows,
            n_rows,
            statistics,
            finder.active_sums,
            is_categorical,
            node_bins,
            finder.scratch,
            finder.bin_flags,
            out.indices,
            out.sums,
        )
    else:
        collect_from_rows(
            n_channels, column, rows, n_rows, statistics, finder.bin_sums, finder.bin_flags, out
        )


@inline
def _get_tile_score(finder: SplitFinder, feature: FeatureInfo, histogram: I64, node_sums: I64) -> float:
    """Return the feature's best score, scanning its tile at most once per search."""
    tile = finder.layout.tiles[feature.tile]
    scores = get_pointer(finder.tile_scores, feature.tile * TILE_WIDTH)
    if finder.tile_search_ids[feature.tile] != finder.search_id:
        finder.tile_search_ids[feature.tile] = finder.search_id
        tile_values = get_pointer(histogram, 2 * tile.first_cell)
        scan_tile(finder.layout, finder.params, tile_values, tile.n_bins, node_sums, finder.scratch, scores)
    return scores[feature.first_cell - tile.first_cell]


@inline
def _convert_score_to_gain(params: SplitParams, node: GrowerNode, score: float, node_sums: I64) -> float:
    sum_hessians = np.float64(node_sums[0] & make_hessian_mask(params.count_shift))
    squared_gradient_norm = 0.0
    for channel in range(1, params.n_outputs + 1):
        sum_gradients = np.float64(node_sums[channel])
        squared_gradient_norm += sum_gradients * sum_gradients
        if params.is_constrained:  # the score is the children's gain, so subtract the parent's
            hessian = sum_hessians + params.l2
            output = compute_leaf_output(sum_gradients, hessian, params.l1, node.min_output, node.max_output)
            score -= compute_leaf_gain(sum_gradients, hessian, params.l1, output)
    if params.is_constrained:
        return score
    return compute_split_gain(score, squared_gradient_norm, sum_hessians, params.l2)


@inline
def _swap_candidates(candidates: I32, first: int, second: int) -> None:
    candidates[first], candidates[second] = candidates[second], candidates[first]


@helper
def find_best_split(
    finder: SplitFinder,
    partition: RowPartition,
    nodes: GrowerNodes,
    node_index: int,
    histogram: I64,
    node_sums: I64,
    left_sums: I64,
) -> None:
    """Write the best split to `nodes[node_index]`, and its left child's sums to `left_sums`.

    Without a valid split, the node's kind is `LEAF`. `partition` is read only in a row search and with
    `split_until_pure`; `histogram` is not read in a row search.
    """
    layout = finder.layout
    params = finder.params
    candidates = finder.candidates
    node = nodes[node_index]
    n_rows = node_sums[0] >> params.count_shift
    is_row_search = node.slot < 0 or n_rows <= params.max_row_search_size
    first_row = partition.node_ranges[2 * node_index] if is_row_search or params.split_until_pure else 0
    rows = get_pointer(partition.rows, first_row)
    if params.split_until_pure and _is_pure(partition.labels, rows, n_rows):
        return
    if params.n_interaction_sets:
        _apply_interaction_constraints(finder, nodes, node)
    finder.search_id += 1
    n_channels = layout.n_channels
    active_sums = node_sums
    if is_row_search:
        n_channels = _gather_statistics(finder, partition, rows, n_rows, node_sums)
        active_sums = finder.active_sums
    can_scan_tiles = not (is_row_search or params.is_constrained or params.random_thresholds)
    is_shuffled = params.max_features < params.n_candidates or params.split_until_pure
    # All splits of two rows have the same gain, so the first valid one is as good as any.
    max_features = 1 if n_rows == 2 and not params.is_constrained else params.max_features

    bins = finder.candidate_bins
    best_bins = finder.best_bins
    best_score = NO_SPLIT
    best_feature = -1
    has_best_bins = False
    n_visited = 0
    n_valid = 0
    while n_visited < params.n_candidates and n_valid < max_features:
        # One step of a Fisher-Yates shuffle.
        swap_index = n_visited
        if is_shuffled:
            shuffle_seed = mix_seed(node.seed, _FIRST_SHUFFLE_SEED_STREAM - n_visited)
            swap_index += draw_integer(shuffle_seed, params.n_candidates - n_visited)
        _swap_candidates(candidates, n_visited, swap_index)
        finder.swap_indices[n_visited] = swap_index
        feature_index = int64(candidates[n_visited])
        n_visited += 1
        if not finder.is_allowed[feature_index]:
            continue

        feature = layout.features[feature_index]
        has_bins = feature.is_categorical != 0 or not can_scan_tiles
        if has_bins:
            seed = derive_feature_seed(node, feature_index)
            if is_row_search:
                _collect_row_search_bins(
                    finder, partition, rows, n_rows, n_channels, feature_index, seed, bins
                )
            else:
                collect_from_histogram(layout, feature, histogram, bins)
            if bins.size < 2:
                continue
            if feature.is_categorical:
                sort_categories(params, n_channels, bins, active_sums, seed)
            score = find_best_threshold(
                params,
                n_channels,
                bins,
                node,
                feature_index,
                feature.is_categorical,
                active_sums,
                finder.scratch,
            )
        else:
            score = _get_tile_score(finder, feature, histogram, node_sums)
        n_valid += score > NO_SPLIT
        if score > best_score:
            best_score = score
            best_feature = feature_index
            has_best_bins = has_bins
            bins, best_bins = best_bins, bins
    # Undo the shuffle, so that a search does not depend on which nodes this thread searched before.
    for index in range(n_visited - 1, -1, -1):
        _swap_candidates(candidates, index, int64(finder.swap_indices[index]))

    node.gain = _convert_score_to_gain(params, node, best_score, node_sums)
    if best_feature < 0 or not node.gain > params.min_gain:
        node.kind = LEAF
        return
    feature = layout.features[best_feature]
    if not has_best_bins:  # `scan_tile` returns only the score
        collect_from_histogram(layout, feature, histogram, best_bins)
        find_best_threshold(
            params,
            n_channels,
            best_bins,
            node,
            best_feature,
            feature.is_categorical,
            node_sums,
            finder.scratch,
        )
    node.feature = best_feature
    record_split(params, n_channels, best_bins, node, feature, active_sums, finder.scratch)
    for channel in range(layout.n_channels):
        left_sums[channel] = 0
    for compact_channel in range(n_channels):
        original_channel = finder.active_channels[compact_channel] if is_row_search else compact_channel
        if original_channel >= 0:
            left_sums[original_channel] = finder.scratch[compact_channel]

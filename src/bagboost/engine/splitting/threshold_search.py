"""Finding the best threshold among one feature's non-empty bins, and recording it as a split."""

import numpy as np

from bagboost.engine.histogram.layout import FeatureInfo, make_hessian_mask
from bagboost.engine.jit.decorators import I64, helper, inline, int64
from bagboost.engine.jit.pointers import get_pointer
from bagboost.engine.model.nodes import MISSING_LEFT, MISSING_RIGHT, SUBSET
from bagboost.engine.numeric.random import draw_integer, mix_seed
from bagboost.engine.splitting.gain import compute_leaf_gain, compute_leaf_output, compute_split_score
from bagboost.engine.splitting.nonempty_bins import NonEmptyBins, draw_threshold
from bagboost.engine.splitting.tree_params import NO_SPLIT, GrowerNode, SplitParams

_FIRST_FEATURE_SEED_STREAM = 2  # streams 0 and 1 of a node's seed belong to its children
# A categorical feature has fewer bins than this, so the entries of `NonEmptyBins` from here on are free.
_SCRATCH_ENTRY = 64


@inline
def derive_feature_seed(node: GrowerNode, feature_index: int) -> int:
    return mix_seed(node.seed, feature_index + _FIRST_FEATURE_SEED_STREAM)


@helper
def sort_categories(
    params: SplitParams, n_channels: int, bins: NonEmptyBins, node_sums: I64, seed: int
) -> None:
    """Sort the entries by mean gradient, for the output with the largest variance between categories.

    With one output, the best subset is then a prefix of the entries. With `random_thresholds`, the order is
    random.
    """
    hessian_mask = make_hessian_mask(params.count_shift)
    sums = bins.sums
    indices = bins.indices
    sort_keys = bins.sort_keys
    size = bins.size
    max_variance = -1.0
    for channel in range(1, n_channels):
        mean_gradient = node_sums[channel] / (node_sums[0] & hessian_mask)
        variance = 0.0
        for i in range(size):
            sum_hessians = sums[i * n_channels] & hessian_mask
            deviation = sums[i * n_channels + channel] - mean_gradient * sum_hessians
            sort_keys[_SCRATCH_ENTRY + i] = deviation / (sum_hessians + params.l2)
            variance += sort_keys[_SCRATCH_ENTRY + i] * deviation
        if variance > max_variance:
            max_variance = variance
            for i in range(size):
                if params.random_thresholds:
                    sort_keys[i] = mix_seed(seed, indices[i])
                else:
                    sort_keys[i] = sort_keys[_SCRATCH_ENTRY + i]
    # A stable, branch-free rank sort into the scratch entries, which are then copied back.
    for i in range(size):
        target = _SCRATCH_ENTRY
        for j in range(size):
            target += (sort_keys[j] < sort_keys[i]) | ((sort_keys[j] == sort_keys[i]) & (j < i))
        indices[target] = indices[i]
        for channel in range(n_channels):
            sums[target * n_channels + channel] = sums[i * n_channels + channel]
    for i in range(size):
        indices[i] = indices[_SCRATCH_ENTRY + i]
    for index in range(size * n_channels):
        sums[index] = sums[_SCRATCH_ENTRY * n_channels + index]


@helper
def _compute_constrained_score(
    params: SplitParams,
    node: GrowerNode,
    direction: int,
    left_sums: I64,
    node_sums: I64,
    left_hessian: float,
    right_hessian: float,
) -> float:
    """Return the sum of the children's gains, or `NO_SPLIT` if their outputs violate `direction`."""
    score = 0.0
    l1 = params.l1
    for channel in range(1, params.n_outputs + 1):
        left_gradient = np.float64(left_sums[channel])
        right_gradient = np.float64(node_sums[channel] - left_sums[channel])
        left_output = compute_leaf_output(left_gradient, left_hessian, l1, node.min_output, node.max_output)
        right_output = compute_leaf_output(
            right_gradient, right_hessian, l1, node.min_output, node.max_output
        )
        if (right_output - left_output) * direction < 0:
            return NO_SPLIT
        left_gain = compute_leaf_gain(left_gradient, left_hessian, l1, left_output)
        right_gain = compute_leaf_gain(right_gradient, right_hessian, l1, right_output)
        score += left_gain + right_gain
    return score


@inline
def _draw_split_index(bins: NonEmptyBins, first_entry: int, is_categorical: int, seed: int) -> int:
    """Return a random `split_index`. For a numeric feature, also set `bins.random_threshold`."""
    if is_categorical:
        return 1 + draw_integer(seed, bins.size - 1)
    indices = bins.indices
    bins.random_threshold = draw_threshold(indices[first_entry], indices[bins.size - 1], seed)
    split_index = first_entry + 1
    while split_index < bins.size and indices[split_index] <= bins.random_threshold:
        split_index += 1
    return split_index


@helper
def find_best_threshold(
    params: SplitParams,
    n_channels: int,
    bins: NonEmptyBins,
    node: GrowerNode,
    feature_index: int,
    is_categorical: int,
    node_sums: I64,
    left_sums: I64,
) -> float:
    """Set `bins.split_index` and `bins.default_right`, and return the score, bit-identical to `scan_tile`'s.

    `bins` has at least two entries. `left_sums` is scratch for `n_channels` values.
    """
    count_shift = params.count_shift
    l2 = params.l2
    sums = bins.sums
    hessian_mask = make_hessian_mask(count_shift)
    min_left_count = params.min_samples_leaf
    max_left_count = (node_sums[0] >> count_shift) - min_left_count
    children_hessian = (node_sums[0] & hessian_mask) + 2 * l2
    sum_gradients = np.float64(node_sums[1])
    n_missing_entries = int64(bins.indices[0] == 0 and not is_categorical)
    is_constrained = params.is_constrained
    min_split_index = n_missing_entries + 1
    max_split_index = bins.size
    if params.random_thresholds:
        seed = derive_feature_seed(node, feature_index)
        min_split_index = _draw_split_index(bins, n_missing_entries, is_categorical, seed)
        max_split_index = min_split_index

    best_score = NO_SPLIT
    best_split = 0  # 2 * (last left entry) + default_right, so that one conditional move updates both
    # The second scan skips the entry of missing values, which sends them right.
    for default_right in range(n_missing_entries + 1):
        # Channels 0 and 1 are kept in registers.
        left_count_hessian = 0
        left_gradient = 0
        for channel in range(2, n_channels):
            left_sums[channel] = 0
        for i in range(default_right, max_split_index):
            left_count_hessian += sums[i * n_channels]
            left_gradient += sums[i * n_channels + 1]
            for channel in range(2, n_channels):
                left_sums[channel] += sums[i * n_channels + channel]
            left_count = left_count_hessian >> count_shift
            if i + 1 < min_split_index or not min_left_count <= left_count <= max_left_count:
                continue
            left_hessian = (left_count_hessian & hessian_mask) + l2
            right_hessian = children_hessian - left_hessian
            if is_constrained:
                left_sums[1] = left_gradient
                direction = params.monotonic_constraints[feature_index]
                score = _compute_constrained_score(
                    params, node, direction, left_sums, node_sums, left_hessian, right_hessian
                )
            else:
                score = compute_split_score(
                    np.float64(left_gradient), sum_gradients, left_hessian, right_hessian
                )
                for channel in range(2, n_channels):
                    score += compute_split_score(
                        np.float64(left_sums[channel]),
                        np.float64(node_sums[channel]),
                        left_hessian,
                        right_hessian,
                    )
                score /= left_hessian * right_hessian
            best_split = 2 * i + default_right if score > best_score else best_split
            best_score = score if score > best_score else best_score
    bins.split_index = (best_split >> 1) + 1
    bins.default_right = best_split & 1
    return best_score


@helper
def record_split(
    params: SplitParams,
    n_channels: int,
    bins: NonEmptyBins,
    node: GrowerNode,
    feature: FeatureInfo,
    node_sums: I64,
    left_sums: I64,
) -> None:
    """Write the split in `bins` to `node`, and the sums of its left child to `left_sums`.

    Categories and missing values that the node has not seen go to the child with the larger Hessian sum.
    """
    indices = bins.indices
    split_index = bins.split_index
    for channel in range(n_channels):
        total = 0
        channel_sums = get_pointer(bins.sums, channel)
        for i in range(bins.default_right, split_index):
            total += channel_sums[i * n_channels]
        left_sums[channel] = total
    hessian_mask = make_hessian_mask(params.count_shift)
    is_right_heavier = 2 * (left_sums[0] & hessian_mask) < (node_sums[0] & hessian_mask)

    if feature.is_categorical:
        right_categories = (1 << feature.n_bins) - 1 if is_right_heavier else 0
        for i in range(bins.size):
            right_categories &= ~(1 << indices[i])
            right_categories |= int64(i >= split_index) << indices[i]
        node.kind = SUBSET
        node.threshold = right_categories
        return

    has_missing = indices[0] == 0
    default_right = bins.default_right != 0 if has_missing else is_right_heavier
    node.kind = MISSING_RIGHT if default_right else MISSING_LEFT
    if split_index == bins.size:  # only missing values go right
        node.threshold = feature.n_bins - 1
    elif params.random_thresholds:
        node.threshold = bins.random_threshold
    else:  # the middle of the empty bins between the two sides
        node.threshold = (indices[split_index - 1] + indices[split_index] - 1) >> 1

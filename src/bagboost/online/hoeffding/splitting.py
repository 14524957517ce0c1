"""When a leaf of a Hoeffding tree splits (Domingos and Hulten 2000), and how its children start."""

import math

from bagboost.engine.jit.decorators import helper
from bagboost.online.hoeffding import layout
from bagboost.online.hoeffding.layout import (
    TreeView,
    get_class_weight,
    get_leaf_counter,
    get_node_field,
    get_observed_weight,
    locate_class_statistic,
    set_leaf_counter,
)
from bagboost.online.hoeffding.leaf_models import update_log_priors
from bagboost.online.hoeffding.split_finder import (
    SplitSearch,
    evaluate_categorical_column,
    evaluate_numeric_feature,
)
from bagboost.online.stream.batch import BatchView

_NOISE_DELAY_FACTOR = 4  # multiplies the weight that a split requires if noise could explain its gain
_FIRST_REFIT_WEIGHT_PER_CLASS = 8.0  # a new leaf uses its parent's Gaussians until then
_MIN_SPLIT_WEIGHT_PER_CLASS = 25.0  # must exceed `_FIRST_REFIT_WEIGHT_PER_CLASS`
_MIN_GAIN = 1e-5  # well above the rounding error of float32


@helper
def attempt_split(tree: TreeView, node: int, batch: BatchView, search: SplitSearch) -> None:
    """Split `node` if the Hoeffding bound separates its two best features or shows that they tie."""
    leaf = get_node_field(tree, node, layout.CHILD)
    if tree.n_leaves >= tree.max_leaves or get_node_field(tree, node, layout.DEPTH) >= tree.max_depth:
        set_leaf_counter(tree, leaf, layout.NEXT_SPLIT_ATTEMPT, math.inf)
        return
    weight = get_leaf_counter(tree, leaf, layout.TOTAL_WEIGHT)
    n_observed_classes = 0
    search.parent_entropy = 0.0
    search.best_gain = _MIN_GAIN
    for class_index in range(tree.n_classes):
        fraction = get_observed_weight(tree, leaf, class_index) / weight
        if fraction > 0:
            search.parent_entropy -= fraction * math.log(fraction)
            n_observed_classes += 1

    best_gain = 0.0
    second_gain = 0.0
    if n_observed_classes > 1:
        for feature in range(tree.n_features + batch.n_category_columns):
            if feature < tree.n_features:
                gain = evaluate_numeric_feature(tree, leaf, feature, search)
            else:
                gain = evaluate_categorical_column(tree, leaf, batch, feature - tree.n_features, search)
            second_gain = max(second_gain, min(best_gain, gain))
            best_gain = max(best_gain, gain)

    required_weight = _compute_required_weight(tree, weight, best_gain, second_gain, n_observed_classes)
    if best_gain > _MIN_GAIN and weight > required_weight:
        _split_leaf(tree, node, leaf, search)
    else:
        # Try again when the bound could be met, but no later than at twice the weight.
        next_attempt = min(required_weight, 2 * weight) if best_gain > _MIN_GAIN else 2 * weight
        set_leaf_counter(tree, leaf, layout.NEXT_SPLIT_ATTEMPT, max(weight + tree.grace_period, next_attempt))


@helper
def _compute_required_weight(
    tree: TreeView, weight: float, best_gain: float, second_gain: float, n_classes: int
) -> float:
    """Return the leaf weight at which the Hoeffding bound equals the gain difference or `tie_threshold`."""
    margin = max((best_gain - second_gain) / math.log(max(2, n_classes)), tree.tie_threshold)
    required_weight = tree.log_confidence / (2 * margin * margin)
    if best_gain * weight < 2 * tree.log_confidence + n_classes:  # noise alone could gain this much
        required_weight *= _NOISE_DELAY_FACTOR
    return max(required_weight, _MIN_SPLIT_WEIGHT_PER_CLASS * n_classes)


@helper
def _split_leaf(tree: TreeView, node: int, leaf: int, search: SplitSearch) -> None:
    """Apply the best split of `search`. The left child reuses the index and the arrays of `leaf`."""
    left_child = 2 * tree.n_leaves - 1
    right_leaf = tree.n_leaves
    tree.n_leaves += 1
    left_weight = _divide_class_weights(tree, leaf, right_leaf, search)

    kind = search.best_kind
    if kind == layout.LEAF:  # no value was missing, so later missing values go to the heavier child
        is_left_heavier = 2 * left_weight > get_leaf_counter(tree, leaf, layout.TOTAL_WEIGHT)
        kind = layout.MISSING_LEFT if is_left_heavier else layout.MISSING_RIGHT
    offset = node * layout.N_NODE_FIELDS
    tree.nodes[offset + layout.FEATURE] = search.best_feature
    tree.nodes[offset + layout.CHILD] = left_child
    tree.nodes[offset + layout.KIND] = kind
    tree.thresholds[node] = search.best_threshold

    size = tree.n_classes * layout.N_GAUSSIAN_PARAMS * tree.n_features
    if kind == layout.CATEGORICAL:
        for index in range(search.n_best_left_slots):
            tree.slot_goes_left[node * tree.n_slots + search.best_left_slots[index]] = 1
    else:  # the children's class weights already account for the split feature
        for index in range(search.best_feature, size, tree.n_features):
            tree.gaussian_params[leaf * size + index] = 0.0
    for index in range(size):
        tree.gaussian_params[right_leaf * size + index] = tree.gaussian_params[leaf * size + index]
    _clear_feature_statistics(tree, leaf)

    depth = get_node_field(tree, node, layout.DEPTH) + 1
    bayes_advantage = min(1.0, max(0.0, get_leaf_counter(tree, leaf, layout.BAYES_ADVANTAGE)))
    for side in range(2):
        _initialize_leaf(tree, left_child + side, right_leaf if side else leaf, depth, bayes_advantage)


@helper
def _divide_class_weights(tree: TreeView, leaf: int, right_leaf: int, search: SplitSearch) -> float:
    """Turn the observed weights of `leaf` into the children's inherited weights; return the left total."""
    statistics = tree.class_statistics
    total_left_weight = 0.0
    for class_index in range(tree.n_classes):
        left_weight = search.best_left_weights[class_index]
        right_weight = max(0.0, get_observed_weight(tree, leaf, class_index) - left_weight)
        total_left_weight += left_weight
        statistics[locate_class_statistic(tree, right_leaf, layout.INHERITED_WEIGHT, class_index)] = (
            right_weight
        )
        statistics[locate_class_statistic(tree, leaf, layout.INHERITED_WEIGHT, class_index)] = left_weight
        statistics[locate_class_statistic(tree, leaf, layout.OBSERVED_WEIGHT, class_index)] = 0.0
    return total_left_weight


@helper
def _clear_feature_statistics(tree: TreeView, leaf: int) -> None:
    size = tree.n_classes * layout.N_MOMENTS * tree.n_features
    for index in range(leaf * size, (leaf + 1) * size):
        tree.moments[index] = 0.0
    size = tree.n_slots * (tree.n_classes + 1)
    for index in range(leaf * size, (leaf + 1) * size):
        tree.category_counts[index] = 0.0


@helper
def _initialize_leaf(tree: TreeView, node: int, leaf: int, depth: int, bayes_advantage: float) -> None:
    offset = node * layout.N_NODE_FIELDS
    tree.nodes[offset + layout.CHILD] = leaf
    tree.nodes[offset + layout.KIND] = layout.LEAF
    tree.nodes[offset + layout.DEPTH] = depth
    majority = 0
    for class_index in range(tree.n_classes):
        if get_class_weight(tree, leaf, class_index) > get_class_weight(tree, leaf, majority):
            majority = class_index
    tree.majority_classes[leaf] = majority
    set_leaf_counter(tree, leaf, layout.TOTAL_WEIGHT, 0.0)
    set_leaf_counter(tree, leaf, layout.BAYES_ADVANTAGE, bayes_advantage)
    set_leaf_counter(tree, leaf, layout.NEXT_REFIT, _FIRST_REFIT_WEIGHT_PER_CLASS * tree.n_classes)
    set_leaf_counter(tree, leaf, layout.NEXT_SPLIT_ATTEMPT, tree.grace_period)
    update_log_priors(tree, leaf)

"""The statistics of a Hoeffding tree's leaves, and their adaptive naive Bayes models."""

import math
from typing import Any

import numpy as np

from bagboost.engine.jit.decorators import F64, helper, inline
from bagboost.engine.jit.simd import convert, load, make_shuffle, splat, store, where
from bagboost.online.hoeffding import layout
from bagboost.online.hoeffding.layout import (
    TreeView,
    get_class_weight,
    get_leaf_counter,
    get_observed_weight,
    locate_category_counts,
    locate_class_statistic,
    set_leaf_counter,
)
from bagboost.online.hoeffding.simd_math import compute_log
from bagboost.online.stream.batch import LANES, BatchView

MIN_SQUARED_DEVIATIONS = 1e-280  # a feature with a smaller sum is constant
_MAX_FEATURE_LOSS = 50.0  # in nats, so that one outlying value cannot decide the class
_MIN_LIKELIHOOD_PRODUCT = 1e-150  # a smaller product moves to the log domain before it underflows
_REFIT_GROWTH_FACTOR = 1.2

_interleave_even_lanes = make_shuffle([0, 4, 2, 6])
_interleave_odd_lanes = make_shuffle([1, 5, 3, 7])
_swap_halves = make_shuffle([2, 3, 0, 1])


@inline
def _update_moments(tree: TreeView, leaf: int, batch: BatchView, row: int, weight: float) -> None:
    """Add the row's numeric values to the moments of its class, by Welford's algorithm."""
    n_features = tree.n_features
    moments = tree.moments
    values = batch.values
    start = (leaf * tree.n_classes + batch.y[row]) * layout.N_MOMENTS * n_features
    for feature in range(0, n_features, LANES):
        offset = start + feature
        value = load(values, row * n_features + feature, LANES)
        count = load(moments, offset + layout.COUNT * n_features, LANES)
        mean = load(moments, offset + layout.MEAN * n_features, LANES)
        minimum = load(moments, offset + layout.MINIMUM * n_features, LANES)
        maximum = load(moments, offset + layout.MAXIMUM * n_features, LANES)
        is_present = value == value
        is_first = (count == 0) & is_present
        store(
            moments, offset + layout.MINIMUM * n_features, where(is_first | (value < minimum), value, minimum)
        )
        store(
            moments, offset + layout.MAXIMUM * n_features, where(is_first | (value > maximum), value, maximum)
        )
        delta = where(is_present, value - mean, 0)
        fraction = weight / (count + weight)
        store(moments, offset + layout.COUNT * n_features, where(is_present, count + weight, count))
        store(moments, offset + layout.MEAN * n_features, mean + delta * fraction)
        squares_offset = offset + layout.SQUARED_DEVIATIONS * n_features
        store(
            moments, squares_offset, load(moments, squares_offset, LANES) + count * fraction * delta * delta
        )


@inline
def update_leaf(tree: TreeView, leaf: int, batch: BatchView, row: int, weight: float) -> None:
    """Add a row to the statistics and the majority class of `leaf`."""
    n_classes = tree.n_classes
    label = batch.y[row]
    _update_moments(tree, leaf, batch, row, weight)
    for column in range(batch.n_category_columns):
        slot = batch.slots[row * batch.n_category_columns + column]
        if slot >= 0:
            offset = locate_category_counts(tree, leaf, slot)
            tree.category_counts[offset + label] += weight
            tree.category_counts[offset + n_classes] += weight
    tree.class_statistics[locate_class_statistic(tree, leaf, layout.OBSERVED_WEIGHT, label)] += weight
    tree.leaf_counters[leaf * layout.N_LEAF_COUNTERS + layout.TOTAL_WEIGHT] += weight
    majority = tree.majority_classes[leaf]
    is_heavier = get_class_weight(tree, leaf, label) > get_class_weight(tree, leaf, max(majority, 0))
    tree.majority_classes[leaf] = label if (majority < 0) | is_heavier else majority


@helper
def update_log_priors(tree: TreeView, leaf: int) -> None:
    for class_index in range(tree.n_classes):
        weight = get_class_weight(tree, leaf, class_index)
        index = locate_class_statistic(tree, leaf, layout.LOG_PRIOR, class_index)
        tree.class_statistics[index] = math.log(weight) if weight > 0 else -np.inf


@helper
def refit_gaussians(tree: TreeView, leaf: int) -> None:
    """Refit the Gaussians, each smoothed by one pseudo-row of the pooled variance so that none is degenerate.

    Refitting only when the leaf has grown by `_REFIT_GROWTH_FACTOR` keeps logarithms out of the per-row work.
    """
    n_features = tree.n_features
    n_classes = tree.n_classes
    moments = tree.moments
    params = tree.gaussian_params
    for feature in range(0, n_features, LANES):
        pooled_count = splat(0.0, LANES)
        pooled_mean = splat(0.0, LANES)
        pooled_squares = splat(0.0, LANES)
        for leaf_class in range(leaf * n_classes, (leaf + 1) * n_classes):
            offset = leaf_class * layout.N_MOMENTS * n_features + feature
            count = load(moments, offset + layout.COUNT * n_features, LANES)
            delta = load(moments, offset + layout.MEAN * n_features, LANES) - pooled_mean
            squares = load(moments, offset + layout.SQUARED_DEVIATIONS * n_features, LANES)
            fraction = where(count > 0, count / (pooled_count + count), 0)
            pooled_squares += squares + pooled_count * fraction * delta * delta
            pooled_mean += delta * fraction
            pooled_count += count
        has_variance = pooled_squares > MIN_SQUARED_DEVIATIONS
        pooled_variance = pooled_squares / pooled_count
        for leaf_class in range(leaf * n_classes, (leaf + 1) * n_classes):
            offset = leaf_class * layout.N_MOMENTS * n_features + feature
            count = load(moments, offset + layout.COUNT * n_features, LANES)
            squares = load(moments, offset + layout.SQUARED_DEVIATIONS * n_features, LANES)
            center = where(count > 0, load(moments, offset + layout.MEAN * n_features, LANES), pooled_mean)
            half_precision = 0.5 * (count + 1) / (squares + pooled_variance)
            variance_ratio = convert(2 * half_precision * pooled_variance, np.float32)
            log_scale = convert(compute_log(variance_ratio), np.float64) * -0.5
            out = leaf_class * layout.N_GAUSSIAN_PARAMS * n_features + feature
            store(params, out + layout.CENTER * n_features, where(has_variance, center, 0))
            store(params, out + layout.HALF_PRECISION * n_features, where(has_variance, half_precision, 0))
            store(params, out + layout.LOG_SCALE * n_features, where(has_variance, log_scale, 0))
    update_log_priors(tree, leaf)
    total_weight = get_leaf_counter(tree, leaf, layout.TOTAL_WEIGHT)
    set_leaf_counter(tree, leaf, layout.NEXT_REFIT, total_weight * _REFIT_GROWTH_FACTOR)


@inline
def _compute_gaussian_loss(value: Any, params: F64, offset: int, n_features: int) -> Any:
    """Return the clipped negative log-likelihood of a SIMD vector of values; 0 for a missing value."""
    deviation = value - load(params, offset + layout.CENTER * n_features, LANES)
    loss = deviation * load(params, offset + layout.HALF_PRECISION * n_features, LANES) * deviation
    loss = where(loss < _MAX_FEATURE_LOSS, loss, _MAX_FEATURE_LOSS)
    loss = loss + load(params, offset + layout.LOG_SCALE * n_features, LANES)
    return where(value == value, loss, 0)


@inline
def predict_naive_bayes(tree: TreeView, leaf: int, batch: BatchView, row: int, scores: F64) -> int:
    """Write each class's log posterior, up to a constant, to `scores`, and return the most probable class.

    `scores` needs `LANES` elements of padding. Classes are scored in pairs, which share the loads of the row.
    """
    n_features = tree.n_features
    n_classes = tree.n_classes
    params = tree.gaussian_params
    values = batch.values
    class_statistics = tree.class_statistics
    class_stride = layout.N_GAUSSIAN_PARAMS * n_features
    for class_index in range(0, n_classes, 2):
        first_loss = splat(0.0, LANES)
        second_loss = splat(0.0, LANES)
        first_start = (leaf * n_classes + class_index) * class_stride
        second_start = first_start + (class_stride if class_index + 1 < n_classes else 0)
        for feature in range(0, n_features, LANES):
            value = load(values, row * n_features + feature, LANES)
            first_loss += _compute_gaussian_loss(value, params, first_start + feature, n_features)
            second_loss += _compute_gaussian_loss(value, params, second_start + feature, n_features)
        # Horizontal sums of both vectors, into lanes 0 and 1.
        sums = _interleave_even_lanes(first_loss, second_loss) + _interleave_odd_lanes(
            first_loss, second_loss
        )
        store(scores, class_index, sums + _swap_halves(sums, sums))
    best_class = 0
    best_score = -np.inf
    for class_index in range(n_classes):
        log_prior = class_statistics[
            (leaf * layout.N_CLASS_STATISTICS + layout.LOG_PRIOR) * n_classes + class_index
        ]
        score = log_prior - scores[class_index]
        if batch.n_category_columns:
            score += _compute_category_log_likelihood(tree, leaf, batch, row, class_index)
        scores[class_index] = score
        best_class = class_index if score > best_score else best_class
        best_score = max(score, best_score)
    return best_class


@inline
def _compute_category_log_likelihood(
    tree: TreeView, leaf: int, batch: BatchView, row: int, class_index: int
) -> float:
    """Each category's frequency in the class is smoothed by one pseudo-row of its frequency in the leaf."""
    n_classes = tree.n_classes
    log_likelihood = 0.0
    product = 1.0
    inverse_leaf_weight = 1 / (get_leaf_counter(tree, leaf, layout.TOTAL_WEIGHT) + 1e-300)
    inverse_class_weight = 1 / (get_observed_weight(tree, leaf, class_index) + 1)
    for column in range(batch.n_category_columns):
        slot = batch.slots[row * batch.n_category_columns + column]
        if slot >= 0:
            offset = locate_category_counts(tree, leaf, slot)
            category_weight = tree.category_counts[offset + n_classes]
            if category_weight > 0:
                count = tree.category_counts[offset + class_index] + category_weight * inverse_leaf_weight
                product *= count * inverse_class_weight
                if product < _MIN_LIKELIHOOD_PRODUCT:
                    log_likelihood += math.log(product)
                    product = 1.0
    return log_likelihood + math.log(product)


@inline
def is_naive_bayes_better(tree: TreeView, leaf: int) -> bool:
    """Whether naive Bayes has been more accurate in `leaf` than its majority class."""
    return get_leaf_counter(tree, leaf, layout.BAYES_ADVANTAGE) > 0

"""The best split of a leaf by information gain (numeric features: Pfahringer, Holmes and Kirkby 2008)."""

import math

import numpy as np

from bagboost.engine.jit.decorators import F32, F64, I32, helper
from bagboost.engine.jit.simd import load, splat, store, where
from bagboost.engine.jit.struct import Struct
from bagboost.online.hoeffding import layout
from bagboost.online.hoeffding.layout import (
    TreeView,
    get_leaf_counter,
    get_observed_weight,
    locate_category_counts,
)
from bagboost.online.hoeffding.leaf_models import MIN_SQUARED_DEVIATIONS
from bagboost.online.hoeffding.simd_math import compute_normal_cdf, compute_xlogx
from bagboost.online.stream.batch import BatchView

_N_CANDIDATES = 16  # splits that are evaluated together, one per SIMD lane
# Candidate thresholds as fractions of a feature's range. The last separates present from missing values.
_THRESHOLD_FRACTIONS = np.append(np.arange(1, _N_CANDIDATES) / _N_CANDIDATES, np.inf).astype(np.float32)
_RANGE_IN_STD = 2.5  # the range is limited to this distance from a class mean, so outliers do not stretch it
_MIN_BRANCH_FRACTION = 0.01


class SplitSearch(Struct):
    """Scratch space, and the best split so far."""

    left_fractions: F32  # [class, candidate]: the fraction of the class that goes left
    candidate_gains: F32  # [candidate]
    cumulative_weights: F64  # [class]
    sorted_slots: I32  # [slot]
    parent_entropy: float
    best_gain: float
    best_feature: int
    best_kind: int  # a node kind; LEAF for a numeric split that saw no missing values
    best_threshold: float
    best_left_weights: F64  # [class]
    best_left_slots: I32  # [slot]
    n_best_left_slots: int

    def __init__(self, n_classes: int, n_slots: int) -> None:
        super().__init__(
            left_fractions=np.zeros((n_classes, _N_CANDIDATES), np.float32),
            candidate_gains=np.empty(_N_CANDIDATES, np.float32),
            cumulative_weights=np.empty(n_classes),
            sorted_slots=np.empty(n_slots, np.int32),
            best_left_weights=np.empty(n_classes),
            best_left_slots=np.empty(n_slots, np.int32),
        )


@helper
def _find_best_candidate(tree: TreeView, leaf: int, search: SplitSearch, n_candidates: int) -> int:
    """Write the gains of `search.left_fractions`, in nats per row; return the last index of the maximum."""
    inverse_weight = 1 / get_leaf_counter(tree, leaf, layout.TOTAL_WEIGHT)
    gains = search.candidate_gains
    left_fraction = splat(np.float32(0), _N_CANDIDATES)
    child_entropy = splat(np.float32(0), _N_CANDIDATES)
    for class_index in range(tree.n_classes):
        class_fraction = get_observed_weight(tree, leaf, class_index) * inverse_weight
        if class_fraction > 0:
            class_left = (
                load(search.left_fractions, class_index * _N_CANDIDATES, _N_CANDIDATES) * class_fraction
            )
            left_fraction += class_left
            child_entropy -= compute_xlogx(class_left) + compute_xlogx(class_fraction - class_left)
    child_entropy += compute_xlogx(left_fraction) + compute_xlogx(1 - left_fraction)
    is_valid = (left_fraction > _MIN_BRANCH_FRACTION) & (left_fraction < 1 - _MIN_BRANCH_FRACTION)
    store(gains, 0, where(is_valid, search.parent_entropy - child_entropy, 0))
    best_candidate = 0
    max_gain = gains[0]
    for candidate in range(1, n_candidates):
        best_candidate = candidate if gains[candidate] >= max_gain else best_candidate
        max_gain = max(max_gain, gains[candidate])
    return best_candidate


@helper
def _record_split(
    tree: TreeView, leaf: int, search: SplitSearch, candidate: int, gain: float, feature: int, kind: int
) -> None:
    search.best_gain = gain
    search.best_feature = feature
    search.best_kind = kind
    for class_index in range(tree.n_classes):
        weight = get_observed_weight(tree, leaf, class_index)
        left_fraction = search.left_fractions[class_index * _N_CANDIDATES + candidate]
        search.best_left_weights[class_index] = weight * left_fraction if weight > 0 else 0.0


@helper
def _find_feature_range(tree: TreeView, leaf: int, feature: int) -> tuple[float, float, bool]:
    """Return the lower and upper bound of the candidate thresholds, and whether a value was missing."""
    n_features = tree.n_features
    moments = tree.moments
    low = math.inf
    high = -math.inf
    has_missing = False
    for class_index in range(tree.n_classes):
        offset = (leaf * tree.n_classes + class_index) * layout.N_MOMENTS * n_features + feature
        count = moments[offset + layout.COUNT * n_features]
        has_missing |= count < get_observed_weight(tree, leaf, class_index)
        if count > 0:
            mean = moments[offset + layout.MEAN * n_features]
            radius = _RANGE_IN_STD * math.sqrt(
                moments[offset + layout.SQUARED_DEVIATIONS * n_features] / count
            )
            low = min(low, max(moments[offset + layout.MINIMUM * n_features], mean - radius))
            high = max(high, min(moments[offset + layout.MAXIMUM * n_features], mean + radius))
    return low, high, has_missing


@helper
def _estimate_left_fractions(
    tree: TreeView, leaf: int, feature: int, search: SplitSearch, low: float, high: float, kind: int
) -> None:
    """Fill `search.left_fractions`, modeling each class as a Gaussian clipped to its minimum and maximum."""
    n_features = tree.n_features
    moments = tree.moments
    thresholds = load(_THRESHOLD_FRACTIONS, 0, _N_CANDIDATES)
    inverse_range = 1 / (high - low) if low < high else 0.0
    for class_index in range(tree.n_classes):
        weight = get_observed_weight(tree, leaf, class_index)
        if weight > 0:
            offset = (leaf * tree.n_classes + class_index) * layout.N_MOMENTS * n_features + feature
            count = moments[offset + layout.COUNT * n_features]
            squares = moments[offset + layout.SQUARED_DEVIATIONS * n_features]
            # Like the thresholds, these are in units of the range, which float32 can resolve.
            inverse_std = min(1e9, (high - low) * math.sqrt(count / (squares + MIN_SQUARED_DEVIATIONS)))
            mean = (moments[offset + layout.MEAN * n_features] - low) * inverse_range
            minimum = (moments[offset + layout.MINIMUM * n_features] - low) * inverse_range
            maximum = (moments[offset + layout.MAXIMUM * n_features] - low) * inverse_range
            cdf = compute_normal_cdf((thresholds - mean) * inverse_std)
            cdf = where(thresholds < maximum, cdf, 1)
            cdf = where(thresholds < minimum, 0, cdf)
            present_fraction = count / weight
            missing_left = 1 - present_fraction if kind == layout.MISSING_LEFT else 0.0
            store(search.left_fractions, class_index * _N_CANDIDATES, cdf * present_fraction + missing_left)


@helper
def evaluate_numeric_feature(tree: TreeView, leaf: int, feature: int, search: SplitSearch) -> float:
    """Return the feature's maximum gain, and record its split in `search` if it is the best so far."""
    low, high, has_missing = _find_feature_range(tree, leaf, feature)
    if low > high or (low == high and not has_missing):
        return 0.0
    max_gain = 0.0
    last_kind = layout.MISSING_LEFT if has_missing else layout.MISSING_RIGHT
    for kind in range(layout.MISSING_RIGHT, last_kind + 1):
        _estimate_left_fractions(tree, leaf, feature, search, low, high, kind)
        candidate = _find_best_candidate(tree, leaf, search, _N_CANDIDATES)
        max_gain = max(max_gain, search.candidate_gains[candidate])
        if max_gain > search.best_gain:
            _record_split(
                tree, leaf, search, candidate, max_gain, feature, kind if has_missing else layout.LEAF
            )
            if candidate + 1 < _N_CANDIDATES:
                search.best_threshold = low + (high - low) * _THRESHOLD_FRACTIONS[candidate]
            else:
                search.best_threshold = math.inf
    return max_gain


@helper
def _sort_categories(
    tree: TreeView, leaf: int, batch: BatchView, column: int, class_index: int, sorted_slots: I32
) -> int:
    """Insertion-sort the column's observed slots by descending fraction of a class; return their number."""
    n_classes = tree.n_classes
    counts = tree.category_counts
    n_categories = 0
    for slot in range(tree.n_slots):
        offset = locate_category_counts(tree, leaf, slot)
        if batch.slot_columns[slot] != column or not counts[offset + n_classes] > 0:
            continue
        fraction = counts[offset + class_index] / counts[offset + n_classes]
        rank = n_categories
        while rank:
            previous = locate_category_counts(tree, leaf, sorted_slots[rank - 1])
            if not counts[previous + class_index] / counts[previous + n_classes] < fraction:
                break
            sorted_slots[rank] = sorted_slots[rank - 1]
            rank -= 1
        sorted_slots[rank] = slot
        n_categories += 1
    return n_categories


@helper
def evaluate_categorical_column(
    tree: TreeView, leaf: int, batch: BatchView, column: int, search: SplitSearch
) -> float:
    """Like `evaluate_numeric_feature`. The candidates are prefixes of each class's category order."""
    n_classes = tree.n_classes
    counts = tree.category_counts
    sorted_slots = search.sorted_slots
    max_gain = 0.0
    for sort_class in range(n_classes):
        if get_observed_weight(tree, leaf, sort_class) == 0:
            continue
        n_categories = _sort_categories(tree, leaf, batch, column, sort_class, sorted_slots)
        # Choosing among many categories gains about this much from noise alone.
        noise_gain = max(0, n_categories - 2) / (2 * get_leaf_counter(tree, leaf, layout.TOTAL_WEIGHT))
        for class_index in range(n_classes):
            search.cumulative_weights[class_index] = 0.0
        for start in range(0, n_categories, _N_CANDIDATES):
            n_candidates = min(_N_CANDIDATES, n_categories - start)
            for candidate in range(n_candidates):
                offset = locate_category_counts(tree, leaf, sorted_slots[start + candidate])
                for class_index in range(n_classes):
                    search.cumulative_weights[class_index] += counts[offset + class_index]
                    fraction = search.cumulative_weights[class_index] / get_observed_weight(
                        tree, leaf, class_index
                    )
                    search.left_fractions[class_index * _N_CANDIDATES + candidate] = fraction
            candidate = _find_best_candidate(tree, leaf, search, n_candidates)
            max_gain = max(max_gain, search.candidate_gains[candidate] - noise_gain)
            if max_gain > search.best_gain:
                _record_split(tree, leaf, search, candidate, max_gain, column, layout.CATEGORICAL)
                search.best_threshold = 0.0
                search.n_best_left_slots = start + candidate + 1
                for rank in range(search.n_best_left_slots):
                    search.best_left_slots[rank] = sorted_slots[rank]
    return max_gain

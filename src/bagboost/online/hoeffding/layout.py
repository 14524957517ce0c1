"""The memory layout of a Hoeffding tree, and accessors for its kernels.

A slot is the stream-wide index of a category; see `IncrementalSchema`.
"""

from bagboost.engine.jit.decorators import F64, I32, U8, inline
from bagboost.engine.jit.struct import Struct

# Fields of a node. CHILD is a leaf's index, or a branch's left child, which the right child follows.
FEATURE, CHILD, KIND, DEPTH, N_NODE_FIELDS = range(5)
# Kinds of node. MISSING_RIGHT and MISSING_LEFT are numeric splits.
LEAF, MISSING_RIGHT, MISSING_LEFT, CATEGORICAL = range(4)
# Weighted moments of a numeric feature within a class.
COUNT, MEAN, SQUARED_DEVIATIONS, MINIMUM, MAXIMUM, N_MOMENTS = range(6)
# The Gaussian that naive Bayes evaluates. LOG_SCALE is relative to the variance pooled over the classes.
CENTER, HALF_PRECISION, LOG_SCALE, N_GAUSSIAN_PARAMS = range(4)
# Statistics of a class: its weight since the leaf was created, its weight from the parent, and the log sum.
OBSERVED_WEIGHT, INHERITED_WEIGHT, LOG_PRIOR, N_CLASS_STATISTICS = range(4)
# Counters of a leaf. BAYES_ADVANTAGE is the weight that naive Bayes predicted correctly, minus that of the
# majority class. NEXT_REFIT and NEXT_SPLIT_ATTEMPT are values of TOTAL_WEIGHT.
TOTAL_WEIGHT, BAYES_ADVANTAGE, NEXT_REFIT, NEXT_SPLIT_ATTEMPT, N_LEAF_COUNTERS = range(5)


class TreeView(Struct):
    """A `HoeffdingTree` as kernels read it."""

    nodes: I32  # [node, node field]
    thresholds: F64  # [node]
    slot_goes_left: U8  # [node, slot]
    moments: F64  # [leaf, class, moment, feature]
    gaussian_params: F64  # [leaf, class, Gaussian parameter, feature]
    category_counts: F64  # [leaf, slot, each class and then their sum]
    class_statistics: F64  # [leaf, class statistic, class]
    leaf_counters: F64  # [leaf, counter]
    majority_classes: I32  # [leaf]; -1 until the tree has learned a row
    n_classes: int
    n_features: int
    n_slots: int
    n_leaves: int
    capacity: int  # leaves that the arrays can hold
    max_leaves: int
    max_depth: int
    grace_period: float
    log_confidence: float
    tie_threshold: float
    naive_bayes: int


@inline
def get_node_field(tree: TreeView, node: int, field: int) -> int:
    return tree.nodes[node * N_NODE_FIELDS + field]


@inline
def get_leaf_counter(tree: TreeView, leaf: int, counter: int) -> float:
    return tree.leaf_counters[leaf * N_LEAF_COUNTERS + counter]


@inline
def set_leaf_counter(tree: TreeView, leaf: int, counter: int, value: float) -> None:
    tree.leaf_counters[leaf * N_LEAF_COUNTERS + counter] = value


@inline
def locate_class_statistic(tree: TreeView, leaf: int, statistic: int, class_index: int) -> int:
    """Return an index into `tree.class_statistics`."""
    return (leaf * N_CLASS_STATISTICS + statistic) * tree.n_classes + class_index


@inline
def locate_category_counts(tree: TreeView, leaf: int, slot: int) -> int:
    """Return the index of the first class in `tree.category_counts`."""
    return (leaf * tree.n_slots + slot) * (tree.n_classes + 1)


@inline
def get_observed_weight(tree: TreeView, leaf: int, class_index: int) -> float:
    return tree.class_statistics[locate_class_statistic(tree, leaf, OBSERVED_WEIGHT, class_index)]


@inline
def get_class_weight(tree: TreeView, leaf: int, class_index: int) -> float:
    """Return the observed plus the inherited weight."""
    inherited_weight = tree.class_statistics[
        locate_class_statistic(tree, leaf, INHERITED_WEIGHT, class_index)
    ]
    return get_observed_weight(tree, leaf, class_index) + inherited_weight

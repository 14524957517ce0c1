"""Shrinking the leaves of a classification forest toward the class frequencies, so that no probability is 0.

The result is stored in the leaf values, so prediction, explanation and export need no further step.
"""

import numpy as np

from bagboost.data.dataset import Dataset
from bagboost.data.target_scaling import to_output_major
from bagboost.data.weight_scaling import normalize_weights
from bagboost.engine.parallel.collective import multiply_arrays
from bagboost.engine.parallel.exact_reductions import compute_exact_sums, sum_by_code
from bagboost.training.forest.tree_learner import BinnedTree
from bagboost.training.forest.tree_targets import TreeTargets

# The prior's weight relative to a leaf's is `_MAX_PRIOR_WEIGHT / mean_leaf_size**_LEAF_SIZE_POWER`. Both were
# chosen on ten tables. `_MIN_PRIOR_ROWS`, per tree, keeps the weight above rounding error for large leaves.
_MAX_PRIOR_WEIGHT = 0.4
_LEAF_SIZE_POWER = 4
_MIN_PRIOR_ROWS = 0.01


def compute_class_prior(dataset: Dataset, targets: TreeTargets, *, is_balanced: bool) -> np.ndarray:
    """Return the weighted class frequencies that the trees are trained on, in the layout of a leaf value."""
    if is_balanced:
        return np.full(targets.n_outputs, 1 / targets.n_outputs)
    collective = dataset.collective
    weights = normalize_weights(dataset.weights, collective)
    if targets.is_classification:
        class_weights = sum_by_code(collective, targets.labels, weights, targets.n_classes)
        return class_weights / class_weights.sum()
    indicators = collective.map(to_output_major, targets.values)
    class_weights = compute_exact_sums(collective, collective.map(multiply_arrays, indicators, weights))
    return class_weights / compute_exact_sums(collective, weights)


def smooth_leaves(tree: BinnedTree, prior: np.ndarray, n_rows: float) -> None:
    """Overwrite `tree.values` with m-estimates (Cestnik 1990): weighted means of each leaf and `prior`.

    Only noisy classes force a tree down to leaves of one or two rows. For separable classes any shrinkage
    raises the log loss, so the weight of `prior` falls steeply with the mean leaf size. One weight for the
    whole tree lets its pure leaves keep sharing a row of `values`.
    """
    n_leaves = (len(tree.nodes) + 1) // 2
    mean_leaf_size = max(1.0, n_rows / n_leaves)
    prior_weight = max(_MAX_PRIOR_WEIGHT / mean_leaf_size**_LEAF_SIZE_POWER, _MIN_PRIOR_ROWS / n_rows)
    tree.values[:] = (tree.values + prior_weight * prior) / (1 + prior_weight)

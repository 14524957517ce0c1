"""Leaf values, laid out [output, leaf], and residual quantiles, from the sums that shards return."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bagboost.engine.boosting.boosting_state import BoostingState, compute_newton_steps
from bagboost.engine.boosting.score_updater import decode_radix_keys
from bagboost.engine.model.nodes import LEAF
from bagboost.engine.numeric.quantization import compute_exact_scale
from bagboost.objectives import Objective
from bagboost.training.boosting.shard_ops import RADIX_SHIFTS, RADIX_SIZE, BoostingShardOps, count_leaves

_SORT_KEY_OF_ZERO = 1 << 31


@dataclass(frozen=True)
class LeafEstimator:
    """Computes leaf values from all training rows, not only from a tree's sample."""

    shards: BoostingShardOps
    state: BoostingState

    def compute_leaf_values(
        self, nodes: np.ndarray, objective: Objective, output_group: int, is_regularized: bool = True
    ) -> np.ndarray:
        """Return the values before the learning rate. The shards keep their rows' leaves in `nodes`."""
        state = self.state
        n_leaves = count_leaves(nodes)
        if objective.leaf_quantiles:
            self.shards.assign_leaves(nodes)
            quantiles = self._compute_residual_quantiles(objective.leaf_quantiles, n_leaves)
            return np.split(quantiles, state.n_output_groups)[output_group]
        sums = self.shards.sum_leaf_gradients(
            output_group, nodes, state.leaf_gradient_scale, state.leaf_hessian_scale
        )
        l1 = state.l1 if is_regularized else 0.0
        l2 = state.l2 if is_regularized else 0.0
        steps = np.empty((state.group_size, n_leaves))
        compute_newton_steps(state, sums.reshape(2 * steps.size), steps.size, l1, l2, steps.reshape(-1))
        return objective.compute_leaf_values(steps)

    def adapt_objective(self, objective: Objective) -> Objective:
        """Return the objective for the current residuals, such as Huber's with a new delta."""

        def compute_absolute_residual_quantile(quantile: float) -> np.ndarray:
            quantiles = [quantile] * objective.n_outputs
            return self._compute_residual_quantiles(quantiles, n_leaves=1, use_magnitudes=True)[:, 0]

        return objective.adapt(compute_absolute_residual_quantile)

    def _compute_residual_quantiles(
        self, quantiles: Sequence[float], n_leaves: int, use_magnitudes: bool = False
    ) -> np.ndarray:
        """Return each leaf's weighted quantile of its residuals, exact in float32, by radix selection."""
        weight_scale = compute_exact_scale(self.state.training_weight)
        prefixes = np.zeros((len(quantiles), n_leaves), np.int64)
        for shift in RADIX_SHIFTS:
            digit_weights = self.shards.count_residual_digits(prefixes, shift, weight_scale, use_magnitudes)
            cumulative_weights = digit_weights.cumsum(axis=2)
            if shift == RADIX_SHIFTS[0]:
                leaf_weights = cumulative_weights[:, :, -1]
                remaining_ranks = np.ceil(leaf_weights * np.array(quantiles)[:, None]).astype(np.int64)
            is_below_rank = cumulative_weights < remaining_ranks[:, :, None]
            remaining_ranks -= np.where(is_below_rank, cumulative_weights, 0).max(axis=2)
            prefixes = prefixes * RADIX_SIZE + is_below_rank.sum(axis=2)
        return decode_radix_keys(np.where(leaf_weights > 0, prefixes, _SORT_KEY_OF_ZERO))


def enforce_monotonicity(nodes: np.ndarray, leaf_values: np.ndarray, directions: np.ndarray) -> None:
    """Clip one output's `leaf_values` in place so that the tree obeys each feature's direction.

    The split search respects the directions too, but on the sampled rows and with Newton steps, whereas leaf
    values come from all rows and from the objective's own rule.
    """
    node_means = _compute_node_means(nodes, leaf_values)
    bounds = {0: (-math.inf, math.inf)}
    for index, (kind, feature, child) in enumerate(nodes[["kind", "feature", "child"]].tolist()):
        lower, upper = bounds.pop(index)
        if kind == LEAF:
            leaf_values[child] = min(max(leaf_values[child], lower), upper)
            continue
        midpoint = min(max((node_means[child] + node_means[child + 1]) / 2, lower), upper)
        if directions[feature] > 0:
            bounds[child] = (lower, midpoint)
            bounds[child + 1] = (midpoint, upper)
        elif directions[feature] < 0:
            bounds[child] = (midpoint, upper)
            bounds[child + 1] = (lower, midpoint)
        else:
            bounds[child] = (lower, upper)
            bounds[child + 1] = (lower, upper)


def _compute_node_means(nodes: np.ndarray, leaf_values: np.ndarray) -> list[float]:
    """Return the cover-weighted mean of the leaf values below each node."""
    covers = nodes["cover"].tolist()
    means = [0.0] * len(nodes)
    for index, (kind, child) in reversed(list(enumerate(nodes[["kind", "child"]].tolist()))):
        if kind == LEAF:
            means[index] = leaf_values[child]
        else:
            weighted_sum = means[child] * covers[child] + means[child + 1] * covers[child + 1]
            means[index] = weighted_sum / (covers[child] + covers[child + 1])
    return means

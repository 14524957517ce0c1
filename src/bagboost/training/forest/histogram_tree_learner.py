"""Grow trees of bounded size from histograms alone, so that the rows may be in remote partitions."""

import numpy as np

from bagboost.data.target_scaling import compute_target_range, to_output_major
from bagboost.engine.boosting.score_updater import assign_leaves
from bagboost.engine.growing.leaf_sampling import sample_leaf_rows
from bagboost.engine.histogram.binned_dataset import BinnedDataset
from bagboost.engine.numeric.exact_accumulator import accumulate_exact, compute_exact_sum
from bagboost.engine.parallel.collective import Partitioned, partition_op
from bagboost.engine.parallel.thread_pool import ThreadPool
from bagboost.engine.splitting.tree_params import TreeParams
from bagboost.training.forest.tree_learner import BinnedTree, ScaledWeights, TreeLearner, TreeShard
from bagboost.training.forest.tree_targets import TreeTargets

# Partitions send one histogram per node, so distributed trees must be bounded by one of these.
MAX_DISTRIBUTED_DEPTH = 16
MAX_DISTRIBUTED_LEAVES = 4096


def has_bounded_size(max_depth: int | None, max_leaf_nodes: int | None) -> bool:
    """Whether trees with these limits are small enough for `HistogramTreeLearner`."""
    if max_depth is not None and max_depth <= MAX_DISTRIBUTED_DEPTH:
        return True
    return max_leaf_nodes is not None and max_leaf_nodes <= MAX_DISTRIBUTED_LEAVES


class HistogramTreeLearner(TreeLearner):
    """Splits a node only for a positive gain. Weights must be float64 values within float32's range."""

    _reads_rows = False

    def __init__(
        self, binned: BinnedDataset, targets: TreeTargets, params: TreeParams, thread_pool: ThreadPool
    ) -> None:
        super().__init__(binned, targets, params, thread_pool)
        if not targets.is_classification:
            columns = self._collective.map(to_output_major, targets.values)
            self._target_range = compute_target_range(self._collective, columns)

    def _scale_weights(self, weights: Partitioned[np.ndarray], targets: TreeTargets) -> ScaledWeights:
        accumulators = self._collective.reduce_sum(accumulate_magnitudes, weights, targets.standardized)
        # For classification there is one accumulator, which bounds both sums.
        return ScaledWeights(weights, compute_exact_sum(accumulators[-1]), compute_exact_sum(accumulators[0]))

    def _build_regression_tree(
        self,
        nodes: np.ndarray,
        leaves: np.ndarray,
        weights: Partitioned[np.ndarray],
        targets: TreeTargets,
        target_scale: float,
        seed: int,
    ) -> BinnedTree:
        means = self._compute_leaf_means(leaves, targets, target_scale)
        if self._collective.is_private:  # federated parties disclose no single target
            return BinnedTree(nodes, means)
        results = self._collective.gather(
            draw_leaf_targets,
            self._shards,
            nodes,
            weights,
            targets.values,
            self._collective.row_indices,
            seed,
        )
        priorities, candidates = map(np.array, zip(*results, strict=True))  # [partition, leaf, ...]
        sampled_targets = candidates[priorities.argmin(axis=0), np.arange(len(leaves))]
        return BinnedTree(nodes, means, sampled_targets=sampled_targets)

    def _compute_leaf_means(
        self, leaves: np.ndarray, targets: TreeTargets, target_scale: float
    ) -> np.ndarray:
        """Return the mean targets as [leaf, output], from the quantized sums of the leaves."""
        sums = self._grower.state.node_sums[leaves]
        # The first statistic packs the row count above the weight sum.
        weight_mask = (1 << self._grower.state.split_params.count_shift) - 1
        weight_sums = sums[:, :1] & weight_mask
        standardized_means = sums[:, 1 : 1 + targets.n_outputs] / weight_sums / target_scale
        with np.errstate(over="ignore"):  # halving avoids overflow for targets near the largest float
            means = (targets.center / 2 + targets.scale / 2 * standardized_means) * 2
            return np.clip(means, *self._target_range)


@partition_op
def accumulate_magnitudes(weights: np.ndarray, standardized: np.ndarray) -> np.ndarray:
    """Return exact accumulators of the weights and, for regression, of the absolute weighted targets."""
    accumulators = [accumulate_exact(weights)]
    if standardized.size:
        accumulators.append(accumulate_exact(weights * sum(map(np.abs, standardized.T))))
    return np.array(accumulators)


@partition_op
def draw_leaf_targets(
    shards: list[TreeShard],
    nodes: np.ndarray,
    weights: np.ndarray,
    values: np.ndarray,
    row_indices: range,
    seed: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Sample one of the partition's rows per leaf, by weight. Return their priorities and their targets.

    The row of the lowest priority across partitions is a weighted sample from the whole leaf.
    """
    leaf_assigner = shards[0].leaf_assigner
    assign_leaves(leaf_assigner, nodes)
    n_leaves = (len(nodes) + 1) // 2
    priorities = np.full(n_leaves, np.inf)
    sampled_rows = np.zeros(n_leaves, np.int32)
    sample_leaf_rows(leaf_assigner.row_leaves, weights, seed, row_indices.start, priorities, sampled_rows)
    return priorities, values[sampled_rows]

"""Grow classification and regression trees on weighted rows of one binned dataset."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bagboost.data.dataset import Dataset, Metadata
from bagboost.data.repeats.originals import bin_ignoring_copies
from bagboost.data.target_scaling import to_output_major
from bagboost.data.weight_scaling import normalize_weights
from bagboost.engine.boosting.score_updater import LeafAssigner, assign_leaves
from bagboost.engine.growing.leaf_means import compute_leaf_means, compute_leaf_probabilities
from bagboost.engine.growing.shards import Shard, ShardGroup
from bagboost.engine.growing.tree_grower import TreeGrower
from bagboost.engine.growing.weighted_targets import load_rows
from bagboost.engine.histogram.binned_dataset import BinnedDataset
from bagboost.engine.histogram.binned_rows import BinnedRows
from bagboost.engine.histogram.layout import HistogramLayout
from bagboost.engine.model.tree_ensemble import TreeEnsemble
from bagboost.engine.numeric.quantization import QuantizationScales
from bagboost.engine.numeric.random import derive_seed
from bagboost.engine.parallel.collective import Partitioned, count_nonzero, partition_op
from bagboost.engine.parallel.thread_pool import ThreadPool
from bagboost.engine.splitting.tree_params import TreeParams
from bagboost.training.forest.tree_targets import (
    TreeTargets,
)
from bagboost.training.training_set import TrainingSet, remap_tree_params

_TARGET_ENCODING_SEED_STREAM = -1
_MAX_QUANTIZED_TARGET_SUM = 2.0**49
_NO_CLASS_CODES = np.empty(0, np.int32)


class BinnedTree(NamedTuple):
    """A tree whose thresholds are bin indices. A leaf's `child` is its row of `values`."""

    nodes: np.ndarray
    values: np.ndarray  # class probabilities, or target means
    # For quantile regression, each leaf samples one training row. At most one of these is set.
    sampled_rows: np.ndarray | None = None  # [leaf]
    sampled_targets: np.ndarray | None = None  # [leaf, output]


class ScaledWeights(NamedTuple):
    """The row weights of one tree, with the bounds that determine its quantization."""

    weights: Partitioned[np.ndarray]  # float64
    gradient_bound: float  # of the sum of absolute weighted targets
    hessian_bound: float  # of the sum of weights


def bin_features(
    dataset: Dataset, targets: TreeTargets, max_bins: int, seed: int, thread_pool: ThreadPool
) -> BinnedDataset:
    """Bin the features once for all trees, with out-of-fold target encodings of high-cardinality ones.

    Rows of weight 0, which only a dataset in memory may have, do not contribute to the encodings.
    """
    binned = bin_ignoring_copies(dataset.X, dataset.copy_groups, max_bins, 1, thread_pool)
    weights = dataset.weights
    collective = binned.collective
    if weights is None or collective.reduce_sum(count_nonzero, weights) == collective.n_rows:
        is_training_row = None
        normalized_weights = normalize_weights(weights, collective)
    else:
        is_training_row = weights > 0
        normalized_weights = np.ones(dataset.n_rows, np.float32)
        normalized_weights[is_training_row] = normalize_weights(
            weights[is_training_row], int(is_training_row.sum())
        )
    y = collective.map(to_output_major, targets.labels if targets.is_classification else targets.standardized)
    training_set = TrainingSet(binned, Metadata(y, normalized_weights, dataset.groups), targets.n_classes)
    encoding_seed = derive_seed(seed, _TARGET_ENCODING_SEED_STREAM)
    return training_set.add_target_encodings(is_training_row, encoding_seed).table


def build_tree_ensemble(binned: BinnedDataset, trees: Sequence[BinnedTree], n_outputs: int) -> TreeEnsemble:
    """Return `trees` with feature values as thresholds, so that they predict from any feature matrix."""
    return TreeEnsemble.from_binned_trees(
        [tree.nodes for tree in trees], [tree.values for tree in trees], binned.bin_mappers, n_outputs
    )


class TreeShard(Shard):
    """The rows of one partition, whose histogram statistics are weighted targets."""

    def __init__(self, layout: HistogramLayout, bins: BinnedRows, n_statistics: int, max_leaves: int) -> None:
        super().__init__(layout, bins, n_statistics, max_leaves)
        self.leaf_assigner = LeafAssigner(bins)

    def load_rows(
        self,
        weights: np.ndarray,
        labels: np.ndarray,
        standardized: np.ndarray,
        scales: QuantizationScales,
        target_scale: float,
    ) -> np.ndarray:
        """Put the rows of positive weight into the root node, and return their quantized sums."""
        self.partition.labels = labels
        class_codes = _NO_CLASS_CODES if standardized.size else labels
        root_sums = np.empty(self.partition.layout.n_channels, np.int64)
        load_rows(
            self.partition,
            weights,
            class_codes,
            standardized.reshape(-1),
            scales.hessian_scale,
            target_scale,
            scales.count_shift,
            root_sums,
        )
        return root_sums


@partition_op
def create_tree_shards(
    layout: HistogramLayout, bins: list[BinnedRows], n_statistics: int, max_leaves: int
) -> list[TreeShard]:
    return [TreeShard(layout, bins[0], n_statistics, max_leaves)]


class TreeLearner:
    """Grows trees by Gini impurity or squared error. It holds one thread's buffers; reuse it for many trees.

    It reads rows to detect pure nodes and to compute leaf means, so the dataset must be in memory.
    """

    _reads_rows = True

    def __init__(
        self, binned: BinnedDataset, targets: TreeTargets, params: TreeParams, thread_pool: ThreadPool
    ) -> None:
        self._collective = binned.collective
        self._targets = targets
        self._n_rows = binned.matrix.n_rows
        self._source_features = np.array([mapper.source for mapper in binned.bin_mappers], np.intp)

        params = replace(
            remap_tree_params(binned, params),
            split_until_pure=self._reads_rows,
            is_multiclass=targets.n_classes > 2,
        )
        # With two classes, one class's weight follows from the other's and the total.
        n_statistics = 1 if 0 < targets.n_classes <= 2 else targets.n_outputs
        self._shards = self._collective.map(
            create_tree_shards,
            binned.layout,
            binned.bins,
            n_statistics,
            params.compute_max_leaves(self._n_rows),
        )
        self._shard_group = ShardGroup(self._collective, self._shards, thread_pool)
        self._grower = TreeGrower(
            binned.layout, n_statistics, self._n_rows, params, self._shard_group, thread_pool
        )
        self._grower.state.partitions_all_splits = self._reads_rows and not targets.is_classification

    def fit(
        self,
        weights: Partitioned[np.ndarray],
        seed: int,
        feature_indices: np.ndarray | None = None,
        targets: TreeTargets | None = None,
    ) -> BinnedTree:
        """Grow a tree on the rows of positive weight. A row counts once toward `min_samples_leaf`.

        `weights` may have any scale. `feature_indices` restricts the splits to those features of the matrix.
        `targets` replaces the learner's targets for this tree, and must have as many classes or outputs.
        """
        targets = targets or self._targets
        weights, gradient_bound, hessian_bound = self._scale_weights(weights, targets)
        scales = QuantizationScales.from_bounds(gradient_bound, hessian_bound, self._n_rows)
        if targets.is_classification:  # class weights and total weights must be comparable
            common_scale = min(scales.gradient_scale, scales.hessian_scale)
            scales = QuantizationScales(common_scale, common_scale, scales.count_shift)
        # A small weight is rounded up to one quantum, which must not lift the target sum past its bound.
        target_scale = min(
            scales.gradient_scale / scales.hessian_scale,
            _MAX_QUANTIZED_TARGET_SUM / self._n_rows / targets.max_magnitude,
        )
        root_sums = self._shard_group.reduce_sum(
            TreeShard.load_rows, weights, targets.labels, targets.standardized, scales, target_scale
        )
        self._grower.restrict_features(self._find_binned_features(feature_indices))
        nodes, leaves = self._grower.grow_tree(root_sums, scales, seed)
        if targets.is_classification:
            return self._build_classification_tree(nodes, leaves, targets.n_classes)
        return self._build_regression_tree(nodes, leaves, weights, targets, target_scale, seed)

    def find_leaves(self, tree: BinnedTree) -> np.ndarray:
        """Return the row of `tree.values` for every row of the dataset. The next call overwrites it."""
        leaf_assigner = self._shards[0].leaf_assigner
        assign_leaves(leaf_assigner, tree.nodes)
        return leaf_assigner.row_leaves[: self._n_rows]

    def _find_binned_features(self, feature_indices: np.ndarray | None) -> np.ndarray:
        """Return the indices of the binned features that derive from these features of the matrix."""
        if feature_indices is None:
            return np.arange(len(self._source_features))
        return np.flatnonzero(np.isin(self._source_features, feature_indices))

    def _scale_weights(self, weights: Partitioned[np.ndarray], targets: TreeTargets) -> ScaledWeights:
        if len(weights) != self._n_rows:
            raise ValueError(f"weights has {len(weights)} rows, but the dataset has {self._n_rows}.")
        if len(targets.labels) != self._n_rows:
            raise ValueError(f"targets has {len(targets.labels)} rows, but the dataset has {self._n_rows}.")
        if targets.n_outputs != self._targets.n_outputs:
            raise ValueError(f"targets has {targets.n_outputs} outputs; expected {self._targets.n_outputs}.")
        max_weight = weights.max()
        if not max_weight > 0:
            raise ValueError("A tree needs at least one row of positive weight.")
        weights = np.divide(weights, max_weight, dtype=np.float64)
        total_weight = float(weights.sum())
        if targets.is_classification:
            return ScaledWeights(weights, total_weight, total_weight)
        gradient_bound = float(np.einsum("i,ij->", weights, np.abs(targets.standardized)))
        return ScaledWeights(weights, gradient_bound, total_weight)

    def _build_classification_tree(self, nodes: np.ndarray, leaves: np.ndarray, n_classes: int) -> BinnedTree:
        probabilities = np.zeros((len(leaves), n_classes))
        n_value_rows = compute_leaf_probabilities(
            self._grower.state, nodes, leaves, n_classes, probabilities.reshape(-1)
        )
        return BinnedTree(nodes, probabilities[:n_value_rows].copy())

    def _build_regression_tree(
        self,
        nodes: np.ndarray,
        leaves: np.ndarray,
        weights: Partitioned[np.ndarray],
        targets: TreeTargets,
        target_scale: float,
        seed: int,
    ) -> BinnedTree:
        means = np.zeros((len(leaves), targets.n_outputs))
        sampled_rows = np.zeros(len(leaves), np.int32)
        partition = self._shards[0].partition
        compute_leaf_means(
            partition, leaves, weights, targets.values.reshape(-1), seed, means.reshape(-1), sampled_rows
        )
        return BinnedTree(nodes, means, sampled_rows=sampled_rows)

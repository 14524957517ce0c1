"""Train a single tree, or a forest of independent trees with one tree per thread."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from bagboost.data.dataset import Dataset
from bagboost.data.task import Task
from bagboost.engine.histogram.binned_dataset import BinnedDataset
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.numeric.random import derive_seed
from bagboost.engine.parallel.collective import PartitionedMatrix
from bagboost.engine.parallel.thread_pool import ThreadPool
from bagboost.engine.splitting.tree_params import TreeParams
from bagboost.models.forest import ForestModel, LeafSamples
from bagboost.parallel.fit_context import FitContext
from bagboost.training.forest.bootstrap import Bootstrap, FullSample
from bagboost.training.forest.leaf_smoothing import compute_class_prior, smooth_leaves
from bagboost.training.forest.tree_learner import BinnedTree, TreeLearner, bin_features, build_tree_ensemble
from bagboost.training.forest.tree_targets import TreeTargets

_BOOTSTRAP_SEED_STREAM = 0
_SPLIT_SEED_STREAM = 1


@dataclass(frozen=True)
class ForestParams:
    """The resolved parameters of a forest."""

    tree_params: TreeParams
    n_estimators: int  # in total, including the trees of a warm start
    max_bins: int
    bootstrap: bool | Literal["balanced"] = True
    subsample: float = 1.0
    compute_oob: bool = False
    learner_class: type[TreeLearner] = TreeLearner


class OutOfBagPredictions(NamedTuple):
    """For each training row, the mean prediction of the trees whose bootstraps lack it."""

    predictions: np.ndarray  # [row, class or output]; NaN where `counts` is 0
    counts: np.ndarray  # [row]


class ForestResult(NamedTuple):
    model: ForestModel
    oob: OutOfBagPredictions | None  # None unless `ForestParams.compute_oob`


class _BootstrapTree(NamedTuple):
    tree: BinnedTree
    packed_oob_mask: np.ndarray | None = None  # one bit per training row
    oob_leaves: np.ndarray | None = None  # the row of `tree.values` for each out-of-bag row


@dataclass(frozen=True)
class ForestTrainer:
    """Grows independent trees on bootstraps of one binned dataset.

    A tree's seed depends only on its index, so neither threads nor warm starts change the result.
    """

    params: ForestParams
    context: FitContext

    def train(
        self,
        dataset: Dataset[FeatureMatrix] | Dataset[PartitionedMatrix],
        earlier: ForestResult | None = None,
    ) -> ForestResult:
        """Return a forest of `n_estimators` trees that starts with those of `earlier`, if given."""
        n_earlier_trees = 0 if earlier is None else len(earlier.model.trees)
        seeds = [
            derive_seed(self.context.seed, tree_index)
            for tree_index in range(n_earlier_trees, self.params.n_estimators)
        ]
        targets = TreeTargets.from_dataset(dataset)
        with self.context.create_thread_pool(dataset.collective) as thread_pool:
            binned = bin_features(dataset, targets, self.params.max_bins, self.context.seed, thread_pool)
            results = self._grow_trees(binned, targets, self._create_sampler(dataset), seeds, thread_pool)

        if dataset.task is not Task.REGRESSION:
            prior = compute_class_prior(dataset, targets, is_balanced=self.params.bootstrap == "balanced")
            n_rows_per_tree = self.params.subsample * dataset.n_rows
            for result in results:
                smooth_leaves(result.tree, prior, n_rows_per_tree)
        trees = [result.tree for result in results]
        leaf_samples = _collect_leaf_samples(trees, targets) if dataset.task is Task.REGRESSION else None
        model = ForestModel(build_tree_ensemble(binned, trees, targets.n_outputs), leaf_samples)
        if earlier is not None:
            model = earlier.model.append_trees(model)
        if not self.params.compute_oob:
            return ForestResult(model, None)
        shape = (dataset.n_rows, targets.n_outputs)
        return ForestResult(model, _average_oob_predictions(results, shape, earlier.oob if earlier else None))

    def _create_sampler(self, dataset: Dataset) -> Bootstrap | FullSample:
        if not self.params.bootstrap:
            return FullSample.from_dataset(dataset)
        if self.params.bootstrap == "balanced":
            return Bootstrap.from_balanced_classes(dataset, self.params.subsample)
        return Bootstrap.from_weights(
            dataset.collective, self.params.subsample, dataset.weights, dataset.groups
        )

    def _grow_trees(
        self,
        binned: BinnedDataset,
        targets: TreeTargets,
        sampler: Bootstrap | FullSample,
        seeds: Sequence[int],
        thread_pool: ThreadPool,
    ) -> list[_BootstrapTree]:
        params = self.params  # the job may be sent to a cluster, so it does not refer to the trainer
        thread_state = threading.local()

        def grow_tree(seed: int) -> _BootstrapTree:
            if "learner" not in vars(thread_state):
                thread_state.learner = params.learner_class(binned, targets, params.tree_params, thread_pool)
            weights = sampler.draw_weights(derive_seed(seed, _BOOTSTRAP_SEED_STREAM))
            learner: TreeLearner = thread_state.learner
            tree = learner.fit(weights, derive_seed(seed, _SPLIT_SEED_STREAM))
            if not params.compute_oob:
                return _BootstrapTree(tree)
            is_oob = weights == 0
            return _BootstrapTree(tree, np.packbits(is_oob), learner.find_leaves(tree)[is_oob])

        with self.context.track_iterations(len(seeds), "trees") as callbacks:
            return self.context.executor.map(
                grow_tree, seeds, callbacks.finish_iteration, thread_pool=thread_pool
            )


def train_decision_tree(
    dataset: Dataset[FeatureMatrix], tree_params: TreeParams, max_bins: int, context: FitContext
) -> ForestModel:
    """Return a model of one tree, grown on all rows of a dataset in memory."""
    targets = TreeTargets.from_dataset(dataset)
    weights = np.ones(dataset.n_rows) if dataset.weights is None else dataset.weights
    with context.create_thread_pool() as thread_pool:
        binned = bin_features(dataset, targets, max_bins, context.seed, thread_pool)
        tree = TreeLearner(binned, targets, tree_params, thread_pool).fit(weights, context.seed)
    return ForestModel(build_tree_ensemble(binned, [tree], targets.n_outputs))


def _collect_leaf_samples(trees: Sequence[BinnedTree], targets: TreeTargets) -> LeafSamples | None:
    """Return the target that each leaf sampled; None if the partitions disclosed none."""
    if not trees:
        return LeafSamples(np.empty((0, targets.n_outputs)), np.empty(0, np.int32))
    sampled_rows = [tree.sampled_rows for tree in trees if tree.sampled_rows is not None]
    if sampled_rows:
        return LeafSamples(targets.values.copy(), np.concatenate(sampled_rows))
    sampled_targets = [tree.sampled_targets for tree in trees if tree.sampled_targets is not None]
    if sampled_targets:
        values = np.concatenate(sampled_targets)
        return LeafSamples(values, np.arange(len(values), dtype=np.int32))
    return None


def _average_oob_predictions(
    results: Sequence[_BootstrapTree], shape: tuple[int, int], earlier: OutOfBagPredictions | None
) -> OutOfBagPredictions:
    """Average the out-of-bag predictions of the new trees with `earlier`, which is of the same rows."""
    sums = np.zeros(shape)
    counts = np.zeros(len(sums), np.int64)
    if earlier is not None:
        counts += earlier.counts
        is_predicted = counts > 0
        sums[is_predicted] = earlier.predictions[is_predicted] * counts[is_predicted, None]
    for tree, packed_oob_mask, oob_leaves in results:
        assert packed_oob_mask is not None
        rows = np.flatnonzero(np.unpackbits(packed_oob_mask))
        sums[rows] += tree.values[oob_leaves]
        counts[rows] += 1
    means = np.divide(sums, counts[:, None], out=np.full_like(sums, np.nan), where=counts[:, None] > 0)
    return OutOfBagPredictions(means, counts)

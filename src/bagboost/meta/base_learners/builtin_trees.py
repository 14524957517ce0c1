"""The engine's trees as a base learner. The table is binned once for all of them."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bagboost.data.dataset import Dataset
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.model.tree_ensemble import TreeEnsemble
from bagboost.engine.parallel.thread_pool import ThreadPool
from bagboost.engine.splitting.tree_params import TreeParams
from bagboost.meta.base_learners.base import BaseLearner, BoundLearner
from bagboost.meta.base_learners.sampling import RowSample
from bagboost.parallel.fit_context import FitContext
from bagboost.training.forest.tree_learner import (
    BinnedTree,
    TreeLearner,
    bin_features,
    build_tree_ensemble,
)
from bagboost.training.forest.tree_targets import TreeTargets

_BATCH_JOBS_PER_THREAD = 8


@dataclass(frozen=True)
class BuiltinTreeLearner(BaseLearner):
    """Grows trees on a `FeatureMatrix`."""

    n_classes: int
    make_tree_params: Callable[[int], TreeParams]  # takes the number of features that the tree may use
    max_bins: int
    feature_sources: np.ndarray | None = None  # each feature's column; None if features are columns
    column_indices: np.ndarray | None = None  # the columns that trees may use; None for all

    @property
    def is_builtin(self) -> bool:
        return True

    @property
    def supports_sample_weight(self) -> bool:
        return True

    @contextmanager
    def bind(self, dataset: Dataset[FeatureMatrix], context: FitContext) -> Iterator["BoundTreeLearner"]:
        with context.create_thread_pool() as thread_pool:
            yield BoundTreeLearner(self, dataset, context, thread_pool)

    def get_feature_sources(self, dataset: Dataset[FeatureMatrix]) -> np.ndarray:
        """Return the index of each feature's column."""
        return np.arange(dataset.X.n_features) if self.feature_sources is None else self.feature_sources

    def list_usable_columns(self, dataset: Dataset[FeatureMatrix]) -> np.ndarray:
        return np.unique(self.get_feature_sources(dataset))

    def restrict_columns(self, dataset: Dataset, column_indices: np.ndarray) -> tuple[Self, Dataset]:
        return replace(self, column_indices=column_indices), dataset

    def detach_from_columns(self) -> Self:
        return replace(self, feature_sources=None, column_indices=None)


class BoundTreeLearner(BoundLearner[BinnedTree]):
    """A binned table, with one `TreeLearner` for each thread that grows trees on it."""

    def __init__(
        self,
        learner: BuiltinTreeLearner,
        dataset: Dataset[FeatureMatrix],
        context: FitContext,
        thread_pool: ThreadPool,
    ) -> None:
        super().__init__(dataset.y, learner.n_classes, context.executor, thread_pool)
        targets = TreeTargets.from_targets(dataset.y, dataset.n_classes)
        self._binned_dataset = bin_features(dataset, targets, learner.max_bins, context.seed, thread_pool)
        if learner.n_classes != dataset.n_classes:
            # Every call of `fit` will pass its own targets; these only fix the number of outputs.
            targets = TreeTargets.from_targets(np.zeros(dataset.n_rows), learner.n_classes)
        self._targets = targets
        self._learner = learner
        self._feature_sources = learner.get_feature_sources(dataset)
        self._kernel_threads = thread_pool
        self._thread_state = threading.local()

    def fit(
        self,
        estimator_index: int,
        sample: RowSample,
        seed: int,
        column_indices: np.ndarray | None = None,
        y: np.ndarray | None = None,
    ) -> BinnedTree:
        if column_indices is None:
            column_indices = self._learner.column_indices
        if column_indices is None:
            feature_indices = None
            n_features = len(self._feature_sources)
        else:
            feature_indices = np.flatnonzero(np.isin(self._feature_sources, column_indices))
            n_features = len(feature_indices)
        targets = None if y is None else TreeTargets.from_targets(y, self.n_classes)
        return self._get_tree_learner(n_features).fit(sample.weights, seed, feature_indices, targets)

    def assign_leaves(self, tree: BinnedTree) -> np.ndarray:
        """Return each training row's index into `tree.values`. This thread's next call overwrites it."""
        n_features = vars(self._thread_state).get("n_features", len(self._feature_sources))
        return self._get_tree_learner(n_features).find_leaves(tree)

    def predict(self, fitted: BinnedTree, rows: np.ndarray | None = None, hard: bool = False) -> np.ndarray:
        leaf_indices = self.assign_leaves(fitted)
        return fitted.values.take(leaf_indices if rows is None else leaf_indices[rows], axis=0)

    def predict_class_codes(self, fitted: BinnedTree) -> np.ndarray:
        return fitted.values.argmax(axis=1).astype(np.int32).take(self.assign_leaves(fitted))

    def collect_estimators(self, fitted: Sequence[BinnedTree]) -> TreeEnsemble:
        return build_tree_ensemble(self._binned_dataset, fitted, self._targets.n_outputs)

    @property
    def _batch_size(self) -> int:
        return _BATCH_JOBS_PER_THREAD * self._kernel_threads.n_threads

    def _get_tree_learner(self, n_features: int) -> TreeLearner:
        """Return this thread's learner. `max_features` is relative to the `n_features` usable ones."""
        state = self._thread_state
        if vars(state).get("n_features") != n_features:
            params = self._learner.make_tree_params(n_features)
            state.tree_learner = TreeLearner(
                self._binned_dataset, self._targets, params, self._kernel_threads
            )
            state.n_features = n_features
        return state.tree_learner

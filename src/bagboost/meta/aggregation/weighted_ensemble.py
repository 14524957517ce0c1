"""Fitted copies of one base learner, with the weights and the rule that combine them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any, Self, TypeAlias

import numpy as np
import numpy.typing as npt

from bagboost.data.containers.adapters import count_rows
from bagboost.data.dataset import Dataset
from bagboost.engine.inference.predictor import get_predictor
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.model.nodes import LEAF
from bagboost.engine.model.tree_ensemble import TreeEnsemble
from bagboost.exceptions import UnsupportedModelError
from bagboost.meta.aggregation.voting_rules import (
    ADDITIVE_RULES,
    VOTING_RULES,
    combine_predictions,
    normalize_rows,
    smooth_probabilities,
    to_hard_votes,
)
from bagboost.meta.base_learners.fitted_estimator import FittedEstimator
from bagboost.models.additive_trees import AdditiveTreeModel
from bagboost.models.fitted_model import FittedModel
from bagboost.parallel.executor import Executor

EstimatorCollection: TypeAlias = TreeEnsemble | list[FittedEstimator]
"""Built-in trees, or external estimators."""

EnsembleInput: TypeAlias = Any
"""A `FeatureMatrix` for built-in trees; the user's own table for external estimators."""

_VALUE_BATCH_SIZE = 1 << 22
_ESTIMATOR_BATCH_SIZE = 16
_MIN_ROWS_FOR_JOBS = 2000


@dataclass(frozen=True, eq=False)
class WeightedEnsemble(FittedModel[EnsembleInput]):
    """Base estimators whose predictions are combined by one of the `VOTING_RULES`."""

    estimators: EstimatorCollection
    weights: np.ndarray  # [estimator]
    rule: str
    is_classification: bool  # whether the estimators predict probabilities
    n_outputs: int  # classes or targets
    # [estimator]. If given, each estimator's last column is its prediction for this one output.
    output_indices: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.rule not in VOTING_RULES:
            raise ValueError(f"rule must be one of {list(VOTING_RULES)}; got {self.rule!r}.")
        self.check_per_estimator("weights", self.weights)
        if self.output_indices is not None:
            self.check_per_estimator("output_indices", self.output_indices)
            if not set(self.output_indices) <= set(range(self.n_outputs)):
                raise ValueError(f"output_indices must be from 0 to n_outputs - 1 = {self.n_outputs - 1}.")

    @classmethod
    def from_estimators(
        cls,
        estimators: EstimatorCollection,
        dataset: Dataset,
        rule: str,
        weights: npt.ArrayLike | None = None,
        output_indices: np.ndarray | None = None,
    ) -> Self:
        """Return the ensemble that predicts the targets of `dataset`. The default weights are all 1."""
        weights = np.ones(len(estimators)) if weights is None else np.array(weights, np.float64)
        is_classification = dataset.task.has_class_codes
        n_outputs = dataset.n_classes if is_classification else dataset.y[0].size
        return cls(estimators, weights, rule, is_classification, n_outputs, output_indices)

    def __reduce__(self) -> tuple:
        # The cached properties can be as large as the trees.
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    def __len__(self) -> int:
        return len(self.estimators)

    def check_per_estimator(self, name: str, values: np.ndarray, ndim: int = 1) -> None:
        """Raise a ValueError unless `values` has `ndim` axes, the first of which is the estimator."""
        if values.ndim != ndim or len(values) != len(self):
            raise ValueError(f"{name} has shape {values.shape}, but the ensemble has {len(self)} estimators.")

    @property
    def has_builtin_trees(self) -> bool:
        return isinstance(self.estimators, TreeEnsemble)

    @cached_property
    def trees(self) -> TreeEnsemble:
        """The trees, with the values of `predict_estimator` in their leaves: votes, if `rule` is "hard"."""
        if not isinstance(self.estimators, TreeEnsemble):
            raise UnsupportedModelError(f"has members of {type(self.estimators[0].estimator).__name__}")
        values = self.estimators.values
        if self.rule == "hard":
            values = to_hard_votes(values)
        if self.output_indices is not None:
            values = self._expand_to_outputs(values, self.output_indices[self._tree_index_by_leaf, None])
        return (
            self.estimators if values is self.estimators.values else replace(self.estimators, values=values)
        )

    @cached_property
    def weighted_trees(self) -> TreeEnsemble:
        """`trees`, with each tree's leaf values multiplied by its weight."""
        trees = self.trees
        if (self.weights == 1).all():
            return trees
        return replace(trees, values=trees.values * self.weights[self._tree_index_by_leaf, None])

    @cached_property
    def _tree_index_by_leaf(self) -> np.ndarray:
        trees = self.estimators
        assert isinstance(trees, TreeEnsemble)
        tree_index_by_node = np.repeat(np.arange(len(trees)), np.diff(trees.roots))
        is_leaf = trees.nodes["kind"] == LEAF
        tree_indices = np.zeros(len(trees.values), np.intp)
        tree_indices[trees.nodes["child"][is_leaf]] = tree_index_by_node[is_leaf]
        return tree_indices

    def _expand_to_outputs(self, values: np.ndarray, output_index: np.ndarray) -> np.ndarray:
        """Return [row, output]: the last column of `values` at `output_index`, and 0 elsewhere."""
        one_hot = output_index == np.arange(self.n_outputs)
        return values[:, -1:] * one_hot

    def predict_estimator(self, index: int, features: EnsembleInput, n_threads: int = 1) -> np.ndarray:
        """Return one estimator's unweighted predictions, as [row, class or output]."""
        if isinstance(self.estimators, TreeEnsemble):
            predictions = np.zeros((features.n_rows, self.n_outputs))
            get_predictor(self.trees).add_predictions(
                features, predictions, n_threads, range(index, index + 1)
            )
            return predictions
        predictions = self.estimators[index].predict(features, self.rule == "hard")
        if self.output_indices is None:
            return predictions
        return self._expand_to_outputs(predictions, self.output_indices[index])

    def iterate_predictions(
        self, features: EnsembleInput, n_threads: int = 1, indices: range | None = None
    ) -> Iterator[np.ndarray]:
        """Yield `predict_estimator` for all estimators, or for those at `indices`."""
        if indices is None:
            indices = range(len(self))
        if self.has_builtin_trees or count_rows(features) < _MIN_ROWS_FOR_JOBS:
            yield from (self.predict_estimator(index, features, n_threads) for index in indices)
            return
        predict = partial(self.predict_estimator, features=features)
        for start in range(0, len(indices), _ESTIMATOR_BATCH_SIZE):
            yield from Executor(n_threads).map(predict, indices[start : start + _ESTIMATOR_BATCH_SIZE])

    def predict_by_estimator(self, features: EnsembleInput, n_threads: int = 1) -> np.ndarray:
        if not self.has_builtin_trees:
            return np.array(list(self.iterate_predictions(features, n_threads)))
        trees = self.trees
        node_indices = (get_predictor(trees).apply(features, n_threads) + trees.roots[:-1]).T
        return trees.values[trees.nodes["child"][node_indices]]

    def sum_predictions(
        self, features: EnsembleInput, n_threads: int = 1, indices: range | None = None
    ) -> np.ndarray:
        """Return the weighted sum of the predictions of all estimators, or of those at `indices`."""
        if isinstance(self.estimators, TreeEnsemble):
            sums = np.zeros((features.n_rows, self.n_outputs))
            get_predictor(self.weighted_trees).add_predictions(features, sums, n_threads, indices)
            return sums
        sums = np.zeros((count_rows(features), self.n_outputs))
        weights = self.weights if indices is None else self.weights[indices]
        for values, weight in zip(
            self.iterate_predictions(features, n_threads, indices), weights, strict=True
        ):
            sums += values * weight
        return sums

    def predict_values(self, features: EnsembleInput, n_threads: int = 1) -> np.ndarray:
        if self.rule in ADDITIVE_RULES:
            sums = self.sum_predictions(features, n_threads)
            return normalize_rows(sums) if self.is_classification else sums / self.weights.sum()
        if not isinstance(features, FeatureMatrix):
            return self.combine_predictions(self.iterate_predictions(features, n_threads))
        block_size = max(1, _VALUE_BATCH_SIZE // (len(self) * self.n_outputs))
        blocks = []
        for start in range(0, features.n_rows, block_size):
            block = features.slice_rows(start, min(start + block_size, features.n_rows))
            blocks.append(self.combine_predictions(self.predict_by_estimator(block, n_threads)))
        return np.concatenate(blocks)

    def combine_predictions(self, predictions: Iterator[np.ndarray] | np.ndarray) -> np.ndarray:
        """Apply `rule` and `weights` to the predictions of all estimators."""
        return combine_predictions(
            predictions, self.rule, self.weights, is_classification=self.is_classification
        )

    def select_estimators(self, indices: np.ndarray) -> Self:
        estimators: EstimatorCollection
        if isinstance(self.estimators, TreeEnsemble):
            estimators = self.estimators.select_trees(indices)
        else:
            estimators = [self.estimators[index] for index in indices]
        output_indices = None if self.output_indices is None else self.output_indices[indices]
        return replace(
            self, estimators=estimators, weights=self.weights[indices], output_indices=output_indices
        )

    def smooth_leaf_values(self, n_rows: int) -> Self:
        """Return the ensemble with `smooth_probabilities` applied to the leaves of its trees."""
        assert isinstance(self.estimators, TreeEnsemble)
        values = smooth_probabilities(self.estimators.values, n_rows)
        return replace(self, estimators=replace(self.estimators, values=values))

    def to_additive_trees(self, *, allow_mean: bool = False) -> AdditiveTreeModel:
        trees = self.weighted_trees
        if self.rule not in ADDITIVE_RULES and not allow_mean:
            raise UnsupportedModelError(f"combines its members by the rule {self.rule!r}, which is not a sum")
        return AdditiveTreeModel.from_trees(trees, 0.0, 1 / self.weights.sum())


def concatenate_estimators(collections: Sequence[EstimatorCollection]) -> EstimatorCollection:
    """Join collections that are all built-in trees or all external estimators."""
    tree_ensembles = [collection for collection in collections if isinstance(collection, TreeEnsemble)]
    if tree_ensembles:
        return TreeEnsemble.concatenate(tree_ensembles)
    return [
        estimator for collection in collections if isinstance(collection, list) for estimator in collection
    ]

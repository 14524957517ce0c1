"""The fitted model of a decision tree or a forest."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bagboost.engine.inference.predictor import get_predictor
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.model.tree_ensemble import TreeEnsemble
from bagboost.models.additive_trees import AdditiveTreeModel
from bagboost.models.fitted_model import FittedModel

_QUANTILE_BATCH_SIZE = 1 << 22  # rows times trees


@dataclass(frozen=True, eq=False)
class LeafSamples:
    """One training target per leaf, drawn by weight, for quantile regression (Meinshausen 2006)."""

    targets: np.ndarray  # [sample, output]
    indices: np.ndarray  # int32; for each row of the trees' `values`, its row of `targets`

    def append_samples(self, other: "LeafSamples") -> "LeafSamples":
        """Return the samples of these leaves followed by those of `other`."""
        return LeafSamples(
            np.concatenate([self.targets, other.targets]),
            np.concatenate([self.indices, other.indices + np.int32(len(self.targets))]),
        )


@dataclass(frozen=True, eq=False)
class ForestModel(FittedModel[FeatureMatrix]):
    """Predicts the mean of its trees' leaf values. A decision tree is a forest of one tree."""

    trees: TreeEnsemble
    leaf_samples: LeafSamples | None = None  # only in a regression forest that saw its training targets

    def predict_values(self, features: FeatureMatrix, n_threads: int = 1) -> np.ndarray:
        trees = self.trees
        sums = np.zeros((features.n_rows, trees.n_outputs))
        get_predictor(trees).add_predictions(features, sums, n_threads)
        if np.isfinite(sums).all():
            return sums / len(trees)
        # Targets near the largest float overflow unless each tree is divided first.
        means = np.zeros_like(sums)
        scaled_trees = TreeEnsemble.concatenate([trees], [1 / len(trees)])
        get_predictor(scaled_trees).add_predictions(features, means)
        return means

    def predict_by_estimator(self, features: FeatureMatrix, n_threads: int = 1) -> np.ndarray:
        return self.trees.values[self._find_value_rows(features, n_threads).T]

    def predict_leaves(self, features: FeatureMatrix, n_threads: int = 1) -> np.ndarray:
        """Return the index of each row's leaf among the nodes of each tree, as [row, tree]."""
        return get_predictor(self.trees).apply(features, n_threads)

    def predict_quantiles(
        self, features: FeatureMatrix, quantiles: np.ndarray, n_threads: int = 1
    ) -> np.ndarray:
        """Return the quantiles, over the trees, of the leaves' samples, as [row, output, quantile]."""
        samples = self.leaf_samples
        if samples is None:
            raise ValueError(
                "predict_quantiles needs training targets, and this forest has none: it was trained on sums "
                "only, or its targets were removed for sharing."
            )
        predictions = np.empty((features.n_rows, self.trees.n_outputs, len(quantiles)))
        batch_size = max(1, _QUANTILE_BATCH_SIZE // len(self.trees))
        for start in range(0, features.n_rows, batch_size):
            stop = min(start + batch_size, features.n_rows)
            value_rows = self._find_value_rows(features.slice_rows(start, stop), n_threads)
            targets = samples.targets[samples.indices[value_rows]]  # [row, tree, output]
            predictions[start:stop] = np.moveaxis(np.quantile(targets, quantiles, 1, method="hazen"), 0, -1)
        return predictions

    def append_trees(self, other: "ForestModel") -> Self:
        """Return the forest of these trees followed by those of `other`."""
        leaf_samples = None
        if self.leaf_samples is not None and other.leaf_samples is not None:
            leaf_samples = self.leaf_samples.append_samples(other.leaf_samples)
        return type(self)(TreeEnsemble.concatenate([self.trees, other.trees]), leaf_samples)

    def select_estimators(self, indices: np.ndarray) -> Self:
        leaf_samples = self.leaf_samples
        if leaf_samples is not None:
            # Selecting from trees whose leaf values are their own row indices shows which rows remain.
            row_indices = np.arange(len(self.trees.values), dtype=np.float64)[:, None]
            retained_rows = replace(self.trees, values=row_indices).select_trees(indices).values[:, 0]
            leaf_samples = replace(leaf_samples, indices=leaf_samples.indices[retained_rows.astype(np.intp)])
        return type(self)(self.trees.select_trees(indices), leaf_samples)

    def drop_leaf_samples(self) -> Self:
        """Return the forest without any training target."""
        return replace(self, leaf_samples=None)

    def to_additive_trees(self, *, allow_mean: bool = False) -> AdditiveTreeModel:
        return AdditiveTreeModel.from_trees(self.trees, 0, 1 / len(self.trees))

    def _find_value_rows(self, features: FeatureMatrix, n_threads: int) -> np.ndarray:
        """Return the row of `trees.values` that each row reaches in each tree, as [row, tree]."""
        node_indices = self.predict_leaves(features, n_threads) + self.trees.roots[:-1]
        return self.trees.nodes["child"][node_indices]

"""Features, targets and weights in the form that the tree engine takes."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from bagboost.data.dataset import Dataset, Metadata
from bagboost.data.target_scaling import to_output_major
from bagboost.data.weight_scaling import clip_weights, normalize_weights
from bagboost.engine.histogram.binned_dataset import BinnedDataset
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.numeric.random import hash_rows
from bagboost.engine.parallel.collective import (
    Collective,
    LocalCollective,
    Partitioned,
    multiply_arrays,
    partition_op,
    sum_results,
)
from bagboost.engine.splitting.tree_params import TreeParams
from bagboost.features.category_blocks import add_category_blocks
from bagboost.features.category_interactions import CategoryInteraction, find_category_interactions
from bagboost.features.conditional_encoding import add_conditional_encodings
from bagboost.features.target_encoding import TargetEncodedDataset, add_target_encodings, has_high_cardinality
from bagboost.objectives import Objective, TargetScaler

MAX_FEATURE_TARGETS = 8  # with more classes or outputs, derived features are fitted to random mixtures


@dataclass(frozen=True)
class TrainingSet:
    """Binned rows that all trees of a fit share.

    `metadata.y` is target-major: class codes as [1, row], or float64 as [target, row] after `target_scaler`.
    `metadata.weights` comes from `normalize_weights`.
    """

    features: BinnedDataset
    metadata: Metadata
    n_classes: int  # 0 for numeric targets
    target_scaler: TargetScaler = field(default_factory=TargetScaler)

    @classmethod
    def from_dataset(
        cls,
        dataset: Dataset[BinnedDataset],
        y: Partitioned[np.ndarray],
        target_scaler: TargetScaler,
        is_inlier: Partitioned[np.ndarray] | None = None,
    ) -> Self:
        """Scale the weights and `y`, given the results of `Objective.encode_targets`."""
        collective = dataset.collective
        y = target_scaler.transform(collective, y)
        weights = normalize_weights(dataset.weights, collective, dataset.strata)
        if is_inlier is not None:
            # A row with an intercept of its own has no residual, which is equivalent to a weight of 0.
            y = collective.map(multiply_arrays, y, is_inlier)
            weights = collective.map(multiply_arrays, weights, is_inlier)
        metadata = replace(dataset.metadata, y=y, weights=weights)
        return cls(dataset.X, metadata, dataset.n_classes, target_scaler)

    @property
    def collective(self) -> Collective:
        return self.features.collective

    @property
    def n_rows(self) -> int:
        return self.collective.n_rows

    @property
    def weights(self) -> Partitioned[np.ndarray]:
        assert self.metadata.weights is not None
        return self.metadata.weights

    @cached_property
    def clipped_weights(self) -> Partitioned[np.ndarray]:
        """The weights for statistics that a few heavy rows must not dominate, such as the validation loss."""
        return clip_weights(self.weights, self.collective)

    @cached_property
    def feature_targets(self) -> Partitioned[list[np.ndarray]]:
        """The targets that target encodings and oblique features are fitted to."""
        return self.collective.map(compute_feature_targets, self.metadata.y, self.n_classes)

    def mask_weights(
        self, weights: Partitioned[np.ndarray], train_mask: Partitioned[np.ndarray] | None
    ) -> Partitioned[np.ndarray]:
        """Return `weights` with 0 for the rows outside `train_mask`."""
        if train_mask is None:
            return weights
        return self.collective.map(multiply_arrays, weights, train_mask)

    def add_target_encodings(
        self, train_mask: Partitioned[np.ndarray] | None, seed: int
    ) -> TargetEncodedDataset:
        """Return the features plus encodings of high-cardinality categories, fitted on `train_mask`."""
        if not has_high_cardinality(self.features):
            return TargetEncodedDataset(self.features)
        targets = self.feature_targets
        weights = self.mask_weights(self.clipped_weights, train_mask)
        return add_target_encodings(self.features, targets, weights, self.metadata.groups, seed)

    @cached_property
    def category_interactions(self) -> list[CategoryInteraction]:
        return find_category_interactions(self.features, self.feature_targets, self.clipped_weights)

    def add_interaction_features(
        self,
        encoded: TargetEncodedDataset,
        train_mask: Partitioned[np.ndarray] | None,
        excluded_features: tuple[int, ...] = (),
    ) -> TargetEncodedDataset:
        """Extend the result of `add_target_encodings`, so that high-cardinality features can interact."""
        # Sums by category and interval would reveal more than a federated party releases.
        if not has_high_cardinality(self.features) or self.collective.is_private:
            return encoded
        weights = self.mask_weights(self.clipped_weights, train_mask)
        interactions = [
            interaction
            for interaction in self.category_interactions
            if interaction.context.source not in excluded_features
        ]
        encoded = add_conditional_encodings(encoded, interactions, self.feature_targets, weights)
        return replace(encoded, table=add_category_blocks(encoded.table, interactions))


@dataclass(frozen=True)
class ValidationSet:
    """Rows in memory that are separate from the training rows. `metadata` is as in `TrainingSet`."""

    features: FeatureMatrix
    metadata: Metadata

    @classmethod
    def from_dataset(
        cls, dataset: Dataset[FeatureMatrix], objective: Objective, target_scaler: TargetScaler
    ) -> Self:
        """Check the targets, drop rows of weight 0, and scale the rest like the training rows."""
        features = dataset.X
        y = to_output_major(dataset.y)
        weights = dataset.weights
        if len(y) != objective.n_target_columns:
            raise ValueError(
                f"y_val has {len(y)} columns, but y has {objective.n_target_columns}. "
                "Give both the same targets."
            )
        if weights is not None and not weights.all():
            retained_rows = np.flatnonzero(weights)
            features = features.take_rows(retained_rows)
            y = y[:, retained_rows]
            weights = weights[retained_rows]
        objective.check_targets(y, "y_val")
        collective = LocalCollective(features.n_rows)
        metadata = Metadata(target_scaler.transform(collective, y), normalize_weights(weights, collective))
        return cls(features, metadata)

    @property
    def weights(self) -> np.ndarray:
        assert self.metadata.weights is not None
        return self.metadata.weights


@partition_op
def compute_feature_targets(y: np.ndarray, n_classes: int) -> list[np.ndarray]:
    return compute_limited_targets(y, n_classes, MAX_FEATURE_TARGETS)


@partition_op
def compute_limited_targets(y: np.ndarray, n_classes: int, max_targets: int) -> list[np.ndarray]:
    """Return each target or class indicator of `y[target, row]`, or random mixtures if there are many."""
    n_targets = n_classes or len(y)
    if n_targets <= max_targets:
        if not n_classes:
            return list(y)
        codes = [1] if n_classes == 2 else range(n_classes)
        return [y[0] == code for code in codes]
    # Each class has its own weight in [-1, 1) in each mixture, so that all classes stay distinguishable.
    hashes = hash_rows(0, max_targets * n_targets).reshape(max_targets, n_targets)
    mixtures = hashes * 2.0**-31 - 1
    if n_classes:
        return list(mixtures.astype(np.float32)[:, y[0].astype(np.intp)])
    return [
        sum_results(weight * target for weight, target in zip(weights, y, strict=True))
        for weights in mixtures
    ]


def remap_tree_params(
    features: BinnedDataset, tree_params: TreeParams, excluded_features: tuple[int, ...] = ()
) -> TreeParams:
    """Convert `tree_params` from the matrix's features to the binned ones, which include derived features."""
    sources = [bin_mapper.source for bin_mapper in features.bin_mappers]
    expansion_factor = len(sources) / max(1, features.matrix.n_features)
    directions = tree_params.monotonic_constraints
    interaction_sets = tree_params.interaction_sets
    if excluded_features:
        interaction_sets = np.isin([sources], excluded_features, invert=True)
    elif interaction_sets is not None:
        interaction_sets = interaction_sets[:, sources]
    return replace(
        tree_params,
        max_features=tree_params.max_features and round(tree_params.max_features * expansion_factor),
        monotonic_constraints=None if directions is None else directions[sources],
        interaction_sets=interaction_sets,
    )

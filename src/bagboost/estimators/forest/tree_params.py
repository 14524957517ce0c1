"""The constructor parameters that decision trees and forests share."""

from typing import Literal, Protocol, TypeAlias

from bagboost.engine.splitting.tree_params import TreeParams
from bagboost.estimators.base.param_validation import resolve_max_features

MaxFeatures: TypeAlias = int | float | Literal["sqrt", "log2"] | None


class HasTreeParams(Protocol):
    max_depth: int | None
    max_leaf_nodes: int | None
    min_samples_leaf: int
    max_features: MaxFeatures
    random_thresholds: bool


def resolve_tree_params(estimator: HasTreeParams, n_features: int) -> TreeParams:
    """Return the engine's form of the validated parameters, for a matrix of `n_features` features."""
    return TreeParams(
        max_depth=None if estimator.max_depth is None else int(estimator.max_depth),
        max_leaf_nodes=None if estimator.max_leaf_nodes is None else int(estimator.max_leaf_nodes),
        min_samples_leaf=int(estimator.min_samples_leaf),
        max_features=resolve_max_features(estimator.max_features, n_features),
        random_thresholds=estimator.random_thresholds,
    )

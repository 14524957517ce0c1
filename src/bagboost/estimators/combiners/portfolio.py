"""The default base estimators of the combiners, and AutoEnsemble's portfolio.

The seed of an estimator is derived from its name, so renaming one changes the fitted models.
"""

import math
from dataclasses import dataclass
from inspect import signature

import numpy as np

import bagboost
from bagboost.estimators.dense.linear import LinearClassifier, LinearRegressor
from bagboost.estimators.dense.mlp import MLPClassifier, MLPRegressor
from bagboost.estimators.dense.neighbors import KNeighborsClassifier, KNeighborsRegressor
from bagboost.meta.combining.portfolio_search import REFERENCE_ESTIMATOR_NAME
from bagboost.meta.combining.runtime_estimation import PortfolioEntry, ResourceBudget
from bagboost.training.boosting.presets import MAX_ITERATIONS
from bagboost.typing import CategoricalFeatures, EstimatorLike, TextFeatures

_DENSE_CLASSES = {
    "Linear": (LinearClassifier, LinearRegressor),
    "KNeighbors": (KNeighborsClassifier, KNeighborsRegressor),
    "MLP": (MLPClassifier, MLPRegressor),
}
_MAX_LEAF_VALUES_PER_TREE = 100_000  # bounds the size of a forest

# Limits on rows times features. Above them an estimator costs much and is seldom selected.
_MAX_CELLS_FOR_EXTRA_TREES = 50_000_000
_MAX_CELLS_FOR_WEAK_ESTIMATORS = 5_000_000
_MAX_CELLS_FOR_ROTATION_FOREST = 300_000
_MAX_ROWS_FOR_NEIGHBORS = 50_000


@dataclass(frozen=True)
class EstimatorFactory:
    """Creates this library's classifiers or regressors by family name, such as "RandomForest"."""

    is_classifier: bool
    categorical_features: CategoricalFeatures
    text_features: TextFeatures = "auto"  # for the families that have this parameter

    def create_estimator(self, family: str, **params: object) -> EstimatorLike:
        if family in _DENSE_CLASSES:
            classifier_class, regressor_class = _DENSE_CLASSES[family]
            estimator_class: type = classifier_class if self.is_classifier else regressor_class
        else:  # the package imports an exported class on first use
            estimator_class = getattr(
                bagboost, family + ("Classifier" if self.is_classifier else "Regressor")
            )
        if "text_features" in signature(estimator_class).parameters:
            params["text_features"] = self.text_features
        return estimator_class(categorical_features=self.categorical_features, **params)


def make_default_estimators(factory: EstimatorFactory) -> list[tuple[str, EstimatorLike]]:
    """Return the base estimators for `estimators=None`: BagBoost, a random forest and an additive model."""
    return [
        ("boosting", factory.create_estimator("BagBoost")),
        ("forest", factory.create_estimator("RandomForest", min_samples_leaf=2)),
        ("linear", factory.create_estimator("Linear", n_segments=6)),
    ]


def make_default_stages(factory: EstimatorFactory) -> list[tuple[str, EstimatorLike]]:
    """Return the default stages of a cascade: a small booster, then BagBoost."""
    return [
        (
            "quick",
            factory.create_estimator("GradientBoosting", n_estimators=40, learning_rate=0.25, max_depth=5),
        ),
        ("thorough", factory.create_estimator("BagBoost")),
    ]


def build_portfolio(
    factory: EstimatorFactory, n_rows: int, n_features: int, n_classes: int, is_extended: bool
) -> list[PortfolioEntry]:
    """Return the estimators for a table of this size, in decreasing order of benefit per second.

    `is_extended` appends more, for a time limit to truncate.
    """
    n_outputs = max(1, n_classes)
    n_cells = n_rows * max(1, n_features)

    def make_entry(name: str, family: str, row_exponent: float = 1.0, **params: object) -> PortfolioEntry:
        return PortfolioEntry(name, factory.create_estimator(family, **params), row_exponent=row_exponent)

    def make_booster(name: str, **params: object) -> PortfolioEntry:
        budget = ResourceBudget(
            "n_estimators", (3, 15), min_value=30, max_value=MAX_ITERATIONS, is_boosting=True
        )
        return PortfolioEntry(name, factory.create_estimator("BagBoost", **params), budget)

    def make_oblique_booster(name: str, **params: object) -> PortfolioEntry:
        return make_booster(name, n_bags=5, projections=True, random_thresholds=True, **params)

    def make_forest(name: str, family: str, max_trees: int, **params: object) -> PortfolioEntry:
        n_trees = int(np.clip(3e6 / n_rows, 60, max_trees))
        min_samples_leaf = math.ceil(n_rows * n_outputs / _MAX_LEAF_VALUES_PER_TREE)
        forest = factory.create_estimator(
            family, n_estimators=n_trees, min_samples_leaf=min_samples_leaf, **params
        )
        budget = ResourceBudget("n_estimators", (12, 24), min_value=40, max_value=n_trees)
        return PortfolioEntry(name, forest, budget, row_exponent=1.1)

    def make_mlp(name: str, **params: object) -> PortfolioEntry:
        max_steps = int(np.clip(max(min(n_rows, 1500), n_rows // 5), 400, 20_000))
        budget = ResourceBudget("max_steps", (10, 60), min_value=300, max_value=max_steps)
        return PortfolioEntry(
            name, factory.create_estimator("MLP", max_steps=max_steps, **params), budget, row_exponent=0
        )

    includes_weak = n_cells <= _MAX_CELLS_FOR_WEAK_ESTIMATORS
    entries = [make_booster(REFERENCE_ESTIMATOR_NAME), make_mlp("network", n_segments=8)]
    if n_cells <= _MAX_CELLS_FOR_EXTRA_TREES:
        entries.append(
            make_forest("extra_trees", "ExtraTrees", max_trees=300, bootstrap=True, max_features=0.5)
        )
    if includes_weak:
        entries.append(make_entry("additive", "Linear", n_segments=8))
    entries.append(make_oblique_booster("deep_boosting", max_depth=8))
    if includes_weak:
        entries.append(make_mlp("plain_network"))
        entries.append(make_oblique_booster("shallow_boosting", max_depth=3))
        if n_rows <= _MAX_ROWS_FOR_NEIGHBORS:
            entries.append(make_entry("neighbours", "KNeighbors", row_exponent=1.7))
        if n_cells <= _MAX_CELLS_FOR_ROTATION_FOREST:
            max_depth = int(np.log2(_MAX_LEAF_VALUES_PER_TREE / n_outputs))
            entries.append(
                make_entry(
                    "rotation_forest",
                    "RotationForest",
                    row_exponent=1.2,
                    n_estimators=20,
                    max_depth=max_depth,
                )
            )
        entries.append(make_forest("forest", "RandomForest", max_trees=100))
        entries.append(make_entry("linear", "Linear"))
    if is_extended:
        entries += [
            make_booster("leafy_boosting", max_depth=None, max_leaf_nodes=48, max_features=0.3),
            make_mlp("wide_network", hidden_size=256, n_segments=16, n_bags=8),
            make_oblique_booster("random_boosting", max_depth=5, max_features=1.0),
            make_mlp("wide_plain_network", hidden_size=256, n_bags=8),
        ]
    return entries

"""The parameters of boosting: as the user set them, and resolved for one booster."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bagboost.engine.splitting.tree_params import TreeParams
from bagboost.features.oblique_projections import ObliqueParams
from bagboost.objectives import Objective
from bagboost.training.boosting.boosting_shard import TreeSizes
from bagboost.training.boosting.presets import (
    DEFAULT_ITERATIONS,
    MAX_ITERATIONS,
    PROBE_ITERATIONS,
    PROBE_PRESET,
    AutoParams,
    BoostingPreset,
    adjust_preset,
)
from bagboost.training.identifier_features import IdentifierFeature
from bagboost.training.max_features import resolve_max_features
from bagboost.training.series.layout import DateFeatures

_MAX_GRADIENT_CHANNELS = 5  # with more outputs, splits are chosen on this many random mixtures of them
_MIN_LEAVES_PER_SAMPLE = 20
_DEFAULT_PROJECTIONS = ObliqueParams(4, 16)


@dataclass(frozen=True)
class BoostingParams:
    """Everything that determines one booster, except for the rows and the seed."""

    objective: Objective
    tree_params: TreeParams
    n_iterations: int  # including those before a warm start
    learning_rate: float
    subsample: float = 1.0
    n_iter_no_change: int | None = None  # None disables early stopping
    has_tree_per_output: bool = False
    projections: ObliqueParams | None = None
    has_category_interactions: bool = True
    excluded_features: tuple[int, ...] = ()  # not used by any split; requires no interaction constraints

    @property
    def convergence_iterations(self) -> int:
        """The iterations after which 95% of an effect that one tree can represent is fitted."""
        return min(self.n_iterations, math.ceil(3 / self.learning_rate))

    def compute_tree_sizes(self, n_rows: int) -> TreeSizes:
        n_outputs = self.objective.n_outputs
        max_leaves = self.tree_params.compute_max_leaves(n_rows)
        if self.has_tree_per_output:
            return TreeSizes(n_output_groups=n_outputs, n_gradient_channels=1, max_leaves=max_leaves)
        if self.tree_params.l1_regularization:  # the penalty applies to each output, not to mixtures
            n_channels = n_outputs
        else:
            n_channels = min(n_outputs, _MAX_GRADIENT_CHANNELS)
        return TreeSizes(n_output_groups=1, n_gradient_channels=n_channels, max_leaves=max_leaves)


@dataclass(frozen=True)
class BoostingOptions:
    """The validated parameters that `GradientBoosting*` and `BagBoost*` share."""

    objective: Objective
    n_iter_no_change: int
    n_estimators: int | None = None
    max_leaf_nodes: int | None = None
    l1_regularization: float = 0.0
    min_split_gain: float = 0.0
    has_constraints: bool = False  # whether monotonic_cst or interaction_cst is set, even to no effect
    monotonic: np.ndarray | None = None  # as in `TreeParams`
    interactions: np.ndarray | None = None
    date_features: tuple[DateFeatures, ...] = ()
    identifier_features: tuple[IdentifierFeature, ...] = ()
    # The fields of `AutoParams` that are not "auto". Here `projections` is a bool.
    overrides: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.has_constraints and self.overrides.get("projections"):
            raise ValueError("projections cannot obey monotonic_cst or interaction_cst. Remove one of them.")
        if self.overrides.get("multi_strategy") == "one_output_per_tree" and self.objective.leaf_quantiles:
            raise ValueError(
                "Absolute and quantile losses need multi_strategy='multi_output_tree' or 'auto'; "
                "got 'one_output_per_tree'."
            )

    def resolve_auto_params(
        self, preset: BoostingPreset, n_rows: int, auto_n_estimators: bool = True
    ) -> AutoParams:
        """Return the user's value of each parameter that has one, and the preset's of the others."""
        defaults = adjust_preset(preset, self.objective, n_rows, auto_n_estimators)
        if self.max_leaf_nodes is not None:
            defaults = replace(defaults, max_depth=None)
        if self.has_constraints:
            defaults = replace(defaults, projections=None)
        overrides = dict(self.overrides)
        if overrides.get("projections"):
            overrides["projections"] = defaults.projections or _DEFAULT_PROJECTIONS
        elif "projections" in overrides:
            overrides["projections"] = None
        if "min_samples_leaf" in overrides:
            # The limit counts only sampled rows, so a small sample could prevent every split.
            min_subsample = min(1.0, _MIN_LEAVES_PER_SAMPLE * int(overrides["min_samples_leaf"]) / n_rows)
            defaults = replace(defaults, subsample=max(defaults.subsample, min_subsample))
        return replace(defaults, **overrides)

    def to_boosting_params(
        self, auto_params: AutoParams, n_features: int, stops_early: bool = True
    ) -> BoostingParams:
        """Return the parameters of one booster, given the result of `resolve_auto_params`."""
        tree_params = TreeParams(
            max_depth=None if auto_params.max_depth is None else int(auto_params.max_depth),
            max_leaf_nodes=None if self.max_leaf_nodes is None else int(self.max_leaf_nodes),
            min_samples_leaf=int(auto_params.min_samples_leaf),
            max_features=resolve_max_features(auto_params.max_features, n_features),
            l1_regularization=float(self.l1_regularization),
            l2_regularization=float(auto_params.l2_regularization),
            min_split_gain=float(self.min_split_gain),
            random_thresholds=auto_params.random_thresholds,
            monotonic_constraints=self.monotonic,
            interaction_sets=self.interactions,
        )
        if self.objective.is_trivial:
            n_iterations = 0
        elif self.n_estimators is not None:
            n_iterations = int(self.n_estimators)
        else:
            n_iterations = MAX_ITERATIONS if stops_early else DEFAULT_ITERATIONS
        return BoostingParams(
            self.objective,
            tree_params,
            n_iterations=n_iterations,
            learning_rate=float(auto_params.learning_rate),
            subsample=float(auto_params.subsample),
            n_iter_no_change=self.n_iter_no_change if stops_early else None,
            has_tree_per_output=auto_params.multi_strategy == "one_output_per_tree",
            projections=auto_params.projections,
        )

    def to_probe_params(self, n_rows: int, n_features: int) -> BoostingParams:
        """Return the parameters of a short fit that compares ways to train. They ignore `overrides`."""
        auto_params = adjust_preset(PROBE_PRESET, self.objective, n_rows, auto_n_estimators=True)
        return replace(
            self.to_boosting_params(auto_params, n_features),
            n_iterations=PROBE_ITERATIONS,
            n_iter_no_change=None,
            has_category_interactions=False,
        )

    @property
    def has_auto_max_bins(self) -> bool:
        return "max_bins" not in self.overrides

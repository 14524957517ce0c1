"""The values of the boosting parameters that are "auto". docs/accuracy.md has the measurements."""

import math
from dataclasses import dataclass
from itertools import cycle, pairwise
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from bagboost.engine.binning.bin_edges import MAX_BINS
from bagboost.engine.binning.bin_mapper import MIN_AUTO_BINS
from bagboost.features.oblique_projections import ObliqueParams
from bagboost.objectives import Objective

MultiStrategy: TypeAlias = Literal["multi_output_tree", "one_output_per_tree"]

MAX_ITERATIONS = 2000  # the default of n_estimators with early stopping
DEFAULT_ITERATIONS = 100  # and without it

_DEFAULT_LEARNING_RATE = 0.1
_MAX_LEARNING_RATE = 0.4
_MAX_OUTPUTS_WITH_SEPARATE_TREES = 32
_MIN_ROWS_BEYOND_QUANTILE = 8  # in a leaf, to estimate that quantile
_MIN_BAGS = 6
_SMALL_DATASET_ROWS = 400


class BoostingPreset(NamedTuple):
    """Hyperparameters before their adjustment to the dataset."""

    max_depth: int
    max_features: float
    learning_rate_factor: float  # larger for weaker trees, so that they need no more iterations
    subsample: float = 1.0
    l2: float = 1.0
    min_samples_leaf: int = 3
    random_thresholds: bool = False
    projections: ObliqueParams | None = None


# Low-variance presets resist noise, and low-bias presets fit fine detail. BagBoost cycles through each list.
LOW_VARIANCE_PRESETS = [
    BoostingPreset(4, 0.5, 2.0, l2=0.3, random_thresholds=True, projections=ObliqueParams(5, 20)),
    BoostingPreset(7, 0.5, 1.3, l2=0.5, random_thresholds=True, projections=ObliqueParams(0, 24)),
    BoostingPreset(
        5, 0.6, 1.8, subsample=0.6, l2=0.5, random_thresholds=True, projections=ObliqueParams(4, 12)
    ),
    BoostingPreset(4, 0.3, 1.5, subsample=0.25, projections=ObliqueParams(0, 8)),
    BoostingPreset(4, 1.0, 2.0, subsample=0.5, l2=0.3, random_thresholds=True),
    BoostingPreset(8, 0.4, 1.4, l2=0.5, random_thresholds=True, projections=ObliqueParams(5, 16)),
]
LOW_BIAS_PRESETS = [
    BoostingPreset(5, 0.8, 1.3, subsample=0.35, l2=0.2, projections=ObliqueParams(4, 8)),
    BoostingPreset(6, 0.4, 1.2, min_samples_leaf=10),
    BoostingPreset(4, 0.3, 1.6, l2=0.1, min_samples_leaf=10, projections=ObliqueParams(5, 20)),
    BoostingPreset(4, 1.0, 1.6, l2=0.1, min_samples_leaf=10),
    BoostingPreset(8, 0.4, 1.1, subsample=0.6, l2=0.3, min_samples_leaf=5, projections=ObliqueParams(4, 16)),
]
# No averaging reduces the variance of a single booster, so it takes small steps on small samples.
SINGLE_MODEL_PRESET = BoostingPreset(6, 0.5, 0.38, subsample=0.3)
# With a fixed number of iterations, each must make as much progress as it can.
FIXED_ITERATIONS_PRESET = BoostingPreset(6, 1.0, 1.0, min_samples_leaf=10)
# The short fit with which BagBoost measures the signal strength.
PROBE_PRESET = BoostingPreset(4, 0.5, 5.0, subsample=0.5, min_samples_leaf=5)
PROBE_ITERATIONS = 20


@dataclass(frozen=True)
class AutoParams:
    """A value for each parameter that can be "auto", under the estimator's name for it."""

    learning_rate: float
    max_depth: int | None
    min_samples_leaf: int
    max_features: float | str | None
    subsample: float
    l2_regularization: float
    max_bins: int
    random_thresholds: bool
    projections: ObliqueParams | None
    multi_strategy: MultiStrategy


def choose_bag_count(n_rows: int, has_time: bool = False) -> int:
    """Return the default of `n_bags`. More rows leave less variance for averaging to remove."""
    if has_time:  # averaging does not remove the error from drift
        return _MIN_BAGS
    return int(np.clip(round(12 * (50_000 / n_rows) ** 0.25), _MIN_BAGS, 12))


def select_presets(n_bags: int, signal_strength: float) -> list[BoostingPreset]:
    """Return a preset for each of BagBoost's boosters: from 1/4 to 2/3 low-bias ones, evenly interleaved.

    `signal_strength` is the probe's decrease in validation loss times the number of rows. For
    classification that is a log-likelihood ratio.
    """
    log_strength = math.log10(max(signal_strength, 1))
    low_bias_fraction = float(np.interp(log_strength, (2.3, 3.9), (1 / 4, 2 / 3)))
    low_bias_counts = [int(low_bias_fraction * n_boosters + 0.5) for n_boosters in range(n_bags + 1)]
    low_variance_presets = cycle(LOW_VARIANCE_PRESETS)
    low_bias_presets = cycle(LOW_BIAS_PRESETS)
    return [
        next(low_bias_presets if count > previous_count else low_variance_presets)
        for previous_count, count in pairwise(low_bias_counts)
    ]


def adjust_preset(
    preset: BoostingPreset, objective: Objective, n_rows: int, auto_n_estimators: bool
) -> AutoParams:
    """Return `preset` for a dataset. `auto_n_estimators` means that early stopping sets the iterations."""
    output_factor = max(1.0, objective.n_outputs / 4)
    if auto_n_estimators:
        # Noisy splits cost only iterations, so the sample can be small.
        subsample = min(preset.subsample, (10_000 / n_rows) ** 0.5)
        # On very few rows, splits fit mostly noise. Smaller samples and more shrinkage compensate.
        small_data_factor = max(1.0, _SMALL_DATASET_ROWS / n_rows) ** 0.5
        subsample /= min(small_data_factor, 2)
        l2_regularization = preset.l2 + (min(small_data_factor, 3) - 1)
        if objective.has_class_codes:  # among many classes, each has a small Hessian sum
            l2_regularization /= output_factor
    else:
        subsample = min(preset.subsample, (100_000 / n_rows) ** 0.5)
        l2_regularization = preset.l2

    # One tree for all outputs reaches a given loss in less time, but in more iterations.
    has_tree_per_output = (
        not auto_n_estimators
        and 1 < objective.n_outputs <= _MAX_OUTPUTS_WITH_SEPARATE_TREES
        and not objective.leaf_quantiles
    )
    if has_tree_per_output and objective.has_class_codes:
        # One class's tree needs only that class's rows and the rows that resemble them.
        subsample *= min(1.0, max(1 / output_factor, 5000 / n_rows))

    return AutoParams(
        learning_rate=(
            _choose_learning_rate(preset, n_rows, output_factor)
            if auto_n_estimators
            else _DEFAULT_LEARNING_RATE
        ),
        max_depth=preset.max_depth,
        min_samples_leaf=_choose_min_samples_leaf(preset, objective, n_rows),
        max_features=preset.max_features if auto_n_estimators else None,
        subsample=subsample,
        l2_regularization=l2_regularization,
        max_bins=int(np.clip(n_rows**0.5, MIN_AUTO_BINS, MAX_BINS)),
        random_thresholds=preset.random_thresholds,
        projections=preset.projections,
        multi_strategy="one_output_per_tree" if has_tree_per_output else "multi_output_tree",
    )


def _choose_learning_rate(preset: BoostingPreset, n_rows: int, output_factor: float) -> float:
    """More rows allow larger steps. So do more outputs, because one tree serves them all."""
    row_factor = float(np.clip((n_rows / 5000) ** 0.25, 0.7, 3))
    learning_rate = 0.06 * preset.learning_rate_factor * row_factor * min(output_factor, 9) ** 0.5
    return min(learning_rate, _MAX_LEARNING_RATE)


def _choose_min_samples_leaf(preset: BoostingPreset, objective: Objective, n_rows: int) -> int:
    """Extreme quantiles need larger leaves, and a tiny dataset needs smaller ones."""
    quantile_minimums = [
        _MIN_ROWS_BEYOND_QUANTILE / min(quantile, 1 - quantile) for quantile in objective.leaf_quantiles
    ]
    return int(np.clip(n_rows // 20, 1, max([preset.min_samples_leaf, *quantile_minimums])))

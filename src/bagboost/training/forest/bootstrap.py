"""Row weights for the trees of a forest: Poisson bootstraps, or the sample weights themselves."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from bagboost.data.dataset import Dataset
from bagboost.data.sample_weights import compute_balanced_weights
from bagboost.data.weight_scaling import clip_weights, normalize_weights
from bagboost.engine.growing.weighted_targets import draw_poisson_counts
from bagboost.engine.numeric.random import hash_rows
from bagboost.engine.parallel.collective import (
    Collective,
    Partitioned,
    compute_maximum,
    count_codes,
    count_nonzero,
    partition_op,
)
from bagboost.engine.parallel.exact_reductions import compute_exact_sums, sum_by_code

_NO_FORCED_UNIT = -1
_MIN_GROUP_WEIGHT = 1e-12  # row weights are divided by it


class BootstrapRates(NamedTuple):
    """One partition's part of a `Bootstrap`. A sampling unit is a row or, with groups, a group."""

    units: range  # the global indices of the partition's rows, or of all groups
    rates: np.ndarray  # expected draws: one value for all units, or one per unit
    groups: np.ndarray | None
    weights_per_draw: np.ndarray | None  # the weight that one draw gives each row; None means 1


@dataclass(frozen=True)
class Bootstrap:
    """Draws each row, or each whole group, a Poisson number of times.

    Unlike a fixed number of draws, this depends only on the row's index, so partitions draw independently.
    """

    collective: Collective
    n_units: int
    partition_rates: Partitioned[BootstrapRates]

    @classmethod
    def from_weights(
        cls,
        rows: int | Collective,
        fraction: float,
        weights: Partitioned[np.ndarray] | None,
        groups: Partitioned[np.ndarray] | None,
    ) -> Self:
        """Return a bootstrap of about `fraction` times as many draws as rows, in proportion to `weights`.

        Weights set the rates because a fully grown tree would ignore a weight that only multiplied a row.
        """
        collective = Collective.from_rows(rows)
        if groups is None:
            n_units = collective.n_rows
            units = collective.row_indices
        else:
            n_units = int(collective.reduce_max(compute_maximum, groups)[0]) + 1
            units = range(n_units)
        if weights is None:
            rates = collective.map(compute_bootstrap_rates, units, fraction, groups, None, None)
            return cls(collective, n_units, rates)

        # Rates follow clipped weights, or one very heavy row would leave no draws for the others.
        row_weights = normalize_weights(weights, collective)
        unit_weights = clip_weights(row_weights, collective)
        rate = fraction * collective.n_rows / compute_exact_sums(collective, unit_weights)[0]
        if groups is not None:
            group_sizes = np.maximum(collective.reduce_sum(count_codes, groups, n_units), 1)
            group_sums = sum_by_code(collective, groups, unit_weights, n_units)
            unit_weights = np.maximum(group_sums / group_sizes, _MIN_GROUP_WEIGHT)
        rates = collective.map(compute_bootstrap_rates, units, rate, groups, row_weights, unit_weights)
        return cls(collective, n_units, rates)

    @classmethod
    def from_balanced_classes(cls, dataset: Dataset, fraction: float) -> Self:
        """Return a bootstrap in which every class expects `fraction` times the smallest class's row count."""
        collective = dataset.collective
        min_class_size = collective.reduce_sum(count_codes, dataset.y, dataset.n_classes).min()
        balanced_fraction = dataset.n_classes * min_class_size / dataset.n_rows
        weights = compute_balanced_weights(collective, dataset.y, dataset.n_classes, dataset.weights)
        return cls.from_weights(collective, fraction * balanced_fraction, weights, dataset.groups)

    @property
    def rates(self) -> np.ndarray:
        """`BootstrapRates.rates`, for rows in memory."""
        return self.partition_rates.rates

    @property
    def weights_per_draw(self) -> np.ndarray | None:
        """`BootstrapRates.weights_per_draw`, for rows in memory."""
        return self.partition_rates.weights_per_draw

    def draw_weights(self, seed: int) -> Partitioned[np.ndarray]:
        """Return each row's weight in one bootstrap. An empty draw is repeated with one unit forced in."""
        weights = self.collective.map(draw_bootstrap_weights, self.partition_rates, seed, _NO_FORCED_UNIT)
        attempt = 0
        while not self.collective.reduce_sum(count_nonzero, weights):
            forced_unit = (seed + attempt) % self.n_units
            weights = self.collective.map(draw_bootstrap_weights, self.partition_rates, seed, forced_unit)
            attempt += 1
        return weights


@dataclass(frozen=True)
class FullSample:
    """Gives every tree all rows, with their sample weights."""

    weights: Partitioned[np.ndarray]

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> Self:
        """Return the sample with the weights of `dataset`, scaled to a maximum of 1."""
        collective = dataset.collective
        max_weight = 1.0
        if dataset.weights is not None:
            max_weight = collective.reduce_max(compute_maximum, dataset.weights)[0]
        return cls(
            collective.map(compute_relative_weights, dataset.weights, max_weight, collective.row_indices)
        )

    def draw_weights(self, seed: int) -> Partitioned[np.ndarray]:
        """Return the same weights for every seed."""
        return self.weights


@partition_op
def compute_relative_weights(weights: np.ndarray | None, max_weight: float, row_indices: range) -> np.ndarray:
    return np.ones(len(row_indices)) if weights is None else weights / max_weight


@partition_op
def compute_bootstrap_rates(
    units: range,
    rate: float,
    groups: np.ndarray | None,
    row_weights: np.ndarray | None,
    unit_weights: np.ndarray | None,
) -> BootstrapRates:
    """Draw units in proportion to `unit_weights`, and leave the rest of `row_weights` as a multiplier."""
    if row_weights is None or unit_weights is None:
        return BootstrapRates(units, np.array([rate], np.float64), groups, None)
    unit_weights = unit_weights.astype(np.float64)
    weights_per_draw = row_weights / (unit_weights if groups is None else unit_weights[groups])
    return BootstrapRates(units, unit_weights * rate, groups, weights_per_draw)


@partition_op
def draw_bootstrap_weights(partition_rates: BootstrapRates, seed: int, forced_unit: int) -> np.ndarray:
    """Return the weights of the partition's rows. The unit of index `forced_unit` is drawn once."""
    units, rates, groups, weights_per_draw = partition_rates
    if weights_per_draw is not None and len(rates) <= 1:
        # The kernel treats a single rate as that of all units, and then rounds differently.
        rates = np.repeat(rates, 2)
    counts = np.zeros(len(units))
    draw_poisson_counts(hash_rows(seed, len(units), units.start), rates, counts)
    if forced_unit in units:
        counts[forced_unit - units.start] = 1
    if groups is not None:
        counts = counts[groups]
    return counts if weights_per_draw is None else counts * weights_per_draw

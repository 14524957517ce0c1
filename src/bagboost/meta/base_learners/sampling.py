"""Row samples of a fixed size: bootstraps, pasting, and their class-balanced forms."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from bagboost.data.dataset import Dataset
from bagboost.training.forest.bootstrap import Bootstrap


class RowSample(NamedTuple):
    """The rows on which one base estimator is fitted."""

    weights: np.ndarray  # each row's total weight, of any scale; 0 for an out-of-bag row
    counts: np.ndarray | None = None  # how often each row was drawn; None means once if it has weight

    def find_oob_rows(self, groups: np.ndarray | None) -> np.ndarray:
        """Return the indices of the rows that are not in the sample, and whose group is not."""
        weights = self.weights if groups is None else np.bincount(groups, self.weights)[groups]
        return np.flatnonzero(weights == 0)


def get_relative_weights(dataset: Dataset) -> np.ndarray:
    """Return the sample weights scaled to a maximum of 1; all ones if there are none."""
    if dataset.weights is None:
        return np.ones(dataset.n_rows)
    return dataset.weights / dataset.weights.max()


def draw_with_replacement(
    rng: np.random.Generator, n_items: int, n_draws: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """Return how often each item is drawn, with probabilities proportional to `weights`."""
    if weights is None or weights.min() == weights.max():
        return np.bincount(rng.integers(n_items, size=n_draws), minlength=n_items)
    cumulative_weights = np.cumsum(weights)
    # Normalized sums of exponentials are sorted uniforms, which are much faster to search for.
    arrival_times = np.cumsum(rng.standard_exponential(n_draws + 1))
    points = arrival_times[:-1] * (cumulative_weights[-1] / arrival_times[-1])
    return np.bincount(np.searchsorted(cumulative_weights[:-1], points, side="right"), minlength=n_items)


def draw_without_replacement(rng: np.random.Generator, n_items: int, n_draws: int) -> np.ndarray:
    """Return 1 for each of `n_draws` distinct items, and 0 for the others."""
    if n_draws >= n_items:
        return np.ones(n_items, np.int64)
    counts = np.zeros(n_items, np.int64)
    counts[rng.choice(n_items, n_draws, replace=False, shuffle=False)] = 1
    return counts


def draw_balanced_sample(
    rng: np.random.Generator,
    class_codes: np.ndarray,
    weights: np.ndarray,
    with_replacement: bool,
    fraction: float = 1.0,
) -> np.ndarray:
    """Return draw counts that give every class `fraction` times the rows of the smallest class.

    Rows of weight 0 are not drawn.
    """
    rows_by_class = [
        rows
        for code in range(class_codes.max() + 1)
        if len(rows := np.flatnonzero((class_codes == code) & (weights > 0)))
    ]
    n_draws = max(1, round(fraction * min(map(len, rows_by_class))))
    counts = np.zeros(len(class_codes), np.int64)
    for rows in rows_by_class:
        if with_replacement:
            counts[rows] = draw_with_replacement(rng, len(rows), n_draws, weights[rows])
        else:
            counts[rows] = draw_without_replacement(rng, len(rows), n_draws)
    return counts


@dataclass(frozen=True)
class RowSampler:
    """Draws exactly `fraction` of the rows or, if there are groups, of the complete groups."""

    n_rows: int
    fraction: float = 1.0
    with_replacement: bool = True
    sampling_weights: np.ndarray | None = None  # proportional to the probability of each row or group
    draw_weights: np.ndarray | None = None  # each row's weight per draw
    groups: np.ndarray | None = None
    class_codes: np.ndarray | None = None  # if given, every class gets the same number of draws

    @classmethod
    def from_dataset(
        cls,
        dataset: Dataset,
        *,
        supports_sample_weight: bool,
        fraction: float = 1.0,
        with_replacement: bool = True,
        balanced: bool = False,
    ) -> Self:
        """With replacement, sample weights set the probabilities; without, they go to the base estimator."""
        sampling_weights = None
        draw_weights = None
        if dataset.weights is not None:
            if not with_replacement:
                draw_weights = get_relative_weights(dataset)
            elif supports_sample_weight or dataset.groups is not None:
                bootstrap = Bootstrap.from_weights(dataset.n_rows, 1.0, dataset.weights, dataset.groups)
                sampling_weights = bootstrap.rates
                draw_weights = bootstrap.weights_per_draw
            else:
                sampling_weights = get_relative_weights(dataset)
        class_codes = dataset.y if balanced else None
        return cls(
            dataset.n_rows,
            fraction,
            with_replacement,
            sampling_weights,
            draw_weights,
            dataset.groups,
            class_codes,
        )

    def draw_sample(self, seed: int) -> RowSample:
        """Return the sample of `seed`. Callers draw it again instead of storing it."""
        rng = np.random.default_rng(seed)
        if self.class_codes is None:
            counts = self._draw_rows_or_groups(rng, self.fraction)
        else:
            # Groups are drawn first, so that some are out of bag; the classes are balanced within them.
            weights = self.sampling_weights if self.groups is None else self._draw_rows_or_groups(rng, 1.0)
            if weights is None:
                weights = np.ones(self.n_rows)
            counts = draw_balanced_sample(
                rng, self.class_codes, weights, self.with_replacement, self.fraction
            )
        return RowSample(counts * (1.0 if self.draw_weights is None else self.draw_weights), counts)

    def _draw_rows_or_groups(self, rng: np.random.Generator, fraction: float) -> np.ndarray:
        """Return each row's draw count."""
        n_items = self.n_rows if self.groups is None else int(self.groups.max()) + 1
        n_draws = max(1, round(fraction * n_items))
        if self.with_replacement:
            counts = draw_with_replacement(rng, n_items, n_draws, self.sampling_weights)
        else:
            counts = draw_without_replacement(rng, n_items, n_draws)
        return counts if self.groups is None else counts[self.groups]

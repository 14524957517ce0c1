"""Confidence intervals for proportions and their differences that are valid for small counts."""

from itertools import permutations
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from bagboost.diagnostics.sampling import Z_95

_SIGNIFICANCE_LEVEL = 0.05


class Rate(NamedTuple):
    """A weighted proportion with its 95% Wilson interval."""

    value: float
    low: float
    high: float
    hits: int  # the unweighted number of successes
    n_rows: int
    size: float  # Kish's effective sample size

    @classmethod
    def from_outcomes(cls, is_success: np.ndarray, weights: np.ndarray) -> Self:
        """Return the proportion of True in `is_success`; NaN if it is empty."""
        if len(is_success) == 0:
            return cls(np.nan, np.nan, np.nan, 0, 0, 0.0)
        proportion = float(weights[is_success].sum() / weights.sum())
        effective_size = float(weights.sum() ** 2 / (weights @ weights))
        low, high = _compute_wilson_interval(np.array(proportion), np.array(effective_size), Z_95)
        return cls(
            proportion, float(low), float(high), int(is_success.sum()), len(is_success), effective_size
        )


class Gap(NamedTuple):
    """A difference between two groups' rates, with its 95% interval."""

    value: float
    low: float
    high: float


class Contrast(NamedTuple):
    """The excess of one group's rate over another's, for one metric."""

    metric_index: int
    higher_group: int
    lower_group: int
    gap: Gap


def compute_contrasts(*rates_by_metric: list[Rate]) -> list[Contrast]:
    """Compare every ordered pair of non-empty groups. Each argument holds one metric's rate for each group.

    The intervals are Newcombe's, with a Bonferroni correction: without it, the largest of many gaps would
    be significant by chance.
    """
    groups_by_metric = [
        [group for group, rate in enumerate(rates) if rate.n_rows] for rates in rates_by_metric
    ]
    n_pairs = sum(len(groups) * (len(groups) - 1) for groups in groups_by_metric)
    if n_pairs == 0:
        return []
    z_score = ndtri(1 - _SIGNIFICANCE_LEVEL / n_pairs)
    contrasts = []
    for metric_index, groups in enumerate(groups_by_metric):
        gaps = _compute_newcombe_intervals(
            [rates_by_metric[metric_index][group] for group in groups], z_score
        )
        for higher, lower in permutations(range(len(groups)), 2):
            gap = Gap(*gaps[higher, lower].tolist())
            contrasts.append(Contrast(metric_index, groups[higher], groups[lower], gap))
    return contrasts


def compute_largest_gap(*rates_by_metric: list[Rate]) -> Gap:
    """Return the largest gap of any metric. The value and the two bounds are maximized separately."""
    gaps = [contrast.gap for contrast in compute_contrasts(*rates_by_metric)]
    return Gap(*np.max(gaps, axis=0).tolist()) if gaps else Gap(np.nan, np.nan, np.nan)


def _compute_newcombe_intervals(rates: list[Rate], z_score: float) -> np.ndarray:
    """Return `rates[i] - rates[j]` and its two bounds as [i, j, 3], clipped to [0, 1]."""
    proportions = np.array([rate.value for rate in rates])
    low, high = _compute_wilson_interval(proportions, np.array([rate.size for rate in rates]), z_score)
    differences = proportions[:, None] - proportions
    lower_margins = proportions - low
    upper_margins = high - proportions
    lower_bounds = differences - np.hypot(lower_margins[:, None], upper_margins)
    upper_bounds = differences + np.hypot(upper_margins[:, None], lower_margins)
    return np.dstack([differences, lower_bounds, upper_bounds]).clip(0, 1)


def _compute_wilson_interval(
    proportion: np.ndarray, sample_size: np.ndarray, z_score: float
) -> tuple[np.ndarray, np.ndarray]:
    denominator = sample_size + z_score**2
    center = (proportion * sample_size + z_score**2 / 2) / denominator
    variance = np.maximum(proportion * (1 - proportion), 0)
    half_width = z_score * np.sqrt(variance * sample_size + z_score**2 / 4) / denominator
    return np.clip(center - half_width, 0, proportion), np.clip(center + half_width, proportion, 1)

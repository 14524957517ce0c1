"""Confidence intervals for a loss, by the delete-a-block jackknife."""

import numpy as np
from scipy.special import stdtrit

from bagboost.data.dataset import Metadata
from bagboost.metrics import Metric

_N_BLOCKS = 20
_UPPER_QUANTILE = 0.975  # of a two-sided 95% interval


class BlockJackknife:
    """Computes a metric without each block of rows in turn. Blocks are whole groups or periods, if any."""

    def __init__(self, metadata: Metadata, metric: Metric) -> None:
        y = metadata.y
        weights = metadata.weights
        block_indices = _assign_blocks(metadata)
        blocks = np.unique(block_indices)
        masks = [block_indices == block for block in blocks] if len(blocks) > 1 else []
        # If a power of the metric is a mean over rows, the blocks' own losses determine the replicates, at a
        # fraction of the cost. Any other metric is evaluated on each block's complement.
        if not metric.mean_power:
            masks = [~mask for mask in masks]
        self._metric = metric
        self._subsets = [
            (np.flatnonzero(mask), y[mask], None if weights is None else weights[mask]) for mask in masks
        ]
        block_weights = np.array(
            [mask.sum() if weights is None else (weights[mask] / weights.max()).sum() for mask in masks]
        )
        self._retained_weights = block_weights * (1 - np.eye(len(masks)))  # [deleted block, block]

    def compute_replicates(self, predictions: np.ndarray) -> np.ndarray:
        """Return the loss of `predictions` [row, class or 1] without each block; empty for a single block."""
        losses = np.array(
            [
                self._metric.compute_loss(y, predictions.take(rows, 0), weights)
                for rows, y, weights in self._subsets
            ]
        )
        power = self._metric.mean_power
        if not power or not losses.any():
            return losses
        scale = losses.max()  # keeps the powers in range
        means = self._retained_weights @ (losses / scale) ** power / self._retained_weights.sum(axis=1)
        return means ** (1 / power) * scale


def compute_confidence_interval(estimate: float, replicates: np.ndarray) -> tuple[float, float]:
    """Return the bounds of the 95% interval around `estimate`; NaN with fewer than two `replicates`."""
    if len(replicates) < 2:
        return np.nan, np.nan
    degrees_of_freedom = len(replicates) - 1
    scale = np.abs(replicates).max() or 1.0  # keeps the squares in range
    t_quantile = stdtrit(degrees_of_freedom, _UPPER_QUANTILE)
    half_width = float(t_quantile * np.sqrt(degrees_of_freedom) * np.std(replicates / scale) * scale)
    return estimate - half_width, estimate + half_width


def _assign_blocks(metadata: Metadata) -> np.ndarray:
    """Return each row's block index."""
    n_rows = len(metadata.y)
    if metadata.groups is not None:
        unit_indices = np.unique(metadata.groups, return_inverse=True)[1]
    elif metadata.time is not None:
        return np.searchsorted(np.sort(metadata.time), metadata.time) * _N_BLOCKS // max(1, n_rows)
    else:
        unit_indices = np.arange(n_rows)
    # Shuffled, because the order of the rows may be periodic.
    return np.random.default_rng(0).permutation(n_rows)[unit_indices] % _N_BLOCKS

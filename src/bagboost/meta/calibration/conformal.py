"""Conformal prediction intervals (Lei et al. 2018) and prediction sets (Sadinle, Lei and Wasserman 2019)."""

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np

from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.meta.calibration.residual_scale import ResidualScaleModel

_RANK_TOLERANCE = 1e-12  # keeps rounding errors from raising an integer rank to the next one


class _ScoreDistribution:
    """The weighted empirical distribution of nonconformity scores."""

    def __init__(self, scores: np.ndarray, weights: np.ndarray | None) -> None:
        order = np.argsort(scores)
        weights = np.ones(len(order)) if weights is None else weights[order] / weights.max(initial=0)
        # Kish's effective sample size: uneven weights carry the information of fewer rows.
        self.effective_size = weights.sum() ** 2 / (weights @ weights) if len(order) else 0.0
        self._sorted_scores = scores[order]
        self._ranks = np.cumsum(weights) * self.effective_size / (weights.sum() or 1)

    def compute_upper_bound(self, probability: float) -> float:
        """Return a bound that a new score stays within with at least `probability`; inf if there is none."""
        rank = probability * (self.effective_size + 1) * (1 - _RANK_TOLERANCE)
        index = np.searchsorted(self._ranks, rank)
        return float(self._sorted_scores[index]) if index < len(self._sorted_scores) else np.inf


@dataclass(frozen=True, eq=False)
class CalibrationData:
    """Out-of-sample predictions and the true targets of their rows."""

    predictions: np.ndarray  # [row, ...]; NaN for a row without an out-of-sample prediction
    y: np.ndarray  # class codes, or targets
    weights: np.ndarray | None = None
    residual_scale: ResidualScaleModel | None = None  # for regression
    is_nonnegative: bool = False  # the loss rejects negative targets

    def __post_init__(self) -> None:
        if len(self.predictions) != len(self.y):
            raise ValueError(f"predictions has {len(self.predictions)} rows, but y has {len(self.y)}.")
        if self.weights is not None and len(self.weights) != len(self.y):
            raise ValueError(f"weights has {len(self.weights)} rows, but y has {len(self.y)}.")

    @cached_property
    def predicted_rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The predictions as [row, class or output], `y` and `weights` of the weighted, predicted rows."""
        predictions = self.predictions.reshape(len(self.y), -1)
        is_usable = ~np.isnan(predictions[:, 0])
        if self.weights is None:
            return predictions[is_usable], self.y[is_usable], None
        is_usable &= self.weights > 0
        return predictions[is_usable], self.y[is_usable], self.weights[is_usable]

    def predict_sets(self, probabilities: np.ndarray, coverage: float) -> np.ndarray:
        """Return a [row, class] mask of plausible classes. A class with too few rows is in every set."""
        _check_coverage(coverage)
        bounds = [distribution.compute_upper_bound(coverage) for distribution in self._class_distributions]
        return -probabilities <= np.array(bounds)

    def predict_intervals(
        self, predictions: np.ndarray, matrix: FeatureMatrix, coverage: float
    ) -> np.ndarray:
        """Return [row, output, lower or upper bound]. Both bounds are exceeded equally often."""
        _check_coverage(coverage)
        assert self.residual_scale is not None
        one_sided_coverage = (1 + coverage) / 2
        offsets = np.array(
            [
                [
                    -lower.compute_upper_bound(one_sided_coverage),
                    upper.compute_upper_bound(one_sided_coverage),
                ]
                for lower, upper in self._residual_distributions
            ]
        )
        if np.isinf(offsets).any():
            n_required_rows = math.ceil(one_sided_coverage / (1 - one_sided_coverage) - 1e-9)
            lower, _ = self._residual_distributions[0]
            raise ValueError(
                f"coverage={coverage} needs {n_required_rows:,} held-out rows, but there are "
                f"{lower.effective_size:,.0f}. Lower coverage, or calibrate on more rows."
            )
        centers = compute_interval_centers(predictions, self.y)
        return centers[..., None] + self.residual_scale.predict_scales(matrix, centers)[..., None] * offsets

    @cached_property
    def _class_distributions(self) -> list[_ScoreDistribution]:
        """For each class, the distribution of its negated probability over its own rows."""
        probabilities, codes, weights = self.predicted_rows
        return [
            _ScoreDistribution(-column[codes == code], None if weights is None else weights[codes == code])
            for code, column in enumerate(probabilities.T)
        ]

    @cached_property
    def _residual_distributions(self) -> list[tuple[_ScoreDistribution, _ScoreDistribution]]:
        """For each output, the distributions of the negated and of the plain scaled residuals."""
        assert self.residual_scale is not None
        weights = None if self.weights is None else self.weights[self.residual_scale.row_indices]
        return [
            (_ScoreDistribution(-residuals, weights), _ScoreDistribution(residuals, weights))
            for residuals in self.residual_scale.scaled_residuals.T
        ]


def compute_interval_centers(predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return predictions as [row, target column]. Several quantiles of one target are averaged."""
    predictions = predictions.reshape(len(predictions), math.prod(predictions.shape[1:]))
    return predictions if predictions.shape[1] == y[0].size else predictions.mean(axis=1, keepdims=True)


def _check_coverage(coverage: object) -> None:
    if not isinstance(coverage, Real) or not 0 < float(coverage) < 1:
        raise ValueError(f"coverage must be a number between 0 and 1, such as 0.9; got {coverage!r}.")

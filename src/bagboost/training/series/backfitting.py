"""Fit the terms of a series model by backfitting (Hastie and Tibshirani 1990) with empirical Bayes shrinkage.

A pass linearizes the likelihood that belongs to the link (normal, Tweedie or Bernoulli), and then refits one
term at a time to the working residuals. Sums are exact integers, so they do not depend on the partitioning.
"""

import math
from typing import NamedTuple

import numpy as np

from bagboost.engine.jit.decorators import F64, I64, int64, kernel
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.parallel.collective import Partitioned, PartitionedMatrix, partition_op
from bagboost.engine.parallel.exact_reductions import compute_exact_sums, compute_grid_exponents
from bagboost.models.series_model import SeriesInputs, SeriesTerm, TimeAxis, TimeBasis
from bagboost.objectives import Objective
from bagboost.objectives.tweedie import TweedieObjective

SUPPORTED_LINKS = ("identity", "sorted", "exp", "logistic")
INTERCEPT_BASIS = TimeBasis()

_LINEAR_LINKS = ("identity", "sorted")
_SUM_BITS = 54  # int64 has room for residuals that grow during a pass
_FACTOR_BITS = 20
_MIN_SLOPE = 1e-6  # of the mean against the score
_MAX_NEWTON_STEP = 1.5  # with a nonlinear link
_MAX_LOG_MEAN = 50.0
_MIN_DEGREES_OF_FREEDOM = 3
_MIN_UNEXPLAINED_FRACTION = 1e-12


class TermKey(NamedTuple):
    id_feature: int | None
    basis: TimeBasis


INTERCEPT_KEY = TermKey(None, INTERCEPT_BASIS)


class _CellSums(NamedTuple):
    """The Newton system of one term, as [series, cell]."""

    gradients: np.ndarray  # of the log-likelihood
    hessians: np.ndarray


class SeriesRows:
    """The scores and working residuals of one partition."""

    def __init__(
        self,
        inputs: SeriesInputs,
        objective: Objective,
        y: np.ndarray,
        weights: np.ndarray,
        scores: np.ndarray,
    ) -> None:
        self.inputs = inputs
        self.objective = objective
        self.y = y
        self.weights = weights
        # The current scores are `working_targets - residuals`.
        self.working_targets = scores
        self.residuals = np.zeros(len(y))
        self.hessians = np.zeros(len(y))

    def get_term_arrays(self, key: TermKey) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the series codes, the cells and the factors."""
        return self.inputs.get_codes(key.id_feature), *self.inputs.get_cells_and_factors(key.basis)


class Backfitter:
    """Fits terms to the targets `y` [1, row], on top of fixed `scores` [row] (None for zeros).

    Call `start_pass`, then `update_term` for each term, and repeat.
    """

    def __init__(
        self,
        matrix: PartitionedMatrix,
        axis: TimeAxis,
        objective: Objective,
        y: Partitioned[np.ndarray],
        weights: Partitioned[np.ndarray],
        scores: Partitioned[np.ndarray] | None = None,
    ) -> None:
        self.is_linear = objective.link.name in _LINEAR_LINKS
        self.tables: dict[TermKey, np.ndarray] = {}
        self._is_bernoulli = objective.has_class_codes
        self._collective = matrix.collective
        self._n_categories = matrix.n_categories
        self._axis = axis
        self._rows = self._collective.map(
            create_series_rows, matrix.handle, axis, objective, y, weights, scores
        )
        self._exponent = 0  # sums are integers in units of 2**exponent
        self._n_effective_rows = 0.0
        self._min_noise_variance = 0.0
        self._squared_error = 0.0  # the sum of the Hessians times the squared residuals

    def start_pass(self, half_life: float = math.inf) -> None:
        """Linearize at the current scores. Weights halve with every `half_life` of negative horizon."""
        collective = self._collective
        collective.update_partitions(linearize_series_rows, self._rows, self._axis, half_life)
        terms = collective.map(compute_pass_terms, self._rows, self._axis, half_life)
        self._n_effective_rows, self._squared_error, _, weight = compute_exact_sums(collective, terms)
        if self._is_bernoulli and weight > 0:
            # The dispersion is known. Its estimate approaches 0 as the classes separate, ending shrinkage.
            self._min_noise_variance = weight / self._n_effective_rows
        self._exponent = int(compute_grid_exponents(collective, terms, _SUM_BITS)[2])

    def add_scores(self, scores: Partitioned[np.ndarray]) -> None:
        """Add to the fixed scores, before the next pass."""
        self._collective.update_partitions(add_series_scores, self._rows, scores)

    def update_term(self, key: TermKey, min_z_score: float = 0.0) -> bool:
        """Refit one term, and return whether it is significant at `min_z_score`. If not, it becomes 0."""
        n_series = 1 if key.id_feature is None else int(self._n_categories[key.id_feature]) + 1
        shape = (n_series, key.basis.n_cells)
        integer_sums = self._collective.reduce_sum(sum_series_cells, self._rows, key, shape, self._exponent)
        sums = _CellSums(*np.ldexp(integer_sums, self._exponent))
        old_table = self.tables.get(key, np.zeros(shape))
        penalty = self._estimate_penalty(sums, old_table, min_z_score)
        if penalty == math.inf and key not in self.tables:
            return False
        new_table = _divide_or_zero(sums.gradients + sums.hessians * old_table, sums.hessians + penalty)
        steps = new_table - old_table
        if penalty == math.inf:
            del self.tables[key]
        else:
            if not self.is_linear:
                steps = steps.clip(-_MAX_NEWTON_STEP, _MAX_NEWTON_STEP)
            self.tables[key] = old_table + steps
        self._squared_error -= float(np.sum(steps * (2 * sums.gradients - steps * sums.hessians)))
        self._collective.update_partitions(subtract_series_steps, self._rows, key, steps)
        return key in self.tables

    def _estimate_penalty(self, sums: _CellSums, table: np.ndarray, min_z_score: float) -> float:
        """Return the variance of the noise over that of the cells' true values, by the method of moments."""
        if min_z_score == -math.inf:
            return 0.0
        n_cells = np.count_nonzero(sums.hessians)
        degrees_of_freedom = self._n_effective_rows - n_cells
        if n_cells == 0 or (min_z_score > 0 and degrees_of_freedom < _MIN_DEGREES_OF_FREEDOM):
            return math.inf
        explained = _divide_or_zero((sums.gradients + sums.hessians * table) ** 2, sums.hessians).sum()
        unexplained = self._squared_error - _divide_or_zero(sums.gradients**2, sums.hessians).sum()
        noise_variance = max(unexplained, _MIN_UNEXPLAINED_FRACTION * explained) / max(degrees_of_freedom, 1)
        noise_variance = max(noise_variance, self._min_noise_variance)
        # Without an effect, `explained / noise_variance / n_cells` has an F distribution.
        standard_error = noise_variance * math.sqrt(2 * n_cells * (1 + n_cells / max(degrees_of_freedom, 1)))
        excess = explained - n_cells * noise_variance
        if excess <= min_z_score * standard_error:
            return math.inf
        return float(noise_variance * sums.hessians.sum() / excess)

    def update_intercept(self) -> None:
        """Refit the constant term, without shrinkage."""
        self.update_term(INTERCEPT_KEY, -math.inf)

    def create_term(self, key: TermKey, table: np.ndarray) -> SeriesTerm:
        """Return a term with `table`, and with the distribution of the training rows."""
        counts, factor_sums = self._collective.reduce_sum(count_series_rows, self._rows, key, table.shape)
        n_rows = counts.sum()
        cell_means = np.ldexp(factor_sums, -_FACTOR_BITS) / n_rows
        return SeriesTerm(key.id_feature, key.basis, table, counts / n_rows, cell_means)


def _divide_or_zero(numerators: np.ndarray, denominators: np.ndarray) -> np.ndarray:
    return np.divide(numerators, denominators, out=np.zeros(numerators.shape), where=denominators > 0)


def _compute_recency(rows: SeriesRows, axis: TimeAxis, half_life: float) -> np.ndarray:
    """Return a factor for each row's weight; 0 for a row that is not trained on."""
    if half_life == math.inf:
        return (rows.weights > 0).astype(np.float64)
    horizons = np.minimum(axis.compute_horizons(rows.inputs.matrix), 0)
    return np.where(rows.weights > 0, np.nan_to_num(np.exp2(horizons / half_life)), 0)


@partition_op
def create_series_rows(
    matrix: FeatureMatrix,
    axis: TimeAxis,
    objective: Objective,
    y: np.ndarray,
    weights: np.ndarray,
    scores: np.ndarray | None,
) -> SeriesRows:
    scores = np.zeros(matrix.n_rows) if scores is None else scores
    return SeriesRows(SeriesInputs(matrix, axis), objective, y[0], weights.astype(np.float64), scores)


@partition_op
def add_series_scores(rows: SeriesRows, scores: np.ndarray) -> None:
    rows.working_targets = rows.working_targets + scores


@partition_op
def linearize_series_rows(rows: SeriesRows, axis: TimeAxis, half_life: float) -> None:
    scores = rows.working_targets - rows.residuals
    objective = rows.objective
    if objective.link.name in _LINEAR_LINKS:
        means = scores
        slopes = np.ones(len(scores))
    else:
        means = objective.link.apply(np.minimum(scores, _MAX_LOG_MEAN)[:, None])[:, -1]
        slopes = np.maximum(means if objective.link.name == "exp" else means * (1 - means), _MIN_SLOPE)
    hessians = slopes ** (2 - objective.power) if isinstance(objective, TweedieObjective) else slopes
    rows.residuals = (rows.y - means) / slopes
    rows.working_targets = scores + rows.residuals
    rows.hessians = rows.weights * hessians * _compute_recency(rows, axis, half_life)


@partition_op
def compute_pass_terms(rows: SeriesRows, axis: TimeAxis, half_life: float) -> np.ndarray:
    """Return [4, row]: the recency, the squared error, a bound on both cell statistics, and the weight."""
    gradients = rows.hessians * rows.residuals
    bounds = np.maximum(np.abs(gradients), rows.hessians)
    recency = _compute_recency(rows, axis, half_life)
    return np.array([recency, gradients * rows.residuals, bounds, recency * rows.weights])


@partition_op
def sum_series_cells(rows: SeriesRows, key: TermKey, shape: tuple[int, int], exponent: int) -> np.ndarray:
    """Return the fields of `_CellSums` as integers in units of 2**exponent."""
    sums = np.zeros((2, *shape), np.int64)
    _accumulate_cells(
        *rows.get_term_arrays(key), shape[1], rows.hessians, rows.residuals, 2.0**-exponent, sums.reshape(-1)
    )
    return sums


@partition_op
def subtract_series_steps(rows: SeriesRows, key: TermKey, steps: np.ndarray) -> None:
    _subtract_steps(*rows.get_term_arrays(key), steps.shape[1], steps.flatten(), rows.residuals)


@partition_op
def count_series_rows(
    rows: SeriesRows, key: TermKey, shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the number of training rows of each series, and each cell's sum of fixed-point factors."""
    codes, cells, factors = rows.get_term_arrays(key)
    is_training_row = rows.weights > 0
    integer_factors = np.rint(factors * 2.0**_FACTOR_BITS) * is_training_row
    counts = np.bincount(codes, is_training_row, shape[0])
    return counts.astype(np.int64), np.bincount(cells, integer_factors, shape[1]).astype(np.int64)


@kernel
def _accumulate_cells(
    codes: I64, cells: I64, factors: F64, n_cells: int, hessians: F64, residuals: F64, scale: float, sums: I64
) -> None:
    """Add to `sums`, which is [gradient or Hessian, series, cell]."""
    size = len(sums) // 2
    for row in range(len(codes)):
        if hessians[row] > 0:
            index = codes[row] * n_cells + cells[row]
            scaled_hessian = scale * hessians[row] * factors[row]
            sums[index] += int64(scaled_hessian * residuals[row])
            sums[size + index] += int64(scaled_hessian * factors[row])


@kernel
def _subtract_steps(codes: I64, cells: I64, factors: F64, n_cells: int, steps: F64, residuals: F64) -> None:
    for row in range(len(codes)):
        residuals[row] -= steps[codes[row] * n_cells + cells[row]] * factors[row]

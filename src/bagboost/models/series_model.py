"""An additive model of the levels, trends and seasonality of time series, which a booster's trees correct."""

import math
from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from bagboost.engine.matrix.derived_features import check_array_type
from bagboost.engine.matrix.feature_matrix import FeatureMatrix

MAX_TREND_HORIZON = 2.0  # in training periods; after it the trend stays constant
TREND_CENTER = -0.5  # the horizon of the middle of the training period


@dataclass(frozen=True)
class FeatureBins:
    """A numeric feature as the number of `edges` that are below its value."""

    feature: int
    edges: tuple[float, ...]  # increasing


@dataclass(frozen=True)
class TimeAxis:
    """The feature that measures time, and its range in training."""

    feature: int
    start: float
    end: float

    def __post_init__(self) -> None:
        if not 0 < self.end - self.start < math.inf:
            raise ValueError(f"start must be below end, and both finite; got {self.start} and {self.end}.")

    def compute_horizons(self, matrix: FeatureMatrix) -> np.ndarray:
        """Return the time since `end` in training periods: -1 at `start`, and NaN where it is missing."""
        return (matrix.get_column(self.feature).astype(np.float64) - self.end) / (self.end - self.start)


@dataclass(frozen=True)
class TimeBasis:
    """Maps a row's time to a cell and a factor. Without `bins`, there is one cell.

    The factor is 1, or the centered horizon if `is_trend`. It is 0 where a feature is missing.
    """

    bins: tuple[FeatureBins, ...] = ()  # of features of one table column; a cell is a bin of each
    is_trend: bool = False

    @property
    def n_cells(self) -> int:
        return math.prod(len(bins.edges) + 1 for bins in self.bins)


class SeriesInputs:
    """The series codes, cells and factors of some rows, each computed once."""

    def __init__(self, matrix: FeatureMatrix, axis: TimeAxis, damping: float = 1.0) -> None:
        self.matrix = matrix
        self._axis = axis
        self._damping = damping
        self._codes: dict[int | None, np.ndarray] = {None: np.zeros(matrix.n_rows, np.int64)}
        self._bases: dict[TimeBasis, tuple[np.ndarray, np.ndarray]] = {}

    def get_codes(self, id_feature: int | None) -> np.ndarray:
        """Return each row's series: its category code, or 0 if `id_feature` is None."""
        if id_feature is not None and id_feature not in self._codes:
            self._codes[id_feature] = self.matrix.get_column(id_feature).astype(np.int64)
        return self._codes[id_feature]

    def get_cells_and_factors(self, basis: TimeBasis) -> tuple[np.ndarray, np.ndarray]:
        if basis not in self._bases:
            self._bases[basis] = self._evaluate_basis(basis)
        return self._bases[basis]

    def _evaluate_basis(self, basis: TimeBasis) -> tuple[np.ndarray, np.ndarray]:
        cells = self.get_codes(None)
        factors = np.ones(self.matrix.n_rows)
        if basis.is_trend:
            horizons = self._axis.compute_horizons(self.matrix).clip(-1, MAX_TREND_HORIZON)
            factors = np.minimum(horizons, self._damping * horizons) - TREND_CENTER
            factors[np.isnan(factors)] = 0
        for bins in basis.bins:
            values = self.matrix.get_column(bins.feature).astype(np.float64)
            cells = cells * (len(bins.edges) + 1) + np.searchsorted(bins.edges, values)
            factors[np.isnan(values)] = 0
        return cells, factors


@dataclass(frozen=True, eq=False)
class SeriesTerm:
    """Adds `table[series, cell] * factor` to a row's score."""

    id_feature: int | None  # the categorical feature that identifies a series; None for the whole table
    basis: TimeBasis
    table: np.ndarray  # [series, cell]
    # The distribution of the training rows, which is the background of Shapley values:
    series_frequencies: np.ndarray  # [series]
    cell_means: np.ndarray  # [cell]; the mean of the factor times the cell's indicator

    def __post_init__(self) -> None:
        check_array_type("table", self.table, np.float64, ndim=2)
        expected_shape = (len(self.series_frequencies), self.basis.n_cells)
        if self.table.shape != expected_shape or self.cell_means.shape != expected_shape[1:]:
            raise ValueError(
                f"table must have shape {expected_shape}, and cell_means {expected_shape[1:]}; "
                f"got {self.table.shape} and {self.cell_means.shape}."
            )

    def predict_scores(self, inputs: SeriesInputs) -> np.ndarray:
        cells, factors = inputs.get_cells_and_factors(self.basis)
        return self.table[inputs.get_codes(self.id_feature), cells] * factors


@dataclass(frozen=True, eq=False)
class SeriesModel:
    """A sum of terms, each of which reads at most one categorical column and one column of time."""

    axis: TimeAxis
    terms: tuple[SeriesTerm, ...]
    damping: float = 1.0  # the fraction of the trends' slopes that continues after `axis.end`
    error_growth: float = 0.0  # the relative increase in the absolute error per unit of horizon
    tree_variance: float = 0.0  # of the scores of the booster's trees on the training rows

    def create_inputs(self, matrix: FeatureMatrix) -> SeriesInputs:
        return SeriesInputs(matrix, self.axis, self.damping)

    def get_time_feature(self, term: SeriesTerm) -> int:
        """Return a feature of the column that the basis of `term` reads."""
        return term.basis.bins[0].feature if term.basis.bins else self.axis.feature

    def predict_scores(self, matrix: FeatureMatrix) -> np.ndarray:
        """Return the sum of the terms, as [row]."""
        inputs = self.create_inputs(matrix)
        scores = np.zeros(matrix.n_rows)
        for term in self.terms:
            scores += term.predict_scores(inputs)
        return scores

    def predict_row_score(self, row_features: np.ndarray) -> float:
        """Return `predict_scores` for one encoded row. On scalars, Python is faster than NumPy."""
        values = row_features.tolist()
        horizon = (values[self.axis.feature] - self.axis.end) / (self.axis.end - self.axis.start)
        horizon = min(max(horizon, -1), MAX_TREND_HORIZON)
        trend = 0.0 if math.isnan(horizon) else min(horizon, self.damping * horizon) - TREND_CENTER
        score = 0.0
        for term in self.terms:
            factor = trend if term.basis.is_trend else 1.0
            cell = 0
            for bins in term.basis.bins:
                value = values[bins.feature]
                cell = cell * (len(bins.edges) + 1) + bisect_left(bins.edges, value)
                if math.isnan(value):
                    factor = 0.0
            code = 0 if term.id_feature is None else int(values[term.id_feature])
            score += term.table.item(code, cell) * factor
        return score

    def compute_error_factors(self, matrix: FeatureMatrix) -> np.ndarray:
        """Return each row's expected error relative to that of the held-out predictions, as [row]."""
        horizons = np.nan_to_num(self.axis.compute_horizons(matrix), posinf=0).clip(min=0)
        return 1 + self.error_growth * horizons

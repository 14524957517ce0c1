"""Fit a series model: levels, trends and seasons before its trees, recent levels after them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.model.tree_ensemble import TreeEnsemble
from bagboost.engine.parallel.collective import Partitioned, count_nonzero, partition_op
from bagboost.engine.parallel.exact_reductions import compute_exact_sums
from bagboost.engine.parallel.thread_pool import ThreadPool
from bagboost.models.booster import Booster
from bagboost.models.series_model import FeatureBins, SeriesModel, SeriesTerm, TimeAxis, TimeBasis
from bagboost.objectives import Objective
from bagboost.training.boosting.params import BoostingParams
from bagboost.training.boosting.train_booster import BoosterContext, train_booster
from bagboost.training.series.backfitting import INTERCEPT_BASIS, INTERCEPT_KEY, Backfitter, TermKey
from bagboost.training.series.layout import SeriesLayout
from bagboost.training.splitters import Fold
from bagboost.training.training_set import TrainingSet

_N_PASSES = 5
_N_ADJUSTMENT_PASSES = 3
_N_INTERCEPT_PASSES = 8  # with a nonlinear link, whose steps are bounded
_N_SCREENING_PASSES = 2  # in which an insignificant term is tried again
_N_NONLINEAR_LEVEL_PASSES = 2
_MIN_Z_SCORE = 2.0
_MIN_ROWS_PER_CELL = 1.5  # of a term of each series
_MAX_PERIODS = 48
_MIN_ROWS_PER_PERIOD = 4
_TREND_BASIS = TimeBasis(is_trend=True)


@dataclass(frozen=True)
class SeriesTrainer:
    """Fits series models to the rows of a `train_mask`, or to all rows if that is None."""

    training_set: TrainingSet
    layout: SeriesLayout
    probe_params: BoostingParams  # of a short fit
    context: BoosterContext
    damping: float = 0.5  # as in `SeriesModel`
    # A recent level is a weighted mean of exponential smoothers. The keys are in training periods.
    half_life_weights: Mapping[float, float] = field(default_factory=dict)
    excluded_features: tuple[int, ...] = ()  # that the trees must not use

    @property
    def objective(self) -> Objective:
        return self.probe_params.objective

    def with_thread_pool(self, thread_pool: ThreadPool) -> Self:
        return replace(self, context=replace(self.context, thread_pool=thread_pool))

    def fit_init_model(self, train_mask: Partitioned[np.ndarray] | None = None) -> Booster | None:
        """Return a booster without trees to boost from; None if the rows have only one time."""
        booster = self.fit_series(train_mask, adjusts_for_covariates=True)
        if booster is None or train_mask is None:
            return booster
        # Otherwise early stopping would reward trees for drift that the recent levels remove anyway.
        return self.add_local_levels(booster, train_mask)

    def fit_series(
        self, train_mask: Partitioned[np.ndarray] | None, adjusts_for_covariates: bool
    ) -> Booster | None:
        """Return the result of `fit_init_model` without local levels."""
        weights = self._get_weights(train_mask)
        collective, matrix, _ = self.training_set.features.matrix
        time_feature = self.layout.time_features[0]
        negated_start, end = collective.reduce_max(find_time_range, matrix, time_feature, weights).tolist()
        if not 0 < end + negated_start < math.inf:
            return None
        axis = TimeAxis(time_feature, -negated_start, end)
        fitter = self._create_backfitter(axis, weights)
        for _ in range(0 if fitter.is_linear else _N_INTERCEPT_PASSES):
            fitter.start_pass()
            fitter.update_intercept()
        keys = self._list_term_keys(collective.reduce_sum(count_nonzero, weights))
        _run_passes(fitter, keys, _N_PASSES)
        booster = self._create_booster(fitter, axis, weights)
        if not adjusts_for_covariates or not self.layout.has_covariates:
            return booster

        # The effects of the other features are noise to the series model, until a short fit removes them.
        params = replace(self.probe_params, excluded_features=self.layout.time_features)
        fold = None if train_mask is None else Fold(train_mask, train_mask)
        probe = train_booster(self.training_set, params, self.context, fold, booster).booster
        trees = replace(probe, series=None, init_score=np.zeros(probe.n_outputs))
        fitter.add_scores(collective.map(predict_mean_scores, trees, matrix, self.context.thread_pool))
        _run_passes(fitter, keys, _N_ADJUSTMENT_PASSES)
        return self._create_booster(fitter, axis, weights)

    def _create_booster(
        self, fitter: Backfitter, axis: TimeAxis, weights: Partitioned[np.ndarray]
    ) -> Booster:
        n_outputs = self.objective.n_outputs
        init_score = np.full(n_outputs, fitter.tables[INTERCEPT_KEY].item())
        terms = tuple(fitter.create_term(*item) for item in fitter.tables.items() if item[0] != INTERCEPT_KEY)
        terms = tuple(
            _fill_unseen_cells(term) if term.basis in self.layout.ambiguous_seasons else term
            for term in terms
        )
        series = SeriesModel(axis, terms, self.damping)
        if self.objective.leaf_quantiles:
            init_score = self._compute_residual_quantiles(series, weights)
        scaler = self.training_set.target_scaler
        trees = TreeEnsemble.from_binned_trees([], [], [], n_outputs)
        return Booster(
            trees, init_score, self.objective.link.name, scaler.center, scaler.scale, series=series
        )

    def add_local_levels(
        self, booster: Booster, train_mask: Partitioned[np.ndarray] | None = None
    ) -> Booster:
        """Return `booster` with local levels for the drift in its residuals. They replace earlier ones."""
        if booster.series is None:
            return booster
        collective, matrix, _ = self.training_set.features.matrix
        series = _remove_local_levels(booster.series)
        booster = replace(booster, series=series)
        scores = collective.map(predict_mean_scores, booster, matrix, self.context.thread_pool)
        terms = self.fit_recent_levels(series.axis, scores, train_mask)
        if train_mask is None:  # otherwise only later rows are predicted
            terms += self._fit_past_levels(series.axis, scores)
            moments = collective.map(compute_tree_score_moments, series, matrix, scores)
            mean, mean_square = compute_exact_sums(collective, moments) / collective.n_rows
            series = replace(series, tree_variance=float(max(0, mean_square - mean**2)))
        return replace(booster, series=replace(series, terms=series.terms + terms))

    def fit_recent_levels(
        self, axis: TimeAxis, scores: Partitioned[np.ndarray], train_mask: Partitioned[np.ndarray] | None
    ) -> tuple[SeriesTerm, ...]:
        """Return terms that add each series' recent mean residual after `axis.end`."""
        weights = self._get_weights(train_mask)
        levels: dict[int | None, np.ndarray] = {}
        for half_life, fraction in self.half_life_weights.items():
            fitter = self._create_residual_backfitter(axis, weights, scores)
            for _ in range(1 if fitter.is_linear else _N_NONLINEAR_LEVEL_PASSES):
                fitter.start_pass(half_life)
                for feature in (None, *self.layout.id_features):
                    fitter.update_term(TermKey(feature, INTERCEPT_BASIS))
            for key, table in fitter.tables.items():
                levels[key.id_feature] = levels.get(key.id_feature, 0) + fraction * table
        basis = _create_period_basis(axis, 1)
        return tuple(
            fitter.create_term(TermKey(feature, basis), np.hstack([np.zeros_like(table), table]))
            for feature, table in levels.items()
        )

    def _fit_past_levels(self, axis: TimeAxis, scores: Partitioned[np.ndarray]) -> tuple[SeriesTerm, ...]:
        """Return terms that add each series' mean residual in each period up to `axis.end`."""
        fitter = self._create_residual_backfitter(axis, self._get_weights(None), scores)
        for _ in range(1 if fitter.is_linear else _N_NONLINEAR_LEVEL_PASSES):
            fitter.start_pass()
            for feature in (None, *self.layout.id_features):
                n_periods = self.training_set.n_rows // (self._count_series(feature) * _MIN_ROWS_PER_PERIOD)
                if n_periods > 1:
                    basis = _create_period_basis(axis, min(n_periods, _MAX_PERIODS))
                    fitter.update_term(TermKey(feature, basis), _MIN_Z_SCORE)
        return tuple(fitter.create_term(key, table) for key, table in fitter.tables.items())

    def _create_residual_backfitter(
        self, axis: TimeAxis, weights: Partitioned[np.ndarray], scores: Partitioned[np.ndarray]
    ) -> Backfitter:
        """Remove the mean residual, which is not drift: a quantile or a robust loss differs from the mean."""
        fitter = self._create_backfitter(axis, weights, scores)
        fitter.start_pass()
        fitter.update_intercept()
        del fitter.tables[INTERCEPT_KEY]
        return fitter

    def _list_term_keys(self, n_rows: int) -> list[TermKey]:
        bases = [*self.layout.seasons, _TREND_BASIS]
        keys = [TermKey(None, basis) for basis in bases]
        for basis in [INTERCEPT_BASIS, *bases]:
            for feature in self.layout.id_features:
                if self._count_series(feature) * basis.n_cells * _MIN_ROWS_PER_CELL <= n_rows:
                    keys.append(TermKey(feature, basis))
        return keys

    def _count_series(self, id_feature: int | None) -> int:
        """Return the number of codes, including that of missing values."""
        return (
            1 if id_feature is None else int(self.training_set.features.matrix.n_categories[id_feature]) + 1
        )

    def _get_weights(self, train_mask: Partitioned[np.ndarray] | None) -> Partitioned[np.ndarray]:
        return self.training_set.mask_weights(self.training_set.clipped_weights, train_mask)

    def _create_backfitter(
        self, axis: TimeAxis, weights: Partitioned[np.ndarray], scores: Partitioned[np.ndarray] | None = None
    ) -> Backfitter:
        matrix = self.training_set.features.matrix
        return Backfitter(matrix, axis, self.objective, self.training_set.metadata.y, weights, scores)

    def _compute_residual_quantiles(
        self, series: SeriesModel, weights: Partitioned[np.ndarray]
    ) -> np.ndarray:
        collective, matrix, _ = self.training_set.features.matrix
        residuals = collective.map(
            compute_series_residuals, series, matrix, self.training_set.metadata.y, weights
        )
        n_rows = collective.reduce_sum(count_nonzero, weights)
        ranks = np.rint(np.array(self.objective.leaf_quantiles) * (n_rows - 1))
        return collective.select_order_statistics(residuals, ranks)


def _run_passes(fitter: Backfitter, keys: list[TermKey], n_passes: int) -> None:
    for pass_index in range(n_passes):
        fitter.start_pass()
        fitter.update_intercept()
        significant_keys = [key for key in keys if fitter.update_term(key, _MIN_Z_SCORE)]
        if pass_index + 1 >= _N_SCREENING_PASSES:
            keys = significant_keys
    fitter.update_intercept()


def _create_period_basis(axis: TimeAxis, n_periods: int) -> TimeBasis:
    """Return a basis with a cell for each of `n_periods` equal parts of training, and one for later times."""
    edges = np.linspace(axis.start, axis.end, n_periods + 1)[1:]
    return TimeBasis((FeatureBins(axis.feature, tuple(edges.tolist())),))


def _remove_local_levels(series: SeriesModel) -> SeriesModel:
    """Remove the terms of `_create_period_basis`, the only ones that bin the time feature itself."""
    terms = [
        term for term in series.terms if all(bins.feature != series.axis.feature for bins in term.basis.bins)
    ]
    return replace(series, terms=tuple(terms))


def _fill_unseen_cells(term: SeriesTerm) -> SeriesTerm:
    """Forecast the effects of months without training rows from the last month with some, as AR(1)."""
    cells = np.arange(term.basis.n_cells)
    seen_cells = np.flatnonzero(term.cell_means)
    if not len(seen_cells):
        return term
    predecessors = seen_cells[np.isin((seen_cells + 1) % len(cells), seen_cells)]
    effects = term.table[:, predecessors]
    next_effects = term.table[:, (predecessors + 1) % len(cells)]
    autocorrelation = np.clip(np.sum(effects * next_effects) / (np.sum(effects**2) or 1), 0, 1)
    last_cells = seen_cells[np.searchsorted(seen_cells, cells, "right") - 1]
    decays = autocorrelation ** ((cells - last_cells) % len(cells))
    return replace(term, table=term.table.take(last_cells, axis=1) * decays)


@partition_op
def find_time_range(matrix: FeatureMatrix, feature: int, weights: np.ndarray) -> tuple[float, float]:
    """Return the negated minimum and the maximum of the finite values of `feature` in the weighted rows."""
    values = matrix.get_column(feature).astype(np.float64)
    values = values[(weights > 0) & np.isfinite(values)]
    return -values.min(initial=np.inf), values.max(initial=-np.inf)


@partition_op
def predict_mean_scores(booster: Booster, matrix: FeatureMatrix, thread_pool: ThreadPool) -> np.ndarray:
    """Return each row's raw score, averaged over the outputs if they are several quantiles."""
    return booster.predict_raw(matrix, thread_pool.n_threads).mean(axis=1)


@partition_op
def compute_tree_score_moments(series: SeriesModel, matrix: FeatureMatrix, scores: np.ndarray) -> np.ndarray:
    """Return the first and second powers of `scores` without those of `series`."""
    tree_scores = scores - series.predict_scores(matrix)
    return np.array([tree_scores, tree_scores**2])


@partition_op
def compute_series_residuals(
    series: SeriesModel, matrix: FeatureMatrix, y: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the residuals of the weighted rows, and infinity for the others."""
    return np.where(weights > 0, y[0] - series.predict_scores(matrix), np.inf)

"""Decide by forward validation of short fits whether a series model helps, and how it extrapolates."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from bagboost.engine.binning.bin_mapper import select_sample_rows
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.parallel.collective import get_item
from bagboost.engine.parallel.thread_pool import ThreadPool
from bagboost.models.booster import Booster
from bagboost.models.series_model import SeriesModel, SeriesTerm
from bagboost.training.boosting.params import BoostingOptions, BoostingParams
from bagboost.training.boosting.split_probe import gather_sample
from bagboost.training.boosting.train_booster import BoosterContext, train_booster
from bagboost.training.series.backfitting import SUPPORTED_LINKS
from bagboost.training.series.layout import SeriesLayout, find_series_layout
from bagboost.training.series.series_trainer import SeriesTrainer, predict_mean_scores
from bagboost.training.splitters import Fold, make_folds
from bagboost.training.training_set import TrainingSet

_SEED_STREAM = -3
_MAX_SAMPLE_ROWS = 100_000
_MAX_SAMPLE_CELLS = 10_000_000
_N_FOLDS = 3
_N_BLOCKS_PER_FOLD = 6
_HALF_LIVES = (math.inf, 0.2, 0.05, 0.015, 0.004)
_DAMPINGS = (0.0, 0.5, 1.0)
_MIN_Z_SCORE = 2.0
_MIN_LIKELIHOOD = 0.1  # relative to that of the best half-life and damping


def select_series_trainer(
    training_set: TrainingSet, options: BoostingOptions, seed: int, thread_pool: ThreadPool
) -> SeriesTrainer | None:
    """Return the trainer whose models predict later rows best; None if trees alone are clearly better."""
    context = BoosterContext(seed, thread_pool).with_seed_stream(_SEED_STREAM)
    trainer = _create_trainer(training_set, options, context)
    if trainer is None:
        return None
    sample = _gather_timed_sample(training_set)
    params = options.to_probe_params(sample.n_rows, sample.features.matrix.n_features)
    folds = make_folds(
        sample.n_rows, _N_FOLDS, context.seed, None, sample.metadata.groups, sample.metadata.time
    )
    evaluator = _ForwardEvaluator(sample, params, context, folds)
    trainer = replace(trainer, training_set=sample)
    best = evaluator.evaluate(trainer)
    if best is None:
        return None

    layout = trainer.layout
    if layout.ambiguous_seasons:
        seasons = tuple(season for season in layout.seasons if season not in layout.ambiguous_seasons)
        best = evaluator.choose(best, replace(trainer, layout=replace(layout, seasons=seasons)))
    # Trees extrapolate time with their last leaf, so they get it only if that is clearly better.
    assert best.trainer is not None
    best = evaluator.choose(best, replace(best.trainer, excluded_features=()))
    trainer = evaluator.choose(best, None).trainer
    return None if trainer is None else replace(trainer, training_set=training_set)


def _gather_timed_sample(training_set: TrainingSet) -> TrainingSet:
    """Return a sample in this process, which bounds the cost of the short fits and their round trips."""
    collective, _, n_categories = training_set.features.matrix
    size = min(_MAX_SAMPLE_ROWS, _MAX_SAMPLE_CELLS // len(n_categories))
    rows = collective.map(select_sample_rows, collective.row_indices, collective.n_rows, size)
    sample = gather_sample(training_set, rows)
    time = np.concatenate(collective.gather(get_item, training_set.metadata.time, rows))
    return replace(sample, metadata=replace(sample.metadata, time=time))


def _create_trainer(
    training_set: TrainingSet, options: BoostingOptions, context: BoosterContext
) -> SeriesTrainer | None:
    """Return None if the rows, the objective or the constraints rule out a series model."""
    objective = options.objective
    time = training_set.metadata.time
    is_supported = (
        objective.link.name in SUPPORTED_LINKS
        and objective.n_target_columns == 1
        and objective.has_pointwise_loss
        and options.interactions is None
    )
    if time is None or training_set.collective.is_private or not is_supported:
        return None
    layout = find_series_layout(training_set.features.matrix, time, options.date_features)
    if layout is None or (options.monotonic is not None and options.monotonic[layout.numeric_features].any()):
        return None
    params = options.to_probe_params(training_set.n_rows, training_set.features.matrix.n_features)
    return SeriesTrainer(training_set, layout, params, context, excluded_features=layout.time_features)


class _Candidate(NamedTuple):
    trainer: SeriesTrainer | None  # None for trees alone
    losses: np.ndarray  # summed over the validation rows of each block of time


@dataclass(frozen=True)
class _ForwardEvaluator:
    """Compares trainers by the losses of short fits on `folds`."""

    training_set: TrainingSet  # in this process
    params: BoostingParams
    context: BoosterContext
    folds: list[Fold]
    _init_models: dict[SeriesLayout, list[Booster | None]] = field(default_factory=dict)

    def choose(self, best: _Candidate, alternative: SeriesTrainer | None) -> _Candidate:
        """Return `best`, unless the loss of `alternative` is significantly lower.

        The errors of neighboring rows are correlated, so the units of the paired test are blocks of time.
        """
        candidate = self.evaluate(alternative)
        if candidate is None:
            return best
        return candidate if _compute_z_scores(best.losses - candidate.losses) > _MIN_Z_SCORE else best

    def evaluate(self, trainer: SeriesTrainer | None) -> _Candidate | None:
        """Return `trainer` with its half-lives and damping; None if the folds have too few times."""
        if trainer is None:
            return _Candidate(
                None, np.hstack([self._compute_losses(None, fold, None)[0] for fold in self.folds])
            )
        if trainer.layout not in self._init_models:
            self._init_models[trainer.layout] = [
                trainer.fit_series(fold.train, adjusts_for_covariates=False) for fold in self.folds
            ]
        init_models = self._init_models[trainer.layout]
        if not self.folds or None in init_models:
            return None
        losses = np.hstack(list(map(partial(self._compute_losses, trainer), self.folds, init_models)))
        # Few folds cannot single out one setting, so all that are not clearly worse are averaged.
        best_losses = losses[np.argmin(losses.sum(axis=1))]
        likelihoods = np.exp(-(_compute_z_scores(losses - best_losses) ** 2) / 2)
        likelihoods[likelihoods < _MIN_LIKELIHOOD] = 0
        weights = likelihoods.reshape(len(_HALF_LIVES), len(_DAMPINGS)) / likelihoods.sum()
        pairs = zip(_HALF_LIVES, weights.sum(axis=1).tolist(), strict=True)
        half_life_weights = {half_life: weight for half_life, weight in pairs if weight > 0}
        damping = float(np.sum(weights * _DAMPINGS))
        return _Candidate(replace(trainer, half_life_weights=half_life_weights, damping=damping), best_losses)

    def _compute_losses(
        self, trainer: SeriesTrainer | None, fold: Fold, init_model: Booster | None
    ) -> np.ndarray:
        """Boost from `init_model`, and return the validation loss as [half-life and damping, block]."""
        matrix = self.training_set.features.matrix.handle
        params = replace(self.params, excluded_features=() if trainer is None else trainer.excluded_features)
        result = train_booster(self.training_set, params, self.context, fold, init_model)
        booster = result.booster.truncate_iterations(result.best_iteration)
        local_levels = []
        if trainer is not None and booster.series is not None:
            scores = predict_mean_scores(booster, matrix, self.context.thread_pool)
            for half_life in _HALF_LIVES:
                smoother = replace(trainer, half_life_weights={half_life: 1.0})
                local_levels.append(smoother.fit_recent_levels(booster.series.axis, scores, fold.train))
        metadata = self.training_set.metadata
        assert metadata.time is not None
        rows = np.flatnonzero(fold.validation)
        time = metadata.time[rows]
        blocks = (time - time.min()) * _N_BLOCKS_PER_FOLD // (np.ptp(time) + 1)
        weights = self.training_set.clipped_weights[rows]
        losses = [
            params.objective.compute_pointwise_loss(scores, metadata.y[:, rows])
            for scores in _list_candidate_scores(booster, local_levels, matrix.take_rows(rows))
        ]
        return np.array([np.bincount(blocks, weights * values, _N_BLOCKS_PER_FOLD) for values in losses])


def _compute_z_scores(differences: np.ndarray) -> np.ndarray:
    """Return the sums along the last axis over their standard errors if their expected value is 0."""
    standard_errors = np.sqrt(np.sum(differences**2, axis=-1))
    return differences.sum(axis=-1) / np.where(standard_errors > 0, standard_errors, 1)


def _list_candidate_scores(
    booster: Booster, local_levels: list[tuple[SeriesTerm, ...]], matrix: FeatureMatrix
) -> list[np.ndarray]:
    """Return the scores [output, row] for each pair of `local_levels` and a damping, or of trees alone."""
    tree_scores = replace(booster, series=None).predict_raw(matrix).T
    if (series := booster.series) is None:
        return [tree_scores]
    levels = [SeriesModel(series.axis, terms).predict_scores(matrix) for terms in local_levels]
    trends = [replace(series, damping=damping).predict_scores(matrix) for damping in _DAMPINGS]
    return [tree_scores + level + trend for level, trend in product(levels, trends)]

"""The algorithm of `BagBoost*`: one early-stopped booster per fold, screened and averaged."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from bagboost.callbacks import CallbackList, NestedCallback
from bagboost.data.dataset import Dataset
from bagboost.data.target_scaling import compute_target_range
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.numeric.random import derive_seed
from bagboost.engine.parallel.collective import Partitioned, PartitionedMatrix, partition_op
from bagboost.engine.parallel.thread_pool import ThreadPool, split_range
from bagboost.metrics import HeldOutScore
from bagboost.models.booster import AveragedBooster, Booster
from bagboost.parallel.fit_context import FitContext
from bagboost.training.boosting.checkpoint import CheckpointFile
from bagboost.training.boosting.group_leakage import check_identifier_features
from bagboost.training.boosting.intercept_correction import compute_intercept_shift
from bagboost.training.boosting.params import BoostingOptions, BoostingParams
from bagboost.training.boosting.presets import (
    PROBE_ITERATIONS,
    PROBE_PRESET,
    AutoParams,
    choose_bag_count,
    select_presets,
)
from bagboost.training.boosting.train_booster import (
    BoosterContext,
    BoostingResult,
    bin_dataset,
    train_booster,
)
from bagboost.training.series.drift import TimeDrift, detect_time_drift
from bagboost.training.series.error_growth import estimate_error_growth
from bagboost.training.series.selection import select_series_trainer
from bagboost.training.series.series_trainer import SeriesTrainer
from bagboost.training.splitters import Fold, make_folds
from bagboost.training.training_set import TrainingSet

# The seed stream of a booster is the index of its fold.
_REFIT_FOLD_SEED_STREAM = -1
_PROBE_SEED_STREAM = -2

_CONSENSUS_FACTOR = 1.3  # averaging removes variance, so the mean is best later than any one booster
_MAX_TIME_FOLDS = 4  # more would validate only on the nearest future
_OOF_BATCH_SIZE = 1 << 22  # feature values, which are copied to be predicted


class SelectedBooster(NamedTuple):
    result: BoostingResult
    n_iterations: int  # to keep


@dataclass(frozen=True)
class BagBoostResult:
    model: AveragedBooster
    auto_params: list[AutoParams]  # of each of `model.boosters`
    validation_curves: list[np.ndarray]  # likewise
    rejected_indices: list[int]  # of the folds whose boosters are not in `model`
    lacks_signal: bool  # all boosters were rejected although the target is not constant
    oof_predictions: Partitioned[np.ndarray]  # [row, class or output]; NaN for a row in no validation fold
    oof_score: HeldOutScore
    time_drift: TimeDrift | None


@dataclass(frozen=True)
class BagBoostTrainer:
    """Trains the boosters in parallel. When a callback stops training, no further booster starts."""

    options: BoostingOptions
    context: FitContext
    n_bags: int | Literal["auto"] = "auto"
    checkpoint_file: CheckpointFile | None = None

    def train(self, dataset: Dataset[PartitionedMatrix]) -> BagBoostResult:
        options = self.options
        y, target_scaler, is_inlier = options.objective.encode_targets(dataset)
        if self.checkpoint_file is not None:
            self.checkpoint_file.bind_to_fit(dataset, y)
        has_time = dataset.time is not None
        n_bags = choose_bag_count(dataset.n_rows, has_time) if isinstance(self.n_bags, str) else self.n_bags
        folds = self._make_folds(dataset, min(n_bags, _MAX_TIME_FOLDS) if has_time else n_bags)
        probe_auto_params = options.resolve_auto_params(PROBE_PRESET, dataset.n_rows)
        probe_params = options.to_boosting_params(probe_auto_params, dataset.X.n_features)
        n_boosters = len(folds) + n_bags if has_time else len(folds)

        with (
            self.context.create_thread_pool(dataset.collective) as thread_pool,
            self.context.track_iterations(n_boosters, "members") as callbacks,
        ):
            max_bins = probe_auto_params.max_bins
            binned = bin_dataset(
                dataset, probe_params, max_bins, options.has_auto_max_bins, thread_pool, len(folds)
            )
            training_set = TrainingSet.from_dataset(binned, y, target_scaler, is_inlier)
            context = BoosterContext(self.context.seed, thread_pool, checkpoint_file=self.checkpoint_file)

            signal_strength = _measure_signal_strength(training_set, probe_params, context, folds)
            presets = select_presets(n_bags, signal_strength)
            auto_params = [options.resolve_auto_params(preset, dataset.n_rows) for preset in presets]
            params = [options.to_boosting_params(values, dataset.X.n_features) for values in auto_params]

            series_trainer = select_series_trainer(training_set, options, context.seed, thread_pool)
            init_model = None
            if series_trainer is not None:
                init_model = series_trainer.fit_init_model()
                excluded_features = series_trainer.excluded_features
                params = [replace(values, excluded_features=excluded_features) for values in params]

            train_boosters = partial(self._train_boosters, training_set, context, callbacks)
            results = train_boosters(folds, params, series_trainer=series_trainer)
            selected = _select_boosters(results)
            n_candidates = len(results)
            if dataset.time is not None and not callbacks.is_stop_requested:
                # Time-ordered folds never train on the newest rows, so they only choose the iterations.
                min_iterations = _find_best_common_iteration(results) if selected else 0
                refit_params = [_to_refit_params(values, min_iterations) for values in params]
                refit_results = train_boosters(
                    self._make_refit_folds(dataset, n_bags), refit_params, init_model
                )
                selected = _select_refitted_boosters(refit_results, min_iterations)
                n_candidates = len(refit_results)

            model = _average_boosters(selected, training_set, params[0], context, init_model)
            fold_boosters = _truncate_to_consensus(results)
            if series_trainer is not None:
                train_masks = [fold.train for fold in folds]
                fold_boosters = list(map(series_trainer.add_local_levels, fold_boosters, train_masks))
                series = series_trainer.add_local_levels(model.merged).series
                if series is not None and not dataset.n_classes:
                    series = replace(
                        series,
                        error_growth=estimate_error_growth(dataset.X, y, fold_boosters, folds, is_inlier),
                    )
                model = model.with_series(series)
            shift = compute_intercept_shift(model.merged, training_set, options.objective, thread_pool)
            model = model.shift_intercept(shift)
            if not has_time:  # otherwise they are not the model's boosters
                fold_boosters = [booster.shift_intercept(shift) for booster in fold_boosters]
            oof_predictions = self._predict_validation_folds(dataset, fold_boosters, folds, thread_pool)
            oof_score = options.objective.default_metric.evaluate_partitions(
                dataset.collective, y, oof_predictions, dataset.weights, dataset.n_classes
            )
        check_identifier_features(training_set, options)
        return BagBoostResult(
            model=model,
            auto_params=[auto_params[fold_index] for fold_index in selected],
            validation_curves=[booster.result.validation_curve for booster in selected.values()],
            rejected_indices=[fold_index for fold_index in range(n_candidates) if fold_index not in selected],
            lacks_signal=not selected and init_model is None and _has_varying_target(training_set),
            oof_predictions=oof_predictions,
            oof_score=oof_score,
            time_drift=detect_time_drift(training_set, options),
        )

    def _make_folds(self, dataset: Dataset[PartitionedMatrix], n_bags: int) -> list[Fold]:
        folds = make_folds(
            dataset.collective, n_bags, self.context.seed, dataset.strata, dataset.groups, dataset.time
        )
        if not folds and (dataset.groups is not None or dataset.time is not None):
            raise ValueError(
                "No rows can be held out: that needs at least two values of groups, and of time. "
                "Check those arguments, or omit them."
            )
        return folds

    def _make_refit_folds(self, dataset: Dataset[PartitionedMatrix], n_bags: int) -> list[Fold]:
        """Return folds that ignore `time`."""
        seed = derive_seed(self.context.seed, _REFIT_FOLD_SEED_STREAM)
        return make_folds(dataset.collective, n_bags, seed, dataset.strata, dataset.groups)

    def _train_boosters(
        self,
        training_set: TrainingSet,
        context: BoosterContext,
        callbacks: CallbackList,
        folds: list[Fold],
        params: list[BoostingParams],
        init_model: Booster | None = None,
        series_trainer: SeriesTrainer | None = None,
    ) -> list[BoostingResult]:
        """Return the result of each fold, or of the first few if a callback stops training.

        Boosting starts from `init_model`, or from the model that `series_trainer` fits to each fold.
        """
        n_shards = len(training_set.features.shard_ranges) if training_set.collective.is_local else 1
        threads_per_booster = max(n_shards, context.thread_pool.n_threads // max(1, len(folds)))

        def train_fold(fold_index: int) -> BoostingResult | None:
            if fold_index > 0 and callbacks.is_stop_requested:
                return None
            with ThreadPool(threads_per_booster, context.thread_pool) as thread_pool:
                fold_context = replace(
                    context.with_seed_stream(fold_index),
                    thread_pool=thread_pool,
                    callback=NestedCallback(callbacks),
                )
                fold = folds[fold_index]
                fold_model = init_model
                if series_trainer is not None:
                    fold_model = series_trainer.with_thread_pool(thread_pool).fit_init_model(fold.train)
                return train_booster(training_set, params[fold_index], fold_context, fold, fold_model)

        results = self.context.executor.map(
            train_fold, range(len(folds)), callbacks.finish_iteration, thread_pool=context.thread_pool
        )
        leading_results = []
        for result in results:
            if result is None:
                break
            leading_results.append(result)
        return leading_results

    def _predict_validation_folds(
        self,
        dataset: Dataset[PartitionedMatrix],
        boosters: list[Booster],
        folds: list[Fold],
        thread_pool: ThreadPool,
    ) -> Partitioned[np.ndarray]:
        sized_boosters = [(booster, booster.n_iterations) for booster in boosters]
        n_columns = dataset.n_classes or self.options.objective.n_outputs
        masks = [fold.validation for fold in folds[: len(boosters)]]
        return dataset.collective.map(
            predict_out_of_fold, dataset.X.handle, n_columns, thread_pool, sized_boosters, *masks
        )


def _measure_signal_strength(
    training_set: TrainingSet, params: BoostingParams, context: BoosterContext, folds: list[Fold]
) -> float:
    """Return the decrease in validation loss of a short fit, times the number of rows."""
    if not folds:
        return 0.0
    params = replace(params, n_iterations=min(params.n_iterations, PROBE_ITERATIONS), projections=None)
    result = train_booster(training_set, params, context.with_seed_stream(_PROBE_SEED_STREAM), folds[-1])
    return -float(result.validation_curve.min()) * training_set.n_rows


def _compute_consensus_iterations(results: list[BoostingResult]) -> list[int]:
    """Return, for each booster, a little more than the median of the other boosters' best iterations.

    Its validation loss at its own best iteration has an optimistic bias. A single booster gets its last.
    """
    if len(results) < 2:
        return [result.n_iterations for result in results]
    best_iterations = np.array([result.best_iteration for result in results])
    return [
        min(result.n_iterations, round(_CONSENSUS_FACTOR * np.median(np.delete(best_iterations, index))))
        for index, result in enumerate(results)
    ]


def _truncate_to_consensus(results: list[BoostingResult]) -> list[Booster]:
    """Return every booster, rejected or not, at an iteration that its own fold did not choose."""
    iterations = _compute_consensus_iterations(results)
    return [
        result.booster.truncate_iterations(count) for result, count in zip(results, iterations, strict=True)
    ]


def _select_boosters(results: list[BoostingResult]) -> dict[int, SelectedBooster]:
    """Return, by fold index, the boosters that beat the constant baseline at their consensus iteration."""
    selected = {}
    for fold_index, consensus_iteration in enumerate(_compute_consensus_iterations(results)):
        result = results[fold_index]
        if result.validation_curve[consensus_iteration] < 0:
            # The best iteration on a small fold is noisy, so the other folds bound it.
            n_iterations = np.clip(result.best_iteration, consensus_iteration, 3 * consensus_iteration + 5)
            selected[fold_index] = SelectedBooster(result, int(n_iterations))
    return selected


def _find_best_common_iteration(results: list[BoostingResult]) -> int:
    """Return the iteration of least total validation loss. A stopped booster keeps its last loss."""
    length = max(len(result.validation_curve) for result in results)
    curves = [
        np.pad(result.validation_curve, (0, length - len(result.validation_curve)), "edge")
        for result in results
    ]
    return int(np.argmin(np.sum(curves, axis=0)))


def _to_refit_params(params: BoostingParams, min_iterations: int) -> BoostingParams:
    """Time-ordered folds cannot detect drift in the newest rows, so a refit may run a little longer."""
    n_iterations = max(min_iterations, params.convergence_iterations)
    return replace(params, n_iterations=n_iterations, n_iter_no_change=None)


def _select_refitted_boosters(
    results: list[BoostingResult], min_iterations: int
) -> dict[int, SelectedBooster]:
    """Keep all boosters if the time-ordered folds found a signal; otherwise screen them again."""
    if min_iterations == 0:
        return _select_boosters(results)
    return {
        # A callback may have stopped the booster before `min_iterations`.
        fold_index: SelectedBooster(
            result, min(max(min_iterations, result.best_iteration), result.n_iterations)
        )
        for fold_index, result in enumerate(results)
    }


def _average_boosters(
    selected: dict[int, SelectedBooster],
    training_set: TrainingSet,
    params: BoostingParams,
    context: BoosterContext,
    init_model: Booster | None,
) -> AveragedBooster:
    """Return the mean of the selected boosters or, if there are none, `init_model` or the best constant."""
    if not selected:
        constant = init_model or train_booster(training_set, replace(params, n_iterations=0), context).booster
        return AveragedBooster([], fallback=constant)
    return AveragedBooster(
        [result.booster.truncate_iterations(n_iterations) for result, n_iterations in selected.values()]
    )


def _has_varying_target(training_set: TrainingSet) -> bool:
    minima, maxima = compute_target_range(training_set.collective, training_set.metadata.y)
    return bool((minima < maxima).any())


@partition_op
def predict_out_of_fold(
    matrix: FeatureMatrix,
    n_columns: int,
    thread_pool: ThreadPool,
    boosters: list[tuple[Booster, int]],
    *validation_masks: np.ndarray,
) -> np.ndarray:
    """Return the predictions of each `(booster, n_iterations)` for its mask; NaN for a row in no mask."""
    predictions = np.full((matrix.n_rows, n_columns), np.nan)
    for (booster, n_iterations), mask in zip(boosters, validation_masks, strict=True):
        rows = np.flatnonzero(mask)
        n_batches = 1 + len(rows) * len(matrix.views) // _OOF_BATCH_SIZE
        for start, stop in split_range(len(rows), n_batches):
            batch = rows[start:stop]
            raw_scores = booster.predict_raw(matrix.take_rows(batch), thread_pool.n_threads, n_iterations)
            predictions[batch] = booster.apply_link(raw_scores)
    return predictions

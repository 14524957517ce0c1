"""The algorithm of `GradientBoosting*`: one booster, with early stopping, a refit and warm starts."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from bagboost.callbacks import TrainingCallback
from bagboost.data.dataset import Dataset
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.model.tree_ensemble import TreeEnsemble
from bagboost.engine.parallel.collective import Partitioned, PartitionedMatrix, count_nonzero
from bagboost.models.booster import Booster
from bagboost.objectives import TargetScaler
from bagboost.parallel.fit_context import FitContext
from bagboost.training.boosting.checkpoint import CheckpointFile, digest_rows
from bagboost.training.boosting.group_leakage import check_identifier_features
from bagboost.training.boosting.intercept_correction import compute_intercept_shift
from bagboost.training.boosting.params import BoostingOptions, BoostingParams
from bagboost.training.boosting.presets import FIXED_ITERATIONS_PRESET, SINGLE_MODEL_PRESET
from bagboost.training.boosting.train_booster import BoosterContext, bin_dataset, train_booster
from bagboost.training.series.drift import TimeDrift, detect_time_drift
from bagboost.training.series.selection import select_series_trainer
from bagboost.training.splitters import Fold, make_validation_split
from bagboost.training.training_set import TrainingSet, ValidationSet

_BOOSTER_SEED_STREAM = 0
_MIN_VALIDATION_ROWS = 10
_MAX_REFIT_ROWS = 50_000  # with fewer rows, the validation rows are worth a second fit
_DRIFT_VALIDATION_FRACTION = 0.25


class GradientBoostingResult(NamedTuple):
    booster: Booster  # including the trees of the initial model
    validation_curve: np.ndarray | None  # None without validation rows
    max_iterations: int  # the resolved value of n_estimators
    time_drift: TimeDrift | None


@dataclass(frozen=True)
class GradientBoostingTrainer:
    """Trains one booster, continuing from `init_model` if there is one."""

    options: BoostingOptions
    context: FitContext
    early_stopping: bool | Literal["auto"] = "auto"
    validation_fraction: float = 0.1
    init_model: Booster | None = None
    checkpoint_file: CheckpointFile | None = None

    @property
    def _n_initial_iterations(self) -> int:
        return 0 if self.init_model is None else self.init_model.n_iterations

    def train(
        self, dataset: Dataset[PartitionedMatrix], validation_dataset: Dataset[FeatureMatrix] | None = None
    ) -> GradientBoostingResult:
        """Train on `dataset`. Early stopping uses `validation_dataset`, or else a split of `dataset`."""
        options = self.options
        y, target_scaler, is_inlier = options.objective.encode_targets(dataset)
        if self.init_model is not None:
            self._check_init_model(self.init_model, target_scaler)
            target_scaler = TargetScaler(self.init_model.center, self.init_model.scale)
        validation_set = None
        if validation_dataset is not None:
            validation_set = ValidationSet.from_dataset(validation_dataset, options.objective, target_scaler)
        self._bind_checkpoint_file(dataset, y, validation_set)

        validation, stops_early = self._choose_validation(dataset, validation_set)
        params, max_bins = self._resolve_params(dataset, stops_early)
        n_expected_iterations = None if stops_early else params.n_iterations - self._n_initial_iterations
        with (
            self.context.create_thread_pool(dataset.collective) as thread_pool,
            self.context.track_iterations(n_expected_iterations, "rounds") as callbacks,
        ):
            binned = bin_dataset(dataset, params, max_bins, options.has_auto_max_bins, thread_pool)
            training_set = TrainingSet.from_dataset(binned, y, target_scaler, is_inlier)
            context = BoosterContext(self.context.seed, thread_pool, callbacks, self.checkpoint_file)
            context = context.with_seed_stream(_BOOSTER_SEED_STREAM)
            init_model = self.init_model
            series_trainer = None
            if init_model is None:
                series_trainer = select_series_trainer(training_set, options, context.seed, thread_pool)
            train_mask = validation.train if isinstance(validation, Fold) else None
            if series_trainer is not None:
                params = replace(params, excluded_features=series_trainer.excluded_features)
                init_model = series_trainer.fit_init_model(train_mask)
            result = train_booster(training_set, params, context, validation, init_model)
            booster = result.booster
            n_iterations = result.best_iteration if stops_early else result.n_iterations

            needs_refit = dataset.time is not None or dataset.n_rows < _MAX_REFIT_ROWS
            if isinstance(validation, Fold) and needs_refit and not result.is_stopped_by_callback:
                context = replace(context, callback=TrainingCallback())  # these iterations were reported
                if series_trainer is not None:
                    init_model = series_trainer.fit_init_model()
                    train_mask = None
                booster = self._refit(
                    dataset, training_set, params, context, validation, n_iterations, init_model
                )
            elif n_iterations < result.n_iterations:
                booster = booster.truncate_iterations(n_iterations)
            if series_trainer is not None:
                booster = series_trainer.add_local_levels(booster, train_mask)

            if self.init_model is not None:
                trees = TreeEnsemble.concatenate([self.init_model.trees, booster.trees])
                booster = replace(booster, trees=trees)
            shift = compute_intercept_shift(booster, training_set, options.objective, thread_pool)
            booster = booster.shift_intercept(shift)
        validation_curve = None if validation is None else result.validation_curve
        time_drift = detect_time_drift(training_set, options) if self.init_model is None else None
        if isinstance(validation, Fold) and self.init_model is None:
            check_identifier_features(training_set, options)
        return GradientBoostingResult(booster, validation_curve, params.n_iterations, time_drift)

    def _choose_validation(
        self, dataset: Dataset[PartitionedMatrix], validation_set: ValidationSet | None
    ) -> tuple[Fold | ValidationSet | None, bool]:
        """Return the validation rows, and whether they stop training."""
        if isinstance(self.early_stopping, str):
            is_requested = self.options.n_estimators is None or validation_set is not None
        else:
            is_requested = bool(self.early_stopping)
        if validation_set is not None or not is_requested:
            return validation_set, is_requested
        collective = dataset.collective
        fold = make_validation_split(
            collective,
            self.validation_fraction,
            self.context.seed,
            dataset.strata,
            dataset.groups,
            dataset.time,
        )
        if fold is None or collective.reduce_sum(count_nonzero, fold.validation) < _MIN_VALIDATION_ROWS:
            return None, False
        return fold, True

    def _resolve_params(
        self, dataset: Dataset[PartitionedMatrix], stops_early: bool
    ) -> tuple[BoostingParams, int]:
        """Return the booster's parameters, and `max_bins`."""
        auto_n_estimators = stops_early and self.options.n_estimators is None
        preset = SINGLE_MODEL_PRESET if auto_n_estimators else FIXED_ITERATIONS_PRESET
        auto_params = self.options.resolve_auto_params(preset, dataset.n_rows, auto_n_estimators)
        params = self.options.to_boosting_params(auto_params, dataset.X.n_features, stops_early)
        if self.init_model is not None:
            params = replace(params, has_tree_per_output=self.init_model.trees_per_iteration > 1)
        return params, auto_params.max_bins

    def _refit(
        self,
        dataset: Dataset[PartitionedMatrix],
        training_set: TrainingSet,
        params: BoostingParams,
        context: BoosterContext,
        fold: Fold,
        n_iterations: int,
        init_model: Booster | None,
    ) -> Booster:
        """Train on all rows for `n_iterations`, the best number on `fold`."""
        if dataset.time is not None and n_iterations < params.convergence_iterations:
            # A time-ordered split cannot detect drift in the newest rows. Repeat early stopping on a random
            # split, and use the larger best iteration.
            random_fold = make_validation_split(
                dataset.collective,
                _DRIFT_VALIDATION_FRACTION,
                self.context.seed,
                dataset.strata,
                dataset.groups,
            )
            max_iterations = self._n_initial_iterations + params.convergence_iterations
            short_params = replace(params, n_iterations=max_iterations)
            result = train_booster(training_set, short_params, context, random_fold or fold, init_model)
            n_iterations = max(n_iterations, result.best_iteration)
        params = replace(
            params, n_iterations=self._n_initial_iterations + n_iterations, n_iter_no_change=None
        )
        return train_booster(training_set, params, context, init_model=init_model).booster

    def _check_init_model(self, init_model: Booster, target_scaler: TargetScaler) -> None:
        objective = self.options.objective
        if (
            objective.link.name != init_model.link
            or objective.n_outputs != init_model.n_outputs
            or (target_scaler.scale is None) != (init_model.scale is None)
        ):
            raise ValueError(
                "warm_start needs the same kind of loss and target as the earlier fit. Set warm_start=False."
            )
        if objective.leaf_quantiles and init_model.trees_per_iteration > 1:
            raise ValueError(
                "Absolute and quantile losses cannot continue from a model with a tree per output. "
                "Set warm_start=False."
            )
        n_estimators = self.options.n_estimators
        if n_estimators is not None and n_estimators < init_model.n_iterations:
            raise ValueError(
                f"With warm_start, n_estimators={n_estimators} must be at least the "
                f"{init_model.n_iterations} rounds already fitted."
            )

    def _bind_checkpoint_file(
        self,
        dataset: Dataset[PartitionedMatrix],
        y: Partitioned[np.ndarray],
        validation_set: ValidationSet | None,
    ) -> None:
        if self.checkpoint_file is None:
            return
        validation_digest = None
        if validation_set is not None:
            features = validation_set.features
            validation_digest = digest_rows(
                range(features.n_rows), features, validation_set.metadata.y, validation_set.weights
            )
        model_digest = None if self.init_model is None else self.init_model.trees.values.sum(axis=0)
        self.checkpoint_file.bind_to_fit(dataset, y, validation_digest, model_digest)

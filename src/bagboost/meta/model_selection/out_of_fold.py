"""Cross-validation of base estimators: their predictions for rows that they were not trained on."""

import warnings
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from time import perf_counter
from typing import NamedTuple, Self

import numpy as np
from sklearn import config_context
from sklearn.frozen import FrozenEstimator

from bagboost.callbacks import Deadline
from bagboost.data.containers.adapters import take_rows
from bagboost.data.dataset import Dataset
from bagboost.data.fingerprint.matching import RowMatch
from bagboost.engine.numeric.random import derive_seed
from bagboost.exceptions import DeadlineExceeded, GroupLeakageWarning, UnseenCategoryWarning
from bagboost.meta.base_learners.fitted_estimator import FittedEstimator, fit_base_estimator
from bagboost.meta.model_selection.cv import CrossValidation, make_cv_folds
from bagboost.meta.model_selection.estimator_checks import is_builtin, is_frozen
from bagboost.meta.model_selection.stored_predictions import (
    get_stored_oof_predictions,
    match_estimator_rows,
    with_oob_score,
)
from bagboost.parallel.fit_context import FitContext
from bagboost.parallel.fit_scope import enter_fit_scope
from bagboost.training.splitters import Fold
from bagboost.typing import EstimatorLike

# Stored predictions replace cross-validation only if they cover this fraction of the validation rows.
_MIN_STORED_COVERAGE = 0.99
_N_TIMING_ROWS = 1000


@dataclass
class Candidate:
    """A named unfitted estimator, and the results that a `CrossValidator` fills in."""

    name: str
    estimator: EstimatorLike
    oof_predictions: np.ndarray | None = None  # [row, class or 1]; NaN for a row that was never held out
    fitted: FittedEstimator | None = None  # trained on all rows
    fit_seconds: float = 0.0  # of all its fits
    predict_seconds: float = np.nan  # per 1,000 rows

    def get_oof_predictions(self) -> np.ndarray:
        """Return `oof_predictions`, which must have been computed."""
        assert self.oof_predictions is not None
        return self.oof_predictions

    def get_fitted_estimator(self) -> FittedEstimator:
        """Return `fitted`, which must have been trained."""
        assert self.fitted is not None
        return self.fitted


@dataclass(frozen=True)
class CrossValidator:
    """Fits candidates on one dataset and its folds, never twice on the same rows."""

    dataset: Dataset  # as the estimators receive it
    folds: Sequence[Fold]
    context: FitContext
    reuses_stored_predictions: bool = True  # whether an estimator's own held-out predictions replace `folds`
    unseen_rows: bool = False  # the user asserts that no frozen estimator was fitted on these rows
    refit_mask: np.ndarray | None = None  # restricts the rows of the final fit; None for all
    on_fit_done: Callable[[], object] = field(default=lambda: None)

    @classmethod
    def from_cv(
        cls, cv: CrossValidation | None, dataset: Dataset, context: FitContext, unseen_rows: bool = False
    ) -> Self:
        """Return the cross-validator for the `cv` parameter. With None it can only refit."""
        folds = [] if cv is None else make_cv_folds(cv, dataset, context.seed)
        # Estimators receive the caller's values: a rank says nothing of a row's age.
        if dataset.metadata.raw_groups is not None:
            dataset = dataset.with_metadata(groups=dataset.metadata.raw_groups)
        if dataset.metadata.raw_time is not None:
            dataset = dataset.with_metadata(time=dataset.metadata.raw_time)
        # A splitter or explicit folds request exactly those folds.
        reuses_stored_predictions = isinstance(cv, Integral)
        return cls(dataset, folds, context, reuses_stored_predictions, unseen_rows)

    def compute_oof_predictions(self, candidates: Sequence[Candidate], refit: bool = False) -> None:
        """Fill in each candidate's `oof_predictions` and, with `refit`, its `fitted`."""
        for candidate in candidates:
            if is_frozen(candidate.estimator):
                self._evaluate_frozen(candidate)

        # Only a fit shows whether an estimator stores held-out predictions, so those that may go first.
        self_validating = [
            candidate
            for candidate in candidates
            if candidate.oof_predictions is None and self._may_store_predictions(candidate.estimator)
        ]
        for candidate in self_validating:
            # With time, out-of-bag predictions would come from trees trained on later rows.
            candidate.estimator = with_oob_score(candidate.estimator, self.dataset.time is None)
        self.refit_estimators(self_validating)
        for candidate in self_validating:
            self._adopt_stored_predictions(candidate)

        self._run_fits(
            to_validate=[candidate for candidate in candidates if candidate.oof_predictions is None],
            to_refit=[candidate for candidate in candidates if refit and candidate.fitted is None],
        )

    def refit_estimators(self, candidates: Sequence[Candidate]) -> None:
        """Fill in `fitted` for each candidate that lacks it."""
        for candidate in candidates:
            if candidate.fitted is None and isinstance(candidate.estimator, FrozenEstimator):
                estimator = candidate.estimator.estimator
                candidate.fitted = FittedEstimator.from_prefit(
                    candidate.name, estimator, self.dataset.classes
                )
        self._run_fits([], [candidate for candidate in candidates if candidate.fitted is None])

    def _run_fits(self, to_validate: Sequence[Candidate], to_refit: Sequence[Candidate]) -> None:
        """Run the fits on folds and on all rows as one parallel batch, and record their results."""
        jobs = [_FitJob(candidate.name, candidate.estimator, None, True) for candidate in to_refit]
        for candidate in to_validate:
            # Parameter validation is a large part of a small fit's time, so only the first fold does it.
            jobs += [
                _FitJob(candidate.name, candidate.estimator, fold, validates_params=fold_index == 0)
                for fold_index, fold in enumerate(self.folds)
            ]
        if not jobs:
            return
        results = iter(self._run_jobs(jobs))
        for candidate in to_refit:
            result = next(results)
            candidate.fitted = result.fitted
            candidate.fit_seconds += result.fit_seconds
        for candidate in to_validate:
            self._record_fold_results(candidate, [next(results) for _ in self.folds])

    def _run_jobs(self, jobs: Sequence["_FitJob"]) -> list["_FitResult"]:
        runner = _FitRunner(self.dataset, self.refit_mask, self.context.seed, self.context.deadline)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UnseenCategoryWarning)  # caused by the folds, not by the user
            if any(job.fold is not None for job in jobs):  # the fits on all rows give this warning
                warnings.simplefilter("ignore", GroupLeakageWarning)
            results = self.context.executor.map(runner, jobs, self.on_fit_done)
        finished_results = [result for result in results if result is not None]
        if len(finished_results) < len(jobs):
            raise DeadlineExceeded
        return finished_results

    def _record_fold_results(self, candidate: Candidate, results: Sequence["_FitResult"]) -> None:
        """Average each row's predictions over the folds that held it out."""
        validation_counts = np.sum([fold.validation for fold in self.folds], axis=0)
        predictions = np.zeros((self.dataset.n_rows, _count_outputs(self.dataset)))
        predictions[validation_counts == 0] = np.nan
        for fold, result in zip(self.folds, results, strict=True):
            predictions[fold.validation] += result.predictions / validation_counts[fold.validation, None]
        candidate.oof_predictions = predictions
        candidate.fit_seconds += sum(result.fit_seconds for result in results)
        predict_seconds = sum(result.predict_seconds for result in results)
        candidate.predict_seconds = predict_seconds * _N_TIMING_ROWS / validation_counts.sum()

    @property
    def _has_independent_rows(self) -> bool:
        return self.dataset.groups is None and self.dataset.time is None

    def _may_store_predictions(self, estimator: EstimatorLike) -> bool:
        if not self.reuses_stored_predictions or self.refit_mask is not None:
            return False
        if is_builtin(estimator):
            return True
        return self._has_independent_rows and getattr(estimator, "oob_score", False) is True

    def _adopt_stored_predictions(self, candidate: Candidate) -> None:
        """Use the held-out predictions of the candidate's own fit, if they can replace the folds."""
        predictions = get_stored_oof_predictions(candidate.get_fitted_estimator(), self.dataset.n_rows)
        if predictions is None or predictions.shape[1] != _count_outputs(self.dataset):
            return
        is_predicted = ~np.isnan(predictions[:, 0])
        time = self.dataset.time
        if time is not None and is_predicted[time == time.min()].any():
            return  # a prediction for the oldest rows must come from later rows
        is_validation_row = np.any([fold.validation for fold in self.folds], axis=0)
        if is_predicted[is_validation_row].mean() >= _MIN_STORED_COVERAGE:
            candidate.oof_predictions = predictions
            sample, seconds = _time_prediction(
                candidate.get_fitted_estimator(), self.dataset, slice(_N_TIMING_ROWS)
            )
            candidate.predict_seconds = seconds * _N_TIMING_ROWS / len(sample)

    def _evaluate_frozen(self, candidate: Candidate) -> None:
        """Predict rows that a frozen estimator has not seen, or adopt its stored predictions, or raise."""
        self.refit_estimators([candidate])
        fitted = candidate.get_fitted_estimator()
        match = match_estimator_rows(fitted, self.dataset.X, self.dataset.y)
        if self.unseen_rows and not match.is_certainly_seen:
            candidate.oof_predictions, seconds = _time_prediction(fitted, self.dataset, slice(None))
            candidate.predict_seconds = seconds * _N_TIMING_ROWS / self.dataset.n_rows
        elif match is RowMatch.SAME_ORDER and self._has_independent_rows:
            # With groups or time, the splits of its own fit might not have respected them.
            self._adopt_stored_predictions(candidate)
        if candidate.oof_predictions is not None:
            return
        if self.unseen_rows:
            raise ValueError(
                f"unseen_rows=True, but X and y hold rows that member {candidate.name!r} was fitted on. Pass "
                "other rows, or pass the member without FrozenEstimator so that copies are fitted on folds."
            )
        raise ValueError(
            f"Member {candidate.name!r} is already fitted, so its score on its training rows would be "
            "optimistic. Either pass it without FrozenEstimator, so that copies are fitted on folds, or fit "
            "on rows that it has not seen and set unseen_rows=True."
        )


class _FitJob(NamedTuple):
    name: str
    estimator: EstimatorLike
    fold: Fold | None  # None for the final fit
    validates_params: bool


class _FitResult(NamedTuple):
    fitted: FittedEstimator | None  # only of a final fit
    predictions: np.ndarray  # for the validation rows; empty for a final fit
    fit_seconds: float
    predict_seconds: float


@dataclass(frozen=True)
class _FitRunner:
    """Runs a `_FitJob`. It holds only what an executor must send to another process."""

    dataset: Dataset
    refit_mask: np.ndarray | None
    seed: int
    deadline: Deadline

    def __call__(self, job: _FitJob) -> _FitResult | None:
        """Return None after the deadline. An exception would leave the other threads' fits running."""
        skips_validation = None if job.validates_params else True  # None keeps the current setting
        try:
            self.deadline.raise_if_exceeded()
            with (
                enter_fit_scope(deadline=self.deadline.end_time),
                config_context(skip_parameter_validation=skips_validation),
            ):
                return self._run_fit_job(job)
        except DeadlineExceeded:
            return None

    def _run_fit_job(self, job: _FitJob) -> _FitResult:
        rows = self.refit_mask if job.fold is None else job.fold.train
        seed = derive_seed(self.seed, zlib.crc32(job.name.encode()))
        start_time = perf_counter()
        fitted = fit_base_estimator(job.name, job.estimator, self.dataset, seed, rows=rows, keep_seeds=True)
        fit_seconds = perf_counter() - start_time
        if job.fold is None:
            return _FitResult(fitted, np.empty(0), fit_seconds, 0.0)
        predictions, predict_seconds = _time_prediction(fitted, self.dataset, job.fold.validation)
        return _FitResult(None, predictions, fit_seconds, predict_seconds)


def _count_outputs(dataset: Dataset) -> int:
    return max(1, dataset.n_classes)


def _time_prediction(
    fitted: FittedEstimator, dataset: Dataset, rows: np.ndarray | slice
) -> tuple[np.ndarray, float]:
    """Return the predictions for `rows`, and the seconds that they took."""
    X = take_rows(dataset.X, rows)
    if is_builtin(fitted.estimator):
        fitted.predict(take_rows(X, slice(1)))  # the first call builds the tree predictor, and is not timed
    start_time = perf_counter()
    predictions = fitted.predict(X)
    seconds = perf_counter() - start_time
    if predictions.shape[1] != _count_outputs(dataset):
        raise ValueError(f"Member {fitted.name!r} predicts {predictions.shape[1]} values for a row, not one.")
    return predictions, seconds

"""AutoEnsemble: fit a portfolio in order under a time limit, and weight it greedily (Caruana et al. 2004)."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np

from bagboost.callbacks import Deadline
from bagboost.data.dataset import Dataset
from bagboost.data.schema.lazy_inputs import LazyInputs
from bagboost.exceptions import (
    DeadlineExceeded,
    GroupLeakageWarning,
    IncompletePortfolioWarning,
    NoSignalWarning,
    TimeDriftWarning,
    find_stack_level,
)
from bagboost.meta.aggregation.aggregators import Aggregator, VotingAggregator
from bagboost.meta.aggregation.greedy_selection import compute_greedy_weights
from bagboost.meta.aggregation.linear_solver import fit_linear_aggregator
from bagboost.meta.aggregation.out_of_fold_data import OutOfFoldData
from bagboost.meta.combining.runtime_estimation import PortfolioEntry, estimate_runtime, subsample_dataset
from bagboost.meta.combining.total_correction import correct_total
from bagboost.meta.combining.trainer import CombinerResult, CombinerTrainer
from bagboost.meta.model_selection.estimator_checks import is_frozen
from bagboost.meta.model_selection.out_of_fold import Candidate
from bagboost.metrics import LOG_LOSS, RMSE, TweedieDeviance
from bagboost.training.series.drift import TimeDrift
from bagboost.typing import EstimatorLike

REFERENCE_ESTIMATOR_NAME = "boosting"  # BagBoost, the first entry of the default portfolio

_N_SELECTION_STEPS = 40
# The shrinkage towards the reference estimator is interpolated between these relative gains over it.
_RELATIVE_GAINS = (0.01, 0.08)
_SHRINKAGES = (0.6, 0.0)

_PLANNED_TIME_FRACTION = 0.75  # of the remaining time, for one estimator
_AMPLE_TIME_FACTOR = 20  # with this many times the slowest estimator's time left, the next needs no trial


@dataclass(frozen=True)
class PortfolioTrainer(CombinerTrainer):
    """Weights estimators by ensemble selection, and for log loss refits the selected ones as a stack."""

    is_default_portfolio: bool

    def fit_aggregator(self, oof_data: OutOfFoldData) -> Aggregator:
        weights = compute_greedy_weights(
            oof_data.predictions, oof_data.y, oof_data.weights, self.metric, _N_SELECTION_STEPS
        )
        if self.metric is not LOG_LOSS:
            vote = VotingAggregator(weights, oof_data.has_classes)
            return replace(
                vote, weights=_shrink_towards_first(weights, self.compute_shrinkage(vote, oof_data))
            )
        # A mean of probabilities is underconfident where the estimators agree; a model of their logs is not.
        selected = np.flatnonzero(weights)
        stack = fit_linear_aggregator(oof_data.select_estimators(selected))
        slopes = np.zeros(len(weights))
        slopes[selected] = stack.slopes
        shrinkage = self.compute_shrinkage(replace(stack, slopes=slopes), oof_data)
        return replace(
            stack,
            slopes=_shrink_towards_first(slopes, shrinkage),
            intercepts=stack.intercepts * (1 - shrinkage),
        )

    def compute_shrinkage(self, aggregator: Aggregator, oof_data: OutOfFoldData) -> float:
        """Return the fraction of the weight to move to BagBoost, the default portfolio's first estimator.

        BagBoost's held-out predictions come from single boosters, and overstate its loss by a few percent. An
        aggregator that leads by no more than that is probably not better.
        """
        if (
            not self.is_default_portfolio or oof_data.names[0] != REFERENCE_ESTIMATOR_NAME
        ):  # it may have failed
            return 0.0
        predictions = aggregator.aggregate(oof_data.predictions, oof_data.inputs)
        ensemble_loss = self.metric.compute_loss(oof_data.y, predictions, oof_data.weights)
        reference_loss = self.metric.compute_loss(oof_data.y, oof_data.predictions[0], oof_data.weights)
        relative_gain = (reference_loss - ensemble_loss) / (abs(reference_loss) or 1)
        return float(np.interp(relative_gain, _RELATIVE_GAINS, _SHRINKAGES))


def _shrink_towards_first(weights: np.ndarray, shrinkage: float) -> np.ndarray:
    shrunk_weights = weights * (1 - shrinkage)
    shrunk_weights[0] += shrinkage
    return shrunk_weights


class PortfolioSearch:
    """One pass over a portfolio, which reserves enough of `time_limit` to combine the finished estimators.

    `start_time` is the value of `perf_counter` from which `time_limit` is measured.
    """

    def __init__(
        self,
        trainer: PortfolioTrainer,
        dataset: Dataset,
        inputs: LazyInputs,
        start_time: float,
        time_limit: float | None,
    ) -> None:
        self._trainer = trainer
        self._dataset = dataset
        self._inputs = inputs
        self._cross_validator = trainer.create_cross_validator(dataset)
        self._start_time = start_time
        self._end_time = math.inf if time_limit is None else start_time + time_limit
        self._finished: list[Candidate] = []
        self._skip_reasons: dict[str, str] = {}
        self._errors: list[Exception] = []
        self._max_fit_seconds = 0.0
        self._result: CombinerResult | None = None
        self._n_combined = 0  # the number of finished estimators in `_result`
        self._combine_seconds_per_estimator = 0.0

    def fit_entries(self, entries: Sequence[PortfolioEntry]) -> None:
        """Cross-validate and refit `entries` in order. Raise only if none of them finishes."""
        pending = list(entries)
        try:
            with self._trainer.context.track_iterations(len(pending), "members") as progress:
                while pending:
                    self._process_next_entry(pending)
                    # Only doing it shows how long combining takes. Once per doubling is often enough.
                    if self._has_time_limit and len(self._finished) >= max(1, 2 * self._n_combined):
                        self.combine_finished()
                    progress.finish_iteration()
        except KeyboardInterrupt:
            if not self._finished:
                raise
            _warn_incomplete(
                f"Interrupted; the ensemble is selected from {len(self._finished)} finished member(s)."
            )
            self._skip_reasons |= {entry.name: "interrupted" for entry in pending}
        if not self._finished:
            raise self._errors[0]

    @property
    def skip_reasons(self) -> dict[str, str]:
        """Why each unfinished entry was skipped, by name."""
        finished_names = {candidate.name for candidate in self._finished}
        return {name: reason for name, reason in self._skip_reasons.items() if name not in finished_names}

    @property
    def _has_time_limit(self) -> bool:
        return math.isfinite(self._end_time)

    @property
    def _next_end_time(self) -> float:
        """When the next estimator must be finished."""
        return self._end_time - self._combine_seconds_per_estimator * (len(self._finished) + 1)

    def _process_next_entry(self, pending: list[PortfolioEntry]) -> None:
        """Fit or skip the first of `pending` and remove it. After a timeout, remove all."""
        entry = pending[0]
        try:
            self._fit_entry(entry)
        except DeadlineExceeded:
            self._skip_reasons |= {skipped.name: "out of time" for skipped in pending}
            pending.clear()
            return
        except Exception as error:
            self._errors.append(error)
            self._skip_reasons[entry.name] = f"failed: {error}"
            _warn_incomplete(f"Continuing without {entry.name!r}. {error}")
        del pending[0]

    def _fit_entry(self, entry: PortfolioEntry) -> None:
        context = self._trainer.context
        if self._finished:  # the first estimator is never interrupted, so that there is always a model
            context = replace(context, deadline=Deadline(min(self._next_end_time, context.deadline.end_time)))
        context.deadline.raise_if_exceeded()
        estimator = entry.estimator
        if self._needs_trial(entry):
            limited_estimator = self._limit_to_remaining_time(entry, replace(self._trainer, context=context))
            if limited_estimator is None:
                return
            estimator = limited_estimator
        candidate = Candidate(entry.name, estimator)
        start_time = perf_counter()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", NoSignalWarning)  # other estimators may still find a signal
            warnings.simplefilter("ignore", TimeDriftWarning)  # the ensemble issues it once
            if self._finished:  # the first estimator has issued it
                warnings.simplefilter("ignore", GroupLeakageWarning)
            replace(self._cross_validator, context=context).compute_oof_predictions([candidate], refit=True)
        self._finished.append(candidate)
        self._max_fit_seconds = max(self._max_fit_seconds, perf_counter() - start_time)

    def _needs_trial(self, entry: PortfolioEntry) -> bool:
        if not self._has_time_limit or is_frozen(entry.estimator):
            return False
        if not self._finished or not self._trainer.is_default_portfolio:
            return True
        return self._next_end_time - perf_counter() <= _AMPLE_TIME_FACTOR * self._max_fit_seconds

    def _limit_to_remaining_time(
        self, entry: PortfolioEntry, trainer: PortfolioTrainer
    ) -> EstimatorLike | None:
        """Return the estimator with a budget that fits the remaining time, or None to skip it.

        The first estimator is never skipped: the search continues on a sample of the rows instead.
        """
        estimate = estimate_runtime(entry, self._dataset, trainer.create_cross_validator)
        available_seconds = (self._next_end_time - perf_counter()) * _PLANNED_TIME_FRACTION
        if estimate.min_seconds > available_seconds:
            if self._finished:
                self._skip_reasons[entry.name] = f"expected to take {estimate.min_seconds:.3g} s, too long"
                return None
            n_rows = self._dataset.n_rows
            self._subsample_rows(int(n_rows * available_seconds / estimate.min_seconds))
            estimate = estimate.scale_rows(self._dataset.n_rows / n_rows)
        return estimate.limit_estimator(available_seconds)

    def _subsample_rows(self, n_rows: int) -> None:
        sample = subsample_dataset(self._dataset, n_rows)
        if sample is self._dataset:
            return
        _warn_incomplete(
            f"time_limit allows for only {sample.n_rows:,} of the {self._dataset.n_rows:,} rows; increase it."
        )
        rows = np.asarray(sample.source_indices)
        if self._dataset.source_indices is not None:
            rows = np.searchsorted(self._dataset.source_indices, rows)
        self._dataset = sample
        self._inputs = self._inputs.take(rows)
        self._cross_validator = self._trainer.create_cross_validator(sample)

    def combine_finished(self) -> CombinerResult:
        """Return the ensemble of the finished estimators, which is rebuilt only if there are new ones."""
        n_finished = len(self._finished)
        if self._result is None or self._n_combined < n_finished:
            start_time = perf_counter()
            self._result = self._trainer.combine_candidates(
                self._finished, self._dataset, self._inputs, self._cross_validator, self._start_time
            )
            if self._trainer.metric is RMSE or isinstance(self._trainer.metric, TweedieDeviance):
                model = correct_total(self._result.model, self._dataset, self._inputs)
                self._result = replace(self._result, model=model)
            self._n_combined = n_finished
            self._combine_seconds_per_estimator = (perf_counter() - start_time) / n_finished
        return self._result

    def find_time_drift(self) -> TimeDrift | None:
        """Return the drift that a finished booster detected, whether or not the ensemble uses it."""
        estimators = [candidate.fitted.estimator for candidate in self._finished if candidate.fitted]
        return next(filter(None, (getattr(estimator, "time_drift_", None) for estimator in estimators)), None)


def _warn_incomplete(message: str) -> None:
    warnings.warn(message, IncompletePortfolioWarning, stacklevel=find_stack_level())

"""Estimating an estimator's training time from short trial fits on a sample of the rows."""

import warnings
from collections.abc import Callable
from time import perf_counter
from typing import NamedTuple

from sklearn.base import clone

from bagboost.data.dataset import Dataset
from bagboost.engine.numeric.random import sample_rows
from bagboost.meta.base_learners.cloning import make_clonable
from bagboost.meta.model_selection.out_of_fold import Candidate, CrossValidator
from bagboost.typing import EstimatorLike

_MIN_SAMPLE_ROWS = 500  # fewer are too few to learn from
_MIN_BUDGET_TRIAL_ROWS = 10_000  # with fewer, a trial of a few iterations would measure only overhead
_BUDGET_TRIAL_DIVISOR = 50  # of the row count, for a trial of a few iterations
_FULL_TRIAL_DIVISOR = 10  # of the row count, for a trial of a complete fit

# A booster with fewer iterations than this needs a higher learning rate than its default.
_MIN_ITERATIONS_FOR_DEFAULT_RATE = 250
_MAX_LEARNING_RATE = 0.4
_TOTAL_LEARNING_RATE = 30  # summed over the iterations


class ResourceBudget(NamedTuple):
    """The parameter that trades an estimator's accuracy for training time, such as its number of trees."""

    parameter: str
    trial_values: tuple[int, int]  # two small values to time
    min_value: int  # with less, the estimator is not worth fitting
    max_value: int
    is_boosting: bool = False

    def to_params(self, value: int) -> dict[str, float]:
        """Return the estimator parameters for a budget of `value`."""
        params: dict[str, float] = {self.parameter: value}
        if self.is_boosting and value < _MIN_ITERATIONS_FOR_DEFAULT_RATE:
            params["learning_rate"] = min(_MAX_LEARNING_RATE, _TOTAL_LEARNING_RATE / value)
        return params


class PortfolioEntry(NamedTuple):
    """An unfitted estimator, and how its training time scales."""

    name: str
    estimator: EstimatorLike
    budget: ResourceBudget | None = None
    row_exponent: float = 1.0  # the time is proportional to this power of the row count


class RuntimeEstimate(NamedTuple):
    """The time to cross-validate and refit an entry, as a linear function of its budget."""

    entry: PortfolioEntry
    fixed_seconds: float
    seconds_per_unit: float

    @property
    def min_seconds(self) -> float:
        """The time with the minimum budget."""
        if self.entry.budget is None:
            return self.fixed_seconds
        return self.fixed_seconds + self.seconds_per_unit * self.entry.budget.min_value

    def limit_estimator(self, seconds: float) -> EstimatorLike:
        """Return the estimator with the largest budget that takes at most `seconds`, or with the minimum."""
        budget = self.entry.budget
        if budget is None or self.fixed_seconds + self.seconds_per_unit * budget.max_value <= seconds:
            return self.entry.estimator
        value = int(max(budget.min_value, (seconds - self.fixed_seconds) / self.seconds_per_unit))
        return clone(self.entry.estimator).set_params(**budget.to_params(value))

    def scale_rows(self, factor: float) -> "RuntimeEstimate":
        """Return the estimate for `factor` times as many rows."""
        seconds_per_unit = self.seconds_per_unit * factor**self.entry.row_exponent
        return RuntimeEstimate(self.entry, self.fixed_seconds * factor, seconds_per_unit)


def estimate_runtime(
    entry: PortfolioEntry, dataset: Dataset, create_cross_validator: Callable[[Dataset], CrossValidator]
) -> RuntimeEstimate:
    """Time `entry` on a sample of `dataset`, and extrapolate to all rows."""
    budget = entry.budget
    if budget is None:
        sample = subsample_dataset(dataset, dataset.n_rows // _FULL_TRIAL_DIVISOR)
        seconds = _time_trial(entry.name, entry.estimator, create_cross_validator(sample))
        return RuntimeEstimate(entry, seconds * (dataset.n_rows / sample.n_rows) ** entry.row_exponent, 0.0)

    sample = subsample_dataset(dataset, max(_MIN_BUDGET_TRIAL_ROWS, dataset.n_rows // _BUDGET_TRIAL_DIVISOR))
    cross_validator = create_cross_validator(sample)

    def time_budget(value: int) -> float:
        estimator = clone(make_clonable(entry.estimator)).set_params(**{budget.parameter: value})
        return _time_trial(entry.name, estimator, cross_validator)

    small_value, large_value = budget.trial_values
    short_seconds = time_budget(small_value)
    long_seconds = time_budget(large_value)
    # Noise can hide the difference, so at least a tenth of the longer trial is attributed to the budget.
    seconds_per_unit = max(
        (long_seconds - short_seconds) / (large_value - small_value), long_seconds / large_value / 10
    )
    fixed_seconds = max(0.0, long_seconds - seconds_per_unit * large_value)
    return RuntimeEstimate(entry, fixed_seconds, seconds_per_unit).scale_rows(dataset.n_rows / sample.n_rows)


def _time_trial(name: str, estimator: EstimatorLike, cross_validator: CrossValidator) -> float:
    start_time = perf_counter()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a trial is too short to converge or to learn anything
        cross_validator.compute_oof_predictions([Candidate(name, estimator)], refit=True)
    return perf_counter() - start_time


def subsample_dataset(dataset: Dataset, n_rows: int) -> Dataset:
    """Return a sample of about `n_rows`, but not fewer than 500; `dataset` itself if it has no more."""
    rows = sample_rows(0, dataset.n_rows, max(n_rows, _MIN_SAMPLE_ROWS))
    return dataset if rows is None else dataset.take_rows(rows)

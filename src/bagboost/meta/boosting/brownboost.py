"""BrownBoost (Freund 2001), which tolerates label noise by down-weighting persistently wrong rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import erfinv

from bagboost.data.dataset import Dataset
from bagboost.engine.numeric.random import derive_seed
from bagboost.meta.base_learners.base import BaseLearner, BoundLearner
from bagboost.meta.base_learners.sampling import RowSample, draw_with_replacement, get_relative_weights
from bagboost.meta.boosting.brownboost_solver import BrownBoostSolver
from bagboost.meta.boosting.reweighting import (
    MAX_ATTEMPTS,
    BoostingHistory,
    Resample,
    StopReason,
    normalize_log_weights,
    resolve_resample,
    to_log_weights,
)
from bagboost.meta.fitted_models.boosted import BrownBoostModel
from bagboost.objectives import LogLossObjective
from bagboost.parallel.fit_context import FitContext

_TARGET_ERROR_GRID = (0.002, 0.01, 0.025, *(step / 20 for step in range(1, 20)))
_RATE_WINDOW = 20  # the iterations over which the consumption of time is measured
_RATE_ALLOWANCE = 2  # a run is abandoned if it could not finish even at this multiple of its rate
_MAX_ERROR = 0.5 - 1e-9
_MIN_SLOPE = 1e-6
_ESTIMATOR_SEED_STREAM = 1
_POSITIVE_CLASS_CODE = 1


@dataclass(frozen=True)
class BrownBoostParams:
    """The parameters of `BrownBoostClassifier`."""

    n_estimators: int  # per binary problem
    target_error: float | Literal["auto"]
    resample: Resample


class BrownBoostResult(NamedTuple):
    model: BrownBoostModel
    stop_reason: StopReason
    target_errors: np.ndarray  # [binary problem]
    remaining_times: np.ndarray  # [binary problem], as fractions of the total time


def train_brownboost(
    dataset: Dataset, learner: BaseLearner, params: BrownBoostParams, context: FitContext
) -> BrownBoostResult:
    """Boost two classes, or each of more classes against the rest. `learner` is a binary classifier."""
    weights = get_relative_weights(dataset)
    resample = resolve_resample(params.resample, learner)
    is_binary = dataset.n_classes <= 2
    seed = context.seed
    with learner.bind(dataset, context) as bound_learner:

        def boost_class(class_code: int, on_iteration: Callable[[], object] = lambda: None) -> _Run:
            y = None if is_binary else (bound_learner.y == class_code).astype(np.int32)
            booster = _BinaryBrownBoost(
                bound_learner, y, weights, params.n_estimators, resample, derive_seed(seed, class_code)
            )
            if params.target_error == "auto":
                return booster.search_target_error(on_iteration)
            return booster.run(params.target_error, on_iteration)

        if is_binary:
            with context.track_iterations(None, "rounds") as callbacks:
                runs = [boost_class(_POSITIVE_CLASS_CODE, callbacks.finish_iteration)]
            output_indices = None
        else:
            with context.track_iterations(dataset.n_classes, "classes") as callbacks:
                runs = bound_learner.map(boost_class, range(dataset.n_classes), callbacks.finish_iteration)
            output_indices = np.repeat(np.arange(len(runs)), [len(run.history.estimators) for run in runs])
        history = BoostingHistory()
        for run in runs:
            history.extend(run.history)
        ensemble = history.build_ensemble(bound_learner, dataset, output_indices)
    slopes = np.array([_fit_slope(run.margins, weights) for run in runs])
    return BrownBoostResult(
        model=BrownBoostModel(ensemble, np.array(history.errors), slopes),
        stop_reason=_get_stop_reason(runs, params.n_estimators),
        target_errors=np.array([run.target_error for run in runs]),
        remaining_times=np.array([run.remaining_time for run in runs]),
    )


class _Run(NamedTuple):
    target_error: float
    remaining_time: float  # as a fraction of the total
    margins: np.ndarray  # of the training rows
    history: BoostingHistory


@dataclass(frozen=True)
class _BinaryBrownBoost:
    """BrownBoost for one class against the rest."""

    learner: BoundLearner
    y: np.ndarray | None  # 1 for the class and 0 for the rest; None if those are the learner's targets
    weights: np.ndarray
    n_iterations: int
    resample: bool
    seed: int

    def search_target_error(self, on_iteration: Callable[[], object]) -> _Run:
        """Return the run of the smallest target error that consumes all its time, found by bisection."""
        low = 0
        high = len(_TARGET_ERROR_GRID)
        best_run = None
        while low < high:
            middle = (low + high) // 2
            run = self.run(_TARGET_ERROR_GRID[middle], on_iteration, stop_if_slow=True)
            if run.remaining_time:
                low = middle + 1
            else:
                high = middle
                best_run = run
        return best_run or self.run(_TARGET_ERROR_GRID[-1], on_iteration)

    def run(
        self, target_error: float, on_iteration: Callable[[], object], stop_if_slow: bool = False
    ) -> _Run:
        """Boost until no time or no iteration remains."""
        # The solver's unit is the square root of the total time, so this is also the initial time.
        time_unit = float(erfinv(1 - target_error))
        remaining_times = [time_unit]
        margins = np.zeros(len(self.weights))
        log_weights = to_log_weights(self.weights)
        history = BoostingHistory()
        for iteration in range(self.n_iterations):
            if not remaining_times[-1] > 0:
                break
            positions = margins + remaining_times[-1]
            candidate = self._fit_estimator(
                iteration, normalize_log_weights(log_weights - np.square(positions))
            )
            if candidate is None:
                break
            estimator, signs, error = candidate
            alpha, time = BrownBoostSolver(positions, signs, self.weights).solve(remaining_times[-1])
            if not alpha:
                break
            margins += alpha * signs
            history.append(estimator, error, alpha * time_unit)
            remaining_times.append(remaining_times[-1] - time)
            on_iteration()
            if stop_if_slow and self._is_too_slow(remaining_times, iteration):
                break
        return _Run(target_error, remaining_times[-1] / time_unit, margins * time_unit, history)

    def _is_too_slow(self, remaining_times: list[float], iteration: int) -> bool:
        if iteration < _RATE_WINDOW:
            return False
        rate = (remaining_times[-1 - _RATE_WINDOW] - remaining_times[-1]) / _RATE_WINDOW
        return _RATE_ALLOWANCE * rate * (self.n_iterations - iteration) < remaining_times[-1]

    def _fit_estimator(self, iteration: int, weights: np.ndarray) -> tuple[object, np.ndarray, float] | None:
        """Return an estimator, 1 or -1 for each right or wrong row, and its error; None at chance level."""
        y = self.learner.y if self.y is None else self.y
        for attempt in range(MAX_ATTEMPTS if self.resample else 1):
            seed = derive_seed(self.seed, iteration, attempt)
            sample = RowSample(weights)
            if self.resample:
                counts = draw_with_replacement(np.random.default_rng(seed), len(y), len(y), weights)
                sample = RowSample(counts.astype(np.float64), counts)
            estimator = self.learner.fit(
                iteration, sample, derive_seed(seed, _ESTIMATOR_SEED_STREAM), y=self.y
            )
            is_wrong = self.learner.predict_class_codes(estimator) != y
            error = float(weights[is_wrong].sum())
            if error < _MAX_ERROR:
                signs = 1.0 - 2 * is_wrong  # branch-free, because the mask is close to random
                return estimator, signs, error
        return None


def _get_stop_reason(runs: Sequence[_Run], n_iterations: int) -> StopReason:
    unfinished_lengths = [len(run.history.estimators) for run in runs if run.remaining_time]
    if not unfinished_lengths:
        return "time_ran_out"
    return "n_estimators" if n_iterations in unfinished_lengths else "no_better_than_chance"


def _fit_slope(margins: np.ndarray, weights: np.ndarray) -> float:
    """Return the factor from the training margins to log-odds (Platt 1999, without an intercept)."""
    n_rows = len(margins)
    targets = np.full((n_rows, 1), (n_rows + 1) / (n_rows + 2))
    line_search = LogLossObjective(1, 2).create_line_search()
    return max(_MIN_SLOPE, line_search.find_step(targets, np.zeros_like(targets), margins[:, None], weights))

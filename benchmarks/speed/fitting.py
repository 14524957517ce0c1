"""Fit time of boosted trees and forests, including binning and input conversion."""

import math
import pickle
import time
from collections.abc import Callable, Collection
from functools import partial

import numpy as np
from sklearn.metrics import brier_score_loss
from threadpoolctl import threadpool_limits

from bagboost.typing import EstimatorLike
from benchmarks.datasets import compute_loss
from benchmarks.speed.cases import Case, TrainTestData, TreeParams
from benchmarks.speed.competitors import get_predict_method, make_factories
from benchmarks.speed.measurement import (
    BAGBOOST,
    Budget,
    Comparison,
    Jobs,
    Measurement,
    find_fastest_competitor,
    measure_run,
    repeat_interleaved,
    run_in_subprocess,
    select_repeated_libraries,
)

LOSS_TOLERANCE = 0.01  # a booster counts only if its loss is at most this far above the competitors' median
SINGLE_THREAD_SUFFIX = ", one thread"
_MIN_TIMEOUT_SECONDS = 2.0
_N_WARMUP_ROWS = 500


def prepare_fit(case: Case, dataset: TrainTestData, library: str, n_jobs: int) -> Callable[[], EstimatorLike]:
    """Load the library's code with a tiny fit, and return a function that runs the real one."""
    warmup_model = make_factories(case._replace(params=TreeParams(2, 2)), dataset, n_jobs)[library]()
    warmup_model.fit(dataset.X[:_N_WARMUP_ROWS], dataset.y[:_N_WARMUP_ROWS])
    make_model = make_factories(case, dataset, n_jobs)[library]
    return lambda: make_model().fit(dataset.X, dataset.y)


def _measure_first_fit(
    case: Case, dataset: TrainTestData, library: str, n_jobs: int, timeout: float, measures_size: bool
) -> Measurement:
    dataset = dataset.to_container(case.container)
    measurement, model = measure_run(prepare_fit(case, dataset, library, n_jobs), timeout * n_jobs)
    start = time.perf_counter()
    predictions = get_predict_method(model, dataset)(dataset.X_test).astype(np.float64)
    measurement["predict_seconds"] = time.perf_counter() - start
    if case.method == "GradientBoosting" or not dataset.has_classes:
        measurement["loss"] = float(compute_loss(dataset.y_test, predictions, dataset.has_classes))
    else:  # a forest's probabilities can be 0
        measurement["loss"] = brier_score_loss(
            dataset.y_test, predictions, labels=range(predictions.shape[1])
        )
    if measures_size:
        measurement["bytes"] = len(pickle.dumps(model, 5))
    return measurement


def compare_fits(case: Case, n_jobs: int, budget: Budget) -> Comparison:
    """Each library's first fit runs in a new process, so that it cannot reuse memory that another freed."""
    threadpool_limits(n_jobs)
    dataset = case.load(budget)
    tolerance = LOSS_TOLERANCE if case.method == "GradientBoosting" else math.inf
    comparison: Comparison = {}
    for library in make_factories(case, dataset, n_jobs):
        is_reference = len(comparison) < 2  # bagboost and the reference competitor always finish
        timeout = math.inf
        if not is_reference:
            fastest_seconds = comparison[find_fastest_competitor(comparison, tolerance)]["seconds"]
            timeout = max(_MIN_TIMEOUT_SECONDS, budget.timeout_factor * fastest_seconds)
        job = partial(_measure_first_fit, case, dataset, library, n_jobs, timeout, is_reference)
        comparison[library] = run_in_subprocess(job) or {}
    dataset = dataset.to_container(case.container)
    libraries = select_repeated_libraries(comparison, tolerance)
    fits = {library: prepare_fit(case, dataset, library, n_jobs) for library in libraries}
    return repeat_interleaved(comparison, fits, budget)


def make_thread_jobs(
    compare: Callable[[Case, int, Budget], Comparison],
    cases: dict[str, Case],
    quick_cases: Collection[str],
    budget: Budget,
) -> Jobs:
    """Return every case on two threads, and all cases or only `quick_cases` on one."""
    jobs = {name: partial(compare, case, 2, budget) for name, case in cases.items()}
    for name, case in cases.items():
        if budget.runs_all_single_threaded or name in quick_cases:
            jobs[name + SINGLE_THREAD_SUFFIX] = partial(compare, case, 1, budget)
    return jobs


def compare_configurations(configurations: dict[str, tuple[Case, int]], budget: Budget) -> Comparison:
    """Compare fits of bagboost, each given as a case and a number of threads."""
    datasets = {case: case.load(budget) for case in {case for case, _ in configurations.values()}}

    def prepare_configuration(name: str) -> Callable[[], EstimatorLike]:
        case, n_jobs = configurations[name]
        return prepare_fit(case, datasets[case], BAGBOOST, n_jobs)

    def measure_configuration(name: str) -> Measurement:
        return measure_run(prepare_configuration(name))[0]

    comparison = {name: run_in_subprocess(partial(measure_configuration, name)) for name in configurations}
    return repeat_interleaved(
        comparison, {name: prepare_configuration(name) for name in configurations}, budget
    )

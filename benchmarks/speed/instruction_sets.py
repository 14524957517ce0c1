"""Kernels compiled for older x86 processors: equal predictions, and the speed with AVX2 only."""

import multiprocessing
import os
import tempfile
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import bagboost
from bagboost.warmup import warm_up_kernels
from benchmarks.speed.cases import FOREST_CASES, SYNTHETIC_BOOSTING_CASES, make_loader
from benchmarks.speed.competitors import get_predict_method
from benchmarks.speed.fitting import compare_fits
from benchmarks.speed.measurement import QUICK, Budget, Comparison, Jobs, Result
from benchmarks.speed.prediction import BATCH_CASES, compare_batch_predictions

_CPU_NAMES = {"AVX2": "haswell", "Generic": "generic"}
_DATASETS = {  # by estimator: the columns, the classes and the kind of dataset
    "GradientBoostingClassifier": (12, 2, "half missing"),
    "GradientBoostingRegressor": (300, 0, "sparse"),
    "BagBoostClassifier": (10, 4, "categorical"),
    "RandomForestClassifier": (12, 10, "continuous"),
    "ExtraTreesRegressor": (12, 0, "few-valued"),
}
_AVX2_COMPARISONS = {
    "Boosting, fit": (compare_fits, SYNTHETIC_BOOSTING_CASES, "100,000 x 28"),
    "Forests, fit": (compare_fits, FOREST_CASES, "Forest, 10,000 x 20, regression"),
    "Predict": (compare_batch_predictions, BATCH_CASES, "200,000 x 28, pandas"),
}


def _run_for_cpu(cpu: str, job: Callable[[], Result]) -> Result:
    # Without the second variable, Numba would keep this machine's instruction set.
    os.environ.update(NUMBA_CPU_NAME=_CPU_NAMES[cpu], NUMBA_CPU_FEATURES="")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(job).result()


def _collect_predictions(directory: Path) -> dict[str, np.ndarray]:
    """Predict with new fits and with the model files in `directory`, which the first call saves."""
    warnings.simplefilter("ignore")
    predictions = {"fit": [], "file": []}
    for class_name, dataset_arguments in _DATASETS.items():
        dataset = make_loader(20_000, *dataset_arguments, n_test_rows=5000)(QUICK)
        model = getattr(bagboost, class_name)(n_estimators=30, random_state=0).fit(dataset.X, dataset.y)
        path = directory / f"{class_name}.bagboost"
        if not path.exists():
            bagboost.save(model, path)
        predict_loaded = get_predict_method(bagboost.load(path), dataset)
        predictions["fit"].append(get_predict_method(model, dataset)(dataset.X_test))
        # Few rows and many rows take different prediction paths.
        predictions["file"] += [predict_loaded(dataset.X_test), predict_loaded(dataset.X_test[:9])]
    return {source: np.concatenate(arrays, axis=None) for source, arrays in predictions.items()}


def _compute_max_differences(cpu: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as directory:
        expected = _collect_predictions(Path(directory))
        actual = _run_for_cpu(cpu, partial(_collect_predictions, Path(directory)))
    return {source: float(np.abs(actual[source] - expected[source]).max()) for source in expected}


def make_equality_jobs() -> Jobs:
    return {cpu: partial(_compute_max_differences, cpu) for cpu in _CPU_NAMES}


def _run_comparison(title: str, budget: Budget) -> Comparison:
    warnings.simplefilter("ignore")
    warm_up_kernels()
    compare, cases, name = _AVX2_COMPARISONS[title]
    return compare(cases[name], 2, budget)


def make_avx2_jobs(budget: Budget) -> Jobs:
    return {
        f"{title}: {name}": partial(_run_for_cpu, "AVX2", partial(_run_comparison, title, budget))
        for title, (_, _, name) in _AVX2_COMPARISONS.items()
    }

"""How the fit time of bagboost changes with a dataset ten times as large, and with a second thread."""

import math
from functools import partial

from benchmarks.speed.cases import FOREST_CASES, SYNTHETIC_BOOSTING_CASES, Case, make_loader
from benchmarks.speed.fitting import compare_configurations
from benchmarks.speed.measurement import Budget, Comparison, Jobs

_ROWS, _COLUMNS, _CLASSES = range(3)
_SIZE_CASES = {  # the method, the numbers of rows, columns and classes, and the dimension that grows
    "Boosting, 30,000 to 300,000 rows": ("GradientBoosting", (30_000, 20, 2), _ROWS),
    "Boosting, 300,000 to 3,000,000 rows": ("GradientBoosting", (300_000, 12, 2), _ROWS),
    "Boosting, 50 to 500 columns": ("GradientBoosting", (20_000, 50, 2), _COLUMNS),
    "Boosting, 3 to 30 classes": ("GradientBoosting", (30_000, 20, 3), _CLASSES),
    "Forest, 10,000 to 100,000 rows": ("RandomForest", (10_000, 20, 2), _ROWS),
    "Forest, 20 to 200 columns": ("RandomForest", (20_000, 20, 2), _COLUMNS),
    "Forest, 3 to 30 classes": ("RandomForest", (20_000, 20, 3), _CLASSES),
}
_SMALL_CASES = ("500 x 10", "10,000 x 28", "Forest, 1,000 x 20")
_LARGE_CASES = (
    "100,000 x 28",
    "300,000 x 5",
    "1,000,000 x 28",
    "100,000 x 20, categorical",
    "100,000 x 2,000, 99% sparse",
    "200,000 x 20, 255 leaves",
    "Forest, 100,000 x 28",
)


def _compare_sizes(method: str, shape: tuple[int, int, int], dimension: int, budget: Budget) -> Comparison:
    large_shape = list(shape)
    large_shape[dimension] *= 10
    configurations = {
        "small": (Case(make_loader(*shape), method), 2),
        "large": (Case(make_loader(*large_shape), method), 2),
    }
    comparison = compare_configurations(configurations, budget)
    comparison["large"]["allowed"] = 12
    if method == "RandomForest" and dimension == _ROWS:  # full trees get deeper with more rows
        comparison["large"]["allowed"] *= math.log(large_shape[_ROWS], shape[_ROWS])
    return comparison


def make_size_scaling_jobs(budget: Budget) -> Jobs:
    return {name: partial(_compare_sizes, *arguments, budget) for name, arguments in _SIZE_CASES.items()}


def _compare_thread_counts(name: str, budget: Budget) -> Comparison:
    case = (SYNTHETIC_BOOSTING_CASES | FOREST_CASES)[name]
    comparison = compare_configurations({"one": (case, 1), "two": (case, 2)}, budget)
    comparison["two"]["needed"] = 1.0 if name in _SMALL_CASES else 1.6
    return comparison


def make_thread_scaling_jobs(budget: Budget) -> Jobs:
    return {name: partial(_compare_thread_counts, name, budget) for name in (*_SMALL_CASES, *_LARGE_CASES)}

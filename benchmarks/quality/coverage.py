"""The coverage and the cost of the 90% intervals and class sets of a default BagBoost.

python -m benchmarks.quality.coverage DIRECTORY [--rows 4000]
"""

import argparse
import warnings
from time import perf_counter

import numpy as np

import bagboost
from benchmarks.datasets import load_suite
from benchmarks.markdown import print_table


def evaluate_intervals(model, X, y, train, test) -> list[float]:
    """Include the coverage of the narrowest and widest quintiles, also for a constant-width interval."""
    low, high = model.predict_interval(X.iloc[test]).T
    is_covered = (low <= y[test]) & (y[test] <= high)
    half_width = np.quantile(np.abs(model.held_out_predictions_ - y[train]), 0.9)
    is_covered_by_constant = np.abs(model.predict(X.iloc[test]) - y[test]) <= half_width
    quintiles = np.array_split(np.argsort(high - low), 5)
    start = perf_counter()
    model.set_calibration_data(X.iloc[train], model.held_out_predictions_, y[train], None)
    seconds = perf_counter() - start
    quintile_coverages = [
        is_hit[quintiles[end]].mean() for is_hit in (is_covered, is_covered_by_constant) for end in (0, -1)
    ]
    return [is_covered.mean(), *quintile_coverages, (high - low).mean() / (2 * half_width), seconds]


def evaluate_sets(model, X, y, test) -> list[float]:
    sets = model.predict_set(X.iloc[test])
    by_class = [sets[y[test] == label, code].mean() for code, label in enumerate(model.classes_)]
    return [np.mean(by_class), min(by_class), sets.sum(axis=1).mean()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory")
    parser.add_argument("--rows", type=int, default=4000, help="the maximum number of training rows")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    intervals = {}
    sets = {}
    for name, X, y, has_classes in load_suite(arguments.directory):
        permutation = np.random.default_rng(0).permutation(len(y))
        train, test = np.split(permutation, [min(arguments.rows, len(y) * 2 // 3)])
        model = (bagboost.BagBoostClassifier if has_classes else bagboost.BagBoostRegressor)(random_state=0)
        start = perf_counter()
        model.fit(X.iloc[train], y[train])
        seconds = perf_counter() - start
        if has_classes:
            sets[name] = evaluate_sets(model, X, y, test)
        else:
            *row, calibration_seconds = evaluate_intervals(model, X, y, train, test)
            intervals[name] = [*row, calibration_seconds / seconds]
    quintile_titles = [
        f"{end} fifth{variant}" for variant in ("", ", one width") for end in ("Narrowest", "Widest")
    ]
    for header, rows in (
        (["Covered", *quintile_titles, "Width over one width", "Share of fit time"], intervals),
        (["Covered, mean of classes", "Worst class", "Classes in a set"], sets),
    ):
        rows["mean"] = np.mean(list(rows.values()), axis=0).tolist()
        print_table(["Table", *header], ([name, *row] for name, row in rows.items()))


if __name__ == "__main__":
    main()

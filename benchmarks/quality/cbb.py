"""CBB compared with bagging and boosting, for stumps and full trees: python -m benchmarks.quality.cbb DATA"""

import sys
import warnings

import numpy as np

import bagboost
from benchmarks.datasets import get_task_suffix, load_suite
from benchmarks.markdown import print_table

MAX_ROWS = 4000
METHODS = {
    "DecisionTree": {},
    "Bagging": {"n_estimators": 50},
    "AdaBoost": {"n_estimators": 50},
    "CBB": {"n_estimators": 25},
    "BagBoost": {
        "n_bags": 3,
        "n_estimators": 200,
        "learning_rate": 0.1,
        "min_samples_leaf": 1,
        "projections": False,
    },
}


def measure_errors(method, params, X, y, has_classes):
    """Return the training and test error in percent: 1 - accuracy, or 1 - R²."""
    rows = np.random.default_rng(0).permutation(len(y))[:MAX_ROWS]
    train, test = np.split(rows, [len(rows) * 7 // 10])
    model = getattr(bagboost, method + get_task_suffix(has_classes))(random_state=0, **params)
    model.fit(X.iloc[train], y[train])
    return [100 * (1 - model.score(X.iloc[subset], y[subset])) for subset in (train, test)]


def iterate_results(tables, max_depth):
    """Yield each table's name and the errors of every method on it, and then the means."""
    all_errors = []
    for name, *table in tables:
        errors = [
            measure_errors(method, params | {"max_depth": max_depth}, *table)
            for method, params in METHODS.items()
        ]
        all_errors.append(errors)
        yield name, errors
    yield "**Mean**", np.mean(all_errors, axis=0)


def main(directory):
    warnings.simplefilter("ignore")
    tables = list(load_suite(directory))
    for title, max_depth in (("Stumps", 1), ("Full trees", None)):
        rows = (
            [name, *(f"{training:.1f} / {test:.1f}" for training, test in errors)]
            for name, errors in iterate_results(tables, max_depth)
        )
        print_table([title, "One tree", *list(METHODS)[1:]], rows)


if __name__ == "__main__":
    main(sys.argv[1])

"""Online bagging and boosting compared with river's, test-then-train in batches of 1,000.

python -m benchmarks.features.online [--rows N] TABLE.parquet ...
"""

import argparse
import gc
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from river import ensemble, tree

from bagboost.online import OnlineBaggingClassifier, OnlineBoostingClassifier
from benchmarks.datasets import load_table
from benchmarks.markdown import print_table

BATCH_SIZE = 1000
ESTIMATOR_CLASSES = {
    "bagging": (OnlineBaggingClassifier, ensemble.BaggingClassifier),
    "boosting": (OnlineBoostingClassifier, ensemble.AdaBoostClassifier),
}


def run_bagboost(estimator_class: type, X: pd.DataFrame, y: np.ndarray) -> tuple[float, float]:
    """Return rows per CPU second, and accuracy. Creating the batches is not timed, here or for river."""
    batches = [
        (X[start : start + BATCH_SIZE], y[start : start + BATCH_SIZE])
        for start in range(0, len(y), BATCH_SIZE)
    ]
    model = estimator_class(random_state=0)
    classes = np.unique(y)
    predictions = []
    start = time.process_time()
    model.partial_fit(*batches[0], classes=classes)
    for rows, labels in batches[1:]:
        predictions.append(model.predict(rows))
        model.partial_fit(rows, labels)
    return len(y) / (time.process_time() - start), np.mean(np.concatenate(predictions) == y[BATCH_SIZE:])


def run_river(estimator_class: type, X: pd.DataFrame, y: np.ndarray) -> tuple[float, float]:
    rows = [{name: x for name, x in row.items() if x == x} for row in X.to_dict("records")]
    nominal = X.select_dtypes("category").columns.tolist() or None
    model = estimator_class(tree.HoeffdingTreeClassifier(nominal_attributes=nominal), n_models=10, seed=0)
    labels = y.tolist()
    predictions = []
    start = time.process_time()
    for first in range(0, len(y), BATCH_SIZE):
        batch = rows[first : first + BATCH_SIZE]
        predictions += map(model.predict_one, batch if first else [])
        for row, label in zip(batch, labels[first : first + BATCH_SIZE], strict=True):
            model.learn_one(row, label)
    return len(y) / (time.process_time() - start), np.mean(np.array(predictions) == y[BATCH_SIZE:])


def iterate_results(paths: list[Path], max_rows: int) -> Iterator[tuple]:
    for path in paths:
        X, y, _ = load_table(path)
        permutation = np.random.default_rng(0).permutation(len(y))[:max_rows]
        X = X.iloc[permutation]
        y = y[permutation]
        for name, (bagboost_class, river_class) in ESTIMATOR_CLASSES.items():
            gc.collect()  # frees river's previous model
            # A bagboost run takes milliseconds, and the first run loads the kernels.
            speed, accuracy = np.median([run_bagboost(bagboost_class, X, y) for _ in range(9)], axis=0)
            river_speed, river_accuracy = run_river(river_class, X, y)
            speeds = f"{speed:,.0f}", f"{river_speed:,.0f}", f"{speed / river_speed:.0f}"
            yield path.stem, f"{len(y):,}", name, *speeds, f"{accuracy:.3f}", f"{river_accuracy:.3f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, nargs="+")
    parser.add_argument("--rows", type=int, default=10_000)
    arguments = parser.parse_args()
    header = ["Table", "Rows", "Method", "Rows/s", "river", "Ratio", "Accuracy", "river"]
    print_table(header, iterate_results(arguments.tables, arguments.rows))

"""`AutoEnsemble*` compared with AutoGluon's CPU models, each with 60 seconds on one thread.

    python -m benchmarks.quality.automl SCORES.csv autogluon TABLE.parquet...
    python -m benchmarks.quality.automl SCORES.csv bagboost TABLE.parquet...

Run the first in a separate environment with `autogluon.tabular[lightgbm,catboost,xgboost]`. Each table uses
the first fold of the accuracy benchmark. Scores are appended to SCORES.csv, and the comparison is printed.
"""

import argparse
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.datasets import compute_loss, get_task_suffix, load_table, make_folds
from benchmarks.markdown import print_table

TIME_LIMIT = 60


def run_autogluon(X: pd.DataFrame, y: np.ndarray, has_classes: bool, X_test: pd.DataFrame) -> tuple:
    from autogluon.tabular import TabularPredictor

    task = "regression"
    if has_classes:
        task = "binary" if y.max() == 1 else "multiclass"
    with tempfile.TemporaryDirectory() as directory:
        model = TabularPredictor(
            "target", task, "log_loss" if has_classes else "rmse", directory, verbosity=0
        )
        start = time.perf_counter()
        # The newest CPU portfolio. It has no stacking layer, so dynamic stacking would only cost time.
        params = {"presets": "best_quality_v150", "dynamic_stacking": False, "num_cpus": 1, "num_gpus": 0}
        model.fit(X.assign(target=y), time_limit=TIME_LIMIT, **params)
        seconds = time.perf_counter() - start
        return (model.predict_proba if has_classes else model.predict)(X_test).to_numpy(), seconds


def run_bagboost(X: pd.DataFrame, y: np.ndarray, has_classes: bool, X_test: pd.DataFrame) -> tuple:
    import bagboost

    estimator_class = getattr(bagboost, "AutoEnsemble" + get_task_suffix(has_classes))
    start = time.perf_counter()
    model = estimator_class(time_limit=TIME_LIMIT, n_jobs=1, random_state=0).fit(X, y)
    seconds = time.perf_counter() - start
    return (model.predict_proba if has_classes else model.predict)(X_test), seconds


def main() -> None:
    runners = {"autogluon": run_autogluon, "bagboost": run_bagboost}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("scores", type=Path)
    parser.add_argument("library", choices=runners)
    parser.add_argument("tables", type=Path, nargs="+")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for path in arguments.tables:
        X, y, has_classes = load_table(path)
        train, test = make_folds(y, has_classes)[0]
        with threadpool_limits(1):
            predictions, seconds = runners[arguments.library](
                X.iloc[train], y[train], has_classes, X.iloc[test]
            )
        loss = compute_loss(y[test], predictions, has_classes)
        with arguments.scores.open("a") as file:
            print(path.stem, arguments.library, loss, seconds, file=file, sep=",")
    scores = pd.read_csv(arguments.scores, names=["Table", "library", "loss", "seconds"])
    scores = scores.groupby(["Table", "library"]).last().unstack()
    print_table(["Table", *map(" of ".join, scores.columns)], scores.itertuples())


if __name__ == "__main__":
    main()

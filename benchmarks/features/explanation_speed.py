"""The time of `explain` compared with XGBoost's `pred_contribs`, on the same trees and rows.

python -m benchmarks.features.explanation_speed [--xgboost-python PYTHON] [--threads N] [--trees N] [--rows N]

`--xgboost-python` is the Python of another environment, whose XGBoost then fits the models and is timed.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import xgboost

from benchmarks.markdown import print_table
from benchmarks.timing import time_interleaved

CASES = {
    "depth 4": (4, 2),
    "depth 6": (6, 2),
    "depth 10": (10, 2),
    "depth 16": (16, 2),
    "depth 6, 5 classes": (6, 5),
}


def make_dataset(n_rows, n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 30)).astype(np.float32)
    score = X @ rng.normal(size=30) / 3 + X[:, 0] * X[:, 1] + rng.normal(size=n_rows)
    return X, np.digitize(score, np.quantile(score, np.linspace(0, 1, n_classes + 1)[1:-1]))


def run_xgboost(options):
    depth, n_classes = CASES[options.case]
    X, y = make_dataset(10_000, n_classes)
    task = (
        {"objective": "multi:softprob", "num_class": n_classes}
        if n_classes > 2
        else {"objective": "binary:logistic"}
    )
    params = task | {"max_depth": depth, "eta": 0.1, "nthread": options.threads}
    booster = xgboost.train(
        params, xgboost.DMatrix(X, y), options.trees // (n_classes if n_classes > 2 else 1)
    )
    rows = xgboost.DMatrix(X[: options.rows])
    seconds, values = time_interleaved({"xgboost": lambda: booster.predict(rows, pred_contribs=True)})[
        "xgboost"
    ]
    booster.save_model(options.directory / "model.json")
    np.save(options.directory / "values.npy", values)
    print(json.dumps([xgboost.__version__, seconds]))


def compare_libraries(case, options, directory):
    import bagboost

    flags = [f"--{name}={getattr(options, name)}" for name in ("threads", "trees", "rows")]
    command = [
        options.xgboost_python,
        "-m",
        "benchmarks.features.explanation_speed",
        f"--case={case}",
        f"--directory={directory}",
        *flags,
    ]
    version, xgboost_seconds = json.loads(subprocess.check_output(command))
    model = bagboost.from_model(xgboost.Booster(model_file=directory / "model.json")).set_params(
        n_jobs=options.threads
    )
    X = make_dataset(10_000, 2)[0][: options.rows]
    bagboost.explain(model, X[:1])
    bagboost_seconds, explanation = time_interleaved({"bagboost": lambda: bagboost.explain(model, X)})[
        "bagboost"
    ]
    max_difference = abs(
        explanation.values - np.moveaxis(np.load(directory / "values.npy"), -1, 1)[:, :-1]
    ).max()
    return (
        case,
        version,
        xgboost_seconds,
        bagboost_seconds,
        xgboost_seconds / bagboost_seconds,
        float(max_difference),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--xgboost-python", default=sys.executable)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--trees", type=int, default=30)
    parser.add_argument("--rows", type=int, default=512)
    parser.add_argument("--case", help=argparse.SUPPRESS)
    parser.add_argument("--directory", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.case:
        return run_xgboost(options)
    with tempfile.TemporaryDirectory() as directory:
        header = ["Trees", "XGBoost", "Its seconds", "Our seconds", "Ratio", "Largest difference"]
        return print_table(header, (compare_libraries(case, options, Path(directory)) for case in CASES))


if __name__ == "__main__":
    main()

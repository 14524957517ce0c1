"""The figures in docs/combiners.md and docs/auto-ensemble.md.

python -m benchmarks.features.combiners DATA [CASE ...] [--tables NAME ...]
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np
from scipy.special import softmax
from sklearn import ensemble
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

import bagboost
from bagboost.warmup import warm_up_kernels
from benchmarks.datasets import load_suite, make_synthetic
from benchmarks.markdown import print_table
from benchmarks.timing import time_interleaved


def measure_stacking(_tables):
    estimators = [
        ("forest", ensemble.RandomForestClassifier(10, max_depth=6, random_state=0)),
        ("tree", DecisionTreeClassifier(max_depth=6, random_state=0)),
        ("linear", LogisticRegression()),
        ("bayes", GaussianNB()),
    ]

    def measure_case(n_rows, n_jobs):
        X, y = make_synthetic(n_rows, 20)
        stacks = {
            library: library.StackingClassifier(estimators, n_jobs=n_jobs) for library in (bagboost, ensemble)
        }
        timings = time_interleaved(
            {library: partial(stack.fit, X, y) for library, stack in stacks.items()}, 5
        )
        return f"{n_rows:,}", n_jobs, timings[bagboost].seconds, timings[ensemble].seconds

    rows = (measure_case(n_rows, n_jobs) for n_rows in (1000, 10_000) for n_jobs in (1, 2))
    print_table(["Rows", "n_jobs", "bagboost, s", "scikit-learn, s"], rows)


class Recorded(BaseEstimator):
    """Looks up its predictions by the row index in X, so that only the selection is timings."""

    def __init__(self, values=None):
        self.values = values

    def fit(self, X, y):
        self.classes_ = np.arange(2)
        return self

    def predict(self, X):
        return self.values.take(X[:, 0], axis=0)


class RecordedClassifier(ClassifierMixin, Recorded):
    predict_proba = Recorded.predict


class RecordedRegressor(RegressorMixin, Recorded):
    pass


def measure_selection(_tables):
    rng = np.random.default_rng(0)
    X = np.arange(100_000)[:, None]
    truth = rng.normal(size=len(X))
    scores = [truth + rng.uniform(0.5, 2) * rng.normal(size=len(X)) for _ in range(200)]

    def measure_case(suffix, y, estimators, n_bags):
        library = [
            (f"m{index}", FrozenEstimator(estimator.fit(X, y))) for index, estimator in enumerate(estimators)
        ]
        model = getattr(bagboost, f"EnsembleSelection{suffix}")(library, n_bags=n_bags, unseen_rows=True)
        seconds = time_interleaved({"fit": partial(model.fit, X, y)}, 1)["fit"].seconds
        return model.held_out_score_.metric, n_bags, seconds

    tasks = [
        (
            "Classifier",
            truth + rng.logistic(size=len(X)) > 0,
            [RecordedClassifier(softmax(np.c_[0 * score, score], 1)) for score in scores],
        ),
        ("Regressor", truth + rng.normal(size=len(X)), list(map(RecordedRegressor, scores))),
    ]
    print_table(
        ["Metric", "n_bags", "Seconds"], (measure_case(*task, n_bags) for task in tasks for n_bags in (1, 20))
    )


def split_table(X, y, has_classes):
    return train_test_split(X, y, test_size=1 / 3, stratify=y if has_classes else None, random_state=0)


def measure_cascade(tables):
    def measure_case(name, X, y):
        X, X_test, y, y_test = split_table(X, y, True)
        model = bagboost.CascadeClassifier(random_state=0, n_jobs=1).fit(X, y)
        last_stage = model.estimators_[-1]
        timings = time_interleaved(
            {estimator: partial(estimator.predict, X_test) for estimator in (model, last_stage)}, 7
        )
        accuracies = (
            100 * float(np.mean(timings[estimator].result == y_test)) for estimator in (model, last_stage)
        )
        return (
            name,
            *accuracies,
            float(model.answering_stage(X_test).mean()),
            timings[model].seconds / timings[last_stage].seconds,
        )

    header = ["Table", "Accuracy", "Last stage alone", "Share deferred", "Share of its time"]
    print_table(header, (measure_case(name, X, y) for name, X, y, has_classes in tables if has_classes))


def measure_time_limits(tables):
    def measure_case(name, X, y, has_classes, limit):
        estimator_class = bagboost.AutoEnsembleClassifier if has_classes else bagboost.AutoEnsembleRegressor
        model = estimator_class(time_limit=limit, random_state=0)
        start = time.perf_counter()
        model.fit(X, y)
        seconds = time.perf_counter() - start
        return name, f"{len(y):,}", limit, seconds, len(model.leaderboard_.members)

    tasks = [(*table, limit) for table in tables for limit in (2, 6)] + [
        ("make_synthetic", *make_synthetic(10**6, 20), True, 10)
    ]
    print_table(["Table", "Rows", "Limit, s", "Taken, s", "Members"], (measure_case(*task) for task in tasks))


if __name__ == "__main__":
    cases = {
        "stacking": measure_stacking,
        "selection": measure_selection,
        "cascade": measure_cascade,
        "limits": measure_time_limits,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a directory of Parquet files, each with a column named target")
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(cases)}; all by default")
    parser.add_argument("--tables", nargs="+", help="only these files")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    warm_up_kernels()
    for name in arguments.cases or cases:
        cases[name](
            table
            for table in load_suite(arguments.data)
            if not arguments.tables or table[0] in arguments.tables
        )

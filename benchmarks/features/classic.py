"""AdaBoost and bagged trees compared with scikit-learn's, on two threads.

python -m benchmarks.features.classic
"""

from functools import partial

from sklearn import ensemble
from sklearn.metrics import log_loss

import bagboost
from benchmarks.datasets import make_synthetic
from benchmarks.markdown import print_table
from benchmarks.timing import time_interleaved

CASES = [("AdaBoost", 200, 1000), ("AdaBoost", 200, 10_000), ("Bagging", 100, 1000), ("Bagging", 100, 10_000)]
HEADER = ["Method, members", "Rows", "Fit, s", "scikit-learn, s", "Ratio", "Log loss, ours / theirs", "Error"]


def compare_libraries(method, n_estimators, n_rows):
    X, y = make_synthetic(n_rows + 20_000, 20)
    models = [
        getattr(library, f"{method}Classifier")(n_estimators=n_estimators, random_state=0)
        for library in (bagboost, ensemble)
    ]
    for model in models:
        if "n_jobs" in model.get_params():
            model.set_params(n_jobs=2)
        model.fit(X[:100], y[:100])  # loads kernels and starts workers
    fits = {index: partial(model.fit, X[:n_rows], y[:n_rows]) for index, model in enumerate(models)}
    timings = time_interleaved(fits, 3 if n_rows < 10_000 else 1)
    bagboost_seconds, sklearn_seconds = (timing.seconds for timing in timings.values())
    losses = " / ".join(f"{log_loss(y[n_rows:], model.predict_proba(X[n_rows:])):.4f}" for model in models)
    errors = " / ".join(f"{1 - model.score(X[n_rows:], y[n_rows:]):.4f}" for model in models)
    speedup = f"{sklearn_seconds / bagboost_seconds:.0f}x"
    return (
        f"{method}, {n_estimators}",
        f"{n_rows:,}",
        bagboost_seconds,
        sklearn_seconds,
        speedup,
        losses,
        errors,
    )


if __name__ == "__main__":
    print_table(HEADER, (compare_libraries(*case) for case in CASES))

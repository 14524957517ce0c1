"""The results of Breiman's "Bagging Predictors" (1996): python -m benchmarks.quality.breiman DATA"""

import sys
from pathlib import Path

import numpy as np
from sklearn import datasets

import bagboost
from benchmarks.datasets import load_table
from benchmarks.markdown import print_table

N_REPEATS = 100
# Error of bagged trees: percent for classification, mean squared error for regression.
PUBLISHED_ERRORS = {
    "waveform": 19.3, "breast_cancer": 3.7, "ionosphere": 7.9, "diabetes": 23.9, "glass": 23.6,
    "soybean": 6.8, "letter": 6.4, "satellite": 10.3, "shuttle": 0.014, "dna": 5.0, "boston_housing": 11.6,
    "ozone": 18.8, "friedman1": 6.1, "friedman2": 22100, "friedman3": 0.0242,
}  # fmt: skip
FIXED_TRAINING_ROWS = {"letter": 15000, "satellite": 4435, "shuttle": 43500, "dna": 2000}
FRIEDMAN_NOISE = {"friedman1": 1, "friedman2": 125, "friedman3": 0.1}


def make_waveform(n_rows, rng):
    """Three classes, each a noisy mixture of two of three triangular waves (Breiman et al. 1984)."""
    waves = np.maximum(6 - np.abs(np.arange(1, 22) - np.array([[11], [15], [7]])), 0)
    y = rng.integers(3, size=n_rows)
    weights = rng.random((n_rows, 1))
    first, second = np.array([[0, 1], [0, 2], [1, 2]])[y].T
    return weights * waves[first] + (1 - weights) * waves[second] + rng.normal(size=(n_rows, 21)), y


def iterate_repeats(name, directory):
    """Yield X, y, the training rows, the test rows and whether the task is classification."""
    if name == "waveform":
        for seed in range(N_REPEATS):
            X, y = make_waveform(1800, np.random.default_rng(seed))
            train, test = np.split(np.arange(len(y)), [300])
            yield X, y, train, test, True
        return
    if name in FRIEDMAN_NOISE:
        for seed in range(N_REPEATS):
            X, y = getattr(datasets, f"make_{name}")(1200, noise=FRIEDMAN_NOISE[name], random_state=seed)
            train, test = np.split(np.arange(len(y)), [200])
            yield X, y, train, test, False
        return
    X, y, has_classes = load_table(Path(directory) / f"{name}.parquet")
    if not (X.dtypes == "category").any():
        X = X.to_numpy(float)
    if name in FIXED_TRAINING_ROWS:
        for _ in range(3):
            yield X, y, *np.split(np.arange(len(y)), [FIXED_TRAINING_ROWS[name]]), has_classes
        return
    for seed in range(N_REPEATS):
        permutation = np.random.default_rng(seed).permutation(len(y))
        yield X, y, *np.split(permutation, [round(0.9 * len(y))]), has_classes


def measure_error(name, directory):
    errors = []
    for seed, (X, y, train, test, has_classes) in enumerate(iterate_repeats(name, directory)):
        rows = getattr(X, "iloc", X)
        if has_classes:
            model = bagboost.BaggingClassifier(n_estimators=50, rule="hard", random_state=seed)
            errors.append(100 * np.mean(model.fit(rows[train], y[train]).predict(rows[test]) != y[test]))
        else:
            model = bagboost.BaggingRegressor(n_estimators=25, random_state=seed)
            errors.append(np.mean((model.fit(rows[train], y[train]).predict(rows[test]) - y[test]) ** 2))
    mean = np.mean(errors)
    standard_error = np.std(errors, ddof=1) / np.sqrt(len(errors))
    published = PUBLISHED_ERRORS[name]
    formatted_mean = f"{mean:.5g}" if mean > 1e4 else mean
    return name, published, formatted_mean, f"{standard_error:.2g}", f"{mean / published - 1:+.0%}"


if __name__ == "__main__":
    header = ["Data", "Breiman", "Here", "Standard error", "Difference"]
    print_table(header, (measure_error(name, sys.argv[1]) for name in PUBLISHED_ERRORS))

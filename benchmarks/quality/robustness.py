"""The default classifier on corrupted training data: its log loss on clean test rows over CatBoost's.

    python -m benchmarks.quality.robustness TABLE.parquet...

Each table must have two classes. At most 3,000 rows are used for training, and the two cases with the fewest
positives are the mean of three samples. The last two columns describe the clean table: the expected
calibration error of both models, and bagboost's out-of-fold score over its test loss.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from benchmarks.datasets import load_table
from benchmarks.markdown import print_table
from benchmarks.quality.accuracy import fit_named_model

CASES = ["10% flipped", "20% flipped", "1% positives", "100 rows", "500 noise columns"]
FLIP_PROBABILITIES = {"10% flipped": 0.1, "20% flipped": 0.2}
TRAINING_SIZES = {"100 rows": 100, "500 noise columns": 1000}


def corrupt_table(case: str, X: pd.DataFrame, y: np.ndarray, seed: int) -> list:
    """Return the training rows, the test rows and their labels."""
    rng = np.random.default_rng(seed)
    if case == "500 noise columns":
        X = pd.concat([X, pd.DataFrame(rng.normal(size=(len(X), 500)), X.index).add_prefix("noise")], axis=1)
    if case == "1% positives":
        is_minority = y == np.argmin(np.bincount(y))
        is_retained = ~is_minority | (rng.random(len(y)) < (~is_minority).sum() / 99 / is_minority.sum())
        X = X[is_retained]
        y = y[is_retained]
    train_size = min(TRAINING_SIZES.get(case, 3000), len(y) * 2 // 3)
    X, X_test, y, y_test = train_test_split(X, y, train_size=train_size, stratify=y, random_state=seed)
    return [X, X_test, y ^ (rng.random(len(y)) < FLIP_PROBABILITIES.get(case, 0)), y_test]


def compute_calibration_error(y: np.ndarray, probabilities: np.ndarray) -> float:
    deciles = np.array_split(np.argsort(probabilities), 10)
    return sum(abs((probabilities - y)[rows].sum()) for rows in deciles) / len(y)


def compare_on_table(path: Path) -> tuple:
    ratios = []
    for case in [*CASES, "clean"]:
        losses = np.zeros(2)
        for seed in range(3 if case in ("1% positives", "100 rows") else 1):
            X, X_test, y, y_test = corrupt_table(case, *load_table(path)[:2], seed)
            predictors = [fit_named_model(name, X, y, True) for name in ("bagboost.BagBoost", "catboost")]
            all_probabilities = [predict(X_test) for predict in predictors]
            losses += [log_loss(y_test, probabilities) for probabilities in all_probabilities]
        ratios.append(round(losses[0] / losses[1], 3))
    errors = [compute_calibration_error(y_test, probabilities[:, 1]) for probabilities in all_probabilities]
    score_ratio = predictors[0].__self__.held_out_score_.value / losses[0]
    return path.stem, *ratios, " / ".join(f"{error:.3f}" for error in errors), round(score_ratio, 3)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header = ["Table", *CASES, "Clean", "Calibration error", "Held-out over test"]
    print_table(header, (compare_on_table(Path(path)) for path in sys.argv[1:]))

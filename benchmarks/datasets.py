"""Datasets for the benchmarks: synthetic ones of any shape, and files."""

import gzip
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import KFold, StratifiedKFold


def make_synthetic(
    n_rows: int, n_columns: int, n_classes: int = 2, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return Gaussian float32 columns and a noisy nonlinear target. `n_classes=0` is regression."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns), dtype=np.float32)
    return X, make_noisy_target(X, n_classes, rng)


def make_noisy_target(X: np.ndarray, n_classes: int, rng: np.random.Generator) -> np.ndarray:
    """Return a sum of curves and interactions of the columns of `X`, which must have about unit scale."""
    n_scores = n_classes if n_classes > 2 else 1
    scores = np.zeros((n_scores, len(X)), np.float32)
    function_rng = np.random.default_rng(1)  # the function is the same for every sample of rows
    for score in scores:
        for _ in range(max(8, 40 // n_scores)):
            a, b, c = (X[:, column] for column in function_rng.integers(0, X.shape[1], 3))
            weight = function_rng.normal()
            term_kind = function_rng.integers(4)
            if term_kind == 0:
                score += weight * a * b / 2
            elif term_kind == 1:
                score += np.where(b > 0, weight * np.sin(2 * a), 0)
            elif term_kind == 2:
                score += weight * (np.abs(a) - 0.8)
            else:
                score += np.where((a > 0.3) & (b < 0.2), weight, 0) * c
    if n_classes == 0:
        return scores[0] + rng.standard_normal(len(X))
    if n_classes == 2:
        return (rng.random(len(X)) < expit(scores[0])).astype(np.int64)
    is_below_draw = softmax(scores, axis=0).cumsum(axis=0) < rng.random(len(X))
    return np.minimum(is_below_draw.sum(axis=0), n_classes - 1)


def load_table(path: Path) -> tuple[pd.DataFrame, np.ndarray, bool]:
    """Return the features of a Parquet file, its column `target`, and whether that holds class codes."""
    X = pd.read_parquet(path)
    y = X.pop("target")
    X = X.astype({name: "category" for name in X if not pd.api.types.is_numeric_dtype(X[name])})
    has_classes = not pd.api.types.is_float_dtype(y)
    return X, np.unique(y.to_numpy(), return_inverse=True)[1] if has_classes else y.to_numpy(), has_classes


def load_suite(directory: Path | str) -> Iterator[tuple[str, pd.DataFrame, np.ndarray, bool]]:
    """Yield the name and `load_table` of each Parquet file in `directory`, smallest first."""
    for path in sorted(Path(directory).glob("*.parquet"), key=lambda path: path.stat().st_size):
        yield path.stem, *load_table(path)


def load_fashion_mnist(directory: Path, split: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the flattened uint8 images and the labels of `split`, "train" or "t10k"."""

    def read_idx_file(name: str, header_size: int) -> np.ndarray:
        content = gzip.decompress((directory / f"{split}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header_size)

    labels = read_idx_file("labels-idx1", 8)
    return read_idx_file("images-idx3", 16).reshape(len(labels), -1), labels.astype(int)


def make_folds(y: np.ndarray, has_classes: bool) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return three shuffled folds, or only the first for more than 10,000 rows."""
    splitter = (StratifiedKFold if has_classes else KFold)(3, shuffle=True, random_state=0)
    return list(splitter.split(y, y))[: 1 if len(y) > 10_000 else 3]


def compute_loss(y: np.ndarray, predictions: np.ndarray, has_classes: bool) -> float:
    if has_classes:
        return log_loss(y, predictions, labels=range(predictions.shape[1]))
    return root_mean_squared_error(y, predictions)


def get_task_suffix(has_classes: bool) -> str:
    """Return the ending of an estimator's class name."""
    return "Classifier" if has_classes else "Regressor"

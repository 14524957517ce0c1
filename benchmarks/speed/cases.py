"""The datasets and tree parameters that speed is measured on."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn.model_selection import train_test_split

from bagboost.typing import TableLike
from benchmarks.datasets import load_fashion_mnist, load_table, make_noisy_target, make_synthetic
from benchmarks.speed.measurement import Budget

N_TEST_ROWS = 50_000
CONTAINERS: dict[str, Callable[[np.ndarray], TableLike]] = {
    "": lambda X: X,
    "pandas": lambda X: pd.DataFrame(np.asfortranarray(X)).add_prefix("x"),
    "Polars": lambda X: pl.DataFrame({f"x{index}": column.copy() for index, column in enumerate(X.T)}),
}


class TrainTestData(NamedTuple):
    X: TableLike
    X_test: TableLike
    y: np.ndarray
    y_test: np.ndarray

    @property
    def has_classes(self) -> bool:
        return self.y.dtype.kind != "f"

    def to_container(self, container: str) -> "TrainTestData":
        return self._replace(X=CONTAINERS[container](self.X), X_test=CONTAINERS[container](self.X_test))


class TreeParams(NamedTuple):
    n_estimators: int = 100
    max_depth: int | None = 6
    max_leaf_nodes: int | None = None
    learning_rate: float = 0.1


class Case(NamedTuple):
    load: Callable[[Budget], TrainTestData]
    method: str = "GradientBoosting"
    params: TreeParams = TreeParams()  # a forest uses only `n_estimators`
    container: str = ""  # a key of CONTAINERS


def make_loader(
    n_rows: int, n_columns: int, n_classes: int = 2, kind: str = "continuous", n_test_rows: int = N_TEST_ROWS
) -> Callable[[Budget], TrainTestData]:
    """Return a function that generates a synthetic dataset, scaled down by a budget."""
    return lambda budget: _generate_dataset(
        budget.scale_rows(n_rows), budget.scale_rows(n_test_rows), n_columns, n_classes, kind
    )


def _generate_dataset(
    n_rows: int, n_test_rows: int, n_columns: int, n_classes: int, kind: str
) -> TrainTestData:
    rng = np.random.default_rng(2)
    n_total_rows = n_rows + n_test_rows
    if kind == "sparse":
        # As in text, a few columns are frequent and most are rare.
        columns = (n_columns * rng.random((n_total_rows, n_columns // 100)) ** 3).astype(np.int32)
        rows = np.arange(n_total_rows).repeat(columns.shape[1])
        X = sparse.coo_matrix((rng.gamma(2, size=columns.size), (rows, columns.ravel()))).tocsr()
        y = make_noisy_target(X[:, :30].toarray() - 0.5, n_classes, rng)
    else:
        X, y = make_synthetic(n_total_rows, n_columns, n_classes)
    if kind == "few-valued":
        X = np.clip(X.round(), -2, 1)
    elif kind == "half missing":
        X[rng.random(X.shape) < 0.5] = np.nan
    elif kind == "categorical":
        cardinalities = np.resize([4, 12, 30, 200, 5000], n_columns)
        codes = [
            rng.permutation(cardinality)[np.argsort(np.argsort(column)) * cardinality // n_total_rows]
            for column, cardinality in zip(X.T, cardinalities, strict=True)
        ]
        X = pd.DataFrame({f"c{index}": pd.Categorical(column) for index, column in enumerate(codes)})
    return TrainTestData(X[:n_rows], X[n_rows:], y[:n_rows], y[n_rows:])


def _load_file(path: Path, budget: Budget) -> TrainTestData:
    X, y, _ = load_table(path)
    train_size = 0.85 / budget.row_divisor
    return TrainTestData(*train_test_split(X, y, train_size=train_size, test_size=0.15, random_state=0))


def _load_images(directory: Path, budget: Budget) -> TrainTestData:
    X, y = load_fashion_mnist(directory, "train")
    X_test, y_test = load_fashion_mnist(directory, "t10k")
    return TrainTestData(*(array[: budget.scale_rows(len(array))] for array in (X, X_test, y, y_test)))


SYNTHETIC_BOOSTING_CASES = {
    **{
        f"{n_rows:,} x {n_columns:,}": Case(make_loader(n_rows, n_columns))
        for n_rows, n_columns in ((500, 10), (10_000, 28), (100_000, 28), (300_000, 5), (1_000_000, 28))
    },
    "10,000,000 x 12, 50 rounds": Case(make_loader(10_000_000, 12), params=TreeParams(50, learning_rate=0.2)),
    "5,000 x 2,000, 30 rounds": Case(make_loader(5000, 2000, n_test_rows=20_000), params=TreeParams(30)),
    **{
        f"100,000 x 28, {name}": Case(make_loader(100_000, 28), container=name)
        for name in ("pandas", "Polars")
    },
    **{
        f"100,000 x 20, {kind}": Case(make_loader(100_000, 20, 2, kind))
        for kind in ("few-valued", "half missing", "categorical")
    },
    "100,000 x 2,000, 99% sparse": Case(make_loader(100_000, 2000, 2, "sparse")),
    "200,000 x 20, regression": Case(make_loader(200_000, 20, 0)),
    "50,000 x 20, 10 classes": Case(make_loader(50_000, 20, 10)),
    "20,000 x 16, 26 classes": Case(make_loader(20_000, 16, 26, n_test_rows=20_000)),
    "200,000 x 20, depth 3": Case(make_loader(200_000, 20), params=TreeParams(max_depth=3)),
    "200,000 x 20, depth 12": Case(make_loader(200_000, 20), params=TreeParams(max_depth=12)),
    "200,000 x 20, 255 leaves": Case(make_loader(200_000, 20), params=TreeParams(100, None, 255)),
}
FOREST_CASES = {
    "Forest, 1,000 x 20": Case(make_loader(1000, 20), "RandomForest"),
    "Forest, 10,000 x 20, regression": Case(make_loader(10_000, 20, 0), "RandomForest"),
    "Forest, 20,000 x 16, 26 classes": Case(make_loader(20_000, 16, 26), "RandomForest"),
    "Forest, 5,000 x 500": Case(make_loader(5000, 500, n_test_rows=20_000), "RandomForest"),
    "Forest, 100,000 x 28": Case(make_loader(100_000, 28), "RandomForest"),
    "Forest, 100,000 x 10, regression": Case(make_loader(100_000, 10, 0), "RandomForest"),
    "Forest, 100,000 x 16, 5 classes": Case(make_loader(100_000, 16, 5), "RandomForest"),
    "Extra trees, 5,000 x 20, regression": Case(make_loader(5000, 20, 0), "ExtraTrees"),
    "Extra trees, 20,000 x 16, 10 classes": Case(make_loader(20_000, 16, 10), "ExtraTrees"),
    "Extra trees, 100,000 x 28": Case(make_loader(100_000, 28), "ExtraTrees"),
}


def list_boosting_cases(data_directory: Path, fashion_directory: Path | None) -> dict[str, Case]:
    paths = sorted(data_directory.glob("large/*.parquet"))
    cases = SYNTHETIC_BOOSTING_CASES | {path.stem: Case(partial(_load_file, path)) for path in paths}
    if fashion_directory:
        params = TreeParams(10, learning_rate=0.3)
        cases["Fashion-MNIST, 10 rounds"] = Case(partial(_load_images, fashion_directory), params=params)
    return cases

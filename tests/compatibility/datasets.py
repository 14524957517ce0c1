"""The stored inputs of the format 1 fixtures."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
from scipy import sparse

FIXTURE_DIRECTORY = Path(__file__).parent / "format_1"
INPUT_DIRECTORY = FIXTURE_DIRECTORY / "inputs"
MODEL_DIRECTORY = FIXTURE_DIRECTORY / "models"
RESULT_DIRECTORY = FIXTURE_DIRECTORY / "results"

NUMERIC_COLUMNS = ["amount", "size", "rate"]
# The columns of each target. A stored table has these, `is_test`, and the features.
TARGET_COLUMNS = {
    "binary": ["binary"],
    "multiclass": ["multiclass"],
    "boolean": ["boolean"],
    "integer": ["integer"],
    "multilabel": ["binary", "multiclass"],
    "continuous": ["continuous"],
    "count": ["count"],
    "multioutput": ["continuous", "count"],
}


class Dataset(NamedTuple):
    X_train: Any
    y_train: Any
    X_test: Any
    y_test: Any


@cache
def load_dataset(table_name: str, container: str, target: str) -> Dataset:
    """Return the training and test rows of `inputs/<table_name>.parquet`, with X in `container`."""
    table = pl.read_parquet(INPUT_DIRECTORY / f"{table_name}.parquet")
    target_columns = {column for columns in TARGET_COLUMNS.values() for column in columns}
    arrays = []
    for rows in (table.filter(~pl.col("is_test")), table.filter("is_test")):
        y = rows.select(TARGET_COLUMNS[target]).to_numpy()
        arrays.append(_convert_features(rows.drop("is_test", *target_columns), container))
        arrays.append(y[:, 0] if y.shape[1] == 1 else y)
    return Dataset(*arrays)


def _convert_features(features: pl.DataFrame, container: str) -> Any:
    if container == "polars":
        return features
    if container == "pandas":
        return features.to_pandas()
    if container == "pandas_categorical":
        return features.to_pandas().astype({"color": "category"})
    if container == "pandas_nonstring_names":
        return features.to_pandas().rename(columns={"size": 7, "color": ("paint", 1)})
    numeric_features = features.select(NUMERIC_COLUMNS).fill_null(0)
    if container == "numeric_pandas":
        return numeric_features.to_pandas()
    matrix = numeric_features.to_numpy()
    if container == "numpy":
        return matrix
    if container == "sparse":
        return sparse.csr_array(matrix.clip(min=0))
    raise ValueError(f"Unknown container {container!r}.")

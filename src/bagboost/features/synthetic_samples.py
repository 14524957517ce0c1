"""The synthetic training rows of DECORATE (Melville and Mooney 2003).

Each column is drawn independently from its marginal distribution. Labels contradict the current ensemble.
"""

from typing import Any

import numpy as np

from bagboost.data.containers.table_view import TableView
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.features.pca_rotation import compute_moments, to_dense_features

_MIN_PROBABILITY = 1e-6


def compute_opposing_probabilities(probabilities: np.ndarray) -> np.ndarray:
    """Return probabilities [row, class] that are inversely proportional to `probabilities`."""
    inverses = 1 / np.maximum(probabilities, _MIN_PROBABILITY)
    return inverses / inverses.sum(axis=1, keepdims=True)


def draw_opposing_labels(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a class code for each row, drawn from `compute_opposing_probabilities`."""
    thresholds = np.cumsum(compute_opposing_probabilities(probabilities), axis=1)[:, :-1]
    return (thresholds <= rng.random((len(probabilities), 1))).sum(axis=1).astype(np.int32)


def append_synthetic_rows(X: Any, n_synthetic: int, rng: np.random.Generator) -> Any:
    """Return `X`, a `FeatureMatrix` or a table, with `n_synthetic` more rows, in the same type of container.

    A table keeps its dtypes, so only its float columns are drawn from normal distributions. Its other columns
    are treated as categorical.
    """
    if isinstance(X, FeatureMatrix):
        return _extend_feature_matrix(X, n_synthetic, rng)
    table = TableView(X)
    if table.library == "scipy":
        return type(X)(append_synthetic_rows(X.toarray(), n_synthetic, rng))
    if table.library != "numpy":
        return _extend_data_frame(X, n_synthetic, rng)
    extended = np.empty((len(X) + n_synthetic, *X.shape[1:]), X.dtype)
    for index, column in enumerate(table.get_columns(list(range(table.n_columns)))):
        column_key = (
            table.column_names[index] if table.column_names else np.s_[:, index]
        )  # a structured array has names
        extend_column = _extend_numeric_column if column.dtype.kind == "f" else _extend_categorical_column
        extended[column_key] = extend_column(column, n_synthetic, rng)
    return extended


def _extend_feature_matrix(
    matrix: FeatureMatrix, n_synthetic: int, rng: np.random.Generator
) -> FeatureMatrix:
    columns = to_dense_features(matrix, np.arange(matrix.n_features), "DECORATE")
    extended_columns = []
    for column, n_categories in zip(columns, matrix.n_categories, strict=True):
        if n_categories:
            extended_columns.append(_extend_categorical_column(column.astype(np.int32), n_synthetic, rng))
        else:
            extended_columns.append(_extend_numeric_column(column, n_synthetic, rng))
    return FeatureMatrix.from_columns(matrix.n_rows + n_synthetic, extended_columns, matrix.n_categories)


def _extend_data_frame(X: Any, n_synthetic: int, rng: np.random.Generator) -> object:
    import narwhals as nw

    frame = nw.maybe_reset_index(nw.from_native(X, eager_only=True))
    synthetic_columns = []
    for column in frame.iter_columns():
        if column.dtype.is_float():
            values = _draw_normal_values(column.cast(nw.Float64).to_numpy(), n_synthetic, rng)
            synthetic = nw.new_series(column.name, values, column.dtype, backend=frame.implementation)
        else:
            first_rows = np.flatnonzero(column.is_first_distinct().to_numpy())
            synthetic = nw.maybe_reset_index(
                column[_draw_source_rows(len(frame), first_rows, n_synthetic, rng)]
            )
        synthetic_columns.append(synthetic.to_frame())
    extended = nw.concat([frame, nw.concat(synthetic_columns, how="horizontal")], how="vertical")
    return nw.maybe_reset_index(extended).to_native()


def _extend_numeric_column(column: np.ndarray, n_synthetic: int, rng: np.random.Generator) -> np.ndarray:
    return np.concatenate([column, _draw_normal_values(column, n_synthetic, rng)])


def _extend_categorical_column(column: np.ndarray, n_synthetic: int, rng: np.random.Generator) -> np.ndarray:
    sortable_values = column.astype(str) if column.dtype == object else column
    _, first_rows = np.unique(sortable_values, return_index=True)
    return np.concatenate([column, column[_draw_source_rows(len(column), first_rows, n_synthetic, rng)]])


def _draw_normal_values(column: np.ndarray, n_synthetic: int, rng: np.random.Generator) -> np.ndarray:
    """Return values with the mean, standard deviation and fraction of missing values of `column`."""
    means, deviations = compute_moments(column[None].astype(np.float64))
    values = rng.normal(means[0], deviations[0], n_synthetic)
    values[rng.random(n_synthetic) < np.isnan(column).mean()] = np.nan
    return values


def _draw_source_rows(
    n_rows: int, first_rows: np.ndarray, n_synthetic: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the rows to copy categories from. `first_rows`, one per category, adds Laplace smoothing."""
    return rng.choice(np.concatenate([np.arange(n_rows), first_rows]), n_synthetic)

"""Compression of any fitted model into one booster (Buciluă, Caruana and Niculescu-Mizil 2006)."""

from typing import Any

import narwhals as nw
import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from bagboost.data.containers.adapters import count_rows, take_rows
from bagboost.data.containers.table_view import TableView
from bagboost.data.fingerprint.matching import has_fingerprint, hash_table_rows
from bagboost.data.schema.input_signature import FRAME_LIBRARIES, InputSignature
from bagboost.data.schema.lazy_inputs import align_columns
from bagboost.data.schema.schema import Schema
from bagboost.estimators.base.estimator import BaseEnsemble
from bagboost.estimators.base.param_validation import NONE, check_parameters, make_integer_range
from bagboost.estimators.boosting.gradient_boosting import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)
from bagboost.parallel.fit_context import resolve_seed
from bagboost.typing import EstimatorLike, TableLike

_CONSTRAINTS = {"n_synthetic": make_integer_range(0) | NONE}
_TARGET_ROW_COUNT = 50_000
_MAX_SYNTHETIC_ROWS_PER_ROW = 10
_SWAP_PROBABILITY = 0.15  # that a cell of a synthetic row comes from a random row
_MIN_CLASS_PROBABILITY = 1e-3  # a less probable class gets no copy of the row
_MIN_WEIGHT = 1e-12  # `fit` would drop a class whose weights are all 0


def distill(
    model: EstimatorLike, X: TableLike, *, n_synthetic: int | None = None, **parameters: Any
) -> GradientBoostingClassifier | GradientBoostingRegressor:
    """Fit one gradient boosting model to the probabilities or values that another model predicts.

    The student is trained on X and on synthetic rows. Each of those is a row of X in which about 15% of the
    cells come from other rows.

    Parameters
    ----------
    model : estimator
        The fitted teacher, from any library with scikit-learn's interface. A classifier needs
        `predict_proba`.
    X : table of shape (n_rows, n_columns)
        Rows like those that the student will predict. They need no targets.
    n_synthetic : int, default=None
        Number of synthetic rows. None adds enough to reach 50,000 rows, but at most ten for each row of X.
        A sparse matrix gets none.
    **parameters : dict
        Parameters of the student, such as `n_estimators`. `random_state` also seeds the synthetic rows.
        `categorical_features` defaults to the teacher's.

    Returns
    -------
    student : GradientBoostingClassifier or GradientBoostingRegressor
        The fitted student.

    References
    ----------
    Buciluă, Caruana and Niculescu-Mizil (2006), "Model compression", KDD.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from bagboost import RandomForestClassifier, distill
    >>> X, y = load_wine(return_X_y=True)
    >>> teacher = RandomForestClassifier(random_state=0).fit(X, y)
    >>> distill(teacher, X, n_synthetic=500, n_estimators=30, random_state=0).score(X, y) > 0.98
    True
    """
    check_is_fitted(model)
    check_parameters("distill", {"n_synthetic": n_synthetic}, _CONSTRAINTS)
    parameters.setdefault("categorical_features", getattr(model, "categorical_features", "auto"))
    parameters.setdefault("text_features", getattr(model, "text_features", "auto"))
    student_class = GradientBoostingClassifier if is_classifier(model) else GradientBoostingRegressor
    student = student_class(**parameters)
    schema = getattr(model, "schema_", None) or Schema.infer(X)[0]
    signature = InputSignature("", schema.n_columns, schema.column_names)
    table = TableView(align_columns(X, signature, schema, type(model).__name__))

    n_synthetic = _resolve_synthetic_row_count(n_synthetic, table)
    # Each row's original is its group, so that early stopping never validates on a copy of a training row.
    source_rows = np.arange(table.n_rows + n_synthetic) % table.n_rows
    generator = np.random.default_rng(resolve_seed(student.random_state))
    cell_rows = None
    if n_synthetic:
        cell_rows = [_draw_cell_rows(source_rows, table.n_rows, generator) for _ in range(table.n_columns)]
    teacher_table = _gather_cells(table, cell_rows)
    student_table = _gather_cells(table, _make_dropped_columns_constant(cell_rows, table, schema))

    if is_classifier(model):
        rows, class_indices, weights = _expand_soft_labels(model.predict_proba(teacher_table))
        labels = np.asarray(model.classes_)[class_indices]
        student.fit(take_rows(student_table, rows), labels, weights, groups=source_rows[rows])
    else:
        student.fit(student_table, model.predict(teacher_table), groups=source_rows)
    _inherit_fingerprint(student, model, table.native)
    return student


def _resolve_synthetic_row_count(n_synthetic: int | None, table: TableView) -> int:
    if table.library == "scipy":  # swapping cells would make a sparse matrix dense
        return 0
    if n_synthetic is not None:
        return n_synthetic
    return int(np.clip(_TARGET_ROW_COUNT - table.n_rows, 0, _MAX_SYNTHETIC_ROWS_PER_ROW * table.n_rows))


def _draw_cell_rows(source_rows: np.ndarray, n_real_rows: int, generator: np.random.Generator) -> np.ndarray:
    """Return the row that supplies each cell of one column. The first `n_real_rows` keep their cells."""
    n_rows = len(source_rows)
    is_swapped = (generator.random(n_rows) < _SWAP_PROBABILITY) & (np.arange(n_rows) >= n_real_rows)
    return np.where(is_swapped, generator.integers(n_real_rows, size=n_rows), source_rows)


def _make_dropped_columns_constant(
    cell_rows: list[np.ndarray] | None, table: TableView, schema: Schema
) -> list[np.ndarray] | None:
    """Fill each column that `schema` drops with its first cell.

    Otherwise the repeated rows would make an identifier look like a category to the student.
    """
    if table.library == "scipy" or not schema.set_aside:
        return cell_rows
    column_keys = (
        range(table.n_columns) if schema.column_names is None else table.column_names or schema.column_names
    )
    if cell_rows is None:
        cell_rows = [np.arange(table.n_rows)] * table.n_columns
    return [
        np.zeros_like(rows) if key in schema.set_aside else rows
        for key, rows in zip(column_keys, cell_rows, strict=True)
    ]


def _gather_cells(table: TableView, cell_rows: list[np.ndarray] | None) -> TableLike:
    """Return the table whose column j holds that column's cells at `cell_rows[j]`; for None, `table`."""
    if cell_rows is None:
        return table.native
    source_columns = table.get_columns(list(range(table.n_columns)))
    columns = [take_rows(column, rows) for column, rows in zip(source_columns, cell_rows, strict=True)]
    if table.library == "pandas":
        columns = [column.reset_index(drop=True) for column in columns]
    if table.library in FRAME_LIBRARIES:
        series = [nw.from_native(column, series_only=True) for column in columns]
        return nw.from_dict(dict(zip(table.column_names or (), series, strict=True))).to_native()
    return (
        dict(zip(table.column_names, columns, strict=True))
        if table.column_names
        else np.column_stack(columns)
    )


def _expand_soft_labels(probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the row, class and weight of one training row for each row and probable class.

    The weighted log loss of these hard labels equals the cross-entropy with `probabilities`. Every class
    keeps at least its most probable row.
    """
    probabilities = np.maximum(probabilities, _MIN_WEIGHT)
    if probabilities.shape[1] == 2:
        is_included = np.ones(probabilities.shape, bool)
    else:
        is_included = probabilities >= np.minimum(_MIN_CLASS_PROBABILITY, probabilities.max(axis=0))
    rows, class_indices = np.nonzero(is_included)
    return rows, class_indices, probabilities[rows, class_indices]


def _inherit_fingerprint(student: BaseEnsemble, teacher: EstimatorLike, X: TableLike) -> None:
    """Give `student` the fingerprint of `teacher`, whose training rows hold the only true targets it knows.

    Its own rows pair X with every probable class, so they would match X with any labels.
    """
    student.__dict__.pop("row_fingerprints_", None)
    if not has_fingerprint(teacher):
        return
    student.row_fingerprints_ = list(teacher.row_fingerprints_)
    y = np.zeros(count_rows(X))
    if np.array_equal(hash_table_rows(student, X, y), hash_table_rows(teacher, X, y)):
        student.fitted_with_ = list(teacher.fitted_with_)
    else:  # the two encode X differently
        del student.row_fingerprints_

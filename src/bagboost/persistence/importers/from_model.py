"""The public function that imports another library's fitted tree model."""

from collections.abc import Callable, Iterable
from typing import TypeAlias

import numpy as np
from sklearn.base import is_classifier, is_regressor

from bagboost.data.containers.object_parsing import to_category
from bagboost.data.containers.table_view import TableView
from bagboost.data.schema.column_encoders import CategoricalEncoder, ColumnEncoder, NumericEncoder
from bagboost.data.schema.column_filter import RETAINED
from bagboost.data.schema.schema import Schema
from bagboost.estimators.boosting.imported import ImportedClassifier, ImportedRegressor
from bagboost.exceptions import UnsupportedModelError
from bagboost.models.booster import Booster
from bagboost.persistence.importers.lightgbm import parse_lightgbm_model
from bagboost.persistence.importers.parsed_model import ExternalModel, InputColumns, ParsedModel
from bagboost.persistence.importers.sklearn_trees import parse_sklearn_model
from bagboost.persistence.importers.verification import verify_import
from bagboost.persistence.importers.xgboost import parse_xgboost_model
from bagboost.typing import TableLike

ImportedEstimator: TypeAlias = ImportedClassifier | ImportedRegressor

# By the name of the package that defines the model's class.
_PARSERS: dict[str, Callable[[ExternalModel, TableLike | None], ParsedModel]] = {
    "xgboost": parse_xgboost_model,
    "lightgbm": parse_lightgbm_model,
    "sklearn": parse_sklearn_model,
}


def from_model(model: object, X: TableLike | None = None) -> ImportedEstimator:
    """Convert a fitted XGBoost, LightGBM or scikit-learn tree model to one with the same predictions.

    The result runs on bagboost's engine and does not need the other library. It can be explained, calibrated,
    saved and exported, but not fitted again. Before it is returned, it is compared with the original on up to
    30,000 generated rows. XGBoost sums in float32, so its predictions differ in about the seventh digit.

    Parameters
    ----------
    model : estimator or Booster
        A tree-based estimator or `Booster` of XGBoost or LightGBM; or scikit-learn's decision tree, random
        forest, extra trees, gradient boosting or histogram gradient boosting. The objective must have an
        identity, log, logistic or softmax link.
    X : table of shape (n_rows, n_columns), default=None
        Any rows of the training frame. They restore what a library does not store: spaces in LightGBM's
        column names, which of its columns had the category dtype, and XGBoost's non-ASCII categories.

    Returns
    -------
    imported : ImportedClassifier or ImportedRegressor
        The converted model. The `Booster` of a classifier gets the classes 0, 1 and so on.

    Raises
    ------
    ValueError
        If `model` is not supported, or if the converted model predicts differently.

    Examples
    --------
    >>> import bagboost
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> original = DecisionTreeRegressor().fit([[1], [2]], [5, 7])
    >>> bagboost.from_model(original).predict([[2]]).tolist()
    [7.0]
    """
    class_name = type(model).__name__
    try:
        library = _find_library(model)
        parsed = _PARSERS[library](model, X)
        _check_task(model, parsed)
        imported = _build_estimator(model, parsed, X, source=f"{library}.{class_name}")
        verify_import(model, imported, parsed)
    except UnsupportedModelError as error:
        raise UnsupportedModelError(f"Cannot read this {class_name}: {error}.") from None
    return imported


def _find_library(model: object) -> str:
    """Return the supported package that defines the class of `model`, or its nearest base class."""
    for cls in type(model).__mro__:
        package = cls.__module__.partition(".")[0]
        if package in _PARSERS:
            return package
        if package == "bagboost":  # its estimators also inherit from scikit-learn
            break
    raise UnsupportedModelError("it is not a model of XGBoost, LightGBM or scikit-learn")


def _check_task(model: object, parsed: ParsedModel) -> None:
    if not hasattr(model, "__sklearn_tags__"):  # a Booster declares no task
        return
    if parsed.is_classifier and is_regressor(model):
        raise UnsupportedModelError("it is a regressor with a classification objective")
    if not parsed.is_classifier and is_classifier(model):
        raise UnsupportedModelError("it is a classifier with a regression objective")


def _build_estimator(
    model: object, parsed: ParsedModel, X: TableLike | None, source: str
) -> ImportedEstimator:
    n_outputs = len(parsed.init_score)
    imported: ImportedEstimator
    if parsed.is_classifier:
        imported = ImportedClassifier()
        imported.classes_ = np.array(getattr(model, "classes_", range(max(2, n_outputs))))
    else:
        imported = ImportedRegressor()
        imported.target_shape_ = (n_outputs,) if n_outputs > 1 else ()
    imported.set_schema(_build_schema(parsed.columns, X))
    imported.model_ = Booster(parsed.trees, parsed.init_score, parsed.link)
    imported.reads_sparse_ = parsed.accepts_sparse
    imported.source_ = source
    return imported


def _build_schema(columns: InputColumns, X: TableLike | None) -> Schema:
    column_names = columns.names
    if X is not None:
        table = TableView(X)
        _check_columns(table, columns)
        column_names = table.column_names or column_names
    encoders: list[ColumnEncoder] = [NumericEncoder()]  # shared by all numeric columns
    encoder_indices = [0] * columns.count
    for column, categories in columns.categories.items():
        encoder_indices[column] = len(encoders)
        is_ordered = column in columns.ordered
        is_truncated = column in columns.truncated
        encoders.append(CategoricalEncoder(tuple(map(to_category, categories)), is_ordered, is_truncated))
    return Schema(column_names, encoders, encoder_indices, [RETAINED] * columns.count)


def _check_columns(table: TableView, columns: InputColumns) -> None:
    if table.n_columns != columns.count:
        raise ValueError(
            f"X must have the {columns.count} columns of the training table; got {table.n_columns} columns."
        )
    if columns.names is None or table.column_names is None:
        return
    if _normalize_names(table.column_names) != _normalize_names(columns.names):
        raise ValueError(
            f"X must have the columns of the training table in their order, {columns.names}; "
            f"got {table.column_names}."
        )


def _normalize_names(column_names: Iterable[object]) -> list[str]:
    """Replace spaces by underscores, as LightGBM does."""
    return [str(name).replace(" ", "_") for name in column_names]

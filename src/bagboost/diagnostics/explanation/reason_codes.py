"""Each row's largest Shapley values as sentences, with the user's column names and values."""

from datetime import UTC, datetime, timedelta
from numbers import Integral
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bagboost.data.containers.column_names import match_column_names, shorten_text
from bagboost.data.containers.column_readers import read_series
from bagboost.data.containers.column_values import NumericColumn, TimestampColumn
from bagboost.data.containers.datetimes import get_time_zone
from bagboost.data.containers.table_view import TableView
from bagboost.data.schema.schema import Schema
from bagboost.diagnostics.formatting import format_value
from bagboost.estimators.base.classifier import ClassificationMixin
from bagboost.estimators.base.estimator import BaseEnsemble
from bagboost.typing import ArrayLike, TableLike

if TYPE_CHECKING:
    import polars as pl

_MIN_RELATIVE_EFFECT = 1e-12  # relative to the row's largest effect; smaller ones are rounding errors
_MIN_PRINTED_PROBABILITY = 0.0005  # smaller effects would print as 0.0 points


class _Effects(NamedTuple):
    """The columns' effects on the one output that each row's reasons describe."""

    values: np.ndarray  # [row, column]
    relevance: np.ndarray  # [row, column]: the ranking score; only positive scores are reasons
    output_names: np.ndarray  # [row]
    are_probabilities: bool

    def describe_effect(self, row: int, column: int) -> str:
        """Return the predicate of a reason, such as "raises the prediction by 4"."""
        effect = float(self.values[row, column])
        if not self.are_probabilities:
            size = format_value(abs(effect))
        elif abs(effect) >= _MIN_PRINTED_PROBABILITY:
            size = f"{100 * abs(effect):.1f} points"
        else:
            size = "under 0.1 points"
        return f"{'raises' if effect > 0 else 'lowers'} {self.output_names[row]} by {size}"


def build_reason_codes(
    estimator: BaseEnsemble, X: TableLike, values: np.ndarray, n_reasons: int
) -> "pl.DataFrame":
    """Return `Explanation.reasons` for `values[row, column, output]`, which are after the link function."""
    import polars as pl

    if not isinstance(n_reasons, Integral) or n_reasons < 1:
        raise ValueError(f"The number of reasons, n, must be an integer of at least 1; got {n_reasons!r}.")
    if isinstance(estimator, ClassificationMixin):
        effects = _compute_class_effects(estimator, X, values)
    else:
        effects = _compute_regression_effects(values)
    ranked_columns = np.argsort(-effects.relevance, axis=1, kind="stable")[:, :n_reasons]
    min_relevance = _MIN_RELATIVE_EFFECT * abs(effects.values).max(axis=1, keepdims=True)
    is_reason = np.take_along_axis(effects.relevance, ranked_columns, 1) > min_relevance

    schema = estimator.schema_
    reasons = np.full(ranked_columns.shape, None, object)
    column_indices = np.unique(ranked_columns[is_reason]).tolist()
    columns = _select_columns(schema, TableView(X), column_indices)
    for column_index, column in zip(column_indices, columns, strict=True):
        rows, ranks = np.nonzero((ranked_columns == column_index) & is_reason)
        name = (
            f"x{column_index}"
            if schema.column_names is None
            else format_value(schema.column_names[column_index])
        )
        reasons[rows, ranks] = [
            f"{_describe_cell(name, cell)} {effects.describe_effect(row, column_index)}"
            for row, cell in zip(rows.tolist(), _format_cells(column, rows), strict=True)
        ]
    return pl.DataFrame(
        [pl.Series(f"reason_{rank}", texts.tolist(), pl.String) for rank, texts in enumerate(reasons.T, 1)]
    )


def _describe_cell(column_name: str, cell: str | None) -> str:
    return f"{column_name} (missing)" if cell is None else f"{column_name} = {cell}"


def _compute_class_effects(classifier: ClassificationMixin, X: TableLike, values: np.ndarray) -> _Effects:
    """Describe the positive class, or else the predicted one, by the effects that support the prediction."""
    labels = classifier.classes_.tolist()
    predicted_classes = (classifier.predict(X)[:, None] == classifier.classes_).argmax(axis=1)
    if classifier.positive_class_ is None:
        described_classes = predicted_classes
    else:
        described_classes = np.full_like(predicted_classes, labels.index(classifier.positive_class_))
    effects = values[np.arange(len(values)), :, described_classes]
    relevance = np.where((described_classes == predicted_classes)[:, None], effects, -effects)
    output_names = np.array([f"the chance of {format_value(label)}" for label in labels], object)
    return _Effects(effects, relevance, output_names[described_classes], are_probabilities=True)


def _compute_regression_effects(values: np.ndarray) -> _Effects:
    n_rows, _, n_outputs = values.shape
    if n_outputs > 1:
        raise ValueError(f"Reasons need a model of one target or quantile; this one has {n_outputs}.")
    effects = values[..., 0]
    return _Effects(effects, abs(effects), np.full(n_rows, "the prediction", object), are_probabilities=False)


def _select_columns(schema: Schema, table: TableView, column_indices: list[int]) -> list[ArrayLike]:
    """Return the columns of `table` that correspond to `column_indices` of the schema."""
    if table.library == "scipy":
        return list(table.native[:, column_indices].toarray().T)
    if table.column_names is not None and schema.column_names is not None:
        schema_indices = {name: index for index, name in enumerate(schema.column_names)}
        names = [schema.column_names[index] for index in column_indices]
        column_indices = match_column_names(names, schema_indices, table.column_names, "the model")
    return table.get_columns(column_indices)


def _format_cells(column: ArrayLike, rows: np.ndarray) -> list[str | None]:
    """Return the cells of `column` at `rows` as text, or None where they are missing."""
    values = read_series(column, "a column")
    if isinstance(values, TimestampColumn):
        timestamps = values.to_numpy()[rows].astype("M8[s]").tolist()
        cells = [_format_timestamp(timestamp, values.time_zone) for timestamp in timestamps]
    elif not isinstance(values, NumericColumn):
        cells = [format_value(shorten_text(cell)) for cell in values.to_numpy()[rows]]
    elif values.kind in ("duration", "time"):
        cells = [str(timedelta(seconds=seconds)) for seconds in np.nan_to_num(values.data[rows]).tolist()]
    else:
        format_number = _format_float if values.data.dtype.kind == "f" else str
        cells = list(map(format_number, values.data[rows].tolist()))
    is_missing = values.get_missing_mask()[rows]
    return [None if missing else cell for cell, missing in zip(cells, is_missing, strict=True)]


def _format_float(value: float) -> str:
    """Amounts of 1,000 or more keep two decimals; other values keep six significant digits."""
    return f"{value:.2f}".removesuffix(".00") if 1e3 <= abs(value) < 1e15 else f"{value:.6g}"


def _format_timestamp(timestamp: datetime | int | None, zone: str | None) -> str:
    """NumPy gives None for NaT, and an integer for a year that `datetime` cannot represent."""
    if zone is not None and isinstance(timestamp, datetime):
        timestamp = timestamp.replace(tzinfo=UTC).astimezone(get_time_zone(zone)).replace(tzinfo=None)
    return str(timestamp).removesuffix(" 00:00:00")

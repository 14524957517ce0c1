"""The check that parties, which each parse their own text, use the same number formats."""

import warnings
from collections.abc import Mapping

from bagboost.data.containers.column_names import format_column_label, match_column_names
from bagboost.data.containers.column_readers import read_series
from bagboost.data.containers.column_values import DictionaryColumn
from bagboost.data.containers.table_view import TableView
from bagboost.data.parsing.formats import TextFormat
from bagboost.data.schema.column_encoders import NumericEncoder
from bagboost.data.schema.schema import Schema
from bagboost.engine.parallel.collective import LocalCollective
from bagboost.exceptions import FederationError
from bagboost.typing import TableLike

# A column's label, "unit" or "decimal mark", and its value.
Convention = tuple[str, str, str]


def find_conventions(X: TableLike, schema: Schema) -> list[Convention]:
    """Return the units and decimal marks of the text in X's numeric columns, unless `schema` fixes them."""
    table = TableView(X)
    if table.is_numeric_array:
        return []
    indices = [
        index
        for index, column in enumerate(schema.columns)
        if not column.set_aside and schema.encoders[schema.encoder_indices[index]] == NumericEncoder()
    ]
    table_indices = indices
    if table.column_names is not None and schema.column_names is not None:
        names = [schema.column_names[index] for index in indices]
        table_indices = match_column_names(
            names, set(schema.column_names), table.column_names, "the federation"
        )
    conventions = []
    for index, series in zip(indices, table.get_columns(table_indices), strict=True):
        label = format_column_label(schema.column_names, index)
        values = read_series(series, label)
        if isinstance(values, DictionaryColumn) and (
            text_format := _infer_format(values.drop_unused_values(), label)
        ):
            conventions.append((label, "decimal mark", text_format.decimal or "."))
            if text_format.unit:
                conventions.append((label, "unit", text_format.unit))
    return conventions


def check_conventions(conventions_by_party: Mapping[str, list[Convention]]) -> None:
    """Raise `FederationError` if two parties differ in a column's unit or decimal mark."""
    first_occurrences: dict[tuple[str, str], tuple[str, str]] = {}
    for party, conventions in conventions_by_party.items():
        for label, subject, value in conventions:
            first_party, first_value = first_occurrences.setdefault((label, subject), (party, value))
            if value != first_value:
                raise FederationError(
                    f"In {label}, {first_party} has the {subject} {first_value!r} but {party} has {value!r}. "
                    "Convert the column to numbers in one unit at every party."
                )


def _infer_format(values: DictionaryColumn, label: str) -> TextFormat | None:
    from bagboost.data.schema.text_columns import infer_text_format  # it loads Polars

    with warnings.catch_warnings(action="ignore"):  # they advise on inferring a type, which is specified here
        inferred = infer_text_format(LocalCollective(len(values.codes)), values, label, is_identifier=False)
    return None if inferred is None else inferred.text_format or TextFormat()

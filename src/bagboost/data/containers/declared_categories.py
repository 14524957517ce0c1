"""Numeric and ordered categories in a Polars column, whose own Categorical dtype holds only unordered text.

The value type and the order are stored in the name of the dtype's `Categories`, which Polars preserves
through selection, concatenation and serialization.
"""

import json
from collections.abc import Sequence

import polars as pl

_NAMESPACE = "bagboost"
_VALUE_TYPES = {"text": pl.String, "integer": pl.Int64, "unsigned": pl.UInt64, "float": pl.Float64}


def declare_categories(column: pl.Series, order: Sequence[str | float] | None) -> pl.Series:
    """Return `column` as a Categorical that records its value type and, if it is ordered, its `order`."""
    value_type = "text"
    if column.dtype == pl.UInt64:
        value_type = "unsigned"
    elif column.dtype.is_integer():
        value_type = "integer"
    elif column.dtype.is_float():
        value_type = "float"
    categories = pl.Categories(json.dumps({"type": value_type, "order": order}), _NAMESPACE)
    return column.cast(_VALUE_TYPES[value_type]).cast(pl.String).cast(pl.Categorical(categories))


def get_declaration(column: pl.Series) -> tuple[str, list[str | float] | None] | None:
    """Return the value type and order that `declare_categories` recorded, or None for any other column."""
    if not isinstance(column.dtype, pl.Categorical) or column.dtype.categories.namespace() != _NAMESPACE:
        return None
    declaration = json.loads(column.dtype.categories.name())
    return declaration["type"], declaration["order"]


def restore_values(column: pl.Series) -> pl.Series:
    """Invert `declare_categories`. Any other column is returned unchanged."""
    if (declaration := get_declaration(column)) is None:
        return column
    return column.cast(pl.String).cast(_VALUE_TYPES[declaration[0]])

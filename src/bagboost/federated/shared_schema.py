"""The columns and classes that parties specify in advance, so that none is inferred from their rows."""

from collections.abc import Iterable, Mapping
from typing import Literal, TypeAlias

import numpy as np

from bagboost.data.containers.column_names import normalize_column_name
from bagboost.data.containers.datetimes import CALENDAR_COMPONENTS
from bagboost.data.containers.object_parsing import get_category_sort_key, is_missing, to_category
from bagboost.data.schema.column_encoders import (
    CategoricalEncoder,
    ColumnEncoder,
    DatetimeEncoder,
    NumericEncoder,
)
from bagboost.data.schema.column_filter import RETAINED
from bagboost.data.schema.schema import Schema
from bagboost.data.targets import encode_classes
from bagboost.typing import Label

ColumnType: TypeAlias = Literal["number", "boolean", "duration", "time", "date"] | Iterable[Label]
ColumnSpecification: TypeAlias = Mapping[str, ColumnType] | int | Schema

_ENCODERS_BY_TYPE: dict[str, ColumnEncoder] = {
    "number": NumericEncoder(),
    "boolean": NumericEncoder("boolean"),
    "duration": NumericEncoder("duration"),
    "time": NumericEncoder("time"),
    "date": DatetimeEncoder(0, None, CALENDAR_COMPONENTS),
}


def build_shared_schema(columns: ColumnSpecification) -> Schema:
    """Return the schema for the `columns` argument of `Party`."""
    if isinstance(columns, Schema) and len(columns.category_counts):
        return columns
    if isinstance(columns, int | np.integer) and columns > 0:
        return Schema(None, [NumericEncoder()], [0] * columns, [RETAINED] * columns)
    if not isinstance(columns, Mapping) or not columns:
        raise ValueError(
            "columns must be a dict such as {'age': 'number', 'job': ['cook', 'nurse']}, the number of an "
            f"array's columns, or the schema_ of a model of public rows; got a {type(columns).__name__}."
        )
    names = [normalize_column_name(name) for name in columns]
    encoders = [_create_encoder(name, column_type) for name, column_type in columns.items()]
    distinct_encoders = list(dict.fromkeys(encoders))
    encoder_indices = [distinct_encoders.index(encoder) for encoder in encoders]
    return Schema(names, distinct_encoders, encoder_indices, [RETAINED] * len(names))


def build_shared_classes(classes: Iterable[Label] | None) -> np.ndarray | None:
    """Return the sorted, distinct labels for the `classes` argument of `Party`."""
    if classes is None:
        return None
    labels = [] if isinstance(classes, str) else list(classes)
    if not labels:
        raise ValueError(
            f"classes must list every party's labels, or be None for regression; got {classes!r}."
        )
    return encode_classes(labels, len(labels))[0]


def _create_encoder(name: str, column_type: ColumnType) -> ColumnEncoder:
    if isinstance(column_type, str):
        if column_type in _ENCODERS_BY_TYPE:
            return _ENCODERS_BY_TYPE[column_type]
    elif isinstance(column_type, Iterable):
        categories = {to_category(value) for value in column_type if not is_missing(value)}
        if categories:
            return CategoricalEncoder(tuple(sorted(categories, key=get_category_sort_key)))
    raise ValueError(
        f"Column {name!r} must be {', '.join(map(repr, _ENCODERS_BY_TYPE))} or a list of its categories; got "
        f"{column_type!r}."
    )

"""Infer and extend the encoder of a stream's column, independently of where batches begin."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from datetime import date

import numpy as np

from bagboost.data.containers.column_values import (
    ColumnValues,
    DictionaryColumn,
    NumericColumn,
    TimestampColumn,
)
from bagboost.data.containers.datetimes import CALENDAR_COMPONENTS
from bagboost.data.containers.large_integers import find_integer_origin
from bagboost.data.containers.object_parsing import parse_number, parse_timestamp, read_objects, to_category
from bagboost.data.parsing.formats import MISSING_MARKERS, has_parsable_prefix
from bagboost.data.schema.column_encoders import (
    CategoricalEncoder,
    ColumnEncoder,
    DatetimeEncoder,
    NumericEncoder,
)
from bagboost.exceptions import find_stack_level

MAX_CATEGORIES = 255  # per column; later categories count as missing
EMPTY_ENCODER = CategoricalEncoder(())  # of a column that has had no value yet


def list_slot_suffixes(encoder: ColumnEncoder) -> list[str]:
    """Return the suffix of the feature name of each slot that `encoder` needs."""
    if isinstance(encoder, DatetimeEncoder):
        return [f".{part}" for part in encoder.calendar_components]
    if isinstance(encoder, CategoricalEncoder):
        return [f"={category}" for category in encoder.categories]
    return []


def mask_leading_markers(values: DictionaryColumn) -> DictionaryColumn:
    """Treat markers such as "n/a" as missing until the first value, because they do not reveal a type."""
    is_marker = [str(value).strip().lower() in MISSING_MARKERS for value in values.distinct_values]
    is_leading = np.logical_and.accumulate(np.array([*is_marker, True])[values.codes])  # code -1 is missing
    return replace(values, codes=np.where(is_leading, np.int32(-1), values.codes))


def infer_encoder(values: ColumnValues, row: int, label: str, is_string_array: bool) -> ColumnEncoder:
    """Infer a column's encoder from its first value, at `row`. A categorical column gets `EMPTY_ENCODER`.

    Text that may be an identifier, such as "10115", is a category, unless the table is a NumPy string array.
    """
    text_format = None
    if isinstance(values, DictionaryColumn):
        value = values.distinct_values[values.codes[row]]
        timestamp = parse_timestamp(value)
        if isinstance(timestamp, date | np.datetime64):
            value = timestamp
        elif isinstance(value, str) and (is_string_array or "." in value) and parse_number(value) is not None:
            return NumericEncoder()
        elif values.is_ordered or not values.is_compact:  # declared categories, even if they are numbers
            return EMPTY_ENCODER
        values = read_objects([value], label)
        row = 0
        if isinstance(value, str) and has_parsable_prefix([value]):
            from bagboost.data.schema.text_columns import infer_cell_format

            values, text_format = infer_cell_format(value, label) or (values, None)
    if isinstance(values, TimestampColumn):
        return DatetimeEncoder(int(values.seconds[row]), values.time_zone, CALENDAR_COMPONENTS, text_format)
    if isinstance(values, NumericColumn):
        return NumericEncoder(values.kind, find_integer_origin(values.data[row : row + 1]), text_format)
    return EMPTY_ENCODER


def find_new_categories(values: ColumnValues, encoder: CategoricalEncoder) -> dict[str | int | float, int]:
    """Return `{category: first_row}`, in row order, for the new categories that fit in `encoder`."""
    capacity = MAX_CATEGORIES - len(encoder.categories)
    if not capacity or isinstance(values, TimestampColumn):
        return {}
    if isinstance(values, NumericColumn):
        values = values.to_dictionary()
    known_categories = set(encoder.categories)
    is_new = np.array(
        [to_category(value) not in known_categories for value in values.distinct_values] + [False]
    )
    if not is_new.any():
        return {}
    rows = np.flatnonzero(is_new[values.codes])
    _, first_occurrences = np.unique(values.codes[rows], return_index=True)
    first_rows: dict[str | int | float, int] = {}
    for row in np.sort(rows[first_occurrences]).tolist():
        first_rows.setdefault(to_category(values.distinct_values[values.codes[row]]), row)
        if len(first_rows) == capacity:
            break
    return first_rows


def warn_if_numeric_text(categories: Sequence[object], label: str) -> None:
    """Warn if a column that has reached `MAX_CATEGORIES` looks like numbers or dates."""
    if all(isinstance(category, str) and has_parsable_prefix([category]) for category in categories):
        warnings.warn(
            f"The text in {label} spells numbers or dates, but its first value may be an identifier, so it "
            f"is read as categories, of which only {MAX_CATEGORIES} are kept. Convert the column and refit, "
            "or name it in categorical_features.",
            UserWarning,
            stacklevel=find_stack_level(),
        )

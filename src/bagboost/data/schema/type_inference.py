"""Select and fit the encoder of one training column, whose values are partitioned over a `Collective`."""

from dataclasses import replace
from itertools import chain
from typing import cast

import numpy as np

from bagboost.data.containers.column_values import (
    ColumnValues,
    DictionaryColumn,
    NumericColumn,
    TimestampColumn,
)
from bagboost.data.containers.datetimes import CALENDAR_COMPONENTS
from bagboost.data.containers.large_integers import find_integer_origin
from bagboost.data.containers.object_parsing import (
    Category,
    get_category_sort_key,
    parse_timestamp,
    to_category,
)
from bagboost.data.parsing.formats import SAMPLE_SIZE, TextFormat, has_parsable_prefix
from bagboost.data.schema.column_encoders import (
    CategoricalEncoder,
    ColumnEncoder,
    DatetimeEncoder,
    NumericEncoder,
    parse_column,
)
from bagboost.data.schema.identifiers import is_identifier_column
from bagboost.data.schema.type_unification import UNORDERED, ColumnType, get_column_type, unify_column_types
from bagboost.data.text.detection import detect_text_encoder
from bagboost.engine.parallel.collective import Collective, get_length, partition_op

EncodedColumn = tuple[ColumnEncoder, list[np.ndarray]]
"""A fitted encoder and the partitioned features of the training column."""


def fit_column_encoder(
    collective: Collective,
    values: ColumnValues,
    label: str,
    *,
    is_categorical: bool,
    is_text: bool,
    is_dictionary: bool,
) -> EncodedColumn | None:
    """Return the encoder and the features of a column, or None if it is an identifier.

    Text is parsed as in a file, unless `categorical_features` (`is_categorical`) or `text_features`
    (`is_text`) lists the column. With a categorical dtype (`is_dictionary`), only ISO 8601 dates are parsed.
    """
    text_format = None
    values, column_type = unify_column_types(collective, values, label)
    if is_categorical and column_type.kind == "date":
        raise ValueError(f"categorical_features lists {label}, which holds dates; format them as text first.")
    if is_text and column_type.kind == "date":
        raise ValueError(f"text_features lists {label}, which holds dates; format them as text first.")
    if is_categorical or is_text or column_type == UNORDERED:
        dictionary = collective.map(_to_unordered_dictionary, values)
        values = dictionary
        column_type = UNORDERED
        if is_text or (not is_categorical and any(collective.gather(_has_text, dictionary))):
            is_identifier = is_identifier_column(collective, dictionary)
            parsed = None
            if not is_text and (not is_dictionary or all(collective.gather(_has_only_dates, dictionary))):
                parsed = _parse_text_column(collective, dictionary, label, is_identifier)
            if parsed:
                values, column_type, text_format = parsed
            elif encoder := detect_text_encoder(collective, dictionary, is_identifier, is_text):
                return encoder, collective.map(_encode_column, encoder, dictionary, label)
            elif is_identifier:
                return None
    if column_type.kind == "date":
        return _fit_datetime_encoder(collective, values, column_type.time_zone, text_format, label)
    if column_type.is_categorical:
        return _fit_categorical_encoder(collective, values, column_type.kind == "ordered", label)
    return _fit_numeric_encoder(collective, values, column_type.kind, text_format, label)


def _fit_numeric_encoder(
    collective: Collective, values: ColumnValues, kind: str, text_format: TextFormat | None, label: str
) -> EncodedColumn:
    collective.gather(_check_no_rounding_collision, values, label)
    origin = find_integer_origin(collective.map(_get_unmasked_numbers, values), collective)
    encoder = NumericEncoder(kind, origin, text_format)
    return encoder, collective.map(_encode_column, encoder, values, label)


def _fit_categorical_encoder(
    collective: Collective, values: ColumnValues, is_ordered: bool, label: str
) -> EncodedColumn:
    categories = list(dict.fromkeys(chain.from_iterable(collective.gather(_list_categories, values))))
    if not is_ordered:
        categories.sort(key=get_category_sort_key)
    encoder = CategoricalEncoder(tuple(categories), is_ordered)
    return encoder, collective.map(_encode_column, encoder, values, label)


def _fit_datetime_encoder(
    collective: Collective,
    values: ColumnValues,
    time_zone: str | None,
    text_format: TextFormat | None,
    label: str,
) -> EncodedColumn:
    """Use the median as the origin, and retain the calendar components that vary."""
    seconds = collective.map(_get_unmasked_seconds, values)
    n_values = collective.reduce_sum(get_length, seconds)
    origin = int(collective.select_order_statistics(seconds, [n_values // 2])[0]) if n_values else 0
    full_encoder = DatetimeEncoder(origin, time_zone, CALENDAR_COMPONENTS, text_format)
    features = collective.map(_encode_column, full_encoder, values, label)
    maxima, negated_minima = np.split(collective.reduce_max(_compute_component_ranges, features), 2)
    varying_indices = np.flatnonzero(maxima > -negated_minima).tolist()
    encoder = DatetimeEncoder(
        origin, time_zone, tuple(CALENDAR_COMPONENTS[index] for index in varying_indices), text_format
    )
    return encoder, collective.map(_select_components, features, varying_indices)


def _parse_text_column(
    collective: Collective, values: DictionaryColumn, label: str, is_identifier: bool
) -> tuple[ColumnValues, ColumnType, TextFormat | None] | None:
    """Return the parsed column with its type and format, or None if it holds categories or identifiers."""
    if not any(collective.gather(_may_be_parsable, values)):
        return None
    from bagboost.data.schema.text_columns import infer_text_format

    inferred = infer_text_format(collective, values, label, is_identifier)
    if inferred is None:
        return None
    column_type = cast(ColumnType, get_column_type(inferred.sample))
    parsed = collective.map(_parse_partition_text, values, column_type.kind, inferred.text_format, label)
    parsed, _ = unify_column_types(collective, parsed, label)
    return parsed, column_type, inferred.text_format


@partition_op
def _encode_column(encoder: ColumnEncoder, values: ColumnValues, label: str) -> list[np.ndarray]:
    return encoder.encode(values, label, {})


@partition_op
def _check_no_rounding_collision(values: NumericColumn, label: str) -> None:
    """Raise if two distinct integers have the same float64 value."""
    if not values.exact_values:
        return
    first_by_float: dict[float, int | float] = {}
    for number in values.to_dictionary().distinct_values:
        first_number = first_by_float.setdefault(float(number), number)
        if first_number != number:
            raise ValueError(
                f"In {label}, {first_number} and {number} would be rounded to one number. List the column in "
                "categorical_features if it holds codes; if not, subtract an offset or convert it to floats."
            )


@partition_op
def _get_unmasked_numbers(values: NumericColumn) -> np.ndarray:
    return values.data if values.missing_mask is None else values.data[~values.missing_mask]


@partition_op
def _to_unordered_dictionary(values: NumericColumn | DictionaryColumn) -> DictionaryColumn:
    if isinstance(values, NumericColumn):
        return values.to_dictionary()
    return replace(values.drop_unused_values(), is_ordered=False)


@partition_op
def _list_categories(values: DictionaryColumn) -> list[Category]:
    return list(map(to_category, values.distinct_values))


@partition_op
def _has_text(values: DictionaryColumn) -> bool:
    return any(isinstance(to_category(value), str) for value in values.distinct_values)


@partition_op
def _has_only_dates(values: DictionaryColumn) -> bool:
    return all(parse_timestamp(value) is not None for value in values.distinct_values)


@partition_op
def _may_be_parsable(values: DictionaryColumn) -> bool:
    """Test a small sample, which avoids importing Polars for ordinary categories."""
    stride = len(values.distinct_values) // SAMPLE_SIZE * 10 + 1
    return has_parsable_prefix(values.distinct_values[::stride])


@partition_op
def _parse_partition_text(
    values: DictionaryColumn, kind: str, text_format: TextFormat | None, label: str
) -> ColumnValues:
    parsed = parse_column(values, kind, text_format, label)
    if isinstance(parsed, NumericColumn) and kind != "date":
        return replace(parsed, kind=kind)
    return parsed


@partition_op
def _get_unmasked_seconds(values: TimestampColumn) -> np.ndarray:
    return values.seconds[~values.missing_mask]


@partition_op
def _compute_component_ranges(features: list[np.ndarray]) -> np.ndarray:
    """Return the maxima of the calendar components, then their negated minima; -inf if all are missing."""
    components = features[1:]
    maxima = np.array([np.fmax.reduce(component) for component in components], np.float64)
    minima = np.array([np.fmin.reduce(component) for component in components], np.float64)
    return np.fmax(np.concatenate([maxima, -minima]), -np.inf)


@partition_op
def _select_components(features: list[np.ndarray], component_indices: list[int]) -> list[np.ndarray]:
    trend, *components = features
    return [trend, *(components[index] for index in component_indices)]

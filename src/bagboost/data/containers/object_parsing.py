"""Convert Python objects and text to column columns. `label` names the column in errors."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import compress, count
from numbers import Complex, Integral, Real
from typing import Any

import numpy as np

from bagboost.data.containers.column_values import (
    ColumnValues,
    DictionaryColumn,
    NumericColumn,
    TimestampColumn,
    compute_compact_indices,
    from_timedelta64,
)
from bagboost.data.containers.datetimes import get_time_zone_name, split_timestamp
from bagboost.data.containers.large_integers import MAX_EXACT_INTEGER

Category = str | int | float
_NUMBER_TYPES = (Real, Decimal, np.bool_)
_KEYWORD_VALUES = {"": math.nan, "true": True, "false": False}
_N_TEXT_PROBE_CELLS = 32
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def is_missing(value: object) -> bool:
    """Return whether `value` is None, NaN, NaT, pandas' NA or NumPy's masked constant."""
    if isinstance(value, str):
        return False
    if isinstance(value, Decimal):
        return value.is_nan()  # comparing a signaling NaN raises
    if isinstance(value, (float, np.floating, np.datetime64, np.timedelta64)):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant")


def read_objects(cells: list[Any], label: str) -> ColumnValues:
    """Return numbers, timestamps, durations or times if all `cells` have that type; otherwise categories."""
    if any(isinstance(cell, str) for cell in cells[:_N_TEXT_PROBE_CELLS]):
        return _read_categories(cells, label)
    if set(map(type, cells)) <= {float, np.float64, np.float32, type(None)}:
        return NumericColumn(np.array(cells, np.float64))
    missing_mask = np.fromiter(map(is_missing, cells), bool, len(cells))
    column = _read_homogeneous(list(compress(cells, (~missing_mask).tolist())), label)
    if column is None:
        return _read_categories(cells, label)
    return column.take(compute_compact_indices(missing_mask)) if missing_mask.any() else column


def to_python_number(value: Any) -> int | float:
    """Return an int for an integral value, so that 1 and 1.0 are one category and large values stay exact."""
    if isinstance(value, (bool, np.bool_)):
        return bool(value)
    if isinstance(value, Integral):
        return int(value)
    number = float(value)
    is_exact = abs(number) <= 2**64 or isinstance(value, Decimal)
    return int(value) if number.is_integer() and is_exact else number


def to_category(value: object) -> Category:
    """Return the built-in number or string under which a category is stored and matched."""
    if type(value) is str:
        return value
    if isinstance(value, _NUMBER_TYPES):
        return to_python_number(value)
    if isinstance(value, str):
        return str.__str__(value)
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def get_category_sort_key(category: Category) -> tuple[bool, Category]:
    """Return a key that sorts numbers before text."""
    return isinstance(category, str), category


def parse_number(value: object) -> int | float | None:
    """Parse a number or numeric text. Return NaN for blank text and None for anything else."""
    category = to_category(value)
    if not isinstance(category, str):
        return category
    text = category.strip().lower()
    if text in _KEYWORD_VALUES:
        return _KEYWORD_VALUES[text]
    try:
        number = float(text)
    except ValueError:
        return None
    if "_" in text:  # `float` accepts 1_2 as 12, but in a table it is a code
        return None
    is_long_integer = MAX_EXACT_INTEGER <= abs(number) < math.inf and text.lstrip("+-").isdecimal()
    return int(Decimal(text)) if is_long_integer else number


def parse_timestamp(value: object) -> date | np.datetime64 | float | None:
    """Parse a date object or ISO 8601 text. Return NaN for blank text and None for anything else."""
    if hasattr(value, "to_timestamp"):  # a pandas period
        return value.to_timestamp()
    if not isinstance(value, str):
        return value if isinstance(value, (date, np.datetime64)) else None
    text = value.strip()
    if _ISO_DATE.match(text) and text[10:11] in ("", " ", "T"):
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    return None if text else math.nan


def parse_distinct_values(
    values: DictionaryColumn, parse: Callable[[object], object], label: str
) -> NumericColumn | TimestampColumn | None:
    """Apply `parse` to each distinct value. Return None if it returns None for any of them."""
    parsed = []
    for cell in values.distinct_values:
        if (result := parse(cell)) is None:
            return None
        parsed.append(result)
    column = read_objects(parsed, label)
    assert not isinstance(column, DictionaryColumn)
    return column.take(values.codes)


def find_first_unparsed(values: DictionaryColumn, parse: Callable[[object], object]) -> tuple[object, int]:
    """Return the first value that `parse` cannot read, and its row."""
    is_unparsed = np.array([parse(cell) is None for cell in values.distinct_values] + [False])
    row = int(is_unparsed[values.codes].argmax())
    return values.distinct_values[values.codes[row]], row


def make_complex_data_error(label: str) -> ValueError:
    return ValueError(f"Complex data not supported: split {label} into its real and imaginary parts.")


def make_nested_data_error(label: str, nested_type: object) -> TypeError:
    return TypeError(
        f"Found nested values ({nested_type}) in {label}: each cell of the argument must be a string, "
        "a number or a date. Split the column into several, or drop it."
    )


def _read_homogeneous(cells: list[Any], label: str) -> NumericColumn | TimestampColumn | None:
    """Read non-missing `cells` that share one numeric or temporal type; return None for any others."""
    cell_types = set(map(type, cells))

    def has_only(*classes: type) -> bool:
        return all(issubclass(cell_type, classes) for cell_type in cell_types)

    if not cells:
        return NumericColumn(np.empty(0))
    if has_only(timedelta, np.timedelta64):
        # NumPy would drop the nanoseconds of a pandas Timedelta.
        durations = [cell.to_timedelta64() if hasattr(cell, "to_timedelta64") else cell for cell in cells]
        return from_timedelta64(np.array(durations, "m8"), "duration")
    if has_only(bool, np.bool_):
        return NumericColumn(np.array(cells, bool), kind="boolean")
    if has_only(*_NUMBER_TYPES):
        return _read_numbers(list(map(to_python_number, cells)), label)
    if has_only(date, np.datetime64):
        return _read_timestamps(cells, label)
    if has_only(time):
        seconds = [
            cell.hour * 3600 + cell.minute * 60 + cell.second + cell.microsecond / 1e6 for cell in cells
        ]
        return NumericColumn(np.array(seconds), kind="time")
    return None


def _read_categories(cells: list[Any], label: str) -> DictionaryColumn:
    """Dictionary-encode `cells` in order of first occurrence."""
    codes_by_value: dict[object, int] = defaultdict(count().__next__)
    try:
        codes = np.fromiter(map(codes_by_value.__getitem__, cells), np.int32, len(cells))
    except TypeError:
        nested = (cell for cell in cells if isinstance(cell, Collection) and not isinstance(cell, str))
        raise make_nested_data_error(label, type(next(nested, cells[0])).__name__) from None
    distinct = list(codes_by_value)
    value_types = set(map(type, distinct))
    if value_types == {str}:
        return DictionaryColumn(codes, distinct, is_compact=True)
    if any(
        issubclass(value_type, Complex) and not issubclass(value_type, Real) for value_type in value_types
    ):
        raise make_complex_data_error(label)
    missing_mask = np.fromiter(map(is_missing, distinct), bool, len(distinct))
    new_codes = compute_compact_indices(missing_mask).astype(np.int32)
    present_values = list(compress(distinct, (~missing_mask).tolist()))
    return DictionaryColumn(new_codes[codes], present_values, is_compact=True)


def _read_numbers(numbers: list[int | float], label: str) -> NumericColumn:
    """Use an integer dtype if one fits; otherwise float64, with the exact values if any was rounded."""
    if float not in set(map(type, numbers)):
        for dtype in (np.int64, np.uint64):
            with suppress(OverflowError):
                return NumericColumn(np.array(numbers, dtype))
    try:
        floats = np.array(numbers, np.float64)
    except OverflowError:
        raise ValueError(f"An integer in {label} has over 308 digits; pass the column as text.") from None
    if floats.tolist() == numbers:
        return NumericColumn(floats)
    return NumericColumn(floats, exact_values=_read_categories(numbers, label))


def _read_timestamps(cells: list[date | np.datetime64], label: str) -> TimestampColumn:
    tzinfos = [getattr(cell, "tzinfo", None) for cell in cells]
    # Deduplicate by identity, because some tzinfo classes are not hashable.
    zone_names = set(map(get_time_zone_name, {id(zone): zone for zone in tzinfos}.values()))
    if None in zone_names and len(zone_names) > 1:
        raise ValueError(
            f"The timestamps in {label} mix naive values and values with a time zone; use one kind."
        )
    pairs = np.array(
        [split_timestamp(cell) if isinstance(cell, date) else _split_datetime64(cell) for cell in cells],
        np.int64,
    )
    zone = zone_names.pop() if len(zone_names) == 1 else "UTC"
    return TimestampColumn(pairs[:, 0], pairs[:, 1], np.zeros(len(pairs), bool), zone)


def _split_datetime64(timestamp: np.datetime64) -> tuple[int, int]:
    second = timestamp.astype("M8[s]")
    return int(second.astype(np.int64)), int((timestamp - second).astype("m8[ns]").astype(np.int64))

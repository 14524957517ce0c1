"""Column encoders: how one input column becomes one or more features."""

import math
import re
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import cached_property
from typing import Self

import numpy as np

from bagboost.data.containers import datetimes
from bagboost.data.containers.column_values import (
    ColumnValues,
    DictionaryColumn,
    NumericColumn,
    TimestampColumn,
)
from bagboost.data.containers.large_integers import subtract_origin
from bagboost.data.containers.object_parsing import (
    Category,
    is_missing,
    parse_distinct_values,
    parse_number,
    parse_timestamp,
    read_objects,
    to_category,
)
from bagboost.data.parsing.formats import MISSING_MARKERS, SAMPLE_SIZE, TextFormat

UnseenCategories = dict[str, Counter[Category]]
"""For each column label, the number of rows of each category that did not occur in training."""

# Numeric kinds with the same description are interchangeable at prediction.
_KIND_DESCRIPTIONS = {
    "number": "numbers",
    "boolean": "numbers",
    "duration": "durations",
    "time": "times of day",
}


class ColumnEncoder(ABC):
    """The fitted encoding of one input column. `Schema` uses encoders only through this interface.

    A subclass is a frozen dataclass, because columns with equal encoders share one instance. It implements
    `kind` and `encode`; the defaults of the other members describe a single numeric feature.
    `type_inference.fit_column_encoder` selects the class, and `persistence.tables` lists its stored fields.

    The first feature represents the column in the tests for missing, constant and duplicate columns.
    """

    @property
    @abstractmethod
    def kind(self) -> str:
        """The column type, as reported by `Column.kind`."""

    @abstractmethod
    def encode(self, values: ColumnValues, label: str, unseen: UnseenCategories) -> list[np.ndarray]:
        """Return `n_features_out` arrays of shape (n_rows,).

        `label` names the column in errors. Categories not seen in training are counted in `unseen[label]`.
        """

    def encode_one(self, cell: object, label: str, unseen: UnseenCategories) -> list[float]:
        """Return the features of one cell. An override is a fast path, and must agree with `encode`."""
        return [float(feature[0]) for feature in self.encode(read_objects([cell], label), label, unseen)]

    def get_feature_names(self, column_name: str) -> list[str]:
        """Return the name of each feature."""
        return [column_name]

    def copy_with_format(self, text_format: TextFormat) -> Self:
        """Return an encoder that parses text in `text_format`, or this one if it does not parse text."""
        return self

    @property
    def n_features_out(self) -> int:
        return len(self.get_feature_names(""))

    @property
    def feature_category_counts(self) -> tuple[int, ...]:
        """The number of categories of each feature; 0 for a numeric feature."""
        return (0,) * self.n_features_out

    @property
    def n_categories(self) -> int:
        """The number of categories of the input column, ordered or not."""
        return 0

    @property
    def has_category_codes(self) -> bool:
        """Whether the first feature holds category codes, in which missing is 0 instead of NaN."""
        return False

    @property
    def is_identity(self) -> bool:
        """Whether numeric input is its own encoding, so that `encode` can be skipped."""
        return False

    @property
    def sparse_origin(self) -> int | None:
        """The number to subtract from a column of a sparse matrix; None if sparse input is unsupported."""
        return None

    @property
    def text_format(self) -> TextFormat | None:
        """The format in which text cells are parsed, unless it is the default."""
        return None


@dataclass(frozen=True)
class NumericEncoder(ColumnEncoder):
    """One feature: the value minus `origin`.

    Attributes
    ----------
    kind : {"number", "boolean", "duration", "time"}
        Durations and times of day are encoded in seconds.
    origin : int
        Nonzero only for integers that float64 could not otherwise distinguish.
    text_format : TextFormat or None
        The format of text cells.
    """

    kind: str = "number"
    origin: int = 0
    text_format: TextFormat | None = None

    def __post_init__(self) -> None:
        if self.kind not in _KIND_DESCRIPTIONS:
            raise ValueError(f"kind must be one of {list(_KIND_DESCRIPTIONS)}; got {self.kind!r}.")
        _check_origin(self.origin, n_bits=64)
        _check_text_format(self.text_format)

    @property
    def is_identity(self) -> bool:
        return self.origin == 0 and self.kind in ("number", "boolean") and not self.missing_numbers

    @property
    def sparse_origin(self) -> int | None:
        return self.origin if self.kind in ("number", "boolean") else None

    @property
    def missing_numbers(self) -> tuple[float, ...]:
        """The numbers that the user declared as missing-value markers."""
        return self.text_format.missing_numbers if self.text_format else ()

    def copy_with_format(self, text_format: TextFormat) -> Self:
        return replace(self, text_format=_merge_formats(self.text_format, text_format))

    def encode(self, values: ColumnValues, label: str, unseen: UnseenCategories) -> list[np.ndarray]:
        expected = _KIND_DESCRIPTIONS[self.kind]
        if isinstance(values, DictionaryColumn):
            values = parse_column(values, self.kind, self.text_format, label)
        if not isinstance(values, NumericColumn) or _KIND_DESCRIPTIONS[values.kind] != expected:
            return [_encode_mismatched_column(values, label, expected)]
        if self.missing_numbers:
            values = NumericColumn(
                values.data, values.get_missing_mask() | np.isin(values.data, self.missing_numbers)
            )
        if self.origin:
            values = NumericColumn(subtract_origin(values.data, self.origin), values.missing_mask)
        return [values.to_numpy()]

    def encode_one(self, cell: object, label: str, unseen: UnseenCategories) -> list[float]:
        if cell is None:
            return [math.nan]
        if self.kind in ("number", "boolean"):
            number: object = cell
            if isinstance(cell, str) and _has_python_syntax(self.text_format):
                number = parse_number(cell)
            # NumPy's timedelta64 is a subclass of its integer type.
            if isinstance(number, (np.floating, np.integer, np.bool_)) and number.dtype.kind != "m":
                number = number.item()
            if isinstance(number, (int, float)):
                return [math.nan if number in self.missing_numbers else float(number - self.origin)]
        return super().encode_one(cell, label, unseen)


@dataclass(frozen=True)
class CategoricalEncoder(ColumnEncoder):
    """One feature: category codes starting at 1, with 0 for missing and unseen values.

    Attributes
    ----------
    categories : tuple of str, int or float
        The categories in the order of their codes.
    is_ordered : bool
        If True, the feature is numeric instead: the category's index, or NaN.
    truncates_fractions : bool
        If True, a fractional number matches its integer part, as in LightGBM.
    """

    categories: tuple[Category, ...]
    is_ordered: bool = False
    truncates_fractions: bool = False

    def __post_init__(self) -> None:
        if invalid_types := set(map(type, self.categories)) - {str, int, float, bool}:
            type_names = sorted(invalid_type.__name__ for invalid_type in invalid_types)
            raise ValueError(f"categories must be numbers or strings; got {type_names}.")
        if n_duplicates := len(self.categories) - len(set(self.categories)):
            raise ValueError(f"categories must be distinct; got {n_duplicates} duplicate(s).")

    @property
    def kind(self) -> str:
        return "ordered" if self.is_ordered else "category"

    @property
    def n_categories(self) -> int:
        return len(self.categories)

    @property
    def feature_category_counts(self) -> tuple[int, ...]:
        return (0 if self.is_ordered else self.n_categories,)

    @property
    def has_category_codes(self) -> bool:
        return not self.is_ordered

    def encode(self, values: ColumnValues, label: str, unseen: UnseenCategories) -> list[np.ndarray]:
        if isinstance(values, TimestampColumn):
            values = NumericColumn(_encode_mismatched_column(values, label, "categories"))
        if isinstance(values, NumericColumn):
            values = values.to_dictionary()
        get_exact_code = self._codes.get
        codes = [
            get_exact_code(value) or self._find_code(to_category(value)) for value in values.distinct_values
        ]
        if 0 in codes:
            for value, code, count in zip(
                values.distinct_values, codes, values.count_occurrences().tolist(), strict=True
            ):
                if count and not code and not _is_missing_marker(value):
                    unseen.setdefault(label, Counter())[to_category(value)] += count
        # The last entry is for missing rows, whose index is -1.
        lookup_table = np.array([*codes, 0], np.min_scalar_type(len(self.categories)))
        if self.is_ordered:
            lookup_table = np.where(lookup_table, lookup_table.astype(np.float32) - 1, np.nan)
        return [lookup_table.take(values.codes)]

    def encode_one(self, cell: object, label: str, unseen: UnseenCategories) -> list[float]:
        if type(cell) in (str, int, float, bool) and cell == cell:
            code = self._codes.get(cell) or self._find_code(to_category(cell))
            if not code and not _is_missing_marker(cell):
                unseen[label] = Counter([to_category(cell)])
        elif is_missing(cell):
            code = 0
        else:
            return super().encode_one(cell, label, unseen)
        if self.is_ordered:
            return [code - 1 if code else math.nan]
        return [code]

    def _find_code(self, category: Category) -> int:
        """Return the code of the exact category, else of an equivalent spelling, else 0."""
        if category in self._codes:
            return self._codes[category]
        if (
            self.truncates_fractions
            and (number := parse_number(category)) is not None
            and math.isfinite(number)
        ):
            return self._codes.get(int(number), 0)
        if not isinstance(category, str):
            return self._normalized_codes.get(category, 0)
        normalized_code = self._normalized_codes.get(_normalize_category(category))
        return normalized_code or self._codes.get(parse_number(category), 0)

    @cached_property
    def _codes(self) -> dict[object, int]:
        return {category: code for code, category in enumerate(self.categories, 1)}

    @cached_property
    def _normalized_codes(self) -> dict[object, int]:
        """The codes of text categories by normalized text and by numeric value; 0 for an ambiguous key."""
        codes: dict[object, int] = {}
        for category, code in self._codes.items():
            if isinstance(category, str):
                for key in (_normalize_category(category), parse_number(category)):
                    codes[key] = 0 if key in codes else code
        return codes


@dataclass(frozen=True)
class DatetimeEncoder(ColumnEncoder):
    """A trend feature, in microseconds since `origin`, followed by calendar components.

    Attributes
    ----------
    origin : int
        Seconds since the Unix epoch.
    time_zone : str or None
        The zone of the calendar components, and of naive timestamps at prediction. None acts as UTC.
    calendar_components : tuple of str
        A subset of `CALENDAR_COMPONENTS`.
    text_format : TextFormat or None
        The format of text cells.
    """

    origin: int
    time_zone: str | None
    calendar_components: tuple[str, ...]
    text_format: TextFormat | None = None

    def __post_init__(self) -> None:
        _check_origin(self.origin, n_bits=63)
        _check_text_format(self.text_format)
        if not isinstance(self.time_zone, str | None):
            raise ValueError(f"time_zone must be a string or None; got {self.time_zone!r}.")
        if not all(component in datetimes.CALENDAR_COMPONENTS for component in self.calendar_components):
            raise ValueError(
                f"calendar_components must be a subset of {datetimes.CALENDAR_COMPONENTS}; "
                f"got {self.calendar_components!r}."
            )

    @property
    def kind(self) -> str:
        return "date"

    def get_feature_names(self, column_name: str) -> list[str]:
        return [column_name, *(f"{column_name}.{component}" for component in self.calendar_components)]

    def copy_with_format(self, text_format: TextFormat) -> Self:
        return replace(self, text_format=_merge_formats(self.text_format, text_format))

    def encode(self, values: ColumnValues, label: str, unseen: UnseenCategories) -> list[np.ndarray]:
        if isinstance(values, DictionaryColumn):
            values = parse_column(values, "date", self.text_format, label)
        if not isinstance(values, TimestampColumn):
            return [_encode_mismatched_column(values, label, "dates")] * self.n_features_out
        utc_seconds = np.where(values.missing_mask, self.origin, values.seconds)
        local_seconds = utc_seconds
        if self.time_zone not in (None, "UTC"):
            offsets = datetimes.get_utc_offsets(
                utc_seconds, str(self.time_zone), is_local=values.time_zone is None
            )
            if values.time_zone:
                local_seconds = utc_seconds + offsets
            else:
                utc_seconds = local_seconds - offsets
        components = datetimes.compute_calendar_components(local_seconds)
        trend = (utc_seconds - self.origin) * 1e6 + values.nanoseconds / 1e3
        features = [trend, *(components[name] for name in self.calendar_components)]
        if values.missing_mask.any():
            features[1:] = [component.astype(np.float32) for component in features[1:]]
            for feature in features:
                feature[values.missing_mask] = np.nan
        return features

    def encode_one(self, cell: object, label: str, unseen: UnseenCategories) -> list[float]:
        timestamp = parse_timestamp(cell)
        if (
            not isinstance(timestamp, date)
            or is_missing(timestamp)
            or not _has_python_syntax(self.text_format)
        ):
            return super().encode_one(cell, label, unseen)
        utc_seconds, nanoseconds = datetimes.split_timestamp(timestamp)
        local_seconds = utc_seconds
        if self.time_zone is not None:
            is_local = not isinstance(timestamp, datetime) or timestamp.tzinfo is None
            offset = datetimes.get_utc_offset(utc_seconds, self.time_zone, is_local)
            if is_local:
                utc_seconds -= offset
            else:
                local_seconds += offset
        components = datetimes.compute_scalar_components(local_seconds)
        trend = (utc_seconds - self.origin) * 1e6 + nanoseconds / 1e3
        return [trend, *(components[name] for name in self.calendar_components)]


def parse_column(
    values: DictionaryColumn, kind: str, text_format: TextFormat | None, label: str
) -> ColumnValues:
    """Parse a text column as `kind`. Common formats bypass `ColumnParser`, which takes milliseconds."""
    values = values.drop_unused_values()
    if not values.distinct_values:
        return NumericColumn(np.full(len(values.codes), np.nan, np.float32))
    if kind in ("number", "boolean", "date") and _has_python_syntax(text_format):
        parsed = parse_distinct_values(values, parse_timestamp if kind == "date" else parse_number, label)
        if parsed is not None:
            return parsed
    if kind == "number" and text_format and len(values.distinct_values) <= SAMPLE_SIZE:
        parsed = parse_distinct_values(values, text_format.parse_amount, label)
        if parsed is not None:
            return parsed
    from bagboost.data.schema.text_columns import parse_text

    return parse_text(values, kind, text_format, label)


def _check_origin(origin: object, n_bits: int) -> None:
    if type(origin) is not int or abs(origin) >= 2**n_bits:
        raise ValueError(f"origin must be an integer of magnitude below 2**{n_bits}; got {origin!r}.")


def _check_text_format(text_format: object) -> None:
    if not isinstance(text_format, TextFormat | None):
        raise ValueError(f"text_format must be a TextFormat or None; got {text_format!r}.")


def _merge_formats(fitted_format: TextFormat | None, file_format: TextFormat) -> TextFormat:
    """A format inferred in fit, as for text in Parquet, takes only the missing-value markers of the file."""
    return replace(fitted_format or file_format, missing=file_format.missing)


def _has_python_syntax(text_format: TextFormat | None) -> bool:
    """Return whether `float` and `fromisoformat` agree with `ColumnParser` on all text that they accept."""
    if not text_format:
        return True
    return not (text_format.missing or text_format.unit == "%" or text_format.decimal == ",")


def _is_missing_marker(value: object) -> bool:
    return isinstance(value, str) and value.strip().lower() in MISSING_MARKERS


def _normalize_category(category: str) -> str:
    """Remove case and padding, and the ".0" that pandas adds to interval bounds if a value is missing."""
    category = category.strip().casefold()
    if category.startswith(("(", "[")):
        return re.sub(r"\.0(?=, |[)\]]$)", "", category)
    return category


def _encode_mismatched_column(values: ColumnValues, label: str, expected: str) -> np.ndarray:
    """Return NaN for an entirely missing column of another type than in training; otherwise raise."""
    is_missing_row = values.get_missing_mask()
    if is_missing_row.all():
        return np.full(len(is_missing_row), np.nan, np.float32)
    if isinstance(values, NumericColumn):
        actual = _KIND_DESCRIPTIONS[values.kind]
    elif isinstance(values, TimestampColumn):
        actual = "dates"
    else:
        actual = "text"
    raise ValueError(f"In fit, {label} held {expected}, but it now holds {actual}; convert it to {expected}.")

"""The three library-independent representations of a column."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

_TICKS_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
_NAT_TICKS = np.iinfo(np.int64).min
_MAX_LOOKUP_RANGE = 2**16  # `factorize` sorts integers only if they span more than this


@dataclass(frozen=True)
class NumericColumn:
    """Numbers in their original dtype.

    Attributes
    ----------
    data : ndarray of shape (n_rows,)
        NaN is missing.
    missing_mask : ndarray of shape (n_rows,) or None
        Additional missing rows. A mask lets large integers stay exact.
    kind : {"number", "boolean", "duration", "time"}
        Durations and times of day are in seconds.
    exact_values : DictionaryColumn or None
        The unrounded column, if it has integers that `data` cannot represent.
    """

    data: np.ndarray
    missing_mask: np.ndarray | None = None
    kind: str = "number"
    exact_values: "DictionaryColumn | None" = None

    def get_missing_mask(self) -> np.ndarray:
        is_nan = np.isnan(self.data)
        return is_nan if self.missing_mask is None else is_nan | self.missing_mask

    def take(self, indices: np.ndarray) -> Self:
        """Return the rows at `indices`, where -1 gives a missing value."""
        exact_values = None
        if self.exact_values is not None:
            exact_values = DictionaryColumn(
                _take_or_fill(self.exact_values.codes, indices, -1), self.exact_values.distinct_values
            )
        return replace(
            self,
            data=_take_or_fill(self.data, indices, 0),
            missing_mask=_take_or_fill(self.get_missing_mask(), indices, True),
            exact_values=exact_values,
        )

    def to_numpy(self) -> np.ndarray:
        if self.missing_mask is None or not self.missing_mask.any():
            return self.data
        return np.where(self.missing_mask, np.nan, self.data)

    def to_dictionary(self) -> "DictionaryColumn":
        if self.exact_values is not None:
            return self.exact_values.drop_unused_values()
        is_present = ~self.get_missing_mask()
        distinct_values, present_codes = factorize(self.data[is_present])
        codes = np.full(len(is_present), -1, np.int32)
        codes[is_present] = present_codes
        return DictionaryColumn(codes, distinct_values.tolist(), is_compact=True)


@dataclass(frozen=True)
class DictionaryColumn:
    """A dictionary-encoded column.

    Attributes
    ----------
    codes : ndarray of shape (n_rows,)
        Indices into `distinct_values`; -1 is missing.
    distinct_values : list
        Python objects, some of which may occur in no row.
    is_ordered : bool
        Whether the order of `distinct_values` is meaningful.
    is_compact : bool
        True if every distinct value is known to occur in a row.
    """

    codes: np.ndarray
    distinct_values: list[Any]
    is_ordered: bool = False
    is_compact: bool = False

    def get_missing_mask(self) -> np.ndarray:
        return self.codes < 0

    def count_occurrences(self) -> np.ndarray:
        """Return the number of rows of each distinct value."""
        return np.bincount(np.add(self.codes, 1, dtype=np.intp), minlength=len(self.distinct_values) + 1)[1:]

    def drop_unused_values(self) -> "DictionaryColumn":
        """Return the column without the distinct values that occur in no row."""
        if self.is_compact or (is_used := self.count_occurrences() > 0).all():
            return self
        used_values = [self.distinct_values[code] for code in np.flatnonzero(is_used).tolist()]
        codes = _take_or_fill(np.cumsum(is_used, dtype=np.int32) - 1, self.codes, -1)
        return DictionaryColumn(codes, used_values, self.is_ordered, is_compact=True)

    def to_numpy(self) -> np.ndarray:
        return _take_or_fill(
            np.fromiter(self.distinct_values, object, len(self.distinct_values)), self.codes, None
        )


@dataclass(frozen=True)
class TimestampColumn:
    """Time since the Unix epoch.

    Attributes
    ----------
    seconds, nanoseconds : ndarray of shape (n_rows,), dtype int64
        The whole seconds and the remainder; 0 in missing rows.
    missing_mask : ndarray of shape (n_rows,)
        The missing rows.
    time_zone : str or None
        With a time zone, `seconds` is in UTC; without one, it is naive local time.
    """

    seconds: np.ndarray
    nanoseconds: np.ndarray
    missing_mask: np.ndarray
    time_zone: str | None = None

    def get_missing_mask(self) -> np.ndarray:
        return self.missing_mask

    def take(self, indices: np.ndarray) -> "TimestampColumn":
        """Return the rows at `indices`, where -1 gives a missing value."""
        return TimestampColumn(
            _take_or_fill(self.seconds, indices, 0),
            _take_or_fill(self.nanoseconds, indices, 0),
            _take_or_fill(self.missing_mask, indices, True),
            self.time_zone,
        )

    def to_numpy(self) -> np.ndarray:
        unit = "ns" if (self.nanoseconds % 1000).any() else "us"
        ticks_per_second = _TICKS_PER_SECOND[unit]
        ticks = self.seconds * ticks_per_second + self.nanoseconds // (10**9 // ticks_per_second)
        return np.where(self.missing_mask, _NAT_TICKS, ticks).view(f"M8[{unit}]")


ColumnValues = NumericColumn | DictionaryColumn | TimestampColumn


def from_datetime64(array: np.ndarray, time_zone: str | None = None) -> TimestampColumn:
    """Split a datetime64 or timedelta64 array of any unit into seconds and nanoseconds, without overflow."""
    unit = np.datetime_data(array.dtype)[0]
    if unit in ("ps", "fs", "as"):
        unit = "ns"
    elif unit not in _TICKS_PER_SECOND:
        unit = "s"
    is_missing = np.isnat(array)
    ticks = np.where(is_missing, 0, array.astype(f"{array.dtype.kind}8[{unit}]", copy=False).view(np.int64))
    ticks_per_second = _TICKS_PER_SECOND.get(unit, 1)
    seconds = ticks // ticks_per_second
    nanoseconds = (ticks - seconds * ticks_per_second) * (10**9 // ticks_per_second)
    return TimestampColumn(seconds, nanoseconds, is_missing, time_zone)


def from_timedelta64(array: np.ndarray, kind: str) -> NumericColumn:
    """Convert a timedelta64 array to seconds. The result is bit-identical for every unit."""
    durations = from_datetime64(array)
    return NumericColumn(durations.seconds + durations.nanoseconds / 1e9, durations.missing_mask, kind)


def compute_compact_indices(is_missing: np.ndarray) -> np.ndarray:
    """Return each element's index among the non-missing elements, or -1 if it is missing."""
    return np.where(is_missing, -1, np.cumsum(~is_missing) - 1)


def factorize(array: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct values of an array without NaN, and each row's int32 index among them."""
    if len(array) and array.dtype.kind in "biuf":
        low = array.min().item()
        high = array.max().item()
        if -(2**31) < low <= high < min(low + _MAX_LOOKUP_RANGE, 2**31):
            integers = array.astype(np.int32)
            if array.dtype.kind != "f" or (integers == array).all():
                distinct_values, codes = _factorize_by_lookup(integers, int(low), int(high))
                return distinct_values.astype(array.dtype), codes
    distinct_values, inverse = np.unique(array, return_inverse=True)
    return distinct_values, inverse.astype(np.int32)


def _factorize_by_lookup(integers: np.ndarray, low: int, high: int) -> tuple[np.ndarray, np.ndarray]:
    """Factorize integers with minimum `low` and maximum `high` in linear time. Overwrites `integers`."""
    codes = integers
    codes -= low
    is_seen = np.ones(high - low + 1, bool)
    if len(is_seen) > 2:  # both bounds are known to occur
        is_seen[:] = False
        is_seen[codes] = True
    if not is_seen.all():
        codes = (np.cumsum(is_seen, dtype=np.int32) - 1)[codes]
    return np.flatnonzero(is_seen) + low, codes


def _take_or_fill(array: np.ndarray, indices: np.ndarray, fill_value: object) -> np.ndarray:
    """Return `array[indices]`, with `fill_value` where the index is -1."""
    return np.append(array, np.array([fill_value], array.dtype)).take(indices)

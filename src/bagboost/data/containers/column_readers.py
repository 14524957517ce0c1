"""Convert a NumPy, pandas, Polars or Arrow column to `ColumnValues`.

Numbers are not copied where possible, and long text columns are dictionary-encoded by their library.
"""

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bagboost.data.containers.adapters import NativeSeries, get_library_name
from bagboost.data.containers.column_values import (
    ColumnValues,
    DictionaryColumn,
    NumericColumn,
    TimestampColumn,
    compute_compact_indices,
    from_datetime64,
    from_timedelta64,
)
from bagboost.data.containers.datetimes import get_time_zone_name
from bagboost.data.containers.object_parsing import (
    is_missing,
    make_complex_data_error,
    make_nested_data_error,
    read_objects,
)

if TYPE_CHECKING:
    import polars as pl
    import pyarrow as pa

# Up to this many rows, a Python dict encodes text faster than the fixed overhead of a library call.
_MAX_PYTHON_ROWS = 256


def read_series(series: NativeSeries, label: str) -> ColumnValues:
    """Read a 1-D array or series. `label` names the column in errors."""
    return _READERS[get_library_name(series)](series, label)


def has_categorical_dtype(series: NativeSeries) -> bool:
    """Return whether a column has a categorical dtype of pandas, Polars or Arrow."""
    dtype = series.dtype if hasattr(series, "dtype") else series.type
    dtype_name = type(getattr(dtype, "pyarrow_dtype", dtype)).__name__
    return dtype_name in ("CategoricalDtype", "Categorical", "Enum", "DictionaryType")


def _read_numpy(array: np.ndarray, label: str) -> ColumnValues:
    if array.ndim != 1 or array.dtype.kind == "V":
        raise make_nested_data_error(label, array.dtype)
    if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
        return _read_masked_array(array, label)
    match array.dtype.kind:
        case "b" | "i" | "u" | "f":
            return _make_numeric_column(array, None)
        case "M":
            return from_datetime64(array)
        case "m":
            return from_timedelta64(array, "duration")
        case "c":
            raise make_complex_data_error(label)
        case "U" if len(array) > _MAX_PYTHON_ROWS:
            return _read_fixed_width_text(array)
    return read_objects(array.tolist(), label)


def _read_masked_array(array: np.ma.MaskedArray, label: str) -> ColumnValues:
    is_masked = np.ma.getmaskarray(array)
    values = _read_numpy(np.asarray(array.data)[~is_masked], label)
    indices = compute_compact_indices(is_masked)
    if isinstance(values, DictionaryColumn):
        return DictionaryColumn(np.append(values.codes, -1)[indices], values.distinct_values)
    return values.take(indices)


def _read_fixed_width_text(array: np.ndarray) -> DictionaryColumn:
    """Look up each row in a sorted sample and sort only the rest, which is far cheaper than a full sort."""
    sampled_values = np.unique(array[:: len(array) // _MAX_PYTHON_ROWS])
    codes = np.searchsorted(sampled_values[:-1], array)
    is_unmatched = sampled_values[codes] != array
    other_values, other_codes = np.unique(array[is_unmatched], return_inverse=True)
    codes[is_unmatched] = len(sampled_values) + other_codes
    return DictionaryColumn(codes, sampled_values.tolist() + other_values.tolist(), is_compact=True)


def _read_pandas(series: NativeSeries, label: str) -> ColumnValues:
    import pandas as pd

    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return _read_numpy(series.values, label)
    array = series.array
    if isinstance(dtype, pd.CategoricalDtype):
        categories = dtype.categories
        typed_values = None if categories.dtype.kind in "biuf" else _read_pandas(categories, label)
        return _decode_if_temporal(
            DictionaryColumn(array.codes, categories.tolist(), bool(dtype.ordered)), typed_values
        )
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        return _read_arrow(array.__arrow_array__(), label)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return from_datetime64(np.asarray(array.tz_convert(None)), get_time_zone_name(dtype.tz))
    if isinstance(dtype, pd.PeriodDtype):
        return from_datetime64(np.asarray(array.to_timestamp()))
    if isinstance(array, (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)):
        missing_mask = array.isna()
        if not missing_mask.any():
            return _make_numeric_column(array.to_numpy(dtype.numpy_dtype), None)
        return _make_numeric_column(array.to_numpy(dtype.numpy_dtype, na_value=dtype.type(0)), missing_mask)
    return _read_numpy(np.asarray(array), label)


def _read_polars(series: NativeSeries, label: str) -> ColumnValues:
    import polars as pl

    dtype = series.dtype
    if dtype.is_float():
        return NumericColumn(series.to_numpy())
    if dtype.is_decimal() or (dtype.is_integer() and "128" in str(dtype)):
        return _read_polars_128_bit(series, label)
    if dtype.is_integer() or dtype == pl.Boolean:
        if not series.null_count():
            return _make_numeric_column(series.to_numpy(), None)
        return _make_numeric_column(series.fill_null(strategy="zero").to_numpy(), series.is_null().to_numpy())
    if dtype == pl.Enum:
        return DictionaryColumn(_get_physical_codes(series), dtype.categories.to_list())
    if isinstance(dtype, pl.Categorical) and (declared := _read_declared_categories(series)):
        return declared
    if dtype == pl.String and len(series) > _MAX_PYTHON_ROWS:
        distinct = series.unique().drop_nulls()
        return DictionaryColumn(
            _get_physical_codes(series.cast(pl.Enum(distinct))), distinct.to_list(), is_compact=True
        )
    if isinstance(dtype, pl.Categorical) and len(series) > _MAX_PYTHON_ROWS:
        return _read_polars_categorical(series)
    if dtype in (pl.Datetime, pl.Date):
        return from_datetime64(series.to_numpy(), getattr(dtype, "time_zone", None))
    if dtype == pl.Duration:
        return from_timedelta64(series.to_numpy(), "duration")
    if dtype == pl.Time:
        return from_timedelta64(series.to_physical().cast(pl.Duration("ns")).to_numpy(), "time")
    return read_objects(series.to_list(), label)


def _read_polars_categorical(series: "pl.Series") -> DictionaryColumn:
    """Renumber the physical codes, which index a dictionary shared with other columns."""
    distinct = series.unique().drop_nulls()
    global_codes = _get_physical_codes(distinct)
    local_codes = np.full(int(global_codes.max(initial=0)) + 2, -1, np.int32)  # the last entry is for nulls
    local_codes[global_codes] = np.arange(len(global_codes))
    return DictionaryColumn(
        local_codes.take(_get_physical_codes(series)), distinct.to_list(), is_compact=True
    )


def _read_declared_categories(series: "pl.Series") -> DictionaryColumn | None:
    """Read a column that `declare_categories` made; return None for any other Categorical."""
    from bagboost.data.containers.declared_categories import get_declaration, restore_values

    if (declaration := get_declaration(series)) is None:
        return None
    values = restore_values(series)
    _, order = declaration
    # Values added since the declaration sort last.
    categories = list(dict.fromkeys([*(order or ()), *values.drop_nulls().unique().sort()]))
    codes = values.replace_strict(categories, range(len(categories)), default=-1).cast(int)
    return DictionaryColumn(codes.to_numpy(), categories, is_ordered=order is not None)


def _get_physical_codes(series: "pl.Series") -> np.ndarray:
    codes = series.to_physical()
    if codes.null_count():
        return codes.cast(int).fill_null(-1).to_numpy()
    return codes.to_numpy()


def _read_polars_128_bit(series: "pl.Series", label: str) -> ColumnValues:
    """Read decimals or 128-bit integers."""
    import polars as pl

    if getattr(series.dtype, "scale", 0):
        # Casting through text rounds like Python's float(Decimal).
        return _read_polars(series.cast(pl.String).cast(pl.Float64), label)
    with suppress(pl.exceptions.InvalidOperationError):
        return _read_polars(series.cast(pl.Int64), label)
    return read_objects(series.to_list(), label)


def _read_arrow(array: "pa.Array | pa.ChunkedArray", label: str) -> ColumnValues:
    import pyarrow as pa

    types = pa.types
    if types.is_string_view(array.type):
        array = array.cast(pa.large_string())
    arrow_type = array.type
    if types.is_string(arrow_type) or types.is_large_string(arrow_type):
        if len(array) <= _MAX_PYTHON_ROWS:
            return read_objects(array.to_pylist(), label)
        return replace(_read_arrow_dictionary(array.dictionary_encode(), label), is_compact=True)
    if types.is_dictionary(arrow_type):
        dictionary = _read_arrow_dictionary(array, label)
        if types.is_temporal(arrow_type.value_type):
            return _decode_if_temporal(
                dictionary, _read_arrow(pa.array(dictionary.distinct_values, arrow_type.value_type), label)
            )
        return dictionary
    array = _combine_chunks(array)
    if types.is_decimal(arrow_type):
        if arrow_type.scale == 0:
            with suppress(pa.ArrowInvalid):
                return _read_arrow(array.cast(pa.int64()), label)
            return read_objects(array.to_pylist(), label)
        return _read_arrow(array.cast(pa.string()).cast(pa.float64()), label)
    if array.null_count and (types.is_integer(arrow_type) or types.is_boolean(arrow_type)):
        filled = array.fill_null(False if types.is_boolean(arrow_type) else 0)
        return _make_numeric_column(
            filled.to_numpy(zero_copy_only=False), array.is_null().to_numpy(zero_copy_only=False)
        )
    if types.is_time(arrow_type):
        nanoseconds = array.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns"))
        return from_timedelta64(nanoseconds.to_numpy(zero_copy_only=False), "time")
    if types.is_timestamp(arrow_type):
        return from_datetime64(array.to_numpy(zero_copy_only=False), arrow_type.tz)
    if types.is_primitive(arrow_type):
        return _read_numpy(array.to_numpy(zero_copy_only=False), label)
    return read_objects(array.to_pylist(), label)


def _read_arrow_dictionary(array: "pa.Array | pa.ChunkedArray", label: str) -> DictionaryColumn:
    import pyarrow as pa

    if pa.types.is_nested(array.type.value_type):
        raise make_nested_data_error(label, array.type.value_type)
    array = _combine_chunks(array)
    indices = array.indices
    if indices.null_count:
        indices = indices.cast(pa.int32()).fill_null(-1)
    codes = indices.to_numpy()
    distinct = array.dictionary.to_pylist()
    if array.dictionary.null_count or pa.types.is_floating(array.type.value_type):
        # The last entry is for null indices.
        codes = compute_compact_indices(np.array([*map(is_missing, distinct), True])).take(codes)
        distinct = [value for value in distinct if not is_missing(value)]
    return DictionaryColumn(codes, distinct, array.type.ordered)


def _combine_chunks(array: "pa.Array | pa.ChunkedArray") -> "pa.Array":
    if not hasattr(array, "num_chunks"):
        return array
    return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()


def _make_numeric_column(array: np.ndarray, missing_mask: np.ndarray | None) -> NumericColumn:
    return NumericColumn(array, missing_mask, "boolean" if array.dtype.kind == "b" else "number")


def _decode_if_temporal(dictionary: DictionaryColumn, typed_values: ColumnValues | None) -> ColumnValues:
    """Expand `dictionary` if its distinct values, `typed_values`, are dates, durations or times."""
    if isinstance(typed_values, TimestampColumn):
        return typed_values.take(dictionary.codes)
    if isinstance(typed_values, NumericColumn) and typed_values.kind in ("duration", "time"):
        return typed_values.take(dictionary.codes)
    return dictionary


_READERS = {"numpy": _read_numpy, "pandas": _read_pandas, "polars": _read_polars, "pyarrow": _read_arrow}

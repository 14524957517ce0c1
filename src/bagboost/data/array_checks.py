"""Read and validate the arguments that hold one value per row: targets, weights, groups and times.

`argument` is the name under which the caller passed the values, for error messages.
"""

from typing import TypeAlias

import numpy as np

from bagboost.data.containers.adapters import as_table, get_library_name, get_shape
from bagboost.data.containers.column_readers import read_series
from bagboost.data.containers.column_values import (
    ColumnValues,
    DictionaryColumn,
    NumericColumn,
    TimestampColumn,
    factorize,
)
from bagboost.data.containers.object_parsing import (
    find_first_unparsed,
    get_category_sort_key,
    parse_distinct_values,
    parse_number,
    to_category,
)
from bagboost.data.containers.table_view import TableView
from bagboost.engine.parallel.collective import Collective, Partitioned, get_item, partition_op
from bagboost.exceptions import RowError

Factorization: TypeAlias = tuple[np.ndarray, np.ndarray]
"""The sorted distinct values of a column, and each row's index among them."""

_DISTINCT_VALUES = 0
_CODES = 1


def to_numpy_array(values: object) -> np.ndarray:
    """Convert a list, series or table to an array. A missing number becomes NaN, and missing text None."""
    table = as_table(values)
    if type(table) is np.ndarray:
        return table
    columns, is_1d = split_columns(table, None, "the values")
    arrays = [read_series(column, "the values").to_numpy() for column in columns]
    return arrays[0] if is_1d else np.column_stack(arrays)


def split_columns(values: object, n_rows: int | None, argument: str) -> tuple[list[object], bool]:
    """Return the columns of `values` as 1-D arrays or series, and whether `values` is one-dimensional."""
    table = as_table(values)
    if get_library_name(table) == "scipy":
        raise ValueError(f"{argument} is sparse; pass it dense, with .toarray().")
    shape = get_shape(table)
    if len(shape) not in (1, 2) or shape[1:] == (0,):
        raise ValueError(f"{argument} should be a 1d array with one value per row, but its shape is {shape}.")
    if n_rows is not None and shape[0] != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {n_rows} rows "
            f"but {argument} has {shape[0]}."
        )
    if len(shape) == 1:
        return [table], True
    return TableView(table).get_columns(list(range(shape[1]))), False


def extract_single_column(values: object, n_rows: int, argument: str) -> tuple[object, bool]:
    """Return the only column of `values`, and whether `values` is one-dimensional."""
    columns, is_1d = split_columns(values, n_rows, argument)
    if len(columns) > 1:
        raise ValueError(
            f"{argument} should be a 1d array, got an array of shape {(n_rows, len(columns))} instead."
        )
    return columns[0], is_1d


def read_complete_column(column: object, argument: str) -> ColumnValues:
    """Read a column, and reject missing values."""
    values = read_series(column, argument)
    reject_missing(values, argument)
    return values


def reject_missing(values: ColumnValues, argument: str) -> None:
    is_missing = values.get_missing_mask()
    if is_missing.any():
        raise RowError(
            f"Input {argument} contains NaN or missing values in {int(is_missing.sum()):,} row(s), the first "
            "being ",
            int(is_missing.argmax()),
            "; drop those rows or fill them in.",
        )


def reject_infinite(values: np.ndarray, argument: str) -> None:
    if values.dtype.kind == "f" and (is_infinite := np.isinf(values)).any():
        row = int(is_infinite.argmax())
        raise RowError(f"Input {argument} contains infinity in ", row, "; drop or correct that row.")


def read_finite_numbers(column: object, argument: str) -> np.ndarray:
    """Return a column as contiguous float64, which may share the caller's memory."""
    values = read_series(column, argument)
    if isinstance(values, DictionaryColumn):
        text = values.drop_unused_values()
        parsed = parse_distinct_values(text, parse_number, argument)
        if parsed is None:
            cell, row = find_first_unparsed(text, parse_number)
            raise RowError(f"{argument} must hold numbers, but holds the text {cell!r} in ", row, ".")
        values = parsed
    if not isinstance(values, NumericColumn) or values.kind in ("duration", "time"):
        raise ValueError(
            f"{argument} must hold numbers, but holds dates or times; convert them, to days for example."
        )
    reject_missing(values, argument)
    numbers = np.ascontiguousarray(values.data, np.float64)
    reject_infinite(numbers, argument)
    return numbers


def factorize_column(values: ColumnValues) -> Factorization:
    """Factorize a column without missing values. The codes are int32."""
    if isinstance(values, NumericColumn) and values.exact_values:
        values = values.exact_values
    if isinstance(values, NumericColumn | TimestampColumn):
        return factorize(values.to_numpy())
    values = values.drop_unused_values()
    categories = list(map(to_category, values.distinct_values))
    value_by_category = dict(zip(categories, values.distinct_values, strict=True))
    sorted_categories = sorted(value_by_category, key=get_category_sort_key)
    rank_by_category = {category: rank for rank, category in enumerate(sorted_categories)}
    distinct_values = np.fromiter(
        map(value_by_category.get, sorted_categories), object, len(sorted_categories)
    )
    ranks = np.array([rank_by_category[category] for category in categories], np.int32)
    return distinct_values, ranks[values.codes]


def merge_partition_codes(
    collective: Collective, factorization: Partitioned[Factorization], argument: str
) -> tuple[np.ndarray, Partitioned[np.ndarray]]:
    """Return the sorted distinct values of all partitions, and each row's index among them."""
    values_by_partition = collective.gather(get_item, factorization, _DISTINCT_VALUES)
    if len(values_by_partition) == 1:
        return values_by_partition[0], collective.map(get_item, factorization, _CODES)
    all_values = np.concatenate(values_by_partition)
    _, first_indices = np.unique(_rank_values(all_values, argument), return_index=True)
    distinct_values = all_values[first_indices]
    return distinct_values, collective.map(_remap_partition_codes, factorization, distinct_values, argument)


def _rank_values(values: np.ndarray, argument: str) -> np.ndarray:
    return factorize_column(read_series(values, argument))[_CODES]


@partition_op
def _remap_partition_codes(
    factorization: Factorization, distinct_values: np.ndarray, argument: str
) -> np.ndarray:
    local_values, local_codes = factorization
    ranks = _rank_values(np.concatenate([distinct_values, local_values]), argument)
    return ranks[len(distinct_values) :][local_codes]

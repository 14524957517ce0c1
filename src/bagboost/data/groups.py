"""Encode the `groups` and `time` arguments of `fit` as integer ranks, for splitting rows.

`rows` is a row count, or the collective whose partitions hold the argument and the result.
"""

import numpy as np

from bagboost.data.array_checks import (
    Factorization,
    extract_single_column,
    factorize_column,
    merge_partition_codes,
    read_complete_column,
    reject_missing,
)
from bagboost.data.containers.column_values import ColumnValues, DictionaryColumn, factorize
from bagboost.data.containers.object_parsing import (
    find_first_unparsed,
    parse_distinct_values,
    parse_timestamp,
)
from bagboost.engine.parallel.collective import Collective, Partitioned, partition_op
from bagboost.exceptions import RowError


def encode_groups(groups: object, rows: int | Collective) -> Partitioned[np.ndarray]:
    """Return each row's int64 index among the sorted distinct groups."""
    collective = Collective.from_rows(rows)
    return _merge_ranks(collective, collective.map(read_groups, groups, collective.row_indices), "groups")


def encode_time_ranks(time: object, rows: int | Collective) -> Partitioned[np.ndarray]:
    """Return each row's int64 index among the sorted distinct numbers, dates or ordered categories."""
    collective = Collective.from_rows(rows)
    return _merge_ranks(collective, collective.map(read_times, time, collective.row_indices), "time")


def compact_codes(collective: Collective, codes: Partitioned[np.ndarray]) -> Partitioned[np.ndarray]:
    """Renumber `codes` consecutively from 0, preserving their order."""
    return _merge_ranks(collective, collective.map(factorize_codes, codes), "codes")


def _merge_ranks(
    collective: Collective, factorization: Partitioned[Factorization], argument: str
) -> Partitioned[np.ndarray]:
    _, codes = merge_partition_codes(collective, factorization, argument)
    return collective.map(widen_codes, codes)


@partition_op
def widen_codes(codes: np.ndarray) -> np.ndarray:
    return codes.astype(np.int64)


@partition_op
def factorize_codes(codes: np.ndarray) -> Factorization:
    return factorize(codes)


@partition_op
def read_groups(groups: object, rows: range) -> Factorization:
    column, _ = extract_single_column(groups, len(rows), "groups")
    return factorize_column(read_complete_column(column, "groups"))


@partition_op
def read_times(time: object, rows: range) -> Factorization:
    column, _ = extract_single_column(time, len(rows), "time")
    values = read_complete_column(column, "time")
    if isinstance(values, DictionaryColumn):
        if values.is_ordered:
            return factorize(values.codes)
        used_values = values.drop_unused_values()
        if any(isinstance(item, str | bytes) for item in used_values.distinct_values):
            values = _parse_iso_timestamps(used_values)
    return factorize_column(values)


def _parse_iso_timestamps(text: DictionaryColumn) -> ColumnValues:
    timestamps = parse_distinct_values(text, parse_timestamp, "time")
    if timestamps is None:
        cell, row = find_first_unparsed(text, parse_timestamp)
        raise RowError(
            f"time must hold numbers, dates or ISO dates such as 2024-12-31, but holds {cell!r} in ",
            row,
            "; convert it to dates first.",
        )
    reject_missing(timestamps, "time")
    return timestamps

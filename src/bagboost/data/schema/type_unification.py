"""Convert all partitions of a column to the type that the unpartitioned column would have."""

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from bagboost.data.containers.column_values import (
    ColumnValues,
    DictionaryColumn,
    NumericColumn,
    TimestampColumn,
)
from bagboost.engine.parallel.collective import Collective, partition_op


class ColumnType(NamedTuple):
    """The type of a column within one partition. `str` describes it for error messages."""

    kind: str  # "date", "category", "ordered", or a `NumericColumn.kind`
    time_zone: str | None = None

    @property
    def is_categorical(self) -> bool:
        return self.kind in ("category", "ordered")

    def __str__(self) -> str:
        if self.kind == "date":
            return f"dates in the zone {self.time_zone}" if self.time_zone else "dates without a zone"
        return {"category": "categories", "ordered": "ordered categories"}.get(self.kind, f"{self.kind}s")


UNORDERED = ColumnType("category")
# Each type can represent all values of the preceding ones.
_PROMOTION_ORDER = (ColumnType("boolean"), ColumnType("number"), UNORDERED)


@partition_op
def get_column_type(values: ColumnValues | None) -> ColumnType | None:
    if isinstance(values, NumericColumn):
        return ColumnType(values.kind)
    if isinstance(values, DictionaryColumn):
        return ColumnType("ordered") if values.is_ordered else UNORDERED
    return None if values is None else ColumnType("date", values.time_zone)


def unify_column_types(
    collective: Collective, values: ColumnValues, label: str
) -> tuple[ColumnValues, ColumnType]:
    """Return the converted partitions and their common type, which ignores entirely missing partitions."""
    partition_types = cast(list[ColumnType], collective.gather(get_column_type, values))
    if len(set(partition_types)) == 1:
        return values, partition_types[0]
    empty_flags = collective.gather(_is_empty_column, values)
    nonempty_types = {
        column_type
        for column_type, is_empty in zip(partition_types, empty_flags, strict=True)
        if not is_empty
    }
    common_type = _promote_types(nonempty_types or {partition_types[0]}, label)
    return collective.map(_convert_column, values, common_type), common_type


def _promote_types(column_types: set[ColumnType], label: str) -> ColumnType:
    if len(column_types) == 1:
        return next(iter(column_types))
    if column_types.issubset(_PROMOTION_ORDER):
        return max(column_types, key=_PROMOTION_ORDER.index)
    if all(column_type.time_zone for column_type in column_types):
        return ColumnType("date", "UTC")
    descriptions = " and ".join(sorted(map(str, column_types)))
    raise ValueError(f"The partitions of {label} differ: they hold {descriptions}. Convert them to one type.")


@partition_op
def _is_empty_column(values: ColumnValues) -> bool:
    return bool(values.get_missing_mask().all())


@partition_op
def _convert_column(values: ColumnValues, column_type: ColumnType) -> ColumnValues:
    if get_column_type(values) == column_type:
        return values
    is_missing = values.get_missing_mask()
    if is_missing.all():
        zeros = np.zeros(len(is_missing), np.int64)
        if column_type.kind == "date":
            return TimestampColumn(zeros, zeros, is_missing, column_type.time_zone)
        values = NumericColumn(zeros, is_missing)
    if isinstance(values, TimestampColumn):
        return replace(values, time_zone=column_type.time_zone)
    assert isinstance(values, NumericColumn)  # a nonempty dictionary column is never promoted
    if column_type.is_categorical:
        return replace(values.to_dictionary(), is_ordered=column_type.kind == "ordered")
    return replace(values, kind=column_type.kind)

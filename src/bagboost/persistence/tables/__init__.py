"""The tables of model format 2, one module per family. A file can name only the classes listed here."""

from typing import TypeVar

from bagboost.persistence.format_table import EstimatorTable, RecordTable
from bagboost.persistence.tables import (
    base,
    boosting,
    classic,
    combiners,
    core,
    dense,
    federated,
    forest,
    online,
)

Table = TypeVar("Table", RecordTable, EstimatorTable)

TABLES: list[RecordTable | EstimatorTable] = [
    table
    for family in (core, base, boosting, forest, classic, combiners, dense, online, federated)
    for table in family.TABLES
]
_TABLES_BY_TAG = {table.tag: table for table in TABLES}
_TABLES_BY_CLASS_PATH = {f"bagboost.{table.class_path}": table for table in TABLES}


def get_table(tag: str, table_type: type[Table]) -> Table:
    """Return the table of `tag`; raise `ValueError` if there is none of `table_type`."""
    table = _TABLES_BY_TAG.get(tag)
    if not isinstance(table, table_type):
        raise ValueError(f"it names the class {tag!r}, which this version of bagboost does not have")
    return table


def find_table_for_class(cls: type) -> RecordTable | EstimatorTable | None:
    """Return the table of exactly `cls`, or None. No module is imported."""
    return _TABLES_BY_CLASS_PATH.get(f"{cls.__module__}:{cls.__qualname__}")

"""The index and the categorical columns that pandas records in the metadata of a Parquet file."""

import json
import warnings
from collections.abc import Collection, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import IO

import polars as pl

from bagboost.data.containers.declared_categories import declare_categories
from bagboost.exceptions import TableWarning, find_stack_level


class PandasMetadata:
    """The declarations in the files of one table. There are none if pandas did not write the files."""

    def __init__(self, sources: Sequence[Path | IO[bytes]]) -> None:
        self._sources = sources
        documents = [json.loads(pl.read_parquet_metadata(source).get("pandas", "{}")) for source in sources]
        # A RangeIndex is described by a dict and has no column.
        self.index_names = {
            name
            for document in documents
            for name in document.get("index_columns", ())
            if isinstance(name, str)
        }
        self._is_ordered: dict[str, bool] = {}
        for column in documents[0].get("columns", ()):
            name = column.get("field_name", column["name"])
            details = column.get("metadata") or {}
            if column["pandas_type"] == "categorical":
                self._is_ordered[name] = details.get("ordered", False)

    def restore_columns(self, frame: pl.DataFrame, required_names: Collection[str] = ()) -> pl.DataFrame:
        """Restore the categorical columns, and drop the index columns that are not in `required_names`."""
        columns = [
            self._restore_categories(column) if column.name in self._is_ordered else column
            for column in frame
            if column.name not in self.index_names or column.name in required_names
        ]
        return pl.DataFrame(columns)

    def _restore_categories(self, column: pl.Series) -> pl.Series:
        is_ordered = self._is_ordered[column.name]
        if column.dtype.is_integer() or column.dtype.is_float():
            # Neither Polars nor pyarrow returns a numeric dictionary, so the order is ascending.
            column = column.fill_nan(None)
            return declare_categories(
                column, column.drop_nulls().unique().sort().to_list() if is_ordered else None
            )
        if isinstance(column.dtype, pl.Categorical) and is_ordered:
            return declare_categories(column, self._read_order(column.name))
        return column

    def _read_order(self, name: str) -> list[str] | None:
        """Return the dictionary of a text column, which Polars discards, or None after a warning."""
        reason = "pyarrow, which reads the order, is not installed"
        if find_spec("pyarrow"):
            from pyarrow.parquet import ParquetFile

            orders = {
                tuple(chunk.dictionary.to_pylist())
                for source in self._sources
                for chunk in ParquetFile(source, read_dictionary=[name]).read([name]).column(0).chunks
                if chunk.null_count < len(chunk)
            }
            if len(orders) <= 1:
                return list(next(iter(orders), ()))
            reason = "its categories differ between files or row groups"
        warnings.warn(
            f"Ordered column {name!r} is read as unordered: {reason}.",
            TableWarning,
            stacklevel=find_stack_level(),
        )
        return None

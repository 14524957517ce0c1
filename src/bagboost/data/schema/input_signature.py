"""`InputSignature`: the layout of a training table that external estimators receive without encoding."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import narwhals as nw
import numpy as np

from bagboost.data.containers.adapters import (
    NativeSeries,
    NativeTable,
    as_table,
    get_library_name,
    get_shape,
    take_columns,
)
from bagboost.data.containers.column_names import (
    ColumnName,
    check_n_columns,
    match_column_names,
    normalize_column_name,
    reject_duplicate_names,
)
from bagboost.data.containers.table_view import TableView
from bagboost.typing import Row

FRAME_LIBRARIES = ("pandas", "polars", "pyarrow")


@dataclass(frozen=True)
class InputSignature:
    """The container and the columns of a training table, to which later tables are converted.

    Attributes
    ----------
    library : str
        The result of `get_library_name`.
    n_columns : int
        0 for a one-dimensional sequence of objects, such as documents.
    column_names : list or None
        None if the table had no column names.
    categories : dict or None
        The `(categories, is_ordered)` of each pandas categorical column, by column index.
    numeric_columns : list of int or None
        The indices of the numeric pandas columns.
    """

    library: str
    n_columns: int
    column_names: list[ColumnName] | None = None
    categories: dict[int, tuple[list[object], bool]] | None = None
    numeric_columns: list[int] | None = None

    @classmethod
    def from_table(cls, X: NativeTable) -> Self:
        if _is_object_sequence(X):
            return cls(get_library_name(X), 0)
        table = TableView(X)
        reject_duplicate_names(table.column_names or [], table.column_names or [])
        categories = {}
        numeric_columns = []
        for index, dtype in enumerate(X.dtypes if table.library == "pandas" else ()):
            if dtype.name == "category":
                categories[index] = (dtype.categories.tolist(), bool(dtype.ordered))
            elif dtype.kind in "iuf":
                numeric_columns.append(index)
        return cls(table.library, table.n_columns, table.column_names, categories, numeric_columns)

    def align(self, X: NativeTable, estimator_name: str) -> NativeTable:
        """Select the training columns of X, in order: by name if both tables have names, else by index."""
        X = as_table(X)
        if not self.n_columns:
            return X
        table = TableView(X)
        if (
            table.column_names is not None
            and self.column_names is not None
            and table.column_names != self.column_names
        ):
            return take_columns(
                X,
                match_column_names(self.column_names, self.column_names, table.column_names, estimator_name),
            )
        check_n_columns(table.n_columns, self.n_columns, estimator_name)
        return X

    def convert_frame_library(self, X: NativeTable) -> NativeTable:
        """Convert an aligned table to the training frame library, if both tables have column names."""
        if self.library not in FRAME_LIBRARIES or not self.n_columns or get_library_name(X) == self.library:
            return X
        table = TableView(X)
        if table.column_names is None or self.column_names is None:
            return X
        return self.build_frame(table)

    def build_frame(self, table: TableView) -> NativeTable:
        """Copy an aligned table to a frame with the training library and column names."""
        series = table.get_columns(list(range(self.n_columns)))
        return self._build_frame_from_lists(list(map(_list_cells, series)))

    def select_columns(self, column_indices: list[int]) -> Self:
        """Return the signature of a subset of the named columns."""
        names = self.column_names or []
        categories = self.categories or {}
        numeric_columns = set(self.numeric_columns or ())
        return replace(
            self,
            n_columns=len(column_indices),
            column_names=[names[index] for index in column_indices],
            categories={new: categories[old] for new, old in enumerate(column_indices) if old in categories},
            numeric_columns=[new for new, old in enumerate(column_indices) if old in numeric_columns],
        )

    def make_single_row_table(self, row: Row, estimator_name: str) -> NativeTable:
        """Return a one-row table in the training container."""
        if not self.n_columns:
            return as_table([row])
        cells = list(row.values() if isinstance(row, Mapping) else row)
        if hasattr(row, "keys"):  # a mapping or a pandas Series
            training_names = self.column_names or list(range(self.n_columns))
            row_names = list(map(normalize_column_name, row.keys()))
            indices = match_column_names(training_names, training_names, row_names, estimator_name)
            cells = [cells[index] for index in indices]
        if self.column_names is None or len(cells) != self.n_columns:
            return self.align([cells], estimator_name)
        return self._build_frame_from_lists([[cell] for cell in cells])

    def _build_frame_from_lists(self, column_cells: list[list[object]]) -> NativeTable:
        columns = dict(zip(self.column_names or (), column_cells, strict=True))
        if self.library not in FRAME_LIBRARIES:
            return as_table(columns)
        frame = nw.from_dict(columns, backend=self.library).to_native()  # type: ignore[arg-type]
        if self.library != "pandas":
            return frame
        for index, name in enumerate(columns):
            if categories := (self.categories or {}).get(index):
                frame[name] = frame[name].astype("category").cat.set_categories(*categories)
            elif index in (self.numeric_columns or ()) and None in columns[name]:
                frame[name] = frame[name].astype(float)  # a column of only None has dtype object
        return frame


def _list_cells(series: NativeSeries) -> list[object]:
    """Return the cells of a column, with None for the null values of its library."""
    if isinstance(series, np.ndarray):
        return series.tolist()
    column = nw.from_native(series, series_only=True)
    return [None if is_null else cell for cell, is_null in zip(column, column.is_null(), strict=True)]


def _is_object_sequence(X: NativeTable) -> bool:
    if len(get_shape(X)) != 1 or get_library_name(X) == "scipy":
        return False
    return np.asarray(X[:1]).dtype.kind in "OUST"

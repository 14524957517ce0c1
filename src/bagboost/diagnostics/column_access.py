"""Finding, reading and replacing one column of a table without changing its container type."""

from collections.abc import Hashable
from typing import Any

from scipy import sparse

from bagboost.data.containers.adapters import get_shape
from bagboost.data.containers.column_names import find_column_index, format_column_label
from bagboost.data.containers.column_readers import read_series
from bagboost.data.containers.column_values import ColumnValues
from bagboost.data.containers.table_view import TableView
from bagboost.typing import TableLike

# A result of `as_table`. Each library has its own methods, which `TableView.library` selects at run time.
NativeTable = Any


def is_tabular(X: TableLike) -> bool:
    """Return whether X has columns, unlike the list of texts or stack of images of an external model."""
    is_structured_array = bool(getattr(getattr(X, "dtype", None), "names", None))
    return len(get_shape(X)) == 2 or is_structured_array


def list_column_keys(X: TableLike) -> list[Hashable]:
    """Return the column names, or the column indices if X has no names."""
    table = TableView(X)
    return list(table.column_names or range(table.n_columns))


def resolve_column_index(X: TableLike, column: object, parameter: str) -> int:
    """Return the index of a column name or index. An error names `parameter`."""
    table = TableView(X)
    indices_by_name = {name: index for index, name in enumerate(table.column_names or ())}
    return find_column_index(column, parameter, indices_by_name, table.n_columns)


def read_column(X: NativeTable, index: int) -> ColumnValues:
    table = TableView(X)
    series = X[:, [index]].toarray()[:, 0] if table.library == "scipy" else table.get_columns([index])[0]
    return read_series(series, format_column_label(table.column_names, index))


def replace_column(X: NativeTable, index: int, source: NativeTable) -> TableLike:
    """Return a copy of X with column `index` taken from `source`, a table of the same type and shape."""
    table = TableView(source)
    if table.library == "scipy":
        return sparse.hstack([X[:, :index], source[:, [index]], X[:, index + 1 :]], X.format)
    (column,) = table.get_columns([index])
    if table.library == "polars":
        return X.with_columns(column)
    if table.library == "pyarrow":
        return X.set_column(index, X.field(index), column)
    X = X.copy()
    if table.library == "pandas":
        X.isetitem(index, column.set_axis(X.index))
    elif table.column_names:
        X[table.column_names[index]] = column
    else:
        X[:, index] = column
    return X

"""The shape, column names and columns of any table. Shape errors use scikit-learn's wording."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bagboost.data.containers.adapters import NativeSeries, NativeTable, as_table, get_library_name, get_shape
from bagboost.data.containers.column_names import ColumnName, normalize_column_name
from bagboost.data.containers.large_integers import has_large_integers
from bagboost.data.containers.object_parsing import make_complex_data_error
from bagboost.engine.parallel.collective import Collective, partition_op

if TYPE_CHECKING:
    import pandas as pd

_MAX_SMALL_FRAME_ROWS = 1000


class TableView:
    """A uniform view of a non-empty, two-dimensional table.

    Attributes
    ----------
    native : table
        The result of `as_table`.
    library : str
        The result of `get_library_name`.
    column_names : list or None
        The normalized names of a frame's columns or of a structured array's fields.
    n_rows, n_columns : int
        The shape.
    """

    def __init__(self, X: NativeTable) -> None:
        X = as_table(X)
        self.native = X
        self.library = get_library_name(X)
        shape = get_shape(X)
        self.column_names: list[ColumnName] | None = None
        if self.library in ("numpy", "scipy"):
            if X.dtype.kind == "c":
                raise make_complex_data_error("X")
            if X.dtype.names and len(shape) == 1:
                self.column_names = list(X.dtype.names)
                shape = (*shape, len(self.column_names))
        elif len(shape) == 2:
            self.column_names = X.column_names if self.library == "pyarrow" else _normalize_names(X.columns)
        if len(shape) != 2:
            raise ValueError(
                f"Expected 2D array, got {len(shape)}D array instead (shape={shape}). Reshape your data "
                "with array.reshape(-1, 1) for a single column, or array.reshape(1, -1) for a single row."
            )
        self.n_rows, self.n_columns = map(int, shape)
        if 0 in shape:
            axis_name = "feature" if self.n_rows else "sample"
            raise ValueError(
                f"Found array with 0 {axis_name}(s) (shape={shape}) while a minimum of 1 is required."
            )

    @property
    def is_numeric_array(self) -> bool:
        return type(self.native) is np.ndarray and self.native.dtype.kind in "biuf"

    def to_small_array(self) -> np.ndarray | None:
        """Return a short pandas frame of one numeric dtype as an array; None for any other table.

        For few rows, this is faster than pandas' column access.
        """
        if self.library != "pandas" or self.n_rows > _MAX_SMALL_FRAME_ROWS:
            return None
        dtype, *other_dtypes = set(self.native.dtypes.tolist())
        is_numeric = not other_dtypes and isinstance(dtype, np.dtype) and dtype.kind in "biuf"
        return self.native.to_numpy() if is_numeric else None

    def get_columns(self, indices: list[int]) -> list[NativeSeries]:
        """Return the 1-D arrays or series at `indices`. The table must be dense."""
        X = self.native
        match self.library:
            case "pandas" if 2 * len(indices) < self.n_columns:
                return [X.iloc[:, index] for index in indices]
            case "pandas":
                columns = [column for _, column in X.items()]
            case "polars":
                columns = X.get_columns()
            case "pyarrow":
                columns = X.columns
            case _:
                return [
                    X[self.column_names[index]] if self.column_names else X[:, index] for index in indices
                ]
        return [columns[index] for index in indices]


class TableInfo(NamedTuple):
    """The metadata of a table, which is available without reading its columns."""

    library: str
    column_names: list[ColumnName] | None
    n_columns: int
    numeric_dtype: np.dtype | None  # set only for a numeric array that needs no encoding


def get_common_table_info(collective: Collective, X: NativeTable) -> TableInfo:
    """Return the metadata of a partitioned table, and check that all partitions have the same columns."""
    infos = collective.gather(_get_table_info, X)
    first = infos[0]
    for other in infos[1:]:
        if (other.column_names, other.n_columns) != (first.column_names, first.n_columns):
            raise ValueError(
                f"The partitions of X differ in their columns: {first.column_names or first.n_columns} "
                f"versus {other.column_names or other.n_columns}. Use the same columns, in the same order."
            )
    if first.library == "scipy" and not collective.is_local:
        raise ValueError("A partitioned table must be dense; convert each partition with .toarray().")
    if any(info.numeric_dtype is None for info in infos):
        return first._replace(numeric_dtype=None)
    return first


@partition_op
def _get_table_info(X: NativeTable) -> TableInfo:
    table = TableView(X)
    is_identity = table.is_numeric_array and not has_large_integers(X)
    return TableInfo(table.library, table.column_names, table.n_columns, X.dtype if is_identity else None)


def _normalize_names(names: "list[str] | pd.Index") -> list[ColumnName]:
    name_list = names if isinstance(names, list) else names.tolist()
    return [name if type(name) is str else normalize_column_name(name) for name in name_list]

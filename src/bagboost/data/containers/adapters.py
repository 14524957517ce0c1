"""Convert user input to a supported container, and select rows and columns without changing its type."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from bagboost.data.alignment import check_row_alignment
from bagboost.data.containers.large_integers import MAX_EXACT_INTEGER
from bagboost.engine.parallel.collective import partition_op

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa

# The libraries are optional and share no interface, so code dispatches on `get_library_name`.
NativeTable: TypeAlias = Any
"""A table or a vector in the container of any library."""

NativeSeries: TypeAlias = Any
"""One column: a 1-D NumPy array, a pandas or Polars series, or an Arrow array."""

_LIBRARIES = ("numpy", "pandas", "polars", "pyarrow", "scipy")


def get_library_name(X: NativeTable) -> str:
    """Return "numpy", "pandas", "polars", "pyarrow", "scipy" or "", without importing any of them."""
    return _find_class_library(X.__class__)


def as_table(X: NativeTable) -> NativeTable:
    """Return X as an array, an eager frame or series, or a CSR or CSC matrix; unchanged if it is one."""
    if type(X) is np.ndarray:
        return X
    match get_library_name(X):
        case "numpy":
            return X if isinstance(X, np.ma.MaskedArray) else np.asarray(X)
        case "pandas":
            return X if hasattr(X, "iloc") else _as_pandas_series(X)
        case "polars":
            return X.collect() if type(X).__name__ == "LazyFrame" else X
        case "pyarrow":
            return X.read_all() if hasattr(X, "read_all") else X
        case "scipy":
            return X if X.format in ("csr", "csc") else X.tocsr()
    if isinstance(X, (str, PathLike)):
        raise ValueError(
            f"Expected the data but got the text {str(X)!r}; load a file with read_table first, or pass a "
            "column as table[name]."
        )
    if isinstance(X, Mapping):
        return _from_columns(X)
    if isinstance(X, Sequence):
        return _from_sequence(X)
    return _from_other_library(X)


def get_shape(table: NativeTable) -> tuple[int, ...]:
    """Return the shape of a result of `as_table`. Arrow arrays have only a length."""
    return table.shape if hasattr(table, "shape") else (len(table),)


def count_rows(X: NativeTable) -> int:
    shape = get_shape(as_table(X))
    if not shape:
        raise ValueError(f"Expected array-like (array or non-string sequence), got {X!r}.")
    return int(shape[0])


@partition_op
def take_rows(X: NativeTable, rows: np.ndarray | Sequence[int] | slice) -> NativeTable:
    """Select rows of a table or a vector by indices, a boolean mask or a slice."""
    X = as_table(X)
    library = get_library_name(X)
    if isinstance(rows, slice):
        return X.iloc[rows] if library == "pandas" else X[rows]
    rows = _to_indices(rows)
    return X.take(rows) if library in ("pandas", "pyarrow") else X[rows]


def take_columns(X: NativeTable, indices: np.ndarray | Sequence[int]) -> NativeTable:
    """Select columns by indices or a boolean mask."""
    X = as_table(X)
    indices = _to_indices(indices)
    match get_library_name(X):
        case "pandas":
            return X.take(indices, axis=1)
        case "polars":
            return X[:, indices.tolist()]
        case "pyarrow":
            return X.select(indices.tolist())
    return X[[X.dtype.names[index] for index in indices]] if X.dtype.names else X[:, indices]


@cache
def _find_class_library(cls: type) -> str:
    packages = (base.__module__.partition(".")[0] for base in cls.__mro__)
    return next((package for package in packages if package in _LIBRARIES), "")


def _to_indices(selection: np.ndarray | Sequence[int]) -> np.ndarray:
    array = np.asarray(selection)
    return np.flatnonzero(array) if array.dtype == bool else array.astype(np.intp, copy=False)


def _as_pandas_series(index_or_array: object) -> "pd.Series":
    import pandas as pd

    return pd.Series(index_or_array, copy=False)


def _from_sequence(items: Sequence[Any]) -> NativeTable:
    """Convert a list of values, of rows or of dicts, without changing any value."""
    if len(items) and all(isinstance(item, Mapping) for item in items):
        names = dict.fromkeys(name for item in items for name in item)
        return _from_columns({name: [item.get(name) for item in items] for name in names})
    try:
        array = np.asarray(items)
    except ValueError:
        widths = [len(item) if hasattr(item, "__len__") else 1 for item in items]
        row = next((index for index, width in enumerate(widths) if width != widths[0]), None)
        if row is not None:
            raise ValueError(
                f"Row {row} has {widths[row]} values but row 0 has {widths[0]}; rows must have equal lengths."
            ) from None
        return np.array(items, object)
    # NumPy converts numbers to text if mixed with text, and rounds large integers if mixed with floats.
    if array.dtype.kind in "US" and not (array.ndim == 1 and set(map(type, items)) <= {str, np.str_}):
        return np.array(items, object)
    if array.dtype.kind == "f" and (np.abs(array) >= float(MAX_EXACT_INTEGER)).any():
        return np.array(items, object)
    return array


def _from_columns(columns: Mapping[object, object]) -> NativeTable:
    """Return a frame if any column is a pandas, Arrow or Polars series, and otherwise a structured array."""
    vectors = {}
    for name, column in columns.items():
        try:
            vectors[str(name)] = as_table(column)
        except ValueError as error:
            raise ValueError(f"Column {name!r} is not a list of single values. {error}") from None
    shapes = set(map(get_shape, vectors.values()))
    if len(shapes) != 1 or len(shape := shapes.pop()) != 1:
        raise ValueError(
            "A dict must map each column's name to a list, all of one length. For one row, pass [row]."
        )
    libraries = set(map(get_library_name, vectors.values()))
    if "pandas" in libraries:
        check_row_alignment(X=columns)
        return _build_pandas_frame(vectors, columns.values())
    if "pyarrow" in libraries:
        import pyarrow as pa

        return pa.table({name: _convert_to_arrow(vector) for name, vector in vectors.items()})
    if "polars" in libraries:
        return _build_polars_frame(vectors)
    return _build_structured_array(vectors, shape)


def _build_structured_array(vectors: Mapping[str, np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    table = np.empty(shape, [(name, array.dtype) for name, array in vectors.items()])
    if any(isinstance(array, np.ma.MaskedArray) for array in vectors.values()):
        table = np.ma.array(table)
    for name, array in vectors.items():
        table[name] = array
    return table


def _build_pandas_frame(vectors: Mapping[str, NativeSeries], columns: Iterable[object]) -> "pd.DataFrame":
    """Pair the rows by position, under the index of the first Series among the caller's `columns`."""
    import pandas as pd

    series = {}
    for name, vector in vectors.items():
        if get_library_name(vector) in ("polars", "pyarrow"):
            series[name] = pd.Series(pd.arrays.ArrowExtensionArray(_convert_to_arrow(vector)))
        else:
            dtype = object if vector.dtype == object else None
            series[name] = pd.Series(vector, dtype=dtype).reset_index(drop=True)
    frame = pd.DataFrame(series, copy=False)
    frame.index = next((column.index for column in columns if isinstance(column, pd.Series)), frame.index)
    return frame


def _convert_to_arrow(vector: NativeSeries) -> "pa.Array | pa.ChunkedArray":
    import polars as pl
    import pyarrow as pa

    if isinstance(vector, pl.Series):
        # Polars exports an Enum as an ordered dictionary.
        return (vector.cast(pl.Categorical) if vector.dtype == pl.Enum else vector).to_arrow()
    if isinstance(vector, np.ndarray):
        return pa.array(vector, from_pandas=True)
    return vector


def _build_polars_frame(vectors: Mapping[str, NativeSeries]) -> "pl.DataFrame":
    import polars as pl

    series = {}
    for name, vector in vectors.items():
        if isinstance(vector, pl.Series) or (type(vector) is np.ndarray and vector.dtype.kind in "biufU"):
            series[name] = vector
        else:
            # As objects, the cells are typed by the same rules as in any other list.
            series[name] = pl.Series(list(vector), dtype=pl.Object)
    return pl.DataFrame(series)


def _from_other_library(X: NativeTable) -> NativeTable:
    """Convert a frame that Narwhals supports, or else any array-like."""
    import narwhals as nw

    frame = nw.from_native(X, pass_through=True, allow_series=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, (nw.DataFrame, nw.Series)):
        return frame.to_native() if get_library_name(frame.to_native()) else frame.to_polars()
    return np.asarray(X)

"""The input of the engine: a zero-copy view of a 2-D array, a list of columns, or a CSR matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from bagboost.engine.jit.decorators import as_contiguous

# The dtypes that kernels read without conversion. A column's `type_code` is the index of its dtype here.
READABLE_DTYPES = tuple(map(np.dtype, ("f8", "f4", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1", "?")))
# Row i of a dense column is at `address + i * stride`, in bytes.
COLUMN_VIEW = np.dtype([("address", "i8"), ("stride", "i8"), ("type_code", "i8")])


class CsrArrays(NamedTuple):
    """A canonical CSR matrix: each row's column indices are sorted and unique. An absent entry is 0."""

    starts: np.ndarray  # int64, shape (n_rows + 1,); SciPy's `indptr`
    columns: np.ndarray  # int32; SciPy's `indices`
    values: np.ndarray  # float64; SciPy's `data`


@dataclass(frozen=True)
class FeatureMatrix:
    """A matrix of shape (n_rows, n_features). Create one with a `from_` method.

    A numeric feature has `n_categories` 0, and NaN where it is missing. A categorical feature holds codes
    from 1 to its `n_categories`, and 0 where it is missing.
    """

    n_rows: int
    n_categories: np.ndarray  # int32, one per feature
    views: np.ndarray  # COLUMN_VIEW, one per feature; empty if the matrix is sparse
    storage: np.ndarray | list[np.ndarray] | CsrArrays  # keeps the viewed memory alive
    column_indices: np.ndarray  # each feature's column index in `storage`

    @classmethod
    def from_array(cls, array: np.ndarray, selected_columns: np.ndarray | None = None) -> Self:
        """View `selected_columns` (default: all) of a numeric 2-D array in any memory layout."""
        array = _as_readable(array)
        column_indices = np.arange(array.shape[1])
        if selected_columns is not None:
            column_indices = column_indices[selected_columns]
        views = np.empty(len(column_indices), COLUMN_VIEW)
        views["address"] = array.ctypes.data + column_indices * array.strides[1]
        views["stride"] = array.strides[0]
        views["type_code"] = READABLE_DTYPES.index(array.dtype)
        return cls(len(array), np.zeros(len(column_indices), np.int32), views, array, column_indices)

    @classmethod
    def from_columns(
        cls,
        n_rows: int,
        columns: Sequence[np.ndarray],
        n_categories: Sequence[int] | np.ndarray | None = None,
    ) -> Self:
        """View 1-D arrays, whose dtypes and strides may differ. By default all are numeric features."""
        arrays = [_as_readable(column) for column in columns]
        for index, array in enumerate(arrays):
            if array.shape != (n_rows,):
                raise ValueError(f"Column {index} must have shape ({n_rows},); got {array.shape}.")
        views = np.array(
            [(array.ctypes.data, array.strides[0], READABLE_DTYPES.index(array.dtype)) for array in arrays],
            COLUMN_VIEW,
        )
        if n_categories is None:
            n_categories = np.zeros(len(arrays), np.int32)
        return cls(n_rows, np.array(n_categories, np.int32), views, arrays, np.arange(len(arrays)))

    @classmethod
    def from_csr(cls, starts: np.ndarray, columns: np.ndarray, values: np.ndarray, n_features: int) -> Self:
        """View the `indptr`, `indices` and `data` of a canonical CSR matrix of numeric features."""
        arrays = CsrArrays(
            as_contiguous(starts, np.int64),
            as_contiguous(columns, np.int32),
            as_contiguous(values, np.float64),
        )
        if not (
            starts[0] == 0 and starts[-1] == len(columns) == len(values) and (np.diff(starts) >= 0).all()
        ):
            raise ValueError(
                "The sparse matrix is corrupt: indptr must increase from 0 to the length of indices "
                f"({len(columns)}) and data ({len(values)}). Build the matrix again."
            )
        if len(columns) and not 0 <= columns.min() <= columns.max() < n_features:
            raise ValueError(
                f"The sparse matrix is corrupt: it has {n_features} columns, but its indices range from "
                f"{columns.min()} to {columns.max()}. Build the matrix again."
            )
        n_categories = np.zeros(n_features, np.int32)
        return cls(len(starts) - 1, n_categories, np.empty(0, COLUMN_VIEW), arrays, np.arange(n_features))

    @property
    def n_features(self) -> int:
        return len(self.n_categories)

    def get_column(self, feature: int) -> np.ndarray:
        """Return a view of one feature of a dense matrix, in its original dtype."""
        assert not isinstance(self.storage, CsrArrays)
        index = self.column_indices[feature]
        return self.storage[index] if isinstance(self.storage, list) else self.storage[:, index]

    def to_dense(self, features: np.ndarray) -> np.ndarray:
        """Return a float64 copy of `features`; shape (len(features), n_rows)."""
        out = np.zeros((len(features), self.n_rows))
        if not isinstance(self.storage, CsrArrays):
            for index, feature in enumerate(features):
                out[index] = self.get_column(feature)
            return out
        starts, columns, values = self.storage
        output_indices = np.full(self.n_features, -1)
        output_indices[features] = np.arange(len(features))
        entries = np.flatnonzero(output_indices[columns] >= 0)
        rows = np.searchsorted(starts, entries, "right") - 1
        out[output_indices[columns[entries]], rows] = values[entries]
        return out

    def take_rows(self, rows: np.ndarray) -> "FeatureMatrix":
        """Return a copy of the rows with these indices."""
        if isinstance(self.storage, list):
            arrays = [array[rows] for array in self.storage]
            return FeatureMatrix.from_columns(len(rows), arrays, self.n_categories)
        if isinstance(self.storage, np.ndarray):
            return FeatureMatrix.from_array(self.storage[rows], self.column_indices)
        starts, columns, values = self.storage
        lengths = starts[rows + 1] - starts[rows]
        new_starts = np.concatenate(([0], np.cumsum(lengths)))
        entries = np.repeat(starts[rows] - new_starts[:-1], lengths) + np.arange(new_starts[-1])
        return FeatureMatrix.from_csr(new_starts, columns[entries], values[entries], self.n_features)

    def slice_rows(self, start: int, stop: int) -> "FeatureMatrix":
        """Return a view of rows `start` to `stop`."""
        if isinstance(self.storage, list):
            arrays = [array[start:stop] for array in self.storage]
            return FeatureMatrix.from_columns(stop - start, arrays, self.n_categories)
        if isinstance(self.storage, np.ndarray):
            return FeatureMatrix.from_array(self.storage[start:stop], self.column_indices)
        starts, columns, values = self.storage
        entries = slice(starts[start], starts[stop])
        new_starts = starts[start : stop + 1] - starts[start]
        return FeatureMatrix.from_csr(new_starts, columns[entries], values[entries], self.n_features)

    def __reduce__(self) -> tuple:
        # `views` holds addresses, which are invalid in another process, so it is rebuilt.
        if isinstance(self.storage, list):
            return FeatureMatrix.from_columns, (self.n_rows, self.storage, self.n_categories)
        if isinstance(self.storage, np.ndarray):
            return FeatureMatrix.from_array, (self.storage, self.column_indices)
        return FeatureMatrix.from_csr, (*self.storage, self.n_features)


def _as_readable(array: np.ndarray) -> np.ndarray:
    """Return `array` if kernels can read it in place, and otherwise a float64 copy."""
    return array if array.dtype in READABLE_DTYPES and array.flags.aligned else array.astype(np.float64)

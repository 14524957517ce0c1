"""Type aliases and protocols for the arguments that users pass."""

from collections.abc import Hashable, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias, Union

import numpy as np
import numpy.typing as npt

if TYPE_CHECKING:
    from collections.abc import Callable

    import pandas as pd
    import polars as pl
    import pyarrow as pa
    from scipy import sparse

# `Union` names optional libraries without importing them, and unlike a string it supports `| None`.
ArrayLike: TypeAlias = Union[npt.ArrayLike, "pd.Series", "pl.Series"]
"""One value per row: a list, an array or a series."""

Row: TypeAlias = Mapping[Any, object] | Sequence[object] | np.ndarray
"""One row: values by column name, or in the order of the training columns."""

TableLike: TypeAlias = Union[
    np.ndarray,
    "pd.DataFrame",
    "pl.DataFrame",
    "pl.LazyFrame",
    "pa.Table",
    "sparse.sparray",
    "sparse.spmatrix",
    Mapping[Any, ArrayLike],
    Sequence[Row],
]
"""Rows by columns: an array, a data frame, a sparse matrix, a dict of columns or a list of rows."""

TargetLike: TypeAlias = ArrayLike | TableLike
"""One or several target columns."""

Label: TypeAlias = Hashable
"""A class label as the user wrote it."""

ColumnKey: TypeAlias = str | int
"""A column's name or index."""

CategoricalFeatures: TypeAlias = Literal["auto"] | Sequence[ColumnKey] | np.ndarray | None
TextFeatures: TypeAlias = Literal["auto"] | Sequence[ColumnKey] | np.ndarray
ClassWeight: TypeAlias = Literal["balanced"] | Mapping[Any, float] | None
RandomState: TypeAlias = int | np.random.RandomState | np.random.Generator | None
FilePath: TypeAlias = str | PathLike[str]


class EstimatorLike(Protocol):
    """An estimator of any library with scikit-learn's interface."""

    fit: "Callable[..., Any]"
    predict: "Callable[..., Any]"
    get_params: "Callable[..., dict[str, Any]]"
    set_params: "Callable[..., Any]"

    def __getattr__(self, name: str) -> Any:
        """Optional methods and fitted attributes differ between libraries."""

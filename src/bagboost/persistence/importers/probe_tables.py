"""Conversion of probe rows to the containers and dtypes that each model accepts."""

from collections.abc import Sequence
from importlib.util import find_spec
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from bagboost.persistence.importers.parsed_model import InputColumns, ParsedModel
from bagboost.typing import TableLike

if TYPE_CHECKING:
    import pandas as pd


def decode_categories(rows: np.ndarray, columns: InputColumns) -> np.ndarray:
    """Return the probe `rows` with categories in place of their indices."""
    table = rows.astype(object) if columns.categories else rows
    for column, categories in columns.categories.items():
        values = np.fromiter([*_append_unseen_category(categories), np.nan], object)
        table[:, column] = values[_to_codes(rows[:, column])]
    for column in columns.truncated:
        table[1::3, column] += 0.75  # every third code is fractional
    return table


def build_original_input(rows: np.ndarray, table: np.ndarray, model: ParsedModel) -> TableLike:
    """Return the probe `rows` as a frame if the original was fitted on one, else as an array.

    `table` is the result of `decode_categories` for these rows.
    """
    if model.interface.requires_polars:
        return _build_polars_frame(rows, model.columns)
    was_fitted_on_frame = model.columns.names is not None or len(model.interface.category_dtype_columns) > 0
    if was_fitted_on_frame and find_spec("pandas") is not None:
        return _build_pandas_frame(rows, table, model)
    return _build_array(rows, table, model)


def _append_unseen_category(categories: Sequence[object]) -> list[object]:
    """Return `categories` followed by a value of the same type that is not among them."""
    magnitudes = [abs(float(category)) for category in categories if isinstance(category, Real)]
    if len(magnitudes) == len(categories):
        return [*categories, 2 * int(max(magnitudes, default=0)) + 2]
    return [*categories, f"unseen {max(map(str, categories), key=len)}"]


def _to_codes(indices: np.ndarray) -> np.ndarray:
    """Return `indices` as integers, with -1 for NaN."""
    return np.nan_to_num(indices, nan=-1).astype(np.intp)


def _build_array(rows: np.ndarray, table: np.ndarray, model: ParsedModel) -> np.ndarray:
    array = table.copy()
    for column in model.interface.category_dtype_columns:  # in an array, these columns hold category codes
        is_seen = rows[:, column] < len(model.columns.categories[column])
        array[:, column] = np.where(is_seen, rows[:, column], np.nan)
    return array if model.interface.accepts_object_dtype else array.astype(np.float64, copy=False)


def _build_pandas_frame(rows: np.ndarray, table: np.ndarray, model: ParsedModel) -> "pd.DataFrame":
    import pandas as pd

    interface = model.interface
    frame = pd.DataFrame(rows, columns=model.columns.names)
    for column, categories in model.columns.categories.items():
        if column in interface.category_dtype_columns:
            declared = (
                _append_unseen_category(categories) if interface.accepts_unseen_categories else categories
            )
            dtype = pd.CategoricalDtype(pd.Series(declared))  # a Series keeps the scalars' dtype
            values = pd.Categorical.from_codes(_to_codes(rows[:, column]), dtype=dtype)
        else:
            values = pd.Series(table[:, column], dtype=object if interface.accepts_object_dtype else float)
        frame.isetitem(column, values)
    return frame


def _build_polars_frame(rows: np.ndarray, columns: InputColumns) -> pl.DataFrame:
    frame = pl.DataFrame(rows, schema=columns.names, orient="row", nan_to_null=True)
    for column, categories in columns.categories.items():
        codes = frame.to_series(column).cast(pl.UInt32)
        names = list(map(str, categories))
        frame.replace_column(column, pl.Series(codes.name, names, pl.Enum(names)).gather(codes))
    return frame

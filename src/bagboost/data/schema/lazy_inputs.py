"""The two inputs of base estimators: encoded features for built-in ones, and a table for external ones."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from bagboost.data.containers.adapters import NativeTable, take_rows
from bagboost.data.containers.table_view import TableView
from bagboost.data.schema.input_signature import FRAME_LIBRARIES, InputSignature
from bagboost.data.schema.schema import Schema
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.typing import Row


class LazyInputs:
    """The same rows as a `FeatureMatrix` and as a table, each computed on first access."""

    def __init__(
        self, compute_matrix: Callable[[], FeatureMatrix], compute_table: Callable[[], NativeTable]
    ) -> None:
        self._compute_matrix = compute_matrix
        self._compute_table = compute_table

    @cached_property
    def matrix(self) -> FeatureMatrix:
        return self._compute_matrix()

    @cached_property
    def table(self) -> NativeTable:
        return self._compute_table()

    def take(self, rows: np.ndarray) -> "LazyInputs":
        return LazyInputs(lambda: self.matrix.take_rows(rows), lambda: take_rows(self.table, rows))


def align_columns(
    X: NativeTable, signature: InputSignature, schema: Schema, estimator_name: str
) -> NativeTable:
    """Return X with the column order and the frame library of the training table.

    As in `Schema.encode`, X may omit the columns that `schema` dropped.
    """
    if not signature.n_columns:
        return signature.align(X, estimator_name)
    table = TableView(X)
    if (
        signature.column_names is not None
        and table.column_names is not None
        and table.column_names != signature.column_names
    ):
        present_names = set(table.column_names)
        signature = signature.select_columns(
            [
                index
                for index, name in enumerate(signature.column_names)
                if name in present_names or name not in schema.set_aside
            ]
        )
    aligned = signature.align(table.native, estimator_name)
    was_named_frame = signature.column_names is not None and signature.library in FRAME_LIBRARIES
    if was_named_frame and table.library not in (signature.library, "scipy"):
        return signature.build_frame(TableView(aligned))
    return aligned


def make_single_row_table(row: Row, schema: Schema) -> NativeTable:
    """Wrap a row, by name or in the training order, in a list that `as_table` accepts."""
    if not hasattr(row, "keys"):
        return [list(row)]
    if schema.column_names is None:
        return [[row[index] for index in range(schema.n_columns)]]
    return [dict(row)]

"""A schema that grows with a stream.

No decision depends on a batch as a whole. A column's type is that of its first value, no column is dropped,
and categories are indexed in order of appearance, so the features do not depend on the batch sizes.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from bagboost.data.containers.column_names import (
    check_n_columns,
    format_column_label,
    match_column_names,
    reject_duplicate_names,
    resolve_column_indices,
)
from bagboost.data.containers.column_readers import read_series
from bagboost.data.containers.column_values import ColumnValues, DictionaryColumn
from bagboost.data.containers.large_integers import has_large_integers
from bagboost.data.containers.table_view import TableView
from bagboost.data.schema.column_encoders import (
    CategoricalEncoder,
    ColumnEncoder,
    DatetimeEncoder,
    NumericEncoder,
)
from bagboost.data.schema.column_filter import RETAINED
from bagboost.data.schema.schema import Schema
from bagboost.engine.jit.decorators import F64, kernel
from bagboost.online.stream.batch import LANES, EncodedBatch
from bagboost.online.stream.column_inference import (
    EMPTY_ENCODER,
    MAX_CATEGORIES,
    find_new_categories,
    infer_encoder,
    list_slot_suffixes,
    mask_leading_markers,
    warn_if_numeric_text,
)
from bagboost.online.stream.mutable_record import MutableRecord
from bagboost.typing import CategoricalFeatures, TableLike

_MAX_MAGNITUDE = 1e150  # larger values count as missing, because their squares would overflow a variance
_MAX_EXACT_INTEGER = 2**53


class _ColumnUpdate(NamedTuple):
    """The effect of one batch on one column."""

    encoder: ColumnEncoder
    values: ColumnValues
    new_slot_rows: list[int]  # the row that introduces each new slot
    starts_numeric: bool  # False if the column gets no numeric encoder from the first row of the batch


@dataclass(frozen=True)
class IncrementalSchema(MutableRecord):
    """A `Schema` with a slot for each category and calendar part, assigned in the order of the stream."""

    schema: Schema
    slot_columns: tuple[int, ...]  # the column of each slot
    categorical_columns: frozenset[int]  # from `categorical_features`
    is_all_numeric: bool  # the first row of the stream showed that there will never be a slot

    def __post_init__(self) -> None:
        expected = [
            column for column, encoder in enumerate(self.encoders) for _ in list_slot_suffixes(encoder)
        ]
        self._check_consistency(sorted(self.slot_columns) == expected, "slots")

    @classmethod
    def from_first_batch(cls, X: TableLike, categorical_features: CategoricalFeatures) -> Self:
        """Return the schema of the columns of `X`; `encode_training_batch` must still add its values."""
        table = _view_dense_table(X)
        n_columns = table.n_columns
        reject_duplicate_names(table.column_names or [], table.column_names or [])
        categorical_columns = frozenset(
            resolve_column_indices(categorical_features, table.column_names, n_columns)
        )
        is_all_numeric = not categorical_columns and _is_first_row_numeric(table)
        encoder = NumericEncoder() if is_all_numeric else EMPTY_ENCODER
        schema = Schema(table.column_names, [encoder], [0] * n_columns, [RETAINED] * n_columns)
        return cls(schema, (), categorical_columns, is_all_numeric)

    def encode_training_batch(
        self, X: TableLike, y: np.ndarray, n_classes: int, estimator_name: str, is_first_batch: bool
    ) -> tuple[Self, EncodedBatch]:
        """Return the schema with the new types and categories of `X`, or `self`, and the encoded rows."""
        table = _view_dense_table(X)
        columns = self._read_columns(table, estimator_name)
        if isinstance(columns, np.ndarray):
            return self, self._encode_columns(columns, table.n_rows, y, n_classes)

        is_string_array = table.library == "numpy" and table.native.dtype.kind in "UST"
        encoders = []
        new_slots = []
        starts_numeric = is_first_batch
        for column, values in enumerate(columns):
            update = self._update_column(column, values, is_string_array)
            encoders.append(update.encoder)
            columns[column] = update.values
            new_slots += [(row, column) for row in update.new_slot_rows]
            starts_numeric &= update.starts_numeric

        updated = self
        if encoders != self.encoders:
            encoder_indices = {encoder: index for index, encoder in enumerate(dict.fromkeys(encoders))}
            schema = replace(
                self.schema,
                encoders=list(encoder_indices),
                encoder_indices=[encoder_indices[encoder] for encoder in encoders],
            )
            updated = replace(
                self,
                schema=schema,
                slot_columns=(*self.slot_columns, *(column for _, column in sorted(new_slots))),
                is_all_numeric=self.is_all_numeric or starts_numeric,
            )
        return updated, updated._encode_columns(columns, table.n_rows, y, n_classes)

    def encode_table(self, X: TableLike, n_classes: int, estimator_name: str) -> EncodedBatch:
        """Encode rows for prediction. A category that the stream has not had yet is missing."""
        table = _view_dense_table(X)
        columns = self._read_columns(table, estimator_name)
        return self._encode_columns(columns, table.n_rows, np.empty(0, np.int32), n_classes)

    @property
    def n_columns(self) -> int:
        return len(self.encoders)

    @cached_property
    def encoders(self) -> list[ColumnEncoder]:
        """The encoder of each column."""
        return [self.schema.encoders[index] for index in self.schema.encoder_indices]

    @cached_property
    def calendar_slots(self) -> list[int]:
        """The slots of the calendar parts, whose values follow those of the columns in this order."""
        return [
            slot
            for slot, column in enumerate(self.slot_columns)
            if isinstance(self.encoders[column], DatetimeEncoder)
        ]

    @cached_property
    def feature_names(self) -> list[str]:
        """The name of each column, then of each slot."""
        names = [
            str(name) for name in self.schema.column_names or (f"x{index}" for index in range(self.n_columns))
        ]
        suffixes = [iter(list_slot_suffixes(encoder)) for encoder in self.encoders]
        return names + [names[column] + next(suffixes[column]) for column in self.slot_columns]

    @cached_property
    def _column_labels(self) -> list[str]:
        return [format_column_label(self.schema.column_names, column) for column in range(self.n_columns)]

    @cached_property
    def _slot_column_array(self) -> np.ndarray:
        return np.array(self.slot_columns, np.int32)

    @cached_property
    def _slots_by_code(self) -> dict[int, np.ndarray]:
        """For each column that has slots, the slot of each category code. Code 0 is missing."""
        return {
            column: np.append(-1, np.flatnonzero(self._slot_column_array == column)).astype(np.int32)
            for column in set(self.slot_columns)
        }

    @cached_property
    def _needs_no_conversion(self) -> bool:
        return all(encoder.is_identity for encoder in self.encoders)

    @cached_property
    def _has_booleans(self) -> bool:
        return any(encoder.kind == "boolean" for encoder in self.schema.encoders)

    def _update_column(self, column: int, values: ColumnValues, is_string_array: bool) -> _ColumnUpdate:
        """Infer the encoder of a column that has none yet, and add the new categories of `values`."""
        encoder = self.encoders[column]
        label = self._column_labels[column]
        is_declared_categorical = column in self.categorical_columns
        new_slot_rows = []
        starts_numeric = True
        if encoder == EMPTY_ENCODER:
            if isinstance(values, DictionaryColumn) and not is_declared_categorical:
                values = mask_leading_markers(values)
            is_missing = values.get_missing_mask()
            if is_missing.all():
                return _ColumnUpdate(encoder, values, [], starts_numeric=False)
            first_row = int(is_missing.argmin())
            if not is_declared_categorical:
                encoder = infer_encoder(values, first_row, label, is_string_array)
            starts_numeric = first_row == 0 and isinstance(encoder, NumericEncoder)
            new_slot_rows = [first_row] * len(list_slot_suffixes(encoder))
        if isinstance(encoder, CategoricalEncoder) and (first_rows := find_new_categories(values, encoder)):
            encoder = CategoricalEncoder((*encoder.categories, *first_rows))
            new_slot_rows += first_rows.values()
            if len(encoder.categories) == MAX_CATEGORIES and not is_declared_categorical:
                warn_if_numeric_text(encoder.categories, label)
        return _ColumnUpdate(encoder, values, new_slot_rows, starts_numeric)

    def _read_columns(self, table: TableView, estimator_name: str) -> np.ndarray | list[ColumnValues]:
        """Return the columns in the order of the stream; as one array if they need no conversion."""
        names = self.schema.column_names
        if table.column_names is not None and names is not None and table.column_names != names:
            indices = match_column_names(names, set(names), table.column_names, estimator_name)
        else:
            check_n_columns(table.n_columns, self.n_columns, estimator_name)
            if self._needs_no_conversion:
                array = _to_numeric_array(table, self._has_booleans)
                if array is not None:
                    return array
            indices = list(range(self.n_columns))
        labeled_series = zip(table.get_columns(indices), self._column_labels, strict=True)
        return [read_series(series, label) for series, label in labeled_series]

    def _encode_columns(
        self, columns: np.ndarray | list[ColumnValues], n_rows: int, y: np.ndarray, n_classes: int
    ) -> EncodedBatch:
        n_columns = self.n_columns
        n_vectors = (n_columns + len(self.calendar_slots) + LANES - 1) // LANES
        has_categories = len(self.slot_columns) > len(self.calendar_slots)
        values = np.full((n_rows, n_vectors * LANES), np.nan)
        slots = np.full((n_rows, n_columns if has_categories else 0), -1, np.int32)
        if isinstance(columns, np.ndarray):
            values[:, :n_columns] = columns
        else:
            self._write_columns(columns, values, slots)
        _mask_extreme_values(values.ravel())
        return EncodedBatch(values, slots, self._slot_column_array, y, n_classes)

    def _write_columns(self, columns: list[ColumnValues], values: np.ndarray, slots: np.ndarray) -> None:
        """Encode each column into `slots` if it is categorical, and into `values` otherwise."""
        for column, encoder in enumerate(self.encoders):
            if encoder == EMPTY_ENCODER:
                continue
            feature, *calendar_parts = encoder.encode(columns[column], self._column_labels[column], {})
            if isinstance(encoder, CategoricalEncoder):
                slots[:, column] = self._slots_by_code[column].take(feature)
                continue
            values[:, column] = feature
            if calendar_parts:
                start = self.n_columns + self.calendar_slots.index(self.slot_columns.index(column))
                values[:, start : start + len(calendar_parts)] = np.column_stack(calendar_parts)


def _view_dense_table(X: TableLike) -> TableView:
    table = TableView(X)
    if table.library == "scipy":
        raise TypeError("The online estimators take no sparse input; pass each batch as X.toarray().")
    return table


def _get_pandas_dtype_kinds(table: TableView) -> set[str]:
    return {dtype.kind if isinstance(dtype, np.dtype) else "O" for dtype in set(table.native.dtypes.tolist())}


def _is_first_row_numeric(table: TableView) -> bool:
    """Whether every column gets the default `NumericEncoder`, decided without reading column by column."""
    if table.library == "pandas":
        if not _get_pandas_dtype_kinds(table) <= set("iuf"):
            return False
        return (np.abs(table.native.to_numpy()[0]) < _MAX_EXACT_INTEGER).all().item()
    return table.is_numeric_array and not has_large_integers(table.native[0])


def _to_numeric_array(table: TableView, has_booleans: bool) -> np.ndarray | None:
    """Return the table as one numeric array, or None if its columns must be read separately."""
    X = table.native
    if table.library == "polars" and all(dtype.is_float() for dtype in X.dtypes):
        return X.to_numpy()
    if table.library == "pandas":
        # Listing the dtypes takes longer than converting, but booleans among numbers would become objects.
        needs_cast = has_booleans and _get_pandas_dtype_kinds(table) <= set("biuf")
        array = X.to_numpy(np.float64 if needs_cast else None)
        return array if array.dtype.kind in "biuf" else None
    return X if table.is_numeric_array else None


@kernel
def _mask_extreme_values(values: F64) -> None:
    for index in range(len(values)):
        values[index] = np.nan if abs(values[index]) > _MAX_MAGNITUDE else values[index]

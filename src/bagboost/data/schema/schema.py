"""`Schema`: the columns of the training table, and the encoding of later tables as the same features."""

import struct
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from bagboost.data.containers import sparse
from bagboost.data.containers.adapters import NativeTable
from bagboost.data.containers.column_names import (
    ColumnName,
    check_n_columns,
    find_column_index,
    format_column_label,
    format_examples,
    match_column_names,
    normalize_column_name,
)
from bagboost.data.containers.column_readers import read_series
from bagboost.data.containers.column_values import ColumnValues
from bagboost.data.containers.object_parsing import Category, get_category_sort_key
from bagboost.data.containers.table_view import TableView
from bagboost.data.parsing.formats import TextFormat
from bagboost.data.schema.column_encoders import CategoricalEncoder, ColumnEncoder, UnseenCategories
from bagboost.data.schema.column_filter import CONSTANT, EMPTY, IDENTIFIER, RETAINED, ROW_INDEX, find_retained
from bagboost.data.schema.integer_code_encoder import IntegerCodeEncoder
from bagboost.data.schema.table_inference import infer_table
from bagboost.data.text.encoder import TextEncoder
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.parallel.collective import partition_op
from bagboost.exceptions import EmptyColumnWarning, UnseenCategoryWarning, find_stack_level
from bagboost.typing import Row

_DROP_REASONS = {
    CONSTANT: "constant",
    EMPTY: "empty",
    IDENTIFIER: "identifier: text that differs on nearly every row",
    ROW_INDEX: "row index: the unnamed first column that DataFrame.to_csv writes",
}
_BUILTIN_NUMBER_TYPES = frozenset((float, int))
_MAX_REPORTED_COLUMNS = 5
_MAX_REPORTED_CATEGORIES = 3


class Column(NamedTuple):
    """The description of one training column.

    Attributes
    ----------
    name : hashable
        The column name, or its index if the table had no names.
    kind : {"number", "boolean", "category", "ordered", "date", "time", "duration", "text"}
        The inferred type. "date" includes timestamps; "time" is a time of day.
    n_categories : int
        The number of categories of a "category" or "ordered" column, or of repeated labels in a "text"
        column; otherwise 0.
    set_aside : str or None
        The reason why the column was dropped, or None if the model uses it.
    """

    name: ColumnName
    kind: str
    n_categories: int
    set_aside: str | None


class _RetainedColumn(NamedTuple):
    """What encoding needs of one column, precomputed for the one-row path."""

    key: ColumnName  # the name, or the index if the table had no names
    label: str
    encoder: ColumnEncoder
    is_identity: bool


@dataclass(frozen=True)
class Schema:
    """The columns of a training table and their encoding as features. Create one with `Schema.infer`.

    Attributes
    ----------
    column_names : list or None
        None if the table had no column names.
    encoders : list of ColumnEncoder
        The distinct encoders. Columns share them, so that the schema of a very wide table is small.
    encoder_indices : list of int
        For each column, its index in `encoders`.
    column_status : list of int
        For each column, `RETAINED` or the reason for dropping it, as defined in `column_filter`.
    has_missing : list of bool or None
        For each column, whether it had a missing value in training. None if unknown.

    Examples
    --------
    >>> schema, features = Schema.infer({"age": [31, 45], "town": ["Bonn", "Ulm"], "year": [2024, 2024]})
    >>> schema.feature_names, schema.set_aside
    (['age', 'town'], {'year': 'constant'})
    >>> schema.encode_one({"town": "Ulm", "age": 50}).tolist()
    [50.0, 2.0]
    """

    column_names: list[ColumnName] | None
    encoders: list[ColumnEncoder]
    encoder_indices: list[int]
    column_status: list[int]
    has_missing: list[bool] | None = None

    def __post_init__(self) -> None:
        if inconsistency := self._find_inconsistency():
            raise ValueError(f"The schema is inconsistent: {inconsistency}.")

    def __reduce__(self) -> tuple[type["Schema"], tuple[object, ...]]:
        # Omit the cached properties, some of which cannot be pickled.
        return Schema, (
            self.column_names,
            self.encoders,
            self.encoder_indices,
            self.column_status,
            self.has_missing,
        )

    @classmethod
    def infer(
        cls, X: NativeTable, categorical_features: object = "auto", text_features: object = "auto"
    ) -> tuple["Schema", FeatureMatrix]:
        """Infer the column types of X, drop the uninformative columns, and encode the others.

        Parameters
        ----------
        X : table-like or PartitionedData
            The training table. Text is parsed as in a file.
        categorical_features : "auto", None, or a list of names, indices or booleans, default="auto"
            Columns to treat as categorical, in addition to those with a categorical dtype.
        text_features : "auto", or a list of names, indices or booleans, default="auto"
            Columns to treat as free text, in addition to those that are detected.

        Returns
        -------
        schema : Schema
        features : FeatureMatrix
            If X is `PartitionedData`, a handle to the features of each partition.
        """
        table = infer_table(X, categorical_features, text_features)
        schema = cls(
            table.column_names, table.encoders, table.encoder_indices, table.column_status, table.has_missing
        )
        return schema, table.features

    def encode(self, X: NativeTable, estimator_name: str = "the model") -> FeatureMatrix:
        """Encode X, matching columns by name if both tables have names and otherwise by index."""
        table = TableView(X)
        if table.column_names is not None and self.column_names is not None:
            column_indices = self._match_columns(table.column_names, estimator_name)
            if self._is_identity and (array := table.to_small_array()) is not None:
                return self._view_numeric_array(array, np.array(column_indices, np.intp))
        else:
            check_n_columns(table.n_columns, self.n_columns, estimator_name)
            if table.is_numeric_array and self._is_identity:
                return self._view_numeric_array(table.native, self._retained_indices)
            if table.library == "scipy":
                return self._encode_sparse(table.native, estimator_name)
            column_indices = self._retained_indices.tolist()
        unseen: UnseenCategories = {}
        features = []
        empty_indices = []
        for index, series in enumerate(table.get_columns(column_indices)):
            _, label, encoder, _ = self._retained_columns[index]
            column_features = encoder.encode(read_series(series, label), label, unseen)
            features += column_features
            can_be_empty = table.n_rows > 1 and label not in unseen
            if can_be_empty and _is_all_missing(column_features[0], encoder.has_category_codes):
                empty_indices.append(index)
        self._warn_empty_columns(empty_indices)
        _warn_unseen_categories(unseen)
        return FeatureMatrix.from_columns(table.n_rows, features, self.category_counts)

    def encode_one(self, row: Row) -> np.ndarray:
        """Encode one row, by name or in the training order, as float64. The result equals `encode`'s."""
        if isinstance(row, np.ndarray) and row.ndim != 1:
            raise ValueError(f"Expected one row, but got an array of shape {row.shape}.")
        if hasattr(row, "keys"):  # a mapping or a pandas Series
            cells = self._get_cells_by_name(row)
        else:
            check_n_columns(len(row), self.n_columns, "the model")
            if type(row) is np.ndarray and row.dtype.kind in "biuf" and self._is_identity:
                return row[self._retained_indices].astype(np.float64, copy=False)
            cells = [row[index] for index in self._retained_indices.tolist()]
        if self._is_identity and _BUILTIN_NUMBER_TYPES.issuperset(map(type, cells)):
            return np.frombuffer(self._pack_floats(*cells))  # twice as fast as np.array(cells)
        unseen: UnseenCategories = {}
        features = []
        for (_, label, encoder, is_identity), cell in zip(self._retained_columns, cells, strict=True):
            if is_identity and type(cell) in _BUILTIN_NUMBER_TYPES:
                features.append(cell)
            else:
                features += encoder.encode_one(cell, label, unseen)
        _warn_unseen_categories(unseen)
        return np.array(features, np.float64)

    def copy_with_formats(self, formats: Mapping[str, TextFormat]) -> "Schema":
        """Return a copy that parses the text of numeric and date columns in `formats`, by column name."""
        return self.copy_with_encoders(
            {
                index: self.get_encoder(index).copy_with_format(formats[key])
                for index, key in enumerate(self._keys)
                if key in formats
            }
        )

    def find_new_categories(self, X: NativeTable, estimator_name: str) -> dict[int, list[Category]]:
        """Return the categories of X that have no code, by column index. Ordered columns are not searched."""
        table = TableView(X)
        if table.column_names is not None and self.column_names is not None:
            table_indices = self._match_columns(table.column_names, estimator_name)
        else:
            check_n_columns(table.n_columns, self.n_columns, estimator_name)
            table_indices = self._retained_indices.tolist()
        new_categories: dict[int, list[Category]] = {}
        if table.library == "scipy":  # `encode` rejects it if there are categories
            return new_categories
        for index, table_index, (_, label, encoder, _) in zip(
            self._retained_indices.tolist(), table_indices, self._retained_columns, strict=True
        ):
            if isinstance(encoder, CategoricalEncoder) and encoder.has_category_codes:
                unseen: UnseenCategories = {}
                encoder.encode(read_series(table.get_columns([table_index])[0], label), label, unseen)
                if label in unseen:
                    new_categories[index] = list(unseen[label])
            elif isinstance(encoder, IntegerCodeEncoder):
                values = read_series(table.get_columns([table_index])[0], label)
                if new_values := encoder.find_new_categories(values, label):
                    new_categories[index] = list(new_values)
        return new_categories

    def append_categories(self, new_categories: Mapping[int, Iterable[Category]]) -> "Schema":
        """Return a copy in which the results of `find_new_categories` get codes after the existing ones."""
        encoders = {}
        for index, categories in new_categories.items():
            encoder = self.get_encoder(index)
            assert isinstance(encoder, CategoricalEncoder | IntegerCodeEncoder)
            sorted_categories = sorted(set(categories), key=get_category_sort_key)
            encoders[index] = replace(encoder, categories=(*encoder.categories, *sorted_categories))
        return self.copy_with_encoders(encoders)

    def copy_with_encoders(self, encoders: Mapping[int, ColumnEncoder]) -> "Schema":
        """Return a copy in which `encoders` replace those of their columns, by column index."""
        distinct_encoders: dict[ColumnEncoder, int] = {}
        encoder_indices = []
        for index in range(self.n_columns):
            encoder = encoders.get(index) or self.get_encoder(index)
            encoder_indices.append(distinct_encoders.setdefault(encoder, len(distinct_encoders)))
        return replace(self, encoders=list(distinct_encoders), encoder_indices=encoder_indices)

    def read_column(self, X: NativeTable, column_index: int) -> ColumnValues:
        """Return the values of a retained column in X, which is matched as in `encode`."""
        table = TableView(X)
        retained_index = int(np.searchsorted(self._retained_indices, column_index))
        if table.column_names is not None and self.column_names is not None:
            column_index = self._match_columns(table.column_names, "the model")[retained_index]
        return read_series(table.get_columns([column_index])[0], self._retained_columns[retained_index].label)

    def get_encoder(self, column_index: int) -> ColumnEncoder:
        return self.encoders[self.encoder_indices[column_index]]

    def get_column_index(self, name_or_index: object, parameter: str) -> int:
        """Return the index of a column; a name takes precedence. Errors cite `parameter`."""
        return find_column_index(name_or_index, parameter, self._indices_by_name, self.n_columns)

    @property
    def n_columns(self) -> int:
        return len(self.column_status)

    @cached_property
    def source_columns(self) -> np.ndarray:
        """For each feature, the index of its input column."""
        feature_counts = np.array([encoder.n_features_out for encoder in self.encoders])
        return np.repeat(self._retained_indices, feature_counts[self._retained_encoder_indices])

    @cached_property
    def category_counts(self) -> np.ndarray:
        """For each feature, its number of categories; 0 for a numeric feature."""
        counts_by_encoder = [encoder.feature_category_counts for encoder in self.encoders]
        counts_by_column = map(counts_by_encoder.__getitem__, self._retained_encoder_indices.tolist())
        return np.fromiter(chain.from_iterable(counts_by_column), np.int32)

    @cached_property
    def feature_names(self) -> list[str]:
        """The feature names, such as "price" or "date.month". Unnamed columns are "x0", "x1" and so on."""
        feature_names = []
        for column in self._retained_columns:
            column_name = f"x{column.key}" if self.column_names is None else str(column.key)
            feature_names += column.encoder.get_feature_names(column_name)
        return feature_names

    @cached_property
    def set_aside(self) -> dict[ColumnName, str]:
        """The reason for dropping each unused column, by name or else by index."""
        return {
            key: _DROP_REASONS.get(status) or f"duplicate of {format_column_label(self.column_names, status)}"
            for key, status in zip(self._keys, self.column_status, strict=True)
            if status != RETAINED
        }

    @cached_property
    def columns(self) -> list[Column]:
        """The description of each input column."""
        columns = []
        for index, key in enumerate(self._keys):
            encoder = self.get_encoder(index)
            kind = "text" if self.column_status[index] == IDENTIFIER else encoder.kind
            columns.append(Column(key, kind, encoder.n_categories, self.set_aside.get(key)))
        return columns

    @cached_property
    def text_encoders(self) -> dict[int, TextEncoder]:
        """The encoders of the retained free-text columns, by column index."""
        if not any(isinstance(encoder, TextEncoder) for encoder in self.encoders):
            return {}
        encoders = {index: self.get_encoder(index) for index in self._retained_indices.tolist()}
        return {index: encoder for index, encoder in encoders.items() if isinstance(encoder, TextEncoder)}

    @cached_property
    def _keys(self) -> Sequence[ColumnName]:
        return range(self.n_columns) if self.column_names is None else self.column_names

    @cached_property
    def _indices_by_name(self) -> dict[ColumnName, int]:
        return {name: index for index, name in enumerate(self.column_names or ())}

    @cached_property
    def _retained_indices(self) -> np.ndarray:
        return find_retained(self.column_status)

    @cached_property
    def _retained_encoder_indices(self) -> np.ndarray:
        return np.array(self.encoder_indices)[self._retained_indices]

    @cached_property
    def _retained_columns(self) -> list[_RetainedColumn]:
        columns = []
        for index in self._retained_indices.tolist():
            encoder = self.get_encoder(index)
            label = format_column_label(self.column_names, index)
            columns.append(_RetainedColumn(self._keys[index], label, encoder, encoder.is_identity))
        return columns

    @cached_property
    def _is_identity(self) -> bool:
        return all(self.encoders[index].is_identity for index in set(self._retained_encoder_indices.tolist()))

    @cached_property
    def _pack_floats(self) -> Callable[..., bytes]:
        return struct.Struct(f"{len(self._retained_indices)}d").pack

    @cached_property
    def _get_retained_cells(self) -> Callable[[dict[ColumnName, object]], Sequence[object]]:
        keys = [column.key for column in self._retained_columns]
        # itemgetter returns a tuple only for two or more keys.
        return itemgetter(*keys) if len(keys) > 1 else partial(_get_items, keys)

    def _find_inconsistency(self) -> str | None:
        """Validate the fields, which may come from a corrupt model file."""
        encoder_indices = np.array(self.encoder_indices)
        status = np.array(self.column_status)
        if status.dtype.kind != "i" or status.ndim != 1:
            return "column_status must be a non-empty list of integers"
        n_columns = len(status)
        if ((status < ROW_INDEX) | (status >= n_columns) | (status == np.arange(n_columns))).any():
            return "each entry of column_status must be a status code or the index of another column"
        if encoder_indices.dtype.kind != "i" or encoder_indices.shape != status.shape:
            return f"encoder_indices must be a list of {n_columns} integers"
        if encoder_indices.min() < 0 or encoder_indices.max() >= len(self.encoders):
            return f"encoder_indices must be in range({len(self.encoders)})"
        if not all(isinstance(encoder, ColumnEncoder) for encoder in self.encoders):
            return "encoders must be a list of ColumnEncoder"
        if (
            self.column_names is not None
            and not len(self.column_names) == len(set(self.column_names)) == n_columns
        ):
            return f"column_names must be a list of {n_columns} distinct names"
        if self.has_missing is not None and len(self.has_missing) != n_columns:
            return f"has_missing must have {n_columns} entries; got {len(self.has_missing)}"
        return None

    def _match_columns(self, names: list[ColumnName], estimator_name: str) -> list[int]:
        """Return the index in `names` of each retained column."""
        if names == self.column_names:
            return self._retained_indices.tolist()
        required_names = [column.key for column in self._retained_columns]
        return match_column_names(required_names, self._indices_by_name, names, estimator_name)

    def _get_cells_by_name(self, row: Any) -> Sequence[object]:
        if type(row) is dict:  # a subclass, such as defaultdict, might not raise for a missing key
            try:
                return self._get_retained_cells(row)
            except KeyError:
                pass
        keys = list(row.keys())
        if self.column_names is None and set(keys).isdisjoint(self._keys):
            raise ValueError("The model was fitted without column names; pass the row as a list, in order.")
        indices = self._match_columns(list(map(normalize_column_name, keys)), "the model")
        return [row[keys[index]] for index in indices]

    def _view_numeric_array(self, array: np.ndarray, column_indices: np.ndarray) -> FeatureMatrix:
        # Only a column that is missing in the first row can be empty.
        if len(array) > 1 and array.dtype.kind == "f" and np.isnan(array[0]).any():
            candidates = np.flatnonzero(np.isnan(array[0, column_indices])).tolist()
            self._warn_empty_columns(
                [index for index in candidates if _is_all_missing(array[:, column_indices[index]], False)]
            )
        return FeatureMatrix.from_array(array, column_indices)

    def _encode_sparse(self, X: sparse.SparseMatrix, estimator_name: str) -> FeatureMatrix:
        origins = {}
        if not self._is_identity:
            for index, column in zip(self._retained_indices.tolist(), self._retained_columns, strict=True):
                origin = column.encoder.sparse_origin
                if origin is None:
                    raise ValueError(
                        f"X is sparse, but {estimator_name} read {column.label} as {column.encoder.kind}; "
                        "pass a dense table."
                    )
                if origin:
                    origins[index] = origin
        shifted = sparse.subtract_origins(sparse.to_canonical_csr(X), origins)
        return sparse.to_feature_matrix(shifted, self._retained_indices)

    def _warn_empty_columns(self, indices: list[int]) -> None:
        """Warn about those of `_retained_columns[indices]` that had no missing value in training."""
        if not indices or self.has_missing is None:
            return
        labels = [
            self._retained_columns[index].label
            for index in indices
            if not self.has_missing[self._retained_indices[index]]
        ]
        if labels:
            listing = ", ".join(labels[:_MAX_REPORTED_COLUMNS])
            if len(labels) > _MAX_REPORTED_COLUMNS:
                listing += " and others"
            message = f"Every value is missing in {listing}, which had no missing value in fit."
            warnings.warn(message, EmptyColumnWarning, stacklevel=find_stack_level())


@partition_op
def encode_partition(schema: Schema, X: NativeTable, estimator_name: str) -> FeatureMatrix:
    return schema.encode(X, estimator_name)


@partition_op
def find_partition_categories(
    schema: Schema, X: NativeTable, estimator_name: str
) -> dict[int, list[Category]]:
    return schema.find_new_categories(X, estimator_name)


def _is_all_missing(feature: np.ndarray, has_category_codes: bool) -> bool:
    """Test the leading values first, which is enough for nearly every column."""
    if has_category_codes:
        return not feature[0] and not feature.any()
    return bool(feature[0] != feature[0] and np.isnan(feature[:64]).all() and np.isnan(feature).all())


def _warn_unseen_categories(unseen: UnseenCategories) -> None:
    if not unseen:
        return
    reports = []
    for label, counts in unseen.items():
        # One more than is shown, so that format_examples appends an ellipsis.
        categories = [category for category, _ in counts.most_common(_MAX_REPORTED_CATEGORIES + 1)]
        examples = format_examples(categories, _MAX_REPORTED_CATEGORIES)
        reports.append(f"{label} in {counts.total():,} row(s) ({examples})")
    message = f"Categories not seen in fit were treated as missing: {'; '.join(reports)}."
    warnings.warn(message, UnseenCategoryWarning, stacklevel=find_stack_level())


def _get_items(keys: list[ColumnName], row: dict[ColumnName, object]) -> list[object]:
    return [row[key] for key in keys]

"""Infer the encoder and the status of every column of a training table, and encode the table."""

from typing import NamedTuple

import numpy as np

from bagboost.data.containers import sparse
from bagboost.data.containers.adapters import NativeSeries, NativeTable, as_table
from bagboost.data.containers.column_names import (
    ColumnName,
    format_column_label,
    reject_duplicate_names,
    resolve_column_indices,
)
from bagboost.data.containers.column_readers import has_categorical_dtype, read_series
from bagboost.data.containers.column_values import ColumnValues
from bagboost.data.containers.table_view import TableInfo, TableView, get_common_table_info
from bagboost.data.partitioned import PartitionedData
from bagboost.data.schema import column_filter
from bagboost.data.schema.column_encoders import CategoricalEncoder, ColumnEncoder, NumericEncoder
from bagboost.data.schema.type_inference import fit_column_encoder
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.parallel.collective import Collective, LocalCollective, partition_op

# The comparison group of all identity encoders, so that a boolean column can duplicate a numeric one.
_IDENTITY_GROUP = -1


class InferredTable(NamedTuple):
    """The fields of a `Schema`, and the features of the training table."""

    column_names: list[ColumnName] | None
    encoders: list[ColumnEncoder]
    encoder_indices: list[int]
    column_status: list[int]
    has_missing: list[bool]
    features: FeatureMatrix


class _InferredColumn(NamedTuple):
    encoder: ColumnEncoder
    features: list[np.ndarray]  # partitioned
    status: int | None  # None if `column_filter` decides


def infer_table(X: NativeTable, categorical_features: object, text_features: object) -> InferredTable:
    """Implement `Schema.infer` for a local table or `PartitionedData`."""
    if isinstance(X, PartitionedData):
        collective = X.collective
        table = X.handle
    else:
        table = as_table(X)
        collective = LocalCollective(TableView(table).n_rows)
    info = get_common_table_info(collective, table)
    reject_duplicate_names(info.column_names or [], info.column_names or [])
    categorical_indices = resolve_column_indices(categorical_features, info.column_names, info.n_columns)
    text_indices = resolve_column_indices(text_features, info.column_names, info.n_columns, "text_features")
    if shared_indices := text_indices & categorical_indices:
        label = format_column_label(info.column_names, min(shared_indices))
        raise ValueError(f"Both text_features and categorical_features list {label}; remove it from one.")
    if text_indices and (info.library == "scipy" or info.numeric_dtype is not None):
        raise ValueError("text_features lists a column, but X holds only numbers; pass the text itself.")
    if info.library == "scipy":
        if categorical_indices:
            raise ValueError(
                "categorical_features requires a dense table, but X is sparse; one-hot encode those columns."
            )
        return _infer_sparse(sparse.to_canonical_csr(as_table(table)))
    if info.numeric_dtype is not None and not categorical_indices:
        return _infer_numeric_array(collective, table, info.n_columns, info.numeric_dtype)
    return _infer_by_column(collective, table, info, categorical_indices, text_indices)


def _infer_numeric_array(
    collective: Collective, array: NativeTable, n_columns: int, dtype: np.dtype
) -> InferredTable:
    """All columns share one identity encoder, and the features are a view of the array."""
    encoder_indices = [0] * n_columns
    scans = collective.gather(column_filter.scan_array, array)
    status = column_filter.merge_scans(scans, encoder_indices).tolist()
    has_missing = np.any(collective.gather(_find_missing_in_array, array), axis=0).tolist()
    features = collective.map(_view_array, array, column_filter.find_retained(status))
    return InferredTable(
        None, [_create_identity_encoder(dtype)], encoder_indices, status, has_missing, features
    )


def _infer_sparse(X: sparse.SparseMatrix) -> InferredTable:
    n_columns = X.shape[1]
    origins = sparse.find_integer_origins(X)
    encoders: dict[ColumnEncoder, int] = {_create_identity_encoder(X.dtype): 0}
    encoder_indices = [0] * n_columns
    for index, origin in origins.items():
        encoder_indices[index] = encoders.setdefault(NumericEncoder(origin=origin), len(encoders))
    X = sparse.subtract_origins(X, origins)
    status = column_filter.scan_sparse(X, encoder_indices).tolist()
    has_missing = np.isin(np.arange(n_columns), X.indices[np.isnan(X.data)]).tolist()
    features = sparse.to_feature_matrix(X, column_filter.find_retained(status))
    return InferredTable(None, list(encoders), encoder_indices, status, has_missing, features)


def _infer_by_column(
    collective: Collective,
    table: NativeTable,
    info: TableInfo,
    categorical_indices: set[int],
    text_indices: set[int],
) -> InferredTable:
    series = collective.map(_list_series, table)
    is_dictionary = np.any(collective.gather(_find_categorical_dtypes, series), axis=0).tolist()
    columns = [
        _infer_column(
            collective,
            series,
            info.column_names,
            index,
            index in categorical_indices,
            index in text_indices,
            is_dictionary[index],
        )
        for index in range(info.n_columns)
    ]
    encoders: dict[ColumnEncoder, int] = {}
    encoder_indices = [encoders.setdefault(column.encoder, len(encoders)) for column in columns]
    status = _find_column_status(collective, columns, encoder_indices)

    has_codes = [column.encoder.has_category_codes for column in columns]
    missing_flags = collective.gather(
        _find_missing_in_columns, has_codes, *(column.features for column in columns)
    )
    has_missing = np.any(missing_flags, axis=0).tolist()

    retained = [columns[index] for index in column_filter.find_retained(status).tolist()]
    category_counts = [count for column in retained for count in column.encoder.feature_category_counts]
    features = collective.map(
        _view_columns,
        collective.row_indices,
        np.array(category_counts, np.int32),
        *(column.features for column in retained),
    )
    return InferredTable(info.column_names, list(encoders), encoder_indices, status, has_missing, features)


def _infer_column(
    collective: Collective,
    series: list[NativeSeries],
    names: list[ColumnName] | None,
    index: int,
    is_categorical: bool,
    is_text: bool,
    is_dictionary: bool,
) -> _InferredColumn:
    label = format_column_label(names, index)
    values = collective.map(_read_column_values, series, index, label)
    result = fit_column_encoder(
        collective, values, label, is_categorical=is_categorical, is_text=is_text, is_dictionary=is_dictionary
    )
    if result is None:
        placeholder = collective.map(_make_placeholder_features, collective.row_indices)
        return _InferredColumn(CategoricalEncoder(()), placeholder, column_filter.IDENTIFIER)
    encoder, features = result
    if isinstance(encoder, CategoricalEncoder) and not encoder.n_categories:
        return _InferredColumn(encoder, features, column_filter.EMPTY)
    if index == 0 and encoder == NumericEncoder() and _is_row_index(collective, names, features):
        # With its real values, a later column could be dropped as a duplicate of this dropped one.
        placeholder = collective.map(_make_placeholder_features, collective.row_indices)
        return _InferredColumn(encoder, placeholder, column_filter.ROW_INDEX)
    return _InferredColumn(encoder, features, None)


def _find_column_status(
    collective: Collective, columns: list[_InferredColumn], encoder_indices: list[int]
) -> list[int]:
    groups = [
        _IDENTITY_GROUP if column.encoder.is_identity else encoder_index
        for column, encoder_index in zip(columns, encoder_indices, strict=True)
    ]
    scans = collective.gather(column_filter.scan_columns, groups, *(column.features for column in columns))
    scanned_status = column_filter.merge_scans(scans, groups).tolist()
    return [
        status if column.status is None else column.status
        for column, status in zip(columns, scanned_status, strict=True)
    ]


def _is_row_index(collective: Collective, names: list[ColumnName] | None, features: list[np.ndarray]) -> bool:
    """Return whether the first column has integers, and the name that CSV readers give an empty header."""
    if names is None or len(names) < 2:
        return False
    is_unnamed = names[0] in ("", "Unnamed: 0") or (names[0] == "column_1" and "column_2" not in names)
    return is_unnamed and all(collective.gather(_has_integer_dtype, features))


def _create_identity_encoder(dtype: np.dtype) -> NumericEncoder:
    return NumericEncoder("boolean" if dtype.kind == "b" else "number")


@partition_op
def _list_series(X: NativeTable) -> list[NativeSeries]:
    table = TableView(X)
    return table.get_columns(list(range(table.n_columns)))


@partition_op
def _find_categorical_dtypes(series: list[NativeSeries]) -> list[bool]:
    return list(map(has_categorical_dtype, series))


@partition_op
def _read_column_values(series: list[NativeSeries], index: int, label: str) -> ColumnValues:
    return read_series(series[index], label)


@partition_op
def _has_integer_dtype(features: list[np.ndarray]) -> bool:
    return features[0].dtype.kind in "iu"


@partition_op
def _make_placeholder_features(rows: range) -> list[np.ndarray]:
    return [np.zeros(len(rows), np.uint8)]


@partition_op
def _find_missing_in_array(array: np.ndarray) -> np.ndarray:
    # The overall minimum is several times faster than the minimum by column.
    if array.dtype.kind == "f" and np.isnan(array.min()):
        return np.isnan(array.min(axis=0))
    return np.zeros(array.shape[1], bool)


@partition_op
def _find_missing_in_columns(has_category_codes: list[bool], *columns: list[np.ndarray]) -> list[bool]:
    minima = (features[0].min() for features in columns)
    return [
        bool(minimum == 0 if has_codes else np.isnan(minimum))
        for minimum, has_codes in zip(minima, has_category_codes, strict=True)
    ]


@partition_op
def _view_array(array: np.ndarray, column_indices: np.ndarray) -> FeatureMatrix:
    return FeatureMatrix.from_array(array, column_indices)


@partition_op
def _view_columns(rows: range, category_counts: np.ndarray, *columns: list[np.ndarray]) -> FeatureMatrix:
    features = [feature for column_features in columns for feature in column_features]
    return FeatureMatrix.from_columns(len(rows), features, category_counts)

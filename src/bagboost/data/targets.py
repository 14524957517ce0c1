"""Encode class labels as codes, and regression targets as float64.

`argument` is the name under which the caller passed `y`, for error messages.
"""

import warnings
import zlib
from collections.abc import Hashable, Iterable

import numpy as np

from bagboost.data.array_checks import (
    Factorization,
    extract_single_column,
    factorize_column,
    merge_partition_codes,
    read_complete_column,
    read_finite_numbers,
    reject_infinite,
    split_columns,
)
from bagboost.data.containers.adapters import as_table, get_shape, take_columns
from bagboost.data.containers.column_names import format_examples
from bagboost.data.containers.column_values import NumericColumn
from bagboost.data.containers.object_parsing import parse_number, read_objects, to_category
from bagboost.data.containers.table_view import TableView
from bagboost.data.partitioned import PartitionedData
from bagboost.engine.parallel.collective import Collective, Partitioned, partition_op
from bagboost.exceptions import RowError, find_stack_level

UNKNOWN_CLASS = -1
_MAX_FORMATTED_CLASSES = 11  # one more than `format_examples` lists, so that it marks the truncation


def encode_classes(y: object, n_rows: int) -> Factorization:
    """Return the sorted classes, in the type of the labels, and each row's int32 index among them."""
    classes, codes = _read_labels(y, n_rows, "y")
    if classes.dtype.kind == "f" and (is_fractional := classes != np.floor(classes)).any():
        row = int(is_fractional[codes].argmax())
        raise RowError(
            f"Unknown label type: continuous. y holds {classes[codes[row]]} in ",
            row,
            "; use a regressor to predict a quantity, or pass the labels as text.",
        )
    return classes, codes


def encode_known_classes(y: object, classes: np.ndarray, n_rows: int, argument: str = "y_val") -> np.ndarray:
    """Return each row's int32 index among `classes`, and reject any other label."""
    labels, codes = _read_labels(y, n_rows, argument)
    class_indices = find_class_indices(labels, classes)
    is_unknown = class_indices == UNKNOWN_CLASS
    if is_unknown.any():
        row = int(is_unknown[codes].argmax())
        raise RowError(
            f"{argument} holds the label {to_category(labels[codes[row]])!r} in ",
            row,
            f", which is not one of the model's classes ({format_classes(classes)}); drop such rows or "
            "correct the label.",
        )
    return class_indices[codes]


def encode_numeric_targets(y: object, n_rows: int, argument: str = "y") -> np.ndarray:
    """Return finite float64 targets in the shape of `y`. The result may share its memory: do not write."""
    _reject_none(y, argument)
    columns, is_1d = split_columns(y, n_rows, argument)
    if is_1d:
        return read_finite_numbers(columns[0], argument)
    return np.column_stack(
        [read_finite_numbers(column, f"{argument} (column {index})") for index, column in enumerate(columns)]
    )


def encode_partitioned_classes(y: PartitionedData) -> tuple[np.ndarray, Partitioned[np.ndarray]]:
    """Return the classes of all partitions, and each row's index among them."""
    collective = y.collective
    classes = y.shared_schema
    if classes is not None:
        return classes, collective.map(encode_shared_classes, y.handle, classes, collective.row_indices)
    factorization = collective.map(encode_local_classes, y.handle, collective.row_indices)
    return merge_partition_codes(collective, factorization, "y")


def encode_partitioned_targets(y: PartitionedData) -> tuple[tuple[int, ...], Partitioned[np.ndarray]]:
    """Return the shape of one row's target, and the float64 targets."""
    targets = y.collective.map(encode_local_targets, y.handle, y.collective.row_indices)
    n_columns = int(y.collective.reduce_max(count_target_columns, targets)[0])
    row_shape = (n_columns,) if n_columns else ()
    return row_shape, targets


@partition_op
def encode_shared_classes(y: object, classes: np.ndarray, rows: range) -> np.ndarray:
    return encode_known_classes(y, classes, len(rows), "y")


@partition_op
def encode_local_classes(y: object, rows: range) -> Factorization:
    return encode_classes(y, len(rows))


@partition_op
def encode_local_targets(y: object, rows: range) -> np.ndarray:
    return encode_numeric_targets(y, len(rows))


@partition_op
def count_target_columns(targets: np.ndarray) -> int:
    """Return 0 if `targets` is one-dimensional."""
    return sum(targets.shape[1:])


def get_target_names(y: object) -> list[Hashable] | None:
    """Return the column names of `y` if it is a frame of several distinctly named columns, else None."""
    if isinstance(y, PartitionedData):
        return None
    table = as_table(y)
    shape = get_shape(table)
    if len(shape) != 2 or shape[1] < 2:
        return None
    names = TableView(table).column_names
    return names if names and len(set(names)) == len(names) else None


def align_target_columns(y: object, target_names: list[Hashable] | None, argument: str) -> object:
    """Select the columns `target_names` of a frame `y`, in that order. Arrays are matched by position."""
    if target_names is None or y is None:
        return y
    names = get_target_names(y)
    if names is None or names == target_names:
        return y
    if missing_names := [name for name in target_names if name not in names]:
        raise ValueError(
            f"{argument} lacks the target column(s) {format_examples(missing_names)} that the model was "
            f"fitted with; it has {format_examples(names)}. Rename its columns, or pass "
            f"{argument}.to_numpy() to match them by position."
        )
    return take_columns(y, [names.index(name) for name in target_names])


def compare_labels(y: object, predictions: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return whether each row's label equals its prediction; False for a label outside `classes`."""
    labels, codes = encode_classes(y, len(predictions))
    class_indices = find_class_indices(labels, classes)
    is_known = class_indices != UNKNOWN_CLASS
    is_same_type = isinstance(to_category(labels[0]), str) == isinstance(to_category(classes[0]), str)
    if not is_known.any() and not is_same_type:
        raise ValueError(
            f"y holds the labels {format_classes(labels)}, but the model's classes are "
            f"{format_classes(classes)}; pass labels of the same type as in fit."
        )
    return is_known[codes] & (classes[class_indices[codes]] == predictions)


def find_class_indices(labels: Iterable[object], classes: np.ndarray) -> np.ndarray:
    """Return each label's index in `classes`, or `UNKNOWN_CLASS`. The string "1" matches the class 1."""
    index_by_class: dict[object, int] = {to_category(label): index for index, label in enumerate(classes)}
    class_indices = [
        index_by_class.get(to_category(label), index_by_class.get(parse_number(label), UNKNOWN_CLASS))
        for label in labels
    ]
    return np.array(class_indices, np.int32)


def get_class_index(label: object, classes: np.ndarray, parameter: str) -> int:
    """Return the index in `classes` of `label`, the value of `parameter`."""
    class_index = int(find_class_indices([label], classes)[0])
    if class_index == UNKNOWN_CLASS:
        raise ValueError(
            f"{parameter} is {label!r}, which is not one of the classes: {format_classes(classes)}."
        )
    return class_index


def format_classes(classes: np.ndarray) -> str:
    """List the first classes for an error message."""
    return format_examples([to_category(label) for label in classes[:_MAX_FORMATTED_CLASSES]])


def compute_target_checksum(
    y: Partitioned[np.ndarray], collective: Collective | None = None, n_classes: int = 0
) -> int:
    """Return a checksum of class codes or float64 targets that is independent of the row order.

    Partitioned codes require `n_classes`. Model files store the result, so its definition must not change.
    """
    collective = collective or Collective.from_rows(len(y))
    totals = np.asarray(collective.reduce_sum(compute_target_totals, y, n_classes))
    is_classification = len(totals) > 1
    summary = np.trim_zeros(totals[1:], "b").tolist() if is_classification else int(totals.view(np.uint64)[0])
    return zlib.crc32(str(summary).encode(), collective.n_rows)


@partition_op
def compute_target_totals(y: np.ndarray, n_classes: int) -> np.ndarray:
    """Return the wrapping sum of the bit patterns of floats, or the count of each code starting at -1."""
    if y.dtype.kind == "f":
        return np.ascontiguousarray(y).view(np.int64).sum().reshape(1)
    return np.bincount(np.add(y, 1, dtype=np.intp), minlength=n_classes + 2)


def _read_labels(y: object, n_rows: int, argument: str) -> Factorization:
    _reject_none(y, argument)
    column, is_1d = extract_single_column(y, n_rows, argument)
    if not is_1d:
        from sklearn.exceptions import DataConversionWarning

        warnings.warn(
            "A column-vector y was passed when a 1d array was expected. Pass it with shape (n_samples,).",
            DataConversionWarning,
            stacklevel=find_stack_level(),
        )
    labels, codes = factorize_column(read_complete_column(column, argument))
    if isinstance(column, np.ndarray) and column.dtype.kind in "US":
        return labels.astype(column.dtype), codes
    if labels.dtype == object:
        values = read_objects(labels.tolist(), argument)
        if isinstance(values, NumericColumn) and not values.exact_values:
            labels = values.data
    if labels.dtype.kind == "f" and np.isinf(labels).any():
        reject_infinite(labels[codes], argument)
    return labels, codes


def _reject_none(y: object, argument: str) -> None:
    if y is None:
        raise ValueError(
            f"This estimator requires {argument} to be passed, but the target {argument} is None."
        )

"""Validation and conversion of the target, weight, group and time columns.

Errors cite the file's column names and row numbers; `row_numbers` holds the number of each value's row.
"""

import warnings
from collections.abc import Mapping

import numpy as np
import polars as pl
from sklearn.base import is_classifier

from bagboost.cli.arguments import TaskName
from bagboost.data.containers.declared_categories import restore_values
from bagboost.data.targets import find_class_indices, format_classes
from bagboost.exceptions import TableWarning, find_stack_level
from bagboost.io.formats.raw_table import normalize_spelling
from bagboost.typing import EstimatorLike

MAX_CLASSES = 1000
_MAX_INFERRED_CLASSES = 10
_MAX_LISTED_ROWS = 5
_MAX_EXACT_INTEGER = 2**53  # in float64


def convert_target(y: pl.Series, row_numbers: pl.Series, task: TaskName | None) -> tuple[TaskName, pl.Series]:
    """Return the task, inferred if `task` is None, and `y` as class labels or floats."""
    task = task or _infer_task(y)
    y = restore_values(y)
    if task == "classification":
        return task, _to_class_labels(y)
    return task, _to_regression_target(y, row_numbers)


def encode_target(model: EstimatorLike, y: pl.Series, row_numbers: pl.Series) -> np.ndarray:
    """Return `y` as indices into `model.classes_`, or as floats for a regressor."""
    check_no_missing_values(y, row_numbers, "target")
    if not is_classifier(model):
        return _to_regression_target(y, row_numbers).to_numpy()
    codes = match_class_labels(y.to_numpy(), model.classes_)
    if (codes < 0).any():
        index = int(codes.argmin())
        row_number = row_numbers[index]
        raise ValueError(
            f"The target {y.name!r} is {y[index]!r} in row {row_number}, which is not one of the model's "
            f"classes ({format_classes(model.classes_)}); correct it or pass --skip-row {row_number}."
        )
    return codes


def match_class_labels(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return each label's index in `classes`, or -1. Case and padding are ignored where unambiguous."""
    unique_labels, inverse = np.unique(labels, return_inverse=True)
    codes = find_class_indices(list(unique_labels), classes)
    normalized_classes = [normalize_spelling(str(label)) for label in classes]
    for index in np.flatnonzero(codes < 0):
        normalized_label = normalize_spelling(str(unique_labels[index]))
        if normalized_classes.count(normalized_label) == 1:
            codes[index] = normalized_classes.index(normalized_label)
    return codes[inverse]


def read_fit_arguments(
    frame: pl.DataFrame, row_numbers: pl.Series, column_names: Mapping[str, str]
) -> dict[str, pl.Series]:
    """Return the validated columns for `sample_weight`, `groups` and `time`, by argument name."""
    columns = {argument: restore_values(frame[name]) for argument, name in column_names.items()}
    for argument, column in columns.items():
        check_no_missing_values(column, row_numbers, argument.removeprefix("sample_"))
    weights = columns.get("sample_weight")
    if weights is not None:
        check_nonzero_weights(read_weights(weights, row_numbers), weights.name)
    time = columns.get("time")
    if time is not None and not (time.dtype.is_numeric() or time.dtype.is_temporal()):
        raise ValueError(f"--time requires dates or numbers, but column {time.name!r} contains {time[0]!r}.")
    return columns


def read_weights(column: pl.Series, row_numbers: pl.Series) -> np.ndarray:
    """Return `column` as finite, non-negative floats."""
    check_no_missing_values(column, row_numbers, "weight")
    if not _is_numeric_or_boolean(column):
        raise ValueError(f"--weight requires numbers, but column {column.name!r} contains {column[0]!r}.")
    weights = column.cast(pl.Float64).to_numpy()
    is_invalid = (weights < 0) | np.isinf(weights)
    if is_invalid.any():
        location = _format_row_numbers(row_numbers.filter(is_invalid))
        raise ValueError(f"The weight {column.name!r} is negative or infinite in {location}.")
    return weights


def check_nonzero_weights(weights: np.ndarray, column_name: str | None) -> None:
    if not weights.any():
        raise ValueError(f"Every weight in column {column_name!r} is zero.")


def check_no_missing_values(column: pl.Series, row_numbers: pl.Series, role: str) -> None:
    if column.dtype.is_float():
        column = column.fill_nan(None)
    if column.has_nulls():
        location = _format_row_numbers(row_numbers.filter(column.is_null()))
        raise ValueError(
            f"The {role} column {column.name!r} has no value in {location}; fill those cells, or pass "
            f"--skip-empty {column.name!r} to skip such rows."
        )


def _infer_task(y: pl.Series) -> TaskName:
    """Choose classification for non-numeric targets, and for integers with few distinct values."""
    if y.dtype.is_temporal():
        raise ValueError(
            f"The target {y.name!r} contains dates or times; convert it to a number, such as days since a "
            "start date, or pass --task classification."
        )
    if not y.dtype.is_numeric():
        return "classification"
    values = y.unique().cast(pl.Float64)
    is_integral = ((values == values.round()) & values.is_finite()).all()
    has_few_values = len(values) == 2 or 2 < len(values) <= min(_MAX_INFERRED_CLASSES, len(y) / 2)
    return "classification" if is_integral and has_few_values else "regression"


def _to_regression_target(y: pl.Series, row_numbers: pl.Series) -> pl.Series:
    if not _is_numeric_or_boolean(y):
        non_numeric = y.filter(y.cast(pl.String).cast(pl.Float64, strict=False).is_null())
        example = non_numeric[0] if len(non_numeric) else y[0]
        raise ValueError(f"Regression requires numbers, but the target {y.name!r} contains {str(example)!r}.")
    y = y.cast(pl.Float64)
    if y.is_infinite().any():
        location = _format_row_numbers(row_numbers.filter(y.is_infinite()))
        raise ValueError(f"The target {y.name!r} is infinite in {location}.")
    return y


def _to_class_labels(y: pl.Series) -> pl.Series:
    """Return `y` as integers, booleans or strings: classifiers reject fractional labels."""
    labels = y.unique().sort()
    if len(labels) > MAX_CLASSES:
        raise ValueError(
            f"The target {y.name!r} has {len(labels):,} distinct values; the limit is {MAX_CLASSES:,} "
            "classes. If the target is continuous, write it as numbers and pass --task regression."
        )
    if len(labels) == 1:
        warnings.warn(
            f"The target {y.name!r} is {labels[0]!r} in every row.",
            TableWarning,
            stacklevel=find_stack_level(),
        )
    if y.dtype == pl.String:
        _warn_about_similar_labels(labels)
    if y.dtype.is_float() or y.dtype.is_decimal():
        values = labels.cast(pl.Float64)
        is_integral = ((values == values.round()) & (values.abs() < _MAX_EXACT_INTEGER)).all()
        return y.cast(pl.Int64 if is_integral else pl.String)
    return y.cast(pl.String) if y.dtype.is_temporal() else y


def _warn_about_similar_labels(labels: pl.Series) -> None:
    """Warn about labels that differ only in case or padding."""
    first_spellings: dict[str, str] = {}
    for label in labels:
        first = first_spellings.setdefault(normalize_spelling(label), label)
        if first != label:
            message = (
                f"The target {labels.name!r} has both {first!r} and {label!r}; they count as two classes."
            )
            warnings.warn(message, TableWarning, stacklevel=find_stack_level())


def _is_numeric_or_boolean(column: pl.Series) -> bool:
    return column.dtype.is_numeric() or column.dtype == pl.Boolean


def _format_row_numbers(row_numbers: pl.Series) -> str:
    listed = ", ".join(map(str, row_numbers[:_MAX_LISTED_ROWS]))
    if len(row_numbers) == 1:
        return f"row {listed}"
    if len(row_numbers) > _MAX_LISTED_ROWS:
        listed += ", ..."
    return f"{len(row_numbers):,} rows ({listed})"

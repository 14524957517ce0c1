"""Validate sample weights and apply class weights. Only the ratios of weights affect a model."""

from collections.abc import Mapping
from numbers import Real
from typing import TypeAlias

import numpy as np

from bagboost.data.alignment import convert_series_to_dict
from bagboost.data.array_checks import extract_single_column, read_finite_numbers
from bagboost.data.targets import UNKNOWN_CLASS, find_class_indices, format_classes
from bagboost.engine.parallel.collective import (
    Collective,
    Partitioned,
    count_nonzero,
    get_item,
    multiply_arrays,
    partition_op,
)
from bagboost.engine.parallel.exact_reductions import sum_by_code
from bagboost.exceptions import RowError
from bagboost.typing import Label

_MantissasAndExponents: TypeAlias = tuple[np.ndarray, np.ndarray]

_MAX_UNSCALED_EXPONENT = 900  # leaves a margin for sums below float64's limit of 1023
_EXPONENT_OF_ZERO = -4000  # below that of any product of two floats


def check_weights(sample_weight: object, rows: int | Collective) -> Partitioned[np.ndarray] | None:
    """Return a float64 copy of `sample_weight`, which must be finite, non-negative and not all zero.

    A scalar applies to every row. `rows` is a row count, or the collective that holds the weights.
    """
    if sample_weight is None:
        return None
    collective = Collective.from_rows(rows)
    weights = collective.map(read_weights, sample_weight, collective.row_indices)
    if not collective.reduce_sum(count_nonzero, weights):
        raise ValueError("Every sample_weight is zero; give at least one row a positive weight.")
    return weights


@partition_op
def read_weights(sample_weight: object, rows: range) -> np.ndarray:
    if isinstance(sample_weight, Real):
        sample_weight = np.full(len(rows), float(sample_weight))
    column, _ = extract_single_column(sample_weight, len(rows), "sample_weight")
    weights = read_finite_numbers(column, "sample_weight").copy()
    is_negative = weights < 0
    if is_negative.any():
        row = int(is_negative.argmax())
        raise RowError(
            "Negative values in sample_weight: ",
            row,
            f" has {weights[row]}. A weight cannot be negative; use 0 to exclude a row.",
        )
    return weights


def apply_class_weights(
    class_weight: object,
    classes: np.ndarray,
    codes: Partitioned[np.ndarray],
    weights: Partitioned[np.ndarray] | None,
    collective: Collective | None = None,
) -> Partitioned[np.ndarray] | None:
    """Multiply each row's weight by the weight of its class, `classes[code]`."""
    if class_weight is None:
        return weights
    collective = collective or Collective.from_rows(len(codes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        return compute_balanced_weights(collective, codes, len(classes), weights)
    class_weight = convert_series_to_dict(class_weight, "class_weight")
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict of weights, not {class_weight!r}.")
    row_weights = collective.map(get_item, read_class_weights(class_weight, classes), codes)
    if weights is not None:
        row_weights = _multiply_weights(collective, row_weights, weights)
    if not collective.reduce_sum(count_nonzero, row_weights):
        raise ValueError("class_weight leaves every row a weight of zero; give a class of y a positive one.")
    return row_weights


def read_class_weights(class_weight: Mapping[Label, object], classes: np.ndarray) -> np.ndarray:
    """Return the weight of each of `classes`, which is 1 for a class that `class_weight` omits."""
    weights = np.ones(len(classes))
    class_indices = find_class_indices(list(class_weight), classes).tolist()
    # A fold may lack a class, so an unknown label is an error only if some class has no weight.
    covers_all_classes = len(set(class_indices) - {UNKNOWN_CLASS}) == len(classes)
    for (label, weight), class_index in zip(class_weight.items(), class_indices, strict=True):
        if not isinstance(weight, Real) or not 0 <= float(weight) < np.inf:
            raise ValueError(f"class_weight[{label!r}] must be a finite number, 0 or more, not {weight!r}.")
        if class_index != UNKNOWN_CLASS:
            weights[class_index] = weight
        elif not covers_all_classes:
            raise ValueError(
                f"class_weight names {label!r}, but the classes of y are {format_classes(classes)}."
            )
    return weights


def _multiply_weights(
    collective: Collective, left: Partitioned[np.ndarray], right: Partitioned[np.ndarray]
) -> Partitioned[np.ndarray]:
    """Return `left * right`, rescaled by a power of two only if it would overflow or underflow."""
    products = collective.map(multiply_as_mantissas, left, right)
    max_exponent = int(collective.reduce_max(get_max_exponent, products)[0])
    exponent_shift = max_exponent if abs(max_exponent) > _MAX_UNSCALED_EXPONENT else 0
    return collective.map(join_mantissas, products, exponent_shift)


@partition_op
def multiply_as_mantissas(left: np.ndarray, right: np.ndarray) -> _MantissasAndExponents:
    left_mantissas, left_exponents = np.frexp(left)
    right_mantissas, right_exponents = np.frexp(right)
    return left_mantissas * right_mantissas, left_exponents + right_exponents


@partition_op
def get_max_exponent(products: _MantissasAndExponents) -> int:
    mantissas, exponents = products
    return exponents[mantissas > 0].max(initial=_EXPONENT_OF_ZERO)


@partition_op
def join_mantissas(products: _MantissasAndExponents, exponent_shift: int) -> np.ndarray:
    mantissas, exponents = products
    return np.ldexp(mantissas, exponents - exponent_shift)


def compute_balanced_weights(
    collective: Collective,
    codes: Partitioned[np.ndarray],
    n_classes: int,
    weights: Partitioned[np.ndarray] | None,
) -> Partitioned[np.ndarray]:
    """Rescale `weights` so that every class has the same total, and the mean over rows is 1."""
    # Dividing by the class maxima first keeps the totals finite.
    class_maxima = collective.reduce_max(compute_class_max_weights, codes, n_classes, weights)
    is_present = class_maxima > 0
    scaled_weights = collective.map(scale_by_class_max, codes, weights, np.where(is_present, class_maxima, 1))
    class_totals = np.where(is_present, sum_by_code(collective, codes, scaled_weights, n_classes), 1)
    class_factors = collective.n_rows / is_present.sum() / class_totals
    return collective.map(multiply_arrays, scaled_weights, collective.map(get_item, class_factors, codes))


@partition_op
def compute_class_max_weights(codes: np.ndarray, n_classes: int, weights: np.ndarray | None) -> np.ndarray:
    class_maxima = np.zeros(n_classes)
    np.maximum.at(class_maxima, codes, 1.0 if weights is None else weights)
    return class_maxima


@partition_op
def scale_by_class_max(codes: np.ndarray, weights: np.ndarray | None, class_maxima: np.ndarray) -> np.ndarray:
    return (1.0 if weights is None else weights) / class_maxima[codes]

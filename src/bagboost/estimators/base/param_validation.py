"""Constraints on constructor parameters. A name has one meaning, so its constraint is written once."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np


class ParameterConstraint(NamedTuple):
    """A test of a parameter's value. `first | second` accepts what either accepts."""

    accepts: Callable[[Any], bool]
    description: str  # completes "The parameter must be ..."

    def __or__(self, other: "ParameterConstraint") -> "ParameterConstraint":
        return ParameterConstraint(
            lambda value: self.accepts(value) or other.accepts(value),
            f"{self.description}, or {other.description}",
        )


def _is_number(value: object, number_type: type) -> bool:
    return isinstance(value, number_type) and not isinstance(value, bool | np.bool_)


def make_integer_range(minimum: int, maximum: float = math.inf) -> ParameterConstraint:
    """Return a constraint that accepts integers within inclusive bounds."""
    bounds = f"of {minimum} or more" if maximum == math.inf else f"from {minimum} to {maximum}"
    return ParameterConstraint(
        lambda value: _is_number(value, Integral) and minimum <= value <= maximum, f"an integer {bounds}"
    )


def make_real_range(
    minimum: float, maximum: float = math.inf, *, open_below: bool = False, open_above: bool = False
) -> ParameterConstraint:
    """Return a constraint that accepts finite numbers within bounds, which are inclusive unless open."""

    def is_in_range(value: float) -> bool:
        if not (_is_number(value, Real) and math.isfinite(value)):
            return False
        is_above_minimum = value > minimum if open_below else value >= minimum
        is_below_maximum = value < maximum if open_above else value <= maximum
        return is_above_minimum and is_below_maximum

    description = f"a number above {minimum:g}" if open_below else f"a number of {minimum:g} or more"
    if maximum != math.inf:
        description += f" and below {maximum:g}" if open_above else f" and at most {maximum:g}"
    return ParameterConstraint(is_in_range, description)


def make_string_options(*options: str) -> ParameterConstraint:
    """Return a constraint that accepts the given strings."""
    return ParameterConstraint(
        lambda value: isinstance(value, str) and value in options, ", ".join(map(repr, options))
    )


NONE = ParameterConstraint(lambda value: value is None, "None")
BOOLEAN = ParameterConstraint(lambda value: isinstance(value, bool | np.bool_), "True or False")
FRACTION = make_real_range(0, 1, open_below=True)
OPEN_FRACTION = make_real_range(0, 1, open_below=True, open_above=True)
AUTO = make_string_options("auto")
_NONZERO_INTEGER = ParameterConstraint(
    lambda value: _is_number(value, Integral) and value != 0, "an integer other than 0"
)
_GENERATOR = ParameterConstraint(
    lambda value: isinstance(value, np.random.RandomState | np.random.Generator), "a NumPy generator"
)

PARAMETER_CONSTRAINTS: dict[str, ParameterConstraint] = {
    "early_stopping": BOOLEAN | AUTO,
    "l1_regularization": make_real_range(0),
    "l2_regularization": make_real_range(0),
    "learning_rate": make_real_range(0, open_below=True),
    "margin_scale": make_real_range(0, open_below=True) | AUTO,
    "max_bins": make_integer_range(2, 255),
    "max_depth": make_integer_range(1) | NONE,
    "max_features": make_integer_range(1) | FRACTION | make_string_options("sqrt", "log2") | NONE,
    "max_leaf_nodes": make_integer_range(2) | NONE,
    "min_samples_leaf": make_integer_range(1),
    "min_split_gain": make_real_range(0),
    "n_bags": make_integer_range(2),
    "n_estimators": make_integer_range(1),
    "n_iter_no_change": make_integer_range(1),
    "n_jobs": _NONZERO_INTEGER | NONE,
    "random_state": make_integer_range(0) | _GENERATOR | NONE,
    "random_thresholds": BOOLEAN,
    "subsample": FRACTION,
    "validation_fraction": OPEN_FRACTION,
    "verbose": BOOLEAN | make_integer_range(0),
    "warm_start": BOOLEAN,
}


def check_parameters(
    owner_name: str, params: Mapping[str, object], overrides: Mapping[str, ParameterConstraint]
) -> None:
    """Raise for the first value that violates its constraint in `overrides` or `PARAMETER_CONSTRAINTS`.

    A parameter without a constraint is checked where it is used.
    """
    for name, value in params.items():
        constraint = overrides.get(name) or PARAMETER_CONSTRAINTS.get(name)
        if constraint is not None and not constraint.accepts(value):
            raise ValueError(
                f"The '{name}' parameter of {owner_name} must be {constraint.description}; got {value!r}."
            )


def resolve_max_features(max_features: float | str | None, n_features: int) -> int:
    """Return the number of features for `max_features`: a count, a fraction, "sqrt", "log2" or None."""
    if max_features is None:
        count = n_features
    elif isinstance(max_features, str):
        count = int(math.sqrt(n_features) if max_features == "sqrt" else math.log2(max(1, n_features)))
    elif isinstance(max_features, Integral):
        count = min(int(max_features), n_features)
    else:
        count = round(max_features * n_features)
    return max(1, count)

"""The `estimators` parameter, a list of (name, estimator), and parameters with a value per estimator."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal, TypeAlias, cast

import numpy as np

from bagboost.data.alignment import convert_series_to_dict
from bagboost.meta.aggregation.weights import are_valid_weights
from bagboost.typing import ArrayLike, EstimatorLike

EstimatorPairs: TypeAlias = Sequence[tuple[str, EstimatorLike | Literal["drop"]]]
PerEstimatorValues: TypeAlias = Mapping[str, float] | ArrayLike
EstimatorType: TypeAlias = Literal["classifier", "regressor"]

_REQUIRED_METHODS = ("fit", "predict", "get_params")


class NamedEstimators:
    """A view of a value of the `estimators` parameter. It is empty unless that is a list of named pairs."""

    def __init__(self, value: EstimatorPairs | None) -> None:
        self._value = value
        self.pairs: EstimatorPairs = []
        if isinstance(value, list | tuple) and all(map(_is_named_pair, value)):
            self.pairs = [(name, estimator) for name, estimator in value]

    @property
    def names(self) -> list[str]:
        """All names, including those of dropped estimators."""
        return [name for name, _ in self.pairs]

    @property
    def active_estimators(self) -> dict[str, EstimatorLike]:
        """The estimators that are not dropped, by name."""
        return {name: estimator for name, estimator in self.pairs if not isinstance(estimator, str)}

    def get_nested_params(self) -> dict[str, object]:
        """Return each estimator under its name, and its parameters as `name__parameter`."""
        params: dict[str, object] = {}
        for name, estimator in self.pairs:
            params[name] = estimator
            if not isinstance(estimator, str) and hasattr(estimator, "get_params"):
                params |= {f"{name}__{key}": value for key, value in estimator.get_params(deep=True).items()}
        return params

    def set_nested_params(self, params: Mapping[str, object]) -> dict[str, object]:
        """Apply the `name__parameter` items of `params` to the estimators, and return the other items."""
        remaining = dict(params)
        for name, estimator in self.active_estimators.items():
            # Not left to scikit-learn, which rejects the parameters that CatBoost's get_params does not list.
            prefix = f"{name}__"
            if keys := [key for key in remaining if key.startswith(prefix)]:
                estimator.set_params(**{key.removeprefix(prefix): remaining.pop(key) for key in keys})
        return remaining

    def check_pairs(
        self, owner_name: str, reserved_names: Collection[str], estimator_type: EstimatorType
    ) -> None:
        """Raise `ValueError` unless the names are usable and the estimators are of `estimator_type`."""
        if all(_is_dropped(estimator) for _, estimator in self.pairs):
            raise ValueError(
                f"The 'estimators' parameter of {owner_name} must be a list of (name, estimator), not all "
                f"dropped, or None for the default estimators; got {self._value!r}."
            )
        used_names = set(reserved_names)
        for name, estimator in self.pairs:
            if name in used_names or "__" in name:
                raise ValueError(
                    f"Rename the member {name!r}: a name must not contain '__', and must differ from the "
                    f"other members' names and from the parameters of {owner_name}."
                )
            used_names.add(name)
            if not _is_dropped(estimator):
                check_base_estimator(name, estimator, owner_name, estimator_type)

    def parse_values(self, parameter_name: str, value: PerEstimatorValues | None) -> dict[str, float] | None:
        """Return, by name, the active estimators' numbers in a list, a dict or a series; None for None."""
        if value is None:
            return None
        active_names = list(self.active_estimators)
        values_by_label = convert_series_to_dict(value, parameter_name)
        if isinstance(values_by_label, Mapping):
            has_default_index = list(values_by_label) == list(range(len(self.pairs)))
            value = list(values_by_label.values()) if has_default_index else values_by_label
        try:
            if isinstance(value, Mapping):
                values_by_name = value
            else:
                values_by_name = dict(zip(self.names, cast(Iterable[float], value), strict=True))
            values = np.array([values_by_name[name] for name in active_names], np.float64)
        except (TypeError, ValueError, KeyError):
            values = np.empty(0)
        if not are_valid_weights(values):
            raise ValueError(
                f"{parameter_name} must hold a number for each member ({', '.join(self.names)}), as a list "
                f"or a dict, none negative and not all zero; got {value!r}."
            )
        return dict(zip(active_names, values.tolist(), strict=True))


def check_base_estimator(
    name: str, estimator: object, owner_name: str, estimator_type: EstimatorType
) -> None:
    """Raise `ValueError` unless `estimator` is an estimator instance whose tags allow `estimator_type`."""
    if isinstance(estimator, type) or not all(hasattr(estimator, method) for method in _REQUIRED_METHODS):
        raise ValueError(
            f"Member {name!r} must be an estimator object with fit, predict and get_params; "
            f"got {estimator!r}."
        )
    if hasattr(estimator, "__sklearn_tags__"):
        actual_type = estimator.__sklearn_tags__().estimator_type
        if actual_type not in (None, estimator_type):
            raise ValueError(f"Member {name!r} is a {actual_type}, but {owner_name} needs {estimator_type}s.")


def _is_named_pair(item: object) -> bool:
    return isinstance(item, list | tuple) and len(item) == 2 and isinstance(item[0], str)


def _is_dropped(estimator: object) -> bool:
    return isinstance(estimator, str) and estimator == "drop"

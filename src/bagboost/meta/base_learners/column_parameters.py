"""Translation of a base estimator's per-column parameters to a subset of the columns."""

import json
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, OneToOneFeatureMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from bagboost.data.alignment import convert_series_to_dict
from bagboost.meta.base_learners.cloning import make_clonable
from bagboost.typing import EstimatorLike

# The parameters of meta-estimators that hold estimators which are fitted on the same columns.
_NESTING_PARAMETERS = ("estimator", "estimators", "regressor")
_MONOTONE_ALIASES = ("monotone_constraints", "monotone_constraint", "mc")


def restate_column_parameters(
    estimator: EstimatorLike,
    column_names: Iterable[Hashable] | None,
    column_indices: np.ndarray,
    n_columns: int | None = None,
) -> EstimatorLike:
    """Return the estimator with its constraints and categorical features restated for `column_indices`.

    `column_names` and `n_columns` describe the complete table. `estimator` is not modified.
    """
    if n_columns is not None and np.array_equal(column_indices, np.arange(n_columns)):
        return estimator
    indices_by_name = {name: index for index, name in enumerate(() if column_names is None else column_names)}
    return _restate_estimator(estimator, _ColumnSubset(indices_by_name, column_indices.tolist(), n_columns))


def _restate_estimator(estimator: Any, subset: "_ColumnSubset") -> Any:
    """Return a restated copy, or `estimator` itself if none of its parameters refers to columns."""
    if type(estimator) in (list, tuple):
        items = [_restate_estimator(item, subset) for item in estimator]
        is_unchanged = all(item is original for item, original in zip(items, estimator, strict=True))
        return estimator if is_unchanged else type(estimator)(items)
    if not hasattr(estimator, "get_params") or isinstance(estimator, FrozenEstimator):
        return estimator
    parameters = estimator.get_params(deep=False)
    is_builtin = type(estimator).__module__.startswith("bagboost.")
    restated = subset.restate_parameters(parameters, is_builtin)
    for name in parameters.keys() & _NESTING_PARAMETERS:
        if (nested := _restate_estimator(parameters[name], subset)) is not parameters[name]:
            restated[name] = nested
    if isinstance(estimator, Pipeline):
        restated |= _restate_steps(estimator, subset)
    if restated:
        estimator = clone(make_clonable(estimator))
        estimator.set_params(**restated)
    return estimator


def _restate_steps(pipeline: Pipeline, subset: "_ColumnSubset") -> dict[str, object]:
    """Return, by name, the steps that change."""
    restated = {}
    for name, step in pipeline.steps:
        if step in (None, "passthrough"):
            continue
        if (restated_step := _restate_estimator(step, subset)) is not step:
            restated[name] = restated_step
        if isinstance(step, ClassNamePrefixFeaturesOutMixin):
            break  # such as PCA: later steps refer to its components
        subset = replace(subset, is_transformed=True)
        if not _preserves_columns(step):
            subset = replace(subset, opaque_step=name)
    return restated


def _is_option_name(value: object) -> bool:
    """Return whether `value` is text such as "auto", as opposed to text that lists columns."""
    return isinstance(value, str) and (not value or value.isidentifier())


def _preserves_columns(step: object) -> bool:
    if isinstance(step, Pipeline):
        return all(_preserves_columns(inner) for _, inner in step.steps)
    # An imputer appends its indicators, so the other columns keep their indices.
    return isinstance(step, OneToOneFeatureMixin) or type(step).__module__.startswith("sklearn.impute.")


@dataclass(frozen=True)
class _ColumnSubset:
    """Translates references to the columns of a table into references to a subset of them."""

    indices_by_name: dict[Hashable, int]  # in the table
    indices: list[int]  # of the subset in the table
    n_columns: int | None  # of the table, if known
    prefers_names: bool = False
    is_transformed: bool = False  # by a Pipeline step, which may have removed the names
    opaque_step: str | None = None  # a Pipeline step that may have moved the columns

    def restate_parameters(self, parameters: Mapping[str, object], is_builtin: bool) -> dict[str, object]:
        """Return the restated values of those `parameters` that refer to columns."""
        for name in ("monotonic_cst", *_MONOTONE_ALIASES):
            if not self.indices and parameters.get(name) is not None:
                raise ValueError(
                    f"A member's {name} cannot hold, because this ensemble fits its members on combinations "
                    f"of the columns. Remove {name}, or use bagging."
                )
        if is_builtin and not self.is_transformed:
            subset = replace(self, prefers_names=True)
        else:
            # Here an integer is an index, even if it is the name of a column.
            indices_by_name: dict[Hashable, int] = {
                name: index for name, index in self.indices_by_name.items() if isinstance(name, str)
            }
            subset = replace(self, indices_by_name=indices_by_name)
        restaters: dict[str, Callable[[Any], object]] = {
            "categorical_features": subset.restate_categorical_features,
            "cat_features": subset.restate_categorical_features,
            "text_features": subset.restate_categorical_features,
            "monotonic_cst": subset.restate_monotonic_cst,
            "interaction_cst": subset.restate_interactions,
            **dict.fromkeys(_MONOTONE_ALIASES, subset.restate_monotone_constraints),
            "interaction_constraints": subset.restate_interaction_constraints,
        }
        return {
            name: restaters[name](value)
            for name, value in parameters.items()
            if name in restaters and np.iterable(value) and not _is_option_name(value)
        }

    def restate_columns(self, keys: Iterable[Hashable]) -> list[Hashable]:
        """Drop the keys outside the subset. An unknown key is left for the estimator to reject."""
        names = self._get_names()
        restated = []
        for key in keys:
            if not isinstance(key, str):
                self._check_index_references()
            index = self.indices_by_name.get(key, key)
            if not isinstance(index, int | np.integer) or (
                self.n_columns and not -self.n_columns <= index < self.n_columns
            ):
                restated.append(key)
                continue
            index = int(index) % self.n_columns if self.n_columns else int(index)
            if index in self.indices:
                keeps_name = self.prefers_names or isinstance(key, str)
                subset_index = self.indices.index(index)
                restated.append(names.get(index, subset_index) if keeps_name else subset_index)
        return restated

    def restate_categorical_features(self, value: Iterable) -> list[Hashable]:
        keys = list(value.values() if isinstance(value, Mapping) else value)
        if not all(isinstance(key, bool | np.bool_) for key in keys):
            return self.restate_columns(keys)
        flags = convert_series_to_dict(value, "categorical_features")
        if self.indices_by_name and isinstance(flags, Mapping):
            return self.restate_columns(compress(flags, keys))
        names = self._get_names() if self.prefers_names else {}
        return self.restate_columns(names.get(index, index) for index in np.flatnonzero(keys).tolist())

    def restate_monotonic_cst(self, value: Sequence[int]) -> object:
        directions = convert_series_to_dict(value, "monotonic_cst")
        if not isinstance(directions, Mapping):
            self._check_index_references()
            if len(value) <= max(self.indices) or len(value) != (self.n_columns or len(value)):
                raise ValueError(
                    f"monotonic_cst lists {len(value)} directions; list one for each column of X, not only "
                    "for those of a member's subset."
                )
            return [value[index] for index in self.indices]
        return {key: directions[column] for column in directions for key in self.restate_columns([column])}

    def restate_monotone_constraints(self, value: Iterable) -> object:
        """XGBoost, LightGBM and CatBoost also take text, and a list that omits the last columns."""
        if isinstance(value, str):
            items = [item.strip() for item in value.strip("()[] ").split(",") if item.strip()]
            pairs = [
                item.split(":") if ":" in item else (str(index), item) for index, item in enumerate(items)
            ]
            directions = {int(key) if key.isdecimal() else key: int(sign) for key, sign in pairs}
        else:
            directions = dict(value.items() if isinstance(value, Mapping) else enumerate(value))
        restated = {
            key: sign for column, sign in directions.items() for key in self.restate_columns([column])
        }
        if any(isinstance(key, str) for key in restated):
            return restated
        return tuple(restated.get(index, 0) for index in range(len(self.indices))) if restated else None

    def restate_interaction_constraints(self, value: Iterable) -> object:
        """XGBoost and LightGBM also take JSON text, LightGBM's without the outer brackets."""
        if not isinstance(value, str):
            return self.restate_interactions(value)
        has_brackets = value.replace(" ", "").startswith("[[")
        restated = self.restate_interactions(json.loads(value if has_brackets else f"[{value}]"))
        if restated is None:
            return None
        text = json.dumps(restated, separators=(",", ":"))
        return text if has_brackets else text[1:-1]

    def restate_interactions(self, value: Iterable[Iterable[Hashable]]) -> list[list[Hashable]] | None:
        return [columns for columns in map(self.restate_columns, value) if columns] or None

    def _check_index_references(self) -> None:
        if self.opaque_step is not None and self.indices:
            raise ValueError(
                f"A constraint or a list of categorical features refers to columns by index after the "
                f"Pipeline step {self.opaque_step!r}, so it cannot be restated for a subset of the columns. "
                "Refer to them by name, or apply that step before the ensemble."
            )

    def _get_names(self) -> dict[int, Hashable]:
        return {index: name for name, index in self.indices_by_name.items()}

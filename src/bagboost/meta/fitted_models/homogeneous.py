"""The base class of the models that wrap a `WeightedEnsemble`, and the model of a plain average."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from bagboost.meta.aggregation.voting_rules import ADDITIVE_RULES
from bagboost.meta.aggregation.weighted_ensemble import EnsembleInput, WeightedEnsemble
from bagboost.models.additive_trees import AdditiveTreeModel
from bagboost.models.fitted_model import FittedModel


@dataclass(frozen=True, eq=False)
class HomogeneousModel(FittedModel[EnsembleInput]):
    """A `WeightedEnsemble` and what its method adds to it. By default every operation is the ensemble's."""

    # The fields whose first axis is the estimator, with their number of axes. They may be None.
    _per_estimator_fields: ClassVar[dict[str, int]] = {}

    ensemble: WeightedEnsemble

    def __post_init__(self) -> None:
        for name, values in self._get_per_estimator_arrays().items():
            self.ensemble.check_per_estimator(name, values, self._per_estimator_fields[name])

    @property
    def non_additive_rule(self) -> str | None:
        """The rule that combines the base estimators; None if it is a weighted sum."""
        return None if self.ensemble.rule in ADDITIVE_RULES else self.ensemble.rule

    def predict_values(self, features: EnsembleInput, n_threads: int = 1) -> np.ndarray:
        return self.ensemble.predict_values(features, n_threads)

    def predict_by_estimator(self, features: EnsembleInput, n_threads: int = 1) -> np.ndarray:
        return self.ensemble.predict_by_estimator(features, n_threads)

    def select_estimators(self, indices: np.ndarray) -> Self:
        selected = {name: values[indices] for name, values in self._get_per_estimator_arrays().items()}
        return replace(self, ensemble=self.ensemble.select_estimators(indices), **selected)

    def to_additive_trees(self, *, allow_mean: bool = False) -> AdditiveTreeModel:
        return self.ensemble.to_additive_trees(allow_mean=allow_mean)

    def _get_per_estimator_arrays(self) -> dict[str, np.ndarray]:
        return {name: vars(self)[name] for name in self._per_estimator_fields if vars(self)[name] is not None}


@dataclass(frozen=True, eq=False)
class AveragedModel(HomogeneousModel):
    """Base estimators that the ensemble's rule alone combines, as in bagging and DECORATE."""

    _per_estimator_fields: ClassVar = {"column_indices": 2}

    column_indices: np.ndarray | None = None  # [estimator, column], increasing; None if all read all columns

"""The model of Combined Bagging and Boosting: a feature reducer, and an average of boosting chains."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from bagboost.data.containers.adapters import as_table, take_columns
from bagboost.data.schema.schema import Schema
from bagboost.exceptions import UnsupportedModelError
from bagboost.meta.aggregation.voting_rules import combine_predictions
from bagboost.meta.aggregation.weighted_ensemble import EnsembleInput
from bagboost.meta.fitted_models.homogeneous import HomogeneousModel
from bagboost.models.additive_trees import AdditiveTreeModel
from bagboost.typing import EstimatorLike


@dataclass(frozen=True, eq=False)
class FeatureReducer:
    """A fitted transformer, a selection of columns, or neither."""

    transformer: EstimatorLike | None = None  # reads the user's own table
    schema: Schema | None = None  # encodes the transformer's output for built-in trees
    selected_columns: np.ndarray | None = None

    def transform(self, features: EnsembleInput, has_builtin_trees: bool) -> EnsembleInput:
        """Return the input of the base estimators."""
        if self.transformer is not None:
            table = as_table(self.transformer.transform(features))
            return table if self.schema is None else self.schema.encode(table, "CBB")
        # Built-in trees index the complete matrix, and have no splits on the other columns.
        if self.selected_columns is None or has_builtin_trees:
            return features
        return take_columns(features, self.selected_columns)


@dataclass(frozen=True, eq=False)
class CBBModel(HomogeneousModel):
    """The ensemble holds the iterations of all admitted chains, weighted so that it is the chains' mean."""

    chain_starts: np.ndarray  # [chain + 1], offsets into the ensemble
    chain_weights: np.ndarray  # [chain]
    has_chain_votes: bool  # whether each chain casts one vote instead
    reducer: FeatureReducer

    @property
    def non_additive_rule(self) -> str | None:
        return "hard" if self.has_chain_votes else None

    def predict_values(self, features: EnsembleInput, n_threads: int = 1) -> np.ndarray:
        features = self.reducer.transform(features, self.ensemble.has_builtin_trees)
        if not self.has_chain_votes:
            return self.ensemble.predict_values(features, n_threads)
        chain_predictions = (
            self.ensemble.sum_predictions(features, n_threads, range(start, stop))
            for start, stop in pairwise(self.chain_starts)
        )
        return combine_predictions(chain_predictions, "hard", self.chain_weights, is_classification=True)

    def predict_by_estimator(self, features: EnsembleInput, n_threads: int = 1) -> np.ndarray:
        features = self.reducer.transform(features, self.ensemble.has_builtin_trees)
        return self.ensemble.predict_by_estimator(features, n_threads)

    def select_estimators(self, indices: np.ndarray) -> Self:
        chain_starts = np.searchsorted(indices, self.chain_starts)
        return replace(
            super().select_estimators(indices),
            chain_starts=np.unique(chain_starts),
            chain_weights=self.chain_weights[np.diff(chain_starts) > 0],
        )

    def to_additive_trees(self, *, allow_mean: bool = False) -> AdditiveTreeModel:
        additive_trees = self.ensemble.to_additive_trees()
        if self.reducer.transformer is not None:
            raise UnsupportedModelError("transforms the columns before its trees read them")
        if self.has_chain_votes and not allow_mean:
            raise UnsupportedModelError("combines its members by the rule 'hard', which is not a sum")
        return additive_trees

"""The models of the boosting methods, in which each iteration corrects the earlier ones."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from bagboost.meta.aggregation.voting_rules import compute_weighted_median
from bagboost.meta.aggregation.weighted_ensemble import EnsembleInput
from bagboost.meta.fitted_models.homogeneous import HomogeneousModel
from bagboost.models.additive_trees import AdditiveTreeModel
from bagboost.objectives import LINKS, ScaledLink, make_vote_link


@dataclass(frozen=True, eq=False)
class BoostedModel(HomogeneousModel):
    """An iteration has one base estimator, or one for each output."""

    @property
    def n_iterations(self) -> int:
        return int(self._compute_iteration_indices().max(initial=-1)) + 1

    def truncate_iterations(self, n_iterations: int) -> Self:
        return self.select_estimators(np.flatnonzero(self._compute_iteration_indices() < n_iterations))

    def _compute_iteration_indices(self) -> np.ndarray:
        """Return each estimator's iteration: its rank among the estimators of the same output."""
        output_indices = self.ensemble.output_indices
        if output_indices is None:
            return np.arange(len(self.ensemble))
        is_for_output = output_indices[:, None] == np.unique(output_indices)
        return np.cumsum(is_for_output, axis=0)[is_for_output] - 1


@dataclass(frozen=True, eq=False)
class MarginModel(BoostedModel):
    """Predicts a link function of the weighted sum of the base estimators."""

    margin_scale: float = field(default=1.0, kw_only=True)  # the inverse temperature

    @property
    @abstractmethod
    def link(self) -> ScaledLink:
        """The function from weighted sums to predictions, including `margin_scale`."""

    def predict_values(self, features: EnsembleInput, n_threads: int = 1) -> np.ndarray:
        return self.link.apply(self.ensemble.sum_predictions(features, n_threads))

    def predict_raw(self, features: EnsembleInput, n_threads: int = 1) -> np.ndarray:
        link = self.link
        margins = link.to_margins(self.ensemble.sum_predictions(features, n_threads))
        return link.init_score + link.factor * margins

    def to_additive_trees(self, *, allow_mean: bool = False) -> AdditiveTreeModel:
        link = self.link
        trees = self.ensemble.weighted_trees
        if (margins := link.to_margins(trees.values)) is not trees.values:
            trees = replace(trees, values=margins)
        return AdditiveTreeModel.from_trees(trees, link.init_score, link.factor, link.name)


@dataclass(frozen=True, eq=False)
class AdaBoostModel(MarginModel):
    """The weighted vote of AdaBoost or MultiBoost."""

    _per_estimator_fields: ClassVar = {"errors": 1}

    errors: np.ndarray  # [estimator], the weighted training errors
    n_committees: int = 1  # the number of AdaBoost runs

    @property
    def link(self) -> ScaledLink:
        return self._make_link(self.ensemble.weights)

    def iterate_staged_values(self, features: EnsembleInput) -> Iterator[np.ndarray]:
        """Yield the probabilities after each iteration."""
        weights = self.ensemble.weights
        votes = np.zeros(1)
        for index, estimator_votes in enumerate(self.ensemble.iterate_predictions(features)):
            votes = votes + estimator_votes * weights[index]
            yield self._make_link(weights[: index + 1]).apply(votes)

    def _make_link(self, weights: np.ndarray) -> ScaledLink:
        n_classes = self.ensemble.n_outputs
        # With two classes every run estimates the log-odds by itself, so the runs are averaged.
        scale = self.margin_scale / self.n_committees if n_classes == 2 else self.margin_scale
        return make_vote_link(n_classes, weights, scale)


@dataclass(frozen=True, eq=False)
class AdaBoostR2Model(BoostedModel):
    """The weighted median of AdaBoost.R2."""

    _per_estimator_fields: ClassVar = {"errors": 1}

    errors: np.ndarray  # [estimator], the weighted mean training losses

    def iterate_staged_values(self, features: EnsembleInput, n_threads: int = 1) -> Iterator[np.ndarray]:
        """Yield the values after each iteration."""
        predictions = self.predict_by_estimator(features, n_threads)
        for n_iterations in range(1, len(predictions) + 1):
            yield compute_weighted_median(predictions[:n_iterations], self.ensemble.weights[:n_iterations])


@dataclass(frozen=True, eq=False)
class BrownBoostModel(MarginModel):
    """One weighted vote for two classes, or one for each class against the rest."""

    _per_estimator_fields: ClassVar = {"errors": 1}

    errors: np.ndarray  # [estimator], the weighted training errors
    slopes: np.ndarray  # [binary problem], the factors from margins to log-odds

    @property
    def link(self) -> ScaledLink:
        ensemble = self.ensemble
        slopes = self.margin_scale * self.slopes
        if ensemble.output_indices is None:
            return ScaledLink("logistic" if ensemble.n_outputs == 2 else "softmax", factor=slopes)
        # A class's margin is the weight of its estimators that vote for it minus the weight of the others.
        total_weights = np.bincount(ensemble.output_indices, ensemble.weights, ensemble.n_outputs)
        return ScaledLink("one_vs_rest", -total_weights * slopes, 2 * slopes)


@dataclass(frozen=True, eq=False)
class StagewiseModel(MarginModel):
    """An additive model of regressors, one per iteration and output."""

    init_score: np.ndarray  # [output]
    steps: np.ndarray  # [iteration], the results of the line search before the learning rate
    link_name: str  # a key of `LINKS`

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.link_name not in LINKS:
            raise ValueError(f"link_name must be one of {list(LINKS)}; got {self.link_name!r}.")

    @property
    def link(self) -> ScaledLink:
        return ScaledLink(self.link_name, self.init_score, self.margin_scale)

    def truncate_iterations(self, n_iterations: int) -> Self:
        return replace(super().truncate_iterations(n_iterations), steps=self.steps[:n_iterations])

    def iterate_staged_values(self, features: EnsembleInput) -> Iterator[np.ndarray]:
        """Yield the probabilities or values after each iteration."""
        n_outputs = self.ensemble.n_outputs
        sums = np.zeros(1)
        for start in range(0, len(self.ensemble), n_outputs):
            sums = sums + self.ensemble.sum_predictions(features, indices=range(start, start + n_outputs))
            yield self.link.apply(sums)

"""Combined Bagging and Boosting (Ezeora et al. 2022): the mean of short boosting chains on bootstraps."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from bagboost.data.containers.adapters import as_table
from bagboost.data.dataset import Dataset
from bagboost.data.schema.schema import Schema
from bagboost.engine.numeric.random import derive_seed
from bagboost.exceptions import NoBoostingWarning, find_stack_level
from bagboost.meta.aggregation.voting_rules import combine_predictions
from bagboost.meta.aggregation.weighted_ensemble import WeightedEnsemble
from bagboost.meta.averaging.bagging import derive_sample_seed
from bagboost.meta.averaging.column_selection import select_columns
from bagboost.meta.averaging.out_of_bag import (
    OutOfBagPredictions,
    PartialPredictions,
    combine_oob_predictions,
)
from bagboost.meta.base_learners.base import BaseLearner
from bagboost.meta.base_learners.builtin_trees import BuiltinTreeLearner
from bagboost.meta.base_learners.cloning import clone_with_seed
from bagboost.meta.base_learners.fitted_estimator import get_fit_keyword
from bagboost.meta.base_learners.sampling import RowSample, RowSampler, get_relative_weights
from bagboost.meta.boosting.adaboost import AdaBoostLoop, compute_relative_errors
from bagboost.meta.boosting.reweighting import BoostingHistory, Resample, resolve_resample
from bagboost.meta.fitted_models.cbb import CBBModel, FeatureReducer
from bagboost.metrics import compute_weighted_mean
from bagboost.parallel.fit_context import FitContext
from bagboost.typing import CategoricalFeatures, EstimatorLike

_REDUCER_SEED_STREAM = -2
_CHAIN_SEED_STREAM = 1


@dataclass(frozen=True)
class CBBParams:
    """The parameters of `CBBClassifier` and `CBBRegressor`."""

    n_chains: int
    n_rounds: int
    reducer: EstimatorLike | Literal["auto", "select"] | None
    categorical_features: CategoricalFeatures
    max_error: float | Literal["auto"] | None
    within_chain: Literal["mean", "alpha", "last"]
    rule: str
    weigh_chains: bool
    bootstrap: bool
    resample: Resample
    oob_score: bool


class CBBResult(NamedTuple):
    model: CBBModel
    chain_errors: np.ndarray  # of all chains; NaN for a chain without an estimator
    is_admitted: np.ndarray  # of all chains
    oob_predictions: OutOfBagPredictions | None


def train_cbb(dataset: Dataset, learner: BaseLearner, params: CBBParams, context: FitContext) -> CBBResult:
    """Reduce the features, boost one chain per bootstrap, and average the chains that pass the error gate.

    If `params.reducer` is a transformer, `dataset.X` is the user's table even for built-in trees.
    """
    reducer_context = replace(context, seed=derive_seed(context.seed, _REDUCER_SEED_STREAM))
    reducer, learner, dataset = _fit_reducer(dataset, learner, params, reducer_context)
    resample = resolve_resample(params.resample, learner)
    sampler = RowSampler.from_dataset(
        dataset, supports_sample_weight=learner.supports_sample_weight, with_replacement=params.bootstrap
    )
    with learner.bind(dataset, context) as bound_learner:
        loop = AdaBoostLoop(bound_learner, resample=resample)
        trainer = _ChainTrainer(
            loop, sampler, params.n_rounds, params.within_chain, get_relative_weights(dataset), context.seed
        )
        with context.track_iterations(params.n_chains, "chains") as callbacks:
            chains = bound_learner.map(trainer.fit_chain, range(params.n_chains), callbacks.finish_iteration)
        _warn_if_nothing_is_reweighted(chains, params.n_rounds)

        errors = np.array([chain.error for chain in chains])
        is_admitted = _apply_error_gate(errors, params.max_error, loop.chance_error)
        admitted_chains = [chains[index] for index in np.flatnonzero(is_admitted)]
        chain_weights = np.ones(len(admitted_chains))
        if params.weigh_chains and (errors[is_admitted] < 1).any():
            chain_weights -= errors[is_admitted]
        ensemble, chain_starts = trainer.build_ensemble(admitted_chains, chain_weights, dataset)

        oob_predictions = None
        if params.oob_score:
            predictions = bound_learner.map_in_batches(trainer.predict_oob_rows, admitted_chains)
            oob_predictions = combine_oob_predictions(
                predictions, chain_weights, params.rule, ensemble, dataset.n_rows
            )
    model = CBBModel(ensemble, chain_starts, chain_weights, params.rule == "hard", reducer)
    return CBBResult(model, errors, is_admitted, oob_predictions)


def _fit_reducer(
    dataset: Dataset, learner: BaseLearner, params: CBBParams, context: FitContext
) -> tuple[FeatureReducer, BaseLearner, Dataset]:
    """Fit the reducer once on all rows. Return it with the learner and the dataset that follow it."""
    if params.reducer is None or (params.reducer == "auto" and not learner.is_builtin):
        return FeatureReducer(), learner, dataset
    if not isinstance(params.reducer, str):
        transformer = clone_with_seed(params.reducer, context.seed)
        keywords = {}
        if dataset.weights is not None and (keyword := get_fit_keyword(transformer, "sample_weight")):
            keywords[keyword] = dataset.weights
        transformed = transformer.fit_transform(dataset.X, dataset.y, **keywords)
        if not learner.is_builtin:
            return FeatureReducer(transformer), learner, dataset.with_features(as_table(transformed))
        schema, matrix = Schema.infer(transformed, params.categorical_features)
        return FeatureReducer(transformer, schema), learner, dataset.with_features(matrix)

    if isinstance(learner, BuiltinTreeLearner):
        selected_columns = select_columns(dataset, learner.get_feature_sources(dataset), context)
    else:
        schema, matrix = Schema.infer(dataset.X, params.categorical_features)
        selected_columns = select_columns(dataset.with_features(matrix), schema.source_columns, context)
    if not len(selected_columns):
        return FeatureReducer(), learner, dataset
    learner, dataset = learner.restrict_columns(dataset, selected_columns)
    return FeatureReducer(selected_columns=selected_columns), learner, dataset


class _Chain(NamedTuple):
    bootstrap_index: int
    history: BoostingHistory
    error: float  # on the out-of-bag rows, or on all rows if there are none


@dataclass(frozen=True)
class _ChainTrainer:
    """Fits and evaluates the chain of each bootstrap. It holds everything that a worker process needs."""

    loop: AdaBoostLoop
    sampler: RowSampler
    n_rounds: int
    within_chain: str
    sample_weights: np.ndarray
    seed: int

    def fit_chain(self, index: int) -> _Chain:
        learner = self.loop.learner
        sample = self._draw_sample(index)
        seed = derive_seed(self.seed, index, _CHAIN_SEED_STREAM)
        history = self.loop.run(sample, self.n_rounds, seed, first_estimator_index=index * self.n_rounds)
        if not history.estimators:
            return _Chain(index, history, np.nan)
        rows = sample.find_oob_rows(self.sampler.groups)
        if not len(rows):
            rows = np.arange(len(self.sample_weights))
        if learner.n_classes:
            losses = self._predict_chain(history, rows).argmax(axis=1) != learner.y[rows]
        else:
            losses = compute_relative_errors(learner.y, self._predict_chain(history, None))[rows]
        return _Chain(index, history, float(compute_weighted_mean(losses, self.sample_weights[rows])))

    def predict_oob_rows(self, chain: _Chain) -> PartialPredictions:
        rows = self._draw_sample(chain.bootstrap_index).find_oob_rows(self.sampler.groups)
        return PartialPredictions(rows, self._predict_chain(chain.history, rows) if len(rows) else None)

    def build_ensemble(
        self, chains: Sequence[_Chain], chain_weights: np.ndarray, dataset: Dataset
    ) -> tuple[WeightedEnsemble, np.ndarray]:
        """Flatten the mean of the chains' means into one weighted mean. Also return the chains' offsets."""
        fitted: list[object] = []
        weights = []
        chain_starts = [0]
        for chain, chain_weight in zip(chains, chain_weights, strict=True):
            chain_estimators, round_weights = self._select_rounds(chain.history)
            fitted += chain_estimators
            weights.append(round_weights * chain_weight)
            chain_starts.append(len(fitted))
        estimators = self.loop.learner.collect_estimators(fitted)
        ensemble = WeightedEnsemble.from_estimators(
            estimators, dataset, self._round_rule, np.concatenate(weights)
        )
        return ensemble, np.array(chain_starts)

    @property
    def _round_rule(self) -> str:
        """The rule that combines the rounds of one chain."""
        if not self.loop.learner.n_classes:
            return "mean"
        return "hard" if self.within_chain == "alpha" else "soft"

    def _draw_sample(self, index: int) -> RowSample:
        return self.sampler.draw_sample(derive_sample_seed(self.seed, index))

    def _select_rounds(self, history: BoostingHistory) -> tuple[list[object], np.ndarray]:
        """Return the estimators with which a chain predicts, and their weights, which sum to 1."""
        estimators = history.estimators[-1:] if self.within_chain == "last" else history.estimators
        weights = np.array(history.alphas) if self.within_chain == "alpha" else np.ones(len(estimators))
        return estimators, weights / weights.sum()

    def _predict_chain(self, history: BoostingHistory, rows: np.ndarray | None) -> np.ndarray:
        learner = self.loop.learner
        estimators, weights = self._select_rounds(history)
        predictions = (learner.predict(fitted, rows, self._round_rule == "hard") for fitted in estimators)
        return combine_predictions(
            predictions, self._round_rule, weights, is_classification=learner.n_classes > 0
        )


def _warn_if_nothing_is_reweighted(chains: Sequence[_Chain], n_rounds: int) -> None:
    if n_rounds > 1 and all(chain.history.errors == [0] for chain in chains):
        message = (
            "The first round of every chain has a training error of 0, so nothing was reweighted and this is "
            "plain bagging. Use a weaker estimator, such as a smaller max_depth."
        )
        warnings.warn(message, NoBoostingWarning, stacklevel=find_stack_level())


def _apply_error_gate(
    errors: np.ndarray, max_error: float | Literal["auto"] | None, chance_error: float
) -> np.ndarray:
    """Return the mask of the admitted chains, or raise a ValueError if there is none."""
    if max_error is None:
        max_error = np.inf
    elif max_error == "auto":
        max_error = chance_error
    is_admitted = (errors < max_error) | (errors == 0)
    if is_admitted.any():
        return is_admitted
    if np.isnan(errors).all():
        reason = "every first round was no better than chance"
    else:
        reason = f"the lowest error is {np.nanmin(errors):.3g}, but must be below {max_error:.3g}"
    raise ValueError(
        f"None of the {len(errors)} chains passed the error gate: {reason}. Use a stronger estimator, such "
        "as a larger max_depth, or set max_error=None."
    )

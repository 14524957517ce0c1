"""Gradient boosting of any regressor, with a line search for every step (Friedman 2001, 2002)."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from bagboost.data.dataset import Dataset
from bagboost.engine.numeric.random import derive_seed
from bagboost.meta.aggregation.weighted_ensemble import WeightedEnsemble
from bagboost.meta.base_learners.base import BaseLearner, BoundLearner
from bagboost.meta.base_learners.builtin_trees import BoundTreeLearner
from bagboost.meta.base_learners.sampling import RowSample, draw_without_replacement, get_relative_weights
from bagboost.meta.fitted_models.boosted import StagewiseModel
from bagboost.metrics import compute_weighted_mean
from bagboost.objectives import LineSearch, Objective
from bagboost.parallel.fit_context import FitContext
from bagboost.training.forest.tree_learner import BinnedTree
from bagboost.training.splitters import Fold, make_validation_split

_SUBSAMPLE_SEED_STREAM = -1
_VALIDATION_SEED_STREAM = -3


@dataclass(frozen=True)
class StagewiseParams:
    """The parameters of `StagewiseBoostingClassifier` and `StagewiseBoostingRegressor`."""

    objective: Objective  # must have a line search
    n_estimators: int
    learning_rate: float
    line_search: Literal["member", "leaf"]
    subsample: float
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: int


class StagewiseResult(NamedTuple):
    model: StagewiseModel
    train_losses: np.ndarray  # after each iteration, including those that early stopping discarded
    validation_losses: np.ndarray | None  # likewise; None without a validation split


def train_stagewise(
    dataset: Dataset, learner: BaseLearner, params: StagewiseParams, context: FitContext
) -> StagewiseResult:
    """Fit the regressor `learner` to the negative gradient, once per iteration and output."""
    weights = get_relative_weights(dataset)
    split = None
    if params.early_stopping:
        seed = derive_seed(context.seed, _VALIDATION_SEED_STREAM)
        split = make_validation_split(
            dataset.n_rows, params.validation_fraction, seed, dataset.strata, dataset.groups, dataset.time
        )
    if split is not None:
        # With weight 0, the validation rows do not contribute to the target encoding.
        dataset = dataset.with_metadata(weights=np.where(split.train, weights, 0.0))
    with learner.bind(dataset, context) as bound_learner:
        return _StagewiseTrainer(bound_learner, weights, split, params, context.seed).train(context)


class _Update(NamedTuple):
    """The result of one iteration. The scores change by `learning_rate * step * direction`."""

    estimators: list[object]  # one per output
    direction: np.ndarray  # [row, output], their predictions
    step: float


class _StagewiseTrainer:
    """Holds the scores of the training rows, as [row, output], while boosting changes them."""

    def __init__(
        self,
        learner: BoundLearner,
        weights: np.ndarray,
        split: Fold | None,
        params: StagewiseParams,
        seed: int,
    ) -> None:
        self._learner = learner
        self._weights = weights
        self._params = params
        self._seed = seed
        self._line_search: LineSearch = params.objective.create_line_search()
        self._y = self._line_search.encode_targets(learner.y)
        self._n_outputs = self._y.shape[1]
        self._train_rows = np.arange(len(weights)) if split is None else np.flatnonzero(split.train)
        self._validation_rows = None if split is None else np.flatnonzero(split.validation)
        rows = self._train_rows
        self._init_score = self._line_search.compute_init_score(self._y[rows], weights[rows])
        self._scores = np.tile(self._init_score, (len(weights), 1))

    def train(self, context: FitContext) -> StagewiseResult:
        params = self._params
        # An adaptive loss changes in every iteration, so a fixed copy makes the iterations comparable.
        monitored_loss = self._line_search.adapt(*self._take_rows(self._train_rows))
        estimators: list[object] = []
        steps = []
        train_losses = []
        validation_losses = []
        best_iteration = 0
        with context.track_iterations(params.n_estimators, "rounds") as callbacks:
            for iteration in range(params.n_estimators):
                update = self._run_iteration(iteration)
                # The step is shrunk after the line search, and applies to all rows.
                self._scores += params.learning_rate * update.step * update.direction
                estimators += update.estimators
                steps.append(update.step)
                losses = monitored_loss.compute_pointwise_loss(self._y, self._scores)
                train_losses.append(self._average_losses(losses, self._train_rows))
                if self._validation_rows is None:
                    best_iteration = iteration
                else:
                    validation_losses.append(self._average_losses(losses, self._validation_rows))
                    if validation_losses[-1] < validation_losses[best_iteration]:
                        best_iteration = iteration
                callbacks.finish_iteration()
                if iteration - best_iteration >= params.n_iter_no_change:
                    break
        n_iterations = best_iteration + 1
        model = self._build_model(
            estimators[: n_iterations * self._n_outputs], np.array(steps[:n_iterations])
        )
        return StagewiseResult(
            model, np.array(train_losses), np.array(validation_losses) if validation_losses else None
        )

    def _run_iteration(self, iteration: int) -> _Update:
        rows = self._draw_rows(iteration)
        y, scores, weights = self._take_rows(rows)
        self._line_search = self._line_search.adapt(y, scores, weights)
        sample = RowSample(self._weights * np.bincount(rows, minlength=len(self._weights)))
        gradient = self._line_search.compute_negative_gradient(self._y, self._scores)

        def fit_output(output: int) -> tuple[object, np.ndarray]:
            estimator = self._fit_estimator(gradient[:, output], sample, iteration, output)
            if self._params.line_search == "leaf":
                self._optimize_leaf_values(estimator, rows, output)
            return estimator, self._learner.predict(estimator)

        if self._n_outputs == 1:
            results = [fit_output(0)]
        else:
            results = self._learner.map(fit_output, range(self._n_outputs))
        estimators = [estimator for estimator, _ in results]
        direction = np.hstack([predictions for _, predictions in results])
        if self._params.line_search == "leaf":
            return _Update(estimators, direction, 1.0)
        update = _Update(estimators, direction, self._find_step(direction, rows))
        alternative = self._fit_stalled_rows(gradient, sample, rows, iteration)
        if alternative is None:
            return update
        loss_changes = self._compute_losses_after(alternative) - self._compute_losses_after(update)
        return alternative if compute_weighted_mean(loss_changes, sample.weights) < 0 else update

    def _fit_stalled_rows(
        self, gradient: np.ndarray, sample: RowSample, rows: np.ndarray, iteration: int
    ) -> _Update | None:
        """Return an update that moves only groups of rows with large residuals, if there are such groups.

        With a bounded gradient, a majority of tiny residuals keeps the common step near 0.
        """
        is_stalled = self._line_search.find_stalled_rows(self._y, self._scores, sample.weights)
        if not is_stalled.any():
            return None
        # One estimator finds the groups; a second, fitted to the groups' steps, moves no other row.
        grouping_estimator = self._fit_estimator(
            np.where(is_stalled, gradient[:, 0], 0), sample, iteration, 0
        )
        group_steps = self._line_search.compute_group_steps(
            self._y, self._scores, self._learner.predict(grouping_estimator), sample.weights, is_stalled
        )
        if not group_steps.any():
            return None
        estimator = self._fit_estimator(group_steps, sample, iteration, 0)
        direction = self._learner.predict(estimator)
        return _Update([estimator], direction, self._find_step(direction, rows))

    def _draw_rows(self, iteration: int) -> np.ndarray:
        rng = np.random.default_rng(derive_seed(self._seed, iteration, _SUBSAMPLE_SEED_STREAM))
        n_rows = len(self._train_rows)
        n_draws = max(1, round(self._params.subsample * n_rows))
        return self._train_rows[draw_without_replacement(rng, n_rows, n_draws) > 0]

    def _take_rows(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the targets, scores and weights of the increasing `rows`, without a copy if that is all."""
        if len(rows) == len(self._y):
            return self._y, self._scores, self._weights
        return self._y[rows], self._scores[rows], self._weights[rows]

    def _fit_estimator(self, targets: np.ndarray, sample: RowSample, iteration: int, output: int) -> object:
        estimator_index = iteration * self._n_outputs + output
        seed = derive_seed(self._seed, iteration, output)
        return self._learner.fit(estimator_index, sample, seed, y=np.ascontiguousarray(targets))

    def _optimize_leaf_values(self, tree: object, rows: np.ndarray, output: int) -> None:
        """Overwrite each leaf value of a built-in tree with the best step for the leaf's `rows`."""
        assert isinstance(self._learner, BoundTreeLearner) and isinstance(tree, BinnedTree)
        y, scores, weights = self._take_rows(rows)
        leaf_indices = self._learner.assign_leaves(tree)[rows]
        tree.values[:, 0] = self._line_search.compute_leaf_steps(
            y, scores, output, weights, leaf_indices, len(tree.values)
        )

    def _find_step(self, direction: np.ndarray, rows: np.ndarray) -> float:
        y, scores, weights = self._take_rows(rows)
        return self._line_search.find_step(y, scores, direction[rows], weights)

    def _compute_losses_after(self, update: _Update) -> np.ndarray:
        return self._line_search.compute_pointwise_loss(
            self._y, self._scores + update.step * update.direction
        )

    def _average_losses(self, losses: np.ndarray, rows: np.ndarray) -> float:
        selection = slice(None) if len(rows) == len(losses) else rows
        return float(compute_weighted_mean(losses[selection], self._weights[selection]))

    def _build_model(self, estimators: list[object], steps: np.ndarray) -> StagewiseModel:
        n_outputs = self._n_outputs
        ensemble = WeightedEnsemble(
            estimators=self._learner.collect_estimators(estimators),
            weights=np.repeat(self._params.learning_rate * steps, n_outputs),
            rule="mean",
            is_classification=False,
            n_outputs=n_outputs,
            output_indices=np.tile(np.arange(n_outputs), len(steps)) if n_outputs > 1 else None,
        )
        return StagewiseModel(ensemble, self._init_score, steps, self._params.objective.link.name)

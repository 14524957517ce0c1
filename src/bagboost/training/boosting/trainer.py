"""The boosting loop. It reads rows only through shards."""

import math
import time

import numpy as np

from bagboost.callbacks import TrainingCallback, TrainingState
from bagboost.engine.boosting.boosting_state import BoostingState, prepare_tree
from bagboost.engine.growing.tree_grower import TreeGrower
from bagboost.engine.histogram.layout import HistogramLayout
from bagboost.engine.model.nodes import NODE
from bagboost.engine.numeric.exact_accumulator import MAX_TRIMMED_ROWS, compute_exact_sum
from bagboost.engine.parallel.thread_pool import ThreadPool
from bagboost.objectives import Objective, TargetScaler
from bagboost.training.boosting.leaf_values import LeafEstimator
from bagboost.training.boosting.params import BoostingParams
from bagboost.training.boosting.round_runners import (
    FusedRoundRunner,
    PythonRoundRunner,
    RoundRunner,
    TrainingHistory,
    update_gradient_bounds,
)
from bagboost.training.boosting.shard_ops import BoostingShardGroup, DisplayLosses

_MIN_LOG_LIKELIHOOD_GAIN = 0.1  # over all validation rows, for an iteration to count as the new best
_VALIDATION_ROWS_PER_TRIMMED_ROW = 5
_INIT_SCORE_NEWTON_STEPS = 20
_SINGLE_LEAF_TREE = np.zeros(1, NODE)
_BATCH_SECONDS = 0.05  # between returns to Python, where callbacks run and signals are handled
_MIN_MEASURED_SECONDS = 1e-4


class BoostingTrainer:
    """Trains one sequence of trees.

    Call `reset_scores`, usually with the result of `fit_init_score`, then `start_training` and `train`. The
    validation rows are either among `shards` or in `validation_shards`. `target_scaler` only converts the
    reported metrics.
    """

    def __init__(
        self,
        shards: BoostingShardGroup,
        layout: HistogramLayout,
        params: BoostingParams,
        thread_pool: ThreadPool,
        *,
        validation_shards: BoostingShardGroup | None = None,
        target_scaler: TargetScaler | None = None,
    ) -> None:
        self.shards = shards
        self.validation_shards = validation_shards
        self.params = params
        self.objective = params.objective
        self.history = TrainingHistory()
        self.is_stopped_by_callback = False
        self._shard_groups = [shards] if validation_shards is None else [shards, validation_shards]
        self._target_scaler = target_scaler or TargetScaler()
        self.state = self._create_state()
        self._leaf_estimator = LeafEstimator(shards, self.state)
        n_rows = self.state.n_rows
        n_channels = params.compute_tree_sizes(n_rows).n_gradient_channels
        self.grower = TreeGrower(
            layout, n_channels, n_rows, params.tree_params, shards, thread_pool, parallelize_nodes=True
        )

    def _create_state(self) -> BoostingState:
        counts = self.shards.count_rows()
        validation_counts = counts if self.validation_shards is None else self.validation_shards.count_rows()
        validation_weight = compute_exact_sum(validation_counts.validation_weight)
        n_rows = int(counts.n_training_rows)
        sizes = self.params.compute_tree_sizes(n_rows)
        group_size = self.objective.n_outputs // sizes.n_output_groups
        n_mixtures = sizes.n_gradient_channels if sizes.n_gradient_channels < group_size else 0

        if self.objective.has_class_codes:
            # The largest losses belong to minority-class rows, so none are trimmed. Without a minimum
            # improvement, a few correctly classified rows would reward more confidence indefinitely.
            max_trimmed_rows = 0
            min_improvement = _MIN_LOG_LIKELIHOOD_GAIN / max(validation_weight, 1)
        else:
            n_validation_rows = int(validation_counts.n_validation_rows)
            max_trimmed_rows = min(MAX_TRIMMED_ROWS, n_validation_rows // _VALIDATION_ROWS_PER_TRIMMED_ROW)
            min_improvement = 0.0

        return BoostingState(
            n_rows=n_rows,
            training_weight=compute_exact_sum(counts.training_weight),
            n_output_groups=sizes.n_output_groups,
            group_size=group_size,
            n_mixtures=n_mixtures,
            subsample=self.params.subsample,
            l1=self.params.tree_params.l1_regularization,
            l2=self.params.tree_params.l2_regularization,
            newton_step_factor=self.objective.newton_step_factor,
            max_newton_step=self.objective.max_newton_step,
            sum_bounds=np.empty((sizes.n_output_groups, 2)),
            output_mixtures=np.empty(n_mixtures * group_size, np.float32),
            validation_weight=validation_weight,
            max_trimmed_rows=max_trimmed_rows,
            min_improvement=min_improvement,
            n_iter_no_change=self.params.n_iter_no_change or 0,
        )

    @property
    def iteration(self) -> int:
        """The number of finished iterations, including those before a warm start."""
        return self.state.iteration

    @property
    def is_finished(self) -> bool:
        return bool(self.state.has_stopped) or self.iteration >= self.params.n_iterations

    def fit_init_score(self) -> np.ndarray:
        """Return the constant score of each output that minimizes the training loss."""
        statistics = self.shards.sum_init_statistics()
        if len(statistics.weighted_sums) == 0:
            return self._search_init_score()
        sums = np.array([compute_exact_sum(accumulator) for accumulator in statistics.weighted_sums])
        means = sums / compute_exact_sum(statistics.weight)
        return self.objective.compute_init_score(means, self.state.n_rows)

    def _search_init_score(self) -> np.ndarray:
        """For an objective without a closed form, boost trees of a single leaf."""
        scores = np.zeros((self.objective.n_outputs, 1))
        n_steps = 1 if self.objective.leaf_quantiles else _INIT_SCORE_NEWTON_STEPS  # a quantile is exact
        for _ in range(n_steps):
            self.shards.reset_scores(scores, self.objective)
            objective = self._leaf_estimator.adapt_objective(self.objective)
            update_gradient_bounds(self.state, self.shards.compute_gradients(objective))
            steps = np.empty_like(scores)
            for output_group, group_steps in enumerate(np.split(steps, self.state.n_output_groups)):
                prepare_tree(self.state, output_group)
                group_steps[:] = self._leaf_estimator.compute_leaf_values(
                    _SINGLE_LEAF_TREE, objective, output_group, is_regularized=False
                )
            if objective.has_class_codes:  # full Newton steps overshoot where the Hessian is small
                steps = np.clip(steps / 2, -1, 1)
            scores = scores + steps
        return scores[:, 0]

    def reset_scores(self, init_score: np.ndarray) -> Objective:
        """Set all rows to `init_score`, and return the objective that measures the validation loss.

        That objective is adapted once, so that the losses of different iterations are comparable.
        """
        scores = init_score[:, None]
        self.shards.reset_scores(scores, self.objective)
        validation_objective = self._leaf_estimator.adapt_objective(self.objective)
        for shards in self._shard_groups:
            shards.reset_scores(scores, validation_objective)
        return validation_objective

    def start_training(self, seed: int, first_iteration: int = 0) -> None:
        """Set the seed, and the index of the first iteration, which also enters each tree's seed."""
        self.state.seed = seed
        self.state.iteration = first_iteration
        self.state.best_iteration = first_iteration

    def restore_history(self, history: TrainingHistory) -> None:
        """Adopt the iterations of an interrupted run, whose `state` the caller has restored."""
        self.history = history
        if self.is_finished:
            return
        n_output_groups = self.state.n_output_groups
        for shards in self._shard_groups:
            for index, (nodes, values) in enumerate(zip(history.trees, history.leaf_values, strict=True)):
                output_group = index % n_output_groups
                outputs = slice(output_group, output_group + self.state.group_size)
                leaf_values = np.ascontiguousarray(values.T[outputs])
                shards.assign_leaves(nodes)
                if index < len(history.trees) - 1:
                    shards.add_leaf_values(output_group, leaf_values)
                else:
                    shards.finish_iteration(leaf_values, None)  # also updates the validation losses

    def train(
        self, callback: TrainingCallback | None = None, runner: RoundRunner | None = None
    ) -> TrainingHistory:
        """Run the remaining iterations, by default with the fastest runner that supports the parameters.

        Only `after_iteration` of the callback is called; the caller announces the loop.
        """
        callback = callback or TrainingCallback()
        runner = runner or self.create_round_runner()
        batch_size = 1
        while not self.is_finished:
            first_iteration = self.iteration
            batch_size = min(batch_size, self.params.n_iterations - first_iteration)
            if callback.period is not None:
                batch_size = min(batch_size, callback.period - first_iteration % callback.period)
            start_time = time.perf_counter()
            batch = runner.run_iterations(batch_size)
            elapsed_seconds = max(time.perf_counter() - start_time, _MIN_MEASURED_SECONDS)
            batch_size = math.ceil(batch.n_iterations * _BATCH_SECONDS / elapsed_seconds)
            self.history.append_iterations(batch)
            self._report_iterations(callback, first_iteration)
        return self.history

    def create_round_runner(self) -> RoundRunner:
        if FusedRoundRunner.is_supported(self.shards, self.params, self.validation_shards is not None):
            return FusedRoundRunner(self.shards, self.grower, self.state, self.params)
        return PythonRoundRunner(self.shards, self.grower, self.state, self.params, self.validation_shards)

    def _report_iterations(self, callback: TrainingCallback, first_iteration: int) -> None:
        """Call `callback` for each iteration of the last batch, until it stops training."""
        for iteration in range(first_iteration + 1, self.iteration + 1):
            if callback.after_iteration(TrainingState(iteration, self._compute_metrics)):
                # Drop the rest of the batch, whose size depends on timing.
                self.history.discard_iterations(self.iteration - iteration)
                self.state.iteration = iteration
                self.state.has_stopped = True
                self.is_stopped_by_callback = True
                return

    def _compute_metrics(self) -> dict[str, float]:
        """Return the losses that are available, in the target's units, estimated on a sample of the rows."""
        sums = DisplayLosses(*np.sum([shards.sum_display_losses() for shards in self._shard_groups], axis=0))
        with np.errstate(invalid="ignore"):
            mean_losses = np.divide(
                [sums.training_loss, sums.validation_loss], [sums.training_weight, sums.validation_weight]
            )
        label, (training_value, validation_value) = self.objective.to_metric_units(
            mean_losses, self._target_scaler
        )
        metrics = {f"training {label}": training_value, "held out": validation_value}
        return {name: value for name, value in metrics.items() if np.isfinite(value)}

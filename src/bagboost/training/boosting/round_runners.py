"""Two implementations of the boosting iteration, which give identical results.

`PythonRoundRunner` is the reference and supports everything. `FusedRoundRunner` runs the same steps in one
kernel. On small datasets the Python calls would take longer than the trees, and would hold the GIL while
other threads train other boosters.
"""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Protocol

import numpy as np

from bagboost.engine.boosting.boosting_state import (
    BoostingState,
    bound_gradient_sums,
    prepare_tree,
    update_early_stopping,
)
from bagboost.engine.boosting.fused_loop import FusedLoopState, ThreadState, run_fused_iterations
from bagboost.engine.growing.tree_grower import TreeGrower
from bagboost.engine.model.nodes import NODE
from bagboost.engine.numeric.quantization import QuantizationScales
from bagboost.engine.parallel.barrier import FINISHED, PAUSED, Barrier, yield_thread
from bagboost.objectives import Objective
from bagboost.training.boosting.leaf_values import LeafEstimator, enforce_monotonicity
from bagboost.training.boosting.params import BoostingParams
from bagboost.training.boosting.shard_ops import (
    GRADIENT_COUNTS_SIZE,
    BoostingShardGroup,
    BoostingShardOps,
    RowSampling,
)

_MAX_LOG_BYTES = 1 << 22  # of the trees that the fused loop records in one batch
_FLOAT64_BYTES = 8
_WORDS_PER_NODE = NODE.itemsize // np.dtype(np.int64).itemsize


@dataclass
class TrainingHistory:
    """The trees and validation losses of consecutive iterations."""

    trees: list[np.ndarray] = field(default_factory=list)  # `NODE` arrays whose thresholds are bins
    leaf_values: list[np.ndarray] = field(default_factory=list)  # per tree, [leaf, output] over all outputs
    validation_losses: list[float] = field(default_factory=list)  # per iteration, minus the initial loss

    @property
    def n_iterations(self) -> int:
        return len(self.validation_losses)

    def append_iterations(self, other: "TrainingHistory") -> None:
        self.trees += other.trees
        self.leaf_values += other.leaf_values
        self.validation_losses += other.validation_losses

    def discard_iterations(self, n_iterations: int) -> None:
        """Remove the last `n_iterations`."""
        trees_per_iteration = len(self.trees) // self.n_iterations
        n_retained = self.n_iterations - n_iterations
        del self.trees[n_retained * trees_per_iteration :]
        del self.leaf_values[n_retained * trees_per_iteration :]
        del self.validation_losses[n_retained:]


class RoundRunner(Protocol):
    """Advances a `BoostingState` and the scores of its shards."""

    def run_iterations(self, max_iterations: int) -> TrainingHistory:
        """Run from 1 to `max_iterations` iterations, and return them."""


class PythonRoundRunner(RoundRunner):
    """Runs one iteration at a time through `BoostingShardOps`, so the shards may be remote."""

    def __init__(
        self,
        shards: BoostingShardOps,
        grower: TreeGrower,
        state: BoostingState,
        params: BoostingParams,
        validation_shards: BoostingShardOps | None = None,
    ) -> None:
        self._shards = shards
        self._grower = grower
        self._state = state
        self._params = params
        self._validation_shards = validation_shards
        self._leaf_estimator = LeafEstimator(shards, state)
        self._next_gradient_counts: np.ndarray | None = None  # if the shards' gradients are current

    def run_iterations(self, max_iterations: int) -> TrainingHistory:
        objective = self._leaf_estimator.adapt_objective(self._params.objective)
        gradient_counts = self._next_gradient_counts
        if gradient_counts is None:
            gradient_counts = self._shards.compute_gradients(objective)
        update_gradient_bounds(self._state, gradient_counts)

        history = TrainingHistory()
        n_output_groups = self._state.n_output_groups
        for output_group in range(n_output_groups):
            self._grower.thread_pool.check_cancelled()
            nodes, leaf_values = self._fit_tree(objective, output_group)
            history.trees.append(nodes)
            history.leaf_values.append(self._expand_to_all_outputs(output_group, leaf_values))
            if self._validation_shards is not None:
                self._validation_shards.assign_leaves(nodes)
            if output_group < n_output_groups - 1:  # `finish_iteration` adds the last tree
                self._add_leaf_values(output_group, leaf_values)

        # An adaptive objective depends on the new scores, so its gradients cannot be requested yet.
        is_adaptive = objective is not self._params.objective
        self._finish_iteration(leaf_values, None if is_adaptive else objective)
        history.validation_losses.append(self._state.validation_loss)
        return history

    def _fit_tree(self, objective: Objective, output_group: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the nodes of the next tree, and its values as [output, leaf]."""
        sampling = self._prepare_tree(output_group)
        root_sums = self._shards.sample_rows(output_group, sampling)
        nodes, _ = self._grower.grow_tree(root_sums, sampling.scales, sampling.seed)
        leaf_values = self._leaf_estimator.compute_leaf_values(nodes, objective, output_group)
        directions = self._params.tree_params.monotonic_constraints
        if directions is not None:
            enforce_monotonicity(nodes, leaf_values[0], directions)
        return nodes, objective.shrink_leaf_values(leaf_values, self._params.learning_rate)

    def _prepare_tree(self, output_group: int) -> RowSampling:
        state = self._state
        prepare_tree(state, output_group)
        return RowSampling(
            seed=state.tree_seed,
            min_probability=state.min_probability,
            probability_slope=state.probability_slope,
            output_mixtures=state.output_mixtures.copy(),
            scales=QuantizationScales(state.gradient_scale, state.hessian_scale, state.count_shift),
        )

    def _expand_to_all_outputs(self, output_group: int, leaf_values: np.ndarray) -> np.ndarray:
        """Return the values as [leaf, output], with 0 for the outputs of other groups."""
        if self._state.n_output_groups == 1:
            return leaf_values.T
        expanded = np.zeros((leaf_values.shape[1], self._state.n_output_groups))
        expanded[:, output_group] = leaf_values[0]
        return expanded

    def _add_leaf_values(self, output_group: int, leaf_values: np.ndarray) -> None:
        self._shards.add_leaf_values(output_group, leaf_values)
        if self._validation_shards is not None:
            self._validation_shards.add_leaf_values(output_group, leaf_values)

    def _finish_iteration(self, leaf_values: np.ndarray, next_objective: Objective | None) -> None:
        sums = self._shards.finish_iteration(leaf_values, next_objective)
        self._next_gradient_counts = None if next_objective is None else sums.gradient_counts
        if self._validation_shards is not None:
            sums = self._validation_shards.finish_iteration(leaf_values, None)
        # The copy is writable and aligned, which an array from a message need not be.
        update_early_stopping(self._state, sums.validation_loss_change.copy())


class FusedRoundRunner(RoundRunner):
    """Runs batches of iterations in `engine/boosting/fused_loop.py`, with one thread per shard."""

    @staticmethod
    def is_supported(shards: BoostingShardGroup, params: BoostingParams, has_validation_shards: bool) -> bool:
        """Return whether every step of the iteration is compiled."""
        return (
            shards.collective.is_local
            and params.objective.kernel_id is not None
            and params.tree_params.monotonic_constraints is None
            and not has_validation_shards
        )

    def __init__(
        self, shards: BoostingShardGroup, grower: TreeGrower, state: BoostingState, params: BoostingParams
    ) -> None:
        self._grower = grower
        self._state = state
        self._n_outputs = params.objective.n_outputs
        self._max_leaves = grower.state.max_leaves
        shard_states = [shard.to_thread_state(self._max_leaves) for shard in shards.local_shards]
        nodes = np.empty(2 * self._max_leaves, NODE)
        self._loop = FusedLoopState(
            boosting=state,
            grower=grower.state,
            barrier=Barrier(grower.n_threads),
            objective_id=params.objective.kernel_id,
            learning_rate=params.learning_rate,
            n_shards=len(shard_states),
            partial_sum_addresses=np.array(
                [shard_state.partial_sums.ctypes.data for shard_state in shard_states]
            ),
            nodes=nodes,
            node_words=nodes.view(np.int64),
            leaf_nodes=np.empty(self._max_leaves, np.int32),
            leaf_values=np.empty(state.group_size * self._max_leaves),
        )
        # Threads without a shard only search for splits.
        idle_states = [ThreadState() for _ in range(len(shard_states), grower.n_threads)]
        self._thread_states = shard_states + idle_states

    def run_iterations(self, max_iterations: int) -> TrainingHistory:
        bytes_per_leaf = 2 * NODE.itemsize + _FLOAT64_BYTES * self._n_outputs
        bytes_per_iteration = self._state.n_output_groups * self._max_leaves * bytes_per_leaf
        n_iterations = max(1, min(max_iterations, _MAX_LOG_BYTES // bytes_per_iteration))
        logged_values = self._allocate_log(n_iterations)
        self._loop.stop_iteration = self._state.iteration + n_iterations
        self._grower.thread_pool.map(self._run_thread, range(len(self._thread_states)))
        check_gradient_overflow(self._state)
        return self._read_log(logged_values)

    def _allocate_log(self, n_iterations: int) -> np.ndarray:
        """Give the loop empty arrays for its results, and return the one for leaf values."""
        n_trees = n_iterations * self._state.n_output_groups
        n_leaves = n_trees * self._max_leaves
        logged_values = np.zeros((n_leaves, self._n_outputs))
        self._loop.logged_values = logged_values
        self._loop.logged_nodes = np.empty(2 * n_leaves, NODE).view(np.int64)
        self._loop.logged_leaf_offsets = np.zeros(n_trees + 1, np.int64)
        self._loop.logged_losses = np.empty(n_iterations)
        self._loop.n_logged_trees = 0
        return logged_values

    def _run_thread(self, thread_index: int) -> None:
        thread_state = self._thread_states[thread_index]
        while (status := run_fused_iterations(self._loop, thread_state, thread_index)) != FINISHED:
            yield_thread(status, self._grower.thread_pool)
            if status == PAUSED:
                self._grower.run_thread(thread_index)

    def _read_log(self, logged_values: np.ndarray) -> TrainingHistory:
        n_trees = self._loop.n_logged_trees
        leaf_offsets = self._loop.logged_leaf_offsets[: n_trees + 1].tolist()
        # A tree with n leaves has 2n - 1 nodes.
        node_offsets = [2 * leaf_offset - index for index, leaf_offset in enumerate(leaf_offsets)]
        # Copy the used parts, so that the history does not keep the whole log in memory.
        nodes = self._loop.logged_nodes[: _WORDS_PER_NODE * node_offsets[-1]].copy().view(NODE)
        leaf_values = logged_values[: leaf_offsets[-1]].copy()
        return TrainingHistory(
            trees=[nodes[start:stop] for start, stop in pairwise(node_offsets)],
            leaf_values=[leaf_values[start:stop] for start, stop in pairwise(leaf_offsets)],
            validation_losses=self._loop.logged_losses[: n_trees // self._state.n_output_groups].tolist(),
        )


def update_gradient_bounds(state: BoostingState, gradient_counts: np.ndarray) -> None:
    """Set the bounds that determine the quantization scales, from the result of `compute_gradients`."""
    bound_gradient_sums(state, gradient_counts.reshape(state.n_output_groups * GRADIENT_COUNTS_SIZE))
    check_gradient_overflow(state)


def check_gradient_overflow(state: BoostingState) -> None:
    if state.has_overflowed:
        raise ValueError(
            f"The gradients of the loss overflowed after {state.iteration} iterations. "
            "Lower learning_rate or raise l2_regularization."
        )

"""The operations that boosting runs on its shards, with their arguments and results.

Every result that affects the model consists of integers, which are added over the shards. An *accumulator*
is the int64[512] of `accumulate_exact`. An iteration grows one tree for each *output group*: there is either
one group of all outputs, or one group per output.
"""

from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from bagboost.engine.growing.shards import ShardGroup, ShardOps
from bagboost.engine.numeric.quantization import QuantizationScales
from bagboost.objectives import Objective

if TYPE_CHECKING:
    from bagboost.training.boosting.boosting_shard import BoostingShard  # noqa: F401

ACCUMULATOR_SIZE = 512
GRADIENT_COUNTS_SIZE = 512  # per output group: the float32 exponents of the gradients, then of the Hessians
RADIX_SIZE = 256
RADIX_SHIFTS = (24, 16, 8, 0)  # of the digits of a float32 sort key, most significant first

# A remote caller may defer these and send them with its next operation.
OPERATIONS_WITHOUT_RESULT = ("reset_scores", "assign_leaves", "add_leaf_values")


class RowSampling(NamedTuple):
    """How the rows of one tree are sampled and quantized.

    A row is sampled with probability `min_probability + probability_slope * |gradient|`.
    """

    seed: int
    min_probability: float
    probability_slope: float
    output_mixtures: np.ndarray  # float32[mixture * output]; empty if splits use the outputs themselves
    scales: QuantizationScales


class RowCounts(NamedTuple):
    n_training_rows: int
    n_validation_rows: int
    training_weight: np.ndarray  # accumulator
    validation_weight: np.ndarray  # accumulator


class InitStatistics(NamedTuple):
    weight: np.ndarray  # accumulator
    weighted_sums: np.ndarray  # an accumulator for each result of `Objective.compute_init_statistics`


class IterationSums(NamedTuple):
    validation_loss_change: np.ndarray  # accumulator
    gradient_counts: np.ndarray  # the result of `compute_gradients`; empty if it was not requested


class DisplayLosses(NamedTuple):
    """Approximate weighted sums over a sample of the rows. Only their ratios are meaningful."""

    training_loss: float
    training_weight: float
    validation_loss: float
    validation_weight: float


class BoostingShardOps(ShardOps, Protocol):
    """Implemented by one shard, and by a group of shards, which adds their results."""

    def count_rows(self) -> RowCounts:
        """Return the number and the total weight of the training rows and of the validation rows."""

    def sum_init_statistics(self) -> InitStatistics:
        """Return the sums over the training rows from which the objective computes the initial score."""

    def reset_scores(self, scores: np.ndarray, objective: Objective) -> None:
        """Set the scores to `scores[output, row or 1]`, and measure the validation loss by `objective`."""

    def compute_gradients(self, objective: Objective) -> np.ndarray:
        """Store the weighted gradients and Hessians; return [output group, `GRADIENT_COUNTS_SIZE`] counts."""

    def sample_rows(self, output_group: int, sampling: RowSampling) -> np.ndarray:
        """Put a sample of the rows in the root of the next tree, and return the root's sums."""

    def assign_leaves(self, nodes: np.ndarray) -> None:
        """Store the leaf of every row in the tree `nodes`."""

    def sum_leaf_gradients(
        self, output_group: int, nodes: np.ndarray, gradient_scale: float, hessian_scale: float
    ) -> np.ndarray:
        """Run `assign_leaves`, and return the sums of gradients and Hessians as [output, leaf, 2]."""

    def count_residual_digits(
        self, prefixes: np.ndarray, shift: int, weight_scale: float, use_magnitudes: bool
    ) -> np.ndarray:
        """Return one pass of a radix selection on the residuals, as weights by [output, leaf, digit].

        It counts the sort keys that start with `prefixes[output, leaf]`, by their digit at `shift`. With
        `use_magnitudes`, it counts absolute residuals, and all rows are in one leaf.
        """

    def add_leaf_values(self, output_group: int, leaf_values: np.ndarray) -> None:
        """Add `leaf_values[output, leaf]` to the scores, by the leaves that were assigned last."""

    def finish_iteration(self, leaf_values: np.ndarray, next_objective: Objective | None) -> IterationSums:
        """Run `add_leaf_values` for the last output group, and return the change in validation loss.

        With `next_objective` it also runs `compute_gradients`, which saves a round trip.
        """

    def sum_display_losses(self) -> DisplayLosses:
        """Return the current losses for progress reports."""


class BoostingShardGroup(ShardGroup["BoostingShard"], BoostingShardOps):
    """Runs each operation on all shards, and adds the results."""

    def count_rows(self) -> RowCounts:
        return RowCounts(*self.reduce_sum(BoostingShardOps.count_rows))

    def sum_init_statistics(self) -> InitStatistics:
        return InitStatistics(*self.reduce_sum(BoostingShardOps.sum_init_statistics))

    def reset_scores(self, scores: np.ndarray, objective: Objective) -> None:
        self.reduce_sum(BoostingShardOps.reset_scores, scores, objective)

    def compute_gradients(self, objective: Objective) -> np.ndarray:
        return self.reduce_sum(BoostingShardOps.compute_gradients, objective)

    def sample_rows(self, output_group: int, sampling: RowSampling) -> np.ndarray:
        return self.reduce_sum(BoostingShardOps.sample_rows, output_group, sampling)

    def assign_leaves(self, nodes: np.ndarray) -> None:
        self.reduce_sum(BoostingShardOps.assign_leaves, nodes)

    def sum_leaf_gradients(
        self, output_group: int, nodes: np.ndarray, gradient_scale: float, hessian_scale: float
    ) -> np.ndarray:
        return self.reduce_sum(
            BoostingShardOps.sum_leaf_gradients, output_group, nodes, gradient_scale, hessian_scale
        )

    def count_residual_digits(
        self, prefixes: np.ndarray, shift: int, weight_scale: float, use_magnitudes: bool
    ) -> np.ndarray:
        return self.reduce_sum(
            BoostingShardOps.count_residual_digits, prefixes, shift, weight_scale, use_magnitudes
        )

    def add_leaf_values(self, output_group: int, leaf_values: np.ndarray) -> None:
        self.reduce_sum(BoostingShardOps.add_leaf_values, output_group, leaf_values)

    def finish_iteration(self, leaf_values: np.ndarray, next_objective: Objective | None) -> IterationSums:
        return IterationSums(*self.reduce_sum(BoostingShardOps.finish_iteration, leaf_values, next_objective))

    def sum_display_losses(self) -> DisplayLosses:
        return DisplayLosses(*self.reduce_sum(BoostingShardOps.sum_display_losses))


def count_leaves(nodes: np.ndarray) -> int:
    """Return the number of leaves of one binary tree."""
    return (len(nodes) + 1) // 2

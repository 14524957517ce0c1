"""The per-row state of boosting: scores, gradients and validation losses."""

from typing import NamedTuple

import numpy as np

from bagboost.data.dataset import Metadata
from bagboost.engine.boosting.fused_loop import ThreadState
from bagboost.engine.boosting.gradients import Gradients, apply_sample_weights, sample_and_quantize_rows
from bagboost.engine.boosting.score_updater import (
    N_ACCUMULATOR_COPIES,
    LeafAssigner,
    add_leaf_values,
    assign_leaves,
    count_radix_digits,
    sum_leaf_gradients,
)
from bagboost.engine.growing.shards import Shard
from bagboost.engine.histogram.binned_rows import BinnedRows
from bagboost.engine.histogram.layout import HistogramLayout
from bagboost.engine.jit.decorators import as_contiguous
from bagboost.engine.matrix.matrix_reader import round_up_to_block
from bagboost.engine.numeric.exact_accumulator import accumulate_exact
from bagboost.engine.parallel.collective import partition_op
from bagboost.objectives import Objective
from bagboost.training.boosting.shard_ops import (
    ACCUMULATOR_SIZE,
    GRADIENT_COUNTS_SIZE,
    RADIX_SHIFTS,
    RADIX_SIZE,
    BoostingShardOps,
    DisplayLosses,
    InitStatistics,
    IterationSums,
    RowCounts,
    RowSampling,
    count_leaves,
)

_MAX_DISPLAY_ROWS = 10_000
_STATISTICS_BATCH_SIZE = 1 << 15  # rows


class TreeSizes(NamedTuple):
    """The dimensions of the trees of one iteration."""

    n_output_groups: int
    n_gradient_channels: int  # in a histogram cell: the group's outputs, or fewer mixtures of them
    max_leaves: int


class ShardRows(NamedTuple):
    """The rows of one shard."""

    bins: BinnedRows
    first_row: int  # its index in the whole dataset, which seeds the sampling
    y: np.ndarray  # [target, row]
    weights: np.ndarray  # 0 for a row that is not trained on
    clipped_weights: np.ndarray  # for the initial score and the validation loss
    validation_rows: np.ndarray  # indices


class BoostingShard(Shard, BoostingShardOps):
    """`BoostingShardOps` on rows in this process. Per-row arrays are padded to whole blocks."""

    def __init__(
        self, layout: HistogramLayout, rows: ShardRows, objective: Objective, sizes: TreeSizes
    ) -> None:
        super().__init__(layout, rows.bins, sizes.n_gradient_channels, sizes.max_leaves)
        self.objective = objective
        self.n_rows = rows.bins.n_rows
        self.n_output_groups = sizes.n_output_groups
        self._clipped_weights = rows.clipped_weights
        self._leaf_assigner = LeafAssigner(rows.bins)

        self._gradients = Gradients(rows.weights, objective.n_outputs, rows.first_row)
        self._group_size = objective.n_outputs // sizes.n_output_groups
        self._group_gradients = [
            self._gradients.select_outputs(output_group, self._group_size)
            for output_group in range(sizes.n_output_groups)
        ]

        n_padded_rows = round_up_to_block(self.n_rows)
        self._scores = np.zeros((objective.n_outputs, n_padded_rows))
        y = np.zeros((len(rows.y), n_padded_rows), np.float32 if objective.has_class_codes else np.float64)
        y[:, : self.n_rows] = rows.y
        self._metadata = Metadata(y, self._gradients.weights)

        self._validation_rows = rows.validation_rows
        self._validation_y = rows.y[:, rows.validation_rows]
        self._validation_weights = rows.clipped_weights[rows.validation_rows]
        self._validation_scores: np.ndarray  # set by `reset_scores`
        self._validation_losses: np.ndarray
        self._residuals: np.ndarray  # set by the first pass of `count_residual_digits`

    def count_rows(self) -> RowCounts:
        return RowCounts(
            n_training_rows=int(np.count_nonzero(self._gradients.weights)),
            n_validation_rows=len(self._validation_rows),
            training_weight=accumulate_exact(self._gradients.weights),
            validation_weight=accumulate_exact(self._validation_weights),
        )

    def sum_init_statistics(self) -> InitStatistics:
        # Work in batches: the allocator would retain full-length temporaries for the rest of the fit.
        sums = self._sum_batch_statistics(0)
        for start in range(_STATISTICS_BATCH_SIZE, self.n_rows, _STATISTICS_BATCH_SIZE):
            sums += self._sum_batch_statistics(start)
        return InitStatistics(weight=sums[0], weighted_sums=sums[1:])

    def _sum_batch_statistics(self, start: int) -> np.ndarray:
        rows = slice(start, min(start + _STATISTICS_BATCH_SIZE, self.n_rows))
        is_training_row = self._gradients.weights[rows] > 0
        weights = np.where(is_training_row, self._clipped_weights[rows], 0)
        statistics = self.objective.compute_init_statistics(self._metadata.y[:, rows])
        weighted_sums = [accumulate_exact(weights * values) for values in statistics]
        return np.array([accumulate_exact(weights), *weighted_sums])

    def reset_scores(self, scores: np.ndarray, objective: Objective) -> None:
        self.objective = objective
        self._scores[:, : self.n_rows] = scores
        self._validation_scores = self._scores[:, self._validation_rows]
        self._validation_losses = objective.compute_pointwise_loss(
            self._validation_scores, self._validation_y
        )

    def compute_gradients(self, objective: Objective) -> np.ndarray:
        counts = np.empty((self.n_output_groups, GRADIENT_COUNTS_SIZE), np.int64)
        objective.compute_gradients(self._scores, self._metadata, self._gradients)
        for gradients, group_counts in zip(self._group_gradients, counts, strict=True):
            apply_sample_weights(gradients, group_counts)
        return counts

    def sample_rows(self, output_group: int, sampling: RowSampling) -> np.ndarray:
        root_sums = np.empty(self.partition.layout.n_channels, np.int64)
        n_mixtures = len(sampling.output_mixtures) // self._group_size
        sample_and_quantize_rows(
            self._group_gradients[output_group],
            self.partition,
            sampling.seed,
            sampling.min_probability,
            sampling.probability_slope,
            sampling.output_mixtures,
            n_mixtures,
            *sampling.scales,
            root_sums,
        )
        return root_sums

    def assign_leaves(self, nodes: np.ndarray) -> None:
        assign_leaves(self._leaf_assigner, nodes)

    def sum_leaf_gradients(
        self, output_group: int, nodes: np.ndarray, gradient_scale: float, hessian_scale: float
    ) -> np.ndarray:
        self.assign_leaves(nodes)
        gradients = self._group_gradients[output_group]
        return sum_leaf_gradients(
            self._leaf_assigner, gradients, count_leaves(nodes), gradient_scale, hessian_scale
        )

    def count_residual_digits(
        self, prefixes: np.ndarray, shift: int, weight_scale: float, use_magnitudes: bool
    ) -> np.ndarray:
        if shift == RADIX_SHIFTS[0]:
            residuals = np.empty(self._scores.shape, np.float32)
            np.subtract(self._metadata.y, self._scores, out=residuals)
            self._residuals = np.abs(residuals) if use_magnitudes else residuals
        leaves = self._leaf_assigner.row_leaves
        if use_magnitudes:
            leaves = np.zeros_like(leaves)
        weights = self._gradients.weights
        counts = np.zeros((*prefixes.shape, RADIX_SIZE), np.int64)
        for values, leaf_prefixes, out in zip(self._residuals, prefixes, counts, strict=True):
            count_radix_digits(leaves, values, weights, weight_scale, leaf_prefixes, shift, out.reshape(-1))
        return counts

    def add_leaf_values(self, output_group: int, leaf_values: np.ndarray) -> None:
        n_outputs, n_leaves = leaf_values.shape
        if n_outputs != self._group_size:
            raise ValueError(f"leaf_values has {n_outputs} outputs, but the tree has {self._group_size}.")
        scores = self._scores[output_group : output_group + n_outputs].reshape(-1)
        add_leaf_values(self._leaf_assigner, leaf_values.reshape(-1), n_outputs, n_leaves, scores)

    def finish_iteration(self, leaf_values: np.ndarray, next_objective: Objective | None) -> IterationSums:
        self.add_leaf_values(self.n_output_groups - 1, leaf_values)
        if len(self._validation_rows):
            loss_change = accumulate_exact(self._update_validation_losses() * self._validation_weights)
        else:
            loss_change = np.zeros(ACCUMULATOR_SIZE, np.int64)
        if next_objective is None:
            return IterationSums(loss_change, np.empty(0, np.int64))
        return IterationSums(loss_change, self.compute_gradients(next_objective))

    def _update_validation_losses(self) -> np.ndarray:
        """Return each validation row's change in loss since the previous call."""
        scores = self._scores.take(self._validation_rows, axis=1)
        if self.objective.has_pointwise_loss:
            losses = self.objective.compute_pointwise_loss(scores, self._validation_y)
            changes = losses - self._validation_losses
            self._validation_losses = losses
        else:
            changes = self.objective.estimate_loss_change(self._validation_scores, scores, self._validation_y)
            self._validation_scores = scores
        return changes

    def sum_display_losses(self) -> DisplayLosses:
        sampled_rows = np.arange(0, self.n_rows, 1 + self.n_rows // _MAX_DISPLAY_ROWS)
        training_rows = sampled_rows[self._gradients.weights[sampled_rows] > 0]
        validation_rows = self._validation_rows[:_MAX_DISPLAY_ROWS]
        return DisplayLosses(*self._sum_loss(training_rows), *self._sum_loss(validation_rows))

    def _sum_loss(self, rows: np.ndarray) -> tuple[float, float]:
        """Return the weighted loss and the weight of `rows`."""
        weights = self._clipped_weights[rows]
        losses = self.objective.compute_pointwise_loss(self._scores[:, rows], self._metadata.y[:, rows])
        return float((losses * weights).sum()), float(weights.sum())

    def to_thread_state(self, max_leaves: int) -> ThreadState:
        """Return the fused loop's view of this shard's arrays. `reset_scores` must have run."""
        n_validation_rows = len(self._validation_rows)
        iteration_sums_size = ACCUMULATOR_SIZE + GRADIENT_COUNTS_SIZE * self.n_output_groups
        leaf_sums_size = 2 * N_ACCUMULATOR_COPIES * self._group_size * max_leaves
        y_field = "class_codes" if self.objective.has_class_codes else "targets"
        return ThreadState(
            has_rows=True,
            gradients=self._gradients,
            group_gradients=self._gradients.select_outputs(0, self._group_size),
            partition=self.partition,
            leaf_assigner=self._leaf_assigner,
            scores=self._scores,
            n_validation_rows=n_validation_rows,
            validation_rows=as_contiguous(self._validation_rows, np.int64),
            validation_y=as_contiguous(self._validation_y, np.float64),
            validation_weights=as_contiguous(self._validation_weights, np.float32),
            validation_scores=np.empty((len(self._scores), n_validation_rows)),
            validation_losses=self._validation_losses,
            new_validation_losses=np.empty(n_validation_rows),
            partial_sums=np.empty(max(iteration_sums_size, leaf_sums_size), np.int64),
            **{y_field: self._metadata.y},
        )


@partition_op
def create_boosting_shards(
    layout: HistogramLayout,
    shard_bins: list[BinnedRows],
    shard_ranges: list[tuple[int, int]],
    row_indices: range,
    objective: Objective,
    sizes: tuple[int, int, int],
    y: np.ndarray,
    weights: np.ndarray,
    clipped_weights: np.ndarray,
    validation_mask: np.ndarray | None,
) -> list[BoostingShard]:
    """Return the shards of one partition. `sizes` is a `TreeSizes`, sent as a plain tuple."""
    shards = []
    for (start, stop), bins in zip(shard_ranges, shard_bins, strict=True):
        if validation_mask is None:
            validation_rows = np.empty(0, np.intp)
        else:
            validation_rows = np.flatnonzero(validation_mask[start:stop])
        rows = ShardRows(
            bins=bins,
            first_row=row_indices.start + start,
            y=y[:, start:stop],
            weights=weights[start:stop],
            clipped_weights=clipped_weights[start:stop],
            validation_rows=validation_rows,
        )
        shards.append(BoostingShard(layout, rows, objective, TreeSizes(*sizes)))
    return shards


@partition_op
def set_shard_scores(
    shards: list[BoostingShard], shard_ranges: list[tuple[int, int]], scores: np.ndarray, objective: Objective
) -> None:
    """Run `reset_scores` on each shard with its rows of the partition's `scores[row, output]`."""
    for shard, (start, stop) in zip(shards, shard_ranges, strict=True):
        shard.reset_scores(scores[start:stop].T, objective)

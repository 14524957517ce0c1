"""Shards that run only listed operations, after checking every index that their kernels will use.

The arguments come from the coordinator's message, so their annotations state what is checked, not assumed.
"""

from typing import ClassVar, Generic, TypeVar

import numpy as np
import numpy.typing as npt

from bagboost.engine.growing.shards import Shard
from bagboost.engine.histogram.layout import HistogramLayout
from bagboost.engine.histogram.row_partition import TASK
from bagboost.engine.matrix.derived_features import DerivedFeature, DerivedFeatures
from bagboost.engine.model.nodes import LEAF, SUBSET
from bagboost.engine.model.tree_ensemble import TreeEnsemble
from bagboost.engine.numeric.quantization import QuantizationScales
from bagboost.exceptions import FederationError
from bagboost.federated.protocol.response_encoding import Histograms, find_used_cells
from bagboost.objectives import Objective
from bagboost.training.boosting.boosting_shard import BoostingShard
from bagboost.training.boosting.shard_ops import (
    RADIX_SHIFTS,
    InitStatistics,
    IterationSums,
    RowCounts,
    RowSampling,
    count_leaves,
)
from bagboost.training.forest.tree_learner import TreeShard

ShardType = TypeVar("ShardType", bound=Shard)

MAX_BINS = 256
_DISPLAY_LOSS_SCALE = 2**16  # only integers can be masked, and only ratios of these sums are displayed
_MAX_DISPLAY_SUM = 1e17


def require(condition: object, message: str) -> None:
    """Raise `FederationError` unless `condition` is true. `message` is sent to the coordinator."""
    if not condition:
        raise FederationError(message)


def is_within(value: object, minimum: int, maximum: int) -> bool:
    """Return whether `value` is an integer in the closed range."""
    return isinstance(value, int | np.integer) and bool(minimum <= value <= maximum)


def is_array(value: object, dtype: npt.DTypeLike, *shape: int | None) -> bool:
    """Return whether `value` is a contiguous array of `dtype` and `shape`, in which None is any length."""
    return (
        isinstance(value, np.ndarray)
        and value.dtype == dtype
        and value.ndim == len(shape)
        and value.flags.c_contiguous
        and all(expected in (None, actual) for expected, actual in zip(shape, value.shape, strict=True))
    )


class CheckedShard(Generic[ShardType]):
    """Wraps a shard. A subclass has a checking method for each name in `operation_names`."""

    operation_names: ClassVar[tuple[str, ...]]

    def __init__(self, shard: ShardType, layout: HistogramLayout, max_leaves: int) -> None:
        self._shard = shard
        self._max_nodes = 2 * max_leaves
        self._used_cells = find_used_cells(layout)
        self._n_features = len(layout.features)
        self._known_nodes: set[int] = set()  # of the current tree: the nodes whose rows are partitioned

    def run_operation(self, name: str, *arguments: object) -> object:
        require(name in self.operation_names, f"the shard operation {name!r} is not in the allowlist")
        return getattr(self, name)(*arguments)

    def build_histograms(self, tasks: np.ndarray) -> Histograms:
        require(is_array(tasks, TASK, None), "tasks has the wrong dtype or shape")
        require(len(tasks) <= self._max_nodes, "there are more tasks than nodes")
        for node, left_child, feature, kind, _, summed_node, slot in tasks.tolist():
            if kind != LEAF:
                is_valid_split = LEAF < kind <= SUBSET and 0 <= feature < self._n_features
                has_valid_nodes = node in self._known_nodes and 0 < left_child < self._max_nodes - 1
                require(is_valid_split, "a split's kind or feature is out of range")
                require(has_valid_nodes, "a split's node or child is out of range")
                self._known_nodes |= {left_child, left_child + 1}
            require(summed_node in self._known_nodes, "a task sums an unknown node")
            # Without a slot nothing is summed, and the result would be uninitialized memory.
            require(slot >= 0, "a task has no histogram slot")
        return Histograms(self._shard.build_histograms(tasks), self._used_cells)


class CheckedTreeShard(CheckedShard[TreeShard]):
    """The operations of forests."""

    operation_names = ("build_histograms", "load_rows")

    def load_rows(
        self,
        weights: np.ndarray,
        labels: np.ndarray,
        targets: np.ndarray,
        scales: QuantizationScales,
        target_scale: float,
    ) -> np.ndarray:
        n_rows = self._shard.partition.bins.n_rows
        n_channels = self._shard.partition.layout.n_channels
        require(
            is_array(weights, "f8", n_rows) and is_array(labels, "i4", n_rows),
            "weights or labels has the wrong dtype or shape",
        )
        if targets.size:
            require(
                is_array(targets, "f8", n_rows, None) and targets.shape[1] < n_channels,
                "targets has the wrong dtype or shape",
            )
        else:
            # Channel 0 is the weight. Of two classes, only class 1 has a channel of its own.
            first_class_channel = 1 if n_channels > 2 else 0
            last_channel = first_class_channel + int(labels.max())
            require(labels.min() >= 0 and last_channel < n_channels, "a class code is out of range")
        root_sums = self._shard.load_rows(weights, labels, targets, scales, target_scale)
        self._known_nodes = {0}
        return root_sums


class CheckedBoostingShard(CheckedShard[BoostingShard]):
    """The operations of `BoostingShardOps`."""

    operation_names = (
        "build_histograms",
        "count_rows",
        "sum_init_statistics",
        "reset_scores",
        "compute_gradients",
        "sample_rows",
        "assign_leaves",
        "sum_leaf_gradients",
        "count_residual_digits",
        "add_leaf_values",
        "finish_iteration",
        "sum_display_losses",
    )

    def __init__(self, shard: BoostingShard, layout: HistogramLayout, max_leaves: int) -> None:
        super().__init__(shard, layout, max_leaves)
        self._tree_inputs = DerivedFeatures.from_features([DerivedFeature(0)] * self._n_features)
        self._n_leaves = 1  # of the tree whose leaves were assigned last

    def count_rows(self) -> RowCounts:
        return self._shard.count_rows()

    def sum_init_statistics(self) -> InitStatistics:
        return self._shard.sum_init_statistics()

    def reset_scores(self, scores: np.ndarray, objective: Objective) -> None:
        self._check_objective(objective)
        self._shard.reset_scores(scores, objective)

    def compute_gradients(self, objective: Objective) -> np.ndarray:
        self._check_objective(objective)
        return self._shard.compute_gradients(objective)

    def sample_rows(self, output_group: int, sampling: RowSampling) -> np.ndarray:
        self._check_output_group(output_group)
        root_sums = self._shard.sample_rows(output_group, sampling)
        self._known_nodes = {0}
        return root_sums

    def assign_leaves(self, nodes: np.ndarray) -> None:
        self._accept_tree(nodes)
        self._shard.assign_leaves(nodes)

    def sum_leaf_gradients(
        self, output_group: int, nodes: np.ndarray, gradient_scale: float, hessian_scale: float
    ) -> np.ndarray:
        self._check_output_group(output_group)
        self._accept_tree(nodes)
        return self._shard.sum_leaf_gradients(output_group, nodes, gradient_scale, hessian_scale)

    def count_residual_digits(
        self, prefixes: np.ndarray, shift: int, weight_scale: float, use_magnitudes: bool
    ) -> np.ndarray:
        n_leaves = 1 if use_magnitudes else self._n_leaves
        require(is_array(prefixes, "i8", None, n_leaves), "prefixes has the wrong dtype or shape")
        require(shift in RADIX_SHIFTS, f"shift is not one of {RADIX_SHIFTS}")
        return self._shard.count_residual_digits(prefixes, shift, weight_scale, use_magnitudes)

    def add_leaf_values(self, output_group: int, leaf_values: np.ndarray) -> None:
        self._check_output_group(output_group)
        self._shard.add_leaf_values(output_group, self._validate_leaf_values(leaf_values))

    def finish_iteration(self, leaf_values: np.ndarray, next_objective: Objective | None) -> IterationSums:
        if next_objective is not None:
            self._check_objective(next_objective)
        return self._shard.finish_iteration(self._validate_leaf_values(leaf_values), next_objective)

    def sum_display_losses(self) -> np.ndarray:
        sums = np.nan_to_num(self._shard.sum_display_losses()) * _DISPLAY_LOSS_SCALE
        return np.clip(sums, -_MAX_DISPLAY_SUM, _MAX_DISPLAY_SUM).astype(np.int64)

    def _check_output_group(self, output_group: int) -> None:
        require(is_within(output_group, 0, self._shard.n_output_groups - 1), "output_group is out of range")

    def _accept_tree(self, nodes: np.ndarray) -> None:
        """Check `nodes`, and record their number of leaves for the operations that follow."""
        n_leaves = count_leaves(nodes)
        try:
            TreeEnsemble(nodes, np.array([0, len(nodes)]), np.empty((n_leaves, 1)), self._tree_inputs)
        except ValueError as error:
            raise FederationError("nodes is not a valid tree") from error
        bins = nodes["threshold"][nodes["kind"] != SUBSET]
        require(((bins >= 0) & (bins < MAX_BINS)).all(), "a bin threshold is out of range")
        self._n_leaves = n_leaves

    def _check_objective(self, objective: Objective) -> None:
        current = self._shard.objective
        require(
            type(objective) is type(current)
            and objective.link == current.link
            and objective.n_outputs == current.n_outputs,
            "objective differs from the shard's objective",
        )

    def _validate_leaf_values(self, leaf_values: np.ndarray) -> np.ndarray:
        leaf_values = np.ascontiguousarray(leaf_values)
        require(is_array(leaf_values, "f8", None, self._n_leaves), "leaf_values has the wrong dtype or shape")
        return leaf_values

"""Growing trees from the histograms of local or remote shards."""

import numpy as np

from bagboost.engine.growing.grower_state import (
    MAX_SPECULATIVE_SPLITS,
    GrowerState,
    finalize_tree,
    initialize_root,
)
from bagboost.engine.growing.shards import ShardGroup
from bagboost.engine.growing.split_scheduler import N_RESERVED_SLOTS
from bagboost.engine.growing.task_runner import run_task_batches
from bagboost.engine.histogram.layout import TILE_WIDTH, HistogramLayout, HistogramLayoutView
from bagboost.engine.histogram.row_partition import TASK, RowPartition
from bagboost.engine.jit.pointers import allocate_aligned
from bagboost.engine.model.nodes import NODE
from bagboost.engine.numeric.quantization import QuantizationScales
from bagboost.engine.parallel.barrier import FINISHED, PAUSED, Barrier, yield_thread
from bagboost.engine.parallel.thread_pool import ThreadPool
from bagboost.engine.splitting.split_finder import SplitFinder
from bagboost.engine.splitting.tree_params import GROWER_NODE, SplitParams, TreeParams

_LOCAL_BATCH_BYTES = 1 << 20  # of one shard's histograms per batch, which should stay in the cache
_REMOTE_BATCH_BYTES = 1 << 24  # larger, because each batch costs a network round trip
_MIN_CELLS_PER_THREAD = 4000  # per histogram, to amortize passing nodes to another thread
_MAX_POOL_BYTES = 1 << 30  # when the pool is exhausted, a single shard falls back to row searches
_MAX_MIN_SAMPLES_LEAF = 2**40  # exceeds any row count, and can be doubled in an int64
_ALWAYS_ROW_SEARCH = 2**62

_PLACEHOLDER_PARTITION = RowPartition.create_placeholder()


class TreeGrower:
    """Grows one tree after another with the same buffers: leaf-wise if `params.is_leaf_wise`, else in full.

    `n_rows` counts the rows of all shards. Each local shard needs a thread of `thread_pool`. With a single
    local shard, `parallelize_nodes` lets the other threads work on different nodes.
    """

    def __init__(
        self,
        layout: HistogramLayout,
        n_outputs: int,
        n_rows: int,
        params: TreeParams,
        shards: ShardGroup,
        thread_pool: ThreadPool,
        parallelize_nodes: bool = False,
    ) -> None:
        self.thread_pool = thread_pool
        self._shards = shards
        self._partitions = [shard.partition for shard in shards.local_shards]
        n_local_shards = len(self._partitions)
        if n_local_shards > thread_pool.n_threads:
            raise ValueError(
                f"Each local shard needs a thread; got {n_local_shards} shards and "
                f"n_threads={thread_pool.n_threads}."
            )
        if params.split_until_pure and n_local_shards != 1:
            raise ValueError(f"split_until_pure=True requires exactly one local shard; got {n_local_shards}.")

        layout_view = HistogramLayoutView(layout, n_outputs)
        split_params = _create_split_params(params, len(layout.features), n_outputs)
        self.n_threads = n_local_shards or thread_pool.n_threads
        if n_local_shards == 1:
            split_params.max_row_search_size = _estimate_max_row_search_size(layout, split_params)
            if parallelize_nodes and not params.is_leaf_wise:
                self.n_threads = max(1, min(thread_pool.n_threads, layout.n_cells // _MIN_CELLS_PER_THREAD))
                self._partitions += [
                    self._partitions[0].create_thread_view() for _ in range(1, self.n_threads)
                ]

        self.state = _create_state(layout_view, split_params, params, n_rows, n_local_shards, self.n_threads)
        self._finders = [SplitFinder(layout_view, split_params) for _ in range(self.n_threads)]
        batch_size = self.state.max_tasks * layout_view.size
        self._set_shard_histograms([allocate_aligned(batch_size) for _ in range(1, n_local_shards)])

    def restrict_features(self, feature_indices: np.ndarray) -> None:
        """Let the following trees split only on these features."""
        self.state.split_params.n_candidates = len(feature_indices)
        for finder in self._finders:
            finder.candidates[: len(feature_indices)] = feature_indices

    def grow_tree(
        self, root_sums: np.ndarray, scales: QuantizationScales, seed: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Grow a tree on the rows that the shards have sampled, whose statistics sum to `root_sums`.

        Return its nodes, whose thresholds are bins, and each leaf's index in `state.node_sums`.
        """
        state = self.state
        if root_sums.shape != (state.layout.n_channels,):
            raise ValueError(
                f"The shards returned root sums of the wrong size: shape {root_sums.shape}, "
                f"expected ({state.layout.n_channels},)."
            )
        initialize_root(state, root_sums, *scales, seed)
        while state.n_tasks:
            if state.is_remote:
                self._set_shard_histograms([self._shards.build_histograms(state.tasks[: state.n_tasks])])
            self.thread_pool.map(self.run_thread, range(self.n_threads))
        nodes = np.empty(state.n_nodes, NODE)
        leaf_nodes = np.empty((state.n_nodes + 1) // 2, np.int32)
        finalize_tree(state, nodes, leaf_nodes)
        return nodes, leaf_nodes

    def run_thread(self, thread_index: int) -> None:
        """Do one thread's work on the initialized tree; with remote shards, on its current batch only."""
        partition = self._partitions[thread_index] if self._partitions else _PLACEHOLDER_PARTITION
        finder = self._finders[thread_index]
        while (status := run_task_batches(self.state, finder, partition, thread_index)) != FINISHED:
            yield_thread(status, self.thread_pool)
            if status == PAUSED and self.state.is_remote:
                return

    def _set_shard_histograms(self, buffers: list[np.ndarray]) -> None:
        required_size = self.state.n_tasks * self.state.layout.size
        for buffer in buffers:
            if buffer.size < required_size or buffer.dtype != np.int64 or not buffer.flags.c_contiguous:
                raise ValueError(
                    f"A shard returned histograms of the wrong size or type: {buffer.size} {buffer.dtype} "
                    f"values, expected {required_size} contiguous int64 values."
                )
        self._shard_histograms = buffers  # the state holds only their addresses
        self.state.shard_histogram_addresses = np.array([buffer.ctypes.data for buffer in buffers], np.int64)
        self.state.n_shard_histograms = len(buffers)


def _create_split_params(params: TreeParams, n_features: int, n_outputs: int) -> SplitParams:
    directions = params.monotonic_constraints
    if directions is None:
        directions = np.zeros(n_features, np.int64)
    if directions.shape != (n_features,):
        raise ValueError(f"monotonic_constraints has shape {directions.shape}; expected ({n_features},).")
    interaction_sets = params.interaction_sets
    if interaction_sets is None:
        interaction_sets = np.empty((0, n_features))
    if interaction_sets.shape[1] != n_features:
        raise ValueError(f"interaction_sets has {interaction_sets.shape[1]} columns; expected {n_features}.")
    return SplitParams(
        n_outputs=n_outputs,
        min_samples_leaf=min(params.min_samples_leaf, _MAX_MIN_SAMPLES_LEAF),
        is_constrained=bool(params.l1_regularization or directions.any()),
        random_thresholds=params.random_thresholds,
        split_until_pure=params.split_until_pure,
        is_multiclass=params.is_multiclass,
        n_features=n_features,
        max_features=min(params.max_features or n_features, n_features),
        n_candidates=n_features,
        candidates=np.arange(n_features, dtype=np.int32),
        monotonic_constraints=directions.astype(np.int64),
        n_interaction_sets=len(interaction_sets),
        interaction_sets=np.ascontiguousarray(interaction_sets, np.uint8),
    )


def _create_state(
    layout: HistogramLayoutView,
    split_params: SplitParams,
    params: TreeParams,
    n_rows: int,
    n_local_shards: int,
    n_threads: int,
) -> GrowerState:
    """Choose the sizes of a batch and of the histogram pool, and allocate the state."""
    is_remote = n_local_shards == 0
    is_single_shard = n_local_shards == 1
    max_leaves = params.compute_max_leaves(n_rows)
    histogram_bytes = 8 * layout.size + 1  # positive even without features

    if (is_single_shard and n_threads == 1) or (params.is_leaf_wise and is_remote):
        max_tasks = 1
    else:
        batch_bytes = _REMOTE_BATCH_BYTES if is_remote else _LOCAL_BATCH_BYTES
        max_tasks = max(1, min(max(batch_bytes // histogram_bytes, 2 * n_threads), max_leaves // 2))

    n_slots = max_leaves if params.is_leaf_wise else min(max_leaves, N_RESERVED_SLOTS + 4 * max_tasks)
    if max_tasks > 1:
        n_slots += N_RESERVED_SLOTS
    if is_single_shard:
        n_slots = min(n_slots, 2 + _MAX_POOL_BYTES // histogram_bytes)
        if split_params.max_row_search_size >= n_rows:
            n_slots = 0

    max_nodes = 2 * (max_leaves + MAX_SPECULATIVE_SPLITS)
    return GrowerState(
        layout=layout,
        split_params=split_params,
        l1=params.l1_regularization,
        l2=params.l2_regularization,
        min_gain=params.min_split_gain,
        max_depth=min(params.max_depth or n_rows, n_rows),
        max_leaves=max_leaves if split_params.n_features else 1,
        is_leaf_wise=params.is_leaf_wise,
        nodes=np.empty(max_nodes, GROWER_NODE),
        node_sums=np.empty((max_nodes, layout.n_channels), np.int64),
        left_sums=np.empty((max_nodes, layout.n_channels), np.int64),
        queue=np.empty(max_leaves + 1, np.int32),
        priorities=np.empty(max_leaves + 1),
        max_tasks=max_tasks,
        tasks=np.empty(max_tasks, TASK),
        n_slots=n_slots,
        free_slots=np.empty(n_slots, np.int32),
        histogram_pool=allocate_aligned(n_slots * layout.size),
        is_remote=is_remote,
        barrier=Barrier(n_threads),
    )


def _estimate_max_row_search_size(layout: HistogramLayout, params: SplitParams) -> int:
    """Return the row count up to which a row search is faster than a histogram search.

    The coefficients are approximate CPU cycles. They affect only speed, since both searches agree.
    """
    is_sparse = layout.features["default_bin"] >= 0
    sparse_factor = 1 + 4 * is_sparse.mean() if len(is_sparse) else 1
    n_searched_features = min(params.n_features, params.max_features * sparse_factor)
    # More classes enlarge a histogram, but not the pairs of a row search.
    n_planes = (params.n_outputs + 2) // 2 if params.is_multiclass else 1
    row_search_cost = (2 if params.random_thresholds else 3.5) * n_searched_features
    histogram_update_cost = 0.6 * TILE_WIDTH * len(layout.words) * n_planes
    extra_cost_per_row = row_search_cost - histogram_update_cost
    if extra_cost_per_row <= 0:
        return _ALWAYS_ROW_SEARCH

    mean_bins = layout.features["n_bins"].mean()
    if params.random_thresholds:
        cost_per_bin = 0
        histogram_cost = n_planes * (2.5 * layout.n_cells + 4 * n_searched_features * mean_bins)
    else:
        cost_per_bin = 9 * n_searched_features
        histogram_cost = n_planes * (2.5 * layout.n_cells)
    # A row search scans min(n_rows, mean_bins) bins per feature, so there is a break-even point for each.
    return int(
        max(
            histogram_cost / (extra_cost_per_row + cost_per_bin),
            (histogram_cost - cost_per_bin * mean_bins) / extra_cost_per_row,
        )
    )

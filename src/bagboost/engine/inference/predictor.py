"""Prediction with a `TreeEnsemble`, by one of two paths.

The row path (`row_traversal.py`) compares raw values and needs no preparation. The block path
(`batch_prediction.py`) first compiles the trees, and is much faster for many rows. Both add the trees in
order, so their results are bitwise identical.
"""

from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from bagboost.engine.inference.batch_prediction import CompiledEnsemble, predict_blocks
from bagboost.engine.inference.packed_nodes import MAX_PACKED_COLUMNS
from bagboost.engine.inference.row_traversal import (
    SingleRowState,
    TreeEnsembleView,
    predict_rows,
    predict_single_row,
)
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.matrix.matrix_reader import BLOCK_SIZE, MatrixView
from bagboost.engine.model.tree_ensemble import TreeEnsemble
from bagboost.engine.parallel.thread_pool import ThreadPool, split_range

RowRangeJob: TypeAlias = Callable[[tuple[int, int]], None]  # processes rows (start, stop)

# Work is measured in traversals: one row through one tree.
_MIN_TRAVERSALS_PER_THREAD = 100_000  # fewer do not repay starting a thread
_TRAVERSALS_PER_JOB = 2_000_000  # small enough to balance the load and to notice Ctrl-C
_ROW_OVERHEAD_TRAVERSALS = 10
_FEATURE_READS_PER_TRAVERSAL = 8
_MIN_BLOCK_PATH_ROWS = 16

_NO_LEAVES = np.empty(0, np.int32)
_NO_SCORES = np.empty(0)


class TreePredictor:
    """Computes the scores and leaves of a `TreeEnsemble`. It is thread-safe; get one from `get_predictor`.

    In all methods, `tree_indices` is a range of consecutive trees and defaults to all of them.
    """

    def __init__(self, trees: TreeEnsemble) -> None:
        self._trees = trees
        self._view = TreeEnsembleView(trees)
        self._n_columns = trees.derived_features.n_columns
        self._all_tree_indices = range(len(trees))
        self._idle_row_states: list[SingleRowState] = []
        # The row path is used until it has cost as much as compiling would, over any number of calls.
        self._traversals_until_compile = _estimate_compile_traversals(trees)

    @cached_property
    def _compiled(self) -> CompiledEnsemble:
        return CompiledEnsemble(self._trees)

    def add_predictions(
        self, matrix: FeatureMatrix, out: np.ndarray, n_threads: int = 1, tree_indices: range | None = None
    ) -> None:
        """Add the leaf values of each row to `out`, a float64 array of shape (n_rows, n_outputs)."""
        tree_indices = self._resolve_tree_indices(tree_indices)
        job = self.make_prediction_job(matrix, out, tree_indices)
        run_on_row_ranges(job, matrix.n_rows, len(tree_indices), n_threads)

    def make_prediction_job(
        self, matrix: FeatureMatrix, out: np.ndarray, tree_indices: range | None = None
    ) -> RowRangeJob:
        """Return `add_predictions` as a job for `run_on_row_ranges`, to which a caller can add other work."""
        expected_shape = (matrix.n_rows, self._trees.n_outputs)
        if out.shape != expected_shape:
            raise ValueError(f"out must have shape {expected_shape}; got {out.shape}.")
        if not out.flags.c_contiguous:
            raise ValueError("out must be C-contiguous.")
        self._check_feature_count(matrix)
        tree_indices = self._resolve_tree_indices(tree_indices)
        if self._choose_block_path(matrix, tree_indices):
            return self.make_block_path_job(matrix, tree_indices, out)
        return self.make_row_path_job(matrix, tree_indices, out)

    def apply(
        self, matrix: FeatureMatrix, n_threads: int = 1, tree_indices: range | None = None
    ) -> np.ndarray:
        """Return the node index of each row's leaf in each tree; int32, shape (n_rows, n_trees)."""
        self._check_feature_count(matrix)
        tree_indices = self._resolve_tree_indices(tree_indices)
        leaves = np.empty((matrix.n_rows, len(tree_indices)), np.int32)
        if leaves.size == 0:
            return leaves
        if self._choose_block_path(matrix, tree_indices) and self._compiled.has_packed_nodes:
            job = self.make_block_path_job(matrix, tree_indices, _NO_SCORES, leaves)
        else:
            job = self.make_row_path_job(matrix, tree_indices, _NO_SCORES, leaves)
        run_on_row_ranges(job, matrix.n_rows, len(tree_indices), n_threads)
        return leaves

    def predict_row(self, features: np.ndarray, init_score: np.ndarray) -> np.ndarray:
        """Return `init_score` plus the leaf values of one row; shape (n_outputs,)."""
        # Allocating buffers would take longer than predicting, so they are pooled. `pop` is atomic.
        try:
            state = self._idle_row_states.pop()
        except IndexError:
            state = SingleRowState(self._view, len(self._trees), self._n_columns)
        feature_buffer, score_buffer = state.buffers
        n_columns = self._n_columns
        feature_buffer[...] = features if len(features) == n_columns else features[:n_columns]
        score_buffer[...] = init_score
        predict_single_row(state)
        scores = score_buffer.copy()
        self._idle_row_states.append(state)
        return scores

    def make_block_path_job(
        self, matrix: FeatureMatrix, tree_indices: range, out: np.ndarray, leaves: np.ndarray = _NO_LEAVES
    ) -> RowRangeJob:
        """Return a job that adds to `out`, or fills `leaves` if that is given. No argument is validated."""
        compiled = self._compiled
        view = MatrixView(matrix)
        tree_bounds = (tree_indices.start, tree_indices.stop)
        results = (out.reshape(-1), leaves.reshape(-1))

        def predict_row_range(row_range: tuple[int, int]) -> None:
            start, stop = row_range
            batch_size, projected, byte_scratch, work, batch_scores = compiled.allocate_scratch(stop - start)
            buffers = (projected, byte_scratch, work, batch_scores)
            predict_blocks(compiled, view, start, stop, *tree_bounds, batch_size, *buffers, *results)

        return predict_row_range

    def make_row_path_job(
        self, matrix: FeatureMatrix, tree_indices: range, out: np.ndarray, leaves: np.ndarray = _NO_LEAVES
    ) -> RowRangeJob:
        """Return the equivalent of `make_block_path_job` on the row path."""
        view = MatrixView(matrix)
        tree_bounds = (tree_indices.start, tree_indices.stop)
        results = (out.reshape(-1), leaves.reshape(-1))

        def predict_row_range(row_range: tuple[int, int]) -> None:
            scratch = np.zeros(self._view.scratch_size)
            predict_rows(self._view, view, *row_range, *tree_bounds, scratch, *results)

        return predict_row_range

    def _choose_block_path(self, matrix: FeatureMatrix, tree_indices: range) -> bool:
        """Count this call's work towards compiling, and return whether to use the block path."""
        if matrix.n_rows < _MIN_BLOCK_PATH_ROWS:
            return False
        traversals_per_row = (
            len(tree_indices) + len(self._trees.derived_features) // _FEATURE_READS_PER_TRAVERSAL
        )
        self._traversals_until_compile -= matrix.n_rows * traversals_per_row
        return self._traversals_until_compile < 0 and self._compiled.encoder.n_columns <= MAX_PACKED_COLUMNS

    def _check_feature_count(self, matrix: FeatureMatrix) -> None:
        if matrix.n_features < self._n_columns:
            raise ValueError(
                f"The trees read {self._n_columns} features, but the matrix has {matrix.n_features}."
            )

    def _resolve_tree_indices(self, tree_indices: range | None) -> range:
        """Return `tree_indices`, clipped to the trees that exist."""
        if tree_indices is None:
            return self._all_tree_indices
        return self._all_tree_indices[tree_indices.start : tree_indices.stop]


def _estimate_compile_traversals(trees: TreeEnsemble) -> int:
    """Return the approximate cost of building a `CompiledEnsemble`, in traversals on the row path."""
    return len(trees.nodes) // 6 + 1000 * len(trees.derived_features) + 5000


_PREDICTORS: WeakKeyDictionary[TreeEnsemble, TreePredictor] = WeakKeyDictionary()


def get_predictor(trees: TreeEnsemble) -> TreePredictor:
    """Return the predictor of `trees`, which is created on first use and cached as long as `trees` lives."""
    try:
        return _PREDICTORS[trees]
    except KeyError:
        # The predictor gets a shallow copy: a reference to the key would keep the entry alive forever.
        return _PREDICTORS.setdefault(trees, TreePredictor(copy(trees)))


def run_on_row_ranges(job: RowRangeJob, n_rows: int, n_trees: int, n_threads: int) -> None:
    """Run `job` on ranges that cover all rows, with as many of `n_threads` threads as the work justifies."""
    n_traversals = n_rows * (n_trees + _ROW_OVERHEAD_TRAVERSALS)
    if n_traversals < 2 * _MIN_TRAVERSALS_PER_THREAD:
        job((0, n_rows))
        return
    n_threads = min(n_threads, n_traversals // _MIN_TRAVERSALS_PER_THREAD)
    jobs_per_thread = 1 + n_traversals // (n_threads * _TRAVERSALS_PER_JOB)
    with ThreadPool(n_threads) as thread_pool:
        thread_pool.map(job, split_range(n_rows, n_threads * jobs_per_thread, BLOCK_SIZE))

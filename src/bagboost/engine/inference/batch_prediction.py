"""The block path: prediction for many rows, 256 at a time.

1. The rows are binned at the model's own thresholds (`threshold_binning.py`).
2. SIMD steps route each block to the exits of a tree (`simd_traversal.py`).
3. In a *small* tree, of at most `MAX_EXITS` leaves, an exit is a leaf and indexes a table of leaf values
   (`leaf_lookup.py`). In a *large* tree the rows continue through packed nodes (`packed_nodes.py`).

A *batch* is the blocks that pass through one tree before the next tree is used. It is a single block unless
the model has large trees, which should stay in the CPU cache for many rows.
"""

from typing import NamedTuple

import numpy as np

from bagboost.engine.binning.bin_encoder import BinEncoder, bin_block
from bagboost.engine.inference.leaf_lookup import (
    GATHER_WIDTH,
    add_gathered_values,
    add_table_entries,
    get_table_capacity,
    set_table_entry,
)
from bagboost.engine.inference.packed_nodes import WORK_SIZE, descend_to_leaves, get_leaf_index, pack_tree
from bagboost.engine.inference.simd_traversal import (
    MAX_EXITS,
    STEP_SCRATCH_BYTES,
    SimdProgram,
    compile_tree_steps,
    execute_tree_steps,
    shift_column,
)
from bagboost.engine.inference.threshold_binning import ThresholdTable, bin_thresholds, bin_tree
from bagboost.engine.jit.decorators import F32, F64, I32, I64, U8, as_contiguous, inline, int64, kernel
from bagboost.engine.jit.pointers import allocate_aligned, allocate_on_stack, get_pointer, prefetch
from bagboost.engine.jit.struct import Struct
from bagboost.engine.matrix.matrix_reader import BLOCK_SIZE, MatrixView
from bagboost.engine.model.nodes import LEAF, NODE, SUBSET, SUBSET_BITS, Nodes
from bagboost.engine.model.tree_ensemble import TreeEnsemble

_MAX_BATCH_BYTES = 1 << 22  # of bins and scores


class BatchScratch(NamedTuple):
    """The arguments of `predict_blocks` that each thread needs for itself."""

    batch_size: int  # in rows; a multiple of BLOCK_SIZE
    projected: np.ndarray
    # STEP_SCRATCH_BYTES, and then for each block its bin columns, mask columns and shifted columns.
    byte_scratch: np.ndarray
    work: np.ndarray
    batch_scores: np.ndarray  # shape (n_blocks, n_outputs, BLOCK_SIZE)


class CompiledEnsemble(Struct):
    """A `TreeEnsemble` prepared for `predict_blocks`."""

    encoder: BinEncoder
    has_packed_nodes: int  # if any tree is large, all trees are packed
    program: SimdProgram
    n_outputs: int
    output_ranges: I64  # shape (n_trees, 2): start and stop of the outputs in which a tree is nonzero
    tables: F64  # the leaf values by exit, for each small tree and each output in its range
    table_starts: I64  # shape (n_trees + 1,)
    leaf_values: F64
    word_starts: I64  # shape (n_trees + 1,)
    words: I64  # the packed nodes
    exit_words: I64  # shape (n_trees, MAX_EXITS): the packed node at each exit
    roots: I64
    value_rows: I32  # the `child` of every node

    def __init__(self, trees: TreeEnsemble) -> None:
        nodes = as_contiguous(trees.nodes)
        thresholds, encoder = bin_thresholds(trees)
        n_trees = len(trees)
        max_nodes = np.diff(trees.roots).max(initial=0)
        n_subsets = int(np.count_nonzero(nodes["kind"] == SUBSET))
        super().__init__(
            encoder=encoder,
            has_packed_nodes=max_nodes > 2 * MAX_EXITS,
            program=SimdProgram(encoder.n_columns, n_trees, len(nodes) // 2, n_subsets),
            n_outputs=trees.n_outputs,
            output_ranges=np.empty(2 * n_trees, np.int64),
            table_starts=np.zeros(n_trees + 1, np.int64),
            leaf_values=as_contiguous(trees.values),
            word_starts=np.zeros(n_trees + 1, np.int64),
            roots=trees.roots.copy(),
        )
        if self.has_packed_nodes:
            self.words = np.empty(len(nodes) + n_subsets * (SUBSET_BITS + 1), np.int64)
            self.exit_words = np.empty(n_trees * MAX_EXITS, np.int64)
            self.value_rows = nodes["child"].copy()
        _find_output_ranges(self, nodes, n_trees)
        self.tables = allocate_aligned(self.table_starts[-1]).view(np.float64)
        _compile_trees(self, thresholds, nodes, n_trees, np.zeros(max_nodes + 1, NODE))

    def allocate_scratch(self, n_rows: int) -> BatchScratch:
        """Return the scratch for one call of `predict_blocks` on `n_rows` rows."""
        n_columns = self.encoder.n_columns + self.program.max_mask_columns + self.program.n_shifts + 1
        batch_size = BLOCK_SIZE
        if self.has_packed_nodes:
            max_rows = _MAX_BATCH_BYTES // (n_columns + 8 * self.n_outputs)
            batch_size *= max(1, min(n_rows, max_rows) // BLOCK_SIZE)
        return BatchScratch(
            batch_size,
            self.encoder.evaluator.allocate_scratch(),
            allocate_aligned((STEP_SCRATCH_BYTES + n_columns * batch_size) // 8).view(np.uint8),
            np.zeros(WORK_SIZE, np.int64),
            allocate_aligned(self.n_outputs * batch_size).view(np.float64),
        )


@inline
def _count_leaves(ensemble: CompiledEnsemble, tree: int) -> int:
    return (ensemble.roots[tree + 1] - ensemble.roots[tree] + 1) >> 1


@kernel
def _find_output_ranges(ensemble: CompiledEnsemble, nodes: Nodes, n_trees: int) -> None:
    """Fill `output_ranges` and `table_starts`."""
    n_outputs = ensemble.n_outputs
    for tree in range(n_trees):
        start = n_outputs
        stop = 0
        index = ensemble.roots[tree]
        while index < ensemble.roots[tree + 1] and stop - start < n_outputs:
            for output in range(n_outputs if nodes[index].kind == LEAF else 0):
                if ensemble.leaf_values[int64(nodes[index].child) * n_outputs + output] != 0:
                    start = min(start, output)
                    stop = max(stop, output + 1)
            index += 1
        ensemble.output_ranges[2 * tree] = start
        ensemble.output_ranges[2 * tree + 1] = stop
        n_leaves = _count_leaves(ensemble, tree)
        n_tables = max(stop - start, 0) if n_leaves <= MAX_EXITS else 0
        ensemble.table_starts[tree + 1] = (
            ensemble.table_starts[tree] + get_table_capacity(n_leaves) * n_tables
        )


@inline
def _get_table(ensemble: CompiledEnsemble, tree: int, output: int) -> F64:
    capacity = get_table_capacity(_count_leaves(ensemble, tree))
    table_index = output - ensemble.output_ranges[2 * tree]
    return get_pointer(ensemble.tables, ensemble.table_starts[tree] + table_index * capacity)


@kernel
def _compile_trees(
    ensemble: CompiledEnsemble, thresholds: ThresholdTable, nodes: Nodes, n_trees: int, binned_nodes: Nodes
) -> None:
    """Fill the program, the tables and the packed nodes.

    `binned_nodes` is scratch for one tree: a binned copy of a whole forest would cost more than predicting.
    """
    exit_nodes = allocate_on_stack(np.int32, MAX_EXITS)
    for tree in range(n_trees):
        n_leaves = _count_leaves(ensemble, tree)
        n_nodes = 2 * n_leaves - 1
        bin_tree(thresholds, nodes, ensemble.roots[tree], n_nodes, binned_nodes)
        n_exits = compile_tree_steps(ensemble.program, tree, binned_nodes, n_nodes, exit_nodes)
        for exit_index in range(n_exits if n_leaves <= MAX_EXITS else 0):
            value_row = int64(binned_nodes[exit_nodes[exit_index]].child)
            values = get_pointer(ensemble.leaf_values, value_row * ensemble.n_outputs)
            for output in range(ensemble.output_ranges[2 * tree], ensemble.output_ranges[2 * tree + 1]):
                table = _get_table(ensemble, tree, output)
                set_table_entry(table, n_leaves, exit_index, get_pointer(values, output))
        if ensemble.has_packed_nodes:
            words = get_pointer(ensemble.words, ensemble.word_starts[tree])
            n_words = pack_tree(binned_nodes, n_nodes, words)
            ensemble.word_starts[tree + 1] = ensemble.word_starts[tree] + n_words
            for exit_index in range(n_exits):
                ensemble.exit_words[tree * MAX_EXITS + exit_index] = words[exit_nodes[exit_index]]


@inline
def _find_leaf_words(
    ensemble: CompiledEnsemble, tree: int, bins: U8, exits: U8, n_rows: int, work: I64
) -> None:
    """Overwrite `work[:n_rows]` with the packed node of each row's leaf."""
    words = get_pointer(ensemble.words, ensemble.word_starts[tree])
    exit_words = get_pointer(ensemble.exit_words, tree * MAX_EXITS)
    descend_to_leaves(words, exit_words, exits, bins, n_rows, work)


@inline
def _add_tree_values(
    ensemble: CompiledEnsemble, tree: int, bins: U8, exits: U8, n_rows: int, work: I64, scores: F64
) -> None:
    """Add one tree's leaf values to a block's `scores`, of shape (n_outputs, BLOCK_SIZE)."""
    n_leaves = _count_leaves(ensemble, tree)
    output_range = get_pointer(ensemble.output_ranges, 2 * tree)
    if n_leaves <= MAX_EXITS:
        for output in range(output_range[0], output_range[1]):
            table = _get_table(ensemble, tree, output)
            add_table_entries(get_pointer(scores, output * BLOCK_SIZE), table, n_leaves, exits)
        return
    _find_leaf_words(ensemble, tree, bins, exits, n_rows, work)
    value_rows = get_pointer(ensemble.value_rows, ensemble.roots[tree])
    values = ensemble.leaf_values
    n_outputs = ensemble.n_outputs
    for i in range(n_rows):
        work[i] = value_rows[get_leaf_index(work[i])] * n_outputs
        prefetch(values, work[i])
    for i in range(n_rows, (n_rows + GATHER_WIDTH - 1) & -GATHER_WIDTH):
        work[i] = 0  # the last gather needs valid indices
    for output in range(output_range[0], output_range[1]):
        add_gathered_values(
            get_pointer(scores, output * BLOCK_SIZE), get_pointer(values, output), work, n_rows
        )


@inline
def _transpose_scores(source: F64, target: F64, n_rows: int, n_outputs: int, to_output_major: bool) -> None:
    """Copy scores between the shapes (n_rows, n_outputs) and (n_outputs, BLOCK_SIZE)."""
    for output in range(n_outputs):
        for i in range(n_rows):
            row_major = i * n_outputs + output
            output_major = output * BLOCK_SIZE + i
            value = source[row_major if to_output_major else output_major]
            target[output_major if to_output_major else row_major] = value


@kernel
def predict_blocks(
    ensemble: CompiledEnsemble,
    matrix: MatrixView,
    start: int,
    stop: int,
    start_tree: int,
    stop_tree: int,
    batch_size: int,
    projected: F32,
    byte_scratch: U8,
    work: I64,
    batch_scores: F64,
    out: F64,
    leaves: I32,
) -> None:
    """Add the leaf values of rows `start` to `stop` to `out`, of shape (n_rows, n_outputs).

    If `leaves` is not empty, write node indices to it instead; shape (n_rows, stop_tree - start_tree). That
    requires `has_packed_nodes`. `batch_size` to `batch_scores` are a `BatchScratch`.
    """
    n_outputs = 0 if len(leaves) else ensemble.n_outputs
    program = ensemble.program
    exits = get_pointer(byte_scratch, 0)
    shifted_offset = (ensemble.encoder.n_columns + program.max_mask_columns) * BLOCK_SIZE
    n_columns = shifted_offset // BLOCK_SIZE + program.n_shifts
    for batch_start in range(start, stop, batch_size):
        batch_stop = min(batch_start + batch_size, stop)
        for row in range(batch_start, batch_stop, BLOCK_SIZE):
            bins = get_pointer(byte_scratch, STEP_SCRATCH_BYTES + (row - batch_start) * n_columns)
            n_rows = min(BLOCK_SIZE, batch_stop - row)
            bin_block(ensemble.encoder, matrix, row, n_rows, get_pointer(projected, 0), bins, BLOCK_SIZE)
            for index in range(program.n_shifts):
                column_bins = get_pointer(bins, (program.shifts[index] >> 1) * BLOCK_SIZE)
                shift_column(program, index, column_bins, get_pointer(bins, shifted_offset))
            scores = get_pointer(batch_scores, (row - batch_start) * n_outputs)
            _transpose_scores(get_pointer(out, row * n_outputs), scores, n_rows, n_outputs, True)
        for tree in range(start_tree, stop_tree):
            for row in range(batch_start, batch_stop, BLOCK_SIZE):
                bins = get_pointer(byte_scratch, STEP_SCRATCH_BYTES + (row - batch_start) * n_columns)
                n_rows = min(BLOCK_SIZE, batch_stop - row)
                execute_tree_steps(program, tree, get_pointer(bins, shifted_offset), exits)
                if n_outputs:
                    scores = get_pointer(batch_scores, (row - batch_start) * n_outputs)
                    _add_tree_values(ensemble, tree, bins, exits, n_rows, get_pointer(work, 0), scores)
                    continue
                _find_leaf_words(ensemble, tree, bins, exits, n_rows, get_pointer(work, 0))
                for i in range(n_rows):
                    leaves[(row + i) * (stop_tree - start_tree) + tree - start_tree] = get_leaf_index(work[i])
        for row in range(batch_start, batch_stop, BLOCK_SIZE):
            n_rows = min(BLOCK_SIZE, batch_stop - row)
            scores = get_pointer(batch_scores, (row - batch_start) * n_outputs)
            _transpose_scores(scores, get_pointer(out, row * n_outputs), n_rows, n_outputs, False)

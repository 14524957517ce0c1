"""Applying a new tree to all rows of a shard: assigning leaves, summing by leaf, and updating scores."""

import numpy as np

from bagboost.engine.boosting.gradients import Gradients
from bagboost.engine.histogram.binned_rows import BinnedRows, densify_block, get_bin
from bagboost.engine.histogram.builder import add_pair
from bagboost.engine.inference.simd_traversal import (
    MAX_EXITS,
    STEP_SCRATCH_BYTES,
    SimdProgram,
    compile_tree_steps,
    execute_tree_steps,
    reset_shifted_columns,
    shift_column,
)
from bagboost.engine.jit.decorators import F32, F64, I32, I64, U8, SimdVector, inline, int64, kernel
from bagboost.engine.jit.fixed_point import interleave_four, to_integer
from bagboost.engine.jit.pointers import allocate_aligned, get_pointer, make_pointer, prefetch
from bagboost.engine.jit.simd import convert, gather_four, load, reinterpret, splat, store
from bagboost.engine.jit.struct import Struct
from bagboost.engine.matrix.matrix_reader import BLOCK_SIZE, round_up_to_block
from bagboost.engine.model.nodes import LEAF, Nodes, bin_goes_right

# Consecutive rows often share a leaf. Adding them to different copies avoids store-to-load dependencies.
N_ACCUMULATOR_COPIES = 4
_ACCUMULATOR_STRIDE = 2 * N_ACCUMULATOR_COPIES  # int64 values per leaf
_CACHE_LINE_BYTES = 64
_RADIX_BITS = 8
_RADIX_SIZE = 1 << _RADIX_BITS
_SIGN_BIT = 0x80000000
_UINT32_MASK = 0xFFFFFFFF


class LeafAssigner(Struct):
    """The leaf of each row of a shard, and the scratch space of the SIMD traversal that finds it."""

    bins: BinnedRows
    n_padded: int
    row_leaves: I32  # [row]: the leaf index in the current tree
    program: SimdProgram
    exits: I32  # for each result of the program: the leaf index, or in a large tree the node index
    active_rows: I32
    shifted_bins: U8
    workspace: U8

    def __init__(self, bins: BinnedRows) -> None:
        n_padded = round_up_to_block(bins.n_rows)
        super().__init__(
            bins=bins,
            n_padded=n_padded,
            row_leaves=np.zeros(n_padded, np.int32),
            program=SimdProgram(len(bins.columns), 1, MAX_EXITS, MAX_EXITS),
            exits=np.empty(MAX_EXITS, np.int32),
            active_rows=np.empty(BLOCK_SIZE, np.int32),
            shifted_bins=allocate_aligned(2 * STEP_SCRATCH_BYTES // 8).view(np.uint8)[STEP_SCRATCH_BYTES:],
            workspace=allocate_aligned(STEP_SCRATCH_BYTES // 8).view(np.uint8),
        )


def assign_leaves(assigner: LeafAssigner, nodes: np.ndarray) -> None:
    """Set `assigner.row_leaves` to the `child` of each row's leaf, in a tree whose thresholds are bins."""
    traverse_tree(assigner, nodes, len(nodes))


@inline
def _finish_traversal(assigner: LeafAssigner, nodes: Nodes, block_start: int) -> None:
    """Replace a block's node indices with leaf indices. It goes level by level, so cache misses overlap."""
    bins = assigner.bins
    row_leaves = assigner.row_leaves
    active_rows = assigner.active_rows
    for i in range(BLOCK_SIZE):
        active_rows[i] = block_start + i
    n_active = BLOCK_SIZE
    while n_active:
        n_level_rows = n_active
        n_active = 0
        for i in range(n_level_rows):
            # Branch-free: at a leaf, the row takes `child` and the next row overwrites it in the list.
            row = active_rows[i]
            active_rows[n_active] = row
            node = nodes[row_leaves[row]]
            row_bin = get_bin(bins.columns[node.feature], row)
            is_split = int64(node.kind != LEAF)
            row_leaves[row] = node.child + (
                is_split & bin_goes_right(node.kind, int64(node.threshold), row_bin)
            )
            n_active += is_split


@kernel
def traverse_tree(assigner: LeafAssigner, nodes: Nodes, n_nodes: int) -> None:
    """`assign_leaves` for `nodes[:n_nodes]`. The SIMD program covers at most `MAX_EXITS` leaves."""
    bins = assigner.bins
    row_leaves = assigner.row_leaves
    program = assigner.program
    exits = assigner.exits
    workspace = assigner.workspace
    reset_shifted_columns(program)
    n_exits = compile_tree_steps(program, 0, nodes, n_nodes, exits)
    covers_tree = n_nodes < 2 * MAX_EXITS
    if covers_tree:
        for index in range(n_exits):
            exits[index] = nodes[exits[index]].child
    for block_start in range(0, bins.n_rows, BLOCK_SIZE):
        for index in range(program.n_shifts):
            column = bins.columns[program.shifts[index] >> 1]
            # The hardware prefetcher cannot track this many columns.
            upcoming_bins = make_pointer(column.bins_address + block_start + 2 * BLOCK_SIZE, np.uint8)
            for offset in range(0, BLOCK_SIZE, _CACHE_LINE_BYTES):
                prefetch(upcoming_bins, offset)
            shift_column(program, index, densify_block(column, block_start, workspace), assigner.shifted_bins)
        execute_tree_steps(program, 0, assigner.shifted_bins, workspace)
        for i in range(BLOCK_SIZE):
            row_leaves[block_start + i] = exits[workspace[i]]
        if not covers_tree:
            _finish_traversal(assigner, nodes, block_start)


@inline
def _quantize_values(values: SimdVector, scale: float) -> SimdVector:
    return to_integer(convert(values, np.float64) * scale)


def sum_leaf_gradients(
    assigner: LeafAssigner, gradients: Gradients, n_leaves: int, gradient_scale: float, hessian_scale: float
) -> np.ndarray:
    """Return the quantized (sum_gradients, sum_hessians) of the assigned leaves, as [output, leaf, 2]."""
    n_values = gradients.n_outputs * n_leaves
    sums = np.empty(_ACCUMULATOR_STRIDE * n_values, np.int64)
    accumulate_leaf_sums(assigner, gradients, n_leaves, gradient_scale, hessian_scale, sums)
    return sums[: 2 * n_values].reshape(-1, n_leaves, 2)


@kernel
def accumulate_leaf_sums(
    assigner: LeafAssigner,
    gradients: Gradients,
    n_leaves: int,
    gradient_scale: float,
    hessian_scale: float,
    out: I64,
) -> None:
    """Write `sum_leaf_gradients` to the start of `out`, which is `N_ACCUMULATOR_COPIES` times as large."""
    pairs = gradients.quantized_pairs
    n_padded = gradients.n_padded
    output_stride = _ACCUMULATOR_STRIDE * n_leaves
    for offset in range(0, gradients.n_outputs * output_stride, _ACCUMULATOR_STRIDE):
        store(out, offset, splat(0, _ACCUMULATOR_STRIDE))
    for block_start in range(0, n_padded, BLOCK_SIZE):
        leaves = get_pointer(assigner.row_leaves, block_start)
        for output in range(gradients.n_outputs):
            values = get_pointer(gradients.values, output * n_padded + block_start)
            hessians = get_pointer(gradients.hessians, output * n_padded + block_start)
            for i in range(0, BLOCK_SIZE, 4):
                quantized_gradients = _quantize_values(load(values, i, 4), gradient_scale)
                quantized_hessians = _quantize_values(load(hessians, i, 4), hessian_scale)
                store(pairs, 2 * i, interleave_four(quantized_gradients, quantized_hessians))
            sums = get_pointer(out, output * output_stride)
            for i in range(BLOCK_SIZE):
                copy = i & (N_ACCUMULATOR_COPIES - 1)
                add_pair(sums, 2 * (leaves[i] * N_ACCUMULATOR_COPIES + copy), load(pairs, 2 * i, 2))
    for index in range(gradients.n_outputs * n_leaves):
        total = splat(0, 2)
        for copy in range(N_ACCUMULATOR_COPIES):
            total += load(out, 2 * (index * N_ACCUMULATOR_COPIES + copy), 2)
        store(out, 2 * index, total)


@kernel
def add_leaf_values(
    assigner: LeafAssigner, leaf_values: F64, n_outputs: int, n_leaves: int, scores: F64
) -> None:
    """Add `leaf_values[output, leaf]` of the assigned leaves to the padded `scores[output, row]`."""
    row_leaves = assigner.row_leaves
    n_padded = assigner.n_padded
    for output in range(n_outputs):
        output_values = get_pointer(leaf_values, output * n_leaves)
        output_scores = get_pointer(scores, output * n_padded)
        for row in range(0, n_padded, 4):
            increments = gather_four(output_values, get_pointer(row_leaves, row))
            store(output_scores, row, load(output_scores, row, 4) + increments)


@kernel
def count_radix_digits(
    row_leaves: I32, values: F32, weights: F32, weight_scale: float, prefixes: I64, shift: int, out: I64
) -> None:
    """Do one pass of a radix selection, which finds a weighted quantile of `values` in each leaf.

    A value's key is a uint32 with the same order. If the key's bits above the digit at `shift` equal
    `prefixes[leaf]`, the row's quantized weight is added to `out[leaf, digit]`.
    """
    for row in range(len(values)):
        value_bits = int64(reinterpret(values[row], np.int32))
        # Flip all bits of a negative value, and only the sign bit of any other.
        key = (value_bits ^ (value_bits >> 31 | _SIGN_BIT)) & _UINT32_MASK
        leaf = row_leaves[row]
        if key >> (shift + _RADIX_BITS) == prefixes[leaf]:
            digit = (key >> shift) & (_RADIX_SIZE - 1)
            out[leaf * _RADIX_SIZE + digit] += int64(weights[row] * weight_scale + 0.5)


def decode_radix_keys(keys: np.ndarray) -> np.ndarray:
    """Return the values of complete keys of `count_radix_digits`, as float64."""
    value_bits = np.where(keys >> 31, keys ^ _SIGN_BIT, keys ^ _UINT32_MASK)
    return value_bits.astype(np.uint32).view(np.float32).astype(np.float64)

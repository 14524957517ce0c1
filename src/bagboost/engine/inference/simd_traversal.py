"""Routing a block of binned rows through a tree with SIMD instructions, one row per byte lane.

Every split is evaluated for all rows, from the bottom up, without branches. The result is each row's *exit*:
a byte that numbers the leaves or, in a tree with more than 256 leaves, the nodes at which routing stops.

Every test has the form `byte < limit` on signed bytes, one instruction, and sends the row right if it holds.
To allow that, a bin column is first converted to a *shifted column*: `127 - bin`, or `128 - bin` if missing
values go right, which wraps the missing bin around to the smallest byte. A tree is compiled to three kinds of
steps, each of which writes one block of bytes:

1. A *category mask* marks the rows whose category is in one run of a subset split's codes.
2. A *subtree lookup* computes the exits of a subtree of up to three levels.
3. A *branch select* chooses, for a split above those, between the exits of its two children.

A `column` in a step is a byte offset from the first shifted column; masks are at negative offsets. An `out`
of a lookup or a select is a byte offset into `scratch`.
"""

from typing import Annotated, TypeAlias

import numpy as np

from bagboost.engine.jit.decorators import I32, I64, U8, Buffer, Record, SimdVector, helper, inline, int64
from bagboost.engine.jit.pointers import allocate_on_stack, get_pointer
from bagboost.engine.jit.simd import count_trailing_zeros, load, reinterpret, splat, store, where
from bagboost.engine.jit.struct import Struct
from bagboost.engine.matrix.matrix_reader import BLOCK_SIZE
from bagboost.engine.model.nodes import LEAF, MISSING_RIGHT, SUBSET, SUBSET_BITS, Nodes

MAX_EXITS = 256
STEP_SCRATCH_BYTES = MAX_EXITS * BLOCK_SIZE  # enough for the exits, or the masks, of one tree

_MAX_NODES = 2 * MAX_EXITS
# Testing a split for all rows costs as much as moving this fraction of them one level in `packed_nodes.py`.
_MIN_COVER = 1 / 150
_BYTE_LANES = 64
_MIN_INT8 = -128  # as a limit, a test that never holds
_MAX_INT8 = 127
_ALL_BITS = 255
_ZEROS = np.zeros(BLOCK_SIZE, np.uint8)
_MAX_RUNS = SUBSET_BITS // 2 + 1  # of set bits in one subset

_LOOKUP_DEPTH = 3
_LOOKUP_TESTS = 7
_LOOKUP_LEAVES = 8
_LOOKUP_NODES = _LOOKUP_TESTS + _LOOKUP_LEAVES
_MIN_LOOKUP_SPLITS = 3  # a smaller subtree takes less work as branch selects

# The columns of `SimdProgram.step_starts`.
_MASKS = 0
_LOOKUPS = 1
_SELECTS = 2
_N_STEP_KINDS = 3

# `out = (out & keep_mask) | (column + offset < limit)`. The first run of a subset has `keep_mask` 0.
CATEGORY_MASK = np.dtype(
    [("column", "i4"), ("out", "i4"), ("offset", "u1"), ("limit", "i1"), ("keep_mask", "u1")], align=True
)
# The tests are in heap order. Each of the last four leads to its entry of `exits`, plus 1 on the right.
SUBTREE_LOOKUP = np.dtype(
    [("columns", "i4", _LOOKUP_TESTS), ("out", "i4"), ("limits", "i1", 8), ("exits", "u1", 4)]
)
# Each of the `children` is an offset into `scratch`, or `~exit` if routing stops there.
BRANCH_SELECT = np.dtype(
    [("column", "i4"), ("out", "i4"), ("children", "i4", 2), ("limit", "i1")], align=True
)
CategoryMasks: TypeAlias = Annotated[Buffer, CATEGORY_MASK]
SubtreeLookups: TypeAlias = Annotated[Buffer, SUBTREE_LOOKUP]
BranchSelects: TypeAlias = Annotated[Buffer, BRANCH_SELECT]


class SimdProgram(Struct):
    """The steps of some trees whose thresholds are bins. `compile_tree_steps` adds one tree at a time."""

    n_shifts: int  # the number of shifted columns in use
    shifts: I32  # the key of each: 2 * bin column, plus 1 if missing values go right
    column_offsets: I32  # by key; -1 if that shifted column is not in use
    n_mask_columns: int  # of the tree being compiled
    max_mask_columns: int  # of any tree
    step_starts: I64  # shape (n_trees + 1, _N_STEP_KINDS); offsets into the three arrays below
    masks: CategoryMasks
    lookups: SubtreeLookups
    selects: BranchSelects

    def __init__(self, n_columns: int, n_trees: int, n_splits: int, n_subsets: int) -> None:
        n_splits = min(n_splits, n_trees * MAX_EXITS)
        super().__init__(
            shifts=np.empty(2 * n_columns, np.int32),
            column_offsets=np.full(2 * n_columns, -1, np.int32),
            step_starts=np.zeros(_N_STEP_KINDS * (n_trees + 1), np.int64),
            masks=np.empty(min(n_subsets, n_splits) * _MAX_RUNS, CATEGORY_MASK),
            lookups=np.empty(n_splits // _MIN_LOOKUP_SPLITS + n_trees, SUBTREE_LOOKUP),
            selects=np.empty(n_splits, BRANCH_SELECT),
        )


@inline
def find_next_run(subset: int, first_bit: int) -> tuple[int, int]:
    """Return (start, stop) of the first run of set bits at or after `first_bit`. There must be one."""
    start = first_bit + count_trailing_zeros(subset >> first_bit)
    return start, start + count_trailing_zeros(~(subset >> start))


@helper
def _compile_test(program: SimdProgram, node: Record, step_stops: I64) -> tuple[int, int]:
    """Return the column and limit of a split, adding the shifted column and the masks that it needs."""
    threshold = int64(node.threshold)
    missing_goes_right = int64(node.kind == MISSING_RIGHT)
    key = 2 * node.feature + missing_goes_right
    if program.column_offsets[key] < 0:
        program.column_offsets[key] = program.n_shifts * BLOCK_SIZE
        program.shifts[program.n_shifts] = key
        program.n_shifts += 1
    if node.kind != SUBSET:
        return int64(program.column_offsets[key]), _MAX_INT8 - threshold + missing_goes_right
    program.n_mask_columns += 1
    program.max_mask_columns = max(program.max_mask_columns, program.n_mask_columns)
    run_stop = 0
    while threshold >> run_stop:
        mask = program.masks[step_stops[_MASKS]]
        step_stops[_MASKS] += 1
        mask.column = program.column_offsets[key]
        mask.out = -BLOCK_SIZE * program.n_mask_columns
        mask.keep_mask = _ALL_BITS if run_stop > 0 else 0
        run_start, run_stop = find_next_run(threshold, run_stop)
        # The offset maps the run's last code to the smallest signed byte, so one comparison tests the run.
        mask.offset = run_stop
        mask.limit = run_stop - run_start + _MIN_INT8
    # A marked row is -1 as a signed byte. An empty subset has no mask.
    return -BLOCK_SIZE * program.n_mask_columns, 0 if run_stop else _MIN_INT8


@inline
def _select_top_nodes(
    nodes: Nodes, n_nodes: int, node_indices: I32, left_children: I32, heights: I32, split_counts: I32
) -> int:
    """List the nodes that the steps will cover, breadth first, and return their number.

    The four output arrays are indexed by the order in that list, and so are the entries of `left_children`,
    which is 0 for an exit. `heights` and `split_counts` describe the listed part of each node's subtree.
    """
    min_cover = _MIN_COVER if n_nodes >= _MAX_NODES else -np.inf
    node_indices[0] = 0
    n_listed = 1
    index = 0
    while index < n_listed:
        node = nodes[node_indices[index]]
        left_children[index] = 0
        if node.kind != LEAF and not node.cover < min_cover and n_listed < _MAX_NODES - 1:
            left_children[index] = n_listed
            node_indices[n_listed] = node.child
            node_indices[n_listed + 1] = node.child + 1
            n_listed += 2
        index += 1
    for index in range(n_listed - 1, -1, -1):
        left = left_children[index]
        heights[index] = 1 + max(heights[left], heights[left + 1]) if left else 0
        split_counts[index] = 1 + split_counts[left] + split_counts[left + 1] if left else 0
    return n_listed


@helper
def compile_tree_steps(program: SimdProgram, tree: int, nodes: Nodes, n_nodes: int, exit_nodes: I32) -> int:
    """Append the steps of `tree` to those of the trees before it, and return its number of exits.

    `exit_nodes` receives the node index of each exit. In a tree with more than `MAX_EXITS` leaves, the steps
    cover only the splits that many rows reach.
    """
    node_indices = allocate_on_stack(np.int32, _MAX_NODES)
    left_children = allocate_on_stack(np.int32, _MAX_NODES)
    out_offsets = allocate_on_stack(np.int32, _MAX_NODES)  # -1 for a node that does not begin a step
    heights = allocate_on_stack(np.int32, _MAX_NODES)
    split_counts = allocate_on_stack(np.int32, _MAX_NODES)
    heap = allocate_on_stack(np.int32, _LOOKUP_NODES)  # the nodes of one lookup; -1 where there is none
    n_listed = _select_top_nodes(nodes, n_nodes, node_indices, left_children, heights, split_counts)
    step_stops = get_pointer(program.step_starts, _N_STEP_KINDS * (tree + 1))
    for step_kind in range(_N_STEP_KINDS):
        step_stops[step_kind] = step_stops[step_kind - _N_STEP_KINDS]
    for index in range(n_listed):
        out_offsets[index] = -1
    out_offsets[0] = 0
    free_offset = BLOCK_SIZE
    n_exits = 0
    program.n_mask_columns = 0
    for index in range(n_listed):
        if out_offsets[index] < 0:
            continue
        if heights[index] > _LOOKUP_DEPTH or 0 < split_counts[index] < _MIN_LOOKUP_SPLITS:
            select = program.selects[step_stops[_SELECTS]]
            step_stops[_SELECTS] += 1
            select.out = out_offsets[index]
            select.column, select.limit = _compile_test(program, nodes[node_indices[index]], step_stops)
            for side in range(2):
                child = left_children[index] + side
                if left_children[child]:
                    select.children[side] = free_offset
                    out_offsets[child] = free_offset
                    free_offset += BLOCK_SIZE
                else:
                    select.children[side] = ~n_exits
                    exit_nodes[n_exits] = node_indices[child]
                    n_exits += 1
            continue
        lookup = program.lookups[step_stops[_LOOKUPS]]
        step_stops[_LOOKUPS] += 1
        lookup.out = out_offsets[index]
        heap[0] = index
        for test in range(_LOOKUP_TESTS):
            parent = heap[test]
            # An exit above the last level moves down the left side, through tests that never hold.
            lookup.columns[test] = 0
            lookup.limits[test] = _MIN_INT8
            heap[2 * test + 1] = parent
            heap[2 * test + 2] = -1
            if parent >= 0 and left_children[parent]:
                node = nodes[node_indices[parent]]
                lookup.columns[test], lookup.limits[test] = _compile_test(program, node, step_stops)
                heap[2 * test + 1] = left_children[parent]
                heap[2 * test + 2] = left_children[parent] + 1
        for leaf in range(_LOOKUP_LEAVES):
            if not leaf & 1:
                lookup.exits[leaf >> 1] = n_exits
            if heap[_LOOKUP_TESTS + leaf] >= 0:
                exit_nodes[n_exits] = node_indices[heap[_LOOKUP_TESTS + leaf]]
                n_exits += 1
    return n_exits


@inline
def reset_shifted_columns(program: SimdProgram) -> None:
    """Mark all shifted columns as unused, before `program` is reused for another tree."""
    for index in range(program.n_shifts):
        program.column_offsets[program.shifts[index]] = -1
    program.n_shifts = 0


@inline
def shift_column(program: SimdProgram, index: int, bins: U8, shifted: U8) -> None:
    """Overwrite shifted column `index`, given one block of its bin column."""
    missing_goes_right = program.shifts[index] & 1
    store(shifted, index * BLOCK_SIZE, _MAX_INT8 + missing_goes_right - load(bins, 0, BLOCK_SIZE))


@inline
def _test_rows(column: U8, row: int, limit: int) -> SimdVector:
    """Return whether each row of the vector that starts at `row` goes right."""
    return reinterpret(load(column, row, _BYTE_LANES), np.int8) < limit


@inline
def _compute_exits(column: U8, row: int, limit: int, left_exit: int) -> SimdVector:
    """Return `left_exit`, plus 1 where the row goes right. Subtracting the all-ones mask adds 1."""
    return left_exit - where(_test_rows(column, row, limit), splat(np.uint8(_ALL_BITS), _BYTE_LANES), 0)


@inline
def _execute_lookup(lookup: Record, shifted: U8, scratch: U8) -> None:
    # The operands are numbered in heap order. They are loaded before the loop because the compiler cannot
    # prove that its stores leave them unchanged.
    out = get_pointer(scratch, lookup.out)
    column0 = get_pointer(shifted, lookup.columns[0])
    column1 = get_pointer(shifted, lookup.columns[1])
    column2 = get_pointer(shifted, lookup.columns[2])
    column3 = get_pointer(shifted, lookup.columns[3])
    column4 = get_pointer(shifted, lookup.columns[4])
    column5 = get_pointer(shifted, lookup.columns[5])
    column6 = get_pointer(shifted, lookup.columns[6])
    limits = lookup.limits
    limit0 = limits[0]
    limit1 = limits[1]
    limit2 = limits[2]
    limit3 = limits[3]
    limit4 = limits[4]
    limit5 = limits[5]
    limit6 = limits[6]
    exits = lookup.exits
    exit3 = exits[0]
    exit4 = exits[1]
    exit5 = exits[2]
    exit6 = exits[3]
    for row in range(0, BLOCK_SIZE, _BYTE_LANES):
        left_exits = where(
            _test_rows(column1, row, limit1),
            _compute_exits(column4, row, limit4, exit4),
            _compute_exits(column3, row, limit3, exit3),
        )
        right_exits = where(
            _test_rows(column2, row, limit2),
            _compute_exits(column6, row, limit6, exit6),
            _compute_exits(column5, row, limit5, exit5),
        )
        store(out, row, where(_test_rows(column0, row, limit0), right_exits, left_exits))


@inline
def _resolve_child(child: int, scratch: U8) -> tuple[U8, int]:
    """Return a block and a constant whose sum is the exits of one child of a branch select."""
    return (get_pointer(scratch, child), 0) if child >= 0 else (get_pointer(_ZEROS, 0), ~child)


@inline
def execute_tree_steps(program: SimdProgram, tree: int, shifted: U8, scratch: U8) -> None:
    """Overwrite `scratch[:BLOCK_SIZE]` with each row's exit.

    `scratch` has `STEP_SCRATCH_BYTES` bytes. The `max_mask_columns` blocks before `shifted` are overwritten.
    """
    starts = get_pointer(program.step_starts, _N_STEP_KINDS * tree)
    stops = get_pointer(starts, _N_STEP_KINDS)
    for index in range(starts[_MASKS], stops[_MASKS]):
        mask = program.masks[index]
        column = get_pointer(shifted, mask.column)
        out = get_pointer(shifted, mask.out)
        offset = mask.offset
        limit = mask.limit
        keep_mask = mask.keep_mask
        for row in range(0, BLOCK_SIZE, _BYTE_LANES):
            is_in_run = reinterpret(load(column, row, _BYTE_LANES) + offset, np.int8) < limit
            store(out, row, where(is_in_run, _ALL_BITS, load(out, row, _BYTE_LANES) & keep_mask))
    for index in range(starts[_LOOKUPS], stops[_LOOKUPS]):
        _execute_lookup(program.lookups[index], shifted, scratch)
    # In reverse, so that children precede their parents.
    for index in range(stops[_SELECTS] - 1, starts[_SELECTS] - 1, -1):
        select = program.selects[index]
        column = get_pointer(shifted, select.column)
        out = get_pointer(scratch, select.out)
        limit = select.limit
        left_block, left_constant = _resolve_child(select.children[0], scratch)
        right_block, right_constant = _resolve_child(select.children[1], scratch)
        for row in range(0, BLOCK_SIZE, _BYTE_LANES):
            left_exits = load(left_block, row, _BYTE_LANES) + left_constant
            right_exits = load(right_block, row, _BYTE_LANES) + right_constant
            store(out, row, where(_test_rows(column, row, limit), right_exits, left_exits))

"""Finding a value's bin by table lookup instead of binary search.

A *grid* divides the real line into cells, linearly near its center and logarithmically further out, so that
most cells contain no edge however skewed the feature is. `cell_bins` gives the lowest bin of each cell. If
the next cell starts in the same bin, that is the value's bin; otherwise the value is compared with the edges.
The cell index never decreases with the value, so the result is exact.

A feature's `edges` are stored from index 1, so that edge i is the upper bound of bin i, and are padded with
infinity to `EDGE_CAPACITY`.
"""

from typing import Annotated, TypeAlias

import numpy as np

from bagboost.engine.jit.decorators import F64, I64, U8, Buffer, Record, helper, inline, int64, kernel
from bagboost.engine.jit.pointers import allocate_on_stack, get_pointer
from bagboost.engine.jit.simd import (
    count_set_bits,
    count_trailing_zeros,
    load,
    make_shuffle,
    reinterpret,
    splat,
    store,
    to_bitmask,
    where,
)
from bagboost.engine.matrix.matrix_reader import BLOCK_SIZE, VECTOR_WIDTH

EDGE_CAPACITY = 264  # 256 bins, and padding for a vector load from the last one

_CELLS_PER_SIDE = 1024  # of the center
_MISSING_CELL = 2 * _CELLS_PER_SIDE + 1  # after one sentinel that follows the last cell
N_CELLS = _MISSING_CELL + 2  # with a sentinel after the missing cell too

# A value's distance from the center, in cells, is
# (bits(min(|value - center| + width, max_distance)) - bits(width)) >> shift. The bits of a positive float
# increase linearly between powers of two, and logarithmically across them.
GRID = np.dtype(
    [("center", "f8"), ("width", "f8"), ("max_distance", "f8"), ("shift", "i4"), ("zero_bin", "i4")]
)
Grids: TypeAlias = Annotated[Buffer, GRID]

_MAX_SHIFT = 47  # keeps 32 cells per power of two, however extreme the outer edges are
_MIN_WIDTH = 1e-280
_MAX_WIDTH = 1e280
_N_CANDIDATE_CENTERS = 3  # the first, middle and last edge
_MAGNITUDE_MASK = 0x7FFFFFFFFFFFFFFF

_BYTE_LANES = 64
_PAIR_LANES = 2 * _BYTE_LANES
_PAIR_BUFFER_SIZE = 2 * BLOCK_SIZE
_N_COMPARED_EDGES = 4  # in one vector comparison; a value beyond them needs a binary search
_select_even_lanes = make_shuffle(range(0, _PAIR_LANES, 2))
_select_odd_lanes = make_shuffle(range(1, _PAIR_LANES, 2))


@inline
def _find_cells(grid: Record, values: F64, n_values: int, out: I64) -> None:
    """Overwrite `out` with the cell of each value, in whole vectors."""
    center = grid.center
    width = grid.width
    max_distance = grid.max_distance
    shift = grid.shift
    width_bits = reinterpret(width, np.int64)
    for i in range(0, n_values, VECTOR_WIDTH):
        offsets = load(values, i, VECTOR_WIDTH) - center
        distances = reinterpret(reinterpret(offsets, np.int64) & _MAGNITUDE_MASK, np.float64) + width
        clipped = where(distances < max_distance, distances, max_distance)
        steps = (reinterpret(clipped, np.int64) - width_bits) >> shift
        cells = where(offsets < 0, _CELLS_PER_SIDE - 1 - steps, _CELLS_PER_SIDE + steps)
        is_present = offsets == offsets
        store(out, i, where(is_present, cells, _MISSING_CELL))


@inline
def search_bin(edges: F64, value: float) -> int:
    """Return the bin of one value, by branch-free binary search."""
    n_edges_below = 0
    for bit in range(7, -1, -1):
        n_edges_below += int64(edges[n_edges_below + (1 << bit)] < value) << bit
    is_present = value == value
    return (n_edges_below + 1) * is_present


@inline
def look_up_bins(grid: Record, cell_bins: U8, edges: F64, values: F64, n_values: int, out: U8) -> None:
    """Overwrite `out` with the bins of at most one block of values. It may write the whole block."""
    cells = allocate_on_stack(np.int64, BLOCK_SIZE)
    bin_pairs = allocate_on_stack(np.uint8, _PAIR_BUFFER_SIZE)  # the lowest bin of the cell and of the next
    _find_cells(grid, values, n_values, cells)
    store(bin_pairs, 2 * ((n_values - 1) & -_BYTE_LANES), splat(np.uint8(0), _PAIR_LANES))
    for i in range(n_values):
        store(bin_pairs, 2 * i, load(cell_bins, cells[i], 2))
    for first in range(0, n_values, _BYTE_LANES):
        low = load(bin_pairs, 2 * first, _BYTE_LANES)
        high = load(bin_pairs, 2 * first + _BYTE_LANES, _BYTE_LANES)
        store(out, first, _select_even_lanes(low, high))
        ambiguous_lanes = ~to_bitmask(_select_even_lanes(low, high) == _select_odd_lanes(low, high))
        while ambiguous_lanes:
            i = first + count_trailing_zeros(ambiguous_lanes)
            ambiguous_lanes &= ambiguous_lanes - 1
            lowest_bin = int64(bin_pairs[2 * i])
            n_below = count_set_bits(to_bitmask(load(edges, lowest_bin, _N_COMPARED_EDGES) < values[i]))
            out[i] = lowest_bin + n_below if n_below < _N_COMPARED_EDGES else search_bin(edges, values[i])


@helper
def _center_grid(grid: Record, edges: F64, n_edges: int, center_index: int, edge_cells: I64) -> int:
    """Center `grid` on one edge, overwrite `edge_cells`, and count the edges in the previous edge's cell."""
    center = edges[center_index]
    radius = 1 + n_edges // 8
    width = (edges[min(center_index + radius, n_edges)] - edges[max(center_index - radius, 1)]) / 4
    grid.center = center if abs(center) < np.inf else 0.0
    grid.width = width if _MIN_WIDTH < width < _MAX_WIDTH else 1.0
    width_bits = reinterpret(grid.width, np.int64)
    # Use the finest cells that still cover the farthest edge.
    grid.shift = _MAX_SHIFT
    farthest_distance = max(grid.center - edges[1], edges[n_edges] - grid.center) + grid.width
    farthest_bits = reinterpret(farthest_distance, np.int64)
    while grid.shift and 0 <= farthest_bits - width_bits < _CELLS_PER_SIDE << (grid.shift - 1):
        grid.shift -= 1
    grid.max_distance = reinterpret(width_bits + (_CELLS_PER_SIDE << grid.shift) - 1, np.float64)
    _find_cells(grid, get_pointer(edges, 1), n_edges, edge_cells)
    n_collisions = 0
    for i in range(1, n_edges):
        n_collisions += edge_cells[i] == edge_cells[i - 1]
    return n_collisions


@kernel
def build_grids(all_edges: F64, grids: Grids, all_cell_bins: U8) -> None:
    """Overwrite `grids` and `all_cell_bins` (n_columns, N_CELLS) for edges (n_columns, EDGE_CAPACITY)."""
    edge_cells = allocate_on_stack(np.int64, BLOCK_SIZE)
    for column in range(len(grids)):
        grid = grids[column]
        edges = get_pointer(all_edges, column * EDGE_CAPACITY)
        cell_bins = get_pointer(all_cell_bins, column * N_CELLS)
        n_edges = search_bin(edges, np.inf) - 1
        best_index = 1
        min_collisions = EDGE_CAPACITY
        # A skewed feature is densest at one end. The extra iteration restores the best candidate.
        for candidate in range(_N_CANDIDATE_CENTERS + 1):
            if candidate < _N_CANDIDATE_CENTERS:
                center_index = 1 + candidate * max(n_edges - 1, 0) // (_N_CANDIDATE_CENTERS - 1)
            else:
                center_index = best_index
            n_collisions = _center_grid(grid, edges, n_edges, center_index, edge_cells)
            if n_collisions < min_collisions:
                best_index = center_index
                min_collisions = n_collisions
        grid.zero_bin = search_bin(edges, 0.0)
        n_edges_below = 0
        for cell in range(_MISSING_CELL):
            while n_edges_below < n_edges and edge_cells[n_edges_below] < cell:
                n_edges_below += 1
            cell_bins[cell] = 1 + n_edges_below
        cell_bins[_MISSING_CELL] = 0
        cell_bins[_MISSING_CELL + 1] = 0

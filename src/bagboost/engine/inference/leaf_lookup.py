"""Adding leaf values to a block of scores: `scores[i] += table[exits[i]]`.

With AVX-512, a table of up to 64 float64 values is stored as four *planes*, where plane p holds the p-th
16 bits of every value. The planes stay in registers, one permute instruction looks up a plane for 32 rows,
and two rounds of interleaving reassemble the floats. LLVM has no generic operation for that permute. Other
tables are plain arrays, and the scores are identical either way.
"""

from collections.abc import Callable

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from bagboost.engine.jit.decorators import F64, U8, Buffer, SimdVector, inline
from bagboost.engine.jit.llvm_types import (
    INT1,
    Builder,
    Context,
    Intrinsic,
    Signature,
    TypingContext,
    Value,
    Values,
    emit_bitcast,
)
from bagboost.engine.jit.pointers import cast_pointer, get_pointer
from bagboost.engine.jit.simd import VectorType, convert, gather_four, load, make_shuffle, store
from bagboost.engine.matrix.matrix_reader import BLOCK_SIZE

GATHER_WIDTH = 4

_PLANE_SIZE = 64
_N_PLANES = 4
_UINT16_LANES = 32  # in a 512-bit register
_FLOAT64_LANES = 8


def _make_interleave(run_length: int, half: int) -> Callable[[SimdVector, SimdVector], SimdVector]:
    """Return the shuffle of an x86 unpack instruction, for vectors of 32 lanes.

    Within each group of eight lanes, it alternates runs from the low (0) or high (1) half of its arguments.
    """
    lanes: list[int] = []
    for group_start in range(0, _UINT16_LANES, 8):
        half_start = group_start + 4 * half
        for run_start in range(half_start, half_start + 4, run_length):
            for start in (run_start, _UINT16_LANES + run_start):
                lanes += range(start, start + run_length)
    return make_shuffle(lanes)


_interleave_low_singles = _make_interleave(run_length=1, half=0)
_interleave_high_singles = _make_interleave(run_length=1, half=1)
_interleave_low_pairs = _make_interleave(run_length=2, half=0)
_interleave_high_pairs = _make_interleave(run_length=2, half=1)
# Two rounds of interleaving transpose the rows as a 4 x 4 matrix of pairs. Transposing first cancels that.
_transpose_pairs = make_shuffle(
    [lane % 8 // 2 * 8 + lane // 8 * 2 + lane % 2 for lane in range(_UINT16_LANES)]
)


def _has_avx512(context: Context) -> bool:
    _, _, cpu_features = context.codegen().magic_tuple()
    return "+avx512bw" in cpu_features


@intrinsic
def _can_permute(_: TypingContext) -> Intrinsic:
    """Return whether the target has the permute instruction; a compile-time constant."""

    def emit(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        return INT1(_has_avx512(context))

    return types.boolean(), emit


@intrinsic
def _permute_lanes(_: TypingContext, low: VectorType, indices: VectorType, high: VectorType) -> Intrinsic:
    """Select `indices` from the concatenation of two uint16 vectors. Undefined unless `_can_permute()`."""

    def emit(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        vector_type = arguments[0].type
        if not _has_avx512(context):
            return vector_type(ir.Undefined)
        function_type = ir.FunctionType(vector_type, [vector_type] * 3)
        name = "llvm.x86.avx512.vpermi2var.hi.512"
        return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), arguments)

    return low(low, indices, high), emit


@intrinsic
def _as_floats(_: TypingContext, vector: VectorType) -> Intrinsic:
    """Reinterpret 32 uint16 lanes as 8 float64 lanes."""
    return VectorType(types.float64, _FLOAT64_LANES)(vector), emit_bitcast


@inline
def _uses_planes(n_entries: int) -> bool:
    return _can_permute() and n_entries <= _PLANE_SIZE


@inline
def get_table_capacity(n_entries: int) -> int:
    """Return the number of float64 elements that a table of `n_entries` values occupies."""
    return max(n_entries, _PLANE_SIZE)


@inline
def set_table_entry(table: F64, n_entries: int, index: int, value: F64) -> None:
    """Store `value[0]` as entry `index` of a table for `add_table_entries`."""
    if _uses_planes(n_entries):
        for plane in range(_N_PLANES):
            cast_pointer(table, np.uint16)[plane * _PLANE_SIZE + index] = cast_pointer(value, np.uint16)[
                plane
            ]
    else:
        table[index] = value[0]


@inline
def add_gathered_values(scores: F64, values: F64, indices: Buffer, n_rows: int) -> None:
    """Add `values[indices[i]]` to `scores[i]`, for `n_rows` rounded up to a multiple of `GATHER_WIDTH`."""
    for i in range(0, n_rows, GATHER_WIDTH):
        store(scores, i, load(scores, i, GATHER_WIDTH) + gather_four(values, get_pointer(indices, i)))


@inline
def add_table_entries(scores: F64, table: F64, n_entries: int, exits: U8) -> None:
    """Add entry `exits[i]` of `table` to `scores[i]`, for a whole block."""
    if not _uses_planes(n_entries):
        add_gathered_values(scores, table, exits, BLOCK_SIZE)
        return
    planes = cast_pointer(table, np.uint16)
    low0 = load(planes, 0, _UINT16_LANES)
    high0 = load(planes, _UINT16_LANES, _UINT16_LANES)
    low1 = load(planes, _PLANE_SIZE, _UINT16_LANES)
    high1 = load(planes, _PLANE_SIZE + _UINT16_LANES, _UINT16_LANES)
    low2 = load(planes, 2 * _PLANE_SIZE, _UINT16_LANES)
    high2 = load(planes, 2 * _PLANE_SIZE + _UINT16_LANES, _UINT16_LANES)
    low3 = load(planes, 3 * _PLANE_SIZE, _UINT16_LANES)
    high3 = load(planes, 3 * _PLANE_SIZE + _UINT16_LANES, _UINT16_LANES)
    for i in range(0, BLOCK_SIZE, _UINT16_LANES):
        row_exits = load(exits, i, _UINT16_LANES)
        indices = convert(_transpose_pairs(row_exits, row_exits), np.uint16)
        plane0 = _permute_lanes(low0, indices, high0)
        plane1 = _permute_lanes(low1, indices, high1)
        plane2 = _permute_lanes(low2, indices, high2)
        plane3 = _permute_lanes(low3, indices, high3)
        # Rows i to i + 16.
        planes01 = _interleave_low_singles(plane0, plane1)
        planes23 = _interleave_low_singles(plane2, plane3)
        values = _as_floats(_interleave_low_pairs(planes01, planes23))
        store(scores, i, load(scores, i, _FLOAT64_LANES) + values)
        values = _as_floats(_interleave_high_pairs(planes01, planes23))
        store(scores, i + 8, load(scores, i + 8, _FLOAT64_LANES) + values)
        # Rows i + 16 to i + 32.
        planes01 = _interleave_high_singles(plane0, plane1)
        planes23 = _interleave_high_singles(plane2, plane3)
        values = _as_floats(_interleave_low_pairs(planes01, planes23))
        store(scores, i + 16, load(scores, i + 16, _FLOAT64_LANES) + values)
        values = _as_floats(_interleave_high_pairs(planes01, planes23))
        store(scores, i + 24, load(scores, i + 24, _FLOAT64_LANES) + values)

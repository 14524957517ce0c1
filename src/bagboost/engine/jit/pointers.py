"""Pointers, aligned memory and atomic operations for kernels.

Indexing a pointer is faster than indexing an array, for which Numba handles negative indices. Every `array`
parameter here accepts either.
"""

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from bagboost.engine.jit.llvm_types import (
    INT8,
    INT32,
    Builder,
    Context,
    Intrinsic,
    Signature,
    TypingContext,
    Value,
    Values,
    emit_bitcast,
)

CACHE_LINE_BYTES = 64
CACHE_LINE_WORDS = CACHE_LINE_BYTES // 8

# The constant arguments of `llvm.prefetch`.
_PREFETCH_FOR_READING = INT32(0)
_PREFETCH_TO_ALL_LEVELS = INT32(3)
_PREFETCH_TO_DATA_CACHE = INT32(1)


def allocate_aligned(size: int) -> np.ndarray:
    """Return an uninitialized int64 array of length `size` that starts on a cache line."""
    buffer = np.empty(size + CACHE_LINE_WORDS, np.int64)
    padding = -buffer.ctypes.data % CACHE_LINE_BYTES // buffer.itemsize
    return buffer[padding : padding + size]


def emit_address(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
    """Emit the address of `array[index]`, for a call whose first two arguments are `array` and `index`."""
    array_type, index_type = signature.args[:2]
    base, index = arguments[:2]
    if isinstance(array_type, types.Array):
        base = context.make_array(array_type)(context, builder, base).data
    return builder.gep(base, [context.cast(builder, index, index_type, types.int64)], inbounds=True)


@intrinsic
def get_pointer(_: TypingContext, array: types.Type, index: types.Integer) -> Intrinsic:
    """Return a pointer to `array[index]`."""
    return types.CPointer(array.dtype)(array, index), emit_address


@intrinsic
def make_pointer(_: TypingContext, address: types.Integer, dtype: types.NumberClass) -> Intrinsic:
    """Return a pointer to `dtype` from an integer address."""
    pointer_type = types.CPointer(dtype.instance_type)

    def emit(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        return builder.inttoptr(arguments[0], context.get_value_type(pointer_type))

    return pointer_type(types.int64, dtype), emit


@intrinsic
def cast_pointer(_: TypingContext, source: types.CPointer, dtype: types.NumberClass) -> Intrinsic:
    """Return a pointer to `dtype` with the same address as `source`."""
    return types.CPointer(dtype.instance_type)(source, dtype), emit_bitcast


@intrinsic(prefer_literal=True)
def allocate_on_stack(_: TypingContext, dtype: types.NumberClass, size: types.IntegerLiteral) -> Intrinsic:
    """Return a pointer to `size` uninitialized elements, which are valid until the function returns.

    `size` must be a literal or a module constant.
    """
    pointer_type = types.CPointer(dtype.instance_type)

    def emit(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        with builder.goto_entry_block():
            allocation = builder.alloca(context.get_value_type(pointer_type.dtype), size.literal_value)
        allocation.align = CACHE_LINE_BYTES
        return allocation

    return pointer_type(dtype, size), emit


@intrinsic
def prefetch(_: TypingContext, array: types.Type, index: types.Integer) -> Intrinsic:
    """Start loading `array[index]` into the CPU cache."""

    def emit(context: Context, builder: Builder, signature: Signature, arguments: Values) -> None:
        function_type = ir.FunctionType(ir.VoidType(), [INT8.as_pointer(), INT32, INT32, INT32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        address = builder.bitcast(emit_address(context, builder, signature, arguments), INT8.as_pointer())
        builder.call(
            function, [address, _PREFETCH_FOR_READING, _PREFETCH_TO_ALL_LEVELS, _PREFETCH_TO_DATA_CACHE]
        )

    return types.void(array, index), emit


@intrinsic
def atomic_add(_: TypingContext, array: types.Type, index: types.Integer, amount: types.Integer) -> Intrinsic:
    """Add `amount` to the int64 `array[index]` and return the previous value.

    The ordering is acquire-release: a thread that reads the sum also sees this thread's earlier writes.
    """

    def emit(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        address = emit_address(context, builder, signature, arguments)
        return builder.atomic_rmw("add", address, arguments[2], "acq_rel")

    return types.int64(array, index, types.int64), emit


@intrinsic
def atomic_load(_: TypingContext, array: types.Type, index: types.Integer) -> Intrinsic:
    """Return the int64 `array[index]`, with acquire ordering."""

    def emit(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        return builder.load_atomic(emit_address(context, builder, signature, arguments), "acquire", align=8)

    return types.int64(array, index), emit

"""SIMD vectors for kernels, with Python's operators.

They are generic LLVM vectors, so one source compiles for AVX-512, AVX2, NEON or scalar code, with identical
results. A scalar operand is cast to the vector's element type and broadcast. Integer lanes wrap around, `>>`
is a logical shift, and a comparison gives a boolean vector that is false for NaN. Every `width` must be a
literal or a module constant.
"""

import operator
from collections.abc import Callable, Sequence

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.datamodel import DataModelManager
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from bagboost.engine.jit.decorators import Buffer, SimdVector, inline
from bagboost.engine.jit.llvm_types import (
    INT1,
    INT8,
    INT32,
    INT64,
    Builder,
    Context,
    Emitter,
    Intrinsic,
    Signature,
    TypingContext,
    Value,
    Values,
    emit_bitcast,
)
from bagboost.engine.jit.pointers import emit_address

# The `IRBuilder` methods for integer lanes and for float lanes.
_ARITHMETIC_INSTRUCTIONS = {
    operator.add: ("add", "fadd"),
    operator.iadd: ("add", "fadd"),
    operator.sub: ("sub", "fsub"),
    operator.isub: ("sub", "fsub"),
    operator.mul: ("mul", "fmul"),
    operator.imul: ("mul", "fmul"),
    operator.truediv: ("sdiv", "fdiv"),
    operator.and_: ("and_", ""),
    operator.or_: ("or_", ""),
    operator.xor: ("xor", ""),
    operator.lshift: ("shl", ""),
    operator.rshift: ("lshr", ""),
}
_COMPARISON_PREDICATES = {operator.lt: "<", operator.gt: ">", operator.eq: "=="}


class VectorType(types.Type):
    """The Numba type of a vector with `width` lanes of `dtype`."""

    def __init__(self, dtype: types.Type, width: int) -> None:
        self.dtype = dtype
        self.width = width
        super().__init__(f"{dtype}x{width}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, vector_type: VectorType) -> None:
        lane_type = manager.lookup(vector_type.dtype).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(lane_type, vector_type.width))


def _emit_broadcast(
    context: Context, builder: Builder, value: Value, value_type: types.Type, vector_type: VectorType
) -> Value:
    """Emit a vector with the scalar `value` in every lane. A vector is returned unchanged."""
    if isinstance(value_type, VectorType):
        return value
    undefined = context.get_value_type(vector_type)(ir.Undefined)
    lane = context.cast(builder, value, value_type, vector_type.dtype)
    first_lane_set = builder.insert_element(undefined, lane, INT32(0))
    zero_indices = ir.VectorType(INT32, vector_type.width)(None)
    return builder.shuffle_vector(first_lane_set, undefined, zero_indices)


def _find_vector_type(left: types.Type, right: types.Type) -> VectorType | None:
    """Return the vector type of two operands; None if neither is a vector or their vector types differ."""
    vector_types = {operand for operand in (left, right) if isinstance(operand, VectorType)}
    return vector_types.pop() if len(vector_types) == 1 else None


def _emit_operands(
    context: Context, builder: Builder, operand_types: Sequence[types.Type], operands: Values
) -> tuple[types.Type, Values]:
    """Return the lane type of two operands, and both as vectors."""
    vector_type = _find_vector_type(*operand_types)
    assert vector_type is not None
    vectors = [
        _emit_broadcast(context, builder, operand, operand_type, vector_type)
        for operand, operand_type in zip(operands, operand_types, strict=True)
    ]
    return vector_type.dtype, vectors


def _register_operator(function: Callable, infer_type: Callable, emit: Emitter) -> None:
    type_callable(function)(lambda _: infer_type)
    for operand_types in ((VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)):
        lower_builtin(function, *operand_types)(emit)


def _register_arithmetic(function: Callable, integer_instruction: str, float_instruction: str) -> None:
    def emit(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        dtype, vectors = _emit_operands(context, builder, signature.args, arguments)
        instruction = float_instruction if isinstance(dtype, types.Float) else integer_instruction
        return getattr(builder, instruction)(*vectors)

    _register_operator(function, _find_vector_type, emit)


def _register_comparison(function: Callable, predicate: str) -> None:
    def infer_type(left: types.Type, right: types.Type) -> VectorType | None:
        vector_type = _find_vector_type(left, right)
        return None if vector_type is None else VectorType(types.boolean, vector_type.width)

    def emit(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        dtype, vectors = _emit_operands(context, builder, signature.args, arguments)
        if isinstance(dtype, types.Float):
            return builder.fcmp_ordered(predicate, *vectors)
        if dtype.signed:
            return builder.icmp_signed(predicate, *vectors)
        return builder.icmp_unsigned(predicate, *vectors)

    _register_operator(function, infer_type, emit)


for _function, _instructions in _ARITHMETIC_INSTRUCTIONS.items():
    _register_arithmetic(_function, *_instructions)
for _function, _predicate in _COMPARISON_PREDICATES.items():
    _register_comparison(_function, _predicate)


@intrinsic(prefer_literal=True)
def load(_: TypingContext, array: types.Type, index: types.Integer, width: types.IntegerLiteral) -> Intrinsic:
    """Return `array[index : index + width]` as a vector. The address need not be aligned."""
    vector_type = VectorType(array.dtype, width.literal_value)

    def emit(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        address = emit_address(context, builder, signature, arguments)
        pointer_type = context.get_value_type(vector_type).as_pointer()
        return builder.load(builder.bitcast(address, pointer_type), align=1)

    return vector_type(array, index, width), emit


@intrinsic
def store(_: TypingContext, array: types.Type, index: types.Integer, vector: VectorType) -> Intrinsic | None:
    """Write `vector` to `array`, starting at `index`. Their dtypes must be equal."""
    if vector.dtype != array.dtype:
        return None

    def emit(context: Context, builder: Builder, signature: Signature, arguments: Values) -> None:
        address = emit_address(context, builder, signature, arguments)
        value = arguments[2]
        builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=1)

    return types.void(array, index, vector), emit


@intrinsic(prefer_literal=True)
def splat(_: TypingContext, value: types.Number, width: types.IntegerLiteral) -> Intrinsic:
    """Return a vector with `value` in each of `width` lanes."""
    vector_type = VectorType(types.unliteral(value), width.literal_value)

    def emit(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        return _emit_broadcast(context, builder, arguments[0], signature.args[0], vector_type)

    return vector_type(value, width), emit


@intrinsic
def where(_: TypingContext, condition: types.Type, if_true: types.Type, if_false: types.Type) -> Intrinsic:
    """Select lane by lane, like `np.where`. At most one of `if_true` and `if_false` may be a scalar."""
    vector_type = _find_vector_type(if_true, if_false)
    assert vector_type is not None

    def emit(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        _, choices = _emit_operands(context, builder, signature.args[1:], arguments[1:])
        return builder.select(arguments[0], *choices)

    return vector_type(condition, if_true, if_false), emit


@intrinsic
def reinterpret(_: TypingContext, value: types.Type, dtype: types.NumberClass) -> Intrinsic:
    """Return the bits of a vector or scalar as `dtype`, which must have the same size."""
    result_type = dtype.instance_type
    if isinstance(value, VectorType):
        result_type = VectorType(result_type, value.width)
    return result_type(value, dtype), emit_bitcast


@intrinsic
def convert(_: TypingContext, vector: VectorType, dtype: types.NumberClass) -> Intrinsic:
    """Convert each lane: float to float, signed integer to float, or unsigned integer to a wider integer."""
    result_type = VectorType(dtype.instance_type, vector.width)
    if isinstance(vector.dtype, types.Float):
        instruction = "fpext" if result_type.dtype.bitwidth > vector.dtype.bitwidth else "fptrunc"
    else:
        instruction = "sitofp" if isinstance(result_type.dtype, types.Float) else "zext"

    def emit(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        return getattr(builder, instruction)(arguments[0], context.get_value_type(result_type))

    return result_type(vector, dtype), emit


@intrinsic
def to_bitmask(_: TypingContext, condition: VectorType) -> Intrinsic:
    """Return an int64 whose bit i is lane i of a boolean vector."""

    def emit(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(condition.width)), INT64)

    return types.int64(condition), emit


@intrinsic
def find_max_lane(_: TypingContext, vector: VectorType) -> Intrinsic:
    """Return the largest value in a uint8 vector."""

    def emit(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        function_type = ir.FunctionType(INT8, [arguments[0].type])
        name = f"llvm.vector.reduce.umax.v{vector.width}i8"
        function = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.zext(builder.call(function, arguments), INT64)

    return types.int64(vector), emit


@intrinsic
def count_set_bits(_: TypingContext, word: types.Integer) -> Intrinsic:
    """Return the population count of an int64."""

    def emit(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), emit


@intrinsic
def count_trailing_zeros(_: TypingContext, word: types.Integer) -> Intrinsic:
    """Return the index of the lowest set bit of an int64, which must not be zero."""

    def emit(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        is_zero_undefined = INT1(1)
        return builder.cttz(arguments[0], is_zero_undefined)

    return types.int64(types.int64), emit


def make_shuffle(lanes: Sequence[int]) -> Callable[[SimdVector, SimdVector], SimdVector]:
    """Return an intrinsic that selects `lanes` from the concatenation of its two vector arguments."""
    mask = ir.VectorType(INT32, len(lanes))(list(lanes))

    def emit(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        return builder.shuffle_vector(*arguments, mask)

    @intrinsic
    def shuffle(_: TypingContext, first: VectorType, second: VectorType) -> Intrinsic:
        return VectorType(first.dtype, len(lanes))(first, second), emit

    return shuffle


_concatenate_singles = make_shuffle(range(2))
_concatenate_pairs = make_shuffle(range(4))


@inline
def gather_four(table: Buffer, indices: Buffer) -> SimdVector:
    """Return `table[indices[:4]]`. Scalar loads are faster than the gather instruction on most CPUs."""
    low = _concatenate_singles(load(table, indices[0], 1), load(table, indices[1], 1))
    high = _concatenate_singles(load(table, indices[2], 1), load(table, indices[3], 1))
    return _concatenate_pairs(low, high)

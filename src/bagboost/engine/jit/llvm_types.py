"""Type aliases for code that emits LLVM IR.

A Numba intrinsic is called at compile time with the Numba *types* of its arguments. It returns its signature
and an emitter, which is then called with the LLVM *values* of those arguments and builds the instructions.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from llvmlite import ir
from numba.core import base, typing

TypingContext: TypeAlias = typing.Context
Context: TypeAlias = base.BaseContext
Signature: TypeAlias = typing.Signature
Builder: TypeAlias = ir.IRBuilder
Value: TypeAlias = ir.Value
Values: TypeAlias = Sequence[Value]
Emitter: TypeAlias = Callable[[Context, Builder, Signature, Values], Value | None]
Intrinsic: TypeAlias = tuple[Signature, Emitter]

INT1 = ir.IntType(1)
INT8 = ir.IntType(8)
INT32 = ir.IntType(32)
INT64 = ir.IntType(64)


def emit_bitcast(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
    """Emit the bits of the first argument as the return type."""
    return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))

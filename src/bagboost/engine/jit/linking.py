"""Registration of helpers: functions that are optimized only as part of the kernels that call them.

Numba's `register_jitable` optimizes a function and generates machine code for it, and then does both again
for each caller up the chain, which doubles the compile time. It is also unsafe: code generation rewrites the
function with null-based addresses, which a later optimization pass treats as unreachable.

This module uses Numba's internals, so check it first after an upgrade of Numba.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cache

from numba import types
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from bagboost.engine.jit.llvm_types import Builder, Context, Signature, Value, Values


class _LinkOnlyLibrary(JITCodeLibrary):
    """LLVM IR that is linked into other libraries, and never optimized or compiled by itself."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def register_helper(callee: object, function: Callable[..., object], options: Mapping[str, object]) -> None:
    """Compile a call of `callee` inside a kernel as a call of `function`. Arguments must be positional."""
    defaults = [parameter.default for parameter in inspect.signature(function).parameters.values()]

    @cache
    def compile_to_ir(argument_types: tuple[types.Type, ...]) -> compiler.CompileResult:
        flags = cpu_target.options.parse_as_flags(compiler.Flags(), {"nopython": True, **options})
        flags.no_compile = True
        flags.no_cpython_wrapper = True
        library = _LinkOnlyLibrary(cpu_target.target_context.codegen(), function.__name__)
        omitted_types = tuple(map(types.Omitted, defaults[len(argument_types) :]))
        return compiler.compile_extra(
            cpu_target.typing_context,
            cpu_target.target_context,
            function,
            args=argument_types + omitted_types,
            return_type=None,
            flags=flags,
            locals={},
            library=library,
        )

    class _CallTemplate(AbstractTemplate):
        key = callee

        def generic(self, arguments: Sequence[types.Type], keywords: Mapping) -> Signature | None:
            if keywords:
                return None
            argument_types = tuple(map(types.unliteral, arguments))
            return compile_to_ir(argument_types).signature.return_type(*argument_types)

    infer_global(callee, types.Function(_CallTemplate))

    @lower_builtin(callee, types.VarArg(types.Any))
    def emit_call(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        result = compile_to_ir(signature.args)
        context.add_linking_libs([result.library])
        omitted = [context.get_dummy_value()] * (len(defaults) - len(arguments))
        return context.call_internal(builder, result.fndesc, result.signature, [*arguments, *omitted])

"""The decorators that compile kernels, and the annotations of their arguments.

All compile options are set here. Kernels never allocate and check no bounds: their Python callers do both.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import FunctionType
from typing import Annotated, Any, ClassVar, TypeAlias, TypeVar, cast, get_args, get_type_hints

import numba
import numpy as np
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numpy.typing import DTypeLike

from bagboost.engine.jit.cache import KernelCache
from bagboost.engine.jit.linking import register_helper

Function = TypeVar("Function", bound=Callable[..., object])

# Values that exist only in compiled code, so a type checker has no class for them.
Buffer: TypeAlias = Any  # a one-dimensional, contiguous, writable array; in a helper, possibly a bare pointer
Record: TypeAlias = Any  # a reference to one element of a structured array, with its fields as attributes
SimdVector: TypeAlias = Any  # see `simd.py`

U8: TypeAlias = Annotated[Buffer, np.dtype("u1")]
I32: TypeAlias = Annotated[Buffer, np.dtype("i4")]
U32: TypeAlias = Annotated[Buffer, np.dtype("u4")]
I64: TypeAlias = Annotated[Buffer, np.dtype("i8")]
F32: TypeAlias = Annotated[Buffer, np.dtype("f4")]
F64: TypeAlias = Annotated[Buffer, np.dtype("f8")]

# The integer cast for kernels. Numba's `int()` does not widen a narrow integer type.
int64: Any = np.int64

# Kernels never allocate, so they need no reference counting (`_nrt`), on which threads would contend.
# fastmath stays off: NaN means missing, and different code paths must round a sum identically.
_COMPILE_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_SCALAR_TYPES = {int: numba.int64, float: numba.float64, bool: numba.boolean}
_COMPILE_NOTICE = (
    "bagboost: compiling kernels for this machine. This happens once and can take a minute or two."
)


def kernel(function: Function) -> Function:
    """Make `function` an entry point that Python calls and that releases the GIL.

    It is compiled on its first call, for the one signature in its annotations. Other kernels may call it
    like a helper.
    """
    return cast(Function, Kernel(cast(FunctionType, function)))


def helper(function: Function) -> Function:
    """Make `function` callable from kernels. It is compiled for the argument types of each call."""
    register_helper(function, function, _COMPILE_OPTIONS)
    return function


def inline(function: Function) -> Function:
    """Make `function` a helper that is always inlined."""
    register_helper(function, function, _COMPILE_OPTIONS | {"forceinline": True})
    return function


def as_contiguous(array: np.ndarray, dtype: DTypeLike | None = None) -> np.ndarray:
    """Return `array` as kernels require it: contiguous, aligned and writable. Copy it only if necessary."""
    return np.require(array, dtype, ["C", "A", "W"])


def compile_all_kernels() -> None:
    """Compile, or load from the cache, every kernel imported so far."""
    for instance in Kernel.instances:
        instance.compile()


def get_numba_type(annotation: Any) -> numba.types.Type:
    """Return the Numba type for an annotation: an array alias, `int`, `float`, `bool` or a `Struct`."""
    if get_args(annotation):
        _, dtype = get_args(annotation)
        return numba.from_dtype(dtype)[::1]
    return _SCALAR_TYPES.get(annotation) or annotation._numba_type_


class Kernel:
    """A lazily compiled entry point; the result of `@kernel`."""

    instances: ClassVar[list["Kernel"]] = []

    def __init__(self, function: FunctionType) -> None:
        self.function = function
        self.__name__ = function.__name__
        self.__doc__ = function.__doc__
        self._entry_point: Callable[..., object] | None = None
        self.instances.append(self)
        register_helper(self, function, _COMPILE_OPTIONS)

    def __call__(self, *arguments: object) -> object:
        return (self._entry_point or self.compile())(*arguments)

    def compile(self) -> Callable[..., object]:
        """Return the compiled function, compiling it or loading it from the cache on the first call."""
        if self._entry_point is not None:
            return self._entry_point
        hints = get_type_hints(self.function, include_extras=True)
        signature = tuple(get_numba_type(hint) for name, hint in hints.items() if name != "return")
        dispatcher = numba.njit(nogil=True, **_COMPILE_OPTIONS)(self.function)
        dispatcher._cache = KernelCache(self.function)
        with event.install_listener("numba:compile", _CompileListener()), _disable_bounds_checks():
            dispatcher.compile(signature)
        dispatcher.disable_compile()
        self._dispatcher = dispatcher  # owns the machine code
        # The dispatcher checks argument types, which arrays need. It takes a microsecond for each struct,
        # so a kernel without array arguments is called directly.
        has_arrays = any(isinstance(argument_type, numba.types.Array) for argument_type in signature)
        entry_point = dispatcher if has_arrays else dispatcher.get_overload(signature)
        self._entry_point = entry_point
        return entry_point


@contextmanager
def _disable_bounds_checks() -> Iterator[None]:
    """Override NUMBA_BOUNDSCHECK, which a user may set for other code: it breaks these kernels."""
    with global_compiler_lock:
        numba.config.reload_config()
        user_setting = numba.config.BOUNDSCHECK
        numba.config.BOUNDSCHECK = None
        try:
            yield
        finally:
            numba.config.BOUNDSCHECK = user_setting


class _CompileListener(event.Listener):
    """Explains the delay when a kernel is not in the cache."""

    def on_start(self, _: event.Event) -> None:
        _print_compile_notice_once()

    def on_end(self, _: event.Event) -> None:
        pass


@cache
def _print_compile_notice_once() -> None:
    print(_COMPILE_NOTICE, file=sys.stderr, flush=True)

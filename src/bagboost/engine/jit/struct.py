"""`Struct`: arrays and scalars that are passed to kernels together, as one pointer.

A tuple of arrays would be type-checked on every call and copied into every helper, which takes longer than
growing a small tree and adds much compile time. A struct is an array of 64-bit words, one per field in order
of declaration. A word holds an int64, a float64, or the address of an array or of another struct.
"""

from typing import Any, ClassVar, NoReturn, get_args, get_type_hints

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.datamodel import DataModelManager
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    unbox,
)

from bagboost.engine.jit.decorators import get_numba_type
from bagboost.engine.jit.llvm_types import INT64, Builder, Context, Signature, Value, Values


class Struct:
    """Base class of structs. Annotate each field as `int`, `float`, an array alias or another struct.

    Kernels see an array field as a pointer to its first element, and may assign to scalar fields.
    An array may have any shape but must be contiguous. A field that is never set is zero.
    """

    _fields: ClassVar[dict[str, object]]  # annotations by name
    _numba_type_: ClassVar["StructType"]

    def __init_subclass__(cls) -> None:
        hints = get_type_hints(cls, include_extras=True)
        cls._fields = {name: hint for name, hint in hints.items() if not name.startswith("_")}
        cls._numba_type_ = StructType(cls)
        for slot, name in enumerate(cls._fields):
            hint = hints[name]
            if hint in (int, float):
                setattr(cls, name, _make_scalar_property(slot, hint))
            else:
                setattr(cls, name, _make_reference_property(slot, name, hint))

    def __init__(self, **fields: object) -> None:
        words = np.zeros(len(self._fields), np.int64)
        self._words: dict[type, Any] = {int: words.data, float: words.view(np.float64).data}
        self._address = words.ctypes.data
        self._references: dict[str, object] = {}  # keeps alive what the words point to
        for name, value in fields.items():
            # Unlike `setattr`, this fails for a name that is not a field.
            getattr(type(self), name).fset(self, value)

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"{type(self).__name__} holds memory addresses and cannot be pickled or copied.")


def _make_scalar_property(slot: int, scalar_type: type) -> property:
    def get_value(self: Struct) -> float:
        return self._words[scalar_type][slot]

    def set_value(self: Struct, value: float) -> None:
        self._words[scalar_type][slot] = scalar_type(value)

    return property(get_value, set_value)


def _make_reference_property(slot: int, name: str, hint: object) -> property:
    dtype = get_args(hint)[1] if get_args(hint) else None

    def get_reference(self: Struct) -> object:
        return self._references[name]

    def set_struct(self: Struct, struct: Struct) -> None:
        self._references[name] = struct
        self._words[int][slot] = struct._address

    def set_array(self: Struct, array: np.ndarray) -> None:
        if not (array.dtype == dtype and array.flags.c_contiguous):
            raise TypeError(
                f"{type(self).__name__}.{name} must be a C-contiguous array of {dtype}; "
                f"got dtype={array.dtype} and c_contiguous={array.flags.c_contiguous}."
            )
        self._references[name] = array
        self._words[int][slot] = array.ctypes.data

    return property(get_reference, set_struct if dtype is None else set_array)


class StructType(types.Type):
    """The Numba type of a `Struct` subclass."""

    def __init__(self, struct_class: type[Struct]) -> None:
        self.struct_class = struct_class
        super().__init__(f"{struct_class.__module__}.{struct_class.__name__}")

    def get_field_type(self, name: str) -> types.Type:
        """Return the type that the field has inside a kernel."""
        field_type = get_numba_type(self.struct_class._fields[name])
        if isinstance(field_type, types.Array) and not isinstance(field_type.dtype, types.Record):
            return types.CPointer(field_type.dtype)
        return field_type


@register_model(StructType)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, struct_type: StructType) -> None:
        super().__init__(manager, struct_type, INT64.as_pointer())


@infer_getattr
class _FieldTemplate(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct_type: StructType, name: str) -> types.Type | None:
        return struct_type.get_field_type(name) if name in struct_type.struct_class._fields else None


@unbox(StructType)
def _unbox_struct(_: StructType, instance: Value, context: Any) -> NativeValue:
    address = context.pyapi.object_getattr_string(instance, "_address")
    words = context.builder.bitcast(context.pyapi.long_as_voidptr(address), INT64.as_pointer())
    context.pyapi.decref(address)
    return NativeValue(words)


def _emit_field_address(
    builder: Builder, struct_type: StructType, struct: Value, name: str, value_type: ir.Type
) -> Value:
    slot = list(struct_type.struct_class._fields).index(name)
    return builder.bitcast(builder.gep(struct, [INT64(slot)]), value_type.as_pointer())


@lower_getattr_generic(StructType)
def _emit_field_load(
    context: Context, builder: Builder, struct_type: StructType, struct: Value, name: str
) -> Value:
    field_type = struct_type.get_field_type(name)
    if not isinstance(field_type, types.Array):
        value_type = context.get_value_type(field_type)
        return builder.load(_emit_field_address(builder, struct_type, struct, name, value_type))
    # Numba has no pointers to records, so the field is an array whose length is not set and must not be read.
    array = context.make_array(field_type)(context, builder)
    array.data = builder.load(_emit_field_address(builder, struct_type, struct, name, array.data.type))
    return array._getvalue()


@lower_setattr_generic(StructType)
def _emit_field_store(
    context: Context, builder: Builder, signature: Signature, arguments: Values, name: str
) -> None:
    struct_type, value_type = signature.args
    struct, value = arguments
    value = context.cast(builder, value, value_type, struct_type.get_field_type(name))
    builder.store(value, _emit_field_address(builder, struct_type, struct, name, value.type))

"""Conversion of NumPy arrays and dtypes to bytes and JSON. No dtype that holds pointers is accepted."""

import math
import re
from typing import Any, Literal, TypeAlias

import numpy as np

# A string for a scalar dtype, [dtype, shape] for a subarray, or NumPy's dict for a structured dtype.
DtypeDescription: TypeAlias = str | list[Any] | dict[str, Any]

_SCALAR_DTYPE = re.compile(r"[<>|][biufcSUMm][1-9]\d*(\[\w+\])?")


def encode_array(array: np.ndarray) -> bytes:
    """Return the elements of `array` in C order."""
    if not array.dtype.names:
        return array.tobytes()
    # The padding between fields holds uninitialized memory, which assignment by field does not copy.
    zero_padded = np.zeros(array.shape, array.dtype)
    for name in array.dtype.names:
        zero_padded[name] = array[name]
    return zero_padded.tobytes()


def decode_array(
    buffer: bytes | memoryview, dtype: np.dtype, shape: list[int], order: Literal["C", "F"] = "C"
) -> np.ndarray:
    """Return a writable copy of `buffer` in native byte order and the memory layout `order`."""
    if min(shape, default=0) < 0 or not dtype.itemsize or math.prod(shape) * dtype.itemsize != len(buffer):
        raise ValueError(
            f"an array of shape {shape} and dtype {dtype} does not match its {len(buffer)} bytes"
        )
    native_dtype = dtype if dtype.isnative else dtype.newbyteorder("=")
    return np.frombuffer(buffer, dtype).reshape(shape).astype(native_dtype, order)


def encode_dtype(dtype: np.dtype) -> DtypeDescription:
    """Return a description of `dtype` that JSON can hold."""
    if dtype.subdtype:
        return [encode_dtype(dtype.base), list(dtype.shape)]
    if dtype.names is None or dtype.fields is None:
        if not _SCALAR_DTYPE.fullmatch(dtype.str):
            raise TypeError(f"An array of dtype {dtype} cannot be saved.")
        return dtype.str
    return {
        "names": list(dtype.names),
        "formats": [encode_dtype(dtype[name]) for name in dtype.names],
        "offsets": [dtype.fields[name][1] for name in dtype.names],
        "itemsize": dtype.itemsize,
        "aligned": dtype.isalignedstruct,
    }


def decode_dtype(description: DtypeDescription) -> np.dtype:
    """Invert `encode_dtype`."""
    if isinstance(description, list):
        base, shape = description
        return np.dtype((decode_dtype(base), tuple(shape)))
    if isinstance(description, dict):
        formats = [decode_dtype(field_description) for field_description in description["formats"]]
        return np.dtype(description | {"formats": formats})  # type: ignore[call-overload]
    if not _SCALAR_DTYPE.fullmatch(description):
        raise ValueError(f"an array cannot have the dtype {description!r}")
    return np.dtype(description)

"""Conversion between Python values and the JSON document and payload of a model file.

None, booleans, integers, finite floats, strings and lists are plain JSON. Any other value is a JSON object
whose one key is its type. Arrays, records, estimators and external objects are entries of a list, each after
the entries that it refers to, so that a shared object is stored once.
"""

import math
from collections.abc import Callable, Mapping
from copy import deepcopy
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias
from uuid import UUID

import numpy as np
from sklearn.utils import Bunch

from bagboost.data.alignment import convert_series_to_dict
from bagboost.persistence.arrays import decode_array, decode_dtype, encode_array, encode_dtype
from bagboost.persistence.format_table import EstimatorTable, RecordTable
from bagboost.persistence.skops_adapter import check_uncompressed, dump_external
from bagboost.persistence.stored_objects import State, StoredEstimator, StoredExternal, StoredRecord
from bagboost.persistence.tables import find_table_for_class

Json: TypeAlias = Any

_CUSTOM_PARAMETER = "custom"  # stored in place of a parameter that is code

# A pandas Series in one of these parameters is matched by label, which an array would lose.
_LABELED_PARAMETERS = ("monotonic_cst", "class_weight", "weights", "prior", "n_parameters")


class _ScalarCodec(NamedTuple):
    python_type: type
    encode: Callable[[Any], Json]
    decode: Callable[[Json], object]


# A datetime is an instance of date, so it must come first.
_SCALAR_CODECS = {
    "float": _ScalarCodec(float, repr, float),
    "bytes": _ScalarCodec(bytes, bytes.hex, bytes.fromhex),
    "decimal": _ScalarCodec(Decimal, str, Decimal),
    "datetime": _ScalarCodec(datetime, datetime.isoformat, datetime.fromisoformat),
    "date": _ScalarCodec(date, date.isoformat, date.fromisoformat),
    "time": _ScalarCodec(time, time.isoformat, time.fromisoformat),
    "timedelta": _ScalarCodec(
        timedelta,
        lambda duration: [duration.days, duration.seconds, duration.microseconds],
        lambda arguments: timedelta(*arguments),
    ),
    "uuid": _ScalarCodec(UUID, str, UUID),
    "range": _ScalarCodec(
        range,
        lambda indices: [indices.start, indices.stop, indices.step],
        lambda arguments: range(*arguments),
    ),
}
_COLLECTION_TYPES = {"tuple": tuple, "set": set, "frozenset": frozenset}


class Encoder:
    """Encodes values as JSON, and collects the `entries` and the `buffers` that they refer to."""

    def __init__(self) -> None:
        self.entries: list[State] = []
        self.buffers: list[bytes] = []
        self._entry_indices: dict[int, int] = {}  # by the id of the object
        self._encoded_objects: list[object] = []  # keeps each object alive, so that its id is not reused

    def encode(self, value: object) -> Json:
        """Return `value` as JSON."""
        if value is None or type(value) in (bool, int, str):
            return value
        if type(value) is float and math.isfinite(value):
            return value
        if _has_table(value):  # before tuples, since a record can be a named tuple
            return self._encode_reference(value)
        if isinstance(value, np.str_ | np.bytes_):
            return self.encode(value.item())
        if isinstance(value, np.generic):
            return {"scalar": [encode_dtype(value.dtype), encode_array(np.asarray(value)).hex()]}
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        if isinstance(value, Mapping):
            pairs = [[self.encode(key), self.encode(item)] for key, item in value.items()]
            return {"bunch" if isinstance(value, Bunch) else "dict": pairs}
        if type(value) is tuple:
            return {"tuple": [self.encode(item) for item in value]}
        if type(value) is set or type(value) is frozenset:  # sorted, so that equal models give equal files
            return {type(value).__name__: [self.encode(item) for item in sorted(value, key=repr)]}
        for type_name, codec in _SCALAR_CODECS.items():
            if isinstance(value, codec.python_type):
                return {type_name: codec.encode(value)}
        return self._encode_reference(value)

    def _encode_reference(self, value: object) -> Json:
        if id(value) not in self._entry_indices:
            entry = self._encode_entry(value)  # first appends the entries that `value` refers to
            self._entry_indices[id(value)] = len(self.entries)
            self._encoded_objects.append(value)
            self.entries.append(entry)
        return {"ref": self._entry_indices[id(value)]}

    def _encode_entry(self, value: object) -> State:
        value_type = type(value)
        table = find_table_for_class(value_type)
        if isinstance(table, RecordTable):
            return {"kind": "record", "tag": table.tag, "fields": self._encode_state(table.to_state(value))}
        if isinstance(table, EstimatorTable):
            return self._encode_estimator(value, table)
        if value_type.__module__.startswith("bagboost."):
            raise TypeError(
                f"{value_type.__module__}.{value_type.__name__} cannot be saved: it has no table in "
                "bagboost.persistence.tables."
            )
        if hasattr(value, "__array__") and not hasattr(value, "fit"):
            return self._encode_array(np.asarray(value))
        archive, embedded = dump_external(value, _has_table)
        return {"kind": "external", "embedded": self.encode(embedded), "n_bytes": self._add_buffer(archive)}

    def _encode_estimator(self, estimator: object, table: EstimatorTable) -> State:
        parameters = {
            name: _to_storable_parameter(name, value)
            for name, value in table.get_parameters(estimator).items()
        }
        state = table.to_state(estimator)
        table.check_state(state)  # never write a file that loading would reject
        return {
            "kind": "estimator",
            "tag": table.tag,
            "parameters": self._encode_state(parameters),
            "fields": self._encode_state(state),
        }

    def _encode_array(self, array: np.ndarray) -> State:
        if array.dtype.kind in "OT":  # objects, or NumPy's variable-width strings
            items = self.encode(array.ravel().tolist())
            return {"kind": "object_array", "shape": list(array.shape), "items": items}
        return {
            "kind": "array",
            "dtype": encode_dtype(array.dtype),
            "shape": list(array.shape),
            "order": "F" if np.isfortran(array) else "C",
            "n_bytes": self._add_buffer(encode_array(array)),
        }

    def _encode_state(self, state: State) -> State:
        return {name: self.encode(value) for name, value in state.items()}

    def _add_buffer(self, buffer: bytes) -> int:
        self.buffers.append(buffer)
        return len(buffer)


class Decoder:
    """Decodes JSON into arrays, plain values and stored objects. It builds no class that a file names.

    `objects` holds the decoded `entries`. Each entry takes its bytes from the front of the remaining payload.
    """

    def __init__(self, entries: list[State], payload: memoryview) -> None:
        self.objects: list[object] = []
        for entry in entries:
            n_bytes = entry.get("n_bytes", 0)
            if not 0 <= n_bytes <= len(payload):
                raise ValueError(f"an entry claims {n_bytes} bytes, but only {len(payload)} remain")
            self.objects.append(self._decode_entry(entry, payload[:n_bytes]))
            payload = payload[n_bytes:]

    def decode(self, value: Json) -> Any:
        """Invert `Encoder.encode`, except that records, estimators and external objects are not yet built."""
        if isinstance(value, list):
            return [self.decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((type_name, content),) = value.items()
        if type_name == "ref":
            if not 0 <= content < len(self.objects):
                raise ValueError(f"it refers to entry {content}, which does not precede the reference")
            return self.objects[content]
        if type_name == "scalar":
            dtype_description, hex_digits = content
            return decode_array(bytes.fromhex(hex_digits), decode_dtype(dtype_description), shape=[])[()]
        if type_name == "dict":
            return dict(self.decode(content))
        if type_name == "bunch":
            return Bunch(**dict(self.decode(content)))
        if type_name in _COLLECTION_TYPES:
            return _COLLECTION_TYPES[type_name](self.decode(content))
        return _SCALAR_CODECS[type_name].decode(content)

    def _decode_entry(self, entry: State, buffer: memoryview) -> object:
        match entry["kind"]:
            case "array":
                return decode_array(buffer, decode_dtype(entry["dtype"]), entry["shape"], entry["order"])
            case "object_array":
                return np.fromiter(self.decode(list(entry["items"])), object).reshape(entry["shape"])
            case "record":
                return StoredRecord(entry["tag"], self._decode_state(entry["fields"]))
            case "estimator":
                fields = self._decode_state(entry["fields"])
                return StoredEstimator(entry["tag"], fields, self._decode_state(entry["parameters"]))
            case "external":
                archive = bytes(buffer)
                check_uncompressed(archive)
                return StoredExternal(archive, self.decode(entry["embedded"]))
        raise ValueError(f"an entry has the unknown kind {entry['kind']!r}")

    def _decode_state(self, state: State) -> State:
        return {name: self.decode(value) for name, value in state.items()}


def _has_table(value: object) -> bool:
    return find_table_for_class(type(value)) is not None


def _to_storable_parameter(name: str, value: object) -> object:
    """Replace a parameter that is code or a random generator, and keep the labels of a Series."""
    is_boolean_array = getattr(getattr(value, "dtype", None), "kind", "") == "b"
    if name in _LABELED_PARAMETERS or (
        name in ("categorical_features", "text_features") and is_boolean_array
    ):
        value = convert_series_to_dict(value, name)
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return int.from_bytes(deepcopy(value).bytes(4)) >> 1  # a 31-bit seed
    if name == "loss" and not isinstance(value, str | None) and not _has_table(value):
        return _CUSTOM_PARAMETER
    if callable(value) and not hasattr(value, "fit"):
        return _CUSTOM_PARAMETER
    return value

"""The wire format: a header, a JSON document, the bytes of its arrays, and a CRC-32 checksum.

Values are encoded as in a model file, but a message can contain only plain data and the classes listed here.
"""

import hashlib
import json
import struct
import zlib
from dataclasses import astuple, dataclass
from typing import Any

from bagboost.engine.binning.bin_mapper import BinMapper
from bagboost.engine.histogram.layout import HistogramLayout
from bagboost.engine.matrix.derived_features import DerivedFeature
from bagboost.engine.numeric.quantization import QuantizationScales
from bagboost.engine.parallel.thread_pool import ThreadPool
from bagboost.exceptions import FederationError
from bagboost.objectives import get_objective_classes
from bagboost.persistence.codec import Decoder, Encoder, Json
from bagboost.persistence.object_builder import ObjectBuilder
from bagboost.persistence.stored_objects import State
from bagboost.training.boosting.shard_ops import RowSampling

# The IDs of the values that every party starts with. The results of operations have non-negative IDs.
ROW_INDICES_ID = -1
TARGETS_ID = -2
WEIGHTS_ID = -3

_MAGIC = b"BAGFED"
_PROTOCOL_VERSION = 3
_HEADER = struct.Struct("<6sHI")  # the magic bytes, the protocol version and the size of the JSON document
_CHECKSUM = struct.Struct("<I")
_DIGEST_BYTES = 16

# The entries of the model file format that a message may contain.
_ALLOWED_ARRAY_KINDS = ("array", "object_array")
_ALLOWED_RECORD_TAGS = (
    "Schema",
    "CategoricalEncoder",
    "DatetimeEncoder",
    "NumericEncoder",
    "TextEncoder",
    "NgramModel",
    "TextFormat",
    "Booster",
    "TreeEnsemble",
    "DerivedFeatures",
)


@dataclass(frozen=True)
class ValueHandle:
    """A `Partitioned` value, which each party stores under `value_id`."""

    value_id: int


def encode_message(**fields: object) -> bytes:
    encoder = _MessageEncoder()
    encoded_fields = {name: encoder.encode(value) for name, value in fields.items()}
    document = json.dumps([encoded_fields, encoder.entries], allow_nan=False, separators=(",", ":")).encode()
    body = b"".join([_HEADER.pack(_MAGIC, _PROTOCOL_VERSION, len(document)), document, *encoder.buffers])
    return body + _CHECKSUM.pack(zlib.crc32(body))


def decode_message(message: object) -> dict[str, Any]:
    """Return the fields of an untrusted message, or raise `FederationError`.

    No memory is allocated from a size that the message declares, and no code in it is run.
    """
    document, payload = _split_message(message)
    try:
        fields, entries = json.loads(document)
        _check_entries(entries)
        decoder = _MessageDecoder(entries, payload)
        return ObjectBuilder().build({name: decoder.decode(value) for name, value in fields.items()})
    except Exception as error:  # the checksum is valid, so the message may be crafted to raise anything
        raise FederationError(f"the message is malformed: {error}") from error


def compute_digest(message: bytes) -> bytes:
    return hashlib.sha256(message).digest()[:_DIGEST_BYTES]


def _split_message(message: object) -> tuple[bytes, memoryview]:
    """Verify the header and the checksum, and return the JSON document and the bytes of the arrays."""
    if not isinstance(message, bytes | bytearray | memoryview):
        raise FederationError(f"the message is a {type(message).__name__}, not bytes")
    if len(message) < _HEADER.size + _CHECKSUM.size or bytes(message[: len(_MAGIC)]) != _MAGIC:
        raise FederationError("the bytes are not a bagboost message")
    body = memoryview(message)[: -_CHECKSUM.size]
    (checksum,) = _CHECKSUM.unpack_from(message, len(body))
    if zlib.crc32(body) != checksum:
        raise FederationError("the message was truncated or corrupted in transit")
    _, version, document_size = _HEADER.unpack_from(message)
    if version != _PROTOCOL_VERSION:
        raise FederationError(
            f"the message has protocol version {version}, not {_PROTOCOL_VERSION}; install one version of "
            "bagboost"
        )
    document_end = _HEADER.size + document_size
    return bytes(body[_HEADER.size : document_end]), body[document_end:]


def _check_entries(entries: list[State]) -> None:
    for entry in entries:
        is_allowed_record = entry["kind"] == "record" and entry["tag"] in _ALLOWED_RECORD_TAGS
        if not is_allowed_record and entry["kind"] not in _ALLOWED_ARRAY_KINDS:
            raise ValueError("it contains more than plain data")


def _get_message_classes() -> dict[str, type]:
    """Return the dataclasses and named tuples that only messages contain, as a name and a list of fields.

    This is not a constant, because objectives can be registered at any time.
    """
    fixed_classes = (ValueHandle, BinMapper, DerivedFeature, QuantizationScales, RowSampling)
    return {**get_objective_classes(), **{cls.__name__: cls for cls in fixed_classes}}


def _list_field_values(instance: Any) -> list[object]:
    return list(instance if isinstance(instance, tuple) else astuple(instance))


class _MessageEncoder(Encoder):
    def __init__(self) -> None:
        super().__init__()
        self._classes = _get_message_classes()

    def encode(self, value: object) -> Json:
        class_name = type(value).__name__
        if self._classes.get(class_name) is type(value):
            return {"instance": [class_name, self.encode(_list_field_values(value))]}
        if isinstance(value, HistogramLayout):  # a party builds its own layout from the bin counts
            return self.encode(value.features["n_bins"].copy())
        if isinstance(value, ThreadPool):  # and uses its own threads
            return None
        return super().encode(value)


class _MessageDecoder(Decoder):
    def decode(self, value: Json) -> object:
        if isinstance(value, dict) and "instance" in value:
            class_name, fields = value["instance"]
            return _get_message_classes()[class_name](*ObjectBuilder().build(self.decode(fields)))
        return super().decode(value)

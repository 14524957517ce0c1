"""The binary layout of a model file: a header, a JSON document, the bytes of arrays, and a checksum."""

import hashlib
import json
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from bagboost.exceptions import ModelFileError
from bagboost.io.atomic_write import atomic_write
from bagboost.persistence.stored_objects import State

FORMAT_VERSION = 2

_MAGIC = b"BAGBOOST"
_HEADER = struct.Struct("<8sIQQ")  # magic, format version, size of the document, size of the payload
_CHECKSUM_SIZE = hashlib.sha256().digest_size


class Container(NamedTuple):
    """The content of a model file. `payload` is the concatenated bytes of the document's objects."""

    version: int
    document: State
    payload: memoryview


def write_container(
    path: Path, document: State, buffers: Sequence[bytes], version: int = FORMAT_VERSION
) -> None:
    """Write a model file atomically."""
    encoded_document = json.dumps(document, allow_nan=False, separators=(",", ":")).encode()
    header = _HEADER.pack(_MAGIC, version, len(encoded_document), sum(map(len, buffers)))
    checksum = hashlib.sha256()
    with atomic_write(path) as file:
        for buffer in (header, encoded_document, *buffers):
            checksum.update(buffer)
            file.write(buffer)
        file.write(checksum.digest())


def read_container(path: Path) -> Container:
    """Read a model file and verify its checksum. The sizes in the header cause no allocation."""
    with path.open("rb") as file:
        header = file.read(_HEADER.size)
        version, document_size, payload_size = _parse_header(header, path)
        body = memoryview(file.read())

    content_size = document_size + payload_size
    actual_size = len(header) + len(body)
    expected_size = len(header) + content_size + _CHECKSUM_SIZE
    if actual_size < expected_size:
        raise ModelFileError(
            f"{path} is truncated: it has {actual_size:,} of {expected_size:,} bytes; copy or save it again."
        )
    checksum = hashlib.sha256(header)
    checksum.update(body[:content_size])
    if checksum.digest() != body[content_size:]:
        raise ModelFileError(
            f"{path} was altered or damaged: its checksum does not match; copy or save it again."
        )
    return Container(version, json.loads(bytes(body[:document_size])), body[document_size:content_size])


def _parse_header(header: bytes, path: Path) -> tuple[int, int, int]:
    """Return the format version, the size of the document and the size of the payload."""
    if not header or not _MAGIC.startswith(header[: len(_MAGIC)]):
        raise ModelFileError(f"{path} is not a bagboost model file.")
    if len(header) < _HEADER.size:
        raise ModelFileError(f"{path} is truncated; copy or save it again.")
    _, version, document_size, payload_size = _HEADER.unpack(header)
    if version > FORMAT_VERSION:
        raise ModelFileError(
            f"{path} is in a newer model format ({version}) than this bagboost reads ({FORMAT_VERSION}); "
            "upgrade bagboost."
        )
    return version, document_size, payload_size

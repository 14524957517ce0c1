"""Damaged files, and files of other kinds, are rejected with a message that says which they are."""

import pickle
import struct

import pytest
from compatibility.datasets import MODEL_DIRECTORY

import bagboost
from bagboost.exceptions import ModelFileError
from bagboost.persistence.container import FORMAT_VERSION

CONTENT = (MODEL_DIRECTORY / "bagboost_mixed_columns.bagboost").read_bytes()
# Every byte of the header, and a sample of the rest.
OFFSETS = [*range(1, 40), *range(40, len(CONTENT), len(CONTENT) // 40), len(CONTENT) - 1]


def load_bytes(content, directory):
    path = directory / "model.bagboost"
    path.write_bytes(content)
    return bagboost.load(path)


def test_truncated_file_is_rejected(tmp_path):
    for size in OFFSETS:
        with pytest.raises(ModelFileError, match="is truncated"):
            load_bytes(CONTENT[:size], tmp_path)


def test_flipped_bit_is_rejected(tmp_path):
    for offset in OFFSETS:
        content = bytearray(CONTENT)
        content[offset] ^= 1
        with pytest.raises(ModelFileError):
            load_bytes(content, tmp_path)


def test_appended_byte_is_rejected(tmp_path):
    with pytest.raises(ModelFileError, match="was altered"):
        load_bytes(CONTENT + b"\n", tmp_path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a bagboost model"),
        (pickle.dumps([1]), "not a bagboost model"),
        (struct.pack("<8sIQQ", b"BAGBOOST", FORMAT_VERSION + 1, 0, 0), "upgrade bagboost"),
        (struct.pack("<8sIQQ", b"BAGBOOST", FORMAT_VERSION, 2**60, 2**60), "is truncated"),
    ],
    ids=["empty", "pickle", "newer_format", "huge_sizes"],
)
def test_invalid_header_is_rejected(content, message, tmp_path):
    with pytest.raises(ModelFileError, match=message):
        load_bytes(content, tmp_path)

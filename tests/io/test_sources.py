"""Decompression of input files."""

import gzip
import io
import os
import tempfile

import pytest

from bagboost import read_table
from bagboost.io import sources
from bagboost.io.options import ReadOptions


def test_gzip_above_the_expansion_limit_is_rejected(monkeypatch):
    monkeypatch.setattr(sources, "MAX_GZIP_BYTES", 1000)
    assert read_table(io.BytesIO(gzip.compress(b"a,b\n" + b"1,2\n" * 500))).height == 500
    with pytest.raises(ValueError, match="expands past the limit"):
        read_table(io.BytesIO(gzip.compress(b"a,b\n" + b"1,2\n" * 500_000)))


@pytest.mark.skipif(os.name != "posix", reason="Windows lists a delete-on-close file while it is open")
def test_decompressed_table_has_no_directory_entry(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with sources.open_raw_table(io.BytesIO(gzip.compress(b"a,b\n1,2\n")), ReadOptions()) as raw_table:
        assert raw_table.names == ["a", "b"]
        assert not list(tmp_path.iterdir())

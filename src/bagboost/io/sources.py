"""Opening a path or stream as a raw table: detection of its compression, format and encoding."""

import csv
import gzip
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import IO

from polars.exceptions import ComputeError, InvalidOperationError, PanicException

from bagboost.exceptions import TableError
from bagboost.io.atomic_write import annotate_write_errors
from bagboost.io.formats.csv import CsvRawTable, open_text
from bagboost.io.formats.encoding import detect_encoding
from bagboost.io.formats.excel import read_workbook
from bagboost.io.formats.json_lines import read_json_lines
from bagboost.io.formats.parquet import ParquetRawTable
from bagboost.io.formats.raw_table import RawTable
from bagboost.io.options import ReadOptions

Source = str | os.PathLike[str] | IO[bytes]

# A gzip file may expand to the larger of these limits.
MAX_GZIP_BYTES = 100_000_000
MAX_GZIP_RATIO = 200

_JSON_START = re.compile(r'(\s*(//|#|```).*)?[\s\[]*\{\s*["}]')
_CORRUPT_FILE_ERRORS = (
    gzip.BadGzipFile,
    zlib.error,
    EOFError,
    csv.Error,
    ComputeError,
    InvalidOperationError,
    PanicException,
)
_GZIP_MAGIC = b"\x1f\x8b"
_PARQUET_MAGIC = b"PAR1"
_WORKBOOK_MAGICS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@contextmanager
def open_raw_table(source: Source, options: ReadOptions) -> Iterator[RawTable]:
    """Open `source` in the format that its content shows.

    Read errors in the `with` block are raised as a `TableError` that names `source`.
    """
    label = source if isinstance(source, str | os.PathLike) else "input"
    if source == "-":
        label = "standard input"
    with ExitStack() as stack:
        try:
            yield _create_raw_table(source, options, stack)
        except TableError as error:
            raise TableError(f"{label}: {error}") from None
        except UnicodeError as error:
            raise TableError(
                f"{label}: The text cannot be decoded; pass its --encoding, such as cp1250, cp1251 or cp932."
            ) from error
        except _CORRUPT_FILE_ERRORS as error:
            reason = str(error).partition("\n")[0]  # Polars' messages can have many lines
            raise TableError(f"{label}: The file is corrupt or truncated ({reason}).") from error


def _create_raw_table(source: Source, options: ReadOptions, stack: ExitStack) -> RawTable:
    if not isinstance(source, str | os.PathLike):
        file = _copy_to_temporary_file(source, stack)
    elif source == "-":
        file = _copy_to_temporary_file(sys.stdin.buffer, stack)
    elif (path := Path(source).expanduser()).is_dir():
        return ParquetRawTable(path)
    else:
        file = stack.enter_context(path.open("rb", buffering=0))
        if not path.is_file():
            file = _copy_to_temporary_file(file, stack)
        elif _read_magic(file) == _PARQUET_MAGIC:
            return ParquetRawTable(path)
    if _read_magic(file).startswith(_GZIP_MAGIC):
        max_bytes = max(MAX_GZIP_BYTES, MAX_GZIP_RATIO * os.fstat(file.fileno()).st_size)
        file = _copy_to_temporary_file(gzip.GzipFile(fileobj=file, mode="rb"), stack, max_bytes)
    if _read_magic(file) == _PARQUET_MAGIC:
        return ParquetRawTable(file)
    if _read_magic(file) in _WORKBOOK_MAGICS:
        return read_workbook(file, options)
    encoding = detect_encoding(file, options)
    with open_text(file, encoding) as stream:
        if _JSON_START.match(stream.read(4096)):
            stream.seek(0)
            return read_json_lines(stream, options)
    return CsvRawTable(file, encoding, options)


def _copy_to_temporary_file(
    stream: IO[bytes] | gzip.GzipFile, stack: ExitStack, max_bytes: int = sys.maxsize
) -> IO[bytes]:
    """Return a seekable, unbuffered copy of `stream`. It is unlinked, so a killed process leaves no file."""
    file = stack.enter_context(TemporaryFile(buffering=0))  # noqa: SIM115
    while chunk := stream.read(1 << 20):
        with (
            annotate_write_errors(f"a temporary file in {gettempdir()}"),
            open(file.fileno(), "wb", closefd=False) as writer,  # buffered, so it completes short writes
        ):
            writer.write(chunk)
        if file.tell() > max_bytes:
            raise TableError(
                f"The gzip data expands past the limit of {MAX_GZIP_BYTES / 1e6:,.0f} MB and "
                f"{MAX_GZIP_RATIO} times its size; decompress it first if it is a table."
            )
    return file


def _read_magic(file: IO[bytes]) -> bytes:
    file.seek(0)
    magic = file.read(4)
    file.seek(0)
    return magic

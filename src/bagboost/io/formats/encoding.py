"""The encoding of a text file: `--encoding`, or chardet's choice between Unicode and Windows-1252."""

import codecs
import re
import warnings
from typing import IO

import chardet

from bagboost.exceptions import TableError, TableWarning, find_stack_level
from bagboost.io.options import ReadOptions

# With any other code page as a candidate, chardet misreads Windows-1252 files that have few accents.
_CANDIDATES = ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be", "cp1252"]
_CHUNK_BYTES = 1 << 16
_NON_ASCII_WORD = re.compile(rb"[A-Za-z]{0,20}[\x80-\xff][A-Za-z\x80-\xff]{0,20}")


def detect_encoding(file: IO[bytes], options: ReadOptions) -> str:
    """Return the codec name for `file`, with a warning if it is detected and is not Unicode."""
    encoding = options.encoding
    if encoding is None:
        sample = _read_non_ascii_sample(file)
        encoding = chardet.detect(sample, include_encodings=_CANDIDATES, compat_names=False)["encoding"]
        if encoding is None:
            raise TableError("The input is not a CSV, TSV, xlsx, Parquet or JSON Lines file.")
        if encoding == "cp1252":
            word = b"".join(_NON_ASCII_WORD.findall(sample)[:1]).decode(encoding)
            message = (
                f"The file is not Unicode and is read as Windows-1252, as in {word!r}. "
                "If that is misspelled, pass --encoding, such as cp1250, cp1251, cp932 or gb18030."
            )
            warnings.warn(message, TableWarning, stacklevel=find_stack_level())
    try:
        return "utf-8-sig" if codecs.lookup(encoding).name in ("ascii", "utf-8") else encoding
    except LookupError:
        raise TableError(f"--encoding {encoding!r} is unknown; examples are utf-8 and cp1252.") from None


def _read_non_ascii_sample(file: IO[bytes]) -> bytes:
    """Return the bytes from the first chunk with a non-ASCII or NUL byte; empty if there is none."""
    file.seek(0)
    while chunk := file.read(_CHUNK_BYTES):
        if not chunk.isascii() or b"\0" in chunk:
            chunk += file.read(chardet.DEFAULT_MAX_BYTES)
            # Unpadded, `x^` is detected as zlib's magic number, and a final accent as truncated UTF-8.
            return chunk if b"\0" in chunk else b" " * 1024 + chunk + b"\n"
    return b""

"""The fast path for delimited text: Polars parses it, and byte counts verify that it is regular."""

from collections.abc import Iterator, Mapping
from mmap import mmap
from typing import IO

import numpy as np
import polars as pl

BlockSchema = Mapping[str, type[pl.DataType]]
_ZLIB_MAGIC = (b"x^", b"x\x01")  # Polars decompresses text with these prefixes
_CHUNK_BYTES = 1 << 17  # fits in the CPU cache


def parse_regular_rows(
    content: bytes | mmap,
    separator: str,
    schema: BlockSchema,
    n_required_cells: int,
    start: int = 0,
    file: IO[bytes] | None = None,
) -> pl.DataFrame | None:
    """Parse UTF-8 `content` from byte `start`, or return None unless each line is a full row of `schema`.

    If `content` is a memory map, `file` is its file, at offset 0. Rows may omit the columns after the first
    `n_required_cells`.
    """
    if content[:2] in _ZLIB_MAGIC:
        return None
    codes = np.frombuffer(content, np.uint8)[start:]
    has_quotes = content.find(b'"', start) >= 0
    if has_quotes and _has_padded_quote(codes, separator):
        return None
    try:
        frame = pl.read_csv(
            file or bytes(content),
            has_header=False,
            separator=separator,
            schema=schema,
            skip_lines=content[:start].count(b"\n"),
        )
    except pl.exceptions.PolarsError:
        return None
    if has_quotes and frame.height != _count_character(codes[:-1], "\n") + 1:
        return None
    # Polars pads a short row with nulls, so count the separators between cells.
    if frame.to_series(n_required_cells - 1).has_nulls():
        n_separators = _count_character(codes, separator)
        if has_quotes:
            quoted_counts = pl.col(pl.String).str.count_matches(separator, literal=True).sum()
            n_separators -= sum(counts.item() for counts in frame.select(quoted_counts))
        if n_separators != frame.height * (frame.width - 1):
            return None
    return frame


def has_leading_zero(content: mmap, separator: str) -> bool:
    """Whether any cell may start with a zero and another digit, which an integer would lose."""

    def has_match(chunk: np.ndarray) -> bool:
        # The codes of line ends, padding and the quote are all below "#".
        is_match = chunk[:-2] < ord("#")
        is_match |= chunk[:-2] == ord(separator)
        is_match &= chunk[1:-1] == ord("0")
        is_match &= chunk[2:] - ord("0") < 10
        return bool(is_match.any())

    return any(map(has_match, _iter_chunks(np.frombuffer(content, np.uint8), overlap=2)))


def _has_padded_quote(codes: np.ndarray, separator: str) -> bool:
    """Whether spaces precede an opening quote, in which case Polars reads the quote as text."""
    for chunk in _iter_chunks(codes, overlap=2):
        starts_cell = (chunk[:-2] == ord(separator)) | (chunk[:-2] <= ord(" "))
        if (starts_cell & (chunk[1:-1] == ord(" ")) & (chunk[2:] == ord('"'))).any():
            return True
    return False


def _count_character(codes: np.ndarray, character: str) -> int:
    return sum(int(np.count_nonzero(chunk == ord(character))) for chunk in _iter_chunks(codes))


def _iter_chunks(codes: np.ndarray, overlap: int = 0) -> Iterator[np.ndarray]:
    return (codes[start : start + _CHUNK_BYTES + overlap] for start in range(0, len(codes), _CHUNK_BYTES))

"""Reading a file that is too large for memory into a frame whose numeric columns are memory-mapped.

Columns are parsed one at a time, each from all its cells, so the values equal those of `read_parsed_table`.
"""

import mmap
import os
import threading
from collections.abc import Callable, Collection, Iterator
from tempfile import TemporaryFile, gettempdir
from typing import IO, Self

import numpy as np
import polars as pl

from bagboost.data.parsing.formats import SAMPLE_SIZE, has_parsable_prefix
from bagboost.io.atomic_write import annotate_write_errors
from bagboost.io.column_typing import parse_ambiguous_last
from bagboost.io.formats.parquet import ParquetRawTable
from bagboost.io.formats.raw_table import ROW_NUMBER_COLUMN, RawTable, find_column
from bagboost.io.layout.row_filter import drop_rows, iter_data_blocks
from bagboost.io.options import ReadOptions
from bagboost.io.read_table import ParsedTable, TableBuilder
from bagboost.io.sources import Source, open_raw_table

_BATCH_CELLS = 1_000_000
_RELEASE_INTERVAL_SECONDS = 0.02
_ALIGNMENT_BYTES = 64


def _get_spool_directory() -> str:
    """Many systems keep /tmp in memory, and have /var/tmp for large files."""
    return "/var/tmp" if "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK) else gettempdir()


def _write_bytes(file: IO[bytes], offset: int, buffer: bytes | memoryview) -> None:
    with annotate_write_errors(f"a temporary file in {_get_spool_directory()} (set TMPDIR to move it)"):
        try:
            file.seek(offset)
            file.write(buffer)
            file.flush()
        except OSError:
            file.close()  # retries the flush, so it must fail inside this block
            raise


class Spool:
    """A context manager that stores numeric columns in a memory-mapped temporary file."""

    def __init__(self) -> None:
        self._maps: list[mmap.mmap] = []
        self._map_offset = 0  # of the last map in the file
        self._used_bytes = 0  # of the last map
        self._is_closed = threading.Event()

    def __enter__(self) -> Self:
        self._file = TemporaryFile(dir=_get_spool_directory())
        if hasattr(mmap, "MADV_DONTNEED"):
            threading.Thread(target=self._release_pages, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closed.set()
        self._file.close()

    def _release_pages(self) -> None:
        """Evict mapped pages: the kernel could reclaim them, but job schedulers count them as used."""
        while not self._is_closed.wait(_RELEASE_INTERVAL_SECONDS):
            for memory_map in self._maps:
                memory_map.madvise(mmap.MADV_DONTNEED)

    def store_column(self, column: pl.Series) -> pl.Series:
        """Return a memory-mapped or dictionary-encoded `column` that encodes to the same features."""
        if column.dtype == pl.String:
            return column.cast(pl.Categorical(pl.Categories.random()))
        if not (column.dtype.is_float() or column.dtype.is_integer()) or "128" in str(column.dtype):
            return column
        values = column.to_numpy()
        is_cast_to_float = column.dtype.is_integer() and column.has_nulls()  # inexact from 2**53
        if not len(values) or (is_cast_to_float and np.nanmax(abs(values), initial=0) >= 2**53):
            return column
        if not self._maps or self._used_bytes + values.nbytes > len(self._maps[-1]):
            self._add_map(values.nbytes)
        offset = self._used_bytes
        _write_bytes(self._file, self._map_offset + offset, np.ascontiguousarray(values).data)
        self._used_bytes += values.nbytes + -values.nbytes % _ALIGNMENT_BYTES
        return pl.Series(column.name, np.frombuffer(self._maps[-1], values.dtype, len(values), offset))

    def _add_map(self, column_bytes: int) -> None:
        """Each map holds a file descriptor, so maps grow geometrically: 10,000 columns need about 40."""
        self._map_offset = self._file.seek(0, os.SEEK_END)
        size = (column_bytes + -column_bytes % _ALIGNMENT_BYTES) * (1 + self._map_offset // 4 // column_bytes)
        size += -size % mmap.ALLOCATIONGRANULARITY
        _write_bytes(self._file, self._map_offset + size - 1, b"\0")
        self._maps.append(
            mmap.mmap(self._file.fileno(), size, access=mmap.ACCESS_READ, offset=self._map_offset)
        )
        self._used_bytes = 0


def read_spooled_table(
    source: Source, options: ReadOptions, spool: Spool, in_memory_names: Collection[str]
) -> ParsedTable:
    """Read `source` into `spool`, except for `in_memory_names`. Columns in `options.text` are null."""
    with open_raw_table(source, options) as raw_table, TemporaryFile(dir=_get_spool_directory()) as file:
        builder = TableBuilder(raw_table, options)
        in_memory_indices = {find_column(name, raw_table.names) for name in in_memory_names}
        read_column = _create_column_reader(raw_table, options, file)
        row_numbers = read_column(ROW_NUMBER_COLUMN)
        unspooled_names: set[str] = set()

        def store_column(column: pl.Series) -> pl.Series:
            return column if column.name in unspooled_names else spool.store_column(column)

        def parse_column(index: int, can_assume: bool) -> pl.Series | None:
            if index in builder.text_indices:
                return pl.repeat(None, len(row_numbers), eager=True).alias(raw_table.names[index])
            cells = read_column(str(index))
            if (spec := builder.get_spec(index, cells)) is None:
                return None
            column = builder.parser.column_parser.parse(
                spec.name, cells, row_numbers, spec.expected, can_assume
            )
            if index in in_memory_indices or (raw_table.has_declared_types and _is_parsable_text(column)):
                unspooled_names.add(spec.name)
            return store_column(column.alias(spec.name))

        columns = parse_ambiguous_last(parse_column, range(len(raw_table.names)))
        frame = pl.DataFrame([column for column in columns.values() if column is not None])
        return builder.build_table(frame, row_numbers, in_memory_names, store_column)


def _is_parsable_text(column: pl.Series) -> bool:
    """Whether `fit` may parse the column, for example as amounts, which it does not do for a categorical."""
    return column.dtype == pl.String and has_parsable_prefix(column.unique()[:SAMPLE_SIZE].to_list())


def _create_column_reader(
    raw_table: RawTable, options: ReadOptions, file: IO[bytes]
) -> Callable[[str], pl.Series]:
    """Return a function that reads a column of all blocks. A row-major format is transposed into `file`."""
    if isinstance(raw_table, ParquetRawTable):
        scan = raw_table.scan.select(pl.nth(index).alias(str(index)) for index in range(len(raw_table.names)))
        scan = drop_rows(scan.with_row_index(ROW_NUMBER_COLUMN, 1), options.skip_rows)
        return lambda name: scan.select(name).collect().to_series()
    byte_ranges: dict[str, list[tuple[int, int]]] = {}
    for batch in _merge_blocks(iter_data_blocks(raw_table, options)):
        for column in batch:
            buffer = column.to_frame().write_ipc(None, compression="lz4").getbuffer()
            byte_ranges.setdefault(column.name, []).append((file.tell(), len(buffer)))
            _write_bytes(file, file.tell(), buffer)

    def read_chunk(offset: int, size: int) -> pl.Series:
        file.seek(offset)
        return pl.read_ipc(file.read(size)).to_series()

    return lambda name: pl.concat([read_chunk(offset, size) for offset, size in byte_ranges[name]])


def _merge_blocks(blocks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    batch: list[pl.DataFrame] = []
    for block in blocks:
        if sum(frame.height * frame.width for frame in batch) > _BATCH_CELLS:
            yield pl.concat(batch, rechunk=True)
            batch = []
        batch.append(block)
    yield pl.concat(batch, rechunk=True)

"""The reader of a Parquet file, or of a directory of them."""

import re
from base64 import b64decode
from collections.abc import Iterator
from importlib.util import find_spec
from io import BytesIO
from itertools import groupby
from pathlib import Path
from typing import IO

import polars as pl

from bagboost.data.parsing.time_zones import find_time_zone
from bagboost.exceptions import TableError
from bagboost.io.formats.pandas_metadata import PandasMetadata
from bagboost.io.formats.raw_table import ROW_NUMBER_COLUMN
from bagboost.io.options import check_column_count

BLOCK_CELLS = 2_000_000
# A length-prefixed string in a serialized Arrow schema.
_FRACTIONAL_HOUR_OFFSET = re.compile(rb"\x06\0\0\0([+-]\d\d:(?!00)\d\d)\0")


class ParquetRawTable:
    """A `RawTable` of a lazy `scan`. `names` includes pandas' index, so that flags and models can use it."""

    separator: str | None = None
    has_declared_types = True
    may_have_footer = False

    def __init__(self, source: Path | IO[bytes]) -> None:
        if isinstance(source, Path) and source.is_dir():
            if not (paths := list_parquet_files(source.absolute())):
                raise TableError("The directory has no files that end in .parquet.")
            for path in paths:
                _find_unsupported_offsets(path, can_convert=False)
            self.pandas_metadata = PandasMetadata(paths)
            self.scan = _scan_directory(source.absolute(), paths, self.pandas_metadata.index_names)
        else:
            source = source.absolute() if isinstance(source, Path) else source
            self.pandas_metadata = PandasMetadata([source])
            if offsets := _find_unsupported_offsets(source, can_convert=bool(find_spec("pyarrow"))):
                source = _replace_offsets(source, offsets)
            if not isinstance(source, Path):
                source.seek(0)
            self.scan = pl.scan_parquet(source, glob=False, hive_partitioning=False)
        self.names = self.scan.collect_schema().names()
        check_column_count(len(self.names))

    def iter_blocks(self) -> Iterator[pl.DataFrame]:
        # `collect_batches` is not used because it reads ahead of a slow consumer.
        n_rows = self.scan.select(pl.len()).collect(engine="in-memory").item()
        block_rows = max(BLOCK_CELLS // max(len(self.names), 1), 1000)
        for start in range(0, max(n_rows, 1), block_rows):
            block = self.scan.slice(start, block_rows).collect()
            block.columns = [str(index) for index in range(block.width)]
            yield block.with_row_index(ROW_NUMBER_COLUMN, start + 1)


def _find_unsupported_offsets(source: Path | IO[bytes], can_convert: bool) -> list[str]:
    """Return the time zones of `source` on which Polars panics, such as +05:30."""
    if not isinstance(source, Path):
        source.seek(0)
    schema = b64decode(pl.read_parquet_metadata(source).get("ARROW:schema", ""))
    offsets = [offset.decode() for offset in _FRACTIONAL_HOUR_OFFSET.findall(schema)]
    if offsets and not can_convert:
        raise TableError(
            f"The UTC offset {offsets[0]} is read only from a single file, with pyarrow installed. Convert "
            "the column to a named time zone, as in .dt.tz_convert('Asia/Kolkata'), and write it again."
        )
    return offsets


def _replace_offsets(source: Path | IO[bytes], offsets: list[str]) -> BytesIO:
    """Return a copy of `source` with a named time zone for each of `offsets`, chosen as for text."""
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile, write_table

    table = ParquetFile(source).read()
    for index, field in enumerate(table.schema):
        if (offset := getattr(field.type, "tz", None)) in offsets:
            times = pl.Series(table[index].cast(pa.timestamp(field.type.unit, "UTC")))
            minutes = int(offset[:3]) * 60 + int(offset[0] + offset[4:])
            zone = find_time_zone(times, pl.repeat(minutes, len(times), eager=True))
            column = table[index].cast(pa.timestamp(field.type.unit, zone))
            table = table.set_column(index, field.name, column)
    write_table(table, copy := BytesIO())
    return copy


def list_parquet_files(directory: Path) -> list[Path]:
    """Return the files in Dask's order (part.2 before part.10), except temporary ones (`_*`, `.*`)."""
    paths = [
        path
        for path in directory.rglob("*")
        if path.suffix in (".parquet", ".parq", ".pq")
        and path.is_file()
        and not any(name.startswith(("_", ".")) for name in path.relative_to(directory).parts)
    ]
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)))


def _scan_directory(directory: Path, paths: list[Path], index_names: set[str]) -> pl.LazyFrame:
    """Subdirectories named key=value become columns. An index column that some files lack is omitted."""
    schemas = {path: _scan_files([path], directory).collect_schema() for path in paths}
    names = schemas[paths[0]].names()
    for path, schema in schemas.items():
        unshared_names = set(names).symmetric_difference(schema)
        if mismatched_names := unshared_names - index_names:
            raise TableError(
                f"Only one of {paths[0]} and {path} has the column {min(mismatched_names)!r}; all files must "
                "have the same columns."
            )
        names = [name for name in names if name not in unshared_names]
    # Polars limits the open files within one scan, but not across scans.
    groups = groupby(paths, lambda path: (schemas[path], len(path.parts)))
    scans = [_scan_files(list(group), directory) for _, group in groups]
    return pl.concat([scan.select(pl.selectors.by_name(names)) for scan in scans], how="vertical_relaxed")


def _scan_files(paths: list[Path], directory: Path) -> pl.LazyFrame:
    return pl.scan_parquet(paths, glob=False, hive_partitioning=paths[0].parent != directory)

"""Writing batches to CSV, Parquet or xlsx, such that a spreadsheet evaluates no text as a formula."""

import errno
import gzip
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import polars as pl
import polars.selectors as cs

from bagboost.io.atomic_write import annotate_write_errors, atomic_write

Writer = Callable[[Iterable[pl.DataFrame], IO[bytes]], None]


def write_table(batches: Iterable[pl.DataFrame], path: Path) -> None:
    """Write `batches` in the format of the suffix of `path`; "-" writes CSV to standard output."""
    write = get_writer(path)
    if str(path) == "-":
        with annotate_write_errors("standard output"):
            write(batches, sys.stdout.buffer)
            sys.stdout.buffer.flush()
        return
    with atomic_write(path) as file:
        write(batches, file)


def get_writer(path: Path) -> Writer:
    """Return the writer for the suffix of `path`. A path without a suffix is written as CSV."""
    writers: dict[str, Writer] = {
        ".csv": _write_csv,
        ".tsv": partial(_write_csv, separator="\t"),
        ".csv.gz": _write_compressed_csv,
        ".parquet": _write_parquet,
        ".xlsx": _write_workbook,
    }
    for suffix, writer in writers.items():
        if path.name.lower().endswith(suffix) or not path.suffix:
            return writer
    raise ValueError(f"The output {path} must end in one of {', '.join(writers)}.")


def _write_csv(
    batches: Iterable[pl.DataFrame], file: IO[bytes] | gzip.GzipFile, separator: str = ","
) -> None:
    for index, batch in enumerate(map(_check_scalar_columns, batches)):
        batch = batch.with_columns(cs.duration().dt.to_string("iso"))
        batch = batch.with_columns(
            _escape_formulas((cs.string() | cs.categorical() | cs.enum()).cast(pl.String))
        )
        batch.columns = pl.select(_escape_formulas(pl.lit(pl.Series(batch.columns)))).to_series().to_list()
        file.write(batch.write_csv(include_header=index == 0, separator=separator).encode())


def _check_scalar_columns(batch: pl.DataFrame) -> pl.DataFrame:
    for name, dtype in batch.schema.items():
        if dtype.is_nested() or isinstance(dtype, pl.Binary | pl.BaseExtension):
            raise ValueError(f"Column {name!r} has the type {dtype}, which only a .parquet output can store.")
    return batch


def _escape_formulas(text: pl.Expr) -> pl.Expr:
    """Prefix an apostrophe to text that a spreadsheet would evaluate. Signed numbers are unchanged."""
    return text.str.replace(r"(?s)^(\s*(?:[=@].|[-+][0-9 .,]*[^0-9 .,]))", "'${1}")


def _write_compressed_csv(batches: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    with gzip.GzipFile(filename="", fileobj=file, mode="wb", compresslevel=6, mtime=0) as compressed:
        _write_csv(batches, compressed)


def _write_parquet(batches: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    # Polars cannot append to a Parquet file, but it can stream many into one.
    with _create_temporary_directory(file) as directory:
        batch_paths = []
        for index, batch in enumerate(batches):
            batch_paths.append(Path(directory, f"{index}.parquet"))
            with _restore_errno():
                batch.write_parquet(batch_paths[-1], compression="lz4")
        with _restore_errno():
            pl.scan_parquet(batch_paths, glob=False, hive_partitioning=False).sink_parquet(file)


@contextmanager
def _restore_errno() -> Iterator[None]:
    """Convert Polars' write errors to `OSError`. Polars gives the errno only in the message."""
    try:
        yield
    except (pl.exceptions.ComputeError, OSError) as error:
        if match := re.search(r"([^:]+) \(os error (\d+)\)", str(error)):
            raise OSError(int(match[2]), match[1].strip()) from error
        raise OSError(errno.EIO, str(error)) from error


def _write_workbook(batches: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    from bagboost.io.formats.excel_writer import write_workbook

    with _create_temporary_directory(file) as directory:
        write_workbook(map(_check_scalar_columns, batches), file, directory)


def _create_temporary_directory(file: IO[bytes]) -> TemporaryDirectory[str]:
    """Create the directory next to `file`, so that a full-disk error refers to the output's disk."""
    return TemporaryDirectory(prefix=".", suffix=".partial", dir=Path(file.name).parent)

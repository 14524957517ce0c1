"""The memory limit of this process, and estimates of the memory that a fit requires."""

import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import polars as pl
import psutil

from bagboost.exceptions import TableError
from bagboost.io.formats.parquet import ParquetRawTable, list_parquet_files

_PROCESS_BYTES = 400e6  # Python, the libraries and the kernels
_N_TABLE_COPIES = 4  # during reading, fitting and evaluation
_NUMERIC_CELL_BYTES = 8
_TEXT_CELL_BYTES = 32
_BINNED_CELL_BYTES = 2
# The working memory of one base estimator while it is being fitted.
_FIT_BYTES_PER_ROW = 120
_FIT_BYTES_PER_ROW_AND_CLASS = 24

_SAMPLE_BYTES = 1 << 22  # the prefix of a text file from which its cell count is extrapolated
_SEPARATORS = b",;\t|"
_PARQUET_MAGIC = b"PAR1"
_GZIP_MAGIC = b"\x1f\x8b"

_PROCESS_CGROUP_FILE = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


def fits_in_memory(path: Path) -> bool:
    """Return whether the table at `path` can be fitted in memory."""
    try:
        return _PROCESS_BYTES + _N_TABLE_COPIES * estimate_table_bytes(path) < get_memory_limit()
    except (pl.exceptions.PolarsError, TableError, OSError, EOFError, zlib.error):
        return True  # the reader reports an unreadable file


def estimate_max_concurrent_fits(n_rows: int, n_columns: int, n_classes: int) -> int:
    """Return how many base estimators can be fitted at once if only the binned table is in memory."""
    available_bytes = get_memory_limit() - _PROCESS_BYTES - _BINNED_CELL_BYTES * n_rows * n_columns
    bytes_per_fit = n_rows * (_FIT_BYTES_PER_ROW + _FIT_BYTES_PER_ROW_AND_CLASS * n_classes)
    return max(1, int(available_bytes / bytes_per_fit))


def estimate_table_bytes(path: Path) -> float:
    """Estimate a table's size in memory. A compressed file, or one of short cells, is much smaller."""
    if path.is_dir():
        return sum(map(estimate_table_bytes, list_parquet_files(path)))
    file_bytes = path.stat().st_size
    with path.open("rb") as file:
        header = file.peek(len(_PARQUET_MAGIC))
        if header.startswith(_PARQUET_MAGIC):
            return max(file_bytes, _estimate_parquet_bytes(path))
        stream = gzip.GzipFile(fileobj=file) if header.startswith(_GZIP_MAGIC) else file
        sample = stream.read(_SAMPLE_BYTES)
        n_cells = sample.count(b"\n") + max(map(sample.count, _SEPARATORS))
        return max(len(sample), _NUMERIC_CELL_BYTES * n_cells) * file_bytes / max(1, file.tell())


def _estimate_parquet_bytes(path: Path) -> int:
    scan = ParquetRawTable(path).scan
    dtypes = scan.collect_schema().dtypes()
    row_bytes = sum(_TEXT_CELL_BYTES if dtype == pl.String else _NUMERIC_CELL_BYTES for dtype in dtypes)
    return row_bytes * scan.select(pl.len()).collect().item()


def get_memory_limit() -> int:
    """Return the minimum of the physical memory and the cgroup and resource limits, in bytes."""
    limits = [psutil.virtual_memory().total, *_read_cgroup_limits()]
    if os.name == "posix":
        import resource

        for resource_id in (resource.RLIMIT_RSS, resource.RLIMIT_DATA, resource.RLIMIT_AS):
            soft_limit, _ = resource.getrlimit(resource_id)
            limits.append(soft_limit)
    return min(limit for limit in limits if limit > 0)  # RLIM_INFINITY is -1 on Linux


def _read_cgroup_limits() -> Iterator[int]:
    """Yield the memory limits of this process's control group and its ancestors, for cgroup v1 and v2."""
    if not _PROCESS_CGROUP_FILE.exists():
        return
    for line in _PROCESS_CGROUP_FILE.read_text().splitlines():
        _, controllers, group = line.split(":", 2)  # v2 lists no controllers
        if controllers and "memory" not in controllers.split(","):
            continue
        group_path = Path(group.lstrip("/"))
        file_name = "memory.limit_in_bytes" if controllers else "memory.max"
        for directory in (group_path, *group_path.parents):
            with suppress(OSError, ValueError):  # not mounted in this container, or the value is "max"
                yield int((_CGROUP_ROOT / controllers / directory / file_name).read_text())

"""Converting Dask collections to partitions: consecutive rows of all arguments of `fit`, on one worker.

Dask's own divisions are called chunks here. They may differ between the arguments.
"""

from collections.abc import Mapping
from itertools import chain, pairwise
from numbers import Real
from os import PathLike, fspath
from typing import Any, NamedTuple, TypeAlias

import dask
import dask.array as da
import dask.dataframe as dd
import narwhals as nw
import numpy as np
import pandas as pd
from dask.dataframe.dispatch import concat
from dask.delayed import Delayed
from distributed import Client, Future
from pandas.util import hash_pandas_object
from scipy import sparse

from bagboost.data.array_checks import to_numpy_array
from bagboost.data.containers.adapters import as_table, count_rows, take_rows
from bagboost.engine.parallel.collective import partition_op
from bagboost.io.formats.raw_table import find_column
from bagboost.typing import FilePath, TableLike

DaskCollection: TypeAlias = da.Array | dd.DataFrame | dd.Series
FitArguments: TypeAlias = dict[str, Any]  # X, y and the other per-row arguments by name, in any container

# Each partition builds its own histograms, at a fixed cost equal to that of several thousand rows.
_MIN_PARTITION_ROWS = 1 << 17


class _ChunkedArgument(NamedTuple):
    chunks: list  # futures, or a single array or series on the client
    offsets: np.ndarray  # the first row of each chunk, then the row count

    @property
    def n_rows(self) -> int:
        return int(self.offsets[-1])


def to_collection(X: DaskCollection | FilePath | TableLike) -> Any:
    """Read a path as a Dask DataFrame, and rechunk a Dask array into complete rows."""
    if isinstance(X, str | PathLike):
        try:
            return dd.read_parquet(fspath(X))
        except ValueError as error:
            raise ValueError(f"{X} is not Parquet, or a directory of files that end in .parquet.") from error
    if isinstance(X, da.Array) and X.ndim > 1:
        return X.rechunk(dict.fromkeys(range(1, X.ndim), -1))
    return X


def resolve_column_names(X: DaskCollection | TableLike, metadata: Mapping[str, object]) -> dict[str, str]:
    """Return `{argument: column of X}` for the arguments that are column names."""
    columns = getattr(X, "columns", None)
    column_names = {}
    for argument, value in metadata.items():
        if not isinstance(value, str):
            continue
        if columns is None:
            raise ValueError(f"{argument}={value!r} names a column, but X is not a DataFrame.")
        column_names[argument] = columns[find_column(value, list(map(str, columns)))]
    return column_names


@partition_op
def extract_named_columns(arguments: FitArguments, column_names: Mapping[str, str]) -> FitArguments:
    """Move the named columns from X to their arguments. The column of `time` also remains a feature."""
    if not column_names:
        return arguments
    X = arguments["X"]
    dropped_names = {name for argument, name in column_names.items() if argument != "time"}
    features = nw.from_native(X).drop(dropped_names).to_native()
    return arguments | {"X": features} | {argument: X[name] for argument, name in column_names.items()}


def create_partitions(client: Client, arguments: FitArguments) -> tuple[list[Future], list[int]]:
    """Return a future of each partition's `FitArguments`, and the partitions' row counts.

    Rows are matched by position. A chunk of X moves only if it is small, or its worker has too many rows.
    """
    chunked_arguments = _compute_chunks(client, arguments)
    _check_row_counts(chunked_arguments)
    scalars = {name: value for name, value in arguments.items() if name not in chunked_arguments}
    client.wait_for_workers(1)
    thread_counts = client.nthreads()
    X = chunked_arguments["X"]
    min_rows = min(_MIN_PARTITION_ROWS, X.n_rows // sum(thread_counts.values()))
    offsets = _merge_small_chunks(X.offsets, max(min_rows, 1))
    workers = _assign_workers(client, X, offsets, thread_counts)
    futures = []
    for (start, stop), worker in zip(pairwise(offsets), workers, strict=True):
        slices = {name: _slice_chunks(chunked, start, stop) for name, chunked in chunked_arguments.items()}
        futures.append(
            client.submit(
                _assemble_partition, slices, scalars, workers=[worker], allow_other_workers=True, pure=False
            )
        )
    _check_index_order(client, futures)
    return futures, np.diff(offsets).tolist()


def _compute_chunks(client: Client, arguments: FitArguments) -> dict[str, _ChunkedArgument]:
    """Compute the Dask collections on the workers. An array in memory is one chunk; scalars are omitted."""
    delayed = {
        name: _to_delayed(value) for name, value in arguments.items() if dask.is_dask_collection(value)
    }
    futures = iter(client.compute(list(chain.from_iterable(delayed.values()))))
    chunks = {name: [next(futures) for _ in delayed_chunks] for name, delayed_chunks in delayed.items()}
    row_counts = client.gather({name: client.map(count_rows, chunks[name]) for name in chunks})
    for name, value in arguments.items():
        if name not in chunks and not isinstance(value, Real):
            # A pandas argument keeps its index, to be compared with that of X.
            chunks[name] = [value if isinstance(value, pd.DataFrame | pd.Series) else to_numpy_array(value)]
            row_counts[name] = [count_rows(value)]
    return {name: _ChunkedArgument(chunks[name], np.cumsum([0, *row_counts[name]])) for name in chunks}


def _to_delayed(collection: DaskCollection) -> list[Delayed]:
    if isinstance(collection, da.Array):
        return list(np.ravel(to_collection(collection).to_delayed()))
    return list(collection.to_delayed())


def _check_row_counts(chunked_arguments: Mapping[str, _ChunkedArgument]) -> None:
    n_rows = chunked_arguments["X"].n_rows
    if not n_rows:
        raise ValueError("Found 0 sample(s) in X, while a minimum of 1 is required.")
    for name, chunked in chunked_arguments.items():
        if chunked.n_rows != n_rows:
            raise ValueError(f"X has {n_rows:,} rows but {name} has {chunked.n_rows:,}.")


def _merge_small_chunks(chunk_offsets: np.ndarray, min_rows: int) -> list[int]:
    """Return the offsets of non-empty partitions, each but the last with at least `min_rows` rows."""
    offsets = [0]
    for offset in chunk_offsets.tolist():
        if offset - offsets[-1] >= min_rows:
            offsets.append(offset)
    if offsets[-1] < chunk_offsets[-1]:
        offsets.append(int(chunk_offsets[-1]))
    return offsets


def _assign_workers(
    client: Client, X: _ChunkedArgument, offsets: list[int], thread_counts: Mapping[str, int]
) -> list[str]:
    """Choose a worker for each partition, so that rows are roughly proportional to threads.

    A worker that already has the partition's first chunk is preferred if half of the rows fit there.
    """
    n_threads = sum(thread_counts.values())
    capacity = {worker: X.n_rows * count / n_threads for worker, count in thread_counts.items()}
    workers_by_key = client.who_has(X.chunks)
    assigned_workers = []
    for start, stop in pairwise(offsets):
        n_rows = stop - start
        first_chunk = X.chunks[np.searchsorted(X.offsets, start, "right") - 1]
        preferred_workers = [
            worker
            for worker in workers_by_key.get(first_chunk.key, ())
            if capacity.get(worker, 0) > n_rows / 2
        ]
        worker = max(preferred_workers or capacity, key=capacity.__getitem__)
        capacity[worker] -= n_rows
        assigned_workers.append(worker)
    return assigned_workers


def _slice_chunks(chunked: _ChunkedArgument, start: int, stop: int) -> list[list]:
    """Return `[chunk, slice_start, slice_stop]` for each chunk that overlaps the rows `start:stop`.

    These are lists, in which Dask finds and resolves futures.
    """
    slices = []
    for chunk, (chunk_start, chunk_stop) in zip(
        chunked.chunks, pairwise(chunked.offsets.tolist()), strict=True
    ):
        slice_start = max(start, chunk_start) - chunk_start
        slice_stop = min(stop, chunk_stop) - chunk_start
        if slice_start >= slice_stop:
            continue
        if isinstance(chunk, Future):
            slices.append([chunk, slice_start, slice_stop])
        else:  # send only the partition's rows from the client
            slices.append([take_rows(chunk, slice(slice_start, slice_stop)), 0, slice_stop - slice_start])
    return slices


def _assemble_partition(slices: Mapping[str, list[list]], scalars: FitArguments) -> FitArguments:
    arguments = {}
    for name, chunk_slices in slices.items():
        tables = [take_rows(chunk, slice(start, stop)) for chunk, start, stop in chunk_slices]
        arguments[name] = _concatenate_rows(tables)
    return arguments | scalars


def _concatenate_rows(tables: list) -> TableLike:
    if len(tables) == 1:
        return tables[0]
    if isinstance(tables[0], pd.DataFrame | pd.Series):
        return as_table(concat(tables))
    if sparse.issparse(tables[0]):
        return as_table(sparse.vstack(tables))
    return as_table(np.concatenate(tables))


def _check_index_order(client: Client, partitions: list[Future]) -> None:
    """Reject an argument whose index is a permutation of that of X, within or across partitions.

    A shuffle may leave X and y in different orders, and `dd.from_pandas` sorts X but not a pandas y.
    """
    differences = client.gather(client.map(_compare_indices, partitions))
    for name in dict.fromkeys(chain.from_iterable(differences)):
        if sum(difference.get(name, 0) for difference in differences) % 2**64 == 0:
            raise ValueError(
                f"X and {name} have the same index in different orders. To pair rows by label, keep {name} "
                f"in X and pass its column's name; to pair them by position, pass {name} as an array."
            )


def _compare_indices(arguments: FitArguments) -> dict[str, int]:
    """For each argument whose index differs from X's, return the difference of their sums of label hashes."""
    indices = {
        name: value.index for name, value in arguments.items() if isinstance(value, pd.DataFrame | pd.Series)
    }
    if "X" not in indices:
        return {}
    differences = {}
    for name, index in indices.items():
        if index.equals(indices["X"]):
            continue
        row_differences = hash_pandas_object(index).to_numpy() - hash_pandas_object(indices["X"]).to_numpy()
        if row_differences.any():
            differences[name] = int(row_differences.sum())
    return differences

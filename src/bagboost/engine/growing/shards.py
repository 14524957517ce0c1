"""The interface between a trainer and the rows.

A shard owns consecutive rows, and its operations return exact integer sums over them. A `ShardGroup` runs an
operation on all shards and adds the results, so the model does not depend on how the rows are divided.
Arguments and results are plain arrays and numbers, so a shard can be in another thread or process.
"""

from collections.abc import Callable, Sequence
from typing import Concatenate, Generic, ParamSpec, Protocol, TypeVar, cast

import numpy as np

from bagboost.engine.growing.grower_state import MAX_SPECULATIVE_SPLITS
from bagboost.engine.histogram.binned_rows import BinnedRows
from bagboost.engine.histogram.layout import HistogramLayout, HistogramLayoutView
from bagboost.engine.histogram.row_partition import RowPartition, build_histograms
from bagboost.engine.jit.pointers import allocate_aligned
from bagboost.engine.parallel.collective import Collective, Partitioned, partition_op, sum_results
from bagboost.engine.parallel.thread_pool import ThreadPool

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class ShardOps(Protocol):
    """The operations that growing a tree needs. A trainer extends them with its own."""

    def build_histograms(self, tasks: np.ndarray) -> np.ndarray:
        """Apply each task's split to the rows, and return the histogram of the node that it names.

        `tasks` has the dtype `TASK`. The result is int64[task * layout size]; the next call overwrites it.
        """


class Shard(ShardOps):
    """Binned rows in this process. A subclass selects each tree's rows and sets their statistics."""

    def __init__(self, layout: HistogramLayout, bins: BinnedRows, n_outputs: int, max_leaves: int) -> None:
        max_nodes = 2 * (max_leaves + MAX_SPECULATIVE_SPLITS)
        self.partition = RowPartition(HistogramLayoutView(layout, n_outputs), bins, max_nodes)
        self._histograms = allocate_aligned(0)

    def build_histograms(self, tasks: np.ndarray) -> np.ndarray:
        size = len(tasks) * self.partition.layout.size
        if size > len(self._histograms):
            self._histograms = allocate_aligned(size)
        build_histograms(self.partition, tasks, self._histograms)
        return self._histograms[:size]


ShardType = TypeVar("ShardType", bound=Shard, covariant=True)


class ShardGroup(ShardOps, Generic[ShardType]):
    """All shards of a dataset, used as if they were one. Local shards run on a thread each."""

    def __init__(
        self, collective: Collective, handle: Partitioned[Sequence[ShardType]], thread_pool: ThreadPool
    ) -> None:
        self.collective = collective
        self.handle = handle
        self._thread_pool = thread_pool

    @property
    def local_shards(self) -> Sequence[ShardType]:
        """The shards if they are in this process, where kernels can read them directly; otherwise none."""
        return self.handle if self.collective.is_local else ()

    def reduce_sum(
        self,
        operation: Callable[Concatenate[ShardType, Arguments], Result],
        /,
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Result:
        """Call the method `operation` of every shard, and return the sum of the results.

        Only the method's name and positional arguments are sent. Named tuples come back as plain tuples.
        """
        if keywords:
            raise TypeError(f"Shard operations take positional arguments only; got {sorted(keywords)}.")
        name = operation.__name__
        if not self.collective.is_local:
            return cast(Result, self.collective.update_partitions(call_shards, self.handle, name, *arguments))
        results = self._thread_pool.map(lambda shard: getattr(shard, name)(*arguments), self.handle)
        return cast(Result, sum_results(results))

    def build_histograms(self, tasks: np.ndarray) -> np.ndarray:
        return self.reduce_sum(Shard.build_histograms, tasks)


@partition_op
def call_shards(shards: Sequence[Shard], operation_name: str, *arguments: object) -> object:
    """Return the sum of one operation's results over the shards of a partition."""
    return sum_results(getattr(shard, operation_name)(*arguments) for shard in shards)

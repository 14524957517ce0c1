"""An argument of `fit` whose rows are in partitions."""

from dataclasses import dataclass
from typing import Any

from bagboost.engine.parallel.collective import Collective, LocalCollective, Partitioned


@dataclass(frozen=True)
class PartitionedData:
    """The X or y of a distributed fit. Its other per-row arguments are handles of the same partitions."""

    collective: Collective
    handle: Partitioned[object]
    # The `Schema` of X or the classes of y, if all partitions share them in advance; None to infer them.
    shared_schema: Any = None

    @classmethod
    def from_argument(cls, argument: object, n_rows: int) -> "PartitionedData":
        """Return `argument` if it is partitioned, and otherwise wrap it as one partition in memory."""
        return argument if isinstance(argument, PartitionedData) else cls(LocalCollective(n_rows), argument)

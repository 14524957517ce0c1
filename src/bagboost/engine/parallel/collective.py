"""Map and reduce over partitions of rows: in this process, on Dask workers or at federated parties.

Training code never reads rows itself. It has every partition run an operation, a function marked with
`@partition_op`. The results either stay with the partitions, or are reduced in a way that does not depend on
how the rows are partitioned.

A result that stays is a `Partitioned[T]`. Pass it to a later operation as a top-level argument, and each
partition receives its own value in that position.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sized
from typing import Annotated, Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from bagboost.engine.matrix.feature_matrix import FeatureMatrix

Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., object])

# A value that stays with its partitions. It is a `Result` inside an operation and under `LocalCollective`;
# elsewhere it is an opaque handle that can only be passed to another operation.
Partitioned: TypeAlias = Annotated[Result, "partitioned"]

# Sorted uint64 keys, and their cumulative counts with a leading 0 (None if every count is 1).
_WeightedKeys: TypeAlias = tuple[np.ndarray, np.ndarray | None]

PARTITION_OPS: dict[str, Callable[..., Any]] = {}

_SIGN_BIT = np.uint64(1 << 63)
_DIGIT_BITS = 8
_NONZERO_DIGITS = np.arange(1, 1 << _DIGIT_BITS, dtype=np.uint64)


def partition_op(function: Function) -> Function:
    """Register a function that partitions run in `PARTITION_OPS`, under its name, which must be unique."""
    registered = PARTITION_OPS.setdefault(function.__name__, function)
    if registered.__module__ != function.__module__:
        raise ValueError(
            f"Two partition operations are named {function.__name__!r}, in {registered.__module__} "
            f"and {function.__module__}; rename one."
        )
    return function


class Collective(ABC):
    """The partitions of a table. Each has consecutive rows, and no operation runs on an empty one.

    Every method that takes an `operation` calls `operation(*arguments)` on each partition. A `Partitioned`
    argument is replaced by that partition's value, and a `ThreadPool` by that partition's pool.
    """

    n_rows: int  # in all partitions
    row_indices: Partitioned[range]  # the global indices of the partition's rows
    is_local = False  # `Partitioned` values are the values themselves and may be read
    is_private = False  # the partitions release only sums, so `gather` raises

    @staticmethod
    def from_rows(rows: "int | Collective") -> "Collective":
        """Return a `LocalCollective` for a row count, and a collective unchanged."""
        return rows if isinstance(rows, Collective) else LocalCollective(rows)

    @abstractmethod
    def map(self, operation: Callable[..., Result], *arguments: object) -> Partitioned[Result]:
        """Leave each result with its partition, and return a handle to them."""

    @abstractmethod
    def reduce_sum(self, operation: Callable[..., Result], *arguments: object) -> Result:
        """Return the sum of the results, which are integers, integer arrays, or tuples of those."""

    @abstractmethod
    def gather(self, operation: Callable[..., Result], *arguments: object) -> list[Result]:
        """Return the result of each partition, in row order."""

    @abstractmethod
    def resize_partitions(self, operation: Callable[..., int], *arguments: object) -> "Collective":
        """Return the same partitions with the row counts that `operation` returns. Handles stay valid."""

    def update_partitions(self, operation: Callable[..., Result], *arguments: object) -> Result:
        """Run `reduce_sum` for an operation that mutates its first argument.

        No other method may be used to mutate a `Partitioned` value.
        """
        return self.reduce_sum(operation, *arguments)

    def gather_values(self, operation: Callable[..., np.ndarray], *arguments: object) -> np.ndarray:
        """Concatenate the results along the last axis, in unspecified order.

        Each slice along that axis may be reordered independently, so values cannot be matched to rows.
        """
        return np.concatenate(self.gather(sort_values, self.map(operation, *arguments)), axis=-1)

    def select_order_statistics(
        self, values: Partitioned[np.ndarray], ranks: ArrayLike, counts: Partitioned[np.ndarray] | None = None
    ) -> np.ndarray:
        """Return the float64 values at the zero-based `ranks` in sorted order.

        `values` must not contain NaN. With `counts`, each value is repeated that many times.
        """
        weighted_keys = self.map(sort_weighted_keys, values, counts)
        return self._search_radix(count_keys_below, weighted_keys, np.asarray(ranks, np.int64))

    def reduce_max(self, operation: Callable[..., object], *arguments: object) -> np.ndarray:
        """Return the elementwise maximum of the results, scalars or sequences, as a 1-D float64 array."""
        keys = self.map(to_sort_keys, self.map(operation, *arguments))
        size = self.reduce_sum(get_length, keys) // self.reduce_sum(count_partition)
        # The counts are negated, so a limit of -1 requires at least one partition to reach the candidate.
        return self._search_radix(count_keys_at_least, keys, np.full(size, -1))

    def _search_radix(
        self, count_keys: Callable[..., np.ndarray], keys: Partitioned[object], limits: np.ndarray
    ) -> np.ndarray:
        """For each limit, return the largest float at which the sum of `count_keys` is at most that limit.

        Its sort key is found one digit at a time, from the most significant, using only `reduce_sum`.
        """
        prefixes = np.zeros(len(limits), np.uint64)
        for shift in reversed(range(0, 64, _DIGIT_BITS)):
            is_within_limit = self.reduce_sum(count_keys, keys, prefixes, shift) <= limits[:, None]
            prefixes += is_within_limit.sum(axis=1).astype(np.uint64) << shift
        return _from_sort_keys(prefixes)


class LocalCollective(Collective):
    """One partition in this process. An operation is a plain function call."""

    is_local = True

    def __init__(self, n_rows: int) -> None:
        self.n_rows = n_rows
        self.row_indices = range(n_rows)

    def map(self, operation: Callable[..., Result], *arguments: object) -> Partitioned[Result]:
        return operation(*arguments)

    def reduce_sum(self, operation: Callable[..., Result], *arguments: object) -> Result:
        return operation(*arguments)

    def gather(self, operation: Callable[..., Result], *arguments: object) -> list[Result]:
        return [operation(*arguments)]

    def resize_partitions(self, operation: Callable[..., int], *arguments: object) -> Collective:
        return LocalCollective(operation(*arguments))

    def gather_values(self, operation: Callable[..., np.ndarray], *arguments: object) -> np.ndarray:
        return operation(*arguments)

    def select_order_statistics(
        self, values: Partitioned[np.ndarray], ranks: ArrayLike, counts: Partitioned[np.ndarray] | None = None
    ) -> np.ndarray:
        ranks = np.asarray(ranks, np.int64)
        if counts is None:
            selected = np.sort(values)[ranks]
        else:
            order = np.argsort(values)
            selected = values[order[np.cumsum(counts[order]).searchsorted(ranks, "right")]]
        return np.add(selected, 0.0, dtype=np.float64)  # -0.0 becomes 0.0, as in `to_sort_keys`

    def reduce_max(self, operation: Callable[..., object], *arguments: object) -> np.ndarray:
        return _to_float_vector(operation(*arguments))


class PartitionedMatrix(NamedTuple):
    """A partitioned `FeatureMatrix`, with the metadata that all its partitions share."""

    collective: Collective
    handle: Partitioned[FeatureMatrix]
    n_categories: np.ndarray  # int32, one per feature

    @classmethod
    def from_matrix(cls, matrix: "FeatureMatrix | PartitionedMatrix") -> "PartitionedMatrix":
        """Wrap a local matrix as one partition. A partitioned matrix is returned unchanged."""
        if isinstance(matrix, FeatureMatrix):
            return cls(LocalCollective(matrix.n_rows), matrix, matrix.n_categories)
        return matrix

    @property
    def n_rows(self) -> int:
        return self.collective.n_rows

    @property
    def n_features(self) -> int:
        return len(self.n_categories)


def sum_results(results: Iterable[Any]) -> Any:
    """Add the results of several partitions. Tuples are added elementwise, and None stays None."""
    first, *others = results
    if isinstance(first, tuple):
        return tuple(map(sum_results, zip(first, *others, strict=True)))
    return None if first is None else sum(others, first)


def _to_float_vector(values: object) -> np.ndarray:
    return np.array(values, np.float64, ndmin=1) + 0.0  # -0.0 becomes 0.0


def _from_sort_keys(keys: np.ndarray) -> np.ndarray:
    return np.where(keys & _SIGN_BIT, keys ^ _SIGN_BIT, ~keys).view(np.float64)


def _list_candidate_keys(prefixes: np.ndarray, shift: int) -> np.ndarray:
    """Extend each prefix by every nonzero digit at bit `shift`; shape (n_prefixes, 255)."""
    return prefixes[:, None] + (_NONZERO_DIGITS << shift)


@partition_op
def get_item(values: Any, index: object) -> Any:
    return values[index]


@partition_op
def get_length(values: Sized) -> int:
    return len(values)


@partition_op
def make_list(*values: Result) -> list[Result]:
    return list(values)


@partition_op
def multiply_arrays(left: np.ndarray, right: np.ndarray | float) -> np.ndarray:
    return left * right


@partition_op
def compute_maximum(values: np.ndarray) -> np.ndarray:
    """Return the maximum along the last axis; -inf if there are no values."""
    return values.max(axis=-1) if values.size else np.full(values.shape[:-1], -np.inf)


@partition_op
def count_nonzero(values: np.ndarray) -> int:
    return int(np.count_nonzero(values))


@partition_op
def count_codes(codes: np.ndarray, n_codes: int, mask: np.ndarray | None = None) -> np.ndarray:
    """Count the rows of each code, among the rows where `mask` is nonzero."""
    return np.bincount(codes if mask is None else codes[mask != 0], minlength=n_codes)


@partition_op
def count_partition() -> int:
    """Return 1, so that `reduce_sum` gives the number of non-empty partitions."""
    return 1


@partition_op
def sort_values(values: np.ndarray) -> np.ndarray:
    return np.sort(values, axis=-1)


@partition_op
def to_sort_keys(values: ArrayLike) -> np.ndarray:
    """Map floats to uint64 keys with the same order."""
    words = _to_float_vector(values).view(np.uint64)
    return np.where(words & _SIGN_BIT, ~words, words ^ _SIGN_BIT)


@partition_op
def sort_weighted_keys(values: np.ndarray, counts: np.ndarray | None) -> _WeightedKeys:
    keys = to_sort_keys(values)
    if counts is None:
        return np.sort(keys), None
    order = np.argsort(keys)
    return keys[order], np.append(0, np.cumsum(counts[order]))


@partition_op
def count_keys_below(weighted_keys: _WeightedKeys, prefixes: np.ndarray, shift: int) -> np.ndarray:
    """Count the keys below each candidate key; shape (n_prefixes, 255)."""
    keys, cumulative_counts = weighted_keys
    indices = np.searchsorted(keys, _list_candidate_keys(prefixes, shift))
    return indices if cumulative_counts is None else cumulative_counts[indices]


@partition_op
def count_keys_at_least(keys: np.ndarray, prefixes: np.ndarray, shift: int) -> np.ndarray:
    """Return -1 where `keys[i]` is at least a candidate key of `prefixes[i]`, and 0 elsewhere.

    The count is negated so that it increases with the digit, like that of `count_keys_below`.
    """
    return -(keys[:, None] >= _list_candidate_keys(prefixes, shift)).astype(np.int64)

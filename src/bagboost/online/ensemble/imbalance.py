"""Class imbalance ratios and SMOTE for streams (Wang and Pineau 2016)."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from bagboost.engine.jit.decorators import F64, I32, I64, inline, kernel
from bagboost.engine.numeric.random import derive_seed
from bagboost.online.stream.batch import BatchView, EncodedBatch
from bagboost.online.stream.mutable_record import MutableRecord, pad_array
from bagboost.online.stream.random import draw_poisson_counts, draw_uniforms

_MAX_AUTO_RATIO = 1000.0
_BUFFER_SIZE = 128  # rows per class
_N_NEIGHBORS = 5
_MAX_SYNTHETIC_ROWS = 16  # distinct ones per real row; a higher count repeats them
_MIN_FEATURE_RANGE = 1e-150

_COUNT_SEED_STREAM = 0
_NEIGHBOR_SEED_STREAM = 1
_INTERPOLATION_SEED_STREAM = 2


class RowImbalance(NamedTuple):
    """The imbalance of each row's class."""

    ratios: np.ndarray  # the imbalance ratio for a minority row, and 1 for any other
    costs: np.ndarray  # `ratios` divided by the ratio of the rarest class, so at most 1


def compute_row_imbalance(
    y: np.ndarray, class_counts: np.ndarray, ratio: float | str, minority_class: int | None
) -> RowImbalance:
    """Rate each row by the class counts up to and including it. `class_counts` precede the batch.

    With `ratio="auto"`, a class's ratio is the majority count divided by its count. A numeric `ratio` applies
    to `minority_class`, or else to the rarest class so far, unless that is also the most frequent.
    """
    rows = np.arange(len(y))
    classes = np.arange(len(class_counts))
    running_counts = class_counts + np.cumsum(y[:, None] == classes, axis=0)
    majority_counts = running_counts.max(axis=1, keepdims=True)
    counts = np.where(running_counts > 0, running_counts, majority_counts)  # an unseen class is no minority
    if isinstance(ratio, str):
        ratios = np.minimum(majority_counts / counts, _MAX_AUTO_RATIO)
    elif minority_class is None:
        is_minority = (counts == counts.min(axis=1, keepdims=True)) & (counts < majority_counts)
        ratios = np.where(is_minority, ratio, 1.0)
    else:
        ratios = np.full(counts.shape, float(ratio))
    if minority_class is not None:
        ratios = np.where(classes == minority_class, ratios, 1.0)
    return RowImbalance(ratios[rows, y], ratios[rows, y] / ratios.max(axis=1))


@inline
def _replace_nan_with_zero(value: float) -> float:
    return value if value == value else 0.0


@inline
def _compute_inverse_ranges(buffer: F64, start: int, n_buffered: int, n_features: int, out: F64) -> None:
    for feature in range(n_features):
        low = np.inf
        high = -np.inf
        for index in range(n_buffered):
            value = buffer[start + index * n_features + feature]
            low = value if value < low else low  # NaN compares false, and is skipped
            high = value if value > high else high
        out[feature] = 1 / (high - low) if high - low > _MIN_FEATURE_RANGE else 0.0


@kernel
def _find_neighbors(
    batch: BatchView,
    minority_rows: I64,
    buffer: F64,
    n_rows_seen: I64,
    scales: F64,
    distances: F64,
    neighbors: I32,
    out: F64,
) -> None:
    """Write each minority row's offsets to its nearest buffered rows to `out`, then add it to the buffer.

    Features are scaled by their range in the buffer, and a missing value adds no distance. `scales`,
    `distances` and `neighbors` are scratch.
    """
    n_features = batch.n_features
    for minority_index in range(len(minority_rows)):
        row_start = minority_rows[minority_index] * n_features
        label = batch.y[minority_rows[minority_index]]
        class_start = label * _BUFFER_SIZE * n_features
        n_buffered = min(n_rows_seen[label], _BUFFER_SIZE)
        _compute_inverse_ranges(buffer, class_start, n_buffered, n_features, scales)
        n_neighbors = 0
        for index in range(n_buffered):
            distance = 0.0
            for feature in range(n_features):
                offset = (
                    buffer[class_start + index * n_features + feature] - batch.values[row_start + feature]
                )
                scaled_offset = _replace_nan_with_zero(offset * scales[feature])
                distance += scaled_offset * scaled_offset
            rank = n_neighbors
            while rank and distances[rank - 1] > distance:
                distances[rank] = distances[rank - 1]
                neighbors[rank] = neighbors[rank - 1]
                rank -= 1
            distances[rank] = distance
            neighbors[rank] = index
            n_neighbors = min(n_neighbors + 1, _N_NEIGHBORS)
        for rank in range(_N_NEIGHBORS):
            for feature in range(n_features):
                offset = 0.0
                if n_neighbors:
                    value = buffer[class_start + neighbors[rank % n_neighbors] * n_features + feature]
                    offset = _replace_nan_with_zero(value - batch.values[row_start + feature])
                out[(minority_index * _N_NEIGHBORS + rank) * n_features + feature] = offset
        oldest_start = class_start + n_rows_seen[label] % _BUFFER_SIZE * n_features
        for feature in range(n_features):
            buffer[oldest_start + feature] = batch.values[row_start + feature]
        n_rows_seen[label] += 1


class SmoteSampler(NamedTuple):
    """The nearest neighbors of a batch's minority rows."""

    minority_rows: np.ndarray  # indices into the batch
    offsets: np.ndarray  # [minority row, neighbor, feature]: the neighbor minus the row

    def insert_synthetic_rows(
        self, batch: EncodedBatch, counts: np.ndarray, rates: np.ndarray, seed: int, first_row: int
    ) -> tuple[EncodedBatch, np.ndarray, np.ndarray]:
        """Follow each row with Poisson(rate) synthetic rows, which have the same categories.

        Return the extended batch, its counts, and the indices of the real rows in it.
        """
        count_seed = derive_seed(seed, _COUNT_SEED_STREAM)
        n_requested = draw_poisson_counts(count_seed, first_row, rates).astype(np.int64)
        n_distinct = np.minimum(n_requested, _MAX_SYNTHETIC_ROWS)
        source_rows = np.repeat(np.arange(len(batch)), n_distinct + 1)
        real_rows = np.cumsum(n_distinct + 1) - n_distinct - 1
        all_ranks = np.arange(len(source_rows)) - real_rows[source_rows] - 1  # -1 for a real row
        synthetic_rows = np.flatnonzero(all_ranks >= 0)
        sources = source_rows[synthetic_rows]
        ranks = all_ranks[synthetic_rows]

        counters = (first_row + sources) * _MAX_SYNTHETIC_ROWS + ranks
        neighbors = draw_uniforms(derive_seed(seed, _NEIGHBOR_SEED_STREAM), counters) * _N_NEIGHBORS
        fractions = draw_uniforms(derive_seed(seed, _INTERPOLATION_SEED_STREAM), counters)
        offsets = self.offsets[np.searchsorted(self.minority_rows, sources), neighbors.astype(np.intp)]
        extended_batch = batch.take_rows(source_rows)
        extended_batch.values[synthetic_rows] += fractions[:, None] * offsets

        repeats, remainders = np.divmod(n_requested[sources], n_distinct[sources])
        extended_counts = counts[source_rows]
        extended_counts[synthetic_rows] = np.where(ranks < remainders, repeats + 1, repeats)
        return extended_batch, extended_counts, real_rows


@dataclass(eq=False)
class MinorityRowBuffer(MutableRecord):
    """A ring buffer of the latest minority rows of each class."""

    rows: np.ndarray  # [class, index, feature]
    n_rows_seen: np.ndarray  # [class]: including the overwritten ones

    def __post_init__(self) -> None:
        self._copy_checked_array("rows", np.float64, len(self.rows), _BUFFER_SIZE, self.rows.shape[-1])
        self._copy_checked_array("n_rows_seen", np.int64, len(self.rows))
        self._check_consistency(((self.n_rows_seen >= 0) & (self.n_rows_seen < 2**62)).all(), "n_rows_seen")

    @classmethod
    def create_empty(cls, n_classes: int) -> Self:
        return cls(np.empty((n_classes, _BUFFER_SIZE, 0)), np.zeros(n_classes, np.int64))

    def add_batch(self, batch: EncodedBatch, ratios: np.ndarray) -> SmoteSampler:
        """Buffer the rows with a ratio above 1, and return their neighbors among the earlier rows."""
        minority_rows = np.flatnonzero(ratios > 1)
        n_features = batch.values.shape[1]
        self._check_consistency(len(self.n_rows_seen) == batch.n_classes, "classes")
        self.rows = pad_array(self.rows, (batch.n_classes, _BUFFER_SIZE, n_features), np.nan)
        offsets = np.empty((len(minority_rows), _N_NEIGHBORS, n_features))
        scratch = np.empty(n_features), np.empty(_N_NEIGHBORS + 1), np.empty(_N_NEIGHBORS + 1, np.int32)
        _find_neighbors(
            batch.view, minority_rows, self.rows.ravel(), self.n_rows_seen, *scratch, offsets.ravel()
        )
        return SmoteSampler(minority_rows, offsets)

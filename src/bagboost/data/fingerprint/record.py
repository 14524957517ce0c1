"""The stored summary of a table's row hashes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bagboost.data.fingerprint.hashing import HASH_LIMIT, extend_hashes
from bagboost.engine.numeric.random import hash_rows
from bagboost.engine.parallel.collective import Collective, Partitioned, partition_op

_SAMPLE_SIZE = 1024
# One row in five passes the Bloom filter by chance, so it cannot prove that a row was in training.
_BITS_PER_ROW = 4
# Five standard errors of a difference of two fractions, each with the largest possible variance.
_OVERLAP_MARGIN = 2.5


@dataclass(frozen=True)
class RowFingerprint:
    """A summary of rows that is independent of how they are partitioned.

    The sample consists of the rows with the smallest hashes, so its selection is independent of row order.
    """

    n_rows: int
    unordered_digest: int
    ordered_digest: int
    n_sampled: int
    n_sampled_unique: int  # sampled rows without a duplicate in the table
    bloom_filter: bytes  # one bit is set for each sampled row

    def __post_init__(self) -> None:
        counts = (self.n_rows, self.n_sampled, self.n_sampled_unique)
        if not (
            all(type(count) is int for count in counts)
            and 0 <= self.n_sampled_unique <= self.n_sampled <= self.n_rows > 0
            and isinstance(self.bloom_filter, bytes)
            and self.bloom_filter
        ):
            raise ValueError("The RowFingerprint is inconsistent: its counts or bloom_filter are invalid.")

    @classmethod
    def from_partitions(
        cls, collective: Collective, feature_hashes: Partitioned[np.ndarray], y: Partitioned[np.ndarray]
    ) -> Self:
        """Summarize the `compute_feature_hashes` and the targets `y` of all partitions."""
        summaries = collective.gather(
            _summarize_partition, feature_hashes, y, collective.row_indices, collective.n_rows
        )
        digests, samples, counts = zip(*summaries, strict=True)
        sample, indices = np.unique(np.concatenate(samples), return_inverse=True)
        row_counts = np.bincount(indices, np.concatenate(counts))
        bits = np.zeros(8 * (1 + len(sample) * _BITS_PER_ROW // 8), bool)
        bits[sample % len(bits)] = True
        unordered_digest, ordered_digest = np.sum(digests, axis=0).tolist()
        return cls(
            n_rows=int(collective.n_rows),
            unordered_digest=unordered_digest,
            ordered_digest=ordered_digest,
            n_sampled=int(row_counts.sum()),
            n_sampled_unique=int(np.count_nonzero(row_counts == 1)),
            bloom_filter=np.packbits(bits).tobytes(),
        )

    def has_same_rows(self, hashes: np.ndarray) -> bool:
        """Return whether `hashes` are those of the summarized rows, in any order."""
        return len(hashes) == self.n_rows and int(hashes.sum()) == self.unordered_digest

    def has_same_order(self, hashes: np.ndarray) -> bool:
        """Return whether `hashes` are those of the summarized rows, in their order."""
        return self.has_same_rows(hashes) and _compute_ordered_digest(hashes, 0) == self.ordered_digest

    def has_overlap(self, hashes: np.ndarray) -> bool:
        """Return whether clearly more of `hashes` belong to summarized rows than new rows would by chance."""
        sample = np.unique(_select_sample(hashes, self.n_rows))
        if not len(sample) or not self.n_sampled:
            return False
        bits = np.unpackbits(np.frombuffer(self.bloom_filter, np.uint8))
        # A new row equals a training row about as often as a training row equals another (Good 1953).
        novelty_rate = self.n_sampled_unique / self.n_sampled
        expected_rate = 1 - novelty_rate * (1 - bits.mean())
        margin = _OVERLAP_MARGIN * np.sqrt(1 / len(sample) + 1 / self.n_sampled)
        return bool(bits[sample % len(bits)].mean() > expected_rate + margin)


@partition_op
def _summarize_partition(
    feature_hashes: np.ndarray, y: np.ndarray, rows: range, n_rows: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return both digests as wrapping sums, the distinct sampled hashes, and the row count of each."""
    hashes = extend_hashes(feature_hashes, y)
    digests = np.array([hashes.sum(), _compute_ordered_digest(hashes, rows.start)], np.int64)
    sample, counts = np.unique(_select_sample(hashes, n_rows), return_counts=True)
    return digests, sample, counts


def _compute_ordered_digest(hashes: np.ndarray, first_row: int) -> int:
    return int(hashes @ hash_rows(0, len(hashes), first_row))


def _select_sample(hashes: np.ndarray, n_rows: int) -> np.ndarray:
    if n_rows <= _SAMPLE_SIZE:
        return hashes
    return hashes[hashes < HASH_LIMIT * _SAMPLE_SIZE // int(n_rows)]

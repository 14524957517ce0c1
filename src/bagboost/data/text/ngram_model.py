"""`NgramModel`: linear scores over the TF-IDF vector of a document."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from bagboost.data.text.ngrams import N_BUCKETS, hash_ngrams, index_buckets, select_buckets

_BUCKET_DTYPE = np.dtype("<u4")
_COEFFICIENT_DTYPE = np.dtype("<f2")


@dataclass(frozen=True)
class NgramModel:
    """A score is the dot product of its weights with the document's IDF values, divided by their L2 norm.

    The fields are bytes, so that equal models compare and hash equal.

    Attributes
    ----------
    n_scores : int
        The number of scores of a document.
    buckets : bytes
        The hash buckets of the vocabulary, as little-endian uint32.
    coefficients : bytes
        Little-endian float16 as [bucket, 1 + score]: the IDF, then the weight in each score.
    """

    n_scores: int
    buckets: bytes = field(repr=False)
    coefficients: bytes = field(repr=False)

    def __post_init__(self) -> None:
        if not (
            type(self.n_scores) is int
            and self.n_scores > 0
            and isinstance(self.buckets, bytes)
            and isinstance(self.coefficients, bytes)
            and len(self.buckets) == self._n_buckets * _BUCKET_DTYPE.itemsize
            and len(self.coefficients) == self._n_buckets * (1 + self.n_scores) * _COEFFICIENT_DTYPE.itemsize
            and (np.frombuffer(self.buckets, _BUCKET_DTYPE) < N_BUCKETS).all()
        ):
            raise ValueError(
                "The NgramModel is inconsistent: n_scores, buckets and coefficients do not agree."
            )

    def __reduce__(self) -> tuple[type["NgramModel"], tuple[object, ...]]:
        # Omit the cached properties, which are larger than the fields.
        return NgramModel, (self.n_scores, self.buckets, self.coefficients)

    @classmethod
    def from_arrays(cls, buckets: np.ndarray, idf: np.ndarray, weights: np.ndarray) -> Self:
        """Round `idf[bucket]` and `weights[bucket, score]` to their stored precision."""
        coefficients = np.column_stack([idf, weights]).astype(_COEFFICIENT_DTYPE)
        return cls(weights.shape[1], buckets.astype(_BUCKET_DTYPE).tobytes(), coefficients.tobytes())

    def compute_scores(self, documents: Sequence[str]) -> np.ndarray:
        """Return float32 [document, score] for normalized documents. No row depends on another."""
        return np.concatenate([self._score_batch(ngrams) for ngrams in hash_ngrams(documents)])

    def _score_batch(self, ngrams: csr_array) -> np.ndarray:
        sums = select_buckets(ngrams, self._column_by_bucket, self._n_buckets) @ self._terms
        return (sums[:, 1:] * compute_inverse_norms(sums[:, :1])).astype(np.float32)

    @property
    def _n_buckets(self) -> int:
        return len(self.buckets) // _BUCKET_DTYPE.itemsize

    @cached_property
    def _column_by_bucket(self) -> np.ndarray:
        return index_buckets(np.frombuffer(self.buckets, _BUCKET_DTYPE))

    @cached_property
    def _terms(self) -> np.ndarray:
        """[bucket, 1 + score]: each bucket's term in the squared norm and in the dot products."""
        coefficients = np.frombuffer(self.coefficients, _COEFFICIENT_DTYPE).reshape(-1, 1 + self.n_scores)
        return coefficients.astype(np.float64) * coefficients[:, :1]


def compute_inverse_norms(squared_norms: np.ndarray) -> np.ndarray:
    """Every IDF is at least 1, so only a document without a known n-gram has a smaller norm."""
    return 1 / np.sqrt(np.maximum(squared_norms, 1))

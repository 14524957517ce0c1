"""Cross-validated ridge regression on TF-IDF n-grams, solved for all folds and targets at once.

The n-gram matrix is binary and each row's factor is rounded to an integer, so that every sum over rows is
exact and the weights do not depend on the partitioning.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from bagboost.data.text.ngram_model import compute_inverse_norms
from bagboost.data.text.ngrams import N_BUCKETS, hash_ngrams, index_buckets, select_buckets
from bagboost.engine.parallel.collective import Collective, Partitioned, partition_op
from bagboost.engine.parallel.exact_reductions import (
    compute_exact_sums,
    compute_grid_exponents,
    round_to_grid,
)

N_FOLDS = 5

_MAX_VOCABULARY_SIZE = 1 << 16
_MIN_DOCUMENT_FREQUENCY = 2
_WORD_WEIGHT = 2  # a word has several character n-grams, which would otherwise outweigh it
_L2_PENALTY = 1.0
_MAX_ITERATIONS = 30
_N_ITER_NO_CHANGE = 2
_TOLERANCE = 1e-3  # relative decrease of the validation loss


class RidgeRows(NamedTuple):
    """The training rows of one partition."""

    documents: Sequence[str]
    targets: np.ndarray  # [target, row], centered
    weights: np.ndarray
    folds: np.ndarray


class RidgeResult(NamedTuple):
    buckets: np.ndarray
    idf: np.ndarray  # [bucket]
    weights: np.ndarray  # [fold, target, bucket], each fitted without its fold


class _Design(NamedTuple):
    """A series is one pair of a fold and a target, in that order."""

    ngrams: csr_array  # binary, [row, bucket]
    inverse_norms: np.ndarray  # [row]
    train_weights: np.ndarray  # [series, row]
    validation_weights: np.ndarray  # [series, row]


def fit_ngram_ridge(collective: Collective, rows: Partitioned[RidgeRows]) -> RidgeResult:
    """Select the most frequent n-grams, and fit one ridge regression for each fold and target."""
    ngrams = collective.map(_hash_training_documents, rows)
    frequencies = collective.reduce_sum(_count_document_frequencies, ngrams)
    buckets = np.flatnonzero(frequencies >= _MIN_DOCUMENT_FREQUENCY)
    buckets = np.sort(buckets[np.argsort(-frequencies[buckets], kind="stable")[:_MAX_VOCABULARY_SIZE]])
    n_documents = collective.reduce_sum(_count_documents, rows)
    idf = np.sqrt(1 + np.log(n_documents / frequencies[buckets])) * np.where(buckets % 2, 1, _WORD_WEIGHT)
    design = collective.map(_build_ridge_design, rows, ngrams, buckets, idf)
    del ngrams
    weights = _solve_ridge(collective, design, collective.map(_tile_targets, rows), idf)
    return RidgeResult(buckets, idf, weights)


def _solve_ridge(
    collective: Collective, design: Partitioned[_Design], residuals: Partitioned[np.ndarray], idf: np.ndarray
) -> np.ndarray:
    """Run conjugate gradients for least squares (Hestenes and Stiefel 1952).

    Each target keeps the iteration of its least validation loss, which regularizes it further.
    """

    def compute_validation_losses() -> np.ndarray:
        squares = collective.map(_weight_validation_squares, design, residuals)
        return compute_exact_sums(collective, squares).reshape(N_FOLDS, -1).sum(axis=0)

    best_losses = compute_validation_losses()
    weights = np.zeros((N_FOLDS * len(best_losses), len(idf)))
    best_weights = weights.copy()
    direction = weights.copy()
    previous_norms = np.zeros(len(weights))
    last_improvement = 0
    for iteration in range(_MAX_ITERATIONS):
        factors = collective.map(_compute_row_factors, design, residuals)
        exponents = compute_grid_exponents(collective, factors)
        sums = collective.reduce_sum(_sum_factors_by_bucket, design, factors, exponents)
        descent = np.ldexp(sums, exponents[:, None], order="C") * idf - _L2_PENALTY * weights
        norms = (descent**2).sum(axis=1)
        direction = descent + _divide_or_zero(norms, previous_norms)[:, None] * direction
        previous_norms = norms

        projections = collective.map(_project_documents, design, direction * idf)
        curvatures = compute_exact_sums(
            collective, collective.map(_weight_train_squares, design, projections)
        )
        steps = _divide_or_zero(norms, curvatures + _L2_PENALTY * (direction**2).sum(axis=1))[:, None]
        weights += steps * direction
        residuals = collective.map(_update_ridge_residuals, residuals, projections, steps)

        losses = compute_validation_losses()
        if (losses < (1 - _TOLERANCE) * best_losses).any():
            last_improvement = iteration
        is_better = np.tile(losses < best_losses, N_FOLDS)
        best_weights[is_better] = weights[is_better]
        best_losses = np.minimum(losses, best_losses)
        if iteration - last_improvement >= _N_ITER_NO_CHANGE:
            break
    return best_weights.reshape(N_FOLDS, len(best_losses), len(idf))


def _divide_or_zero(numerators: np.ndarray, denominators: np.ndarray) -> np.ndarray:
    return np.divide(numerators, denominators, out=np.zeros_like(numerators), where=denominators > 0)


@partition_op
def _hash_training_documents(rows: RidgeRows) -> csr_array:
    return vstack(list(hash_ngrams(rows.documents)), format="csr")


@partition_op
def _count_document_frequencies(ngrams: csr_array) -> np.ndarray:
    return np.bincount(ngrams.indices, minlength=N_BUCKETS)


@partition_op
def _count_documents(rows: RidgeRows) -> int:
    return len(rows.documents)


@partition_op
def _build_ridge_design(rows: RidgeRows, ngrams: csr_array, buckets: np.ndarray, idf: np.ndarray) -> _Design:
    ngrams = select_buckets(ngrams, index_buckets(buckets), len(buckets))
    is_validation = np.repeat(np.arange(N_FOLDS), len(rows.targets))[:, None] == rows.folds
    return _Design(
        ngrams,
        compute_inverse_norms(ngrams @ idf**2),
        np.where(is_validation, 0.0, rows.weights),
        np.where(is_validation, rows.weights, 0.0),
    )


@partition_op
def _tile_targets(rows: RidgeRows) -> np.ndarray:
    return np.tile(rows.targets, (N_FOLDS, 1))


@partition_op
def _compute_row_factors(design: _Design, residuals: np.ndarray) -> np.ndarray:
    return residuals * design.train_weights * design.inverse_norms


@partition_op
def _sum_factors_by_bucket(design: _Design, factors: np.ndarray, exponents: np.ndarray) -> np.ndarray:
    return (design.ngrams.T @ round_to_grid(factors, exponents).T).T.astype(np.int64)


@partition_op
def _project_documents(design: _Design, coefficients: np.ndarray) -> np.ndarray:
    return np.multiply((design.ngrams @ coefficients.T).T, design.inverse_norms, order="C")


@partition_op
def _weight_train_squares(design: _Design, values: np.ndarray) -> np.ndarray:
    return design.train_weights * values**2


@partition_op
def _weight_validation_squares(design: _Design, values: np.ndarray) -> np.ndarray:
    return design.validation_weights * values**2


@partition_op
def _update_ridge_residuals(residuals: np.ndarray, projections: np.ndarray, steps: np.ndarray) -> np.ndarray:
    return residuals - steps * projections

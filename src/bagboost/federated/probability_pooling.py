"""Combining the probabilities of classifiers that were trained on different subsets of the classes.

A classifier has no evidence about a class that it never saw: its probabilities are conditional on its own
classes (Vongkulbhisal, Vinayavekhin and Visentini-Scarzanella 2019). Counting the other classes as 0 would
let a majority of such classifiers always outvote a class.
"""

import numpy as np

from bagboost.meta.aggregation.voting_rules import compute_weighted_median, normalize_rows

MIN_MODELS_FOR_MEDIAN = 3
_N_ITERATIONS = 24


def pool_probabilities(
    probabilities: np.ndarray, has_class: np.ndarray, weights: np.ndarray, use_median: bool
) -> np.ndarray:
    """Reduce [model, row, class] to [row, class]. Probabilities are 0 where `has_class[model, class]` is not.

    Each class gets the mean or the median, over the models that have it, of the conditional probability times
    the pooled probability of the model's classes. That equation is solved by fixed-point iteration.
    """
    can_vote = _select_voters(has_class, use_median)
    vote_weights = can_vote * weights[:, None]
    vote_weights /= vote_weights.sum(axis=0)
    subset_probabilities = np.ones(probabilities.shape[:2])  # [model, row]: of all the model's classes
    for _ in range(1 if has_class.all() else _N_ITERATIONS):
        if use_median:
            votes = np.where(can_vote[:, None], probabilities * subset_probabilities[:, :, None], np.nan)
            scores = compute_weighted_median(votes, weights, interpolate=True)
        else:
            scores = np.einsum("mrk,mr,mk->rk", probabilities, subset_probabilities, vote_weights)
        pooled = normalize_rows(scores)
        subset_probabilities = np.einsum("mk,rk->mr", has_class.astype(np.float64), pooled)
    return pooled


def _select_voters(has_class: np.ndarray, use_median: bool) -> np.ndarray:
    """Return a [model, class] mask of the models whose probability counts for each class."""
    # A model of one class does not discriminate, so it votes only if no other kind of model has that class.
    is_discriminative = has_class & (has_class.sum(axis=1, keepdims=True) > 1)
    can_vote = np.where(is_discriminative.any(axis=0), is_discriminative, has_class)
    # All models vote on a class with too few voters, so that one corrupt model cannot decide a median.
    min_voters = MIN_MODELS_FOR_MEDIAN if use_median else 1
    return can_vote | (can_vote.sum(axis=0) < min_voters)

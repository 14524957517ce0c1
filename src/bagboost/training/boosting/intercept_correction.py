"""Shift a booster's intercept, so that its predictions on the training rows add up to the targets.

Boosting alone does not ensure that. The gamma and Tweedie gradients weight each residual by a power of its
prediction, a mean of log scores is a geometric mean, and each of BagBoost's boosters sees only some rows.
"""

import numpy as np

from bagboost.engine.numeric.exact_accumulator import accumulate_exact, compute_exact_sum
from bagboost.engine.parallel.collective import partition_op
from bagboost.engine.parallel.thread_pool import ThreadPool
from bagboost.models.booster import Booster
from bagboost.objectives import LINKS, Objective
from bagboost.training.boosting.train_booster import compute_training_scores
from bagboost.training.training_set import TrainingSet

TOTAL_TOLERANCE = 0.008  # a smaller relative error of the total is not corrected
MIN_RELATIVE_MEAN = 0.1  # in target scales; the total of a signed target can be 0
_MAX_STEPS = 10
_BATCH_SIZE = 1 << 15  # rows


def compute_intercept_shift(
    booster: Booster, training_set: TrainingSet, objective: Objective, thread_pool: ThreadPool
) -> np.ndarray:
    """Return the change of `booster.init_score` that matches the weighted total of each target or class."""
    shift = np.zeros(booster.n_outputs)
    if not objective.estimates_mean or objective.is_trivial:
        return shift
    collective = training_set.collective
    matrix = training_set.features.matrix.handle
    scores = collective.map(compute_training_scores, booster, matrix, None, (), thread_pool)
    for _ in range(_MAX_STEPS):
        accumulators = collective.reduce_sum(
            accumulate_totals, scores, shift, booster.link, training_set.metadata.y, training_set.weights
        )
        total_weight, *totals = (compute_exact_sum(accumulator.copy()) for accumulator in accumulators)
        step = _compute_step(booster, np.reshape(totals, (booster.n_outputs, -1)).T / total_weight)
        if not step.any():
            break
        shift = shift + step
    return shift


def _compute_step(booster: Booster, means: np.ndarray) -> np.ndarray:
    """Return a step for each output that is out of tolerance. `means` is [statistic, output]."""
    observed = means[0]
    predicted = means[1]
    errors = observed - predicted
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        if booster.link == "identity":
            assert booster.center is not None and booster.scale is not None
            magnitudes = np.maximum(np.abs(observed + booster.center / booster.scale), MIN_RELATIVE_MEAN)
            steps = errors
        elif booster.link == "exp":
            magnitudes = observed
            steps = np.log(observed / predicted)
        else:
            magnitudes = np.minimum(observed, 1 - observed)
            steps = np.clip(errors / means[2], -1, 1)
            if booster.link == "softmax":  # raising one score also lowers the other probabilities
                steps *= 1 - 1 / booster.n_outputs
    is_biased = (np.abs(errors) > TOTAL_TOLERANCE * magnitudes) & (magnitudes > 0) & np.isfinite(steps)
    return np.where(is_biased, steps, 0.0)


@partition_op
def accumulate_totals(
    scores: np.ndarray, shift: np.ndarray, link_name: str, y: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the accumulator of the weights, then those of each output's weighted statistics.

    The statistics are the target, the prediction and, for a class, the derivative of its probability.
    """
    link = LINKS[link_name]
    n_outputs = scores.shape[1]
    totals = 0
    for start in range(0, len(scores), _BATCH_SIZE):
        rows = slice(start, start + _BATCH_SIZE)
        predictions = link.apply(scores[rows] + shift).T
        terms = [weights[rows].copy()]  # the kernel needs a writable array
        for index in range(len(predictions) - n_outputs, len(predictions)):  # of two classes, the second
            weighted = weights[rows] * predictions[index]
            if link.returns_probabilities:
                terms += [
                    weights[rows] * (y[0, rows] == index),
                    weighted,
                    weighted * (1 - predictions[index]),
                ]
            else:
                terms += [weights[rows] * y[index, rows], weighted]
        totals = totals + np.array([accumulate_exact(values) for values in terms])
    return np.asarray(totals)

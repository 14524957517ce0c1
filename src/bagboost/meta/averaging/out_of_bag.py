"""Combining the predictions of base estimators for the rows that they were not fitted on."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bagboost.meta.aggregation.voting_rules import PredictionAccumulator
from bagboost.meta.aggregation.weighted_ensemble import WeightedEnsemble


class PartialPredictions(NamedTuple):
    """The predictions of one estimator for its out-of-bag rows."""

    rows: np.ndarray
    values: np.ndarray | None  # [row, class or output]; None if `rows` is empty


class OutOfBagPredictions(NamedTuple):
    """The combined out-of-bag predictions for all training rows."""

    values: np.ndarray  # [row, class or output]; NaN where `counts` is 0
    counts: np.ndarray  # the number of estimators for which each row is out of bag
    rule: str


def combine_oob_predictions(
    predictions: Iterable[PartialPredictions],
    weights: np.ndarray,
    rule: str,
    ensemble: WeightedEnsemble,
    n_rows: int,
) -> OutOfBagPredictions:
    """Combine `predictions` by `rule`, with one weight each, into the outputs of `ensemble`."""
    accumulator = PredictionAccumulator(
        rule, n_rows, ensemble.n_outputs, is_classification=ensemble.is_classification
    )
    for (rows, values), weight in zip(predictions, weights, strict=True):
        if values is not None:
            accumulator.add_predictions(values, weight, rows)
    return OutOfBagPredictions(accumulator.compute_result(), accumulator.counts, rule)

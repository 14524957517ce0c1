"""The rules that combine several estimators' predictions, each [row, class] or [row, output].

| Rule | Result |
| --- | --- |
| `hard` | each class's fraction of the votes; an estimator votes for the first of its tied classes |
| `soft`, `mean` | the weighted mean |
| `median` | the weighted median; the midpoint of two values that split the weight evenly |
| `weighted_median` | the smallest value whose cumulative weight reaches half, so always an estimator's |
| `product` | the product of floored probabilities, each to the power of its weight over the mean weight |
| `min`, `max` | the smallest or largest value among the estimators of positive weight |

Probabilities are normalized to sum to 1, and are uniform where a rule gives every class 0. Estimators are
accumulated in order, so the result does not depend on how their predictions were scheduled.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from bagboost.metrics import MIN_PROBABILITY

TIE_TOLERANCE = 1e-12  # a cumulative weight this close to half of the total counts as half
_MEDIAN_BATCH_SIZE = 1 << 20  # values
_MAX_SMOOTHING = 0.1
_SMOOTHING_RESOLUTION = 2**24


def to_hard_votes(probabilities: np.ndarray) -> np.ndarray:
    """Return 1 for the first most probable class on the last axis, and 0 for the others."""
    return (probabilities.argmax(axis=-1)[..., None] == np.arange(probabilities.shape[-1])).astype(np.float64)


def normalize_rows(scores: np.ndarray) -> np.ndarray:
    """Scale each row of non-negative scores to sum to 1. A row of zeros becomes uniform."""
    totals = scores.sum(axis=1, keepdims=True)
    return np.divide(scores, totals, out=np.full(scores.shape, 1 / scores.shape[1]), where=totals != 0)


def smooth_probabilities(probabilities: np.ndarray, n_rows: int) -> np.ndarray:
    """Spread `1 / sqrt(n_rows)` of each row's probability, at most a tenth, evenly over the classes."""
    n_classes = probabilities.shape[1]
    floor = min(_MAX_SMOOTHING, n_rows**-0.5) / n_classes
    # Sums of a short binary fraction are exact, so tied votes stay tied.
    floor = np.ceil(floor * _SMOOTHING_RESOLUTION) / _SMOOTHING_RESOLUTION
    return probabilities * (1 - n_classes * floor) + floor


def compute_weighted_median(
    predictions: np.ndarray, weights: np.ndarray, interpolate: bool = False
) -> np.ndarray:
    """Return the median over the first axis of [estimator, row, output], ignoring NaN.

    If two values split the weight evenly, return the smaller one or, with `midway`, their midpoint.
    """
    medians = np.empty(predictions.shape[1:])
    block_size = max(1, _MEDIAN_BATCH_SIZE // (len(predictions) * predictions.shape[2]))
    for start in range(0, len(medians), block_size):
        rows = slice(start, start + block_size)
        block = np.ascontiguousarray(np.moveaxis(predictions[:, rows], 0, -1))
        order = np.argsort(block, axis=-1)
        sorted_values = np.take_along_axis(block, order, -1)
        cumulative_weights = np.cumsum(np.where(np.isnan(sorted_values), 0, weights[order]), axis=-1)
        half_weight = cumulative_weights[..., -1:] / 2
        lower = _take_first(sorted_values, cumulative_weights >= half_weight * (1 - TIE_TOLERANCE))
        if interpolate:
            upper = _take_first(sorted_values, cumulative_weights >= half_weight * (1 + TIE_TOLERANCE))
            medians[rows] = lower / 2 + upper / 2
        else:
            medians[rows] = lower
    return medians


def _take_first(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the first of `values` along the last axis where `mask` is true."""
    return np.take_along_axis(values, mask.argmax(axis=-1, keepdims=True), -1)[..., 0]


class _Reduction(NamedTuple):
    """A rule that needs only a running result."""

    initial_value: float
    compute_term: Callable[[np.ndarray, float], np.ndarray]  # of one estimator's predictions and weight
    merge: np.ufunc
    finalize: Callable[[np.ndarray, np.ndarray], np.ndarray]  # of the running result and the rows' weights


def _weight_values(values: np.ndarray, weight: float) -> np.ndarray:
    return values if weight == 1 else values * weight


def _weight_votes(probabilities: np.ndarray, weight: float) -> np.ndarray:
    return to_hard_votes(probabilities) * weight


def _weight_log_probabilities(probabilities: np.ndarray, weight: float) -> np.ndarray:
    return np.log(np.maximum(probabilities, MIN_PROBABILITY)) * weight


def _exponentiate_logs(log_products: np.ndarray, mean_weights: np.ndarray) -> np.ndarray:
    return np.exp((log_products - log_products.max(axis=1, keepdims=True)) / mean_weights)


def _ignore_weight(values: np.ndarray, weight: object) -> np.ndarray:
    return values


_MEAN = _Reduction(0.0, _weight_values, np.add, np.divide)
VOTING_RULES: dict[str, _Reduction | None] = {  # None for a rule that needs all predictions
    "hard": _Reduction(0.0, _weight_votes, np.add, np.divide),
    "soft": _MEAN,
    "mean": _MEAN,
    "median": None,
    "weighted_median": None,
    "product": _Reduction(0.0, _weight_log_probabilities, np.add, _exponentiate_logs),
    "min": _Reduction(np.inf, _ignore_weight, np.minimum, _ignore_weight),
    "max": _Reduction(-np.inf, _ignore_weight, np.maximum, _ignore_weight),
}
CLASSIFICATION_RULES = ("soft", "hard", "median", "product", "min", "max")
REGRESSION_RULES = ("mean", "median", "weighted_median", "min", "max")
ADDITIVE_RULES = ("hard", "soft", "mean")


class PredictionAccumulator:
    """Combines predictions one estimator at a time. Only the medians store all of them."""

    def __init__(self, rule: str, n_rows: int, n_outputs: int, *, is_classification: bool) -> None:
        if rule not in VOTING_RULES:
            raise ValueError(
                f"There is no combination rule {rule!r}; choose one of {', '.join(VOTING_RULES)}."
            )
        self._rule = rule
        self._reduction = VOTING_RULES[rule]
        self._is_classification = is_classification
        initial_value = np.nan if self._reduction is None else self._reduction.initial_value
        self._running = np.full((n_rows, n_outputs), initial_value)
        self._stored_predictions: list[np.ndarray] = []
        self._stored_weights: list[float] = []
        self._row_weights = np.zeros((n_rows, 1))
        self.counts = np.zeros(n_rows, np.int64)  # the number of estimators that predicted each row

    def add_predictions(
        self, predictions: np.ndarray, weight: float = 1.0, rows: np.ndarray | None = None
    ) -> None:
        """Add one estimator's predictions for all rows, or for the distinct indices `rows`."""
        if weight == 0:
            return
        selection = slice(None) if rows is None else rows
        self._row_weights[selection] += weight
        self.counts[selection] += 1
        if self._reduction is None:
            padded = np.full_like(self._running, np.nan)
            padded[selection] = predictions
            self._stored_predictions.append(padded)
            self._stored_weights.append(weight)
            return
        term = self._reduction.compute_term(predictions, weight)
        if rows is None:
            self._reduction.merge(self._running, term, out=self._running)
        else:
            self._running[rows] = self._reduction.merge(self._running[rows], term)

    def compute_result(self) -> np.ndarray:
        """Return [row, class or output], with NaN for a row that no estimator predicted."""
        combined = np.full_like(self._running, np.nan)
        is_predicted = self.counts > 0
        if not is_predicted.any():
            return combined
        if self._reduction is None:
            predictions = np.array(self._stored_predictions)
            weights = np.array(self._stored_weights)
            values = compute_weighted_median(predictions, weights, self._rule == "median")[is_predicted]
        else:
            weights = self._row_weights[is_predicted]
            if self._rule == "product":
                weights = weights / self.counts[is_predicted, None]
            values = self._reduction.finalize(self._running[is_predicted], weights)
        combined[is_predicted] = normalize_rows(values) if self._is_classification else values
        return combined


def combine_predictions(
    predictions: Iterable[np.ndarray],
    rule: str,
    weights: Sequence[float] | np.ndarray | None = None,
    *,
    is_classification: bool,
) -> np.ndarray:
    """Combine [estimator, row, class or output], or an iterable of such slices, by `rule`.

    `classes` says that the predictions are probabilities. `weights` are non-negative, of any scale.

    >>> predictions = np.array([[[0.1, 0.9]], [[0.6, 0.4]], [[0.6, 0.4]]])
    >>> combine_predictions(predictions, "hard", is_classification=True).round(4).tolist()
    [[0.6667, 0.3333]]
    """
    weighted_predictions: Iterable[tuple[np.ndarray, float]]
    if weights is None:
        weighted_predictions = ((values, 1.0) for values in predictions)
    else:
        weighted_predictions = zip(predictions, weights, strict=True)
    accumulator = None
    for values, weight in weighted_predictions:
        if accumulator is None:
            accumulator = PredictionAccumulator(rule, *values.shape, is_classification=is_classification)
        accumulator.add_predictions(values, weight)
    if accumulator is None:
        raise ValueError("predictions is empty, so there is nothing to combine.")
    return accumulator.compute_result()

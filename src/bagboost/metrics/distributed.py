"""Exact partial sums from which metrics are computed on partitioned rows."""

from typing import NamedTuple

import numpy as np

from bagboost.engine.parallel.collective import (
    Collective,
    Partitioned,
    compute_maximum,
    get_item,
    get_length,
    partition_op,
    sum_results,
)
from bagboost.engine.parallel.exact_reductions import compute_exact_sums, sum_by_code
from bagboost.metrics.statistics import MIN_PROBABILITY

_MANTISSA_BITS = 52


class EvaluatedRows(NamedTuple):
    """The rows of one partition that have a prediction."""

    y: np.ndarray  # [1 or output, row]
    predictions: np.ndarray  # [class or output, row]
    weights: np.ndarray  # at most 1


_Y_FIELD = EvaluatedRows._fields.index("y")
_WEIGHTS_FIELD = EvaluatedRows._fields.index("weights")


class PartitionedPredictions:
    """Weighted statistics of the rows whose prediction is not NaN, independent of their partitioning.

    `y` is [target, row] and `predictions` is [row, class or output].
    """

    def __init__(
        self,
        collective: Collective,
        y: Partitioned[np.ndarray],
        predictions: Partitioned[np.ndarray],
        weights: Partitioned[np.ndarray] | None,
    ) -> None:
        max_weight = 1.0 if weights is None else collective.reduce_max(compute_maximum, weights)[0]
        self.collective = collective
        self.handle: Partitioned[EvaluatedRows] = collective.map(
            select_evaluated_rows, y, predictions, weights, max_weight
        )
        self._weights = collective.map(get_item, self.handle, _WEIGHTS_FIELD)
        self.n_rows = int(collective.reduce_sum(get_length, self._weights))
        self._total_weight = compute_exact_sums(collective, self._weights)[0]

    def compute_means(self, values: Partitioned[np.ndarray]) -> np.ndarray:
        """Return the weighted means of `values` [..., row]."""
        terms = self.collective.map(apply_normalized_weights, values, self._weights, self._total_weight)
        return compute_exact_sums(self.collective, terms)

    def compute_target_means(self) -> np.ndarray:
        """Return the weighted mean of each target."""
        return self.compute_means(self.collective.map(get_item, self.handle, _Y_FIELD))

    def compute_class_frequencies(self, n_classes: int) -> np.ndarray:
        """Return each class's fraction of the total weight."""
        class_codes = self.collective.map(get_evaluated_targets, self.handle, 0)
        return sum_by_code(self.collective, class_codes, self._weights, n_classes) / self._total_weight

    def compute_target_quantiles(self, quantiles: tuple[float, ...]) -> np.ndarray:
        """Return the weighted quantile `quantiles[output]` of the target of each output."""
        collective = self.collective
        # Integer weights make the ranks exact. This scale keeps their total within a float64 mantissa.
        scale = 2.0 ** (_MANTISSA_BITS - collective.n_rows.bit_length())
        counts = collective.map(quantize_weights, self._weights, scale)
        ranks = np.ceil(collective.reduce_sum(sum_counts, counts) * np.array(quantiles)).astype(np.int64) - 1
        values = []
        for output, rank in enumerate(ranks):
            targets = collective.map(get_evaluated_targets, self.handle, output)
            values.append(collective.select_order_statistics(targets, [rank], counts))
        return np.concatenate(values)


@partition_op
def select_evaluated_rows(
    y: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None, max_weight: float
) -> EvaluatedRows:
    has_prediction = ~np.isnan(predictions[:, 0])
    rows = slice(None) if has_prediction.all() else has_prediction
    relative_weights = np.ones(len(has_prediction)) if weights is None else weights / max_weight
    return EvaluatedRows(y[:, rows], predictions[rows].T, relative_weights[rows])


@partition_op
def get_evaluated_targets(rows: EvaluatedRows, output: int) -> np.ndarray:
    """Return the target of `output`. Several quantile outputs share one target."""
    return rows.y[output % len(rows.y)]


@partition_op
def apply_normalized_weights(values: np.ndarray, weights: np.ndarray, total_weight: float) -> np.ndarray:
    return values * (weights / total_weight)


@partition_op
def quantize_weights(weights: np.ndarray, scale: float) -> np.ndarray:
    return np.ceil(weights * scale).astype(np.int64)


@partition_op
def sum_counts(counts: np.ndarray) -> int:
    return int(counts.sum())


@partition_op
def compute_evaluated_losses(
    rows: EvaluatedRows, constant: np.ndarray | None, quantiles: tuple[float, ...]
) -> np.ndarray:
    """Return each row's pinball loss, or its log loss if `quantiles` is empty."""
    predictions = rows.predictions if constant is None else np.broadcast_to(constant, rows.predictions.shape)
    if not quantiles:
        true_class_probabilities = np.take_along_axis(predictions, rows.y, 0)[0]
        return -np.log(np.maximum(true_class_probabilities, MIN_PROBABILITY))
    output_losses = (
        residuals * (quantile - (residuals < 0))
        for residuals, quantile in zip(rows.y - predictions, quantiles, strict=True)
    )
    return sum_results(output_losses) / len(quantiles)


@partition_op
def compute_half_errors(rows: EvaluatedRows, constant: np.ndarray | None) -> np.ndarray:
    predictions = rows.predictions if constant is None else constant
    return predictions / 2 - rows.y / 2


@partition_op
def compute_mean_squares(errors: np.ndarray, scale: float) -> np.ndarray:
    """Return each row's mean over the outputs of `(errors / scale) ** 2`."""
    return sum_results(np.square(output_errors / scale) for output_errors in errors) / len(errors)

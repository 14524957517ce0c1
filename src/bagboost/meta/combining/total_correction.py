"""Keep the total of AutoEnsemble's predictions unbiased, and its estimators free of corrupt targets."""

from dataclasses import replace

import numpy as np

from bagboost.data.dataset import Dataset
from bagboost.data.schema.lazy_inputs import LazyInputs
from bagboost.data.target_outliers import find_target_inliers
from bagboost.data.target_scaling import to_output_major
from bagboost.engine.parallel.collective import PartitionedMatrix
from bagboost.meta.aggregation.aggregators import LinearAggregator
from bagboost.meta.aggregation.combined_model import CombinedModel
from bagboost.meta.combining.trainer import CombinerResult
from bagboost.metrics import Metric, compute_weighted_mean
from bagboost.training.boosting.intercept_correction import MIN_RELATIVE_MEAN, TOTAL_TOLERANCE


def correct_total(model: CombinedModel, dataset: Dataset, inputs: LazyInputs) -> CombinedModel:
    """Return the weighted vote `model`, changed so that its predictions add up to the targets."""
    predictions = model.predict_values(inputs)[:, 0]
    observed = compute_weighted_mean(dataset.y, dataset.weights)
    predicted = compute_weighted_mean(predictions, dataset.weights)
    magnitude = max(
        abs(observed), MIN_RELATIVE_MEAN * compute_weighted_mean(np.abs(dataset.y), dataset.weights)
    )
    if not abs(observed - predicted) > TOTAL_TOLERANCE * magnitude:
        return model
    slopes = model.aggregator.weights / model.aggregator.weights.sum()
    intercepts = np.zeros(1)
    if predictions.min() >= 0 and min(observed, predicted) > 0:  # a factor keeps the predictions positive
        slopes *= observed / predicted
    else:
        intercepts += observed - predicted
    return replace(model, aggregator=LinearAggregator(slopes, intercepts, has_classes=False))


def find_inlier_rows(dataset: Dataset, inputs: LazyInputs) -> np.ndarray | None:
    """Return the mask of the rows whose target is not corrupt; None if that is all rows."""
    if dataset.n_classes:
        return None
    encoded = dataset.with_features(PartitionedMatrix.from_matrix(inputs.matrix))
    return find_target_inliers(encoded, to_output_major(dataset.y), n_targets=1)


def score_isolated_rows(
    result: CombinerResult, dataset: Dataset, inputs: LazyInputs, is_inlier: np.ndarray, metric: Metric
) -> CombinerResult:
    """Add the other rows of `dataset` to the held-out evaluation of a model of the rows in `is_inlier`."""
    assert result.evaluation is not None
    source_rows = np.arange(dataset.n_rows) if dataset.source_indices is None else dataset.source_indices
    isolated_rows = np.flatnonzero(~is_inlier)
    predictions = result.evaluation.predictions.copy()
    predictions[source_rows[isolated_rows]] = result.model.predict_values(inputs.take(isolated_rows))[:, 0]
    score = metric.evaluate(dataset.y, predictions[source_rows], 0, dataset.weights)
    return replace(result, evaluation=replace(result.evaluation, predictions=predictions, score=score))

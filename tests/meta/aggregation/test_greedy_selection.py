import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.combiners import make_prediction_library

from bagboost.meta.aggregation.greedy_selection import (
    compute_bagged_weights,
    compute_greedy_order,
    compute_greedy_weights,
)
from bagboost.metrics import ACCURACY, BALANCED_ACCURACY, BRIER, LOG_LOSS, MAE, RMSE, ROC_AUC

METRICS_WITH_CLASS_COUNTS = st.sampled_from(
    [(LOG_LOSS, 3), (BRIER, 3), (ACCURACY, 3), (BALANCED_ACCURACY, 3), (ROC_AUC, 3), (RMSE, 0), (MAE, 0)]
)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(METRICS_WITH_CLASS_COUNTS, st.integers(0, 1000), st.booleans())
def test_each_step_matches_exhaustive_search(metric_with_class_count, seed, replace):
    metric, n_classes = metric_with_class_count
    predictions, y, weights = make_prediction_library(n_classes, seed)
    order = compute_greedy_order(predictions, y, weights, metric, 6, replace=replace)[0].tolist()
    for step, selected_index in enumerate(order):
        losses = {
            index: metric.compute_loss(
                y, predictions[[*order[:step], index]].sum(axis=0) / (step + 1), weights
            )
            for index in range(6)
            if replace or index not in order[:step]
        }
        assert losses[selected_index] <= min(losses.values()) + 1e-6


@settings(derandomize=True, deadline=None, max_examples=40)
@given(METRICS_WITH_CLASS_COUNTS, st.integers(0, 1000))
def test_weighted_mean_is_no_worse_than_best_estimator(metric_with_class_count, seed):
    metric, n_classes = metric_with_class_count
    predictions, y, weights = make_prediction_library(n_classes, seed)
    mean = np.tensordot(compute_greedy_weights(predictions, y, weights, metric, 10), predictions, 1)
    best_loss = min(metric.compute_loss(y, values, weights) for values in predictions)
    assert metric.compute_loss(y, mean, weights) <= best_loss + 1e-6


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_canceling_errors_are_found_at_any_scale(scale):
    y = np.arange(7.0)
    predictions = np.array([y + 0.5, y - 1, y + 3])[..., None]
    weights = compute_greedy_weights(predictions * scale, y * scale, None, RMSE, 3)
    np.testing.assert_allclose(weights, [2 / 3, 1 / 3, 0])


def test_bagging_reduces_overfitting():
    predictions, y, _ = make_prediction_library(0, seed=0, n_estimators=100, n_rows=2030)
    arguments = (predictions[:, :30], y[:30], None, RMSE, 50)
    bagged_weights = compute_bagged_weights(*arguments, n_bags=20, seed=0)
    assert bagged_weights.sum() == pytest.approx(1)
    bagged_loss, unbagged_loss = (
        RMSE.compute_loss(y[30:], np.tensordot(weights, predictions[:, 30:], 1))
        for weights in (bagged_weights, compute_greedy_weights(*arguments))
    )
    assert bagged_loss < unbagged_loss

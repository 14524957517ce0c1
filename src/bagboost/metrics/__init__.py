"""Evaluation metrics.

To add a metric, subclass `Metric` in a new module, pass an instance to `register_metric`, and import the
module here. Its `name` is then a valid value of every `metric` parameter.
"""

from bagboost.metrics.base import HeldOutScore, Metric
from bagboost.metrics.classification import ACCURACY, BALANCED_ACCURACY, BRIER, LOG_LOSS, ROC_AUC
from bagboost.metrics.deviance import TweedieDeviance, get_deviance
from bagboost.metrics.registry import get_default_metric, get_metric, list_metric_names, register_metric
from bagboost.metrics.regression import MAE, RMSE, SQUARED_ERROR, PinballLoss
from bagboost.metrics.statistics import (
    MIN_PROBABILITY,
    compute_baseline_predictions,
    compute_mean_and_standard_error,
    compute_residuals,
    compute_weighted_mean,
)

__all__ = [
    "ACCURACY",
    "BALANCED_ACCURACY",
    "BRIER",
    "LOG_LOSS",
    "MAE",
    "MIN_PROBABILITY",
    "RMSE",
    "ROC_AUC",
    "SQUARED_ERROR",
    "HeldOutScore",
    "Metric",
    "PinballLoss",
    "TweedieDeviance",
    "compute_baseline_predictions",
    "compute_mean_and_standard_error",
    "compute_residuals",
    "compute_weighted_mean",
    "get_default_metric",
    "get_deviance",
    "get_metric",
    "list_metric_names",
    "register_metric",
]

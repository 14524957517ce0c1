"""The scores that diagnostics report for a model, beside those of a constant baseline."""

import numpy as np
from sklearn.base import is_classifier

from bagboost.diagnostics.estimator_access import get_decision_threshold
from bagboost.metrics import (
    ACCURACY,
    BRIER,
    LOG_LOSS,
    RMSE,
    ROC_AUC,
    SQUARED_ERROR,
    HeldOutScore,
    Metric,
    PinballLoss,
    compute_weighted_mean,
)
from bagboost.metrics.deviance import DEFAULT_TWEEDIE_POWER, get_deviance
from bagboost.typing import EstimatorLike

ScoresByMetric = dict[str, tuple[float, float]]  # the model's score and the baseline's, by label

MEDIAN_PINBALL_LOSS = PinballLoss((0.5,))  # half the mean absolute error

_CHANCE_AUC = 0.5


def get_quantiles(model: EstimatorLike) -> np.ndarray | None:
    """Return the quantiles that an estimator of any library predicts; None without `loss="quantile"`."""
    if getattr(model, "loss", None) != "quantile":
        return None
    quantile = getattr(model, "quantile", None)
    return np.atleast_1d(0.5 if quantile is None else quantile)


def get_main_metric(model: EstimatorLike) -> Metric:
    """Return the pinball loss or the deviance that `model` minimizes, otherwise the log loss or the RMSE."""
    quantiles = get_quantiles(model)
    if quantiles is not None:
        return PinballLoss(tuple(quantiles.tolist()))
    if is_classifier(model):
        return LOG_LOSS
    tweedie_power = getattr(model, "tweedie_power", DEFAULT_TWEEDIE_POWER)
    return get_deviance(getattr(model, "loss", None), tweedie_power) or RMSE


def select_comparison_metric(model: EstimatorLike) -> Metric:
    """Return the loss by which diagnostics compare predictions row by row.

    For probabilities it is the Brier score, because the log loss of a single row is unbounded.
    """
    if is_classifier(model):
        return BRIER if hasattr(model, "predict_proba") else ACCURACY
    if getattr(model, "loss", None) == "absolute_error":
        return MEDIAN_PINBALL_LOSS
    main_metric = get_main_metric(model)
    return SQUARED_ERROR if main_metric is RMSE else main_metric


def compute_main_score(
    model: EstimatorLike, y: np.ndarray, predictions: np.ndarray, weights: np.ndarray
) -> HeldOutScore:
    """Return `get_main_metric` of probabilities against class codes, or of values against values."""
    n_classes = predictions.shape[1] if is_classifier(model) else 0
    return get_main_metric(model).evaluate(y, predictions, n_classes, weights)


def compute_all_scores(
    model: EstimatorLike,
    y: np.ndarray,
    predicted: np.ndarray,
    weights: np.ndarray,
    probabilities: np.ndarray | None = None,
    positive: int | None = None,
) -> ScoresByMetric:
    """Return every score that applies. For a classifier, `y`, `predicted` and `positive` are class codes."""
    if not is_classifier(model):
        return _compute_regression_scores(model, y, predicted, weights)
    scores = {}
    if probabilities is not None:
        log_loss = compute_main_score(model, y, probabilities, weights)
        scores[log_loss.metric] = (log_loss.value, log_loss.baseline)
    # `predicted` follows the decision threshold, so this is not the `ACCURACY` of the probabilities.
    accuracy = float(compute_weighted_mean(y == predicted, weights))
    class_totals = np.bincount(y, weights)
    scores["accuracy"] = (accuracy, class_totals.max() / class_totals.sum())
    if probabilities is not None and probabilities.shape[1] == len(class_totals) == 2 and class_totals.all():
        scores["AUC"] = (ROC_AUC.compute_score(y, probabilities, weights), _CHANCE_AUC)
    if positive is not None:
        scores |= _compute_positive_class_scores(
            model, positive, y == positive, predicted == positive, weights
        )
    return scores


def _compute_regression_scores(
    model: EstimatorLike, y: np.ndarray, predictions: np.ndarray, weights: np.ndarray
) -> ScoresByMetric:
    main_score = compute_main_score(model, y, predictions, weights)
    scores = {main_score.metric: (main_score.value, main_score.baseline)}
    if get_quantiles(model) is not None:
        return scores
    rmse = main_score if main_score.metric == RMSE.label else RMSE.evaluate(y, predictions, 0, weights)
    scores[rmse.metric] = (rmse.value, rmse.baseline)
    # The baseline of the pinball loss is the median, which minimizes the absolute error.
    half_mae = MEDIAN_PINBALL_LOSS.evaluate(y, predictions.reshape(-1, 1), weights=weights)
    scores["MAE"] = (2 * half_mae.value, 2 * half_mae.baseline)
    if rmse.baseline > 0:
        scores["R2"] = (1 - (rmse.value / rmse.baseline) ** 2, 0.0)
    return scores


def _compute_positive_class_scores(
    model: EstimatorLike,
    positive: int,
    is_positive: np.ndarray,
    is_predicted_positive: np.ndarray,
    weights: np.ndarray,
) -> ScoresByMetric:
    """Return the recall and precision where they are defined, and the cost if the model has error costs."""
    scores = {}
    prevalence = float(compute_weighted_mean(is_positive, weights))
    true_positive_weight = weights @ (is_positive & is_predicted_positive)
    if positive_weight := weights @ is_positive:
        scores["recall"] = (true_positive_weight / positive_weight, np.nan)
    if predicted_positive_weight := weights @ is_predicted_positive:
        scores["precision"] = (true_positive_weight / predicted_positive_weight, prevalence)
    decision = get_decision_threshold(model)
    if decision and decision.fn and decision.fp is not None and decision.positive == positive:
        cost = float(
            compute_weighted_mean(decision.compute_costs(is_positive, is_predicted_positive), weights)
        )
        scores["cost per row"] = (cost, min(prevalence * decision.fn, (1 - prevalence) * decision.fp))
    return scores

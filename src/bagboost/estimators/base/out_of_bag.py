"""The checks and fitted attributes of `oob_score=True`, shared by forests and bagging."""

import numpy as np

from bagboost.data.dataset import Dataset
from bagboost.data.fingerprint.matching import RowMatch, get_training_targets, has_fingerprint
from bagboost.data.task import Task
from bagboost.estimators.base.estimator import BaseEnsemble
from bagboost.estimators.base.multi_label import find_most_probable_codes
from bagboost.metrics import RMSE, compute_weighted_mean, get_default_metric

_OOB_ATTRIBUTES = ("held_out_predictions_", "held_out_score_", "oob_counts_", "oob_score_")


def check_out_of_bag(dataset: Dataset, has_oob_rows: bool, requirement: str = "bootstrap=True") -> None:
    """Reject `oob_score=True` where it would give no score, or an optimistically biased one."""
    if not has_oob_rows:
        raise ValueError(f"oob_score needs {requirement}: without it, no row is out of bag.")
    if dataset.time is not None:
        raise ValueError(
            "oob_score=True cannot be combined with time: base estimators would be evaluated on rows earlier "
            "than their training rows. Set oob_score=False and hold out the newest rows."
        )


def check_same_rows(earlier: BaseEnsemble, dataset: Dataset) -> None:
    """Reject a warm start whose rows are not those of the out-of-bag predictions of `earlier`."""
    if len(earlier.__dict__.get("oob_counts_", ())) != dataset.n_rows or not _has_same_rows(earlier, dataset):
        raise ValueError(
            "warm_start with oob_score needs oob_score=True and the same rows, in the same order, in every "
            "fit. Pass the earlier X and y, or set oob_score=False or warm_start=False."
        )


def _has_same_rows(earlier: BaseEnsemble, dataset: Dataset) -> bool:
    if has_fingerprint(earlier):
        return earlier.match_training_rows(dataset.X, dataset.y) is RowMatch.SAME_ORDER
    # A model from an older file has only its targets, or their checksum.
    targets = get_training_targets(earlier)
    if targets is None:
        has_dropped_rows = dataset.source_indices is not None  # the checksum includes the rows of weight 0
        return has_dropped_rows or earlier.match_training_rows(dataset.X, dataset.y).is_seen
    if dataset.source_indices is not None and len(targets) == dataset.n_source_rows:
        targets = targets[dataset.source_indices]
    return np.array_equal(targets.ravel(), dataset.y.ravel())


def store_oob_results(
    estimator: BaseEnsemble, dataset: Dataset, predictions: np.ndarray, counts: np.ndarray
) -> None:
    """Set the out-of-bag attributes of `estimator`.

    `predictions` is [row, class or output]. It combines `counts` base estimators, and is NaN where that is 0.
    """
    if dataset.task is Task.REGRESSION:
        oob_score = _compute_mean_r2(dataset.y.reshape(predictions.shape), predictions, dataset.weights)
    elif dataset.task is Task.MULTI_LABEL:
        classes = estimator.__dict__["classes_"]
        is_equal = find_most_probable_codes(predictions, classes) == find_most_probable_codes(
            dataset.y, classes
        )
        oob_score = _compute_accuracy(is_equal.all(axis=1), counts, dataset.weights)
    else:
        oob_score = _compute_accuracy(predictions.argmax(axis=1) == dataset.y, counts, dataset.weights)
    metric = get_default_metric(dataset.task)
    row_shape = (dataset.n_classes,) if dataset.task.has_class_codes else dataset.y.shape[1:]
    estimator.__dict__.update(
        oob_counts_=counts,
        held_out_score_=metric.evaluate(dataset.y, predictions, dataset.n_classes, dataset.weights),
        oob_score_=oob_score,
        held_out_predictions_=dataset.expand_to_source_rows(predictions.reshape(dataset.n_rows, *row_shape)),
    )


def delete_oob_results(estimator: BaseEnsemble) -> None:
    """Delete the attributes that `store_oob_results` set, if there are any."""
    for name in _OOB_ATTRIBUTES:
        estimator.__dict__.pop(name, None)


def _compute_accuracy(is_correct: np.ndarray, counts: np.ndarray, weights: np.ndarray | None) -> float:
    """Return the accuracy over the rows that have an out-of-bag prediction."""
    is_predicted = counts > 0
    if not is_predicted.any():
        return np.nan
    weights = None if weights is None else weights[is_predicted]
    return float(compute_weighted_mean(is_correct[is_predicted], weights))


def _compute_mean_r2(y: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None) -> float:
    """Return the mean R² of the outputs. `y` and `predictions` are [row, output]."""
    r2_scores = []
    for output_targets, output_predictions in zip(y.T, predictions.T, strict=True):
        rmse = RMSE.evaluate(output_targets, output_predictions, 0, weights)
        r2_scores.append(1 - (rmse.value / rmse.baseline) ** 2 if rmse.baseline > 0 else np.nan)
    return float(np.mean(r2_scores))

"""The predictions of an ensemble's base estimators, for this library's ensembles and scikit-learn's."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn import ensemble as sklearn_ensemble

from bagboost.data.containers.adapters import take_rows
from bagboost.diagnostics.estimator_access import get_final_step, suppress_warnings, transform_for_final_step
from bagboost.diagnostics.evaluation_context import EvaluationContext
from bagboost.diagnostics.sampling import subsample_rows
from bagboost.meta.base_learners.fitted_estimator import FittedEstimator
from bagboost.typing import EstimatorLike, TableLike

# The row limit is divided by the number of blocks of classes, which bounds the size of the predictions.
_MAX_ROWS = 5000
_CLASSES_PER_BLOCK = 5

# The base estimators of these classifiers are fitted on class codes instead of labels.
_LABEL_ENCODING_CLASSIFIERS = (
    sklearn_ensemble.RandomForestClassifier,
    sklearn_ensemble.ExtraTreesClassifier,
    sklearn_ensemble.BaggingClassifier,
    sklearn_ensemble.VotingClassifier,
)
_SKLEARN_ENSEMBLES = (
    *_LABEL_ENCODING_CLASSIFIERS,
    sklearn_ensemble.AdaBoostClassifier,
    sklearn_ensemble.RandomForestRegressor,
    sklearn_ensemble.ExtraTreesRegressor,
    sklearn_ensemble.BaggingRegressor,
    sklearn_ensemble.VotingRegressor,
    sklearn_ensemble.AdaBoostRegressor,
)


class EnsemblePredictions(NamedTuple):
    """The predictions of one ensemble and of its base estimators for held-out rows."""

    rows: np.ndarray
    by_estimator: np.ndarray  # [estimator, row, class or output]
    combined: np.ndarray  # [row, class or output]


def compute_ensemble_predictions(context: EvaluationContext) -> EnsemblePredictions:
    """Predict with the context's first predictor only: different copies have different base estimators."""
    ensemble, rows = context.get_first_predictor()
    rows = subsample_rows(rows, _MAX_ROWS // max(1, context.n_classes // _CLASSES_PER_BLOCK))
    by_estimator = predict_by_estimator(ensemble, take_rows(context.dataset.X, rows))
    return EnsemblePredictions(rows, by_estimator, context.predict(ensemble, rows))


def count_base_estimators(estimator: EstimatorLike) -> int:
    """Count the base estimators that each predict the target; 0 for a single or gradient-boosted model."""
    estimator = get_final_step(estimator)
    if hasattr(estimator, "member_predictions"):
        for attribute in ("member_weights_", "estimators_", "trees_"):
            values = getattr(estimator, attribute, None)
            if values is not None:
                return len(values)
    return len(estimator.estimators_) if isinstance(estimator, _SKLEARN_ENSEMBLES) else 0


def predict_by_estimator(ensemble: FittedEstimator, X: TableLike) -> np.ndarray:
    """Return the base estimators' predictions as [estimator, row, class or output]."""
    estimator = get_final_step(ensemble.estimator)
    if count_base_estimators(estimator) == 0:
        raise ValueError(
            f"This {type(estimator).__name__} has no members that each predict the target; pass a fitted "
            "forest, bagging or voting ensemble."
        )
    with suppress_warnings():
        X = transform_for_final_step(ensemble.estimator, X)
        if isinstance(estimator, _SKLEARN_ENSEMBLES):
            predictions = _predict_by_sklearn_estimator(estimator, X)
        else:
            predictions = estimator.member_predictions(X)
    return align_classes(ensemble, predictions)


def align_classes(ensemble: FittedEstimator, predictions: np.ndarray) -> np.ndarray:
    """Expand the last axis from the classes that `ensemble` was fitted on to all classes, with zeros."""
    if ensemble.classes is None:
        return predictions
    aligned = np.zeros((*predictions.shape[:-1], ensemble.n_classes))
    aligned[..., ensemble.classes] = predictions
    return aligned


def _predict_by_sklearn_estimator(ensemble: EstimatorLike, X: TableLike) -> np.ndarray:
    classes = getattr(ensemble, "classes_", None)
    if isinstance(ensemble, _LABEL_ENCODING_CLASSIFIERS):
        classes = np.arange(len(ensemble.classes_))
    column_subsets = getattr(ensemble, "estimators_features_", [None] * len(ensemble.estimators_))
    predictions = []
    for index, (estimator, columns) in enumerate(zip(ensemble.estimators_, column_subsets, strict=True)):
        fitted = replace(FittedEstimator.from_prefit(str(index), estimator, classes), columns=columns)
        predictions.append(fitted.predict(X))
    return np.array(predictions)

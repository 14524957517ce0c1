"""What a fitted base estimator knows of its training rows: which they were, and held-out predictions."""

import numpy as np
from sklearn.base import clone

from bagboost.data.fingerprint.matching import RowMatch, match_training_rows
from bagboost.meta.base_learners.cloning import make_clonable
from bagboost.meta.base_learners.fitted_estimator import FittedEstimator
from bagboost.meta.model_selection.estimator_checks import is_builtin
from bagboost.typing import EstimatorLike, TableLike

_STORED_PREDICTION_ATTRIBUTES = ("held_out_predictions_", "oob_decision_function_", "oob_prediction_")
_UNKNOWN_CLASS_CODE = -1


def match_estimator_rows(
    fitted: FittedEstimator, X: TableLike, y: np.ndarray, weights: np.ndarray | None = None
) -> RowMatch:
    """Compare rows with a base estimator's training rows. `y` holds the ensemble's class codes or targets."""
    if fitted.classes is not None:
        estimator_codes = np.full(fitted.n_classes, _UNKNOWN_CLASS_CODE, np.int32)
        estimator_codes[fitted.classes] = np.arange(len(fitted.classes))
        y = estimator_codes[y]
    return match_training_rows(fitted.estimator, X, y, weights)


def get_stored_oof_predictions(fitted: FittedEstimator, n_rows: int) -> np.ndarray | None:
    """Return the estimator's out-of-fold or out-of-bag predictions for its `n_rows` training rows, or None.

    They are [row, class or output] over the ensemble's classes, with NaN for a row that was never held out.
    """
    attributes = (getattr(fitted.estimator, name, None) for name in _STORED_PREDICTION_ATTRIBUTES)
    stored = next((value for value in attributes if value is not None), None)
    if stored is None or len(stored) != n_rows:
        return None
    predictions = np.array(stored, np.float64).reshape(n_rows, -1)
    if not is_builtin(fitted.estimator):
        # scikit-learn stores zeros for a row that was in every bootstrap sample.
        predictions[~predictions.any(axis=1)] = np.nan
    if fitted.classes is None:
        return predictions
    aligned = np.zeros((n_rows, fitted.n_classes))
    aligned[:, fitted.classes] = predictions
    aligned[np.isnan(predictions[:, 0])] = np.nan
    return aligned


def with_oob_score(estimator: EstimatorLike, oob_score: bool) -> EstimatorLike:
    """Return a bootstrapping `estimator` with `oob_score` set, which does not change its model.

    Any other estimator is returned as it is.
    """
    has_other_value = getattr(estimator, "oob_score", None) is (not oob_score)
    if has_other_value and getattr(estimator, "bootstrap", False):
        return clone(make_clonable(estimator)).set_params(oob_score=oob_score)
    return estimator

"""Comparison of an imported model with the predictions of the original."""

import warnings
from collections.abc import Callable

import numpy as np

from bagboost.exceptions import UnsupportedModelError
from bagboost.persistence.importers.parsed_model import ExternalModel, ParsedModel
from bagboost.persistence.importers.probe_rows import N_RANDOM_ROWS, generate_probe_rows
from bagboost.persistence.importers.probe_tables import build_original_input, decode_categories
from bagboost.typing import ArrayLike, EstimatorLike, TableLike

_LINK_ROUNDING_STEPS = 16  # allowance for rounding in the initial score and the link function
_MIN_EPSILON = 1e-13


def verify_import(original: ExternalModel, imported: EstimatorLike, parsed: ParsedModel) -> None:
    """Raise `UnsupportedModelError` unless `imported` predicts like `original` on generated rows."""
    rows = generate_probe_rows(parsed)
    table = decode_categories(rows, parsed.columns)
    predict_booster = parsed.interface.predict_booster
    predict_values = predict_booster or (original.predict_proba if parsed.is_classifier else original.predict)
    # Unseen categories and extreme values are intentional, so warnings about them are not for the caller.
    with warnings.catch_warnings(action="ignore"):
        features = imported.prepare_features(table)
        actual = imported.model_.predict_values(features)
        tolerance = _compute_tolerance(parsed, imported.model_.predict_raw(features))
        expected = _call_original(predict_values, build_original_input(rows, table, parsed))
        _check_values(expected.reshape(len(rows), -1), actual, tolerance, parsed)
        if parsed.is_classifier and predict_booster is None:
            sample = slice(N_RANDOM_ROWS)
            labels = _call_original(
                original.predict, build_original_input(rows[sample], table[sample], parsed)
            )
            _check_labels(labels, imported.classes_, actual[sample], tolerance)


def _call_original(predict: Callable[[TableLike], ArrayLike], X: TableLike) -> np.ndarray:
    try:
        return np.asarray(predict(X))
    except Exception as error:  # each library has its own exception types
        raise UnsupportedModelError(
            f"the import cannot be verified, because predicting generated rows raised {error!r}"
        ) from error


def _compute_tolerance(parsed: ParsedModel, raw_scores: np.ndarray) -> float:
    """Bound the rounding error of a raw score: one rounding of the running sum for each tree."""
    epsilon = max(float(np.finfo(parsed.interface.score_dtype).eps), _MIN_EPSILON)
    magnitudes = np.abs(np.append(raw_scores, parsed.init_score))
    # A link function rounds relative to its output, however small the raw score is.
    min_magnitude = 0.0 if parsed.link in ("identity", "sorted") else 1.0
    max_magnitude = magnitudes.max(where=np.isfinite(magnitudes), initial=min_magnitude)
    return (len(parsed.trees) + _LINK_ROUNDING_STEPS) * epsilon * float(max_magnitude)


def _check_values(expected: np.ndarray, actual: np.ndarray, tolerance: float, parsed: ParsedModel) -> None:
    """Compare probabilities or values, as [row, output]. `tolerance` bounds the error of a raw score."""
    if parsed.link == "logistic" and expected.shape[1] == 1:
        actual = actual[:, 1:]  # a binary Booster returns the probability of class 1 only
    if expected.shape != actual.shape:
        raise UnsupportedModelError(
            f"it predicts {expected.shape[1]} value(s) per row, but its trees give {actual.shape[1]}"
        )
    score_dtype = parsed.interface.score_dtype
    rounded = actual.astype(score_dtype)
    if parsed.link == "exp":  # an absolute error of the raw score is a relative error of the value
        is_close = np.isclose(rounded, expected, rtol=tolerance, atol=np.finfo(score_dtype).tiny)
    else:
        is_close = np.isclose(rounded, expected, rtol=0, atol=tolerance)
    _check_matches(np.asarray(is_close.all(axis=1)), expected, actual)


def _check_labels(
    expected: np.ndarray, classes: np.ndarray, probabilities: np.ndarray, tolerance: float
) -> None:
    """Reject a `predict` that does not return the most probable class. Ties can go either way."""
    if expected.ndim > 1:  # XGBoost returns indicator columns for a softmax of two classes
        return
    is_most_probable = probabilities >= probabilities.max(axis=1, keepdims=True) - 2 * tolerance
    is_match = (is_most_probable & (expected[:, None] == classes)).any(axis=1)
    _check_matches(is_match, expected, classes[probabilities.argmax(axis=1)])


def _check_matches(is_match: np.ndarray, expected: np.ndarray, actual: np.ndarray) -> None:
    if is_match.all():
        return
    index = int(np.argmin(is_match))
    raise UnsupportedModelError(
        f"its trees, as imported, do not give its predictions on {np.sum(~is_match):,} of {len(is_match):,} "
        f"generated rows (for one row, {actual[index]} instead of {expected[index]}). A prediction "
        "parameter, an overridden method or an unsupported library version can cause this; remove it, or "
        "predict with the original model"
    )

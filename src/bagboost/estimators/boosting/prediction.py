"""Conversions of a booster's raw scores that the boosting classifiers share."""

import numpy as np

from bagboost.models.booster import Booster


def to_decision_scores(raw_scores: np.ndarray) -> np.ndarray:
    """Return `raw_scores[row, output]` in the shape of scikit-learn's `decision_function`."""
    return raw_scores[:, 0] if raw_scores.shape[1] == 1 else raw_scores


def predict_class_code(booster: Booster, row_features: np.ndarray) -> int:
    """Return the most probable class of one row. It has the highest score, so the link is skipped."""
    raw_scores = booster.predict_raw_row(row_features)
    return int(raw_scores.item() > 0 if booster.link == "logistic" else raw_scores.argmax())

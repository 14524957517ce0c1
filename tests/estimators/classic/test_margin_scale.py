"""Temperature scaling of the boosters' margins."""

import numpy as np
import pytest
from sklearn.datasets import make_hastie_10_2

import bagboost as bb

X_TRAIN, Y_TRAIN = make_hastie_10_2(200, random_state=0)
X_TEST, _ = make_hastie_10_2(500, random_state=1)


@pytest.fixture(scope="module")
def unscaled_model():
    return bb.AdaBoostClassifier(margin_scale=1, random_state=0).fit(X_TRAIN, Y_TRAIN)


@pytest.fixture(scope="module")
def scaled_model():
    return bb.AdaBoostClassifier(margin_scale="auto", random_state=0).fit(X_TRAIN, Y_TRAIN)


def test_scale_one_gives_textbook_probabilities(unscaled_model):
    expected = 1 / (1 + np.exp(-2 * unscaled_model.decision_function(X_TEST)))
    np.testing.assert_allclose(unscaled_model.predict_proba(X_TEST)[:, 1], expected)


def test_auto_scale_changes_no_label(unscaled_model, scaled_model):
    assert scaled_model.margin_scale_ < 0.9
    np.testing.assert_array_equal(scaled_model.predict(X_TEST), unscaled_model.predict(X_TEST))


def test_staged_probabilities_are_scaled(scaled_model):
    *_, last_stage = scaled_model.staged_predict_proba(X_TEST)
    np.testing.assert_allclose(last_stage, scaled_model.predict_proba(X_TEST))

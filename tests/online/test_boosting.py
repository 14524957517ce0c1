"""Online boosting against its formulas."""

import numpy as np
import pytest
from support.streams import (
    make_gaussian_rows,
    record_training_rows,
)

from bagboost.online import (
    OnlineBoostingClassifier,
)
from bagboost.online.ensemble.reweighting import compute_vote_weights, update_rates


def test_constant_estimator_yields_adaboost_rates():
    y = np.random.default_rng(0).random(6000) < 0.2
    model = OnlineBoostingClassifier(None, 2)
    second_labels = record_training_rows(model, np.zeros((6000, 1)), y)[1][:, 1]
    assert np.sum(second_labels == 0) / np.sum(~y) == pytest.approx(1 / (2 * 0.8), rel=0.06)
    assert np.sum(second_labels == 1) / np.sum(y) == pytest.approx(1 / (2 * 0.2), rel=0.06)
    np.testing.assert_allclose(model.estimator_errors_, [0.2, 0.5], atol=0.02)


@pytest.mark.parametrize("is_csb2", [False, True])
def test_cost_sensitive_rates_follow_formulas(is_csb2):
    rng = np.random.default_rng(0)
    rates = rng.uniform(0.1, 3, 200)
    costs = rng.choice([0.3, 1], 200)
    is_wrong = rng.random(200) < 0.3
    is_wrong[0] = True
    error, weighted_error, weighted_accuracy = (
        np.cumsum(rates * x) / np.cumsum(rates) for x in (is_wrong, costs * is_wrong, costs * ~is_wrong)
    )
    with np.errstate(all="ignore"):
        if is_csb2:
            expected = rates * np.where(is_wrong, costs, error / (1 - error)) / (error + weighted_error)
        else:
            expected = costs * rates / (2 * np.where(is_wrong, weighted_error, weighted_accuracy))
    update_rates(np.zeros(4), is_csb2, rates, costs, np.zeros(200, np.int32), is_wrong.astype(np.int32))
    np.testing.assert_allclose(rates, expected)


def test_vote_weight_is_zero_unless_better_than_chance():
    weights = compute_vote_weights(np.array([3.0, 1, 0]), np.array([1.0, 3, 0]), 2)
    np.testing.assert_allclose(weights, [np.log(3), 0, 0])


@pytest.mark.parametrize("imbalance", ["adac2", "csb2", "rus", "smote"])
def test_imbalance_ratio_of_one_equals_oza_boosting(imbalance):
    X = make_gaussian_rows(3000)
    y = X[:, 0] * X[:, 1] > 0.5
    oza_model = OnlineBoostingClassifier(random_state=0).fit(X, y)
    variant_model = OnlineBoostingClassifier(imbalance=imbalance, imbalance_ratio=1, random_state=0).fit(X, y)
    np.testing.assert_allclose(variant_model.predict_proba(X), oza_model.predict_proba(X), atol=1e-9)

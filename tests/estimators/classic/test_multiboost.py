"""MultiBoost against its definition."""

import numpy as np
import pytest
from sklearn.datasets import make_hastie_10_2

import bagboost as bb

X, y = make_hastie_10_2(200, random_state=0)


def test_second_committee_starts_from_exponential_weights(recorded_weights):
    bb.MultiBoostClassifier(n_estimators=4, max_depth=1, random_state=0).fit(X, y)
    weights = recorded_weights[2]
    assert weights.std() / weights.mean() == pytest.approx(1, abs=0.2)


def test_one_committee_equals_adaboost():
    multiboost = bb.MultiBoostClassifier(n_estimators=9, n_committees=1, max_depth=1).fit(X, y)
    adaboost = bb.AdaBoostClassifier(n_estimators=9).fit(X, y)
    np.testing.assert_allclose(multiboost.member_weights_, adaboost.member_weights_)

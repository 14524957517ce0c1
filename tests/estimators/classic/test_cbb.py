"""Combined Bagging and Boosting against its definition and its two parents."""

import numpy as np
import pytest
from sklearn.datasets import load_wine, make_hastie_10_2
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier

import bagboost as bb
from bagboost.exceptions import NoBoostingWarning

X_WINE, Y_WINE = load_wine(return_X_y=True)
UNREDUCED_UNGATED = {"reducer": None, "max_error": None, "random_state": 0}


@pytest.mark.parametrize("estimator", [bb.DecisionTreeClassifier(max_depth=1), KNeighborsClassifier()])
def test_one_round_equals_bagging(estimator):
    X, y = make_hastie_10_2(300, random_state=0)
    y[X[:, 0] > 0] = 1
    cbb = bb.CBBClassifier(estimator, 8, n_rounds=1, **UNREDUCED_UNGATED).fit(X, y)
    bagging = bb.BaggingClassifier(estimator, 8, random_state=0).fit(X, y)
    np.testing.assert_allclose(cbb.predict_proba(X), bagging.predict_proba(X))


def test_one_chain_equals_samme():
    cbb = bb.CBBClassifier(
        n_estimators=1, n_rounds=6, max_depth=1, bootstrap=False, within_chain="alpha", **UNREDUCED_UNGATED
    )
    cbb.fit(X_WINE, Y_WINE)
    samme = bb.AdaBoostClassifier(n_estimators=6, max_depth=1, random_state=0).fit(X_WINE, Y_WINE)
    np.testing.assert_allclose(cbb.member_weights_, samme.member_weights_ / samme.member_weights_.sum())


def test_second_round_reweights_errors_within_bootstrap(recorded_weights):
    model = bb.CBBClassifier(n_estimators=1, max_depth=1, **UNREDUCED_UNGATED).fit(X_WINE, Y_WINE)
    first_weights, second_weights = recorded_weights
    is_wrong = model.member_predictions(X_WINE)[0].argmax(axis=1) != Y_WINE
    np.testing.assert_array_equal(first_weights > 0, second_weights > 0)
    assert second_weights[is_wrong].sum() == pytest.approx(2 / 3)


def test_perfect_first_rounds_warn_at_call_site():
    with pytest.warns(NoBoostingWarning) as records:
        bb.CBBClassifier(n_estimators=3, max_depth=None, random_state=0).fit(X_WINE, Y_WINE)
    assert records.pop(NoBoostingWarning).filename == __file__


def test_fit_fails_if_no_chain_is_admitted():
    with pytest.raises(ValueError, match="error gate"):
        bb.CBBClassifier(n_estimators=3, max_depth=1, max_error=0.001, random_state=0).fit(X_WINE, Y_WINE)


def test_default_reducer_keeps_only_informative_distinct_columns():
    X = np.random.default_rng(0).normal(size=(1000, 12))
    X[:, 2] = 2 * X[:, 0] + 1
    model = bb.CBBClassifier(n_estimators=3, random_state=0).fit(X, X[:, 0] * X[:, 1] > 0)
    selected_columns = set(model.selected_columns_)
    assert {0, 1} <= selected_columns
    assert 2 not in selected_columns
    assert len(selected_columns) < 11


def test_transformer_as_reducer():
    model = bb.CBBClassifier(
        n_estimators=9, reducer=PCA(5), rule="hard", oob_score=True, max_depth=2, random_state=0
    )
    assert model.fit(X_WINE, Y_WINE).oob_score_ > 0.7
    assert model.predict_one(X_WINE[0]) == 0

"""AdaBoost against its definition and scikit-learn."""

import numpy as np
import pytest
from sklearn import ensemble
from sklearn.datasets import load_wine, make_hastie_10_2
from sklearn.metrics import log_loss
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier
from support.tables import make_smooth_table

import bagboost as bb

WINE = load_wine(return_X_y=True)
HASTIE = make_hastie_10_2(200, random_state=0)
STUMPS = [None, DecisionTreeClassifier(max_depth=1)]


def test_textbook_example():
    X = np.arange(10.0)[:, None]
    y = list("+++---+++-")
    model = bb.AdaBoostClassifier(n_estimators=3, random_state=0).fit(X, y)
    assert model.trees_.nodes["threshold"][model.trees_.roots[:-1]].tolist() == [2.5, 8.5, 5.5]
    np.testing.assert_allclose(model.estimator_errors_, [3 / 10, 3 / 14, 2 / 11])
    np.testing.assert_allclose(model.alphas_, [0.423649, 0.649641, 0.752039], atol=1e-6)
    assert model.score(X, y) == 1


def test_exponential_loss_equals_product_of_normalizers():
    X, y = HASTIE
    model = bb.AdaBoostClassifier(n_estimators=30).fit(X, y)
    errors = model.estimator_errors_
    loss = np.exp(-y * model.decision_function(X)).mean()
    assert loss == pytest.approx(np.prod(2 * np.sqrt(errors * (1 - errors))))
    assert 1 - model.score(X, y) <= loss


@pytest.mark.parametrize(("X", "y"), [WINE, HASTIE])
@pytest.mark.parametrize("stump", STUMPS)
def test_samme_weights_match_sklearn(X, y, stump):
    model = bb.AdaBoostClassifier(stump, 12, max_depth=1).fit(X, y)
    reference = ensemble.AdaBoostClassifier(n_estimators=12, random_state=0).fit(X, y)
    np.testing.assert_allclose(model.estimator_weights_, reference.estimator_weights_, rtol=1e-9)


@pytest.mark.parametrize(("X", "y"), [WINE, HASTIE])
@pytest.mark.parametrize("stump", STUMPS)
def test_reweighting_puts_last_estimator_at_chance(X, y, stump):
    model = bb.AdaBoostClassifier(stump, 12, max_depth=1).fit(X, y)
    is_wrong = model.classes_[model.member_predictions(X)[4].argmax(axis=1)] != y
    assert model.row_weights(X, y, after=5)[is_wrong].sum() == pytest.approx(1 - 1 / len(model.classes_))


@pytest.mark.parametrize(("X", "y"), [WINE, HASTIE])
def test_row_weights_equal_training_weights(X, y, recorded_weights):
    model = bb.AdaBoostClassifier(n_estimators=12, max_depth=1).fit(X, y)
    np.testing.assert_allclose(model.row_weights(X, y, after=5), recorded_weights[5])


def test_perfect_estimator_stops_boosting():
    assert bb.AdaBoostClassifier().fit([[0], [1]], [0, 1]).stop_reason_ == "perfect_fit"


def test_first_estimator_at_chance_is_rejected():
    with pytest.raises(ValueError, match="no better than chance"):
        bb.AdaBoostClassifier().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])


@pytest.mark.slow
def test_estimator_without_sample_weight_is_boosted_by_resampling():
    model = bb.AdaBoostClassifier(KNeighborsClassifier(), 10, random_state=0).fit(*HASTIE)
    assert model.score(*HASTIE) > KNeighborsClassifier().fit(*HASTIE).score(*HASTIE)


def test_rusboost_samples_have_equal_class_counts(recorded_weights):
    X, _ = HASTIE
    y = (X[:, :2].sum(axis=1) > 2).astype(int)
    bb.AdaBoostClassifier(n_estimators=5, balanced=True, margin_scale=1, random_state=0).fit(X, y)
    assert {tuple(np.bincount(y[weights > 0])) for weights in recorded_weights} == {(y.sum(), y.sum())}


def test_regressor_predicts_one_estimators_value():
    X, y = make_smooth_table(200)
    model = bb.AdaBoostRegressor(n_estimators=8, max_depth=3, random_state=0).fit(X, y)
    assert (model.member_predictions(X)[..., 0] == model.predict(X)).any(axis=0).all()


def test_multiclass_probabilities_are_positive_and_follow_votes():
    X, y = WINE
    model = bb.AdaBoostClassifier(n_estimators=20, random_state=0).fit(X[::2], y[::2])
    probabilities = model.predict_proba(X[1::2])
    assert probabilities.min() > 0
    np.testing.assert_array_equal(
        probabilities.argmax(axis=1), model.decision_function(X[1::2]).argmax(axis=1)
    )


def test_multiclass_log_loss_is_below_sklearns():
    X, y = WINE

    def compute_test_loss(model_class):
        model = model_class(n_estimators=20, random_state=0).fit(X[::2], y[::2])
        return log_loss(y[1::2], model.predict_proba(X[1::2]))

    assert compute_test_loss(bb.AdaBoostClassifier) < compute_test_loss(ensemble.AdaBoostClassifier)

"""Behavior that all ensembles of one base learner share."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss
from support.tables import make_mixed_table

import bagboost as bb

CLASSIFIERS = [
    bb.BaggingClassifier,
    bb.CBBClassifier,
    bb.AdaBoostClassifier,
    bb.MultiBoostClassifier,
    bb.BrownBoostClassifier,
    bb.DecorateClassifier,
    bb.RotationForestClassifier,
    bb.StagewiseBoostingClassifier,
]


def make_numeric_frame():
    X, _, y = make_mixed_table(200)
    return X[["amount", "member", "constant"]], y


def fit_with_external_estimator(model_class, X, y, n_jobs=1):
    estimator = Ridge() if model_class is bb.StagewiseBoostingClassifier else LogisticRegression()
    return model_class(estimator, 5, n_jobs=n_jobs, random_state=0).fit(X, y)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model_class", CLASSIFIERS)
def test_external_estimators_predict(model_class):
    X, y = make_numeric_frame()
    model = fit_with_external_estimator(model_class, X, y)
    assert model.score(X, y) > 0.7
    assert model.predict_one(X.iloc[3].to_dict()) == model.predict(X)[3]
    assert model.member_predictions(X).shape[:2] == (len(model.member_weights_), 200)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model_class", CLASSIFIERS)
def test_reloaded_parallel_fit_equals_serial_fit(model_class, tmp_path):
    X, y = make_numeric_frame()
    expected = fit_with_external_estimator(model_class, X, y).predict_proba(X)
    bb.save(fit_with_external_estimator(model_class, X, y, n_jobs=2), tmp_path / "model")
    np.testing.assert_array_equal(bb.load(tmp_path / "model").predict_proba(X.iloc[:, ::-1]), expected)


@pytest.mark.parametrize("model_class", CLASSIFIERS)
def test_probabilities_are_not_overconfident_on_random_labels(model_class):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.choice(list("abcd"), 2300) for name in "xyz"})
    y = rng.random(2300) < 0.3
    X["number"] = rng.random(2300)
    model = model_class(random_state=0).fit(X[:300], y[:300])
    baseline_loss = log_loss(y[300:], np.full(2000, 0.3))
    assert log_loss(y[300:], model.predict_proba(X[300:])) < 1.25 * baseline_loss


@pytest.mark.slow
def test_lipitakis_kotsiantis_vote_is_mean_of_its_ensembles():
    X, y = load_wine(return_X_y=True)
    params = {"n_estimators": 6, "max_depth": 3, "random_state": 1}
    ensembles = {
        "decorate": bb.DecorateClassifier(**params),
        "bagging": bb.BaggingClassifier(**params),
        "boosting": bb.AdaBoostClassifier(**params),
        "subspace": bb.BaggingClassifier(bootstrap=False, max_features=0.5, **params),
    }
    vote = bb.VotingClassifier(list(ensembles.items())).fit(X, y)
    expected = np.mean([ensemble.fit(X, y).predict_proba(X) for ensemble in ensembles.values()], axis=0)
    np.testing.assert_allclose(vote.predict_proba(X), expected)

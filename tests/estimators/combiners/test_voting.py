import numpy as np
import pytest
from sklearn import ensemble
from sklearn.datasets import load_wine
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from support.combiners import make_constant_classifiers

from bagboost import VotingClassifier

ESTIMATORS = [("a", GaussianNB()), ("b", KNeighborsClassifier()), ("c", KNeighborsClassifier(25))]


@pytest.mark.parametrize(
    ("voting", "expected"), [("hard", 1 / 3), ("soft", 17 / 30), ("median", 0.4), ("product", 0.8)]
)
def test_voting_rule_combines_probabilities(voting, expected):
    X = np.arange(10.0)[:, None]
    model = VotingClassifier(make_constant_classifiers(0.9, 0.4, 0.4), voting=voting).fit(
        X, np.arange(10) % 2
    )
    assert model.predict_proba(X)[0, 1] == pytest.approx(expected)


@pytest.mark.parametrize("voting", ["hard", "soft"])
def test_voting_matches_sklearn(voting):
    X, y = load_wine(return_X_y=True)
    model = VotingClassifier(ESTIMATORS, voting=voting, weights=[2, 3, 4]).fit(X, y)
    reference = ensemble.VotingClassifier(ESTIMATORS, voting=voting, weights=[2, 3, 4]).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), reference.predict(X))


def test_weights_of_wrong_length_are_rejected():
    with pytest.raises(ValueError, match="a number for each member"):
        VotingClassifier(ESTIMATORS, weights=[1, 2]).fit(*load_wine(return_X_y=True))

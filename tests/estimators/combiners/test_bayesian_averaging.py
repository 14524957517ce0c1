import numpy as np
import pytest
from scipy.special import softmax
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from support.combiners import make_constant_classifiers, restrict_columns

from bagboost import BayesianAveragingClassifier, BayesianAveragingRegressor, prune

NESTED_MODELS = [
    (f"first {count}", restrict_columns(list(range(count)), LinearRegression())) for count in (1, 2, 3)
]


@pytest.fixture(scope="module")
def linear_problem():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 3))
    return X, X[:, 0] + 0.2 * X[:, 1] + rng.normal(size=80)


@pytest.fixture(scope="module")
def bic_model(linear_problem):
    return BayesianAveragingRegressor(NESTED_MODELS, weighting="bic", prior=[1, 2, 1]).fit(*linear_problem)


@pytest.mark.parametrize(("weighting", "expected"), [("likelihood", 0.8), ("combination", 0.6)])
def test_only_combination_mixes_misspecified_models(weighting, expected):
    X = np.arange(1000.0)[:, None]
    model = BayesianAveragingClassifier(
        make_constant_classifiers(0.2, 0.8), weighting=weighting, random_state=0
    )
    assert model.fit(X, np.arange(1000) < 600).predict_proba(X)[0, 1] == pytest.approx(expected, abs=0.005)


def test_bic_weights_match_formula(linear_problem, bic_model):
    X, y = linear_problem
    squared_errors = [
        np.mean((clone(estimator).fit(X, y).predict(X) - y) ** 2) for _, estimator in NESTED_MODELS
    ]
    bic = 80 * np.log(squared_errors) + np.array([2, 3, 4]) * np.log(80)
    np.testing.assert_allclose(bic_model.member_weights_, softmax(np.log([1, 2, 1]) - bic / 2))


def test_predictive_variance_matches_formula(linear_problem, bic_model):
    X, _ = linear_problem
    weights = bic_model.member_weights_
    means = bic_model.member_predictions(X)[..., 0]
    variances = np.array([[bic_model.leaderboard_[name].loss ** 2] for name, _ in NESTED_MODELS])
    expected = weights @ (variances + means**2) - (weights @ means) ** 2
    np.testing.assert_allclose(bic_model.predict_std(X) ** 2, expected, rtol=1e-5)


def test_pruning_counts_the_parameters_of_linear_models(linear_problem):
    params = {"estimators": NESTED_MODELS, "weighting": "bic", "random_state": 0}
    counted = BayesianAveragingRegressor(**params).fit(*linear_problem)
    declared = BayesianAveragingRegressor(**params, n_parameters=[2, 3, 4]).fit(*linear_problem)
    np.testing.assert_array_equal(
        prune(counted, *linear_problem, n_members=2).member_weights_,
        prune(declared, *linear_problem, n_members=2).member_weights_,
    )


def test_bic_rejects_nonlinear_model_without_parameter_count(linear_problem):
    with pytest.raises(ValueError, match="number of parameters of member 'knn'"):
        BayesianAveragingRegressor([("knn", KNeighborsRegressor())], weighting="bic").fit(*linear_problem)

"""A categorical column with more categories than a subset split holds still interacts with other columns."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import root_mean_squared_error
from support.partitions import assert_same_model, fit_on_partitions

import bagboost
from bagboost import BagBoostRegressor, GradientBoostingClassifier, GradientBoostingRegressor
from bagboost.engine.model.nodes import SUBSET
from bagboost.features.category_interactions import fit_additive_effects

NOISE = 2.0


def make_weekday_patterns(n_stores, n_rows):
    """Return a table in which each store has its own weekday pattern, and all have the same mean."""
    rng = np.random.default_rng(0)
    effects = rng.normal(0, 10, (n_stores, 7))
    effects -= effects.mean(axis=1, keepdims=True)
    stores = rng.integers(n_stores, size=n_rows)
    weekdays = rng.integers(7, size=n_rows)
    X = pd.DataFrame({"store": [f"s{store}" for store in stores], "weekday": weekdays})
    return X, effects[stores, weekdays] + rng.normal(0, NOISE, n_rows)


def compute_test_error(model, X, y):
    """Fit on all but the first 2,000 rows, and return the RMSE on those."""
    return root_mean_squared_error(y[:2000], model.fit(X[2000:], y[2000:]).predict(X[:2000]))


@pytest.mark.slow
@pytest.mark.parametrize("n_stores", [33, 150])
@pytest.mark.parametrize(
    "model", [BagBoostRegressor(n_bags=4, random_state=0), GradientBoostingRegressor(random_state=0)]
)
def test_weekday_patterns_reach_the_noise_level(model, n_stores):
    X, y = make_weekday_patterns(n_stores, 2000 + 200 * n_stores)
    assert compute_test_error(model, X, y) < 1.1 * NOISE


@pytest.mark.slow
def test_each_category_has_its_own_slope():
    rng = np.random.default_rng(0)
    stores = rng.integers(60, size=12_000)
    prices = rng.normal(size=12_000)
    y = rng.normal(0, 5, 60)[stores] * prices + rng.normal(0, NOISE, 12_000)
    X = pd.DataFrame({"store": [f"s{store}" for store in stores], "price": prices})
    assert compute_test_error(GradientBoostingRegressor(random_state=0), X, y) < 1.15 * NOISE


@pytest.mark.slow
def test_three_way_interaction_is_learned_by_subset_splits():
    X, y = make_weekday_patterns(40, 12_000)
    X["promotion"] = np.random.default_rng(1).integers(2, size=len(y))
    y *= 2 * X["promotion"].to_numpy() - 1
    assert compute_test_error(BagBoostRegressor(n_bags=4, random_state=0), X, y) < 1.25 * NOISE


def test_additive_sparse_identifier_gets_only_frequency_and_mean():
    rng = np.random.default_rng(0)
    users = rng.integers(400, size=6000)
    X = pd.DataFrame({"user": [f"u{user}" for user in users], "x": rng.normal(size=6000)})
    y = rng.normal(size=400)[users] + X["x"] + rng.normal(size=6000)
    model = GradientBoostingRegressor(n_estimators=30, random_state=0).fit(X, y)
    assert np.count_nonzero(model.model_.trees.derived_features.sources == 0) <= 2


def test_additive_effects_match_weighted_least_squares():
    rng = np.random.default_rng(0)
    weights = rng.integers(1, 9, (12, 4)).astype(float)
    means = rng.normal(size=(12, 4))
    design = np.hstack([np.repeat(np.eye(12), 4, axis=0), np.tile(np.eye(4), (12, 1))])
    roots = np.sqrt(weights.ravel())
    coefficients = np.linalg.lstsq(design * roots[:, None], means.ravel() * roots)[0]
    fitted_means = np.add(*fit_additive_effects(weights, weights * means))
    np.testing.assert_allclose(fitted_means.ravel(), design @ coefficients, atol=1e-4)


@pytest.fixture(scope="module")
def fitted_classifier():
    """A model with conditional encodings and category blocks, and its training rows."""
    X, y = make_weekday_patterns(40, 4000)
    labels = np.digitize(y, [-5, 5])
    return GradientBoostingClassifier(n_estimators=15, random_state=0).fit(X, labels), X, labels


@pytest.mark.slow
def test_partitions_give_the_same_model(fitted_classifier):
    model, X, y = fitted_classifier
    partitioned = fit_on_partitions(GradientBoostingClassifier(**model.get_params()), X, y, [1, 1500])
    assert_same_model(partitioned, model, X)


def test_saved_model_and_single_rows_agree(fitted_classifier, tmp_path):
    model, X, _ = fitted_classifier
    bagboost.save(model, tmp_path / "model.bagboost")
    loaded = bagboost.load(tmp_path / "model.bagboost")
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert [model.predict_one(row) for row in X[:50].to_dict("records")] == model.predict(X[:50]).tolist()


def test_onnx_and_shapley_values_agree_with_predictions():
    onnxruntime = pytest.importorskip("onnxruntime")
    X, y = make_weekday_patterns(40, 4000)
    y += np.random.default_rng(1).normal(0, 10, len(y))  # with little noise, there would be no blocks
    model = GradientBoostingRegressor(n_estimators=15, random_state=0).fit(X, y)
    assert SUBSET in model.model_.trees.nodes["kind"]
    session = onnxruntime.InferenceSession(bagboost.to_onnx(model).SerializeToString())
    outputs = session.run(
        None, {"store": X["store"].to_numpy(object), "weekday": X["weekday"].to_numpy(float)}
    )
    np.testing.assert_allclose(outputs[0].ravel(), model.predict(X))
    explanation = bagboost.explain(model, X[:50])
    np.testing.assert_allclose(explanation.values.sum(axis=1) + explanation.base, model.predict(X[:50]))

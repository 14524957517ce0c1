"""Integer columns whose order says nothing about the target are also read as categories."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import root_mean_squared_error
from support.partitions import assert_same_model, fit_on_partitions

import bagboost
from bagboost import BagBoostRegressor, GradientBoostingRegressor
from bagboost.exceptions import WildTargetWarning

N_ROWS = 8000


def make_postal_codes(n_codes=400):
    """Return a table with an independent effect for each code, a smooth one for age, and noise of 1."""
    rng = np.random.default_rng(0)
    indices = rng.integers(n_codes, size=N_ROWS)
    codes = rng.choice(100_000, n_codes, replace=False)
    X = pd.DataFrame({"zip": codes[indices], "age": rng.integers(18, 90, N_ROWS)})
    return X, rng.normal(0, 3, n_codes)[indices] + X["age"].to_numpy() / 20 + rng.normal(size=N_ROWS)


def fit_briefly(X, y, time=None, **params):
    return GradientBoostingRegressor(n_estimators=10, random_state=0, **params).fit(X, y, time=time)


@pytest.mark.filterwarnings("ignore::bagboost.exceptions.GroupLeakageWarning")
@pytest.mark.parametrize("as_array", [False, True])
def test_postal_codes_reach_the_noise_level(as_array):
    X, y = make_postal_codes()
    X = X.to_numpy(float) if as_array else X
    model = BagBoostRegressor(n_bags=4, random_state=0).fit(X[:6000], y[:6000])
    assert model.schema_.category_counts.tolist() == [0, 400, 0]
    assert root_mean_squared_error(y[6000:], model.predict(X[6000:])) < 1.15


@pytest.mark.parametrize(
    "effect", [np.zeros_like, np.square, lambda x: 50 * (x > 40), lambda x: 20 * np.sin(x / 4)]
)
def test_quantity_stays_numeric(effect):
    rng = np.random.default_rng(0)
    counts = rng.negative_binomial(2, 0.05, N_ROWS)
    y = effect(counts) + rng.normal(size=N_ROWS) * (1 + counts / 10)
    assert fit_briefly(counts[:, None], y).schema_.category_counts.tolist() == [0]


def test_monotonic_column_stays_numeric():
    X, y = make_postal_codes()
    assert fit_briefly(X, y, monotonic_cst={"zip": 1}).schema_.feature_names == ["zip", "age"]


@pytest.mark.slow
def test_with_time_a_period_number_stays_numeric():
    X, y = make_postal_codes()
    X["day"] = np.arange(N_ROWS) // 40
    y += np.random.default_rng(1).normal(0, 3, 200)[X["day"]]
    assert fit_briefly(X, y, time=X["day"]).schema_.feature_names == ["zip", "zip.category", "age", "day"]


def test_partitions_give_the_same_model():
    X, y = make_postal_codes()
    X.loc[::50, "zip"] = np.nan
    model = fit_briefly(X, y)
    assert "zip.category" in model.schema_.feature_names
    partitioned = fit_on_partitions(GradientBoostingRegressor(**model.get_params()), X, y, [1, 3000])
    assert_same_model(partitioned, model, X)


@pytest.mark.filterwarnings("error")
def test_unseen_and_missing_values_agree_in_every_predictor(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    X, y = make_postal_codes(60)
    model = fit_briefly(X, y)
    rows = X[:200].astype(float)
    rows.loc[:4, "zip"] = [np.nan, -1, 0.5, 1e9, X["zip"].max()]
    expected = model.predict(rows)

    np.testing.assert_allclose([model.predict_one(row) for row in rows.to_dict("records")], expected)
    bagboost.save(model, tmp_path / "model.bagboost")
    np.testing.assert_array_equal(bagboost.load(tmp_path / "model.bagboost").predict(rows), expected)
    session = onnxruntime.InferenceSession(bagboost.to_onnx(model).SerializeToString())
    outputs = session.run(None, {name: rows[name].to_numpy() for name in rows})
    np.testing.assert_allclose(outputs[0].ravel(), expected)
    explanation = bagboost.explain(model, rows)
    assert explanation.values.shape == rows.shape
    np.testing.assert_allclose(explanation.values.sum(axis=1) + explanation.base, expected)


def test_warm_start_learns_new_codes():
    X, y = make_postal_codes(200)
    is_new = (X["zip"] % 2 == 1).to_numpy()
    model = GradientBoostingRegressor(n_estimators=60, warm_start=True, random_state=0)
    model.fit(X[~is_new], y[~is_new]).set_params(n_estimators=160).fit(X[:6000], y[:6000])
    assert model.schema_.category_counts.tolist() == [0, 200, 0]
    assert root_mean_squared_error(y[6000:], model.predict(X[6000:])) < 1.2


@pytest.mark.filterwarnings("ignore::bagboost.exceptions.GroupLeakageWarning")
def test_corrupt_target_does_not_prevent_detection():
    X, y = make_postal_codes()
    y[100] = 1e9
    with pytest.warns(WildTargetWarning):
        model = fit_briefly(X, y)
    assert model.schema_.category_counts.tolist() == [0, 400, 0]

"""Constraints hold through labels, duplicate columns, column subsets and warm starts."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor

import bagboost as bb
from bagboost.exceptions import WarmStartWarning

X = pd.DataFrame(np.random.default_rng(0).random((400, 3)), columns=["age", "price", "size"])
Y = np.sin(12 * X["price"]) + 2 * X["price"] + 4 * X["age"] * X["price"] + X["size"]
DUPLICATED = X.assign(list_price=X["price"])[["list_price", "age", "price", "size"]]
GRID = np.linspace(0, 1, 50)


def make_booster(**parameters):
    return bb.GradientBoostingRegressor(**{"n_estimators": 20, "random_state": 0, "n_jobs": 1} | parameters)


def make_grid(**columns):
    return pd.DataFrame({"list_price": 0.5, "age": 0.5, "price": GRID, "size": 0.5} | columns)


def assert_increasing(predictions):
    assert np.diff(predictions).min() >= -1e-12
    assert predictions[-1] > predictions[0]


def measure_interaction(model):
    return np.ptp(model.predict(make_grid(age=0.9)) - model.predict(make_grid(age=0.1)))


@pytest.mark.parametrize(
    "constraint", [pd.Series({"price": 1, "age": 0, "size": 0}), pd.Series({"price": 1})]
)
def test_monotonic_series_is_matched_by_label(constraint):
    assert_increasing(make_booster(monotonic_cst=constraint).fit(X, Y).predict(make_grid()))


def test_monotonic_series_keeps_its_labels_in_a_model_file(tmp_path):
    model = make_booster(monotonic_cst=pd.Series({"price": 1, "age": 0, "size": 0})).fit(X, Y)
    bb.save(model, tmp_path / "model")
    assert_increasing(bb.load(tmp_path / "model").fit(X, Y).predict(make_grid()))


def test_monotonic_series_with_repeated_label_is_rejected():
    with pytest.raises(ValueError, match="monotonic_cst repeats the label 'age'"):
        make_booster(monotonic_cst=pd.Series([1, -1], ["age", "age"])).fit(X, Y)


def test_monotonic_constraint_refers_to_the_second_class():
    labels = np.where(Y.median() < Y, "yes", "no")
    model = bb.GradientBoostingClassifier(n_estimators=20, monotonic_cst={"price": 1}).fit(X, labels)
    assert_increasing(model.predict_proba(make_grid())[:, 1])


@pytest.mark.parametrize("model_class", [bb.GradientBoostingRegressor, bb.BagBoostRegressor])
@pytest.mark.parametrize("convert", [pd.DataFrame, np.asarray])
def test_monotonic_constraint_holds_on_duplicate_column(model_class, convert):
    model = model_class(n_estimators=20, monotonic_cst=[0, 0, 1, 0], random_state=0, n_jobs=1)
    model.fit(convert(DUPLICATED), Y)
    assert_increasing(model.predict(convert(make_grid())))
    assert_increasing(model.predict(convert(make_grid(list_price=GRID))))


def test_duplicate_columns_keep_opposite_directions():
    model = make_booster(monotonic_cst={"price": 1, "list_price": -1}).fit(DUPLICATED, Y)
    assert_increasing(model.predict(make_grid()))
    assert_increasing(-model.predict(make_grid(price=0.5, list_price=GRID)))


def test_interaction_constraint_isolates_duplicate_column():
    model = make_booster(interaction_cst=[["price"]]).fit(DUPLICATED, Y)
    assert np.ptp(model.predict(make_grid())) > 1
    assert measure_interaction(model) < 1e-9


def test_interaction_constraint_lets_duplicate_column_interact():
    model = make_booster(interaction_cst=[["list_price"], ["price", "age"]]).fit(DUPLICATED, Y)
    assert measure_interaction(model) > 0.1


@pytest.mark.parametrize(
    "estimator",
    [
        make_booster(monotonic_cst={1: 1}),
        make_booster(monotonic_cst={-2: 1}),
        make_booster(monotonic_cst=[0, 1, 0], interaction_cst=[[0, 1], ["size"]]),
        HistGradientBoostingRegressor(max_iter=5, monotonic_cst={"price": 1}),
    ],
)
def test_monotonic_constraint_follows_its_column_into_a_subset(estimator):
    model = bb.BaggingRegressor(estimator, 6, max_features=2, random_state=0, n_jobs=1).fit(X, Y)
    assert_increasing(model.predict(make_grid()))


@pytest.mark.parametrize(
    "constraints",
    [
        {"monotonic_cst": {"price": 1, "age": -1}},
        {"monotonic_cst": {"price": 1}, "loss": "absolute_error"},
        {"interaction_cst": [["price", "age"], ["price", "size"]]},
        {"interaction_cst": "no_interactions"},
    ],
)
def test_warm_start_under_the_same_constraints_equals_one_fit(constraints):
    model = make_booster(n_estimators=10, warm_start=True, **constraints).fit(DUPLICATED, Y)
    model.set_params(n_estimators=20).fit(DUPLICATED, Y)
    expected = make_booster(**constraints).fit(DUPLICATED, Y).predict(DUPLICATED)
    np.testing.assert_allclose(model.predict(DUPLICATED), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ({}, {"monotonic_cst": {"price": 1}}),
        ({"monotonic_cst": {"price": 1}}, {"monotonic_cst": {"price": -1}}),
        ({"projections": True}, {"projections": False, "monotonic_cst": {"price": 1}}),
        ({}, {"interaction_cst": "no_interactions"}),
    ],
)
def test_warm_start_rejects_constraint_that_earlier_trees_violate(earlier, later):
    model = make_booster(warm_start=True, **earlier).fit(X, Y)
    with pytest.raises(ValueError, match="keeps trees that violate"):
        model.set_params(n_estimators=30, **later).fit(X, Y)


def test_warm_start_rejects_constraint_on_dropped_duplicate():
    model = make_booster(warm_start=True).fit(DUPLICATED, Y)
    with pytest.raises(ValueError, match="'price', which the earlier fit dropped"):
        model.set_params(n_estimators=30, monotonic_cst={"price": 1}).fit(DUPLICATED, Y)


@pytest.mark.parametrize(
    "first_table", [X.assign(size=1.0), X.assign(size=np.nan), X.assign(size=X["age"]), X[["age", "price"]]]
)
def test_warm_start_names_column_that_it_cannot_use(first_table):
    model = make_booster(warm_start=True).fit(first_table, Y)
    with pytest.warns(WarmStartWarning, match=r"column\(s\) 'size',"):
        model.set_params(n_estimators=30).fit(X, Y)


@pytest.mark.filterwarnings("error")
def test_warm_start_ignores_column_that_is_still_uninformative():
    table = DUPLICATED.assign(constant=1.0)
    model = make_booster(warm_start=True, monotonic_cst={"price": 1}).fit(table, Y)
    assert model.set_params(n_estimators=30).fit(table, Y).n_estimators_ == 30


def test_warm_start_warns_when_n_estimators_is_unchanged():
    model = make_booster(warm_start=True).fit(X, Y)
    with pytest.warns(WarmStartWarning, match="Increase n_estimators"):
        model.fit(X, -Y)


def test_warm_start_warns_when_early_stopping_keeps_no_tree():
    model = make_booster(warm_start=True).fit(X, Y).set_params(n_estimators=30)
    with pytest.warns(WarmStartWarning, match="validation loss"):
        model.fit(X, -Y, X_val=X, y_val=Y)

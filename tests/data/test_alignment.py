"""Arguments with a pandas index are never paired with the wrong rows or columns."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.metrics import accuracy_score, r2_score

import bagboost as bb
from bagboost.data.alignment import check_row_alignment

X = pd.DataFrame(np.random.default_rng(0).random((120, 2)), columns=["age", "price"])
LABELS = (X["age"] > 0.5).astype(int)
TARGETS = pd.DataFrame({"low": X["age"], "high": 100 * X["price"]})
FAST_PARAMS = {"n_estimators": 5, "random_state": 0, "n_jobs": 1}
INDEX_LABELS = st.lists(st.sampled_from([0, 1, 2, "a"]), min_size=3, max_size=3)


@settings(derandomize=True, deadline=None)
@given(INDEX_LABELS, INDEX_LABELS)
def test_only_a_reordered_index_is_rejected(X_index, y_index):
    arguments = {"X": pd.Series(0, X_index), "y": pd.Series(0, y_index)}
    if X_index != y_index and sorted(X_index, key=str) == sorted(y_index, key=str):
        with pytest.raises(ValueError, match=r"y\.loc\[X\.index\].*y\.to_numpy\(\)"):
            check_row_alignment(**arguments)
    else:
        check_row_alignment(**arguments)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([1.0, np.nan, 2.0]),
        pd.date_range("2024-01-01", periods=3, tz="UTC"),
        pd.period_range("2024-01", periods=3, freq="M"),
        pd.interval_range(0, 3),
        pd.CategoricalIndex(["a", "b", "b"]),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)]),
    ],
)
def test_permutation_is_rejected_for_every_index_type(index):
    with pytest.raises(ValueError, match="different order"):
        check_row_alignment(X=pd.Series(0, index), y=pd.Series(0, index[::-1]))


@pytest.mark.parametrize("argument", ["y", "sample_weight", "groups", "time"])
@pytest.mark.parametrize(
    "model_class", [bb.GradientBoostingClassifier, bb.BagBoostRegressor, bb.AdaBoostClassifier]
)
def test_fit_rejects_permuted_vector(model_class, argument):
    with pytest.raises(ValueError, match=f"index of {argument} "):
        model_class().fit(X, **{"y": LABELS} | {argument: LABELS[::-1]})


def test_fit_rejects_weights_permuted_against_target_when_x_is_an_array():
    with pytest.raises(ValueError, match=r"index of sample_weight .* index of y"):
        bb.DecisionTreeClassifier().fit(X.to_numpy(), LABELS, X["age"][::-1])


def test_fit_accepts_vectors_without_a_pandas_index():
    shuffled = X.sample(frac=1, random_state=0)
    labels = pd.Categorical(shuffled["age"] > 0.5)
    model = bb.DecisionTreeClassifier().fit(shuffled, labels, groups=shuffled.index)
    assert model.score(shuffled, labels) == 1


@pytest.mark.parametrize("argument", ["y_val", "sample_weight_val"])
def test_fit_rejects_permuted_validation_vector(argument):
    arguments = {"y_val": LABELS} | {argument: LABELS[::-1]}
    with pytest.raises(ValueError, match=f"index of {argument} "):
        bb.GradientBoostingClassifier().fit(X, LABELS, X_val=X, **arguments)


@pytest.mark.parametrize(
    ("model_class", "method"),
    [
        (bb.RandomForestClassifier, "score"),
        (bb.RandomForestRegressor, "score"),
        (bb.AdaBoostClassifier, "row_weights"),
    ],
)
def test_fitted_model_rejects_permuted_target(model_class, method):
    model = model_class(**FAST_PARAMS).fit(X, LABELS)
    with pytest.raises(ValueError, match="index of y "):
        getattr(model, method)(X, LABELS[::-1])


@pytest.mark.parametrize("to_frame", [pd.DataFrame, pl.from_pandas])
def test_validation_target_columns_are_matched_by_name(to_frame):
    model = bb.GradientBoostingRegressor(**FAST_PARAMS)
    expected = clone(model).fit(X, TARGETS, X_val=X, y_val=TARGETS.to_numpy()).held_out_curve_
    model.fit(X, to_frame(TARGETS), X_val=X, y_val=to_frame(TARGETS[["high", "low"]]))
    np.testing.assert_array_equal(model.held_out_curve_, expected)


def test_missing_target_column_is_named():
    model = bb.GradientBoostingRegressor(**FAST_PARAMS).fit(X, TARGETS)
    with pytest.raises(ValueError, match=r"lacks the target column.*'high'"):
        model.score(X, TARGETS.rename(columns={"high": "other"}))


def test_loaded_regressor_scores_target_columns_by_name(tmp_path):
    bb.save(bb.RandomForestRegressor(**FAST_PARAMS).fit(X, TARGETS), tmp_path / "model")
    model = bb.load(tmp_path / "model")
    assert model.score(X, TARGETS[["high", "low"]]) == r2_score(TARGETS, model.predict(X))


def test_multilabel_classifier_scores_target_columns_by_name():
    labels = X > 0.5
    assert bb.DecisionTreeClassifier().fit(X, labels).score(X, labels[["price", "age"]]) == 1


def test_calibrate_matches_target_columns_by_name():
    model = bb.GradientBoostingRegressor(**FAST_PARAMS).fit(X[:60], TARGETS[:60])
    expected = model.calibrate(X[60:], TARGETS[60:].to_numpy()).predict_interval(X)
    model.calibrate(X[60:], TARGETS[60:][["high", "low"]])
    np.testing.assert_array_equal(model.predict_interval(X), expected)


@pytest.mark.parametrize(
    ("model_class", "y"), [(bb.GradientBoostingRegressor, TARGETS), (bb.RandomForestClassifier, X > 0.5)]
)
def test_warm_start_matches_target_columns_by_name(model_class, y):
    models = [
        model_class(warm_start=True, **FAST_PARAMS).fit(X, y).set_params(n_estimators=20) for _ in range(2)
    ]
    expected = models[0].fit(X, y).predict(X)
    np.testing.assert_array_equal(models[1].fit(X, y.iloc[:, ::-1]).predict(X), expected)


@pytest.mark.parametrize(
    "labels",
    [
        pd.cut(X["age"], 3),
        pd.to_datetime(LABELS, unit="D"),
        pd.to_datetime(LABELS, unit="D", utc=True),
        pd.to_datetime(LABELS, unit="D").dt.to_period("D"),
        LABELS.map({0: 0, 1: "one"}),
        LABELS.astype(object),
        LABELS.astype("boolean"),
        LABELS.to_numpy().astype("S1"),
        LABELS + 2**62,
    ],
)
def test_score_accepts_the_labels_that_fit_accepts(labels):
    assert bb.DecisionTreeClassifier().fit(X, labels).score(X, labels) == 1


def test_score_counts_unknown_label_as_an_error():
    model = bb.DecisionTreeClassifier().fit(X, LABELS)
    labels = LABELS.where(X["price"] < 0.7, 5)
    expected = accuracy_score(labels, model.predict(X), sample_weight=X["age"])
    assert model.score(X, labels, X["age"]) == pytest.approx(expected)


def test_score_rejects_labels_of_another_type():
    model = bb.DecisionTreeClassifier().fit(X, LABELS)
    with pytest.raises(ValueError, match="same type"):
        model.score(X, LABELS.map({0: "no", 1: "yes"}))


def test_voting_weights_series_is_matched_by_estimator_name():
    estimators = [(name, bb.DecisionTreeClassifier(max_depth=1)) for name in ("first", "second")]
    model = bb.VotingClassifier(estimators, weights=pd.Series({"second": 3, "first": 1}), cv=None, n_jobs=1)
    np.testing.assert_allclose(model.fit(X, LABELS).member_weights_, [0.25, 0.75])

"""Copies of a row stay in one fold, and separate observations that coincide do not have to."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier
from support.partitions import fit_on_partitions

from bagboost import (
    BagBoostClassifier,
    BaggingClassifier,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestClassifier,
    StackingClassifier,
)
from bagboost.diagnostics.evaluation_context import EvaluationContext

N_ROWS = 600
OPTIONS = {"n_jobs": 1, "random_state": 0}


def make_table(n_rows=N_ROWS, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    return X, X[:, 0] + 1.5 * rng.normal(size=n_rows) > 1


def select_copied_rows(kind, y):
    rows = np.arange(len(y))
    return {
        "twice": np.tile(rows, 2),
        "oversampled": np.append(rows, np.repeat(rows[y], 9)),
        "bootstrap": np.random.default_rng(0).choice(rows, len(rows)),
        "join": np.append(rows, rows[: len(rows) // 5]),
    }[kind]


def infer_groups(X, y, **metadata):
    model = GradientBoostingRegressor() if y.dtype.kind == "f" else GradientBoostingClassifier()
    return model._encode_training_features(model.build_dataset(X, y, **metadata)).groups


def assert_same_partition(actual, expected):
    np.testing.assert_array_equal(pd.factorize(actual)[0], pd.factorize(expected)[0])


@pytest.mark.parametrize("kind", ["twice", "oversampled", "bootstrap", "join"])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_groups_are_the_source_rows(kind, convert):
    X, y = make_table()
    rows = select_copied_rows(kind, y)
    assert_same_partition(infer_groups(convert(X[rows]), y[rows]), rows)


def test_oversampled_rare_class_is_found_in_large_table():
    X, _ = make_table(100_000)
    y = np.arange(len(X)) < 100
    rows = np.append(np.arange(len(X)), np.random.default_rng(0).integers(100, size=len(X)))
    assert_same_partition(infer_groups(X[rows], y[rows]), rows)


def test_doubled_discrete_table_is_grouped_in_pairs():
    rng = np.random.default_rng(0)
    X = np.tile(rng.integers(6, size=(N_ROWS, 3)), (2, 1))
    y = np.tile(rng.random(N_ROWS) < 0.5, 2)
    assert (np.bincount(infer_groups(X, y)) == 2).all()


@pytest.mark.parametrize("n_categories", [2, 5, 12, 30])
@pytest.mark.parametrize("target", ["noisy_class", "mostly_zero"])
def test_coinciding_observations_are_not_grouped(n_categories, target):
    rng = np.random.default_rng(0)
    X = rng.integers(n_categories, size=(5000, 3))
    if target == "noisy_class":
        y = X[:, 0] / n_categories + rng.normal(0, 0.3, len(X)) > 0.5
    else:
        y = np.where(rng.random(len(X)) < 0.05, rng.lognormal(size=len(X)), 0)
    assert infer_groups(X, y) is None


@pytest.mark.parametrize("n_rows", [500, 5000])
def test_noise_free_lookup_table_is_not_grouped(n_rows):
    rng = np.random.default_rng(0)
    X = rng.integers(12, size=(n_rows, 2))
    assert infer_groups(X, rng.normal(size=(12, 12))[X[:, 0], X[:, 1]]) is None


def test_equal_rows_of_different_times_or_groups_are_not_copies():
    X, y = make_table()
    rows = select_copied_rows("twice", y)
    assert infer_groups(X[rows], y[rows], time=np.arange(len(rows))) is None
    assert_same_partition(infer_groups(X[rows], y[rows], time=rows // 10), rows)
    assert_same_partition(infer_groups(X[rows], y[rows], groups=np.arange(len(rows))), np.arange(len(rows)))


@pytest.mark.parametrize(
    "model",
    [
        BagBoostClassifier(n_bags=4, **OPTIONS),
        RandomForestClassifier(50, min_samples_leaf=5, oob_score=True, **OPTIONS),
        BaggingClassifier(KNeighborsClassifier(30), 10, oob_score=True, **OPTIONS),
        StackingClassifier(
            [("neighbors", KNeighborsClassifier(1)), ("linear", LogisticRegression())], **OPTIONS
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_held_out_loss_of_doubled_table_matches_test_loss(model):
    X, y = make_table()
    X_test, y_test = make_table(4000, seed=1)
    model.fit(np.tile(X, (2, 1)), np.tile(y, 2))
    assert model.held_out_score_.value == pytest.approx(
        log_loss(y_test, model.predict_proba(X_test)), rel=0.1
    )
    assert model.fitted_with_ == []


def test_target_encoding_does_not_read_label_of_copy():
    X, y = make_table()
    table = pd.DataFrame({"signal": X[:, 0], "order": [f"order {index}" for index in range(N_ROWS)]})
    model = GradientBoostingClassifier(n_estimators=20, **OPTIONS).fit(pd.concat([table] * 2), np.tile(y, 2))
    assert model.feature_importances_[1] < 0.3


@pytest.mark.parametrize(
    "model",
    [BagBoostClassifier(n_bags=3, **OPTIONS), RandomForestClassifier(20, min_samples_leaf=30, **OPTIONS)],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.filterwarnings("ignore::bagboost.exceptions.UnseenCategoryWarning")
def test_category_frequency_does_not_reveal_oversampled_class(model):
    X, y = make_table(2 * N_ROWS)
    table = pd.DataFrame({"signal": X[:, 0], "order": [f"order {index}" for index in range(len(y))]})
    rows = select_copied_rows("oversampled", y[:N_ROWS])
    probabilities = model.fit(table.iloc[rows], y[rows]).predict_proba(table[N_ROWS:])
    assert roc_auc_score(y[N_ROWS:], probabilities[:, 1]) > roc_auc_score(y[N_ROWS:], X[N_ROWS:, 0]) - 0.05


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("cv", [3, KFold(3)])
def test_inferred_groups_do_not_reach_custom_splitters(cv):
    X, y = make_table()
    search = GridSearchCV(LogisticRegression(), {"C": [1]}, cv=2)
    StackingClassifier([("search", search)], cv=cv, **OPTIONS).fit(np.tile(X, (2, 1)), np.tile(y, 2))


def test_diagnostics_keep_copies_in_one_fold():
    X, y = make_table()
    rows = select_copied_rows("bootstrap", y)
    for fold in EvaluationContext.from_arguments(KNeighborsClassifier(), X[rows], y[rows]).folds:
        assert not np.isin(rows[fold.validation], rows[fold.train]).any()


@pytest.mark.slow
@settings(max_examples=8, deadline=None)
@given(st.sampled_from(["twice", "bootstrap"]), st.lists(st.integers(0, N_ROWS), max_size=3).map(sorted))
def test_model_does_not_depend_on_partitioning(kind, split_indices):
    X, y = make_table()
    X = pd.DataFrame(X).assign(store=[f"store {index % 50}" for index in range(N_ROWS)]).rename(columns=str)
    rows = select_copied_rows(kind, y)
    model = BagBoostClassifier(n_bags=2, n_estimators=5, **OPTIONS)
    expected = model.fit(X.iloc[rows], y[rows]).predict_proba(X)
    np.testing.assert_array_equal(
        fit_on_partitions(model, X.iloc[rows], y[rows], split_indices).predict_proba(X), expected
    )

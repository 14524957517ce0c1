"""A base estimator's constraints follow their columns into column subsets, however it is nested."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import bagboost as bb
from bagboost.meta.base_learners.column_parameters import restate_column_parameters

X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=["a", "b", "c"])
y = X.sum(axis=1)


def make_booster(monotonic_cst):
    return bb.GradientBoostingRegressor(
        n_estimators=8, early_stopping=False, monotonic_cst=monotonic_cst, n_jobs=1
    )


def make_histogram_booster(monotonic_cst):
    return HistGradientBoostingRegressor(max_iter=5, monotonic_cst=monotonic_cst)


def fit_bagging(estimator):
    return bb.BaggingRegressor(estimator, n_estimators=6, max_features=2, random_state=0, n_jobs=1).fit(X, y)


def assert_only_b_is_constrained(model):
    """The target rises with every column, and only "b" is constrained to fall."""
    increases = {
        name: model.predict(X.assign(**{name: 1.5})) - model.predict(X.assign(**{name: -1.5})) for name in X
    }
    assert increases["b"].max() <= 1e-12
    assert increases["a"].mean() > 0.05
    assert increases["c"].mean() > 0.05


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(StandardScaler(), make_booster({1: -1})),
        make_pipeline(SimpleImputer(), "passthrough", make_histogram_booster([0, -1, 0])),
        make_pipeline(FunctionTransformer(np.tanh), make_histogram_booster({"b": -1})),
        make_pipeline(make_booster({"b": -1})),
        TransformedTargetRegressor(make_pipeline(StandardScaler(), make_booster([0, -1, 0]))),
        bb.VotingRegressor([("first", make_booster({1: -1})), ("second", make_booster({"b": -1}))]),
    ],
)
def test_nested_constraint_follows_its_column(estimator):
    original_repr = repr(estimator)
    assert_only_b_is_constrained(fit_bagging(estimator))
    assert repr(estimator) == original_repr


@pytest.mark.parametrize("constraints", [(0, -1), "(0,-1,0)", {"b": -1}])
def test_xgboost_constraint_follows_its_column(constraints):
    xgboost = pytest.importorskip("xgboost")
    estimator = xgboost.XGBRegressor(n_estimators=5, n_jobs=1, monotone_constraints=constraints)
    assert_only_b_is_constrained(fit_bagging(estimator.set_params(interaction_constraints="[[0], [1, 2]]")))


def test_lightgbm_constraint_follows_its_column():
    lightgbm = pytest.importorskip("lightgbm")
    estimator = lightgbm.LGBMRegressor(n_estimators=5, n_jobs=1, verbose=-1, monotone_constraints=[0, -1, 0])
    assert_only_b_is_constrained(fit_bagging(estimator.set_params(interaction_constraints="[0],[1,2]")))


def test_constraint_on_principal_components_is_not_restated():
    pipeline = make_pipeline(PCA(2), make_booster([1, -1]))
    assert restate_column_parameters(pipeline, X.columns, np.array([1, 2]), 3)[-1].monotonic_cst == [1, -1]


def test_index_after_a_step_that_may_move_columns_is_rejected():
    with pytest.raises(ValueError, match="after the Pipeline step 'functiontransformer'"):
        fit_bagging(make_pipeline(FunctionTransformer(np.fliplr), make_booster({1: -1})))


def test_directions_for_fewer_columns_than_the_table_are_rejected():
    with pytest.raises(ValueError, match="lists 2 directions"):
        fit_bagging(make_booster([0, -1]))


def test_constraint_on_rotated_columns_is_rejected():
    with pytest.raises(ValueError, match="monotonic_cst cannot hold"):
        bb.RotationForestRegressor(make_booster({"b": -1}), n_estimators=2).fit(X, y)

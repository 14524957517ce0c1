"""What every exported estimator must do. New estimators are discovered by their names."""

import pickle
from contextlib import nullcontext
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import config_context
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.metadata_routing import get_routing_for_object
from support.estimators import ESTIMATOR_NAMES, make_estimator, make_table_for, predict_outputs
from support.model_files import list_custom_attributes
from support.tables import make_mixed_table

import bagboost
from bagboost.exceptions import UnseenCategoryWarning

for_every_estimator = pytest.mark.parametrize("name", ESTIMATOR_NAMES)

# scikit-learn checks this on 15 rows, so an estimator can pass merely because nothing splits.
WEIGHTS_DIFFER_FROM_REPEATED_ROWS = {
    "AutoEnsembleClassifier",
    "AutoEnsembleRegressor",
    "BagBoostClassifier",
    "BaggingClassifier",
    "BaggingRegressor",
    "BayesianAveragingClassifier",
    "BrownBoostClassifier",
    "CBBClassifier",
    "CBBRegressor",
    "DecorateClassifier",
    "ExtraTreesClassifier",  # leaves are smoothed by their number of rows
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "HoeffdingTreeClassifier",
    "MixtureOfExpertsClassifier",
    "MultiBoostClassifier",
    "OnlineBaggingClassifier",
    "OnlineBoostingClassifier",
    "OnlineFeatureSelectionClassifier",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "RotationForestClassifier",
    "RotationForestRegressor",
    "StackingClassifier",
}
HAS_PURE_LEAVES = {
    "DecisionTreeClassifier",
    "DecorateClassifier",
    "ExtraTreesClassifier",
    "RotationForestClassifier",
}
BOOSTS_WITHOUT_REGULARIZATION = {"AdaBoostClassifier", "BrownBoostClassifier", "MultiBoostClassifier"}


def get_expected_failures(estimator):
    name = type(estimator).__name__
    reasons = {}
    if name in WEIGHTS_DIFFER_FROM_REPEATED_ROWS:
        reason = "Weights are scale-free and random draws follow row indices, so weight 2 is not two rows."
        reasons["check_sample_weight_equivalence_on_dense_data"] = reason
        reasons["check_sample_weight_equivalence_on_sparse_data"] = reason
    if name in HAS_PURE_LEAVES:
        reasons["check_class_weight_classifiers"] = "A pure leaf predicts its class, whatever its weight."
    if name in BOOSTS_WITHOUT_REGULARIZATION:
        reasons["check_class_weight_classifiers"] = "Boosting continues until it also fits low-weight rows."
    return reasons


class FittedCase(NamedTuple):
    model: BaseEstimator
    X: pd.DataFrame
    y: np.ndarray
    predictions: np.ndarray


@cache
def get_fitted_case(name):
    """Return one fitted model, shared by the tests that do not modify it."""
    X, y = make_table_for(name)
    model = make_estimator(name, n_jobs=1).fit(X, y)
    return FittedCase(model, X, y, predict_outputs(model, X))


def expect_unseen_category_warning(name, match=None):
    """Online estimators add new categories as they arrive, and do not warn."""
    is_online = hasattr(make_estimator(name), "partial_fit")
    return nullcontext() if is_online else pytest.warns(UnseenCategoryWarning, match=match)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [make_estimator(name, n_jobs=1) for name in ESTIMATOR_NAMES],
    expected_failed_checks=get_expected_failures,
    xfail_strict=True,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bagboost.exceptions.UnseenCategoryWarning")
@for_every_estimator
def test_model_generalizes_to_new_rows(name):
    model = get_fitted_case(name).model
    X_new, values, labels = make_mixed_table(400, seed=1)
    if is_classifier(model):
        assert model.score(X_new, labels) > 0.8
    else:
        assert model.score(X_new, values) > 0.7


@for_every_estimator
def test_loaded_model_predicts_identically(name, tmp_path):
    model, X, _, expected = get_fitted_case(name)
    bagboost.save(model, tmp_path / "model")
    np.testing.assert_array_equal(predict_outputs(bagboost.load(tmp_path / "model"), X), expected)


@for_every_estimator
def test_format_table_lists_every_fitted_attribute(name, tmp_path):
    assert list_custom_attributes(get_fitted_case(name).model, tmp_path / "model") == []


@for_every_estimator
def test_loaded_model_saves_identical_bytes(name, tmp_path):
    bagboost.save(get_fitted_case(name).model, tmp_path / "first")
    bagboost.save(bagboost.load(tmp_path / "first"), tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


@for_every_estimator
def test_unpickled_model_predicts_identically(name):
    model, X, _, expected = get_fitted_case(name)
    np.testing.assert_array_equal(predict_outputs(pickle.loads(pickle.dumps(model)), X), expected)


@for_every_estimator
def test_clone_is_not_fitted(name):
    model, X, _, _ = get_fitted_case(name)
    with pytest.raises(NotFittedError):
        clone(model).predict(X)


@pytest.mark.slow
@for_every_estimator
def test_grid_search_over_threads_refits_identically(name):
    model, X, y, expected = get_fitted_case(name)
    pipeline = make_pipeline(FunctionTransformer(), model)
    grid = {f"{name.lower()}__n_jobs": [3]} if "n_jobs" in model.get_params() else {}
    search = GridSearchCV(pipeline, grid, cv=[(np.arange(45), np.arange(45, 90))], error_score="raise")
    with expect_unseen_category_warning(name):
        search.fit(X, y)
    np.testing.assert_array_equal(predict_outputs(search, X), expected)


@for_every_estimator
def test_clone_keeps_sample_weight_request(name):
    with config_context(enable_metadata_routing=True):
        cloned = clone(make_estimator(name).set_fit_request(sample_weight=True))
        assert get_routing_for_object(cloned).consumes("fit", ["sample_weight"])


@for_every_estimator
def test_predictions_do_not_depend_on_container(name):
    model, X, _, expected = get_fitted_case(name)
    reordered = X[X.columns[::-1]].assign(extra=1)
    as_text = X.assign(
        colour=" " + X["colour"].str.upper(), amount=X["amount"].map(repr), day=X["day"].astype(str)
    )
    tables = [
        reordered,
        as_text,
        pl.from_pandas(X),
        pa.Table.from_pandas(X),
        X.to_dict("records"),
        X.to_numpy(),
    ]
    for table in tables:
        np.testing.assert_array_equal(predict_outputs(model, table), expected)


@for_every_estimator
def test_predict_one_matches_predict(name):
    model, X, _, _ = get_fitted_case(name)
    assert model.predict_one(X.iloc[7].to_dict()) == pytest.approx(model.predict(X).tolist()[7])


@pytest.mark.filterwarnings("ignore::bagboost.exceptions.EmptyColumnWarning")
@for_every_estimator
def test_unseen_category_is_treated_as_missing(name):
    model, X, _, _ = get_fitted_case(name)
    with expect_unseen_category_warning(name, match="colour.*pink"):
        predictions = predict_outputs(model, X[:20].assign(colour="pink"))
    np.testing.assert_array_equal(predictions, predict_outputs(model, X[:20].assign(colour=None)))


@pytest.mark.filterwarnings("ignore::bagboost.exceptions.EmptyColumnWarning")
@for_every_estimator
def test_non_finite_features_give_finite_predictions(name):
    model, X, _, _ = get_fitted_case(name)
    assert np.isfinite(predict_outputs(model, X[:20].assign(incomplete=np.inf, colour=None))).all()


@for_every_estimator
def test_predict_error_names_invalid_column(name):
    model, X, _, _ = get_fitted_case(name)
    text_in_numeric_column = X["amount"].astype(object).mask(X.index == 3, "plenty")
    tables_by_message = {
        "missing.*'amount'": X.drop(columns="amount"),
        "duplicate.*'amount'": pd.concat([X, X["amount"]], axis=1),
        "'amount'.*'plenty' in row 3": X.assign(amount=text_in_numeric_column),
        "6 features": X.to_numpy()[:, 1:],
    }
    for message, table in tables_by_message.items():
        with pytest.raises(ValueError, match=message):
            model.predict(table)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@for_every_estimator
def test_zero_weight_equals_dropping_row(name):
    X, y = make_table_for(name, 200)
    is_retained = np.arange(len(y)) % 4 > 0
    weighted = make_estimator(name).fit(X, y, sample_weight=is_retained.astype(float))
    dropped = make_estimator(name).fit(
        X[is_retained], y[is_retained], sample_weight=np.ones(is_retained.sum())
    )
    np.testing.assert_array_equal(predict_outputs(weighted, X), predict_outputs(dropped, X))


@for_every_estimator
def test_rejected_fit_leaves_model_unchanged(name):
    model, X, y, expected = get_fitted_case(name)
    other_y = np.arange(len(y)) % 7
    arguments_by_message = {
        "sample_weight": (X, other_y, -np.ones(len(y))),
        "row 5": (X, pd.Series(y).mask(X.index == 5)),
        "'nested'": (X.assign(nested=[[1]] * len(y)), other_y),
    }
    for message, arguments in arguments_by_message.items():
        with pytest.raises((ValueError, TypeError), match=message):
            model.fit(*arguments)
    np.testing.assert_array_equal(predict_outputs(model, X), expected)


@for_every_estimator
def test_fit_error_names_invalid_parameter(name):
    X, y = make_table_for(name, 60)
    for parameter in make_estimator(name).get_params(deep=False):
        params = {parameter: -7.5}
        if parameter == "minority":
            params["imbalance"] = "smote"  # otherwise `minority` is not read
        with pytest.raises(ValueError, match=parameter):
            make_estimator(name, **params).fit(X, y)

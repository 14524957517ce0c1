"""`from_model` returns a model that predicts like the original, or raises."""

import copy
import inspect

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from sklearn import ensemble, tree
from sklearn.base import clone

import bagboost
from bagboost.persistence.importers import probe_tables, sklearn_trees

pytestmark = pytest.mark.filterwarnings("ignore:Categories not seen")
requires_categorical_trees = pytest.mark.skipif(
    "categorical_features" not in inspect.signature(tree.DecisionTreeRegressor).parameters,
    reason="trees have categorical_features from scikit-learn 1.10",
)

N_ROWS = 400
RNG = np.random.default_rng(0)
X = RNG.normal(size=(N_ROWS, 3))
y = X[:, 0] + np.sin(3 * X[:, 1]) + X[:, 2]
CODES = RNG.integers(3, size=N_ROWS)
OTHER_CODES = RNG.integers(3, size=N_ROWS)
XGBOOST_PARAMETERS = {"n_estimators": 4, "n_jobs": 1}
LIGHTGBM_PARAMETERS = {"n_estimators": 4, "n_jobs": 1, "verbose": -1, "min_data_per_group": 3}
MISMATCH_MESSAGE = "do not give its predictions"
REGRESSORS = [
    tree.DecisionTreeRegressor(max_depth=4),
    ensemble.RandomForestRegressor(2, max_depth=4, random_state=0),
    ensemble.GradientBoostingRegressor(n_estimators=3),
    ensemble.HistGradientBoostingRegressor(max_iter=3),
    lightgbm.LGBMRegressor(**LIGHTGBM_PARAMETERS),
    xgboost.XGBRegressor(**XGBOOST_PARAMETERS),
]


def get_class_name(model):
    return type(model).__name__


def assert_same_predictions(imported, original, table):
    method = "predict_proba" if hasattr(original, "predict_proba") else "predict"
    tolerance = 1e-5 if isinstance(original, xgboost.XGBModel) else 1e-11
    expected = getattr(original, method)(table)
    np.testing.assert_allclose(getattr(imported, method)(table), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("model", REGRESSORS, ids=get_class_name)
@pytest.mark.parametrize(
    "transform",
    [
        pytest.param(lambda rows: np.where(rows == 0, 0.5, rows), id="zero"),
        pytest.param(lambda rows: np.nextafter(rows, -np.inf), id="threshold"),
    ],
)
def test_different_routing_is_rejected(model, transform, monkeypatch):
    original = clone(model).fit(X, y)
    predict = original.predict
    monkeypatch.setattr(original, "predict", lambda rows: predict(transform(rows)))
    with pytest.raises(ValueError, match=f"{get_class_name(model)}: .*{MISMATCH_MESSAGE}"):
        bagboost.from_model(original)


@pytest.mark.parametrize("model", [REGRESSORS[index] for index in (0, 1, 3, 4, 5)], ids=get_class_name)
def test_different_missing_value_handling_is_rejected(model, monkeypatch):
    original = clone(model).fit(X, y)
    predict = original.predict
    monkeypatch.setattr(
        original, "predict", lambda rows: predict(np.nan_to_num(rows, nan=np.array([-9, 9, -9])))
    )
    with pytest.raises(ValueError, match=MISMATCH_MESSAGE):
        bagboost.from_model(original)


def test_every_leaf_is_verified(monkeypatch):
    original = tree.DecisionTreeRegressor(random_state=0).fit(X[:40], y[:40])
    for leaf in np.flatnonzero(original.tree_.children_left < 0):
        changed = copy.deepcopy(original)
        changed.tree_.value[leaf] += 1e-6
        monkeypatch.setattr(changed, "predict", original.predict)
        with pytest.raises(ValueError, match=MISMATCH_MESSAGE):
            bagboost.from_model(changed)


def test_probe_frame_covers_all_categories(monkeypatch):
    towns = pd.Categorical([f"town {index % 80}" for index in range(N_ROWS)])
    original = lightgbm.LGBMRegressor(**LIGHTGBM_PARAMETERS).fit(
        pd.DataFrame({"size": X[:, 0], "town": towns}), y
    )
    frames = []
    predict = original.predict
    monkeypatch.setattr(original, "predict", lambda frame: frames.append(frame) or predict(frame))
    bagboost.from_model(original)
    assert list(frames[0].columns) == ["size", "town"]
    assert set(frames[0]["town"].dropna()) > set(towns)
    assert frames[0]["town"].isna().any()


def test_overridden_decision_threshold_is_rejected():
    class ThresholdForest(ensemble.RandomForestClassifier):
        def predict(self, X):
            return self.predict_proba(X)[:, 1] > 0.2

    with pytest.raises(ValueError, match=MISMATCH_MESSAGE):
        bagboost.from_model(ThresholdForest(5, random_state=0).fit(X, y > 0))


def test_original_that_cannot_predict_is_rejected():
    class OfflineTree(tree.DecisionTreeRegressor):
        def predict(self, X):
            raise RuntimeError("not available")

    with pytest.raises(ValueError, match=r"cannot be verified.*not available"):
        bagboost.from_model(OfflineTree().fit(X, y))


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (xgboost.XGBRegressor(n_estimators=300, max_depth=2, n_jobs=1), y + 1e6),
        (xgboost.XGBRegressor(**XGBOOST_PARAMETERS), y * 1e-12),
        (xgboost.XGBRegressor(**XGBOOST_PARAMETERS, objective="reg:gamma"), np.exp(5 * y)),
        (xgboost.XGBClassifier(**XGBOOST_PARAMETERS, base_score=0.99999, min_child_weight=0), y > 0),
        (xgboost.XGBClassifier(**XGBOOST_PARAMETERS), np.zeros(N_ROWS, int)),
        (xgboost.XGBClassifier(**XGBOOST_PARAMETERS, objective="multi:softmax"), CODES),
        (xgboost.XGBClassifier(**XGBOOST_PARAMETERS, objective="multi:softprob", num_class=2), y > 0),
        (lightgbm.LGBMRegressor(**LIGHTGBM_PARAMETERS, boosting_type="dart", pred_early_stop=True), y),
        (lightgbm.LGBMClassifier(**LIGHTGBM_PARAMETERS, use_missing=False), np.array(["a", "b", "c"])[CODES]),
        (ensemble.RandomForestRegressor(3, monotonic_cst=[1, 0, 0], random_state=0), y + 1e12),
        (ensemble.ExtraTreesRegressor(2, criterion="absolute_error", max_depth=3, random_state=0), y),
        (ensemble.RandomForestClassifier(2, random_state=0), CODES),
        (tree.DecisionTreeClassifier(), np.zeros(N_ROWS)),
        (tree.DecisionTreeRegressor(), np.zeros(N_ROWS)),
    ],
    ids=get_class_name,
)
def test_valid_import_is_not_reported_as_a_mismatch(model, target):
    assert_same_predictions(bagboost.from_model(model.fit(X, target)), model, X)


@pytest.mark.parametrize("has_pandas", [True, False])
@pytest.mark.parametrize(
    "categories",
    [
        ["b", "a", "NA"],
        np.array([30, 10, 20]),
        np.array([30, 10, 20], np.int32),
        np.array([3, 1, 2], np.uint8),
    ],
)
@pytest.mark.parametrize(
    "model",
    [
        xgboost.XGBRegressor(**XGBOOST_PARAMETERS, enable_categorical=True),
        lightgbm.LGBMRegressor(**LIGHTGBM_PARAMETERS),
        ensemble.HistGradientBoostingRegressor(max_iter=3),
    ],
    ids=get_class_name,
)
def test_category_types_are_verified(model, categories, has_pandas, monkeypatch):
    frame = pd.DataFrame({"size": X[:, 0], "shop": pd.Categorical.from_codes(CODES, categories)})
    original = clone(model).fit(frame, y + CODES)
    if not has_pandas:
        monkeypatch.setattr(probe_tables, "find_spec", lambda name: None)
    assert_same_predictions(bagboost.from_model(original), original, frame)


@pytest.mark.parametrize(
    "model",
    [
        xgboost.XGBRegressor(**XGBOOST_PARAMETERS, enable_categorical=True),
        ensemble.HistGradientBoostingRegressor(max_iter=3),
    ],
    ids=get_class_name,
)
def test_model_fitted_on_polars_enum_is_imported(model):
    shops = pl.Series(np.array(["b", "é", "c"])[CODES], dtype=pl.Enum(["c", "é", "b"]))
    frame = pl.DataFrame({"size": X[:, 0], "shop": shops})
    assert_same_predictions(bagboost.from_model(model.fit(frame, y + CODES), frame[:1]), model, frame)


@pytest.mark.parametrize("objective", ["binary:logistic", "multi:softmax"])
def test_xgboost_booster_loaded_from_a_file_is_imported(objective, tmp_path):
    frame = pd.DataFrame({"size": X[:, 0], "shop": pd.Categorical.from_codes(CODES, ["b", "a", "c"])})
    original = xgboost.XGBClassifier(**XGBOOST_PARAMETERS, objective=objective, enable_categorical=True)
    original.fit(frame, CODES if objective == "multi:softmax" else y > CODES)
    original.save_model(tmp_path / "model.ubj")
    assert_same_predictions(
        bagboost.from_model(xgboost.Booster(model_file=tmp_path / "model.ubj")), original, frame
    )


def test_lightgbm_booster_loaded_from_a_file_is_imported(tmp_path):
    frame = pd.DataFrame({"size": X[:, 0], "shop": pd.Categorical.from_codes(CODES, ["b", "a", "c"])})
    original = lightgbm.LGBMClassifier(**LIGHTGBM_PARAMETERS).fit(frame, y > CODES)
    original.booster_.save_model(tmp_path / "model.txt")
    assert_same_predictions(
        bagboost.from_model(lightgbm.Booster(model_file=tmp_path / "model.txt")), original, frame
    )


@pytest.mark.parametrize("target", [y > 0, CODES], ids=["binary", "multiclass"])
def test_lightgbm_prediction_early_stopping_is_rejected_until_disabled(target):
    original = lightgbm.LGBMClassifier(**LIGHTGBM_PARAMETERS, pred_early_stop=True).fit(X, target)
    with pytest.raises(ValueError, match="pred_early_stop=False"):
        bagboost.from_model(original)
    assert_same_predictions(bagboost.from_model(original.set_params(pred_early_stop=False)), original, X)


def fit_with_ambiguous_columns(grades, shops):
    frame = pd.DataFrame({"grade": pd.Categorical.from_codes(CODES, grades, ordered=True), "shop": shops})
    original = lightgbm.LGBMRegressor(**LIGHTGBM_PARAMETERS)
    return original.fit(frame, 3 * CODES + 5 * (shops == 1), categorical_feature=["shop"]), frame


@pytest.mark.parametrize("grades", [[1, 2, 3], [2, 1, 0], ["1", "2", "3"], [1, 2, 3, 4]])
@pytest.mark.parametrize("shops", [OTHER_CODES, OTHER_CODES % 2 + 1])
def test_lightgbm_numeric_categories_of_an_unknown_column_require_x(grades, shops):
    original, frame = fit_with_ambiguous_columns(grades, shops)
    with pytest.raises(ValueError, match="training frame as X"):
        bagboost.from_model(original)
    assert_same_predictions(bagboost.from_model(original, frame[:1]), original, frame)


def test_lightgbm_text_categories_of_an_unknown_column_never_predict_wrongly():
    original, frame = fit_with_ambiguous_columns(["low", "medium", "high"], OTHER_CODES)
    with pytest.warns(UserWarning, match="training frame as X"):
        imported = bagboost.from_model(original)
    with pytest.raises(ValueError, match="grade"):
        imported.predict(frame)


@pytest.mark.filterwarnings("error")
def test_lightgbm_numeric_categories_beside_an_indicator_need_no_x():
    frame = pd.DataFrame({"is_open": OTHER_CODES % 2, "shop": pd.Categorical.from_codes(CODES, [10, 20, 30])})
    original = lightgbm.LGBMRegressor(**LIGHTGBM_PARAMETERS).fit(frame, CODES + OTHER_CODES)
    assert_same_predictions(bagboost.from_model(original), original, frame)


@requires_categorical_trees
@pytest.mark.parametrize("container", ["array", "pandas", "polars"])
@pytest.mark.parametrize(
    ("model", "n_categories"),
    [
        (tree.DecisionTreeRegressor(), 8),
        (tree.ExtraTreeClassifier(), 8),
        (ensemble.RandomForestClassifier(3), 100),
        (ensemble.ExtraTreesRegressor(2), 390),
    ],
)
def test_sklearn_categorical_splits_are_imported(model, n_categories, container, tmp_path):
    codes = np.arange(N_ROWS) % n_categories * 3.0
    target = codes % 2 + (X[:, 0] > 0) == 1
    codes[::50] = np.nan
    new_codes = np.append(codes[1:], 1)  # 1 is unseen

    def build_table(codes):
        if container == "array":
            return np.column_stack([X[:, 0], codes])
        shops = [None if np.isnan(code) else f"shop {code}" for code in codes]
        if container == "pandas":
            return pd.DataFrame({"size": X[:, 0], "shop": pd.Categorical(shops)})
        return pl.DataFrame({"size": X[:, 0], "shop": shops}).fill_null("no shop")

    original = clone(model).set_params(categorical_features=[1], random_state=0)
    bagboost.save(bagboost.from_model(original.fit(build_table(codes), target)), tmp_path / "model")
    assert_same_predictions(bagboost.load(tmp_path / "model"), original, build_table(new_codes))


@requires_categorical_trees
def test_sklearn_categorical_tree_of_a_forest_is_rejected():
    forest = ensemble.RandomForestRegressor(1, categorical_features=[0]).fit(CODES[:, None], y)
    with pytest.raises(ValueError, match="pass the forest"):
        bagboost.from_model(forest.estimators_[0])


@requires_categorical_trees
def test_sklearn_categorical_splits_above_the_limit_are_rejected(monkeypatch):
    original = tree.ExtraTreeRegressor(categorical_features=[0]).fit(np.arange(N_ROWS)[:, None], y)
    monkeypatch.setattr(sklearn_trees, "_MAX_LOOKUP_ENTRIES", 1000)
    with pytest.raises(ValueError, match="the limit is 1,000"):
        bagboost.from_model(original)

"""Imported models predict like their originals, and unsupported models are rejected by name."""

import copy

import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import xgboost
from scipy import sparse
from sklearn import ensemble, linear_model, tree
from support.mixed_frames import make_mixed_frame

import bagboost
from bagboost.engine.model.nodes import LEAF

pytestmark = pytest.mark.filterwarnings("ignore:Categories not seen", "ignore:X does not have valid feature")

TABLE, TARGETS = make_mixed_frame(600)
FRAME = (
    TABLE[["size", "debt", "colour", "town"]]
    .replace("Grün", "green")
    .astype({"colour": "category", "town": "category"})
)
NUMERIC_ROWS = np.column_stack([TABLE["size"], TABLE["debt"], FRAME["town"].cat.codes % 7 - 3])


def make_xgboost(class_suffix, **parameters):
    return getattr(xgboost, f"XGB{class_suffix}")(
        **{"n_estimators": 5, "n_jobs": 1, "enable_categorical": True} | parameters
    )


def make_lightgbm(class_suffix, **parameters):
    defaults = {"n_estimators": 5, "n_jobs": 1, "verbose": -1, "min_data_per_group": 3, "cat_smooth": 1}
    return getattr(lightgbm, f"LGBM{class_suffix}")(**defaults | parameters)


def assert_same_predictions(imported, original, table):
    tolerance = 1e-5 if isinstance(original, xgboost.XGBModel) else 1e-11  # XGBoost adds in float32
    if hasattr(original, "predict_proba"):
        np.testing.assert_allclose(
            imported.predict_proba(table), original.predict_proba(table), atol=tolerance, rtol=0
        )
        assert (imported.predict(table) == original.predict(table)).mean() > 0.98  # ties can differ
    else:
        np.testing.assert_allclose(
            imported.predict(table), original.predict(table), atol=tolerance, rtol=tolerance
        )


def append_threshold_rows(model, rows, accepts_nan):
    """Return `rows`, followed by rows at and next to each threshold of `model`."""
    trees = model.model_.trees
    probe_rows = []
    splits = trees.nodes[(trees.nodes["kind"] != LEAF) & (abs(trees.nodes["threshold"]) < 1e30)]
    for column, threshold in zip(
        trees.derived_features.sources[splits["feature"]], splits["threshold"], strict=True
    ):
        nearest = rows[np.argsort(abs(rows[:, column] - threshold))[:3]]
        for value in (*np.nextafter(threshold, [-np.inf, threshold, np.inf]), np.nan if accepts_nan else 0):
            probe_rows.append(np.where(np.arange(rows.shape[1]) == column, value, nearest))
    return np.concatenate([rows, *probe_rows])


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (make_xgboost("Classifier"), "three"),
        (make_xgboost("Regressor", gamma=3, tree_method="exact", enable_categorical=False), "number"),
        (make_xgboost("Regressor"), "pair"),
        (make_xgboost("Regressor", objective="count:poisson"), "count"),
        (
            make_xgboost("Regressor", objective="reg:quantileerror", quantile_alpha=[0.45, 0.5, 0.55]),
            "number",
        ),
        (make_xgboost("Regressor", booster="dart", rate_drop=0.5), "number"),
        (make_xgboost("RFRegressor"), "number"),
        (make_lightgbm("Classifier", sigmoid=0.7), "two"),
        (make_lightgbm("Classifier"), "three"),
        (make_lightgbm("Regressor", objective="tweedie"), "count"),
        (make_lightgbm("Regressor", boosting_type="rf", subsample=0.5, subsample_freq=1), "number"),
        (make_lightgbm("Regressor", min_child_samples=500), "number"),
        (tree.DecisionTreeClassifier(random_state=0), "two"),
        (ensemble.RandomForestClassifier(3, min_samples_leaf=3, random_state=0), "three"),
        (ensemble.ExtraTreesRegressor(2, random_state=0), "pair"),
        (ensemble.GradientBoostingClassifier(n_estimators=4), "three"),
        (ensemble.GradientBoostingClassifier(n_estimators=4, loss="exponential"), "two"),
        (ensemble.GradientBoostingRegressor(n_estimators=4, loss="huber"), "number"),
        (ensemble.HistGradientBoostingClassifier(max_iter=4), "two"),
        (ensemble.HistGradientBoostingClassifier(max_iter=3), "three"),
        (ensemble.HistGradientBoostingRegressor(max_iter=4, loss="poisson"), "count"),
        (ensemble.HistGradientBoostingRegressor(max_iter=4, loss="quantile", quantile=0.8), "number"),
        (ensemble.HistGradientBoostingRegressor(max_iter=2, min_samples_leaf=500), "number"),
    ],
)
def test_predictions_match_around_each_threshold(model, target):
    accepts_nan = not type(model).__name__.startswith("GradientBoosting")
    rows = NUMERIC_ROWS if accepts_nan else np.nan_to_num(NUMERIC_ROWS)
    imported = bagboost.from_model(model.fit(rows, TARGETS[target]))
    assert_same_predictions(imported, model, append_threshold_rows(imported, rows, accepts_nan))


@pytest.fixture(scope="module", params=[make_xgboost, make_lightgbm], ids=["xgboost", "lightgbm"])
def categorical_models(request, tmp_path_factory):
    """An original with categorical columns, and its import after saving and loading."""
    path = tmp_path_factory.mktemp("imported") / "model.bagboost"
    original = request.param("Classifier").fit(FRAME, TARGETS["two"] == "yes")
    bagboost.save(bagboost.from_model(original), path)
    return original, bagboost.load(path)


def test_categorical_predictions_match(categorical_models):
    original, imported = categorical_models
    assert len(
        imported.model_.trees.derived_features.tables
    )  # a split has too many categories for a node's mask
    assert_same_predictions(imported, original, FRAME)
    assert imported.predict_one(FRAME.iloc[0].to_dict()) == original.predict(FRAME)[0]


def test_explanation_matches_original_contributions(categorical_models):
    original, imported = categorical_models
    if isinstance(original, lightgbm.LGBMModel):
        expected = original.predict(FRAME, pred_contrib=True)
    else:
        matrix = xgboost.DMatrix(FRAME, enable_categorical=True)
        expected = original.get_booster().predict(matrix, pred_contribs=True)
    explanation = bagboost.explain(imported, FRAME)
    np.testing.assert_allclose(np.column_stack([explanation.values, explanation.base]), expected, atol=1e-5)


def test_imported_model_exports_to_onnx(categorical_models):
    _, imported = categorical_models
    session = onnxruntime.InferenceSession(bagboost.to_onnx(imported).SerializeToString())
    columns = FRAME.astype({"colour": object, "town": object}).fillna({"colour": ""})
    inputs = {node.name: columns[node.name].to_numpy() for node in session.get_inputs()}
    (probabilities,) = session.run(["probabilities"], inputs)
    np.testing.assert_allclose(probabilities, imported.predict_proba(FRAME), atol=1e-12)


@pytest.mark.parametrize("make_original", [make_xgboost, make_lightgbm])
def test_x_restores_column_information_that_the_library_omits(make_original):
    frame = FRAME.assign(
        colour=TABLE["colour"].astype("category"), town=pd.Categorical(TABLE["town"], ordered=True)
    ).rename(columns={"size": "shoe size"})
    original = make_original("Regressor").fit(frame, TARGETS["number"])
    with pytest.raises(ValueError, match="training frame as X"):
        bagboost.from_model(original)
    assert_same_predictions(bagboost.from_model(original, frame[:1]), original, frame)


@pytest.mark.parametrize(
    ("columns", "message"), [(["size", "debt"], "got 2 columns"), (FRAME.columns[::-1], "in their order")]
)
def test_x_with_other_columns_is_rejected(columns, message):
    original = make_lightgbm("Regressor").fit(FRAME, TARGETS["number"])
    with pytest.raises(ValueError, match=message):
        bagboost.from_model(original, FRAME[columns])


def test_lightgbm_booster_with_category_codes_matches():
    rows = np.column_stack([NUMERIC_ROWS[:, :2], FRAME["town"].cat.codes * 3])
    original = make_lightgbm("Regressor").fit(rows, TARGETS["number"], categorical_feature=[2])
    rows[:3, 2] = [np.nan, 1, 999]
    assert_same_predictions(bagboost.from_model(original.booster_), original, rows)


def test_histogram_boosting_with_text_categories_matches(tmp_path):
    original = ensemble.HistGradientBoostingClassifier(max_iter=8, min_samples_leaf=3)
    bagboost.save(bagboost.from_model(original.fit(FRAME, TARGETS["three"])), tmp_path / "m")
    assert_same_predictions(bagboost.load(tmp_path / "m"), original, FRAME)
    assert_same_predictions(bagboost.load(tmp_path / "m"), original, FRAME.assign(colour="mauve"))


def test_histogram_boosting_with_numeric_categories_matches():
    rows = np.column_stack([NUMERIC_ROWS[:, :2], FRAME["town"].cat.codes % 9 * 10])
    original = ensemble.HistGradientBoostingRegressor(max_iter=5, categorical_features=[2])
    original.fit(rows, TARGETS["number"] + rows[:, 2] % 7 + 9 * np.isnan(rows[:, 1]))
    rows[:3, 2] = [np.nan, 1, -5]
    assert_same_predictions(bagboost.from_model(original), original, rows)


@pytest.mark.parametrize("change", ["strict", "missing", "scale"])
def test_histogram_boosting_with_changed_node_semantics_is_rejected(change, monkeypatch):
    original = ensemble.HistGradientBoostingRegressor(max_iter=5).fit(NUMERIC_ROWS, TARGETS["number"])
    changed = copy.deepcopy(original)
    monkeypatch.setattr(original, "predict", changed.predict)
    nodes = changed._predictors[-1][0].nodes
    deepest = np.argmax(nodes["depth"] * (nodes["is_leaf"] == 0))
    if change == "strict":
        nodes["num_threshold"][deepest] = np.nextafter(nodes["num_threshold"][deepest], -np.inf)
    elif change == "missing":
        nodes["missing_go_to_left"] ^= 1
    else:
        nodes["value"] *= 1.0001
    with pytest.raises(ValueError, match=r"HistGradientBoostingRegressor: .*do not give its predictions"):
        bagboost.from_model(original)


def test_histogram_boosting_without_predictors_attribute_is_rejected():
    original = ensemble.HistGradientBoostingRegressor(max_iter=2).fit(NUMERIC_ROWS, TARGETS["number"])
    del original._predictors
    with pytest.raises(ValueError, match=r"HistGradientBoostingRegressor: .*_predictors"):
        bagboost.from_model(original)


@pytest.fixture(scope="module")
def early_stopped():
    y = TARGETS["number"]
    model = make_xgboost("Regressor", early_stopping_rounds=2)
    model.fit(NUMERIC_ROWS, y, eval_set=[(NUMERIC_ROWS[:50], -y[:50])], verbose=False)
    assert model.best_iteration < model.get_booster().num_boosted_rounds() - 1
    return model


def test_xgboost_estimator_stops_at_best_iteration(early_stopped):
    assert_same_predictions(bagboost.from_model(early_stopped), early_stopped, NUMERIC_ROWS)


def test_xgboost_booster_uses_all_iterations(early_stopped):
    booster = early_stopped.get_booster()
    expected = booster.predict(xgboost.DMatrix(NUMERIC_ROWS))
    np.testing.assert_allclose(bagboost.from_model(booster).predict(NUMERIC_ROWS), expected, atol=1e-5)


def test_xgboost_import_rejects_sparse_rows(early_stopped):
    with pytest.raises(ValueError, match="absent entries"):
        bagboost.from_model(early_stopped).predict(sparse.csr_array(NUMERIC_ROWS))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (make_xgboost("Regressor", booster="gblinear", enable_categorical=False), "gblinear"),
        (make_xgboost("Regressor", missing=0), "0 as missing"),
        (make_xgboost("Classifier", multi_strategy="multi_output_tree"), "multi_output_tree"),
        (make_lightgbm("Regressor", linear_tree=True), "linear_tree"),
        (make_lightgbm("Regressor", zero_as_missing=True), "zero_as_missing"),
        (make_lightgbm("Regressor", reg_sqrt=True), "sqrt"),
        (make_lightgbm("Classifier", objective="multiclassova"), "multiclassova"),
        (ensemble.GradientBoostingRegressor(n_estimators=2, init=linear_model.Ridge()), "Ridge"),
        (linear_model.Ridge(), "Ridge"),
    ],
)
def test_unsupported_model_is_rejected_with_the_reason(model, message):
    with pytest.raises(ValueError, match=message):
        bagboost.from_model(model.fit(np.nan_to_num(NUMERIC_ROWS), TARGETS["three"]))

"""ONNX Runtime's results for exported models, against `predict` and `predict_proba`."""

import json
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from sklearn.base import is_classifier
from sklearn.linear_model import Ridge
from support.mixed_frames import make_mixed_frame

import bagboost as bb
from bagboost.engine.matrix.matrix_reader import ObliqueEvaluator
from bagboost.engine.model.nodes import LEAF, MISSING_LEFT
from bagboost.exceptions import UnsupportedModelError
from bagboost.meta.aggregation.voting_rules import CLASSIFICATION_RULES, REGRESSION_RULES

pytestmark = pytest.mark.filterwarnings("ignore:Categories not seen")

X, TARGETS = make_mixed_frame(500)
X_TEST = make_mixed_frame(300, seed=1)[0]
X_TEST.loc[:5, "colour"] = ["RED", " pink ", "GRÜN", "Light Blue", "never seen", " "]
X_TEST.loc[6:7, "debt"] = [np.inf, -np.inf]
SMALL = {"n_estimators": 6, "random_state": 0}
BAGBOOST_PARAMS = {**SMALL, "n_bags": 2, "learning_rate": 0.3, "projections": True}


def convert_column(column, onnx_type):
    if onnx_type == "tensor(double)":
        return column.to_numpy(float)
    if onnx_type == "tensor(string)":
        return column.astype(object).fillna("").to_numpy(object)
    assert onnx_type == "tensor(int64)"
    return column.to_numpy("M8[us]" if column.dtype.kind == "M" else np.int64).view(np.int64)


def run_exported(estimator, table):
    onnx_model = bb.to_onnx(estimator)
    onnx.checker.check_model(onnx_model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(onnx_model.SerializeToString(), options)
    if isinstance(table, np.ndarray):
        return session.run(None, {"X": table})
    inputs = {info.name: convert_column(table[info.name], info.type) for info in session.get_inputs()}
    return session.run(None, inputs)


def assert_export_matches(estimator, table):
    if not is_classifier(estimator):
        (predictions,) = run_exported(estimator, table)
        np.testing.assert_allclose(predictions, estimator.predict(table), atol=1e-12, strict=True)
        return
    labels, probabilities = run_exported(estimator, table)
    expected_probabilities = estimator.predict_proba(table)
    np.testing.assert_allclose(probabilities, expected_probabilities, atol=1e-12, rtol=0)
    second_largest, largest = np.sort(expected_probabilities)[:, -2:].T
    is_untied = largest - second_largest > 1e-12
    np.testing.assert_array_equal(labels[is_untied], estimator.predict(table)[is_untied])


def make_base_estimators(suffix):
    return [
        (name, getattr(bb, name + suffix)(n_estimators=3, max_depth=4, random_state=0))
        for name in ("GradientBoosting", "RandomForest", "ExtraTrees", "Bagging")
    ]


CLASSIFIERS = make_base_estimators("Classifier")
REGRESSORS = make_base_estimators("Regressor")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("estimator", "target"),
    [
        (bb.BagBoostClassifier(**BAGBOOST_PARAMS), "two"),
        (bb.BagBoostClassifier(**BAGBOOST_PARAMS, multi_strategy="multi_output_tree"), "three"),
        (bb.GradientBoostingClassifier(**SMALL, multi_strategy="one_output_per_tree"), "three"),
        (bb.BagBoostRegressor(**BAGBOOST_PARAMS, loss="poisson"), "count"),
        (bb.GradientBoostingRegressor(**SMALL, loss="quantile", quantile=[0.45, 0.5, 0.55]), "number"),
        (bb.GradientBoostingRegressor(**SMALL, min_samples_leaf=400), "number"),
        (bb.RandomForestClassifier(20, random_state=0), "three"),
        (bb.ExtraTreesRegressor(**SMALL), "pair"),
        (bb.AdaBoostClassifier(**SMALL), "two"),
        (bb.AdaBoostClassifier(**SMALL), "three"),
        (bb.BrownBoostClassifier(**SMALL), "three"),
        (bb.StagewiseBoostingClassifier(**SMALL), "three"),
        (bb.EnsembleSelectionClassifier(CLASSIFIERS, cv=2, random_state=0), "two"),
        *(
            (bb.VotingClassifier(CLASSIFIERS, voting=rule, weights=[1, 2, 2, 1], cv=None), "three")
            for rule in CLASSIFICATION_RULES
        ),
        *((bb.VotingRegressor(REGRESSORS, voting=rule, cv=None), "number") for rule in REGRESSION_RULES),
    ],
)
def test_predictions_match_on_raw_columns(estimator, target):
    assert_export_matches(estimator.fit(X, TARGETS[target]), X_TEST)


def test_predictions_match_at_threshold_boundaries():
    rows = np.random.default_rng(0).normal(size=(200, 2)) * [1, 1e-9] + [0, 1]
    forest = bb.RandomForestRegressor(3, random_state=0).fit(rows, np.arange(200))
    splits = forest.trees_.nodes[forest.trees_.nodes["kind"] != LEAF]
    split_columns = forest.trees_.derived_features.sources[splits["feature"]]
    boundary_rows = []
    for column, threshold in zip(split_columns, splits["threshold"], strict=True):
        nearest_rows = rows[np.argsort(abs(rows[:, column] - threshold))[:6]]
        for value in (np.nextafter(threshold, -np.inf), threshold, np.nextafter(threshold, np.inf), np.nan):
            boundary_rows.append(np.where(np.arange(2) == column, value, nearest_rows))
    assert_export_matches(forest, np.concatenate(boundary_rows))


def test_projections_match_bitwise():
    estimator = bb.GradientBoostingRegressor(**SMALL, projections=True).fit(X, TARGETS["number"])
    booster = estimator.model_
    nodes = booster.trees.nodes.copy()
    evaluator = ObliqueEvaluator(booster.trees.derived_features)
    projections = evaluator.compute_projections(estimator.encode_features(X_TEST))
    node_sources = evaluator.sources[nodes["feature"]]  # the complement of its index for a projection
    oblique_splits = np.flatnonzero((nodes["kind"] >= MISSING_LEFT) & (node_sources < 0))
    assert len(oblique_splits) > 20
    # Move each threshold onto one row's projection, or just below it, where one wrong bit changes the leaf.
    for index in oblique_splits:
        values = projections[~node_sources[index]]
        nearest = float(values[abs(values - nodes["threshold"][index]).argmin()])
        nodes["threshold"][index] = np.nextafter(nearest, -np.inf) if index % 2 else nearest
    modified_booster = replace(booster, trees=replace(booster.trees, nodes=nodes))
    assert_export_matches(estimator.copy_with_model(modified_booster), X_TEST)


def test_predictions_match_on_other_column_types():
    generator = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "prediction": generator.random(300) < 0.5,
            "grade": pd.Categorical(
                generator.choice(["low", "high", None], 300), ["low", "high"], ordered=True
            ),
            "code": pd.Categorical(generator.choice([0, 3, 40], 300)),
            "serial": 2**60 + generator.integers(50, size=300),
            "sent": X["when"][:300].dt.tz_localize("+05:30"),
        }
    )
    forest = bb.ExtraTreesRegressor(**SMALL).fit(table, generator.normal(size=300))
    assert_export_matches(forest, table)
    assert_export_matches(forest, table[table["grade"].isna()])


@pytest.mark.slow
@pytest.mark.parametrize("zone", ["Europe/Paris", "Australia/Lord_Howe"])
def test_predictions_match_across_daylight_saving_transitions(zone):
    def make_timestamp_table(start, **options):
        return pd.DataFrame({"sent": pd.date_range(start, **options, tz="UTC", unit="us").tz_convert(zone)})

    table = make_timestamp_table("2023", periods=2000, freq="263min")
    minute_of_day = table["sent"].dt.hour * 60 + table["sent"].dt.minute
    tree = bb.DecisionTreeRegressor().fit(table, minute_of_day)
    for year in ("1700", "1911", "1976", "2024", "2499", "2503"):
        half_hours = make_timestamp_table(year, periods=366 * 48, freq="30min")
        assert_export_matches(tree, pd.concat([half_hours, half_hours - pd.Timedelta(1, "us")]))


def test_labels_follow_decision_threshold():
    classifier = bb.GradientBoostingClassifier(**SMALL).fit(X, TARGETS["two"])
    default_labels = classifier.predict(X_TEST)
    assert (classifier.decide("no", threshold=0.4).predict(X_TEST) != default_labels).any()
    assert_export_matches(classifier, X_TEST)


def test_file_metadata_lists_classes(tmp_path):
    bb.to_onnx(bb.GradientBoostingClassifier(**SMALL).fit(X, TARGETS["two"]), tmp_path / "model.onnx")
    assert json.loads(onnx.load(tmp_path / "model.onnx").metadata_props[0].value) == ["no", "yes"]


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (bb.VotingRegressor([REGRESSORS[0], ("line", Ridge())], cv=None), "base estimator 'line', Ridge"),
        (bb.BaggingRegressor(Ridge(), n_estimators=2), "BaggingRegressor has .* Ridge"),
        (bb.StackingRegressor(REGRESSORS[:2], cv=2), "StackingRegressor"),
    ],
)
def test_unsupported_model_is_rejected_by_name(estimator, message, tmp_path):
    estimator.fit(X[["debt"]], TARGETS["number"])
    with pytest.raises(UnsupportedModelError, match=message):
        bb.to_onnx(estimator, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("n_old", "n_total"), [(3, 6), (20, 70), (40, 80)])
def test_warm_start_with_new_categories(n_old, n_total):
    rng = np.random.default_rng(0)
    codes = rng.integers(n_total, size=2000)
    table = pd.DataFrame({"store": [f"s{code}" for code in codes], "price": rng.normal(size=2000)})
    y = rng.normal(size=n_total)[codes] + table["price"]
    model = bb.GradientBoostingRegressor(projections=True, warm_start=True, **SMALL)
    model.fit(table[codes < n_old], y[codes < n_old]).set_params(n_estimators=12).fit(table, y)
    assert_export_matches(model, table)

"""A model recognizes its training rows, and every function that needs new rows uses that."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from support.partitions import fit_on_partitions

import bagboost
from bagboost import diagnostics
from bagboost.data.fingerprint.hashing import compute_feature_hashes, compute_row_hashes
from bagboost.data.fingerprint.matching import RowMatch, match_training_rows
from bagboost.data.fingerprint.record import RowFingerprint
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.parallel.collective import LocalCollective

RNG = np.random.default_rng(0)
X, X_NEW = RNG.normal(size=(2, 300, 4))
Y = X[:, 0] + RNG.normal(size=300)
CODES = (Y > 0).astype(np.int32)
PARAMS = {"random_state": 0, "n_jobs": 1}
CLASSIFIERS = [
    bagboost.RandomForestClassifier(5, **PARAMS),
    bagboost.DecisionTreeClassifier(**PARAMS),
    bagboost.GradientBoostingClassifier(n_estimators=5, **PARAMS),
    bagboost.BagBoostClassifier(n_estimators=5, n_bags=2, **PARAMS),
    bagboost.AdaBoostClassifier(n_estimators=3, **PARAMS),
    bagboost.RotationForestClassifier(n_estimators=3, **PARAMS),
    bagboost.BaggingClassifier(estimator=LogisticRegression(), n_estimators=3, **PARAMS),
    bagboost.VotingClassifier([("linear", LogisticRegression())], **PARAMS),
]


def fit_forest(X=X, y=Y, sample_weight=None, **parameters):
    return bagboost.RandomForestRegressor(5, **PARAMS, **parameters).fit(X, y, sample_weight)


def create_fingerprint(X, y):
    feature_hashes = compute_feature_hashes(FeatureMatrix.from_array(X))
    return RowFingerprint.from_partitions(LocalCollective(len(y)), feature_hashes, y)


@pytest.mark.parametrize("model", CLASSIFIERS, ids=lambda model: type(model).__name__)
def test_every_row_match_is_identified(model):
    model.fit(X, CODES)
    assert match_training_rows(model, X, CODES) is RowMatch.SAME_ORDER
    assert match_training_rows(model, X[::-1], CODES[::-1]) is RowMatch.REORDERED
    assert match_training_rows(model, X[:60], CODES[:60]) is RowMatch.OVERLAP
    assert match_training_rows(model, np.vstack([X, X_NEW]), np.tile(CODES, 2)) is RowMatch.OVERLAP
    assert match_training_rows(model, X_NEW, CODES) is RowMatch.DIFFERENT
    assert match_training_rows(model, X, 1 - CODES) is RowMatch.DIFFERENT


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        np.float32,
        np.ndarray.tolist,
        pd.DataFrame,
        pl.DataFrame,
        sparse.csr_array,
        np.negative,
    ],
)
def test_fingerprint_depends_only_on_values(convert):
    values = np.round(X) + 0.0
    values[::7, 1] = np.nan
    # Negating twice, with 0.0 added in between, gives -0.0 for every zero.
    table = -(0.0 - values) if convert is np.negative else convert(values)
    assert fit_forest(table).row_fingerprints_ == fit_forest(values).row_fingerprints_


@pytest.mark.slow
@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 2999), max_size=4, unique=True))
def test_fingerprint_is_independent_of_partitioning(boundaries):
    values = np.random.default_rng(0).integers(0, 12, (3000, 4)).astype(float)
    y = values[:, 0].copy()
    model = fit_on_partitions(bagboost.RandomForestRegressor(1, max_depth=1), values, y, sorted(boundaries))
    assert model.row_fingerprints_ == [create_fingerprint(values, y)]


def test_distinct_rows_of_small_integers_have_distinct_hashes():
    table = np.indices((2,) * 12 + (5, 5)).reshape(14, -1).T
    hashes = compute_row_hashes(FeatureMatrix.from_array(table[:, 1:]), table[:, 0])
    assert len(np.unique(hashes)) == len(table)


@pytest.mark.parametrize("n_values", [2, 4, 8, 16, 100])
@pytest.mark.parametrize("n_rows", [20, 300, 5000])
def test_new_rows_that_equal_training_rows_by_chance_are_not_an_overlap(n_values, n_rows):
    rng = np.random.default_rng(0)
    for n_new_rows in [30, 300, 5000] * 5:
        table = np.floor(n_values * rng.random((n_rows + n_new_rows, 4)) ** 2)
        fingerprint = create_fingerprint(table[:n_rows, 1:], table[:n_rows, 0])
        new_rows = table[n_rows:]
        assert not fingerprint.has_overlap(
            compute_row_hashes(FeatureMatrix.from_array(new_rows[:, 1:]), new_rows[:, 0])
        )


def create_discrete_tables(design_type):
    """Return a training table and an independent one. The last column is the class."""
    rng = np.random.default_rng(0)

    def append_classes(features):
        return np.column_stack([features, features.sum(axis=1) + rng.normal(size=len(features)) > 6])

    if design_type == "factorial":
        design = np.indices((4,) * 4).reshape(4, -1).T
        return append_classes(design), append_classes(design)
    if design_type == "deduplicated":
        table = append_classes(rng.integers(0, 4, (3500, 4)))
        return np.unique(table[:3000], axis=0), table[3000:]
    table = np.repeat([[0, 0], [1, 1]], 50, axis=0)
    return table, rng.permutation(table)


@pytest.mark.parametrize("design_type", ["factorial", "deduplicated", "equal_counts"])
def test_new_rows_from_few_possible_rows_are_accepted(design_type):
    training, new = create_discrete_tables(design_type)
    model = bagboost.RandomForestClassifier(5, **PARAMS).fit(training[:, :-1], training[:, -1])
    stack = bagboost.StackingClassifier([("forest", FrozenEstimator(model))], unseen_rows=True, n_jobs=1)
    assert stack.fit(new[:, :-1], new[:, -1]).score(new[:, :-1], new[:, -1]) > 0.7
    for function in (bagboost.prune, bagboost.RandomForestClassifier.calibrate):
        with pytest.warns(UserWarning, match="few distinct values"):
            function(model, new[:, :-1], new[:, -1])


def test_reordered_training_rows_of_a_factorial_design_are_rejected():
    training = create_discrete_tables("factorial")[0]
    model = bagboost.RandomForestClassifier(5, **PARAMS).fit(training[:, :-1], training[:, -1])
    with pytest.raises(ValueError, match="fitted on"):
        model.calibrate(training[::-1, :-1], training[::-1, -1])


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_resampled_continuous_training_rows_are_rejected(convert):
    rows = np.random.default_rng(0).integers(0, 300, 2000)
    model = bagboost.RandomForestClassifier(5, **PARAMS).fit(X, CODES)
    with pytest.raises(ValueError, match="fitted on"):
        model.calibrate(convert(X[rows]), CODES[rows])


def test_small_fingerprint_recognizes_a_twentieth_of_a_large_table():
    table = np.random.default_rng(0).random((100_000, 3))
    fingerprint = create_fingerprint(table, table[:, 0])
    assert len(fingerprint.bloom_filter) < 600
    assert fingerprint.has_overlap(
        compute_row_hashes(FeatureMatrix.from_array(table[:5000]), table[:5000, 0])
    )


def test_saved_model_recognizes_its_training_rows(tmp_path):
    bagboost.save(fit_forest(), tmp_path / "model")
    assert match_training_rows(bagboost.load(tmp_path / "model"), X[::-1], Y[::-1]) is RowMatch.REORDERED


@pytest.mark.parametrize("rows", [slice(None), slice(None, None, -1), slice(100)])
@pytest.mark.parametrize("function", [bagboost.RandomForestRegressor.calibrate, bagboost.prune])
def test_training_rows_are_rejected_for_calibration_or_pruning(function, rows):
    with pytest.raises(ValueError, match="rows that the model was fitted on"):
        function(fit_forest(), X[rows], Y[rows])


def test_rows_of_weight_zero_are_not_training_rows():
    weights = np.arange(300) % 2
    model = fit_forest(sample_weight=weights).calibrate(X, Y, 1 - weights)
    assert model.predict_interval(X_NEW).shape == (300, 2)
    with pytest.raises(ValueError, match="fitted on"):
        model.calibrate(X, Y, weights)


def test_warm_start_keeps_fingerprint_of_every_table():
    model = fit_forest(warm_start=True).set_params(n_estimators=6).fit(X_NEW, Y)
    assert match_training_rows(model, X, Y).is_seen
    assert match_training_rows(model, X_NEW, Y).is_seen


def test_refit_discards_earlier_fingerprints():
    model = fit_forest(warm_start=True).set_params(n_estimators=6).fit(X_NEW, Y)
    model.set_params(warm_start=False).fit(X_NEW, Y)
    assert match_training_rows(model, X, Y) is RowMatch.DIFFERENT


def test_equal_targets_with_other_features_are_scored_as_new_rows():
    model = bagboost.RandomForestClassifier(20, oob_score=True, **PARAMS).fit(X, CODES)
    assert diagnostics.scores(model, X_NEW, CODES)["accuracy"].value == model.score(X_NEW, CODES)


def test_unseen_rows_does_not_hide_the_training_rows_of_a_frozen_estimator():
    estimators = [("forest", FrozenEstimator(fit_forest()))]
    with pytest.raises(ValueError, match="member 'forest' was fitted on"):
        bagboost.StackingRegressor(estimators, unseen_rows=True).fit(X[:200], Y[:200])


@pytest.mark.parametrize("function", [bagboost.StackingRegressor.calibrate, bagboost.prune])
def test_stacking_rejects_the_training_rows_of_a_frozen_estimator(function):
    estimators = [("forest", FrozenEstimator(fit_forest()))]
    model = bagboost.StackingRegressor(estimators, unseen_rows=True, n_jobs=1).fit(X_NEW[:150], Y[:150])
    with pytest.raises(ValueError, match="fitted on"):
        function(model, X, Y)
    function(model, X_NEW[150:], Y[150:])


@pytest.mark.parametrize(
    ("teacher_class", "y"), [(bagboost.RandomForestClassifier, CODES), (bagboost.RandomForestRegressor, Y)]
)
def test_distilled_model_has_the_training_rows_of_its_teacher(teacher_class, y):
    teacher = teacher_class(5, **PARAMS).fit(X, y)
    student = bagboost.distill(teacher, X_NEW, n_synthetic=300, n_estimators=5, **PARAMS)
    metric = "accuracy" if y is CODES else "R2"
    assert diagnostics.scores(student, X_NEW, y)[metric].value == pytest.approx(student.score(X_NEW, y))
    student.calibrate(X_NEW, y)
    with pytest.raises(ValueError, match="fitted on"):
        student.calibrate(X, y)


def test_unseen_rows_on_training_rows_gives_a_warning_in_diagnostics():
    with pytest.warns(UserWarning, match="hold training rows"):
        diagnostics.scores(fit_forest(), X, Y, unseen_rows=True)


def test_model_without_a_fingerprint_compares_its_targets():
    regressor = fit_forest()
    classifier = bagboost.RandomForestClassifier(5, **PARAMS).fit(X, CODES)
    del regressor.row_fingerprints_, classifier.row_fingerprints_
    with pytest.raises(ValueError, match="fitted on"):
        regressor.calibrate(X, Y)
    with pytest.warns(UserWarning, match="class counts"):
        classifier.calibrate(X_NEW, CODES)


@pytest.mark.parametrize("has_fingerprint", [True, False])
def test_out_of_bag_warm_start_needs_the_same_rows_in_order(has_fingerprint):
    weights = np.arange(300) % 5
    model = fit_forest(sample_weight=weights, oob_score=True, warm_start=True).set_params(n_estimators=9)
    if not has_fingerprint:
        del model.row_fingerprints_
    with pytest.raises(ValueError, match="same rows, in the same order"):
        model.fit(X[::-1], Y[::-1], weights[::-1])
    expected = bagboost.RandomForestRegressor(9, oob_score=True, **PARAMS).fit(X, Y, weights)
    np.testing.assert_allclose(model.fit(X, Y, weights).oob_prediction_, expected.oob_prediction_)


def test_out_of_bag_warm_start_rejects_equal_targets_with_other_features():
    with pytest.raises(ValueError, match="same rows"):
        fit_forest(oob_score=True, warm_start=True).set_params(n_estimators=9).fit(X_NEW, Y)


def test_forest_warm_start_without_new_trees_gives_a_warning():
    with pytest.warns(UserWarning, match="n_estimators"):
        fit_forest(warm_start=True).fit(X, -Y)


def test_forest_warm_start_names_a_column_that_it_cannot_use():
    frame = pd.DataFrame(X, columns=["age", "price", "height", "width"])
    model = fit_forest(frame.assign(price=1.0), warm_start=True).set_params(n_estimators=6)
    with pytest.warns(UserWarning, match="price"):
        model.fit(frame, Y)

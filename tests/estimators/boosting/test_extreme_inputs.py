"""Extreme scales, outliers and degenerate datasets, for every family of tree models."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import r2_score, roc_auc_score
from support.tables import make_smooth_table

import bagboost
from bagboost.exceptions import WildTargetWarning

X, Y = make_smooth_table(1000)
X_NEW, Y_NEW = make_smooth_table(1000, seed=1)
FAMILY_PARAMS = {
    "GradientBoosting": {},
    "BagBoost": {"n_bags": 4},
    "RandomForest": {"n_estimators": 20},
    "ExtraTrees": {"n_estimators": 20},
}


@pytest.fixture(params=FAMILY_PARAMS)
def family(request):
    return request.param


@pytest.fixture
def regressor(family):
    return getattr(bagboost, f"{family}Regressor")(random_state=0, **FAMILY_PARAMS[family])


@pytest.fixture
def classifier(family):
    return getattr(bagboost, f"{family}Classifier")(random_state=0, **FAMILY_PARAMS[family])


@pytest.mark.slow
def test_predictions_are_invariant_to_affine_feature_transforms(regressor):
    integers = (X * 1000).round()
    expected = regressor.fit(integers, Y).predict(integers)
    timestamps = pd.DataFrame(integers).apply(
        lambda column: pd.Timestamp("2026-03-04 05:06:07.5") + pd.to_timedelta(column, "us")
    )
    for transformed in (
        integers * 1e-300,
        integers * 4e304,
        integers + 1e15,
        integers.astype(np.int64) + 2**62,
        timestamps,
    ):
        np.testing.assert_array_equal(regressor.fit(transformed, Y).predict(transformed), expected)


@pytest.mark.slow
@pytest.mark.parametrize(("scale", "offset"), [(1e-300, 0), (1e-9, 0), (1e307, 0), (1, 1e9)])
def test_predictions_follow_affine_target_transforms(regressor, scale, offset):
    expected = regressor.fit(X, Y).predict(X_NEW)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        transformed = regressor.fit(X, Y * scale + offset).predict(X_NEW)
    # Rounding can settle an exact tie between splits the other way.
    assert r2_score(expected, (transformed - offset) / scale) > 0.99


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_predictions_are_invariant_to_weight_scale(classifier, scale):
    weights = np.random.default_rng(0).integers(1, 5, 1000)
    expected = classifier.fit(X, Y > 0, weights).predict_proba(X_NEW)
    assert np.abs(classifier.fit(X, Y > 0, weights * scale).predict_proba(X_NEW) - expected).mean() < 0.01


@pytest.mark.parametrize("n_heavy", [1, 500])
def test_low_weight_rows_are_learned_at_weight_ratio_1e8(regressor, n_heavy):
    is_heavy = np.arange(1000) < n_heavy
    table = np.column_stack([X, is_heavy])
    regressor.fit(table, Y, np.where(is_heavy, 1e8, 1))
    assert regressor.score(np.column_stack([X_NEW, np.zeros(1000)]), Y_NEW) > 0.8


@pytest.mark.parametrize("family", ["GradientBoosting", "BagBoost"])
@pytest.mark.parametrize("outliers", [1e9, -1e300])
def test_single_target_outlier_does_not_degrade_inlier_predictions(regressor, outliers):
    with pytest.warns(WildTargetWarning, match="in row 17"):
        regressor.fit(X, np.where(np.arange(1000) == 17, outliers, Y))
    assert regressor.score(X_NEW, Y_NEW) > 0.93


@pytest.mark.slow
def test_validation_outlier_does_not_trigger_early_stopping():
    iteration_counts = [
        bagboost.GradientBoostingRegressor(random_state=0).fit(X, Y, X_val=X_NEW, y_val=y).n_estimators_
        for y in (Y_NEW, *(np.where(np.arange(1000) == 17, outliers, Y_NEW) for outliers in (1e9, -1e9)))
    ]
    assert min(iteration_counts) > 0.7 * iteration_counts[0]


def test_infinite_values_are_distinct_from_missing(classifier):
    x = np.tile([-np.inf, -1, np.nan, 1, np.inf], 60)[:, None]
    y = np.tile([0, 1, 2, 1, 3], 60)
    assert classifier.fit(x, y).predict([[-np.inf], [-1e308], [np.nan], [1e308], [np.inf]]).tolist() == [
        0,
        1,
        2,
        1,
        3,
    ]


def test_missingness_alone_is_learned(classifier):
    constant_or_missing = np.tile([7, np.nan], 60)[:, None]
    assert classifier.fit(constant_or_missing, np.arange(120) % 2).predict(
        [[np.nan], [7], [np.inf]]
    ).tolist() == [
        1,
        0,
        0,
    ]


@pytest.mark.slow
def test_mostly_zero_column_keeps_its_resolution(regressor):
    rng = np.random.default_rng(0)
    x = np.where(np.arange(40_000) % 200 == 0, rng.uniform(1, 2, 40_000), 0)[:, None]
    grid = np.linspace(1.05, 1.95, 50)[:, None]
    assert regressor.fit(x, np.sin(9 * x[:, 0])).score(grid, np.sin(9 * grid[:, 0])) > 0.9


def test_sparse_equals_dense(classifier):
    dense = np.column_stack([X * (np.abs(X) > [0, 0.5, 1, 1.8, 2, 2.5]), X[:, 0] > 2])
    expected = classifier.fit(dense, Y > 0).predict_proba(dense)
    np.testing.assert_array_equal(
        classifier.fit(sparse.csc_array(dense), Y > 0).predict_proba(sparse.coo_matrix(dense)), expected
    )


def test_twenty_rows_are_learned(classifier, regressor):
    x = np.linspace(0, 1, 20)[:, None]
    assert classifier.fit(x, x[:, 0] > 0.5).predict([[0.1], [0.9]]).tolist() == [False, True]
    assert regressor.fit(x, x[:, 0]).score(x, x[:, 0]) > 0.8


def test_singleton_class_gets_low_probability(classifier):
    labels = np.where(np.arange(1000) == 5, "lone", np.where(Y > 0.5, "high", "low"))
    probabilities = classifier.fit(X, labels).predict_proba(X_NEW)
    assert 0 <= probabilities[:, 1].mean() < 0.01
    assert classifier.score(X_NEW, np.where(Y_NEW > 0.5, "high", "low")) > 0.88


@pytest.mark.slow
def test_rare_positive_class_is_learned(family):
    classifier = getattr(bagboost, f"{family}Classifier")(random_state=0)
    (rows, y) = make_smooth_table(20_000, noise=0.3)
    (new_rows, new_y) = make_smooth_table(50_000, seed=1, noise=0.3)
    threshold = np.quantile(y, 0.999)
    probabilities = classifier.fit(rows, y > threshold).predict_proba(new_rows)[:, 1]
    assert roc_auc_score(new_y > threshold, probabilities) > 0.85
    assert 0.0003 < probabilities.mean() < 0.002


def test_constant_target_gives_constant_without_warning(classifier, regressor):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        np.testing.assert_allclose(regressor.fit(X, np.full(1000, 0.1)).predict(X_NEW), 0.1)
        assert classifier.fit(X, ["only"] * 1000).predict_proba(X_NEW[:2]).tolist() == [[1], [1]]


def test_constant_features_give_mean_target(regressor):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        np.testing.assert_allclose(
            regressor.fit(np.ones((1000, 2)), Y).predict([[1, 5]]), Y.mean(), atol=0.03
        )


@pytest.mark.parametrize("family", ["GradientBoosting", "BagBoost"])
@pytest.mark.parametrize("outliers", [[1e9] * 4, [1e9, 200], [-200]])
def test_target_outliers_do_not_degrade_inlier_predictions(regressor, outliers):
    with pytest.warns(WildTargetWarning):
        regressor.fit(X, np.append(outliers, Y[len(outliers) :]))
    assert regressor.score(X_NEW, Y_NEW) > 0.93


def test_outlier_among_equal_targets_is_isolated():
    y = np.where(np.arange(1000) == 0, 1e9, 5)
    with pytest.warns(WildTargetWarning):
        model = bagboost.GradientBoostingRegressor(n_estimators=5).fit(X, y)
    np.testing.assert_allclose(model.predict(X), 5)


def test_single_nonzero_target_is_not_isolated():
    y = np.where(np.arange(1000) == 0, 1e4, 0)
    model = bagboost.GradientBoostingRegressor(n_estimators=5).fit(X, y)
    assert model.predict(X).mean() == pytest.approx(10, rel=0.2)


@pytest.mark.slow
def test_outlier_in_small_validation_set_is_trimmed():
    model = bagboost.GradientBoostingRegressor(random_state=0)
    assert model.fit(X, Y, X_val=X_NEW[:15], y_val=np.append(1e9, Y_NEW[1:15])).score(X_NEW, Y_NEW) > 0.85


@pytest.mark.slow
@pytest.mark.parametrize(
    ("loss", "y", "scale"),
    [
        (lambda y, raw: (raw - y, np.ones_like(y)), Y * 1e-9, 1e-9),
        ("absolute_error", np.append([1e9] * 10, Y[10:]), 1),
    ],
)
def test_early_stopping_is_invariant_to_loss_scale(loss, y, scale):
    assert (
        bagboost.GradientBoostingRegressor(loss=loss, random_state=0).fit(X, y).score(X_NEW, Y_NEW * scale)
        > 0.93
    )


def test_high_cardinality_category_separates_many_classes(classifier):
    categories = np.random.default_rng(0).integers(60, size=3000)
    table = pd.DataFrame({"code": pd.Categorical(categories)})
    if "n_iter_no_change" in classifier.get_params():
        classifier.set_params(n_estimators=80)
    assert (
        classifier.fit(table[:2000], categories[:2000] % 20).score(table[2000:], categories[2000:] % 20)
        > 0.97
    )


@pytest.mark.parametrize("family", ["GradientBoosting", "BagBoost"])
@pytest.mark.parametrize("seed", range(4))
def test_drift_in_newest_rows_is_learned_without_other_signal(regressor, seed):
    time = np.arange(1000)
    table = np.column_stack([X, time])
    y = 20.0 * (time > 960) + np.random.default_rng(seed).normal(size=1000)
    assert regressor.fit(table, y, time=time).predict(table[-20:]).mean() > 15

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.metrics import balanced_accuracy_score, r2_score
from support.tables import make_mixed_table, make_smooth_table

from bagboost import (
    BaggingRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

X, Y = make_smooth_table(600)
X_NEW, _ = make_smooth_table(600, seed=1)


def make_waveform(n_rows, rng):
    """Return the three-class waveform problem of Breiman et al. (1984)."""
    peaks = np.array([[11, 15], [11, 7], [15, 7]])
    y = rng.integers(3, size=n_rows)
    waves = np.maximum(6 - np.abs(np.arange(1, 22) - peaks[y][:, :, None]), 0)
    mixture = rng.random((n_rows, 1))
    return mixture * waves[:, 0] + (1 - mixture) * waves[:, 1] + rng.normal(size=(n_rows, 21)), y


def test_constant_features_do_not_count_toward_max_features():
    features = np.column_stack([np.eye(100)[:, :30], np.arange(100)])
    labels = np.arange(100) % 2
    assert ExtraTreesClassifier(3, max_features=1).fit(features, labels).score(features, labels) == 1


def test_features_are_sampled_per_node():
    trees = RandomForestRegressor(1, max_features=1, random_state=0).fit(X, Y).trees_
    assert len(trees.derived_features) == 6


@pytest.mark.slow
def test_waveform_error_matches_published_value():
    rng = np.random.default_rng(0)
    errors = []
    for seed in range(12):
        model = RandomForestClassifier(random_state=seed).fit(*make_waveform(300, rng))
        errors.append(1 - model.score(*make_waveform(1500, rng)))
    assert np.mean(errors) == pytest.approx(0.170, abs=0.01)


@pytest.mark.slow
def test_oob_score_is_at_chance_for_random_labels():
    table, _, _ = make_mixed_table(2000)
    labels = np.random.default_rng(5).integers(2, size=2000)
    model = RandomForestClassifier(60, oob_score=True, random_state=0).fit(table.drop(columns="shop"), labels)
    assert model.score(table, labels) > 0.99
    assert model.oob_score_ == pytest.approx(0.5, abs=0.035)
    # "shop" is target-encoded, which must not leak the labels.
    label_sets = np.random.default_rng(6).integers(2, size=(6, 2000))
    scores = [model.fit(table, random_labels).oob_score_ for random_labels in label_sets]
    assert np.mean(scores) == pytest.approx(0.5, abs=0.025)


def test_rows_in_every_bootstrap_have_no_oob_prediction():
    model = RandomForestRegressor(3, oob_score=True, random_state=0).fit(X, Y + 100)
    is_predicted = ~np.isnan(model.oob_prediction_)
    assert 1 - is_predicted.mean() == pytest.approx(0.632**3, abs=0.05)
    expected = r2_score(Y[is_predicted] + 100, model.oob_prediction_[is_predicted])
    assert model.oob_score_ == pytest.approx(expected)


def test_oob_score_weights_outputs_equally():
    targets = np.column_stack([Y, 1000 * np.random.default_rng(0).normal(size=600)])
    model = RandomForestRegressor(30, oob_score=True, random_state=0).fit(X, targets)
    assert model.oob_score_ == pytest.approx(r2_score(targets, model.oob_prediction_))


def test_oob_score_is_rejected_with_time():
    with pytest.raises(ValueError, match="cannot be combined with time"):
        RandomForestRegressor(30, oob_score=True).fit(X, Y, time=np.arange(600))


def test_sample_weight_shifts_probabilities():
    labels = np.random.default_rng(0).integers(2, size=600)
    model = RandomForestClassifier(random_state=0).fit(X, labels, np.where(labels, 9, 1))
    assert model.predict_proba(X_NEW)[:, 1].mean() > 0.65


def test_balanced_bootstrap_recovers_minority_class():
    features, labels = make_classification(10_000, weights=[0.98], flip_y=0, random_state=0)

    def compute_balanced_accuracy(bootstrap):
        model = RandomForestClassifier(bootstrap=bootstrap, random_state=0).fit(features[::2], labels[::2])
        return balanced_accuracy_score(labels[1::2], model.predict(features[1::2]))

    assert compute_balanced_accuracy(True) < 0.7
    assert compute_balanced_accuracy("balanced") > 0.83


def test_groups_prevent_leakage_in_oob_score():
    groups = np.repeat(np.arange(150), 4)
    rng = np.random.default_rng(0)
    y = rng.normal(size=150)[groups] + rng.normal(0, 1e-3, 600)  # exact copies would be grouped anyway
    model = RandomForestRegressor(40, oob_score=True, random_state=0)
    assert model.fit(X[groups], y).oob_score_ > 0.8
    assert model.fit(X[groups], y, groups=groups).oob_score_ < 0.05
    assert (np.ptp(model.oob_counts_.reshape(-1, 4), axis=1) == 0).all()


@pytest.mark.parametrize("min_samples_leaf", [5, 40])
def test_quantiles_follow_heteroscedastic_noise(min_samples_leaf):
    rng = np.random.default_rng(0)
    features = rng.random((6000, 3))
    y = rng.normal(size=6000) * np.where(features[:, 0] > 0.5, 4, 1)
    model = RandomForestRegressor(min_samples_leaf=min_samples_leaf, random_state=0)
    model.fit(features[:4000], y[:4000])
    lower, upper = model.predict_quantiles(features[4000:], [0.1, 0.9]).T
    assert np.mean((lower < y[4000:]) & (y[4000:] < upper)) == pytest.approx(0.8, abs=0.05)
    is_noisy = features[4000:, 0] > 0.5
    assert (upper - lower)[is_noisy].mean() > 3 * (upper - lower)[~is_noisy].mean()


def test_classifier_has_no_regression_attributes():
    model = RandomForestClassifier(5, oob_score=True, random_state=0).fit(X, Y > 0)
    for name in ("predict_quantiles", "targets_", "oob_prediction_"):
        assert not hasattr(model, name)


def test_apply_returns_leaves_of_predictions():
    model = ExtraTreesRegressor(4, max_depth=3, random_state=0).fit(X, Y)
    leaf_means = [
        (np.bincount(leaves, Y) / np.bincount(leaves).clip(1))[leaves] for leaves in model.apply(X).T
    ]
    np.testing.assert_allclose(np.mean(leaf_means, axis=0), model.predict(X))


def test_warm_start_equals_single_larger_fit():
    table, y, _ = make_mixed_table(300)
    actual = RandomForestRegressor(5, warm_start=True, oob_score=True, random_state=0).fit(table, y)
    actual.set_params(n_estimators=12).fit(table, y)
    expected = RandomForestRegressor(12, oob_score=True, random_state=0).fit(table, y)
    np.testing.assert_array_equal(actual.predict(table), expected.predict(table))
    np.testing.assert_array_equal(
        actual.predict_quantiles(table, 0.3), expected.predict_quantiles(table, 0.3)
    )
    np.testing.assert_allclose(actual.oob_prediction_, expected.oob_prediction_)


def test_selected_trees_keep_their_leaf_samples():
    forest = RandomForestRegressor(8, random_state=0).fit(X, Y)
    actual = forest.copy_with_model(forest.model_.select_estimators(np.arange(3)))
    expected = RandomForestRegressor(3, random_state=0).fit(X, Y)
    assert actual.n_estimators == 3
    np.testing.assert_array_equal(
        actual.predict_quantiles(X_NEW, 0.3), expected.predict_quantiles(X_NEW, 0.3)
    )


def test_forest_with_all_features_resembles_bagging():
    bagged_predictions = BaggingRegressor(random_state=0).fit(X, Y).predict(X_NEW)

    def compute_distance(model):
        return np.std(model.fit(X, Y).predict(X_NEW) - bagged_predictions)

    tolerance = 1.3 * compute_distance(BaggingRegressor(random_state=1))
    assert compute_distance(RandomForestRegressor(max_features=None, random_state=0)) < tolerance
    assert compute_distance(RandomForestRegressor(max_features=1, random_state=0)) > tolerance


def test_weighted_member_predictions_equal_predict_proba():
    features, labels = make_classification(100, random_state=0)
    forest = RandomForestClassifier(7, random_state=0).fit(features, labels)
    weighted_mean = np.tensordot(forest.member_weights_, forest.member_predictions(features), 1)
    np.testing.assert_allclose(weighted_mean, forest.predict_proba(features))

"""`prune`."""

import numpy as np
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from support.tables import make_smooth_table

import bagboost as bb

X, y = make_smooth_table(4000, noise=0.5)
LABELS = np.digitize(y, [0, 1.2])
TRAIN = (X[:800], y[:800])
VALIDATION = (X[800:2000], y[800:2000])
LABELED_TRAIN = (X[:300], LABELS[:300])
LABELED_VALIDATION = (X[300:], LABELS[300:])


def compute_test_rmse(estimator):
    return root_mean_squared_error(y[2000:], estimator.predict(X[2000:]))


def make_base_estimators():
    return [
        ("mean", DummyRegressor()),
        ("overfit", KNeighborsRegressor(1)),
        ("ridge", Ridge()),
        ("tree", DecisionTreeRegressor(min_samples_leaf=15)),
    ]


@pytest.fixture(scope="module")
def forest():
    return bb.RandomForestRegressor(40, oob_score=True, random_state=0).fit(*TRAIN)


def test_pruned_forest_keeps_original_tree(forest):
    pruned = bb.prune(forest, *VALIDATION, n_members=1)
    assert (forest.apply(X).T == pruned.apply(X).T).all(axis=1).sum() == 1


def test_pruned_forest_keeps_leaf_targets(forest):
    pruned = bb.prune(forest, *VALIDATION, n_members=1)
    # A leaf of a fully grown tree holds one row, whose target is then every quantile.
    np.testing.assert_allclose(pruned.predict_quantiles(X, 0.3), pruned.predict(X), atol=1e-4)


def test_pruned_copy_has_no_held_out_score(forest):
    assert not hasattr(bb.prune(forest, *VALIDATION, n_members=1), "held_out_score_")
    assert hasattr(forest, "held_out_score_")


def test_tolerance_bounds_mean_forest_test_loss():
    loss_ratios = []
    for seed in range(6):
        forest = bb.RandomForestRegressor(40, random_state=seed).fit(*TRAIN)
        pruned = bb.prune(forest, *VALIDATION, tolerance=0.03)
        assert 3 < pruned.n_estimators < 25
        loss_ratios.append(compute_test_rmse(pruned) / compute_test_rmse(forest))
    assert np.mean(loss_ratios) < 1.03


def test_pruned_forest_survives_round_trip(forest, tmp_path):
    pruned = bb.prune(forest, *VALIDATION, n_members=5)
    bb.save(pruned, tmp_path / "pruned.bagboost")
    np.testing.assert_array_equal(bb.load(tmp_path / "pruned.bagboost").predict(X), pruned.predict(X))


def test_original_is_unchanged(forest):
    expected = forest.predict(X)
    bb.prune(forest, *VALIDATION, tolerance=0.03)
    np.testing.assert_array_equal(forest.predict(X), expected)


@pytest.mark.parametrize("options", [{}, {"tolerance": 0.03}])
def test_tolerance_rejects_training_rows(forest, options):
    with pytest.raises(ValueError, match="was fitted on"):
        bb.prune(forest, *TRAIN, **options)


def test_zero_n_members_is_rejected(forest):
    with pytest.raises(ValueError, match="n_members"):
        bb.prune(forest, *VALIDATION, n_members=0)


def test_single_tree_is_rejected():
    with pytest.raises(ValueError, match="DecisionTreeRegressor has no base estimators"):
        bb.prune(bb.DecisionTreeRegressor().fit(*TRAIN), *VALIDATION)


@pytest.mark.slow
def test_bagboost_keeps_complete_boosters():
    estimator = bb.BagBoostRegressor(n_estimators=60, learning_rate=0.2, random_state=0).fit(*TRAIN)
    pruned = bb.prune(estimator, *VALIDATION, n_members=3)
    assert len(pruned.estimators_) == 3
    expected = np.mean([booster.predict(X) for booster in pruned.estimators_], axis=0)
    np.testing.assert_allclose(pruned.predict(X), expected)


def test_booster_stops_at_first_iteration_within_tolerance():
    booster = bb.GradientBoostingRegressor(n_estimators=60, random_state=0).fit(*TRAIN)
    X_val, y_val = VALIDATION
    losses = np.array([root_mean_squared_error(y_val, stage) for stage in booster.staged_predict(X_val)])
    pruned = bb.prune(booster, X_val, y_val, tolerance=0.05)
    assert pruned.n_estimators_ == 1 + np.flatnonzero(losses <= 1.05 * losses[-1])[0] < 40
    np.testing.assert_allclose(pruned.predict(X), list(booster.staged_predict(X))[pruned.n_estimators_ - 1])


def test_multiclass_booster_keeps_complete_iterations():
    booster = bb.GradientBoostingClassifier(n_estimators=20, random_state=0).fit(*LABELED_TRAIN)
    assert booster.model_.trees_per_iteration == 3
    stages = list(booster.staged_predict_proba(X))
    losses = np.array([log_loss(LABELS[300:], stage[300:]) for stage in stages])
    size_within_tolerance = 1 + np.flatnonzero(losses <= 1.1 * losses[-1])[0]
    cases = [({"n_members": 4}, 4), ({"n_members": 50}, 20), ({"tolerance": 0.1}, size_within_tolerance)]
    for options, expected_size in cases:
        pruned = bb.prune(booster, *LABELED_VALIDATION, **options)
        assert pruned.n_estimators_ == expected_size
        np.testing.assert_allclose(pruned.predict_proba(X), stages[expected_size - 1])


@pytest.mark.parametrize("name", ["Bagging", "RotationForest", "CBB", "Decorate", "RandomForest"])
def test_independent_estimators_are_kept_unchanged(name):
    ensemble = getattr(bb, name + "Classifier")(n_estimators=10, max_depth=3, random_state=0)
    ensemble.fit(*LABELED_TRAIN)
    pruned = bb.prune(ensemble, X[300:900], LABELS[300:900], n_members=2, metric="brier")
    retained_predictions = pruned.member_predictions(X)
    original_predictions = ensemble.member_predictions(X)
    assert len(retained_predictions) == 2
    for retained in retained_predictions:
        assert any(np.array_equal(retained, original) for original in original_predictions)
    expected = np.average(retained_predictions, axis=0, weights=getattr(pruned, "member_weights_", None))
    np.testing.assert_allclose(pruned.predict_proba(X), expected)


@pytest.fixture(scope="module", params=[bb.AdaBoostClassifier, bb.StagewiseBoostingClassifier])
def classic_booster(request):
    return request.param(n_estimators=30, random_state=0).fit(*LABELED_TRAIN)


def test_classic_booster_keeps_first_iterations(classic_booster):
    stages = list(classic_booster.staged_predict_proba(X))
    pruned = bb.prune(classic_booster, *LABELED_VALIDATION, n_members=4)
    np.testing.assert_allclose(pruned.predict_proba(X), stages[3])


def test_tolerance_bounds_classic_booster_error(classic_booster):
    pruned = bb.prune(classic_booster, *LABELED_VALIDATION, tolerance=0.2, metric="accuracy")
    assert len(pruned.member_weights_) < len(classic_booster.member_weights_)
    assert 1 - pruned.score(*LABELED_VALIDATION) <= 1.2 * (1 - classic_booster.score(*LABELED_VALIDATION))


def test_stack_is_refitted_on_retained_estimators_only():
    stack = bb.StackingRegressor(make_base_estimators(), final_estimator=LinearRegression(), random_state=0)
    pruned = bb.prune(stack.fit(*TRAIN), *VALIDATION, n_members=2)
    assert list(pruned.named_estimators_) == ["ridge", "tree"]
    stack.named_estimators_["overfit"].predict = None  # a call to the dropped estimator would now fail
    X_val, y_val = VALIDATION
    refitted = LinearRegression().fit(pruned.member_predictions(X_val)[..., 0].T, y_val)
    np.testing.assert_allclose(pruned.predict(X), refitted.predict(pruned.member_predictions(X)[..., 0].T))


@pytest.mark.parametrize(
    "name",
    ["Voting", "Stacking", "EnsembleSelection", "BayesianAveraging", "MixtureOfExperts", "AutoEnsemble"],
)
def test_combiner_uses_oof_predictions_for_training_rows(name):
    combiner = getattr(bb, name + "Regressor")(make_base_estimators(), cv=3, random_state=0).fit(*TRAIN)
    assert list(bb.prune(combiner, *TRAIN, n_members=1).named_estimators_) == ["tree"]
    assert compute_test_rmse(bb.prune(combiner, *TRAIN, tolerance=0.02)) < 1.04 * compute_test_rmse(combiner)


BINARY_LABELS = y > 0.5


@pytest.fixture(params=[(1, None), (3, 3)], ids=["without_cv", "with_cv"])
def binary_vote(request):
    min_samples_leaf, cv = request.param
    estimators = [
        ("overfit", DecisionTreeClassifier(min_samples_leaf=min_samples_leaf, random_state=0)),
        ("stump", DecisionTreeClassifier(max_depth=1)),
    ]
    vote = bb.VotingClassifier(estimators, weights=[1, 9], cv=cv, random_state=0)
    return vote.fit(X[:400], BINARY_LABELS[:400])


def test_shuffled_training_rows_are_rejected(binary_vote):
    with pytest.raises(ValueError, match="was fitted on"):
        bb.prune(binary_vote, X[:400][::-1], BINARY_LABELS[:400][::-1], n_members=1)


def test_new_rows_with_training_class_counts_are_accepted(binary_vote):
    class_counts = np.bincount(BINARY_LABELS[:400])
    rows = np.concatenate(
        [
            400 + np.flatnonzero(BINARY_LABELS[400:] == label)[:count]
            for label, count in enumerate(class_counts)
        ]
    )
    assert len(bb.prune(binary_vote, X[rows], BINARY_LABELS[rows], n_members=1).estimators_) == 1


def record_final_estimator_arguments(argument_name):
    """Prune a stack with `groups` or `time`, and return that argument of each fit of the final estimator."""
    arguments = []

    class RecordingRidge(Ridge):
        def fit(self, X, y, groups=None, time=None):
            arguments.append(groups if time is None else time)
            return super().fit(X, y)

    stack = bb.StackingRegressor(make_base_estimators()[2:], final_estimator=RecordingRidge(), cv=2)
    stack.fit(*TRAIN)
    arguments.clear()
    bb.prune(stack, *VALIDATION, tolerance=0.01, **{argument_name: np.arange(1200) // 7})
    return arguments


def test_folds_have_disjoint_groups():
    first_fold, second_fold, *_, all_rows = record_final_estimator_arguments("groups")
    assert set(first_fold).isdisjoint(second_fold)
    assert len(all_rows) == 1200


def test_folds_train_on_earlier_times():
    first_fold, second_fold, *_, all_rows = record_final_estimator_arguments("time")
    assert first_fold.max() < second_fold.max() < 171
    assert len(all_rows) == 1200

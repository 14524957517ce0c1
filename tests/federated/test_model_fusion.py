"""Fusing independently fitted models, and preparing a model to be shared."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_digits, make_friedman1
from sklearn.linear_model import Ridge

import bagboost
from bagboost.engine.inference.predictor import get_predictor
from bagboost.engine.model.tree_ensemble import TreeEnsemble
from bagboost.federated import fuse, shareable

X, Y = load_digits(return_X_y=True)
PARTY_INDEX = np.arange(len(Y)) % 6
IS_TEST = PARTY_INDEX == 5
FRIEDMAN_X, FRIEDMAN_Y = make_friedman1(300, noise=1, random_state=0)


def fit_forest(rows, y=Y, n_estimators=20):
    return bagboost.RandomForestClassifier(n_estimators=n_estimators, random_state=0).fit(X[rows], y[rows])


def compute_test_accuracy(model):
    return model.score(X[IS_TEST], Y[IS_TEST])


@pytest.fixture(scope="module")
def forests():
    return [fit_forest(index == PARTY_INDEX) for index in range(4)]


def test_forests_weighted_by_tree_count_equal_one_forest():
    small = fit_forest(PARTY_INDEX % 2 == 0, n_estimators=3)
    large = fit_forest(PARTY_INDEX % 2 == 0, Y[::-1], n_estimators=9)
    sums = np.zeros((len(X), 10))
    trees = TreeEnsemble.concatenate([small.trees_, large.trees_])
    get_predictor(trees).add_predictions(small.encode_features(X), sums, 1)
    fused = fuse({"small": small, "large": large}, weights={"large": 9, "small": 3})
    np.testing.assert_allclose(fused.predict_proba(X), sums / sums.sum(axis=1, keepdims=True), atol=1e-12)


def test_class_of_a_single_party_is_not_outvoted():
    models = [fit_forest((index == PARTY_INDEX) & ((Y < 9) | (index == 0))) for index in range(5)]
    is_rare_class = IS_TEST & (Y == 9)
    assert fuse(models).score(X[is_rare_class], Y[is_rare_class]) > 0.5
    assert compute_test_accuracy(fuse(models)) > max(map(compute_test_accuracy, models))


class FaultyClassifier(ClassifierMixin, BaseEstimator):
    """Predicts `probability` for every class, or raises if that is None."""

    def __init__(self, probability):
        self.probability = probability

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X):
        if self.probability is None:
            raise OSError("The model is unavailable.")
        return np.full((len(X), len(self.classes_)), self.probability)


@pytest.mark.parametrize("labels", [(Y + 1) % 10, 77 + Y % 2], ids=["shifted", "new_classes"])
def test_median_tolerates_one_party_with_wrong_labels(forests, labels):
    fused = fuse([*forests[:2], fit_forest(PARTY_INDEX == 4, labels)], "median")
    assert compute_test_accuracy(fused) > min(map(compute_test_accuracy, forests[:2])) - 0.03


@pytest.mark.parametrize("probability", [None, np.nan, 1e300])
def test_median_omits_one_faulty_model_with_a_warning(forests, probability):
    fused = fuse([*forests[:2], FaultyClassifier(probability).fit(X, Y)], "median")
    with pytest.warns(RuntimeWarning, match="party 2"):
        accuracy = compute_test_accuracy(fused)
    assert accuracy > min(map(compute_test_accuracy, forests[:2])) - 0.03


@pytest.mark.parametrize("probability", [None, np.nan, 1e300])
def test_mean_raises_the_error_of_a_faulty_model(forests, probability):
    fused = fuse([*forests[:2], FaultyClassifier(probability).fit(X, Y)])
    with pytest.raises((ValueError, OSError), match="party 2"):
        fused.predict(X)


@pytest.fixture(scope="module")
def regressors():
    """Three regressors, the last of which is corrupt."""
    scales = [1, 1, 1e12]
    return [Ridge().fit(FRIEDMAN_X[index::3], FRIEDMAN_Y[index::3] * scales[index]) for index in range(3)]


def test_median_of_regressors_equals_the_median_of_predictions(regressors):
    expected = np.median([model.predict(FRIEDMAN_X) for model in regressors], axis=0)
    np.testing.assert_allclose(fuse(regressors, "median").predict(FRIEDMAN_X), expected)


def test_mean_of_regressors_follows_the_weights(regressors):
    expected = 0.25 * regressors[0].predict(FRIEDMAN_X) + 0.75 * regressors[1].predict(FRIEDMAN_X)
    np.testing.assert_allclose(fuse(regressors, weights=[1, 3, 0]).predict(FRIEDMAN_X), expected)


def test_selection_drops_a_corrupt_regressor(regressors):
    assert "party 2" not in fuse(regressors, "selection", X=FRIEDMAN_X, y=FRIEDMAN_Y).named_estimators_


def test_selection_drops_a_corrupt_classifier(forests):
    models = [*forests, fit_forest(PARTY_INDEX == 4, (Y + 1) % 10)]
    fused = fuse(models, "selection", X=X[IS_TEST], y=Y[IS_TEST])
    assert "party 4" not in fused.named_estimators_
    assert len(fused.named_estimators_) > 1


def test_selection_rejects_a_permuted_index(regressors):
    with pytest.raises(ValueError, match="index of y has the same labels"):
        fuse(regressors, "selection", X=pd.DataFrame(FRIEDMAN_X), y=pd.Series(FRIEDMAN_Y)[::-1])


@pytest.mark.parametrize("weights", [pd.Series({"south": 1, "north": 3}), pd.Series([3, 1])])
def test_series_of_weights_is_matched_by_party_name_if_it_has_names(regressors, weights):
    fused = fuse({"north": regressors[0], "south": regressors[1]}, weights=weights)
    np.testing.assert_allclose(fused.member_weights_, [0.75, 0.25])


@pytest.mark.parametrize("method", ["mean", "median", "selection"])
def test_fusion_of_different_categories_and_classes_survives_saving(method, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=1200), "kind": rng.choice(list("abcd"), 1200)})
    y = np.array(["low", "middle", "very high"])[np.digitize(table.x + (table.kind == "b"), [-0.3, 0.7])]
    models = {}
    for name, rows in {"north": y != "low", "south": table.kind != "a", "west": y != "very high"}.items():
        model = bagboost.GradientBoostingClassifier(n_estimators=30, learning_rate=0.3, random_state=0)
        bagboost.save(shareable(model.fit(table[rows], y[rows])), tmp_path / name)
        models[name] = bagboost.load(tmp_path / name)
    fused = fuse(models, method, **({"X": table, "y": y} if method == "selection" else {}))
    bagboost.save(fused, tmp_path / "fused")
    loaded = bagboost.load(tmp_path / "fused")
    np.testing.assert_array_equal(loaded.predict_proba(table[["kind", "x"]]), fused.predict_proba(table))
    assert loaded.score(table, y) > 0.9
    assert loaded.predict_one({"kind": "b", "x": 2.0}) == "very high"


def test_fused_schema_has_the_columns_and_categories_of_every_party():
    table = pd.DataFrame({"x": np.arange(90.0), "kind": list("abc") * 30, "constant": 1})
    party_tables = [table[table.kind == "a"], table[table.kind != "a"], table[table.kind != "c"]]
    schema = fuse([bagboost.DecisionTreeRegressor().fit(rows, rows.x) for rows in party_tables]).schema_
    assert list(schema.set_aside) == ["constant"]
    assert schema.category_counts.tolist() == [0, 3]


@pytest.mark.parametrize(
    "model",
    [
        bagboost.BagBoostRegressor(n_bags=2, n_estimators=5),
        bagboost.RandomForestRegressor(5, oob_score=True, min_samples_leaf=10),
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore")
def test_only_the_shareable_copy_omits_training_targets(model, tmp_path):
    model.fit(FRIEDMAN_X, FRIEDMAN_Y)
    for saved_model, has_target in ((model, True), (shareable(model), False)):
        bagboost.save(saved_model, tmp_path / "model")
        assert (FRIEDMAN_Y[7].tobytes() in (tmp_path / "model").read_bytes()) == has_target
        loaded = bagboost.load(tmp_path / "model")
        np.testing.assert_array_equal(loaded.predict(FRIEDMAN_X), model.predict(FRIEDMAN_X))


def test_shareable_bagboost_has_only_the_average_of_its_boosters():
    model = bagboost.BagBoostRegressor(n_bags=2, n_estimators=5, random_state=0).fit(FRIEDMAN_X, FRIEDMAN_Y)
    assert len(model.model_.boosters) == 2
    assert len(shareable(model).model_.boosters) == 1


def test_shareable_rejects_a_model_that_may_contain_rows():
    model = bagboost.VotingRegressor([("ridge", Ridge())]).fit(FRIEDMAN_X, FRIEDMAN_Y)
    with pytest.raises(TypeError, match="may contain training rows"):
        shareable(model)


@pytest.mark.parametrize(
    ("n_models", "options", "message"),
    [
        (0, {}, "list of fitted"),
        (4, {"method": "vote"}, "method"),
        (4, {"weights": [1, 2]}, "weights"),
        (4, {"method": "median", "weights": [1e9, 1, 1, 1]}, "Omit weights"),
        (2, {"method": "median"}, "3 models"),
        (4, {"method": "selection", "X": X}, "needs both"),
        (4, {"X": X, "y": Y}, "only to method='selection'"),
    ],
)
def test_invalid_argument_is_named(forests, n_models, options, message):
    with pytest.raises(ValueError, match=message):
        fuse(forests[:n_models], **options)


@pytest.mark.parametrize(
    ("make_model", "message"),
    [
        (lambda: Ridge().fit(X, Y), "all classifiers"),
        (bagboost.RandomForestClassifier, "party 4.*not fitted"),
        (lambda: fit_forest(IS_TEST, Y.astype(str)), "same labels"),
    ],
)
def test_incompatible_model_is_rejected(forests, make_model, message):
    with pytest.raises(ValueError, match=message):
        fuse([*forests, make_model()])

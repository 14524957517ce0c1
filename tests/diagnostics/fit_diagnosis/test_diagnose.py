import pickle

import lightgbm
import numpy as np
import pytest
import xgboost
from catboost import CatBoostRegressor
from sklearn import linear_model, neighbors, svm, tree
from sklearn.base import clone, is_classifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support.tables import make_smooth_table

import bagboost
from bagboost import diagnose

FAST_PARAMS = {"n_bags": 3, "learning_rate": 0.15, "random_state": 0}
MISCONFIGURED_MODELS = [
    (tree.DecisionTreeRegressor(max_depth=1), "underfit"),
    (bagboost.GradientBoostingClassifier(n_estimators=2), "underfit"),
    (bagboost.BagBoostRegressor(n_estimators=2, **FAST_PARAMS), "underfit"),
    (linear_model.LinearRegression(), "underfit"),
    (make_pipeline(StandardScaler(), linear_model.LogisticRegression(C=1e-4)), "underfit"),
    (
        CatBoostRegressor(
            iterations=3, learning_rate=0.05, depth=3, verbose=0, thread_count=1, allow_writing_files=False
        ),
        "underfit",
    ),
    (bagboost.DecisionTreeClassifier(), "overfit"),
    (make_pipeline(StandardScaler(), neighbors.KNeighborsRegressor(1)), "overfit"),
    (xgboost.XGBRegressor(n_estimators=30, learning_rate=0.9, n_jobs=1), "overfit"),
    (lightgbm.LGBMRegressor(n_estimators=30, learning_rate=0.9, verbose=-1, n_jobs=1), "overfit"),
    (GaussianProcessRegressor(RBF(1.5), optimizer=None), "overfit"),
]


def make_table(model, n_rows=700, seed=0):
    X, y = make_smooth_table(n_rows, 5, seed, 0.7)
    return X, np.where(y > 0.5, "yes", "no") if is_classifier(model) else y


def compute_squared_error(model, X, y):
    if is_classifier(model):
        return np.mean(np.square(model.predict_proba(X)[:, 1] - (y == "yes")))
    return np.mean(np.square(model.predict(X) - y))


@pytest.mark.slow
@pytest.mark.parametrize(("model", "verdict"), MISCONFIGURED_MODELS, ids=lambda value: type(value).__name__)
def test_misconfigured_model_gets_verdict_and_remedy_that_generalizes(model, verdict):
    X, y = make_table(model)
    model = clone(model).fit(X, y)
    diagnosis = diagnose(model, X, y)
    assert diagnosis.verdict == verdict
    assert diagnosis.notes == []
    assert diagnose(model, X, y, quick=True).verdict == verdict

    X_test, y_test = make_table(model, 4000, seed=1)
    improved_loss = compute_squared_error(diagnosis.remedy.estimator.fit(X, y), X_test, y_test)
    relative_gain = 1 - improved_loss / compute_squared_error(model, X_test, y_test)
    assert relative_gain > 0.1
    assert relative_gain == pytest.approx(diagnosis.remedy.gain / diagnosis.held_out_loss, abs=0.15)


def test_memorizing_model_overfits_even_if_no_variant_improves_it():
    model = svm.SVR(kernel=RBF(0.01), C=1000)
    diagnosis = diagnose(model, *make_table(model, 400))
    assert "simpler" in [trial.direction for trial in diagnosis.trials]
    assert diagnosis.verdict == "overfit"
    assert diagnosis.remedy.direction == "other"


def test_quick_diagnosis_subsamples_large_table_for_variant(monkeypatch):
    monkeypatch.setattr("bagboost.diagnostics.fit_diagnosis.trials._MAX_QUICK_CELLS", 10_000)
    monkeypatch.setattr("joblib.cpu_count", lambda: 1)
    variant_row_counts = []

    class RecordingTree(tree.DecisionTreeRegressor):
        def fit(self, X, y, sample_weight=None):
            if self.min_samples_leaf > 1:
                variant_row_counts.append(len(y))
            return super().fit(X, y, sample_weight)

    diagnosis = diagnose(RecordingTree(random_state=0), *make_smooth_table(4000, noise=3), quick=True)
    assert diagnosis.verdict == "overfit"
    assert diagnosis.remedy.direction == "simpler"
    assert variant_row_counts == [pytest.approx(1000, rel=0.1)]


@pytest.mark.slow
def test_forest_is_balanced_despite_generalization_gap():
    model = bagboost.RandomForestRegressor(60, random_state=0)
    diagnosis = diagnose(model, *make_table(model))
    assert diagnosis.training_loss < diagnosis.held_out_loss / 4
    assert diagnosis.verdict == "balanced"
    assert diagnosis.remedy is None


def test_irreducible_noise_is_not_underfitting():
    X = np.random.default_rng(0).normal(size=(1500, 4))
    y = X[:, 0] + 3 * np.random.default_rng(1).normal(size=1500)
    diagnosis = diagnose(linear_model.Ridge(), X, y)
    assert diagnosis.training_loss > 0.85 * diagnosis.guessing_loss
    assert diagnosis.verdict == "balanced"


@pytest.mark.parametrize("model", [tree.DecisionTreeClassifier(), svm.SVC(), linear_model.Ridge()])
def test_shuffled_targets_have_no_signal(model):
    X, y = make_table(model)
    assert diagnose(model, X, np.random.default_rng(0).permutation(y)).verdict == "no signal"


@pytest.mark.slow
def test_classifier_without_probabilities_is_evaluated_by_error_rate():
    model = svm.SVC(gamma=30)
    diagnosis = diagnose(model, *make_table(model))
    assert (diagnosis.metric, diagnosis.verdict) == ("error rate", "overfit")


def test_quantile_regressor_is_evaluated_by_pinball_loss():
    model = bagboost.GradientBoostingRegressor(loss="quantile", quantile=0.9, n_estimators=60, max_depth=3)
    diagnosis = diagnose(model, *make_table(model), quick=True)
    assert (diagnosis.metric, diagnosis.verdict) == ("pinball loss", "balanced")


@pytest.mark.slow
def test_diagnose_does_not_modify_model():
    model = bagboost.BagBoostClassifier(n_estimators=3, **FAST_PARAMS)
    X, y = make_table(model)
    pickled_model = pickle.dumps(model.fit(X, y))
    assert diagnose(model, X, y).n_rows == len(y)
    assert pickle.dumps(model) == pickled_model


@pytest.fixture
def grouped_noise():
    """X, y and groups, where the six rows of a group are nearly identical and X is independent of y."""
    rng = np.random.default_rng(0)
    groups = np.arange(600) // 6
    X = rng.normal(size=(100, 4))[groups]
    y = rng.normal(size=100)[groups] + rng.normal(0, 1e-3, 600)  # exact copies would be grouped anyway
    return X, y, groups


@pytest.mark.slow
def test_groups_prevent_leakage_between_duplicate_rows(grouped_noise):
    X, y, groups = grouped_noise
    model = bagboost.RandomForestRegressor(20, oob_score=True, random_state=0).fit(X, y)
    assert diagnose(model, X, y, quick=True).verdict != "no signal"
    assert diagnose(model, X, y, groups=groups, quick=True).verdict == "no signal"


def test_exact_copies_need_no_groups(grouped_noise):
    X, y, groups = grouped_noise
    y = y[6 * groups]
    model = bagboost.RandomForestRegressor(20, oob_score=True, random_state=0).fit(X, y)
    assert diagnose(model, X, y, quick=True).verdict == "no signal"


def test_model_fitted_with_groups_requires_groups(grouped_noise):
    X, y, groups = grouped_noise
    model = bagboost.RandomForestRegressor(20, oob_score=True, random_state=0).fit(X, y, groups=groups)
    with pytest.raises(ValueError, match="fitted with groups"):
        diagnose(model, X, y)


@pytest.mark.slow
def test_time_holds_out_newer_rows_instead_of_using_oob_predictions():
    time = np.arange(400)
    X = time[:, None]
    y = np.sin(time / 9)
    model = bagboost.RandomForestRegressor(20, oob_score=True, random_state=0).fit(X, y)
    diagnosis = diagnose(model, X, y, time=time, quick=True)
    assert diagnosis.n_rows == 200
    assert diagnosis.held_out_loss > 20 * model.held_out_score_.value**2


def test_text_pipeline_is_diagnosed_without_reference_model():
    texts = [f"{word} thing number{index % 17}" for index in range(60) for word in ("good", "bad")]
    model = make_pipeline(CountVectorizer(), linear_model.LogisticRegression(C=1e-3))
    diagnosis = diagnose(model, texts, [1, 0] * 60)
    assert diagnosis.verdict == "underfit"
    assert "logisticregression__C" in diagnosis.remedy.params

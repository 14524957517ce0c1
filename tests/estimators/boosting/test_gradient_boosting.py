import lightgbm
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import log_loss, r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support.tables import make_mixed_table, make_smooth_table

from bagboost import GradientBoostingClassifier as Classifier
from bagboost import GradientBoostingRegressor as Regressor

X, Y = make_smooth_table(2000)
X_NEW, Y_NEW = make_smooth_table(2000, seed=1)
STUMP = {"n_estimators": 1, "max_depth": 1, "learning_rate": 1, "min_samples_leaf": 1}


def test_regularized_stump_matches_hand_calculation():
    x = np.arange(1.0, 5)[:, None]
    y = [1, 2, 6, 7]
    assert Regressor(**STUMP).fit(x, y).predict([[2.49], [2.51]]) == pytest.approx([4 - 5 / 3, 4 + 5 / 3])
    assert Regressor(**STUMP, l2_regularization=0).fit(x, y).predict([[0], [9]]) == pytest.approx([1.5, 6.5])
    # Gains and L1 are in units of the target's mean distance from its median, here 2.5.
    for gain, n_values in ((16.6, 2), (16.7, 1)):
        assert len(set(Regressor(**STUMP, min_split_gain=gain / 2.5**2).fit(x, y).predict(x))) == n_values
    assert Regressor(**STUMP, l1_regularization=2 / 2.5).fit(x, y).predict([[0], [9]]) == pytest.approx(
        [3, 5]
    )


@pytest.mark.parametrize(
    "tree_params", [{"max_depth": 3, "max_leaf_nodes": None}, {"max_depth": None, "max_leaf_nodes": 9}]
)
def test_training_predictions_match_scikit_learn(tree_params):
    rounded_X = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X.round(1))
    params = {
        "learning_rate": 0.2,
        "min_samples_leaf": 15,
        "l2_regularization": 0.0,
        "max_bins": 255,
        **tree_params,
    }
    reference = HistGradientBoostingRegressor(max_iter=10, **params).fit(rounded_X, Y).predict(rounded_X)
    np.testing.assert_allclose(
        Regressor(n_estimators=10, **params).fit(rounded_X, Y).predict(rounded_X), reference, atol=1e-5
    )


def test_training_probabilities_match_lightgbm():
    rounded_X = X.round(1)
    labels = Y > 1
    params = {"n_estimators": 8, "learning_rate": 0.3, "max_depth": 3}
    reference = lightgbm.LGBMClassifier(
        **params, reg_lambda=2, min_child_samples=0, min_data_in_bin=1, n_jobs=1, verbose=-1
    )
    model = Classifier(**params, l2_regularization=2, min_samples_leaf=1, max_bins=255)
    np.testing.assert_allclose(
        model.fit(rounded_X, labels).predict_proba(rounded_X),
        reference.fit(rounded_X, labels).predict_proba(rounded_X),
        atol=1e-5,
    )


@pytest.mark.slow
@given(st.integers(0, 99), st.floats(0.05, 0.95))
def test_leaf_value_is_weighted_quantile(seed, quantile):
    rng = np.random.default_rng(seed)
    x = np.arange(61) % 2
    weights = rng.integers(1, 9, 61)
    y = rng.normal(size=61) + 20 * x
    model = Regressor(loss="quantile", quantile=quantile, **STUMP).fit(x[:, None], y, sample_weight=weights)
    for value, prediction in enumerate(model.predict([[0], [1]])):
        targets = y[x == value]
        fractions = weights[x == value] / weights[x == value].sum()
        assert (
            fractions[targets < prediction - 1e-4].sum() - 1e-6
            <= quantile
            <= fractions[targets <= prediction + 1e-4].sum() + 1e-6
        )


@pytest.mark.slow
def test_quantile_predictions_are_sorted_with_nominal_coverage():
    noisy_y, y_new = (
        y + np.random.default_rng(len(x[x > 0])).normal(size=2000) for x, y in ((X, Y), (X_NEW, Y_NEW))
    )
    quantiles = (
        Regressor(loss="quantile", quantile=[0.1, 0.49, 0.5, 0.9], random_state=0)
        .fit(X, noisy_y)
        .predict(X_NEW)
    )
    assert (np.diff(quantiles) >= 0).all()
    np.testing.assert_allclose((y_new[:, None] < quantiles).mean(axis=0), [0.1, 0.49, 0.5, 0.9], atol=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_robust_losses_resist_outliers(loss):
    contaminated_y = Y + 50 * (np.arange(2000) % 25 == 0)
    assert r2_score(Y_NEW, Regressor(loss=loss, random_state=0).fit(X, contaminated_y).predict(X_NEW)) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie"])
def test_log_link_losses_recover_the_mean(loss):
    rng = np.random.default_rng(0)
    mean = 3 * np.exp(Y / 2)
    new_mean = 3 * np.exp(Y_NEW / 2)
    y = rng.gamma(8, mean / 8) if loss == "gamma" else rng.poisson(mean)
    predictions = Regressor(loss=loss, random_state=0).fit(X, y).predict(X_NEW)
    assert r2_score(np.log(new_mean), np.log(predictions)) > 0.85
    assert predictions.mean() == pytest.approx(new_mean.mean(), rel=0.06)


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie"])
def test_log_link_losses_reject_negative_target(loss):
    with pytest.raises(ValueError, match="row 3"):
        Regressor(loss=loss).fit(X, np.where(np.arange(2000) == 3, -1, np.exp(Y)))


def compute_squared_error_gradients(y, raw):
    return raw - y, np.ones_like(raw)


def compute_logistic_gradients(y, raw):
    return expit(raw) - y, expit(raw) * expit(-raw)


def compute_softmax_gradients(y, raw):
    probabilities = softmax(raw, axis=1)
    return probabilities - np.eye(3)[y], probabilities * (1 - probabilities)


@pytest.mark.slow
def test_custom_regression_loss_matches_builtin():
    custom = Regressor(loss=compute_squared_error_gradients, random_state=0).fit(X, Y)
    builtin = Regressor(random_state=0).fit(X, Y)
    assert custom.n_estimators_ == pytest.approx(builtin.n_estimators_, rel=0.3)
    assert custom.score(X_NEW, builtin.predict(X_NEW)) > 0.995


@pytest.mark.parametrize(
    ("custom_loss", "thresholds"), [(compute_logistic_gradients, [0.5]), (compute_softmax_gradients, [0, 1])]
)
def test_custom_classification_loss_matches_builtin(custom_loss, thresholds):
    def measure_log_loss(loss):
        model = Classifier(loss=loss, n_estimators=40).fit(X, np.digitize(Y, thresholds))
        return log_loss(np.digitize(Y_NEW, thresholds), model.predict_proba(X_NEW))

    assert measure_log_loss(custom_loss) < 1.05 * measure_log_loss("log_loss")


def test_custom_loss_without_hessian_is_rejected():
    with pytest.raises(ValueError, match="loss must return"):
        Regressor(loss=lambda y, raw: raw - y).fit(X, Y)


@pytest.mark.slow
def test_outputs_of_different_scales_are_learned():
    def make_targets(x, y):
        return np.column_stack([y * 1e6, x[:, 3] * 1e-6, *(x[:, :5].T)])

    model = Regressor(random_state=0).fit(X, make_targets(X, Y))
    assert r2_score(make_targets(X_NEW, Y_NEW), model.predict(X_NEW), multioutput="raw_values").min() > 0.9


def test_many_classes_are_learned():
    def assign_grid_cells(x):
        return np.digitize(x[:, 0], [-0.7, 0, 0.7]) * 3 + np.digitize(x[:, 1], [-0.4, 0.4])

    # On one table, the accuracy depends on how close the bin edges happen to lie to the cell boundaries.
    tables = [X, *(make_smooth_table(2000, seed=seed)[0] for seed in range(10, 16))]
    models = [Classifier(random_state=0).fit(table, assign_grid_cells(table)) for table in tables]
    assert np.mean([model.score(X_NEW, assign_grid_cells(X_NEW)) for model in models]) > 0.97


@pytest.mark.parametrize(
    "parameters", [{}, {"loss": "absolute_error"}, {"subsample": 0.4, "l1_regularization": 1}]
)
def test_monotonic_constraints_hold_on_a_grid(parameters):
    model = Regressor(n_estimators=40, monotonic_cst={0: 1, 1: -1}, random_state=0, **parameters).fit(X, Y)
    for column, sign in ((0, 1), (1, -1)):
        grid = np.repeat(X_NEW[:50], 80, axis=0)
        grid[:, column] = np.tile(np.linspace(-4, 4, 80), 50)
        assert (sign * np.diff(model.predict(grid).reshape(50, 80)) >= -1e-12).all()
    assert model.score(X_NEW, Y_NEW) > 0.55


def test_columns_in_different_sets_do_not_interact():
    y = X[:, 0] * X[:, 1] + X[:, 0] * X[:, 2]
    model = Regressor(n_estimators=60, interaction_cst=[[0, 1]]).fit(X, y)

    def measure_interaction(first, second):
        corners = np.zeros((4, 6))
        corners[:, [first, second]] = [[1, 1], [1, -1], [-1, 1], [-1, -1]]
        return model.predict(corners) @ [1, -1, -1, 1]

    assert measure_interaction(0, 1) > 2
    assert measure_interaction(0, 2) == pytest.approx(0, abs=1e-9)


@pytest.mark.slow
def test_early_stopping_on_validation_set_keeps_best_iteration():
    labels = Y + X[:, 5] ** 3 % 2 > 1.5
    y_new = Y_NEW + X_NEW[:, 5] ** 3 % 2 > 1.5
    params = {"n_estimators": 120, "learning_rate": 0.3, "random_state": 0}
    staged = [log_loss(y_new, p) for p in Classifier(**params).fit(X, labels).staged_predict_proba(X_NEW)]
    stopped = Classifier(**params).fit(X, labels, X_val=X_NEW, y_val=y_new)
    assert stopped.n_estimators_ == 1 + np.argmin(staged) < 70
    np.testing.assert_allclose(np.diff(stopped.held_out_curve_)[1:20], np.diff(staged)[:19], atol=1e-6)


@pytest.mark.slow
def test_automatic_early_stopping_works_in_pipeline():
    noise = np.random.default_rng(0).normal(size=2000)
    assert make_pipeline(StandardScaler(), Regressor(random_state=0)).fit(X, noise)[-1].n_estimators_ < 15
    assert make_pipeline(StandardScaler(), Regressor(random_state=0)).fit(X, Y)[-1].n_estimators_ > 50


def test_staged_predictions_equal_shorter_models():
    stages = list(Regressor(n_estimators=9, random_state=0).fit(X, Y).staged_predict(X_NEW))
    for n in (1, 4, 9):
        np.testing.assert_array_equal(
            stages[n - 1], Regressor(n_estimators=n, random_state=0).fit(X, Y).predict(X_NEW)
        )


def test_warm_start_equals_one_longer_fit():
    table, _, labels = make_mixed_table(800)
    params = {"subsample": 0.7, "max_features": 0.6, "random_state": 0}
    warm = Classifier(n_estimators=10, warm_start=True, **params).fit(table, labels)
    warm.set_params(n_estimators=25).fit(table, labels)
    cold = Classifier(n_estimators=25, **params).fit(table, labels)
    np.testing.assert_array_equal(warm.predict_proba(table), cold.predict_proba(table))


def test_warm_start_rejects_smaller_n_estimators():
    model = Classifier(n_estimators=25, warm_start=True).fit(X, Y > 0)
    with pytest.raises(ValueError, match="at least the 25"):
        model.set_params(n_estimators=5).fit(X, Y > 0)


def test_warm_start_rejects_other_classes():
    model = Classifier(n_estimators=2, warm_start=True).fit(X, np.where(Y > 0, "high", "low"))
    with pytest.raises(ValueError, match="same classes"):
        model.set_params(n_estimators=30).fit(X, Y > 0)


def test_weights_shift_prior_like_repeated_rows():
    x = np.zeros((100, 1))
    y = np.arange(100) < 20
    for model, weights, expected_probability in (
        (Classifier(), np.where(y, 12, 1), 0.75),
        (Classifier(class_weight="balanced"), None, 0.5),
    ):
        assert model.set_params(n_estimators=5).fit(x, y, weights).predict_proba(x)[0, 1] == pytest.approx(
            expected_probability
        )


def test_progress_bar_reports_loss_in_target_units(capsys):
    model = Regressor(n_estimators=5, verbose=True).fit(X, 100 * Y)
    displayed_rmse = float(capsys.readouterr().err.split("training RMSE")[1])
    assert displayed_rmse == pytest.approx(np.sqrt(np.mean((model.predict(X) - 100 * Y) ** 2)), rel=1e-3)


@pytest.mark.slow
def test_progress_bar_reports_validation_loss_on_stderr(capsys):
    Regressor(verbose=True, random_state=0).fit(X, Y)
    output = capsys.readouterr()
    assert "training RMSE" in output.err and "held out" in output.err
    assert "rounds" in output.err
    assert not output.out


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"learning_rate": 0}, "'learning_rate'.*above 0.*got 0"),
        ({"max_depth": 2.5}, "'max_depth'"),
        ({"n_estimators": True}, "'n_estimators'"),
        ({"max_bins": 256}, "2 to 255"),
        ({"subsample": float("nan")}, "'subsample'"),
        ({"loss": "mse"}, "'squared_error'"),
        ({"loss": "quantile", "quantile": [0.9, 0.1]}, "increasing"),
        ({"quantile": 0.9}, "loss='quantile'"),
        ({"monotonic_cst": [1]}, "each of the 6 columns"),
        ({"monotonic_cst": {0: 2}}, "-1, 0 or 1"),
        ({"monotonic_cst": {0: 1}, "loss": "quantile", "quantile": [0.1, 0.9]}, "single output"),
        ({"interaction_cst": [0, 1]}, "lists of columns"),
        ({"interaction_cst": [[0, 77]]}, "interaction_cst"),
    ],
)
def test_invalid_parameter_is_named_in_error(parameters, message):
    with pytest.raises(ValueError, match=message):
        Regressor(**parameters).fit(X, Y)


def test_tree_per_output_equals_separate_models():
    targets = np.column_stack([Y, X[:, 3]])
    model = (
        Regressor(n_estimators=5, warm_start=True).fit(X, targets).set_params(n_estimators=8).fit(X, targets)
    )
    assert (model.n_estimators_, len(model.model_.trees), len(list(model.staged_predict(X)))) == (8, 16, 8)
    separate = [Regressor(n_estimators=8).fit(X, column).predict(X) for column in targets.T]
    np.testing.assert_allclose(model.predict(X), np.transpose(separate), atol=1e-6)


def test_quantile_loss_rejects_warm_start_from_tree_per_output():
    targets = np.column_stack([Y, Y, Y])
    model = Regressor(n_estimators=2, warm_start=True).fit(X, targets)
    with pytest.raises(ValueError, match="tree per output"):
        model.set_params(n_estimators=9, loss="absolute_error").fit(X, targets)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_threads_apply_the_link_to_every_row(n_classes):
    X = np.random.default_rng(0).normal(size=(30_001, 3))
    y = np.digitize(X[:500, 0], np.linspace(-1, 1, n_classes - 1))
    model = Classifier(n_estimators=20, n_jobs=3).fit(X[:500], y)
    raw = model.decision_function(X)
    exp_scores = np.exp(np.column_stack([0 * raw, raw]) if n_classes == 2 else raw)
    np.testing.assert_allclose(
        model.predict_proba(X), exp_scores / exp_scores.sum(axis=1, keepdims=True), rtol=1e-12
    )

from dataclasses import astuple
from functools import partial

import numpy as np
import pytest
from sklearn import metrics as sklearn_metrics
from support.partitions import make_simulated_collective
from support.tables import make_smooth_table

import bagboost
from bagboost.data.target_scaling import to_output_major
from bagboost.data.task import Task
from bagboost.metrics import (
    LOG_LOSS,
    RMSE,
    Metric,
    PinballLoss,
    get_metric,
    list_metric_names,
    register_metric,
    registry,
)

N_ROWS = 120
WEIGHTS = np.random.default_rng(0).random(N_ROWS) + 0.1


def compute_reference_auc(y, probabilities, **keywords):
    scores = probabilities[:, 1] if probabilities.shape[1] == 2 else probabilities
    return sklearn_metrics.roc_auc_score(y, scores, multi_class="ovr", **keywords)


def score_labels(function):
    return lambda y, probabilities, **keywords: function(y, probabilities.argmax(axis=1), **keywords)


REFERENCES = {
    "log_loss": sklearn_metrics.log_loss,
    "brier": sklearn_metrics.brier_score_loss,
    "accuracy": score_labels(sklearn_metrics.accuracy_score),
    "balanced_accuracy": score_labels(sklearn_metrics.balanced_accuracy_score),
    "roc_auc": compute_reference_auc,
    "rmse": sklearn_metrics.root_mean_squared_error,
    "mae": sklearn_metrics.mean_absolute_error,
    "poisson_deviance": sklearn_metrics.mean_poisson_deviance,
    "gamma_deviance": sklearn_metrics.mean_gamma_deviance,
    "tweedie_deviance": partial(sklearn_metrics.mean_tweedie_deviance, power=1.5),
}
CASES = [
    (name, n_classes)
    for n_classes in (0, 2, 3)
    for name in list_metric_names(Task.from_class_count(n_classes))
]


def make_predictions(n_classes, n_outputs=1):
    """Return targets, and informative predictions. Probabilities contain ties."""
    rng = np.random.default_rng(1)
    if not n_classes:
        y = rng.normal(10, size=N_ROWS)  # positive, as the deviances require
        return y, y[:, None] + rng.normal(size=(N_ROWS, n_outputs))
    y = np.minimum(np.arange(N_ROWS) % (n_classes + 1), n_classes - 1)
    scores = rng.integers(1, 9, (N_ROWS, n_classes)) + 3 * np.eye(n_classes)[y]
    return y, scores / scores.sum(axis=1, keepdims=True)


def get_named_metric(name, n_classes):
    return get_metric(name, np.arange(n_classes) if n_classes else None)


@pytest.mark.parametrize(("name", "n_classes"), [case for case in CASES if case[0] in REFERENCES])
def test_score_matches_scikit_learn(name, n_classes):
    y, predictions = make_predictions(n_classes)
    expected = REFERENCES[name](y, predictions, sample_weight=WEIGHTS)
    assert get_named_metric(name, n_classes).compute_score(y, predictions, WEIGHTS) == pytest.approx(expected)


@pytest.mark.parametrize(("name", "n_classes"), CASES)
def test_loss_is_lower_for_exact_predictions(name, n_classes):
    y, predictions = make_predictions(n_classes)
    exact_predictions = np.eye(n_classes)[y] if n_classes else y[:, None]
    metric = get_named_metric(name, n_classes)
    assert metric.compute_loss(y, exact_predictions, WEIGHTS) < metric.compute_loss(y, predictions, WEIGHTS)


@pytest.mark.parametrize(("name", "n_classes"), CASES)
def test_score_does_not_depend_on_the_scale_of_the_weights(name, n_classes):
    y, predictions = make_predictions(n_classes)
    metric = get_named_metric(name, n_classes)
    expected = metric.compute_score(y, predictions, WEIGHTS)
    assert metric.compute_score(y, predictions, WEIGHTS * 1e300) == pytest.approx(expected)


def test_pinball_loss_matches_scikit_learn():
    y, predictions = make_predictions(0)
    expected = sklearn_metrics.mean_pinball_loss(y, predictions[:, 0], sample_weight=WEIGHTS, alpha=0.2)
    assert PinballLoss((0.2,)).compute_score(y, predictions, WEIGHTS) == pytest.approx(expected)


def test_evaluate_skips_rows_without_a_prediction():
    y, predictions = make_predictions(3)
    expected = LOG_LOSS.evaluate(y[20:], predictions[20:], 3, WEIGHTS[20:])
    predictions[:20] = np.nan
    assert LOG_LOSS.evaluate(y, predictions, 3, WEIGHTS) == expected


@pytest.mark.parametrize("n_rows", [0, 5])
def test_evaluate_returns_nan_without_predictions(n_rows):
    score = RMSE.evaluate(np.zeros(n_rows), np.full((n_rows, 1), np.nan), 0)
    np.testing.assert_equal(astuple(score), ("RMSE", np.nan, np.nan, 0))


@pytest.mark.parametrize(
    ("metric", "n_classes", "n_outputs"),
    [(LOG_LOSS, 3, 3), (RMSE, 0, 1), (PinballLoss((0.2, 0.5, 0.9)), 0, 3)],
)
def test_partitioned_score_matches_the_local_score(metric, n_classes, n_outputs):
    y, predictions = make_predictions(n_classes, n_outputs)
    predictions[::7] = np.nan
    collective = make_simulated_collective(N_ROWS, [30, 100])
    targets = collective.map(to_output_major, collective.scatter_rows(y))
    actual = metric.evaluate_partitions(
        collective, targets, collective.scatter_rows(predictions), collective.scatter_rows(WEIGHTS), n_classes
    )
    expected = metric.evaluate(y, predictions, n_classes, WEIGHTS)
    assert actual.metric == expected.metric
    np.testing.assert_allclose(astuple(actual)[1:], astuple(expected)[1:], rtol=1e-11)


def test_function_receives_class_labels():
    y, probabilities = make_predictions(3)
    classes = np.array(["a", "b", "c"])
    metric = get_metric(lambda labels, _: np.mean(labels == "a"), classes)
    assert metric.compute_loss(y, probabilities) == np.mean(y == 0)


def test_function_receives_sample_weight():
    y, probabilities = make_predictions(3)
    metric = get_metric(sklearn_metrics.log_loss, np.array(["a", "b", "c"]))
    expected = LOG_LOSS.compute_loss(y, probabilities, WEIGHTS)
    assert metric.compute_loss(y, probabilities, WEIGHTS) == pytest.approx(expected)


def test_error_for_an_invalid_name_lists_the_valid_names():
    with pytest.raises(ValueError, match="'rmse', 'mae'"):
        get_metric("accuracy", None)


class HitRate(Metric):
    name = "hit_rate"
    label = "negative hit rate"
    tasks = (Task.REGRESSION,)
    greater_is_better = True

    def compute_score(self, y, predictions, weights=None):
        return np.average(np.abs(predictions[:, 0] - y) < 0.5, weights=weights)


def test_registered_metric_selects_a_model(monkeypatch):
    monkeypatch.setattr(registry, "_METRICS", dict(registry._METRICS))
    register_metric(HitRate())
    estimators = [(f"depth_{depth}", bagboost.DecisionTreeRegressor(max_depth=depth)) for depth in (1, 6)]
    model = bagboost.BucketOfModelsRegressor(estimators, metric="hit_rate", random_state=0)
    model.fit(*make_smooth_table(600))
    assert model.best_name_ == "depth_6"
    assert model.held_out_score_.metric == "negative hit rate"


def test_duplicate_name_is_rejected():
    with pytest.raises(ValueError, match="'rmse' is already registered"):
        register_metric(type(RMSE)())

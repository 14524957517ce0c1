from dataclasses import dataclass

import numpy as np
import pytest
from support.tables import make_smooth_table

from bagboost import GradientBoostingRegressor
from bagboost.data.task import Task
from bagboost.objectives import (
    Objective,
    get_objective,
    get_objective_classes,
    list_objective_names,
    register_objective,
    registry,
)


@dataclass(frozen=True)
class LogCoshObjective(Objective):
    name = "log_cosh"

    def compute_gradients(self, scores, metadata, gradients):
        gradients.values[:] = np.tanh(scores - metadata.y)
        gradients.hessians[:] = 1

    def compute_pointwise_loss(self, scores, y):
        return np.logaddexp(scores - y, y - scores).sum(axis=0)


@pytest.fixture
def log_cosh(monkeypatch):
    monkeypatch.setattr(registry, "_OBJECTIVES", dict(registry._OBJECTIVES))
    register_objective(LogCoshObjective)


def test_registered_objective_is_a_valid_loss(log_cosh):
    X, y = make_smooth_table(600)
    model = GradientBoostingRegressor(loss="log_cosh", n_estimators=60, learning_rate=0.3, random_state=0)
    assert model.fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.7


def test_registered_objective_is_listed_for_federation(log_cosh):
    assert get_objective_classes()["LogCoshObjective"] is LogCoshObjective


def test_names_are_filtered_by_task_and_line_search(log_cosh):
    assert "log_cosh" in list_objective_names(Task.REGRESSION)
    assert "log_cosh" not in list_objective_names(Task.BINARY)
    assert "log_cosh" not in list_objective_names(Task.REGRESSION, line_search=True)


def test_duplicate_name_is_rejected():
    class DuplicateObjective(Objective):
        name = "huber"

    with pytest.raises(ValueError, match="'huber' is already registered"):
        register_objective(DuplicateObjective)


@pytest.mark.parametrize(
    ("loss", "parameters", "message"),
    [
        ("log_loss", {}, "loss must be one of .*'huber'.*got 'log_loss'"),
        ("absolute_error", {"quantile": 0.9}, "applies only to loss='huber' or loss='quantile'"),
        ("huber", {"quantile": [0.1, 0.9]}, "Several quantiles need loss='quantile'"),
        ("quantile", {"quantile": [0.1, 0.9], "n_targets": 2}, "one target column; y has 2"),
    ],
)
def test_invalid_parameters_are_rejected(loss, parameters, message):
    with pytest.raises(ValueError, match=message):
        get_objective(loss, Task.REGRESSION, **parameters)


@pytest.mark.parametrize(
    ("task", "n_classes", "link_name"),
    [(Task.REGRESSION, 0, "identity"), (Task.BINARY, 2, "logistic"), (Task.MULTICLASS, 3, "softmax")],
)
def test_function_gets_the_default_link_of_the_task(task, n_classes, link_name):
    objective = get_objective(lambda y, scores: (scores, scores), task, n_classes=n_classes)
    assert objective.link.name == link_name

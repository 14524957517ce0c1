"""Properties that every registered objective must have. A new objective is tested without changes here."""

import dataclasses

import numpy as np
import pytest
from scipy.optimize import minimize, minimize_scalar
from sklearn.metrics import mean_tweedie_deviance

from bagboost.data.dataset import Metadata
from bagboost.data.task import Task
from bagboost.engine.boosting.gradients import Gradients
from bagboost.objectives import (
    CustomObjective,
    HuberObjective,
    LogLossObjective,
    QuantileObjective,
    SquaredErrorObjective,
    TweedieObjective,
    get_objective,
    list_objective_names,
)

N_ROWS = 256  # a whole block, so that no array needs padding
STEP = 1e-4
TARGET_SHAPES = [
    (Task.BINARY, {"n_classes": 2}),
    (Task.MULTICLASS, {"n_classes": 4}),
    (Task.REGRESSION, {"n_targets": 1}),
    (Task.REGRESSION, {"n_targets": 2}),
]
REGISTERED_OBJECTIVES = [
    get_objective(name, task, **shape) for task, shape in TARGET_SHAPES for name in list_objective_names(task)
]
OBJECTIVES = [
    *REGISTERED_OBJECTIVES,
    QuantileObjective(2, (0.1, 0.7), shares_target=True),
    HuberObjective(2, 0.9, (0.5, 2.0)),
    HuberObjective(2, 0.9, (0.0, 0.0)),
    TweedieObjective(1, 1.4),
]
LINE_SEARCH_OBJECTIVES = [
    objective
    for objective in REGISTERED_OBJECTIVES
    if objective.has_line_search and objective.n_target_columns == 1
]


def make_targets(objective):
    """Return targets [target, row] in the domain of `objective`."""
    rng = np.random.default_rng(0)
    shape = (objective.n_target_columns, N_ROWS)
    if objective.has_class_codes:
        return rng.integers(max(2, objective.n_outputs), size=shape).astype(np.float32)
    return rng.normal(size=shape) if objective.centers_targets else rng.gamma(2, size=shape)


def make_scores(objective, seed=1):
    return np.random.default_rng(seed).normal(size=(objective.n_outputs, N_ROWS)) * 2


def has_init_statistics(objective):
    return bool(list(objective.compute_init_statistics(make_targets(objective))))


def compute_derivatives(objective, scores, y):
    gradients = Gradients(np.ones(N_ROWS), objective.n_outputs, 0)
    objective.compute_gradients(scores, Metadata(y), gradients)
    return gradients.values, gradients.hessians


def compute_finite_differences(objective, scores, y):
    """Return the central first and second differences of the pointwise loss, as [output, row]."""
    offsets = STEP * np.eye(objective.n_outputs)[:, :, None]
    above = np.array([objective.compute_pointwise_loss(scores + offset, y) for offset in offsets])
    below = np.array([objective.compute_pointwise_loss(scores - offset, y) for offset in offsets])
    center = objective.compute_pointwise_loss(scores, y)
    return (above - below) / (2 * STEP), (above - 2 * center + below) / STEP**2


@pytest.mark.parametrize("objective", OBJECTIVES, ids=repr)
def test_gradients_match_finite_differences(objective):
    scores = make_scores(objective)
    y = make_targets(objective)
    gradients, _ = compute_derivatives(objective, scores, y)
    expected, _ = compute_finite_differences(objective, scores, y)
    np.testing.assert_allclose(gradients, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("objective", OBJECTIVES, ids=repr)
def test_hessians_are_positive_and_finite(objective):
    _, hessians = compute_derivatives(objective, make_scores(objective), make_targets(objective))
    assert ((hessians > 0) & np.isfinite(hessians)).all()


# The other objectives use an expected Hessian or an upper bound.
@pytest.mark.parametrize(
    "objective", [LogLossObjective(1, 2), LogLossObjective(4, 4), SquaredErrorObjective(2)], ids=repr
)
def test_exact_hessians_match_finite_differences(objective):
    scores = make_scores(objective)
    y = make_targets(objective)
    _, hessians = compute_derivatives(objective, scores, y)
    _, expected = compute_finite_differences(objective, scores, y)
    np.testing.assert_allclose(hessians, expected, atol=1e-5)


@pytest.mark.parametrize("objective", list(filter(has_init_statistics, OBJECTIVES)), ids=repr)
def test_init_score_is_the_best_constant(objective):
    y = make_targets(objective)

    def compute_mean_loss(constant):
        return objective.compute_pointwise_loss(np.repeat(constant[:, None], N_ROWS, axis=1), y).mean()

    means = np.array([values.mean() for values in objective.compute_init_statistics(y)])
    min_loss = minimize(compute_mean_loss, np.zeros(objective.n_outputs)).fun
    assert compute_mean_loss(objective.compute_init_score(means, N_ROWS)) <= min_loss + 1e-9


@pytest.mark.parametrize("objective", REGISTERED_OBJECTIVES, ids=repr)
def test_objective_is_rebuilt_from_its_fields(objective):
    assert type(objective)(*dataclasses.astuple(objective)) == objective


def make_line_search_problem(objective):
    """Return an adapted line search, with its targets, scores and weights."""
    line_search = objective.create_line_search()
    y = line_search.encode_targets(make_targets(objective)[0])
    scores = make_scores(objective).T
    weights = np.random.default_rng(2).random(N_ROWS) + 0.1
    return line_search.adapt(y, scores, weights), y, scores, weights


@pytest.mark.parametrize("objective", LINE_SEARCH_OBJECTIVES, ids=repr)
def test_line_search_gradient_is_proportional_to_finite_differences(objective):
    line_search, y, scores, _ = make_line_search_problem(objective)
    offset = STEP * np.eye(objective.n_outputs)[0]
    loss_below = line_search.compute_pointwise_loss(y, scores - offset)
    loss_above = line_search.compute_pointwise_loss(y, scores + offset)
    expected = (loss_below - loss_above) / (2 * STEP)
    actual = line_search.compute_negative_gradient(y, scores)[:, 0]
    np.testing.assert_allclose(actual / np.abs(actual).sum(), expected / np.abs(expected).sum(), rtol=1e-4)


@pytest.mark.parametrize("objective", LINE_SEARCH_OBJECTIVES, ids=repr)
def test_line_search_finds_the_best_step(objective):
    line_search, y, scores, weights = make_line_search_problem(objective)
    direction = y - scores + make_scores(objective, seed=3).T

    def compute_total_loss(step):
        return weights @ line_search.compute_pointwise_loss(y, scores + step * direction)

    step = line_search.find_step(y, scores, direction, weights)
    assert compute_total_loss(step) <= minimize_scalar(compute_total_loss).fun + 1e-9


@pytest.mark.parametrize("power", [1, 1.4, 2])
def test_tweedie_loss_differences_are_half_deviance_differences(power):
    objective = TweedieObjective(1, power)
    y = make_targets(objective)
    scores = [make_scores(objective, seed) for seed in (1, 2)]
    deviances = [mean_tweedie_deviance(y[0], np.exp(values[0]), power=power) for values in scores]
    losses = [objective.compute_pointwise_loss(values, y).mean() for values in scores]
    assert losses[0] - losses[1] == pytest.approx((deviances[0] - deviances[1]) / 2)


def test_log_loss_derivatives_are_finite_for_extreme_scores():
    scores = np.resize([-1e30, -800.0, -30.0, 0.0, 30.0, 800.0, 1e30, 1.0], (1, N_ROWS))
    y = np.ones((1, N_ROWS), np.float32)
    gradients, hessians = compute_derivatives(LogLossObjective(1, 2), scores, y)
    expected = [-1, -1, -1, -0.5, -np.exp(-30), 0, 0]
    np.testing.assert_allclose(gradients[0, :7], expected, rtol=1e-5, atol=1e-20)
    assert ((hessians > 0) & (hessians < 0.26)).all()


def test_custom_objective_estimates_a_quadratic_loss_change_exactly():
    custom = CustomObjective(2, lambda y, scores: (scores - y, np.ones_like(y)))
    reference = SquaredErrorObjective(2)
    arguments = (make_scores(reference, 1), make_scores(reference, 2), make_targets(reference))
    expected = reference.estimate_loss_change(*arguments)
    np.testing.assert_allclose(custom.estimate_loss_change(*arguments), expected)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda y, scores: scores, "got a value of type ndarray"),
        (lambda y, scores: (scores, scores[1:]), r"got shapes \[\(256,\), \(255,\)\]"),
        (lambda y, scores: (scores * np.nan, np.ones_like(y)), "finite gradients.*got nan"),
        (lambda y, scores: (scores, -np.ones_like(y)), "Hessians of 0 or more.*got -1"),
    ],
)
def test_custom_objective_rejects_invalid_derivatives(function, message):
    objective = CustomObjective(1, function)
    with pytest.raises(ValueError, match=message):
        compute_derivatives(objective, make_scores(objective), make_targets(objective))

import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.calibration import FAST_PARAMS, compute_default_probability, make_loans
from support.tables import make_mixed_table

import bagboost
from bagboost.meta.calibration.decision_threshold import DecisionThreshold, find_min_cost_threshold

COST = {"fn": 5, "fp": 1}
X_TEST, Y_TEST = make_loans(5000, 1)


def compute_mean_cost(predictions, y):
    return np.mean(np.where(predictions != y, np.where(y == "bad", COST["fn"], COST["fp"]), 0))


@pytest.fixture(scope="module")
def default_model():
    return bagboost.BagBoostClassifier(**FAST_PARAMS).fit(*make_loans(2000, 0))


@pytest.fixture(scope="module")
def cost_sensitive_model(default_model, tmp_path_factory):
    """`default_model` with a threshold for `COST`, saved and loaded."""
    path = tmp_path_factory.mktemp("decision") / "model"
    bagboost.save(copy.copy(default_model).decide("bad", cost=COST), path)
    return bagboost.load(path)


def test_calibrated_model_gets_theoretical_threshold(cost_sensitive_model):
    assert cost_sensitive_model.positive_class_ == "bad"
    assert cost_sensitive_model.decision_.threshold == pytest.approx(1 / 6)


def test_threshold_applies_to_every_prediction_method(default_model, cost_sensitive_model):
    probabilities = default_model.predict_proba(X_TEST)[:, 0]
    labels = cost_sensitive_model.predict(X_TEST)
    np.testing.assert_array_equal(cost_sensitive_model.predict_positive_proba(X_TEST), probabilities)
    np.testing.assert_array_equal(labels == "bad", probabilities >= 1 / 6)
    assert [cost_sensitive_model.predict_one(row) for row in X_TEST[:30]] == labels[:30].tolist()


def test_threshold_lowers_cost(default_model, cost_sensitive_model):
    default_cost = compute_mean_cost(default_model.predict(X_TEST), Y_TEST)
    assert compute_mean_cost(cost_sensitive_model.predict(X_TEST), Y_TEST) < 0.8 * default_cost


def test_threshold_does_not_change_prediction_sets(default_model, cost_sensitive_model):
    np.testing.assert_array_equal(cost_sensitive_model.predict_set(X_TEST), default_model.predict_set(X_TEST))


def test_refit_discards_decision(cost_sensitive_model):
    refitted = copy.copy(cost_sensitive_model).fit(X_TEST[:200], Y_TEST[:200])
    assert not hasattr(refitted, "decision_")


def test_empirical_threshold_corrects_for_class_weights():
    model = bagboost.BagBoostClassifier(class_weight={"bad": 8, "good": 1}, **FAST_PARAMS)
    model.fit(*make_loans(4000, 0))
    X, y = make_loans(20_000, 1)
    bayes_cost = compute_mean_cost(np.where(compute_default_probability(X) > 1 / 6, "bad", "good"), y)
    assert compute_mean_cost(model.decide("bad", threshold=1 / 6).predict(X), y) > 1.15 * bayes_cost
    assert compute_mean_cost(model.decide(cost=COST).predict(X), y) < 1.06 * bayes_cost


def draw_scored_rows(seed, n_rows, exponent):
    """Return probabilities, class codes and weights. The true probability is the score to `exponent`."""
    rng = np.random.default_rng(seed)
    scores = rng.random(n_rows).round(1)
    weights = rng.integers(1, 4, n_rows).astype(float)
    codes = (rng.random(n_rows) < scores**exponent).astype(int)
    return np.column_stack([1 - scores, scores]), codes, weights


@given(st.integers(0, 1000), st.floats(0.5, 8))
def test_miscalibrated_scores_get_threshold_of_least_cost(seed, fn):
    probabilities, codes, weights = draw_scored_rows(seed, 5000, exponent=4)
    scores = probabilities[:, 1]

    def compute_cost(threshold):
        return weights @ np.where(scores >= threshold, 1 - codes, fn * codes)

    threshold = find_min_cost_threshold(DecisionThreshold(1, None, fn, 1), probabilities, codes, weights)
    assert threshold != 1 / (1 + fn)
    assert compute_cost(threshold) == pytest.approx(min(map(compute_cost, [*np.unique(scores), 2])))


@pytest.mark.parametrize("fn", [0.2, 1, 8])
@pytest.mark.parametrize("seed", range(5))
def test_calibrated_scores_get_theoretical_threshold(seed, fn):
    rows = draw_scored_rows(seed, 200, exponent=1)
    assert find_min_cost_threshold(DecisionThreshold(1, None, fn, 1), *rows) == 1 / (1 + fn)


def test_row_below_threshold_gets_most_probable_other_class():
    probabilities = np.array([[0.5, 0.2, 0.3], [0.1, 0.6, 0.3], [0.7, 0.2, 0.1]])
    assert DecisionThreshold(0, 0.6).predict_codes(probabilities).tolist() == [2, 1, 0]
    assert DecisionThreshold(2, 0.25).predict_codes(probabilities).tolist() == [2, 2, 0]


def test_cost_needs_calibration_without_held_out_predictions():
    X, _, labels = make_mixed_table(3000)
    forest = bagboost.RandomForestClassifier(20).fit(X[:1000], labels[:1000])
    with pytest.raises(ValueError, match="oob_score=True"):
        forest.decide("low", cost=COST)
    assert forest.calibrate(X[1000:], labels[1000:]).decide("low", cost=COST).decision_.threshold < 0.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cost": COST}, "Pass positive"),
        ({"positive": "worse"}, "'bad', 'good'"),
        ({"positive": "bad", "cost": {"fn": 5}}, "'fp'"),
        ({"positive": "bad", "cost": {"fn": -1, "fp": 1}}, "above 0"),
        ({"positive": "bad", "cost": COST, "threshold": 0.2}, "either"),
        ({"positive": "bad", "threshold": 20}, "from 0 to 1"),
    ],
)
def test_invalid_decision_is_rejected(default_model, arguments, message):
    with pytest.raises(ValueError, match=message):
        default_model.decide(**arguments)
    assert default_model.positive_class_ == "good"

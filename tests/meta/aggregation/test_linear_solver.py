import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import softmax

from bagboost.data.dataset import Metadata
from bagboost.meta.aggregation.linear_solver import fit_linear_aggregator
from bagboost.meta.aggregation.out_of_fold_data import OutOfFoldData


@pytest.mark.parametrize("n_classes", [2, 5])
def test_logistic_fit_matches_general_optimizer(n_classes):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=400)
    weights = rng.uniform(0.2, 1.8, 400)
    weights /= weights.mean()
    scores = np.multiply.outer([1, 40, -1, 0.5], np.eye(n_classes)[y])
    scores += rng.normal(size=scores.shape) * np.array([1, 60, 1, 0.3])[:, None, None]
    predictions = softmax(scores, axis=2)
    log_probabilities = np.log(predictions + 1e-4)
    prior = np.r_[[0.25] * 4, [0.0] * n_classes]

    def compute_loss(coefficients):
        probabilities = softmax(
            np.tensordot(coefficients[:4], log_probabilities, 1) + coefficients[4:], axis=1
        )
        return np.square(coefficients - prior).sum() / 2 - weights @ np.log(probabilities[np.arange(400), y])

    expected = minimize(compute_loss, prior, bounds=[(0, None)] * 4 + [(None, None)] * n_classes, tol=1e-12).x
    oof_data = OutOfFoldData(list("abcd"), predictions, None, Metadata(y, weights), np.arange(n_classes))
    aggregator = fit_linear_aggregator(oof_data)
    np.testing.assert_allclose([*aggregator.slopes, *aggregator.intercepts], expected, atol=2e-3)
    assert aggregator.is_used.tolist() == [True, True, False, True]

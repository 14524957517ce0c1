import numpy as np

from bagboost.models.dense import compute_activations
from bagboost.training.dense.adam import AdamW
from bagboost.training.dense.mlp import backpropagate_gradients, split_layers


def test_backpropagation_matches_finite_differences():
    rng = np.random.default_rng(0)
    layer_sizes = [3, 4, 4, 2]
    n_weights = 46
    dropout_masks = [np.array([2.0, 0, 1, 1])] * 2
    weights = rng.normal(size=n_weights)
    X = rng.normal(size=(9, 3))

    def compute_loss(flat_weights):
        scores = compute_activations(split_layers(flat_weights, layer_sizes), X, dropout_masks)[-1]
        return np.square(scores).sum() / 2

    layers = split_layers(weights, layer_sizes)
    *layer_inputs, scores = compute_activations(layers, X, dropout_masks)
    gradient = np.zeros(n_weights)
    backpropagate_gradients(layers, layer_inputs, dropout_masks, scores, split_layers(gradient, layer_sizes))
    offsets = np.eye(n_weights) * 1e-6
    expected = [
        (compute_loss(weights + offset) - compute_loss(weights - offset)) / 2e-6 for offset in offsets
    ]
    np.testing.assert_allclose(gradient, expected, atol=1e-5)


def test_optimizer_matches_adamw_with_a_moving_average_of_the_weights():
    rng = np.random.default_rng(0)
    n_weights = 37  # leaves a remainder for every SIMD width
    expected_weights = rng.normal(size=n_weights)
    expected_average = expected_weights
    gradient_scales = np.append(0, np.logspace(-2, 2, n_weights - 1))  # the first weight has no gradient
    weights = expected_weights.astype(np.float32)
    optimizer = AdamW(weights)
    first_moments = 0
    second_moments = 0
    for step in range(1, 3001):
        gradient = (gradient_scales * rng.normal(0.3, size=n_weights)).astype(np.float32)
        optimizer.update_weights(gradient)
        first_moments = 0.9 * first_moments + 0.1 * gradient.astype(float)
        second_moments = 0.99 * second_moments + 0.01 * gradient.astype(float) ** 2
        direction = first_moments / (1 - 0.9**step) / (np.sqrt(second_moments / (1 - 0.99**step)) + 1e-8)
        expected_weights = expected_weights - 0.003 * (direction + 0.05 * expected_weights)
        decay = min(step / (step + 8), 0.997)
        expected_average = decay * expected_average + (1 - decay) * expected_weights
        if step in (1, 2, 10, 300, 3000):
            tolerance = 2e-6 * step**0.6  # float32 rounding errors accumulate
            np.testing.assert_allclose(weights, expected_weights, rtol=0, atol=tolerance)
            np.testing.assert_allclose(optimizer.averaged_weights, expected_average, rtol=0, atol=tolerance)

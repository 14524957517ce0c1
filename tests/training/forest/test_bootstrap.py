import numpy as np
import pytest

from bagboost.training.forest.bootstrap import Bootstrap


def test_bootstrap_contains_expected_fraction_of_rows():
    weights = Bootstrap.from_weights(10_000, 1.0, None, None).draw_weights(1)
    assert np.mean(weights > 0) == pytest.approx(1 - np.exp(-1), abs=0.015)


def test_draws_are_proportional_to_sample_weights():
    weights = Bootstrap.from_weights(10_000, 0.5, np.repeat([1.0, 4.0], 5000), None).draw_weights(1)
    assert weights.reshape(2, -1).mean(axis=1) == pytest.approx([0.2, 0.8], rel=0.08)


def test_bootstrap_is_never_empty():
    bootstrap = Bootstrap.from_weights(3, 1e-9, None, None)
    assert [bootstrap.draw_weights(seed).sum() for seed in range(5)] == [1] * 5

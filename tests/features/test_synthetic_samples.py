import numpy as np
import pytest

from bagboost.features.synthetic_samples import compute_opposing_probabilities, draw_opposing_labels


def test_opposing_probabilities_are_inversely_proportional():
    np.testing.assert_allclose(compute_opposing_probabilities(np.array([[0.8, 0.2]])), [[0.2, 0.8]])


def test_opposing_labels_follow_the_opposing_probabilities():
    labels = draw_opposing_labels(np.tile([0.8, 0.2], (4000, 1)), np.random.default_rng(0))
    assert labels.mean() == pytest.approx(0.8, abs=0.02)

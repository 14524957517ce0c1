import numpy as np
import pytest
from scipy.special import expit, softmax

from bagboost.objectives import LINKS, ScaledLink

SCORES = np.random.default_rng(0).random((20, 3))


def make_scores(link_name):
    return (SCORES[:, :1] if link_name == "logistic" else SCORES).copy()


@pytest.mark.parametrize("name", [name for name, link in LINKS.items() if link.returns_probabilities])
def test_probabilities_sum_to_one(name):
    np.testing.assert_allclose(LINKS[name].apply(make_scores(name)).sum(axis=1), 1)


@pytest.mark.parametrize("name", [name for name, link in LINKS.items() if link.log_score])
def test_link_is_the_softmax_of_its_log_score(name):
    link = LINKS[name]
    np.testing.assert_allclose(link.apply(SCORES), softmax(link.log_score(SCORES), axis=1))


@pytest.mark.parametrize("name", LINKS)
def test_link_does_not_modify_the_scores(name):
    scores = make_scores(name)
    LINKS[name].apply(scores)
    np.testing.assert_array_equal(scores, make_scores(name))


def test_logistic_link_rejects_several_scores_per_row():
    with pytest.raises(ValueError, match="cannot reshape"):
        LINKS["logistic"].apply(SCORES)


def test_scaled_link_reduces_binary_votes_to_their_difference():
    probabilities = ScaledLink("logistic", init_score=0.5, factor=2.0).apply(SCORES[:, :2])
    np.testing.assert_allclose(probabilities[:, 1], expit(0.5 + 2 * (SCORES[:, 1] - SCORES[:, 0])))

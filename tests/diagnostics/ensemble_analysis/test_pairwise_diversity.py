from itertools import combinations, product

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score, jaccard_score

from bagboost.diagnostics import pairwise_diversity


def test_measures_match_hand_computed_values():
    result = pairwise_diversity([~np.isin(range(10), wrong_rows) for wrong_rows in ([0, 1, 2], [1, 2, 3, 4])])
    expected = {
        "error_overlap": 0.4,
        "q_statistic": 2 / 3,
        "disagreement": 0.3,
        "double_fault": 0.2,
        "kappa": 8 / 23,
        "correlation": 0.356348,
    }
    assert {measure: result.mean(measure) for measure in expected} == pytest.approx(expected, abs=1e-6)


def test_means_over_distinct_pairs_match_reference_implementations():
    is_correct = np.random.default_rng(0).random((5, 200)) < np.linspace(0.3, 1, 200)
    result = pairwise_diversity(is_correct)
    pairs = list(combinations(is_correct, 2))
    assert result.mean("kappa") == pytest.approx(np.mean([cohen_kappa_score(*pair) for pair in pairs]))
    assert result.mean("correlation") == pytest.approx(np.mean([np.corrcoef(pair)[0, 1] for pair in pairs]))
    overlaps = [jaccard_score(~first, ~second) for first, second in pairs]
    assert result.mean("error_overlap") == pytest.approx(np.mean(overlaps))


def test_independent_errors_overlap_but_do_not_correlate():
    result = pairwise_diversity(np.array(list(product(np.arange(10) >= 2, np.arange(10) >= 3))).T)
    assert [result.mean("q_statistic"), result.mean("kappa")] == pytest.approx([0, 0], abs=1e-12)
    assert result.mean("error_overlap") == pytest.approx(0.06 / (0.5 - 0.06))


def test_undefined_measures_are_nan_and_printable():
    result = pairwise_diversity(np.ones((3, 5), bool))
    assert np.isnan(result.mean("q_statistic"))
    assert result.mean("disagreement") == 0
    assert "q_statistic" in str(result)


def test_integer_weights_equal_repeated_rows():
    is_correct = np.random.default_rng(1).random((3, 30)) < 0.7
    weights = np.arange(30) % 3
    expected = pairwise_diversity(is_correct.repeat(weights, axis=1))
    np.testing.assert_allclose(pairwise_diversity(is_correct, weights).kappa, expected.kappa, atol=1e-12)


def test_non_boolean_input_raises():
    with pytest.raises(ValueError, match="is_right"):
        pairwise_diversity([[0, 2]])

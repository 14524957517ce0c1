"""The mapping of tree features, projections included, to the columns of the table."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support.mixed_frames import make_mixed_frame

import bagboost as bb
from bagboost.diagnostics.explanation.column_attribution import compute_term_fractions
from bagboost.estimators.dense.linear import LinearRegressor

X, TARGETS = make_mixed_frame(400)
TERMS = arrays(float, (4, 3), elements=st.floats(-4, 4, width=32))


@pytest.fixture
def oblique_estimator():
    return bb.BagBoostRegressor(
        n_estimators=6, n_bags=2, max_depth=4, learning_rate=0.3, projections=True, n_jobs=1, random_state=0
    ).fit(X, TARGETS["number"])


def test_values_do_not_depend_on_thread_count(oblique_estimator):
    expected = bb.explain(oblique_estimator, X).values
    np.testing.assert_array_equal(bb.explain(oblique_estimator.set_params(n_jobs=3), X).values, expected)


def test_values_do_not_depend_on_other_rows(oblique_estimator):
    expected = bb.explain(oblique_estimator, X).values[70:71]
    np.testing.assert_allclose(bb.explain(oblique_estimator, X[70:71]).values, expected, atol=1e-14)


@pytest.mark.parametrize(
    "estimator",
    [
        bb.GradientBoostingRegressor(n_estimators=60, learning_rate=0.15, projections=True, random_state=0),
        bb.RotationForestRegressor(n_estimators=15, max_depth=8, random_state=0),
        LinearRegressor(),
    ],
)
def test_values_recover_terms_of_linear_target(estimator):
    rows = np.random.default_rng(0).normal(size=(2000, 5))
    coefficients = np.array([2, -2, 1, 1, 0])
    expected = rows[:300] * coefficients
    values = bb.explain(estimator.fit(rows, rows @ coefficients), rows[:300]).values
    assert np.square(values - expected).sum() < 0.1 * np.square(expected).sum()


def compute_fractions_with_cancellation(terms):
    """The terms of the first row sum to zero."""
    terms[3, 0] = -terms[:3, 0].sum()
    return compute_term_fractions(terms, np.ones(4))


@given(TERMS)
def test_term_fractions_sum_to_one(terms):
    np.testing.assert_allclose(compute_fractions_with_cancellation(terms).sum(axis=0), 1)


@given(TERMS)
def test_term_fractions_are_bounded(terms):
    assert abs(compute_fractions_with_cancellation(terms)).max() <= (1 + math.sqrt(33)) / 2 + 1e-9

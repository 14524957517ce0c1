"""Bins that narrow toward both ends of a numeric feature."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.metrics import average_precision_score
from support.partitions import make_simulated_collective

from bagboost import BagBoostClassifier, GradientBoostingRegressor
from bagboost.engine.binning.bin_edges import MAX_BINS, TAIL_FRACTION, find_edges
from bagboost.engine.binning.bin_mapper import fit_bins
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.parallel.collective import PartitionedMatrix, partition_op
from bagboost.engine.parallel.thread_pool import ThreadPool


@partition_op
def view_tail_test_rows(X):
    return FeatureMatrix.from_array(X)


def fit_edges(matrix, max_bins=MAX_BINS):
    return [mapper.edges for mapper in fit_bins(matrix, max_bins, ThreadPool())]


def fit_partitioned_edges(X, split_indices, is_private=False):
    collective = make_simulated_collective(len(X), split_indices, is_private)
    handle = collective.map(view_tail_test_rows, collective.scatter_rows(X))
    return fit_edges(PartitionedMatrix(collective, handle, np.zeros(X.shape[1], np.int32)))


def count_bin_rows(values, edges):
    return np.bincount(np.searchsorted(edges, values))


def make_large_table():
    """Return continuous, zero-inflated, incomplete and discrete columns, and one whose zeros are a tail."""
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(270_001, 5))
    X[::2, 1] = 0
    X[::3, 2] = np.nan
    X[:, 3] = rng.poisson(3, len(X))
    X[:3, 4] = 0
    return X


@given(st.integers(300, 5000), st.integers(16, MAX_BINS))
def test_edges_are_equally_spaced_on_the_tail_scale(n_rows, max_bins):
    edges = find_edges(np.arange(n_rows) + 0.5, max_bins, tail_fraction=TAIL_FRACTION).edges
    assert len(edges) == max_bins - 1
    if n_rows > 10 * max_bins:  # otherwise, rounding to whole rows dominates
        ranks = np.arange(n_rows + 1)
        logits = np.log((ranks + 8) / (n_rows - ranks + 8))
        scale = (1 - TAIL_FRACTION) * ranks / n_rows + TAIL_FRACTION * (1 + logits / logits[-1]) / 2
        expected = np.interp(np.arange(1, max_bins) / max_bins, scale, ranks)
        np.testing.assert_allclose(edges, expected, atol=max_bins / 16 + 0.02 * n_rows)


@pytest.mark.parametrize(
    ("n_rows", "max_bins"), [(2000, 64), (10_000, 100), (100_000, 255), (3_000_000, 255)]
)
def test_both_tails_narrow_to_a_few_rows(n_rows, max_bins):
    values = np.random.default_rng(0).standard_cauchy(n_rows)
    (edges,) = fit_edges(FeatureMatrix.from_array(values[:, None]), max_bins)
    counts = count_bin_rows(values, edges)
    assert len(counts) <= max_bins
    assert counts.max() < 2 * n_rows / max_bins
    for tail_counts in (counts, counts[::-1]):
        n_outer_rows = np.cumsum(tail_counts) - tail_counts
        assert (tail_counts <= 12 + 2 * n_outer_rows).all()


def test_large_table_has_the_same_edges_when_partitioned_or_sparse():
    X = make_large_table()
    expected = fit_edges(FeatureMatrix.from_array(X))
    csr = sparse.csr_array(X)
    sparse_edges = fit_edges(FeatureMatrix.from_csr(csr.indptr, csr.indices, csr.data, X.shape[1]))
    for actual in (fit_partitioned_edges(X, [3, 100_001]), sparse_edges):
        for column_edges, expected_edges in zip(actual, expected, strict=True):
            assert_array_equal(column_edges, expected_edges)
            assert (np.diff(column_edges) > 0).all()
    assert count_bin_rows(X[:, 1], expected[1])[-1] <= 12


def test_private_partitions_resolve_the_tails_of_the_sample():
    X = make_large_table()[:, :1]
    (edges,) = fit_partitioned_edges(X, [100_001], is_private=True)
    assert count_bin_rows(X[:, 0], edges)[[0, -1]].max() < 40


@pytest.mark.parametrize("sign", [-1, 1])
def test_booster_separates_the_extreme_rows_of_a_large_table(sign):
    X = np.random.default_rng(0).normal(size=(400_000, 1))
    y = np.where(sign * X[:, 0] > 3.9, 100.0, 0.0)  # about 20 rows
    model = GradientBoostingRegressor(n_estimators=10, learning_rate=0.5, subsample=1.0).fit(X, y + X[:, 0])
    extreme, ordinary = model.predict(sign * np.array([[5.0], [3.5]]))
    assert extreme > 80
    assert ordinary < 10


@pytest.mark.slow
def test_positives_in_a_tail_are_ranked_nearly_as_by_the_true_probability():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(60_000, 2))
    probabilities = np.where(X[:, 0] < -2.7, 0.9, 0.001)  # 0.35% of the rows
    y = rng.random(len(X)) < probabilities
    model = BagBoostClassifier(n_bags=4, random_state=0).fit(X[:12_000], y[:12_000])
    score = average_precision_score(y[12_000:], model.predict_proba(X[12_000:])[:, 1])
    assert score > 0.9 * average_precision_score(y[12_000:], probabilities[12_000:])

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal
from scipy import sparse
from support import reference

from bagboost.engine.binning.bin_edges import MAX_BINS, find_edges
from bagboost.engine.binning.bin_mapper import SparseColumn, bin_matrix, fit_bins, limit_bins_to_cache
from bagboost.engine.matrix.feature_matrix import READABLE_DTYPES, FeatureMatrix
from bagboost.engine.parallel.thread_pool import ThreadPool


def fit_and_bin_features(X, max_bins=MAX_BINS):
    """Return the mappers of a dense or CSR array, and its bins with shape (n_rows, n_features)."""
    if sparse.issparse(X):
        matrix = FeatureMatrix.from_csr(X.indptr, X.indices, X.data, X.shape[1])
    else:
        matrix = FeatureMatrix.from_array(X)
    mappers = fit_bins(matrix, max_bins, ThreadPool())
    bins = np.empty(X.shape, np.int64)
    for feature, column in enumerate(bin_matrix(matrix, mappers, ThreadPool())):
        if isinstance(column, SparseColumn):
            bins[:, feature] = mappers[feature].default_bin
            bins[column.rows, feature] = column.bins
        else:
            bins[:, feature] = column[: matrix.n_rows]
    return mappers, bins


@given(st.sampled_from(READABLE_DTYPES).flatmap(lambda dtype: arrays(dtype, (70, 2))), st.integers(2, 255))
def test_bins_match_reference_for_every_dtype(X, max_bins):
    mappers, bins = fit_and_bin_features(X, max_bins)
    for mapper, values, feature_bins in zip(mappers, X.T.astype(float), bins.T, strict=True):
        assert len(mapper.edges) < max_bins
        assert (mapper.edges[1:] > mapper.edges[:-1]).all()
        assert feature_bins.tolist() == [reference.find_bin(value, mapper.edges) for value in values]


@given(arrays(st.sampled_from([np.float32, np.float64]), st.integers(1, 250)))
def test_each_distinct_value_gets_a_bin_below_max_bins(values):
    _, bins = fit_and_bin_features(values[:, None])
    is_present = ~np.isnan(values)
    _, ranks = np.unique(values[is_present], return_inverse=True)
    assert_array_equal(bins[is_present, 0] - 1, ranks)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_adjacent_and_infinite_floats_get_distinct_bins(dtype):
    max_float = np.finfo(dtype).max
    values = np.array([-np.inf, -max_float, 1, np.nextafter(dtype(1), dtype(2)), max_float, np.inf], dtype)
    _, bins = fit_and_bin_features(values[:, None])
    assert bins.ravel().tolist() == [1, 2, 3, 4, 5, 6]


def test_bins_are_balanced_around_heavy_values():
    rng = np.random.default_rng(0)
    values = np.concatenate([rng.normal(size=10_000), np.zeros(500_000), np.full(20_000, 1.0)])
    edges = find_edges(values, 102).edges
    counts = sorted(np.bincount(np.searchsorted(edges, values)))
    assert counts[-2:] == [20_000, 500_000]
    assert len(counts) >= 100
    assert counts[-3] < 130


def test_values_too_rare_for_the_sample_get_bins():
    values = np.zeros(600_000)
    values[1000:1050] = np.arange(1, 51)
    (mapper,), _ = fit_and_bin_features(values[:, None])
    assert len(mapper.edges) == 50


@pytest.mark.parametrize("n_rows", [300, 150_000])
def test_sparse_bins_match_dense_bins(n_rows):
    rng = np.random.default_rng(0)
    densities = [0.002, 0.05, 0.5, 1, 0]
    X = rng.normal(size=(n_rows, 5)) * (rng.random((n_rows, 5)) < densities)
    X[::50, 1] = np.nan
    X[3:, 4] = np.nan
    _, sparse_bins = fit_and_bin_features(sparse.csr_array(X))
    _, dense_bins = fit_and_bin_features(X)
    assert_array_equal(sparse_bins, dense_bins)


@pytest.mark.slow
def test_sparse_bin_budget_merges_only_non_default_bins():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 1500)) * (rng.random((3000, 1500)) < 0.05)
    X[:, 0] = rng.normal(size=3000)
    X[:, 1] = np.abs(X[:, 1])
    X[:, 2] = -np.abs(X[:, 2])
    X[X[:, 3] == 0, 3] = np.nan
    mappers, bins = fit_and_bin_features(X)
    unlimited_mappers, _ = fit_and_bin_features(X[:, :8])
    assert_array_equal(mappers[0].edges, unlimited_mappers[0].edges)
    for feature in range(1, 8):
        mapper = mappers[feature]
        values = X[:, feature]
        assert 8 < mapper.n_bins < unlimited_mappers[feature].n_bins / 2
        assert set(mapper.edges) < set(unlimited_mappers[feature].edges)
        assert bins[:, feature].tolist() == [reference.find_bin(value, mapper.edges) for value in values]
        assert_array_equal(bins[:, feature] == mapper.default_bin, np.nan_to_num(values) == 0)


@pytest.mark.parametrize(("n_continuous", "expected_bins"), [(250, 256), (500, 129), (1500, 64)])
def test_dense_bin_budget_is_shared_by_continuous_features(n_continuous, expected_bins):
    rng = np.random.default_rng(0)
    X = np.hstack([rng.normal(size=(2550, n_continuous)), rng.integers(2, size=(2550, 300))])
    mappers = limit_bins_to_cache(fit_bins(FeatureMatrix.from_array(X), MAX_BINS, ThreadPool()))
    assert [mapper.n_bins for mapper in mappers] == [expected_bins] * n_continuous + [3] * 300
    counts = np.bincount(np.searchsorted(mappers[0].edges, X[:, 0]))
    assert len(counts) == expected_bins - 1
    unlimited_edges = fit_bins(FeatureMatrix.from_array(X[:, :1]), MAX_BINS, ThreadPool())[0].edges
    merged_bin_counts = np.bincount(np.searchsorted(mappers[0].edges, np.append(unlimited_edges, np.inf)))
    assert set(mappers[0].edges) <= set(unlimited_edges)
    assert merged_bin_counts[[0, -1]].tolist() == [1, 1]
    assert merged_bin_counts.max() <= np.ceil(MAX_BINS / (expected_bins - 2))

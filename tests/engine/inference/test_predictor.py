import weakref
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from support import reference
from support.random_trees import make_random_trees, make_threshold_rows

from bagboost.engine.inference.predictor import get_predictor
from bagboost.engine.matrix.derived_features import OBLIQUE_SOURCE, TERM, DerivedFeature, DerivedFeatures
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.model.nodes import MISSING_LEFT, SUBSET
from bagboost.engine.model.tree_ensemble import TreeEnsemble


def predict_scores(trees, matrix, n_threads=1):
    scores = np.zeros((matrix.n_rows, trees.n_outputs))
    get_predictor(trees).add_predictions(matrix, scores, n_threads)
    return scores


def remove_subset_splits(trees):
    nodes = trees.nodes.copy()
    nodes["kind"][nodes["kind"] == SUBSET] = MISSING_LEFT
    return replace(trees, nodes=nodes)


@st.composite
def draw_trees_and_rows(draw):
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    # The sizes lie on both sides of the limits for register tables (64 leaves) and SIMD steps (256).
    n_splits = draw(st.sampled_from([0, 1, 20, 63, 64, 255, 256, 300]))
    trees = make_random_trees(rng, draw(st.integers(1, 7)), n_splits, n_outputs=draw(st.integers(1, 4)))
    return trees, make_threshold_rows(rng, trees, draw(st.sampled_from([np.float32, np.float64])))


@pytest.mark.slow
@given(draw_trees_and_rows())
def test_all_paths_match_reference_bitwise(trees_and_rows):
    trees, X = trees_and_rows
    predictor = get_predictor(trees)
    expected = reference.predict_values(trees, X)
    for make_job in (predictor.make_block_path_job, predictor.make_row_path_job):
        scores = np.zeros_like(expected)
        job = make_job(FeatureMatrix.from_array(X), range(len(trees)), scores)
        job((0, len(X)))
        assert_array_equal(scores, expected)
    assert_array_equal(predictor.predict_row(X[0], np.zeros(trees.n_outputs)), expected[0])


@pytest.mark.slow
@given(draw_trees_and_rows())
def test_apply_matches_reference(trees_and_rows):
    trees, X = trees_and_rows
    predictor = get_predictor(trees)
    expected = [[reference.find_leaf(trees, tree, row) for tree in range(len(trees))] for row in X]
    assert_array_equal(predictor.apply(FeatureMatrix.from_array(X)), expected)
    block_path_matrix = FeatureMatrix.from_array(np.tile(X, (200, 1)))
    assert_array_equal(predictor.apply(block_path_matrix)[-len(X) :], expected)


def test_numeric_only_trees_handle_missing_values_on_row_path():
    rng = np.random.default_rng(0)
    trees = remove_subset_splits(make_random_trees(rng, n_trees=70, n_splits=20, n_outputs=1))
    X = make_threshold_rows(rng, trees, n_rows=30)
    X[::3, 0] = np.nan
    scores = [get_predictor(trees).predict_row(row, np.zeros(1)) for row in X]
    assert_array_equal(scores, reference.predict_values(trees, X))


@pytest.mark.slow
def test_block_path_handles_trees_with_zero_outputs():
    rng = np.random.default_rng(0)
    ensembles = [make_random_trees(rng, 2, n_splits, n_outputs=4) for n_splits in (10, 400, 100, 400, 30)]
    output_masks = [[0, 0, 1, 0], [0, 1, 0, 0], [0, 1, 0, 1], [0, 0, 0, 0], [0, 0, 0, 0]]
    trees = TreeEnsemble.concatenate(
        [
            replace(ensemble, values=ensemble.values * mask)
            for ensemble, mask in zip(ensembles, output_masks, strict=True)
        ]
    )
    X = make_threshold_rows(rng, trees, n_rows=301)
    init_score = np.array([5.0, 0, 0, 0])
    scores = np.tile(init_score, (len(X), 1))
    job = get_predictor(trees).make_block_path_job(FeatureMatrix.from_array(X), range(len(trees)), scores)
    job((0, len(X)))
    assert_array_equal(scores, init_score + reference.predict_values(trees, X))


@pytest.mark.parametrize("n_splits", [30, 600])
def test_scores_do_not_depend_on_threads_layout_or_batch_size(n_splits):
    rng = np.random.default_rng(0)
    trees = make_random_trees(rng, 30, n_splits, n_outputs=1)
    X = make_threshold_rows(rng, trees, n_rows=20_001)
    expected = predict_scores(trees, FeatureMatrix.from_array(X))
    assert_array_equal(expected[:20], reference.predict_values(trees, X[:20]))
    column_major = FeatureMatrix.from_array(np.asfortranarray(X))
    assert_array_equal(predict_scores(trees, column_major, n_threads=3), expected)
    assert_array_equal(predict_scores(trees, FeatureMatrix.from_array(X[::-1]))[::-1], expected)
    assert_array_equal(predict_scores(trees, FeatureMatrix.from_array(X[-1:])), expected[-1:])


@pytest.mark.slow
@pytest.mark.parametrize("n_rows", [5, 3000])
def test_sparse_scores_match_dense_reference(n_rows):
    rng = np.random.default_rng(0)
    trees = remove_subset_splits(make_random_trees(rng, n_trees=5, n_splits=30, n_outputs=2))
    terms = np.array([(0.1, 2, 6, 0, 0, 0.7), (0, 1, 0, 0, 0, -1)], TERM)
    features = [*map(DerivedFeature, (4, 0, 2, 1)), DerivedFeature(OBLIQUE_SOURCE, terms=terms)]
    trees = TreeEnsemble(trees.nodes, trees.roots, trees.values, DerivedFeatures.from_features(features))
    csr = sparse.random_array((n_rows, 7), density=0.4, format="csr", rng=0, data_sampler=rng.standard_normal)
    csr.data[::9] = np.nan
    matrix = FeatureMatrix.from_csr(csr.indptr, csr.indices, csr.data, 7)
    assert_array_equal(predict_scores(trees, matrix), reference.predict_values(trees, csr.toarray()))


def test_matrix_with_too_few_features_is_rejected():
    trees = make_random_trees(np.random.default_rng(0), n_trees=2, n_splits=5, n_outputs=1)
    with pytest.raises(ValueError, match="read 3 features, but the matrix has 2"):
        predict_scores(trees, FeatureMatrix.from_array(np.zeros((4, 2))))


def test_predictor_is_cached_for_the_lifetime_of_its_trees():
    trees = make_random_trees(np.random.default_rng(0), n_trees=2, n_splits=5, n_outputs=1)
    predictor_reference = weakref.ref(get_predictor(trees))
    assert get_predictor(trees) is predictor_reference()
    del trees
    assert predictor_reference() is None

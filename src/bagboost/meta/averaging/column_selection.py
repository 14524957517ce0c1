"""CBB's default reducer. It drops near-duplicate columns, and those no more useful than a shuffled copy."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from bagboost.data.containers.sparse import to_csr_array
from bagboost.data.dataset import Dataset, make_local_dataset
from bagboost.engine.matrix.feature_matrix import CsrArrays, FeatureMatrix
from bagboost.engine.model.feature_importance import compute_feature_gains
from bagboost.engine.numeric.random import derive_seed, sample_rows
from bagboost.engine.splitting.tree_params import TreeParams
from bagboost.meta.base_learners.builtin_trees import BuiltinTreeLearner
from bagboost.meta.base_learners.sampling import RowSample, draw_with_replacement, get_relative_weights
from bagboost.parallel.fit_context import FitContext
from bagboost.training.forest.tree_learner import BinnedTree

_MAX_ROWS = 10_000
_MIN_ROWS = 50  # with fewer, the gains are noise
_N_SHUFFLES = 3
_N_TREES_PER_SHUFFLE = 12
_MAX_DEPTH = 8
_MAX_BINS = 255
_MIN_DUPLICATE_CORRELATION = 0.9999  # of the ranks
_MAX_PAIRWISE_FEATURES = 1000  # comparing all pairs of more would take longer than the fit


def select_columns(
    dataset: Dataset[FeatureMatrix], feature_sources: np.ndarray, context: FitContext
) -> np.ndarray:
    """Return the indices of the columns to keep. `feature_sources` is the column index of each feature."""
    if dataset.n_rows < _MIN_ROWS or dataset.X.n_features < 2:
        return np.unique(feature_sources)
    dataset = dataset.with_metadata(weights=get_relative_weights(dataset))
    if (rows := sample_rows(context.seed, dataset.n_rows, _MAX_ROWS)) is not None:
        metadata = dataset.metadata.take_rows(dataset.collective, rows)
        dataset = make_local_dataset(dataset.X.take_rows(rows), metadata, dataset.classes)
    candidates = np.flatnonzero(~_find_near_duplicates(dataset.X))
    gains = np.zeros(2 * dataset.X.n_features)
    for shuffle_index in range(_N_SHUFFLES):
        gains += _compute_gains_with_shuffled_copies(dataset, candidates, shuffle_index, context)
    original_gains, shuffled_gains = gains.reshape(2, -1)[:, candidates]
    # A feature on which no tree split, in either form, has not been shown to be useless.
    selected = candidates[(original_gains > shuffled_gains) | (shuffled_gains == 0)]
    return np.unique(feature_sources[selected if len(selected) else candidates])


def _compute_gains_with_shuffled_copies(
    dataset: Dataset[FeatureMatrix], candidates: np.ndarray, shuffle_index: int, context: FitContext
) -> np.ndarray:
    """Grow a small forest, and return the gains of all features followed by those of their copies."""
    matrix = dataset.X
    n_rows = dataset.n_rows
    seed = derive_seed(context.seed, shuffle_index)
    rng = np.random.default_rng(seed)
    doubled = dataset.with_features(_stack_features(matrix, matrix.take_rows(rng.permutation(n_rows))))
    samples = [
        RowSample(draw_with_replacement(rng, n_rows, n_rows) * dataset.weights)
        for _ in range(_N_TREES_PER_SHUFFLE)
    ]
    feature_indices = np.concatenate([candidates, candidates + matrix.n_features])
    learner = BuiltinTreeLearner(dataset.n_classes, _make_tree_params, _MAX_BINS, None, feature_indices)
    with learner.bind(doubled, replace(context, seed=seed)) as bound_learner:

        def fit_tree(index: int) -> BinnedTree:
            return bound_learner.fit(index, samples[index], derive_seed(context.seed, shuffle_index, index))

        trees = bound_learner.collect_estimators(bound_learner.map(fit_tree, range(len(samples))))
    return compute_feature_gains(trees, 2 * matrix.n_features)


def _make_tree_params(n_features: int) -> TreeParams:
    return TreeParams(max_depth=_MAX_DEPTH, max_features=max(2, n_features // 3))


def _find_near_duplicates(matrix: FeatureMatrix) -> np.ndarray:
    """Return a mask of the numeric features that have an earlier feature's ranks and missing values."""
    is_duplicate = np.zeros(matrix.n_features, bool)
    numeric_features = np.flatnonzero(matrix.n_categories == 0)
    if isinstance(matrix.storage, CsrArrays) or not 1 < len(numeric_features) <= _MAX_PAIRWISE_FEATURES:
        return is_duplicate
    columns = np.array([matrix.get_column(index) for index in numeric_features.tolist()], np.float64)
    ranks = np.array([np.unique(column, return_inverse=True)[1] for column in columns], np.float64)
    ranks -= ranks.mean(axis=1, keepdims=True)
    ranks /= np.maximum(np.linalg.norm(ranks, axis=1, keepdims=True), 1e-300)
    is_correlated = np.abs(ranks @ ranks.T) >= _MIN_DUPLICATE_CORRELATION
    for later, earlier in np.argwhere(np.tril(is_correlated, -1)):
        if np.array_equal(np.isnan(columns[later]), np.isnan(columns[earlier])):
            is_duplicate[numeric_features[later]] = True
    return is_duplicate


def _stack_features(left: FeatureMatrix, right: FeatureMatrix) -> FeatureMatrix:
    """Concatenate the features of two matrices that have the same feature types."""
    if isinstance(left.storage, CsrArrays):
        stacked = sparse.hstack([to_csr_array(left), to_csr_array(right)], "csr")
        return FeatureMatrix.from_csr(stacked.indptr, stacked.indices, stacked.data, stacked.shape[1])
    columns = [matrix.get_column(index) for matrix in (left, right) for index in range(matrix.n_features)]
    return FeatureMatrix.from_columns(left.n_rows, columns, np.tile(left.n_categories, 2))

"""Fit the scores of text columns. The training rows get out-of-fold scores, and new rows their mean."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from bagboost.data.containers.adapters import NativeTable
from bagboost.data.containers.column_names import format_column_label
from bagboost.data.dataset import Dataset
from bagboost.data.fingerprint.hashing import compute_row_hashes
from bagboost.data.fingerprint.record import RowFingerprint
from bagboost.data.partitioned import PartitionedData
from bagboost.data.schema.schema import Schema
from bagboost.data.target_scaling import to_output_major
from bagboost.data.text.encoder import Documents
from bagboost.data.text.ngram_model import NgramModel
from bagboost.data.text.ngrams import compute_checksums
from bagboost.data.weight_scaling import clip_weights, normalize_weights
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.numeric.random import sample_rows
from bagboost.engine.parallel.collective import Collective, Partitioned, get_item, get_length, partition_op
from bagboost.engine.parallel.exact_reductions import compute_exact_sums
from bagboost.features.ngram_ridge import N_FOLDS, RidgeRows, fit_ngram_ridge
from bagboost.training.splitters import assign_folds
from bagboost.training.training_set import compute_limited_targets

_SEED = 0  # constant, so that a warm start on the same rows gets the same scores
_MAX_SCORES = 32  # with more classes or outputs, the scores are fitted to random mixtures
# Limits on the sample to which the scores are fitted, which bound the time and the memory.
_MAX_SAMPLE_ROWS = 200_000
_MAX_SAMPLE_TARGETS = 1_000_000  # rows times scores
_MAX_SAMPLE_CHARACTERS = 30_000_000
_ROWS_PER_CLIPPED_TARGET = 1000  # in each tail, so that a corrupt target cannot dominate the scores
_MIN_ROWS_PER_LABEL = 5  # with fewer, equal cells may be copies of one observation


def has_text_scores(schema: Schema) -> bool:
    return any(encoder.model for encoder in schema.text_encoders.values())


def fit_text_scores(
    schema: Schema, matrix: Partitioned[FeatureMatrix], dataset: Dataset
) -> tuple[Schema, Partitioned[FeatureMatrix]]:
    """Return the schema with a fitted model for each text column, and the training features for it.

    `matrix` is the encoding of `dataset.X` by `schema`. Any scores that the two already have are replaced.
    """
    collective = dataset.collective
    if not schema.text_encoders or collective.is_private:
        return schema, matrix
    table = PartitionedData.from_argument(dataset.X, dataset.n_rows).handle
    weights = clip_weights(normalize_weights(dataset.weights, collective, dataset.strata), collective)
    targets = _compute_score_targets(dataset, weights)
    n_scores = collective.gather(get_length, targets)[0]
    encoders = {}
    scores = []
    for index, encoder in schema.text_encoders.items():
        documents = collective.map(_read_documents, schema, table, index)
        folds = _assign_text_folds(collective, documents, dataset.groups)
        sample_size = _choose_sample_size(collective, documents, n_scores)
        rows = collective.map(
            _sample_ridge_rows,
            documents,
            targets,
            weights,
            folds,
            collective.row_indices,
            dataset.n_rows,
            sample_size,
        )
        buckets, idf, fold_weights = fit_ngram_ridge(collective, rows)
        fold_models = [NgramModel.from_arrays(buckets, idf, values.T) for values in fold_weights]
        scores.append(collective.map(_score_out_of_fold, documents, folds, fold_models))
        mean_model = NgramModel.from_arrays(buckets, idf, fold_weights.mean(axis=0).T)
        encoders[index] = replace(encoder, model=mean_model)
    matrix = remove_text_scores(collective, schema, matrix)
    schema = schema.copy_with_encoders(encoders)
    return schema, collective.map(_insert_score_features, matrix, _find_score_features(schema), *scores)


def remove_text_scores(
    collective: Collective, schema: Schema, matrix: Partitioned[FeatureMatrix]
) -> Partitioned[FeatureMatrix]:
    """Return the features that identify a row. Its scores do not: they differ in training and afterwards."""
    if not has_text_scores(schema):
        return matrix
    return collective.map(_remove_score_features, matrix, _find_score_features(schema))


def zero_text_scores(schema: Schema, matrix: FeatureMatrix) -> FeatureMatrix:
    """Return the local `matrix` with all scores 0, and with unchanged feature indices."""
    if not has_text_scores(schema):
        return matrix
    is_score = _find_score_features(schema)
    zeros = np.zeros((np.count_nonzero(is_score), matrix.n_rows), np.float32)
    return _insert_score_features(_remove_score_features(matrix, is_score), is_score, zeros)


def avoid_in_sample_scores(
    schema: Schema,
    matrix: Partitioned[FeatureMatrix],
    dataset: Dataset,
    earlier_rows: Sequence[RowFingerprint],
) -> Partitioned[FeatureMatrix]:
    """For a warm start: return `matrix`, with out-of-fold scores if an earlier fit had these rows."""
    if not has_text_scores(schema) or not earlier_rows:
        return matrix
    collective = dataset.collective
    identifying_features = remove_text_scores(collective, schema, matrix)
    hashes = collective.gather_values(_hash_text_rows, identifying_features, dataset.y)
    if any(rows.has_same_rows(hashes) or rows.has_overlap(hashes) for rows in earlier_rows):
        return fit_text_scores(schema, matrix, dataset)[1]
    return matrix


def _find_score_features(schema: Schema) -> np.ndarray:
    """Return the mask of the features that are text scores: the last ones of each text column."""
    is_score = np.zeros(len(schema.source_columns), bool)
    for index, encoder in schema.text_encoders.items():
        stop = np.searchsorted(schema.source_columns, index, "right")
        is_score[stop - encoder.n_scores : stop] = True
    return is_score


def _compute_score_targets(dataset: Dataset, weights: Partitioned[np.ndarray]) -> Partitioned[np.ndarray]:
    """Return standardized targets as [target, row]."""
    collective = dataset.collective
    y = collective.map(to_output_major, dataset.y)
    targets = collective.map(compute_limited_targets, y, dataset.n_classes, _MAX_SCORES)
    n_targets = collective.gather(get_length, targets)[0]
    bounds = np.tile([-1.0, 1.0], (n_targets, 1))
    if not dataset.n_classes:
        n_clipped = min(1 + dataset.n_rows // _ROWS_PER_CLIPPED_TARGET, (dataset.n_rows - 1) // 2)
        for index in range(n_targets):
            bounds[index] = collective.select_order_statistics(
                collective.map(get_item, targets, index), [n_clipped, dataset.n_rows - 1 - n_clipped]
            )
    unit_targets = collective.map(_clip_to_unit_interval, targets, bounds)
    sums = compute_exact_sums(collective, collective.map(_compute_moment_terms, unit_targets, weights))
    means, mean_squares = (sums[1:] / sums[0]).reshape(2, -1, 1)
    deviations = np.sqrt(np.maximum(mean_squares - means**2, np.finfo(np.float32).eps))
    return collective.map(_standardize_score_targets, unit_targets, means, deviations)


def _assign_text_folds(
    collective: Collective, documents: Partitioned[Documents], groups: Partitioned[np.ndarray] | None
) -> Partitioned[np.ndarray]:
    """Keep each group in one fold or, without groups, each document, unless the cells are repeated labels."""
    if groups is None:
        checksums = np.unique(collective.gather_values(_list_document_checksums, documents))
        n_present = collective.reduce_sum(_measure_documents, documents)[0]
        if n_present < _MIN_ROWS_PER_LABEL * len(checksums):
            return collective.map(_assign_folds_by_checksum, documents)
    return assign_folds(collective, N_FOLDS, _SEED, groups=groups)


def _choose_sample_size(collective: Collective, documents: Partitioned[Documents], n_scores: int) -> int:
    """Return the number of rows to sample. Empty cells count, but cost nothing."""
    n_present, n_characters = collective.reduce_sum(_measure_documents, documents).tolist()
    max_rows = min(_MAX_SAMPLE_ROWS, _MAX_SAMPLE_TARGETS // n_scores)
    excess = max(1, n_present / max_rows, n_characters / _MAX_SAMPLE_CHARACTERS)
    return int(collective.n_rows / excess)


@partition_op
def _read_documents(schema: Schema, X: NativeTable, column_index: int) -> Documents:
    label = format_column_label(schema.column_names, column_index)
    return Documents.from_column(schema.read_column(X, column_index), label)


@partition_op
def _measure_documents(documents: Documents) -> np.ndarray:
    """Return the number of rows with text, and their total length."""
    lengths = documents.get_lengths()
    return np.array([np.count_nonzero(lengths), lengths.sum()], np.int64)


@partition_op
def _list_document_checksums(documents: Documents) -> np.ndarray:
    return compute_checksums(documents.texts)


@partition_op
def _assign_folds_by_checksum(documents: Documents) -> np.ndarray:
    return compute_checksums(documents.texts)[documents.codes] % N_FOLDS


@partition_op
def _clip_to_unit_interval(targets: list[np.ndarray], bounds: np.ndarray) -> np.ndarray:
    # Halves, because the range of finite targets can overflow.
    lower, upper = bounds.T[:, :, None] / 2
    clipped = np.clip(np.array(targets, np.float64) / 2, lower, upper)
    return (clipped - lower) / np.where(upper > lower, upper - lower, 1)


@partition_op
def _compute_moment_terms(targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.vstack([weights, weights * targets, weights * targets**2])


@partition_op
def _standardize_score_targets(targets: np.ndarray, means: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    return (targets - means) / deviations


@partition_op
def _sample_ridge_rows(
    documents: Documents,
    targets: np.ndarray,
    weights: np.ndarray,
    folds: np.ndarray,
    row_indices: range,
    n_rows: int,
    sample_size: int,
) -> RidgeRows:
    rows = np.flatnonzero(documents.get_lengths())
    if (sample := sample_rows(_SEED + 1, n_rows, sample_size, row_indices)) is not None:
        rows = np.intersect1d(rows, sample, assume_unique=True)
    texts = [documents.texts[code] for code in documents.codes[rows].tolist()]
    return RidgeRows(texts, targets[:, rows], weights[rows], folds[rows])


@partition_op
def _score_out_of_fold(documents: Documents, folds: np.ndarray, models: list[NgramModel]) -> np.ndarray:
    scores = np.empty((models[0].n_scores, len(folds)), np.float32)
    for fold, model in enumerate(models):
        rows = np.flatnonzero(folds == fold)
        distinct_codes, codes = np.unique(documents.codes[rows], return_inverse=True)
        texts = [documents.texts[code] for code in distinct_codes.tolist()]
        scores[:, rows] = model.compute_scores(texts)[codes].T
    return scores


@partition_op
def _remove_score_features(matrix: FeatureMatrix, is_score: np.ndarray) -> FeatureMatrix:
    features = [matrix.get_column(index) for index in np.flatnonzero(~is_score).tolist()]
    return FeatureMatrix.from_columns(matrix.n_rows, features, matrix.n_categories[~is_score])


@partition_op
def _insert_score_features(matrix: FeatureMatrix, is_score: np.ndarray, *scores: np.ndarray) -> FeatureMatrix:
    """Interleave the features of `matrix` with the rows of each of `scores`, which go where `is_score`."""
    score_features = chain.from_iterable(scores)
    other_features = map(matrix.get_column, range(matrix.n_features))
    features = [next(score_features if flag else other_features) for flag in is_score]
    category_counts = np.zeros(len(features), np.int32)
    category_counts[~is_score] = matrix.n_categories
    return FeatureMatrix.from_columns(matrix.n_rows, features, category_counts)


@partition_op
def _hash_text_rows(matrix: FeatureMatrix, y: np.ndarray) -> np.ndarray:
    return compute_row_hashes(matrix, y)

"""Treat copies and counts in a diagnostic's rows as `fit` does, whichever library the model is from."""

import warnings

from bagboost.data.dataset import Dataset
from bagboost.data.fingerprint.hashing import compute_feature_hashes
from bagboost.data.fingerprint.matching import has_fingerprint
from bagboost.data.repeats.copies import group_copied_rows
from bagboost.data.repeats.counts import expand_counts
from bagboost.data.schema.schema import Schema
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.typing import EstimatorLike, TableLike


def resolve_repeated_rows(model: EstimatorLike, dataset: Dataset) -> Dataset:
    """Return the local `dataset` with its copies grouped and its counts expanded."""
    matrix = encode_features(model, dataset.X)
    if matrix is None or not matrix.n_features:
        return dataset
    return expand_counts(group_copied_rows(dataset, matrix, compute_feature_hashes(matrix)), matrix)


def encode_features(model: EstimatorLike, X: TableLike) -> FeatureMatrix | None:
    """Return the features of `X`; None if no schema can read it, as only an external model allows."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # the model's own encoding of X gives the same warnings
        if has_fingerprint(model):
            return model.encode_for_fingerprint(X)
        try:
            return Schema.infer(X)[1]
        except (TypeError, ValueError):
            return None

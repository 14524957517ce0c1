"""Compare rows with those that a model was fitted on."""

import warnings
from collections.abc import Sequence
from enum import Enum, auto
from itertools import chain
from typing import Protocol, cast

import numpy as np

from bagboost.data.containers.adapters import take_rows
from bagboost.data.fingerprint.hashing import compute_row_hashes
from bagboost.data.fingerprint.record import RowFingerprint
from bagboost.data.targets import compute_target_checksum
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.exceptions import find_stack_level
from bagboost.typing import TableLike

# With more distinct rows than this, two samples practically never have the same count of each.
_MAX_DISTINCT_ROWS_FOR_EQUAL_COUNTS = 16
# With more value combinations per training row than this, too few new rows match to look like an overlap.
_MAX_COMBINATIONS_PER_ROW = 16


class RowMatch(Enum):
    """How a table's rows relate to the training rows of a model."""

    SAME_ORDER = auto()
    REORDERED = auto()
    OVERLAP = auto()  # a large fraction of them are training rows
    POSSIBLE_OVERLAP = auto()  # many equal training rows, which few distinct values can cause by chance
    SAME_TARGETS = auto()  # the model has no fingerprint, and its checksum of the targets matches
    DIFFERENT = auto()
    UNKNOWN = auto()  # the model has no record of its training rows

    @property
    def is_seen(self) -> bool:
        return self not in (RowMatch.DIFFERENT, RowMatch.UNKNOWN)

    @property
    def is_certainly_seen(self) -> bool:
        """Whether the match cannot be a coincidence, and so overrides the caller's `unseen_rows=True`."""
        return self in (RowMatch.SAME_ORDER, RowMatch.REORDERED, RowMatch.OVERLAP)


class _FingerprintedModel(Protocol):
    """A fitted estimator that records its training rows."""

    def encode_for_fingerprint(self, X: TableLike) -> FeatureMatrix: ...


def has_fingerprint(model: object) -> bool:
    """Return False for external, online and federated models, and for files without fingerprints."""
    return bool(_get_fingerprints(model))


def _get_fingerprints(model: object) -> Sequence[RowFingerprint]:
    return getattr(model, "row_fingerprints_", None) or ()


def match_training_rows(
    model: object, X: TableLike, y: np.ndarray, weights: np.ndarray | None = None
) -> RowMatch:
    """Compare the rows of non-zero weight. `y` holds indices into `model.classes_`, or float64 targets."""
    encoded = _encode_rows(model, X, y, weights)
    if encoded is None:
        return match_row_hashes(model, np.empty(0, np.int64), y)
    hashes = compute_row_hashes(*encoded)
    match = match_row_hashes(model, hashes, y)
    can_be_coincidence = match is RowMatch.OVERLAP or (
        match is RowMatch.REORDERED and len(np.unique(hashes)) <= _MAX_DISTINCT_ROWS_FOR_EQUAL_COUNTS
    )
    n_training_rows = max(fingerprint.n_rows for fingerprint in _get_fingerprints(model))
    if can_be_coincidence and _has_few_combinations(*encoded, _MAX_COMBINATIONS_PER_ROW * n_training_rows):
        return RowMatch.POSSIBLE_OVERLAP
    return match


def hash_table_rows(
    model: object, X: TableLike, y: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Hash the rows of non-zero weight as `model` encodes them. Empty if it has no fingerprint."""
    encoded = _encode_rows(model, X, y, weights)
    if encoded is None:
        return np.empty(0, np.int64)
    return compute_row_hashes(*encoded)


def _encode_rows(
    model: object, X: TableLike, y: np.ndarray, weights: np.ndarray | None
) -> tuple[FeatureMatrix, np.ndarray] | None:
    """Return the features and targets of the rows of non-zero weight; None if there is nothing to compare."""
    if not has_fingerprint(model):
        return None
    if weights is not None and not weights.all():
        rows = np.flatnonzero(weights)
        if not len(rows):
            return None
        X = take_rows(X, rows)
        y = y[rows]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # the caller's own encoding of X gives the same warnings
        return cast(_FingerprintedModel, model).encode_for_fingerprint(X), y


def _has_few_combinations(matrix: FeatureMatrix, y: np.ndarray, max_combinations: int) -> bool:
    """Return whether all features and targets are discrete, with at most `max_combinations` combinations.

    A factorial design or a deduplicated table then covers many of the possible rows, although its
    fingerprint shows no duplicates from which to expect that.
    """
    features = (matrix.to_dense(np.array([index]))[0] for index in range(matrix.n_features))
    n_combinations = 1
    for values in chain(y.reshape(len(y), -1).T, features):
        n_distinct = len(np.unique(values))
        n_combinations *= n_distinct
        if 2 * n_distinct > len(values) or n_combinations > max_combinations:
            return False
    return True


def match_row_hashes(model: object, hashes: np.ndarray, y: np.ndarray) -> RowMatch:
    """Return the result of `match_training_rows`, given the `hashes` from `hash_table_rows`."""
    if has_fingerprint(model):
        return _match_fingerprints(_get_fingerprints(model), hashes)
    if not hasattr(model, "target_checksum_"):
        return RowMatch.UNKNOWN
    if model.target_checksum_ != compute_target_checksum(y):
        return RowMatch.DIFFERENT
    targets = get_training_targets(model)
    if targets is not None and np.array_equal(targets.ravel(), y.ravel()):
        return RowMatch.SAME_ORDER
    return RowMatch.SAME_TARGETS


def get_training_targets(model: object) -> np.ndarray | None:
    """Return the targets stored beside `held_out_predictions_`, unless `calibrate` replaced them."""
    outcomes = getattr(model, "held_out_outcomes_", None)
    if outcomes is None or outcomes.predictions is not getattr(model, "held_out_predictions_", None):
        return None
    return outcomes.y


def check_unseen_rows(match: RowMatch, y: np.ndarray, function_name: str) -> None:
    """Reject training rows. A match that can be a coincidence only gives a warning."""
    if not match.is_seen:
        return
    remedy = f"{function_name} would underestimate the error on new rows. Pass rows that it has not seen."
    if match is RowMatch.POSSIBLE_OVERLAP:
        message = (
            "Many rows of X and y equal rows that the model was fitted on. New rows can, because the columns "
            f"have few distinct values. If they are the training rows, {remedy}"
        )
        warnings.warn(message, stacklevel=find_stack_level())
        return
    if match is RowMatch.SAME_TARGETS and y.dtype.kind != "f":
        message = (
            f"y has the class counts of the rows that the model was fitted on. If X holds those, {remedy}"
        )
        warnings.warn(message, stacklevel=find_stack_level())
        return
    relation = "overlap" if match is RowMatch.OVERLAP else "are"
    raise ValueError(f"X and y {relation} the rows that the model was fitted on, so {remedy}")


def _match_fingerprints(fingerprints: Sequence[RowFingerprint], hashes: np.ndarray) -> RowMatch:
    if len(fingerprints) == 1 and fingerprints[0].has_same_rows(hashes):
        return RowMatch.SAME_ORDER if fingerprints[0].has_same_order(hashes) else RowMatch.REORDERED
    for fingerprint in fingerprints:
        if fingerprint.has_same_rows(hashes) or fingerprint.has_overlap(hashes):
            return RowMatch.OVERLAP
    return RowMatch.DIFFERENT

"""Detect that a random split understates the loss on new entities, given a repeated identifier column."""

import warnings

import numpy as np

from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.numeric.random import hash_rows
from bagboost.engine.parallel.collective import Partitioned, count_codes, get_item, partition_op
from bagboost.exceptions import GroupLeakageWarning, find_stack_level
from bagboost.training.boosting.params import BoostingOptions
from bagboost.training.boosting.split_probe import SplitLosses, compare_training_masks, gather_sample
from bagboost.training.identifier_features import MAX_ROWS_PER_IDENTIFIER
from bagboost.training.splitters import make_validation_split
from bagboost.training.training_set import TrainingSet

_SEED = 0
_ROW_SEED = 1
_HASH_RANGE = 2**32
_SAMPLE_ROWS = 3000
_MIN_SAMPLE_ENTITIES = 100  # if that many have too many rows, the rows are sampled too
_VALIDATION_FRACTION = 0.25
_MIN_ENTITIES = 10
_MIN_REPEATED_FRACTION = 0.2  # of the rows: those whose entity has an earlier row


def has_repeated_entities(entity_sizes: np.ndarray) -> bool:
    """Return whether entities with these row counts are enough, and repeat enough, to test for leakage."""
    n_entities = np.count_nonzero(entity_sizes)
    return bool(_MIN_ENTITIES <= n_entities <= (1 - _MIN_REPEATED_FRACTION) * entity_sizes.sum())


def check_identifier_features(training_set: TrainingSet, options: BoostingOptions) -> None:
    """Warn about the first of `options.identifier_features` whose entities leak across a random split."""
    collective, matrix, n_categories = training_set.features.matrix
    if collective.is_private or not options.objective.has_pointwise_loss:
        return
    for column, feature in options.identifier_features:
        codes = collective.map(read_category_codes, matrix, feature)
        sizes = collective.reduce_sum(count_codes, codes, int(n_categories[feature]) + 1)[1:]
        if 2 * sizes[sizes > MAX_ROWS_PER_IDENTIFIER].sum() > sizes.sum():
            continue  # most rows are in a few large categories, as with job titles
        losses = measure_group_leakage(training_set, options, codes, sizes)
        if losses is not None:
            warn_group_leakage(column, losses)
            return


def measure_group_leakage(
    training_set: TrainingSet,
    options: BoostingOptions,
    codes: Partitioned[np.ndarray],
    entity_sizes: np.ndarray,
) -> SplitLosses | None:
    """Return the losses on known and on new entities, if the second is much larger.

    `codes` holds each row's entity from 1, or 0 if it is missing. `entity_sizes[code - 1]` counts its rows.
    """
    collective = training_set.collective
    n_entities = len(entity_sizes)
    if not has_repeated_entities(entity_sizes):
        return None

    entity_hashes = hash_rows(_SEED, n_entities + 1)
    entity_fraction = min(1.0, max(_SAMPLE_ROWS / entity_sizes.sum(), _MIN_SAMPLE_ENTITIES / n_entities))
    is_sampled = entity_hashes < entity_fraction * _HASH_RANGE
    is_sampled[0] = False
    n_entity_rows = int(entity_sizes[is_sampled[1:]].sum())
    if not n_entity_rows:
        return None
    rows = collective.map(
        sample_entity_rows, codes, collective.row_indices, is_sampled, _SAMPLE_ROWS / n_entity_rows
    )
    sample = gather_sample(training_set, rows)
    split = make_validation_split(sample.n_rows, _VALIDATION_FRACTION, _SEED, groups=sample.metadata.groups)
    if split is None:
        return None
    # Both fits have equally many rows: one those of the validated entities, and one those of the others.
    is_validated = entity_hashes[np.concatenate(collective.gather(get_item, codes, rows))] % 2 == 0
    return compare_training_masks(
        sample,
        options,
        validation_mask=split.validation & is_validated,
        random_mask=split.train & is_validated,
        separated_mask=split.train & ~is_validated,
    )


def warn_group_leakage(column: str, losses: SplitLosses) -> None:
    message = (
        f"Rows that share a value of column {column!r} have similar targets: a short fit has {losses.metric} "
        f"{losses.random_loss:.4g} on values that it was trained on, and {losses.separated_loss:.4g} on new "
        "values. If the model will predict for new values, such as new customers, held-out scores are too "
        "optimistic: pass the column as groups= to fit (--groups in the command). If new rows will have the "
        "same values, nothing is wrong."
    )
    warnings.warn(message, GroupLeakageWarning, stacklevel=find_stack_level())


@partition_op
def read_category_codes(matrix: FeatureMatrix, feature: int) -> np.ndarray:
    return matrix.get_column(feature).astype(np.intp)


@partition_op
def sample_entity_rows(codes: np.ndarray, rows: range, is_sampled: np.ndarray, fraction: float) -> np.ndarray:
    """Return the indices of a random `fraction` of the rows whose entity `is_sampled`."""
    hashes = hash_rows(_ROW_SEED, len(rows), rows.start)
    return np.flatnonzero(is_sampled[codes] & (hashes < fraction * _HASH_RANGE))

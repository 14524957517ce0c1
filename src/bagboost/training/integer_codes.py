"""Finding the integer columns that are also worth reading as categories.

The mean targets of neighboring values are similar for a quantity, and unrelated for a label such as a store
number. The test compares their differences with the variance of all means (von Neumann 1941).
"""

import numpy as np

from bagboost.data.dataset import Dataset
from bagboost.data.schema.column_encoders import NumericEncoder
from bagboost.data.schema.integer_code_encoder import MAX_EXACT_INTEGER, IntegerCodeEncoder, is_exact_integer
from bagboost.data.schema.schema import Schema
from bagboost.data.target_scaling import to_output_major
from bagboost.engine.binning.bin_mapper import MAX_SUBSET_CATEGORIES, get_sampled_values, select_sample_rows
from bagboost.engine.matrix.feature_matrix import CsrArrays, FeatureMatrix
from bagboost.engine.parallel.collective import Partitioned, get_item, partition_op
from bagboost.training.training_set import compute_feature_targets

_MIN_VALUES = MAX_SUBSET_CATEGORIES + 1  # thresholds separate fewer values well enough
_MIN_ROWS = 1000  # with fewer, the test is unreliable and the means are noisy
_MIN_ROWS_PER_VALUE = 4
_N_LEADING_ROWS = 16
_SAMPLE_SIZE = 1 << 15
_N_CLIPPED_TARGETS = 5  # in each tail, so that a corrupt target cannot dominate the variance
_MIN_Z_SCORE = 5.0
_MIN_ROUGHNESS = 0.3  # the expected value is 1 for a random order, and near 0 for a smooth effect
_MIN_EXPLAINED_FRACTION = 0.005  # of the target's variance
_MIN_PERSISTENCE_Z_SCORE = 2.0


def add_integer_codes(
    schema: Schema, dataset: Dataset, matrix: Partitioned[FeatureMatrix], is_excluded: np.ndarray
) -> Schema:
    """Return `schema` with an `IntegerCodeEncoder` for each column of labels; `schema` itself if none is.

    `matrix` is the encoding of `dataset` by `schema`, and `is_excluded` is a mask of the input columns.
    """
    collective = dataset.collective
    if collective.is_private or dataset.n_rows < _MIN_ROWS:
        return schema
    is_number = np.array(
        [type(encoder) is NumericEncoder and encoder.is_identity for encoder in schema.encoders]
    )
    is_eligible = is_number[schema.encoder_indices] & ~is_excluded
    features = np.flatnonzero(is_eligible[schema.source_columns])
    features = features[collective.reduce_sum(flag_non_integer_features, matrix, features) == 0]
    if not len(features):
        return schema

    rows = collective.map(select_sample_rows, collective.row_indices, dataset.n_rows, _SAMPLE_SIZE)
    y = np.concatenate(collective.gather(get_item, dataset.y, rows))
    if not dataset.n_classes:
        sorted_y = np.sort(y, axis=0)
        y = y.clip(sorted_y[_N_CLIPPED_TARGETS], sorted_y[-1 - _N_CLIPPED_TARGETS])
    targets = _standardize_targets(compute_feature_targets(to_output_major(y), dataset.n_classes))
    is_newer = None
    if dataset.time is not None:
        time = np.concatenate(collective.gather(get_item, dataset.time, rows))
        is_newer = time > (time.min() + time.max()) // 2
    max_values = dataset.n_rows // _MIN_ROWS_PER_VALUE
    encoders = {}
    for feature in features.tolist():
        values = np.concatenate(collective.gather(get_sampled_values, matrix, feature, rows))
        if not _is_label_like(values, targets, is_newer, max_values):
            continue
        distinct_values = np.unique(np.concatenate(collective.gather(list_feature_values, matrix, feature)))
        if len(distinct_values) > max_values or not is_exact_integer(distinct_values).all():
            continue
        column_index = int(schema.source_columns[feature])
        categories = tuple(distinct_values.astype(np.int64).tolist())
        text_format = schema.get_encoder(column_index).text_format
        encoders[column_index] = IntegerCodeEncoder(text_format=text_format, categories=categories)
    return schema.copy_with_encoders(encoders) if encoders else schema


def _standardize_targets(targets: list[np.ndarray]) -> list[np.ndarray]:
    """Return the targets that vary, with mean 0 and variance 1."""
    standardized = []
    for target in targets:
        values = np.asarray(target, np.float64)
        if values.min() < values.max():
            values = values / np.abs(values).max()  # so that squares neither overflow nor underflow
            standardized.append((values - values.mean()) / values.std())
    return standardized


def _is_label_like(
    values: np.ndarray, targets: list[np.ndarray], is_newer: np.ndarray | None, max_values: int
) -> bool:
    """Return whether many values repeat, and their order says little about the mean of some target."""
    codes = _to_sorted_codes(values, max_values)
    if codes is None:
        return False
    counts = np.bincount(codes)
    repeated_codes = 1 + np.flatnonzero(counts[1:] > 1)
    if len(repeated_codes) < _MIN_VALUES:
        return False
    for target in targets:
        sums = np.bincount(codes, target)[repeated_codes]
        squared_sums = np.bincount(codes, target * target)[repeated_codes]
        is_rough = _are_means_rough(counts[repeated_codes], sums, squared_sums, len(values))
        if is_rough and (is_newer is None or _do_means_persist(codes, target, is_newer)):
            return True
    return False


def _to_sorted_codes(values: np.ndarray, max_values: int) -> np.ndarray | None:
    """Return codes in the order of `values`, with 0 for NaN; None if there are too few or too many values."""
    minimum = float(np.fmin.reduce(values))
    span = float(np.fmax.reduce(values)) - minimum
    if not _MIN_VALUES - 1 <= span < MAX_EXACT_INTEGER:
        return None
    if span < len(values):
        return np.fmax(np.subtract(values, minimum, dtype=np.float64) + 1, 0).astype(np.intp)
    distinct_values = np.unique(values)
    if not _MIN_VALUES <= len(distinct_values) <= max_values:
        return None
    return np.where(np.isnan(values), 0, 1 + np.searchsorted(distinct_values, values))


def _are_means_rough(counts: np.ndarray, sums: np.ndarray, squared_sums: np.ndarray, n_rows: int) -> bool:
    """Test the means of a standardized target, given its sums for each value in increasing order."""
    means = sums / counts
    # Each value has its own variance, because the rare values of a quantity often have noisier targets.
    mean_variances = (squared_sums - sums * means) / (counts * (counts - 1))
    pair_weights = 1 / (1 / counts[:-1] + 1 / counts[1:])
    chance_squares = pair_weights * (mean_variances[:-1] + mean_variances[1:])
    squares = (pair_weights * np.diff(means) ** 2).sum()
    excess_squares = squares - chance_squares.sum()
    # The variance of a sum of squared differences is 3, not 2, per term: adjacent terms share a mean.
    if excess_squares <= _MIN_Z_SCORE * np.sqrt(3 * (chance_squares**2).sum()):
        return False
    rough_variance = excess_squares / (2 * pair_weights.sum())
    total_variance = np.average((means - sums.sum() / counts.sum()) ** 2 - mean_variances, weights=counts)
    explained_fraction = rough_variance * (excess_squares / squares) * counts.sum() / n_rows
    return rough_variance > _MIN_ROUGHNESS * total_variance and explained_fraction > _MIN_EXPLAINED_FRACTION


def _do_means_persist(codes: np.ndarray, target: np.ndarray, is_newer: np.ndarray) -> bool:
    """Return whether the differences between neighboring values recur in the newer rows.

    Those of a period number, or of a value that one event's rows share, cannot predict later rows.
    """
    cells = 2 * codes + is_newer
    n_cells = 2 * (codes.max() + 1)
    counts = np.bincount(cells, minlength=n_cells).reshape(-1, 2)[1:]
    sums = np.bincount(cells, target, n_cells).reshape(-1, 2)[1:]
    is_shared = counts.all(axis=1)
    differences = np.diff(sums[is_shared] / counts[is_shared], axis=0)
    variances = (1 / counts[is_shared]).sum(axis=1)
    products = differences.prod(axis=1) / (variances[:-1] + variances[1:])
    return bool(products.sum() > _MIN_PERSISTENCE_Z_SCORE * np.sqrt(1.5 * (products**2).sum()))


@partition_op
def flag_non_integer_features(matrix: FeatureMatrix, features: np.ndarray) -> np.ndarray:
    """Return 1 for each feature with a fraction in its leading rows, and for all if `matrix` is sparse."""
    if isinstance(matrix.storage, CsrArrays):
        return np.ones(len(features), np.int64)
    values = matrix.slice_rows(0, min(_N_LEADING_ROWS, matrix.n_rows)).to_dense(features)
    return (np.floor(values) < values).any(axis=1).astype(np.int64)


@partition_op
def list_feature_values(matrix: FeatureMatrix, feature: int) -> np.ndarray:
    """Return the distinct values that are not missing, as float64."""
    values = np.unique(matrix.get_column(feature)).astype(np.float64)
    return values[~np.isnan(values)]

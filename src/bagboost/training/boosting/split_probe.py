"""Two short fits on a sample, which show whether a random split is optimistic next to a stricter one."""

from typing import NamedTuple

import numpy as np

from bagboost.data.dataset import Metadata
from bagboost.engine.binning.bin_mapper import MIN_AUTO_BINS
from bagboost.engine.histogram.binned_dataset import BinnedDataset
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.parallel.collective import Partitioned, partition_op
from bagboost.engine.parallel.thread_pool import ThreadPool
from bagboost.training.boosting.params import BoostingOptions
from bagboost.training.boosting.train_booster import BoosterContext, train_booster
from bagboost.training.splitters import Fold
from bagboost.training.training_set import TrainingSet

_SEED = 0
_MIN_ROWS = 20  # in each mask
_MIN_LOSS_RATIO = 1.25
_MIN_Z_SCORE = 3.0


class SplitLosses(NamedTuple):
    """The losses of two fits on the same validation rows."""

    metric: str  # its label
    random_loss: float
    separated_loss: float


def gather_sample(training_set: TrainingSet, rows: Partitioned[np.ndarray | slice]) -> TrainingSet:
    """Return the `rows` of each partition of a dense `training_set`, in this process."""
    collective, matrix, n_categories = training_set.features.matrix
    metadata = training_set.metadata
    partitions = collective.gather(
        take_probe_sample, matrix, metadata.y, training_set.weights, metadata.groups, rows
    )
    y, weights, groups, *columns = (
        np.concatenate(arrays, axis=-1) for arrays in zip(*partitions, strict=True)
    )
    sample_matrix = FeatureMatrix.from_columns(len(weights), columns, n_categories)
    features = BinnedDataset.fit(sample_matrix, MIN_AUTO_BINS, 1, ThreadPool())
    sample_metadata = Metadata(y, weights, None if metadata.groups is None else groups)
    return TrainingSet(features, sample_metadata, training_set.n_classes, training_set.target_scaler)


def compare_training_masks(
    sample: TrainingSet,
    options: BoostingOptions,
    validation_mask: np.ndarray,
    random_mask: np.ndarray,
    separated_mask: np.ndarray,
) -> SplitLosses | None:
    """Train on `random_mask` and on `separated_mask`; return the losses if the second is much larger."""
    if min(map(np.count_nonzero, (validation_mask, random_mask, separated_mask))) < _MIN_ROWS:
        return None
    rows = np.flatnonzero(validation_mask)
    matrix = sample.features.matrix.handle
    params = options.to_probe_params(sample.n_rows, matrix.n_features)
    y = sample.metadata.y[:, rows]
    weights = sample.clipped_weights[rows]
    row_losses = []
    predictions = []
    for train_mask in (random_mask, separated_mask):
        result = train_booster(sample, params, BoosterContext(_SEED), Fold(train_mask, validation_mask))
        booster = result.booster.truncate_iterations(result.best_iteration)
        scores = booster.predict_raw(matrix.take_rows(rows))
        row_losses.append(weights * options.objective.compute_pointwise_loss(scores.T, y))
        predictions.append(booster.apply_link(scores))
    increases = row_losses[1] - row_losses[0]
    if increases.sum() <= _MIN_Z_SCORE * np.sqrt(np.sum(increases**2)):
        return None

    targets = y[0].astype(np.intp) if sample.n_classes else y.T
    if booster.center is not None and booster.scale is not None:
        targets = booster.center[: len(y)] + booster.scale[: len(y)] * targets
    if targets.shape[1:] == (1,):
        targets = targets[:, 0]
    metric = options.objective.default_metric
    random_loss, separated_loss = (metric.compute_loss(targets, values, weights) for values in predictions)
    if separated_loss <= _MIN_LOSS_RATIO * random_loss:
        return None
    return SplitLosses(metric.label, float(random_loss), float(separated_loss))


@partition_op
def take_probe_sample(
    matrix: FeatureMatrix,
    y: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray | None,
    rows: np.ndarray | slice,
) -> list[np.ndarray]:
    """Return the targets, the weights, the groups (empty if there are none) and each feature of `rows`."""
    columns = [matrix.get_column(feature)[rows] for feature in range(matrix.n_features)]
    return [y[:, rows], weights[rows], np.empty(0) if groups is None else groups[rows], *columns]

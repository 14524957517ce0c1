"""The check for group leakage through an identifier that is not a feature, such as an --id column."""

import numpy as np

from bagboost.diagnostics.estimator_access import suppress_warnings
from bagboost.diagnostics.evaluation_context import EvaluationContext
from bagboost.diagnostics.repeated_rows import encode_features
from bagboost.engine.binning.bin_mapper import MIN_AUTO_BINS
from bagboost.engine.histogram.binned_dataset import BinnedDataset
from bagboost.engine.parallel.thread_pool import ThreadPool
from bagboost.objectives import get_objective
from bagboost.training.boosting.group_leakage import (
    has_repeated_entities,
    measure_group_leakage,
    warn_group_leakage,
)
from bagboost.training.boosting.params import BoostingOptions
from bagboost.training.training_set import TrainingSet


def check_identifier_column(context: EvaluationContext, column: str, codes: np.ndarray) -> None:
    """Warn if the loss on new entities is much larger than a random split of a dense table reports.

    `codes` holds the entity of each input row, counted from 1, or 0 if it is missing.
    """
    dataset = context.dataset
    codes = codes[context.input_indices]
    entity_sizes = np.bincount(codes)[1:]
    if not has_repeated_entities(entity_sizes):
        return
    matrix = encode_features(context.model, dataset.X)
    if matrix is None or not matrix.n_features:
        return
    if context.is_classification:
        objective = get_objective("log_loss", dataset.task, n_classes=dataset.n_classes)
    else:
        objective = get_objective("squared_error", dataset.task, n_targets=1)
    with suppress_warnings():  # the model's fit has reported any problem with the targets
        y, target_scaler, is_inlier = objective.encode_targets(dataset)
    binned = dataset.with_features(BinnedDataset.fit(matrix, MIN_AUTO_BINS, 1, ThreadPool()))
    training_set = TrainingSet.from_dataset(binned, y, target_scaler, is_inlier)
    options = BoostingOptions(objective, n_iter_no_change=1)
    if (losses := measure_group_leakage(training_set, options, codes, entity_sizes)) is not None:
        warn_group_leakage(column, losses)

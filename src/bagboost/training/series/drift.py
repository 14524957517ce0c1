"""Detect that a random split understates the loss on later rows, given a date column and no `time`."""

import warnings
from dataclasses import dataclass

import numpy as np

from bagboost.engine.binning.bin_mapper import select_sample_rows
from bagboost.exceptions import TimeDriftWarning, find_stack_level
from bagboost.training.boosting.params import BoostingOptions
from bagboost.training.boosting.split_probe import compare_training_masks, gather_sample
from bagboost.training.series.layout import DateFeatures
from bagboost.training.splitters import Fold, make_validation_split
from bagboost.training.training_set import TrainingSet

_SEED = 0
_SAMPLE_ROWS = 4000
_MAX_DATE_COLUMNS = 3
_NEWEST_FRACTION = 0.2


@dataclass(frozen=True)
class TimeDrift:
    """The losses of two short fits on the same rows, which are among the newest by a date column.

    Attributes
    ----------
    column : str
        Name of the date column.
    metric : str
        Label of the loss, such as "RMSE".
    random_loss : float
        Loss after training on rows of all dates, as in a random split.
    forward_loss : float
        Loss after training on earlier rows only.

    Examples
    --------
    >>> TimeDrift("date", "RMSE", 1.0, 4.0).forward_loss
    4.0
    """

    column: str
    metric: str
    random_loss: float
    forward_loss: float

    def __str__(self) -> str:
        return (
            f"The target drifts with column {self.column!r}: on the newest rows, a short fit has "
            f"{self.metric} {self.forward_loss:.4g} when trained on earlier rows only, and "
            f"{self.random_loss:.4g} with a random split."
        )


def warn_time_drift(drift: TimeDrift) -> None:
    message = (
        f"{drift} Held-out scores and intervals are too optimistic for later dates. To forecast, pass the "
        "column as time= to fit (--time in the command)."
    )
    warnings.warn(message, TimeDriftWarning, stacklevel=find_stack_level())


def detect_time_drift(training_set: TrainingSet, options: BoostingOptions) -> TimeDrift | None:
    """Return the drift along the first date column where it is large, judged on a sample of the rows."""
    if (
        not options.date_features
        or training_set.metadata.time is not None
        or training_set.collective.is_private
        or not options.objective.has_pointwise_loss
    ):
        return None
    collective = training_set.collective
    rows = collective.map(select_sample_rows, collective.row_indices, collective.n_rows, _SAMPLE_ROWS)
    sample = gather_sample(training_set, rows)
    half = make_validation_split(sample.n_rows, 0.5, _SEED, groups=sample.metadata.groups)
    if half is None:
        return None
    drifts = (
        _compare_splits(sample, options, date, half) for date in options.date_features[:_MAX_DATE_COLUMNS]
    )
    return next(filter(None, drifts), None)


def _compare_splits(
    sample: TrainingSet, options: BoostingOptions, date: DateFeatures, half: Fold
) -> TimeDrift | None:
    """Predict half of the newest rows twice: without and with the other half among the training rows."""
    matrix = sample.features.matrix.handle
    timestamps = matrix.get_column(date.timestamp)
    is_usable = ~np.isnan(timestamps) & (sample.weights > 0)
    if not is_usable.any():
        return None
    is_newest = is_usable & (timestamps > np.quantile(timestamps[is_usable], 1 - _NEWEST_FRACTION))
    validation_mask = is_newest & half.validation
    losses = compare_training_masks(sample, options, validation_mask, ~validation_mask, ~is_newest)
    return None if losses is None else TimeDrift(date.column, *losses)

"""Detect concept drift in a base learner's errors, and replace the learner once a new one is better.

The detector is ADWIN (Bifet and Gavaldà 2007), which drops the older part of a window of errors when the two
parts differ significantly. A detection only starts a background learner, so a false one loses no knowledge.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from bagboost.engine.jit.decorators import F64, I32, helper, kernel
from bagboost.engine.numeric.random import derive_seed
from bagboost.online.ensemble.learner import OnlineLearner
from bagboost.online.stream.batch import EncodedBatch
from bagboost.online.stream.mutable_record import MutableRecord

_CLOCK = 32  # rows between two tests of the window, and the size of its smallest bucket
_N_BUCKETS = 64
_MAX_BUCKETS_PER_SIZE = 4
_DELTA = 0.002  # ADWIN's bound on the false positive rate
_MAX_TRIAL_ROWS = 10_000  # a background learner that has not won by then is discarded
_REPLACEMENT_Z_SCORE = 3.5

# The drift statistics: the unfinished bucket, the background learner's trial, then the buckets, newest first.
_PENDING_ROWS, _PENDING_ERRORS, _TRIAL_ROWS, _TRIAL_LEAD, _TRIAL_VARIANCE, _WINDOW = range(6)
_ROWS, _ERRORS, _BUCKET_STRIDE = range(3)  # fields of a bucket
_N_STATISTICS = _WINDOW + _BUCKET_STRIDE * _N_BUCKETS

_NO_EVENT, _DRIFT_DETECTED, _TRIAL_WON, _TRIAL_LOST = range(4)
_NO_PREDICTIONS = np.empty(0, np.int32)


@helper
def _insert_bucket(statistics: F64) -> None:
    """Move the pending rows into the window, and merge the two oldest buckets of each size in excess."""
    for index in range(_N_STATISTICS - 1, _WINDOW + _BUCKET_STRIDE - 1, -1):
        statistics[index] = statistics[index - _BUCKET_STRIDE]
    statistics[_WINDOW + _ROWS] = statistics[_PENDING_ROWS]
    statistics[_WINDOW + _ERRORS] = statistics[_PENDING_ERRORS]
    statistics[_PENDING_ROWS] = 0.0
    statistics[_PENDING_ERRORS] = 0.0
    span = _BUCKET_STRIDE * _MAX_BUCKETS_PER_SIZE
    bucket = _WINDOW + span
    while bucket < _N_STATISTICS and 0 < statistics[bucket + _ROWS] == statistics[bucket - span + _ROWS]:
        statistics[bucket - _BUCKET_STRIDE + _ROWS] += statistics[bucket + _ROWS]
        statistics[bucket - _BUCKET_STRIDE + _ERRORS] += statistics[bucket + _ERRORS]
        for index in range(bucket, _N_STATISTICS):
            source = index + _BUCKET_STRIDE
            statistics[index] = statistics[source] if source < _N_STATISTICS else 0.0
        bucket += span - _BUCKET_STRIDE


@helper
def _shrink_window(statistics: F64) -> bool:
    """Drop the older buckets if the recent error rate differs from theirs. Return whether it is higher."""
    n_rows = 0.0
    n_errors = 0.0
    for bucket in range(_WINDOW, _N_STATISTICS, _BUCKET_STRIDE):
        n_rows += statistics[bucket + _ROWS]
        n_errors += statistics[bucket + _ERRORS]
    variance = n_errors / n_rows * (1 - n_errors / n_rows)
    log_confidence = math.log(2 * math.log(n_rows) / _DELTA)
    n_recent_rows = 0.0
    n_recent_errors = 0.0
    for bucket in range(_WINDOW, _N_STATISTICS, _BUCKET_STRIDE):
        n_recent_rows += statistics[bucket + _ROWS]
        n_recent_errors += statistics[bucket + _ERRORS]
        if n_recent_rows >= n_rows:
            break
        inverse_recent = 1 / n_recent_rows
        inverse_older = 1 / (n_rows - n_recent_rows)
        increase = n_recent_errors * inverse_recent - (n_errors - n_recent_errors) * inverse_older
        scale = (inverse_recent + inverse_older) * log_confidence
        if abs(increase) > math.sqrt(2 * variance * scale) + 2 / 3 * scale:
            for index in range(bucket + _BUCKET_STRIDE, _N_STATISTICS):
                statistics[index] = 0.0
            return increase > 0
    return False


@kernel
def _find_next_event(
    statistics: F64, start: int, y: I32, error_costs: F64, predictions: I32, background_predictions: I32
) -> tuple[int, int]:
    """Add the errors from `start` on to `statistics`. Return the row after the first event, and the event.

    `error_costs` are in [0, 1]. `background_predictions` is empty if there is no background learner.
    """
    n_rows = statistics[_PENDING_ROWS]
    n_errors = statistics[_PENDING_ERRORS]
    for row in range(start, len(y)):
        cost = error_costs[row]
        loss = cost * (predictions[row] != y[row])  # branch-free, like the row count
        n_rows += cost > 0
        n_errors += loss
        statistics[_PENDING_ROWS] = n_rows
        statistics[_PENDING_ERRORS] = n_errors
        if n_rows >= _CLOCK:
            _insert_bucket(statistics)
            n_rows = 0.0
            n_errors = 0.0
            if _shrink_window(statistics):
                return row + 1, _DRIFT_DETECTED
        if len(background_predictions) and cost > 0:
            advantage = loss - cost * (background_predictions[row] != y[row])
            statistics[_TRIAL_ROWS] += 1
            statistics[_TRIAL_LEAD] += advantage
            statistics[_TRIAL_VARIANCE] += advantage * advantage
            lead = statistics[_TRIAL_LEAD]
            if lead <= 0:  # as in CUSUM, so that the errors of a barely trained learner do not count
                statistics[_TRIAL_LEAD] = 0.0
                statistics[_TRIAL_VARIANCE] = 0.0
            elif lead * lead > _REPLACEMENT_Z_SCORE**2 * statistics[_TRIAL_VARIANCE]:
                return row + 1, _TRIAL_WON
            if statistics[_TRIAL_ROWS] >= _MAX_TRIAL_ROWS:
                return row + 1, _TRIAL_LOST
    return len(y), _NO_EVENT


@dataclass(eq=False)
class EnsembleSlot(MutableRecord):
    """One position of an ensemble: its learner, its drift detector and any background learner."""

    learner: OnlineLearner
    seed: int
    background_learner: OnlineLearner | None = None
    n_background_learners: int = 0
    n_replacements: int = 0
    drift_statistics: np.ndarray = field(default_factory=lambda: np.zeros(_N_STATISTICS))

    def __post_init__(self) -> None:
        self._copy_checked_array("drift_statistics", np.float64, _N_STATISTICS)

    def learn_batch(
        self, batch: EncodedBatch, weights: np.ndarray, error_costs: np.ndarray, detect_drift: bool
    ) -> tuple[np.ndarray, list[int]]:
        """Learn the batch and, if `detect_drift`, monitor the errors on the rows of positive cost.

        Return the predictions, as in `OnlineLearner.learn_batch`, and the rows from which a new learner was
        active. Training does not depend on the detector, so each learner processes the whole batch first, and
        the events are found in its predictions afterwards.
        """
        predictions = self.learner.learn_batch(batch, 0, weights, error_costs)
        background_predictions = _NO_PREDICTIONS
        if self.background_learner is not None:
            background_predictions = self.background_learner.learn_batch(batch, 0, weights, error_costs)
        replacement_rows: list[int] = []
        row = 0
        while detect_drift:
            row, event = _find_next_event(
                self.drift_statistics, row, batch.y, error_costs, predictions, background_predictions
            )
            if event == _NO_EVENT:
                break
            if event == _TRIAL_WON:
                assert self.background_learner is not None
                self.learner = self.background_learner
                self.n_replacements += 1
                self.drift_statistics[:] = 0
                predictions[row:] = background_predictions[row:]
                replacement_rows.append(row)
            self.background_learner = None
            self.drift_statistics[_TRIAL_ROWS:_WINDOW] = 0
            background_predictions = _NO_PREDICTIONS
            if event == _DRIFT_DETECTED:
                self.n_background_learners += 1
                seed = derive_seed(self.seed, self.n_background_learners)
                self.background_learner = self.learner.clone_unfitted(seed)
                background_predictions = self.background_learner.learn_batch(batch, row, weights, error_costs)
        return predictions, replacement_rows

"""A fixed number of finite features, for learners that accept neither categories nor missing values."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bagboost.engine.jit.decorators import F64, kernel
from bagboost.online.stream.batch import BatchView, EncodedBatch
from bagboost.online.stream.incremental_schema import IncrementalSchema
from bagboost.online.stream.mutable_record import MutableRecord, pad_array

_N_SLOT_FEATURES = 256  # reserved for the first slots of a stream; later categories count as missing
_MAX_Z_SCORE = 10.0
_COUNT, _MEAN, _SQUARED_DEVIATIONS, _N_MOMENTS = range(4)


@kernel
def _impute_and_scale_features(
    batch: BatchView, moments: F64, update: bool, standardize: bool, out: F64
) -> None:
    """Write the imputed and scaled values to `out`. If `update`, add each row to `moments` first."""
    for row in range(batch.n_rows):
        for feature in range(batch.n_features):
            index = row * batch.n_features + feature
            offset = feature * _N_MOMENTS
            value = batch.values[index]
            if value != value:
                value = moments[offset + _MEAN]
            elif update:  # Welford's algorithm
                moments[offset + _COUNT] += 1
                delta = value - moments[offset + _MEAN]
                moments[offset + _MEAN] += delta / moments[offset + _COUNT]
                moments[offset + _SQUARED_DEVIATIONS] += delta * (value - moments[offset + _MEAN])
            if standardize:
                if moments[offset + _SQUARED_DEVIATIONS] > 0:
                    variance = moments[offset + _SQUARED_DEVIATIONS] / moments[offset + _COUNT]
                    z_score = (value - moments[offset + _MEAN]) / np.sqrt(variance)
                    value = max(-_MAX_Z_SCORE, min(z_score, _MAX_Z_SCORE))
                else:
                    value = 0.0
            out[index] = value


def count_dense_features(schema: IncrementalSchema) -> int:
    """Return the number of features that `OnlineDenseEncoder` produces; it never changes within a stream."""
    if schema.is_all_numeric:
        return schema.n_columns
    return schema.n_columns + _N_SLOT_FEATURES


@dataclass(eq=False)
class OnlineDenseEncoder(MutableRecord):
    """Produces one feature per column, then one per slot. Missing values become the running mean.

    A slot is the stream-wide index of a category or a calendar part; see `IncrementalSchema`.
    """

    moments: np.ndarray  # [feature, moment]
    standardize: bool

    def __post_init__(self) -> None:
        self._copy_checked_array("moments", np.float64, len(self.moments), _N_MOMENTS)

    @classmethod
    def create_empty(cls, standardize: bool) -> Self:
        return cls(np.empty((0, _N_MOMENTS)), standardize)

    def encode_batch(self, batch: EncodedBatch, schema: IncrementalSchema, *, update: bool) -> EncodedBatch:
        """Return the dense batch. If `update`, each row is scaled by the stream up to and including it."""
        n_columns = schema.n_columns
        scaled = np.empty_like(batch.values)
        self.moments = pad_array(self.moments, (scaled.shape[1], _N_MOMENTS))
        _impute_and_scale_features(
            batch.view, self.moments.ravel(), update, bool(self.standardize), scaled.ravel()
        )

        shape = (len(batch), count_dense_features(schema))
        features = pad_array(np.ascontiguousarray(scaled[:, :n_columns]), shape)
        calendar_features = [n_columns + slot for slot in schema.calendar_slots if slot < _N_SLOT_FEATURES]
        features[:, calendar_features] = scaled[:, n_columns : n_columns + len(calendar_features)]
        rows, columns = np.nonzero((batch.slots >= 0) & (batch.slots < _N_SLOT_FEATURES))
        features[rows, n_columns + batch.slots[rows, columns]] = 1
        return replace(batch, values=features, slots=np.empty((len(batch), 0), np.int32))

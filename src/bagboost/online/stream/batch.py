"""A batch of a stream, encoded for the learners."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bagboost.engine.jit.decorators import F64, I32
from bagboost.engine.jit.struct import Struct

LANES = 4  # the Hoeffding tree kernels read this many features at once


class BatchView(Struct):
    """An `EncodedBatch` as kernels read it."""

    values: F64
    slots: I32
    slot_columns: I32
    y: I32
    n_rows: int
    n_features: int  # columns of `values`
    n_category_columns: int  # columns of `slots`


@dataclass(frozen=True)
class EncodedBatch:
    """Consecutive rows of a stream. A slot is the stream-wide index of a category or a calendar part."""

    values: np.ndarray  # float64 [row, feature]; NaN where missing
    slots: np.ndarray  # int32 [row, column]: the category's slot, or -1; no columns if there is no category
    slot_columns: np.ndarray  # int32 [slot]: the column that the slot belongs to
    y: np.ndarray  # int32 class indices; empty when predicting
    n_classes: int

    def __len__(self) -> int:
        return len(self.values)

    def take_rows(self, rows: slice | np.ndarray) -> "EncodedBatch":
        return EncodedBatch(
            self.values[rows], self.slots[rows], self.slot_columns, self.y[rows], self.n_classes
        )

    @cached_property
    def view(self) -> BatchView:
        return BatchView(
            values=self.values,
            slots=self.slots,
            slot_columns=self.slot_columns,
            y=self.y,
            n_rows=len(self),
            n_features=self.values.shape[1],
            n_category_columns=self.slots.shape[1],
        )

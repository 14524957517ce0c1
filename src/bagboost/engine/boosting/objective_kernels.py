"""The compiled objectives: half the squared error, and log loss (its gradients: `softmax_kernels.py`)."""

import math

import numpy as np

from bagboost.engine.boosting.gradients import Gradients
from bagboost.engine.jit.decorators import F64, int64, kernel
from bagboost.engine.jit.pointers import get_pointer
from bagboost.engine.jit.simd import convert, load, splat, store

# The values of `objective_id`.
LOG_LOSS = 0
SQUARED_ERROR = 1

_MAX_LOG_ODDS = 700.0  # exp overflows above 709


@kernel
def compute_squared_error_gradients(gradients: Gradients, scores: F64, targets: F64) -> None:
    """Fill `gradients` from the padded `scores[output, row]` and `targets[output, row]`."""
    for i in range(0, gradients.n_outputs * gradients.n_padded, 8):
        store(gradients.values, i, convert(load(scores, i, 8) - load(targets, i, 8), np.float32))
        store(gradients.hessians, i, splat(np.float32(1), 8))


@kernel
def compute_row_losses(objective_id: int, scores: F64, y: F64, n_outputs: int, n_rows: int, out: F64) -> None:
    """Write each row's loss for `scores[output, row]`. `y` is class codes, or targets of the same shape."""
    for row in range(n_rows):
        total = 0.0
        if objective_id == SQUARED_ERROR:
            for index in range(row, n_outputs * n_rows, n_rows):
                total += (scores[index] - y[index]) ** 2 / 2
            out[row] = total
        elif n_outputs == 1:
            negative_margin = scores[row] * (1 - 2 * y[row])
            out[row] = max(negative_margin, 0.0) + math.log1p(math.exp(-abs(negative_margin)))
        else:
            max_score = scores[row]
            for index in range(row, n_outputs * n_rows, n_rows):
                max_score = max(max_score, scores[index])
            for index in range(row, n_outputs * n_rows, n_rows):
                total += math.exp(scores[index] - max_score)
            out[row] = math.log(total) + (max_score - scores[int64(y[row]) * n_rows + row])


@kernel
def compute_sigmoid(log_odds: F64, out: F64) -> None:
    """Write both class probabilities to `out[row, 2]`. Neither is `1 - p`, which could round to zero."""
    for row in range(len(log_odds)):
        odds = math.exp(_MAX_LOG_ODDS if log_odds[row] > _MAX_LOG_ODDS else log_odds[row])
        out[2 * row] = 1 / (1 + odds)
        out[2 * row + 1] = odds * out[2 * row]


@kernel
def compute_softmax(scores: F64, n_classes: int) -> None:
    """Overwrite each row of `scores[row, class]` with its softmax."""
    for offset in range(0, len(scores), n_classes):
        row_scores = get_pointer(scores, offset)
        max_score = scores[offset]
        total = 0.0
        for class_index in range(n_classes):
            if row_scores[class_index] > max_score:
                max_score = row_scores[class_index]
        for class_index in range(n_classes):
            row_scores[class_index] = math.exp(row_scores[class_index] - max_score)
            total += row_scores[class_index]
        for class_index in range(n_classes):
            row_scores[class_index] /= total

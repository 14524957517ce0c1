"""The gradients of the log loss, with a SIMD exponential."""

import numpy as np

from bagboost.engine.boosting.gradients import Gradients
from bagboost.engine.jit.decorators import F32, F64, SimdVector, inline, kernel
from bagboost.engine.jit.simd import convert, load, reinterpret, splat, store, where

_LOG2_E = 1.4426950408889634
_LN_2 = 0.6931471805599453
_MAX_ARGUMENT = 60  # keeps the result a normal float32
_ROUNDING_OFFSET = 1.5 * 2**23  # adding it rounds a float32 to an integer, held in the low mantissa bits
_EXPONENT_BIAS = 127
_MANTISSA_BITS = 23
_MIN_HESSIAN = 1e-12


@inline
def compute_negative_exp(x: SimdVector) -> SimdVector:
    """Return exp(-x) for float32 x >= 0, as 2**n * exp(r) with an integer n and a Taylor series in r."""
    log2_result = where(x < _MAX_ARGUMENT, x, _MAX_ARGUMENT) * -_LOG2_E
    offset_n = log2_result + _ROUNDING_OFFSET
    r = (log2_result - (offset_n - _ROUNDING_OFFSET)) * _LN_2
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    power_of_two = (reinterpret(offset_n, np.int32) + _EXPONENT_BIAS) << _MANTISSA_BITS
    return series * reinterpret(power_of_two, np.float32)


@inline
def _compute_binary_gradients(gradients: Gradients, scores: F64, class_codes: F32) -> None:
    values = gradients.values
    hessians = gradients.hessians
    for row in range(0, gradients.n_padded, 8):
        log_odds = convert(load(scores, row, 8), np.float32)
        labels = load(class_codes, row, 8)
        odds = compute_negative_exp(where(log_odds < 0, 0 - log_odds, log_odds))
        larger_probability = 1 / (1 + odds)
        smaller_probability = odds * larger_probability
        # Using only the smaller probability keeps the precision of gradients close to 0.
        store(
            values, row, where(log_odds < 0, smaller_probability - labels, (1 - labels) - smaller_probability)
        )
        store(hessians, row, smaller_probability * larger_probability + _MIN_HESSIAN)


@inline
def _compute_multiclass_gradients(gradients: Gradients, scores: F64, class_codes: F32) -> None:
    values = gradients.values
    hessians = gradients.hessians
    n_padded = gradients.n_padded
    n_outputs = gradients.n_outputs
    for row in range(0, n_padded, 8):
        labels = load(class_codes, row, 8)
        max_scores = load(scores, row, 8)
        for index in range(row, n_outputs * n_padded, n_padded):
            class_scores = load(scores, index, 8)
            max_scores = where(class_scores > max_scores, class_scores, max_scores)
        total = splat(np.float32(0), 8)
        for index in range(row, n_outputs * n_padded, n_padded):
            exponentials = compute_negative_exp(convert(max_scores - load(scores, index, 8), np.float32))
            store(values, index, exponentials)
            total += exponentials
        for output in range(n_outputs):
            probability = load(values, output * n_padded + row, 8) / total
            store(values, output * n_padded + row, where(labels == output, probability - 1, probability))
            store(hessians, output * n_padded + row, probability * (1 - probability) + _MIN_HESSIAN)


@kernel
def compute_log_loss_gradients(gradients: Gradients, scores: F64, class_codes: F32) -> None:
    """Fill `gradients` from the padded `scores[output, row]`. A single output is the log-odds of class 1."""
    if gradients.n_outputs == 1:
        _compute_binary_gradients(gradients, scores, class_codes)
    else:
        _compute_multiclass_gradients(gradients, scores, class_codes)

"""The gradients and Hessians of one iteration: weighting, bounding, sampling and quantizing them.

A row's magnitude is the sum of its absolute gradients. In histograms its outputs share the largest Hessian.
Loops step by 8 rows, one SIMD vector of float32, or by 4 for float64.
"""

import numpy as np

from bagboost.engine.histogram.row_partition import RowPartition
from bagboost.engine.jit.decorators import F32, I32, I64, SimdVector, inline, kernel
from bagboost.engine.jit.fixed_point import interleave_four, to_integer
from bagboost.engine.jit.pointers import get_pointer
from bagboost.engine.jit.simd import (
    convert,
    count_trailing_zeros,
    load,
    reinterpret,
    splat,
    store,
    to_bitmask,
    where,
)
from bagboost.engine.jit.struct import Struct
from bagboost.engine.matrix.matrix_reader import BLOCK_SIZE, round_up_to_block
from bagboost.engine.numeric.random import hash_eight_rows

N_EXPONENTS = 256  # of a float32
EXPONENT_COUNTS_SIZE = 2 * N_EXPONENTS  # the result of `apply_sample_weights`
EXPONENT_UPPER_BOUNDS = 2.0 ** (np.arange(N_EXPONENTS) - 126.0)  # on the values with each biased exponent

# Consecutive rows increment different copies of the counts, which avoids store-to-load dependencies.
_N_COUNT_COPIES = 8
_COUNT_COPY_OFFSETS = np.arange(_N_COUNT_COPIES, dtype=np.int32) * N_EXPONENTS

# The high bits of a row's 32-bit hash decide whether it is sampled, and the low bits dither its rounding.
_DITHER_BITS = 10
_SAMPLING_BITS = 32 - _DITHER_BITS
_DITHER_MASK = (1 << _DITHER_BITS) - 1
_DITHER_MEAN = _DITHER_MASK / (2 << _DITHER_BITS)


class Gradients(Struct):
    """The derivatives of the loss for one shard. Rows are padded to whole blocks."""

    n_rows: int
    n_padded: int
    n_outputs: int
    first_row: int  # the index of row 0 in the whole dataset
    values: F32  # [output, row]: the first derivatives
    hessians: F32  # [output, row]
    weights: F32  # [row]; 0 for padding and for rows that are not trained on
    exponent_counts: I32  # [copy, exponent]

    # Scratch space for one block of rows.
    importance_weights: F32
    shared_hessians: F32
    channel_values: F32  # [2, row]: a pair of channels before quantization
    quantized_pairs: I64  # [row, 2]
    dithers: F32
    exponents: I32

    def __init__(self, weights: np.ndarray, n_outputs: int, first_row: int) -> None:
        n_padded = round_up_to_block(len(weights))
        super().__init__(
            n_rows=len(weights),
            n_padded=n_padded,
            n_outputs=n_outputs,
            first_row=first_row,
            values=np.zeros((n_outputs, n_padded), np.float32),
            hessians=np.zeros((n_outputs, n_padded), np.float32),
            weights=np.zeros(n_padded, np.float32),
            exponent_counts=np.empty(_N_COUNT_COPIES * N_EXPONENTS, np.int32),
            importance_weights=np.empty(BLOCK_SIZE, np.float32),
            shared_hessians=np.empty(BLOCK_SIZE, np.float32),
            channel_values=np.empty(2 * BLOCK_SIZE, np.float32),
            quantized_pairs=np.empty(2 * BLOCK_SIZE, np.int64),
            dithers=np.empty(BLOCK_SIZE, np.float32),
            exponents=np.empty(BLOCK_SIZE, np.int32),
        )
        self.weights[: len(weights)] = weights

    def select_outputs(self, first_output: int, n_outputs: int) -> "Gradients":
        """Return a view of consecutive outputs. It shares all memory, scratch space included."""
        view = Gradients.__new__(Gradients)
        Struct.__init__(view, **{name: getattr(self, name) for name in self._fields})
        view.n_outputs = n_outputs
        view.values = self.values[first_output : first_output + n_outputs]
        view.hessians = self.hessians[first_output : first_output + n_outputs]
        return view


@inline
def _clear_sign(values: SimdVector) -> SimdVector:
    return reinterpret(reinterpret(values, np.int32) & 0x7FFFFFFF, np.float32)


@inline
def _extract_exponents(values: SimdVector) -> SimdVector:
    return reinterpret(values, np.int32) >> 23 & 0xFF


@inline
def _reduce_outputs(gradients: Gradients, row: int) -> tuple[SimdVector, SimdVector]:
    """Return the magnitudes and the shared Hessians of the 8 rows from `row` on."""
    magnitudes = _clear_sign(load(gradients.values, row, 8))
    max_hessians = load(gradients.hessians, row, 8)
    for output in range(1, gradients.n_outputs):
        magnitudes += _clear_sign(load(gradients.values, output * gradients.n_padded + row, 8))
        hessians = load(gradients.hessians, output * gradients.n_padded + row, 8)
        max_hessians = where(hessians > max_hessians, hessians, max_hessians)
    return magnitudes, max_hessians


@kernel
def apply_sample_weights(gradients: Gradients, out: I64) -> None:
    """Multiply the derivatives by the weights in place, and summarize them by float32 exponent.

    `out[:N_EXPONENTS]` receives the number of rows whose magnitude has each exponent. The rest receives
    flags, of which the last that is set is at the exponent of the largest unweighted Hessian. Unlike sums of
    floats, these can be added over shards exactly.
    """
    values = gradients.values
    hessians = gradients.hessians
    counts = gradients.exponent_counts
    exponents = gradients.exponents
    max_exponents = splat(np.int32(0), 8)
    for index in range(_N_COUNT_COPIES * N_EXPONENTS):
        counts[index] = 0
    for block_start in range(0, gradients.n_padded, BLOCK_SIZE):
        for offset in range(block_start, gradients.n_outputs * gradients.n_padded, gradients.n_padded):
            for i in range(0, BLOCK_SIZE, 8):
                # A row of weight 0 may have non-finite derivatives, so it is masked and not just multiplied.
                weights = load(gradients.weights, block_start + i, 8)
                row_hessians = where(weights > 0, load(hessians, offset + i, 8), 0)
                store(values, offset + i, where(weights > 0, load(values, offset + i, 8) * weights, 0))
                store(hessians, offset + i, row_hessians * weights)
                hessian_exponents = _extract_exponents(row_hessians)
                max_exponents = where(hessian_exponents > max_exponents, hessian_exponents, max_exponents)
        for i in range(0, BLOCK_SIZE, 8):
            magnitudes = _reduce_outputs(gradients, block_start + i)[0]
            store(exponents, i, _extract_exponents(magnitudes) + load(_COUNT_COPY_OFFSETS, 0, 8))
        for i in range(BLOCK_SIZE):
            counts[exponents[i]] += 1
    store(exponents, 0, max_exponents)
    for exponent in range(N_EXPONENTS):
        out[exponent] = 0
        out[N_EXPONENTS + exponent] = 0
        for copy in range(_N_COUNT_COPIES):
            out[exponent] += counts[copy * N_EXPONENTS + exponent]
    for lane in range(8):
        out[N_EXPONENTS + exponents[lane]] = 1


@inline
def _to_unit_interval(integers: SimdVector, n_bits: int) -> SimdVector:
    return convert(reinterpret(integers, np.int32), np.float32) * (1 / (1 << n_bits))


@inline
def _sample_block(
    gradients: Gradients,
    block_start: int,
    seed: int,
    min_probability: float,
    probability_slope: float,
    out: I32,
) -> int:
    """Write a block's sampled rows to `out`, and return their number.

    It also fills `importance_weights`, `shared_hessians` and `dithers` for all rows of the block.
    """
    n_sampled = 0
    for mask_start in range(0, BLOCK_SIZE, 64):
        mask = 0
        for i in range(mask_start, mask_start + 64, 8):
            magnitudes, shared_hessians = _reduce_outputs(gradients, block_start + i)
            probabilities = magnitudes * probability_slope + min_probability
            probabilities = where(probabilities < 1, probabilities, 1)
            hashes = hash_eight_rows(seed, gradients.first_row + block_start + i)
            is_drawn = _to_unit_interval(hashes >> _DITHER_BITS, _SAMPLING_BITS) < probabilities
            has_weight = load(gradients.weights, block_start + i, 8) > 0
            mask |= to_bitmask(is_drawn & has_weight) << (i - mask_start)
            store(gradients.importance_weights, i, 1 / probabilities)
            store(gradients.shared_hessians, i, shared_hessians)
            store(gradients.dithers, i, _to_unit_interval(hashes & _DITHER_MASK, _DITHER_BITS) - _DITHER_MEAN)
        while mask:
            out[n_sampled] = block_start + mask_start + count_trailing_zeros(mask)
            mask &= mask - 1
            n_sampled += 1
    return n_sampled


@inline
def _compute_channel(
    gradients: Gradients, block_start: int, channel: int, output_mixtures: F32, n_mixtures: int, out: F32
) -> None:
    """Write one channel of a block's rows to `out`, importance-weighted but not yet quantized."""
    values = gradients.values
    n_outputs = gradients.n_outputs
    n_padded = gradients.n_padded
    index = channel - 1  # of the output or the mixture
    is_output = n_mixtures == 0 and 0 <= index < n_outputs
    n_mixed_outputs = n_outputs if 0 <= index < n_mixtures else 0
    for i in range(0, BLOCK_SIZE, 8):
        batch = load(gradients.shared_hessians, i, 8) if channel == 0 else splat(np.float32(0), 8)
        if is_output:
            batch = load(values, index * n_padded + block_start + i, 8)
        for output in range(n_mixed_outputs):
            coefficient = output_mixtures[index * n_outputs + output]
            batch += load(values, output * n_padded + block_start + i, 8) * coefficient
        store(out, i, batch * load(gradients.importance_weights, i, 8))


@kernel
def sample_and_quantize_rows(
    gradients: Gradients,
    partition: RowPartition,
    seed: int,
    min_probability: float,
    probability_slope: float,
    output_mixtures: F32,
    n_mixtures: int,
    gradient_scale: float,
    hessian_scale: float,
    count_shift: int,
    root_sums: I64,
) -> None:
    """Put a sample of rows into the root of `partition`, and write their quantized sums to `root_sums`.

    A row is sampled with probability `min_probability + probability_slope * magnitude`, and weighted by the
    inverse. `output_mixtures[mixture, output]` projects its gradients onto the channels; with `n_mixtures=0`
    each output is a channel. Rounding is stochastic, so the sums are unbiased at any scale.
    """
    row_statistics = partition.row_statistics
    n_channels = partition.layout.n_channels
    channel_values = gradients.channel_values
    pairs = gradients.quantized_pairs
    n_rows = 0
    for channel in range(n_channels):
        root_sums[channel] = 0
    for block_start in range(0, gradients.n_padded, BLOCK_SIZE):
        rows = get_pointer(partition.rows, n_rows)
        n_sampled = _sample_block(gradients, block_start, seed, min_probability, probability_slope, rows)
        n_rows += n_sampled
        for channel in range(0, n_channels, 2):
            for parity in range(2):
                out = get_pointer(channel_values, parity * BLOCK_SIZE)
                _compute_channel(gradients, block_start, channel + parity, output_mixtures, n_mixtures, out)
            even_scale = gradient_scale if channel else hessian_scale
            for i in range(0, BLOCK_SIZE, 4):
                dithers = convert(load(gradients.dithers, i, 4), np.float64)
                even_values = convert(load(channel_values, i, 4), np.float64)
                odd_values = convert(load(channel_values, BLOCK_SIZE + i, 4), np.float64)
                even = to_integer(even_values * even_scale + dithers)
                odd = to_integer(odd_values * gradient_scale + dithers)
                if channel == 0:  # a positive Hessian, packed with a count of 1
                    even = where(even > 1, even, 1) + (1 << count_shift)
                store(pairs, 2 * i, interleave_four(even, odd))
            sums = load(root_sums, channel, 2)
            for i in range(n_sampled):
                pair = load(pairs, 2 * (rows[i] - block_start), 2)
                store(row_statistics, rows[i] * n_channels + channel, pair)
                sums += pair
            store(root_sums, channel, sums)
    partition.node_ranges[0] = 0
    partition.node_ranges[1] = n_rows

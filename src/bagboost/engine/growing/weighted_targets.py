"""The row statistics of a tree that is fitted to targets directly, as in a forest.

A row's Hessian is its weight, and its gradient is its weighted target. The split gain is then the decrease in
squared error, or in Gini impurity for one-hot targets.
"""

import numpy as np

from bagboost.engine.histogram.row_partition import RowPartition
from bagboost.engine.jit.decorators import F64, I32, I64, U32, int64, kernel
from bagboost.engine.jit.pointers import get_pointer
from bagboost.engine.jit.simd import count_set_bits, load, to_bitmask

_CDF_TABLE_SIZE = 16  # one SIMD vector
_MAX_TABULATED_COUNT = 13  # at a rate of at most 1, larger counts have a probability below 2**-32
_MAX_SAMPLED_RATE = 500  # beyond it exp(-rate) nears underflow, and counts are within percents of the rate


@kernel
def load_rows(
    partition: RowPartition,
    weights: F64,
    class_codes: I32,
    targets: F64,
    hessian_scale: float,
    target_scale: float,
    count_shift: int,
    root_sums: I64,
) -> None:
    """Put the rows of positive weight into the root of `partition`, and write their sums to `root_sums`.

    Either `class_codes[row]` or `targets[row, output]` is empty. With two classes, only class 1 has a
    channel.
    """
    rows = partition.rows
    row_statistics = partition.row_statistics
    n_channels = partition.layout.n_channels
    n_outputs = len(targets) // len(weights)
    # With two classes, class 0 is written to channel 0, which is then overwritten.
    first_class_channel = 1 if n_channels > 2 else 0
    for channel in range(n_channels):
        root_sums[channel] = 0
    n_rows = 0
    for row in range(len(weights)):
        rows[n_rows] = row
        n_rows += weights[row] > 0  # branch-free append
    for index in range(n_rows):
        row = rows[index]
        statistics = get_pointer(row_statistics, row * n_channels)
        hessian = max(1, int64(weights[row] * hessian_scale + 0.5))
        for channel in range(n_channels):
            statistics[channel] = 0
        if len(class_codes):
            statistics[first_class_channel + class_codes[row]] = hessian
        for output in range(n_outputs):
            gradient = hessian * target_scale * targets[row * n_outputs + output]
            statistics[1 + output] = int64(np.floor(gradient + 0.5))
        statistics[0] = hessian + (1 << count_shift)
        for channel in range(n_channels):
            root_sums[channel] += statistics[channel]
    partition.node_ranges[0] = 0
    partition.node_ranges[1] = n_rows


def draw_poisson_counts(hashes: np.ndarray, rates: np.ndarray, out: np.ndarray) -> None:
    """Write a Poisson count per row to `out`, by inverting the CDF at the uniform uint32 `hashes`.

    `rates` has one entry for all rows, or one per row.
    """
    _invert_poisson_cdf(hashes, rates, np.empty(_CDF_TABLE_SIZE, np.uint32), out)


@kernel
def _invert_poisson_cdf(hashes: U32, rates: F64, cdf_table: U32, out: F64) -> None:
    if len(rates) == 1 and rates[0] <= 1:
        # The usual case needs no unpredictable loop: count the entries of the CDF below the hash.
        probability = np.exp(-rates[0])
        cumulative_probability = probability
        for count in range(_MAX_TABULATED_COUNT):
            cdf_table[count] = min(cumulative_probability * 2.0**32 - 0.5, 2.0**32 - 1)
            probability *= rates[0] / (count + 1)
            cumulative_probability += probability
        for count in range(_MAX_TABULATED_COUNT, _CDF_TABLE_SIZE):
            cdf_table[count] = 2**32 - 1
        for row in range(len(out)):
            out[row] = count_set_bits(to_bitmask(load(cdf_table, 0, _CDF_TABLE_SIZE) < hashes[row]))
        return
    for row in range(len(out)):
        rate = rates[row if len(rates) > 1 else 0]
        if rate > _MAX_SAMPLED_RATE:
            out[row] = rate
            continue
        probability = np.exp(-rate)
        remainder = (hashes[row] + 0.5) * 2.0**-32 - probability
        count = 0
        while remainder > 0 and probability > 0:
            count += 1
            probability *= rate / count
            remainder -= probability
        out[row] = count

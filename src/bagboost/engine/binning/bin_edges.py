"""Choosing the bin edges of a numeric feature.

Bin 0 is for missing values. Any other value x is in bin 1 + (the number of edges below x).
"""

import math
import sys
from typing import Literal, NamedTuple

import numpy as np

from bagboost.engine.jit.decorators import F64, I64, helper, inline, kernel

MAX_BINS = 255  # not counting the missing bin
TAIL_FRACTION = 0.25  # of a column's bins, which are spaced by the logarithm of the rank from either end
_TAIL_RANK_OFFSET = 8  # added to the ranks in that logarithm, so that the outermost bins keep a few rows
_MAX_FLOAT = sys.float_info.max


class EdgeSummary(NamedTuple):
    """The edges of a feature, and how dominant its most frequent value is."""

    edges: np.ndarray  # float64, strictly increasing
    mode: float  # the most frequent value, which may be NaN
    mode_fraction: float  # the fraction of rows with that value
    # The largest value of the first bin and the smallest of the last; NaN if there are no edges.
    tail_bounds: tuple[float, float]


def find_edges(
    values: np.ndarray,
    max_bins: int,
    extra_value: float = 0.0,
    n_extra: int = 0,
    *,
    tail_fraction: float = 0.0,
    n_reserved_bins: int = 0,
) -> EdgeSummary:
    """Find edges that divide `values`, plus `n_extra` copies of `extra_value`, into bins.

    A *heavy* value, one frequent enough to fill a bin, gets a bin of its own; the *light* values share the
    remaining bins. Those have similar sizes, except that `tail_fraction` of them narrow geometrically toward
    both ends. Edges lie midway between adjacent values. If there are more than `max_bins` distinct values,
    `n_reserved_bins` bins stay unused.
    """
    # NumPy uses radix sort for 8-bit and 16-bit integers only when asked for a stable sort.
    algorithm: Literal["stable"] | None = "stable" if values.itemsize < 4 else None
    sorted_values = np.sort(values, kind=algorithm).astype(np.float64, copy=False)
    capacity = len(values) + 2  # for `extra_value` and NaN
    distinct = np.empty(capacity)
    counts = np.empty(capacity, np.int64)
    edges = np.empty(max_bins)
    n_edges, n_distinct, mode_index = _choose_edges(
        sorted_values, extra_value, n_extra, tail_fraction, n_reserved_bins, distinct, counts, edges
    )
    mode_fraction = counts[mode_index] / max(1, len(values) + n_extra)
    tail_bounds = (math.nan, math.nan)
    if n_edges:
        first_bin_size = distinct[:n_distinct].searchsorted(edges[0], "right")
        last_bin_start = distinct[:n_distinct].searchsorted(edges[n_edges - 1], "right")
        tail_bounds = (distinct[first_bin_size - 1], distinct[last_bin_start])
    return EdgeSummary(edges[:n_edges].copy(), distinct[mode_index], mode_fraction, tail_bounds)


@inline
def _compute_midpoint(low: float, high: float) -> float:
    """Return an edge in [low, high), also if the two are adjacent floats or infinite."""
    midpoint = min(low / 2 + high / 2, _MAX_FLOAT)
    return midpoint if low <= midpoint < high else low


@inline
def _scale_rank(rank: float, n_rows: int, tail_weight: float) -> float:
    """Map a rank to the scale on which all bins are equally wide: its quantile plus a weighted logit."""
    odds = (rank + _TAIL_RANK_OFFSET) / (n_rows - rank + _TAIL_RANK_OFFSET)
    return rank / n_rows + tail_weight * math.log(odds)


@helper
def _compute_bin_size(start: int, n_rows: int, n_bins: int, tail_fraction: float) -> float:
    """Return the size of the first of `n_bins` bins for the ranks from `start` to `n_rows`."""
    if n_bins <= 1 or start == n_rows:
        return np.inf
    if tail_fraction == 0:
        return (n_rows - start) / n_bins
    logit_range = 2 * math.log(1 + n_rows / _TAIL_RANK_OFFSET)
    tail_weight = tail_fraction / (1 - tail_fraction) / logit_range
    scaled_start = _scale_rank(start, n_rows, tail_weight)
    scaled_stop = scaled_start + (_scale_rank(n_rows, n_rows, tail_weight) - scaled_start) / n_bins
    # Bisect for the rank at `scaled_stop`, in half rows.
    low = 2 * start
    high = 2 * n_rows
    while high - low > 1:
        middle = (low + high) // 2
        if _scale_rank(middle / 2, n_rows, tail_weight) <= scaled_stop:
            low = middle
        else:
            high = middle
    return low / 2 - start


@kernel
def _choose_edges(
    sorted_values: F64,
    extra_value: float,
    n_extra: int,
    tail_fraction: float,
    n_reserved_bins: int,
    distinct: F64,
    counts: I64,
    edges: F64,
) -> tuple[int, int, int]:
    """Overwrite `distinct`, `counts` and `edges`; return the numbers of edges and values, and the mode index.

    `edges` has length max_bins. The last distinct value is NaN.
    """
    max_bins = len(edges)

    # Count the distinct values, merging in `extra_value`. NaN sorts last and ends the loop.
    n_distinct = 0
    n_present = 0
    index = 0
    while True:
        value = sorted_values[index] if index < len(sorted_values) else np.nan
        if n_extra > 0 and extra_value == extra_value and not value < extra_value:
            value = extra_value
            count = n_extra
            n_extra = 0
        elif value == value:
            count = 1
            index += 1
        else:
            break
        if n_distinct == 0 or distinct[n_distinct - 1] != value:
            distinct[n_distinct] = value
            counts[n_distinct] = 0
            n_distinct += 1
        counts[n_distinct - 1] += count
        n_present += count
    distinct[n_distinct] = np.nan
    counts[n_distinct] = len(sorted_values) - index + n_extra
    if n_distinct > max_bins:
        max_bins -= n_reserved_bins

    # Excluding heavy values lowers the mean bin size, which can make more values heavy, so iterate.
    n_light_rows = n_present
    n_light_bins = max_bins
    min_heavy_count = np.inf
    while n_light_bins > 1 and n_light_rows / n_light_bins < min_heavy_count:
        min_heavy_count = n_light_rows / n_light_bins
        n_light_rows = n_present
        n_light_bins = max_bins
        for i in range(n_distinct):
            if counts[i] >= min_heavy_count:
                n_light_rows -= counts[i]
                n_light_bins -= 1

    # Close a bin when it is full, beside a heavy value, or when each remaining value can have its own.
    n_edges = 0
    n_rows_in_bin = 0
    n_binned_rows = 0  # of light values
    bin_size = _compute_bin_size(0, n_light_rows, n_light_bins, tail_fraction)
    mode_index = 0
    for i in range(n_distinct):
        if counts[i + 1] > counts[mode_index]:
            mode_index = i + 1
        if i + 1 == n_distinct or n_edges + 1 == max_bins:
            continue
        if counts[i] < min_heavy_count:
            n_rows_in_bin += counts[i]
        is_full = n_rows_in_bin + counts[i + 1] / 2 > bin_size
        if (
            is_full
            or max(counts[i], counts[i + 1]) >= min_heavy_count
            or n_distinct - i <= max_bins - n_edges
        ):
            edges[n_edges] = _compute_midpoint(distinct[i], distinct[i + 1])
            n_edges += 1
            if n_rows_in_bin:
                n_binned_rows += n_rows_in_bin
                n_light_bins -= 1
                n_rows_in_bin = 0
                bin_size = _compute_bin_size(n_binned_rows, n_light_rows, n_light_bins, tail_fraction)
    return n_edges, n_distinct, mode_index

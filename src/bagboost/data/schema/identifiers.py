"""Detect identifier columns: text that is nearly unique per row, from which a model cannot generalize."""

from collections import Counter

import numpy as np

from bagboost.data.containers.column_values import DictionaryColumn
from bagboost.engine.parallel.collective import Collective, partition_op

_MIN_ROWS = 20
_MIN_DISTINCT_FRACTION = 0.95
_MAX_EXACT_COUNT_ROWS = 1 << 18  # above this, the distinct values are counted in a sample
# A value is frequent if it occurs more than _MAX_RARE_COUNT times, and more than once per this many rows.
_ROWS_PER_RARE_OCCURRENCE = 200
_MAX_RARE_COUNT = 5


def is_identifier_column(collective: Collective, values: DictionaryColumn) -> bool:
    """Return whether nearly all values of a partitioned column are distinct, and none is frequent."""
    n_rows = collective.n_rows
    min_distinct = _MIN_DISTINCT_FRACTION * n_rows
    # The sum over partitions is a cheap upper bound on the number of distinct values.
    if n_rows < _MIN_ROWS or collective.reduce_sum(_count_distinct, values) < min_distinct:
        return False
    fraction = min(1.0, _MAX_EXACT_COUNT_ROWS / n_rows)
    if len(set().union(*collective.gather(_sample_distinct, values, fraction))) < min_distinct * fraction:
        return False
    # A value that is frequent in the table is frequent in at least one partition.
    candidates = set().union(*collective.gather(_find_frequent_values, values))
    if not candidates:
        return True
    counts = sum(collective.gather(_count_values, values, candidates), Counter[object]())
    return max(counts.values(), default=0) <= max(_MAX_RARE_COUNT, n_rows // _ROWS_PER_RARE_OCCURRENCE)


@partition_op
def _count_distinct(values: DictionaryColumn) -> int:
    return len(values.distinct_values)


@partition_op
def _sample_distinct(values: DictionaryColumn, fraction: float) -> list[object]:
    """Sample the distinct values by hash, so that all partitions select the same ones."""
    if fraction == 1:
        return values.distinct_values
    import polars as pl

    hashes = pl.Series(map(str, values.distinct_values), dtype=pl.String).hash()
    return hashes.filter(hashes < int(fraction * 2**64)).to_list()


@partition_op
def _find_frequent_values(values: DictionaryColumn) -> list[object]:
    is_frequent = _ROWS_PER_RARE_OCCURRENCE * values.count_occurrences() > len(values.codes)
    return [values.distinct_values[code] for code in np.flatnonzero(is_frequent).tolist()]


@partition_op
def _count_values(values: DictionaryColumn, requested: set[object]) -> Counter[object]:
    counts = zip(values.distinct_values, values.count_occurrences().tolist(), strict=True)
    return Counter({value: count for value, count in counts if value in requested})

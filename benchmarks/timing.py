"""Timing several functions side by side."""

import statistics
import time
from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple


class Timing(NamedTuple):
    seconds: float  # the median
    result: object  # of the last run


def time_interleaved(
    functions: Mapping[Hashable, Callable[[], object]], n_repeats: int = 3
) -> dict[Hashable, Timing]:
    """Run the functions in round-robin order, so that noise affects all of them equally."""
    durations = {name: [] for name in functions}
    results = {}
    for _ in range(n_repeats):
        for name, function in functions.items():
            start = time.perf_counter()
            results[name] = function()
            durations[name].append(time.perf_counter() - start)
    return {name: Timing(statistics.median(durations[name]), results[name]) for name in functions}

"""Helpers for the tests that use Dask."""

import time
from itertools import pairwise

import dask
import dask.dataframe as dd


def partition_frame(frame, split_indices):
    """Return a Dask DataFrame in which a new partition, possibly empty, starts at each of `split_indices`."""
    partitions = [frame.iloc[start:stop] for start, stop in pairwise([0, *split_indices, len(frame)])]
    return dd.from_delayed(list(map(dask.delayed, partitions)), meta=frame.iloc[:0])


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)

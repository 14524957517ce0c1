"""A `Collective` in this process that simulates a remote one: handles are opaque, and results are copies."""

import pickle
from itertools import accumulate, pairwise

import numpy as np

from bagboost.data.containers.adapters import take_rows
from bagboost.data.partitioned import PartitionedData
from bagboost.engine.parallel.collective import PARTITION_OPS, Collective, sum_results
from bagboost.engine.parallel.thread_pool import ThreadPool


class SimulatedHandle:
    """A `Partitioned` value of a `SimulatedCollective`."""

    def __init__(self, values_by_partition):
        self.values_by_partition = values_by_partition


class SimulatedCollective(Collective):
    def __init__(self, row_counts, is_private=False):
        """`row_counts` maps each partition's index to its number of rows."""
        bounds = pairwise(accumulate(row_counts.values(), initial=0))
        self._row_ranges = {
            partition: range(start, stop)
            for partition, (start, stop) in zip(row_counts, bounds, strict=True)
            if start < stop
        }
        self.row_indices = SimulatedHandle(self._row_ranges)
        self.n_rows = sum(row_counts.values())
        self.is_private = is_private

    def scatter_rows(self, values):
        """Split the rows of `values` among the partitions, and return their handle."""
        slices = {partition: slice(rows.start, rows.stop) for partition, rows in self._row_ranges.items()}
        return SimulatedHandle({partition: take_rows(values, rows) for partition, rows in slices.items()})

    def map(self, operation, *arguments):
        return SimulatedHandle(self._run_operation(operation, arguments))

    def reduce_sum(self, operation, *arguments):
        total = copy_by_pickling(sum_results(self._run_operation(operation, arguments).values()))
        for component in total if isinstance(total, tuple) else [total]:
            assert component is None or np.asarray(component).dtype == np.int64
        return total

    def gather(self, operation, *arguments):
        assert not self.is_private or operation.__name__ == "sort_values"
        return copy_by_pickling(list(self._run_operation(operation, arguments).values()))

    def resize_partitions(self, operation, *arguments):
        return SimulatedCollective(self._run_operation(operation, arguments), self.is_private)

    def _run_operation(self, operation, arguments):
        assert PARTITION_OPS[operation.__name__] is operation
        return {
            partition: operation(*(resolve_argument(argument, partition) for argument in arguments))
            for partition in self._row_ranges
        }


def resolve_argument(argument, partition):
    if isinstance(argument, ThreadPool):
        return ThreadPool()
    if isinstance(argument, SimulatedHandle):
        return argument.values_by_partition[partition]
    return copy_by_pickling(argument)


def copy_by_pickling(value):
    return pickle.loads(pickle.dumps(value))


def make_simulated_collective(n_rows, split_indices, is_private=False):
    """Return a `SimulatedCollective` in which a new partition starts at each of `split_indices`."""
    row_counts = np.diff([0, *split_indices, n_rows]).tolist()
    return SimulatedCollective(dict(enumerate(row_counts)), is_private)


def fit_on_partitions(estimator, X, y, split_indices, **metadata):
    """Fit on simulated partitions. `metadata` holds the other per-row arguments of `fit`."""
    collective = make_simulated_collective(len(y), split_indices)
    handles = {name: collective.scatter_rows(values) for name, values in metadata.items()}
    partitioned_X = PartitionedData(collective, collective.scatter_rows(X))
    partitioned_y = PartitionedData(collective, collective.scatter_rows(y))
    return estimator.fit(partitioned_X, partitioned_y, **handles)


def assert_same_trees(actual, expected):
    """Assert that two estimators have identical trees, and that these have splits."""
    actual_trees = get_trees(actual)
    expected_trees = get_trees(expected)
    assert len(actual_trees.nodes) > 2 * len(actual_trees)
    np.testing.assert_array_equal(actual_trees.nodes, expected_trees.nodes)
    np.testing.assert_array_equal(actual_trees.values, expected_trees.values)


def get_trees(estimator):
    return estimator.trees_ if hasattr(estimator, "trees_") else estimator.model_.trees


def assert_same_model(actual, expected, X):
    """Assert that two estimators, and their predictions for `X`, are identical to the bit."""
    assert actual.schema_ == expected.schema_
    assert actual.target_checksum_ == expected.target_checksum_
    assert_same_trees(actual, expected)
    np.testing.assert_array_equal(actual.predict(X), expected.predict(X), strict=True)
    if hasattr(actual, "predict_proba"):
        np.testing.assert_array_equal(actual.predict_proba(X), expected.predict_proba(X), strict=True)
    assert getattr(actual, "held_out_score_", None) == getattr(expected, "held_out_score_", None)

"""The partition operations that reach kernels. Kernels check no bounds, so a party checks their arguments.

A party never uses a feature matrix, a histogram layout or shard ranges from a request: it has its own matrix
as one shard, and builds layouts from bin counts. Errors go to the coordinator, so they quote no value.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bagboost.data.schema.schema import Schema, encode_partition
from bagboost.engine.binning.bin_mapper import MAX_SUBSET_CATEGORIES, BinMapper, bin_dense_features
from bagboost.engine.growing.shards import call_shards
from bagboost.engine.histogram.binned_dataset import bin_partition, extend_binned_rows
from bagboost.engine.histogram.binned_rows import BinnedRows
from bagboost.engine.histogram.layout import HistogramLayout
from bagboost.engine.matrix.derived_features import DerivedFeature, DerivedFeatures
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.matrix.matrix_reader import round_up_to_block
from bagboost.engine.parallel.thread_pool import ThreadPool
from bagboost.exceptions import FederationError
from bagboost.features.oblique_projections import ObliqueSample, project_sample
from bagboost.federated.protocol.checked_shard import (
    MAX_BINS,
    CheckedBoostingShard,
    CheckedShard,
    CheckedTreeShard,
    is_array,
    is_within,
    require,
)
from bagboost.models.booster import Booster
from bagboost.objectives import Objective, check_objective_targets
from bagboost.training.boosting.bagboost import predict_out_of_fold
from bagboost.training.boosting.boosting_shard import create_boosting_shards, set_shard_scores
from bagboost.training.boosting.train_booster import compute_training_scores
from bagboost.training.forest.bootstrap import BootstrapRates, draw_bootstrap_weights
from bagboost.training.forest.tree_learner import create_tree_shards

_MAX_OUTPUTS = 2**16


class _BinnedTable(NamedTuple):
    """Bins with the layout that they were built for. No message can contain this class."""

    bins: list[BinnedRows]
    layout: HistogramLayout


class CheckedOperations:
    """One party's replacements for those operations. Each method has its operation's name and arguments.

    An argument whose name starts with an underscore is ignored.
    """

    def __init__(self, schema: Schema, matrix: FeatureMatrix, n_total_rows: int) -> None:
        self._schema = schema
        self._matrix = matrix
        self._n_rows = matrix.n_rows
        self._n_total_rows = n_total_rows  # of all parties
        self._shard_ranges = [(0, matrix.n_rows)]

    # Encoding and binning

    def encode_partition(self, schema: Schema, _X: object, _owner: object) -> FeatureMatrix:
        require(schema == self._schema, "schema differs from the party's columns")
        return self._matrix

    def bin_dense_features(
        self, _matrix: object, bin_mappers: list[BinMapper], _thread_pool: object
    ) -> list[np.ndarray]:
        self._check_bin_mappers(bin_mappers)
        return bin_dense_features(self._matrix, bin_mappers, ThreadPool())

    def project_sample(self, sample: ObliqueSample, projections: list[DerivedFeature]) -> np.ndarray:
        self._check_derived_features(projections)
        return project_sample(sample, projections)

    def bin_partition(
        self,
        _matrix: object,
        bin_mappers: list[BinMapper],
        _layout: object,
        _shard_ranges: object,
        _thread_pool: object,
    ) -> _BinnedTable:
        self._check_bin_mappers(bin_mappers)
        require(bin_mappers, "bin_mappers is empty")
        layout = HistogramLayout().append_features(bin_mappers, self._n_total_rows)
        bins = bin_partition(self._matrix, bin_mappers, layout, self._shard_ranges, ThreadPool())
        return _BinnedTable(bins, layout)

    def extend_binned_rows(
        self, table: _BinnedTable, _shard_ranges: object, bin_counts: np.ndarray, columns: list[np.ndarray]
    ) -> _BinnedTable:
        """`bin_counts` is how a message encodes the extended layout."""
        _check_binned_table(table)
        bin_mappers = []
        for n_bins, column in zip(bin_counts[len(table.layout.features) :].tolist(), columns, strict=True):
            require(is_within(n_bins, 2, MAX_BINS), "n_bins is out of range")
            require(
                is_array(column, np.uint8, round_up_to_block(self._n_rows)),
                "a binned column has the wrong dtype or shape",
            )
            require(int(column[: self._n_rows].max()) < n_bins, "a binned column exceeds its n_bins")
            bin_mappers.append(BinMapper(DerivedFeature(0), n_bins, np.empty(n_bins - 2)))
        layout = table.layout.append_features(bin_mappers, self._n_total_rows)
        return _BinnedTable(extend_binned_rows(table.bins, self._shard_ranges, layout, columns), layout)

    def _check_derived_features(self, features: list[DerivedFeature]) -> None:
        n_required_columns = DerivedFeatures.from_features(features).n_columns
        require(n_required_columns <= self._matrix.n_features, "a feature's source column is out of range")

    def _check_bin_mappers(self, bin_mappers: list[BinMapper]) -> None:
        self._check_derived_features([bin_mapper.derived_feature for bin_mapper in bin_mappers])
        for feature, n_bins, edges, default_bin in bin_mappers:
            if edges is None:  # one bin per category, and one for missing values
                require(is_within(n_bins, 1, MAX_SUBSET_CATEGORIES + 1), "n_bins is out of range")
                require(feature.source >= 0, "a categorical feature has no source column")
            else:
                require(is_within(n_bins, 2, MAX_BINS), "n_bins is out of range")
                require(is_array(edges, np.float64, n_bins - 2), "the bin edges do not match n_bins")
                # Comparing the first edge with -inf also rejects a single NaN.
                require((edges >= np.append(-np.inf, edges[:-1])).all(), "the bin edges are not sorted")
            require(is_within(default_bin, -1, n_bins - 1), "default_bin is out of range")

    # Shards

    def create_boosting_shards(
        self,
        _layout: object,
        table: _BinnedTable,
        _shard_ranges: object,
        row_indices: range,
        objective: Objective,
        sizes: tuple[int, int, int],
        y: np.ndarray,
        weights: np.ndarray,
        clipped_weights: np.ndarray,
        validation_mask: np.ndarray | None,
    ) -> CheckedBoostingShard:
        n_output_groups, n_statistics, max_leaves = sizes
        _check_binned_table(table)
        self._check_tree_size(n_statistics, max_leaves)
        require(isinstance(objective, Objective), "objective is not an Objective")
        n_outputs = objective.n_outputs
        require(is_within(n_outputs, 1, _MAX_OUTPUTS), "the objective's n_outputs is out of range")
        require(
            n_output_groups in (1, n_outputs) and n_output_groups * n_statistics <= n_outputs,
            "the trees have more outputs than the objective",
        )
        row_arrays = (y, weights, clipped_weights, validation_mask)
        for array in row_arrays:
            require(array is None or np.shape(array)[-1] == self._n_rows, "an array has the wrong row count")
        require(
            y.shape == (objective.n_target_columns, self._n_rows), "y has the wrong shape for the objective"
        )
        require(weights.ndim == 1, "weights is not one-dimensional")
        if objective.has_class_codes:
            require(0 <= y.min() <= y.max() < max(2, n_outputs), "a class code is out of range")
        shards = create_boosting_shards(
            table.layout, table.bins, self._shard_ranges, row_indices, objective, sizes, *row_arrays
        )
        return CheckedBoostingShard(shards[0], table.layout, max_leaves)

    def create_tree_shards(
        self, _layout: object, table: _BinnedTable, n_statistics: int, max_leaves: int
    ) -> CheckedTreeShard:
        _check_binned_table(table)
        self._check_tree_size(n_statistics, max_leaves)
        shards = create_tree_shards(table.layout, table.bins, n_statistics, max_leaves)
        return CheckedTreeShard(shards[0], table.layout, max_leaves)

    def call_shards(self, shard: CheckedShard, operation_name: str, *arguments: object) -> object:
        require(isinstance(shard, CheckedShard), "the receiver of a shard operation is not a shard")
        return shard.run_operation(operation_name, *arguments)

    def set_shard_scores(
        self, shard: CheckedShard, _shard_ranges: object, scores: np.ndarray, objective: Objective
    ) -> None:
        self.call_shards(shard, "reset_scores", scores.T, objective)

    def _check_tree_size(self, n_statistics: int, max_leaves: int) -> None:
        require(is_within(n_statistics, 1, _MAX_OUTPUTS), "n_statistics is out of range")
        require(is_within(max_leaves, 1, self._n_total_rows), "max_leaves is out of range")

    # Sampling, predictions and targets

    def draw_bootstrap_weights(
        self, partition_rates: BootstrapRates, seed: int, forced_unit: int
    ) -> np.ndarray:
        units, rates, *_ = partition_rates
        require(
            len(units) == self._n_rows and len(rates) in (1, self._n_rows),
            "the bootstrap rates have the wrong row count",
        )
        return draw_bootstrap_weights(partition_rates, seed, forced_unit)

    def predict_out_of_fold(
        self,
        _matrix: object,
        n_columns: int,
        _thread_pool: object,
        boosters: list[tuple[Booster, int]],
        *validation_masks: np.ndarray,
    ) -> np.ndarray:
        for booster, n_iterations in boosters:
            require(isinstance(booster, Booster), "boosters contains another type than Booster")
            require(is_within(n_iterations, 0, booster.n_iterations), "n_iterations is out of range")
        return predict_out_of_fold(self._matrix, n_columns, ThreadPool(), boosters, *validation_masks)

    def compute_training_scores(
        self,
        init_model: Booster,
        _matrix: object,
        encoding_folds: np.ndarray | None,
        encoding_means: tuple[np.ndarray, ...],
        _thread_pool: object,
    ) -> np.ndarray:
        return compute_training_scores(init_model, self._matrix, encoding_folds, encoding_means, ThreadPool())

    def check_objective_targets(self, objective: Objective, y: np.ndarray) -> None:
        try:
            check_objective_targets(objective, y)
        except ValueError as error:  # its message quotes a row
            raise FederationError("it has a target that is too low for this loss; choose another") from error


def _check_binned_table(table: object) -> None:
    require(isinstance(table, _BinnedTable), "the rows are not binned")


def _index_checked_methods(operations: Sequence[Callable[..., object]]) -> dict[str, Callable[..., object]]:
    return {operation.__name__: getattr(CheckedOperations, operation.__name__) for operation in operations}


# The unbound methods of `CheckedOperations`, by name. `allowlist` explains the two kinds.
CHECKED_STORED_OPERATIONS = _index_checked_methods(
    [
        encode_partition,
        bin_dense_features,
        project_sample,
        bin_partition,
        extend_binned_rows,
        create_boosting_shards,
        create_tree_shards,
        draw_bootstrap_weights,
        predict_out_of_fold,
        compute_training_scores,
    ]
)
CHECKED_SUMMED_OPERATIONS = _index_checked_methods([call_shards, set_shard_scores, check_objective_targets])

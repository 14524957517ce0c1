"""Growing single trees from given gradients and Hessians."""

import numpy as np

from bagboost.engine.boosting.gradients import Gradients, sample_and_quantize_rows
from bagboost.engine.boosting.score_updater import LeafAssigner, assign_leaves
from bagboost.engine.growing.shards import Shard, ShardGroup
from bagboost.engine.growing.tree_grower import TreeGrower
from bagboost.engine.histogram.binned_dataset import BinnedDataset
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.numeric.quantization import QuantizationScales
from bagboost.engine.parallel.thread_pool import ThreadPool


def make_mixed_matrix(rng, n_rows, has_categorical=True):
    """Return 3 continuous features (one with missing values), 6 binary, 1 sparse and 1 categorical."""
    columns = [rng.normal(size=n_rows).round(1) for _ in range(3)]
    columns[1][rng.random(n_rows) < 0.3] = np.nan
    columns += [rng.integers(2, size=n_rows) for _ in range(6)]
    columns.append(rng.normal(size=n_rows) * (rng.random(n_rows) < 0.05))
    columns.append(rng.integers(5, size=n_rows))
    return FeatureMatrix.from_columns(n_rows, columns, [0] * 10 + [4 if has_categorical else 0])


def make_derivatives(rng, n_rows, n_outputs):
    """Return gradients[row, output] and hessians[row]."""
    gradients = rng.normal(size=(n_rows, n_outputs)).astype(np.float32)
    hessians = rng.uniform(0.5, 2, n_rows).astype(np.float32)
    return gradients, hessians


class GrowerHarness:
    """Shards with sampled rows, and a grower for them."""

    def __init__(
        self,
        matrix,
        gradients,
        hessians,
        params,
        n_shards=1,
        min_probability=1.0,
        probability_slope=0.0,
        seed=0,
    ):
        n_rows, n_outputs = gradients.shape
        thread_pool = ThreadPool(n_shards)
        self.dataset = BinnedDataset.fit(matrix, 255, n_shards, thread_pool)
        gradient_bound = np.abs(gradients).sum() / min_probability
        hessian_bound = hessians.sum() / min_probability + params.l2_regularization
        self.scales = QuantizationScales.from_bounds(gradient_bound, hessian_bound, n_rows)
        self.shards = []
        self.shard_gradients = []
        self.root_sums = 0
        for (start, stop), bins in zip(self.dataset.shard_ranges, self.dataset.bins, strict=True):
            shard = Shard(self.dataset.layout, bins, n_outputs, params.compute_max_leaves(n_rows))
            shard_gradients = Gradients(np.ones(stop - start), n_outputs, start)
            shard_gradients.values[:, : stop - start] = gradients[start:stop].T
            shard_gradients.hessians[:, : stop - start] = hessians[start:stop]
            shard_sums = np.empty(shard.partition.layout.n_channels, np.int64)
            sampling = (seed, min_probability, probability_slope)
            no_mixtures = (np.empty(0, np.float32), 0)
            sample_and_quantize_rows(
                shard_gradients, shard.partition, *sampling, *no_mixtures, *self.scales, shard_sums
            )
            self.root_sums += shard_sums
            self.shards.append(shard)
            self.shard_gradients.append(shard_gradients)
        shard_group = ShardGroup(self.dataset.collective, self.shards, thread_pool)
        self.grower = TreeGrower(self.dataset.layout, n_outputs, n_rows, params, shard_group, thread_pool)

    @property
    def bins(self):
        """The bins of all shards, as [row, feature]."""
        return np.concatenate([np.array(bins.column_arrays).T[: bins.n_rows] for bins in self.dataset.bins])

    def grow_tree(self):
        with self.grower.thread_pool:
            return self.grower.grow_tree(self.root_sums, self.scales, 0)[0]

    def find_row_leaves(self, nodes):
        assigners = [LeafAssigner(bins) for bins in self.dataset.bins]
        for assigner in assigners:
            assign_leaves(assigner, nodes)
        return np.concatenate([assigner.row_leaves[: assigner.bins.n_rows] for assigner in assigners])

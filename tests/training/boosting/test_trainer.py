"""The result of `BoostingTrainer` depends neither on the round runner nor on where the shards are."""

import multiprocessing
from contextlib import contextmanager

import numpy as np
import pytest
from support.tables import make_smooth_table

from bagboost.engine.histogram.binned_dataset import BinnedDataset
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.parallel.collective import LocalCollective, sum_results
from bagboost.engine.parallel.thread_pool import ThreadPool
from bagboost.engine.splitting.tree_params import TreeParams
from bagboost.objectives import (
    HuberObjective,
    LogLossObjective,
    QuantileObjective,
    SquaredErrorObjective,
    TweedieObjective,
)
from bagboost.training.boosting.boosting_shard import BoostingShard, ShardRows
from bagboost.training.boosting.params import BoostingParams
from bagboost.training.boosting.round_runners import FusedRoundRunner, PythonRoundRunner
from bagboost.training.boosting.shard_ops import BoostingShardGroup
from bagboost.training.boosting.trainer import BoostingTrainer

N_ROWS = 5000
X, Y = make_smooth_table(N_ROWS)
X[::9, 0] = np.nan
X[X[:, 5] <= 2, 5] = 0
MATRIX = FeatureMatrix.from_array(X)
WEIGHTS = np.random.default_rng(0).uniform(1, 9, N_ROWS).astype(np.float32)
IS_VALIDATION_ROW = np.arange(N_ROWS) % 7 == 0
ONE_SHARD = [(0, N_ROWS)]
TWO_SHARDS = [(0, 1237), (1237, N_ROWS)]


@pytest.fixture(scope="module")
def binned():
    return BinnedDataset.fit(MATRIX, 255, 1, ThreadPool())


def make_targets(objective):
    if objective.has_class_codes:
        ranks = np.argsort(np.argsort(Y))
        return (ranks * objective.n_classes // N_ROWS).astype(np.float32)[None]
    return np.abs(Y)[None]


def make_shards(binned, params, row_ranges):
    y = make_targets(params.objective)
    shards = []
    for start, stop in row_ranges:
        matrix = MATRIX.slice_rows(start, stop)
        rows = ShardRows(
            bins=BinnedDataset.from_bin_mappers(
                matrix, 255, binned.bin_mappers, binned.layout, 1, ThreadPool()
            ).bins[0],
            first_row=start,
            y=y[:, start:stop],
            weights=np.where(IS_VALIDATION_ROW, 0, WEIGHTS)[start:stop],
            clipped_weights=WEIGHTS[start:stop],
            validation_rows=np.flatnonzero(IS_VALIDATION_ROW[start:stop]),
        )
        shards.append(BoostingShard(binned.layout, rows, params.objective, params.compute_tree_sizes(N_ROWS)))
    return shards


def train_on_shards(collective, shards, binned, params, runner_class=None):
    with ThreadPool(2) as thread_pool:
        shard_group = BoostingShardGroup(collective, shards, thread_pool)
        trainer = BoostingTrainer(shard_group, binned.layout, params, thread_pool)
        init_score = trainer.fit_init_score()
        trainer.reset_scores(init_score)
        trainer.start_training(seed=3)
        runner = runner_class and runner_class(shard_group, trainer.grower, trainer.state, params)
        history = trainer.train(runner=runner)
    assert min(history.validation_losses) < 0
    return {
        "init_score": init_score,
        "nodes": np.concatenate(history.trees),
        "leaf_values": np.concatenate(history.leaf_values),
        "validation_losses": np.array(history.validation_losses),
    }


def train_locally(binned, params, row_ranges, runner_class=None):
    shards = make_shards(binned, params, row_ranges)
    return train_on_shards(LocalCollective(N_ROWS), shards, binned, params, runner_class)


def assert_same_results(actual, expected):
    for name, expected_array in expected.items():
        np.testing.assert_array_equal(actual[name], expected_array, err_msg=name)


@pytest.mark.parametrize("row_ranges", [ONE_SHARD, TWO_SHARDS], ids=["one_shard", "two_shards"])
@pytest.mark.parametrize(
    "params",
    [
        BoostingParams(SquaredErrorObjective(1), TreeParams(max_depth=4, l1_regularization=1), 8, 0.3, 0.6),
        BoostingParams(SquaredErrorObjective(1), TreeParams(max_depth=8), 99, 0.9, n_iter_no_change=2),
        BoostingParams(LogLossObjective(1, 2), TreeParams(max_leaf_nodes=12, l2_regularization=1), 8, 0.3),
        BoostingParams(LogLossObjective(8, 8), TreeParams(max_depth=3, max_features=3), 8, 0.3, 0.6),
        BoostingParams(LogLossObjective(3, 3), TreeParams(max_depth=3), 8, 0.3, has_tree_per_output=True),
    ],
    ids=["regression", "early_stopping", "binary", "output_mixtures", "tree_per_output"],
)
def test_fused_runner_matches_python_runner(binned, params, row_ranges):
    expected = train_locally(binned, params, row_ranges, PythonRoundRunner)
    assert_same_results(train_locally(binned, params, row_ranges, FusedRoundRunner), expected)


class ProcessCollective(LocalCollective):
    """Runs shard operations in one process per shard."""

    is_local = False

    def __init__(self, connections):
        super().__init__(N_ROWS)
        self.connections = connections

    def update_partitions(self, operation, handle, *arguments):
        for connection in self.connections:
            connection.send((operation, arguments))
        return sum_results(connection.recv() for connection in self.connections)


def serve_operations(connection, shard):
    for operation, arguments in iter(connection.recv, None):
        connection.send(operation([shard], *arguments))


@contextmanager
def fork_shard_processes(shards):
    context = multiprocessing.get_context("fork")
    connections = []
    processes = []
    for shard in shards:
        parent_connection, child_connection = context.Pipe()
        process = context.Process(target=serve_operations, args=(child_connection, shard), daemon=True)
        process.start()
        child_connection.close()
        connections.append(parent_connection)
        processes.append(process)
    yield ProcessCollective(connections)
    for connection, process in zip(connections, processes, strict=True):
        connection.send(None)
        process.join()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize(
    ("objective", "tree_params"),
    [
        (LogLossObjective(1, 2), TreeParams(max_depth=6, l2_regularization=1)),
        (LogLossObjective(8, 8), TreeParams(max_leaf_nodes=12, max_features=3, l2_regularization=1)),
        (QuantileObjective(2, (0.2, 0.8)), TreeParams(max_depth=4, min_samples_leaf=5)),
        (HuberObjective(1, 0.9), TreeParams(max_depth=3, random_thresholds=True)),
        (TweedieObjective(1, 1.5), TreeParams(max_depth=3)),
    ],
)
def test_shards_in_two_processes_match_one_local_shard(binned, objective, tree_params):
    params = BoostingParams(objective, tree_params, n_iterations=8, learning_rate=0.3, subsample=0.6)
    with fork_shard_processes(make_shards(binned, params, TWO_SHARDS)) as collective:
        actual = train_on_shards(collective, None, binned, params)
    assert actual["validation_losses"][-1] < 0
    assert_same_results(actual, train_locally(binned, params, ONE_SHARD))

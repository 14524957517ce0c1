"""Training one booster on a `TrainingSet`: derived features, shards, initial scores and the loop."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from bagboost.callbacks import CallbackList, TrainingCallback
from bagboost.data.dataset import Dataset
from bagboost.data.repeats.originals import bin_ignoring_copies
from bagboost.data.weight_scaling import clip_weights
from bagboost.engine.histogram.binned_dataset import BinnedDataset
from bagboost.engine.matrix.derived_features import DerivedFeatures
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.model.nodes import LEAF
from bagboost.engine.model.tree_ensemble import TreeEnsemble
from bagboost.engine.numeric.random import derive_seed
from bagboost.engine.parallel.collective import Partitioned, PartitionedMatrix, partition_op
from bagboost.engine.parallel.thread_pool import ThreadPool
from bagboost.engine.splitting.tree_params import TreeParams
from bagboost.features.oblique_projections import add_oblique_features
from bagboost.features.target_encoding import N_FOLDS
from bagboost.models.booster import Booster
from bagboost.objectives import Objective
from bagboost.training.boosting.boosting_shard import create_boosting_shards, set_shard_scores
from bagboost.training.boosting.checkpoint import CheckpointFile
from bagboost.training.boosting.params import BoostingParams
from bagboost.training.boosting.round_runners import TrainingHistory
from bagboost.training.boosting.shard_ops import BoostingShardGroup
from bagboost.training.boosting.trainer import BoostingTrainer
from bagboost.training.splitters import Fold
from bagboost.training.training_set import TrainingSet, ValidationSet, remap_tree_params

_TARGET_ENCODING_SEED_STREAM = 0
_TREE_SEED_STREAM = 1
_IMPORTANCE_SEED_STREAM = 2
_OBLIQUE_SEED_STREAM = 3

_MIN_BREAK_EVEN_ROWS = 2000
_IMPORTANCE_SAMPLE_ROWS = 4000


@dataclass(frozen=True)
class BoosterContext:
    """The seed, threads, callback and checkpoint file of one booster."""

    seed: int
    thread_pool: ThreadPool = field(default_factory=ThreadPool)
    callback: TrainingCallback = field(default_factory=TrainingCallback)
    checkpoint_file: CheckpointFile | None = None

    def with_seed_stream(self, seed_stream: int) -> Self:
        """Return this context with an independent seed."""
        return replace(self, seed=derive_seed(self.seed, seed_stream))


@dataclass(frozen=True)
class BoostingResult:
    booster: Booster  # all new trees, including those after the best iteration
    validation_curve: np.ndarray  # the validation loss after 0, 1, ... new iterations, minus the first
    is_stopped_by_callback: bool = False

    @property
    def n_iterations(self) -> int:
        return len(self.validation_curve) - 1

    @property
    def best_iteration(self) -> int:
        return int(np.argmin(self.validation_curve))


def bin_dataset(
    dataset: Dataset[PartitionedMatrix],
    params: BoostingParams,
    max_bins: int,
    may_reduce_bins: bool,
    thread_pool: ThreadPool,
    n_boosters: int = 1,
) -> Dataset[BinnedDataset]:
    """Bin the features once, in shards for `n_boosters` concurrent boosters that share `thread_pool`."""
    threads_per_booster = thread_pool.n_threads // max(1, n_boosters)
    n_shards = choose_shard_count(dataset.X, params.tree_params, threads_per_booster)
    return dataset.with_features(
        bin_ignoring_copies(dataset.X, dataset.copy_groups, max_bins, n_shards, thread_pool, may_reduce_bins)
    )


def choose_shard_count(matrix: PartitionedMatrix, tree_params: TreeParams, n_threads: int) -> int:
    """Return the number of threads among which to divide the rows of one tree.

    Every shard has a histogram for every node. That cost is proportional to the number of shards, and the
    cost of the rows is inversely proportional, so the optimum grows with the square root of the rows.
    """
    # Summing this many rows costs as much as handling one shard's histograms.
    max_leaves = tree_params.compute_max_leaves(matrix.n_rows)
    break_even_rows = max(_MIN_BREAK_EVEN_ROWS, 4 * max_leaves, 5 * matrix.n_features)
    return max(1, min(n_threads, math.isqrt(matrix.n_rows // break_even_rows)))


def train_booster(
    training_set: TrainingSet,
    params: BoostingParams,
    context: BoosterContext,
    validation: Fold | ValidationSet | None = None,
    init_model: Booster | None = None,
) -> BoostingResult:
    """Train a booster.

    Parameters
    ----------
    training_set : TrainingSet
        The binned rows.
    params : BoostingParams
        The objective and the hyperparameters.
    context : BoosterContext
        The seed, threads, callback and checkpoint file.
    validation : Fold, ValidationSet or None, default=None
        The rows of the validation curve. A `Fold` also restricts training to its training rows.
    init_model : Booster or None, default=None
        A model whose scores training continues from. Its trees are not part of the result.
    """
    thread_pool = context.thread_pool
    train_mask = validation.train if isinstance(validation, Fold) else None
    validation_mask = validation.validation if isinstance(validation, Fold) else None

    encoded = training_set.add_target_encodings(
        train_mask, context.with_seed_stream(_TARGET_ENCODING_SEED_STREAM).seed
    )
    if params.has_category_interactions:
        encoded = training_set.add_interaction_features(encoded, train_mask, params.excluded_features)
    features = _add_projections(training_set, encoded.table, train_mask, params, context)
    tree_params = remap_tree_params(features, params.tree_params, params.excluded_features)
    params = replace(params, tree_params=tree_params)
    shards = create_shard_group(training_set, features, params, thread_pool, train_mask, validation_mask)
    validation_shards = None
    if isinstance(validation, ValidationSet):
        validation_shards = _create_validation_shards(validation, features, params, thread_pool)
    trainer = BoostingTrainer(
        shards,
        features.layout,
        params,
        thread_pool,
        validation_shards=validation_shards,
        target_scaler=training_set.target_scaler,
    )

    init_score = trainer.fit_init_score() if init_model is None else init_model.init_score
    validation_objective = trainer.reset_scores(init_score)
    if init_model is not None:
        collective = training_set.collective
        scores = collective.map(
            compute_training_scores,
            init_model,
            features.matrix.handle,
            encoded.folds,
            encoded.means,
            thread_pool,
        )
        collective.update_partitions(
            set_shard_scores, shards.handle, features.shard_ranges, scores, validation_objective
        )
        if isinstance(validation, ValidationSet) and validation_shards is not None:
            scores = init_model.predict_raw(validation.features, thread_pool.n_threads)
            validation_shards.reset_scores(scores.T, validation_objective)

    first_iteration = 0 if init_model is None else init_model.n_iterations
    trainer.start_training(context.with_seed_stream(_TREE_SEED_STREAM).seed, first_iteration)
    history = _run_trainer(trainer, context)

    objective = params.objective
    booster = Booster(
        TreeEnsemble.from_binned_trees(
            history.trees, history.leaf_values, features.bin_mappers, objective.n_outputs
        ),
        init_score,
        objective.link.name,
        training_set.target_scaler.center,
        training_set.target_scaler.scale,
        trees_per_iteration=trainer.state.n_output_groups,
        series=None if init_model is None else init_model.series,
    )
    validation_curve = np.array([0.0, *history.validation_losses])
    return BoostingResult(booster, validation_curve, trainer.is_stopped_by_callback)


def _run_trainer(trainer: BoostingTrainer, context: BoosterContext) -> TrainingHistory:
    if context.checkpoint_file is None:
        return trainer.train(context.callback)
    checkpoint = context.checkpoint_file.resume_training(trainer)
    history = trainer.train(CallbackList([checkpoint, context.callback]))
    checkpoint.after_training(has_failed=False)
    return history


def create_shard_group(
    training_set: TrainingSet,
    features: BinnedDataset,
    params: BoostingParams,
    thread_pool: ThreadPool,
    train_mask: Partitioned[np.ndarray] | None = None,
    validation_mask: Partitioned[np.ndarray] | None = None,
) -> BoostingShardGroup:
    """Return the shards of `training_set`, with `features` in place of its own."""
    collective = training_set.collective
    handle = collective.map(
        create_boosting_shards,
        features.layout,
        features.bins,
        features.shard_ranges,
        collective.row_indices,
        params.objective,
        tuple(params.compute_tree_sizes(training_set.n_rows)),
        training_set.metadata.y,
        training_set.mask_weights(training_set.weights, train_mask),
        training_set.clipped_weights,
        validation_mask,
    )
    return BoostingShardGroup(collective, handle, thread_pool)


def _create_validation_shards(
    validation_set: ValidationSet, features: BinnedDataset, params: BoostingParams, thread_pool: ThreadPool
) -> BoostingShardGroup:
    """Return one local shard, binned like `features`, in which no row is a training row."""
    binned = BinnedDataset.from_bin_mappers(
        validation_set.features, features.max_bins, features.bin_mappers, features.layout, 1, thread_pool
    )
    collective = binned.collective
    clipped_weights = clip_weights(validation_set.weights, collective)
    shards = create_boosting_shards(
        binned.layout,
        binned.bins,
        binned.shard_ranges,
        collective.row_indices,
        params.objective,
        params.compute_tree_sizes(collective.n_rows),
        validation_set.metadata.y,
        weights=np.zeros_like(clipped_weights),
        clipped_weights=clipped_weights,
        validation_mask=clipped_weights > 0,
    )
    return BoostingShardGroup(collective, shards, thread_pool)


def _add_projections(
    training_set: TrainingSet,
    features: BinnedDataset,
    train_mask: Partitioned[np.ndarray] | None,
    params: BoostingParams,
    context: BoosterContext,
) -> BinnedDataset:
    """Return `features` plus the oblique features that `params` requests."""
    if params.projections is None or params.n_iterations == 0:
        return features
    importance_context = context.with_seed_stream(_IMPORTANCE_SEED_STREAM)
    importances = _estimate_importances(
        training_set, features, train_mask, params.objective, importance_context
    )
    importances[list(params.excluded_features)] = -1
    weights = training_set.mask_weights(training_set.clipped_weights, train_mask)
    return add_oblique_features(
        features,
        params.projections,
        importances,
        training_set.feature_targets,
        weights,
        context.with_seed_stream(_OBLIQUE_SEED_STREAM).seed,
        context.thread_pool,
    )


def _estimate_importances(
    training_set: TrainingSet,
    features: BinnedDataset,
    train_mask: Partitioned[np.ndarray] | None,
    objective: Objective,
    context: BoosterContext,
) -> np.ndarray:
    """Return the total cover of the splits on each feature of the matrix, from a short fit."""
    tree_params = TreeParams(
        max_depth=4,
        min_samples_leaf=5,
        max_features=(len(features.bin_mappers) + 1) // 2,
        l2_regularization=1,
    )
    subsample = min(1.0, _IMPORTANCE_SAMPLE_ROWS / training_set.n_rows)
    params = BoostingParams(objective, tree_params, n_iterations=12, learning_rate=0.3, subsample=subsample)
    shards = create_shard_group(training_set, features, params, context.thread_pool, train_mask)
    trainer = BoostingTrainer(shards, features.layout, params, context.thread_pool)
    trainer.reset_scores(trainer.fit_init_score())
    trainer.start_training(context.seed)
    splits = np.concatenate([nodes[nodes["kind"] != LEAF] for nodes in trainer.train().trees])
    sources = np.array([bin_mapper.source for bin_mapper in features.bin_mappers], np.intp)
    return np.bincount(sources[splits["feature"]], splits["cover"], features.matrix.n_features)


@partition_op
def compute_training_scores(
    init_model: Booster,
    matrix: FeatureMatrix,
    encoding_folds: np.ndarray | None,
    encoding_means: tuple[np.ndarray, ...],
    thread_pool: ThreadPool,
) -> np.ndarray:
    """Return the raw scores of `init_model` as they were during its training, as [row, output].

    Where one of its target encodings equals one of `encoding_means` ([fold, category]), it was trained on
    these rows, so each row again gets the encoding of its fold, which excludes its own target.
    """
    trees = init_model.trees
    scores = init_model.predict_raw(matrix, thread_pool.n_threads)
    means_by_table = {means[N_FOLDS].tobytes(): means for means in encoding_means}
    input_means = [means_by_table.get(tree_input.table.tobytes()) for tree_input in trees.derived_features]
    if all(means is None for means in input_means):
        return scores
    for fold_index in range(N_FOLDS):
        fold_inputs = [
            tree_input if means is None else tree_input._replace(table=means[fold_index])
            for tree_input, means in zip(trees.derived_features, input_means, strict=True)
        ]
        fold_model = replace(
            init_model, trees=replace(trees, derived_features=DerivedFeatures.from_features(fold_inputs))
        )
        rows = np.flatnonzero(encoding_folds == fold_index)
        scores[rows] = fold_model.predict_raw(matrix.take_rows(rows), thread_pool.n_threads)
    return scores

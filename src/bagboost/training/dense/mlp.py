"""An ensemble of small networks. Each is trained without one fold and stopped early on that fold."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from bagboost.data.dataset import Dataset
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.numeric.random import derive_seed
from bagboost.engine.parallel.thread_pool import ThreadPool
from bagboost.metrics import MIN_PROBABILITY
from bagboost.models.dense import MLPModel, compute_activations, predict_network
from bagboost.parallel.fit_context import FitContext
from bagboost.training.dense.adam import AdamW
from bagboost.training.dense.training_set import DenseTrainingSet
from bagboost.training.splitters import Fold, make_folds

_N_HIDDEN_LAYERS = 2
_BATCHES_PER_EPOCH = 32
_MIN_BATCH_SIZE = 32
_MAX_BATCH_SIZE = 256
_DROPOUT_RATE = 0.1
_DROPOUT_POOL_BATCHES = 16  # dropout masks are random slices of one pool, which is faster than drawing them

_EVALUATION_PERIOD = 50  # steps
_MAX_VALIDATION_ROWS = 4000
# Training stops after _STOPPING_FACTOR times the evaluations up to the best, plus _N_EVALUATIONS_NO_CHANGE.
_STOPPING_FACTOR = 1.5
_N_EVALUATIONS_NO_CHANGE = 8
# On a validation set this small, the loss at a network's own best evaluation has a notable optimistic bias.
_MAX_BIASED_VALIDATION_ROWS = 1000


@dataclass(frozen=True)
class MLPParams:
    """The parameters of `MLPClassifier` and `MLPRegressor` that affect training."""

    hidden_size: int
    n_segments: int
    max_steps: int
    n_bags: int


class MLPResult(NamedTuple):
    """A fitted model and its out-of-fold predictions."""

    model: MLPModel
    oof_predictions: np.ndarray  # [row, class or 1]; NaN for a row that is in no validation fold


class _NetworkResult(NamedTuple):
    layers: list[np.ndarray]  # at the best evaluation
    validation_rows: np.ndarray
    validation_losses: list[float]  # at each evaluation
    validation_predictions: list[np.ndarray]  # at each evaluation; empty for a large validation set


class MLPTrainer:
    """Trains one network per cross-validation fold, in parallel threads."""

    def __init__(self, dataset: Dataset[FeatureMatrix], params: MLPParams, context: FitContext) -> None:
        self._dataset = dataset
        self._params = params
        self._context = context
        self._rows = DenseTrainingSet.from_dataset(dataset, params.n_segments, soft_clip=True)
        self._counts = self._rows.counts.astype(np.float32)
        hidden_sizes = [params.hidden_size] * _N_HIDDEN_LAYERS
        self._layer_sizes = [self._rows.features.shape[1], *hidden_sizes, self._rows.targets.shape[1]]

    def train(self) -> MLPResult:
        """Return the fitted model and its out-of-fold predictions."""
        evaluation_folds, refit_folds = self._make_folds()
        all_rows = np.ones(self._dataset.n_rows, bool)
        folds = [*evaluation_folds, *refit_folds] or [Fold(all_rows, all_rows)]  # too few rows to split
        with self._context.create_thread_pool() as thread_pool, threadpool_limits(1, "blas"):

            def train_on_fold(index: int) -> _NetworkResult:
                return self._train_network(folds[index], derive_seed(self._context.seed, index), thread_pool)

            networks = thread_pool.map(train_on_fold, range(len(folds)))
            predictions = self._predict_out_of_fold(networks[: len(evaluation_folds)], evaluation_folds)
        if refit_folds:
            networks = networks[len(evaluation_folds) :]
        rows = self._rows
        layers = [network.layers for network in networks]
        model = MLPModel(rows.preprocessor, rows.target_center, rows.target_scale, layers, rows.is_classifier)
        return MLPResult(model, rows.target_center + rows.target_scale * predictions)

    def _make_folds(self) -> tuple[list[Fold], list[Fold]]:
        """Return the folds of the out-of-fold predictions, and those of the final networks if they differ."""
        dataset = self._dataset
        arguments = (dataset.n_rows, self._params.n_bags, self._context.seed, dataset.strata, dataset.groups)
        if dataset.time is None:
            return make_folds(*arguments), []
        # No network of a time-ordered fold trains on the newest rows, so the final networks use random folds.
        return make_folds(*arguments, dataset.time), make_folds(*arguments)

    def _train_network(self, fold: Fold, seed: int, thread_pool: ThreadPool) -> _NetworkResult:
        """Train one network on mini-batches until its validation loss stops improving."""
        rng = np.random.default_rng(seed)
        train_rows = np.flatnonzero(fold.train)
        validation_rows = rng.permutation(np.flatnonzero(fold.validation))[:_MAX_VALIDATION_ROWS]
        weights = _initialize_weights(self._layer_sizes, rng)
        gradient = np.zeros_like(weights)
        layers = split_layers(weights, self._layer_sizes)
        layer_gradients = split_layers(gradient, self._layer_sizes)
        batch_size = int(np.clip(len(train_rows) // _BATCHES_PER_EPOCH, _MIN_BATCH_SIZE, _MAX_BATCH_SIZE))
        mask_pool = _draw_dropout_masks(_DROPOUT_POOL_BATCHES * batch_size, self._params.hidden_size, rng)
        optimizer = AdamW(weights)
        averaged_layers = split_layers(optimizer.averaged_weights, self._layer_sizes)

        best_layers = [layer.copy() for layer in layers]
        losses: list[float] = []
        prediction_history = []
        for step in range(1, self._params.max_steps + 1):
            thread_pool.check_cancelled()
            self._context.deadline.raise_if_exceeded()
            batch_rows = train_rows[rng.integers(len(train_rows), size=batch_size)]
            mask_starts = rng.integers(len(mask_pool) - batch_size, size=_N_HIDDEN_LAYERS)
            masks = [mask_pool[start : start + batch_size] for start in mask_starts]
            self._compute_batch_gradients(layers, batch_rows, masks, layer_gradients)
            optimizer.update_weights(gradient)
            if step % _EVALUATION_PERIOD and step < self._params.max_steps:
                continue

            optimizer.flush_small_moments()
            predictions = self._predict_rows(averaged_layers, validation_rows)
            losses.append(self._compute_total_loss(predictions, validation_rows))
            if len(validation_rows) <= _MAX_BIASED_VALIDATION_ROWS:
                prediction_history.append(predictions)
            if losses[-1] == min(losses):
                best_layers = [layer.copy() for layer in averaged_layers]
            elif len(losses) > _STOPPING_FACTOR * (np.argmin(losses) + 1) + _N_EVALUATIONS_NO_CHANGE:
                break
        return _NetworkResult(best_layers, validation_rows, losses, prediction_history)

    def _compute_batch_gradients(
        self,
        layers: list[np.ndarray],
        batch_rows: np.ndarray,
        dropout_masks: list[np.ndarray],
        layer_gradients: list[np.ndarray],
    ) -> None:
        """Overwrite `layer_gradients` with those of the batch's mean log loss or half squared error."""
        *layer_inputs, scores = compute_activations(layers, self._rows.features[batch_rows], dropout_masks)
        predictions = softmax(scores, axis=1) if self._rows.is_classifier else scores
        batch_weights = self._counts[batch_rows, None] / len(batch_rows)
        score_gradients = (predictions - self._rows.targets[batch_rows]) * batch_weights
        backpropagate_gradients(layers, layer_inputs, dropout_masks, score_gradients, layer_gradients)

    def _predict_rows(self, layers: list[np.ndarray], rows: np.ndarray) -> np.ndarray:
        return predict_network(layers, self._rows.features[rows], self._rows.is_classifier)

    def _compute_total_loss(self, predictions: np.ndarray, rows: np.ndarray) -> float:
        targets = self._rows.targets[rows]
        if self._rows.is_classifier:
            losses = -np.log((predictions * targets).sum(axis=1) + MIN_PROBABILITY)
        else:
            losses = np.square(predictions - targets)[:, 0]
        return float(self._counts[rows] @ losses)

    def _predict_out_of_fold(self, networks: list[_NetworkResult], folds: list[Fold]) -> np.ndarray:
        """Return each network's standardized predictions for its validation fold.

        A small fold is predicted at the evaluation that is best for the other folds, which removes the
        optimistic bias of early stopping.
        """
        predictions = np.full(self._rows.targets.shape, np.nan)
        for network, fold in zip(networks, folds, strict=True):
            history = network.validation_predictions
            if history and len(networks) > 1:
                best_index = _find_best_evaluation([other for other in networks if other is not network])
                predictions[network.validation_rows] = history[min(best_index, len(history) - 1)]
            else:
                predictions[fold.validation] = self._predict_rows(network.layers, fold.validation)
        return predictions


def _find_best_evaluation(networks: list[_NetworkResult]) -> int:
    """Return the index of the lowest total validation loss. A stopped network keeps its last loss."""
    curves = [network.validation_losses for network in networks]
    n_evaluations = max(map(len, curves))
    return int(np.argmin(sum(np.pad(curve, (0, n_evaluations - len(curve)), "edge") for curve in curves)))


def _count_layer_weights(layer_sizes: Sequence[int]) -> list[int]:
    return [(n_inputs + 1) * n_outputs for n_inputs, n_outputs in pairwise(layer_sizes)]


def split_layers(weights: np.ndarray, layer_sizes: Sequence[int]) -> list[np.ndarray]:
    """Return views of the flat `weights` as [input, output] matrices, with the biases in one more row."""
    layer_ends = np.cumsum(_count_layer_weights(layer_sizes))
    blocks = np.split(weights, layer_ends[:-1])
    return [block.reshape(-1, n_outputs) for block, n_outputs in zip(blocks, layer_sizes[1:], strict=True)]


def _initialize_weights(layer_sizes: Sequence[int], rng: np.random.Generator) -> np.ndarray:
    """Return flat float32 weights: LeCun normal for the hidden layers, and zero for the output layer."""
    weights = np.zeros(sum(_count_layer_weights(layer_sizes)), np.float32)
    for layer in split_layers(weights, layer_sizes)[:-1]:
        layer[:] = rng.normal(0, len(layer) ** -0.5, layer.shape)
    return weights


def _draw_dropout_masks(n_rows: int, n_units: int, rng: np.random.Generator) -> np.ndarray:
    """Return inverted-dropout multipliers [row, unit], whose expected value is 1."""
    is_retained = rng.random((n_rows, n_units)) > _DROPOUT_RATE
    return np.where(is_retained, 1 / (1 - _DROPOUT_RATE), 0).astype(np.float32)


def backpropagate_gradients(
    layers: Sequence[np.ndarray],
    layer_inputs: Sequence[np.ndarray],
    dropout_masks: Sequence[np.ndarray],
    score_gradients: np.ndarray,
    layer_gradients: Sequence[np.ndarray],
) -> None:
    """Overwrite `layer_gradients`, given the derivatives of the loss with respect to the raw scores."""
    output_gradients = score_gradients
    for index in reversed(range(len(layers))):
        np.matmul(layer_inputs[index].T, output_gradients, out=layer_gradients[index][:-1])
        output_gradients.sum(axis=0, out=layer_gradients[index][-1])
        if index > 0:
            output_gradients = output_gradients @ layers[index][:-1].T
            output_gradients *= dropout_masks[index - 1]
            output_gradients *= layer_inputs[index] > 0  # the derivative of the ReLU

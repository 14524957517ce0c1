"""Saving the trees of a running fit, so that the same fit can resume from them.

Nothing is saved per row: every random choice is a hash, and the scores are the sum of the saved trees.
"""

import hashlib
import threading
import time
import zipfile
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from bagboost import __version__
from bagboost.callbacks import TrainingCallback, TrainingState
from bagboost.data.dataset import Dataset
from bagboost.engine.matrix.feature_matrix import CsrArrays, FeatureMatrix
from bagboost.engine.model.nodes import NODE
from bagboost.engine.numeric.random import hash_rows
from bagboost.engine.parallel.collective import Partitioned, PartitionedMatrix, partition_op
from bagboost.engine.parallel.thread_pool import split_range
from bagboost.io.atomic_write import atomic_write, check_output_path
from bagboost.training.boosting.round_runners import TrainingHistory
from bagboost.training.boosting.trainer import BoostingTrainer

SECONDS_BETWEEN_SAVES = 10.0
_SEED_ENTRY = "key"
_DIGEST_ENTRY = "fit"
_DIGEST_BATCH_SIZE = 1 << 20  # feature values
_ROW_HASH_SEED = 1


class CheckpointFile:
    """An .npz file with the progress of every booster of one fit.

    `params` are the estimator's parameters that affect the model. `seed` is replaced by the file's, if the
    file exists, so that a fit without a fixed `random_state` resumes too.
    """

    def __init__(self, path: Path, seed: int, params: Mapping[str, object]) -> None:
        check_output_path(path)
        self._path = path
        self._params = params
        self._lock = threading.Lock()
        self._run_counts = Counter[int]()
        self._arrays = _read_arrays(path) if path.exists() else {_SEED_ENTRY: np.array(seed)}
        self.seed = int(self._arrays[_SEED_ENTRY])

    def bind_to_fit(
        self,
        dataset: Dataset[PartitionedMatrix],
        y: Partitioned[np.ndarray],
        *other_inputs: np.ndarray | None,
    ) -> None:
        """Record a digest of the fit's inputs, or raise ValueError if the file has a different one."""
        collective = dataset.collective
        row_arrays = (y, dataset.weights, dataset.groups, dataset.time)
        row_digest = collective.reduce_sum(digest_rows, collective.row_indices, dataset.X.handle, *row_arrays)
        with np.printoptions(threshold=2**62, floatmode="unique"):
            description = repr((__version__, self._params, row_digest, other_inputs))
        digest = hashlib.sha256(description.encode()).hexdigest()
        if str(self._arrays.setdefault(_DIGEST_ENTRY, np.array(digest))) != digest:
            raise ValueError(
                f"The checkpoint {self._path} belongs to a fit with other data or parameters, or to another "
                "version of bagboost. Remove it to start again, or pass another path."
            )

    def resume_training(self, trainer: BoostingTrainer) -> "Checkpoint":
        """Restore the saved progress of a started trainer, and return the callback that saves more."""
        seed = trainer.state.seed
        self._run_counts[seed] += 1  # a fit may train several boosters with one seed
        prefix = f"{seed}-{self._run_counts[seed]}-"
        saved_arrays = {
            name.removeprefix(prefix): array
            for name, array in self._arrays.items()
            if name.startswith(prefix)
        }
        if saved_arrays:
            _restore_progress(trainer, saved_arrays)
        return Checkpoint(self, prefix, trainer)

    def write_arrays(self, prefix: str, arrays: Mapping[str, np.ndarray]) -> None:
        """Replace one booster's entries, and rewrite the file atomically."""
        with self._lock, atomic_write(self._path) as file:
            # A new dictionary, because other threads may be reading the current one.
            self._arrays = self._arrays | {prefix + name: array for name, array in arrays.items()}
            np.savez(file, **self._arrays)  # type: ignore[arg-type]


class Checkpoint(TrainingCallback):
    """Saves one booster's progress every `SECONDS_BETWEEN_SAVES`, and when it has finished."""

    def __init__(self, file: CheckpointFile, prefix: str, trainer: BoostingTrainer) -> None:
        self._file = file
        self._prefix = prefix
        self._trainer = trainer
        self._last_save_time = time.monotonic()

    def after_iteration(self, state: TrainingState) -> bool:
        if time.monotonic() - self._last_save_time > SECONDS_BETWEEN_SAVES:
            self._save_progress()
        return False

    def after_training(self, has_failed: bool) -> None:
        if not has_failed:
            self._save_progress()

    def _save_progress(self) -> None:
        if self._trainer.history.trees:
            self._file.write_arrays(self._prefix, _export_progress(self._trainer))
        self._last_save_time = time.monotonic()


def _read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as file:
            return {name: file[name] for name in (_SEED_ENTRY, _DIGEST_ENTRY, *file)}
    except (zipfile.BadZipFile, KeyError, ValueError):
        message = f"{path} is not a checkpoint, or is damaged. Remove it, or pass another path."
        raise ValueError(message) from None


def _export_progress(trainer: BoostingTrainer) -> dict[str, np.ndarray]:
    state = trainer.state
    history = trainer.history
    return {
        "iteration": np.array(state.iteration),
        "loss": np.array(state.validation_loss),
        "best_iteration": np.array(state.best_iteration),
        "best_loss": np.array(state.best_loss),
        "has_stopped": np.array(state.has_stopped),
        "nodes": np.concatenate(history.trees, dtype=NODE),
        "leaf_values": np.concatenate(history.leaf_values),
        "leaf_counts": np.array([len(values) for values in history.leaf_values]),
        "validation_losses": np.array(history.validation_losses),
    }


def _restore_progress(trainer: BoostingTrainer, arrays: Mapping[str, np.ndarray]) -> None:
    state = trainer.state
    state.iteration = int(arrays["iteration"])
    state.validation_loss = float(arrays["loss"])
    state.best_iteration = int(arrays["best_iteration"])
    state.best_loss = float(arrays["best_loss"])
    state.has_stopped = int(arrays["has_stopped"])
    leaf_counts = arrays["leaf_counts"]
    node_counts = 2 * leaf_counts - 1
    history = TrainingHistory(
        trees=np.split(arrays["nodes"].astype(NODE), np.cumsum(node_counts)[:-1]),
        leaf_values=np.split(arrays["leaf_values"], np.cumsum(leaf_counts)[:-1]),
        validation_losses=arrays["validation_losses"].tolist(),
    )
    trainer.restore_history(history)


@partition_op
def digest_rows(row_indices: range, matrix: FeatureMatrix, *row_arrays: np.ndarray | None) -> np.ndarray:
    """Return sums modulo 2**64 that change with any value or its row. `row_arrays` are [..., row]."""
    n_rows = len(row_indices)
    row_factors = 2 * hash_rows(_ROW_HASH_SEED, n_rows, row_indices.start).astype(np.int64) + 1
    if isinstance(matrix.storage, CsrArrays):
        row_starts, columns, values = matrix.storage
        entry_factors = np.repeat(row_factors, np.diff(row_starts))
        feature_sums = _sum_weighted_bits(np.array([columns, values]), entry_factors)
    else:
        feature_sums = np.zeros(matrix.n_features, np.int64)
        all_features = np.arange(matrix.n_features)
        n_batches = 1 + n_rows * matrix.n_features // _DIGEST_BATCH_SIZE
        for start, stop in split_range(n_rows, n_batches):
            batch = matrix.slice_rows(start, stop).to_dense(all_features)
            feature_sums += _sum_weighted_bits(batch, row_factors[start:stop])
    array_sums = [_sum_weighted_bits(array, row_factors) for array in row_arrays if array is not None]
    return np.concatenate([feature_sums, *array_sums])


def _sum_weighted_bits(values: np.ndarray, factors: np.ndarray) -> np.ndarray:
    # Give both zeros, and all NaNs, one bit pattern.
    floats = np.add(values, 0.0, dtype=np.float64)
    bits = np.where(np.isnan(floats), np.nan, floats).view(np.int64)
    return np.atleast_1d((bits ^ (bits >> 32)) @ factors)

"""A model, a table, and the model's held-out predictions for the table, which all diagnostics share.

Rows that are new to the model are predicted by the model itself. Its training rows get the out-of-fold
predictions that it stored, or else those of copies that are fitted on folds.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import joblib
import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils.validation import check_is_fitted

from bagboost.data.alignment import check_row_alignment
from bagboost.data.containers.adapters import as_table, count_rows, get_shape, take_rows
from bagboost.data.dataset import Dataset, Metadata, make_local_dataset
from bagboost.data.fingerprint.matching import (
    RowMatch,
    get_training_targets,
    has_fingerprint,
    match_training_rows,
)
from bagboost.data.groups import encode_groups, encode_time_ranks
from bagboost.data.sample_weights import check_weights
from bagboost.data.targets import (
    encode_classes,
    encode_known_classes,
    encode_numeric_targets,
    find_class_indices,
)
from bagboost.diagnostics.estimator_access import (
    find_positive_code,
    get_decision_threshold,
    is_fitted,
    suppress_warnings,
)
from bagboost.diagnostics.evaluation.metrics import select_comparison_metric
from bagboost.diagnostics.repeated_rows import resolve_repeated_rows
from bagboost.diagnostics.sampling import SEED, subsample_rows
from bagboost.engine.numeric.random import derive_seed
from bagboost.estimators.base.model_checks import reject_multi_label
from bagboost.estimators.boosting.imported import BaseImportedEstimator
from bagboost.exceptions import find_stack_level
from bagboost.meta.base_learners.fitted_estimator import FittedEstimator, fit_base_estimator
from bagboost.meta.model_selection.estimator_checks import is_builtin, is_frozen
from bagboost.meta.model_selection.stored_predictions import get_stored_oof_predictions
from bagboost.metrics import Metric, compute_mean_and_standard_error
from bagboost.parallel.executor import Executor
from bagboost.training.splitters import Fold, make_folds
from bagboost.typing import ArrayLike, EstimatorLike, Label, TableLike

N_FOLDS = 5
SUFFICIENT_HELD_OUT_ROWS = 5000  # further folds add time and little precision

_N_QUICK_FOLDS = 3
_MAX_MEMORIZATION_TEST_ROWS = 2000


class HeldOutPredictor(NamedTuple):
    """A fitted estimator and the indices of rows that it was not fitted on."""

    estimator: FittedEstimator
    rows: np.ndarray


@dataclass(eq=False)
class EvaluationContext:
    """Computes and caches the folds, fitted copies and held-out predictions of one model on one table.

    Row indices refer to the dataset, from which the input rows of weight 0 have been removed.
    """

    model: EstimatorLike
    dataset: Dataset
    weights: np.ndarray | None
    input_indices: np.ndarray  # each row's index in the caller's table
    n_input_rows: int
    is_unseen: bool  # whether the rows are new to the model
    min_held_out_rows: int = SUFFICIENT_HELD_OUT_ROWS  # folds are fitted until this many rows are held out
    n_folds: int = N_FOLDS
    _copies_by_fold: dict[int, FittedEstimator] = field(default_factory=dict)

    @classmethod
    def from_arguments(
        cls,
        model: EstimatorLike,
        X: TableLike,
        y: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        time: ArrayLike | None = None,
        unseen_rows: bool | None = None,
        assume_unseen: bool = True,
    ) -> Self:
        """Validate and encode a diagnostic's arguments, and determine whether the rows are new to the model.

        `assume_unseen` is the default for a fitted model that cannot recognize its training rows.
        """
        _check_model(model)
        check_row_alignment(X=X, y=y, sample_weight=sample_weight, groups=groups, time=time)
        X = as_table(X)
        n_rows = count_rows(X)
        classes, targets = _encode_targets(model, y, n_rows)
        if unseen_rows:
            check_is_fitted(model)
        weights = check_weights(sample_weight, n_rows)

        is_unseen = False
        if is_fitted(model) and (unseen_rows is None or unseen_rows):
            codes = targets if classes is None else find_class_indices(list(classes), model.classes_)[targets]
            match = match_training_rows(model, X, codes, weights)
            is_unseen = _resolve_unseen_rows(match, unseen_rows, assume_unseen)

        rows = np.arange(n_rows) if weights is None else np.flatnonzero(weights)
        if weights is not None and len(rows) < n_rows:
            X = take_rows(X, rows)
            weights = weights[rows]
        targets = targets[rows]
        if classes is not None and is_fitted(model):
            targets = encode_known_classes(classes[targets], model.classes_, len(rows), "y")
            classes = np.asarray(model.classes_)
        metadata = Metadata(
            targets,
            weights,
            groups=None if groups is None else encode_groups(groups, n_rows)[rows],
            time=None if time is None else encode_time_ranks(time, n_rows)[rows],
            sample_weights=weights,
        )
        dataset = make_local_dataset(X, metadata, classes)

        context = cls(model, dataset, weights, rows, n_rows, is_unseen)
        if unseen_rows is None and is_unseen and not has_fingerprint(model) and context._has_memorized_rows():
            message = (
                "The model predicts X and y as well as a copy that was fitted on them, so they were taken "
                "for training rows and held out from copies. If they are new to it, pass unseen_rows=True."
            )
            warnings.warn(message, stacklevel=find_stack_level())
            context = cls(model, dataset, weights, rows, n_rows, is_unseen=False)
        if not context.is_unseen:
            _check_split_arguments(model, groups=groups, time=time)
            dataset = resolve_repeated_rows(model, dataset)
            if dataset.source_indices is not None:
                rows = rows[dataset.source_indices]
            context = cls(model, dataset, dataset.weights, rows, n_rows, is_unseen=False)
        return context

    def _has_memorized_rows(self) -> bool:
        """Return whether the model beats a copy on the copy's held-out rows but ties on its training rows.

        A model that was merely fitted on more rows also wins on held-out rows, but seldom ties.
        """
        try:
            fold = self.select_folds()[0]
            train_rows = subsample_rows(np.flatnonzero(fold.train), _MAX_MEMORIZATION_TEST_ROWS)
            held_out_rows = subsample_rows(np.flatnonzero(fold.validation), _MAX_MEMORIZATION_TEST_ROWS)
            (copy,) = self.fit_copies(self.model, [np.isin(np.arange(len(self.y)), train_rows)])
            held_out_gain, standard_error = self._compute_gain_over(copy, held_out_rows)
            training_gain, _ = self._compute_gain_over(copy, train_rows)
        except Exception:  # not every model can be refitted, or on so few rows
            return False
        return held_out_gain > 4 * standard_error and abs(training_gain) < held_out_gain / 10

    def _compute_gain_over(self, other: FittedEstimator, rows: np.ndarray) -> tuple[float, float]:
        """Return the mean loss of `other` minus the model's, and the standard error of the difference."""
        other_losses = self.compute_row_losses(self.predict(other, rows), rows)
        model_losses = self.compute_row_losses(self.predict(self.fitted_model, rows), rows)
        return self.compute_mean(other_losses - model_losses, rows)

    # Targets and row metadata

    @property
    def y(self) -> np.ndarray:
        """Class codes or target values, of shape (n_rows,)."""
        return self.dataset.y

    @property
    def n_classes(self) -> int:
        """The number of classes; 0 for regression."""
        return self.dataset.n_classes

    @property
    def is_classification(self) -> bool:
        return self.dataset.classes is not None

    def find_positive_code(self, positive: Label | None = None) -> int | None:
        """Return the class code of `positive`, or else of the model's positive class, if any."""
        return find_positive_code(self.model, self.dataset.classes, positive)

    def get_class_label(self, code: int) -> Label:
        """Return the label of a class code, as a Python object."""
        return np.asarray(self.dataset.classes).tolist()[code]

    def get_weights(self, rows: np.ndarray) -> np.ndarray:
        """Return the weights of `rows`, scaled to a maximum of 1 so that their sums cannot overflow."""
        return np.ones(len(rows)) if self.weights is None else self.weights[rows] / self.weights[rows].max()

    def get_groups(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.dataset.groups is None else self.dataset.groups[rows]

    # Folds and fitted copies

    @cached_property
    def fitted_model(self) -> FittedEstimator:
        """The model itself, with its classes aligned to the dataset's."""
        return FittedEstimator.from_prefit("model", self.model, self.dataset.classes)

    @cached_property
    def folds(self) -> list[Fold]:
        """All folds. With `time`, the fold that holds out the newest rows is first."""
        class_codes = self.y if self.is_classification else None
        dataset = self.dataset
        return make_folds(len(self.y), self.n_folds, SEED, class_codes, dataset.groups, dataset.time)[::-1]

    def use_quick_folds(self) -> None:
        """Use three folds, which halves the work, if several copies are needed. Call before using a fold."""
        if self.stored_predictions is None and self.min_held_out_rows > len(self.y) / N_FOLDS:
            self.n_folds = _N_QUICK_FOLDS

    def select_folds(self, min_rows: int | None = None) -> list[Fold]:
        """Return the first folds that together hold out `min_rows` rows, by default the context's minimum."""
        if not self.folds:
            raise ValueError(
                "No rows can be held out: splitting requires at least two rows, two groups and two times."
            )
        cumulative_counts = np.cumsum([fold.validation.sum() for fold in self.folds])
        return self.folds[: 1 + np.searchsorted(cumulative_counts, min_rows or self.min_held_out_rows)]

    def fit_copies(
        self, estimator: EstimatorLike, masks: Sequence[np.ndarray | None], reseed: bool = False
    ) -> list[FittedEstimator]:
        """Fit one copy of `estimator` on each row mask, where None selects all rows.

        With `reseed`, each copy gets a different seed even if the estimator has a `random_state`.
        """
        _check_refittable(estimator)
        if is_builtin(estimator) and getattr(estimator, "verbose", False):
            estimator = clone(estimator).set_params(verbose=False)
        if self.dataset.time is not None and getattr(estimator, "oob_score", False):
            estimator = clone(estimator).set_params(oob_score=False)  # out-of-bag scores use future rows

        def fit_copy(index: int) -> FittedEstimator:
            seed = derive_seed(SEED, index)
            return fit_base_estimator(
                "copy", estimator, self.dataset, seed, rows=masks[index], keep_seeds=not reseed
            )

        n_threads = 1 if getattr(self.model, "n_jobs", None) == 1 else joblib.cpu_count()
        with suppress_warnings():
            return Executor(n_threads).map(fit_copy, range(len(masks)))

    def get_fold_copies(self, min_rows: int | None = None) -> list[HeldOutPredictor]:
        """Return a copy of the model for each of `select_folds(min_rows)`. Each is fitted on first use."""
        folds = self.select_folds(min_rows)
        missing_indices = [index for index in range(len(folds)) if index not in self._copies_by_fold]
        copies = self.fit_copies(self.model, [folds[index].train for index in missing_indices])
        self._copies_by_fold.update(zip(missing_indices, copies, strict=True))
        return [
            HeldOutPredictor(self._copies_by_fold[index], np.flatnonzero(fold.validation))
            for index, fold in enumerate(folds)
        ]

    def get_first_fold_copy(self) -> HeldOutPredictor:
        return self.get_fold_copies(min_rows=1)[0]

    def get_predictors(self, min_rows: int | None = None) -> list[HeldOutPredictor]:
        """Return the model itself if the rows are new to it, and otherwise `get_fold_copies(min_rows)`."""
        if self.is_unseen:
            return [HeldOutPredictor(self.fitted_model, np.arange(len(self.y)))]
        return self.get_fold_copies(min_rows)

    def get_first_predictor(self) -> HeldOutPredictor:
        return self.get_predictors(min_rows=1)[0]

    # Predictions

    def predict(self, estimator: FittedEstimator, rows: np.ndarray, hard: bool = False) -> np.ndarray:
        """Return `FittedEstimator.predict` of `rows`, as [row, class or output]."""
        with suppress_warnings():
            return estimator.predict(take_rows(self.dataset.X, rows), hard)

    def predict_held_out(self, predictors: Sequence[HeldOutPredictor], hard: bool = False) -> np.ndarray:
        """Return the predictors' held-out predictions for all rows, with NaN where there is none."""
        batches = [self.predict(estimator, rows, hard) for estimator, rows in predictors]
        predictions = np.full((len(self.y), batches[0].shape[1]), np.nan)
        predictions[np.concatenate([rows for _, rows in predictors])] = np.concatenate(batches)
        return predictions

    @cached_property
    def stored_predictions(self) -> np.ndarray | None:
        """The out-of-fold predictions that the model stored, if they are valid for these rows."""
        if self.is_unseen or not self._matches_training_data():
            return None
        predictions = get_stored_oof_predictions(self.fitted_model, self.n_input_rows)
        assert predictions is not None
        predictions = predictions[self.input_indices]
        time = self.dataset.time
        if time is not None and not np.isnan(predictions[time.argmin(), 0]):
            return None  # a prediction for the oldest row can only have come from newer rows
        return predictions

    def _matches_training_data(self) -> bool:
        """Return whether the model was fitted on these rows, in this order and with the same arguments."""
        training_targets = get_training_targets(self.model)
        if training_targets is None or len(training_targets) != self.n_input_rows:
            return False
        dataset = self.dataset
        groups = None if dataset.has_inferred_groups else dataset.groups
        arguments = {"sample_weight": self.weights, "groups": groups, "time": dataset.time}
        if self.model.fitted_with_ != [name for name, values in arguments.items() if values is not None]:
            return False
        if not np.array_equal(training_targets[self.input_indices].ravel(), self.y):
            return False
        if not has_fingerprint(self.model):
            return True
        return match_training_rows(self.model, dataset.X, self.y) is RowMatch.SAME_ORDER

    @cached_property
    def predictions(self) -> np.ndarray:
        """The held-out predictions as [row, class or output], with NaN for a row that was not held out."""
        return (
            self.predict_held_out(self.get_predictors())
            if self.stored_predictions is None
            else self.stored_predictions
        )

    @cached_property
    def evaluated_rows(self) -> np.ndarray:
        """The indices of the rows that have a held-out prediction."""
        return np.flatnonzero(~np.isnan(self.predictions[:, 0]))

    @cached_property
    def predicted_codes(self) -> np.ndarray:
        """The predicted class code of each evaluated row, by the model's decision threshold."""
        if not is_builtin(self.model):
            return self.predict_held_out(self.get_predictors(), hard=True)[self.evaluated_rows].argmax(axis=1)
        probabilities = self.predictions[self.evaluated_rows]
        decision = get_decision_threshold(self.model)
        return probabilities.argmax(axis=1) if decision is None else decision.predict_codes(probabilities)

    # Losses

    @cached_property
    def metric(self) -> Metric:
        """The loss by which diagnostics compare predictions."""
        return select_comparison_metric(self.model)

    def compute_row_losses(self, predictions: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self.metric.compute_pointwise_loss(self.y[rows], predictions)

    def compute_mean_loss(self, predictions: np.ndarray, rows: np.ndarray) -> float:
        return self.compute_mean(self.compute_row_losses(predictions, rows), rows)[0]

    def compute_mean(self, values: np.ndarray, rows: np.ndarray) -> tuple[float, float]:
        """Return the weighted mean of one value for each of `rows`, and its group-aware standard error."""
        return compute_mean_and_standard_error(values, self.get_weights(rows), self.get_groups(rows))


def _check_model(model: EstimatorLike) -> None:
    if not hasattr(model, "__sklearn_tags__") or not (is_classifier(model) or is_regressor(model)):
        raise TypeError(f"model must be a scikit-learn classifier or regressor; got {type(model).__name__}.")
    reject_multi_label(model, "A diagnosis or measurement")


def _check_refittable(estimator: EstimatorLike) -> None:
    if is_frozen(estimator):
        raise ValueError("A frozen model cannot be fitted again; pass it without FrozenEstimator.")
    if isinstance(estimator, BaseImportedEstimator):
        raise ValueError(
            "A model from from_model cannot be fitted again, so no rows can be held out from it. Pass rows "
            "that it has not seen, with unseen_rows=True (--unseen-rows), or pass the original model."
        )


def _check_split_arguments(model: EstimatorLike, **arguments: ArrayLike | None) -> None:
    """Require the `groups` and `time` that the model was fitted with; folds without them would leak."""
    for name, values in arguments.items():
        if values is None and name in getattr(model, "fitted_with_", ()):
            raise ValueError(
                f"The model was fitted with {name}; pass {name} here too, so that rows are split in the "
                "same way."
            )


def _encode_targets(model: EstimatorLike, y: ArrayLike, n_rows: int) -> tuple[np.ndarray | None, np.ndarray]:
    """Return the classes of y (None for a regressor), and its class codes or values of shape (n_rows,)."""
    if n_rows == 0:
        raise ValueError("X has no rows.")
    shape = () if y is None else get_shape(as_table(y))
    if len(shape) == 2 and shape[1] > 1:
        raise ValueError(f"y has {shape[1]} columns; diagnostics take a model of one target.")
    if is_classifier(model):
        classes, codes = encode_classes(y, n_rows)
        return classes, codes.reshape(n_rows)
    return None, encode_numeric_targets(y, n_rows).reshape(n_rows)


def _resolve_unseen_rows(match: RowMatch, unseen_rows: bool | None, assume_unseen: bool) -> bool:
    """Return whether to treat the rows as new to a fitted model. `unseen_rows` takes precedence."""
    if unseen_rows is not None:
        if unseen_rows and match.is_certainly_seen:
            message = "unseen_rows=True, but X and y hold training rows, so the results are optimistic."
            warnings.warn(message, stacklevel=find_stack_level())
        return bool(unseen_rows)
    if match in (RowMatch.OVERLAP, RowMatch.POSSIBLE_OVERLAP):
        message = (
            "X and y overlap the rows that the model was fitted on, so they were taken for training rows "
            "and held out from copies. To measure the model itself, pass only new rows."
        )
        if match is RowMatch.POSSIBLE_OVERLAP:
            message += " If they are new rows that equal training rows, pass unseen_rows=True."
        warnings.warn(message, stacklevel=find_stack_level())
    return assume_unseen if match is RowMatch.UNKNOWN else not match.is_seen

"""Paired comparisons of a model with its parameter variants and a reference model, on held-out rows."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.stats import rankdata
from sklearn.base import clone

from bagboost.data.alignment import convert_series_to_dict
from bagboost.data.containers.adapters import get_shape
from bagboost.data.sample_weights import apply_class_weights
from bagboost.diagnostics.evaluation.metrics import get_main_metric, get_quantiles
from bagboost.diagnostics.evaluation_context import (
    N_FOLDS,
    SUFFICIENT_HELD_OUT_ROWS,
    EvaluationContext,
    HeldOutPredictor,
)
from bagboost.diagnostics.fit_diagnosis.parameter_variants import Direction, ParameterVariant, Params
from bagboost.diagnostics.sampling import subsample_rows
from bagboost.estimators.boosting.gradient_boosting import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)
from bagboost.estimators.boosting.imported import BaseImportedEstimator
from bagboost.meta.base_learners.cloning import make_clonable
from bagboost.meta.model_selection.estimator_checks import is_builtin
from bagboost.meta.model_selection.stored_predictions import get_stored_oof_predictions
from bagboost.metrics import PinballLoss, TweedieDeviance, compute_mean_and_standard_error
from bagboost.typing import EstimatorLike

COLUMN_TYPE_PARAMETERS = ("categorical_features", "text_features")  # a trial inherits them

# Limits on rows * columns * outputs, summed over the folds of a subsampled trial.
_MAX_CELLS = 20_000_000
_MAX_QUICK_CELLS = 1_000_000
_MIN_TRAINING_ROWS = 1000
_MIN_COLUMNS_COUNTED = 10

_MIN_STANDARD_ERROR = 1e-9
_REFERENCE_PARAMS: Params = {
    "n_estimators": 300,
    "learning_rate": 0.1,
    "early_stopping": True,
    "n_iter_no_change": 20,
    "max_features": 0.5,
}


@dataclass(frozen=True)
class Trial:
    """An evaluated alternative to the model. The field names are keys of the command's JSON output."""

    direction: Direction
    description: str
    params: Params
    estimator: EstimatorLike  # unfitted, with `params` set
    loss: float  # on held-out rows
    gain: float  # the model's held-out loss minus `loss`
    gain_error: float  # the standard error of `gain`, from the paired differences
    signal: float  # the z-score of the correlation between its predictions and the targets


class TrialRunner:
    """Computes a model's losses, and compares other estimators with it on the same held-out rows."""

    def __init__(self, context: EvaluationContext, is_quick: bool) -> None:
        self._context = context
        self._is_quick = is_quick
        # A model that is fitted with class weights is evaluated with them.
        self._weights = context.weights
        self._has_class_weights = False
        classes = context.dataset.classes
        class_weight = convert_series_to_dict(getattr(context.model, "class_weight", None), "class_weight")
        if classes is not None and (isinstance(class_weight, dict) or class_weight == "balanced"):
            self._weights = apply_class_weights(class_weight, classes, context.y, context.weights)
            self._has_class_weights = True

    @cached_property
    def held_out_loss(self) -> float:
        rows = self._context.evaluated_rows
        return self._compute_loss(self._context.predictions[rows], rows)

    @cached_property
    def baseline_loss(self) -> float:
        """The loss of the best constant prediction on the held-out rows."""
        context = self._context
        rows = context.evaluated_rows
        constant = context.metric.compute_baseline(
            context.y[rows], context.n_classes, self._get_weights(rows)
        )
        return self._compute_loss(np.broadcast_to(constant, (len(rows), len(constant))), rows)

    @cached_property
    def training_loss(self) -> float:
        """The loss of the model, or of its first copy, on its training rows; NaN if it cannot be refitted."""
        context = self._context
        if isinstance(context.model, BaseImportedEstimator):
            return math.nan
        if context.stored_predictions is None:
            estimator = context.get_first_fold_copy().estimator
            rows = np.flatnonzero(context.select_folds()[0].train)
        else:
            estimator = context.fitted_model
            rows = context.evaluated_rows
        rows = subsample_rows(rows, SUFFICIENT_HELD_OUT_ROWS)
        return self._compute_loss(context.predict(estimator, rows), rows)

    @property
    def is_small_dataset(self) -> bool:
        """Whether fitting all folds stays within the cell limit of a quick diagnosis."""
        return len(self._context.y) * self._cells_per_row * N_FOLDS <= _MAX_QUICK_CELLS

    def compute_signal(self, predictions: np.ndarray) -> float:
        """Return the z-score of the covariance of targets and `predictions`, which are NaN if not held out.

        Unlike a comparison of losses, this also detects signal in overconfident predictions.
        """
        context = self._context
        rows = np.flatnonzero(~np.isnan(predictions[:, 0]))
        predictions = predictions[rows]
        if context.is_classification:
            targets = context.y[rows, None] == np.arange(context.n_classes)
        else:
            targets = rankdata(context.y[rows])[:, None]
            predictions = rankdata(predictions.mean(axis=1))[:, None]
        products = ((targets - targets.mean(axis=0)) * (predictions - predictions.mean(axis=0))).sum(axis=1)
        covariance, standard_error = compute_mean_and_standard_error(products, None, context.get_groups(rows))
        return covariance / max(standard_error, _MIN_STANDARD_ERROR)

    def evaluate_variant(self, variant: ParameterVariant) -> Trial:
        """Compare the model with a copy that has the variant's parameters."""
        context = self._context
        estimator = clone(make_clonable(context.model)).set_params(**variant.params)
        predictions = None
        if self._is_quick and len(context.y) * self._cells_per_row > 2 * _MAX_QUICK_CELLS:
            # A full fit would double the run time. The reference model beat the model with this subsample,
            # so an effective variant can too.
            predictions = self._cross_predict(estimator, self._subsampled_train_masks)
        elif context.stored_predictions is not None:
            # The model is evaluated by its stored predictions, so the variant must be as well.
            (copy,) = context.fit_copies(estimator, [None])
            predictions = get_stored_oof_predictions(copy, len(context.y))
        if predictions is None:
            predictions = self._cross_predict(estimator, [fold.train for fold in context.select_folds()])
        return self._build_trial(variant, estimator, predictions)

    def evaluate_reference_model(self) -> Trial:
        """Compare the model with early-stopped gradient boosting, which approximates the attainable loss."""
        context = self._context
        model = context.model
        params = dict(_REFERENCE_PARAMS)
        if isinstance(context.metric, PinballLoss):
            quantiles = get_quantiles(model)
            params["loss"] = "quantile"
            params["quantile"] = 0.5 if quantiles is None else quantiles.squeeze().tolist()
        elif isinstance(metric := get_main_metric(model), TweedieDeviance):
            params["loss"] = model.loss
            if model.loss == "tweedie":
                params["tweedie_power"] = metric.power
        if self._has_class_weights:
            params["class_weight"] = model.class_weight
        for name in COLUMN_TYPE_PARAMETERS:
            if is_builtin(model) and not isinstance(getattr(model, name, "auto"), str):
                params[name] = getattr(model, name)
        estimator_class = (
            GradientBoostingClassifier if context.is_classification else GradientBoostingRegressor
        )
        estimator = estimator_class(**params, random_state=0)
        variant = ParameterVariant("other", "gradient boosting that stops by itself", params)
        predictions = self._cross_predict(estimator, self._subsampled_train_masks)
        return self._build_trial(variant, estimator, predictions)

    @property
    def _cells_per_row(self) -> float:
        """The training cost of one row: its number of stored values times the number of outputs."""
        context = self._context
        X = context.dataset.X
        n_columns = X.nnz / len(context.y) if sparse.issparse(X) else math.prod(get_shape(X)[1:])
        return max(_MIN_COLUMNS_COUNTED, n_columns) * max(1, context.n_classes - 1)

    @cached_property
    def _subsampled_train_masks(self) -> list[np.ndarray]:
        """The training masks of the first folds, reduced to the cell limit."""
        context = self._context
        n_rows = len(context.y)
        folds = context.select_folds(None if context.stored_predictions is None else SUFFICIENT_HELD_OUT_ROWS)
        max_rows = (_MAX_QUICK_CELLS if self._is_quick else _MAX_CELLS) / self._cells_per_row
        # Drop folds before rows, because fewer training rows weaken the reference model.
        n_folds = max(1, int(max_rows // n_rows))
        masks = []
        for fold in folds[:n_folds]:
            mask = np.zeros(n_rows, bool)
            mask[subsample_rows(np.flatnonzero(fold.train), max(_MIN_TRAINING_ROWS, int(max_rows)))] = True
            masks.append(mask)
        return masks

    def _cross_predict(self, estimator: EstimatorLike, train_masks: list[np.ndarray]) -> np.ndarray:
        """Return out-of-fold predictions for the first folds, whose training rows are `train_masks`."""
        copies = self._context.fit_copies(estimator, train_masks)
        predictors = [
            HeldOutPredictor(copy, np.flatnonzero(fold.validation))
            for copy, fold in zip(copies, self._context.folds, strict=False)
        ]
        return self._context.predict_held_out(predictors)

    def _build_trial(
        self, variant: ParameterVariant, estimator: EstimatorLike, predictions: np.ndarray
    ) -> Trial:
        context = self._context
        rows = context.evaluated_rows[~np.isnan(predictions[context.evaluated_rows, 0])]
        if len(rows) == 0:
            raise ValueError("It has no held-out rows in common with the model.")
        model_losses = context.compute_row_losses(context.predictions[rows], rows)
        trial_losses = context.compute_row_losses(predictions[rows], rows)
        gain, gain_error = self._compute_mean(model_losses - trial_losses, rows)
        # `rows` may be a subset of the model's held-out rows, so rescale to the loss on all of them.
        subset_loss, _ = self._compute_mean(model_losses, rows)
        if subset_loss != 0:
            gain *= self.held_out_loss / subset_loss
            gain_error *= self.held_out_loss / subset_loss
        return Trial(
            direction=variant.direction,
            description=variant.description,
            params=variant.params,
            estimator=estimator,
            loss=self.held_out_loss - gain,
            gain=gain,
            gain_error=gain_error,
            signal=self.compute_signal(predictions),
        )

    def _get_weights(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self._weights is None else self._weights[rows]

    def _compute_mean(self, values: np.ndarray, rows: np.ndarray) -> tuple[float, float]:
        """Return the mean under the sample and class weights, and its standard error."""
        return compute_mean_and_standard_error(
            values, self._get_weights(rows), self._context.get_groups(rows)
        )

    def _compute_loss(self, predictions: np.ndarray, rows: np.ndarray) -> float:
        return self._compute_mean(self._context.compute_row_losses(predictions, rows), rows)[0]
